"""Read what one episode's files hold, before any of it is paired with the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from demoreel.contract.trees import LazyArray, Rows, join_key, stack_rows
from demoreel.formats.folders.episodes import FolderLayout, Location, missing_path, number_of
from demoreel.formats.folders.folder_map import OPEN_PLACEHOLDERS, Entry, is_named
from demoreel.formats.folders.patterns import Found, fill
from demoreel.formats.folders.tables import SMALL_BYTES
from demoreel.media.video_column import video_errors
from demoreel.media.video_index import index_video
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, Place, UsageError
from demoreel.model.field import TEXT
from demoreel.model.notes import Note
from demoreel.model.stored import IMAGE_SUFFIXES, LazyFiles
from demoreel.model.wording import some_of
from demoreel.storage.source_file import SourceFile, unreadable

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm")
VIDEO_TIME = "video"


@dataclass(frozen=True)
class Video:
    file: SourceFile
    seconds: Array
    """These are the times of the frames that are shown."""

    def __len__(self) -> int:
        return len(self.seconds)


@dataclass(frozen=True)
class Signal:
    """A signal is a column of a table, or a camera."""

    values: Rows | Video
    file: Path
    is_camera: bool = False
    is_spelled: bool = False
    """If this is set, a text file gave the numbers, so they have no declared dtype."""
    clock: str = ""
    """This names the signal's times in `Contents.clocks`, if it has any."""
    columns: tuple[str, ...] = ()
    """These columns of single numbers were joined to make the signal."""
    numbers: Array | None = None
    """These are the `{step}` of each row's file."""

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class Times:
    values: Array
    unit: str
    """The unit is empty where neither the map nor the file declares it."""
    is_relative: bool = False
    """Relative times count from the episode's start, wherever the other clocks put that."""


@dataclass
class Contents:
    at: Location
    signals: dict[str, Signal] = field(default_factory=dict)
    clocks: dict[str, Times] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    cut_short: list[Path] = field(default_factory=list)
    absent: list[Entry] = field(default_factory=list)
    """These entries match no file in this episode."""


def read_contents(layout: FolderLayout, at: Location) -> Contents:
    """Read an episode's tables, and the indexes of its cameras."""
    reader = _Reader(layout, at)
    for entry in layout.map.metadata:
        reader.add_metadata(entry)
    for entry in layout.map.tables:
        for name, files in reader.groups(entry).items():
            reader.add_table(entry, name, files)
    reader.join_columns()
    for entry in layout.map.cameras:
        for name, files in reader.groups(entry).items():
            reader.add_camera(entry, name, files)
    return reader.contents


