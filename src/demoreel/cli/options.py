"""Options that mean the same on every command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset

SOURCE = "What the source does not say"
CHOOSE = "Choosing episodes"
OUTPUT = "Output"
RUNNING = "Running"


def option(panel: str | None, name: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=text, metavar=metavar, rich_help_panel=panel)


Fps = Annotated[
    float | None, option(SOURCE, "--fps", "The recording's rate. Changes no row.", "HZ")
]
Robot = Annotated[str | None, option(SOURCE, "--robot", "The robot's name.", "NAME")]
Action = Annotated[
    str | None, option(SOURCE, "--action", "Fields to join into the action, in order.", "A,B,C")
]
State = Annotated[
    str | None, option(SOURCE, "--state", "Fields to join into the state, in order.", "A,B,C")
]
Bgr = Annotated[
    str | None, option(SOURCE, "--bgr", "Cameras stored as BGR, or all, or none.", "CAMERAS")
]
Split = Annotated[str | None, option(CHOOSE, "--split", "Only this split.", "NAME")]
Episodes = Annotated[
    str | None, option(CHOOSE, "--episodes", "Only these source numbers, inclusive.", "0-9,15")
]
Debug = Annotated[bool, option(None, "--debug", "Show a traceback with an error.")]


def open_source(
    source: str,
    *,
    fps: float | None,
    robot: str | None,
    bgr: str | None,
    split: str | None,
    episodes: str | None,
    action: str | None,
    state: str | None,
) -> Dataset:
    """Open it, and apply the edit options in their fixed order."""
    from demoreel import edit
    from demoreel.api.reading import open

    dataset = open(source, fps=fps, robot=robot, bgr=bgr)
    dataset = edit.select(dataset, split=split, episodes=episodes)
    if action is not None:
        dataset = edit.set_action(dataset, action)
    if state is not None:
        dataset = edit.set_state(dataset, state)
    return dataset
