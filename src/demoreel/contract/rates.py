"""Read an fps from free-form metadata."""

from __future__ import annotations

from typing import Any

import numpy as np

from demoreel.model.dataset import FASTEST_FPS, SLOWEST_FPS


def as_rate(value: Any) -> float | None:
    """Return the fps in a number or in text such as `"30 Hz"`, or None if there is none."""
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
