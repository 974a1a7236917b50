"""Find the bytes of a key, in a folder or a zip file."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from demoreel.formats.zarr.archive import ENCRYPTED, open_archive
from demoreel.model.errors import DemoreelError, ParsingError
from demoreel.storage.containment import require_inside
from demoreel.storage.source_file import MAX_JSON_BYTES, SourceFile, Watch

RESTORE = "Restore it from a good copy of the dataset."
_STORED, _DEFLATED = 0, 8


class ChunkError(ParsingError):
    """Stored bytes are not what their metadata says. The text continues `the chunk ...`."""


class Bytes(Protocol):
    def read(self, offset: int, size: int) -> bytes: ...

    def __hash__(self) -> int: ...


class Entry(NamedTuple):
    file: Bytes
    offset: int
    size: int
    crc: int | None = None
    deflated_size: int | None = None

    def read_part(self, start: int, size: int) -> bytes:
        """Read part of an entry that is not deflated."""
        if start < 0 or size < 0 or start + size > self.size:
            raise ChunkError("is cut short")
        return self.file.read(self.offset + start, size)

    def read(self, limit: int) -> bytes:
        if max(self.size, self.deflated_size or 0) > limit:
            raise ChunkError(f"is past the limit of {limit:,} bytes")
        data = self.file.read(self.offset, self.deflated_size or self.size)
        if self.deflated_size:
            try:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, self.size + 1)
            except zlib.error as error:
                raise ChunkError(f"cannot be inflated ({error})") from error
        if self.crc is not None and zlib.crc32(data) != self.crc:
            raise ChunkError("fails the zip file's checksum", "bad-checksum")
        return data


@dataclass(frozen=True)
class FolderStore:
    path: Path
    follow_links: bool
    watch: Watch
    """Chunks are found when they are read, so this tells if the store was replaced since."""

    def find(self, key: str) -> Entry | None:
        path = self.path / key
        file = self.watch.reading(partial(SourceFile.find, path))
        # An array's folder was looked at on opening. Resolving every chunk would double the cost.
        if file and (path.is_symlink() or key.count("/") != 2):
            require_inside(self.path, path, self.follow_links)
        return Entry(file, 0, file.size) if file else None

    def names(self, folder: str) -> set[str]:
        path = self.path / folder
        return {child.name for child in path.iterdir()} if path.is_dir() else set()

    def subfolders(self, folder: str) -> list[str]:
        names = [name for name in self.names(folder) if (self.path / folder / name).is_dir()]
        for name in names:
            require_inside(self.path, self.path / folder / name, self.follow_links)
        return sorted(names)


@dataclass(frozen=True)
class ZipStore:
    file: SourceFile
    prefix: str

    @property
    def path(self) -> Path:
        return self.file.path

    def find(self, key: str) -> Entry | None:
        archive = open_archive(self.file)
        member = archive.member(self.prefix + key)
        if member is None:
            return None
        if member.method not in (_STORED, _DEFLATED):
            how = "encrypted" if member.method == ENCRYPTED else "neither stored nor deflated"
            raise DemoreelError(
                f"{self.path}: {key} is {how}. Unpack the file, and open the folder."
            )
        offset = archive.content_offset(member)
        if offset is None or (member.method == _STORED and member.size != member.packed_size):
            raise ChunkError("is not where the zip file lists it")
        deflated = member.packed_size if member.method == _DEFLATED else None
        return Entry(
            self.file, offset, member.size if member.packed_size else 0, member.crc, deflated
        )

    def names(self, folder: str) -> set[str]:
        return set(open_archive(self.file).folders.get((self.prefix + folder).rstrip("/"), ()))

    def subfolders(self, folder: str) -> list[str]:
        start = f"{self.prefix}{folder}/" if folder else self.prefix
        below = (name for name in open_archive(self.file).folders if name.startswith(start))
        return sorted({name.removeprefix(start).partition("/")[0] for name in below} - {""})


Store = FolderStore | ZipStore


def read_json(store: Store, key: str) -> dict[str, Any] | None:
    """Return None if there is no such key."""
    try:
        entry = store.find(key)
        if entry is None:
            return None
        content = json.loads(entry.read(MAX_JSON_BYTES))
    except ChunkError as error:
        raise DemoreelError(f"{store.path / key} {error}. {RESTORE}") from error
    except (ValueError, RecursionError) as error:
        raise DemoreelError(f"{store.path / key} is not valid JSON ({error}). {RESTORE}") from error
    if not isinstance(content, dict):
        raise DemoreelError(f"{store.path / key} does not hold a JSON object. {RESTORE}")
    return content
