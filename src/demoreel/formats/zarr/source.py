"""Cut the arrays of a replay buffer into episodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from demoreel.formats.zarr.columns import RowsColumn, ZarrArray, missing_chunk
from demoreel.formats.zarr.store import ChunkError, FolderStore, Store
from demoreel.formats.zarr.videos import Videos
from demoreel.media.image_column import ImageColumn, SwappedColumn
from demoreel.media.pixel_layout import PixelColumn, PixelLayout
from demoreel.model.column import Array, Column
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field
from demoreel.storage.source_file import stamp_files

_CHUNKS_MEASURED = 4


@dataclass(frozen=True)
class StepArray:
    """This pairs an array that has a row for each step with the field that it is read as."""

    field: Field
    array: ZarrArray
    layout: PixelLayout | None = None

    def shortfall(self, rows: range, place: Place) -> DamagedDataError | None:
        held = self.array.metadata.shape[0]
        problem = f"the array has {held:,} rows, and the episode ends at row {rows.stop:,}"
        return DamagedDataError(place, problem, code="short-field") if rows.stop > held else None

    def column(self, rows: range, place: Place) -> Column:
        if damage := self.shortfall(rows, place):
            raise damage
        if self.layout:
            stored = stored_field(self.field.name, self.array)
            return PixelColumn(self.field, RowsColumn(stored, self.array, rows, place), self.layout)
        column = RowsColumn(self.field, self.array, rows, place)
        return ImageColumn(self.field, column.files(), place) if self.field.encoded else column


def stored_field(name: str, array: ZarrArray) -> Field:
    return Field(name, array.metadata.dtype, array.metadata.shape[1:])


@dataclass(frozen=True, eq=False)
class ZarrSource:
    store: Store
    ends: Array
    steps: Sequence[StepArray]
    per_episode: Mapping[str, ZarrArray]
    bgr: frozenset[str]
    file: str
    """This is the store's path from the dataset's folder."""
    videos: Videos | None = None

    def rows(self, number: int) -> range:
        return range(int(self.ends[number - 1]) if number else 0, int(self.ends[number]))

    def episode(self, number: int) -> Episode:
        rows, path = self.rows(number), self.store.path
        openers: dict[str, Callable[[], Column]] = {
            step.field.name: partial(step.column, rows, Place(path, number, step.field.name))
            for step in self.steps
        }
        if videos := self.videos:
            openers |= {f.name: partial(videos.column, f, number, len(rows)) for f in videos.fields}
        openers |= {name: partial(_swapped, openers[name]) for name in self.bgr}
        origin = Origin(number, self.file, number)
        return Episode(len(rows), openers, partial(self._attrs, number), origin)

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        row_bytes = sum(self._stored_row_bytes(step.array) for step in self.steps)
        return [
            round(len(self.rows(n)) * row_bytes)
            + (self.videos.stored_bytes(n) if self.videos else 0)
            for n in numbers
        ]

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int]:
        return [len(self.rows(number)) for number in numbers]

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        """Return the first error for each array."""
        rows = [self.rows(number) for number in numbers]
        found = []
        for step in self.steps:
            places = [Place(self.store.path, number, step.field.name) for number in numbers]
            damage = next(filter(None, map(step.shortfall, rows, places)), None)
            if not (damage or step.array.fills_gaps):
                for at, index in islice(step.array.absent_chunks(rows), 1):
                    damage = step.array.damage(index, missing_chunk(), places[at])
            found += [damage] if damage else []
        return found + (self.videos.find_damage(numbers) if self.videos else [])

    def fingerprint(self, numbers: Sequence[int]) -> str:
        spans = [self.rows(number) for number in numbers]
        arrays = [step.array for step in self.steps]
        files: list[Path] = [self.store.path]
        if isinstance(self.store, FolderStore):
            needs = [(array.metadata, spans) for array in arrays]
            own_rows = [range(number, number + 1) for number in numbers]
            needs += [(array.metadata, own_rows) for array in self.per_episode.values()]
            keys = {
                array.chunk_key(index): None
                for array, wanted in needs
                for rows in wanted
                for index in array.chunk_indices(rows)
            }
            files = [self.store.path / key for key in keys]
        if self.videos:
            files += [path for number in numbers for path in self.videos.paths(number)]
        return stamp_files(files, spans, sorted(self.bgr), [array.metadata for array in arrays])

    def _attrs(self, number: int) -> dict[str, Any]:
        return {
            name: array.read(number, number + 1, Place(self.store.path, number, name), number)[0]
            for name, array in self.per_episode.items()
        }

    def _stored_row_bytes(self, array: ZarrArray) -> float:
        """Estimate from a few chunks."""
        described, total = array.metadata, int(self.ends[-1]) if len(self.ends) else 0
        sizes = []
        for row in {total * n // _CHUNKS_MEASURED for n in range(_CHUNKS_MEASURED)}:
            indices = list(described.chunk_indices(range(row, row + 1)))
            with suppress(ChunkError):
                if indices and (entry := array.find_chunk(indices[0])):
                    sizes.append((entry.deflated_size or entry.size) * len(indices))
        return sum(sizes) / max(len(sizes), 1) / max(min(described.chunks[0], total), 1)


def _swapped(open_column: Callable[[], Column]) -> Column:
    return SwappedColumn(open_column())
