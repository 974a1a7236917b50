"""Weight the sources of a merge for a trainer whose sampler draws every step equally often."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.wording import counted

MAX_LISTED_EPISODES = 1_000_000


def repeated(
    merged: Dataset, positions: Sequence[int], sources: Sequence[Dataset], weights: Sequence[float]
) -> list[int]:
    """Return the positions, repeated so that each source has its weight's share of the steps.

    Every episode is listed at least once, and the shares hold to the nearest episode.

    Args:
        merged: The sources, merged and then edited.
        positions: The training episodes in `merged`.

    Raises:
        UsageError: If the weights do not fit the sources.
    """
    if len(weights) != len(sources) or not all(0 < weight < math.inf for weight in weights):
        raise UsageError(
            f"--weights needs one positive number for each source, and there "
            f"{'are' if sources[1:] else 'is'} {counted(len(sources), 'source')}."
        )
    if not sources[1:]:
        return list(positions)
    episodes = map(merged.__getitem__, positions)
    found = [(episode.origin.dataset, episode.length) for episode in episodes]
    # A merge numbers the episodes source after source.
    by_number = np.argsort([merged.numbers[position] for position in positions])
    labels = list(dict.fromkeys(found[row][0] for row in by_number))
    if len(labels) != len(sources) or any(source.merged for source in sources):
        raise UsageError(
            "--weights needs each source to be one dataset, with at least one training episode. "
            "List the datasets one by one, and leave out those that have none."
        )
    owners, lengths = np.array([(labels.index(label), length) for label, length in found]).T
    steps = np.bincount(owners, lengths).clip(1)
    passes = np.divide(weights, steps) / np.divide(weights, steps).min()
    if not passes[owners].sum() <= MAX_LISTED_EPISODES:
        raise UsageError(
            f"These weights would list over {MAX_LISTED_EPISODES:,} episodes. Bring them closer "
            "to the sources' shares of the steps."
        )
    counts = passes.astype(int)[owners]
    for owner, missing in enumerate(passes % 1 * steps):
        # A random part of the source makes up the last pass.
        order = np.random.default_rng(0).permutation(np.flatnonzero(owners == owner))
        counts[order[lengths[order].cumsum() - lengths[order] / 2 < missing]] += 1
    return list(np.repeat(positions, counts).tolist())
