"""Read and write the marks file, which the viewer and `score` make.

{"version": 2, "dataset": "towels", "drop": [3], "keep": {"5": [[10, 80], [120, 200]]},
 "labels": {"4": {"success": true, "task": "fold", "subtasks": [[0, 60, "reach"]]}},
 "lags": {"6": {"top": 12}}, "reviewed": [4, 5], "proposed": {"3": {"drop": "it never moves"}}}
"""

from __future__ import annotations

import itertools
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.edit.mapped import known_lengths, source_numbers
from demoreel.edit.naming import holds_numbers
from demoreel.model.dataset import Dataset, EpisodeSource
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.field import Role
from demoreel.model.wording import counted
from demoreel.model.wrapping import WrappedSource
from demoreel.storage.durable import replace_json
from demoreel.storage.user_files import UserPath, check_version, parse_json, read_text

MARKS_VERSION = 2
PROPOSALS = ("drop", "keep", "subtasks", "lags")

_EXAMPLE = '{"version": 2, "drop": [3], "keep": {"5": [[10, 80]]}, "labels": {"4": {"note": "ok"}}}'
_LENGTHS_RECORDED = 8
_EPISODE = re.compile("0|[1-9][0-9]{0,17}")

Range = tuple[int, int]
"""A range is the first step and the one after the last."""


