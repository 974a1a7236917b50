"""Statistics after a change. Numbers are read again, and pictures that stay are not."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demoreel.contract.writer import Finished
from demoreel.formats.lerobot.layout import Feature
from demoreel.formats.lerobot.part import few_frames, sample_pixels
from demoreel.formats.lerobot.reading.catalog import as_damage
from demoreel.formats.lerobot.spools import PIXELS, SpooledEpisode, files_of, with_readers
from demoreel.formats.lerobot.statistics import as_json, as_three_channels, summarise_sample
from demoreel.formats.lerobot.target import Target
from demoreel.formats.lerobot.updating.episode_tables import Entry
from demoreel.model.column import Array, Column
from demoreel.model.errors import Place
from demoreel.stats.pooling import pool_summaries
from demoreel.stats.spool import open_row_spool
from demoreel.stats.summary import STATISTICS, summarise
from demoreel.storage.parquet import flat_values
from demoreel.storage.parquet_rows import parquet_errors

_ROWS_READ_AT_ONCE = 4096


@dataclass(frozen=True)
class PictureStatistics:
    """The finish task that returns the statistics of the pictures that were spooled."""

    target: Target
    episodes: Mapping[int, SpooledEpisode]
    name = "statistics of pictures"

    @property
    def reads(self) -> set[Path]:
        return files_of(self.episodes.values(), PIXELS)

    def run(self, root: Path) -> Finished:
        found, pictures = [], self.target.layout.pictures
        readers = with_readers(self.episodes.values(), PIXELS)
        for index, (reader, episode) in zip(self.episodes, readers, strict=True):
            samples = reader.get_batch(episode.pixel_batch).columns
            entries = {
                feature.key: _entry(feature, sample, count, self.target.is_v3)
                for feature, sample, count in zip(pictures, samples, episode.sampled, strict=True)
                if count
            }
            found.append((index, entries))
        return Finished([], found)


def sample_entry(feature: Feature, column: Column, is_v3: bool) -> Entry:
    """Return the statistics of a few of the frames, where the dataset declares none."""
    frames = few_frames(column)
    return _entry(feature, sample_pixels(feature, frames, None), len(frames), is_v3)


def _entry(feature: Feature, sample: pa.Array, count: int, is_v3: bool) -> Entry:
    summary = summarise_sample(feature, flat_values(sample))
    return as_json(summary if is_v3 else as_three_channels(summary), count, is_picture=True)


def is_usable(entry: Entry) -> bool:
    return {"min", "max", "mean", "std"} <= entry.keys()


def pool_entries(entries: Sequence[Entry], lengths: Sequence[int]) -> Entry:
    """Return a picture's entry in stats.json, given each episode's."""
    channels = max(np.size(entry["mean"]) for entry in entries)
    summaries = np.full((len(entries), len(STATISTICS), channels), np.nan)
    for summary, entry in zip(summaries, entries, strict=True):
        for row, name in zip(summary, STATISTICS, strict=True):
            row[:] = np.ravel(entry.get(name, np.nan))
    count = round(sum(float(np.sum(entry.get("count", 0))) for entry in entries))
    return as_json(pool_summaries(summaries, np.array(lengths)), count, is_picture=True)


def summarise_files(files: Iterable[Path], widths: Mapping[str, int]) -> dict[str, Any]:
    """Return the entries of stats.json for the columns that have these last dimensions."""
    if not widths:
        return {}
    with ExitStack() as stack:
        spools = {
            key: stack.enter_context(open_row_spool(np.dtype(np.float64), width))
            for key, width in widths.items()
        }
        count = 0
        for path in files:
            for batch in _batches(path, list(widths)):
                count += len(batch)
                for key, spool in spools.items():
                    with as_damage(path):
                        spool.append(_floats(batch[key]).reshape(-1, widths[key]))
        return {key: as_json(summarise(spool.blocks), count) for key, spool in spools.items()}


def _batches(path: Path, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    with parquet_errors(Place(path)), path.open("rb") as stream:
        reader = pq.ParquetFile(stream, pre_buffer=False)
        yield from reader.iter_batches(_ROWS_READ_AT_ONCE, columns=names, use_threads=False)


def _floats(array: pa.Array) -> Array:
    array = getattr(array, "storage", array)
    while pa.types.is_nested(array.type):
        array = array.flatten()
    return np.asarray(array.to_numpy(zero_copy_only=False), np.float64)
