"""What a column holds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

TEXT: np.dtype[Any] = np.dtype(object)
"""The dtype of text. Values are `str`; bytes that are not UTF-8 survive as surrogate escapes."""

Shape = tuple[int | None, ...]


class Role(str, Enum):
    """What a field is for. Writers choose their format's usual names by it."""

    CAMERA = "camera"
    DEPTH = "depth"
    STATE = "state"
    ACTION = "action"
    REWARD = "reward"
    DONE = "done"
    INSTRUCTION = "instruction"
    OTHER = "other"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Field:
    """One per-step quantity, under the source's own name. What is unknown is None."""

    name: str
    dtype: np.dtype[Any]
    shape: Shape
    """Of one step. None marks a size that varies; such columns read as lists."""
    role: Role = Role.OTHER
    dimension_names: tuple[str, ...] | None = None
    description: str | None = None
    unit: str | None = None
    frame: str | None = None
    delta: bool | None = None
    optional: bool = False
    """Whether an episode may lack this field."""
    encoded: bool = False
    """Whether each step is stored as an image file."""
    video: bool = False
    """Whether the steps are stored as frames of a video."""

    @property
    def is_text(self) -> bool:
        return self.dtype == TEXT

    @property
    def dtype_name(self) -> str:
        return "string" if self.is_text else self.dtype.name

    @property
    def varies(self) -> bool:
        return None in self.shape

    @property
    def known_shape(self) -> tuple[int, ...]:
        """The sizes that do not vary: the whole shape, unless `varies`."""
        return tuple(size for size in self.shape if size is not None)

    @property
    def size(self) -> int:
        """Values in one step, counting a size that varies as 1."""
        return math.prod(self.known_shape)

    def to_json(self) -> dict[str, Any]:
        """All but the name, leaving out what is unknown."""
        described = {
            "dtype": self.dtype_name,
            "shape": list(self.shape),
            "role": self.role.value,
            "dimension_names": list(self.dimension_names) if self.dimension_names else None,
            "description": self.description,
            "unit": self.unit,
            "frame": self.frame,
            "delta": self.delta,
            "optional": self.optional or None,
        }
        return {key: value for key, value in described.items() if value is not None}

    @classmethod
    def from_json(cls, name: str, described: Mapping[str, Any]) -> Field:
        names = described.get("dimension_names")
        dtype = TEXT if described["dtype"] == "string" else np.dtype(str(described["dtype"]))
        if dtype.kind not in "biufO":
            raise ValueError(f"{name} has the unsupported dtype {dtype}")
        return cls(
            name,
            dtype,
            tuple(None if size is None else int(size) for size in described["shape"]),
            Role(described["role"]),
            tuple(map(str, names)) if names else None,
            description=described.get("description"),
            unit=described.get("unit"),
            frame=described.get("frame"),
            delta=described.get("delta"),
            optional=bool(described.get("optional")),
        )


def shape_text(shape: Shape) -> str:
    """`480x640x3`, with `?` for a size that varies."""
    return "x".join("?" if size is None else str(size) for size in shape) or "scalar"


def text_from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def bytes_from_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
