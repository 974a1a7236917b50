"""Flip and resize image columns, keeping their stored form where that is possible."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.media.images import encode_lossless, is_plain_jpeg, swap_channels
from demoreel.media.jpeg_flip import encode_like, flip_losslessly
from demoreel.media.pixels import Flip, Resize
from demoreel.model.column import Array, Column, Values, block_ranges
from demoreel.model.field import Field
from demoreel.model.stored import JPEG_MAGIC, EncodedImages, LazyFiles, Stored, VideoClip
from demoreel.model.views import DerivedColumn, RelabelledColumn


def fits_lossless_file(field: Field) -> bool:
    """Say whether `encode_lossless` can store this field's images."""
    one_channel = field.shape[2:] == (1,) and field.dtype.name in ("uint16", "int32", "float32")
    return one_channel or (field.dtype == np.uint8 and len(field.shape) == 3)


class _ChangedImages(DerivedColumn):
    def __init__(self, field: Field, inner: Column, change: Flip | Resize) -> None:
        super().__init__(field, inner)
        self._change = change

    def read_range(self, start: int, stop: int) -> Values:
        return self.read(np.arange(start, stop))

    def read(self, steps: Sequence[int] | Array, out: Array | None = None) -> Values:
        wanted = self._positions(steps)
        if self.field.varies:
            return [self._change.apply(frame) for frame in self._inner.read(wanted, out)]
        out = self._buffer(wanted, out)
        # Each frame once and in order, and few at a time: the source's may be far larger.
        places: dict[int, list[tuple[int, ...]]] = {}
        for place, step in np.ndenumerate(wanted):
            places.setdefault(int(step), []).append(place)
        distinct = sorted(places)
        for start, stop in block_ranges(len(distinct), self._inner.step_bytes):
            block = distinct[start:stop]
            for step, frame in zip(block, self._inner.read(block), strict=True):
                first, *repeats = places[step]
                self._change.apply(frame, out[first])
                for place in repeats:
                    out[place] = out[first]
        return out

    def _lossless_files(self) -> EncodedImages:
        files = LazyFiles(len(self), lambda step: encode_lossless(self[step]))
        return EncodedImages(files, on_demand=True)


class ResizedColumn(_ChangedImages):
    def __init__(self, field: Field, inner: Column, resize: Resize) -> None:
        super().__init__(field, inner, resize)

    def stored(self) -> Stored | None:
        if self.field.encoded:
            return self._lossless_files()
        stored = self._inner.stored() if self.field.video else None
        return _ChangedClip(stored, self._change) if isinstance(stored, VideoClip) else None


class FlippedColumn(_ChangedImages):
    """This column is the exact flip of another. Its JPEG files decode the same, bar rounding."""

    def __init__(self, field: Field, inner: Column, flip: Flip) -> None:
        super().__init__(field, inner, flip)
        self._flip = flip

    @classmethod
    def of(cls, field: Field, inner: Column, flip: Flip) -> Column:
        """Return the flipped column. The same flip twice gives the original."""
        if isinstance(inner, cls) and inner._flip == flip:
            return RelabelledColumn(field, inner._inner)
        return cls(field, inner, flip)

    def stored(self) -> Stored | None:
        stored = self._inner.stored()
        if isinstance(stored, VideoClip):
            return _ChangedClip(stored, self._flip)
        if stored is None or not len(self) or not self.field.encoded:
            return None
        if stored.codec != "jpeg":
            return self._lossless_files()
        flipped = replace(stored, files=LazyFiles(len(self), partial(self._flipped_file, stored)))
        return (
            flipped if self.flips_losslessly(stored.files[0]) else replace(flipped, on_demand=True)
        )

    def flips_losslessly(self, data: bytes) -> bool:
        return self._rearranged(data) is not None

    def _rearranged(self, data: bytes) -> bytes | None:
        return flip_losslessly(data, self._flip) if is_plain_jpeg(data, (None, None)) else None

    def _flipped_file(self, stored: EncodedImages, step: int) -> bytes:
        data = stored.files[step]
        if flipped := self._rearranged(data):
            return flipped
        # Through the column, which names any corruption.
        pixels = swap_channels(self[step]) if stored.swapped else self[step]
        return encode_like(data, pixels) if data.startswith(JPEG_MAGIC) else encode_lossless(pixels)


class _ChangedClip(VideoClip):
    def __init__(self, inner: VideoClip, change: Flip | Resize) -> None:
        self._inner = inner
        self._change = change

    def frames(self) -> Iterator[Any]:
        return self._change.apply_to_frames(self._inner.frames())

    def take(self, steps: Sequence[int]) -> VideoClip:
        return _ChangedClip(self._inner.take(steps), self._change)
