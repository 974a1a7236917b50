"""Compare two camera columns, a block of frames at a time."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np

from demoreel.comparing.frame_faults import (
    UNLIKE,
    Fault,
    Finding,
    cell_means,
    find_fault,
    keeps_time,
)
from demoreel.comparing.result import Difference, Fidelity, psnr
from demoreel.model.column import Array, Column, block_ranges
from demoreel.model.stored import EncodedImages, VideoClip
from demoreel.model.wording import counted

_LONGEST_SHIFT = 8
_FEWEST_VOTES = 4
_RESIZED = Fault("shape", "B has another size")


def compare_frames(a: Column, b: Column, min_psnr: float) -> tuple[Fidelity, Difference | None]:
    """Compare columns of one length. Frames below `min_psnr` differ, whatever the cause."""
    if stored_alike(a, b):
        if b.field.video and b.image_files():
            # JPEG files enter video undecoded, so only this meets corruption inside them.
            for start, stop in block_ranges(len(a), a.step_bytes):
                a.read_range(start, stop)
        return Fidelity(len(a), len(a)), None
    judge = _Judge(min_psnr)
    for left, right in _blocks(a, b):
        judge.add(left, right)
    return judge.verdict()


def stored_alike(a: Column, b: Column) -> bool:
    """Return whether both hold the same files or packets, which then need no decoding."""
    if (a.field.shape, a.field.dtype) != (b.field.shape, b.field.dtype):
        return False
    left, right = a.stored(), b.stored()
    if isinstance(left, EncodedImages) and isinstance(right, EncodedImages):
        files = zip(left.files, right.files, strict=True)
        return left.swapped == right.swapped and all(x == y for x, y in files)
    if isinstance(left, VideoClip) and isinstance(right, VideoClip):
        ours, theirs = left.packets(), right.packets()
        if ours and theirs and ours.stream == theirs.stream:
            return all(x == y for x, y in zip_longest(ours.read(), theirs.read()))
    return False


def _blocks(a: Column, b: Column) -> Iterator[tuple[Array, Array]]:
    for start, stop in block_ranges(len(a), max(a.step_bytes, b.step_bytes)):
        left, right = a.read_range(start, stop), b.read_range(start, stop)
        if isinstance(left, list) or isinstance(right, list):
            yield from ((x[np.newaxis], y[np.newaxis]) for x, y in zip(left, right, strict=True))
        else:
            yield left, right


def _mean_squares(a: Array, b: Array) -> list[float]:
    """Return each frame's exact mean squared error. The square of 255 fits in 16 bits."""
    errors = []
    for left, right in zip(a, b, strict=True):
        gaps = np.subtract(left, right, dtype=np.int16, order="C").view(np.uint16)
        gaps *= gaps
        rows = gaps.reshape(len(left), -1).sum(1, np.uint32)
        errors.append(int(rows.sum(dtype=np.uint64)) / gaps.size)
    return errors


@dataclass
class _Tally:
    """A tally counts the frames that have one fault."""

    step: int
    error: float | None
    """The step and the error are those of the first such frame."""
    count: int = 0
    certain: bool = False


class _Judge:
    """A frame waits for its verdict until A's frames on both sides of it have been seen."""

    def __init__(self, min_psnr: float) -> None:
        self._min_psnr = min_psnr
        self._fidelity = Fidelity()
        self._seen = self._on_time = 0
        self._cells: dict[int, Array] = {}
        self._waiting: deque[tuple[int, float, Array]] = deque()
        self._tallies: dict[Fault, _Tally] = {}

    def add(self, a: Array, b: Array) -> None:
        start, self._seen = self._seen, self._seen + len(a)
        if a.shape != b.shape:
            self._judge_until(start)
            for step in range(start, self._seen):
                self._count(Finding(_RESIZED, certain=True), step, None)
            return
        errors = _mean_squares(a, b)
        self._fidelity += Fidelity(len(errors), errors.count(0), sum(errors), max(errors))
        self._cells.update(enumerate(cell_means(a), start))
        if any(errors):
            steps = zip(range(start, self._seen), errors, cell_means(b), strict=True)
            self._waiting.extend(entry for entry in steps if entry[1])
        self._judge_until(self._seen - _LONGEST_SHIFT)
        for step in [step for step in self._cells if step < self._seen - 2 * _LONGEST_SHIFT]:
            del self._cells[step]

    def verdict(self) -> tuple[Fidelity, Difference | None]:
        self._judge_until(self._seen)
        found = {fault: t for fault, t in self._tallies.items() if self._believed(fault, t)}
        noisy = found.pop(self._low_psnr, None)
        if not (found := found or ({self._low_psnr: noisy} if noisy else {})):
            return self._fidelity, None
        # A shift leaves frames at one end that match nothing.
        fault = max(found, key=lambda f: found[f].count * (0.25 if f is UNLIKE else 1))
        first = min(found.values(), key=lambda tally: tally.step)
        count = sum(tally.count for tally in found.values())
        level = "" if first.error is None else f", the first at {psnr(first.error):.1f} dB"
        text = f"{fault.text} ({count:,} of {counted(self._seen, 'frame')} differ{level})"
        return self._fidelity, Difference(fault.kind, text, step=first.step)

    def _believed(self, fault: Fault, tally: _Tally) -> bool:
        """Weigh the votes. A codec that lags catches up again, and a real shift never does."""
        against = self._on_time if fault.kind == "shifted" else self._seen - tally.count
        return tally.certain or tally.count >= max(_FEWEST_VOTES, 3 * against)

    def _judge_until(self, stop: int) -> None:
        while self._waiting and self._waiting[0][0] < stop:
            step, error, cells = self._waiting.popleft()
            neighbours = {
                distance: other
                for distance in range(-_LONGEST_SHIFT, _LONGEST_SHIFT + 1)
                if distance
                and (other := self._cells.get(step + distance)) is not None
                and other.shape == cells.shape
            }
            if finding := find_fault(self._cells[step], cells, neighbours):
                self._count(finding, step, error)
            elif -1 in neighbours:
                self._on_time += keeps_time(self._cells[step], cells, neighbours[-1])
            if psnr(error) < self._min_psnr:
                self._count(Finding(self._low_psnr, certain=True), step, error)

    def _count(self, finding: Finding, step: int, error: float | None) -> None:
        tally = self._tallies.setdefault(finding.fault, _Tally(step, error))
        tally.count += 1
        tally.certain |= finding.certain

    @cached_property
    def _low_psnr(self) -> Fault:
        if math.isinf(self._min_psnr):
            return Fault("psnr", "the pixels are not identical")
        return Fault("psnr", f"the PSNR is below {self._min_psnr:g} dB")
