"""Sample an image column's pixels for its statistics."""

from __future__ import annotations

import math

import numpy as np

from demoreel.model.column import Array, Column
from demoreel.stats.summary import summarise_counts

LEVELS = 256
_MOST_FRAMES = 100
_STEPS_PER_FRAME = 16
_COLOUR_SIDE = 96
_DEPTH_SIDE = 48


def sampled_steps(length: int) -> list[int]:
    """Return one step in 16 and at least three, each from the middle of an equal stretch."""
    count = min(length, max(3, round(length / _STEPS_PER_FRAME)), _MOST_FRAMES)
    return [(2 * index + 1) * length // (2 * count) for index in range(count)]


def colour_histogram(column: Column) -> Array:
    """Count each uint8 level, as channels x 256. Histograms add up exactly."""
    channels = _sample(column, _COLOUR_SIDE)
    return np.array([np.bincount(channel, minlength=LEVELS) for channel in channels])


def sampled_pixels(column: Column) -> int:
    """Return how many pixels `colour_histogram` would count."""
    height, width = column.field.known_shape[:2]
    rows, columns = _grid(height, width, _COLOUR_SIDE)
    return len(sampled_steps(len(column))) * len(range(height)[rows]) * len(range(width)[columns])


def summarise_colours(histogram: Array) -> Array:
    """Summarise a histogram on a scale of 0 to 1."""
    return summarise_counts(np.arange(LEVELS) / (LEVELS - 1), histogram.reshape(-1, LEVELS))


def depth_sample(column: Column) -> Array:
    return _sample(column, _DEPTH_SIDE).ravel()


def _sample(column: Column, side: int) -> Array:
    """Return channels x pixels, taken on a grid since averaging would shrink the spread."""
    height, width = column.field.known_shape[:2]
    grid, samples = _grid(height, width, side), []
    for step in sampled_steps(len(column)):
        frame = column[step].reshape(height, width, -1)
        samples.append(frame[grid].transpose(2, 0, 1).reshape(frame.shape[2], -1))
    return np.hstack(samples)


def _grid(height: int, width: int, side: int) -> tuple[slice, slice]:
    stride = max(1, round(math.sqrt(height * width) / side))
    first_row, first_column = min(stride // 2, height - 1), min(stride // 2, width - 1)
    return slice(first_row, None, stride), slice(first_column, None, stride)
