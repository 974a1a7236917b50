"""Infer a schema from some of the episodes, since HDF5 files declare none."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from demoreel.contract.outputs import UniqueNames, holds_exactly
from demoreel.contract.roles import evident_vector, is_camera, may_be_camera, with_guessed_roles
from demoreel.formats.hdf5.arrays import StoredArray
from demoreel.formats.hdf5.columns import field_of, may_hold_files
from demoreel.formats.hdf5.conventions import OWN_LAYOUT, Parts, Variant
from demoreel.formats.hdf5.metadata import episode_instruction
from demoreel.formats.hdf5.steps import (
    JPEG_SIZES,
    count_steps,
    follows_steps,
    is_index,
    main_arrays,
    may_be_steps,
)
from demoreel.formats.hdf5.tree import Tree
from demoreel.model.column import block_ranges
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema, Vector, can_join

OBSERVED, NEXT = "obs", "next_obs"

_SHIFTS_TRIED = 3
_ROLES = {
    "base_action": Role.ACTION,
    "terminated": Role.DONE,
    "terminals": Role.DONE,
    "state": Role.STATE,
}


def next_name(name: str) -> str | None:
    """Return `next_obs/x` for `obs/x`."""
    return f"{NEXT}{name[len(OBSERVED) :]}" if name.partition("/")[0] == OBSERVED else None


def is_shift(
    observed: StoredArray, following: StoredArray, place: Place, thorough: bool = True
) -> bool:
    """Say whether `following` is `observed` moved on one step.

    Unless `thorough`, three rows tell.
    """
    if (observed.shape, observed.dtype) != (following.shape, following.dtype):
        return False
    observed.check_limits(place)
    following.check_limits(place)
    shared = observed.rows - 1
    spans: Iterable[tuple[int, int]] = block_ranges(shared, observed.row_bytes)
    if not thorough and shared > 0:
        spans = [(row, row + 1) for row in {0, shared // 2, shared - 1}]
    return all(
        _content(observed, start + 1, stop + 1, place) == _content(following, start, stop, place)
        for start, stop in spans
    )


def _content(array: StoredArray, start: int, stop: int, place: Place) -> object:
    """Return the rows as bytes, in which NaN equals itself."""
    rows = array.read(start, stop, place)
    return list(map(bytes, rows.ravel())) if rows.dtype.kind == "O" else rows.tobytes()


@dataclass(frozen=True)
class InferredSchema:
    schema: Schema
    shifts: dict[str, str]
    """These fields have a `next_obs` array that only repeats them one step later."""
    others: frozenset[str]
    """These arrays have no row for each step."""
    instruction: str | None
    """This field is made from each episode's one instruction."""
    known: frozenset[str]
    """The sampled episodes have these arrays."""


def infer_schema(trees: Sequence[Tree], variant: Variant) -> tuple[InferredSchema, list[Note]]:
    lengths = {tree: count_steps(tree) for tree in trees}
    trees = [tree for tree in trees if lengths[tree]] or trees
    holders = defaultdict(list)
    for tree in trees:
        for name in tree.arrays:
            holders[name].append(tree)
    shifts = _find_shifts(holders)
    usual = {name for parts in variant.actions + variant.states for name in parts}
    main = Counter(name for tree in trees for name in main_arrays(tree.arrays, lengths[tree]))
    fields, others = [], set()
    for name, found in holders.items():
        if name in shifts.values() or name == JPEG_SIZES:
            continue
        if variant is OWN_LAYOUT:
            is_filled = any(tree.arrays[name].rows for tree in found)
            is_main = 2 * main[name] >= len(trees) or (name in usual and is_filled)
        else:
            is_main = name in usual
        field = _per_step_field(name, found, lengths, is_main)
        if field is None:
            others.add(name)
        else:
            # Where most episodes have a camera or an action, one that lacks it is corrupt.
            needed = (_is_footage(field) or name in usual) and 2 * len(found) >= len(trees)
            fields.append(replace(field, optional=len(found) < len(trees) and not needed))
    fields = with_guessed_roles(_with_known_role(field, variant) for field in fields)
    indexes = {name for name, found in holders.items() if is_index(name, found[0].arrays[name])}
    fields = [replace(f, role=Role.OTHER) if f.name in indexes else f for f in fields]

    instruction = None
    has_own = any(field.role is Role.INSTRUCTION for field in fields)
    if not has_own and any(episode_instruction(tree, variant) for tree in trees):
        instruction = UniqueNames(field.name for field in fields).claim("language_instruction")
        fields.append(Field(instruction, TEXT, (), Role.INSTRUCTION))
    schema, notes = Schema(fields), []
    vectors: dict[Role, Vector] = {}
    for role, choices in ((Role.ACTION, variant.actions), (Role.STATE, variant.states)):
        vector, assumed = _usual_vector(schema, role, choices, variant)
        notes += assumed
        vectors |= {role: vector} if vector else {}
    schema = Schema(fields, vectors)
    shifts = {name: following for name, following in shifts.items() if name in schema}
    if moved := [name for name in schema if name.partition("/")[0] == NEXT]:
        text = f"kept as fields, since they are not obs moved on one step: {', '.join(moved)}"
        notes.append(Note("note", text))
    known = frozenset([*schema, *shifts.values(), *others, JPEG_SIZES])
    return InferredSchema(schema, shifts, frozenset(others), instruction, known), notes


