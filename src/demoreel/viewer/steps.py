"""Translate between the steps on show, which edits may have cut or thinned, and the source's."""

from __future__ import annotations

import math
from bisect import bisect_left
from functools import partial

from demoreel.edit.marks_file import Range
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.wrapping import WrappedSource


def source_step(episode: Episode, step: int) -> int:
    return episode.origin.first_step + math.floor(step * episode.origin.stride)


def source_edge(episode: Episode, edge: int) -> int:
    """Return the source's step for a span's start or stop, which may be the episode's length."""
    return (
        source_step(episode, edge - 1) + 1 if edge == episode.length else source_step(episode, edge)
    )


def in_source(episode: Episode, span: Range) -> Range:
    return source_step(episode, span[0]), source_step(episode, span[1] - 1) + 1


def shown(episode: Episode, span: Range) -> Range | None:
    """Return the steps on show that lie in a span of the source, or None if there are none."""
    steps = range(episode.length)
    start, stop = (bisect_left(steps, edge, key=partial(source_step, episode)) for edge in span)
    return (start, stop) if start < stop else None


def uncut_episode(dataset: Dataset, source_number: int) -> Episode:
    """Return an episode as it is before the first edit that removes steps or mirrors it."""
    layers = [dataset.source]
    while isinstance(layers[-1], WrappedSource):
        layers.append(layers[-1].inner)
    uncut = layers.pop().episode(source_number)
    for layer in reversed(layers):
        episode = layer.episode(source_number)
        if episode.length != uncut.length or episode.origin.mirrored != uncut.origin.mirrored:
            break
        uncut = episode
    return uncut
