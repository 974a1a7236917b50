"""Tie the sidecar's entries to episodes by their content, whatever other tools have changed."""

from __future__ import annotations

import hashlib
import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from demoreel.model.column import block_ranges
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field, Role
from demoreel.model.provenance import Placement
from demoreel.model.schema import Schema
from demoreel.model.wording import natural_order
from demoreel.sidecar.checksums import find_renamed
from demoreel.sidecar.reader import EPISODE_TABLE, SIDECAR_FOLDER, Entry, ListedFile, Sidecar
from demoreel.storage.index_cache import recall, remember
from demoreel.storage.parquet_rows import read_table
from demoreel.storage.source_file import SourceFile, is_remote

_DIGESTED_ROLES = (Role.ACTION, Role.STATE, Role.OTHER, Role.REWARD)
_DIGESTED_FIELDS = 3
_LARGEST_DIGESTED = 1024
_NEWEST_FILES = 32
"""A change that keeps a file's size is always looked for in this many files when opening."""
_MOST_LATER_FILES = 2000
"""It is also looked for in up to this many files that are newer than the sidecar."""

Digests = dict[str, str]
Rows = Sequence[int | None]
"""This is each episode's row in the episode table, by position. An unknown episode has None."""


def digested_fields(schema: Schema, placements: Sequence[Placement]) -> dict[str, list[str]]:
    """Choose the output fields that identify an episode, each with the source fields in it."""
    parts: dict[str, list[Field]] = {}
    for place in sorted(placements, key=lambda place: place.span or (0, 0)):
        if place.kind == "column" and place.purpose == "primary":
            parts.setdefault(place.target, []).append(schema[place.field])
    usable = [
        (_DIGESTED_ROLES.index(fields[0].role), name)
        for name, fields in parts.items()
        if all(
            f.role in _DIGESTED_ROLES and not (f.is_text or f.varies or f.encoded) for f in fields
        )
        if 0 < sum(field.size for field in fields) <= _LARGEST_DIGESTED
    ]
    return {name: [f.name for f in parts[name]] for _, name in sorted(usable)[:_DIGESTED_FIELDS]}


def digests_of(episode: Episode, fields: Mapping[str, Sequence[str]]) -> Digests:
    """Hash each field's values as float32, which is what every format keeps of them."""
    digests = {}
    for name, parts in fields.items():
        if all(part in episode for part in parts):
            columns = [episode[part] for part in parts]
            digest = hashlib.sha256()
            for steps in block_ranges(episode.length, sum(c.step_bytes for c in columns)):
                blocks = [np.asarray(column.read_range(*steps)) for column in columns]
                with np.errstate(over="ignore", invalid="ignore"):
                    flat = [b.reshape(len(b), -1).astype("<f4", copy=False) for b in blocks]
                digest.update((np.hstack(flat) if flat[1:] else flat[0]).tobytes())
            digests[name] = digest.hexdigest()[:16]
    return digests


class Changes(NamedTuple):
    """This is what the files' sizes and times say has happened since the sidecar was written."""

    resized: frozenset[Path]
    """These files are gone or have another size."""
    newest: frozenset[Path]
    """These local files were changed or renamed last."""
    state: str


def find_changes(files: Mapping[str, ListedFile], table: Path) -> Changes:
    """Compare the listed files with their sizes, and with the times of the episode table."""
    resized, times, later, written = {}, {}, {}, table.stat()
    for name, (path, size, _) in files.items():
        if name.startswith(f"{SIDECAR_FOLDER}/"):
            continue
        try:
            status = path.stat()
        except OSError:
            resized[path] = (0, 0)
            continue
        if status.st_size != size:
            resized[path] = (status.st_size, status.st_mtime_ns)
        elif not is_remote(path):
            times[path] = status.st_ctime_ns
            is_rewritten = status.st_mtime_ns > written.st_mtime_ns
            if is_rewritten or status.st_ctime_ns > written.st_ctime_ns:
                later[path] = is_rewritten, status.st_ctime_ns
    newest = sorted(times, key=times.__getitem__)[-_NEWEST_FILES:]
    newest += sorted(later, key=later.__getitem__)[-_MOST_LATER_FILES:]
    state = hashlib.sha256(ascii([resized, [(p, times[p]) for p in newest]]).encode()).hexdigest()
    return Changes(frozenset(resized), frozenset(newest), state)


def find_row(sidecar: Sidecar, episode: Episode, guess: int | None) -> int | None:
    """Return the row that describes this episode. `guess` stands unless the content says no.

    An episode in which a tool has changed one field is still known by its other fields.
    """
    entry = None if guess is None else Entry(sidecar, guess, episode.origin.episode)
    stored = entry.parsed("digests") if entry else {}
    if entry and not stored:
        return guess if entry["length"] == episode.length else None
    table = sidecar.file(EPISODE_TABLE)
    names = stored or _index(table).names
    try:
        digests = digests_of(episode, {name: [name] for name in names})
    except DamagedDataError:
        return guess
    if entry and digests == stored:
        return guess
    index = _index(table)
    votes = Counter(index.unique[item] for item in digests.items() if item in index.unique)
    whole = index.whole.get(json.dumps(digests, sort_keys=True))
    return whole if whole is not None or len(votes) != 1 else next(iter(votes))


