"""What only RLDS's files can show."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import ClassVar

from demoreel.contract.checks import FormatChecks, Measured
from demoreel.contract.findings import Finding, found


class Checks(FormatChecks):
    phrases: ClassVar[Mapping[str, str | None]] = {
        "the shard is cut short": "truncated-file",
        "fails its checksum": "bad-checksum",
        "dataset_info.json does not list them": "stray-file",
    }

    def of_dataset(self, measured: Measured) -> Iterator[Finding]:
        # Damage that has an episode was met in reading that episode.
        for damage in self.source.find_damage(measured.numbers.tolist()):
            if damage.place.episode is None:
                yield found("wrong-count", f"{damage.problem}; the rest is left out", damage.place)
