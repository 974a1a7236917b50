"""Which frame of which video belongs to each of an episode's rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from demoreel.formats.lerobot.reading.catalog import VideoSpan
from demoreel.media.video_column import MISSING, IndexedClip, video_errors
from demoreel.media.video_index import VideoIndex, index_video
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.notes import Note
from demoreel.storage.source_file import SourceFile

_NEAR = 0.25
"""Of a step: how far a frame may be from a row's time and still be that row's."""


@dataclass(frozen=True)
class Pairing:
    index: VideoIndex
    frames: Array
    """By step, or `MISSING`."""
    available: int
    place: Place

    def clip(self, colours: Callable[[], Array | None] | None = None) -> IndexedClip:
        """`colours` is stated of all of the episode's frames, so it holds only if all are used."""
        colours = colours if self.available == len(self.frames) else None
        return IndexedClip(self.index, self.frames, self.place, self._missing, colours=colours)

    @property
    def damage(self) -> DamagedDataError | None:
        lacking = np.flatnonzero(self.frames == MISSING)
        return self._missing(int(lacking[0])) if lacking.size else None

    @property
    def notes(self) -> list[Note]:
        text = f"{self.place.field} has video frames that belong to no row; they are left out"
        return (
            [Note("warning", text, "surplus-frames")] if self.available > len(self.frames) else []
        )

    def _missing(self, step: int) -> DamagedDataError:
        sound = int(np.argmax(self.frames == MISSING))
        trim = f", or keep its first steps with --episodes {self.place.episode} --trim :{sound}"
        return DamagedDataError(
            self.place.at(step),
            f"the video has {self.available:,} frames for {len(self.frames):,} rows, and none at "
            "this row's time",
            f"Leave the episode out with --skip-bad{trim if sound else ''}.",
        )


def find_video(root: Path, span: VideoSpan | None, number: int, key: str) -> SourceFile:
    file = SourceFile.find(root / span.name) if span else None
    if file is None:
        raise DamagedDataError(
            Place(root / span.name if span else root, number, key),
            "the video is missing",
            f"Restore it, or leave out such episodes (--skip-bad) or the camera (--drop {key}).",
        )
    return file


def pair_frames(
    root: Path,
    span: VideoSpan | None,
    place: Place,
    length: int,
    fps: float,
    timestamps: Callable[[], Array | None],
) -> Pairing:
    """One to one where the counts agree, since rows may carry a jittery clock. Else by time."""
    file = find_video(root, span, place.episode or 0, place.field or "")
    place = Place(file.path, place.episode, place.field)
    with video_errors(place):
        index = index_video(file)
    start, end = (span.start, span.stop) if span else (0, None)
    first, stop = index.first_shown, len(index)
    if end is not None:
        first, stop = frames_between(index, np.array([start, end]), fps).tolist()
    frames = np.arange(first, max(first, stop))
    if len(frames) == length:
        return Pairing(index, frames, length, place)
    stated = timestamps()
    times = start + (np.arange(length) / fps if stated is None else stated)
    return Pairing(index, _at_times(index.seconds[frames], frames, times, fps), len(frames), place)


def frames_between(index: VideoIndex, ends: Array, fps: float) -> Array:
    """The frame at which each end of a span lies."""
    return np.asarray(np.searchsorted(index.seconds, ends - _NEAR / fps))


def _at_times(seconds: Array, frames: Array, times: Array, fps: float) -> Array:
    if not len(frames):
        return np.full(len(times), MISSING)
    nearest = np.searchsorted((seconds[1:] + seconds[:-1]) / 2, times)
    near = np.abs(seconds[nearest] - times) <= _NEAR / fps
    return np.where(near, frames[nearest], MISSING)
