"""From the leaves under `steps` to fields with roles, by RLDS's and Open X's conventions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from demoreel.formats.rlds.features import Leaf
from demoreel.model.field import TEXT, Field, Role

STEPS = "steps/"

_INSTRUCTION_NAMES = (
    "language_instruction",
    "natural_language_instruction",
    "instruction",
    "episode_language_instruction",
    "task_description",
    "language",
    "task",
    "prompt",
)
_SMALLEST_PICTURE = 16
_LARGEST_MATRIX = 4


def is_per_step(leaf: Leaf) -> bool:
    return leaf.key.startswith(STEPS) and bool(leaf.sequences)


def holds_character_codes(leaf: Leaf) -> bool:
    is_codes = leaf.dtype.kind in "iu" and len(leaf.shape) == 1 and len(leaf.sequences) == 1
    return is_codes and leaf.key == f"{STEPS}observation/instruction"


def item_field(leaf: Leaf) -> Field:
    """The field for one item of the leaf's outermost sequence, with no role yet."""
    return Field(
        name=leaf.key.removeprefix(STEPS) if is_per_step(leaf) else leaf.key,
        dtype=leaf.dtype,
        shape=(*leaf.sequences[1:], *leaf.shape),
        description=leaf.description,
        optional=leaf.optional,
        encoded=leaf.encoding == "image" and len(leaf.sequences) < 2,
    )


def fields_of(leaves: Sequence[Leaf]) -> list[tuple[Leaf, Field]]:
    """Every per-step leaf. An instruction kept once an episode is repeated for each step."""
    pairs = [(leaf, _step_field(leaf)) for leaf in leaves if is_per_step(leaf)]
    instruction = _instruction(pairs)
    if instruction is None:
        once = [(leaf, item_field(leaf)) for leaf in leaves if not leaf.sequences]
        taken = {field.name for _, field in pairs}
        instruction = _instruction([pair for pair in once if pair[1].name not in taken])
        pairs += [instruction] if instruction else []
    return [
        (leaf, replace(field, role=Role.INSTRUCTION) if (leaf, field) == instruction else field)
        for leaf, field in pairs
    ]


def _instruction(pairs: list[tuple[Leaf, Field]]) -> tuple[Leaf, Field] | None:
    texts = [pair for pair in pairs if pair[1].is_text and pair[1].shape in ((), (1,))]
    for name in _INSTRUCTION_NAMES:
        for leaf, field in texts:
            if field.name.rpartition("/")[2] == name:
                return leaf, field
    return None


def _step_field(leaf: Leaf) -> Field:
    field = item_field(leaf)
    if holds_character_codes(leaf):
        return replace(field, dtype=TEXT, shape=())
    return replace(field, role=_role(field))


def _role(field: Field) -> Role:
    top = field.name.partition("/")[0]
    if field.is_text:
        return Role.OTHER
    if _is_depth(field):
        return Role.DEPTH
    if _is_camera(field):
        return Role.CAMERA
    if field.encoded:
        return Role.OTHER
    if top in ("action", "actions", "action_dict"):
        return Role.ACTION
    if top == "observation":
        return Role.OTHER if "embedding" in field.name else Role.STATE
    if field.shape in ((), (1,)):
        return {"reward": Role.REWARD, "is_last": Role.DONE}.get(field.name, Role.OTHER)
    return Role.OTHER


def _is_depth(field: Field) -> bool:
    if len(field.shape) < 2 or field.shape[2:] not in ((), (1,)) or field.dtype == bool:
        return False
    named = "depth" in field.name.lower()
    if field.encoded:
        return named or (field.dtype != np.uint8 and not _is_labels(field))
    # `depth_camera_extrinsics` is a matrix, not a picture.
    return named and all(size is None or size > _LARGEST_MATRIX for size in field.shape[:2])


def _is_camera(field: Field) -> bool:
    if field.dtype != np.uint8 or field.shape[2:] != (3,):
        return False
    if "depth" in field.name.lower().rpartition("/")[2] or _is_labels(field):
        return False
    large = all(size is None or size >= _SMALLEST_PICTURE for size in field.shape[:2])
    return field.encoded or large


def _is_labels(field: Field) -> bool:
    """Lossy video would turn such an image's values into other labels."""
    words = field.name.lower().replace("/", "_").split("_")
    return any(word in ("mask", "masks", "seg", "segmentation") for word in words)
