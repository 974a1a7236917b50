"""Which LeRobot feature each source field becomes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import holds_exactly
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.names import ACTION, ANNOTATION, STATE, Namer
from demoreel.model.dataset import Dataset
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema, can_join

FLOAT32: np.dtype[Any] = np.dtype(np.float32)
VECTOR_KEYS = {Role.STATE: STATE, Role.ACTION: ACTION}
_MOST_DIMENSIONS = 5

# What Pillow, and so lerobot, reads back exactly. It would scale 8-bit depth to 0-1.
_DEPTH_DTYPES = {
    "uint8": "uint16",
    "uint16": "uint16",
    "int8": "int32",
    "int16": "int32",
    "int32": "int32",
    "float16": "float32",
    "float32": "float32",
}


class Kind(Enum):
    NUMBERS = "numbers"
    TEXT = "text"
    LANGUAGE = "language"
    """JSON text, written as LeRobot's structs."""
    ANNOTATION = "annotation"
    """Text, written as a task's number for GR00T."""
    VIDEO = "video"
    IMAGE = "image"
    DEPTH = "depth"


TEXT_KINDS = (Kind.TEXT, Kind.LANGUAGE, Kind.ANNOTATION)


@dataclass(frozen=True)
class Feature:
    """An entry of info.json. Only numbers can have several parts, flattened and joined."""

    key: str
    kind: Kind
    parts: tuple[Field, ...]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def field(self) -> Field:
        return self.parts[0]

    @property
    def is_picture(self) -> bool:
        return self.kind in (Kind.VIDEO, Kind.IMAGE, Kind.DEPTH)

    @property
    def has_statistics(self) -> bool:
        return self.kind not in TEXT_KINDS


@dataclass(frozen=True)
class Layout:
    features: tuple[Feature, ...]
    task: Field | None
    beside: tuple[Field, ...]
    """What LeRobot cannot hold. It goes in the sidecar's step tables."""
    naming: str
    source_info: Mapping[str, Any]
    """What a LeRobot source's info.json has for the output's."""

    @property
    def pictures(self) -> list[Feature]:
        """The columns of the pixel spool."""
        return [feature for feature in self.features if feature.is_picture]

    def of_kind(self, *kinds: Kind) -> list[Feature]:
        return [feature for feature in self.features if feature.kind in kinds]

    @property
    def texts(self) -> list[Field]:
        """The fields written as Arrow strings, which cannot take bytes that are not UTF-8."""
        columns = [feature.field for feature in self.of_kind(*TEXT_KINDS)]
        return list(dict.fromkeys([*columns, self.task] if self.task else columns))


def plan_layout(dataset: Dataset, options: WriteOptions, is_v3: bool) -> Layout:
    schema = dataset.schema
    naming = "native" if options.native and options.names != "openx" else options.names
    info = dataset.attrs.get("info", {}) if naming == "native" else {}
    # A field that is kept beside the data is read back under its own name.
    namer = Namer(naming, is_v3, [f.name for f in schema.values() if why_not_held(f)])
    features = [
        Feature(namer.claim(key), Kind.NUMBERS, parts, dtype, (sum(part.size for part in parts),))
        for key, parts, dtype in _conventional(schema, naming)
    ]
    # A part that the joined dtype would round is written again as it is.
    exact = {part.name for f in features for part in f.parts if holds_exactly(f.dtype, part.dtype)}
    rounded = {part.name for feature in features for part in feature.parts} - exact
    task = next(iter(schema.with_role(Role.INSTRUCTION)), None)
    if naming in ("source", "native"):
        exact = {f.field.name for f in features if f.key == f.field.name} & exact
        rounded = set()
    if task and naming != "source":
        exact.add(task.name)

    beside = []
    for field in schema.values():
        if field.name in exact:
            continue
        if why_not_held(field):
            beside.append(field)
            continue
        declared = _declared(info, field, schema)
        was_image = declared == "image" or (naming == "native" and field.encoded and not declared)
        kind, dtype, shape = _stored_as(field, options.images or (was_image and not options.codec))
        if kind is Kind.TEXT and declared == "language" and is_v3:
            kind = Kind.LANGUAGE
        elif kind is Kind.TEXT and naming == "native" and _is_annotation(field, dataset):
            kind = Kind.ANNOTATION
        if field.name in rounded:
            key = namer.extra_name(field)
        else:
            key = namer.own_name(field, is_picture=kind not in (Kind.NUMBERS, *TEXT_KINDS))
        features.append(Feature(key, kind, (field,), dtype, shape))
    features.sort(key=lambda feature: feature.kind is not Kind.VIDEO)
    carried = {key: info[key] for key in ("tools",) if is_v3 and key in info}
    return Layout(tuple(features), task, tuple(beside), naming, carried)


