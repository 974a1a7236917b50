"""How many steps an episode has, and which of its arrays follow them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from demoreel.formats.hdf5.arrays import StoredArray
from demoreel.formats.hdf5.tree import Tree
from demoreel.model.column import block_ranges
from demoreel.model.errors import DamagedDataError, Place

MAX_STEPS = 10_000_000
JPEG_SIZES = "compress_len"
OBSERVED, NEXT = "obs", "next_obs"

_CLOCKS = ("action", "actions", "observations/qpos", "joint_action/vector")
_NEVER_STEPS = (JPEG_SIZES, "initial_state", "src_demo_inds")


def count_steps(tree: Tree) -> int:
    """The rows of the actions or, failing those, the count that most rows are part of."""
    arrays = {name: array for name, array in tree.arrays.items() if may_be_steps(name, array)}
    actions = (name for name in arrays if name.partition("/")[0] in _CLOCKS)
    clock = next((name for name in _CLOCKS if name in arrays), None) or next(actions, None)
    if clock:
        steps = arrays[clock].rows
    else:
        frames = [array.rows for array in arrays.values() if array.is_frames]
        counts = Counter(frames or [array.rows for array in arrays.values()])
        steps = max(counts, key=lambda rows: rows * counts[rows], default=0)
    if steps > MAX_STEPS:
        problem = f"it declares {steps:,} steps, past the limit of {MAX_STEPS:,}"
        raise DamagedDataError(tree.place, problem)
    return steps


def may_be_steps(name: str, array: StoredArray) -> bool:
    return bool(array.shape) and name.partition("/")[0] not in _NEVER_STEPS


def follows_steps(array: StoredArray, steps: int) -> bool:
    """One row more is the observation after the last action."""
    return array.rows in (steps, steps + 1)


def next_name(name: str) -> str | None:
    """`next_obs/x` for `obs/x`."""
    return f"{NEXT}{name[len(OBSERVED) :]}" if name.partition("/")[0] == OBSERVED else None


def is_shift(
    observed: StoredArray, following: StoredArray, place: Place, thorough: bool = True
) -> bool:
    """Whether `following` is `observed` moved on one step. Unless `thorough`, three rows tell."""
    if (observed.shape, observed.dtype) != (following.shape, following.dtype):
        return False
    observed.check_limits(place)
    following.check_limits(place)
    shared = observed.rows - 1
    spans: Iterable[tuple[int, int]] = block_ranges(shared, observed.row_bytes)
    if not thorough and shared > 0:
        spans = [(row, row + 1) for row in {0, shared // 2, shared - 1}]
    return all(
        _content(observed, start + 1, stop + 1, place) == _content(following, start, stop, place)
        for start, stop in spans
    )


def _content(array: StoredArray, start: int, stop: int, place: Place) -> object:
    """As bytes, in which NaN equals itself."""
    rows = array.read(start, stop, place)
    return list(map(bytes, rows.ravel())) if rows.dtype.kind == "O" else rows.tobytes()
