"""Make a dataset of the caller's own arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from demoreel.api.arguments import check_rate
from demoreel.contract.number_images import with_cameras
from demoreel.formats.arrays.reader import Episodes, open_episodes
from demoreel.model.dataset import Dataset


def from_episodes(
    episodes: Episodes,
    *,
    fps: float | None = None,
    name: str = "episodes",
    robot: str | None = None,
    splits: Mapping[str, Sequence[int]] | None = None,
    version: str | None = None,
) -> Dataset:
    """Return a dataset of arrays in memory, or of whatever your own reader loads.

    `episodes` is a list, or any object with `__len__` and `__getitem__`. An episode is a mapping
    of time-first arrays, which may be nested, or a list with a mapping for each step. Text named
    like `task` is the instruction, `success` is that label, and other single values become
    attributes. An array with a NumPy `dtype` and a `shape`, such as h5py's, is read in slices.

    A reader must give the same episode each time that it is asked, and must pickle if worker
    processes are to use it, so open files inside `__getitem__`.

    Args:
        episodes: The episodes, in one of those forms.
        fps: The rate at which the steps were recorded.
        name: The dataset's name.
        robot: The robot's name.
        splits: The positions of the episodes in each split.
        version: Text that you change whenever the data changes. Without it, writing and caching
            read each episode once more, to learn whether earlier work can be reused.

    Returns:
        A dataset, which reads an episode when it is asked for it.

    Raises:
        UsageError: There is no episode, or the first has no array.
        DamagedDataError: An episode is read whose arrays do not fit each other or the first.

    Example:
        ```python
        import numpy as np

        import demoreel

        episode = {"state": np.zeros((20, 7)), "action": np.ones((20, 7)), "task": "pick"}
        data = demoreel.from_episodes([episode], fps=30)
        print(data[0]["action"][:2])
        ```
    """
    check_rate("--fps", fps)
    return with_cameras(open_episodes(episodes, fps, name, robot, splits or {}, version))
