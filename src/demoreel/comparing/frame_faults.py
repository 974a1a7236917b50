"""Tell a wrong frame from one that only shows codec loss.

PSNR cannot do that, since noise loses more in a codec than slow footage does by a shift. Frames are
therefore judged by the mean colours of 8 x 8 cells, which every codec keeps. A fault is named only
where it explains B's frame far better than A's own frame does.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from demoreel.model.column import Array
from demoreel.model.wording import counted

_CELL = 8
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class _Gap(NamedTuple):
    """A gap is the largest and the RMS difference of two frames' cell means, in 8-bit levels."""

    peak: float
    spread: float

    @classmethod
    def of(cls, gaps: Array) -> _Gap:
        return cls(float(np.abs(gaps).max()), _spread(gaps))

    def outweighs(self, other: _Gap, margin: _Gap) -> bool:
        return any(
            ours > 2 * theirs + more for ours, theirs, more in zip(self, other, margin, strict=True)
        )


_NO_GAP = _Gap(0, 0)
# A codec may skip an update of this size, and so leave a frame that looks late.
_LIKELY = _Gap(6, 3)
_CERTAIN = _Gap(32, 10)
# More than a codec does, even JPEG of quality 10.
_PAST_CODECS = _Gap(80, 11)
_PAST_CODECS_IN_LUMA = 32
_BLACK = 4
_LEAST_CONTRAST = 20


class Fault(NamedTuple):
    kind: str
    text: str


class Finding(NamedTuple):
    fault: Fault
    certain: bool
    """An uncertain finding is one vote, and counts only if the other frames agree."""


UNLIKE = Fault("picture", "B shows another image")
_LEVELS = Fault("levels", "B has another brightness, contrast or tint")
_BLACK_IN_A = Fault("black", "A is black")
_BLACK_IN_B = Fault("black", "B is black")
_UPSIDE_DOWN = Fault("flipped", "B is flipped vertically")
_MIRRORED = Fault("flipped", "B is flipped horizontally")
_TURNED = Fault("flipped", "B is rotated by 180 degrees")
_SWAPPED = Fault("swapped", "B has red and blue swapped (BGR)")


def cell_means(frames: Array) -> Array:
    """Return a block's cell means. Cells are spread evenly, so that they flip with the frame."""
    count, height, width, channels = frames.shape
    side = max(1, min(_CELL, height // 2, width // 2))
    rows, columns = _edges(height, side), _edges(width, side)
    if height % side:
        bands = np.stack([band.sum(1, np.uint16) for band in np.split(frames, rows[1:-1], 1)], 1)
    else:
        bands = frames.reshape(count, -1, side, width, channels).sum(2, np.uint16)
    sums = np.add.reduceat(bands, columns[:-1], 2, np.uint16)
    areas = np.outer(np.diff(rows), np.diff(columns)).astype(np.float32)
    return np.asarray(sums / areas[..., np.newaxis])


def _edges(size: int, side: int) -> Array:
    return np.linspace(0, size, max(1, size // side) + 1).round().astype(np.intp)


def find_fault(a: Array, b: Array, neighbours: Mapping[int, Array]) -> Finding | None:
    """Compare two frames' cell means. `neighbours` has A's other frames, by their distance."""
    gaps = b - a
    sizes = np.abs(gaps)
    worst = np.unravel_index(sizes.argmax(), sizes.shape)
    own = _Gap(float(sizes[worst]), _spread(gaps))
    if not own.outweighs(_NO_GAP, _LIKELY):
        return None
    best: tuple[Fault, _Gap] | None = None
    for fault, candidate in _candidates(a, neighbours):
        # One cell rules out nearly every candidate.
        if abs(b[worst] - candidate[worst]) > own.peak / 2:
            continue
        left = _explained(own, b - candidate)
        # Among candidates that fit about as well, the earlier is the simpler.
        if left and (best is None or left.spread < 0.9 * best[1].spread):
            best = _shift(fault) if isinstance(fault, int) else fault, left
    if best is None and own.spread > _LIKELY.spread:
        if a.max() <= _BLACK:
            best = _BLACK_IN_A, _Gap.of(a)
        elif (rest := _beyond_levels(a, b)) is not None and (left := _explained(own, rest)):
            best = _LEVELS, left
    if best:
        return Finding(best[0], own.outweighs(best[1], _CERTAIN) or _past_codec_loss(gaps))
    return Finding(UNLIKE, certain=True) if _past_codec_loss(gaps) else None


def keeps_time(a: Array, b: Array, previous: Array) -> bool:
    """Return whether something has moved since A's previous frame, and B has moved with it."""
    moved = _Gap.of(b - previous)
    return moved.outweighs(_NO_GAP, _LIKELY) and moved.outweighs(_Gap.of(b - a), _LIKELY)


def _explained(own: _Gap, gaps: Array) -> _Gap | None:
    """Return the gap that a candidate fault leaves, if it is far less than without one."""
    left = _Gap.of(gaps)
    return left if own.outweighs(left, _LIKELY) and not _past_codec_loss(gaps) else None


def _candidates(a: Array, neighbours: Mapping[int, Array]) -> Iterator[tuple[Fault | int, Array]]:
    yield _BLACK_IN_B, np.broadcast_to(np.float32(0), a.shape)
    yield _SWAPPED, a[..., ::-1]
    yield _UPSIDE_DOWN, a[::-1]
    yield _MIRRORED, a[:, ::-1]
    yield _TURNED, a[::-1, ::-1]
    for distance in sorted(neighbours, key=abs):
        yield distance, neighbours[distance]


def _shift(distance: int) -> Fault:
    direction = "ahead of" if distance > 0 else "behind"
    return Fault("shifted", f"B is {counted(abs(distance), 'step')} {direction} A")


def _spread(gaps: Array) -> float:
    flat = gaps.ravel()
    return float(np.sqrt(np.einsum("i,i", flat, flat) / flat.size))


def _past_codec_loss(gaps: Array) -> bool:
    peak = np.abs(gaps).max()
    if peak > _PAST_CODECS.peak or _spread(gaps) > _PAST_CODECS.spread:
        return True
    # Codecs are far more careless with colour than with brightness.
    limit = _PAST_CODECS_IN_LUMA
    return bool(peak > limit and np.abs(gaps @ _LUMA).max() > limit)


def _beyond_levels(a: Array, b: Array) -> Array | None:
    """Return what a gain and an offset for each channel leave, if they are plausible."""
    a, b = a - a.mean((0, 1)), b - b.mean((0, 1))
    if _spread(a) < _LEAST_CONTRAST:
        return None
    gains = ((a * b).sum((0, 1)) + 1) / ((a * a).sum((0, 1)) + 1)
    return b - gains * a if ((gains > 0.5) & (gains < 2)).all() else None
