"""Make fields from other fields, and carry final observations and errors along."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.model.column import Array, ArrayColumn, Column, Values
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.schema import Schema, Vector
from demoreel.model.views import RelabelledColumn
from demoreel.model.wrapping import WrappedSource


@dataclass(frozen=True)
class Rule:
    """A rule makes a field's column with `make(field, *inputs)`, in episodes that have them all."""

    field: Field
    inputs: tuple[str, ...]
    make: Callable[..., Column]

    @classmethod
    def by_step(cls, field: Field, inputs: Sequence[str], function: Callable[..., Any]) -> Rule:
        """Make a rule whose function takes a block of steps for each input, and may change it."""
        return cls(field, tuple(inputs), partial(_ComputedColumn, function))

    @classmethod
    def by_episode(cls, field: Field, inputs: Sequence[str], function: Callable[..., Any]) -> Rule:
        """Make a rule whose function takes each input's whole episode, as steps x values."""
        return cls(field, tuple(inputs), partial(whole_column, partial(_on_rows, function)))


def whole_column(function: Callable[..., Any], field: Field, *inputs: Column) -> Column:
    """Return what a function makes of its inputs' whole episode."""
    steps = len(inputs[0])
    values = np.asarray(function(*(column[:] for column in inputs)) if steps else (), field.dtype)
    return ArrayColumn(field, values.reshape(steps, *field.known_shape), inputs[0].place)


def _on_rows(function: Callable[..., Any], *blocks: Array) -> Any:
    return function(*(np.reshape(block, (len(block), -1)) for block in blocks))


class _ComputedColumn(Column):
    def __init__(self, function: Callable[..., Any], field: Field, *inputs: Column) -> None:
        super().__init__(field, len(inputs[0]), inputs[0].place)
        self._function = function
        self._inputs = inputs

    @property
    def step_bytes(self) -> int:
        return max(super().step_bytes, sum(column.step_bytes for column in self._inputs))

    def read_range(self, start: int, stop: int) -> Values:
        return self._compute([column.read_range(start, stop) for column in self._inputs])

    def read(self, steps: Sequence[int] | Array, out: Array | None = None) -> Values:
        wanted = self._positions(steps)
        shape = (*wanted.shape, *self.field.known_shape)
        if self.field.varies or not wanted.size or (out is not None and out.shape != shape):
            return super().read(wanted, out)
        blocks = [column.read(wanted.ravel()) for column in self._inputs]
        values = np.reshape(self._compute(blocks), shape)
        if out is None:
            return values
        out[...] = values
        return out

    def _compute(self, blocks: list[Values]) -> Values:
        values = self._function(*blocks)
        return list(values) if self.field.varies else np.asarray(values, self.field.dtype)


def derive(dataset: Dataset, rules: Sequence[Rule], dropped: Collection[str] = ()) -> Dataset:
    """Add or replace the rules' fields, all at once. The caller records the edit."""
    by_name = {rule.field.name: rule for rule in rules}
    # A field that takes over from a dropped one takes its place in the order too.
    heirs = {rule.inputs[0]: name for name, rule in by_name.items() if rule.inputs[0] in dropped}
    kept = [heirs.get(name) if name in dropped else name for name in dataset.schema]
    order = tuple(name for name in dict.fromkeys([*kept, *by_name]) if name is not None)
    fields = [by_name[name].field if name in by_name else dataset.schema[name] for name in order]
    vectors = {
        role: Vector(parts, vector.chosen_by_user)
        for role, vector in dataset.schema.vectors.items()
        if (parts := tuple(part for part in vector.parts if part in order))
    }
    written = (name for name, rule in by_name.items() if rule.make is not RelabelledColumn)
    return replace(
        dataset.with_written(written),
        source=_DerivedSource(dataset.source, by_name, frozenset(dropped), order),
        schema=Schema(fields, vectors),
    )


def with_vectors(dataset: Dataset, vectors: Mapping[Role, Vector]) -> Dataset:
    return replace(dataset, schema=Schema(dataset.schema.values(), vectors))


@dataclass(frozen=True)
class _DerivedSource(WrappedSource):
    rules: Mapping[str, Rule]
    dropped: frozenset[str]
    order: tuple[str, ...]

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        columns: dict[str, Callable[[], Column]] = {}
        for name in self.order:
            if rule := self.rules.get(name):
                if all(used in episode for used in rule.inputs):
                    columns[name] = partial(_made, rule, episode)
            elif name in episode:
                columns[name] = partial(episode.__getitem__, name)
        return episode.changed(
            columns=columns,
            attrs=partial(self._attrs, episode),
            final=lambda: self._followed(episode.final),
        )

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        found = []
        for damage in self.inner.find_damage(numbers):
            field = damage.place.field
            users = [name for name, rule in self.rules.items() if field in rule.inputs]
            if field is None or not (field in self.dropped or field in self.rules):
                found.append(damage)
            elif users:
                place = damage.place.within(field if field in users else users[0])
                found.append(DamagedDataError(place, damage.problem, damage.remedy, damage.code))
        return found

    def _attrs(self, episode: Episode) -> Mapping[str, Any]:
        """Carry along the attributes that repeat a text field, as an instruction may."""
        texts = {k: v for k, v in episode.attrs.items() if k in episode and isinstance(v, str)}
        others = {name: value for name, value in episode.attrs.items() if name not in texts}
        return others | self._followed(texts) if texts else episode.attrs

    def _followed(self, before: Mapping[str, Any]) -> dict[str, Any]:
        """Apply the rules to one step's values, which are given by field."""
        after = {
            name: value
            for name, value in before.items()
            if name not in self.dropped and name not in self.rules
        }
        for name, rule in self.rules.items():
            if all(used in before for used in rule.inputs):
                steps = [_one_step(used, before[used]) for used in rule.inputs]
                after[name] = rule.make(rule.field, *steps)[0]
        return after


def _made(rule: Rule, episode: Episode) -> Column:
    return rule.make(rule.field, *(episode[name] for name in rule.inputs))


def _one_step(name: str, value: Any) -> Column:
    values = np.array([value], TEXT if isinstance(value, str) else None)
    return ArrayColumn(Field(name, values.dtype, values.shape[1:]), values, Place(field=name))
