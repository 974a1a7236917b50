"""Record what a write did, or in a dry run would do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from demoreel.contract.completion import SkippedEpisode, WrittenPart
from demoreel.model.episode import Origin
from demoreel.model.notes import COUNTS, Note
from demoreel.model.provenance import Placement
from demoreel.model.wording import counted, number_ranges, some_of

_RANGES_SHOWN, _SOURCES_SHOWN, _VARIANTS_SHOWN = 8, 4, 5
_NUMBER = re.compile(r"(?<![\w./])[0-9]+(?:[.,][0-9]+)*\b")


@dataclass(frozen=True)
class FileChanges:
    """This says what a change in place does to a dataset's files, by their names inside it.

    Attributes:
        written: The bytes of each file. A dry run lists those to be replaced, at their present
            size.
        deleted: The bytes of each deleted file.
        renamed: The files that only change their names.
        kept: The number of files that are not written, the renamed ones among them.
        kept_bytes: Their size.
    """

    written: Mapping[str, int]
    deleted: Mapping[str, int]
    renamed: Mapping[str, str]
    kept: int
    kept_bytes: int


@dataclass(frozen=True, kw_only=True)
class Report:
    """This is the result of `demoreel.write`, `demoreel.update` or `demoreel.append`.

    Attributes:
        destination: The output's path.
        format: The output's format.
        episodes: The number of episodes.
        steps: The number of steps. In a dry run it is an estimate or None.
        bytes: The size of what was written. In a dry run it is an estimate or None.
        splits: The number of episodes in each split.
        notes: The assumptions, notes and warnings.
        skipped: The episodes that were left out, each with its cause.
        edits: A sentence for each edit that was applied, in order, which says what it changed.
        parts_reused: The number of parts that an earlier, interrupted run had finished.
        parts_left: After one shard of a job array, the whole plan's unwritten parts, or else
            None.
        seconds: The time that it took.
        dry_run: True if nothing was written.
        files: After a change in place, what happened to the files, or else None.

    Example:
        ```python
        import demoreel

        data = demoreel.edit.delete(demoreel.open("build/demo/lerobot"), [3])
        report = demoreel.write(data, "planned", dry_run=True)
        print(report.episodes, report.edits, report.notes)
        ```
    """

    destination: Path
    format: str
    episodes: int
    steps: int | None
    bytes: int | None
    splits: Mapping[str, int]
    fields: Sequence[Placement]
    notes: Sequence[Note]
    skipped: Sequence[SkippedEpisode] = ()
    edits: Sequence[str] = ()
    parts: int
    parts_reused: int = 0
    parts_left: int | None = None
    seconds: float = 0.0
    dry_run: bool = False
    files: FileChanges | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the report as JSON values."""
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
    """Return each note that episodes gave once, with the episodes that gave it.

    Notes that differ only in their numbers are added up if they are counts. Otherwise the first
    few are given in full, and the rest share one.
    """
    alike: dict[Note, dict[str, list[Origin]]] = {}
    for episode in (episode for part in parts for episode in part.episodes):
        for note in episode.notes:
            variants = alike.setdefault(replace(note, text=_NUMBER.sub("N", note.text)), {})
            variants.setdefault(note.text, []).append(episode.origin)
    notes = []
    for pattern, variants in alike.items():
        if pattern.topic == COUNTS:
            variants = {_added_up(variants): list(chain(*variants.values()))}
        shown = list(variants.items())
        if len(shown) > _VARIANTS_SHOWN + 1:
            rest = [origin for _, origins in shown[_VARIANTS_SHOWN:] for origin in origins]
            shown[_VARIANTS_SHOWN:] = [(f"with other numbers, {pattern.text}", rest)]
        notes += [Note(pattern.kind, f"{text} ({_where(origins)})") for text, origins in shown]
    return notes


def _added_up(variants: Mapping[str, Sequence[Origin]]) -> str:
    """Return the text that these share, with each count summed over the episodes."""
    rows = [
        [int(count.replace(",", "")) * len(origins) for count in _NUMBER.findall(text)]
        for text, origins in variants.items()
    ]
    totals = map(sum, zip(*rows, strict=True))
    return _NUMBER.sub(lambda _: f"{next(totals):,}", next(iter(variants)))


def _where(origins: Iterable[Origin]) -> str:
    """Name the episodes as their sources number them. The pieces of one count as one."""
    numbers: dict[str | None, set[int]] = {}
    for origin in origins:
        numbers.setdefault(origin.dataset, set()).add(origin.episode)
    count = counted(sum(map(len, numbers.values())), "episode")
    ranges = {name: number_ranges(own, _RANGES_SHOWN) for name, own in numbers.items()}
    if list(ranges) == [None]:
        return f"in {count} of the source: {ranges[None]}"
    each = [f"{text} of {name}" for name, text in ranges.items()]
    return f"in {count}: {some_of(each, _SOURCES_SHOWN)}"
