"""Read a camera's messages from the log when its column is indexed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from demoreel.formats.ros.decoding import decoder
from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.images import Form, alpha_of, file_of, has_alpha, pixels_of
from demoreel.formats.ros.index import Store
from demoreel.formats.ros.samples import Frames
from demoreel.formats.ros.topic_map import Reading
from demoreel.media.h264_stream import as_mp4, length_prefixed
from demoreel.media.image_column import ImageColumn, SwappedColumn
from demoreel.media.images import ImageError
from demoreel.media.mp4 import VideoError
from demoreel.media.video_column import IndexedClip, VideoColumn, video_errors
from demoreel.media.video_index import VideoIndex
from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Role, shape_text
from demoreel.model.stored import CopyablePackets, LazyFiles
from demoreel.storage.lru_cache import LRUCache

Part = TypeVar("Part")
# A decoder carries on from where it was only if it is given the same index again.
_INDEXES: LRUCache[VideoIndex] = LRUCache(16 << 20, lambda index: 64 * len(index) + (16 << 10))


@dataclass(frozen=True)
class Messages:
    store: Store
    frames: Frames
    place: Place

    def read(self, frame: int, part: Callable[[Any], Part], step: int | None = None) -> Part:
        channel = self.frames.channel
        try:
            data = self.store.read(self.frames.rows[frame], channel.encoding)
            return part(decoder(channel)(data))
        except (UnreadableError, ImageError) as error:
            place = self.place if step is None else self.place.at(step)
            raise DamagedDataError(place, str(error)) from error


def image_column(reading: Reading, messages: Messages, frames: Array) -> Column:
    """Return the column in which each step has the frame that `frames` gives."""
    field, place = reading.field, messages.place
    if reading.form is Form.FILES and reading.alpha != "alone":
        files = LazyFiles(len(frames), lambda step: messages.read(frames[step], file_of, step))
        return ImageColumn(field, files, place, reading.swapped)
    column: Column
    if reading.form is Form.VIDEO:
        with video_errors(place):
            key = messages.store.files, messages.frames.channel.topic
            index = _INDEXES.get_or_make(key, lambda: _LoggedVideo(messages))
            clip = IndexedClip(index, frames, place)
        column = VideoColumn(field, clip, place)
    else:
        column = _PixelColumn(reading, messages, frames)
    return SwappedColumn(column) if reading.swapped else column


class _PixelColumn(Column):
    def __init__(self, reading: Reading, messages: Messages, frames: Array) -> None:
        super().__init__(reading.field, len(frames), messages.place)
        self._alpha = reading.alpha
        self._messages = messages
        self._frames = frames

    def read_range(self, start: int, stop: int) -> Values:
        values = np.empty((stop - start, *self.field.known_shape), self.field.dtype)
        for step in range(start, stop):
            values[step - start] = self._messages.read(self._frames[step], self._pixels, step)
        return values

    def _pixels(self, message: Any) -> Array:
        field = self.field
        pixels = alpha_of(message) if self._alpha == "alone" else pixels_of(message)
        if field.role is Role.CAMERA and pixels.shape[2] == 4:
            if self._alpha == "padding" and has_alpha(pixels):
                raise ImageError(
                    "the image's alpha channel varies, unlike the first one's, and RGB would lose "
                    'that; role = "other" in a topic map keeps all four channels'
                )
            # Three strided copies are several times faster than copying a view of three channels.
            pixels = np.stack([pixels[..., channel] for channel in range(3)], axis=-1)
        is_grey = field.role is Role.CAMERA and pixels.shape == (*field.shape[:2], 1)
        if pixels.dtype != field.dtype or not (is_grey or pixels.shape == field.shape):
            raise ImageError(
                f"the image is {shape_text(pixels.shape)} {pixels.dtype}, where the first was "
                f"{shape_text(field.shape)} {field.dtype}"
            )
        return pixels


class _LoggedVideo(VideoIndex):
    """This video is made of H.264 messages, which can be copied or decoded in any order."""

    def __init__(self, messages: Messages) -> None:
        self._store = messages.store
        self._frames = frames = messages.frames
        self._changes = len(frames.headers) > 1
        stream, self._template = as_mp4(self._streamed(0))
        super().__init__(stream, np.arange(len(frames.rows), dtype=float), frames.header_of >= 0)

    def read_packet(self, packet: int) -> bytes:
        return length_prefixed(self._streamed(packet), with_parameters=self._changes)

    def template(self) -> bytes:
        return self._template

    def copyable(self, frames: Array) -> CopyablePackets | None:
        """Return None if the stream's parameters change, which one mp4 header cannot describe."""
        return None if self._changes else super().copyable(frames)

    def _streamed(self, packet: int) -> bytes:
        frames = self._frames
        try:
            stored = self._store.read(frames.rows[packet], frames.channel.encoding)
            message = decoder(frames.channel)(stored)
        except UnreadableError as error:
            raise VideoError(str(error)) from error
        header = frames.header_of[packet]
        return (frames.headers[header] if header >= 0 else b"") + bytes(message.data)
