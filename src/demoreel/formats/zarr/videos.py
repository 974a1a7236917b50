"""Read Diffusion Policy's cameras, which are `videos/<episode>/<camera>.mp4` beside the buffer."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from demoreel.formats.zarr.detect import RECORDING, VIDEOS
from demoreel.media.video_column import IndexedClip, VideoColumn, camera_field
from demoreel.media.video_index import MISSING, index_video, video_errors
from demoreel.model.column import Column
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field
from demoreel.model.notes import Note
from demoreel.model.wording import natural_order
from demoreel.storage.containment import stays_inside
from demoreel.storage.source_file import SourceFile

_PREFIX = "camera_"
_VIDEO = re.compile(r"[0-9]+\.mp4")
_EPISODES_TRIED = 8
_EARLY_SECONDS = 1e-3


@dataclass(frozen=True)
class Videos:
    folder: Path
    fps: float | None
    """This is the steps' fps. The cameras are recorded faster."""
    follow_links: bool
    fields: tuple[Field, ...] = ()
    notes: tuple[Note, ...] = ()

    def paths(self, number: int) -> list[Path]:
        return [self._path(field.name, number) for field in self.fields]

    def stored_bytes(self, number: int) -> int:
        return sum(file.size for file in map(SourceFile.find, self.paths(number)) if file)

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        found = []
        for number in numbers:
            for field in self.fields:
                try:
                    self.file(field.name, number)
                except DamagedDataError as damage:
                    found.append(damage)
        return found

    def file(self, name: str, number: int) -> tuple[SourceFile, Place]:
        path = self._path(name, number)
        file, place = SourceFile.find(path), Place(path, number, name)
        if file is None:
            raise DamagedDataError(place, "the video is missing")
        if not (self.follow_links or stays_inside(self.folder.parent, path)):
            remedy = "Pass --follow-links to read it."
            raise DamagedDataError(place, "a link leads out of the dataset", remedy)
        return file, place

    def column(self, field: Field, number: int, length: int) -> Column:
        """Give each step the first frame that is not before it, as Diffusion Policy does."""
        file, place = self.file(field.name, number)
        with video_errors(place):
            index = index_video(file)
        frames = np.arange(length) + index.first_shown
        if self.fps:
            frames = np.searchsorted(index.seconds, np.arange(length) / self.fps - _EARLY_SECONDS)
        elif (shown := len(index) - index.first_shown) > length + 1:
            raise DamagedDataError(
                place,
                f"the video has {shown:,} frames for {length:,} steps, and the buffer has no even "
                "timestamps to pair them by",
                f"Put the steps' fps in the buffer's .zattrs, or add --drop {field.name}.",
            )
        clip = IndexedClip(index, np.where(frames < len(index), frames, MISSING), place)
        return VideoColumn(field, clip, place)

    def _path(self, name: str, number: int) -> Path:
        return self.folder / str(number) / f"{name.removeprefix(_PREFIX)}.mp4"


def find_videos(
    store: Path, episodes: int, fps: float | None, taken: Container[str], follow_links: bool
) -> Videos | None:
    videos = Videos(store.parent / VIDEOS, fps, follow_links)
    if store.name != RECORDING or not videos.folder.is_dir() or (store / "demoreel.json").exists():
        return None
    fields: dict[str, Field] = {}
    problems: dict[str, DamagedDataError] = {}
    for number in sorted({episodes * n // _EPISODES_TRIED for n in range(_EPISODES_TRIED)}):
        folder = videos.folder / str(number)
        for path in folder.iterdir() if folder.is_dir() else ():
            name = _PREFIX + path.stem
            if _VIDEO.fullmatch(path.name) and name not in fields and name not in taken:
                try:
                    file, place = videos.file(name, number)
                    with video_errors(place):
                        fields[name] = camera_field(name, index_video(file))
                except DamagedDataError as damage:
                    problems[name] = damage
    notes = [
        Note("warning", f"{name} is left out: {damage.problem}")
        for name, damage in sorted(problems.items())
        if name not in fields
    ]
    if fields and fps:
        text = f"each step has the videos' first frame from its time on, at {fps:g} Hz"
        notes.append(Note("note", f"{text}; the frames between steps are left out"))
    elif fields:
        notes.append(Note("note", "there are no even timestamps, so each frame is one step"))
    ordered = tuple(fields[name] for name in sorted(fields, key=natural_order))
    return replace(videos, fields=ordered, notes=tuple(notes)) if notes else None
