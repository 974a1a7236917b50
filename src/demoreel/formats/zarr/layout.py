"""Plan which array each source field becomes, and how that array is chunked."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.contract.label_text import SUCCESS
from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import (
    Output,
    OutputPlan,
    UniqueNames,
    safe_level,
    sample_columns,
    short_name,
    why_irregular,
)
from demoreel.formats.zarr import blosc
from demoreel.formats.zarr.codecs import IMAGE_CODECS, encode_texts
from demoreel.formats.zarr.detect import ENDS
from demoreel.formats.zarr.metadata import Codec
from demoreel.media.pixel_layout import PixelLayout
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.stored import EncodedImages

QUICK_BLOSC: Codec = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 0, "blocksize": 0}
"""This is diffusion Policy's default."""
SUCCESS_ARRAY = f"meta/{SUCCESS}"
"""This array is written if every episode has that label."""
_CHUNK_BYTES = 1 << 20
_OWN_CHUNK_BYTES = 128 << 10
"""A row of this size, such as a 224 x 224 frame, is a chunk by itself."""
_LARGEST_KEPT_CHUNK = 32 << 20
_TEXT_CHUNK_ROWS = 4096
_VECTOR_KEYS = {Role.ACTION: "action", Role.STATE: "state"}


@dataclass(frozen=True)
class ArrayPlan:
    key: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """This and `dtype` are of one row as it is read, before `pixels` is applied."""
    chunk_rows: int
    codec: Codec = field(default_factory=QUICK_BLOSC.copy)
    pixels: PixelLayout | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.pixels.stored_shape(self.shape) if self.pixels else self.shape

    @property
    def stored_dtype(self) -> np.dtype[Any]:
        return np.dtype(self.pixels.dtype if self.pixels else self.dtype).newbyteorder("<")

    @property
    def row_bytes(self) -> int:
        return max(1, math.prod(self.shape) * self.stored_dtype.itemsize)

    def chunk_key(self, index: int) -> str:
        return f"{self.key}/{index}{'.0' * len(self.shape)}"

    def encode(self, rows: Array) -> bytes:
        """Compress a full chunk's rows with Blosc."""
        if self.dtype == TEXT:
            return blosc.compress(encode_texts(rows.ravel()), self.codec)
        stored = self.pixels.from_pixels(rows) if self.pixels else rows
        return blosc.compress(np.ascontiguousarray(stored, self.stored_dtype), self.codec)

    def describe(self, rows: int) -> dict[str, Any]:
        """Return the content of `.zarray`."""
        is_text = self.dtype == TEXT
        return {
            "zarr_format": 2,
            "shape": [rows, *self.stored_shape],
            "chunks": [self.chunk_rows, *self.stored_shape],
            "dtype": self.stored_dtype.str,
            "compressor": self.codec,
            "filters": [{"id": "vlen-utf8"}] if is_text else None,
            "fill_value": None if is_text else self.stored_dtype.type(0).item(),
            "order": "C",
        }


@dataclass(frozen=True)
class ZarrLayout:
    plan: OutputPlan
    steps: tuple[tuple[Output, ArrayPlan], ...]
    per_episode: tuple[ArrayPlan, ...]
    constants: tuple[tuple[ArrayPlan, Array], ...]
    """These are the source's other arrays in `meta`."""
    groups: Mapping[str, Mapping[str, Any]]
    """Each group has these attributes."""

    @property
    def arrays(self) -> list[ArrayPlan]:
        return [*(plan for _, plan in self.steps), *self.per_episode]


def plan_layout(dataset: Dataset, options: WriteOptions) -> ZarrLayout:
    native = dataset.attrs if options.native else {}
    known = {key: _mapping(entry) for key, entry in _mapping(native.get("arrays")).items()}
    known = {key: entry for key, entry in known.items() if _is_safe(key)}
    plan = _plan_outputs(dataset, options, known)
    steps = [(output, _plan_array(output, known, dataset)) for output in plan]
    per_episode, constants = [], []
    for key, entry in known.items():
        with suppress(LookupError, TypeError, ValueError, OverflowError):
            if key.startswith("meta/") and key != ENDS:
                dtype = np.dtype(entry["dtype"])
                dtype = dtype if dtype.kind in "biuf" else TEXT
                if "values" in entry:
                    values = np.array(entry["values"], dtype)
                    constants += [(whole_array(key, values, entry), values)] if values.size else []
                elif all(size > 0 for size in entry["shape"]):
                    per_episode.append(_chunked(key, dtype, tuple(map(int, entry["shape"])), entry))
    if SUCCESS_ARRAY not in known:
        per_episode.append(_chunked(SUCCESS_ARRAY, np.dtype(bool), (), {}))
    groups = {key: dict(_mapping(found)) for key, found in _mapping(native.get("groups")).items()}
    declared = {"fps": dataset.fps, "robot": dataset.robot}
    groups[""] = groups.get("", {}) | {key: value for key, value in declared.items() if value}
    return ZarrLayout(plan, tuple(steps), tuple(per_episode), tuple(constants), groups)


