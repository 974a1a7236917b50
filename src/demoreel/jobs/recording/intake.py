"""Check frames and whole episodes against the fields before any of them is stored."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.jobs.recording.draft import Draft
from demoreel.jobs.recording.fields import TASK
from demoreel.jobs.recording.setup import Setup
from demoreel.jobs.recording.tracks import Form
from demoreel.jobs.recording.values import as_array, conformed, flattened
from demoreel.media.image_column import ImageColumn
from demoreel.media.images import ImageError, describe_image
from demoreel.media.video_column import open_video
from demoreel.model.column import BLOCK_BYTES, Array, Column, block_ranges
from demoreel.model.errors import DamagedDataError, DemoreelError, Place, UsageError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.stored import IMAGE_SUFFIXES, EncodedImages, LazyFiles
from demoreel.model.views import ConstantColumn
from demoreel.model.wording import counted
from demoreel.storage.source_file import SourceFile, unreadable

_VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v")
_ABOUT_FILES = re.compile(r"(path|file|name|url)s?$", re.IGNORECASE)


class Frame:
    """This is the step that `add_frame` was given. A camera's value may be an image's path."""

    def __init__(self, frame: Mapping[str, Any], known: Sequence[Field]) -> None:
        self._values = flattened(frame)
        self._images = {
            name: _open_images(name, [value])
            for name, value in self._values.items()
            if _names_images(name, [value], known)
        }
        self._values |= {name: column[0] for name, column in self._images.items()}
        self.names = list(self._values)

    def first_step(self) -> dict[str, Array]:
        return {name: as_array(name, value) for name, value in self._values.items()}

    def checked(
        self, setup: Setup, task: str | None, earlier: Collection[str]
    ) -> tuple[dict[str, Array], str | None]:
        """Return a copy of each value as a block of one step, and the task.

        `earlier` holds the fields that the episode's earlier steps had.
        """
        values = dict(self._values)
        own_task = _pop_task(setup, values)
        blocks = {}
        for field in _fields_for(setup, values, earlier):
            blocks[field.name] = _one_step(field, values[field.name], setup.may_round)
            if files := _copyable(setup, field, self._images.get(field.name)):
                blocks[field.name] = np.array(files[:], object)
        return blocks, checked_task(task if own_task is None else own_task)


def checked_task(task: Any) -> str | None:
    if task is None:
        return None
    text = as_array("task", task)
    if text.size != 1 or text.dtype.kind != "O":
        raise UsageError("A task must be text, one for a step.")
    return str(text.item())


def checked_final(setup: Setup, final: Mapping[str, Any]) -> dict[str, Any]:
    fields = {field.name: field for field in setup.fields}
    values = flattened(final)
    if unknown := [name for name in values if name not in fields]:
        raise UsageError(f"final has {unknown[0]}, which is not a field: {', '.join(fields)}.")
    return {name: _one_step(fields[name], v, setup.may_round)[0] for name, v in values.items()}


def _one_step(field: Field, value: Any, may_round: bool) -> Array:
    return conformed(field, as_array(field.name, value)[np.newaxis], may_round)


def _pop_task(setup: Setup, values: dict[str, Any]) -> Any:
    if setup.instruction.name in values or TASK.name in setup.forms:
        return values.pop(setup.instruction.name, None)
    return values.pop(TASK.name, None)


def _fields_for(setup: Setup, names: Collection[str], earlier: Collection[str]) -> list[Field]:
    """Return the fields to store. An optional one is in every step of an episode, or in none."""
    fields = [
        field
        for field in setup.fields
        if field.name in setup.forms
        and (not field.optional or field.name in (earlier if earlier else names))
    ]
    wanted = [field.name for field in fields]
    if unknown := [name for name in names if name not in wanted]:
        problem = f"{unknown[0]} is not one of this episode's fields"
    elif missing := [name for name in wanted if name not in names]:
        problem = f"{missing[0]} is missing"
    else:
        return fields
    raise UsageError(f"{problem}. Give exactly: {', '.join(wanted)}.")


class WholeEpisode:
    """This is what `add_episode` was given: time-first values, one text, a video or images."""

    def __init__(self, arrays: Mapping[str, Any], known: Sequence[Field]) -> None:
        cameras = [field.name for field in known if field.role is Role.CAMERA]
        values: dict[str, Any] = {
            name: _open_images(name, value) if _names_images(name, value, known) else value
            for name, value in flattened(arrays).items()
        }
        self._paths = {
            name: Path(value).expanduser().absolute()
            for name, value in values.items()
            if _names_video(value, name in cameras)
        }
        self._videos = {name: _open_adopted(name, path) for name, path in self._paths.items()}
        texts = {n: v for n, v in values.items() if isinstance(v, str) and n not in self._paths}
        self._steps: dict[str, Any] = {
            name: self._videos.get(name, value)
            for name, value in values.items()
            if name not in texts
        }
        self.length = self._common_length()
        for name, text in texts.items():
            self._steps[name] = ConstantColumn(TASK, text, self.length, Place())
        self.names = list(self._steps)

    def first_step(self) -> dict[str, Array]:
        return {name: as_array(name, values[0]) for name, values in self._steps.items()}

    def store(self, setup: Setup, draft: Draft, task: str | None) -> None:
        """Store the steps. `task` is for those with none, or replaces theirs if all have one."""
        steps = dict(self._steps)
        tasks = _pop_task(setup, steps)
        if task is not None and tasks is not None and all(text is not None for text in tasks):
            tasks = None
        fields = _fields_for(setup, steps, ())
        for field in fields:
            if field.name in self._videos:
                self._check_video(field)
                draft.adopt(field.name, self._paths[field.name])
        fields = [field for field in fields if field.name not in self._videos]
        copied = {f.name: files for f in fields if (files := _copyable(setup, f, steps[f.name]))}
        step_bytes = sum(field.size * field.dtype.itemsize for field in fields)
        one_by_one = any(field.varies for field in fields)
        for start, stop in block_ranges(self.length, BLOCK_BYTES if one_by_one else step_bytes):
            blocks = {
                f.name: conformed(f, as_array(f.name, steps[f.name][start:stop]), setup.may_round)
                for f in fields
            }
            # Files that are copied have been decoded only as a check.
            blocks |= {name: np.array(files[start:stop], object) for name, files in copied.items()}
            texts: Sequence[Any] = [None] * (stop - start) if tasks is None else tasks[start:stop]
            draft.append(blocks, [checked_task(text) for text in texts], stop - start)

    def _common_length(self) -> int:
        lengths = {}
        for name, values in self._steps.items():
            try:
                lengths[name] = len(values)
            except TypeError:
                raise UsageError(
                    f"{name} has no steps. Give an array with time first, or pass it in attrs=."
                ) from None
        first = next((name for name in lengths if name not in self._paths), next(iter(lengths), ""))
        if not lengths.get(first):
            raise UsageError("The episode has no steps. Give arrays with time first.")
        for name, length in lengths.items():
            if length != lengths[first]:
                where = f" in {self._paths[name]}" if name in self._paths else ""
                raise UsageError(
                    f"{name} has {counted(length, 'frame' if where else 'step')}{where}, and "
                    f"{first} has {counted(lengths[first], 'step')}. Trim them to one length."
                )
        return lengths[first]

    def _check_video(self, field: Field) -> None:
        video, path = self._videos[field.name], self._paths[field.name]
        if field.role is not Role.CAMERA:
            raise UsageError(f"{field.name} is not a camera, so it cannot take {path}.")
        if video.field.shape != field.shape:
            raise UsageError(
                f"{path} is {shape_text(video.field.shape)}, and {field.name} is "
                f"{shape_text(field.shape)}. Give a video of that size."
            )


def _copyable(setup: Setup, field: Field, steps: Any) -> Sequence[bytes]:
    """Return a camera's image files if the recording can store them as they are."""
    form, given = setup.forms[field.name], setup.settings
    stored = steps.stored() if isinstance(steps, Column) else None
    if not (form.is_images and isinstance(stored, EncodedImages) and field.role is Role.CAMERA):
        return ()
    if (steps.field.shape, steps.field.dtype) != (field.shape, field.dtype):
        return ()
    if form is not Form.PNG and not setup.appends and (given.quality or given.jpeg_quality):
        return ()
    codecs = ("jpeg", "png") if form is Form.PNG else ("jpeg",)
    return (
        stored.files if stored.can_copy(codecs, form is Form.SWAPPED_JPEG, on_demand=False) else ()
    )


