"""Name an episode's cameras and depth images, and read their frames in colour."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

import av
import numpy as np
from PIL import Image

from demoreel.media.canvas import frame_from_rgb
from demoreel.media.depth_colours import ColouredDepth
from demoreel.media.frames import FrameConverter
from demoreel.media.h264_file import PIXEL_FORMAT
from demoreel.media.images import encode_jpeg
from demoreel.model.column import Array, Column
from demoreel.model.episode import Episode
from demoreel.model.field import Role
from demoreel.model.schema import Schema

_LONGEST_LABEL_BYTES = 120
_THUMBNAIL_QUALITY = 85


def camera_labels(schema: Schema) -> dict[str, str]:
    """Return a distinct label, safe in a file name, for each camera and then each depth image.

    A label is the last part of the field's name, lengthened where two collide.
    """
    fields = [*schema.with_role(Role.CAMERA), *schema.with_role(Role.DEPTH)]
    parts = {field.name: re.findall(r"[^/.]+", field.name) or ["camera"] for field in fields}
    kept = dict.fromkeys(parts, 1)
    while True:
        labels = {name: _file_safe("_".join(parts[name][-kept[name] :])) for name in parts}
        # Some file systems do not tell upper case from lower.
        uses = Counter(label.casefold() for label in labels.values())
        colliding = [name for name, label in labels.items() if uses[label.casefold()] > 1]
        growing = [name for name in colliding if kept[name] < len(parts[name])]
        if not growing:
            break
        kept.update({name: kept[name] + 1 for name in growing})
    for name in colliding:
        free = (f"{labels[name]}_{count}" for count in range(1, 2 * len(labels) + 1))
        labels[name] = next(label for label in free if label.casefold() not in uses)
        uses[labels[name].casefold()] = 1
    return labels


def _file_safe(text: str) -> str:
    safe = re.sub(r"[^\w-]", "_", text)[:_LONGEST_LABEL_BYTES]
    while len(safe.encode()) > _LONGEST_LABEL_BYTES:
        safe = safe[:-1]
    return safe


def image_column(episode: Episode, name: str) -> Column:
    """Return a camera as it is, or a depth image in colour."""
    column = episode[name]
    return ColouredDepth(column) if column.field.role is Role.DEPTH else column


def image_frames(episode: Episode, name: str, with_final: bool) -> Iterator[av.VideoFrame]:
    column = image_column(episode, name)
    if column.field.varies:
        yield from map(frame_from_rgb, column)
    else:
        yield from FrameConverter(PIXEL_FORMAT).convert(column)
    if with_final:
        final = np.asarray(episode.final[name])
        yield frame_from_rgb(column.colour(final) if isinstance(column, ColouredDepth) else final)


def thumbnail(pixels: Array, longest_side: int) -> bytes:
    """Return a reduced copy of an image as a JPEG file."""
    image = Image.fromarray(pixels)
    image.thumbnail((longest_side, longest_side), Image.Resampling.BILINEAR)
    return encode_jpeg(np.asarray(image), _THUMBNAIL_QUALITY)
