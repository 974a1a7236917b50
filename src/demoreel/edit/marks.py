"""The marks file: episodes to drop and step ranges to keep. The viewer writes it.

{"version": 1, "drop": [3, 7], "keep": {"5": [[10, 80], [120, 200]]}}
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.edit.cutting import ShortenedSource, cut, cut_end_notes
from demoreel.edit.mapped import known_lengths, recorded, repeat_episodes, source_numbers
from demoreel.edit.selection import SAY_BY_SOURCE, checked_numbers, refuse_ambiguous
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.storage.durable import replace_json
from demoreel.storage.user_files import UserPath, check_version, parse_json, read_text

MARKS_VERSION = 1

_EXAMPLE = '{"version": 1, "drop": [3], "keep": {"5": [[10, 80]]}}'


@dataclass(frozen=True)
class Marks:
    """By source number. A range is its first step and the one after its last. `drop` wins."""

    drop: Collection[int] = ()
    keep: Mapping[int, Sequence[tuple[int, int]]] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {
            "version": MARKS_VERSION,
            "drop": sorted(set(map(int, self.drop))),
            "keep": {
                str(number): sorted([int(start), int(stop)] for start, stop in set(ranges))
                for number, ranges in sorted((n, [*map(tuple, r)]) for n, r in self.keep.items())
                if ranges
            },
        }

    @classmethod
    def from_json(cls, content: Any, origin: UserPath = "The marks") -> Marks:
        """Raises `UsageError`, naming `origin`, for anything but valid marks."""

        def require(holds: object, problem: str) -> None:
            if not holds:
                raise UsageError(f"{origin}: {problem}. Marks look like {_EXAMPLE}.")

        require(isinstance(content, dict), "this is not a JSON object")
        check_version(content, MARKS_VERSION, origin)
        for key in content:
            require(key in ("version", "drop", "keep"), f"{key!r} is not known")
        drop, keep = content.get("drop", []), content.get("keep", {})
        require(_are_counts(drop), "drop is not a list of episode numbers")
        require(isinstance(keep, dict), "keep is not an object")
        for number, ranges in keep.items():
            require(re.fullmatch("0|[1-9][0-9]{0,17}", number), f"{number!r} is no episode number")
            require(isinstance(ranges, list), f"episode {number} has no list of ranges")
            for span in ranges:
                sound = _are_counts(span) and len(span) == 2 and span[0] < span[1]
                require(sound, f"{span!r}, of episode {number}, is not a rising pair of steps")
        kept = {
            int(number): sorted({(int(start), int(stop)) for start, stop in ranges})
            for number, ranges in keep.items()
            if ranges
        }
        return cls(tuple(sorted(set(map(int, drop)))), kept)


def _are_counts(values: Any) -> bool:
    """A table that has passed through pandas may have 3.0 for 3."""
    return isinstance(values, list) and all(
        type(value) in (int, float) and value >= 0 and value % 1 == 0 for value in values
    )


def read_marks(path: UserPath) -> Marks:
    return Marks.from_json(parse_json(read_text(path), path), path)


def write_marks(marks: Marks, path: UserPath) -> None:
    """Replace the file atomically."""
    content = marks.to_json()
    Marks.from_json(content)
    try:
        replace_json(Path(path).expanduser(), content)
    except OSError as error:
        raise UsageError(f"{path} cannot be written ({error.strerror}). Check the path.") from error


def apply_marks(
    dataset: Dataset, marks: Mapping[str, Any] | UserPath, *, by_source: bool = False
) -> Dataset:
    """Drop episodes and keep step ranges. Several ranges of an episode give several episodes.

    `marks` is the viewer's file, or what it holds: `{"drop": [3], "keep": {5: [(10, 80)]}}`. The
    numbers are the source's. Those of a mapping with no `version` are refused where they could be
    meant as positions, unless `by_source` is set.
    """
    if not isinstance(marks, Mapping):
        return _marked(dataset, read_marks(marks), f", which {marks} marks")
    given = Marks.from_json(_as_json(marks))
    if not by_source and "version" not in marks:
        refuse_ambiguous(dataset, [*given.drop, *given.keep], SAY_BY_SOURCE)
    return _marked(dataset, given, "")


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return list(map(_as_json, value)) if is_list else value


def _marked(dataset: Dataset, marks: Marks, named_by: str) -> Dataset:
    checked_numbers(dataset, [*marks.drop, *marks.keep], named_by)
    dropped = set(marks.drop)
    pieces = [
        (position, span)
        for position, number in enumerate(source_numbers(dataset))
        if number not in dropped
        for span in marks.keep.get(number, [None])
    ]
    repeated = repeat_episodes(dataset, [position for position, _ in pieces])
    spans = {
        number: range(*span)
        for number, (_, span) in zip(repeated.numbers, pieces, strict=True)
        if span is not None
    }
    sources = dict(zip(repeated.numbers, source_numbers(repeated), strict=True))
    for number, length in zip(spans, known_lengths(repeated, list(spans)), strict=True):
        if length is not None and spans[number].stop > length:
            raise UsageError(
                f"The marks keep steps {spans[number].start}:{spans[number].stop} of episode "
                f"{sources[number]}, which has {length} steps in {dataset.path}. Check that they "
                "were made for this dataset."
            )
    edit = {"edit": "marks", **marks.to_json()}
    marked = replace(repeated, source=_MarkedSource(repeated.source, spans))
    return recorded(marked, edit, cut_end_notes(dataset) if spans else [])


@dataclass(frozen=True)
class _MarkedSource(ShortenedSource):
    spans: Mapping[int, range]

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        return cut(episode, self.spans[number]) if number in self.spans else episode

    def new_length(self, number: int, length: int) -> int:
        return len(self.spans[number]) if number in self.spans else length
