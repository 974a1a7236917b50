"""Find the episodes of a folder, and the files of each."""

from __future__ import annotations

import calendar
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from demoreel.contract.trees import Rows
from demoreel.formats.folders.folder_map import (
    OPEN_PLACEHOLDERS,
    Entry,
    FolderMap,
    is_named,
    resolve,
)
from demoreel.formats.folders.patterns import (
    DATE,
    PER_STEP,
    Folder,
    Found,
    Values,
    fill,
    placeholders,
)
from demoreel.formats.folders.tables import Document, read_document
from demoreel.model.errors import DamagedDataError, Place, UsageError
from demoreel.model.wording import natural_order, some_of
from demoreel.storage.source_file import SourceFile


class Part(NamedTuple):
    """A part is one episode of a table that holds several."""

    ends: tuple[int, ...]
    """These are the running total of rows, by episode."""
    position: int

    def of(self, rows: int) -> tuple[int, int] | None:
        """Return its part of an array of this length, or None if the array is not by step."""
        start, stop = self.ends[self.position - 1] if self.position else 0, self.ends[self.position]
        if rows == self.ends[-1]:
            return start, stop
        has_finals = rows == self.ends[-1] + len(self.ends)
        return (start + self.position, stop + self.position + 1) if has_finals else None

    def __repr__(self) -> str:
        return repr(self.of(self.ends[-1]))


class Location(NamedTuple):
    """A location says where one episode is."""

    name: str
    """This is the file or folder that `episodes` matches."""
    values: Values
    rows: Part | None = None
    item: str | None = None
    """This is the episode's key, in a file that lists several."""
    steps: tuple[int, int] | None = None
    """These are the first and last `{step}`, where files are numbered across episodes."""


@dataclass(frozen=True)
class FolderLayout:
    """This applies a map to a folder."""

    folder: Folder
    map: FolderMap
    pattern: str
    """This is the one among the map's `episodes` that fits this folder."""

    def path(self, name: str) -> Path:
        return self.folder.path / name

    def file(self, name: str) -> SourceFile:
        if file := SourceFile.find(self.path(name)):
            return file
        raise missing_path(self.path(name))

    def document(self, name: str, entry: Entry | None = None, as_text: bool = False) -> Document:
        """Return a file's content, read as `entry` says, or else as the first table is."""
        entry = entry or next(iter(self.map.tables), Entry())
        return read_document(self.file(name), as_text, entry.format)

    def pattern_of(self, entry: Entry) -> str:
        return resolve(entry.path, self.pattern) or ""

    def files(self, entry: Entry, at: Location, values: Values | None = None) -> list[Found]:
        """Return an entry's files in one episode.

        Given `values`, a placeholder that they lack matches nothing. Otherwise it matches all.
        """
        pattern = self.pattern_of(entry)
        needed = set(placeholders(pattern)).difference(OPEN_PLACEHOLDERS)
        if not pattern or (values is not None and not needed <= values.keys()):
            return []
        if at.steps and "{step}" in pattern:
            return self._numbered(pattern, values or at.values, *at.steps)
        found = list(self.folder.find(pattern, values or at.values))
        ignored = self.map.ignored_paths
        return [file for file in found if not is_named(file.name, ignored)] if ignored else found

    def _numbered(self, pattern: str, values: Values, first: int, last: int) -> list[Found]:
        """Look each number up, as listing them all for each episode would take too long."""
        any_file = next(self.folder.find(pattern, values), None)
        digits = any_file.values["step"] if any_file else ""
        steps = (str(step).zfill(len(digits)) for step in range(first, last + 1))
        found = []
        for step in steps:
            if not (file := next(self.folder.find(pattern, {**values, "step": step}), None)):
                raise missing_path(self.path(fill(pattern, {**values, "step": step})))
            found.append(Found(file.name, {**file.values, "step": step}))
        return found

    def groups(self, entry: Entry, at: Location, values: Values) -> dict[str, list[Found]]:
        """Return an entry's files by the name that they give, each list in the order of steps."""
        groups: dict[str, list[Found]] = defaultdict(list)
        opened = [f"{{{n}}}" for n in placeholders(entry.path) if n in ("camera", "table")]
        template = entry.name or "/".join(opened)
        for file in self.files(entry, at, values):
            name = fill(template, {**values, **file.values}) if "{" in template else template
            groups[name].append(file)
        for files in groups.values():
            files.sort(key=lambda file: number_of(file) or 0)
        return dict(sorted(groups.items(), key=lambda pair: natural_order(pair[0])))


def missing_path(path: Path) -> DamagedDataError:
    return DamagedDataError(Place(path), "the file is missing", code="missing-file")


def number_of(file: Found) -> int | float | None:
    """Return the step or the time in a file's name, or None if it has one file an episode."""
    text = file.values.get("step") or file.values.get("time")
    if text and "time" in file.values and (date := DATE.fullmatch(text)):
        fraction = (date[7] or date[8] or "").ljust(9, "0")
        return calendar.timegm(tuple(map(int, date.groups()[:6]))) * 10**9 + int(fraction)
    return None if text is None else float(text) if "." in text else int(text)


