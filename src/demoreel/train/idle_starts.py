"""Find the steps at which a window may start, by openpi's rule for idle steps."""

from __future__ import annotations

import numpy as np

from demoreel.edit.idle import runs_of
from demoreel.edit.naming import by_field, find_dimensions
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.field import Role

_LEAST_CHANGE = 1e-3
_SHORTEST_IDLE, _SHORTEST_MOVING, _CUT_FROM_END = 7, 16, 10


def moving_runs(dataset: Dataset, fields: str) -> Array:
    """Return rows of an episode's position, a first step, and the step after the last.

    A step is idle if none of the named values changed by 1e-3. Idle runs of 7 steps or more
    divide an episode. The parts of 16 steps or more are kept, each without its last 10.
    """
    watched = by_field(find_dimensions(dataset.schema, fields, Role.ACTION, "skip_idle"))
    runs = []
    for position, episode in enumerate(dataset):
        idle = np.arange(episode.length) > 0
        for name, dimensions in watched.items() if episode.length else ():
            values = np.asarray(episode[name], float).reshape(episode.length, -1)[:, dimensions]
            idle[1:] &= (np.abs(np.diff(values, axis=0)) < _LEAST_CHANGE).all(axis=1)
        kept = np.ones(episode.length, bool)
        for start, stop in runs_of(idle):
            kept[start:stop] = stop - start < _SHORTEST_IDLE
        long = ((start, stop) for start, stop in runs_of(kept) if stop - start >= _SHORTEST_MOVING)
        runs += [(position, start, stop - _CUT_FROM_END) for start, stop in long]
    return np.array(runs, np.int64).reshape(-1, 3)
