"""Make a dataset over the user's own sequence of episodes."""

from __future__ import annotations

import hashlib
import pickle
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import cloudpickle
import numpy as np

from demoreel.contract.roles import likeliest_instruction, with_evident_vectors
from demoreel.contract.trees import LazyArray, Rows, column_of, field_of, flatten
from demoreel.media.images import ImageError
from demoreel.model.column import Column, block_ranges
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, Place, UsageError
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.labels import Labels
from demoreel.model.schema import Schema
from demoreel.model.stored import LazyFiles
from demoreel.model.views import ConstantColumn, TakenColumn
from demoreel.model.wording import counted

_USUAL_NAMES = {
    Role.ACTION: ("action", "actions"),
    Role.STATE: ("observation.state", "observation/state", "state", "states", "obs/state", "qpos"),
}
_SAMPLED = 3
_CORRECT = "Correct the episode, or add --skip-bad to leave it out."


class Episodes(Protocol):
    """This is all that `from_episodes` asks of a reader."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


def open_episodes(
    episodes: Episodes,
    fps: float | None,
    name: str,
    robot: str | None,
    splits: Mapping[str, Sequence[int]],
    version: str | None,
) -> Dataset:
    is_sequence = hasattr(episodes, "__len__") and hasattr(episodes, "__getitem__")
    if not is_sequence or isinstance(episodes, Mapping | str):
        raise UsageError(
            f"from_episodes needs a list of episodes, or an object with __len__ and __getitem__, "
            f"and was given a {type(episodes).__name__}. Put the episodes in a list."
        )
    if not (count := len(episodes)):
        raise UsageError("from_episodes was given no episode. Give at least one.")
    for split, members in splits.items():
        if outside := [at for at in members if not 0 <= at < count]:
            raise UsageError(f"The split {split} has episode {outside[0]}, of {count}. Remove it.")
    path = Path(f"<{name}>")
    numbers = dict.fromkeys(at * (count - 1) // (_SAMPLED - 1) for at in range(_SAMPLED))
    samples = [_leaves(episodes, number, path) for number in numbers]
    fields = _fields(samples, path)
    schema, notes = with_evident_vectors(fields, _USUAL_NAMES)
    step_bytes = sum(field.size * field.dtype.itemsize for field in fields)
    size = step_bytes * _usual_length(samples[0])
    return Dataset(
        source=ArraySource(episodes, schema, path, size, version),
        numbers=range(count),
        schema=schema,
        name=name,
        format="arrays",
        path=path,
        fps=None if fps is None else float(fps),
        robot=robot,
        splits={split: tuple(sorted(set(map(int, members)))) for split, members in splits.items()},
        notes=tuple(notes),
    )


def _leaves(episodes: Episodes, number: int, path: Path) -> dict[str, Any]:
    leaves = flatten(_plain(episodes[number]))
    if "" in leaves or not any(isinstance(leaf, Rows) for leaf in leaves.values()):
        remedy = 'Give a mapping such as {"state": states, "action": actions}.'
        raise DamagedDataError(Place(path, number), "it has no named array with a step", remedy)
    return leaves


def _plain(value: Any) -> Any:
    """Return the value with other libraries' arrays as NumPy's, or as lazy ones."""
    if isinstance(value, Mapping):
        return {key: _plain(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return value if value and isinstance(value[0], int | float) else list(map(_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value
    dtype, shape = getattr(value, "dtype", None), tuple(getattr(value, "shape", ()))
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and shape[1:]:
        return LazyArray(shape, dtype, lambda start, stop: np.asarray(value[start:stop]))
    if hasattr(value, "columns"):
        return {name: np.asarray(value[name]) for name in value.columns}
    is_array = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    return np.asarray(value) if is_array else value


def _usual_length(leaves: dict[str, Any]) -> int:
    lengths = {name: len(leaf) for name, leaf in leaves.items() if isinstance(leaf, Rows)}
    counts = Counter(lengths.values())
    named = (lengths[name] for names in _USUAL_NAMES.values() for name in names if name in lengths)
    return next(named, max(counts, key=lambda length: counts[length] * length))


def _fields(samples: list[dict[str, Any]], path: Path) -> list[Field]:
    """Return the first episode's arrays, but for those too short to have a row for each step."""
    fields, first = [], samples[0]
    for name, leaf in first.items():
        if not isinstance(leaf, Rows):
            continue
        try:
            field = field_of(name, leaf)
        except ImageError as error:
            raise DamagedDataError(Place(path, 0, name), str(error), _CORRECT) from error
        found = [
            (each[name], _usual_length(each))
            for each in samples
            if isinstance(each.get(name), Rows)
        ]
        is_short = all(2 * len(rows) < steps for rows, steps in found)
        is_fixed = len({len(rows) for rows, _ in found}) == 1 < len({steps for _, steps in found})
        if field.role is not Role.OTHER or not (is_short or is_fixed):
            kinds = [rows.dtype for rows, _ in found if not isinstance(rows, LazyFiles)]
            is_numbers = not (field.encoded or field.is_text or TEXT in kinds)
            fields.append(replace(field, dtype=np.result_type(*kinds)) if is_numbers else field)
    texts = [Field(name, TEXT, ()) for name, leaf in first.items() if isinstance(leaf, str)]
    if chosen := likeliest_instruction([*fields, *texts]):
        fields = [field for field in fields if field is not chosen]
        fields.append(replace(chosen, role=Role.INSTRUCTION))
    return fields


