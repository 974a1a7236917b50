"""Build the mirror specs that need no file: ALOHA's, and the one that an embodiment implies."""

from __future__ import annotations

from demoreel.edit.mirror_spec import (
    Mirroring,
    MirrorSpec,
    check_partners,
    other_side,
    reflection_signs,
)
from demoreel.edit.naming import is_image, last_level, vector_parts
from demoreel.formats.registry import format_named
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, covering
from demoreel.model.errors import UsageError
from demoreel.model.field import Field
from demoreel.model.schema import Schema

ALOHA_NAMES = ("aloha", "mobile-aloha", "mobile_aloha")
ALOHA_COVERS = " It takes 14 joint values, left arm first, under ALOHA's or LeRobot's names."

# Waist, shoulder, elbow, forearm roll, wrist angle, wrist rotate, gripper.
_ARM_SIGNS = (-1, 1, 1, -1, 1, -1, 1)
# Linear and angular velocity.
_BASE_SIGNS = (1, -1)
_ARMS = Mirroring((*range(7, 14), *range(7)), _ARM_SIGNS * 2)
_BASE = Mirroring((0, 1), _BASE_SIGNS)
_ARMS_AND_BASE = Mirroring((*_ARMS.order, 14, 15), _ARMS.signs + _BASE_SIGNS)

_JOINT_FIELDS = ("qpos", "qvel", "effort", "state", "velocity", "action", "actions")
_BASE_FIELDS = ("base_action", "base_vel")
_CAMERAS = {"cam_high", "cam_left_wrist", "cam_right_wrist"}

EMBODIMENT_SPEC = "of the embodiment"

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


def looks_like_aloha(dataset: Dataset) -> bool:
    """Judge by the robot's name or, without one, by the format, the cameras and the joints."""
    if dataset.robot:
        return "aloha" in dataset.robot.lower()
    fields = dataset.schema.values()
    formats = (dataset.format, dataset.provenance.format if dataset.provenance else "")
    return (
        any(f.usual_robots.get(name) == "aloha" for name in formats if (f := format_named(name)))
        or "aloha" in dataset.name.lower()
        or {last_level(field) for field in fields} >= _CAMERAS
        or any("left_forearm_roll" in (field.dimension_names or ()) for field in fields)
    )


def aloha_spec(schema: Schema) -> MirrorSpec:
    values = {name: rule for name, field in schema.items() if (rule := _aloha_rule(field))}
    return MirrorSpec(ALOHA_NAMES[0], camera_partners(schema), values)


def camera_partners(schema: Schema) -> dict[str, str]:
    """Return the images that change places, going by left and right in their names."""
    partners = {}
    for field in filter(is_image, schema.values()):
        other = other_side(field.name)
        if other == field.name:
            continue
        if other not in schema:
            raise UsageError(
                f"{field.name} changes places with {other}, which is not there. Leave it out with "
                "--drop, or write a spec (--spec FILE) in which it stays."
            )
        check_partners(field, schema[other])
        partners[field.name] = other
    return partners


def _aloha_rule(field: Field) -> Mirroring | None:
    """Return a field's rule, or None, also where the dimensions' names show another layout."""
    level = last_level(field).removesuffix("_exact")
    if field.dtype.kind not in "if":
        return None
    if any(group.kind in ("position", "rotation") for group in field.groups):
        return None
    if level in _BASE_FIELDS and field.shape == (2,):
        return _BASE
    if level not in _JOINT_FIELDS:
        return None
    rule = _ARMS if field.shape == (14,) else None
    if level.startswith("action") and field.shape == (16,):
        rule = _ARMS_AND_BASE
    labels = field.dimension_names or ()
    mirrored = list(map(other_side, labels))
    if rule and len(labels) == field.size and mirrored != list(labels):
        return rule if mirrored == [labels[source] for source in rule.order] else None
    return rule


def embodiment_spec(schema: Schema) -> MirrorSpec | None:
    """Return the spec of a two-sided robot, or None unless it covers the state and the action."""
    partners, values = {}, {}
    for name, field in schema.items():
        other = schema.get(other_side(name), field)
        if field.groups and (rule := _described_rule(field, other)):
            values[name] = rule
            if other is not field:
                check_partners(field, other)
                partners[name] = other.name
    parts = vector_parts(schema)
    sides = {group.side for part in parts for group in schema[part].groups}
    if not {"left", "right"} <= sides or not all(part in values for part in parts):
        return None
    return MirrorSpec(EMBODIMENT_SPEC, camera_partners(schema) | partners, values)


def _described_rule(field: Field, source: Field) -> Mirroring | None:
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
