"""What the 12-bit codes of LeRobot's depth videos stand for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from demoreel.model.column import Array

_CODES = 4096
_DEFAULTS = {"video.depth_min": 0.01, "video.depth_max": 10.0, "video.shift": 3.5}


def depth_values(info: Mapping[str, Any]) -> tuple[Array, str | None]:
    """Each code's value, and their unit. No two codes get one value.

    Without any of the quantiser's parameters, the values are the codes.
    """
    if not any(key in info for key in (*_DEFAULTS, "video.use_log")):
        return np.arange(_CODES, dtype=np.uint16), None
    near, far, shift = (float(info.get(key, default)) for key, default in _DEFAULTS.items())
    if not info.get("video.use_log", True):
        metres = np.linspace(near, far, _CODES)
    elif near + shift > 0 and far + shift > 0:
        metres = np.geomspace(near + shift, far + shift, _CODES) - shift
    else:
        raise ValueError("the depth quantiser's shift is too small")
    millimetres = np.rint(metres * 1000)
    fits = (np.diff(millimetres) > 0).all() and 0 <= millimetres[0] <= millimetres[-1] < 1 << 16
    if fits and info.get("depth_unit") != "m":
        return millimetres.astype(np.uint16), "mm"
    return metres.astype(np.float32), "m"
