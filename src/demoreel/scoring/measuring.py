"""Read each episode once, and keep the few numbers by which it is judged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from demoreel.edit.idle import moving_steps, watched_values
from demoreel.edit.selection import task_of
from demoreel.jobs.tasks import Tick
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.scoring.channels import FEWEST_STEPS, Channels
from demoreel.scoring.images import CameraMeasures, cameras_of, measure_camera
from demoreel.scoring.motion import Motion, measure_motion
from demoreel.scoring.result import Flag, Range

_LEAST_LAG_SECONDS = 0.2


@dataclass
class Measured:
    """This record holds one episode's measures. `damage` says why any are missing."""

    length: int = 0
    task: str = ""
    moving: Range | None = None
    motion: Motion | None = None
    cameras: dict[str, CameraMeasures] = field(default_factory=dict)
    damage: list[Flag] = field(default_factory=list)


class Measurer:
    """A measurer holds what every worker needs to measure a dataset's episodes."""

    versions = f"NumPy {np.__version__}"

    def __init__(self, dataset: Dataset, images: bool) -> None:
        self.dataset = dataset
        self.channels = Channels(dataset)
        self.cameras = [camera.name for camera in cameras_of(dataset.schema)] if images else []
        self.least_lag = max(2, round(_LEAST_LAG_SECONDS * self.channels.rate))
        self._watched = watched_values(dataset.schema)

    def measure(self, tick: Tick, numbers: Sequence[int]) -> list[Measured]:
        measured = list(map(self._episode, numbers))
        tick(len(measured), sum(episode.length for episode in measured))
        return measured

    def _episode(self, number: int) -> Measured:
        measured = Measured()
        try:
            episode = self.dataset.source.episode(number)
            measured.length, measured.task = episode.length, task_of(self.dataset.schema, episode)
            with np.errstate(all="ignore"):
                pose = self._motion(episode, measured)
            for name in (name for name in self.cameras if name in episode and episode.length):
                reach = self.channels.reach
                try:
                    measured.cameras[name] = measure_camera(
                        episode[name], pose, reach, self.least_lag
                    )
                except DamagedDataError as error:
                    measured.damage.append(_corrupt(error, measured.length, name))
        except DamagedDataError as error:
            measured.damage.append(_corrupt(error, measured.length, error.place.field))
        return measured

    def _motion(self, episode: Episode, measured: Measured) -> Array | None:
        """Measure the motion, and return the pose that the cameras are compared with."""
        channels = self.channels
        if episode.length < FEWEST_STEPS or not channels.all:
            return None
        values = channels.read(episode)
        steps, columns = np.nonzero(~np.isfinite(values))
        if len(steps):
            channel = channels.all[columns[0]]
            span = (int(steps[0]), int(steps[-1]) + 1)
            reason = f"{channel} is NaN or infinite"
            measured.damage.append(Flag("corrupt", reason, len(set(steps)), 0, span, channel.field))
            return None
        measured.motion = measure_motion(channels, values)
        if moving := moving_steps(episode, self._watched):
            measured.moving = (moving.start, moving.stop)
        return channels.poses(values)[:, channels.is_pose] if channels.is_pose.any() else None


def _corrupt(error: DamagedDataError, length: int, field: str | None) -> Flag:
    return Flag(
        "corrupt", f"{field or 'it'} cannot be read: {error.problem}", 1, 0, (0, length), field
    )
