"""Define the forms in which images are stored. A writer takes the cheapest that it can use."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, overload

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
JPEG_MAGIC = b"\xff\xd8\xff"
PNG_MAGIC = b"\x89PNG\r\n\x1a\n"


class LazyFiles(Sequence[bytes]):
    """These image files are read, or made, when they are asked for."""

    def __init__(self, count: int, read: Callable[[int], bytes]) -> None:
        self._count = count
        self._read = read

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, key: int) -> bytes: ...
    @overload
    def __getitem__(self, key: slice) -> list[bytes]: ...
    def __getitem__(self, key: int | slice) -> bytes | list[bytes]:
        steps = range(self._count)[key]
        return self._read(steps) if isinstance(steps, int) else list(map(self._read, steps))


@dataclass(frozen=True)
class EncodedImages:
    """Each step is an image file, which is read on demand and not yet checked for corruption."""

    files: Sequence[bytes]
    swapped: bool = False
    """This is true for BGR files, from which a standard decoder gets red and blue exchanged."""
    on_demand: bool = False
    """This is true if each file is encoded when it is asked for, so that the pixels are cheaper."""
    container_codec: Mapping[str, Any] | None = None
    """Files that only their container decodes, such as UMI's JPEG XL, have these numcodecs
    settings.
    """

    @cached_property
    def codec(self) -> str:
        """Return the container's name for the codec, or else `jpeg`, `png` or `other`.

        The first file decides. A later one may differ, or be corrupt.
        """
        if self.container_codec:
            return str(self.container_codec["id"])
        first = self.files[0] if self.files else b""
        if first.startswith(JPEG_MAGIC):
            return "jpeg"
        return "png" if first.startswith(PNG_MAGIC) else "other"

    def can_copy(
        self, codecs: Collection[str] | None = None, swapped: bool = False, on_demand: bool = True
    ) -> bool:
        """Say whether a target can take these files as they are.

        Args:
            codecs: Those that the target holds. None means any that a standard decoder reads.
            swapped: Whether the target holds BGR files.
            on_demand: Whether files that are encoded on demand will do.
        """
        if self.swapped != swapped or (self.on_demand and not on_demand):
            return False
        return not self.container_codec if codecs is None else self.codec in codecs

    def take(self, steps: Sequence[int]) -> EncodedImages:
        files = LazyFiles(len(steps), lambda index: self.files[int(steps[index])])
        return replace(self, files=files)


class Packet(NamedTuple):
    """A packet is one encoded video frame. Packets come in decoding order."""

    data: bytes
    keyframe: bool
    pts_minus_dts: int = 0
    """This is its place in display order less that in decoding order: 0 without B-frames."""


@dataclass(frozen=True)
class VideoStream:
    """This holds what a decoder must know. Packets of equal streams can share a file."""

    codec: str
    """FFmpeg calls the codec this, as in `h264`, `hevc` or `av1`."""
    height: int
    width: int
    header: bytes
    """This is the codec's configuration record."""


@dataclass(frozen=True)
class CopyablePackets:
    """These packets hold exactly a column's frames, and need no others to be decoded."""

    stream: VideoStream
    read: Callable[[], Iterator[Packet]]
    template: Callable[[], bytes]
    """This returns a small mp4 file of the stream, from which a muxer copies its parameters."""
    delay: int = 0
    """No packet's `pts_minus_dts` is further below 0 than this."""


class VideoClip(ABC):
    """A clip holds some frames of a video, one a step."""

    @abstractmethod
    def frames(self) -> Iterator[Any]:
        """Return each step as an `av.VideoFrame`, in its stored pixel format."""

    @abstractmethod
    def take(self, steps: Sequence[int]) -> VideoClip: ...

    def packets(self) -> CopyablePackets | None:
        """Return None where a copy would not do, as when the clip does not start at a keyframe."""
        return None

    def declared_colours(self) -> Any:
        """Return the source's own summary of exactly these frames, if it has one.

        It may be wrong.
        """
        return None


Stored = EncodedImages | VideoClip
