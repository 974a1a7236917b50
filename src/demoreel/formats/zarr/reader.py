"""Open a replay buffer, in a folder or a zip file, with any videos beside it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.contract.auxiliary_files import SIDECAR_NAMES, find_auxiliary_files
from demoreel.contract.number_images import as_camera
from demoreel.contract.reader import ReadOptions
from demoreel.contract.roles import may_be_camera
from demoreel.embodiment.presets import preset_fields
from demoreel.embodiment.templates import assumed
from demoreel.formats.zarr.columns import ZarrArray
from demoreel.formats.zarr.conventions import describe_fields, find_fps
from demoreel.formats.zarr.detect import (
    ENDS,
    GROUP_FILES,
    GROUPS,
    RECORDING,
    VIDEOS,
    buffers_in_archive,
    find_stores,
    markers,
)
from demoreel.formats.zarr.metadata import UnsupportedError, read_array, read_attributes
from demoreel.formats.zarr.source import StepArray, ZarrSource, stored_field
from demoreel.formats.zarr.store import RESTORE, FolderStore, Store, ZipStore
from demoreel.formats.zarr.videos import find_videos
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError, Place, UsageError
from demoreel.model.notes import UNREAD, Note
from demoreel.model.wording import some_of
from demoreel.storage.source_file import SourceFile, Watch

MAX_EPISODES = 50_000_000
MAX_ROWS = 1 << 32
MAX_META_VALUES = 1 << 16
_DEEPEST_GROUP = 8
_FRAMES_TRIED = 3
_TIMESTAMPS_TRIED = 1000
_PLAIN_IMAGES = ("imagecodecs_jpeg", "imagecodecs_png")
_NO_ARRAY = f"it is no array in {', '.join(GROUPS)}"
_ZIPPED_SIDECAR = "a sidecar is not read inside a zip file. Unpack it, and open the folder"


def open_dataset(path: Path, options: ReadOptions) -> Dataset:
    store = _open_store(path, options)
    buffer = Buffer(store)
    attributes = buffer.attrs["groups"].get("", {})
    fields = {step.field.name: step.field for step in buffer.steps}
    fps, rate_notes = find_fps(fields, attributes, buffer.first_timestamps)
    videos = find_videos(store.path, len(buffer.ends), fps, fields, options.follow_links)
    schema, guesses = describe_fields([*fields.values(), *(videos.fields if videos else ())])
    home = store.path.parent if videos else store.path
    side_files, left_out = find_auxiliary_files(home, _is_data) if home.is_dir() else ({}, [])
    source = ZarrSource(
        store,
        buffer.ends,
        [replace(step, field=schema[step.field.name]) for step in buffer.steps],
        buffer.per_episode,
        options.bgr_cameras(schema) or frozenset(),
        file="." if isinstance(store, FolderStore) and not videos else store.path.name,
        videos=videos,
    )
    dataset = Dataset(
        source=source,
        numbers=range(len(buffer.ends)),
        schema=schema,
        name=home.name.removesuffix(".zip").removesuffix(".zarr"),
        format="zarr",
        path=home,
        fps=fps,
        robot=attributes["robot"] if isinstance(attributes.get("robot"), str) else None,
        attrs=buffer.attrs,
        side_files=side_files,
        notes=(*rate_notes, *guesses, *buffer.notes, *(videos.notes if videos else ()), *left_out),
    )
    if "robot0_eef_rot_axis_angle" in schema:
        return assumed(dataset, preset_fields("umi", schema), "UMI's conventions")
    return dataset


def _open_store(path: Path, options: ReadOptions) -> Store:
    found = find_stores(path)
    names = [store.name for store in found]
    if len(found) == 1:
        file = SourceFile.find(found[0]) if found[0].is_file() else None
        if file is None:
            return FolderStore(found[0], options.follow_links, Watch.of(markers(path)))
        names = buffers_in_archive(file.path) or [""]
        if len(names) == 1:
            return ZipStore(file, names[0])
    remedy = "Name one of them" if found[1:] else "Unpack it, and name one of them"
    shown = some_of(names, 12)
    raise UsageError(f"{path} holds {len(names)} Zarr buffers. {remedy}: {shown}.")


def _is_data(name: str) -> bool:
    """Say whether a name is data. Diffusion Policy's cache of resized frames counts as that."""
    is_cache = name.endswith((".zarr.zip", ".zarr.zip.lock"))
    return is_cache or name in (*GROUPS, "zarr.json", RECORDING, VIDEOS)


def _other_members(store: ZipStore) -> Iterator[str]:
    """Yield what a zip file holds besides the buffer. A folder's other files are auxiliary."""
    names = [name for name in store.subfolders("") if name not in (*GROUPS, "__MACOSX")]
    names += [
        f"{group}/{name}".lstrip("/") for group in ("", *GROUPS) for name in store.names(group)
    ]
    for name in sorted(names):
        if not Path(name).name.startswith(".") and Path(name).name not in GROUP_FILES:
            yield name


