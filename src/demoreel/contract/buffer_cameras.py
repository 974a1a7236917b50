"""Finding the cameras among a replay buffer's arrays, which may be floats or channel-first."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from demoreel.contract.roles import is_camera
from demoreel.media.pixel_layout import PixelLayout
from demoreel.model.column import Array
from demoreel.model.field import Field
from demoreel.model.notes import Note


def looks_like_frames(field: Field) -> bool:
    is_numbers = field.dtype == np.uint8 or field.dtype.kind == "f"
    has_colours = len(field.shape) == 3 and 3 in (field.shape[0], field.shape[2])
    return is_numbers and has_colours and is_camera(_layout(field).camera(field))


def as_camera(
    field: Field, sample: Callable[[], Array]
) -> tuple[Field, PixelLayout | None, list[Note]]:
    """Return the field as it is read, and its layout if that differs. Only floats are sampled."""
    if not looks_like_frames(field) or (layout := _layout(field)) == PixelLayout():
        return field, None, []
    if field.dtype == np.uint8:
        return layout.camera(field), layout, []
    values = sample()
    layout = replace(layout, white=1 if values.max(initial=0) <= 1 else 255)
    if not values.any() or layout.to_pixels(values) is None:
        text = "is read as numbers, since its floats are not the 256 even levels of a picture"
        return field, None, [Note("warning", f"{field.name} {text}")]
    text = f"is stored as {layout}, and read as uint8 RGB, exactly"
    return layout.camera(field), layout, [Note("note", f"{field.name} {text}")]


def _layout(field: Field) -> PixelLayout:
    return PixelLayout(field.dtype.name, channels_first=field.shape[2] != 3)
