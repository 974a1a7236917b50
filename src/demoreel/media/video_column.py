"""Read columns whose steps are frames of a video."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from demoreel.media.frames import rgb_pixels
from demoreel.media.image_column import ImageColumn
from demoreel.media.mjpeg import MJPEG, NotAPacketError, packet_format
from demoreel.media.mp4 import Orientation, VideoError, read_orientation
from demoreel.media.swapped_yuv import plane_rows
from demoreel.media.video_decoding import POOL
from demoreel.media.video_index import MISSING as MISSING
from demoreel.media.video_index import VideoFile, VideoIndex, index_video
from demoreel.media.video_index import video_errors as video_errors
from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.stored import CopyablePackets, LazyFiles, Packet, Stored, VideoClip

Missing = Callable[[int], DamagedDataError]


class IndexedClip(VideoClip):
    """A clip maps steps to frames of a video, by `numbers`.

    `missing` makes the error for a step that has no frame.
    `colours` reads what the source declares of these frames.
    """

    def __init__(
        self,
        index: VideoIndex,
        numbers: Array,
        place: Place,
        missing: Missing | None = None,
        steps: Array | None = None,
        colours: Callable[[], Array | None] | None = None,
    ) -> None:
        self.index = index
        self.numbers = numbers
        self._place = place
        self._missing = missing
        self._steps = np.arange(len(numbers)) if steps is None else steps
        self._colours = colours

    def take(self, steps: Sequence[int] | Array) -> IndexedClip:
        at = np.asarray(steps, np.int64)
        if len(at) == len(self.numbers) and (at == np.arange(len(at))).all():
            return self
        return IndexedClip(
            self.index, self.numbers[at], self._place, self._missing, self._steps[at]
        )

    def declared_colours(self) -> Array | None:
        return self._colours() if self._colours else None

    def frames(self) -> Iterator[av.VideoFrame]:
        return (picture for picture, _ in self.decoded(range(len(self.numbers))))

    def decoded(self, steps: Sequence[int]) -> Iterator[tuple[av.VideoFrame, VideoReformatter]]:
        """Yield each step's frame, with a scaler that the caller may use until the last.

        The loader asks for a step or two at a time, where NumPy would cost more than lists do.
        """
        frames = list(map(self.numbers.item, steps))
        if not frames:
            return
        if MISSING in frames:
            self.take(steps)._require_all()
        index, position, previous = self.index, 0, MISSING
        try:
            decoder = POOL.take(index, frames[0])
            for position, frame in enumerate(frames):  # noqa: B007  (the error names it)
                if frame != previous:
                    picture = decoder.decode(index, frame)
                previous = frame
                yield picture, decoder.scaler
        except VideoError as error:
            place = self._place.at(int(self._steps[steps[position]]))
            raise error.at(place) from error
        POOL.give_back(decoder)

    def packets(self) -> CopyablePackets | None:
        self._require_all()
        found = self.index.copyable(self.numbers)
        if found is None:
            return None

        def read() -> Iterator[Packet]:
            with video_errors(self._place):
                yield from found.read()

        def template() -> bytes:
            with video_errors(self._place):
                return found.template()

        return replace(found, read=read, template=template)

    def jpeg_files(self) -> Sequence[bytes] | None:
        """Return each step's packet, if the video is MJPEG that JPEG decoders read rightly."""
        index, stream = self.index, self.index.stream
        if stream.codec != MJPEG or not len(self.numbers) or self.numbers.min() == MISSING:
            return None
        packets = index.packet_of[self.numbers].tolist()

        def read(step: int) -> bytes:
            with video_errors(self._place):
                return index.read_packet(packets[step])

        try:
            packet_format(read(0), (stream.height, stream.width))
        except NotAPacketError:
            return None
        return LazyFiles(len(packets), read)

    def _require_all(self) -> None:
        if len(self.numbers) and self.numbers.min() == MISSING:
            step = int(self._steps[self.numbers.argmin()])
            if self._missing:
                raise self._missing(step)
            raise DamagedDataError(self._place.at(step), "the video has no frame for this step")


