"""Guess roles from names, dtypes and shapes, for formats whose files do not declare them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema, Vector, can_join

INSTRUCTION_NAMES = (
    "language_instruction",
    "natural_language_instruction",
    "instruction",
    "episode_language_instruction",
    "task_description",
    "language",
    "task",
    "prompt",
)
"""The likeliest name comes first."""

_ACTION_NAMES = ("action", "actions", "action_dict")
_OBSERVATION_NAMES = ("observation", "observations", "obs")
_STATE_NAMES = ("state", "qpos", "qvel", "effort", "proprio", "agent_pos")
_SIGNALS = {"reward": Role.REWARD, "rewards": Role.REWARD, "done": Role.DONE, "dones": Role.DONE}
_ENDINGS = (
    *("done", "dones", "is_last", "is_terminal", "terminal", "terminals", "terminated"),
    *("truncated", "timeouts", "success"),
)
SMALLEST_IMAGE = 16
_LARGEST_MATRIX = 4


def with_guessed_roles(fields: Iterable[Field]) -> list[Field]:
    """Guess the role of each field that has none. At most one becomes the instruction."""
    guessed = [replace(f, role=guess_role(f)) if f.role is Role.OTHER else f for f in fields]
    if any(field.role is Role.INSTRUCTION for field in guessed):
        return guessed
    chosen = likeliest_instruction(guessed)
    return [replace(f, role=Role.INSTRUCTION) if f is chosen else f for f in guessed]


def likeliest_instruction(fields: Iterable[Field]) -> Field | None:
    texts = [field for field in fields if field.is_text and field.shape in ((), (1,))]
    matches = (f for name in INSTRUCTION_NAMES for f in texts if _levels(f)[-1] == name)
    return next(matches, None)


def with_evident_vectors(
    fields: Iterable[Field], usual_names: Mapping[Role, Sequence[str]]
) -> tuple[Schema, list[Note]]:
    schema = Schema(fields)
    found = {role: evident_vector(schema, role, names) for role, names in usual_names.items()}
    vectors = {role: vector for role, (vector, _) in found.items() if vector}
    return Schema(schema.values(), vectors), [note for _, notes in found.values() for note in notes]


def evident_vector(
    schema: Schema, role: Role, usual_names: Sequence[str]
) -> tuple[Vector | None, list[Note]]:
    """Return the field that has a usual name, or the only candidate. Anything else is ambiguous."""
    for name in usual_names:
        if name in schema and can_join(schema[name]):
            return Vector((name,)), []
    candidates = schema.with_role(role)
    if len(candidates) != 1 or len(candidates[0].shape) > 1 or not can_join(candidates[0]):
        return None, []
    text = f"the {role} is {candidates[0].name}, the only candidate (override: --{role} A,B,C)"
    return Vector((candidates[0].name,)), [Note("assumption", text, role.value)]


def is_depth(field: Field) -> bool:
    if len(field.shape) < 2 or field.shape[2:] not in ((), (1,)) or field.dtype == bool:
        return False
    named = "depth" in field.name.lower()
    if field.encoded:
        return named or (field.dtype != np.uint8 and not _is_labels(field))
    # `depth_camera_extrinsics` is a matrix, not an image.
    return named and all(size is None or size > _LARGEST_MATRIX for size in field.shape[:2])


def is_mask(field: Field) -> bool:
    """Say whether it is an image of labels, such as a segmentation."""
    large = all((size or 0) >= SMALLEST_IMAGE for size in field.shape[:2])
    shaped = len(field.shape) >= 2 and field.shape[2:] in ((), (1,), (3,)) and not field.is_text
    return shaped and large and _is_labels(field)


def is_camera(field: Field) -> bool:
    if field.dtype != np.uint8 or field.shape[2:] != (3,):
        return False
    if "depth" in field.name.lower().rpartition("/")[2] or _is_labels(field):
        return False
    large = all(size is None or size >= SMALLEST_IMAGE for size in field.shape[:2])
    return field.encoded or large


def is_ending(field: Field) -> bool:
    """Say whether it flags an end, which several rows have reached if any of them has."""
    return field.role is Role.DONE or (field.size == 1 and _levels(field)[-1] in _ENDINGS)


def may_be_camera(field: Field) -> bool:
    """Say whether it could be a camera as RGBA, in another dtype or with its channels first."""
    if len(field.shape) != 3 or field.varies or field.dtype.kind not in "iuf":
        return False
    *size, channels = (
        field.shape if field.shape[2] in (3, 4) else (*field.shape[1:], field.shape[0])
    )
    rgb = replace(field, dtype=np.dtype(np.uint8), shape=(*size, 3))
    return channels in (3, 4) and (field.dtype == np.uint8 or not field.encoded) and is_camera(rgb)


def guess_role(field: Field, signals: Mapping[str, Role] = _SIGNALS) -> Role:
    """Guess any role but the instruction. `signals` names the single values that have one."""
    levels = _levels(field)
    if field.is_text:
        return Role.OTHER
    if is_depth(field):
        return Role.DEPTH
    if is_camera(field):
        return Role.CAMERA
    if field.encoded or "embedding" in field.name:
        return Role.OTHER
    if levels[0] in _ACTION_NAMES:
        return Role.ACTION
    if levels[0] in _OBSERVATION_NAMES or levels[0] in _STATE_NAMES:
        return Role.STATE
    return signal_role(field, signals) if levels[:-1] in ([], ["next"]) else Role.OTHER


def signal_role(field: Field, signals: Mapping[str, Role] = _SIGNALS) -> Role:
    """Return the role that a reward or a done flag has by its own name, under any prefix."""
    is_single = field.shape in ((), (1,)) and not field.is_text
    return signals.get(_levels(field)[-1], Role.OTHER) if is_single else Role.OTHER


def _levels(field: Field) -> list[str]:
    return re.split(r"[/.]", field.name)


def _is_labels(field: Field) -> bool:
    """Lossy video would turn such an image's values into other labels."""
    words = re.split(r"[/._]", field.name.lower())
    return any(word in ("mask", "masks", "seg", "segmentation") for word in words)
