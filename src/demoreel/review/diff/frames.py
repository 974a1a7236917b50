"""Comparing two camera columns, a block of frames at a time."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from demoreel.model.column import Array, Column, block_ranges
from demoreel.model.stored import EncodedImages, VideoClip
from demoreel.model.wording import counted
from demoreel.review.diff.looks import UNLIKE, Fault, cell_means, find_fault
from demoreel.review.diff.result import Difference, Fidelity, psnr

_LONGEST_SHIFT = 8
_RESIZED = Fault("shape", "B has another size")


def compare_frames(a: Column, b: Column, min_psnr: float) -> tuple[Fidelity, Difference | None]:
    """For columns of one length. Frames below `min_psnr` differ, whatever the cause."""
    if stored_alike(a, b):
        return Fidelity(len(a), len(a)), None
    judge = _Judge(min_psnr)
    for left, right in _blocks(a, b):
        judge.add(left, right)
    return judge.verdict()


def stored_alike(a: Column, b: Column) -> bool:
    """Whether both hold the same files or packets, which then need no decoding."""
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
    errors = []
    for left, right in zip(a, b, strict=True):
        gaps = np.subtract(left, right, dtype=np.int16).astype(np.float32).reshape(len(left), -1)
        errors.append(float(np.einsum("ij,ij->i", gaps, gaps).sum(dtype=np.float64)) / gaps.size)
    return errors


class _Judge:
    """A frame waits for its verdict until A's frames on both sides of it have been seen."""

    def __init__(self, min_psnr: float) -> None:
        self._min_psnr = min_psnr
        self._fidelity = Fidelity()
        self._seen = 0
        self._cells: dict[int, Array] = {}
        self._waiting: deque[tuple[int, float, Array]] = deque()
        self._faults: Counter[Fault] = Counter()
        self._first: tuple[int, float | None] | None = None

    def add(self, a: Array, b: Array) -> None:
        start, self._seen = self._seen, self._seen + len(a)
        if a.shape != b.shape:
            self._judge_until(start)
            self._faults[_RESIZED] += len(a)
            self._first = self._first or (start, None)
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
        if self._first is None:
            return self._fidelity, None
        # A shift leaves frames at one end that match nothing.
        fault = max(self._faults, key=lambda f: self._faults[f] * (0.25 if f is UNLIKE else 1))
        step, error = self._first
        extent = f"{self._faults.total():,} of {counted(self._seen, 'frame')} differ"
        level = "" if error is None else f", the first at {psnr(error):.1f} dB"
        return self._fidelity, Difference(fault.kind, f"{fault.text} ({extent}{level})", step=step)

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
            if fault := find_fault(self._cells[step], cells, neighbours) or self._too_worn(error):
                self._faults[fault] += 1
                self._first = self._first or (step, error)

    def _too_worn(self, error: float) -> Fault | None:
        if psnr(error) >= self._min_psnr:
            return None
        if math.isinf(self._min_psnr):
            return Fault("psnr", "the pixels are not identical")
        return Fault("psnr", f"the PSNR is below {self._min_psnr:g} dB")
