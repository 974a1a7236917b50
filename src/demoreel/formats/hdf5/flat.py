"""Find episodes that have no group each: joined end to end, as in D4RL, or in numbered arrays."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.contract.roles import INSTRUCTION_NAMES
from demoreel.formats.hdf5.arrays import ArrayRows, StoredArray
from demoreel.formats.hdf5.steps import LARGEST_MATRIX, common_rows, main_arrays, may_be_steps
from demoreel.formats.hdf5.tree import Tree
from demoreel.model.column import Array, block_ranges
from demoreel.model.errors import DemoreelError
from demoreel.model.notes import Note
from demoreel.model.wording import counted, some_of

MAX_FLAT_ROWS = 1 << 28
EPISODE_WORDS = "episode|ep|demo|demonstration|traj|trajectory|trial|rollout|run|seq|sequence|take"

_ENDS = re.compile(r"(episode|ep|traj|trajectory)_ends")
_LENGTHS = re.compile(r"(episode|ep|traj|trajectory|path)_(len|lens|lengths?)")
_IDS = re.compile(r"(episode|ep|traj|trajectory)_(index|indices|idx|ids?)|episode")
_STARTS = re.compile(r"is_first|(episode|ep|traj)_starts?")
_STEPS = re.compile(r"(frame|step)(_(index|idx|id))?|time_?steps?|time(stamp)?s?")
_LAST = re.compile(
    r"terminals?|time_?outs?|is_last|is_terminal|(termin|trunc)at(ed|ions?)|"
    r"end_of_episode|episode_end"
)
_DONE = re.compile(r"dones?(_float)?")
_ONE_EPISODE = re.compile(r"(mirror_)?(episode|ep|demo)[_ -]?[0-9]+.*", re.IGNORECASE)
_OBSERVED = re.compile(r"obs|observations?|states?")
_ACTION = re.compile(r"(actions?|acts?|acs)(/.*)?")
_NUMBER = rf"(?:(?P<word>{EPISODE_WORDS})[_ -]?)?(?P<number>[0-9]{{1,8}})"
_NUMBERED = (
    re.compile(rf"(?P<before>(?:.*?/)??){_NUMBER}(?:[/_-](?P<after>.*))?", re.IGNORECASE),
    re.compile(rf"(?P<before>.*?)[_ -]?{_NUMBER}(?P<after>)", re.IGNORECASE),
    re.compile(rf"(?P<before>[^/]*?)[_ -]?{_NUMBER}(?P<after>/.*)", re.IGNORECASE),
)
_DEVICE = re.compile(r"(robot|arm|agent|hand|cam|camera|joint|sensor|player)$", re.IGNORECASE)
_CUT_YOURSELF = "Cut the arrays yourself, and pass them to demoreel.from_episodes."
_SAY_WHERE = (
    "Add an array named episode_ends, with the running total of steps, or cut the arrays "
    "yourself and pass them to demoreel.from_episodes."
)


@dataclass(frozen=True)
class Cut:
    """A cut divides one group's arrays into episodes."""

    numbers: Sequence[int]
    used: Collection[str]
    """These arrays belong to episodes."""
    notes: Sequence[Note]
    arrays: Callable[[int], dict[str, StoredArray]]
    """This returns the arrays of the episode at a position."""


def names_one_episode(path: Path) -> bool:
    return bool(_ONE_EPISODE.fullmatch(path.stem))


def marks_episodes(name: str, trust_done: bool) -> bool:
    """Say whether an array of this name may tell where episodes end."""
    return _matches(name, _ENDS, _LENGTHS, _IDS, _STARTS, _LAST, *[_DONE, _STEPS] * trust_done)


def find_cut(tree: Tree, trust_done: bool) -> Cut | None:
    """Return None if the tree is one episode, and raise if its boundaries are in doubt.

    `trust_done` is false where a name already says that this is one episode: recorders also use
    `done` for success.
    """
    cut = _cut_by_name(tree) or _cut_by_rows(tree, trust_done)
    if cut is None and trust_done and not names_one_episode(tree.file.path):
        _refuse_stacked(tree)
    return cut


