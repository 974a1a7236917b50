"""Compute the band in which the curves of a task's other episodes lie."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError
from demoreel.rendering.curves import Curve

MOST_EPISODES = 30
POINTS = 100
PERCENTILES = (10, 50, 90)


def band(dataset: Dataset, others: Sequence[int], curves: Sequence[Curve]) -> tuple[Array, int]:
    """Return the percentiles as curve x percentile x point, and how many episodes gave them.

    Episodes differ in length, so they are lined up by the share of their steps that has passed.
    """
    count = min(len(others), MOST_EPISODES)
    names = {curve.field.name for curve in curves}
    stacked = []
    for position in (others[index * len(others) // count] for index in range(count)):
        # The list shows which episodes are corrupt.
        with suppress(DemoreelError):
            episode = dataset[position]
            if not episode.length:
                continue
            steps = np.linspace(0, episode.length - 1, POINTS).round().astype(int)
            rows = {
                name: np.reshape(episode[name][:], (episode.length, -1))[steps]
                for name in names & episode.keys()
            }
            lines = np.full((len(curves), POINTS), np.nan)
            for line, curve in zip(lines, curves, strict=True):
                if curve.field.name in rows:
                    line[:] = rows[curve.field.name][:, curve.index]
            stacked.append(lines)
    if not (stacked and curves):
        return np.empty(0), 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A field may be absent from all of them.
        percentile = np.nanpercentile if np.isnan(stacked).any() else np.percentile
        return np.swapaxes(percentile(stacked, PERCENTILES, axis=0), 0, 1), len(stacked)
