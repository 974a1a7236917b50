"""Store cameras with no encoding, as `--codec copy` does: JPEG files become MJPEG video."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from demoreel.contract.options import COPY, WriteOptions
from demoreel.contract.routes import Route
from demoreel.formats.lerobot.cameras import EPISODES_TRIED, Camera, plan_camera, sample_columns
from demoreel.formats.lerobot.layout import Feature
from demoreel.media.codecs import VideoSettings
from demoreel.media.images import encode_jpeg
from demoreel.media.mjpeg import MJPEG, NotAPacketError, mjpeg_template, packet_format
from demoreel.media.video import EpisodeEncoder, check_encoder
from demoreel.model.column import Column
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, Place, UsageError
from demoreel.model.notes import Note
from demoreel.model.stored import CopyablePackets, EncodedImages, Packet, VideoStream
from demoreel.model.views import TakenColumn
from demoreel.model.wording import some_of
from demoreel.stats.pixels import colour_histogram

_TRIAL_STEPS = 48
_ENCODED_FORMAT = "yuvj420p"


@dataclass(frozen=True)
class JpegCamera(Camera):
    """This camera's video has a JPEG file for each packet."""

    jpeg_level: int | None = None
    """Frames that cannot be copied are encoded at this quality, or refused if it is None."""

    def copyable(self, column: Column) -> CopyablePackets:
        size = (self.settings.height, self.settings.width)
        if self.encodes(column):
            pixel_format = _ENCODED_FORMAT
            read = partial(_encoded_packets, column, self.jpeg_level or 0)
        else:
            pixel_format = _first_format(column)
            read = partial(_copied_packets, column, pixel_format)
        # Decoders are set up for a file's first frame, so each pixel format gets its own files.
        stream = VideoStream(MJPEG, *size, pixel_format.encode())
        return CopyablePackets(stream, read, lambda: mjpeg_template(next(read()).data, size))

    def encodes(self, column: Column) -> bool:
        return self.jpeg_level is not None and _copied_format(column) is None


@dataclass(frozen=True)
class _CopiedVideo(Camera):
    """This camera is copied from video, and refuses the episodes that would have to be encoded."""

    def copyable(self, column: Column) -> CopyablePackets:
        if packets := super().copyable(column):
            return packets
        codec = self.settings.codec
        raise _refusal(column.place, f"it is edited, cut between keyframes or not {codec} video")


def choose_camera(dataset: Dataset, feature: Feature, fps: float, options: WriteOptions) -> Camera:
    """Plan a camera. JPEG files are copied under `--codec copy`, and from LeRobot's own MJPEG."""
    is_open = options.native and feature.field.video and not (options.codec or options.quality)
    if options.codec != COPY and not is_open:
        return plan_camera(dataset, feature, fps, options)
    for column in islice(sample_columns(dataset, feature), EPISODES_TRIED):
        with suppress(DamagedDataError):
            if options.codec == COPY and not feature.field.video:
                return jpeg_camera(feature, fps, _first_format(column))
            if pixel_format := _copied_format(column):
                level = options.jpeg_level if is_open else None
                return jpeg_camera(feature, fps, pixel_format, level)
            break
    camera = plan_camera(dataset, feature, fps, replace(options, codec=None))
    if is_open:
        return camera
    if not feature.field.video:
        # Every episode that was tried is corrupt, and the job will report those.
        return jpeg_camera(feature, fps)
    if not camera.copied_format:
        place = Place(dataset.path, field=feature.field.name)
        why = "it is edited, cut between keyframes, or in a codec that lerobot does not write"
        raise _refusal(place, why)
    return _CopiedVideo(**vars(camera))


def jpeg_camera(
    feature: Feature, fps: float, pixel_format: str = _ENCODED_FORMAT, jpeg_level: int | None = None
) -> JpegCamera:
    settings = VideoSettings(MJPEG, "normal", feature.shape[0], feature.shape[1], fps)
    return JpegCamera(settings, True, pixel_format, jpeg_level=jpeg_level)