def find_episodes(
    folder: Folder, given: FolderMap, only: str | None = None
) -> tuple[FolderLayout, list[Location]]:
    """Return the episodes in natural order, or just the one whose file is named `only`."""
    for pattern in given.episodes:
        distinct: dict[Any, Location] = {}
        for name, values in [Found("", {})] if pattern == "./" else folder.find(pattern, {}):
            own = {key: value for key, value in values.items() if key not in PER_STEP}
            if only in (None, name) and not is_named(name, given.ignore):
                distinct.setdefault(tuple(own.values()), Location(name, own))
        if distinct:
            layout = FolderLayout(folder, given, "" if pattern == "./" else pattern)
            found = sorted(distinct.values(), key=lambda at: natural_order(at.name))
            return layout, [part for at in found for part in _parts(layout, at)]
    slash = "" if given.episodes[0].endswith("/") else " If an episode is a folder, end with a /."
    raise UsageError(
        f"{given.label}: nothing in {folder.path} matches episodes = {given.episodes[0]!r}. The "
        f"folder holds {some_of(folder.listing().names) or 'nothing'}. Correct the pattern.{slash}"
    )


def _parts(layout: FolderLayout, at: Location) -> Iterator[Location]:
    if column := layout.map.episode_column:
        yield from _runs(layout, at, column)
    elif layout.map.episode_starts or layout.map.episode_ends:
        ends = _marked_ends(layout, at)
        for position in range(len(ends)):
            values = {**at.values, "item": str(position)}
            yield at._replace(values=values, rows=Part(ends, position))
    elif listed := layout.map.episode_list:
        items = layout.document(at.name).episodes("" if listed is True else listed)
        if not items:
            raise UsageError(
                f"{layout.map.label}: {layout.path(at.name)} lists no episode. Check episode_list."
            )
        for item in sorted(items, key=natural_order):
            yield at._replace(values={**at.values, "item": item}, item=item)
    elif layout.map.ranges:
        yield from _ranges(layout, at)
    else:
        yield at


def _runs(layout: FolderLayout, at: Location, column: str) -> Iterator[Location]:
    place = Place(layout.path(at.name))
    ids = np.ravel(layout.document(at.name).leaves.get(column, ()))
    if not len(ids):
        raise UsageError(f"{layout.map.label}: {place} has no {column}. Correct episode_column.")
    starts = [0, *(np.flatnonzero(ids[1:] != ids[:-1]) + 1).tolist()]
    if len(set(ids[starts].tolist())) < len(starts):
        problem = f"the rows of one {column} are not all together"
        raise DamagedDataError(place, problem, "Sort the table by that column.")
    ends = (*starts[1:], len(ids))
    for position, start in enumerate(starts):
        value = str(ids[start]).removesuffix(".0")
        yield at._replace(values={**at.values, "item": value}, rows=Part(ends, position))


def _marked_ends(layout: FolderLayout, at: Location) -> tuple[int, ...]:
    """Return where episodes end, from flags on their first or last rows, or from row numbers."""
    place, leaves = Place(layout.path(at.name)), layout.document(at.name).leaves
    remedy = "Correct episode_starts or episode_ends in the map, or use demoreel.from_episodes."
    ends, total = set[int](), 0
    for name in (*layout.map.episode_starts, *layout.map.episode_ends):
        marks = np.ravel(leaves.get(name, ()))
        if not len(marks) or marks.dtype.kind not in "biuf" or not np.isfinite(marks).all():
            raise DamagedDataError(place, f"it has no numbers in {name}", remedy)
        if np.isin(marks, (0, 1)).all():
            total, marks = len(marks), np.flatnonzero(marks) + (name in layout.map.episode_ends)
        if (np.diff(marks.astype(np.int64)) < 2).any() or (marks < 0).any():
            problem = f"the episode boundaries are in doubt, as {name} marks row after row"
            raise DamagedDataError(place, problem, remedy)
        ends.update(marks.astype(np.int64).tolist())
    last = max(ends, default=0)
    # Observations may have more rows than there are steps, but nothing by step has fewer.
    lengths = (len(v) for v in leaves.values() if isinstance(v, Rows) and len(v) >= max(last, 2))
    if not (total := total or min(lengths, default=0)) or last > total:
        raise DamagedDataError(place, f"it marks row {last:,}, which it does not have", remedy)
    return tuple(sorted((ends | {total}) - {0}))


def _ranges(layout: FolderLayout, at: Location) -> Iterator[Location]:
    entry = Entry(layout.map.ranges["path"], key=layout.map.ranges.get("key", ""))
    files = layout.files(entry, at)
    if not files:
        missing = layout.path(fill(layout.pattern_of(entry), at.values))
        raise DamagedDataError(Place(missing), "the file is missing", "Restore it.", "missing-file")
    leaves = layout.document(files[0].name, entry).leaves
    bounds = np.asarray(leaves.get(entry.key, ()))
    if bounds.dtype.kind not in "iu" or bounds.shape[-1:] != (2,):
        raise UsageError(
            f"{layout.map.label}: {layout.path(files[0].name)} has no pairs of step numbers at "
            f"{entry.key!r}. Correct [ranges]."
        )
    for number, (first, last) in enumerate(bounds.reshape(-1, 2).tolist()):
        yield at._replace(values={**at.values, "range": str(number)}, steps=(first, last))
