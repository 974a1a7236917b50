"""Decide which LeRobot feature each source field becomes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import Output, OutputPlan, UniqueNames, safe_level, why_irregular
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.names import (
    ACTION,
    ANNOTATION,
    STATE,
    TASK,
    feature_name,
    reserved_names,
)
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.label_columns import language_fields
from demoreel.model.schema import Schema, can_join

FLOAT32: np.dtype[Any] = np.dtype(np.float32)
VECTOR_KEYS = {Role.STATE: STATE, Role.ACTION: ACTION}
_SIGNALS = (("next.reward", Role.REWARD, np.float32), ("next.done", Role.DONE, np.bool_))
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
    """JSON text is written as LeRobot's structs."""
    ANNOTATION = "annotation"
    """Text is written as a task's number, for GR00T."""
    VIDEO = "video"
    IMAGE = "image"
    DEPTH = "depth"


TEXT_KINDS = (Kind.TEXT, Kind.LANGUAGE, Kind.ANNOTATION)


@dataclass(frozen=True)
class Feature:
    """A feature is an entry of info.json. Only numbers can have several parts, which are joined."""

    key: str
    kind: Kind
    parts: tuple[Field, ...]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def field(self) -> Field:
        return self.parts[0]

    @cached_property
    def joined(self) -> Field:
        """Return the field that the parts make together."""
        return Field(self.key, self.dtype, self.shape)

    @property
    def is_image(self) -> bool:
        return self.kind in (Kind.VIDEO, Kind.IMAGE, Kind.DEPTH)

    @property
    def is_depth(self) -> bool:
        return self.is_image and self.field.role is Role.DEPTH

    @property
    def has_statistics(self) -> bool:
        return self.kind not in TEXT_KINDS


@dataclass(frozen=True)
class LeRobotLayout:
    features: tuple[Feature, ...]
    task: Field | None
    plan: OutputPlan
    naming: str
    source_info: Mapping[str, Any]
    """These entries of a LeRobot source's info.json carry over to the output's."""

    @cached_property
    def image_features(self) -> list[Feature]:
        """Return the columns of the pixel file."""
        return [feature for feature in self.features if feature.is_image]

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(feature.key for feature in self.features)

    @cached_property
    def camera_keys(self) -> dict[str, str]:
        """Return the key of each image field's feature."""
        return {feature.field.name: feature.key for feature in self.image_features}

    def of_kind(self, *kinds: Kind) -> list[Feature]:
        return [feature for feature in self.features if feature.kind in kinds]

    @cached_property
    def texts(self) -> list[Field]:
        """Return the fields written as Arrow strings, which can hold only UTF-8."""
        columns = [feature.field for feature in self.of_kind(*TEXT_KINDS)]
        return list(dict.fromkeys([*columns, self.task] if self.task else columns))


def required_fps(dataset: Dataset) -> float:
    if dataset.fps is None:
        raise UsageError(
            f"{dataset.path}: LeRobot needs a frame rate, and that of {dataset.name} is "
            "neither in its files nor known. Give it with --fps N."
        )
    return dataset.fps


def plan_layout(dataset: Dataset, options: WriteOptions, is_v3: bool) -> LeRobotLayout:
    naming = "native" if options.native and options.names != "openx" else options.names
    info = dataset.attrs.get("info", {}) if naming == "native" else {}
    task = next(iter(dataset.schema.with_role(Role.INSTRUCTION)), None)
    plan = _start_plan(dataset, naming, is_v3)
    features = [
        Feature(
            output.name, Kind.NUMBERS, output.parts, output.field.dtype, output.field.known_shape
        )
        for output in plan
    ]
    if task:
        plan.add(Output.renamed(TASK, task), claim=False)
    usual = len(plan.outputs)
    language = language_fields(dataset.schema) if is_v3 else {}
    for key, name in language.items():
        plan.add(Output.renamed(key, dataset.schema[name]), claim=False)
        plan.names.claim(key)

    def suffices(output: Output, part: Field) -> bool:
        if output.name == TASK:
            return naming != "source"
        renames = naming in ("standard", "openx") or output.name in language
        return renames or output.name == part.name == output.parts[0].name

    plan.add_rest(
        lambda field: safe_level(feature_name(plan, field, naming, _is_image(field), is_v3)),
        suffices,
    )
    declared_dtypes = _declared_dtypes(info, dataset.schema)
    for output in list(plan)[usual:]:
        (field,) = output.parts
        declared = declared_dtypes[field.name]
        was_image = declared == "image" or (naming == "native" and field.encoded and not declared)
        kind, dtype, shape = _stored_as(field, options.images or (was_image and not options.codec))
        if output.name in language or (kind is Kind.TEXT and declared == "language" and is_v3):
            kind = Kind.LANGUAGE
        elif kind is Kind.TEXT and naming == "native" and _is_annotation(field, dataset):
            kind = Kind.ANNOTATION
        features.append(Feature(output.name, kind, (field,), dtype, shape))
    features.sort(key=lambda feature: feature.kind is not Kind.VIDEO)
    carried = {key: info[key] for key in ("tools",) if is_v3 and key in info}
    return LeRobotLayout(tuple(features), task, plan, naming, carried)


