"""Crop, rotate and recolour training images at random."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.train.checks import whole_number

DRAWS = 6
"""One camera's window takes this many random numbers."""

_RANGES = {"crop": (0.1, 1), "rotation": (0, 180)}
_GREY = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True, kw_only=True)
class Augment:
    """Say how `Windows` varies a camera's images. One draw serves all frames of a window.

    The changes are made in the order below, and mean what they do in torchvision.

    Args:
        rotation: The largest turn either way, in degrees. Uncovered corners are black.
        crop: The share of the height and of the width that is kept, at a random place.
        brightness: With 0.3, the factor is between 0.7 and 1.3.
        contrast: The same, for the contrast.
        saturation: The same, for the saturation.
        centre: Take the crop from the middle.
        seed: Another value gives other draws, as the loader's seed does.

    Raises:
        UsageError: If a value is out of range.

    Example:
        ```python
        import demoreel

        data = demoreel.open("build/demo/lerobot")
        augment = demoreel.Augment(crop=0.9, brightness=0.3, contrast=0.4, saturation=0.5)
        windows = demoreel.Windows(data, {"image": 0}, resize=(224, 224), augment=augment)
        print(windows[0]["image"].shape)
        ```
    """

    rotation: float = 0.0
    crop: float = 1.0
    brightness: float = 0.0
    contrast: float = 0.0
    saturation: float = 0.0
    centre: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        whole_number("seed", self.seed, 0)
        for name in ("rotation", "crop", "brightness", "contrast", "saturation"):
            value, (least, most) = getattr(self, name), _RANGES.get(name, (0, 1))
            if not (isinstance(value, numbers.Real) and least <= float(value) <= most):
                raise UsageError(
                    f"{name} cannot be {value!r}. Give one number from {least} to {most}."
                )

    def for_evaluation(self) -> Augment:
        """Return the central crop of the same size, with nothing random."""
        return replace(Augment(), crop=self.crop, centre=True)

    @property
    def moves_pixels(self) -> bool:
        return self.crop < 1 or self.rotation > 0

    @property
    def changes_colours(self) -> bool:
        return any((self.brightness, self.contrast, self.saturation))

    def size_before_crop(self, size: tuple[int, int]) -> tuple[int, int]:
        """Return the size to scale a whole image to, so that the crop needs no second scaling."""
        if self.crop == 1:
            return size
        # Even sides keep to the scaler's quick path.
        height, width = (max(side, 2 * round(side / self.crop / 2)) for side in size)
        return height, width

    def warp(self, image: Array, size: tuple[int, int], draws: Sequence[float]) -> Array:
        """Return an image of `size_before_crop`, rotated and cropped as the draws say."""
        turn, down, right = draws[:3]
        if self.rotation:
            whole = Image.fromarray(np.ascontiguousarray(image))
            angle = (2 * turn - 1) * self.rotation
            image = np.asarray(whole.rotate(angle, Image.Resampling.BILINEAR))
        top, left = (
            (side - kept) // 2 if self.centre else math.floor(draw * (side - kept + 1))
            for draw, side, kept in zip((down, right), image.shape, size, strict=False)
        )
        return image[top : top + size[0], left : left + size[1]]

    def colour_factors(self, draws: Sequence[float]) -> list[float]:
        """Return the factors of the brightness, the contrast and the saturation."""
        strengths = (self.brightness, self.contrast, self.saturation)
        return [1 + (2 * draw - 1) * each for draw, each in zip(draws[3:], strengths, strict=True)]


class ColourJitter:
    """Change the colours of RGB images of one size, in memory that is used again for each.

    Fresh memory for every image would cost more in page faults than the arithmetic does.
    """

    def __init__(self, height: int, width: int) -> None:
        # Row x channel x column, so that each row's channels mix in one single-threaded product.
        self._pixels, self._mixed = np.empty((2, height, 3, width), np.float32)

    def apply(self, image: Array, brightness: float, contrast: float, saturation: float) -> Array:
        """Return the image as float32 from 0 to 255, which is valid until the next call."""
        pixels = self._pixels
        pixels[...] = image.swapaxes(1, 2)
        if brightness != 1:
            pixels *= brightness
            _clip(pixels, brightness)
        if contrast != 1:
            means = pixels.sum(axis=0).sum(axis=1) / (pixels.size // 3)
            pixels *= contrast
            pixels += (1 - contrast) * float(means @ _GREY)
            _clip(pixels, contrast)
        if saturation != 1:
            blend = saturation * np.eye(3, dtype=np.float32) + (1 - saturation) * _GREY
            pixels = np.matmul(blend, pixels, out=self._mixed)
            _clip(pixels, saturation)
        return pixels.swapaxes(1, 2)


def _clip(pixels: Array, factor: float) -> None:
    # A factor below 1 blends two values that are in range.
    if factor > 1:
        pixels.clip(0, 255, out=pixels)
