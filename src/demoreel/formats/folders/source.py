"""Read a folder's episodes when they are asked for."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.contract import alignment
from demoreel.contract.trees import LazyArray
from demoreel.formats.folders.columns import open_column
from demoreel.formats.folders.conventions import apply_conventions, labels_of, value_of
from demoreel.formats.folders.episodes import FolderLayout, Location
from demoreel.formats.folders.folder_map import Entry
from demoreel.formats.folders.pairing import STEP_TIME, Pairing, Plan, pair
from demoreel.formats.folders.patterns import Found, fill
from demoreel.formats.folders.schema import INSTRUCTION, is_gathered
from demoreel.formats.folders.signals import Contents, read_contents
from demoreel.formats.folders.tables import CUT_SHORT
from demoreel.model.column import Array, ArrayColumn, Column
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Role
from demoreel.model.notes import Note
from demoreel.model.views import ConstantColumn, TakenColumn
from demoreel.model.wording import some_of
from demoreel.storage.source_file import stamp_files
from demoreel.version import __version__

_MOST_BYTES_TRIED = 32 << 20
"""`find_damage` reads this much. Past that, it only looks for missing files."""
_BYTES_FOR_A_NAME = 1024
_REMEDY = "Restore it, take it out of the map, or add --skip-bad to leave the episode out."


def load(layout: FolderLayout, at: Location) -> Contents:
    contents = read_contents(layout, at)
    apply_conventions(contents, layout.map)
    return contents


def missing_file(layout: FolderLayout, entry: Entry, at: Location, number: int) -> DamagedDataError:
    place = Place(layout.path(fill(layout.pattern_of(entry), at.values)), number)
    if entry.key and layout.files(entry, at):
        return DamagedDataError(place, f"it has no {fill(entry.key, at.values)}", _REMEDY)
    return DamagedDataError(place, "the file is missing", _REMEDY, "missing-file")


class FolderSource:
    def __init__(
        self,
        layout: FolderLayout,
        locations: Sequence[Location],
        plan: Plan,
        bgr: Collection[str],
        skip_bad: bool,
    ) -> None:
        self._layout = layout
        self._locations = locations
        self._sharing = Counter(at.name for at in locations if not at.steps)
        self._plan = plan
        self._bgr = bgr
        self._skip_bad = skip_bad
        settled = ascii((__version__, layout.map, plan, sorted(bgr)))
        self._digest = hashlib.sha256(settled.encode()).hexdigest()

    def episode(self, number: int) -> Episode:
        try:
            return self._episode(number)
        except DamagedDataError as error:
            place = replace(error.place, episode=number)
            raise DamagedDataError(place, error.problem, error.remedy, error.code) from error

    def _episode(self, number: int) -> Episode:
        at, schema, given = self._locations[number], self._plan.schema, self._layout.map
        place, contents = Place(self._layout.path(at.name), number), load(self._layout, at)
        if contents.cut_short and not self._skip_bad:
            remedy = "Restore it from a good copy, or add --skip-bad to use what can be read."
            place = Place(contents.cut_short[0])
            raise DamagedDataError(place, CUT_SHORT, remedy, "truncated-file")
        for entry in contents.absent:
            if not entry.optional:
                raise missing_file(self._layout, entry, at, number)
        for name, field in schema.items():
            if name not in (*contents.signals, STEP_TIME, INSTRUCTION) and not field.optional:
                raise DamagedDataError(
                    place,
                    f"it has no {name}, unlike other episodes",
                    "Add that to `ignore` in the map, or add --skip-bad to leave the episode out.",
                )
        pairing = pair(contents, self._plan, given, place)
        if not pairing.length:
            raise DamagedDataError(place, "it has no step")

        def whole(name: str) -> Column:
            settings = given.settings_of(name)
            return open_column(schema[name], contents, settings, number, name in self._bgr)

        columns: dict[str, Callable[[], Column]] = {
            name: partial(_paired, whole, name, pairing) for name in pairing.rows
        }
        if INSTRUCTION in schema and INSTRUCTION not in columns:
            field, text = schema[INSTRUCTION], _instruction(contents, given.instruction)
            columns[INSTRUCTION] = partial(ConstantColumn, field, text, pairing.length, place)
        if self._plan.is_aligned and pairing.times is not None:
            columns[STEP_TIME] = partial(ArrayColumn, schema[STEP_TIME], pairing.times, place)
        return Episode(
            pairing.length,
            columns,
            partial(_attrs, contents, pairing),
            Origin(number, at.name.rstrip("/") or "."),
            lambda: {name: whole(name)[row] for name, row in pairing.finals.items()},
            notes=dict.fromkeys([*contents.notes, *pairing.notes, *_left_out(contents, pairing)]),
            labels=partial(labels_of, contents, pairing, given),
        )

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        return [self._size(number, self._entries) for number in numbers]

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        for number in numbers:
            most_bytes -= self._cost(number)
            if most_bytes < 0:
                return None
        return [self.episode(number).length for number in numbers]

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        damage, allowed = [], _MOST_BYTES_TRIED
        needed = [entry for entry in self._entries if not entry.optional]
        for number in numbers:
            at = self._locations[number]
            try:
                if allowed > 0 and (allowed := allowed - self._cost(number)) > 0:
                    self.episode(number)
                elif entry := next((e for e in needed if not self._layout.files(e, at)), None):
                    damage.append(missing_file(self._layout, entry, at, number))
            except DamagedDataError as error:
                damage.append(error)
        return damage

    def fingerprint(self, numbers: Sequence[int]) -> str:
        digest = hashlib.sha256(self._digest.encode())
        entries = [*self._entries, *self._layout.map.metadata]
        for number in numbers:
            files = (file for entry in entries for file in self._files(number, entry))
            paths = (self._layout.path(file.name) for file in files)
            digest.update(stamp_files(paths, self._locations[number]).encode())
        return digest.hexdigest()

    @property
    def _entries(self) -> list[Entry]:
        return [*self._layout.map.tables, *self._layout.map.cameras]

    def _files(self, number: int, entry: Entry) -> list[Found]:
        try:
            return self._layout.files(entry, self._locations[number])
        except DamagedDataError:
            return []

    def _size(self, number: int, entries: Sequence[Entry]) -> int:
        """Return the bytes of these entries' files, going by a few where there are many."""
        size = 0
        for entry in entries:
            files = self._files(number, entry)
            paths = [self._layout.path(file.name) for file in files[:: len(files) // 8 + 1]]
            found = sum(path.stat().st_size for path in paths if path.exists())
            size += found * len(files) // max(len(paths), 1)
        return size // max(self._sharing[self._locations[number].name], 1)

    def _cost(self, number: int) -> int:
        """Return roughly how many bytes it takes to count an episode's steps."""
        names = sum(len(self._files(number, entry)) for entry in self._entries)
        return self._size(number, self._layout.map.tables) + _BYTES_FOR_A_NAME * names


def _paired(whole: Callable[[str], Column], name: str, pairing: Pairing) -> Column:
    column, rows = whole(name), pairing.rows[name]
    field = column.field
    if match := pairing.interpolated.get(field.name):
        values = np.asarray(column)[rows].reshape(len(column), -1)
        quaternions = alignment.quaternion_starts(field.dimension_names or ())
        mixed = alignment.interpolate(values, match, quaternions)
        return ArrayColumn(field, mixed.reshape(-1, *field.known_shape), column.place)
    gaps = np.diff(rows if is_gathered(field) else ())
    if len(gaps) and gaps.min() >= 0 and np.any(gaps != 1):
        return _gathered(column, np.asarray(rows), pairing.stops.get(field.name))
    is_whole = isinstance(rows, range) and rows == range(len(column))
    return column if is_whole else TakenColumn(column, rows)


def _gathered(column: Column, rows: Array, stop: int | None) -> Column:
    """Give each step the reward and the end of all its rows, as when a simulator skips frames."""
    field, gaps = column.field, np.diff(rows)
    if stop is None:
        # Rows at the end that are too few for a step of their own belong to the last one.
        stop = rows[-1] + gaps.max()
        stop = len(column) if len(column) - stop < gaps.max() else stop
    values = np.asarray(column)[: max(stop, rows[-1] + 1)]
    gather = np.add if field.role is Role.REWARD else np.maximum
    gathered = gather.reduceat(values, rows, dtype=field.dtype)
    # A row that several steps share counts for the last of them. A flag that was set stays so.
    shared = rows[:-1][gaps == 0]
    held = np.minimum(values[shared], values[np.maximum(shared - 1, 0)])
    gathered[:-1][gaps == 0] = 0 if field.role is Role.REWARD else held
    return ArrayColumn(field, gathered, column.place)


def _instruction(contents: Contents, names: Sequence[str]) -> str:
    """Return the first text that is not blank. Other wordings stay in the attributes."""
    texts = (str(value) for name in names for value in value_of(contents, name))
    return next(filter(str.strip, texts), "")


def _attrs(contents: Contents, pairing: Pairing) -> dict[str, Any]:
    spare = {name: s.values for name, s in contents.signals.items() if name not in pairing.rows}
    attrs: dict[str, Any] = {}
    for name, value in {**contents.attrs, **spare}.items():
        if isinstance(value, np.ndarray | LazyArray):
            attrs[name] = np.asarray(value)
        elif isinstance(value, str | int | float):
            attrs[name] = value
        elif isinstance(value, bytes):
            attrs[name] = np.frombuffer(value, np.uint8)
    return attrs | pairing.attrs


def _left_out(contents: Contents, pairing: Pairing) -> list[Note]:
    text = "is cut short, and is read as far as it goes"
    notes = [Note("warning", f"{p.name} {text}", "truncated-file") for p in contents.cut_short]
    cameras = [
        name
        for name, signal in contents.signals.items()
        if name not in pairing.rows and not isinstance(signal.values, np.ndarray | LazyArray)
    ]
    if cameras:
        text = f"cameras that most episodes lack are left out: {some_of(cameras)}"
        notes.append(Note("warning", text))
    return notes
