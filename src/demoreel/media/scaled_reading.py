"""Read a camera's frames at another size, by the cheapest route that its stored form allows."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence

import av
import simplejpeg
from av.video.reformatter import Interpolation, VideoReformatter

from demoreel.media.ffmpeg_images import MAX_PIXELS, FrameDecoder
from demoreel.media.frames import ONE_THREAD, rgb_pixels
from demoreel.media.images import swap_channels
from demoreel.media.pixels import Resize
from demoreel.media.video_column import IndexedClip
from demoreel.model.column import Array, Column, block_ranges
from demoreel.model.field import Role
from demoreel.model.stored import EncodedImages

# Scaling in YUV and converting after is twice as fast as both at once, and 4:2:2 keeps the colour.
_SCALED_FORMATS = {"yuv420p": "yuv422p", "yuvj420p": "yuvj422p"}
_JPEG_FORMATS = ("yuvj420p", "yuvj422p", "yuvj444p")
_JPEG_REDUCTIONS = (8, 4, 2)
_MAX_SCALERS = 32
_SAMPLED_FRAMES = 64

_thread = threading.local()


def read_scaled(column: Column, steps: Sequence[int], size: tuple[int, int]) -> Iterator[Array]:
    """Yield the images of ascending steps at `size`. Decoding and scaling release the GIL.

    Colour is scaled with an antialiased bilinear filter, and depth takes the nearest value.
    """
    is_colour = column.field.role is Role.CAMERA
    stored = column.stored() if is_colour else None
    resize = Resize(*size, nearest=not is_colour)
    if isinstance(stored, IndexedClip):
        for frame, scaler in stored.decoded(steps):
            yield _from_video(frame, scaler, resize)
    elif isinstance(stored, EncodedImages) and stored.can_copy(["jpeg"], stored.swapped, False):
        for step in steps:
            image = _from_jpeg(stored.files[step], column, resize, stored.swapped)
            yield scaled(column[step] if image is None else image, resize)
    else:
        for start, stop in block_ranges(len(steps), column.step_bytes):
            yield from (scaled(image, resize) for image in column.read(steps[start:stop]))


def scaled(image: Array, resize: Resize) -> Array:
    """Return the image itself if it has the size already, and otherwise a resized copy."""
    return image if image.shape[:2] == (resize.height, resize.width) else resize.apply(image)


def frames_before(column: Column) -> float:
    """Return how many other frames a read of one random frame decodes, on average."""
    clip = column.stored()
    if not (isinstance(clip, IndexedClip) and len(column)):
        return 0.0
    frames = clip.numbers[:: -(-len(column) // _SAMPLED_FRAMES)].tolist()
    index = clip.index
    waits = [
        index.packet_of[frame] - index.starting_packet(frame) for frame in frames if frame >= 0
    ]
    return float(sum(waits)) / max(1, len(waits))


def _from_video(frame: av.VideoFrame, own_scaler: VideoReformatter, resize: Resize) -> Array:
    if (frame.height, frame.width) == (resize.height, resize.width) or not resize.takes_frames:
        return scaled(rgb_pixels(frame, own_scaler), resize)
    source = frame.format.name
    # A scaler is slow to change its sizes, so each thread keeps a pair for each.
    scalers = vars(_thread).setdefault("scalers", {})
    key = (frame.height, frame.width, source, resize)
    if key not in scalers:
        if len(scalers) >= _MAX_SCALERS:
            scalers.clear()
        scalers[key] = VideoReformatter(), VideoReformatter()
    to_size, to_rgb = scalers[key]
    resized = to_size.reformat(
        frame,
        resize.width,
        resize.height,
        _SCALED_FORMATS.get(source, source),
        interpolation=Interpolation.BILINEAR,
        **ONE_THREAD,
    )
    resized.color_range, resized.colorspace = frame.color_range, frame.colorspace
    return rgb_pixels(resized, to_rgb)


def _from_jpeg(data: bytes, column: Column, resize: Resize, bgr: bool) -> Array | None:
    """Decode a JPEG at a fraction of its size, or scale it before it becomes RGB.

    Return None for a file that needs no scaling, and for anything unusual, so that the column
    decodes it or names its corruption.
    """
    size = (resize.height, resize.width)
    try:
        height, width, *_ = simplejpeg.decode_jpeg_header(data)
        declared = zip(column.field.shape, (height, width), strict=False)
        is_as_declared = all(side in (None, own) for side, own in declared)
        if not is_as_declared or height * width > MAX_PIXELS or (height, width) == size:
            return None
        for factor in _JPEG_REDUCTIONS:
            rows, columns = height // factor, width // factor
            fits = (
                rows >= size[0] and columns >= size[1] and not (height % factor or width % factor)
            )
            # Scaling half an image as RGB takes longer than scaling all of it as YUV.
            if fits and (factor > 2 or (rows, columns) == size):
                order = "BGR" if bgr else "RGB"
                image: Array = simplejpeg.decode_jpeg(
                    data, order, min_height=rows, min_width=columns
                )
                return image
    except (ValueError, KeyError):
        return None
    if not hasattr(_thread, "decoder"):
        _thread.decoder, _thread.scaler = FrameDecoder(), VideoReformatter()
    frame = _thread.decoder.decode(data) if resize.takes_frames else None
    if frame is None or frame.format.name not in _JPEG_FORMATS:
        return None
    image = _from_video(frame, _thread.scaler, resize)
    return swap_channels(image) if bgr else image
