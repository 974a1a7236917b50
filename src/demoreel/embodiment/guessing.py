"""Describing the fields that neither the user, the sidecar nor the format has described."""

from __future__ import annotations

import re
from dataclasses import replace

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


def guess_embodiment(dataset: Dataset) -> Dataset:
    """Describe what is left from the robot's name and the dimensions' names, with a note each."""
    schema = dataset.schema
    for pattern, preset in _ROBOTS.items():
        if re.search(pattern, dataset.robot or "", re.IGNORECASE):
            fields = map(_without_units, preset_fields(preset, schema))
            dataset = assumed(dataset, fields, f"the robot's name, {dataset.robot}")
    if any(name.replace("/", ".").endswith("state.cartesian_position") for name in schema):
        dataset = assumed(dataset, preset_fields("droid", schema), "DROID, which has these names")
    moving = [field for field in schema.values() if field.role in (Role.STATE, Role.ACTION)]
    # An action that was stored as a delta under the state's names must not pass for a target.
    return assumed(dataset, [from_names(f) for f in moving if not f.delta], "the dimensions' names")


def _without_units(field: Field) -> Field:
    """Keep the layout alone, since recorders of one robot differ in units and in gripper values."""
    if field.delta:
        return replace(field, groups=())
    return field.with_groups(replace(g, unit=None, open=None, closed=None) for g in field.groups)
