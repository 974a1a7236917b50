"""Write one field of one episode to a file as steps arrive, and read it back as a column."""

from __future__ import annotations

import json
import queue
import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from demoreel.media.image_column import ImageColumn
from demoreel.media.images import encode_jpeg, encode_lossless
from demoreel.media.video import EpisodeEncoder, write_mp4
from demoreel.media.video_column import open_video
from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field
from demoreel.model.stored import LazyFiles
from demoreel.model.views import BytesColumn, RelabelledColumn, TakenColumn
from demoreel.storage.source_file import SourceFile

_OFFSET = np.dtype("=i8")


class Form(str, Enum):
    RAW = "raw"
    """The steps' bytes lie back to back."""
    JSON = "json"
    """This is for text, and numbers whose shape varies. It and the images are stored as `_Pieces`.
    """
    JPEG = "jpeg"
    SWAPPED_JPEG = "swapped-jpeg"
    PNG = "png"
    VIDEO = "mp4"

    @property
    def is_images(self) -> bool:
        return self in (Form.JPEG, Form.SWAPPED_JPEG, Form.PNG)


def plain_form(field: Field) -> Form:
    return Form.JSON if field.is_text or field.varies else Form.RAW


class Track(Protocol):
    def append(self, block: Array) -> None:
        """Add time-first steps, which nothing will change again."""

    def close(self) -> None:
        """Return once every step is in the file. It may be called again."""


def plain_track(path: Path, field: Field) -> Track:
    return _Raw(path) if plain_form(field) is Form.RAW else _Pieces(path, _as_json)


def holds_files(block: Array) -> bool:
    """Tell whether a camera's block has the bytes of an image file for each step, not pixels."""
    return block.dtype.hasobject


def image_track(path: Path, form: Form, jpeg_level: int, backlog: int) -> Track:
    jpeg = partial(encode_jpeg, quality=jpeg_level, swapped=form is Form.SWAPPED_JPEG)
    encode = encode_lossless if form is Form.PNG else jpeg
    pieces = _Pieces(path, lambda step: step.item() if holds_files(step) else encode(step))

    def store(blocks: Iterator[Array]) -> None:
        try:
            for block in blocks:
                pieces.append(block)
        finally:
            pieces.close()

    return _Background(store, backlog)


def video_track(path: Path, field: Field, encoder: EpisodeEncoder, backlog: int) -> Track:
    def store(blocks: Iterator[Array]) -> None:
        write_mp4(path, encoder.encode(_Arriving(field, blocks)), encoder.settings)

    return _Background(store, backlog)


class _Raw:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")

    def append(self, block: Array) -> None:
        self._file.write(block.reshape(-1).data)

    def close(self) -> None:
        self._file.close()


class _Pieces:
    """The file has a piece a step, then the offsets at which they start and the last ends."""

    def __init__(self, path: Path, encode: Callable[[Array], bytes]) -> None:
        self._file = path.open("wb")
        self._encode = encode
        self._offsets = array("q", [0])

    def append(self, block: Array) -> None:
        for step in range(len(block)):
            self._file.write(self._encode(block[step, ...]))
            self._offsets.append(self._file.tell())

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                self._file.write(self._offsets)


def _as_json(step: Array) -> bytes:
    return json.dumps([step.shape, step.ravel().tolist()]).encode()


class _Background:
    """This runs `store` on a thread. With `backlog` frames waiting, `append` waits too."""

    def __init__(self, store: Callable[[Iterator[Array]], None], backlog: int) -> None:
        self._queue: queue.Queue[Array | None] = queue.Queue(backlog)
        self._failure: BaseException | None = None
        self._ended = False
        self._thread = threading.Thread(target=self._run, args=[store], daemon=True)
        self._thread.start()

    def append(self, block: Array) -> None:
        self._raise_failure()
        for step in range(len(block)):
            self._queue.put(block[step : step + 1])

    def close(self) -> None:
        if not self._ended:
            self._queue.put(None)
            self._ended = True
        self._thread.join()
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _run(self, store: Callable[[Iterator[Array]], None]) -> None:
        blocks = self._blocks()
        try:
            store(block for block in blocks)
        except BaseException as error:  # noqa: BLE001  (the caller's thread raises it)
            self._failure = error
        # Nobody may be left waiting for room in the queue.
        for _ in blocks:
            pass

    def _blocks(self) -> Iterator[Array]:
        while (block := self._queue.get()) is not None:
            yield block


class _Arriving(Column):
    """These frames can only be iterated, once, since their number is not yet known."""

    def __init__(self, field: Field, blocks: Iterator[Array]) -> None:
        super().__init__(field, 0, Place(field=field.name))
        self._blocks = blocks

    def blocks(self) -> Iterator[Values]:
        return self._blocks

    def read_range(self, start: int, stop: int) -> Values:
        raise TypeError("frames that are still arriving cannot be indexed")


def open_track(path: Path, form: Form, field: Field, length: int, place: Place) -> Column:
    """Return the first `length` steps. An interrupted `add_frame` may have left one more."""
    file = SourceFile.find(path)
    if file is None:
        raise DamagedDataError(place, f"{path.name} is missing")
    if form is Form.VIDEO:
        video = RelabelledColumn(field, open_video(file, field.name, place))
        _require(len(video) >= length, place)
        return video if len(video) == length else TakenColumn(video, range(length))
    if form is Form.RAW:
        _require(file.size >= length * field.size * field.dtype.itemsize, place)
        return BytesColumn(field, length, file.read, place)
    pieces = _read_pieces(file, length, place)
    if form is Form.JSON:
        return _JsonColumn(field, pieces, place)
    return ImageColumn(field, pieces, place, swapped=form is Form.SWAPPED_JPEG)


def _require(whole: bool, place: Place) -> None:
    if not whole:
        raise DamagedDataError(place, "the file is cut short")


def _read_pieces(file: SourceFile, count: int, place: Place) -> Sequence[bytes]:
    size = _OFFSET.itemsize
    _require(file.size >= size, place)
    end = int(np.frombuffer(file.read(file.size - size, size), _OFFSET)[0])
    _require(0 <= end <= file.size - (count + 1) * size, place)
    offsets = np.frombuffer(file.read(end, (count + 1) * size), _OFFSET)
    _require(offsets[0] == 0 and offsets[-1] <= end and bool((np.diff(offsets) > 0).all()), place)
    return LazyFiles(count, lambda k: file.read(int(offsets[k]), int(offsets[k + 1] - offsets[k])))


class _JsonColumn(Column):
    def __init__(self, field: Field, pieces: Sequence[bytes], place: Place) -> None:
        super().__init__(field, len(pieces), place)
        self._pieces = pieces

    def read_range(self, start: int, stop: int) -> Values:
        entries = map(json.loads, self._pieces[start:stop])
        steps = [np.array(items, self.field.dtype).reshape(shape) for shape, items in entries]
        return steps if self.field.varies else np.stack(steps)