class Buffer:
    """This sorts a store's arrays into fields, episode attributes and dataset attributes."""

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
                self._leave_out(key, "it is not a column of steps with a name of its own")
            else:
                self._add_steps(name, array)
        for key in _other_members(store) if isinstance(store, ZipStore) else ():
            self._leave_out(key, _ZIPPED_SIDECAR if key in SIDECAR_NAMES else _NO_ARRAY)
        if self._rows and not self.steps:
            why = f" ({self.notes[0].text})" if self.notes else ""
            raise DemoreelError(f"{store.path} has no readable array in data/{why}. {RESTORE}")
        if longer := [s.field.name for s in self.steps if s.array.metadata.shape[0] > self._rows]:
            text = f"the rows after the last episode's end are left out of {', '.join(longer)}"
            self.notes.append(Note("note", f"{text}; they were never filled", "spare-rows"))

    def first_timestamps(self) -> Array:
        """Return some of the first episode's, or none."""
        for step in self.steps:
            field = step.field
            if field.name == "timestamp" and field.dtype.kind == "f" and field.size == 1:
                count = min(*self.ends[:1], step.array.metadata.shape[0], _TIMESTAMPS_TRIED)
                with suppress(DemoreelError):
                    return step.array.read(0, int(count), Place()).ravel()
        return np.empty(0)

    def _warn(self, text: str, topic: str | None = None) -> None:
        self.notes.append(Note("warning", text, topic))

    def _leave_out(self, key: str, reason: object) -> None:
        self._warn(f"{key} is left out: {reason}", UNREAD)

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
                self._leave_out(key, reason)
                continue
            if found:
                yield ZarrArray(self._store, found)
            elif self._store.names(key) & set(GROUP_FILES) and key.count("/") < _DEEPEST_GROUP:
                yield from self._arrays(key)
            elif not name.startswith("."):
                # In a folder, such files are the user's, and outlast a change.
                text = f"{key} is left out: it has no .zarray, which a copy may have skipped"
                self._warn(text, UNREAD if isinstance(self._store, ZipStore) else None)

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
        array.fills_gaps = False
        try:
            declared = array.read(0, described.shape[0], Place(path))
        except DamagedDataError as damage:
            raise DemoreelError(f"{path}: {damage.problem}. {RESTORE}") from damage
        ends = np.trim_zeros(declared, "b")
        if zeros := len(declared) - len(ends):
            self._warn(f"the {zeros:,} zeros that end {ENDS} are not episodes", "spare-rows")
        starts = np.concatenate([[0], ends[:-1]])
        with np.errstate(invalid="ignore"):
            valid = (ends >= starts) & (ends <= MAX_ROWS) & (ends % 1 == 0)
        if not valid.all():
            bad = int(np.argmin(valid))
            raise DemoreelError(
                f"{path / ENDS} says that episode {bad} ends at row {ends[bad]}. It must hold "
                f"running totals of steps, not lengths, up to the limit of {MAX_ROWS:,}. {RESTORE}"
            )
        return np.asarray(ends, np.int64)

    def _describe(self, array: ZarrArray, **more: Any) -> None:
        """Record what a write to Zarr needs in order to store the array the same way."""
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
            self._leave_out(described.key, array.obstacle)
        elif described.shape[0] == len(self.ends) and not described.is_scalar:
            self.per_episode[name] = array
            self._describe(array, shape=list(described.shape[1:]))
            self._report_gaps(array, len(self.ends))
        elif max(described.shape[0], np.prod(described.shape, dtype=float)) > MAX_META_VALUES:
            self._leave_out(described.key, f"it has more than {MAX_META_VALUES:,} values")
        else:
            try:
                values = array.read(0, described.shape[0], Place(self._store.path))
            except DamagedDataError as damage:
                self._leave_out(described.key, damage.problem)
            else:
                listed = values.tolist()
                self._describe(array, values=listed[0] if described.is_scalar else listed)
                self._report_gaps(array, described.shape[0])

    def _add_steps(self, name: str, array: ZarrArray) -> None:
        field, layout, described = stored_field(name, array), None, array.metadata
        if array.obstacle:
            self._warn(f"{name} cannot be read, as {array.obstacle}; --drop leaves it out")
        elif may_be_camera(field) and (field.dtype == np.uint8 or field.dtype.kind == "f"):
            # A black frame is never taken on trust.
            array.fills_gaps = False
            # The layout is recorded, so that a write to Zarr stores the camera the same way.
            if 3 in (field.shape[0], field.shape[2]):
                field, layout, notes = as_camera(field, partial(self._sample, array))
                self.notes += notes
            if not layout and (array.frame_codec or {}).get("id") in _PLAIN_IMAGES:
                field = replace(field, encoded=field.dtype == np.uint8)
        if described.shape[0] < self._rows:
            text = f"{name} has {described.shape[0]:,} rows, and {ENDS} counts {self._rows:,}"
            self._warn(text, "short-array")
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
        if array.fills_gaps and (first := next(array.absent_chunks([range(rows)]), None)):
            described = array.metadata
            self._warn(
                f"{described.key} lacks chunks ({described.chunk_key(first[1])} is first), which "
                f"read as {described.fill_value or 0!r}: zarr-python 3 leaves out a chunk of only "
                "that value, but so would an incomplete copy",
                "filled-chunk",
            )
