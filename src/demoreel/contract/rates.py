"""A rate as free-form metadata states it."""

from __future__ import annotations

from typing import Any

import numpy as np

from demoreel.model.dataset import FASTEST_FPS, SLOWEST_FPS


def as_rate(value: Any) -> float | None:
    """From a number, or text such as `"12.5"` or `"30 Hz"`."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if isinstance(value, str):
        value = value.strip().lower().removesuffix("hz").removesuffix("fps")
    try:
        rate = None if isinstance(value, bool | np.ndarray) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    if rate is None or not SLOWEST_FPS <= rate <= FASTEST_FPS:
        return None
    # As the number was typed: 29.97, which float32 holds as 29.969999.
    return float(str(np.float32(rate))) if float(np.float32(rate)) == rate else rate
