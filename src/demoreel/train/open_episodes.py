"""Keep episodes open, with each column in the form that is quickest to index."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from demoreel.contract.outputs import Output
from demoreel.model.column import Array, Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, Place
from demoreel.train.fields import IMAGES

HELD_BYTES = 256 << 20
"""One `Windows` keeps at most this much of its episodes."""

MOST_MAPPED_FILES = 64
_LARGEST_HELD_COLUMN = 4 << 20
# A reader's column is charged for what it may hold, such as an offset for each step.
_COLUMN_BYTES, _COLUMN_STEP_BYTES = 3 << 10, 24
_ARRAY_BYTES = 256

Source = Array | Column | None
"""This is all of a field's steps, or the column to ask for them, or None if it is absent."""

Prepare = Callable[[list[Source]], list[Source]]
"""This computes what is held of an episode from its sources."""


class OpenEpisodes:
    """Small columns are read once and held, so that a window of numbers is an array slice.

    The oldest episodes go first: under shuffling, recent use says nothing about the next.
    """

    def __init__(
        self,
        dataset: Dataset,
        outputs: Sequence[Output],
        lengths: Array,
        prepare: Prepare | None = None,
    ) -> None:
        self._prepare = prepare
        self._dataset = dataset
        self._lengths = lengths
        self._outputs = outputs
        self._reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._dataset, self._outputs, self._lengths, self._prepare)

    def sources(self, position: int) -> list[Source]:
        """Return an episode's source for each output."""
        if self._process != os.getpid():
            self._reset()
        held = self._held.get(position)
        if held:
            return held[0]
        # Threads that want the same episode wait for one of them to open it.
        with self._opening.setdefault(position, threading.Lock()):
            try:
                held = self._held.get(position)
                return held[0] if held else self._open(position)
            finally:
                self._opening.pop(position, None)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._opening: dict[int, threading.Lock] = {}
        self._held: OrderedDict[int, tuple[list[Source], int]] = OrderedDict()
        self._bytes = 0
        self._mapped_files: set[tuple[str | None, str]] = set()
        self._process = os.getpid()

    def _open(self, position: int) -> list[Source]:
        episode = self._dataset[position]
        if episode.length != self._lengths[position]:
            place = Place(self._dataset.folder / episode.origin.file, episode.origin.episode)
            problem = f"it has {episode.length:,} steps, and had {self._lengths[position]:,}"
            raise DamagedDataError(place, problem, "Open the dataset again if it has changed.")
        opened = [self._source(episode, output) for output in self._outputs]
        sources, size = [source for source, _ in opened], sum(size for _, size in opened)
        if self._prepare:
            read, sources = set(map(id, sources)), self._prepare(sources)
            size += sum(
                s.nbytes for s in sources if isinstance(s, np.ndarray) and id(s) not in read
            )
        with self._lock:
            if position not in self._held:
                self._held[position] = sources, size
                self._bytes += size
            while self._bytes > HELD_BYTES:
                self._bytes -= self._held.popitem(last=False)[1][1]
        return sources

    def _source(self, episode: Episode, output: Output) -> tuple[Source, int]:
        """Return a source, and the memory that keeping it costs."""
        if not output.is_in(episode):
            return None, _ARRAY_BYTES
        column, field = output.column(episode), output.field
        is_image = field.role in IMAGES or field.encoded or field.video
        if not is_image and len(column) * column.step_bytes <= _LARGEST_HELD_COLUMN:
            values = np.array(column[:], field.dtype, order="C")
            text_bytes = _share_texts(values) if field.is_text else 0
            return values, values.nbytes + text_bytes + _ARRAY_BYTES
        view = self._view(episode, column)
        if view is not None:
            return view, _COLUMN_BYTES
        return column, _COLUMN_BYTES + _COLUMN_STEP_BYTES * len(column)

    def _view(self, episode: Episode, column: Column) -> Array | None:
        """Return a memory map. One may hold a descriptor, so only the first files get any."""
        file = (episode.origin.dataset, episode.origin.file)
        if file not in self._mapped_files and len(self._mapped_files) >= MOST_MAPPED_FILES:
            return None
        view = column.view()
        if view is None:
            return None
        self._mapped_files.add(file)
        return np.asarray(view)


def _share_texts(values: Array) -> int:
    """Make equal strings one object, and return about how many bytes the distinct ones take."""
    distinct: dict[str, str] = {}
    values.reshape(-1)[:] = [distinct.setdefault(text, text) for text in values.flat]
    return sum(len(text) + 64 for text in distinct)
