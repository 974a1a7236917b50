"""The mirror spec that follows from a dataset's embodiment."""

from __future__ import annotations

from demoreel.edit.aloha_spec import camera_partners
from demoreel.edit.mirror_spec import Mirroring, MirrorSpec, check_partners
from demoreel.edit.reflections import reflection_signs
from demoreel.edit.sides import other_side
from demoreel.model.embodiment import Group, covering
from demoreel.model.field import Field
from demoreel.model.schema import Schema

NAME = "of the embodiment"

_PLANE = "xz"
_LAYOUTS = {
    "quat_xyzw": "quaternion_xyzw",
    "quat_wxyz": "quaternion_wxyz",
    "rotvec": "rotation_vector",
    "matrix": "rotation_matrix",
    "6d_rows": "rotation_6d",
    "6d_columns": "rotation_6d",
    "6d_interleaved": "rotation_6d_interleaved",
}


def embodiment_spec(schema: Schema) -> MirrorSpec | None:
    """Return the spec of a two-sided robot, or None unless it covers the state and the action."""
    partners, values = {}, {}
    for name, field in schema.items():
        other = schema.get(other_side(name), field)
        if field.groups and (rule := _mirroring(field, other)):
            values[name] = rule
            if other is not field:
                check_partners(field, other)
                partners[name] = other.name
    parts = [part for vector in schema.vectors.values() for part in vector.parts]
    sides = {group.side for part in parts for group in schema[part].groups}
    if not {"left", "right"} <= sides or not all(part in values for part in parts):
        return None
    return MirrorSpec(NAME, camera_partners(schema) | partners, values)


def _mirroring(field: Field, source: Field) -> Mirroring | None:
    order: list[int] = []
    signs: list[int] = []
    for group in covering(field.groups, field.size):
        partner, own_signs = _partner(group, source), _signs(group)
        if partner is None or own_signs is None or own_signs != _signs(partner):
            return None
        order += range(partner.start, partner.stop)
        signs += own_signs
    fits = sorted(order) == list(range(source.size)) and field.dtype.kind in "if"
    return Mirroring(tuple(order), tuple(signs)) if fits else None


def _partner(group: Group, source: Field) -> Group | None:
    """Return the group of the other side, if its values mean what this one's do."""
    keys = ("kind", "size", "mode", "unit", "rotation", "frame", "open", "closed", "scale")
    alike = [
        other
        for other in source.groups
        if other.side == (group.side and other_side(group.side))
        if all(getattr(other, key) == getattr(group, key) for key in keys)
    ]
    named = [other for other in alike if other.name == other_side(group.name)] or alike
    return named[0] if len(named) == 1 else None


def _signs(group: Group) -> list[int] | None:
    if group.shift:
        return None
    if group.mirror:
        return [int(sign) for sign in group.mirror]
    if group.kind == "gripper":
        return [1] * group.size
    if group.rotation:
        return reflection_signs(_LAYOUTS.get(group.rotation, group.rotation), _PLANE)
    is_position = group.kind == "position" and group.size == 3
    return reflection_signs("position", _PLANE) if is_position else None