@dataclass(eq=False, repr=False)
class ArraySource:
    _episodes: Episodes
    _schema: Schema
    _path: Path
    _size: int
    _version: str | None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a reader by value, since its class may be defined in a script or a notebook."""
        try:
            pickled = cloudpickle.dumps(self._episodes)
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(
                f"The episodes cannot be sent to another process ({error}). Open files inside "
                "the reader's __getitem__, or use --workers 1."
            ) from error
        return _unpickled, (pickled, self._schema, self._path, self._size, self._version)

    def episode(self, number: int) -> Episode:
        leaves, place = _leaves(self._episodes, number, self._path), Place(self._path, number)
        length = self._length(leaves, place)
        columns: dict[str, Callable[[], Column]] = {}
        finals = {}
        for name, field in self._schema.items():
            leaf, at = leaves.pop(name), place.within(name)
            if not isinstance(leaf, Rows):
                columns[name] = partial(ConstantColumn, field, str(leaf), length, at)
                continue
            columns[name] = whole = partial(column_of, field, leaf, at)
            if len(leaf) > length:
                columns[name], finals[name] = partial(_first_steps, whole, length), whole
        success = leaves.get("success")
        return Episode(
            length,
            columns,
            lambda: {name: _attribute(leaf) for name, leaf in leaves.items()},
            Origin(number, self._path.name),
            lambda: {name: whole()[length] for name, whole in finals.items()},
            labels=partial(Labels, bool(success) if isinstance(success, int | float) else None),
        )

    def _length(self, leaves: dict[str, Any], place: Place) -> int:
        """Return the number of actions. An observation may have one row more, the final one."""
        for name, field in self._schema.items():
            if not isinstance(leaves.get(name), Rows | str if field.is_text else Rows):
                raise DamagedDataError(place, f"it has no {name}, unlike the first", _CORRECT)
        lengths = {
            name: len(leaves[name]) for name in self._schema if isinstance(leaves[name], Rows)
        }
        actions = [field.name for field in self._schema.with_role(Role.ACTION)]
        leader = min(actions or lengths, key=lengths.__getitem__)
        for name, count in lengths.items():
            if not 0 <= count - lengths[leader] <= (name not in actions):
                problem = f"{name} has {counted(count, 'row')} and {leader} has {lengths[leader]:,}"
                raise DamagedDataError(place, problem, _CORRECT, "short-field")
        return lengths[leader]

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        return [self._size] * len(numbers)

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        if not isinstance(self._episodes, list | tuple) and self._size * len(numbers) > most_bytes:
            return None
        return [self.episode(number).length for number in numbers]

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        return []

    def fingerprint(self, numbers: Sequence[int]) -> str:
        digest = hashlib.sha256(ascii((self._version, len(self._episodes), list(numbers))).encode())
        for number in numbers if self._version is None else ():
            for name, leaf in flatten(_plain(self._episodes[number])).items():
                shape, dtype = getattr(leaf, "shape", None), getattr(leaf, "dtype", None)
                digest.update(ascii((name, shape, dtype)).encode())
                for block in _blocks(leaf):
                    digest.update(block)
        return digest.hexdigest()


def _blocks(leaf: Any) -> Any:
    if isinstance(leaf, LazyFiles):
        return iter(leaf)
    if not isinstance(leaf, np.ndarray | LazyArray) or leaf.dtype == TEXT:
        return [ascii(np.asarray(leaf, object).tolist()).encode()]
    read = leaf.read if isinstance(leaf, LazyArray) else lambda start, stop: leaf[start:stop]
    step_bytes = int(np.prod(leaf.shape[1:])) * leaf.dtype.itemsize
    return (read(*span).tobytes() for span in block_ranges(len(leaf), step_bytes))


def _first_steps(whole: Callable[[], Column], length: int) -> Column:
    return TakenColumn(whole(), range(length))


def _attribute(leaf: Any) -> Any:
    if isinstance(leaf, LazyFiles | bytes):
        return np.frombuffer(leaf if isinstance(leaf, bytes) else b"".join(leaf), np.uint8)
    return np.asarray(leaf) if isinstance(leaf, Rows) else leaf


def _unpickled(pickled: bytes, *rest: Any) -> ArraySource:
    return ArraySource(pickle.loads(pickled), *rest)
