"""The video frame that belongs to each of an episode's rows, and those frames' statistics."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from demoreel.formats.lerobot.clock import is_regular
from demoreel.formats.lerobot.reading.catalog import VideoSpan
from demoreel.media.video_column import MISSING, IndexedClip, video_errors
from demoreel.media.video_index import VideoIndex, index_video
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field
from demoreel.model.notes import Note
from demoreel.stats.colours import are_possible
from demoreel.stats.summary import STATISTICS
from demoreel.storage.parquet_column import integers_of, numbers_of
from demoreel.storage.parquet_rows import read_table
from demoreel.storage.source_file import SourceFile

_NUMBERS = Field("", np.dtype(np.float64), ())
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
            f"the video has {self.available:,} frames for {len(self.frames):,} rows, and none for "
            "this row",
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
    """Pair rows with frames: in order where the counts agree, and otherwise by time.

    Timestamps from a real clock do not say which frame a row has, unless the video is uneven too.
    """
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
    seconds, times, regular = index.seconds[frames], timestamps(), np.arange(length) / fps
    if times is not None and not _is_on_grid(times, fps):
        gaps = np.diff(seconds)
        if len(gaps) < 2 or np.ptp(gaps) < _NEAR / fps:
            in_order = np.append(frames, np.full(length, MISSING))[:length]
            return Pairing(index, in_order, len(frames), place)
        times = regular if _is_on_grid(seconds - start, fps) else times
    times = start + (regular if times is None else times)
    return Pairing(index, _at_times(seconds, frames, times, fps), len(frames), place)


def _is_on_grid(times: Array, fps: float) -> bool:
    return is_regular(times, fps, np.round(times * fps))


def frames_between(index: VideoIndex, ends: Array, fps: float) -> Array:
    """The frame at which each end of a span lies."""
    return np.asarray(np.searchsorted(index.seconds, ends - _NEAR / fps))


def _at_times(seconds: Array, frames: Array, times: Array, fps: float) -> Array:
    if not len(frames):
        return np.full(len(times), MISSING)
    nearest = np.searchsorted((seconds[1:] + seconds[:-1]) / 2, times)
    near = np.abs(seconds[nearest] - times) <= _NEAR / fps
    return np.where(near, frames[nearest], MISSING)


def stated_colours(table: Path, number: int, key: str) -> Array | None:
    """Return a v3.0 camera's statistics by channel, if all are declared and possible."""
    file = SourceFile.find(table)
    rows, values = _read_colours(file, key) if file else ({}, ())
    return values[rows[number]] if number in rows else None


@lru_cache(maxsize=16)
def _read_colours(file: SourceFile, key: str) -> tuple[Mapping[int, int], Sequence[Array]]:
    names = [f"stats/{key}/{name}" for name in STATISTICS]
    try:
        table = read_table(file, ["episode_index", *names])
        columns = [numbers_of(table[name].combine_chunks(), _NUMBERS) for name in names]
        values = np.stack([column.reshape(len(table), 3) for column in columns], axis=1)
        numbers = integers_of(table["episode_index"]).tolist()
    except (DamagedDataError, KeyError, ValueError):
        return {}, ()
    with np.errstate(all="ignore"):
        possible = np.flatnonzero(are_possible(values)).tolist()
    return {numbers[row]: row for row in possible}, list(values)
