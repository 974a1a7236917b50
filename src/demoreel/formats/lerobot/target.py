"""Hold all that is settled about a LeRobot output before any episode is written."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from demoreel.formats.lerobot.cameras import Camera
from demoreel.formats.lerobot.labels import Record, label_record
from demoreel.formats.lerobot.layout import LeRobotLayout
from demoreel.model.episode import Episode


@dataclass(frozen=True)
class Target:
    is_v3: bool
    layout: LeRobotLayout
    cameras: Mapping[str, Camera]
    """These are keyed by feature, in the layout's order."""
    fps: float
    robot: str | None
    side_files: Mapping[str, Path]
    """LeRobot's tools look for these auxiliary files, which are keyed by their name in the output.
    """
    writes_scores: bool = True
    has_instructions: bool = True
    """This is False if an earlier write supplied the task, which may then well be empty."""

    def label_record(self, episode: Episode) -> Record:
        layout = self.layout
        return label_record(episode, self.fps, self.is_v3, layout.keys, layout.camera_keys)
