"""Write H.264 video to watch and share, which every browser and player takes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from pathlib import Path

import av
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from demoreel.media.codecs import exact_rate
from demoreel.model.stored import VideoStream

PIXEL_FORMAT = "yuv420p"

_MATRIX_BT601 = 6
_FRAMES_PER_KEYFRAME = 100
# Baseline, Main and High: the profiles that hold only 8 bits and subsampled colour.
_BROWSER_PROFILES = (66, 77, 100)
# Constant quantisers, because CRF would depend on the frame rate. Deblocking costs a fifth more
# time, and is the cheapest gain in both size and PSNR that the fastest preset leaves out.
_OPTIONS = {"preset": "ultrafast", "qp": "26", "x264-params": "deblock=0,0"}
_DRAFT_OPTIONS = {"preset": "ultrafast", "qp": "31"}
# Small frames are watched enlarged, and cost little whatever is done to them.
_SMALL_OPTIONS = {"preset": "veryfast", "qp": "18", "bf": "0"}
_MOST_SMALL_PIXELS = 160 * 160


def plays_in_browsers(stream: VideoStream) -> bool:
    if stream.codec != "h264":
        return False
    # The header is an `avcC` record, or a bare parameter set after a start code.
    record = stream.header.lstrip(b"\0")
    at = 1 if record == stream.header else 2
    return len(record) > at and record[at] in _BROWSER_PROFILES


def write_h264(
    path: Path, frames: Iterable[av.VideoFrame], fps: float, draft: bool = False
) -> None:
    """Encode one or more limited-range BT.601 frames, all of one even size, on this thread.

    A `draft` takes less time and looks coarser.
    """
    rate = exact_rate(fps)
    frame_time = 1 / rate
    remaining = iter(frames)
    first = next(remaining)
    options = _DRAFT_OPTIONS if draft else _OPTIONS
    if first.width * first.height <= _MOST_SMALL_PIXELS:
        options = _SMALL_OPTIONS
    with av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", rate=rate, options=dict(options))
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = first.width, first.height, PIXEL_FORMAT
        encoder.time_base = frame_time
        encoder.color_range, encoder.colorspace = ColorRange.MPEG, _MATRIX_BT601
        encoder.gop_size = _FRAMES_PER_KEYFRAME
        encoder.thread_count = 1
        for index, frame in enumerate(itertools.chain([first], remaining)):
            # A decoded image is marked as a keyframe, and the encoder would obey.
            frame.pts, frame.time_base, frame.pict_type = index, frame_time, PictureType.NONE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
