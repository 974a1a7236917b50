"""H.264 messages as a video whose packets can be decoded in any order, or copied."""

from __future__ import annotations

import numpy as np

from demoreel.formats.ros.decoding import decoder
from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.index import LogIndex, Store
from demoreel.formats.ros.pictures import Form, Picture
from demoreel.formats.ros.samples import Frames
from demoreel.media.h264_stream import StreamFollower, as_mp4, length_prefixed
from demoreel.media.mp4 import VideoError
from demoreel.media.video_index import VideoIndex
from demoreel.model.column import Array
from demoreel.model.stored import CopyablePackets
from demoreel.storage.lru_cache import LRUCache

# A decoder carries on from where it was only if it is given the same index again.
_INDEXES: LRUCache[VideoIndex] = LRUCache(16 << 20, lambda index: 64 * len(index) + (16 << 10))


class _LoggedVideo(VideoIndex):
    def __init__(self, store: Store, frames: Frames) -> None:
        self._store = store
        self._frames = frames
        self._changes = len(frames.headers) > 1
        stream, self._template = as_mp4(self._streamed(0))
        super().__init__(stream, np.arange(len(frames.rows), dtype=float), frames.header_of >= 0)

    def read_packet(self, packet: int) -> bytes:
        return length_prefixed(self._streamed(packet), with_parameters=self._changes)

    def template(self) -> bytes:
        return self._template

    def copyable(self, frames: Array) -> CopyablePackets | None:
        """One mp4 header cannot describe a stream whose parameters change."""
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


def describe_video(index: LogIndex, topic: str) -> Picture:
    follower = StreamFollower()
    try:
        for position in range(len(index.topics[topic].rows)):
            data = bytes(index.message(topic, position).data)
            if follower.follow(data).decodable:
                stream, _ = as_mp4(follower.header + data)
                shape = stream.height, stream.width, 3
                return Picture(Form.VIDEO, "h264", shape, np.dtype(np.uint8))
    except VideoError as error:
        raise UnreadableError(error) from error
    raise UnreadableError("the video has no keyframe")


def index_frames(store: Store, frames: Frames) -> VideoIndex:
    """Raises `VideoError`, as the result does."""
    return _INDEXES.get_or_make(
        (store.files, frames.channel.topic), lambda: _LoggedVideo(store, frames)
    )
