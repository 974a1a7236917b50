"""Hold the current episode, which grows in a folder until it is saved or discarded."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from demoreel.jobs.recording import tracks
from demoreel.jobs.recording.saved import ADOPTED, BULK, Saved
from demoreel.jobs.recording.setup import Setup
from demoreel.jobs.recording.tracks import Form, Track
from demoreel.media.video import EpisodeEncoder
from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.model.field import Role
from demoreel.model.labels import NO_LABELS
from demoreel.sidecar.attributes import AttributeEncoder
from demoreel.storage.cloning import copy_file

BACKLOG_BYTES = 96 << 20
"""The frames that wait for their encoders take at most this much, over all cameras."""
_MOST_WAITING = 1024


class Draft:
    def __init__(self, folder: Path, setup: Setup, encoders: Mapping[str, EpisodeEncoder]) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self.length = 0
        self.labels = NO_LABELS
        self.torn = False
        """A torn draft takes no more steps. An interrupt may leave a field one past `length`."""
        self._folder = folder
        self._setup = setup
        self._encoders = encoders
        self._files: dict[str, str] = {}
        self._tracks: dict[str, Track] = {}
        self._tasks: list[tuple[str | None, int]] = []

    @property
    def names(self) -> Collection[str]:
        return self._files.keys()

    def adopt(self, name: str, video: Path) -> None:
        """Copy a video into the episode, since the caller may write its next one over this."""
        copy_file(video, self._claim(name, Form.VIDEO, ADOPTED))

    def append(self, blocks: Mapping[str, Array], tasks: Iterable[str | None], count: int) -> None:
        self.torn = True
        for name, block in blocks.items():
            is_copied = self._setup.forms[name].is_images and tracks.holds_files(block)
            if name not in self._tracks:
                self._tracks[name] = self._open_track(name, ADOPTED if is_copied else "")
            elif not is_copied and ADOPTED in (file := self._files[name]):
                self._files[name] = file.replace(ADOPTED, "")
                (self._folder / file).rename(self._folder / self._files[name])
            self._tracks[name].append(block)
        for task in tasks:
            if self._tasks and self._tasks[-1][0] == task:
                self._tasks[-1] = (task, self._tasks[-1][1] + 1)
            else:
                self._tasks.append((task, 1))
        self.length += count
        self.torn = False

    def describe(
        self,
        task: str | None,
        splits: Sequence[str],
        attrs: Mapping[str, Any],
        final: Mapping[str, Any],
    ) -> Saved:
        """Describe the episode. This may be refused and tried again; no step is touched."""
        with (self._folder / BULK).open("wb") as bulk:
            encoder = AttributeEncoder(bulk)
            try:
                encoded = encoder.encode(attrs), encoder.encode(final)
            except (TypeError, ValueError, RecursionError) as error:
                raise UsageError(
                    f"attrs cannot be stored ({error}). Give numbers, text, bytes, arrays, and "
                    "lists and dicts of these."
                ) from error
        runs, left = [], self.length
        for text, count in self._tasks:
            runs.append((task if text is None else text, min(count, left)))
            left -= runs[-1][1]
        return Saved(self.length, self._files, runs, splits, *encoded, self.labels.to_json())

    def finish(self, saved: Saved) -> None:
        self.torn = True
        for track in self._tracks.values():
            track.close()
        saved.write(self._folder)

    def discard(self) -> None:
        for track in self._tracks.values():
            with suppress(Exception):
                track.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _claim(self, name: str, form: Form, mark: str) -> Path:
        """Return a numbered path, so that no field's name can steer it."""
        self._files[name] = f"{len(self._files)}{mark}.{form.value}"
        return self._folder / self._files[name]

    def _open_track(self, name: str, mark: str) -> Track:
        field = next(field for field in self._setup.fields if field.name == name)
        form = self._setup.forms[name]
        path = self._claim(name, form, mark)
        step_bytes = sum(f.size for f in self._setup.fields if f.role is Role.CAMERA)
        backlog = min(max(1, BACKLOG_BYTES // max(1, step_bytes)), _MOST_WAITING)
        if form is Form.VIDEO:
            return tracks.video_track(path, field, self._encoders[name], backlog)
        if form.is_images:
            return tracks.image_track(path, form, self._setup.settings.options.jpeg_level, backlog)
        return tracks.plain_track(path, field)
