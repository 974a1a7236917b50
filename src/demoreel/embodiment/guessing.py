"""Describe the fields that neither the user, the sidecar nor the format has described."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from demoreel.embodiment.evidence import are_no_targets, is_out_of_range, sample
from demoreel.embodiment.names import from_names
from demoreel.embodiment.presets import preset_fields
from demoreel.embodiment.templates import assumed
from demoreel.model.dataset import Dataset
from demoreel.model.field import Field, Role

_ROBOTS = {
    r"so[-_]?(10[01]|follower)": "so101",
    r"koch": "koch",
    r"aloha": "aloha",
    r"unitree.?g1": "unitree-g1",
}
_DROID = ("state.cartesian_position", "state.joint_position", "state.gripper_position")


def guess_embodiment(dataset: Dataset) -> Dataset:
    """Describe what is left from the robot's name and the dimensions' names, with a note each."""
    schema = dataset.schema
    for pattern, preset in _ROBOTS.items():
        if re.search(pattern, dataset.robot or "", re.IGNORECASE):
            fields = map(_without_units, preset_fields(preset, schema))
            dataset = guessed(dataset, fields, f"the robot's name, {dataset.robot}")
    names = " ".join(schema).replace("/", ".")
    if all(name in names for name in _DROID):
        dataset = guessed(dataset, preset_fields("droid", schema), "DROID, which has these names")
    moving = [field for field in schema.values() if field.role in (Role.STATE, Role.ACTION)]
    # An action that was stored as a delta under the state's names must not pass for a target.
    return assumed(dataset, [from_names(f) for f in moving if not f.delta], "the dimensions' names")


def guessed(dataset: Dataset, fields: Iterable[Field], basis: str) -> Dataset:
    """Describe fields by a convention, less the modes and units that one episode contradicts.

    Many robots borrow ALOHA's layout or another's names, and a guess is stored in every output.
    """
    schema = dataset.schema
    new = [f for f in fields if not (schema[f.name].groups or schema[f.name].delta)]
    described = schema.with_fields(new)
    parts = [*described.parts(Role.STATE), *described.parts(Role.ACTION)]
    episodes = sample(dataset, parts, 1) if any(field in parts for field in new) else []
    if not episodes:
        return assumed(dataset, new, basis)
    (values,) = episodes
    groups = [(field, group) for field in new if field in parts for group in field.groups]
    if any(is_out_of_range(group, values[field.name][:, group.span]) for field, group in groups):
        new = list(map(_without_units, new))
    for field, group in groups:
        found = described.reference(group)
        is_target = group.mode == "absolute" and group.kind in ("joint", "position")
        if is_target and found and found[0] is not field and found[0].name in values:
            action, state = values[field.name], values[found[0].name]
            is_action = field in described.parts(Role.ACTION)
            if is_action and are_no_targets([action[:, group.span]], [state[:, found[1].span]]):
                new = [_without_targets(f) if f.role is Role.ACTION else f for f in new]
    return assumed(dataset, new, basis)


def _without_targets(field: Field) -> Field:
    groups = (replace(g, mode=None) if g.mode == "absolute" else g for g in field.groups)
    return field.with_groups(groups)


def _without_units(field: Field) -> Field:
    """Keep the layout alone, since recorders of one robot differ in units and in gripper values."""
    return field.with_groups(replace(g, unit=None, open=None, closed=None) for g in field.groups)
