"""Make an open dataset raise once its files have changed, instead of mixing old and new."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from demoreel.contract.number_images import with_cameras
from demoreel.contract.reader import ReadOptions
from demoreel.formats.registry import find_format, open_files
from demoreel.model.dataset import Dataset, EpisodeSource
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.wrapping import WrappedSource
from demoreel.sidecar.source import with_sidecar
from demoreel.storage.source_file import Watch, is_remote


def open_watched(
    paths: Sequence[Path], options: ReadOptions, keep_files: Sequence[str] = ()
) -> list[Dataset]:
    """Return one dataset if the paths are episode files of one format, or else one for each."""
    joined = open_files(paths, options) if paths[1:] else None
    if joined is not None:
        return [_watched(with_cameras(joined, options.bgr), Watch.of(paths[:1]), paths)]
    return [_open_one(path, options, keep_files) for path in paths]


def _open_one(path: Path, options: ReadOptions, keep_files: Sequence[str]) -> Dataset:
    format = find_format(path, options)
    # A remote file is always read at the version that was first seen.
    watch = Watch() if is_remote(path) else Watch.of(format.markers(path))
    dataset = watch.reading(lambda: with_sidecar(format.open_dataset(path, options), keep_files))
    dataset = with_cameras(dataset, options.bgr)
    files = path.iterdir() if watch.stamps and format.episode_suffixes and path.is_dir() else ()
    return _watched(dataset, watch, [p for p in files if p.suffix in format.episode_suffixes])


def _watched(dataset: Dataset, watch: Watch, episode_files: Sequence[Path]) -> Dataset:
    if not watch.stamps:
        return dataset
    folder = dataset.folder
    each = {os.path.relpath(path, folder): Watch.of([path]) for path in episode_files}
    return replace(dataset, source=WatchedSource(dataset.source, watch, each))


def watch_of(source: EpisodeSource) -> Watch:
    """Return one watch over all the datasets that a source reads, through any edits and merges."""
    if isinstance(source, WatchedSource):
        return source.watch
    if isinstance(source, WrappedSource):
        return watch_of(source.inner)
    # A merge is recognised by its members, since importing the edits would slow every write.
    members = getattr(source, "members", ())
    return Watch(tuple({pair: None for m in members for pair in watch_of(m.source).stamps}))


@dataclass(frozen=True)
class WatchedSource(WrappedSource):
    watch: Watch
    episode_files: Mapping[str, Watch]
    """These are keyed by `Origin.file`, for formats in which tools replace one episode's file
    alone.
    """

    def episode(self, number: int) -> Episode:
        episode = self.watch.reading(partial(self.inner.episode, number))
        if own := self.episode_files.get(episode.origin.file):
            own.check()
        checked = self.watch.reading
        return episode.changed(
            columns={name: partial(checked, opener) for name, opener in episode.openers.items()},
            attrs=partial(checked, lambda: episode.attrs),
            final=partial(checked, lambda: episode.final),
            labels=partial(checked, lambda: episode.labels),
        )

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        return self.watch.reading(partial(self.inner.lengths, numbers, most_bytes))

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        return self.watch.reading(partial(self.inner.find_damage, numbers))
