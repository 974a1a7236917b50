"""Find which rows of a buffer are filled, in what order, and where its episodes end."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.formats.torchrl.tensors import Tensor
from demoreel.model.column import Array, block_ranges
from demoreel.model.errors import DemoreelError, Place
from demoreel.model.notes import Note

MAX_ROWS = 1 << 32
_EPISODE_IDS = ("episode", "collector/traj_ids", "traj_ids", "episode_id", "episode_index")
_END_FLAGS = ("next/done", "next/terminated", "next/truncated")


@dataclass(frozen=True)
class Timeline:
    """A *lane* is one environment's steps. A *moment* counts through one lane after another."""

    lanes: int
    steps: int
    """Each lane has this many steps."""
    lane_stride: int
    step_stride: int
    oldest: int = 0
    """A full ring buffer was about to write at this step."""
    runs: tuple[Array, Array] | None = field(default=None, compare=False, repr=False)
    """Where episodes are stored in pieces, this has each piece's first moment and first step."""

    def __len__(self) -> int:
        return self.lanes * self.steps

    def rows(self, start: int, stop: int) -> Array:
        moments = np.arange(start, stop)
        if self.runs:
            firsts, stored = self.runs
            run = np.searchsorted(firsts, moments, "right") - 1
            moments = moments - firsts[run] + stored[run]
        return self.stored_rows(moments)

    def stored_rows(self, moments: Array) -> Array:
        lanes, steps = np.divmod(moments, max(self.steps, 1))
        steps = (steps + self.oldest) % max(self.steps, 1)
        return np.asarray(lanes * self.lane_stride + steps * self.step_stride)


