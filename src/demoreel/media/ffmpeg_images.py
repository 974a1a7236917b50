"""Decode images with FFmpeg, which hands over frames in their stored pixel format."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from demoreel.model.stored import JPEG_MAGIC as JPEG_MAGIC
from demoreel.model.stored import PNG_MAGIC

if TYPE_CHECKING:
    import av
    from av.video.codeccontext import VideoCodecContext

MAX_PIXELS = 1 << 26
"""The largest image that is decoded is 8192 x 8192."""


class FrameDecoder:
    """This class decodes JPEG and PNG files to frames. One instance serves one thread."""

    def __init__(self) -> None:
        self._contexts: dict[str, VideoCodecContext] = {}

    def decode(self, data: bytes) -> av.VideoFrame | None:
        """Return the frame, or None if the file is corrupt or of another kind."""
        import av  # A command that decodes nothing is spared the import.

        if not data.startswith((JPEG_MAGIC, PNG_MAGIC)):
            return None
        name = "mjpeg" if data.startswith(JPEG_MAGIC) else "png"
        if name not in self._contexts:
            context = cast("VideoCodecContext", av.CodecContext.create(name, "r"))
            context.thread_count = 1
            # Left to itself FFmpeg conceals corruption, which would invent pixels.
            context.options = {
                "err_detect": "explode+bitstream+buffer+crccheck",
                "max_pixels": str(MAX_PIXELS),
            }
            self._contexts[name] = context
        packet = av.Packet(data)
        # Otherwise FFmpeg takes a PNG for a difference from the one before.
        packet.is_keyframe = True
        try:
            frames = self._contexts[name].decode(packet)
        except av.FFmpegError:
            frames = []
        if len(frames) != 1:
            del self._contexts[name]
            return None
        return frames[0]
