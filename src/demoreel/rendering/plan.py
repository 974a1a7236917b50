"""Decide which files a rendering writes, and whether it may write them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.field import Role
from demoreel.rendering.tasks import CameraVideo, DashboardVideo, Plots, Task
from demoreel.storage.source_file import is_remote

LAYOUTS = ("cameras", "side-by-side", "dashboard")


def plan_tasks(
    dataset: Dataset, count: int, labels: Mapping[str, str], layout: str, plots: bool
) -> list[Task]:
    """Return the tasks for the first `count` episodes, in order."""
    if layout not in LAYOUTS:
        raise UsageError(f"--layout cannot be {layout!r}. Use one of: {', '.join(LAYOUTS)}.")
    schema = dataset.schema
    has_joints = bool(
        schema.vectors or schema.with_role(Role.STATE) + schema.with_role(Role.ACTION)
    )
    if plots and not has_joints:
        raise UsageError(
            f"{dataset.path} has no state or action to plot. Name them with --state and --action."
        )
    if not labels and not plots and not (layout == "dashboard" and has_joints):
        remedy = "Use --plots or --layout dashboard" if has_joints else "See demoreel info"
        raise UsageError(f"{dataset.path} has no camera to render. {remedy} for its numbers.")
    tasks: list[Task] = []
    for position in range(count):
        stem = f"episode_{dataset.numbers[position]}"
        if layout == "dashboard":
            tasks.append(DashboardVideo(position, f"{stem}_dashboard.mp4", "dashboard"))
        elif layout == "side-by-side":
            label = " | ".join(labels.values())
            tasks.append(CameraVideo(position, f"{stem}_side_by_side.mp4", label, tuple(labels)))
        else:
            for name, label in labels.items():
                file = f"{stem}_{label}.mp4" if len(labels) > 1 else f"{stem}.mp4"
                tasks.append(CameraVideo(position, file, label, (name,)))
        if plots:
            tasks.append(Plots(position, f"{stem}_plots.png", "plots"))
    return tasks


def check_outside_source(path: Path, dataset: Dataset) -> None:
    for source in dataset.inputs or [dataset.path]:
        if not is_remote(source) and path.is_relative_to(source):
            raise UsageError(
                f"{path} is inside the source, {source}, which is never modified. "
                "Choose a place outside it."
            )


def check_folder(folder: Path, files: Sequence[str], overwrite: bool) -> None:
    """Refuse to replace any of these files without `overwrite`. Other files are left alone."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Name a folder for the videos.")
    taken = [] if overwrite else [file for file in files if (folder / file).exists()]
    if taken:
        raise DemoreelError(
            f"{folder / taken[0]} already exists. Choose another folder, or pass --overwrite."
        )
