"""Flip and resize one image, as an array or as a decoded video frame."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from PIL import Image

from demoreel.media.frames import ONE_THREAD, rgb_pixels
from demoreel.media.swapped_yuv import plane_views
from demoreel.model.column import Array

_PLANAR_FORMATS = ("yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p", "gbrp")


@dataclass(frozen=True)
class Flip:
    """A flip in both directions is a half turn."""

    horizontal: bool = False
    vertical: bool = False

    def apply(self, pixels: Array, out: Array | None = None) -> Array:
        out = np.empty(pixels.shape, pixels.dtype) if out is None else out
        flipped = pixels[:: -1 if self.vertical else 1, :: -1 if self.horizontal else 1]
        if self.horizontal and pixels.ndim == 3:
            # A strided copy a channel is three times as fast as one of whole pixels.
            for channel in range(pixels.shape[2]):
                out[..., channel] = flipped[..., channel]
        else:
            out[...] = flipped
        return out

    def apply_to_frames(self, frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        """Flip frames plane by plane, so that YUV stays YUV."""
        return map(self._flipped_frame, frames)

    def _flipped_frame(self, frame: av.VideoFrame) -> av.VideoFrame:
        even = frame.width % 2 == 0 and frame.height % 2 == 0
        if not even or frame.format.name not in _PLANAR_FORMATS:
            pixels = self.apply(rgb_pixels(frame, VideoReformatter()))
            return av.VideoFrame.from_ndarray(pixels, format="rgb24")
        flipped = av.VideoFrame(frame.width, frame.height, frame.format.name)
        flipped.color_range, flipped.colorspace = frame.color_range, frame.colorspace
        for pixels, out in zip(plane_views(frame), plane_views(flipped), strict=True):
            if self.horizontal and pixels.shape[1] % 8 == 0:
                # Eight pixels at a time: a change of byte order reverses each group.
                pixels, out = pixels.view(">u8"), out.view("<u8")
            self.apply(pixels, out)
        return flipped


@dataclass(frozen=True)
class Resize:
    """`crop` keeps the middle. `pad` centres the image between bars of zeros."""

    height: int
    width: int
    fit: str = "stretch"
    nearest: bool = False
    """Depth and masks need this, since a blend of two of their values means nothing."""

    def apply(self, pixels: Array, out: Array | None = None) -> Array:
        shape = (self.height, self.width, *pixels.shape[2:])
        out = np.empty(shape, pixels.dtype) if out is None else out
        target = out
        if self.fit == "crop":
            pixels = _middle(pixels, self.height, self.width)
        elif self.fit == "pad":
            out[...] = 0
            target = _middle(out, *pixels.shape[:2])
        height, width = target.shape[:2]
        if self.nearest:
            rows, columns = _centres(pixels.shape[0], height), _centres(pixels.shape[1], width)
            target[...] = pixels[rows][:, columns]
        else:
            image = Image.fromarray(np.ascontiguousarray(pixels))
            target[...] = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
        return out

    @property
    def takes_frames(self) -> bool:
        """Say whether YUV frames can be resized. Crops, pads and odd sizes would shift colour."""
        return self.fit == "stretch" and not (self.nearest or self.height % 2 or self.width % 2)

    def apply_to_frames(self, frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        """Resize frames in their own pixel format, which needs `takes_frames`."""
        scaler = VideoReformatter()
        for frame in frames:
            resized = scaler.reformat(
                frame, self.width, self.height, interpolation=Interpolation.BILINEAR, **ONE_THREAD
            )
            resized.color_range, resized.colorspace = frame.color_range, frame.colorspace
            yield resized


def _middle(pixels: Array, height: int, width: int) -> Array:
    """Return the largest central part whose sides are as `height` to `width`."""
    whole_height, whole_width = pixels.shape[:2]
    scale = min(whole_height / height, whole_width / width)
    rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
    top, left = (whole_height - rows) // 2, (whole_width - columns) // 2
    return pixels[top : top + rows, left : left + columns]


def _centres(size: int, count: int) -> Array:
    return (2 * np.arange(count) + 1) * size // (2 * count)
