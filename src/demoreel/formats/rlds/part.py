"""Write one episode as one record.

Protobuf puts each list's size before it, so the lists wait in a scratch file until all are known.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO

import numpy as np

from demoreel.contract.label_text import labels_text
from demoreel.contract.writer import Added, Advance, reporting
from demoreel.formats.rlds.columns import stored_keys, stores_shape
from demoreel.formats.rlds.conventions import (
    STEPS,
    SUCCESS_LEAF,
    holds_character_codes,
    is_per_step,
)
from demoreel.formats.rlds.example import encode_varints
from demoreel.formats.rlds.features import Leaf
from demoreel.formats.rlds.layout import (
    EPISODE_ID,
    FILE_PATH,
    FIRST,
    INSTRUCTION,
    LAST,
    Feature,
    RldsLayout,
)
from demoreel.formats.rlds.tfrecord import delimited_header, write_record
from demoreel.model.column import Column, Values
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import TEXT, bytes_from_text, shape_text
from demoreel.model.notes import Note
from demoreel.storage.cloning import read_pieces

RECORDS = "records.bin"
MAX_RECORD_BYTES = (1 << 31) - (1 << 20)
"""This is protobuf's limit, less room for the keys."""

_BYTES, _FLOATS, _INTEGERS = 1, 2, 3
_SCRATCH_IN_MEMORY = 32 << 20
_INTEGERS_AT_ONCE = 1 << 18
_OTHER_FORMAT = "Add --skip-bad to leave the episode out, or choose another format."


@dataclass(frozen=True)
class RldsPart:
    layout: RldsLayout
    records: BinaryIO
    folder: Path

    def add(self, episode: Episode, advance: Advance) -> Added:
        """The detail is the size of the record's entries, and then the episode's labels."""
        with SpooledTemporaryFile(_SCRATCH_IN_MEMORY, dir=str(self.folder)) as scratch:
            record = RecordDraft(episode, scratch)
            record.fill(self.layout, advance)
            labels = self.layout.plan.labels(episode)
            detail = [record.write_to(self.records), labels.success, labels_text(labels)]
            return Added(detail, list(record.notes))


