"""Describe what a column holds."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import numpy as np

from demoreel.model.embodiment import Group, groups_within, joined_groups

TEXT: np.dtype[Any] = np.dtype(object)
"""Text has this dtype. Values are `str`; bytes that are not UTF-8 survive as surrogate escapes."""

NUMBER_TYPES = (
    *("bool", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)
MAX_BLOCK_BYTES = 256 << 20
"""No step, chunk or header past this size is decoded or held at once."""

Shape = tuple[int | None, ...]


class Role(str, Enum):
    """A role says what a field is for. Writers choose their format's usual names by it.

    Example:
        ```python
        import demoreel

        schema = demoreel.open("build/demo/lerobot").schema
        print([name for name, field in schema.items() if field.role is demoreel.Role.CAMERA])
        ```
    """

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
    """A field is one quantity that each step has. What is unknown is None.

    Attributes:
        name: The source's own name for it.
        dtype: The NumPy dtype, which is `object` for text.
        shape: The shape of one step. None marks a size that varies; such columns read as lists.
        role: What the field is for.
        dimension_names: A name for each number in a step.
        description: The source's description.
        unit: The unit of the values.
        frame: The coordinate frame of the values.
        delta: True if the values are changes rather than targets.
        optional: True if an episode may lack the field.

    Example:
        ```python
        import numpy as np

        import demoreel

        force = demoreel.Field("force", np.dtype("float32"), (3,), demoreel.Role.STATE, unit="N")
        ```
    """

    name: str
    dtype: np.dtype[Any]
    shape: Shape
    role: Role = Role.OTHER
    dimension_names: tuple[str, ...] | None = None
    description: str | None = None
    unit: str | None = None
    frame: str | None = None
    delta: bool | None = None
    optional: bool = False
    encoded: bool = False
    """This is true if each step is stored as an image file."""
    video: bool = False
    """This is true if the steps are stored as frames of a video."""
    groups: tuple[Group, ...] = field(default=(), compare=False)
    """These say what the dimensions mean, in order, perhaps with gaps. Read them from the schema.
    """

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
        """Return the sizes that do not vary, which are the whole shape unless `varies`."""
        return tuple(size for size in self.shape if size is not None)

    @property
    def size(self) -> int:
        """Return the number of values in one step, counting a size that varies as 1."""
        return math.prod(self.known_shape)

    def with_groups(self, groups: Iterable[Group]) -> Field:
        """Return the field with these groups, and with a `delta` flag that agrees with them."""
        ordered = tuple(sorted(groups, key=lambda group: group.start))
        known = [group for group in ordered if group.mode]
        if not known:
            return replace(self, groups=ordered)
        all_relative = sum(group.size for group in known if group.is_relative) == self.size
        return replace(self, groups=ordered, delta=True if all_relative else None)

    def joining(self, parts: Sequence[Field]) -> Field:
        """Return the field with the groups and dimension names of the parts that it joins.

        Where only some parts have names, the others' dimensions are named after their field.
        """
        names = None
        if any(part.dimension_names for part in parts):
            names = tuple(name for part in parts for name in part.labels)
        groups = joined_groups([(part.groups, part.size) for part in parts])
        return replace(self, groups=groups, dimension_names=names)

    def part_of(self, joined: Field, start: int = 0) -> Field:
        """Return the field with the groups that `joined` has for it, from dimension `start` on."""
        if not joined.groups:
            return replace(self, groups=())
        return self.with_groups(groups_within(joined.groups, start, start + self.size))

    @property
    def labels(self) -> tuple[str, ...]:
        """Return a name for each dimension: its own, or one made from the field's."""
        if self.dimension_names and len(self.dimension_names) == self.size:
            return self.dimension_names
        level = re.split(r"[/.]", self.name)[-1]
        return (level,) if self.size == 1 else tuple(f"{level}_{i}" for i in range(self.size))

    def to_json(self) -> dict[str, Any]:
        """Return all but the name as JSON values, leaving out what is unknown."""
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
            "groups": [group.to_json() for group in self.groups] or None,
        }
        return {key: value for key, value in described.items() if value is not None}

    @classmethod
    def from_json(cls, name: str, described: Mapping[str, Any]) -> Field:
        names = described.get("dimension_names")
        dtype = TEXT if described["dtype"] == "string" else np.dtype(str(described["dtype"]))
        if dtype.kind not in "biufO":
            raise ValueError(f"{name} has the unsupported dtype {dtype}")
        found = cls(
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
            groups=tuple(map(Group.from_json, described.get("groups", ()))),
        )
        if any(group.stop > found.size for group in found.groups):
            raise ValueError(f"{name} has a group past its last dimension")
        return found


def shape_text(shape: Shape) -> str:
    """Return text such as `480x640x3`, with `?` for a size that varies."""
    return "x".join("?" if size is None else str(size) for size in shape) or "scalar"


def text_from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def bytes_from_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
