"""From the leaves under `steps` to fields with roles, by RLDS's and Open X's conventions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from demoreel.contract.roles import guess_role, likeliest_instruction
from demoreel.formats.rlds.features import Leaf
from demoreel.model.field import TEXT, Field, Role

STEPS = "steps/"
_SIGNALS = {"reward": Role.REWARD, "is_last": Role.DONE}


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
    chosen = likeliest_instruction(field for _, field in pairs)
    return next((pair for pair in pairs if pair[1] is chosen), None)


def _step_field(leaf: Leaf) -> Field:
    field = item_field(leaf)
    if holds_character_codes(leaf):
        return replace(field, dtype=TEXT, shape=())
    return replace(field, role=guess_role(field, _SIGNALS))
