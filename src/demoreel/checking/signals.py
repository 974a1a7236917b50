"""Join an episode's small numeric fields into one matrix, so that each test runs once."""

from __future__ import annotations

import numpy as np

from demoreel.edit.naming import holds_numbers, last_level
from demoreel.model.column import Array
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema

MAX_FIELD_VALUES = 128
MAX_VALUES = 512
_CLOCKS = ("timestamp", "timestamps", "time")


class Signals:
    """This class records which columns of the matrix belong to each field."""

    def __init__(self, schema: Schema) -> None:
        self.spans: dict[str, slice] = {}
        self.labels: list[tuple[str, str]] = []
        """Each column has its field's name and its own."""
        parts = {r: schema.parts(r) or schema.with_role(r) for r in (Role.ACTION, Role.STATE)}
        self.trained = {field.name for fields in parts.values() for field in fields}
        for field in sorted(schema.values(), key=lambda field: field.name not in self.trained):
            if holds_numbers(field) and 0 < field.size <= min(
                MAX_FIELD_VALUES, MAX_VALUES - self.width
            ):
                self.spans[field.name] = slice(self.width, self.width + field.size)
                names = field.dimension_names or ()
                shown = names if len(names) == field.size else map(str, range(field.size))
                self.labels += [(field.name, name) for name in shown]
        self.action, self.state = (self._columns(fields) for fields in parts.values())
        self.motion = np.union1d(self.action, self.state)
        self.clocks = [
            name
            for name in self.spans
            if last_level(schema[name]) in _CLOCKS and schema[name].size == 1
        ]

    @property
    def width(self) -> int:
        return len(self.labels)

    def _columns(self, fields: list[Field]) -> Array:
        spans = [self.spans[field.name] for field in fields if field.name in self.spans]
        return np.array([i for span in spans for i in range(span.start, span.stop)], np.intp)
