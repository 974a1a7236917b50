"""Define the tasks of a rendering. Each writes one file, and returns its outcome."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import av
from av.video.reformatter import VideoReformatter

from demoreel.jobs.tasks import Tick
from demoreel.media.frames import rgb_pixels
from demoreel.media.h264_file import plays_in_browsers, write_h264
from demoreel.media.video import write_mp4
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Role
from demoreel.model.stored import CopyablePackets, VideoClip
from demoreel.rendering.cameras import image_column, thumbnail
from demoreel.rendering.curves import CurveReader, Panel
from demoreel.rendering.instructions import instructions_of, summarise
from demoreel.rendering.side_by_side import side_by_side_frames

THUMBNAILS = "thumbnails"

_THUMBNAIL_SIDE = 480

Item = TypeVar("Item")


@dataclass(frozen=True)
class Rendering:
    """All tasks share this job, which each worker receives once."""

    dataset: Dataset
    labels: Mapping[str, str]
    fps: float
    folder: Path


@dataclass
class Outcome:
    written: bool = False
    thumbnail: str | None = None
    length: int | None = None
    instruction: str = ""
    words: str = ""
    """The gallery searches these words, which come from all of the episode's instructions."""
    warnings: list[str] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    """Each text names a corrupt place, and says what is wrong there."""

    def note_damage(self, error: DamagedDataError, folder: Path) -> None:
        """Record an error without its absolute path, because galleries get passed around."""
        self.damage.append(f"{error.place.relative_to(folder)}: {error.problem}")


@dataclass(frozen=True)
class Task(ABC):
    position: int
    file: str
    label: str
    """The gallery shows the file under this label."""

    def __call__(self, job: Rendering, tick: Tick) -> Outcome:
        outcome = Outcome()
        progress = _Progress(tick)
        try:
            episode = job.dataset[self.position]
            outcome.length = progress.length = episode.length
            try:
                instructions = instructions_of(job.dataset.schema, episode)
                outcome.instruction = summarise(instructions)
                words = (word for _, text in instructions for word in text.split())
                outcome.words = " ".join(dict.fromkeys(words))
            except DamagedDataError as error:
                outcome.note_damage(error, job.dataset.folder)
            if episode.length:
                outcome.written = self.write(job, episode, outcome, progress)
            else:
                outcome.warnings.append("it has no steps")
        except DamagedDataError as error:
            outcome.note_damage(error, job.dataset.folder)
        progress.finish()
        return outcome

    @abstractmethod
    def write(
        self, job: Rendering, episode: Episode, outcome: Outcome, progress: _Progress
    ) -> bool:
        """Write the file, or return False if the episode has nothing for it."""

    def _title(self, job: Rendering) -> str:
        return f"{job.dataset.name} · episode {job.dataset.numbers[self.position]}"

    def _keep_thumbnail(self, job: Rendering, outcome: Outcome, jpeg: bytes) -> None:
        outcome.thumbnail = f"{THUMBNAILS}/{Path(self.file).stem}.jpg"
        (job.folder / outcome.thumbnail).write_bytes(jpeg)

    def _encode(
        self, job: Rendering, outcome: Outcome, frames: Iterable[av.VideoFrame], longest_side: int
    ) -> None:
        first: list[bytes] = []

        def watched() -> Iterator[av.VideoFrame]:
            for frame in frames:
                if not first:
                    first.append(thumbnail(rgb_pixels(frame, VideoReformatter()), longest_side))
                yield frame

        write_h264(job.folder / self.file, watched(), job.fps)
        self._keep_thumbnail(job, outcome, first[0])


@dataclass(frozen=True)
class CameraVideo(Task):
    """This task renders one camera, or several side by side."""

    cameras: Sequence[str]

    def write(
        self, job: Rendering, episode: Episode, outcome: Outcome, progress: _Progress
    ) -> bool:
        cameras = [name for name in self.cameras if name in episode]
        if not cameras:
            return False
        if not cameras[1:] and (packets := _browser_ready(episode, cameras[0])):
            first = thumbnail(image_column(episode, cameras[0])[0], _THUMBNAIL_SIDE)
            copied = progress.counting(packets.read())
            write_mp4(job.folder / self.file, copied, packets.template(), job.fps, packets.delay)
            self._keep_thumbnail(job, outcome, first)
        else:
            frames = progress.counting(side_by_side_frames(episode, cameras))
            self._encode(job, outcome, frames, _THUMBNAIL_SIDE * min(len(cameras), 2))
        return True


class DashboardVideo(Task):
    def write(
        self, job: Rendering, episode: Episode, outcome: Outcome, progress: _Progress
    ) -> bool:
        from demoreel.rendering import dashboard

        board = dashboard.Dashboard(
            episode,
            self._title(job),
            {name: label for name, label in job.labels.items() if name in episode},
            instructions_of(job.dataset.schema, episode),
            _joints(job, episode, outcome, dashboard.MOST_PANELS),
            job.dataset.fps,
        )
        self._encode(job, outcome, progress.counting(board.frames()), 2 * _THUMBNAIL_SIDE)
        return True


class Plots(Task):
    def write(
        self, job: Rendering, episode: Episode, outcome: Outcome, progress: _Progress
    ) -> bool:
        from demoreel.rendering import plots

        panels = _joints(job, episode, outcome, plots.MOST_PANELS)
        if panels:
            title = " · ".join(filter(None, [self._title(job), outcome.instruction]))
            plots.write_plots(job.folder / self.file, title, panels)
        return bool(panels)


def _joints(job: Rendering, episode: Episode, outcome: Outcome, most: int) -> list[Panel]:
    reader = CurveReader(job.dataset.schema, episode)
    panels = reader.joints()
    if reader.damage:
        raise reader.damage[0]
    outcome.warnings += [f"{name} has too many values to draw" for name in reader.too_large]
    if len(panels) > most:
        outcome.warnings.append(
            f"only {most} of {len(panels)} joints are drawn (choose with --state and --action)"
        )
    return panels


def _browser_ready(episode: Episode, camera: str) -> CopyablePackets | None:
    if episode[camera].field.role is not Role.CAMERA or camera in episode.final:
        return None
    stored = episode[camera].stored()
    packets = stored.packets() if isinstance(stored, VideoClip) else None
    return packets if packets and plays_in_browsers(packets.stream) else None


class _Progress:
    """This class reports a task's progress as one unit of work, which its steps share."""

    def __init__(self, tick: Tick) -> None:
        self._tick = tick
        self._left = 1.0
        self.length = 0

    def counting(self, items: Iterable[Item]) -> Iterator[Item]:
        share = 1 / (self.length + 1)
        for item in items:
            yield item
            self._left -= share
            self._tick(share, 1)

    def finish(self) -> None:
        self._tick(self._left, 0)