def _refuse_stacked(tree: Tree) -> None:
    """Refuse arrays whose first two axes are episodes and steps, in one order or the other."""
    actions = [a for name, a in tree.arrays.items() if _ACTION.fullmatch(name) and len(a.shape) > 2]
    if not actions:
        return
    first, second = axes = actions[0].shape[:2]
    shapes = [array.shape for array in tree.arrays.values() if array.rows == first]
    is_shared = len(shapes) > 1 and all(shape[:2] == axes for shape in shapes)
    # A hand's keypoints have such a shape too, but they are fewer than the steps.
    if is_shared and first > 1 and second > LARGEST_MATRIX and (second > first or axes in shapes):
        reason = f"all arrays start with axes of {first:,} and {second:,}, and either may be steps"
        raise _in_doubt(tree, reason, _CUT_YOURSELF)


def _last_level(name: str) -> str:
    return name.rpartition("/")[2].lower()


def _in_doubt(tree: Tree, reason: str, remedy: str = _SAY_WHERE) -> DemoreelError:
    where = f"{tree.file.path}, group {tree.group}" if tree.group else tree.file.path
    return DemoreelError(f"{where}: the episode boundaries are in doubt, as {reason}. {remedy}")


def _cut_by_name(tree: Tree) -> Cut | None:
    for pattern in _NUMBERED:
        matches = {name: match for name in tree.arrays if (match := pattern.fullmatch(name))}
        episodes: dict[int, dict[str, StoredArray]] = {}
        for name, match in matches.items():
            parts = (part.strip("/") for part in (match["before"], match["after"] or ""))
            stem = "/".join(filter(None, parts)) or "values"
            episodes.setdefault(int(match["number"]), {})[stem] = tree.arrays[name]
        is_one_to_one = sum(map(len, episodes.values())) == len(matches)
        if episodes and is_one_to_one and _are_episodes(tree, matches, episodes):
            numbers = sorted(episodes)
            text = f"each number in names such as {min(matches)} is taken for an episode"
            notes = [Note("assumption", text)]
            return Cut(numbers, set(matches), notes, [episodes[n] for n in numbers].__getitem__)
    return None


def _are_episodes(
    tree: Tree, matches: Mapping[str, re.Match[str]], episodes: Mapping[int, Mapping[str, Any]]
) -> bool:
    """Tell numbered episodes from numbered cameras, arms and dimensions."""
    lengths = set(map(common_rows, episodes.values()))
    plain = [a for name, a in tree.arrays.items() if name not in matches and may_be_steps(name, a)]
    fewest = min(lengths)
    shared = [a for a in plain if a.rows in lengths or a.rows >= max(LARGEST_MATRIX + 1, fewest)]
    has_actions = all(any(map(_ACTION.fullmatch, stems)) for stems in episodes.values())
    if not max(lengths) or (shared and not has_actions):
        return False
    if all(match["word"] for match in matches.values()):
        return True
    arrays = [tree.arrays[name] for name in matches]
    are_devices = all(
        _DEVICE.search(match["before"]) or tree.arrays[name].is_frames
        for name, match in matches.items()
    )
    if len(episodes) < 2 or are_devices:
        return False
    first, *others = episodes.values()
    if len(lengths) > 1:
        return True
    is_alike = all(other.keys() == first.keys() for other in others)
    are_vectors = any(array.shape[1:] for array in arrays)
    if any(array.rows in lengths for array in shared):
        # One clock or observation is shared by two arms, or by the dimensions of one action.
        if len(episodes) == 2 or not are_vectors:
            return False
    elif is_alike and has_actions and are_vectors:
        return True
    raise _in_doubt(
        tree,
        f"the numbers in {some_of(sorted(matches))} may count episodes, or parts of one",
        "Put each episode's arrays in a group such as episode_0.",
    )