class RecordDraft:
    def __init__(self, episode: Episode, scratch: IO[bytes]) -> None:
        self._episode = episode
        self._place = Place(episode=episode.origin.episode)
        self._scratch = scratch
        self._lists: list[tuple[str, int, int]] = []
        self.size = 0
        self.notes: dict[Note, None] = {}

    def fill(self, layout: RldsLayout, advance: Advance) -> None:
        # Images are nearly all of the work, so progress is shared out among them.
        images = sum(1 for feature in layout.fields if feature.images)
        share = 1 / max(images, 1) / self._episode.length
        for feature in layout.fields:
            self._add_field(feature, lambda steps: advance(steps * share))
        for feature in layout.supplied:
            self._add(feature, [self._supplied(feature.leaf.key)])
        for feature in layout.attributes:
            self._add_attribute(feature)

    def write_to(self, file: BinaryIO) -> int:
        headers = [_entry_header(*entry) for entry in self._lists]
        inner = self.size + sum(map(len, headers))
        outer = delimited_header(1, inner)
        write_record(file, len(outer) + inner, self._pieces(outer, headers))
        return inner

    def _pieces(self, outer: bytes, headers: list[bytes]) -> Iterator[bytes]:
        yield outer
        self._scratch.seek(0)
        for header, (_, _, size) in zip(headers, self._lists, strict=True):
            yield header
            yield from read_pieces(self._scratch, self._scratch.tell(), size)

    def _supplied(self, key: str) -> Values:
        origin, length = self._episode.origin, self._episode.length
        if key == STEPS + INSTRUCTION:
            return np.full(length, "", TEXT)
        if key in (STEPS + FIRST, STEPS + LAST):
            return np.asarray(np.arange(length) == (0 if key == STEPS + FIRST else length - 1))
        return [{EPISODE_ID: origin.episode, FILE_PATH: origin.file}[key]]

    def _add_field(self, feature: Feature, advance: Callable[[int], None]) -> None:
        leaf, output = feature.leaf, feature.output
        assert output is not None
        if not output.is_in(self._episode):
            if leaf.key == STEPS + INSTRUCTION and not leaf.optional:
                self._note(
                    "warning", f"an episode has no instruction, so its {INSTRUCTION} is empty"
                )
                self._add(feature, [self._supplied(leaf.key)])
            elif not leaf.optional:
                raise DamagedDataError(
                    self._place.within(output.parts[0].name), "the field is missing"
                )
            return
        column = output.column(self._episode)
        self._place = Place(column.place.file, column.place.episode)
        if not is_per_step(leaf):
            texts = {text for block in column.blocks() for text in np.ravel(block)}
            if len(texts) > 1:
                problem = f"the text changes from step to step, and {leaf.key} holds one an episode"
                raise DamagedDataError(column.place, problem, _OTHER_FORMAT)
            self._add(feature, [column[:1]])
        elif holds_character_codes(leaf):
            self._add(
                feature, (_character_codes(block, leaf, column.place) for block in column.blocks())
            )
        elif feature.images and len(leaf.sequences) == 1:
            files = reporting(feature.images.files(column), advance)
            self._add_list(leaf.key, _BYTES, _items(files))
        else:
            self._add(feature, column.blocks())

    def _add_attribute(self, feature: Feature) -> None:
        leaf = feature.leaf
        value = self._episode.attrs.get(leaf.key)
        if value is None and leaf.optional:
            return
        try:
            if value is None:
                raise ValueError("the episode has none")
            if isinstance(value, Column) and feature.images and len(leaf.sequences) == 1:
                self._add_list(leaf.key, _BYTES, _items(feature.images.files(value)))
            elif isinstance(value, Column):
                self._add(feature, value.blocks())
            else:
                self._add(feature, [value if leaf.sequences else [value]])
        except (ValueError, TypeError, OverflowError) as error:
            problem = f"the attribute does not fit the source's features.json ({error})"
            raise DamagedDataError(self._place.within(leaf.key), problem, _OTHER_FORMAT) from error

    def _add(self, feature: Feature, blocks: Iterable[Values]) -> None:
        """Add a feature. `blocks` are items of the leaf's outermost sequence."""
        leaf = feature.leaf
        row_lengths: list[list[int]] = [[] for _ in leaf.sequences[1:]]
        shapes: list[int] = []

        def pieces() -> Iterator[bytes]:
            for block in blocks:
                for lengths in row_lengths:
                    lengths += map(len, block)
                    block = [item for row in block for item in row]
                yield from self._encoded(feature, block, shapes)

        listed = {"O": _BYTES, "f": _FLOATS}.get(leaf.dtype.kind, _INTEGERS)
        values_key, *others = stored_keys(leaf)
        self._add_list(values_key, listed if leaf.encoding == "none" else _BYTES, pieces())
        counts = [*row_lengths, shapes, *row_lengths] if stores_shape(leaf) else row_lengths
        for key, numbers in zip(others, counts, strict=True):
            self._add_list(key, _INTEGERS, [encode_varints(np.array(numbers, np.int64))])

    def _encoded(self, feature: Feature, block: Values, shapes: list[int]) -> Iterator[bytes]:
        leaf = feature.leaf
        is_regular = isinstance(block, np.ndarray) and (block.dtype != TEXT or leaf.dtype == TEXT)
        for values in [block] if is_regular else ([item] for item in block):
            values = np.asarray(values, leaf.dtype)
            found = values.shape[1:]
            fits = all(
                size in (None, other) for size, other in zip(leaf.shape, found, strict=False)
            )
            if len(values) and not (fits and len(found) == len(leaf.shape)):
                problem = (
                    f"a value is {shape_text(found)}, and the others are {shape_text(leaf.shape)}"
                )
                raise DamagedDataError(self._place.within(leaf.key), problem, _OTHER_FORMAT)
            if feature.images:
                yield from _items(map(feature.images.encode, values))
            elif leaf.encoding != "none":
                shapes += found * len(values) if stores_shape(leaf) else ()
                raw = (
                    item.tobytes()
                    for item in values.astype(leaf.dtype.newbyteorder("<"), copy=False)
                )
                yield from _items(
                    (zlib.compress(i, 1) for i in raw) if leaf.encoding == "zlib" else raw
                )
            else:
                yield from self._listed(leaf, values.ravel())

    def _listed(self, leaf: Leaf, values: Any) -> Iterator[bytes]:
        if leaf.dtype == TEXT:
            yield b"".join(
                _items(t if isinstance(t, bytes) else bytes_from_text(str(t)) for t in values)
            )
        elif leaf.dtype.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                narrow = values.astype("<f4", copy=False)
            if leaf.dtype == np.float64 and not np.array_equal(narrow, values, equal_nan=True):
                text = f"{leaf.key} is rounded to float32, which is how the source stored it"
                self._note("warning", text)
            yield narrow.tobytes()
        else:
            for start in range(0, len(values), _INTEGERS_AT_ONCE):
                yield encode_varints(values[start : start + _INTEGERS_AT_ONCE])

    def _add_list(self, key: str, kind: int, pieces: Iterable[bytes]) -> None:
        start = self.size
        for piece in pieces:
            self.size += self._scratch.write(piece)
            if self.size > MAX_RECORD_BYTES:
                raise DamagedDataError(
                    self._place,
                    "the episode is past the 2 GiB that TensorFlow can read as one record",
                    "Make it smaller with --jpeg-quality, --resize, --trim or --drop, or convert "
                    "with --skip-bad to leave it out.",
                )
        self._lists.append((key, kind, self.size - start))

    def _note(self, kind: Any, text: str) -> None:
        self.notes[Note(kind, text)] = None


def label_entry(leaf: Leaf, success: bool | None, text: str) -> bytes:
    """Return the map entry that holds an episode's success, or its other labels."""
    if leaf == SUCCESS_LEAF:
        return _entry_header(leaf.key, _INTEGERS, 1) + bytes([bool(success)])
    value = b"".join(_items([text.encode()]))
    return _entry_header(leaf.key, _BYTES, len(value)) + value


def _entry_header(key: str, kind: int, size: int) -> bytes:
    """Return all of a map entry but its last `size` bytes, which are the values."""
    header = delimited_header(1, size) if kind != _BYTES and size else b""
    for number in (kind, 2):
        header = delimited_header(number, len(header) + size) + header
    name = bytes_from_text(key)
    header = delimited_header(1, len(name)) + name + header
    return delimited_header(1, len(header) + size) + header


def _items(values: Iterable[bytes]) -> Iterator[bytes]:
    return (delimited_header(1, len(value)) + value for value in values)


def _character_codes(texts: Values, leaf: Leaf, place: Place) -> Values:
    """Return UTF-8 bytes padded with zeros, as language_table has them."""
    encoded = list(map(bytes_from_text, texts))
    longest = max(map(len, encoded))
    width = leaf.shape[0] or longest
    if longest > width:
        problem = f"the text is longer than the {width} bytes that {leaf.key} holds"
        raise DamagedDataError(place, problem, _OTHER_FORMAT)
    padded = b"".join(text.ljust(width, b"\0") for text in encoded)
    return np.frombuffer(padded, np.uint8).reshape(len(encoded), width)
