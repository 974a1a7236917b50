"""The options that every command takes for reading its source, and applying them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import demoreel
from demoreel.cli.command import Function, option_group, value

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset

_choosing = option_group(
    "Choosing episodes",
    split=value("NAME", "Only this split."),
    episodes=value("0-9,15", "Only these source numbers, inclusive."),
)
_declaring = option_group(
    "What the source does not say",
    fps=value("HZ", "The recording's rate. Changes no row.", type=float),
    robot=value("NAME", "The robot's name."),
    action=value("A,B,C", "Fields to join into the action, in order."),
    state=value("A,B,C", "Fields to join into the state, in order."),
    bgr=value("CAMERAS", "Cameras stored as BGR, or all, or none."),
)


def source_options(function: Function) -> Function:
    """The command passes these on to `open_source`."""
    return _choosing(_declaring(function))


def open_source(
    source: str,
    *,
    split: str | None,
    episodes: str | None,
    fps: float | None,
    robot: str | None,
    action: str | None,
    state: str | None,
    bgr: str | None,
) -> Dataset:
    """Open it, and apply the edit options in their fixed order."""
    dataset = demoreel.open(source, fps=fps, robot=robot, bgr=bgr)
    dataset = demoreel.edit.select(dataset, split=split, episodes=episodes)
    if action is not None:
        dataset = demoreel.edit.set_action(dataset, action)
    if state is not None:
        dataset = demoreel.edit.set_state(dataset, state)
    return dataset
