"""Find which rows of a buffer are filled, in what order, and where its episodes end."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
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

    def __len__(self) -> int:
        return self.lanes * self.steps

    def rows(self, start: int, stop: int) -> Array:
        lanes, steps = np.divmod(np.arange(start, stop), max(self.steps, 1))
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
) -> tuple[Array, list[Note]]:
    """Return the moment after each episode's last."""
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
    return found, _scattered(ids[0], timeline, found) if ids and timeline.lanes == 1 else []


def _scattered(ids: Tensor, timeline: Timeline, ends: Array) -> list[Note]:
    """Warn if ids recur, as when a collector stores several environments' batches in turn."""
    last_rows = (ends - 1 + timeline.oldest) % max(timeline.steps, 1)
    repeated = len(ends) - len(np.unique(ids.read(last_rows, Place())))
    text = f"{ids.field.name} returns to an earlier value {repeated:,} times"
    note = Note("warning", f"{text}; each unbroken run of steps is an episode")
    return [note] if repeated else []
