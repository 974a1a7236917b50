"""Telling a wrong frame from one that a codec has worn.

PSNR cannot do it: noise loses more in a codec than slow footage does by a shift. So frames are
judged by the mean colours of 8 x 8 cells, which every codec keeps, and a fault is named only
where it explains B's frame far better than A's own frame does.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from demoreel.model.column import Array
from demoreel.model.wording import counted

_CELL = 8
_FEWEST_CELLS = 4
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)

# In 8-bit levels, on cell means. No rival is believed for less than these.
_EVIDENT_PEAK = 10.0
_EVIDENT_SPREAD = 4.0
# More than a codec does, even JPEG of quality 10.
_WORST_LUMA_PEAK = 32.0
_WORST_PEAK = 80.0
_WORST_SPREAD = 11.0
_BLACK = 4.0


class Fault(NamedTuple):
    kind: str
    text: str


UNLIKE = Fault("picture", "B shows another picture")
_LEVELS = Fault("levels", "B has another brightness, contrast or tint")
_BLACK_IN_A = Fault("black", "A is black")
_BLACK_IN_B = Fault("black", "B is black")
_UPSIDE_DOWN = Fault("flipped", "B is flipped vertically")
_MIRRORED = Fault("flipped", "B is flipped horizontally")
_TURNED = Fault("flipped", "B is rotated by 180 degrees")
_SWAPPED = Fault("swapped", "B has red and blue exchanged")


def cell_means(frames: Array) -> Array:
    """Of a block of frames. Cells are spread evenly, so that a flipped frame has flipped cells."""
    count, height, width, channels = frames.shape
    side = _CELL if min(height, width) >= _CELL * _FEWEST_CELLS else _CELL // 2
    rows, columns = _edges(height, side), _edges(width, side)
    if height % side:
        bands = np.stack([band.sum(1, np.uint16) for band in np.split(frames, rows[1:-1], 1)], 1)
    else:
        bands = frames.reshape(count, -1, side, width, channels).sum(2, np.uint16)
    sums = np.add.reduceat(bands, columns[:-1], 2)
    areas = np.outer(np.diff(rows), np.diff(columns)).astype(np.float32)
    return np.asarray(sums / areas[..., np.newaxis])


def _edges(size: int, side: int) -> Array:
    return np.linspace(0, size, max(1, size // side) + 1).round().astype(np.intp)


def find_fault(a: Array, b: Array, neighbours: Mapping[int, Array]) -> Fault | None:
    """Of two frames' cell means. `neighbours` are A's other frames, by their distance in steps."""
    gaps = np.abs(b - a)
    worst = np.unravel_index(gaps.argmax(), gaps.shape)
    peak, spread = float(gaps[worst]), _spread(gaps)
    if peak <= _EVIDENT_PEAK and spread <= _EVIDENT_SPREAD:
        return None
    best: tuple[float, Fault] | None = None
    for fault, rival in _rivals(a, neighbours):
        # One cell rules out nearly every rival.
        if abs(b[worst] - rival[worst]) > peak / 2:
            continue
        left = b - rival
        remains = _spread(left)
        evident = peak > 2 * np.abs(left).max() + _EVIDENT_PEAK or _outweighs(spread, remains)
        # Among rivals that fit about as well, the earlier is the simpler.
        if evident and not _past_codec_loss(left) and (best is None or remains < 0.9 * best[0]):
            best = remains, _shift(fault) if isinstance(fault, int) else fault
    if best:
        return best[1]
    if spread > _EVIDENT_SPREAD:
        if a.max() <= _BLACK and _outweighs(spread, _BLACK):
            return _BLACK_IN_A
        rest = _beyond_levels(a, b)
        if rest is not None and _outweighs(spread, _spread(rest)) and not _past_codec_loss(rest):
            return _LEVELS
    return UNLIKE if _past_codec_loss(b - a) else None


def _rivals(a: Array, neighbours: Mapping[int, Array]) -> Iterator[tuple[Fault | int, Array]]:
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


def _outweighs(spread: float, remains: float) -> bool:
    return spread > 2 * remains + _EVIDENT_SPREAD


def _past_codec_loss(gaps: Array) -> bool:
    peak = np.abs(gaps).max()
    if peak > _WORST_PEAK or _spread(gaps) > _WORST_SPREAD:
        return True
    # Codecs are far more careless with colour than with brightness.
    return bool(peak > _WORST_LUMA_PEAK and np.abs(gaps @ _LUMA).max() > _WORST_LUMA_PEAK)


def _beyond_levels(a: Array, b: Array) -> Array | None:
    """What a gain and an offset for each channel leave unexplained. None if B is nothing like A."""
    a, b = a - a.mean((0, 1)), b - b.mean((0, 1))
    gains = ((a * b).sum((0, 1)) + 1) / ((a * a).sum((0, 1)) + 1)
    return b - gains * a if ((gains > 0.5) & (gains < 2)).all() else None