def _start_plan(dataset: Dataset, naming: str, is_v3: bool) -> OutputPlan:
    """Begin with the features that trainers look for by name."""
    schema = dataset.schema
    # Only a video's name is a folder's, so only there can case fail to tell two apart.
    cameras = [field.name.casefold() for field in schema.with_role(Role.CAMERA)]
    keep_case = naming == "native" and len(set(cameras)) == len(cameras)
    names = UniqueNames(reserved_names(naming, is_v3), keep_case)
    plan = OutputPlan(dataset, "LeRobot", _why_not_held, names)
    for role, key in VECTOR_KEYS.items():
        if naming != "native" or [part.name for part in schema.parts(role)] != [key]:
            usual = naming == "standard" or (naming == "openx" and role is Role.ACTION)
            plan.add_vector(role, key, usual=usual)
    if naming in ("standard", "openx"):
        for key, role, dtype in _SIGNALS:
            for field in [field for field in schema.with_role(role) if can_join(field)][:1]:
                plan.add(Output.joined(key, [field], dtype))
    return plan


def _declared_dtypes(info: Mapping[str, Any], schema: Schema) -> dict[str, str]:
    """Return the source's dtypes. A camera that it does not list may be a video, renamed."""
    dtypes = {key: entry.get("dtype", "") for key, entry in info.get("features", {}).items()}
    gone = {dtype for key, dtype in dtypes.items() if key not in schema}
    renamed = "video" if "video" in gone and "image" not in gone else ""
    return {
        name: str(dtypes.get(name, renamed if field.role is Role.CAMERA else ""))
        for name, field in schema.items()
    }


def _is_annotation(field: Field, dataset: Dataset) -> bool:
    return field.name.startswith(ANNOTATION) and paths.MODALITY in dataset.side_files


def _why_not_held(field: Field) -> str | None:
    if reason := why_irregular(field):
        return reason
    if field.is_text:
        return None if field.shape in ((), (1,)) else "it has several strings a step"
    if field.dtype == np.uint64:
        return "lerobot cannot make a tensor of uint64"
    if len(field.shape) > _MOST_DIMENSIONS:
        return "LeRobot has no column of that shape"
    if field.encoded and not _is_image(field):
        return "LeRobot has no image of that kind"
    return None


def _is_image(field: Field) -> bool:
    if field.role is Role.DEPTH:
        return field.dtype.name in _DEPTH_DTYPES
    plain_image = field.encoded and field.dtype == np.uint8 and field.shape[2] in (1, 3)
    return field.role is Role.CAMERA or plain_image


def _stored_as(field: Field, images: bool) -> tuple[Kind, np.dtype[Any], tuple[int, ...]]:
    shape = field.known_shape
    if field.is_text:
        return Kind.TEXT, field.dtype, (1,)
    if not _is_image(field):
        return Kind.NUMBERS, FLOAT32 if field.dtype == np.float16 else field.dtype, shape or (1,)
    if field.role is Role.DEPTH:
        return Kind.DEPTH, np.dtype(_DEPTH_DTYPES[field.dtype.name]), (*shape[:2], 1)
    return (
        Kind.VIDEO if field.role is Role.CAMERA and not images else Kind.IMAGE,
        field.dtype,
        shape,
    )
