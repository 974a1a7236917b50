"""Turn info.json's features into fields. Where the files plainly disagree, they are believed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.contract.roles import (
    guess_role,
    with_evident_vectors,
    with_guessed_roles,
)
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.clock import is_regular
from demoreel.formats.lerobot.names import ACTION, ANNOTATION, INDEX_COLUMNS, STATE, TASK
from demoreel.formats.lerobot.reading.catalog import Catalog
from demoreel.formats.lerobot.reading.images import image_files
from demoreel.formats.lerobot.reading.info import CORRECT, NONSTANDARD
from demoreel.formats.lerobot.reading.table import TableRows
from demoreel.formats.lerobot.reading.tasks import find_tasks
from demoreel.formats.lerobot.reading.videos import orientation_of, rotation_note
from demoreel.media.images import ImageError, describe_image
from demoreel.media.mp4 import VideoError
from demoreel.media.video_index import index_video
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, DemoreelError
from demoreel.model.field import MAX_BLOCK_BYTES, NUMBER_TYPES, TEXT, Field, Role, shape_text
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.model.wording import reason_in

_EPISODES_TRIED = 8
_BYTES_TRIED = 1 << 16
_DEPTH_CODES = 4096
_DEPTH_DEFAULTS = {"video.depth_min": 0.01, "video.depth_max": 10.0, "video.shift": 3.5}
_USUAL_NAMES = {Role.ACTION: (ACTION, "actions"), Role.STATE: (STATE, "state")}
_CHANNELS = ("channel", "channels", "c", "rgb")


def feature_info(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    info = entry.get("info") or entry.get("video_info")
    return info if isinstance(info, Mapping) else {}


def depth_values(info: Mapping[str, Any]) -> tuple[Array, str | None]:
    """Return the value of each 12-bit code of a depth video, all distinct, and their unit.

    Without any of the quantiser's parameters, the values are the codes.
    """
    if not any(key in info for key in (*_DEPTH_DEFAULTS, "video.use_log")):
        return np.arange(_DEPTH_CODES, dtype=np.uint16), None
    near, far, shift = (float(info.get(key, default)) for key, default in _DEPTH_DEFAULTS.items())
    if not info.get("video.use_log", True):
        metres = np.linspace(near, far, _DEPTH_CODES)
    elif near + shift > 0 and far + shift > 0:
        metres = np.geomspace(near + shift, far + shift, _DEPTH_CODES) - shift
    else:
        raise ValueError("the depth quantiser's shift is too small")
    millimetres = np.rint(metres * 1000)
    fits = (np.diff(millimetres) > 0).all() and 0 <= millimetres[0] <= millimetres[-1] < 1 << 16
    if fits and info.get("depth_unit") != "m":
        return millimetres.astype(np.uint16), "mm"
    return metres.astype(np.float32), "m"


class SchemaReader:
    """This looks at the first episode that can be read, and at each camera's first video."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._info = catalog.info
        self._rows = next(self._valid_episodes(), None)
        self.notes: list[Note] = []
        self.as_json: set[str] = set()
        """These columns hold neither arrays of numbers nor text."""

    def read(self) -> Schema:
        fields = []
        for name, entry in self._info.features.items():
            try:
                fields += [] if name in (*INDEX_COLUMNS, TASK) else self._declared(name, entry)
            except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
                fields += self._misdeclared(name, entry, reason_in(error))
        tasks, notes = find_tasks(self._catalog, self._rows)
        fields += [*self._undeclared(), *self._clock(), *tasks]
        self.notes += notes
        guessed = with_guessed_roles(fields)
        # `with_cameras` sees to images that are stored as numbers.
        schema = Schema(
            new if new.role not in (Role.CAMERA, Role.DEPTH) else old
            for old, new in zip(fields, guessed, strict=True)
        )
        schema, notes = with_evident_vectors(schema.values(), _USUAL_NAMES)
        self.notes += notes
        return schema

    def _valid_episodes(self) -> Iterator[TableRows]:
        for number in self._catalog.numbers[:_EPISODES_TRIED]:
            with suppress(DamagedDataError):
                if (rows := self._catalog.rows(number)).length:
                    yield rows

    def _warn(self, text: str, topic: str | None = None) -> None:
        self.notes.append(Note("warning", text, topic))

    def _declared(self, name: str, entry: Mapping[str, Any]) -> list[Field]:
        kind = entry["dtype"]
        shape = tuple(map(int, entry["shape"] or ()))
        if min(shape, default=1) < 0:
            raise ValueError("its shape is negative")
        if math.prod(shape) > MAX_BLOCK_BYTES:
            raise DemoreelError(
                f"{self._info.root / paths.INFO} gives {name} a shape past {MAX_BLOCK_BYTES:,} "
                f"values. {CORRECT}"
            )
        if kind == "video":
            return self._video(_image_field(name, entry, shape), feature_info(entry))
        if kind == "image":
            field = self._image(_image_field(name, entry, shape))
        elif kind == "language" or self._is_annotation(name, kind):
            field = Field(name, TEXT, () if shape in ((), (1,)) else shape)
        elif kind == "string":
            field = self._believed(Field(name, TEXT, () if shape in ((), (1,)) else shape))
        elif kind in NUMBER_TYPES:
            is_scalar = shape == (1,) and not _is_usual(name)
            names = _dimension_names(entry.get("names"), shape)
            field = Field(name, np.dtype(kind), () if is_scalar else shape, dimension_names=names)
            field = self._believed(field)
        else:
            raise ValueError(f"{kind} is not one of LeRobot's dtypes")
        if self._rows and name not in self._rows and name not in self._catalog.found.image_folders:
            self._warn(
                f"{name} is declared, but {self._rows.place.file} lacks it", "feature-mismatch"
            )
            field = replace(field, optional=True)
        return [field]

    def _misdeclared(self, name: str, entry: Mapping[str, Any], reason: str) -> list[Field]:
        """Go by the files alone, where the description is of no use."""
        text, unsized = f"{name} is described in a way that cannot be read ({reason})", (0, 0, 3)
        if entry["dtype"] == "video":
            self._warn(f"{text}, so its video decides", NONSTANDARD)
            camera = Field(name, np.dtype(np.uint8), unsized, Role.CAMERA)
            return self._video(camera, {}, is_declared=False)
        if (field := self._stored(name)) is not None:
            names = _dimension_names(entry.get("names"), field.known_shape)
            self._warn(f"{text}, and is read as {self._wording(field)}", NONSTANDARD)
            return [replace(field, dimension_names=names)]
        if self._rows is None:
            raise DemoreelError(f"{self._info.root / paths.INFO}: {text}. {CORRECT}")
        self._warn(f"{text}, and is left out, since the tables do not hold it", NONSTANDARD)
        return []

    def _is_annotation(self, name: str, kind: str) -> bool:
        """Tell whether this is one of GR00T's columns of task numbers, which read as text."""
        numbered = name.startswith(ANNOTATION) and kind.startswith("int")
        return numbered and (self._info.root / paths.MODALITY).is_file()

    def _believed(self, declared: Field) -> Field:
        stored = self._stored(declared.name)
        if stored is None:
            return declared
        field = declared
        if stored.encoded or stored.is_text != declared.is_text or declared.name in self.as_json:
            field = stored
        if stored.size != declared.size or stored.varies:
            field = replace(field, shape=stored.shape, dimension_names=None)
        if not np.can_cast(stored.dtype, field.dtype):
            field = replace(field, dtype=stored.dtype)
        self._compare(declared, field)
        return field

    def _stored(self, name: str) -> Field | None:
        """Describe a column as its first rows have it."""
        if self._rows is None or name not in self._rows:
            return None
        try:
            first = self._rows.run.read(name, 0, 1)
            count = min(self._rows.run.count, _BYTES_TRIED // max(1, first.nbytes) + 1)
            array = self._rows.run.read(name, 0, count)
        except DamagedDataError:
            return None
        if "binary" in str(array.type) and (found := self._first_image(name)):
            image = Field(name, found[1], found[0], encoded=True)
            return replace(image, role=guess_role(image))
        # A gap in the action or the state is corruption, and no reason to read it as text.
        field = _plain_field(name, first if _is_usual(name) else array)
        if field is None and not (_is_usual(name) and first.null_count):
            self.as_json.add(name)
            return Field(name, TEXT, ())
        return field

    def _first_image(self, name: str) -> tuple[tuple[int, int, int], np.dtype[Any]] | None:
        with suppress(DamagedDataError, ImageError):
            if self._rows is not None:
                return describe_image(image_files(self._catalog, self._rows, name)[0])
        return None

    def _image(self, declared: Field) -> Field:
        field = replace(declared, encoded=True)
        if found := self._first_image(field.name):
            shape, dtype = found
            if dtype != np.uint8:
                field = replace(field, dtype=dtype, role=Role.DEPTH)
            channels = 1 if field.role is Role.DEPTH else field.shape[2]
            field = replace(field, shape=(*shape[:2], channels))
            self._compare(replace(declared, dtype=field.dtype), field)
        elif (stored := self._stored_numbers(field.name)) is not None:
            self._warn(f"{field.name} is declared as images, and holds numbers", "feature-mismatch")
            is_flat = len(stored.shape) == 1 and stored.size == field.size
            return replace(stored, shape=field.shape) if is_flat else stored
        return field

    def _stored_numbers(self, name: str) -> Field | None:
        with suppress(DamagedDataError):
            if self._rows is not None and name in self._rows:
                field = _plain_field(name, self._rows.run.read(name, 0, 1))
                return None if field is None or field.is_text else field
        return None

    def _video(
        self, declared: Field, info: Mapping[str, Any], is_declared: bool = True
    ) -> list[Field]:
        spans = (self._catalog.video(number, declared.name) for number in self._catalog.numbers)
        files = (self._catalog.video_file(span.name) for span in spans if span)
        file = next(filter(None, files), None)
        is_unplaced = declared.name in self._catalog.found.unplaced
        if file is None and len(self._catalog.numbers) and not is_unplaced:
            self._warn(
                f"{declared.name} is left out: it is declared, but has no video file at all",
                "absent-camera",
            )
            return []
        if declared.role is Role.DEPTH and info.get("video.pix_fmt", "gray12le") == "gray12le":
            values, unit = depth_values(info)
            declared = replace(declared, dtype=values.dtype, unit=unit)
            declared = replace(declared, shape=(*declared.shape[:2], 1))
        else:
            if declared.role is Role.DEPTH:
                self._warn(f"{declared.name} is marked as depth, but its video holds colour")
            declared = replace(declared, role=Role.CAMERA, shape=(*declared.shape[:2], 3))
        field = declared
        with suppress(VideoError):
            if file is not None:
                stream, turn = index_video(file).stream, orientation_of(file)
                size = (stream.height, stream.width)
                if any(turn) and field.role is Role.CAMERA:
                    self.notes.append(rotation_note(field.name))
                    size = size[::-1] if turn.transposed else size
                field = replace(field, shape=(*size, field.shape[2]))
        if is_declared:
            self._compare(declared, field)
        return [replace(field, video=True)]

    def _compare(self, declared: Field, found: Field) -> None:
        if (declared.dtype, declared.shape) != (found.dtype, found.shape):
            said = f"{declared.dtype_name} {shape_text(declared.shape)}"
            stored = self._wording(found)
            self._warn(
                f"{found.name} is declared as {said}, but is stored and read as {stored}",
                self._mismatch(found.name),
            )

    def _mismatch(self, name: str) -> str:
        """Return a note's topic. A change in place would turn records into text."""
        return NONSTANDARD if name in self.as_json else "feature-mismatch"

    def _wording(self, field: Field) -> str:
        plain = f"{field.dtype_name} {shape_text(field.shape)}"
        return "JSON text" if field.name in self.as_json else plain

    def _undeclared(self) -> Iterator[Field]:
        known = {*self._info.features, *INDEX_COLUMNS, TASK}
        for name in self._rows.names if self._rows else ():
            if name not in known and (field := self._stored(name)):
                if self._catalog.declares_columns:
                    text = f"{name} is read from the tables, though {paths.INFO} does not list it"
                    self._warn(text, self._mismatch(name))
                yield field

    def _clock(self) -> list[Field]:
        """Return `timestamp` as a field only if it says more than the step and the fps do."""
        stored = self._stored("timestamp")
        if not stored or stored.is_text or not self._rows:
            return []
        with suppress(DamagedDataError):
            if not is_regular(self._rows.timestamps, self._info.fps):
                self._warn(
                    "timestamp is not frame_index / fps, which lerobot refuses; it is read as a "
                    "field of its own, and rows are paired with frames in order",
                    "irregular-timestamps",
                )
                return [replace(stored, shape=(), unit="s")]
        return []


def _is_usual(name: str) -> bool:
    return any(name in usual for usual in _USUAL_NAMES.values())


def _plain_field(name: str, array: pa.Array) -> Field | None:
    """Describe numbers or text, plain or in lists. Return None for anything else, or for gaps."""
    shape: list[int | None] = []
    while isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        if array.null_count:
            return None
        if isinstance(array, pa.FixedSizeListArray):
            offsets = (array.offset + np.arange(len(array) + 1)) * array.type.list_size
        else:
            offsets = array.offsets.to_numpy()
        sizes = set(np.diff(offsets).tolist())
        shape.append(sizes.pop() if len(sizes) == 1 else None)
        array = array.values[int(offsets[0]) : int(offsets[-1])]
    kind = array.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return Field(name, TEXT, tuple(shape))
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    if not is_number or array.null_count:
        return None
    return Field(name, array[:0].to_numpy(zero_copy_only=False).dtype, tuple(shape))


def _image_field(name: str, entry: Mapping[str, Any], shape: tuple[int, ...]) -> Field:
    info, axes = feature_info(entry), entry.get("names")
    shape = (*shape, 1) if len(shape) == 2 else shape
    if len(shape) != 3:
        raise ValueError("an image needs three dimensions")
    if not info and (entry.get("info") or entry.get("video_info")):
        raise ValueError("its info is not an object")
    named_first = isinstance(axes, list) and axes and str(axes[0]).lower() in _CHANNELS
    if shape[0] <= 4 and (shape[2] > 4 or named_first):
        shape = (*shape[1:], shape[0])
    if info.get("is_depth_map") or info.get("video.is_depth_map"):
        return Field(name, np.dtype(np.uint8), shape, Role.DEPTH, unit=info.get("depth_unit"))
    return Field(name, np.dtype(np.uint8), shape, Role.CAMERA if shape[2] == 3 else Role.OTHER)


def _dimension_names(names: Any, shape: tuple[int, ...]) -> tuple[str, ...] | None:
    """Read names from a list, a list in a list, `{"motors": [...]}` or `{"x": 0, "y": 1}`."""
    if isinstance(names, dict):
        numbered = all(isinstance(place, int) for place in names.values())
        names = sorted(names, key=names.__getitem__) if numbered else list(names.values())
    if not isinstance(names, list):
        return None
    flat = [name for item in names for name in (item if isinstance(item, list) else [item])]
    return tuple(map(str, flat)) if (len(flat),) == shape else None
