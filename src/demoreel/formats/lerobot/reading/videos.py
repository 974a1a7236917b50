"""Pair an episode's rows with video frames, and read those frames' statistics."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from demoreel.formats.lerobot.clock import is_regular
from demoreel.formats.lerobot.reading.catalog import Catalog, VideoSpan
from demoreel.formats.lerobot.reading.table import TableRows
from demoreel.media.mp4 import Orientation, read_orientation
from demoreel.media.video_index import MISSING, VideoFile, VideoIndex, index_video, video_errors
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field
from demoreel.model.notes import Note
from demoreel.stats.colours import are_possible
from demoreel.stats.summary import STATISTICS
from demoreel.storage.parquet_column import integers_of, numbers_of
from demoreel.storage.parquet_rows import read_table
from demoreel.storage.source_file import SourceFile

if TYPE_CHECKING:
    from demoreel.media.video_column import IndexedClip

_NUMBERS = Field("", np.dtype(np.float64), ())
_NEAR = 0.25
"""A frame may be this fraction of a step from a row's time and still be that row's."""
_NEAREST = 0.999
"""lerobot v1 allowed this fraction, where a row gives its frame's time."""
ROTATION_TAG = "rotation-tag"


@dataclass(frozen=True)
class Pairing:
    index: VideoIndex
    frames: Array
    """Each step has its frame's number, or `MISSING`."""
    available: int
    place: Place
    turn: Orientation

    def clip(self, colours: Callable[[], Array | None] | None = None) -> IndexedClip:
        """Return the frames. `colours` describes all of them, so it holds only if all are used."""
        colours = colours if self.available == len(self.frames) else None
        from demoreel.media.video_column import IndexedClip  # Only decoding needs FFmpeg.

        return IndexedClip(self.index, self.frames, self.place, self._missing, colours=colours)

    @property
    def damage(self) -> DamagedDataError | None:
        lacking = np.flatnonzero(self.frames == MISSING)
        return self._missing(int(lacking[0])) if lacking.size else None

    @property
    def notes(self) -> list[Note]:
        notes = [rotation_note(self.place.field or "")] if any(self.turn) else []
        if self.available > len(self.frames):
            text = f"{self.place.field} has video frames that belong to no row; they are left out"
            notes.append(Note("warning", text, "surplus-frames"))
        return notes

    def _missing(self, step: int) -> DamagedDataError:
        valid = int(np.argmax(self.frames == MISSING))
        trim = f", or keep its first steps with --episodes {self.place.episode} --trim :{valid}"
        return DamagedDataError(
            self.place.at(step),
            f"the video has {self.available:,} frames for {len(self.frames):,} rows, and none for "
            "this row",
            f"Leave the episode out with --skip-bad{trim if valid else ''}.",
        )


def rotation_note(key: str) -> Note:
    text = (
        f"{key} has video with a rotation tag, which turns every episode in that file. It is read "
        "turned, as by lerobot's default backend, and a copy stores the turned frames with no tag. "
        "See in `demoreel view` that each episode is upright"
    )
    return Note("warning", text, ROTATION_TAG)


def find_video(catalog: Catalog, span: VideoSpan | None, number: int, key: str) -> VideoFile:
    file, root = catalog.video_file(span.name) if span else None, catalog.info.root
    if file is not None:
        return file
    if reason := catalog.found.unplaced.get(key):
        raise DamagedDataError(
            Place(root, number, key),
            f"its frames cannot be placed, as {reason}",
            f"Make the metadata and the files' names agree, or add --drop {key}.",
            "unreadable-field",
        )
    if span is None:
        raise DamagedDataError(
            Place(root, number, key),
            "the episode table does not say where its video is",
            f"Leave out such episodes (--skip-bad) or the camera (--drop {key}).",
            "missing-frames",
        )
    raise DamagedDataError(
        Place(root / span.name, number, key),
        "the video is missing",
        f"Restore it, or leave out such episodes (--skip-bad) or the camera (--drop {key}).",
    )


@lru_cache(maxsize=256)
def orientation_of(file: VideoFile) -> Orientation:
    return read_orientation(file)


def pair_frames(
    catalog: Catalog, place: Place, length: int, rows: Callable[[], TableRows]
) -> Pairing:
    """Pair rows with frames: in order where the counts agree, and otherwise by time.

    Timestamps from a real clock do not say which frame a row has, unless the video is uneven too.
    """
    number, key, fps = place.episode or 0, place.field or "", catalog.info.fps
    span = catalog.video(number, key)
    file = find_video(catalog, span, number, key)
    place = Place(file.path, place.episode, place.field)
    with video_errors(place):
        index, turn = index_video(file), orientation_of(file)
    paired = partial(Pairing, index, place=place, turn=turn)
    if (times := catalog.frame_times(rows, key)) is not None:
        shown = np.arange(index.first_shown, len(index))
        frames = _at_times(index.seconds[shown], shown, times, fps, _NEAREST)
        return paired(frames, min(len(shown), length))
    start, end = (span.start, span.stop) if span else (0, None)
    first, stop = index.first_shown, len(index)
    if end is not None:
        first, stop = frames_between(index, np.array([start, end]), fps).tolist()
    frames = np.arange(first, max(first, stop))
    if len(frames) == length:
        return paired(frames, length)
    seconds, times, regular = index.seconds[frames], rows().timestamps, np.arange(length) / fps
    if times is not None and not _is_on_grid(times, fps):
        gaps = np.diff(seconds)
        if len(gaps) < 2 or np.ptp(gaps) < _NEAR / fps:
            in_order = np.append(frames, np.full(length, MISSING))[:length]
            return paired(in_order, len(frames))
        times = regular if _is_on_grid(seconds - start, fps) else times
    times = start + (regular if times is None else times)
    return paired(_at_times(seconds, frames, times, fps), len(frames))


def _is_on_grid(times: Array, fps: float) -> bool:
    return is_regular(times, fps, np.round(times * fps))


def frames_between(index: VideoIndex, ends: Array, fps: float) -> Array:
    """Return the frame at which each end of a span lies."""
    return np.asarray(np.searchsorted(index.seconds, ends - _NEAR / fps))


def _at_times(
    seconds: Array, frames: Array, times: Array, fps: float, within: float = _NEAR
) -> Array:
    if not len(frames):
        return np.full(len(times), MISSING)
    nearest = np.searchsorted((seconds[1:] + seconds[:-1]) / 2, times)
    near = np.abs(seconds[nearest] - times) <= within / fps
    return np.where(near, frames[nearest], MISSING)


def declared_colours(table: Path, number: int, key: str) -> Array | None:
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