def whole_array(key: str, values: Array, known: Mapping[str, Any]) -> ArrayPlan:
    rows, attributes = len(np.atleast_1d(values)), _mapping(known.get("attributes"))
    return ArrayPlan(key, values.dtype, values.shape[1:], rows, attributes=attributes)


def _plan_outputs(dataset: Dataset, options: WriteOptions, known: Mapping[str, Any]) -> OutputPlan:
    plan = OutputPlan(dataset, "a replay buffer", why_irregular, UniqueNames(["zarr.json"]))
    for role, key in _VECTOR_KEYS.items():
        plan.add_vector(role, key, usual=not options.keeps_names)

    def name_of(source: Field) -> str:
        name = short_name(source)
        if options.keeps_names:
            is_known = f"data/{source.name}" in known
            name = source.name if is_known else safe_level(source.name.replace("/", "."))
        return f"{name}_exact" if name in plan.names and name in _VECTOR_KEYS.values() else name

    def has_own_name(vector: Output, part: Field) -> bool:
        own_name = part.name if options.keeps_names else short_name(part).removesuffix("s")
        return len(vector.parts) == 1 and own_name == vector.name

    # UMI joins its gripper's width to the pose, along an axis that a scalar lacks.
    plan.add_rest(name_of, has_own_name, () if options.native else list(_VECTOR_KEYS))
    return plan


def _plan_array(
    output: Output, known: Mapping[str, Mapping[str, Any]], dataset: Dataset
) -> ArrayPlan:
    target = output.field
    # The trainers slice every array in `data` and make tensors of it, which text would break.
    in_data = not target.is_text or f"data/{target.name}" in known
    key = f"{'data' if in_data else 'text'}/{target.name}"
    entry = known.get(key, {})
    is_colour = target.dtype == np.uint8 and target.shape[2:] == (3,)
    plan = partial(_chunked, key, target.dtype, target.known_shape, entry)
    if is_colour and (codec := _copyable_codec(output, dataset)):
        return replace(plan(), chunk_rows=1, codec=codec)
    pixels = _mapping(entry.get("pixels"))
    return plan(PixelLayout.from_json(pixels) if is_colour and pixels else None)


def _chunked(
    key: str,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    known: Mapping[str, Any],
    pixels: PixelLayout | None = None,
) -> ArrayPlan:
    """Chunk as the source does if that is Zarr, and otherwise as the trainers would."""
    attributes = _mapping(known.get("attributes"))
    plan = ArrayPlan(key, dtype, shape, 1, pixels=pixels, attributes=attributes)
    rows = 1 if plan.row_bytes >= _OWN_CHUNK_BYTES else _CHUNK_BYTES // plan.row_bytes
    plan = replace(plan, chunk_rows=min(rows, _TEXT_CHUNK_ROWS) if dtype == TEXT else rows)
    with suppress(LookupError, TypeError, ValueError):
        if 0 < int(known["chunks"][0]) * plan.row_bytes <= _LARGEST_KEPT_CHUNK:
            plan = replace(plan, chunk_rows=int(known["chunks"][0]))
        codec = known["codecs"][-1]
        if codec["id"] == "blosc" and blosc.can_compress(codec):
            settings = {key: codec[key] for key in ("cname", "clevel", "shuffle")}
            plan = replace(plan, codec=QUICK_BLOSC | settings)
    return plan


def _copyable_codec(output: Output, dataset: Dataset) -> Codec | None:
    """Return the codec of the source's own frames, such as UMI's JPEG XL, if they are unedited."""
    if output.field.video or output.field.encoded:
        return None
    for column in sample_columns(dataset, output, 4):
        stored = column.stored()
        if isinstance(stored, EncodedImages) and stored.can_copy(IMAGE_CODECS):
            return dict(stored.container_codec or {})
        break
    return None


def _is_safe(key: str) -> bool:
    return all(level == safe_level(level) for level in key.split("/"))


def _mapping(value: Any) -> Mapping[str, Any]:
    """Return the value if it is a mapping. Attributes from a sidecar may hold anything."""
    return value if isinstance(value, Mapping) else {}
