"""Give RLDS's features their roles, and fill in what its files do not say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from demoreel.contract.label_text import LABELS, SUCCESS
from demoreel.contract.roles import evident_vector, guess_role, likeliest_instruction
from demoreel.formats.rlds.features import Leaf
from demoreel.formats.rlds.metadata import Declared
from demoreel.formats.rlds.open_x import KnownSet, look_up
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema, Vector, can_join

STEPS = "steps/"
SUCCESS_LEAF, LABELS_LEAF = LABEL_LEAVES = tuple(
    Leaf(
        f"episode_metadata/{name}",
        dtype,
        (),
        (),
        description=text,
        route=("episode_metadata", name),
    )
    for name, dtype, text in (
        (SUCCESS, np.dtype(bool), "The episode's success label."),
        (LABELS, TEXT, "The episode's tags, note, spans and events, as JSON."),
    )
)
_SIGNALS = {"reward": Role.REWARD, "is_last": Role.DONE}
_USUAL_NAMES = {
    Role.ACTION: ("action", "actions"),
    Role.STATE: ("observation/state", "observation/proprio"),
}
_PREPROCESSED = ((256, 256, 3), "jpeg")


def is_per_step(leaf: Leaf) -> bool:
    return leaf.key.startswith(STEPS) and bool(leaf.sequences)


def holds_character_codes(leaf: Leaf) -> bool:
    is_codes = leaf.dtype.kind in "iu" and len(leaf.shape) == 1 and len(leaf.sequences) == 1
    return is_codes and leaf.key == f"{STEPS}observation/instruction"


def item_field(leaf: Leaf) -> Field:
    """Return the field for one item of the leaf's outermost sequence, with no role yet."""
    return Field(
        name=leaf.key.removeprefix(STEPS) if is_per_step(leaf) else leaf.key,
        dtype=leaf.dtype,
        shape=(*leaf.sequences[1:], *leaf.shape),
        description=leaf.description,
        optional=leaf.optional,
        encoded=leaf.encoding == "image" and len(leaf.sequences) < 2,
    )


def fields_of(leaves: Sequence[Leaf]) -> list[tuple[Leaf, Field]]:
    """Pair each per-step leaf with its field. An episode's instruction is repeated each step."""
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


@dataclass(frozen=True)
class Conventions:
    schema: Schema
    fps: float | None
    robot: str | None
    bgr: frozenset[str]
    notes: tuple[Note, ...]


def apply_conventions(
    names: Sequence[str], pairs: Sequence[tuple[Leaf, Field]], declared: Declared
) -> Conventions:
    """Fill in what the files lack. `names` are the dataset's names, the likeliest first."""
    name, known = look_up(names)
    if declared.written_here:
        known = replace(known, bgr=())
    fields = Schema(field for _, field in pairs)
    notes: list[Note] = []

    def assume(topic: str, claim: str, override: str) -> None:
        text = f"{claim}, from the Open X table's entry for {name} (override: {override})"
        notes.append(Note("assumption", text, topic))

    if known.fps and not declared.fps:
        assume("fps", f"the rate is {known.fps:g} Hz{known.rate_caveat}", "--fps N")
    if known.robot and not declared.robot:
        assume("robot", f"the robot is {known.robot}", "--robot NAME")

    vectors = {}
    listed = {
        Role.ACTION: tuple(f"action/{part}" for part in known.action),
        Role.STATE: tuple(f"observation/{part}" for part in known.state),
    }
    for role, parts in listed.items():
        if parts and all(part in fields and can_join(fields[part]) for part in parts):
            assume(role.value, f"the {role} is {' + '.join(parts)}", f"--{role} A,B,C")
            vectors[role] = Vector(parts)
        else:
            vector, assumed = evident_vector(fields, role, _USUAL_NAMES[role])
            vectors |= {role: vector} if vector else {}
            notes += assumed

    bgr, corrected = _bgr_cameras(known, pairs)
    if bgr:
        claim = f"the colours of {', '.join(bgr)} are stored as BGR, and are put right"
        assume("bgr", claim, "--bgr none")
    if corrected:
        claim = f"this 256x256 JPEG copy already has the BGR of {', '.join(corrected)} put right"
        assume("bgr", claim, f"--bgr {','.join(corrected)}")
    schema = Schema(fields.values(), vectors)
    return Conventions(
        schema,
        declared.fps or known.fps,
        declared.robot or known.robot,
        frozenset(bgr),
        tuple(notes),
    )


def _bgr_cameras(
    known: KnownSet, pairs: Sequence[tuple[Leaf, Field]]
) -> tuple[list[str], list[str]]:
    """Return the cameras that are BGR, and those that were but look preprocessed."""
    bgr, corrected = [], []
    for leaf, field in pairs:
        if field.role is Role.CAMERA and field.name.removeprefix("observation/") in known.bgr:
            if known.corrected_in_copies and (leaf.shape, leaf.image_format) == _PREPROCESSED:
                corrected.append(field.name)
            else:
                bgr.append(field.name)
    return bgr, corrected
