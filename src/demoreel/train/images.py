"""Decode, resize and augment a camera's windows straight into a batch."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from demoreel.contract.outputs import Output
from demoreel.media.ffmpeg_images import MAX_PIXELS
from demoreel.media.pixels import Resize
from demoreel.media.scaled_reading import read_scaled, scaled
from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role, bytes_from_text
from demoreel.train.augment import DRAWS, Augment, ColourJitter
from demoreel.train.batch_memory import Slot
from demoreel.train.open_episodes import Source
from demoreel.train.order import uniform

Size = tuple[int, int]
_Setting = TypeVar("_Setting")


@dataclass(frozen=True)
class Images:
    """Read one camera's frames into samples, decoding each once for all samples of a read."""

    field: Field
    size: Size
    augment: Augment | None
    channels_first: bool
    dtype: np.dtype[Any]

    @property
    def step(self) -> Slot:
        channels = self.field.known_shape[-1:] if self.field.shape[2:] else ()
        shape = (*channels, *self.size) if self.channels_first else (*self.size, *channels)
        return Slot(shape, self.dtype)

    def fill(
        self, sources: Sequence[Source], steps: Array, seeds: Array, out: Array, rows: Sequence[int]
    ) -> None:
        """Write each sample's steps, which are samples x offsets, into its row of `out`."""
        if self.channels_first and self.field.shape[2:]:
            out = np.moveaxis(out, 2, -1)
        augment, listed = self.augment, steps.tolist()
        size = augment.size_before_crop(self.size) if augment else self.size
        camera = zlib.crc32(bytes_from_text(self.field.name))
        draws = uniform(seeds, DRAWS, augment.seed, camera).tolist() if augment else []
        jitter = ColourJitter(*self.size) if augment and augment.changes_colours else None
        for _, samples in groupby(range(len(sources)), lambda sample: id(sources[sample])):
            wanted: dict[int, list[tuple[int, int]]] = {}
            for sample in samples:
                for offset, step in enumerate(listed[sample]):
                    wanted.setdefault(step, []).append((sample, offset))
            distinct = sorted(wanted)
            images = self._read(sources[sample], distinct, size)
            for image, step in zip(images, distinct, strict=False):
                for sample, offset in wanted[step]:
                    changed = augment.warp(image, self.size, draws[sample]) if augment else image
                    if augment and jitter:
                        changed = jitter.apply(changed, *augment.colour_factors(draws[sample]))
                    self._write(changed, out[rows[sample], offset])

    def _read(self, source: Source, steps: Sequence[int], size: Size) -> Iterable[Array]:
        if source is None:
            return ()
        if isinstance(source, np.ndarray):
            resize = Resize(*size, nearest=self.field.role is not Role.CAMERA)
            return (scaled(source[step], resize) for step in steps)
        return read_scaled(source, steps, size)

    def _write(self, image: Array, out: Array) -> None:
        if image.dtype == out.dtype == self.field.dtype:
            out[...] = image
        elif self.dtype == self.field.dtype:
            image += 0.5
            # A channel at a time is quick for either order of the axes.
            for channel in range(3):
                np.copyto(out[..., channel], image[..., channel], "unsafe")
        else:
            is_interleaved = image.strides[-1] == 1 and not self.channels_first
            for channels in [slice(None)] if is_interleaved else range(3):
                np.divide(image[..., channels], np.float32(255), out=out[..., channels])


def plan_images(
    outputs: Sequence[Output],
    resize: Size | Mapping[str, Size] | None,
    augment: Augment | Mapping[str, Augment] | None,
    channels_first: bool,
    image_dtype: Any,
) -> dict[str, Images]:
    """Return how each image field is read, leaving out those that are best copied as stored.

    Raises:
        UsageError: If an argument is malformed, or names a field that it cannot apply to.
    """
    colour = [output.name for output in outputs if _is_rgb(output.field)]
    depth = [output.name for output in outputs if _is_depth(output.field)]
    sizes = _by_name("resize", resize, [*colour, *depth])
    augments = _by_name("augment", augment, colour)
    if not all(isinstance(each, Augment) for each in augments.values()):
        raise UsageError("augment takes a demoreel.Augment, or a dict with one for each camera.")
    if depth and isinstance(augment, Augment) and augment.moves_pixels:
        raise UsageError(
            f"A crop or a rotation would move the colour images and not {depth[0]}. Name the "
            "cameras that may move, as in augment={'top': augment}."
        )
    if not any(image_dtype == dtype for dtype in ("uint8", np.uint8, "float32", np.float32)):
        raise UsageError(f"image_dtype cannot be {image_dtype!r}. Use 'uint8' or 'float32'.")
    planned = {}
    for output in outputs:
        name, field = output.name, output.field
        if name not in (*colour, *depth) or (field.varies and name not in sizes):
            continue
        dtype = np.dtype(image_dtype) if name in colour else field.dtype
        is_changed = name in sizes or name in augments or channels_first or dtype != field.dtype
        if is_changed or field.video:
            size = _checked_size(sizes.get(name, field.shape[:2]))
            planned[name] = Images(field, size, augments.get(name), channels_first, dtype)
    return planned


def _is_rgb(field: Field) -> bool:
    return field.role is Role.CAMERA and field.shape[2:] == (3,) and field.dtype == np.uint8


def _is_depth(field: Field) -> bool:
    return field.role is Role.DEPTH and len(field.shape) in (2, 3) and None not in field.shape[2:]


def _by_name(
    option: str, given: _Setting | Mapping[str, _Setting] | None, names: Sequence[str]
) -> dict[str, _Setting]:
    if given is None:
        return {}
    if not names:
        raise UsageError(
            f"{option} needs a camera, and none has offsets. Add one, as in {{'top': 0}}."
        )
    settings = dict(given) if isinstance(given, Mapping) else dict.fromkeys(names, given)
    if unknown := [name for name in settings if name not in names]:
        raise UsageError(
            f"{option} cannot apply to {unknown[0]!r}. Choose from: {', '.join(names)}."
        )
    return settings


def _checked_size(size: Any) -> Size:
    sides = np.asarray(size, object)
    if sides.shape == (2,) and all(
        isinstance(side, int | np.integer) and side > 0 for side in sides
    ):
        height, width = map(int, sides)
        if height * width <= MAX_PIXELS:
            return height, width
    raise UsageError(
        f"resize cannot be {size!r}. Give a height and a width, such as (224, 224), of at most "
        f"{MAX_PIXELS:,} pixels."
    )
