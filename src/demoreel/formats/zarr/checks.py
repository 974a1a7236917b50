"""What only a replay buffer's chunks can show."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from demoreel.contract.checks import FormatChecks
from demoreel.contract.findings import Finding, found
from demoreel.formats.zarr.source import ZarrSource
from demoreel.model.errors import Place


class Checks(FormatChecks):
    source: ZarrSource
    phrases: ClassVar[Mapping[str, str | None]] = {
        "and the episode ends at row": "short-field",
        "rows, and meta/episode_ends counts": None,
        "is missing": "missing-chunk",
        "zip file's checksum": "bad-checksum",
        "lacks chunks": "filled-chunk",
        "room that was never filled": "spare-rows",
        "are not episodes": "spare-rows",
    }

    def of_episodes(self, numbers: Sequence[int]) -> Iterator[Finding]:
        spans = [(rows.start, rows.stop) for rows in map(self.source.rows, numbers)]
        for step in self.source.steps:
            array = step.array
            for at, index in (
                () if array.fills_gaps or array.obstacle else array.absent_chunks(spans)
            ):
                row = max(0, index[0] * array.metadata.chunks[0] - spans[at][0])
                place = Place(self.source.store.path, numbers[at], step.field.name, row)
                text = f"the chunk {array.metadata.chunk_key(index)} is missing"
                yield found("missing-chunk", text, place)