@dataclass(frozen=True)
class Marks:
    """Marks record decisions about episodes, by the source's episode and step numbers."""

    drop: Collection[int] = ()
    """An episode that is dropped stays dropped, whatever else is marked on it."""
    keep: Mapping[int, Sequence[Range]] = field(default_factory=dict)
    labels: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    """These are the JSON values that `set_labels` takes, and `task` for a new instruction."""
    lags: Mapping[int, Mapping[str, int]] = field(default_factory=dict)
    """A lag says by how many steps a camera, or `action`, is late."""
    reviewed: Collection[int] = ()
    proposed: Mapping[int, Mapping[str, str]] = field(default_factory=dict)
    """These give the reason for each mark that a program made and nobody has accepted."""
    dataset: str | None = None
    lengths: Mapping[int, int] = field(default_factory=dict)
    """The lengths of a few episodes tell apart datasets that share a name."""
    checksums: Mapping[int, str] = field(default_factory=dict)
    """A checksum of the last episode's actions does so where the lengths are all equal."""

    @property
    def episodes(self) -> set[int]:
        """Return the episodes that applying the marks would change."""
        changes = (self.keep, self.labels, self.lags)
        return {*self.drop, *(n for marks in changes for n, mark in marks.items() if mark)}

    def named_for(self, dataset: Dataset) -> Marks:
        """Return the marks with the name and some episode lengths of this dataset's source."""
        numbers = dataset.opened or dataset.numbers
        places = np.linspace(0, len(numbers) - 1, min(len(numbers), _LENGTHS_RECORDED))
        lengths = _source_lengths(dataset, [numbers[round(place)] for place in places])
        last = [max(lengths)] if len(set(lengths.values())) == 1 else []
        checksums = {n: checksum for n in last if (checksum := _action_checksum(dataset, n))}
        return replace(self, dataset=dataset.name, lengths=lengths, checksums=checksums)

    def check_dataset(self, dataset: Dataset, origin: UserPath = "The marks") -> None:
        """Raise `UsageError` if the marks were made for another dataset, or an earlier state."""
        if self.dataset not in (None, dataset.name):
            raise UsageError(
                f"{origin}: these marks are for the dataset {self.dataset!r}, and {dataset.path} "
                f'is {dataset.name!r}. If it was only renamed, correct "dataset" in the marks.'
            )
        present = set(dataset.opened or dataset.numbers) if self.lengths else ()
        lengths = _source_lengths(dataset, [n for n in self.lengths if n in present])
        for number, length in self.lengths.items():
            if number not in present or lengths.get(number, length) != length:
                now = f"{lengths[number]:,}" if number in present else "no such episode"
                raise UsageError(
                    f"{origin}: these marks are for a dataset whose episode {number} has "
                    f"{counted(length, 'step')}, and {dataset.path} has {now}. It is another "
                    'dataset, or has changed since. To use them anyway, remove their "lengths".'
                )
        for number, checksum in self.checksums.items():
            if number in present and _action_checksum(dataset, number) not in (None, checksum):
                raise UsageError(
                    f"{origin}: these marks are for a dataset whose episode {number} has other "
                    f"actions than in {dataset.path}. It is another dataset, or has changed since. "
                    'To use them anyway, remove their "checksums".'
                )

    def accepted(self, number: int, kinds: Collection[str] = PROPOSALS) -> Marks:
        """Return the marks with an episode's proposals of these kinds confirmed."""
        left = {k: why for k, why in self.proposed.get(number, {}).items() if k not in kinds}
        return replace(self, proposed={**self.proposed, number: left})

    def rejected(self, number: int, kinds: Collection[str] = PROPOSALS) -> Marks:
        """Return the marks without an episode's proposals of these kinds."""
        gone = self.proposed.get(number, {}).keys() & set(kinds)
        labels = {k: v for k, v in self.labels.get(number, {}).items() if k not in gone}
        return replace(
            self.accepted(number, kinds),
            drop=[n for n in self.drop if n != number or "drop" not in gone],
            keep={**self.keep, number: ()} if "keep" in gone else self.keep,
            lags={**self.lags, number: {}} if "lags" in gone else self.lags,
            labels={**self.labels, number: labels},
        )

    def keeping(self, number: int, pieces: Sequence[Range]) -> Marks:
        """Return the marks with just these pieces of an episode kept, or with none, dropped.

        To drop one piece of an episode that is already cut, pass its other pieces.
        """
        if not pieces:
            return replace(self, drop={*self.drop, number})
        return replace(self, drop={*self.drop} - {number}, keep={**self.keep, number: pieces})

    def to_json(self) -> dict[str, Any]:
        """Return JSON values. Of the keys that version 2 added, empty ones are left out."""
        keep = {n: sorted(set(map(tuple, ranges))) for n, ranges in self.keep.items()}
        added = {
            "labels": _by_episode(self.labels),
            "lags": _by_episode(self.lags),
            "reviewed": sorted(set(map(int, self.reviewed))),
            "proposed": _by_episode(self.proposed),
            "lengths": _by_episode(self.lengths),
            "checksums": _by_episode(self.checksums),
        }
        return {
            "version": MARKS_VERSION,
            **({} if self.dataset is None else {"dataset": self.dataset}),
            "drop": sorted(set(map(int, self.drop))),
            "keep": _by_episode(keep),
            **{key: value for key, value in added.items() if value},
        }

    @classmethod
    def from_json(cls, content: Any, origin: UserPath = "The marks") -> Marks:
        """Read version 1 or 2. Anything else raises `UsageError`, which names `origin`."""
        if isinstance(content, dict) and content.get("version") not in (1, "1"):
            check_version(content, MARKS_VERSION, origin)
        try:
            _require(isinstance(content, dict), "this is not a JSON object")
            for key in content:
                _require(key in ("version", *cls.__annotations__), f"{key!r} is not known")
            name = content.get("dataset")
            _require(name is None or isinstance(name, str), "dataset is not a name")
            return cls(
                _episode_list(content, "drop"),
                _episode_map(content, "keep", _ranges),
                _episode_map(content, "labels", _labels),
                _episode_map(content, "lags", _lags),
                _episode_list(content, "reviewed"),
                _episode_map(content, "proposed", _reasons),
                name,
                _episode_map(content, "lengths", _length),
                _episode_map(content, "checksums", _checksum),
            )
        except ValueError as error:
            raise UsageError(f"{origin}: {error}. Marks look like {_EXAMPLE}.") from None


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _are_counts(values: Any) -> bool:
    """Accept 3.0 for 3, as a table that has passed through pandas may have it."""
    return isinstance(values, list) and all(
        type(value) in (int, float) and value >= 0 and value % 1 == 0 for value in values
    )


def _episode_list(content: dict[str, Any], key: str) -> tuple[int, ...]:
    numbers = content.get(key, [])
    # The other keys give episode numbers as text, so people type them so here too.
    if isinstance(numbers, list):
        numbers = [int(n) if isinstance(n, str) and _EPISODE.fullmatch(n) else n for n in numbers]
    _require(_are_counts(numbers), f"{key} is not a list of episode numbers")
    return tuple(sorted(set(map(int, numbers))))


