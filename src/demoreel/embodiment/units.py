"""Convert among units of angle and of length."""

from __future__ import annotations

import math

from demoreel.model.errors import UsageError

ANGLES = {"rad": 1.0, "deg": math.pi / 180}
LENGTHS = {"m": 1.0, "cm": 0.01, "mm": 0.001}
NORMALIZED = "normalized"
"""A joint has this unit if it is stored as a share of its range, such as -100 to 100."""

UNITS = (*ANGLES, *LENGTHS, NORMALIZED)


def family(unit: str | None) -> dict[str, float]:
    """Return the units that `unit` converts to, with their sizes in radians or metres."""
    return next((units for units in (ANGLES, LENGTHS) if unit in units), {})


def base_unit(unit: str | None) -> str | None:
    """Return `rad` for an angle, `m` for a length, and any other unit as it is."""
    return next(iter(family(unit)), unit)


def factor(source: str | None, target: str | None) -> float:
    """Return what a value in `source` is multiplied by. An unknown unit is taken as the other."""
    if source is None or target is None or source == target:
        return 1.0
    units = family(source)
    if target not in units:
        remedy = "Correct the unit with --embodiment FILE."
        if NORMALIZED in (source, target):
            remedy = "Give the robot's calibration file with --calibration FILE."
        raise UsageError(f"Values in the unit {source} cannot be converted to {target}. {remedy}")
    return units[source] / units[target]