def _cut_by_rows(tree: Tree, trust_done: bool) -> Cut | None:
    markers = {
        name: array
        for name, array in tree.arrays.items()
        if marks_episodes(name, trust_done)
        and array.dtype.kind in "biuf"
        and array.rows
        and array.shape[1:] in ((), (1,))
    }
    total = common_rows({n: a for n, a in tree.arrays.items() if n not in markers})
    if max([total, *(array.rows for array in markers.values())]) > MAX_FLAT_ROWS:
        raise DemoreelError(f"{tree.file.path} is past the limit of {MAX_FLAT_ROWS:,} rows.")
    values = {name: a.read(0, a.rows, tree.place).ravel() for name, a in markers.items()}
    # Observations may have one row more for each episode, so the flags' own count comes first.
    flagged = (len(v) for n, v in values.items() if _matches(n, _LAST, _DONE) and len(v) > 1)
    total = next(flagged, total) if total else 0
    if total < 2:
        return None
    declared = _declared_ends(tree, values, total)
    if not declared and not tree.group and names_one_episode(tree.file.path):
        flagged_rows = [
            v for name, v in values.items() if _matches(name, _LAST) and len(v) == total
        ]
        marks = np.any(flagged_rows, axis=0) if flagged_rows else np.zeros(total, bool)
        # Only clean marks outweigh the file's name, since simulators set them on success too.
        if not marks[-1] or (marks[1:] & marks[:-1]).any():
            return None
    ends, names = declared or _flagged_ends(tree, values, total)
    if not len(ends) or ends[0] == total:
        ends, names = _restarts(values, total)
    if not len(ends):
        return None
    notes = [Note("note", f"episodes are cut where {' or '.join(names)} says")]
    if ends[-1] < total:
        text = f"no end is marked for the last {counted(total - int(ends[-1]), 'row')}"
        notes.append(Note("warning", f"{text}, which are read as an episode that was cut short"))
        ends = np.append(ends, total)
    return _row_cut(tree, ends, notes)


def _row_cut(tree: Tree, ends: Array, notes: list[Note]) -> Cut:
    count, total = len(ends), int(ends[-1])
    joined = {
        name: array
        for name, array in tree.arrays.items()
        if array.rows in (total, total + 1, total + count)
        or (array.shape == (count,) and _last_level(name) in (*INSTRUCTION_NAMES, "success"))
    }
    for name in sorted(main_arrays(tree.arrays, total) - joined.keys()):
        if tree.arrays[name].rows != count:
            reason = f"{name} has {tree.arrays[name].rows:,} rows, and the episodes have {total:,}"
            raise _in_doubt(tree, reason, _CUT_YOURSELF)
    used = set(joined)
    if all(name.startswith("data/") for name, array in joined.items() if array.rows >= total):
        joined = {name.removeprefix("data/"): array for name, array in joined.items()}

    def arrays(position: int) -> dict[str, StoredArray]:
        start, stop = int(ends[position - 1]) if position else 0, int(ends[position])
        spans: dict[int, range | int] = {
            count: position,
            # Each episode is followed by its final observation, or only the last one is.
            total + count: range(start + position, stop + position + 1),
            total + 1: range(start, stop + (stop == total)),
            total: range(start, stop),
        }
        return {name: ArrayRows(array, spans[array.rows]) for name, array in joined.items()}

    return Cut(range(count), used, notes, arrays)


def _matches(name: str, *kinds: re.Pattern[str]) -> bool:
    return any(kind.fullmatch(_last_level(name)) for kind in kinds)


def _are_flags(values: Array, total: int) -> bool:
    return len(values) == total and bool(np.isin(values, (0, 1)).all())


