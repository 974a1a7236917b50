"""Read one file of any supported kind as nested dicts, lists and arrays."""

from __future__ import annotations

import io
import json
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import IO, Any

import numpy as np

from demoreel.contract.trees import LazyArray, Rows, flatten
from demoreel.formats.folders.pickles import MAX_PICKLE_BYTES, read_pickle
from demoreel.formats.folders.text_tables import CellError, close_json, read_delimited
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, ParsingError, Place
from demoreel.model.field import MAX_BLOCK_BYTES
from demoreel.model.stored import LazyFiles
from demoreel.model.wording import byte_size
from demoreel.storage.lru_cache import LRUCache
from demoreel.storage.source_file import SourceFile

MAX_YAML_BYTES = 16 << 20
MAX_ARRAY_BYTES = 4 << 30
"""This limits an array that is read whole, such as a compressed one in an npz file."""
SMALL_BYTES = 4096
"""An array up to this size is read at once."""
CUT_SHORT = "the file is cut short"
_CORRECT = "Correct the file, or add --skip-bad to leave the episode out."
_NOT_SPACE = re.compile(r"\S")
_HEADERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}
_UNPACKED: LRUCache[Array] = LRUCache(96 << 20, lambda values: values.nbytes)


@dataclass
class Document:
    """A document holds a file's content."""

    tree: Any
    is_text: bool = False
    """A text file spells its numbers out, so their dtype is not declared."""
    is_cut_short: bool = False
    left_out: list[str] = field(default_factory=list)
    unreadable: dict[tuple[str, ...], str] = field(default_factory=dict)
    """The keys of each value in a pickle that cannot be read lead to what it is."""
    size: int = 0
    """The document takes roughly this many bytes of memory."""
    file: SourceFile | None = None
    _indexes: dict[tuple[int, str], dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def leaves(self) -> dict[str, Any]:
        return self.flattened(self.tree)

    def flattened(self, tree: Any) -> dict[str, Any]:
        assert self.file
        with _errors(self.file):
            return flatten(tree)

    def episodes(self, key: str) -> dict[str, Callable[[], Any]]:
        """Return the episodes that are listed under a key, each as a function that gives it."""
        held = self.select(key.split("/")) if key else self.tree
        if isinstance(held, list):
            held = dict(enumerate(held))
        elif not (isinstance(held, dict) and all(isinstance(v, dict) for v in held.values())):
            arrays = {k: v for k, v in self.flattened(held).items() if isinstance(v, Rows)}
            count = min(map(len, arrays.values()), default=0)
            return {str(at): partial(_row_of, arrays, at) for at in range(count)}
        return {str(name): partial(held.get, name) for name in held}

    def select(self, levels: list[str]) -> Any:
        """Return the value at a path of keys, list positions and `KEY=VALUE` rows, or None."""
        value = self.tree
        for level in levels:
            key, is_row, wanted = level.partition("=")
            if isinstance(value, dict) and level in value:
                value = value[level]
            elif is_row and isinstance(value, list | dict):
                value = self._rows_by(value, key).get(_as_id(wanted))
            elif isinstance(value, list) and level.isdecimal() and len(level) < 10:
                value = value[int(level)] if int(level) < len(value) else None
            else:
                return None
        return value

    def _rows_by(self, table: Any, key: str) -> dict[str, Any]:
        if (id(table), key) not in self._indexes:
            rows = table
            if isinstance(table, dict):
                columns = {k: v for k, v in table.items() if isinstance(v, list | np.ndarray)}
                rows = [
                    dict(zip(columns, row, strict=True))
                    for row in zip(*columns.values(), strict=False)
                ]
            found = {_as_id(row[key]): row for row in rows if isinstance(row, dict) and key in row}
            self._indexes[id(table), key] = found
        return self._indexes[id(table), key]


def _row_of(arrays: dict[str, Any], at: int) -> dict[str, Any]:
    return {
        key: rows.read(at, at + 1)[0] if isinstance(rows, LazyArray) else rows[at]
        for key, rows in arrays.items()
    }


def _as_id(value: Any) -> str:
    """Return an id in the form in which `007` in a path equals 7 in a table."""
    text = str(value)
    return text.lstrip("0") if text.isdecimal() else text


_DOCUMENTS: LRUCache[Document] = LRUCache(48 << 20, lambda document: document.size)


def read_document(file: SourceFile, as_text: bool = False, format: str = "") -> Document:
    """Return a file's content. With `as_text`, a .txt file is its text rather than a table."""
    suffix = f".{format}" if format else file.path.suffix.lower()
    key = file, as_text and suffix == ".txt", suffix
    return _DOCUMENTS.get_or_make(key, partial(_read, *key))


def _read(file: SourceFile, is_prose: bool, suffix: str) -> Document:
    if suffix not in READERS:
        raise DamagedDataError(
            Place(file.path),
            "it is no kind of table that demoreel reads",
            f"Correct the map's path, or give `format`. Tables end in {', '.join(READERS)}.",
        )
    with _errors(file):
        if not file.size and suffix != ".txt":
            raise ParsingError("the file is empty", "truncated-file")
        if file.read(0, min(file.size, 24)) == b"version https://git-lfs.":
            raise ParsingError("the file is a Git LFS pointer (`git lfs pull` fetches the data)")
        document = Document(_text(file).strip(), True) if is_prose else READERS[suffix](file)
    document.size += 8 * file.size * document.is_text + 2 * SMALL_BYTES
    document.file = file
    return document


@contextmanager
def _errors(file: SourceFile) -> Iterator[None]:
    place = Place(file.path)
    try:
        yield
    except CellError as error:
        raise DamagedDataError(place, str(error), _CORRECT) from error
    except ParsingError as error:
        raise error.at(place) from error
    except RecursionError as error:
        raise DamagedDataError(place, "its values are nested too deeply") from error
    except (ValueError, OSError, EOFError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        problem = f"it is not a valid {file.path.suffix} file ({str(error)[:200]})"
        raise DamagedDataError(place, problem) from error


def _whole(file: SourceFile, most_bytes: int) -> bytes:
    _check_size(file.size, most_bytes)
    return file.read(0, file.size)


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise ParsingError(f"it holds {byte_size(size)}, past the limit of {most_bytes >> 20} MiB")


def _text(file: SourceFile, most_bytes: int = MAX_BLOCK_BYTES) -> str:
    data = _whole(file, most_bytes)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise CellError("it is not UTF-8 text, and must be saved as that") from error


def _delimited(file: SourceFile) -> Document:
    return Document(read_delimited(_text(file)), is_text=True)


def _json(file: SourceFile, is_lines: bool = False) -> Document:
    """Read one JSON value, or one after another as rows. The last may be cut short."""
    text, decoder, is_cut_short = _text(file).rstrip(), json.JSONDecoder(), False
    rows: list[Any] = []
    at = 0
    try:
        while start := _NOT_SPACE.search(text, at):
            row, at = decoder.raw_decode(text, start.start())
            rows.append(row)
    except json.JSONDecodeError as error:
        # A writer that was killed leaves its fault in the last line.
        is_cut_short = "\n" not in (text[at:].lstrip() if rows else text[error.pos :])
        is_lines = is_lines or bool(rows)
        if is_cut_short and not is_lines:
            with suppress(ValueError):
                rows = [json.loads(close_json(text) or "")]
        if not (is_cut_short and rows):
            raise CellError(f"it is not valid JSON ({error})") from error
    tree = rows[0] if len(rows) == 1 and not is_lines else rows
    return Document(tree, is_text=True, is_cut_short=is_cut_short)


def _yaml(file: SourceFile) -> Document:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    text = _text(file, MAX_YAML_BYTES)
    try:
        tree = YAML(typ="safe").load(text)
    except YAMLError as error:
        raise CellError(f"it is not plain YAML ({' '.join(str(error).split())[:200]})") from error
    # Aliases can make a small file stand for a vast tree.
    waiting, allowed = [tree], 16 * len(text) + 1
    while waiting:
        value = waiting.pop()
        children = list(value.values()) if isinstance(value, dict) else value
        if isinstance(children, list):
            if (allowed := allowed - len(children)) < 0:
                raise ParsingError("its aliases expand to many times its size")
            waiting += children
    return Document(tree, is_text=True)


def _pickle(file: SourceFile) -> Document:
    tree, unreadable = read_pickle(_whole(file, MAX_PICKLE_BYTES))
    return Document(tree, unreadable=unreadable, size=2 * file.size)


def _parquet(file: SourceFile) -> Document:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def values(column: Any) -> Any:
        kind = column.type
        if pa.types.is_struct(kind):
            if {member.name for member in kind} == {"bytes", "path"}:
                return values(column.field("bytes"))
            return {m.name: values(part) for m, part in zip(kind, column.flatten(), strict=True)}
        if hasattr(column, "value_lengths") and len(column.value_lengths().unique()) == 1:
            inner = values(column.flatten())
            if isinstance(inner, np.ndarray) and not column.null_count:
                return inner.reshape(len(column), -1, *inner.shape[1:])
        if pa.types.is_primitive(kind):
            return column.to_numpy(zero_copy_only=False)
        return column.to_pylist()

    try:
        with file.open() as source:
            table = pq.ParquetFile(source).read(use_threads=False)
        tree = {name: values(table[name].combine_chunks()) for name in table.column_names}
        return Document(tree, size=2 * table.nbytes)
    except pa.ArrowException as error:
        raise ValueError(error) from error


def _npy(file: SourceFile) -> Document:
    document = Document(None)
    document.tree = _array(file, file.open, file.size, document)
    return document


def _npz(file: SourceFile) -> Document:
    document = Document({})
    with file.open() as source, zipfile.ZipFile(source) as archive:
        for entry in archive.infolist():
            member: Callable[[], Any] = partial(_member, file, entry)
            if entry.file_size <= SMALL_BYTES:
                member = partial(io.BytesIO, archive.read(entry))
            if entry.filename.endswith(".npy"):
                value = _array(file, member, entry.file_size, document, entry.filename)
                document.tree[entry.filename[:-4]] = value
    return document


@contextmanager
def _member(file: SourceFile, entry: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with file.open() as source, zipfile.ZipFile(source) as archive, archive.open(entry) as member:
        yield member


def _array(
    file: SourceFile, opened: Callable[[], Any], size: int, document: Document, name: str = ""
) -> Any:
    """Return an npy file's value. `name` is that of the member, if it lies in an npz file."""
    with opened() as stream:
        major, _ = np.lib.format.read_magic(stream)
        shape, is_fortran, dtype = _HEADERS[min(major, 2)](stream)
        start, needed = stream.tell(), math.prod(shape) * dtype.itemsize
        if dtype.hasobject:
            _check_size(size, MAX_PICKLE_BYTES)
            value, unreadable = read_pickle(stream.read(size))
            member = (name.removesuffix(".npy"),) if name else ()
            document.unreadable |= {(*member, *keys): kind for keys, kind in unreadable.items()}
            document.size += size
            return value
    if start + needed > size:
        raise ParsingError(CUT_SHORT, "truncated-file")

    def whole() -> Array:
        with _errors(file), opened() as stream:
            _check_size(needed, MAX_ARRAY_BYTES)
            stream.seek(start)
            values = np.frombuffer(stream.read(needed), dtype)
            return values.reshape(shape, order="F" if is_fortran else "C")

    def rows(first: int, last: int) -> Array:
        if name or is_fortran:
            return _UNPACKED.get_or_make((file, name), whole)[first:last]
        row = needed // shape[0]
        data = file.read(start + first * row, (last - first) * row)
        return np.frombuffer(data, dtype).reshape(-1, *shape[1:])

    is_lazy = needed > SMALL_BYTES and dtype.kind in "biuf"
    return LazyArray(shape, dtype, rows) if is_lazy else whole() if needed else None


@contextmanager
def _hdf5_file(file: SourceFile) -> Iterator[Any]:
    import h5py

    with (
        _errors(file),
        file.open() as source,
        h5py.File(file.local_path or source, "r", locking=False) as opened,
    ):
        yield opened


def _hdf5(file: SourceFile) -> Document:
    import h5py

    document = Document({})

    def read(path: str, rows: Any) -> Any:
        with _hdf5_file(file) as opened:
            return opened[path][rows]

    def value(item: Any) -> Any:
        path = item.name
        if item.external or item.is_virtual:
            document.left_out.append(f"{path}, which is stored in another file")
            return None
        is_ragged = h5py.check_vlen_dtype(item.dtype) not in (None, str, bytes)
        if is_ragged and item.ndim == 1 and len(item) and item[0].dtype.kind == "u":
            return LazyFiles(len(item), lambda row: bytes(read(path, row)))
        if item.dtype.kind in "biuf" and item.ndim > 1 and item.nbytes > 256 * SMALL_BYTES:
            return LazyArray(item.shape, item.dtype, lambda a, b: read(path, slice(a, b)))
        _check_size(item.nbytes, MAX_ARRAY_BYTES)
        document.size += item.nbytes
        return item[()] if item.shape is not None else None

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            document.tree[name] = value(item)
        document.tree.update({f"{name}/{key}": given for key, given in item.attrs.items()})

    with _hdf5_file(file) as opened:
        document.tree.update(opened.attrs)
        opened.visititems(visit)
    return document


READERS: dict[str, Callable[[SourceFile], Document]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), _delimited),
    ".json": _json,
    **dict.fromkeys((".jsonl", ".ndjson"), partial(_json, is_lines=True)),
    **dict.fromkeys((".yaml", ".yml"), _yaml),
    ".parquet": _parquet,
    ".npy": _npy,
    ".npz": _npz,
    **dict.fromkeys((".h5", ".hdf5"), _hdf5),
    **dict.fromkeys((".pkl", ".pickle", ".p"), _pickle),
}
