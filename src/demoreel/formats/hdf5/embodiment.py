"""Describe what the numbers mean in robomimic's, Isaac Lab's and ALOHA's files."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from demoreel.embodiment.guessing import guessed
from demoreel.embodiment.presets import osc_action, preset_fields, robosuite_observations
from demoreel.embodiment.templates import Template, assumed, fitted, pose
from demoreel.model.dataset import Dataset


def described(dataset: Dataset) -> Dataset:
    """Return the dataset with the groups that its controller or its layout variant gives."""
    schema = dataset.schema
    if dataset.format == "isaac-lab":
        form = "quat_xyzw" if dataset.attrs.get("/@format_version") else "quat_wxyz"
        position, rotation = pose(form, frame="base")
        templates = [
            Template(r".*eef_pos", [position]),
            Template(r".*eef_quat", [rotation]),
            Template(r".*_(quat|quat_w)", [replace(rotation, name="orientation", side="object")]),
            Template(r".*root_pose", pose(form, side="root")),
        ]
        return assumed(dataset, fitted(schema, templates), None)
    if dataset.format == "aloha":
        return guessed(dataset, preset_fields("aloha", schema), "ALOHA's conventions")
    controller = _controller(dataset.attrs)
    if controller is None:
        return dataset
    return assumed(dataset, fitted(schema, [*_action(controller), *robosuite_observations()]), None)


def _controller(attrs: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Return the configuration of robosuite's arm controller, where the file holds one."""
    try:
        arguments = attrs.get("env_args") or attrs["env_info"]
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        config = arguments.get("env_kwargs", arguments)["controller_configs"]
        # Since robosuite 1.5, there is a controller for each part of the body.
        return dict(config["body_parts"]["right"] if "body_parts" in config else config)
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def _action(controller: Mapping[str, Any]) -> list[Template]:
    if controller.get("type") != "OSC_POSE":
        return []
    if controller.get("input_type") == "absolute" or controller.get("control_delta") is False:
        return osc_action(None)
    try:
        limits = [float(value) / controller["input_max"] for value in controller["output_max"]]
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return []
    return osc_action(limits) if len(limits) == 6 and all(limits) else []
