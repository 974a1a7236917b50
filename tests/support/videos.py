"""Painted videos, encoded by FFmpeg as other tools do it."""

import av

from demoreel.media.scheduling import same_scheduling
from support.painted import paint

ENCODINGS = {
    "h264": ("libx264", {"g": "2", "bf": "0", "crf": "18"}),
    "h264-b-frames": (
        "libx264",
        {"crf": "18", "x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"},
    ),
    "h264-one-keyframe": ("libx264", {"crf": "18", "x264-params": "keyint=infinite:scenecut=0"}),
    # x265's lookahead tools corrupt its memory on frames under 64 pixels, so they are off.
    "hevc-open-gop": (
        "libx265",
        {
            "crf": "14",
            "x265-params": "keyint=8:b-adapt=0:bframes=3:scenecut=0:log-level=none:pools=none"
            ":rc-lookahead=5:weightp=0:cutree=0:aq-mode=0",
        },
    ),
    "av1": ("libsvtav1", {"g": "2", "crf": "20", "preset": "12", "svtav1-params": "lp=1"}),
    "av1-long": ("libsvtav1", {"g": "16", "crf": "20", "preset": "12", "svtav1-params": "lp=1"}),
    "mpeg4": ("mpeg4", {"g": "5", "qmax": "2"}),
}


def write_video(path, frames, encoding="h264", fps=10, container_options=None):
    encoder, options = ENCODINGS[encoding]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=container_options or {}) as container:
        stream = container.add_stream(encoder, rate=fps, options=options)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = "yuv420p"
        with same_scheduling():
            container.start_encoding()
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode(None))
    return path


def painted_frames(episode, length, camera=0, size=(80, 80)):
    return [paint(episode, step, camera, *size) for step in range(length)]