def _find_shifts(holders: dict[str, list[Tree]]) -> dict[str, str]:
    """Find each `next_obs` that repeats `obs`, by a few rows. Reading attributes checks all."""
    shifts = {}
    for name, found in holders.items():
        following = next_name(name)
        both = [tree for tree in found if following in tree.arrays]
        verdicts = []
        for tree in both[:_SHIFTS_TRIED]:
            with suppress(DamagedDataError):
                arrays = tree.arrays[name], tree.arrays[str(following)]
                aligned = bool(arrays[0].shape) and arrays[0].rows == count_steps(tree)
                verdicts.append(aligned and is_shift(*arrays, tree.place, thorough=False))
        if following and verdicts and all(verdicts):
            shifts[name] = following
    return shifts


def _per_step_field(
    name: str, trees: Sequence[Tree], lengths: dict[Tree, int], is_main: bool
) -> Field | None:
    """Return None for an array that mostly has rows of its own, such as a calibration matrix."""
    timed = [tree for tree in trees if may_be_steps(name, tree.arrays[name])]
    following = [tree for tree in timed if follows_steps(tree.arrays[name], lengths[tree])]
    if not timed:
        return None
    found = {tree: field_of(name, tree.arrays[name], tree.place) for tree in following or timed}
    if any(field.encoded for field in found.values()):
        # The other episodes' rows of bytes are bare pixels of the same camera.
        found = {t: f for t, f in found.items() if f.encoded or not may_hold_files(t.arrays[name])}
    field = _agreed(list(found.values()))
    is_footage = _is_footage(field) and all(tree.arrays[name].rows > 1 for tree in timed)
    return field if 2 * len(following) > len(trees) or is_main or is_footage else None


def _is_footage(field: Field) -> bool:
    return is_camera(field) or (field.dtype == np.uint8 and may_be_camera(field))


def _agreed(found: Sequence[Field]) -> Field:
    """Return the commonest kind of field, widened to hold the others of that kind."""
    kind = Counter((f.is_text, len(f.shape)) for f in found).most_common(1)[0][0]
    alike = [field for field in found if (field.is_text, len(field.shape)) == kind]
    dtypes = Counter(field.dtype for field in alike)
    dtype = np.result_type(*dtypes)
    if not all(holds_exactly(dtype, each) for each in dtypes):
        dtype = dtypes.most_common(1)[0][0]
    sizes = zip(*(field.shape for field in alike), strict=True)
    shape = tuple(each[0] if len(set(each)) == 1 else None for each in sizes)
    return replace(alike[0], dtype=dtype, shape=shape, encoded=any(f.encoded for f in alike))


def _with_known_role(field: Field, variant: Variant) -> Field:
    if not field.is_text and not field.encoded and len(field.shape) < 2:
        for role, choices in ((Role.ACTION, variant.actions), (Role.STATE, variant.states)):
            if any(field.name in parts for parts in choices):
                return replace(field, role=role)
        return replace(field, role=_ROLES.get(field.name, field.role))
    return field


def _usual_vector(
    schema: Schema, role: Role, choices: Sequence[Parts], variant: Variant
) -> tuple[Vector | None, list[Note]]:
    for parts in choices:
        if all(name in schema and can_join(schema[name]) for name in parts):
            text = (
                f"the {role} is {', '.join(parts)}, as is usual for {variant.title} "
                f"(override: --{role} A,B,C)"
            )
            return Vector(parts), [Note("assumption", text, role.value)] if parts[1:] else []
    return evident_vector(schema, role, ())