def has_copyable_files(dataset: Dataset, feature: Feature) -> bool:
    """Say whether `--codec copy` takes the camera's files, going by its first readable episode."""
    for column in islice(sample_columns(dataset, feature), EPISODES_TRIED):
        with suppress(DamagedDataError):
            return _copied_format(column) is not None
    return False


def jpeg_notes(cameras: Mapping[str, Camera]) -> Iterator[Note]:
    if keys := [key for key, camera in cameras.items() if isinstance(camera, JpegCamera)]:
        yield Note(
            "note",
            f"the JPEG frames of {some_of(keys)} are copied into MJPEG video, which lerobot and "
            "`demoreel view` read; browsers, and so the Hub's visualiser, do not play it",
        )


def try_routes(cameras: Iterable[tuple[Camera, Column]]) -> list[Route]:
    """Time encoding and copying, on the cameras that have JPEG files which can be copied."""
    encoding, copying, codec = [], [], ""
    for camera, column in cameras:
        pixel_format = _copied_format(column)
        if pixel_format is None:
            if column.field.video and camera.copied_format:
                continue
            return []
        trial = TakenColumn(column, range(min(len(column), _TRIAL_STEPS)))
        is_copied = isinstance(camera, JpegCamera)
        settings = replace(camera.settings, codec="h264") if is_copied else camera.settings
        try:
            check_encoder(settings)
            copying.append(_cost(_copied_packets(trial, pixel_format), trial))
        except UsageError:
            return []
        encoding.append(_cost(EpisodeEncoder(settings).encode(trial), trial))
        codec = settings.codec
    return [
        Route(f"--codec {name}", sum(cost[0] for cost in costs), sum(cost[1] for cost in costs))
        for name, costs in ((codec, encoding), (COPY, copying))
        if costs
    ]


def _cost(packets: Iterator[Packet], column: Column) -> tuple[float, float]:
    """Return the CPU seconds and the bytes of one step, statistics included."""
    started = time.process_time()
    size = sum(len(packet.data) for packet in packets)
    colour_histogram(column)
    return (time.process_time() - started) / len(column), size / len(column)


def _copied_format(column: Column) -> str | None:
    """Return the pixel format of the column's first file, or None if it cannot be copied."""
    try:
        return _first_format(column)
    except UsageError:
        return None


def _first_format(column: Column) -> str:
    return _checked_format(column, 0, _files(column)[0])


def _files(column: Column) -> Sequence[bytes]:
    stored = column.stored()
    if not isinstance(stored, EncodedImages):
        raise _refusal(column.place, "its frames are not JPEG files, or an edit has changed them")
    if stored.on_demand:
        raise _refusal(column.place, "an edit has changed its frames")
    if stored.swapped:
        why = "its files are BGR, so a video decoder would exchange red and blue"
        raise _refusal(column.place, why)
    return stored.files


def _checked_format(column: Column, step: int, data: bytes) -> str:
    height, width = column.field.known_shape[:2]
    try:
        return packet_format(data, (height, width))
    except NotAPacketError as error:
        column[step]  # Decoding names any corruption.
        raise _refusal(column.place.at(step), str(error)) from error


def _copied_packets(column: Column, pixel_format: str) -> Iterator[Packet]:
    for step, data in enumerate(_files(column)):
        if (found := _checked_format(column, step, data)) != pixel_format:
            why = f"it is {found}, and the episode's first frame is {pixel_format}"
            raise _refusal(column.place.at(step), why)
        yield Packet(data, True)


def _encoded_packets(column: Column, level: int) -> Iterator[Packet]:
    return (Packet(encode_jpeg(pixels, level), True) for pixels in column)


def _refusal(place: Place, why: str) -> UsageError:
    return UsageError(
        f"{place}: this cannot be copied into video, since {why}. Write it with --codec h264, "
        "which encodes it."
    )
