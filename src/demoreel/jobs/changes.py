"""Find which episodes and fields of an edited dataset are still as they are stored."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demoreel.contract.auxiliary_files import BEFORE_EDIT
from demoreel.contract.format import Target
from demoreel.contract.updating import EpisodeChange
from demoreel.jobs.preparing import prepare_dataset
from demoreel.model.column import Column, block_ranges
from demoreel.model.dataset import Dataset, EpisodeSource
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.views import underlying
from demoreel.model.wrapping import WrappedSource

Changed = tuple[Dataset, Sequence[EpisodeChange]]
"""This is what the files are to hold, in the format's order, and how each episode differs."""


def edited(stored: Dataset, dataset: Dataset, target: Target, skip_bad: bool) -> Changed:
    """Return the change from `stored` to an edited view of it."""
    damage = dataset.source.find_damage(dataset.numbers) if dataset else []
    if damage and not skip_bad:
        raise damage[0]
    dataset = prepare_dataset(dataset, target.name)
    # A corrupt episode counts as new, so that writing it reports it and leaves it out.
    corrupt = {found.place.episode for found in damage}
    episodes = [
        EpisodeChange() if corrupt & {None, change.previous} else change
        for change in _compare_episodes(stored, dataset)
    ]
    if has_same_numbers(stored, dataset, episodes):
        dataset = _with_stored_statistics(stored, dataset)
    return dataset, episodes


def has_same_numbers(stored: Dataset, dataset: Dataset, episodes: Sequence[EpisodeChange]) -> bool:
    """Return whether only texts, labels or splits change, so that statistics still hold."""
    names = [{n for n, field in d.schema.items() if not field.is_text} for d in (stored, dataset)]
    return (
        (names[0], stored.fps) == (names[1], dataset.fps)
        and [change.previous for change in episodes] == list(stored.numbers)
        and all(
            e.same_content or all(e.same_fields.get(n) == n for n in names[0]) for e in episodes
        )
    )


def _with_stored_statistics(stored: Dataset, dataset: Dataset) -> Dataset:
    """Undo the setting aside of other tools' statistics, which every edit does."""
    names = {
        BEFORE_EDIT + name: name
        for name, path in stored.side_files.items()
        if dataset.side_files.get(BEFORE_EDIT + name) == path
    }
    files = {names.get(name, name): path for name, path in dataset.side_files.items()}
    notes = tuple(note for note in dataset.notes if not note.text.endswith(tuple(names)))
    return replace(dataset, side_files=files, notes=notes)


def _compare_episodes(stored: Dataset, dataset: Dataset) -> Iterator[EpisodeChange]:
    """Yield the change of each episode of `dataset`.

    A column that the edits passed on from the reader is not read. Any other is compared by value,
    up to its first difference. A corrupt episode counts as new, so that writing it reports it.
    """
    source, watched = _watch(dataset.source)
    present = set(stored.numbers)
    for number in dataset.numbers:
        watched.opened.clear()
        try:
            episode = source.episode(number)
            previous = episode.origin.episode
            if previous in present and episode.origin.dataset is None:
                before = stored.source.episode(previous)
                yield _compare(before, episode, watched.opened.get(previous, {}))
            else:
                yield EpisodeChange()
        except DamagedDataError:
            yield EpisodeChange()


@dataclass(frozen=True)
class _Watched(WrappedSource):
    """This source remembers the episodes that the reader gives to the edits."""

    opened: dict[int, Episode] = field(default_factory=dict)

    def episode(self, number: int) -> Episode:
        self.opened[number] = self.inner.episode(number)
        return self.opened[number]


def _watch(source: EpisodeSource) -> tuple[EpisodeSource, _Watched]:
    if not isinstance(source, WrappedSource):
        watched = _Watched(source)
        return watched, watched
    inner, watched = _watch(source.inner)
    return replace(source, inner=inner), watched


def _compare(before: Episode, after: Episode, read: Mapping[str, Column]) -> EpisodeChange:
    same = {}
    for name in after if after.length == before.length else ():
        column = underlying(after[name])
        for old in dict.fromkeys([name, column.place.field or name]):
            if old not in before:
                continue
            passed_on = old in read and underlying(read[old]) is column
            stored = underlying(before[old])
            if (passed_on and _read_alike(column, stored)) or _same_values(column, stored):
                same[name] = old
                break
    same_content = (
        len(after) == len(before)
        and same == {name: name for name in before}
        and _equal(*((e.attrs, e.final, e.origin.mirrored) for e in (before, after)))
    )
    same_labels = before.labels == after.labels
    return EpisodeChange(before.origin.episode, after.length, same, same_content, same_labels)


def _read_alike(a: Column, b: Column) -> bool:
    """Return whether two readers took one array in one way, which `--bgr` can change."""
    forms = [(type(c), c.place, c.image_files(swapped=True) is None) for c in (a, b)]
    return forms[0] == forms[1]


def _same_values(a: Column, b: Column) -> bool:
    if (len(a), a.field.dtype, a.field.shape) != (len(b), b.field.dtype, b.field.shape):
        return False
    # Most changes show in the first step, which spares decoding a whole block.
    ranges = [(0, min(len(a), 1)), *block_ranges(len(a), a.step_bytes)]
    return all(_equal(a.read_range(*steps), b.read_range(*steps)) for steps in ranges)


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, Column) and isinstance(b, Column):
        return _same_values(a, b)
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(_equal(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_equal, a, b))
    if type(a) is not type(b):
        return False
    if not isinstance(a, np.ndarray | np.generic | float):
        return bool(a == b)
    a, b = np.asarray(a), np.asarray(b)
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return _equal(a.tolist(), b.tolist()) if a.dtype.hasobject else a.tobytes() == b.tobytes()