class _Reader:
    def __init__(self, layout: FolderLayout, at: Location) -> None:
        self._layout = layout
        self._at = at
        self._claimed: set[str] = set()
        own = {f"path/{key}": value for key, value in at.values.items() if key[0] != "*"}
        self.contents = Contents(at, attrs=dict(own))

    @property
    def _values(self) -> dict[str, str]:
        """Return what placeholders stand for: parts of the episode's path, and its attributes."""
        attrs = self.contents.attrs.items()
        plain = {
            k: str(v) for k, v in attrs if isinstance(v, str | int) and k not in OPEN_PLACEHOLDERS
        }
        return {**plain, **self._at.values}

    def groups(self, entry: Entry) -> dict[str, list[Found]]:
        groups = self._layout.groups(entry, self._at, self._values)
        if not groups:
            self.contents.absent.append(entry)
        for name, files in groups.items():
            if entry.column:
                groups[name] = self._named_by(entry.column, files)
                continue
            numbers = list(map(number_of, files))
            if len(set(numbers)) < len(numbers):
                first, second = next(
                    (a.name, b.name) for a, b in pairwise(files) if number_of(a) == number_of(b)
                )
                raise DamagedDataError(
                    Place(self._layout.path(first)),
                    f"it and {second} both match {entry.path}",
                    "Tell them apart in the map with {step}, {camera} or {table}, or remove one.",
                )
        return groups

    def _named_by(self, column: str, files: list[Found]) -> list[Found]:
        """Return the file that each row names. Its folder may be one on the recording machine."""
        signal, by_name = self.contents.signals.get(column), {Path(f.name).name: f for f in files}
        if signal is None or not isinstance(signal.values, np.ndarray):
            raise DamagedDataError(
                Place(self._layout.path(self._at.name)),
                f"it has no column {column}, only {some_of(list(self.contents.signals), 12)}",
                "Correct `column` in the map.",
            )
        names = [PureWindowsPath(str(text)).name for text in signal.values.ravel()]
        if missing := next((name for name in names if name not in by_name), None):
            raise missing_path(self._layout.path(files[0].name).parent / missing)
        return [by_name[name] for name in names]

    def add_metadata(self, entry: Entry) -> None:
        for name, (file, *_) in self.groups(entry).items():
            leaves = self._leaves(entry, name, file, as_text=True)
            self.contents.attrs |= leaves
            if not leaves and entry.key:
                self.contents.absent.append(entry)

    def add_table(self, entry: Entry, name: str, files: list[Found]) -> None:
        path = self._layout.path(files[0].name)
        leaves = self._table(entry, name, files)
        if self._at.rows and files[0].name == self._at.name:
            for key, rows in leaves.items():
                if isinstance(rows, Rows) and (span := self._at.rows.of(len(rows))):
                    leaves[key] = cut_rows(rows, *span)
        clock = join_key(name, entry.time) if entry.time else self._named_times(entry, name, files)
        if entry.time:
            clock = name if entry.time == name and name in leaves else clock
            self._add_clock(leaves, clock, entry, path)
        count = len(self.contents.clocks[clock].values) if clock else None
        is_spelled = self._layout.document(files[0].name, entry).is_text
        numbers = _step_numbers(files)
        for key, value in leaves.items():
            if isinstance(value, Rows):
                timed = clock if len(value) == count else ""
                signal = Signal(value, path, is_spelled=is_spelled, clock=timed, numbers=numbers)
                self._add(key, signal)
            else:
                self.contents.attrs[key] = value

    def join_columns(self) -> None:
        signals = self.contents.signals
        for name, settings in self._layout.map.fields.items():
            keys = columns_of(settings.columns, list(signals))
            if not settings.columns:
                continue
            if missing := [g for g in settings.columns if not columns_of([g], keys)]:
                raise DamagedDataError(
                    Place(self._layout.path(self._at.name), field=name),
                    f"it has no column {missing[0]}, only {some_of(list(signals), 12)}",
                    "Correct `columns` in the map, or add --skip-bad to leave the episode out.",
                )
            parts = [signals.pop(key) for key in keys]
            self._add(name, _joined(keys, parts) if parts[1:] else parts[0])
            if all(isinstance(p.values, np.ndarray) and p.values.ndim == 1 for p in parts):
                self.contents.signals[name] = replace(signals[name], columns=tuple(keys))

    def add_camera(self, entry: Entry, name: str, files: list[Found]) -> None:
        is_claimed = files[0].name in self._claimed and not entry.column
        if is_claimed or is_named(name, self._layout.map.ignore):
            return
        self._claimed.add(files[0].name)
        path = self._layout.path(files[0].name)
        suffix = path.suffix.lower()
        values: Any
        clock = fill(entry.time, files[0].values) or self._named_times(entry, name, files)
        if suffix in IMAGE_SUFFIXES:
            values = LazyFiles(len(files), partial(_image, self._layout.folder.path, files))
        elif suffix in VIDEO_SUFFIXES:
            file = self._layout.file(files[0].name)
            with video_errors(Place(path, field=name)):
                index = index_video(file)
            values = Video(file, index.seconds[index.first_shown :])
            if clock == VIDEO_TIME:
                clock = f"{name}/time"
                self.contents.clocks[clock] = Times(values.seconds, "s", True)
        else:
            values = self._table(entry, name, files).get(name)
        if not isinstance(values, Rows | Video):
            raise DamagedDataError(
                Place(path), "it is not one array of images", "List it under [[tables]] in the map."
            )
        numbers = None if entry.column else _step_numbers(files)
        clock = self._clock(clock, entry, path)
        self._add(name, Signal(values, path, True, clock=clock, numbers=numbers))

    def _clock(self, clock: str, entry: Entry, path: Path) -> str:
        if clock and clock not in self.contents.clocks:
            leaves = {key: signal.values for key, signal in self.contents.signals.items()}
            self._add_clock(leaves, clock, entry, path)
            self.contents.signals[clock] = replace(self.contents.signals[clock], clock=clock)
        return clock

    def _add_clock(self, leaves: dict[str, Any], clock: str, entry: Entry, path: Path) -> None:
        if is_named(clock, self._layout.map.ignore):
            raise UsageError(
                f"{self._layout.map.label}: `ignore` leaves out {clock}, which `time` needs. "
                "Remove it from `ignore`. To keep it out of the output, use --drop."
            )
        self.contents.clocks[clock] = _times(leaves, clock, entry.time_unit, path)

    def _named_times(self, entry: Entry, name: str, files: list[Found]) -> str:
        if "time" not in files[0].values:
            return ""
        clock = join_key("file_time", name)
        times = np.array(list(map(number_of, files)))
        self.contents.clocks[clock] = Times(times, entry.time_unit)
        self._add(clock, Signal(times, self._layout.path(files[0].name), clock=clock))
        return clock

    def _add(self, name: str, signal: Signal) -> None:
        if other := self.contents.signals.get(name):
            raise UsageError(
                f"{self._layout.map.label}: {other.file} and {signal.file} both give {name}. Give "
                "one of their entries another name."
            )
        self.contents.signals[name] = signal

    def _leaves(
        self, entry: Entry, name: str, file: Found, as_text: bool = False
    ) -> dict[str, Any]:
        document = self._layout.document(file.name, entry, as_text)
        if document.is_cut_short:
            self.contents.cut_short.append(self._layout.path(file.name))
        if document.left_out:
            text = f"values that demoreel cannot read are left out: {some_of(document.left_out)}"
            self.contents.notes.append(Note("warning", text))
        self._check_readable(entry, name, file, document.unreadable)
        listed = self._layout.map.episode_list
        if self._at.item is not None and file.name == self._at.name and not as_text:
            key = listed if isinstance(listed, str) else ""
            leaves = document.flattened(document.episodes(key)[self._at.item]())
        elif not (entry.key and as_text):
            leaves = document.leaves
        if entry.key and as_text:
            levels = [fill(key, self._values) for key in entry.key.split("/")]
            leaves = document.flattened(document.select(levels))
        elif entry.key:
            leaves = {key.removeprefix(f"{entry.key}/"): value for key, value in leaves.items()}
        path = PurePosixPath(entry.path or self._layout.pattern)
        bare = path.stem if "{" not in path.stem else "values"
        named = {join_key(name, key) or bare: value for key, value in leaves.items()}
        ignored = self._layout.map.ignore
        return {k: v for k, v in named.items() if not is_named(k, ignored)} if ignored else named

    def _check_readable(
        self, entry: Entry, name: str, file: Found, unreadable: Mapping[tuple[str, ...], str]
    ) -> None:
        """Refuse a value that would be lost, unless the map chooses another or ignores it."""
        chosen = {level for level in (entry.key or "").split("/") if level.isidentifier()}
        for keys, kind in unreadable.items():
            tails = ["/".join(keys[start:]) for start in range(len(keys))]
            names = [*tails, *(join_key(name, tail) for tail in tails)]
            is_ignored = any(is_named(each, self._layout.map.ignore) for each in names)
            if not is_ignored and (not keys or chosen <= set(keys)):
                ignore = f', or list "{keys[-1]}" under `ignore` in the map' if keys else ""
                raise UsageError(
                    f"{self._layout.path(file.name)}: {'/'.join(keys) or 'its content'} is {kind}, "
                    "which demoreel cannot read from a pickle. Save it as plain NumPy arrays, or "
                    f"load the file yourself and use demoreel.from_episodes{ignore}."
                )

    def _table(self, entry: Entry, name: str, files: list[Found]) -> dict[str, Any]:
        """Return the leaves of one file, or of a file for each step. Large ones stay lazy."""
        if number_of(files[0]) is None:
            return self._leaves(entry, name, files[0])

        def again(key: str, step: int) -> Any:
            return self._leaves(entry, name, files[step])[key]

        rows: dict[str, list[Any]] = {}
        for step, file in enumerate(files):
            for key, value in self._leaves(entry, name, file).items():
                if PurePosixPath(file.name).suffix in (".csv", ".txt") and len(value) == 1:
                    value = value[0]
                elif isinstance(value, bytes):
                    value = LazyFiles(1, partial(again, key))
                elif isinstance(value, np.ndarray) and value.nbytes > SMALL_BYTES:
                    value = LazyArray(value.shape, value.dtype, partial(_cut, again, key, step))
                rows.setdefault(key, [None] * len(files))[step] = value
        leaves: dict[str, Any] = {}
        for key, values in rows.items():
            if all(isinstance(value, LazyFiles) for value in values):
                leaves[key] = LazyFiles(len(files), partial(again, key))
            elif (stacked := stack_rows(values)) is not None:
                leaves[key] = stacked
        return leaves


