"""Rebuild a LeRobot dataset's episode table from its data files and videos."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.contract.checks import Salvage
from demoreel.contract.findings import Finding, found
from demoreel.contract.reader import ReadOptions
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.checking.spans import Spans, by_file, video_index
from demoreel.formats.lerobot.checking.tables import (
    close_table,
    data_files,
    integers,
    is_unfinished,
)
from demoreel.formats.lerobot.reader import open_catalog, read_catalog
from demoreel.formats.lerobot.reading.catalog import Catalog, Tables, video_columns
from demoreel.formats.lerobot.reading.info import Info, read_info
from demoreel.formats.lerobot.reading.locating import counted_lengths
from demoreel.formats.lerobot.reading.table import locate_rows
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.storage.source_file import SourceFile

_NUMBERED = re.compile(r"chunk-(\d{1,9})/file-(\d{1,9})\.\w+$")
_EPISODE = re.compile(r"episode_(\d{1,9})\.parquet")
_STAGING = re.compile(r"(images|tmp\w+)/")

Rows = dict[int, dict[str, float]]
"""This is the episode table, by episode."""


class _RebuiltCatalog(Catalog):
    def __init__(
        self, listed: Catalog, rows: Rows, extras: Any, copies: Mapping[str, Path]
    ) -> None:
        ids = sorted(rows)
        steps = int(sum(row["length"] for row in rows.values()))
        content = {**listed.info.content, "total_episodes": len(ids), "total_frames": steps}
        super().__init__(replace(listed.info, content=content))
        self.episode_files = listed.episode_files
        names = {"length", *(name for row in rows.values() for name in row)}
        columns = {name: np.array([rows[n].get(name, np.nan) for n in ids]) for name in names}
        self._rebuilt = Tables(np.array(ids, np.int64), columns, extras)
        self._copies = copies

    def read_tables(self) -> Tables:
        return self._rebuilt

    def path(self, name: str) -> Path:
        return self._copies.get(name) or super().path(name)


def reopen(path: Path, options: ReadOptions, scratch: Path) -> Salvage | None:
    """Open the dataset with a rebuilt episode table, or return None if nothing would change."""
    with suppress(DamagedDataError):
        # The reader has found such a dataset's files already, by other rules than lerobot's.
        if not (catalog := read_catalog(path)).is_standard:
            declared = catalog.declared_lengths(catalog.numbers)
            catalog.found.lengths = counted_lengths(catalog, declared)
            is_same = list(catalog.found.lengths.values()) == declared
            return None if is_same else Salvage(open_catalog(catalog, options))
    if not (path / paths.INFO).is_file() or read_info(path).is_lance:
        return None
    rebuilder = _Rebuilder(read_info(path), scratch)
    before = {number: dict(row) for number, row in rebuilder.rows.items()}
    rebuilder.rebuild()
    if rebuilder.rows == before and rebuilder.is_readable and not rebuilder.lost:
        return None
    if not rebuilder.rows:
        why = f" ({rebuilder.lost[0].text})" if rebuilder.lost else ""
        raise DemoreelError(f"{path} has no complete episode to save{why}. Restore or record it.")
    dataset = open_catalog(rebuilder.catalog(), options)
    side_files = {n: p for n, p in dataset.side_files.items() if not _STAGING.match(n)}
    return Salvage(replace(dataset, side_files=side_files), rebuilder.lost)


class _Rebuilder:
    def __init__(self, info: Info, scratch: Path) -> None:
        self._info = info
        self._scratch = scratch
        self._listed = Catalog(info)
        self._cameras = [key for key, entry in info.features.items() if entry["dtype"] == "video"]
        self._copies: dict[str, Path] = {}
        self._extras: dict[int, Any] = {}
        self._unsaved: dict[int, int] = {}
        """These are the lengths of episodes whose rows were written, but that were never counted.
        """
        self.rows: Rows = {}
        self.lost: list[Finding] = []
        files = self._listed.episode_files
        self._listed.episode_files = [path for path in files if self._add_listed(path)]
        self.is_readable = bool(files) and files == self._listed.episode_files

    def catalog(self) -> Catalog:
        return _RebuiltCatalog(self._listed, self.rows, self._extras, self._copies)

    def rebuild(self) -> None:
        listed = self.catalog()
        for number, row in self.rows.items():
            with suppress(DemoreelError):
                rows = locate_rows(listed.data_path(number), number, self._info.is_v3)[1]
                row["length"] = len(rows)
        counted = self._info.content.get("total_episodes")
        if not self.is_readable or (isinstance(counted, int) and counted > len(self.rows)):
            self._recover(listed, counted if isinstance(counted, int) else None)
        for key in self._cameras if self._info.is_v3 and self.rows else ():
            self._realign(key)

    def _add_listed(self, path: Path) -> bool:
        alone = Catalog(self._info)
        alone.episode_files = [path]
        try:
            tables = alone.read_tables()
        except DamagedDataError:
            return False
        for at, number in enumerate(tables.ids.tolist()):
            cells = {name: column[at].item() for name, column in tables.columns.items()}
            self.rows.setdefault(number, {n: cell for n, cell in cells.items() if cell == cell})
        self._extras |= tables.extras
        return True

    def _recover(self, listed: Catalog, counted: int | None) -> None:
        """lerobot counts an episode in info.json last, so those below that count are whole."""
        known, recovered = set(map(listed.data_path, listed.numbers)), []
        for path in data_files(self._info):
            try:
                for number, row in self._episodes_in(path, path in known):
                    if counted is not None and number >= counted and number not in self.rows:
                        self._unsaved[number] = int(row["length"])
                        text = "its recording ended before it was saved"
                        self.lost.append(found("unfinished-recording", text, Place(path, number)))
                    elif self.rows.setdefault(number, row) is row:
                        recovered.append(number)
            except DamagedDataError as error:
                self.lost += (
                    [] if path in known else [found("truncated-file", error.problem, Place(path))]
                )
        for key in self._cameras if self._info.is_v3 and recovered else ():
            self._place_videos(key, sorted(recovered))
        if counted is not None and counted > len(self.rows):
            text = f"{counted:,} episodes were saved, and only {len(self.rows):,} have rows left"
            self.lost.append(found("missing-file", text))

    def _episodes_in(self, path: Path, is_listed: bool) -> Iterator[tuple[int, dict[str, float]]]:
        name, file = str(path.relative_to(self._info.root)), SourceFile.find(path)
        if not self._info.is_v3:
            if match := _EPISODE.fullmatch(path.name):
                yield int(match[1]), {"length": len(locate_rows(path, int(match[1]), False)[1])}
            return
        if not (file and (match := _NUMBERED.search(name))):
            return
        if is_unfinished(path) and not is_listed:
            path = self._scratch / f"{len(self._copies)}.parquet"
            close_table(self._info, file, path)
            self._copies[name] = path
        columns = integers(path, ["episode_index", "frame_index"])
        ids, steps = (columns.get(n, np.empty(0, int)) for n in ("episode_index", "frame_index"))
        where = {"data/chunk_index": int(match[1]), "data/file_index": int(match[2])}
        cuts = np.flatnonzero(np.diff(ids)) + 1
        for own, counts in zip(np.split(ids, cuts), np.split(steps, cuts), strict=True):
            if len(own) and own[0] >= 0 and np.array_equal(counts, np.arange(len(own))):
                yield int(own[0]), {"length": len(own), **where}

    def _place_videos(self, key: str, numbers: list[int]) -> None:
        """Assign videos to episodes. A file is theirs if their rows add up to its frames."""
        catalog, (chunk, file, _, stop) = self.catalog(), video_columns(key)
        claimed: dict[tuple[float, float], int] = {}
        for row in self.rows.values():
            if stop in row:
                end = round(row[stop] * self._info.fps)
                claimed[row[chunk], row[file]] = max(end, claimed.get((row[chunk], row[file]), 0))
        earlier = [r for n, r in self.rows.items() if n < numbers[0] and stop in r]
        since = max(((row[chunk], row[file]) for row in earlier), default=(0, 0))
        folder = self._info.root / Path(self._info.file_name(0, 0, 0, key)).parents[1]
        matches = filter(None, (_NUMBERED.search(str(path)) for path in folder.glob("*/*.mp4")))
        waiting = list(numbers)
        for where in sorted((int(match[1]), int(match[2])) for match in matches):
            index = video_index(catalog, self._info.file_name(0, *where, key))
            start = claimed.get(where, 0)
            if where < since or (index is not None and len(index) <= start):
                continue
            ends = start + np.cumsum([0, *(self.rows[number]["length"] for number in waiting)])
            frames = -1 if index is None else len(index)
            if frames == ends[-1] + self._unsaved.get(numbers[-1] + 1, 0):
                frames = ends[-1]
            count = int(np.searchsorted(ends, frames))
            if frames not in ends or (np.diff(waiting[:count]) != 1).any():
                text = "its frames do not add up to the rows, so they cannot be placed"
                place = Place(self._info.root / self._info.file_name(0, *where, key), field=key)
                self.lost += [found("missing-frames", text, place)] if waiting else []
                return
            for at, number in enumerate(waiting[:count]):
                times = (ends[at] / self._info.fps, ends[at + 1] / self._info.fps)
                self.rows[number] |= dict(zip(video_columns(key), (*where, *times), strict=True))
            waiting = waiting[count:]

    def _realign(self, key: str) -> None:
        for row in self.rows.values() if self._lacks_columns(key) else ():
            row |= dict.fromkeys(video_columns(key), np.nan)
        catalog, (_, _, start, stop) = self.catalog(), video_columns(key)
        for name, numbers in by_file(catalog, key).items():
            if (index := video_index(catalog, name)) is None:
                continue
            starts = Spans(catalog, key, numbers, len(index) - index.first_shown).true_starts
            for number, first in zip(numbers, () if starts is None else starts, strict=False):
                row, fps = self.rows[number], self._info.fps
                row |= {start: first / fps, stop: (first + row["length"]) / fps}

    def _lacks_columns(self, key: str) -> bool:
        return not any(row.keys() >= {*video_columns(key)} for row in self.rows.values())
