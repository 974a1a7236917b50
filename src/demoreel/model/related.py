"""Episodes that show the same demonstration: its pieces and its mirror image.

A source that knows of any has the method `recordings(numbers)`. Others need nothing.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from demoreel.model.dataset import Dataset, EpisodeSource


def recordings(source: EpisodeSource, numbers: Sequence[int]) -> list[Hashable]:
    """A key for each episode, which related ones share. No episode is read."""
    known = getattr(source, "recordings", None)
    return list(known(numbers) if known else numbers)


def related_groups(dataset: Dataset, positions: Iterable[int]) -> list[list[int]]:
    """Every position is in one group, most often alone."""
    keys = recordings(dataset.source, dataset.numbers)
    groups: dict[Hashable, list[int]] = {}
    for position in positions:
        groups.setdefault(keys[position], []).append(position)
    return list(groups.values())
