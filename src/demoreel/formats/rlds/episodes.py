"""One record as an episode."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from demoreel.formats.rlds.columns import CharacterCodeColumn, count_items, open_column, stored_keys
from demoreel.formats.rlds.example import Example
from demoreel.formats.rlds.features import Features, Leaf
from demoreel.formats.rlds.fields import STEPS, holds_character_codes, is_per_step, item_field
from demoreel.formats.rlds.shard import Shard
from demoreel.formats.rlds.wire import MalformedError
from demoreel.media.image_column import SwappedColumn
from demoreel.model.column import BLOCK_BYTES, ArrayColumn, Column
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import Place
from demoreel.model.field import Field
from demoreel.model.notes import Note

_INVALID = ("invalid", "episode_metadata/invalid")


class EpisodeReader:
    """Knows the schema, and reads any record by it."""

    def __init__(
        self, features: Features, pairs: Sequence[tuple[Leaf, Field]], bgr: frozenset[str]
    ) -> None:
        self.bgr = bgr
        self._pairs = pairs
        self._attr_leaves = [leaf for leaf in features.leaves if not is_per_step(leaf)]
        step_leaves = [leaf for leaf in features.leaves if is_per_step(leaf)]
        self._step_counters = sorted(step_leaves, key=lambda leaf: leaf.key != f"{STEPS}is_first")
        self._declared = {key for leaf in features.leaves for key in stored_keys(leaf)}
        self._unsupported = tuple(features.unsupported)

    def read(self, shard: Shard, number: int) -> Episode:
        place = Place(shard.path, number)
        with _as_damage(place):
            example = shard.open(number)
            length = self._count_steps(example)
        columns = {
            field.name: partial(self._column, example, leaf, field, length, place)
            for leaf, field in self._pairs
            if not (leaf.optional and _is_left_out(example, leaf))
        }
        return Episode(
            length,
            columns,
            attrs=partial(self._attrs, example, place),
            origin=Origin(number, shard.name, number - shard.first_episode),
            notes=lambda: [*self._undeclared(example), *self._invalidity(example, place)],
        )

    def _count_steps(self, example: Example) -> int:
        for leaf in self._step_counters:
            if not _is_left_out(example, leaf):
                length = count_items(example, leaf)
                if length is not None:
                    return length
        raise MalformedError("nothing in the record tells how many steps it has")

    def _column(
        self, example: Example, leaf: Leaf, field: Field, length: int, episode: Place
    ) -> Column:
        place = Place(episode.file, episode.episode, field.name)
        if not is_per_step(leaf):
            once = np.array([_attr(example, leaf, place)], field.dtype)
            return ArrayColumn(field, np.repeat(once, length, axis=0), place)
        with _as_damage(place):
            if holds_character_codes(leaf):
                codes = open_column(example, leaf, item_field(leaf), length, place)
                return CharacterCodeColumn(field, codes)
            column = open_column(example, leaf, field, length, place)
        return SwappedColumn(column) if field.name in self.bgr else column

    def _attrs(self, example: Example, place: Place) -> dict[str, Any]:
        return {
            leaf.key: _attr(example, leaf, place.within(leaf.key))
            for leaf in self._attr_leaves
            if not _is_left_out(example, leaf)
        }

    def _invalidity(self, example: Example, place: Place) -> list[Note]:
        marks = [leaf for leaf in self._attr_leaves if leaf.key in _INVALID and leaf.dtype == bool]
        return [
            Note("warning", f"an episode marked `{leaf.key}` is kept like any other")
            for leaf in marks
            if not _is_left_out(example, leaf) and np.any(_attr(example, leaf, place))
        ]

    def _undeclared(self, example: Example) -> list[Note]:
        keys = sorted(example.keys - self._declared)
        return [
            Note("warning", f"{key} is left out: records hold it, but features.json does not")
            for key in keys
            if not key.startswith(self._unsupported)
        ]


def _is_left_out(example: Example, leaf: Leaf) -> bool:
    return leaf.optional and stored_keys(leaf)[0] not in example.keys


def _attr(example: Example, leaf: Leaf, place: Place) -> Any:
    """An episode-level value. A long sequence, or one of images, stays a lazy column."""
    with _as_damage(place):
        if not leaf.sequences:
            return open_column(example, leaf, item_field(leaf), 1, place)[0]
        length = count_items(example, leaf)
        column = open_column(
            example, leaf, item_field(leaf), 1 if length is None else length, place
        )
    lazy = column.field.encoded or len(column) * column.step_bytes > BLOCK_BYTES
    return column if lazy else column[:]


@contextmanager
def _as_damage(place: Place) -> Iterator[None]:
    try:
        yield
    except MalformedError as error:
        raise error.at(place) from error
