"""Check what only RLDS's files can show."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from demoreel.contract.checks import FormatChecks, Measured
from demoreel.contract.findings import Finding, found
from demoreel.formats.rlds.detect import INFO_FILE
from demoreel.formats.rlds.metadata import read_dataset_info
from demoreel.formats.rlds.tfrecord import FRAMING_BYTES
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, Place
from demoreel.storage.source_file import SourceFile

MAX_ABSENT = 20_000
"""Each absent episode is a finding, so a shard's count past this is taken for a corrupt number."""


class Checks(FormatChecks):
    def __init__(self, dataset: Dataset, source: Any) -> None:
        super().__init__(dataset, source)
        for split in read_dataset_info(dataset.path / INFO_FILE).splits:
            for name, count in zip(split.shard_names, split.shard_lengths, strict=True):
                file = SourceFile.find(dataset.path / name) if count > MAX_ABSENT else None
                if count - (file.size // FRAMING_BYTES if file else 0) > MAX_ABSENT:
                    raise DamagedDataError(
                        Place(dataset.path / INFO_FILE),
                        f"it lists {count:,} episodes in {name}, which cannot hold them",
                        "Restore both files from one good copy.",
                    )

    def of_dataset(self, measured: Measured) -> Iterator[Finding]:
        # Corruption that has an episode was met in reading that episode.
        for damage in self.source.find_damage(measured.numbers.tolist()):
            if damage.place.episode is None:
                yield found("wrong-count", f"{damage.problem}; the rest is left out", damage.place)
