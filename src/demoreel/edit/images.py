"""Flip, recolour and resize images. No state or action changes with them."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from demoreel.edit.derived import Rule, derive
from demoreel.edit.mapped import edit_record, recorded
from demoreel.edit.naming import Names, find_images
from demoreel.media.changed_images import FlippedColumn, ResizedColumn, fits_lossless_file
from demoreel.media.ffmpeg_images import MAX_PIXELS
from demoreel.media.image_column import SwappedColumn
from demoreel.media.jpeg_flip import LARGEST_BLOCK, turbojpeg
from demoreel.media.pixels import Flip, Resize
from demoreel.model.column import Column
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, UsageError, check_choice
from demoreel.model.field import Field, Role
from demoreel.model.label_columns import EVENTS
from demoreel.model.notes import ORIENTATION, Note, in_part, without_topic
from demoreel.model.schema import Schema
from demoreel.model.stored import EncodedImages
from demoreel.model.views import RelabelledColumn
from demoreel.model.wording import some_of


def flip_vertical(dataset: Dataset, cameras: Names = "all") -> Dataset:
    """Flip images upside down. JPEG files flip losslessly where their size allows.

    Args:
        dataset: The dataset to edit.
        cameras: The cameras' names, or `"all"`, which takes in depth images and masks too.

    Returns:
        The dataset with the changed images.

    Raises:
        UsageError: If a name is not a camera's.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert edit.flip_vertical(data, "image")[0]["observation/image"][0].shape == (128, 128, 3)
        ```
    """
    return _flip(dataset, cameras, Flip(vertical=True), "flip_vertical", "Flipped {} vertically")


def flip_horizontal(dataset: Dataset, cameras: Names = "all") -> Dataset:
    """Swap left and right in images. To reflect the state and the action too, use `mirror`.

    Args:
        dataset: The dataset to edit.
        cameras: The cameras' names, or `"all"`, which takes in depth images and masks too.

    Returns:
        The dataset with the changed images.

    Raises:
        UsageError: If a name is not a camera's.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert edit.flip_horizontal(data)[0]["observation/image"][0].shape == (128, 128, 3)
        ```
    """
    return _flip(
        dataset, cameras, Flip(horizontal=True), "flip_horizontal", "Flipped {} horizontally"
    )


def rotate_180(dataset: Dataset, cameras: Names = "all") -> Dataset:
    """Rotate images by 180 degrees, as a camera that was mounted upside down needs.

    Args:
        dataset: The dataset to edit.
        cameras: The cameras' names, or `"all"`, which takes in depth images and masks too.

    Returns:
        The dataset with the changed images.

    Raises:
        UsageError: If a name is not a camera's.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert edit.rotate_180(data)[0]["observation/image"][0].shape == (128, 128, 3)
        ```
    """
    return _flip(
        dataset,
        cameras,
        Flip(horizontal=True, vertical=True),
        "rotate_180",
        "Rotated {} by 180 degrees",
    )


def _flip(dataset: Dataset, cameras: Names, flip: Flip, name: str, done: str) -> Dataset:
    fields = find_images(dataset.schema, cameras, f"--{name.replace('_', '-')}")
    flipped = derive(dataset, [flip_rule(field, field.name, flip) for field in fields])
    names = [field.name for field in fields]
    edit = edit_record(name, done.format(some_of(names)), cameras=names)
    result = recorded(flipped, edit, reencoding_notes(dataset, fields, flip))
    if flip.vertical:
        result = replace(result, flipped=dataset.flipped ^ set(names))
    # Until all are turned, a warning that the frames are upside down is still true of some.
    if all(field.name in result.flipped for field in result.schema.with_role(Role.CAMERA)):
        return replace(result, notes=without_topic(result.notes, ORIENTATION))
    if flip.vertical and any(note.topic == ORIENTATION for note in result.notes):
        note = Note("note", "only some of the cameras are turned", in_part(ORIENTATION))
        return replace(result, notes=(*result.notes, note))
    return result


def flip_rule(source: Field, name: str, flip: Flip) -> Rule:
    field = replace(source, name=name, encoded=source.encoded and fits_lossless_file(source))
    return Rule(field, (source.name,), partial(FlippedColumn.of, flip=flip))


def reencoding_notes(dataset: Dataset, fields: Iterable[Field], flip: Flip) -> list[Note]:
    """Say which JPEGs cannot be flipped losslessly, trying a frame where the size does not tell."""
    names = []
    for field in fields:
        sides = zip(field.shape[:2], (flip.vertical, flip.horizontal), strict=True)
        whole = all(size and size % LARGEST_BLOCK == 0 for size, flipped in sides if flipped)
        if not (dataset and field.encoded) or (whole and turbojpeg()):
            continue
        with suppress(DamagedDataError):
            column = dataset[0].get(field.name)
            stored = column.stored() if column else None
            if column and isinstance(stored, EncodedImages) and stored.codec == "jpeg":
                lossless = FlippedColumn(field, column, flip).flips_losslessly(stored.files[0])
                names += [] if lossless else [field.name]
    reason = "their size is not a whole number of blocks"
    if not turbojpeg():
        reason = "the turbojpeg package is not installed"
    text = (
        f"the JPEGs of {', '.join(names)} cannot be flipped losslessly, as {reason}; where the "
        "output holds JPEGs, they are re-encoded with their own quality"
    )
    return [Note("note", text)] if names else []


def swap_red_blue(dataset: Dataset, cameras: Names = "all") -> Dataset:
    """Swap red and blue, which turns BGR images into RGB.

    Args:
        dataset: The dataset to edit.
        cameras: The cameras' names, or `"all"`.

    Returns:
        The dataset with the changed images.

    Raises:
        UsageError: If a name is not a colour camera's.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        swapped = edit.swap_red_blue(data)[0]["observation/image"][0]
        assert (swapped == data[0]["observation/image"][0][..., ::-1]).all()
        ```
    """
    colour = Schema(dataset.schema.with_role(Role.CAMERA))
    fields = find_images(colour, cameras, "--swap-red-blue")
    rules = [Rule(replace(field, video=False), (field.name,), _swapped) for field in fields]
    names = [field.name for field in fields]
    edit = edit_record("swap_red_blue", f"Swapped red and blue in {some_of(names)}", cameras=names)
    return recorded(derive(dataset, rules), edit)


def _swapped(field: Field, column: Column) -> Column:
    return RelabelledColumn(field, SwappedColumn(column))


def resize(
    dataset: Dataset, size: Sequence[int], fit: str = "stretch", cameras: Names = "all"
) -> Dataset:
    """Resize images: colour with an antialiased filter, and depth and masks by nearest value.

    Args:
        dataset: The dataset to edit.
        size: The height and the width.
        fit: `"stretch"`, `"crop"` to keep the middle, or `"pad"` to add bars of zeros.
        cameras: The cameras' names, or `"all"`, which takes in depth images and masks too.

    Returns:
        The dataset with the changed images.

    Raises:
        UsageError: If a name is not a camera's, or the size or the fit is invalid.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        small = edit.resize(data, (48, 64), fit="pad")
        assert small[0]["observation/image"][0].shape == (48, 64, 3)
        ```
    """
    check_choice("fit", fit)
    height, width = map(operator.index, size)
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise UsageError(
            f"--resize cannot be {height}x{width}. Give height x width, such as 224x224, with at "
            f"most {MAX_PIXELS:,} pixels."
        )
    rules = []
    for source in find_images(dataset.schema, cameras, "--resize"):
        if source.shape[:2] == (height, width):
            continue
        colour = source.role is Role.CAMERA and source.dtype == np.uint8
        change = Resize(height, width, fit, nearest=not colour)
        field = replace(
            source,
            shape=(height, width, *source.shape[2:]),
            # Depth and masks stay lossless files. A camera's new form is the writer's choice.
            encoded=source.encoded and not colour and fits_lossless_file(source),
            video=source.video and change.takes_frames,
        )
        rules.append(Rule(field, (source.name,), partial(ResizedColumn, resize=change)))
    if not rules:
        return dataset
    names = [rule.field.name for rule in rules]
    summary = f"Resized {some_of(names)} to {height}x{width} ({fit})"
    edit = edit_record("resize", summary, size=[height, width], fit=fit, cameras=names)
    return recorded(derive(dataset, rules), edit, calibration_notes(dataset.schema))


def calibration_notes(schema: Schema) -> list[Note]:
    """Warn of the fields that may hold pixel coordinates, which no edit can follow."""
    names = [name for name in schema if "intrinsic" in name.lower() or name.endswith(EVENTS)]
    text = f"{', '.join(names)} still describes the images as they were recorded"
    return [Note("warning", text)] if names else []
