"""What a write did, or in a dry run would do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from demoreel.contract.completion import SkippedEpisode, WrittenPart
from demoreel.model.notes import COUNTS, Note
from demoreel.model.provenance import Placement
from demoreel.model.wording import counted, number_ranges

_RANGES_SHOWN = 8


@dataclass(frozen=True)
class FileChanges:
    """What a change in place does to a dataset's files, by their names inside it."""

    written: Mapping[str, int]
    """The bytes of each. A dry run lists the files to be replaced, with their present sizes."""
    deleted: Mapping[str, int]
    renamed: Mapping[str, str]
    kept: int
    """The number of files that are not written, the renamed ones among them."""
    kept_bytes: int


@dataclass(frozen=True, kw_only=True)
class Report:
    """The result of `demoreel.write`. In a dry run, `steps` and `bytes` are estimates or None."""

    destination: Path
    format: str
    episodes: int
    steps: int | None
    bytes: int | None
    splits: Mapping[str, int]
    """Episodes in each split."""
    fields: Sequence[Placement]
    notes: Sequence[Note]
    skipped: Sequence[SkippedEpisode] = ()
    parts: int
    parts_reused: int = 0
    """Parts that an earlier, interrupted run had finished."""
    parts_left: int | None = None
    """After one share of a job array, the whole plan's unwritten parts. Otherwise None."""
    seconds: float = 0.0
    dry_run: bool = False
    files: FileChanges | None = None
    """Of a change in place, where `bytes` counts only what is written."""

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "destination": str(self.destination)}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Report:
        fields = [{**f, "span": f["span"] and tuple(f["span"])} for f in content["fields"]]
        rebuilt = {
            "destination": Path(content["destination"]),
            "fields": [Placement(**field) for field in fields],
            "notes": [Note(**note) for note in content["notes"]],
            "skipped": [SkippedEpisode(**episode) for episode in content["skipped"]],
            "files": FileChanges(**files) if (files := content.get("files")) else None,
        }
        return cls(**{**content, **rebuilt})


def episode_notes(parts: Iterable[WrittenPart]) -> list[Note]:
    """Each note that episodes gave, once, with the episodes that gave it."""
    sources: dict[Note, list[int]] = {}
    counts: dict[Note, list[list[int]]] = {}
    for part in parts:
        for episode in part.episodes:
            for note in episode.notes:
                key = note
                if note.topic == COUNTS:
                    key = replace(note, text=re.sub("[0-9]+", "{:,}", note.text))
                    counts.setdefault(key, []).append([*map(int, re.findall("[0-9]+", note.text))])
                sources.setdefault(key, []).append(episode.origin.episode)
    for key, rows in counts.items():
        totals = map(sum, zip(*rows, strict=True))
        sources[replace(key, text=key.text.format(*totals))] = sources.pop(key)
    return [
        Note(
            note.kind,
            f"{note.text} (in {counted(len(numbers), 'episode')} of the source: "
            f"{number_ranges(numbers, _RANGES_SHOWN)})",
        )
        for note, numbers in sources.items()
    ]