class _Index(NamedTuple):
    names: Iterable[str]
    whole: Mapping[str, int]
    unique: Mapping[tuple[str, str], int]
    """Only one entry has each of these digests of single fields."""


@lru_cache(maxsize=4)
def _index(table: SourceFile) -> _Index:
    read = read_table(table, ["digests"])
    texts = read.column(0).to_pylist() if read.num_columns else []
    whole = {text: row for row, text in reversed(list(enumerate(texts))) if text != "{}"}
    items = [(item, row) for text, row in whole.items() for item in json.loads(text).items()]
    counts = Counter(item for item, _ in items)
    unique = {item: row for item, row in items if counts[item] == 1}
    return _Index({name for name, _ in counts}, whole, unique)


def match_rows(
    dataset: Dataset, sidecar: Sidecar, files: Mapping[str, ListedFile], changes: Changes
) -> Rows:
    """Find each episode's row, reading as few episodes as the changes allow."""
    table = sidecar.file(EPISODE_TABLE)
    # New files are not listed, so the state includes the episodes that there are.
    state = [changes.state, str(dataset.path), len(dataset), sum(dataset.numbers)]
    known = recall(table, "rows") if files else None
    if known and known["state"] == state:
        return list(known["rows"])
    rows = _Matcher(dataset, sidecar, files, changes).run()
    remember(table, "rows", {"state": state, "rows": rows})
    return rows


@dataclass
class _Matcher:
    """A run of episodes is taken whole if both its ends match and no file between has changed."""

    dataset: Dataset
    sidecar: Sidecar
    files: Mapping[str, ListedFile]
    changes: Changes

    def __post_init__(self) -> None:
        self._count = self.sidecar.count
        numbers = self.sidecar.content.get("numbers", ())[: self._count]
        self._row_of_number = {number: row for row, number in enumerate(numbers)}
        self._seen: dict[int, tuple[int | None, Path | None]] = {}
        self._by_suffix: dict[str, list[Path]] = {}
        for name in sorted(self.files, key=natural_order):
            if not name.startswith((f"{SIDECAR_FOLDER}/", "meta/")):
                path = self.files[name].path
                self._by_suffix.setdefault(path.suffix, []).append(path)
        single = (paths for paths in self._by_suffix.values() if len(paths) == self._count)
        self._row_of_file = {path: row for paths in single for row, path in enumerate(paths)}
        self._listed = {file.path for file in self.files.values()}
        resized, newest, _ = self.changes
        self._changed = sorted(natural_order(str(path)) for path in resized | newest)
        self._holding_resized = {folder for path in resized for folder in (path, *path.parents)}

    def run(self) -> list[int | None]:
        rows: list[int | None] = [None] * len(self.dataset)
        runs = [(0, len(rows) - 1)] if rows else []
        while runs:
            first, last = runs.pop()
            (start, low), (end, high) = self._look(first), self._look(last)
            rows[first], rows[last] = start, end
            if last - first < 2:
                continue
            if start is not None and end == start + last - first and self._is_intact(low, high):
                rows[first : last + 1] = range(start, start + last - first + 1)
            else:
                runs += [(first, (first + last) // 2), ((first + last) // 2, last)]
        return rows

    def _look(self, position: int) -> tuple[int | None, Path | None]:
        if position not in self._seen:
            number = self.dataset.numbers[position]
            guess = number if number < self._count else None
            guess = self._row_of_number.get(number) if self._row_of_number else guess
            try:
                episode = self.dataset[position]
            except DamagedDataError:
                self._seen[position] = guess, None
                return guess, None
            path = self.dataset.folder / episode.origin.file
            if guess is None or not Entry(self.sidecar, guess, number).parsed("digests"):
                guess = self._guess_by_file(path, guess)
            self._seen[position] = find_row(self.sidecar, episode, guess), path
        return self._seen[position]

    def _guess_by_file(self, path: Path, by_number: int | None) -> int | None:
        """Guess a row without digests. After a deletion, only unchanged files are recognised."""
        if path in self._renamed:
            return self._row_of_file[self._renamed[path]]
        if path in self._vacated:
            return None
        untouched = path in self._listed and path not in self.changes.resized
        if len(self.dataset) < self._count and not untouched:
            return None
        is_single = len(self._by_suffix.get(path.suffix, ())) == self._count
        return self._row_of_file.get(path) if is_single else by_number

    @cached_property
    def _renamed(self) -> Mapping[Path, Path]:
        """Return the earlier path of each renamed episode file, which version 1 needs."""
        if self.sidecar.content["version"] != 1 or is_remote(self.sidecar.root):
            return {}
        listed = {file.path: file for file in self.files.values()}
        single = (paths for paths in self._by_suffix.values() if len(paths) == self._count > 1)
        found = (find_renamed([listed[path] for path in paths]) for paths in single)
        return {new: old for renamed in found for new, old in renamed.items()}

    @cached_property
    def _vacated(self) -> frozenset[Path]:
        return frozenset(self._renamed.values())

    def _is_intact(self, low: Path | None, high: Path | None) -> bool:
        if low is None or high is None or not self.files or self._renamed:
            return False
        if low == high:
            return low not in self._holding_resized
        first, last = natural_order(str(low)), natural_order(str(high))
        index = bisect_left(self._changed, first)
        return first < last and (index == len(self._changed) or self._changed[index] > last)
