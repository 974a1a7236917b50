"""Define how fields lie in a cache's tables. docs/training.md describes the format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.model.field import MAX_BLOCK_BYTES, Field

VERSION = 1


class Coding(str, Enum):
    RAW = "raw"
    LZ4 = "lz4"
    JPEG = "jpeg"
    TEXT = "text"


@dataclass(frozen=True)
class StoredField:
    field: Field
    coding: Coding
    swapped: bool = False
    """This is true if the JPEG files are BGR, as the source's were."""

    @property
    def step_bytes(self) -> int:
        return self.field.size * self.field.dtype.itemsize

    @property
    def value_dtype(self) -> np.dtype[Any]:
        """Arrow packs booleans into bits, which could not be mapped."""
        return np.dtype(np.uint8) if self.field.dtype == bool else self.field.dtype

    @property
    def arrow_type(self) -> pa.DataType:
        if self.coding is Coding.RAW:
            return pa.list_(pa.from_numpy_dtype(self.value_dtype), self.field.size)
        return pa.binary()

    def to_json(self) -> dict[str, Any]:
        return {**self.field.to_json(), "coding": self.coding.value, "swapped": self.swapped}

    @classmethod
    def from_json(cls, name: str, described: Mapping[str, Any]) -> StoredField:
        coding, field = Coding(described["coding"]), Field.from_json(name, described)
        stored = cls(replace(field, encoded=coding is Coding.JPEG), coding, described["swapped"])
        is_colour = field.dtype == np.uint8 and field.shape[2:] == (3,)
        if reason := why_not_storable(field):
            raise ValueError(f"{name}: {reason}")
        if field.is_text != (coding is Coding.TEXT) or (coding is Coding.JPEG and not is_colour):
            raise ValueError(f"{name} cannot be stored as {coding.value}")
        return stored


def why_not_storable(field: Field) -> str | None:
    if field.varies:
        return "its shape varies"
    if min(field.known_shape, default=1) < 1:
        return "it is empty"
    if field.is_text and field.size > 1:
        return "it has several texts a step"
    if field.size * field.dtype.itemsize > MAX_BLOCK_BYTES:
        return f"one step is past the limit of {MAX_BLOCK_BYTES >> 20} MiB"
    return None


def table_name(build: str, index: int) -> str:
    """A rebuilt cache has other names, so a reader of the old one never maps a new file."""
    return f"steps/{build}-{index:05d}.arrow"
