"""The sign that each value of a pose takes in a mirror.

With M the reflection, a position p becomes M p and a rotation R becomes M R M, which is again a
rotation. In every form below, that only changes signs, so mirroring twice is exact.
"""

from __future__ import annotations

import re

PLANES = {"yz": "x", "xz": "y", "xy": "z"}
"""The axis that each plane reverses."""

KINDS = (
    *("position", "rotation_vector", "quaternion_xyzw", "quaternion_wxyz", "euler_xyz"),
    *("rotation_6d", "rotation_6d_interleaved", "rotation_matrix", "keep", "negate"),
)

_EULER = re.compile(r"euler_([xyz]{3})", re.IGNORECASE)


def reflection_signs(kind: str, plane: str) -> list[int] | None:
    """None for a kind that is not known. Euler angles may name any three axes."""
    along = [-1 if axis == PLANES[plane] else 1 for axis in "xyz"]
    # A turn keeps its sense only about the plane's normal.
    about = [-sign for sign in along]
    if euler := _EULER.fullmatch(kind):
        return [about["xyz".index(axis)] for axis in euler[1].lower()]
    matrix = [row * column for row in along for column in along]
    return {
        "position": along,
        "rotation_vector": about,
        "quaternion_xyzw": [*about, 1],
        "quaternion_wxyz": [1, *about],
        # The signs are symmetric, so two rows and two columns, end to end, have the same ones.
        "rotation_6d": matrix[:6],
        "rotation_6d_interleaved": [row * column for row in along for column in along[:2]],
        "rotation_matrix": matrix,
        "keep": [1],
        "negate": [-1],
    }.get(kind)
