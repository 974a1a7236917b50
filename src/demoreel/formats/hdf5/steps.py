"""Count an episode's steps, where its arrays differ in their number of rows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from demoreel.formats.hdf5.arrays import StoredArray
from demoreel.formats.hdf5.tree import Tree
from demoreel.model.errors import DamagedDataError

MAX_STEPS = 10_000_000
JPEG_SIZES = "compress_len"
LARGEST_MATRIX = 4
"""An array of up to this many rows may be a pose or a calibration rather than a signal."""

_CLOCKS = ("action", "actions", "observations/qpos", "joint_action/vector")
_NEVER_STEPS = (JPEG_SIZES, "initial_state", "src_demo_inds")
_INDEX = re.compile(r"(^|[/_.])(index|indexes|indices|idx|idxs|inds)$", re.IGNORECASE)
_OBSERVED = re.compile(r"(obs|observations?|states?|qpos|proprio)(/|$)")


def count_steps(tree: Tree) -> int:
    """Return the rows of the actions or, failing those, the count that most arrays follow."""
    steps = common_rows(tree.arrays)
    if steps > MAX_STEPS:
        problem = f"it declares {steps:,} steps, past the limit of {MAX_STEPS:,}"
        raise DamagedDataError(tree.place, problem)
    return steps


def common_rows(arrays: Mapping[str, StoredArray]) -> int:
    timed = {name: array for name, array in arrays.items() if may_be_steps(name, array)}
    rows = {name: a.rows for name, a in timed.items() if not is_index(name, a)}
    rows = rows or {name: array.rows for name, array in timed.items()}
    if max(rows.values(), default=0) > 1:
        rows = {name: count for name, count in rows.items() if count}
    if clock := next((name for name in _CLOCKS if name in rows), None):
        return rows[clock]
    signals = {name: count for name, count in rows.items() if count > LARGEST_MATRIX}
    actions = {count for name, count in rows.items() if name.partition("/")[0] in _CLOCKS}
    leaders = {count for name, count in rows.items() if timed[name].is_frames} or {
        count for name, count in signals.items() if _OBSERVED.match(name)
    }
    led = {count for count in rows.values() if {count, count + 1} & leaders}
    votes = Counter((rows if leaders - {*signals.values()} else signals or rows).values())
    candidates = actions or led or votes
    return max(candidates, key=lambda count: (votes[count] + votes[count + 1], count), default=0)


def may_be_steps(name: str, array: StoredArray) -> bool:
    return bool(array.shape) and name.partition("/")[0] not in _NEVER_STEPS


def follows_steps(array: StoredArray, steps: int) -> bool:
    """Say whether an array has a row for each step, and perhaps one for the final observation."""
    return array.rows in (steps, steps + 1)


def is_index(name: str, array: StoredArray) -> bool:
    """Say whether an array lists row numbers, as AgiBot's `action/joint/index` does."""
    return bool(_INDEX.search(name)) and array.shape[1:] in ((), (1,))


def main_arrays(arrays: Mapping[str, StoredArray], steps: int) -> set[str]:
    """Return the arrays with other rows than `steps` that are too important to be attributes.

    These are actions, the observations if none has a row for each step, and any that outnumber
    the arrays that have.
    """
    signals = {
        name: array
        for name, array in arrays.items()
        if may_be_steps(name, array) and array.rows > LARGEST_MATRIX and not is_index(name, array)
    }
    others = {name: a.rows for name, a in signals.items() if not follows_steps(a, steps)}
    following = [n for n, array in arrays.items() if array.shape and follows_steps(array, steps)]
    is_observed, votes = any(map(_OBSERVED.match, following)), Counter(others.values())
    return {
        name
        for name, rows in others.items()
        if name.partition("/")[0] in _CLOCKS
        or (_OBSERVED.match(name) and not is_observed)
        or (votes[rows] >= len(following) and 2 * rows >= steps)
    }
