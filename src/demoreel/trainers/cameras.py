"""Choose the cameras for a model that has a fixed set of views."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from demoreel.embodiment.names import side_in, words
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema

_WRIST = {"wrist", "hand", "gripper", "eye"}
_MAIN = {"high", "top", "head", "front", "agentview", "primary", "main", "base", "ego"}


class Views(NamedTuple):
    outside: list[Field]
    """The main view comes first."""
    wrists: list[Field]
    """The left one comes first."""


def views(schema: Schema) -> Views:
    """Sort the cameras by their names. Without an outside view, a wrist's takes its place."""
    cameras = schema.with_role(Role.CAMERA)
    wrists = [camera for camera in cameras if _WRIST.intersection(words(camera.name))]
    wrists.sort(key=lambda camera: side_in(camera.name) == "right")
    outside = [camera for camera in cameras if camera not in wrists]
    outside.sort(key=lambda camera: _MAIN.isdisjoint(words(camera.name)))
    return Views(outside, wrists) if outside else Views(wrists[:1], wrists[1:])


def view_notes(schema: Schema, chosen: Mapping[str, Field | None]) -> list[Note]:
    """Say which camera fills each view, where there was a choice."""
    cameras = schema.with_role(Role.CAMERA)
    if len(cameras) < 2:
        return []
    text = "; ".join(f"{view} is {camera.name}" for view, camera in chosen.items() if camera)
    in_wrist_views = [camera for view, camera in chosen.items() if "wrist" in view]
    if spare := [camera.name for camera in views(schema).outside if camera in in_wrist_views]:
        text += f"; no name marks {' or '.join(spare)} as a wrist camera, but a view was free"
    if unused := [camera.name for camera in cameras if camera not in chosen.values()]:
        text += f"; the model has no view for {', '.join(unused)}"
    return [Note("assumption", f"by the cameras' names, {text} (override: --rename or --drop)")]
