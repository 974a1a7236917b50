"""Compute fields with a user's function."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from demoreel.contract.roles import with_guessed_roles
from demoreel.edit.auxiliary_files import follow_values, forget_layout
from demoreel.edit.derived import Rule, derive, whole_column, with_vectors
from demoreel.edit.mapped import edit_record, recorded, stamped
from demoreel.edit.naming import Names, is_image, listed, stale_copy_notes
from demoreel.model.column import Array, ArrayColumn, Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DemoreelError, Place, UsageError
from demoreel.model.field import TEXT, Field, Role, shape_text
from demoreel.model.label_columns import language_fields, with_labels
from demoreel.model.schema import Schema, Vector, can_join
from demoreel.model.wrapping import WrappedSource

_TRIED_STEPS = 4
_MOST_HELD = 4096
"""Inputs with more values a step are streamed, as images are."""


def compute(
    dataset: Dataset,
    name: str,
    function: Callable[..., Any],
    *,
    inputs: Names | None = None,
    role: Role | str | None = None,
) -> Dataset:
    """Add or replace a field with what a function returns.

    The function is tried at once on one episode, for the dtype and the shape. It may be a lambda,
    since it reaches other processes by cloudpickle.

    Args:
        dataset: The dataset to edit.
        name: The field's name.
        function: It takes an episode, or with `inputs` those fields' values for a whole episode,
            and returns a row for each step. Images come a block of steps at a time, so a function
            of them must treat each step alone.
        inputs: The fields to pass to the function.
        role: The field's role. The default is its present one, or a guess from its name and shape.

    Returns:
        The dataset with the field.

    Raises:
        UsageError: If the function returns neither numbers nor text, or looks at the neighbours of
            an image.
        DemoreelError: If the function returns another shape or dtype than it should.

    Example:
        ```python
        import demoreel
        import numpy as np
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        data = edit.compute(data, "progress", lambda episode: np.linspace(0, 1, episode.length))
        assert data[0]["progress"][-1] == 1
        ```
    """
    schema, portable = dataset.schema, _Portable(function)
    used = None if inputs is None else [schema.find(n).name for n in listed(inputs)]
    if used == []:
        raise UsageError(f"Computing {name} needs at least one input, or inputs=None.")
    tried = next((e for e in dataset if e.length and all(n in e for n in used or ())), None)
    if tried is None:
        raise UsageError(f"Computing {name} needs an episode with steps to try the function on.")
    in_blocks = any(is_image(schema[n]) or schema[n].size > _MOST_HELD for n in used or ())
    count = min(_TRIED_STEPS, tried.length) if in_blocks else tried.length
    sample = np.asarray(
        function(tried) if used is None else function(*(tried[n][:count] for n in used))
    )
    field = _described(schema, name, sample, role)
    field = replace(field, optional=any(schema[other].optional for other in used or ()))
    _check_rows(field, sample, count)

    checked = partial(_checked, field, portable)
    if used and _treats_steps_alone(function, [tried[n] for n in used], sample):
        whole = Rule(field, tuple(used), partial(whole_column, checked))
        result = derive(dataset, [Rule.by_step(field, used, checked) if in_blocks else whole])
    elif in_blocks:
        raise UsageError(
            f"The function for {name} gives a step other values alone than among its neighbours, "
            "and images are read a block at a time. Leave out inputs=, and take the episode."
        )
    else:
        fields = schema.with_fields([field])
        source = _ComputedSource(dataset.source, field, portable, used)
        result = replace(dataset.with_written([name]), source=source, schema=fields)
    if name in schema and schema[name].shape == field.shape:
        result = follow_values(result, {name: range(field.size)})
    else:
        result = forget_layout(result, name)
    vectors = {r: v for r, v in schema.vectors.items() if name not in v.parts or can_join(field)}
    if role is not None and field.role in (Role.ACTION, Role.STATE) and can_join(field):
        vectors.setdefault(field.role, Vector((name,)))
    result = with_vectors(stamped(result, portable.digest()), vectors)
    if name in language_fields(result.schema).values():
        result = with_labels(result)
    title = getattr(function, "__name__", type(function).__name__)
    summary = f"{'Replaced' if name in schema else 'Added'} {name}, computed by {title}"
    edit = edit_record("compute", summary, fields=[name], function=title, inputs=used)
    return recorded(result, edit, stale_copy_notes(dataset, name))


def _treats_steps_alone(function: Callable[..., Any], inputs: list[Column], sample: Array) -> bool:
    """Tell whether single steps give the rows of `sample`, as the final observation needs."""
    for step in range(len(sample))[:: max(1, len(sample) // _TRIED_STEPS)]:
        try:
            row = np.asarray(function(*(column[step : step + 1] for column in inputs)))
        except (IndexError, ValueError):
            return False
        wanted = sample[step : step + 1]
        alike = partial(np.allclose, rtol=1e-4, equal_nan=True) if row.dtype.kind == "f" else None
        if row.shape != wanted.shape or not (alike or np.array_equal)(row, wanted):
            return False
    return True


def _described(schema: Schema, name: str, sample: Array, role: Role | str | None) -> Field:
    is_text = sample.dtype.kind == "U" or (
        sample.dtype == TEXT and all(isinstance(value, str) for value in sample.flat)
    )
    if not is_text and sample.dtype.kind not in "biuf":
        raise UsageError(f"The function for {name} must return numbers or text of one shape.")
    field = Field(name, TEXT if is_text else sample.dtype, sample.shape[1:])
    if role is not None:
        if role not in list(Role):
            raise UsageError(f"{role!r} is not a role. Use one of: {', '.join(Role)}.")
        return replace(field, role=Role(role))
    if name not in schema:
        return with_guessed_roles([*schema.values(), field])[-1]
    old = schema[name]
    names = old.dimension_names if old.shape == field.shape else None
    return replace(field, role=old.role, dimension_names=names)


def _check_rows(field: Field, values: Any, count: int) -> Array:
    rows = np.asarray(values, TEXT if field.is_text else None)
    wanted = (count, *field.shape)
    if rows.shape != wanted or not np.can_cast(rows.dtype, field.dtype, "same_kind"):
        raise DemoreelError(
            f"The function for {field.name} returned {shape_text(rows.shape)} {rows.dtype}, where "
            f"{shape_text(wanted)} {field.dtype_name} is needed. Return a row for each step."
        )
    cast = rows.astype(field.dtype)
    if field.dtype.kind in "iu" and not np.array_equal(cast, rows):
        raise DemoreelError(
            f"The function for {field.name} returned values past {field.dtype_name}, which it "
            "returned first. Return one dtype for all episodes."
        )
    return cast


def _checked(field: Field, function: Callable[..., Any], *blocks: Array) -> Array:
    return _check_rows(field, function(*blocks), len(blocks[0]))


@dataclass(frozen=True)
class _ComputedSource(WrappedSource):
    field: Field
    function: Callable[..., Any]
    inputs: Sequence[str] | None

    def episode(self, number: int) -> Episode:
        episode, name = self.inner.episode(number), self.field.name
        columns = episode.openers | {name: partial(self._column, episode)}
        if not all(used in episode for used in self.inputs or ()):
            del columns[name]
        return episode.changed(
            columns=columns,
            final=lambda: {key: value for key, value in episode.final.items() if key != name},
        )

    def _column(self, episode: Episode) -> Column:
        nothing = np.empty((0, *self.field.known_shape), self.field.dtype)
        given = [episode] if self.inputs is None else [episode[name][:] for name in self.inputs]
        values = self.function(*given) if episode.length else nothing
        place = Place(episode=episode.origin.episode, field=self.field.name)
        return ArrayColumn(self.field, _check_rows(self.field, values, episode.length), place)


class _Portable:
    """This wrapper lets `pickle` take any function, even a lambda or one from `__main__`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._pickled(),)

    def digest(self) -> str:
        """Hash the function with its code, since an importable one pickles as its name alone."""
        code = getattr(self._function, "__code__", None)
        body = b"" if code is None else cloudpickle.dumps(code)
        return hashlib.sha256(self._pickled() + body).hexdigest()

    def _pickled(self) -> bytes:
        try:
            return bytes(cloudpickle.dumps(self._function))
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(
                f"The function cannot be sent to other processes ({error}). Have it open files "
                "and make locks when it is called."
            ) from error


def _unpickled(data: bytes) -> _Portable:
    return _Portable(pickle.loads(data))
