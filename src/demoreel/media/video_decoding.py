"""Decode chosen frames of indexed videos, with long-lived decoders that threads share."""

from __future__ import annotations

import os
import threading
from collections import deque
from typing import cast

import av
from av.video.codeccontext import VideoCodecContext
from av.video.reformatter import VideoReformatter

from demoreel.media.ffmpeg_images import MAX_PIXELS
from demoreel.media.mp4 import VideoError
from demoreel.media.video_index import VideoIndex
from demoreel.model.stored import VideoStream

MAX_IDLE_DECODERS = 8
_CHEAP_RESTART_PACKETS = 4
_SETTLING_FRAMES = 8
"""No frame this near to a wanted one is skipped, so that the decoder learns how they reorder."""


class Decoder:
    """A decoder resumes where it stands if that is no further from a frame than its keyframe."""

    def __init__(self, stream: VideoStream) -> None:
        self.stream = stream
        self.scaler = VideoReformatter()
        self._context = _open_context(stream)
        self._index: VideoIndex | None = None
        self._next_packet = self._held = 0
        self._since_keyframe = 0
        self._drained = False
        self._ready: deque[av.VideoFrame] = deque()
        self._passed = -1

    def can_continue(self, index: VideoIndex, frame: int, start: int) -> bool:
        return self._index is index and self._passed < frame and start <= self._next_packet

    @property
    def is_worth_keeping(self) -> bool:
        """Say whether another reader would cost this one's last reader a long way back."""
        return self._since_keyframe > _CHEAP_RESTART_PACKETS

    def decode(self, index: VideoIndex, frame: int) -> av.VideoFrame:
        start = index.starting_packet(frame)
        try:
            if not self.can_continue(index, frame, start):
                self._restart(index, start)
            while True:
                while self._ready:
                    picture = self._ready.popleft()
                    if picture.pts is not None and picture.pts >= frame:
                        self._passed = frame
                        self._since_keyframe = self._next_packet - start
                        return self._checked(picture, frame)
                self._feed(index, frame)
        except av.FFmpegError as error:
            raise VideoError(f"the frame cannot be decoded ({error.strerror})") from error

    def _restart(self, index: VideoIndex, start: int) -> None:
        if self._held or self._drained or index.reordered:
            self._context.flush_buffers()
        self._ready.clear()
        self._index, self._next_packet, self._held, self._drained = index, start, 0, False

    def _feed(self, index: VideoIndex, wanted: int) -> None:
        packet = None
        if self._next_packet < len(index):
            data = index.read_packet(self._next_packet)
            # A packet that owns its bytes has the padding that decoders read past the end.
            packet = av.Packet(len(data))
            packet.update(data)
            packet.pts = frame = index.frame_of.item(self._next_packet)
            if self.stream.codec == "h264":
                # On the way to a frame, most B-frames are needed by no other. HEVC's flag for that
                # holds only within a temporal layer.
                is_passed = index.reordered and frame < wanted - _SETTLING_FRAMES
                self._context.skip_frame = "NONREF" if is_passed else "DEFAULT"
            self._next_packet += 1
        elif self._drained:
            raise VideoError("the frame cannot be decoded (the decoder gives nothing for it)")
        self._drained = packet is None
        pictures = self._context.decode(packet)
        self._held += 1 - len(pictures)
        self._ready.extend(pictures)

    def _checked(self, picture: av.VideoFrame, frame: int) -> av.VideoFrame:
        if picture.pts != frame or picture.is_corrupt:
            raise VideoError("the frame cannot be decoded (it is damaged)")
        if (picture.height, picture.width) != (self.stream.height, self.stream.width):
            raise VideoError(f"the frame is {picture.height}x{picture.width}, unlike its video")
        return picture


def _open_context(stream: VideoStream) -> VideoCodecContext:
    try:
        name = "libdav1d" if stream.codec == "av1" else stream.codec
        context = cast(VideoCodecContext, av.CodecContext.create(name, "r"))
    except ValueError as error:
        raise VideoError(f"this build of PyAV cannot decode {stream.codec} video") from error
    context.extradata = stream.header or None
    context.height, context.width = stream.height, stream.width
    context.thread_count = 1
    # Left to itself FFmpeg conceals corruption, which would invent pixels.
    options = {"err_detect": "explode", "max_pixels": str(MAX_PIXELS)}
    context.options = options | ({"max_frame_delay": "1"} if stream.codec == "av1" else {})
    return context


class _Pool:
    def __init__(self) -> None:
        self._idle: list[Decoder] = []
        self._new_lock()
        os.register_at_fork(after_in_child=self._new_lock)

    def _new_lock(self) -> None:
        self._lock = threading.Lock()

    def take(self, index: VideoIndex, frame: int) -> Decoder:
        """Return the one best placed for that frame. Give it back unless it has failed."""
        start = index.starting_packet(frame)
        with self._lock:
            fitting = [decoder for decoder in self._idle if decoder.stream == index.stream]
            found = [decoder for decoder in fitting if decoder.can_continue(index, frame, start)]
            found = found or [decoder for decoder in fitting if not decoder.is_worth_keeping]
            found = found or fitting[: len(self._idle) >= MAX_IDLE_DECODERS]
            if found:
                self._idle.remove(found[-1])
                return found[-1]
        return Decoder(index.stream)

    def give_back(self, decoder: Decoder) -> None:
        with self._lock:
            self._idle.append(decoder)
            del self._idle[:-MAX_IDLE_DECODERS]


POOL = _Pool()
