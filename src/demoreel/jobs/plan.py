"""Cut a dataset into parts, in a way that does not depend on the number of workers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from demoreel.contract.options import WriteOptions
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.storage.durable import json_digest
from demoreel.version import __version__

# Enough parts to keep many cores busy, each small enough that a crash loses only seconds.
_WANTED_PARTS = 1024
_USUAL_PART_BYTES = (8 << 20, 128 << 20)
# The last parts shrink, so that workers end together.
_TAPER = 8
_SMALLEST_PART_BYTES = 1 << 20
_MOST_EPISODES = 128
_SHARD = re.compile(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*")


@dataclass(frozen=True)
class Part:
    """A part is a run of episodes, by position in the dataset."""

    start: int
    stop: int
    stored_bytes: int
    name: str
    """The name changes if the run does, or the source files under it."""


def cut_parts(dataset: Dataset) -> list[Part]:
    sizes = dataset.source.stored_bytes(dataset.numbers)
    remaining = sum(sizes)
    usual = min(max(remaining // _WANTED_PARTS, _USUAL_PART_BYTES[0]), _USUAL_PART_BYTES[1])
    parts = []
    start = size = 0
    for stop, added in enumerate(sizes, 1):
        size += max(added, 1)
        target = max(min(usual, remaining // _TAPER), _SMALLEST_PART_BYTES)
        if size >= target or stop - start == _MOST_EPISODES or stop == len(sizes):
            source = dataset.source.fingerprint(dataset.numbers[start:stop])
            parts.append(Part(start, stop, size, f"{start:08d}-{json_digest([stop, source])[:16]}"))
            start, size, remaining = stop, 0, remaining - size
    return parts


def fingerprint(dataset: Dataset, format: str, options: WriteOptions, libraries: str) -> str:
    """Hash all that shapes the output except the data files, which the parts' names cover."""
    return json_digest(
        {
            "versions": [__version__, libraries],
            "target": [format, asdict(options)],
            "source": [dataset.name, dataset.attrs, repr(dataset.schema), list(dataset.numbers)],
            "declared": [dataset.fps, dataset.robot, dataset.edits],
        }
    )


@dataclass(frozen=True)
class Shard:
    """A shard selects one job's parts in a job array."""

    index: int
    count: int

    @classmethod
    def parse(cls, text: str) -> Shard:
        match = _SHARD.fullmatch(str(text))
        if not match or not int(match[2]) or int(match[1]) > int(match[2]):
            raise UsageError(
                f"--part cannot be {text!r}. Give I/N, such as 3/64, with I from 0 to N-1 or "
                "from 1 to N."
            )
        return cls(int(match[1]), int(match[2]))

    def of(self, parts: Sequence[Part]) -> list[Part]:
        """Return every Nth part, since the last parts are small. Shard N is shard 0."""
        return list(parts[self.index % self.count :: self.count])