class VideoColumn(Column):
    """Each frame that a read wants is decoded once, and converted into the result."""

    def __init__(self, field: Field, clip: IndexedClip, place: Place) -> None:
        super().__init__(field, len(clip.numbers), place)
        size = (clip.index.stream.height, clip.index.stream.width)
        if size != field.shape[:2]:
            problem = f"the video is {shape_text(size)}, not {shape_text(field.shape[:2])}"
            raise DamagedDataError(place, problem)
        self.clip = clip

    @cached_property
    def _images(self) -> ImageColumn | None:
        """MJPEG is read as its files, so that they give the pixels that they gave as images."""
        files = self.clip.jpeg_files() if type(self) is VideoColumn else None
        return None if files is None else ImageColumn(self.field, files, self.place)

    def stored(self) -> Stored | None:
        return self.clip if self._images is None else self._images.stored()

    def pixels(self, picture: av.VideoFrame, scaler: VideoReformatter) -> Any:
        return rgb_pixels(picture, scaler)

    def read_range(self, start: int, stop: int) -> Values:
        return self.read(np.arange(start, stop))

    def read(self, steps: Sequence[int] | Array, out: Array | None = None) -> Values:
        if self._images is not None:
            return self._images.read(steps, out)
        wanted = self._positions(steps)
        out = self._buffer(wanted, out)
        slots = list(np.ndindex(wanted.shape)) if wanted.ndim != 1 else range(len(wanted))
        self._decode_into(wanted.ravel().tolist(), out, slots)
        return out

    def fill(self, steps: Sequence[int], out: Array) -> None:
        if self._images is None:
            self._decode_into(steps, out, range(len(steps)))
        else:
            self._images.fill(steps, out)

    def _decode_into(self, steps: Sequence[int], out: Array, slots: Sequence[Any]) -> None:
        order = sorted(range(len(steps)), key=steps.__getitem__)
        decoded = self.clip.decoded(sorted(steps))
        for position, (picture, scaler) in zip(order, decoded, strict=True):
            out[slots[position]] = self.pixels(picture, scaler)


class DepthVideoColumn(VideoColumn):
    """This column reads grey frames, whose levels are indices into `values`."""

    def __init__(self, field: Field, clip: IndexedClip, place: Place, values: Array) -> None:
        super().__init__(field, clip, place)
        self.codes, self.values = clip, values

    def stored(self) -> None:
        return None

    def pixels(self, picture: av.VideoFrame, scaler: VideoReformatter) -> Any:
        if picture.format.name != "gray12le":
            problem = f"the depth video holds {picture.format.name} pixels, not gray12le"
            raise DamagedDataError(self.place, problem)
        codes = plane_rows(picture.planes[0]).view("<u2")[:, : picture.width]
        return self.values.take(codes, mode="clip")[..., np.newaxis]


class TurnedColumn(VideoColumn):
    """This column rotates frames as a player does, so its packets cannot be copied."""

    def __init__(self, stored: Field, clip: IndexedClip, place: Place, turn: Orientation) -> None:
        super().__init__(stored, clip, place)
        self._turn = turn
        if turn.transposed:
            self.field = replace(stored, shape=(stored.shape[1], stored.shape[0], 3))

    def stored(self) -> None:
        return None

    def pixels(self, picture: av.VideoFrame, scaler: VideoReformatter) -> Any:
        transposed, horizontal, vertical = self._turn
        pixels = rgb_pixels(picture, scaler)
        pixels = pixels.swapaxes(0, 1) if transposed else pixels
        return pixels[:: -1 if vertical else 1, :: -1 if horizontal else 1]


def camera_field(name: str, index: VideoIndex) -> Field:
    shape = (index.stream.height, index.stream.width, 3)
    return Field(name, np.dtype(np.uint8), shape, Role.CAMERA, video=True)


def open_video(file: VideoFile, name: str, place: Place) -> Column:
    """Return a camera column of all of a file's frames, turned as its rotation tag asks."""
    with video_errors(place):
        index, turn = index_video(file), read_orientation(file)
    clip = IndexedClip(index, np.arange(index.first_shown, len(index)), place)
    field = camera_field(name, index)
    return TurnedColumn(field, clip, place, turn) if any(turn) else VideoColumn(field, clip, place)