def _names_video(value: Any, is_camera: bool) -> bool:
    if isinstance(value, str):
        return is_camera or value.lower().endswith(_VIDEO_SUFFIXES)
    return isinstance(value, os.PathLike)


def _names_images(name: str, steps: Any, known: Sequence[Field]) -> bool:
    is_list = isinstance(steps, list | tuple) or (isinstance(steps, np.ndarray) and steps.ndim == 1)
    if not (is_list and len(steps) and all(isinstance(s, str | os.PathLike) for s in steps)):
        return False
    if field := next((field for field in known if field.name == name), None):
        return field.role in (Role.CAMERA, Role.DEPTH)
    is_about_files = _ABOUT_FILES.search(name)
    return not is_about_files and all(str(s).lower().endswith(IMAGE_SUFFIXES) for s in steps)


def _open_images(name: str, given: Sequence[Any]) -> Column:
    paths = [Path(path).expanduser() for path in given]

    @lru_cache(maxsize=1)  # The bytes that are checked must be those that are stored.
    def read(step: int) -> bytes:
        try:
            return paths[step].read_bytes()
        except OSError as error:
            raise unreadable(paths[step], error) from error

    try:
        (height, width, channels), dtype = describe_image(read(0))
    except ImageError as error:
        raise DemoreelError(f"{paths[0]}, given for {name}: {error}. Give JPEG or PNG.") from error
    field = Field(name, dtype, (height, width, 3 if dtype == np.uint8 else channels))
    return ImageColumn(field, LazyFiles(len(paths), read), Place(paths[0].parent, field=name))


def _open_adopted(name: str, path: Path) -> Column:
    file = SourceFile.find(path) if path.is_file() else None
    if file is None:
        raise DemoreelError(f"{path}, given for {name}, is not a file. Check the path.")
    try:
        video = open_video(file, name, Place(path, field=name))
        if len(video):
            # A file that was cut short may still have its index.
            video.read([0, len(video) - 1])
    except DamagedDataError as damage:
        raise DamagedDataError(damage.place, damage.problem, "Give a valid mp4 file.") from damage
    return video
