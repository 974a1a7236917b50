"""Convert a robot's values to a model's, and back. This module needs only NumPy."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.embodiment.conversion import Conversion, same_motion
from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, shape_text
from demoreel.model.schema import Schema
from demoreel.storage.user_files import parse_json, read_text
from demoreel.train.fields import holds_numbers
from demoreel.train.normaliser import Normaliser
from demoreel.train.relative import RelativeChunks

STATE_VERSION = 1


@dataclass(frozen=True)
class ModelKey:
    """This describes how one key of a sample is made from the dataset's fields."""

    key: str
    name: str
    """The offsets were given under this name."""
    parts: tuple[str, ...]
    shape: tuple[int, ...]
    stacked: bool
    own_step: int | None
    """Offset 0 has this position along the time axis."""
    relative: RelativeChunks | None
    normaliser: Normaliser | None
    columns: tuple[int, ...] | None = None
    width: int = 0
    """A mixture puts the vector's dimensions into these columns of a vector of this width."""
    is_state: bool = False

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "relative": self.relative and self.relative.to_json(),
            "normaliser": self.normaliser and self.normaliser.state_dict(),
        }

    @classmethod
    def from_json(cls, described: Mapping[str, Any]) -> ModelKey:
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in described.items()
        }
        key = cls(**values)
        return replace(
            key,
            relative=values["relative"] and RelativeChunks.from_json(values["relative"]),
            normaliser=values["normaliser"] and Normaliser.from_state_dict(values["normaliser"]),
        )


@dataclass(frozen=True)
class _RobotField:
    shape: tuple[int, ...]
    """The robot gives one step in this shape."""
    size: int
    """One step has this size after the conversion."""
    follows_state: bool
    """This is true if converting a step needs the state that the robot has at that step."""

    @classmethod
    def of(cls, field: Field) -> _RobotField:
        pairs = [(group, group.recorded) for group in field.groups if group.recorded]
        size = pairs[0][1].field_size if pairs else field.size
        follows_state = any(
            form.is_relative and not form.chained
            for group, was in pairs
            if not same_motion(group, was.group)
            for form in (group, was.group)
        )
        return cls(field.known_shape if size == field.size else (size,), field.size, follows_state)


