"""Read the groups in GR00T's meta/modality.json, and write one for a source that has none."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from demoreel.contract.outputs import UniqueNames, short_name
from demoreel.embodiment.names import side_in, words
from demoreel.embodiment.templates import assumed
from demoreel.formats.lerobot.layout import Feature, Kind, LeRobotLayout
from demoreel.formats.lerobot.names import ACTION, STATE
from demoreel.formats.lerobot.paths import MODALITY
from demoreel.geometry.rotations import rotation_size
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, covering
from demoreel.model.field import Field
from demoreel.model.schema import Schema

# GR00T's `quaternion` and Euler angles are left out, as datasets differ in their order.
_ROTATIONS = {"axis_angle": "rotvec", "rotation_6d": "6d_rows", "matrix": "matrix"}
_LIMBS = {"arm", "joint", "joints", "leg", "hand", "waist", "neck", "head"}


def described(dataset: Dataset) -> Dataset:
    """Return the dataset with the groups of its modality file. `check` reports a malformed one."""
    try:
        content = json.loads(dataset.side_files[MODALITY].read_bytes())
        found = list(_declared_groups(content, dataset))
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return dataset
    fields: dict[str, Field] = {}
    for name, group in found:
        field = fields.get(name, dataset.schema[name])
        if not any(
            other.name == group.name or (other.start < group.stop and group.start < other.stop)
            for other in field.groups
        ):
            fields[name] = field.with_groups([*field.groups, group])
    telling = [f for f in fields.values() if any(g.kind != "other" or g.mode for g in f.groups)]
    return assumed(dataset, telling, f"the groups' names in {MODALITY}")


def _declared_groups(content: Mapping[str, Any], dataset: Dataset) -> Iterator[tuple[str, Group]]:
    for section, usual in (("action", ACTION), ("state", STATE)):
        for name, entry in content.get(section, {}).items():
            field = dataset.schema.get(entry.get("original_key") or usual)
            start, stop = int(entry["start"]), int(entry["end"])
            if field and not field.is_text and 0 <= start < stop <= field.size:
                yield field.name, _group(Group(name, "other", start, stop, side_in(name)), entry)


def _group(group: Group, entry: Mapping[str, Any]) -> Group:
    named = set(words(group.name))
    # `"absolute": false` does not tell an offset from an increment.
    if named & {"vel", "velocity"}:
        return replace(group, mode="velocity")
    group = replace(group, mode="absolute" if entry.get("absolute") is True else None)
    if entry.get("rotation_type") or "rotation" in named:
        form = _ROTATIONS.get(entry.get("rotation_type", ""))
        fits = form is not None and rotation_size(form) == group.size
        return replace(group, kind="rotation", rotation=form if fits else None)
    if "gripper" in named:
        return replace(group, kind="gripper")
    if named & {"pos", "position"} and not named & {"joint", "joints", "base"} and group.size == 3:
        return replace(group, kind="position")
    is_limb = named & _LIMBS and not named & {"eef", "pose", "effort", "torque"}
    return replace(group, kind="joint") if is_limb else group


def describe_modality(layout: LeRobotLayout) -> dict[str, Any] | None:
    """Return the file's content, or None unless there are both a state and an action."""
    features = {feature.key: feature for feature in layout.of_kind(Kind.NUMBERS)}
    if not all(key in features and len(features[key].shape) == 1 for key in (STATE, ACTION)):
        return None
    names = UniqueNames()
    return {
        "state": _slices(features[STATE]),
        "action": _slices(features[ACTION]),
        "video": {
            names.claim(short_name(video.field)): {"original_key": video.key}
            for video in layout.of_kind(Kind.VIDEO)
        },
        "annotation": {"human.action.task_description": {"original_key": "task_index"}},
    }


def updated_modality(
    stored: Mapping[str, Any], layout: LeRobotLayout, before: Schema, after: Schema
) -> dict[str, Any] | None:
    """Return a generated file after an edit. Unchanged vectors keep the keys that configs name."""
    fresh = describe_modality(layout)
    vectors = {"state": STATE, "action": ACTION}
    same = [key for key, name in vectors.items() if before.get(name) == after.get(name)]
    return fresh and fresh | {key: stored[key] for key in same if key in stored}


def _slices(vector: Feature) -> dict[str, dict[str, Any]]:
    """Return a slice for each of the embodiment's groups, and for each part that has none."""
    names, slices, start = UniqueNames(), {}, 0
    rotation_types = {form: name for name, form in _ROTATIONS.items()}
    for part in vector.parts:
        for group in covering(part.groups, part.size):
            entry: dict[str, Any] = {"start": start + group.start, "end": start + group.stop}
            if group.rotation in rotation_types:
                entry["rotation_type"] = rotation_types[group.rotation]
            if group.is_relative:
                entry["absolute"] = False
            is_unnamed = group.size == part.size and group.kind == "other"
            slices[names.claim(short_name(part) if is_unnamed else group.name)] = entry
        start += part.size
    return slices