def _episode_map(
    content: dict[str, Any], key: str, read: Callable[[Any, str], Any]
) -> dict[int, Any]:
    given = content.get(key, {})
    _require(isinstance(given, dict), f"{key} is not an object")
    for number in given:
        _require(_EPISODE.fullmatch(number), f"{number!r} is no episode number")
    values = {int(number): read(value, f"episode {number}") for number, value in given.items()}
    return {number: value for number, value in values.items() if value}


def _ranges(given: Any, episode: str) -> list[Range]:
    _require(isinstance(given, list), f"{episode} has no list of ranges")
    for span in given:
        valid = _are_counts(span) and len(span) == 2 and span[0] < span[1]
        _require(valid, f"{span!r}, of {episode}, is not a rising pair of steps")
    return sorted({(int(start), int(stop)) for start, stop in given})


def _labels(given: Any, episode: str) -> dict[str, Any]:
    _require(isinstance(given, dict), f"the labels of {episode} are not an object")
    for name, kind, wanted in (
        ("success", bool, "true or false"),
        ("note", str, "text"),
        ("task", str, "text"),
        ("tags", list, "a list"),
        ("subtasks", list, "a list"),
    ):
        value = given.get(name)
        _require(value is None or isinstance(value, kind), f"{name}, of {episode}, is not {wanted}")
    tags, spans = given.get("tags") or [], given.get("subtasks") or []
    _require(all(isinstance(tag, str) for tag in tags), f"a tag of {episode} is not text")
    for span in spans:
        valid = isinstance(span, list) and len(span) == 3 and isinstance(span[2], str)
        _require(valid, f"{span!r}, of {episode}, is not a first step, an end and a text")
        _ranges([span[:2]], episode)
    spans = sorted([int(start), int(stop), text] for start, stop, text in spans)
    for first, second in itertools.pairwise(spans):
        _require(first[1] <= second[0], f"two subtasks of {episode} overlap at step {second[0]}")
    return {**given, "subtasks": spans} if spans else dict(given)


def _lags(given: Any, episode: str) -> dict[str, int]:
    valid = isinstance(given, dict) and all(type(steps) is int for steps in given.values())
    _require(valid, f"the lags of {episode} are not whole steps by field")
    return {name: steps for name, steps in given.items() if steps}


def _reasons(given: Any, episode: str) -> dict[str, str]:
    valid = isinstance(given, dict) and all(
        kind in PROPOSALS and isinstance(reason, str) for kind, reason in given.items()
    )
    _require(valid, f"the proposals of {episode} are not reasons for {', '.join(PROPOSALS)}")
    return dict(given)


def _length(given: Any, episode: str) -> int:
    _require(_are_counts([given]), f"the length of {episode} is not a number of steps")
    return int(given)


def _checksum(given: Any, episode: str) -> str:
    _require(isinstance(given, str), f"the checksum of {episode} is not text")
    return str(given)


def _by_episode(values: Mapping[int, Any]) -> dict[str, Any]:
    return {str(number): as_json(values[number]) for number in sorted(values) if values[number]}


def as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return list(map(as_json, value)) if is_list else value


def _unedited(source: EpisodeSource) -> EpisodeSource:
    return _unedited(source.inner) if isinstance(source, WrappedSource) else source


def _action_checksum(dataset: Dataset, number: int) -> str | None:
    """Return the CRC-32 of an episode's actions before any edit, or None if it has none to read."""
    try:
        episode = _unedited(dataset.source).episode(number)
        columns = [episode[name] for name in sorted(episode)]
        actions = [
            np.asarray(column[:], "<f4").tobytes()
            for column in columns
            if column.field.role is Role.ACTION and holds_numbers(column.field)
        ]
    except DemoreelError:
        return None
    return f"{zlib.crc32(b''.join(actions)):08x}" if actions else None


def _source_lengths(dataset: Dataset, numbers: Sequence[int]) -> dict[int, int]:
    """Return the lengths that episodes have before any edit, leaving out corrupt ones."""
    unedited = replace(dataset, source=_unedited(dataset.source))
    lengths = known_lengths(unedited, numbers) if numbers else []
    return {n: length for n, length in zip(numbers, lengths, strict=True) if length is not None}


def has_source_steps(dataset: Dataset) -> bool:
    """Say whether the episodes are distinct, and as long as they are in the source."""
    numbers = source_numbers(dataset)
    before = _source_lengths(dataset, numbers)
    now = known_lengths(dataset, dataset.numbers)
    return len({*numbers}) == len(numbers) and now == list(map(before.get, numbers))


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
