"""metadata.json, the one file in which TFDS lets a dataset say more: its rate, robot and splits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from demoreel.contract.rates import as_rate
from demoreel.model.errors import DemoreelError
from demoreel.model.notes import Note
from demoreel.storage.source_file import read_json_object

METADATA_VERSION = 1
_OURS = "demoreel"
_KNOWN_KEYS = ("fps", "robot", _OURS)
_NO_RATE = Note("warning", "the fps in metadata.json is not a rate, and is passed over", "fps")


@dataclass(frozen=True)
class Stated:
    fps: float | None = None
    robot: str | None = None
    splits: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Where TFDS's own, which hold each episode exactly once, are not the real ones."""
    written_here: bool = False
    """If so the cameras are RGB, whatever is known of a dataset with this name."""
    says_more: bool = False
    notes: tuple[Note, ...] = ()


def read_metadata(path: Path, episodes: int) -> Stated:
    """The file is free in form, so whatever does not fit is passed over."""
    try:
        content = read_json_object(path) if path.is_file() else {}
    except DemoreelError:
        text = f"{path.name} holds no JSON object, so no rate, robot or splits are taken from it"
        return Stated(notes=(Note("warning", text),))
    fps, robot, ours = map(content.get, _KNOWN_KEYS)
    ours = ours if isinstance(ours, dict) and ours.get("version") == METADATA_VERSION else {}
    splits: dict[str, Sequence[int]] = {}
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        if ours["episodes"] == episodes:
            splits = {name: _members(runs, episodes) for name, runs in ours["splits"].items()}
    return Stated(
        as_rate(fps),
        robot if isinstance(robot, str) and robot else None,
        splits,
        written_here=bool(ours),
        says_more=any(key not in _KNOWN_KEYS for key in content),
        notes=() if fps is None or as_rate(fps) else (_NO_RATE,),
    )


def carried_metadata(source: Path | None, fps: float | None, robot: str | None) -> dict[str, Any]:
    """What `source`, an earlier metadata.json, says, with the present rate and robot."""
    declared = {key: value for key, value in {"fps": fps, "robot": robot}.items() if value}
    return (_content(source) if source else {}) | declared


def with_splits(
    content: Mapping[str, Any], episodes: int, splits: Mapping[str, Sequence[int]]
) -> dict[str, Any]:
    runs = {name: _runs(members) for name, members in splits.items()}
    return {**content, _OURS: {"version": METADATA_VERSION, "episodes": episodes, "splits": runs}}


def _content(path: Path) -> dict[str, Any]:
    try:
        return read_json_object(path)
    except DemoreelError:
        return {}


def _runs(members: Sequence[int]) -> list[list[int]]:
    """Each as its first episode and the one after its last."""
    runs = (list(run) for _, run in groupby(enumerate(members), lambda pair: pair[1] - pair[0]))
    return [[run[0][1], run[-1][1] + 1] for run in runs]


def _members(runs: list[list[int]], episodes: int) -> Sequence[int]:
    ends = [0, *(end for start, stop in runs for end in (start, stop)), episodes]
    if ends != sorted(ends):
        raise ValueError("the runs are out of order")
    ranges = [range(start, stop) for start, stop in runs]
    return ranges[0] if len(ranges) == 1 else tuple(number for run in ranges for number in run)