class Processor:
    """Convert a robot's observations for a policy, and the policy's actions for the robot.

    It holds all that lay between the recording and the training samples: the dataset's
    conversions, relative chunks, the normaliser and a mixture's columns. Get one from
    `Windows.processor()` or `Mixture.processor(source)`.

    Example:
        ```python
        import demoreel

        data = demoreel.open("build/demo/lerobot")
        windows = demoreel.Windows(data, {"state": 0, "action": range(8)})
        windows.processor().save("processor.json")

        processor = demoreel.Processor.load("processor.json")
        observation = {"state": windows[0]["state"]}
        inputs = processor.to_model(observation)
        outputs = {"action": windows[0]["action"]}  # A policy would make these of the inputs.
        commands = processor.to_robot(outputs, observation)["action"]
        ```
    """

    def __init__(
        self, conversion: Conversion, fields: Mapping[str, _RobotField], keys: Sequence[ModelKey]
    ) -> None:
        self._conversion, self._fields, self._keys = conversion, dict(fields), list(keys)

    @classmethod
    def of(cls, schema: Schema, keys: Sequence[ModelKey]) -> Processor:
        """Return the processor for these keys of a dataset. Images and text pass through it."""
        numbers = (field for field in schema.values() if holds_numbers(field))
        conversion = Conversion.from_recorded(schema)
        needed = {name for key in keys for name in key.parts}
        needed |= {name for key in keys if key.relative for name in key.relative.needs}
        needed |= {other for name in needed for other in conversion.needs(name)}
        fields = {field.name: _RobotField.of(field) for field in numbers if field.name in needed}
        state = {field.name for field in schema.state_fields()} & fields.keys()
        keys = [replace(key, is_state=state.issuperset(key.parts)) for key in keys]
        return cls(conversion, fields, keys)

    def to_model(
        self, values: Mapping[str, Any], states: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Return a robot's values as a training sample holds them, under the sample's keys.

        Args:
            values: Arrays as the robot gives them, under the names of the offsets or of the
                dataset's fields. They may have a batch axis, and then a window's time axis.
            states: As for `to_robot`, if `values` holds an action.

        Raises:
            UsageError: If a value has the wrong size, or a state that is needed is missing.
        """
        given = self._by_field(values)
        result = dict(values)
        for key in self._keys:
            if key.parts[0] not in self._fields:
                name = key.name if key.name in values else key.parts[0]
                if name in values:
                    result[key.key] = result.pop(name)
            elif all(part in given for part in key.parts):
                for name in (key.name, *key.parts):
                    result.pop(name, None)
            elif key.is_state:
                # Under a misspelt name, the state would reach the model unconverted.
                raise UsageError(
                    f"The model takes {key.name}, and the values have only "
                    f"{', '.join(values) or 'nothing'}. Give it under that name."
                )
        for key in self._keys:
            if all(part in given for part in key.parts):
                result[key.key] = self._forward(key, given, states)
        return result

    def to_robot(
        self,
        outputs: Mapping[str, Any],
        observation: Mapping[str, Any] | None = None,
        states: Mapping[str, Any] | None = None,
    ) -> dict[str, Array]:
        """Return a policy's outputs as the robot takes them, in float64.

        Args:
            outputs: Arrays under a sample's keys, such as `{"action": chunk}`.
            observation: The robot's own values from which the policy predicted, as `to_model`
                takes them. Relative actions need it.
            states: The robot's state when the actions are carried out, for one step or for each.
                A chunk needs it where only one of the robot and the model takes offsets.

        Returns:
            Each output under the name of its offsets, and also under those of its fields.

        Raises:
            UsageError: If a value has the wrong size, or a state that is needed is missing.
        """
        keys = [key for key in self._keys if key.key in outputs and key.parts[0] in self._fields]
        if not keys:
            raise UsageError(
                f"The outputs have none of the model's keys. Pass a dict with one of: "
                f"{', '.join(key.key for key in self._keys)}."
            )
        given = self._by_field(observation or {})
        result = {}
        for key in keys:
            parts = self._inverse(key, np.asarray(outputs[key.key], np.float64), given, states)
            for name, values in parts.items():
                result[name] = values.reshape(*values.shape[:-1], *self._fields[name].shape)
            joined = np.concatenate(list(parts.values()), axis=-1)
            result[key.name] = joined if key.parts[1:] else result[key.parts[0]]
        return result

    def state_dict(self) -> dict[str, Any]:
        """Return JSON values, to save with a checkpoint."""
        state = {
            "version": STATE_VERSION,
            "conversion": self._conversion.to_json(),
            "fields": {name: vars(field) for name, field in self._fields.items()},
            "keys": [key.to_json() for key in self._keys],
        }
        return dict(json.loads(json.dumps(state)))

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> Processor:
        """Return the processor that `state_dict` described.

        Raises:
            UsageError: If the state is malformed, or a later release saved it.
        """
        try:
            if state["version"] == STATE_VERSION:
                fields = {
                    name: _RobotField(tuple(field["shape"]), field["size"], field["follows_state"])
                    for name, field in state["fields"].items()
                }
                keys = [ModelKey.from_json(key) for key in state["keys"]]
                return cls(Conversion.from_json(state["conversion"]), fields, keys)
        except (AttributeError, LookupError, TypeError, ValueError):
            pass
        raise UsageError(
            f"This is not a processor's state of version {STATE_VERSION}. Pass what state_dict() "
            "gave, or upgrade demoreel if a later release saved it."
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the processor as a JSON file."""
        Path(path).expanduser().write_text(json.dumps(self.state_dict(), indent=1))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Processor:
        """Return the processor that `save` wrote.

        Raises:
            UsageError: If the file is missing or malformed, or a later release saved it.
        """
        state = parse_json(read_text(path), path)
        try:
            return cls.from_state_dict(state)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None

    def __repr__(self) -> str:
        return f"<Processor of {', '.join(key.key for key in self._keys)}>"

    def _by_field(self, values: Mapping[str, Any]) -> dict[str, Array]:
        """Return the robot's numbers by field, with each step flattened."""
        found: dict[str, Array] = {}
        for key in self._keys:
            if key.name in values and key.parts[0] in self._fields:
                shapes = [self._fields[part].shape for part in key.parts]
                sizes = list(map(math.prod, shapes))
                flat = _flat(key.name, values[key.name], (sum(sizes),) if sizes[1:] else shapes[0])
                found |= _split(flat, key.parts, sizes)
        joined = {key.name for key in self._keys}
        for name in (self._fields.keys() & values.keys()) - joined:
            found[name] = _flat(name, values[name], self._fields[name].shape)
        return found

    def _own_step(self, names: Iterable[str], given: Mapping[str, Array]) -> dict[str, Array]:
        """Return these fields of the robot's state at the sample's own step."""
        found = {}
        for name in names:
            if name not in given:
                raise UsageError(f"The action starts from {name}. Give it in the observation.")
            found[name] = given[name]
            history = next((k for k in self._keys if name in k.parts and k.stacked), None)
            if history and given[name].ndim > 1:
                if history.own_step is None or history.own_step >= given[name].shape[-2]:
                    raise UsageError(f"The observation must hold {name} at the offset 0.")
                found[name] = given[name][..., history.own_step, :]
        return found

    def _starts(
        self,
        key: ModelKey,
        steps: int,
        given: Mapping[str, Array],
        states: Mapping[str, Any] | None,
    ) -> dict[str, Array]:
        """Return the robot's values of the other fields that converting a key needs."""
        needed = {name for part in key.parts for name in self._conversion.needs(part)}
        needed -= set(key.parts)
        if not needed:
            return {}
        if states is not None:
            found = self._by_field(states)
            if missing := needed - found.keys():
                raise UsageError(f"The action starts from {min(missing)}. Give it in states.")
            return {name: found[name] for name in needed}
        if steps > 1 and any(self._fields[part].follows_state for part in key.parts):
            raise UsageError(
                f"Each step of {key.name} depends on the state in which the robot carries it out. "
                "Convert the chunk at every step, with the present observation as states=."
            )
        own = self._own_step(needed, given)
        return {name: v[..., np.newaxis, :] if key.stacked else v for name, v in own.items()}

    def _relative(
        self, key: ModelKey, values: Array, given: Mapping[str, Array], inverse: bool
    ) -> Array:
        if key.relative is None:
            return values
        state = self._conversion.forward(self._own_step(key.relative.needs, given))
        is_chunk = key.stacked and values.ndim > 1
        result = key.relative.apply(values if is_chunk else values[..., None, :], state, inverse)
        return result if is_chunk else result[..., 0, :]

    def _forward(
        self, key: ModelKey, given: Mapping[str, Array], states: Mapping[str, Any] | None
    ) -> Array:
        parts = {part: given[part] for part in key.parts}
        starts = self._starts(key, _steps(key, given[key.parts[0]]), given, states)
        converted = self._conversion.forward(starts | parts)
        values = np.concatenate([converted[part] for part in key.parts], axis=-1)
        values = self._relative(key, values, given, inverse=False)
        values = values.reshape(*values.shape[:-1], *key.shape)
        if key.normaliser:
            values = key.normaliser.apply({key.name: values})[key.name]
        if key.columns is None:
            return values
        leading = values.shape[: values.ndim - len(key.shape)]
        wide = np.zeros((*leading, key.width))
        wide[..., key.columns] = values.reshape(*leading, -1)
        return wide

    def _inverse(
        self,
        key: ModelKey,
        values: Array,
        given: Mapping[str, Array],
        states: Mapping[str, Any] | None,
    ) -> dict[str, Array]:
        if key.columns is not None:
            values = _flat(key.key, values, (key.width,))[..., key.columns]
            values = values.reshape(*values.shape[:-1], *key.shape)
        if key.normaliser:
            values = key.normaliser.invert({key.name: values})[key.name]
        values = self._relative(key, _flat(key.key, values, key.shape), given, inverse=True)
        parts = _split(values, key.parts, [self._fields[part].size for part in key.parts])
        starts = self._conversion.forward(self._starts(key, _steps(key, values), given, states))
        converted = self._conversion.inverse(starts | parts)
        return {part: converted[part] for part in key.parts}


def _steps(key: ModelKey, values: Array) -> int:
    return values.shape[-2] if key.stacked and values.ndim > 1 else 1


def _flat(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    array = np.asarray(values, np.float64)
    leading = array.shape[: max(0, array.ndim - len(shape))]
    if array.shape != (*leading, *shape):
        raise UsageError(
            f"{name} has the shape {shape_text(array.shape)}, and one step of it is "
            f"{shape_text(shape)}. Give all of its dimensions, along the last axis."
        )
    return array.reshape(*leading, math.prod(shape))


def _split(values: Array, names: Sequence[str], sizes: Sequence[int]) -> dict[str, Array]:
    return dict(zip(names, np.split(values, np.cumsum(sizes)[:-1], axis=-1), strict=True))
