"""What a replay buffer's store holds: its episode ends, and a few frames if they are floats."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.contract.buffer_cameras import as_camera, looks_like_frames
from demoreel.formats.zarr.array import ZarrArray
from demoreel.formats.zarr.detect import ENDS
from demoreel.formats.zarr.metadata import UnsupportedError, read_array, read_attributes
from demoreel.formats.zarr.source import StepArray, stored_field
from demoreel.formats.zarr.store import RESTORE, Store
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.model.notes import Note

MAX_EPISODES = 50_000_000
MAX_ROWS = 1 << 32
MAX_META_VALUES = 1 << 16
GROUPS = ("data", "meta", "text")
_DEEPEST_GROUP = 8
_FRAMES_TRIED = 3
_TIMESTAMPS_TRIED = 1000
_PLAIN_IMAGES = ("imagecodecs_jpeg", "imagecodecs_png")


class Buffer:
    """What a store holds, sorted into steps, episode attributes and the dataset's own."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.notes: list[Note] = []
        self.attrs: dict[str, Any] = {"groups": {}, "arrays": {}}
        self.steps: list[StepArray] = []
        self.per_episode: dict[str, ZarrArray] = {}
        self._note_group("")
        arrays = {array.metadata.key: array for group in GROUPS for array in self._arrays(group)}
        self.ends = self._read_ends(arrays.pop(ENDS, None))
        self._rows = int(self.ends[-1]) if len(self.ends) else 0
        for key, array in arrays.items():
            group, _, name = key.partition("/")
            if group == "meta":
                self._add_meta(name, array)
            elif array.metadata.is_scalar or (group == "text" and f"data/{name}" in arrays):
                self._warn(f"{key} is left out: it is not a column of steps with a name of its own")
            else:
                self._add_steps(name, array)
        if self._rows and not self.steps:
            why = f" ({self.notes[0].text})" if self.notes else ""
            raise DemoreelError(f"{store.path} has no readable array in data/{why}. {RESTORE}")
        if longer := [s.field.name for s in self.steps if s.array.metadata.shape[0] > self._rows]:
            text = f"the rows after the last episode's end are left out of {', '.join(longer)}"
            self.notes.append(
                Note("note", f"{text}; they are room that was never filled", "spare-rows")
            )

    def first_timestamps(self) -> Array:
        """Some of the first episode's, or none."""
        for step in self.steps:
            if (
                step.field.name == "timestamp"
                and step.field.dtype.kind == "f"
                and step.field.size == 1
            ):
                count = min(*self.ends[:1], step.array.metadata.shape[0], _TIMESTAMPS_TRIED)
                with suppress(DemoreelError):
                    return step.array.read(0, int(count), Place()).ravel()
        return np.empty(0)

    def _warn(self, text: str, topic: str | None = None) -> None:
        self.notes.append(Note("warning", text, topic))

    def _note_group(self, folder: str) -> None:
        if attributes := read_attributes(self._store, folder):
            self.attrs["groups"][folder] = attributes

    def _arrays(self, folder: str) -> Iterator[ZarrArray]:
        self._note_group(folder)
        for name in self._store.subfolders(folder):
            key = f"{folder}/{name}"
            try:
                found = read_array(self._store, key)
            except UnsupportedError as reason:
                self._warn(f"{key} is left out: {reason}")
                continue
            if found:
                yield ZarrArray(self._store, found, found.skips_empty_chunks)
            elif (
                self._store.names(key) & {".zgroup", "zarr.json"}
                and key.count("/") < _DEEPEST_GROUP
            ):
                yield from self._arrays(key)
            elif not name.startswith("."):
                self._warn(f"{key} is left out: it has no .zarray, which a copy may have skipped")

    def _read_ends(self, array: ZarrArray | None) -> Array:
        path = self._store.path
        if array is None:
            raise DemoreelError(
                f"{path} is a Zarr store with no array {ENDS}, so it is not a replay buffer, or "
                "not a whole one. Name the folder with data/ and meta/, hidden files included."
            )
        described = array.metadata
        if len(described.shape) != 1 or described.dtype.kind not in "iuf":
            raise DemoreelError(f"{path / ENDS} is not a list of row numbers. {RESTORE}")
        if described.shape[0] > MAX_EPISODES:
            raise DemoreelError(f"{path / ENDS} is past the limit of {MAX_EPISODES:,} episodes.")
        try:
            stated = ZarrArray(self._store, described, False).read(
                0, described.shape[0], Place(path)
            )
        except DamagedDataError as damage:
            raise DemoreelError(f"{path}: {damage.problem}. {RESTORE}") from damage
        ends = np.trim_zeros(stated, "b")
        if len(ends) < len(stated):
            self._warn(
                f"the {len(stated) - len(ends):,} zeros that end {ENDS} are not episodes",
                "spare-rows",
            )
        with np.errstate(invalid="ignore"):
            sound = (
                (ends >= np.concatenate([[0], ends[:-1]])) & (ends <= MAX_ROWS) & (ends % 1 == 0)
            )
        if not sound.all():
            bad = int(np.argmin(sound))
            raise DemoreelError(
                f"{path / ENDS} says that episode {bad} ends at row {ends[bad]}. It must hold "
                f"running totals of steps, not lengths, up to the limit of {MAX_ROWS:,}. {RESTORE}"
            )
        return np.asarray(ends, np.int64)

    def _describe(self, array: ZarrArray, **more: Any) -> None:
        """What a write to Zarr needs in order to store the array the same way."""
        described = array.metadata
        self.attrs["arrays"][described.key] = {
            "dtype": described.stored_dtype.str,
            "chunks": list(described.chunks),
            "codecs": list(described.codecs),
            "attributes": described.attributes,
            **more,
        }

    def _add_meta(self, name: str, array: ZarrArray) -> None:
        described = array.metadata
        if array.obstacle:
            self._warn(f"{described.key} is left out: {array.obstacle}")
        elif described.shape[0] == len(self.ends) and not described.is_scalar:
            self.per_episode[name] = array
            self._describe(array, shape=list(described.shape[1:]))
            self._report_gaps(array, len(self.ends))
        elif max(described.shape[0], np.prod(described.shape, dtype=float)) > MAX_META_VALUES:
            self._warn(f"{described.key} is left out: it has more than {MAX_META_VALUES:,} values")
        else:
            try:
                values = array.read(0, described.shape[0], Place(self._store.path))
            except DamagedDataError as damage:
                self._warn(f"{described.key} is left out: {damage.problem}")
            else:
                self._describe(
                    array, values=values.tolist()[0] if described.is_scalar else values.tolist()
                )
                self._report_gaps(array, described.shape[0])

    def _add_steps(self, name: str, array: ZarrArray) -> None:
        field, layout, described = stored_field(name, array), None, array.metadata
        if array.obstacle:
            self._warn(f"{name} cannot be read, as {array.obstacle}; --drop leaves it out")
        elif looks_like_frames(field):
            # A black frame is never taken on trust.
            array = ZarrArray(self._store, described, fills_gaps=False)
            field, layout, notes = as_camera(field, partial(self._sample, array))
            self.notes += notes
            if not layout and (array.frame_codec or {}).get("id") in _PLAIN_IMAGES:
                field = replace(field, encoded=field.dtype == np.uint8)
        if described.shape[0] < self._rows:
            self._warn(
                f"{name} has {described.shape[0]:,} rows, and {ENDS} counts {self._rows:,}",
                "short-array",
            )
        self._report_gaps(array, self._rows)
        self._describe(array, **({"pixels": asdict(layout)} if layout else {}))
        self.steps.append(StepArray(field, array, layout))

    def _sample(self, array: ZarrArray) -> Array:
        count = min(self._rows, array.metadata.shape[0])
        frames = [np.empty((0, *array.metadata.shape[1:]), array.metadata.dtype)]
        for row in {count * n // _FRAMES_TRIED for n in range(min(count, 1) * _FRAMES_TRIED)}:
            with suppress(DamagedDataError):
                frames.append(array.read(row, row + 1, Place()))
        return np.concatenate(frames)

    def _report_gaps(self, array: ZarrArray, rows: int) -> None:
        absent = (
            array.absent_chunks([(0, rows)])
            if array.fills_gaps and not array.obstacle
            else iter(())
        )
        if first := next(absent, None):
            described = array.metadata
            self._warn(
                f"{described.key} lacks chunks ({described.chunk_key(first[1])} is first), which "
                f"read as {described.fill_value or 0!r}: zarr-python 3 leaves out a chunk of only "
                "that value, but so would an incomplete copy",
                "filled-chunk",
            )
