"""Measure one camera of one episode from a few sampled frames."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from demoreel.edit.idle import runs_of
from demoreel.media.scaled_reading import frames_before, read_scaled
from demoreel.model.column import Array, Column
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema
from demoreel.scoring import lags
from demoreel.scoring.detectors import pixel_changes, worst_freeze

SAMPLED_FRAMES = 16
VIEW_SIDE = 32

_WIDEST = 160
_WHITE = 245
# A lag is looked at more closely each time that the frames so far suggest one.
_LAG_FRAMES = (48, 100, 300)
_LEAST_HINT, _LEAST_HINT_GAIN = 0.5, 0.15
_CHEAP_PIXELS = 8_000_000
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


@dataclass(frozen=True)
class CameraMeasures:
    """These measures describe one camera in one episode. Levels run from 0 to 255."""

    steps: Array
    brightness: Array
    contrast: Array
    sharpness: Array
    white: Array
    """This is the share of clipped pixels. Like the three above, it has a value for each sample."""
    frozen: float
    """The robot covered this share of its range while the image stayed the same."""
    frozen_samples: Array
    view: Array
    """This median of the grey thumbnails shows the scene without what moves in it."""
    colour: Array
    change: float
    """The thumbnails differ from the view by this much, on average."""
    lag_curve: Array | None
    lag_frames: int


def cameras_of(schema: Schema) -> list[Field]:
    """Return the colour cameras whose images have one size."""
    cameras = schema.with_role(Role.CAMERA)
    return [f for f in cameras if not f.varies and len(f.shape) == 3 and f.dtype == np.uint8]


def spaced_steps(length: int, count: int) -> Array:
    """Return about `count` steps at equal distances, in the middle of their shares."""
    stride = -(-length // count)
    return np.arange((length - 1) % stride // 2, length, stride)


def thumbnails(column: Column, steps: Array, side: int = VIEW_SIDE) -> Array:
    """Return square grey thumbnails of these steps."""
    blocks = (steps[at : at + SAMPLED_FRAMES] for at in range(0, len(steps), SAMPLED_FRAMES))
    return np.concatenate([_square(_grey(_reduced(column, b, 2 * side)), side) for b in blocks])


def measure_camera(
    column: Column, pose: Array | None, reach: int, least_lag: int
) -> CameraMeasures:
    """Measure a camera. `pose` is the robot's at every step, if the episode has one."""
    steps = spaced_steps(len(column), SAMPLED_FRAMES)
    images = _reduced(column, steps, _WIDEST)
    grey = _grey(images)
    small = _square(grey, VIEW_SIDE)
    contrast = grey.std(axis=(1, 2))
    view = np.median(small, axis=0)
    runs = runs_of(pixel_changes(small.reshape(len(steps), -1))[0])
    # Without a state, the robot is taken to move steadily.
    frozen, (first, last) = worst_freeze(runs, steps[:, None] if pose is None else pose[steps])
    curve, frames = (
        (None, 0) if pose is None else _lag(column, small, steps, pose, reach, least_lag)
    )
    return CameraMeasures(
        steps,
        grey.mean(axis=(1, 2)),
        contrast,
        _edges(grey) / np.maximum(contrast, 1),
        (grey >= _WHITE).mean(axis=(1, 2), dtype=np.float32),
        frozen,
        (steps >= steps[first]) & (steps <= steps[last]),
        view.round().astype(np.uint8),
        images[:, ::8, ::8].reshape(-1, 3).mean(axis=0),
        float(np.abs(small - view).mean()),
        curve,
        frames,
    )


def _lag(
    column: Column, small: Array, steps: Array, pose: Array, reach: int, least_lag: int
) -> tuple[Array, int]:
    def curve_of(images: Array, steps: Array) -> Array:
        return lags.camera_curve(images.reshape(len(steps), -1), steps, pose, reach)

    curve, length = curve_of(small, steps), len(column)
    height, width = column.field.known_shape[:2]
    is_cheap = length * height * width <= _CHEAP_PIXELS
    for count in _LAG_FRAMES[-1:] if is_cheap else _LAG_FRAMES:
        lag, correlation, gain = lags.peak(curve)
        hinted = abs(lag) >= least_lag and correlation > _LEAST_HINT and gain > _LEAST_HINT_GAIN
        if len(steps) == length or not (hinted or is_cheap):
            break
        # In a video with few keyframes, some frames cost as much as all.
        wanted = _LAG_FRAMES[-1] if frames_before(column) * count > length else count
        if len(more := spaced_steps(length, wanted)) > len(steps):
            curve, steps = curve_of(thumbnails(column, more), more), more
    return curve.astype(np.float16), len(steps)


def _reduced(column: Column, steps: Array, widest: int) -> Array:
    height, width = column.field.known_shape[:2]
    factor = max(1, 2 ** int(np.log2(max(1, width / widest))))
    if column.field.known_shape[2] != 3:
        return np.array([column[step][::factor, ::factor, [0, 0, 0]] for step in steps.tolist()])
    size = (max(1, height // factor), width // factor)
    return np.array([np.array(image) for image in read_scaled(column, steps.tolist(), size)])


def _grey(images: Array) -> Array:
    return np.asarray(sum(images[..., channel] * weight for channel, weight in enumerate(_LUMA)))


def _square(grey: Array, side: int) -> Array:
    """Return images averaged down to `side` by `side`, or repeated up to that."""
    for _ in range(2):
        edges = np.arange(side + 1) * grey.shape[1] // side
        counts = np.diff(edges).clip(1).astype(np.float32)[:, np.newaxis]
        grey = (np.add.reduceat(grey, edges[:-1], axis=1) / counts).swapaxes(1, 2)
    return grey


def _edges(grey: Array) -> Array:
    """Return each image's RMS Laplacian."""
    around = grey[:, 2:, 1:-1] + grey[:, :-2, 1:-1] + grey[:, 1:-1, 2:] + grey[:, 1:-1, :-2]
    squares = np.square(around - 4 * grey[:, 1:-1, 1:-1])
    return np.asarray(np.sqrt(squares.sum(axis=(1, 2)) / max(1, squares[0].size)))
