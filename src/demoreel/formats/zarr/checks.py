"""Check that a replay buffer has all of its chunks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from demoreel.contract.checks import FormatChecks
from demoreel.contract.findings import Finding, found
from demoreel.formats.zarr.source import ZarrSource
from demoreel.model.errors import Place


class Checks(FormatChecks):
    source: ZarrSource
    restated = ("short-array",)

    def of_episodes(self, numbers: Sequence[int]) -> Iterator[Finding]:
        spans = list(map(self.source.rows, numbers))
        for step in self.source.steps:
            array = step.array
            for at, index in () if array.fills_gaps else array.absent_chunks(spans):
                row = max(0, index[0] * array.metadata.chunks[0] - spans[at].start)
                place = Place(self.source.store.path, numbers[at], step.field.name, row)
                text = f"the chunk {array.metadata.chunk_key(index)} is missing"
                yield found("missing-chunk", text, place)
