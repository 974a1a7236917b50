"""Filling in what RLDS files do not say, with a note for each value assumed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from demoreel.contract.roles import evident_vector
from demoreel.formats.rlds.features import Leaf
from demoreel.formats.rlds.metadata import Stated
from demoreel.formats.rlds.open_x import KnownSet, look_up
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema, Vector, can_join

_USUAL_NAMES = {
    Role.ACTION: ("action", "actions"),
    Role.STATE: ("observation/state", "observation/proprio"),
}
_PREPROCESSED = ((256, 256, 3), "jpeg")


@dataclass(frozen=True)
class Conventions:
    schema: Schema
    fps: float | None
    robot: str | None
    bgr: frozenset[str]
    notes: tuple[Note, ...]


def apply_conventions(
    names: Sequence[str], pairs: Sequence[tuple[Leaf, Field]], stated: Stated
) -> Conventions:
    """`names` are what the dataset may be known by, the likeliest first."""
    name, known = look_up(names)
    if stated.written_here:
        known = replace(known, bgr=())
    fields = Schema(field for _, field in pairs)
    notes: list[Note] = []

    def assume(topic: str, claim: str, override: str) -> None:
        text = f"{claim}, from the Open X table's entry for {name} (override: {override})"
        notes.append(Note("assumption", text, topic))

    if known.fps and not stated.fps:
        assume("fps", f"the rate is {known.fps:g} Hz{known.rate_caveat}", "--fps N")
    if known.robot and not stated.robot:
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
        schema, stated.fps or known.fps, stated.robot or known.robot, frozenset(bgr), tuple(notes)
    )


def _bgr_cameras(
    known: KnownSet, pairs: Sequence[tuple[Leaf, Field]]
) -> tuple[list[str], list[str]]:
    """The cameras that are BGR, and those that were but look preprocessed."""
    bgr, corrected = [], []
    for leaf, field in pairs:
        if field.role is Role.CAMERA and field.name.removeprefix("observation/") in known.bgr:
            if known.corrected_in_copies and (leaf.shape, leaf.image_format) == _PREPROCESSED:
                corrected.append(field.name)
            else:
                bgr.append(field.name)
    return bgr, corrected