def _declared_ends(
    tree: Tree, markers: Mapping[str, Array], total: int
) -> tuple[Array, list[str]] | None:
    """Return the ends that an array of ends, lengths, starts or episode numbers gives."""
    for kind in (_ENDS, _IDS, _STARTS, _LENGTHS):
        for name, values in markers.items():
            if not _matches(name, kind) or (kind is not _ENDS and len(values) == 1):
                continue
            if kind is _IDS and len(values) == total:
                ends = np.append(np.flatnonzero(np.diff(values)) + 1, total)
                if len(np.unique(values)) < len(ends):
                    raise _in_doubt(tree, f"the rows of one {name} do not lie together")
            elif kind is _STARTS:
                starts = np.flatnonzero(values) if _are_flags(values, total) else values
                ends = np.append(starts[starts > 0], total)
            elif kind is _ENDS and _are_flags(values, total):
                ends = np.union1d(np.flatnonzero(values) + 1, total)
            elif kind is _IDS or len(values) == total:
                continue
            else:
                ends = values if kind is _ENDS else np.cumsum(values, dtype=np.float64)
            if ends[-1] != total or (np.diff(ends.astype(np.float64), prepend=0) <= 0).any():
                raise _in_doubt(tree, f"{name} does not divide the {total:,} rows")
            return ends.astype(np.int64), [name]
    return None


def _flagged_ends(tree: Tree, markers: Mapping[str, Array], total: int) -> tuple[Array, list[str]]:
    """Return the ends that flags give, held against where the observations jump."""
    flags = {
        name: np.flatnonzero(values) + 1
        for name, values in markers.items()
        if _matches(name, _LAST, _DONE) and _are_flags(values, total)
    }
    flags = {name: ends for name, ends in flags.items() if len(ends)}
    ends = np.unique(np.concatenate([np.empty(0, np.int64), *flags.values()]))
    resets, following = _resets(tree, total)
    if len(unmarked := np.setdiff1d(resets, ends)):
        reason = f"{following} shows a reset before row {unmarked[0]:,}, which no flag marks"
        raise _in_doubt(tree, reason)
    # A flag that stays set to the end marks success within one episode.
    if not len(ends) or (not len(resets) and len(ends) == total - ends[0] + 1):
        return np.empty(0, np.int64), []
    for name, own in flags.items():
        if len(runs := own[:-1][np.diff(own) == 1]):
            if len(resets):
                return np.append(resets, total), [following]
            raise _in_doubt(tree, f"{name} stays set for several rows from row {runs[0] - 1:,}")
    is_lone_done = len(ends) == 1 and all(_matches(name, _DONE) for name in flags)
    if ends[-1] < total and not len(resets) and (ends[0] == 1 or is_lone_done):
        reason = f"{min(flags)} is set in row {ends[0] - 1:,}, and not in the last row"
        raise _in_doubt(tree, reason)
    return ends, list(flags)


def _restarts(markers: Mapping[str, Array], total: int) -> tuple[Array, list[str]]:
    """Return the ends that a count of steps or a time gives, by falling back to its first value."""
    for name, values in markers.items():
        if _matches(name, _STEPS) and len(values) == total:
            starts = np.flatnonzero(values[1:] <= values[:-1]) + 1
            ends = np.append(starts, total)
            # A time of 0 in a single row is a value that was not recorded.
            is_clean = (values[starts] == values[0]).all() and np.diff(ends, prepend=0).min() > 1
            if len(starts) and is_clean:
                return ends, [name]
    return np.empty(0, np.int64), []


def _resets(tree: Tree, total: int) -> tuple[Array, str]:
    """Return the rows that do not continue the one before, and the array that shows it."""
    for name, observed in tree.arrays.items():
        following = tree.arrays.get(f"next_{name}")
        is_state = _OBSERVED.fullmatch(name) and len(observed.shape) <= 2
        if not (following and is_state and observed.dtype.kind in "iuf"):
            continue
        if observed.rows != total or following.shape != observed.shape:
            continue
        observed.check_limits(tree.place)
        jumps = []
        for start, stop in block_ranges(total - 1, observed.row_bytes):
            now = observed.read(start + 1, stop + 1, tree.place)
            same = np.isclose(now, following.read(start, stop, tree.place), 1e-4, 1e-6, True)
            jumps.append(start + 1 + np.flatnonzero(~same.reshape(stop - start, -1).all(axis=1)))
        # Where most rows differ, the array is not the observations moved on by one step.
        if 2 * len(rows := np.concatenate(jumps)) < total - 1:
            return rows, f"next_{name}"
    return np.empty(0, np.int64), ""
