"""Update statistics after a change. Numbers are read again, and images that stay are not."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demoreel.contract.updating import Change
from demoreel.contract.writer import Finished
from demoreel.formats.lerobot.layout import Feature, Kind
from demoreel.formats.lerobot.names import INDEX_COLUMNS
from demoreel.formats.lerobot.part import few_frames, sample_pixels
from demoreel.formats.lerobot.part_files import PIXELS, PartEpisode, files_of, with_readers
from demoreel.formats.lerobot.reading.catalog import as_damage
from demoreel.formats.lerobot.statistics import (
    as_json,
    as_three_channels,
    summarise_sample,
    without_counts,
)
from demoreel.formats.lerobot.target import Target
from demoreel.formats.lerobot.updating.data_files import Kept
from demoreel.formats.lerobot.updating.episode_tables import Entry, Row, V2Table, V3Table, fitted
from demoreel.model.column import Array
from demoreel.model.errors import Place
from demoreel.stats.pooling import pool_summaries
from demoreel.stats.summary import STATISTICS, summarise_columns
from demoreel.storage.parquet import flat_values
from demoreel.storage.parquet_rows import parquet_errors

_BATCH_ROWS = 4096
_MOMENTS = frozenset({"min", "max", "mean", "std"})


@dataclass(frozen=True)
class Statistics:
    """These are the episodes after a change. `rows` has the statistics of what was written."""

    change: Change
    target: Target
    table: V2Table | V3Table
    kept: Sequence[Kept]
    rows: Sequence[Row]
    lengths: Sequence[int]

    def update(self, old: Mapping[str, Entry] | None, files: Sequence[Path]) -> dict[str, Entry]:
        """Complete the rows, and return what follows the stats.json `old` for these data files."""
        stored, layout, entries = self.change.stored, self.target.layout, old or {}
        same_episodes = [row.previous for row in self.rows] == list(stored.numbers)
        new: dict[str, Entry] = {}
        for feature in layout.image_features:
            names = [entry.change.same_fields.get(feature.field.name) for entry in self.kept]
            if same_episodes and set(names) == {feature.key}:
                for row in self.rows:
                    row.stats.pop(feature.key, None)
            else:
                each = list(self._image_entries(feature, names, entries))
                new[feature.key] = _pool_entries(each, self.lengths)
        if old is None:
            return {}
        widths = {feature.key: feature.shape[-1] for feature in layout.of_kind(Kind.NUMBERS)}
        annotations = [f.key for f in layout.of_kind(Kind.ANNOTATION) if f.key in old]
        widths |= dict.fromkeys([*INDEX_COLUMNS, *annotations], 1)
        if same_episodes and all(entry.rows for entry in self.kept):
            changed = {key for row in self.rows for key in row.stats}
            widths = {key: width for key, width in widths.items() if key in changed}
        new |= _summarise_files(files, widths)
        if not self.target.is_v3:
            new |= without_counts({key: new[key] for key in new.keys() - old.keys()})
        gone = (
            stored.schema.keys() - {feature.key for feature in layout.features} - {*INDEX_COLUMNS}
        )
        stats = {key: entry for key, entry in old.items() if key not in gone}
        return stats | {key: fitted(entry, old.get(key)) for key, entry in new.items()}

    def _image_entries(
        self, feature: Feature, names: Sequence[str | None], whole: Mapping[str, Entry]
    ) -> Iterator[Entry]:
        """Yield each episode's statistics of a camera, given the name that it is stored under."""
        same = {
            row.previous: n
            for row, name, n in zip(self.rows, names, self.lengths, strict=True)
            if name
        }
        total = sum(same.values())
        for index, (row, name) in enumerate(zip(self.rows, names, strict=True)):
            if name is None or row.previous is None:
                yield row.stats[feature.key]
                continue
            of_all, entry = whole.get(name, {}), self.table.stats(row.previous, name)
            if _MOMENTS.issubset(entry):
                row.stats[feature.key] = entry
                # v2.1 has quantiles only of the whole dataset.
                yield {**of_all, **entry}
            elif _MOMENTS.issubset(of_all) and len(same) == len(self.change.stored):
                yield {
                    **of_all,
                    "count": np.sum(of_all.get("count", 0)) * same[row.previous] / total,
                }
            else:
                episode = self.change.dataset[self.kept[index].position]
                frames = few_frames(episode[feature.field.name])
                sample = sample_pixels(feature, frames, None)
                yield _entry(feature, sample, len(frames), self.target.is_v3)


@dataclass(frozen=True)
class ImageStatistics:
    """This finish task returns the statistics of the images that were written."""

    target: Target
    episodes: Mapping[int, PartEpisode]
    name = "statistics of images"

    @property
    def reads(self) -> set[Path]:
        return files_of(self.episodes.values(), PIXELS)

    def run(self, root: Path) -> Finished:
        found, image_features = [], self.target.layout.image_features
        readers = with_readers(self.episodes.values(), PIXELS)
        for index, (reader, episode) in zip(self.episodes, readers, strict=True):
            samples = reader.get_batch(episode.pixel_batch).columns
            entries = {
                feature.key: _entry(feature, sample, count, self.target.is_v3)
                for feature, sample, count in zip(
                    image_features, samples, episode.sampled, strict=True
                )
                if count
            }
            found.append((index, entries))
        return Finished([], found)


def _entry(feature: Feature, sample: pa.Array, count: int, is_v3: bool) -> Entry:
    summary = summarise_sample(feature, flat_values(sample))
    return as_json(summary if is_v3 else as_three_channels(summary), count, is_image=True)


def _pool_entries(entries: Sequence[Entry], lengths: Sequence[int]) -> Entry:
    """Return a camera's entry in stats.json, given each episode's."""
    channels = max(np.size(entry["mean"]) for entry in entries)
    summaries = np.full((len(entries), len(STATISTICS), channels), np.nan)
    for summary, entry in zip(summaries, entries, strict=True):
        for row, name in zip(summary, STATISTICS, strict=True):
            row[:] = np.ravel(entry.get(name, np.nan))
    count = round(sum(float(np.sum(entry.get("count", 0))) for entry in entries))
    return as_json(pool_summaries(summaries, np.array(lengths)), count, is_image=True)


def _summarise_files(files: Iterable[Path], widths: Mapping[str, int]) -> dict[str, Any]:
    """Return the entries of stats.json for the columns that have these last dimensions."""
    if not widths:
        return {}
    count = 0

    def batches() -> Iterator[list[Array]]:
        nonlocal count
        for path in files:
            with as_damage(path), parquet_errors(Place(path)), path.open("rb") as stream:
                reader = pq.ParquetFile(stream, pre_buffer=False)
                for batch in reader.iter_batches(_BATCH_ROWS, columns=[*widths], use_threads=False):
                    count += len(batch)
                    yield [_floats(batch[key]).reshape(-1, width) for key, width in widths.items()]

    summaries = zip(widths, summarise_columns(batches()), strict=True)
    return {key: as_json(summary, count) for key, summary in summaries}


def _floats(array: pa.Array) -> Array:
    array = getattr(array, "storage", array)
    while pa.types.is_nested(array.type):
        array = array.flatten()
    return np.asarray(array.to_numpy(zero_copy_only=False), np.float64)