def _declared(info: Mapping[str, Any], field: Field, schema: Schema) -> str:
    """The source's dtype. A camera that it does not list may be one of its videos, renamed."""
    dtypes = {key: entry.get("dtype", "") for key, entry in info.get("features", {}).items()}
    gone = {dtype for key, dtype in dtypes.items() if key not in schema}
    was_video = field.role is Role.CAMERA and "video" in gone and "image" not in gone
    return str(dtypes.get(field.name, "video" if was_video else ""))


def _is_annotation(field: Field, dataset: Dataset) -> bool:
    return field.name.startswith(ANNOTATION) and paths.MODALITY in dataset.side_files


def why_not_held(field: Field) -> str | None:
    if field.varies:
        return "its shape varies"
    if field.optional:
        return "episodes may lack it"
    if field.is_text:
        return None if field.shape in ((), (1,)) else "it has several strings a step"
    if field.dtype == np.uint64:
        return "lerobot cannot make a tensor of uint64"
    if field.size == 0 or len(field.shape) > _MOST_DIMENSIONS:
        return "LeRobot has no column of that shape"
    if field.encoded and not _is_picture(field):
        return "LeRobot has no image of that kind"
    return None


def joins_vector(schema: Schema, role: Role, naming: str) -> bool:
    """The other namings keep fields apart, unless the user asked for the vector."""
    vector = schema.vectors.get(role)
    usual = naming == "standard" or (naming == "openx" and role is Role.ACTION)
    if vector is None or (naming == "native" and vector.parts == (VECTOR_KEYS[role],)):
        return False
    return usual or vector.chosen_by_user


def _conventional(
    schema: Schema, naming: str
) -> list[tuple[str, tuple[Field, ...], np.dtype[Any]]]:
    """The features that trainers look for by name."""
    found = [
        (key, tuple(schema[name] for name in schema.vectors[role].parts), FLOAT32)
        for role, key in VECTOR_KEYS.items()
        if joins_vector(schema, role, naming)
    ]
    if naming not in ("source", "native"):
        signals = (("next.reward", Role.REWARD, FLOAT32), ("next.done", Role.DONE, np.dtype(bool)))
        for key, role, dtype in signals:
            fields = [field for field in schema.with_role(role) if can_join(field)]
            found += [(key, (field,), dtype) for field in fields[:1]]
    return found


def _is_picture(field: Field) -> bool:
    if field.role is Role.DEPTH:
        return field.dtype.name in _DEPTH_DTYPES
    plain_image = field.encoded and field.dtype == np.uint8 and field.shape[2] in (1, 3)
    return field.role is Role.CAMERA or plain_image


def _stored_as(field: Field, images: bool) -> tuple[Kind, np.dtype[Any], tuple[int, ...]]:
    shape = field.known_shape
    if field.is_text:
        return Kind.TEXT, field.dtype, (1,)
    if not _is_picture(field):
        return Kind.NUMBERS, FLOAT32 if field.dtype == np.float16 else field.dtype, shape or (1,)
    if field.role is Role.DEPTH:
        return Kind.DEPTH, np.dtype(_DEPTH_DTYPES[field.dtype.name]), (*shape[:2], 1)
    return (
        Kind.VIDEO if field.role is Role.CAMERA and not images else Kind.IMAGE,
        field.dtype,
        shape,
    )
