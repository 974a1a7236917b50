"""Copies in the cache folder, of the few files that cannot be read where they lie."""

from __future__ import annotations

import hashlib
import shutil
import sqlite3
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path

from demoreel.formats.ros.extras import library
from demoreel.formats.ros.logs import container_of
from demoreel.model.errors import DemoreelError
from demoreel.storage.durable import unique_sibling
from demoreel.storage.index_cache import cache_folder
from demoreel.storage.source_file import SourceFile, is_remote

_MOST_GROWTH = 1000
_PIECE_BYTES = 4 << 20


def needs_copy(file: SourceFile) -> bool:
    """A file compressed as a whole, or a database that is remote or has a write-ahead log."""
    is_database = container_of(file.path) == "db3"
    return _is_packed(file) or (is_database and (is_remote(file.path) or bool(_journal(file))))


@lru_cache(maxsize=256)
def readable(file: SourceFile) -> SourceFile:
    if not needs_copy(file):
        return file
    journal = _journal(file)
    identity = repr((str(file.path), file.stamp, journal and journal.stamp)).encode()
    path = cache_folder() / "unpacked" / hashlib.sha256(identity).hexdigest()[:32]
    if not path.exists():
        draft = unique_sibling(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _copy(file, draft)
            if journal:
                _copy(journal, Path(f"{draft}-wal"))
                with suppress(sqlite3.Error), closing(sqlite3.connect(draft)) as database:
                    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            draft.replace(path)
        except OSError as error:
            raise DemoreelError(
                f"{file.path} has to be unpacked into {path.parent}, which failed "
                f"({error.strerror}). Set DEMOREEL_CACHE to a folder with room for it."
            ) from error
        finally:
            for leftover in path.parent.glob(f"{draft.name}*"):
                leftover.unlink()
    return SourceFile.find(path) or file


def _is_packed(file: SourceFile) -> bool:
    return file.path.suffix.lower() == ".zstd"


def _journal(file: SourceFile) -> SourceFile | None:
    journal = SourceFile.find(file.path.with_name(f"{file.path.name}-wal"))
    return journal if journal and journal.size else None


def _copy(file: SourceFile, target: Path) -> None:
    with file.open() as stream, target.open("wb") as copy:
        if not _is_packed(file):
            shutil.copyfileobj(stream, copy, _PIECE_BYTES)
            return
        zstandard = library("zstandard")
        reader = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
        # What comes before any damage is a log cut short, and is reported as one.
        with suppress(zstandard.ZstdError):
            while piece := reader.read(_PIECE_BYTES):
                copy.write(piece)
                if copy.tell() > max(file.size * _MOST_GROWTH, _PIECE_BYTES * 16):
                    raise DemoreelError(
                        f"{file.path} unpacks to over {_MOST_GROWTH:,} times its size, which is "
                        "the limit. If you trust it, unpack it with `zstd -d`."
                    )
