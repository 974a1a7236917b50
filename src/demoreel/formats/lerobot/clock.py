"""Compute LeRobot's timestamps, which it uses to find each step's video frame."""

from __future__ import annotations

import numpy as np

from demoreel.model.column import Array

TOLERANCE_SECONDS = 1e-4


def timestamps(steps: Array, fps: float) -> Array:
    return (steps / fps).astype(np.float32)


def timestamp_error(length: int, fps: float) -> float:
    """Return the most that float32 moves a timestamp in an episode of that length."""
    steps = np.arange(length)
    return float(np.abs(timestamps(steps, fps) - steps / fps).max())


def is_regular(times: Array | None, fps: float, steps: Array | None = None) -> bool:
    """Say whether stored timestamps hold no more than the steps and the fps do."""
    if times is None:
        return True
    expected = (np.arange(len(times)) if steps is None else steps) / fps
    return bool((np.abs(times - expected) <= TOLERANCE_SECONDS + expected * 2.0**-23).all())