def find_timeline(
    batch: tuple[int, ...], filled: Any, cursor: Any, tensors: Mapping[str, Tensor]
) -> tuple[Timeline, list[Note]]:
    """Order the filled rows. `filled` and `cursor` are what `ReplayBuffer.dumps` noted, or None."""
    capacity, width = (*batch, 1)[:2]
    notes = []
    cursor = cursor if type(cursor) is int and 0 < cursor < capacity else 0
    if type(filled) is not int or not 0 <= filled <= capacity * width:
        filled = _filled(capacity, width, tensors)
        if filled < capacity:
            text = f"the last {(capacity - filled) * width:,} rows hold only zeros"
            notes.append(Note("warning", f"{text}, so they were never filled and are left out"))
    # A storage with `ndim=2` has time first and counts steps. Otherwise each item is a trajectory.
    elif width > 1 and (filled > capacity or filled == cursor * width > 0):
        return _with_ring(Timeline(width, filled // width, 1, width), capacity, cursor)
    if len(batch) == 2:
        return Timeline(filled, width, width, 1), notes
    timeline, wrapped = _with_ring(Timeline(1, filled, 0, 1), capacity, cursor)
    return timeline, notes + wrapped


def _with_ring(timeline: Timeline, capacity: int, cursor: int) -> tuple[Timeline, list[Note]]:
    if timeline.steps < capacity or not cursor:
        return timeline, []
    text = "the buffer has overwritten its oldest steps, so its oldest episode may lack its start"
    return replace(timeline, oldest=cursor), [Note("warning", text)]


def _filled(capacity: int, width: int, tensors: Mapping[str, Tensor]) -> int:
    """Count the items before the final zeros, since a memory map starts at its full size."""
    whole = [
        tensor
        for tensor in tensors.values()
        if not tensor.field.is_text and not tensor.shortfall(capacity * width, Place())
    ]

    def is_blank(item: int) -> bool:
        last_row = np.array([(item + 1) * width - 1])
        return not any(tensor.read(last_row, Place()).any() for tensor in whole)

    if not (whole and capacity and width and is_blank(capacity - 1)):
        return capacity
    return bisect_left(range(capacity), True, key=is_blank)


def find_ends(
    folder: Path, timeline: Timeline, tensors: Mapping[str, Tensor]
) -> tuple[Timeline, Array, list[Note]]:
    """Return a timeline in which episodes are whole, and the moment after each one's last."""
    if len(timeline) > MAX_ROWS:
        raise DemoreelError(f"{folder} is past the limit of {MAX_ROWS:,} steps. Save a part of it.")
    ids = [tensors[n] for n in _EPISODE_IDS if n in tensors and tensors[n].field.size == 1][:1]
    flags = [] if ids else [tensors[name] for name in _END_FLAGS if name in tensors]
    if not (ids or flags or timeline.lanes > 1):
        raise DemoreelError(
            f"{folder} has nothing that tells its episodes apart. Save it with one of: "
            f"{', '.join([*_EPISODE_IDS[:2], _END_FLAGS[0]])}."
        )
    for tensor in ids or flags or [t for t in tensors.values() if not t.field.is_text][:1]:
        if damage := tensor.shortfall(len(timeline), Place()):
            raise DemoreelError(f"{damage.place}: {damage.problem}. Restore it from a good copy.")
    ends = [np.arange(1, timeline.lanes + 1 if len(timeline) else 0) * timeline.steps]
    for start, stop in block_ranges(len(timeline), 32):
        for tensor in ids:
            rows = timeline.rows(start, min(stop + 1, len(timeline)))
            values = tensor.read(rows, Place()).ravel()
            ends.append(np.flatnonzero(values[1:] != values[:-1]) + start + 1)
        for tensor in flags:
            # With several agents, the episode goes on until all are done.
            done = tensor.read(timeline.rows(start, stop), Place()).reshape(stop - start, -1)
            ends.append(np.flatnonzero(done.all(axis=1)) + start + 1)
    found = np.unique(np.concatenate(ends)).astype(np.int64)
    if ids and timeline.lanes == 1:
        return _joined(folder, ids[0], timeline, found, tensors)
    return timeline, found, []


def _joined(
    folder: Path, ids: Tensor, timeline: Timeline, ends: Array, tensors: Mapping[str, Tensor]
) -> tuple[Timeline, Array, list[Note]]:
    """Join the pieces of each episode. A collector stores several environments' batches in turn."""
    starts = np.append(0, ends[:-1])
    names = ids.read(timeline.stored_rows(ends - 1), Place()).ravel()
    order = np.argsort(names, kind="stable")
    recurs = names[order[1:]] == names[order[:-1]]
    earlier, later = order[:-1][recurs], order[1:][recurs]
    if not len(later):
        return timeline, ends, []
    last, first = timeline.stored_rows(ends[earlier] - 1), timeline.stored_rows(starts[later])
    goes_on = _goes_on(tensors, last, first)
    if goes_on is None:
        raise DemoreelError(
            f"{folder}: {ids.field.name} returns to an earlier value, and nothing shows whether "
            f"that episode goes on. Save the buffer with {_END_FLAGS[0]}, or with each episode's "
            "steps together under an id of its own."
        )
    heads = np.arange(len(ends))
    for before, after in zip(earlier[goes_on], later[goes_on], strict=True):
        heads[after] = heads[before]
    order = np.argsort(heads, kind="stable")
    lengths = (ends - starts)[order]
    stops = np.cumsum(lengths)
    is_last = np.append(np.diff(heads[order]) != 0, True)
    text = (
        f"{ids.field.name} returns to an earlier value {len(later):,} times. In "
        f"{goes_on.sum():,} the episode goes on, and its pieces are joined"
    )
    joined = replace(timeline, runs=(stops - lengths, starts[order]))
    return joined, stops[is_last], [Note("note", text)]


def _goes_on(tensors: Mapping[str, Tensor], last: Array, first: Array) -> Array | None:
    """Say whether each row of `first` follows that of `last`, or return None if nothing shows."""

    def values(tensor: Tensor, rows: Array) -> Array:
        if damage := tensor.shortfall(int(rows.max()) + 1, Place()):
            raise DemoreelError(f"{damage.place}: {damage.problem}. Restore it from a good copy.")
        return tensor.read(rows, Place()).reshape(len(rows), -1)

    signs = [~values(tensors[name], last).all(axis=1) for name in _END_FLAGS if name in tensors]
    observed = [
        (tensor, successor)
        for name, tensor in tensors.items()
        if (successor := tensors.get(f"next/{name}")) and "reward" not in name
        if tensor.field.dtype.kind == "f" and tensor.field.size == successor.field.size
    ]
    if observed:
        tensor, successor = min(observed, key=lambda pair: pair[0].row_bytes)
        same = np.isclose(values(tensor, first), values(successor, last), equal_nan=True)
        signs.append(same.all(axis=1))
    return np.logical_and.reduce(signs) if signs else None