def _step_numbers(files: list[Found]) -> Array | None:
    return np.array(list(map(number_of, files))) if "step" in files[0].values else None


def _cut(again: Any, key: str, step: int, start: int, stop: int) -> Array:
    return np.asarray(again(key, step)[start:stop])


def _image(root: Path, files: Sequence[Found], step: int) -> bytes:
    path = root / files[step].name
    try:
        return path.read_bytes()
    except FileNotFoundError as error:
        raise missing_path(path) from error
    except OSError as error:
        raise unreadable(path, error) from error


def columns_of(globs: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the names that match, in the order of the globs."""
    return list(dict.fromkeys(name for glob in globs for name in names if is_named(name, [glob])))


def cut_rows(rows: Rows, start: int, stop: int) -> Rows:
    if isinstance(rows, LazyFiles):
        return LazyFiles(stop - start, lambda step: rows[start + step])
    if isinstance(rows, LazyArray):
        shape = (stop - start, *rows.shape[1:])
        return LazyArray(shape, rows.dtype, lambda a, b: rows.read(start + a, start + b))
    return rows[start:stop]


def _joined(keys: list[str], parts: list[Signal]) -> Signal:
    first = parts[0]
    for key, part in zip(keys, parts, strict=True):
        place = Place(part.file, field=key)
        if not isinstance(part.values, np.ndarray | LazyArray) or part.values.dtype == TEXT:
            raise DamagedDataError(place, "it is not numbers, so it cannot be joined to others")
        if (len(part), part.clock) != (len(first), first.clock):
            problem = f"it has {len(part):,} rows, and {keys[0]} has {len(first):,}"
            problem = f"it is not on the clock of {keys[0]}" if len(part) == len(first) else problem
            raise DamagedDataError(place, problem, "Give each a field of its own in the map.")
    blocks = [np.asarray(part.values).reshape(len(first), -1) for part in parts]
    return replace(first, values=np.hstack(blocks))


def _times(leaves: dict[str, Any], key: str, unit: str, path: Path) -> Times:
    place, remedy = Place(path, field=key), "Correct the file, or `time` in the map."
    if not isinstance(leaves.get(key), np.ndarray | LazyArray):
        problem = f"there is no such column, only {some_of(list(leaves))}"
        raise DamagedDataError(place, problem, remedy)
    values = np.asarray(leaves[key])
    if values.dtype == TEXT:
        try:
            values, unit = dates_as_nanoseconds(values), "ns"
        except ValueError as error:
            problem = "its times are not numbers or ISO dates"
            raise DamagedDataError(place, problem, remedy) from error
    if values.size != len(values) or not np.isfinite(values).all():
        raise DamagedDataError(place, "it does not have one time in every row", remedy)
    return Times(values.ravel(), unit)


def dates_as_nanoseconds(texts: Array) -> Array:
    """Return ISO dates as nanoseconds since 1970, or raise ValueError."""
    import pyarrow as pa

    given = pa.array(texts.ravel().tolist(), pa.string())
    try:
        dates = given.cast(pa.timestamp("ns"))
    except ValueError:
        dates = given.cast(pa.timestamp("ns", "UTC"))
    return np.asarray(dates.cast(pa.int64()))
