"""Decode every frame of a camera, and find black and frozen ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from av.video.reformatter import VideoReformatter

from demoreel.contract.findings import Finding, found
from demoreel.edit.idle import runs_of
from demoreel.media.frames import rgb_pixels
from demoreel.media.swapped_yuv import plane_rows
from demoreel.model.column import Array, Column
from demoreel.model.errors import Place
from demoreel.model.stored import VideoClip
from demoreel.scoring.detectors import FROZEN_SHARE, pixel_changes, worst_freeze

_SAMPLES_A_SIDE = 48
_FRAMES_AT_ONCE = 256
_FRAMES_A_COLOUR_SAMPLE = 64
_LUMA_FIRST = ("yuv420p", "yuv422p", "yuv444p")
_DARKEST_LUMA, _BLACK = 16, 6
_SHORTEST_FREEZE = 10


@dataclass(frozen=True)
class Watched:
    black: Array
    """This marks each step whose frame is black."""
    still: Array
    change: Array
    """`still` and `change` compare each frame with the next."""
    colours: Array
    """The rows hold each channel's count, sum and sum of squares over sampled pixels."""


def watch(column: Column) -> Watched:
    colours = np.zeros((3, 3))
    samples = _samples(column, colours)
    black, still, change = [], [], []
    last: list[Array] = []
    while block := list(islice(samples, _FRAMES_AT_ONCE)):
        frames = np.array([*last, *block]).reshape(len(last) + len(block), -1)
        black.append(frames[len(last) :].max(axis=1) <= _BLACK + _floor(column))
        stayed, changed = pixel_changes(frames)
        still.append(stayed)
        change.append(changed)
        last = block[-1:]
    return Watched(np.concatenate(black), np.concatenate(still), np.concatenate(change), colours)


def judge(seen: Watched, state: Array, fps: float | None, place: Place) -> Iterator[Finding]:
    """Report black and frozen frames. A camera that shows a resting robot is not frozen."""
    if count := int(seen.black.sum()):
        text = f"{count:,} of {len(seen.black):,} frames are black"
        yield found("black-frames", text, place.at(int(seen.black.argmax())))
    # Without a state, only a camera that never changes is known to be frozen.
    whole = max(2, len(seen.still))
    shortest = min(whole, max(_SHORTEST_FREEZE, fps or 0)) if state.size else whole
    runs = [(a, b) for a, b in runs_of(seen.still & ~seen.black[1:]) if b - a >= shortest]
    pose = state if state.size else np.arange(len(seen.black))[:, np.newaxis]
    share, (first, last) = worst_freeze(runs, pose)
    if share > FROZEN_SHARE:
        text = f"the image stays the same for {last + 1 - first:,} steps"
        text += " while the robot moves" if state.size else ""
        yield found("frozen-camera", text, place.at(first))


def _clip(column: Column) -> VideoClip | None:
    stored = column.stored() if column.field.video else None
    return stored if isinstance(stored, VideoClip) else None


def _floor(column: Column) -> int:
    return _DARKEST_LUMA if _clip(column) else 0


def _samples(column: Column, colours: Array) -> Iterator[Array]:
    """Yield a grid of each frame's pixels. Video gives only its luma, to spare converting."""
    height, width = column.field.known_shape[:2]
    grid = tuple(slice(None, None, max(1, size // _SAMPLES_A_SIDE)) for size in (height, width))
    sampled = min(len(column), _FRAMES_A_COLOUR_SAMPLE) // 2
    clip, scaler = _clip(column), VideoReformatter()
    for step, frame in enumerate(clip.frames() if clip else column):
        if step % _FRAMES_A_COLOUR_SAMPLE == sampled:
            pixels = (rgb_pixels(frame, scaler) if clip else frame)[grid].reshape(-1, 3).T / 255
            colours += [[pixels.shape[1]] * 3, pixels.sum(axis=1), (pixels**2).sum(axis=1)]
        if clip:
            plain = frame if frame.format.name in _LUMA_FIRST else frame.reformat(format="yuv420p")
            frame = plane_rows(plain.planes[0])[:, :width]
        yield frame[grid].copy()
