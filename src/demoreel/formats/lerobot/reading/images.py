"""Read a camera's image files from the table's cells, from the paths in them, or from a folder."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from demoreel.formats.lerobot.reading.catalog import Catalog
from demoreel.formats.lerobot.reading.table import TableRows
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import MAX_BLOCK_BYTES
from demoreel.model.stored import IMAGE_SUFFIXES, LazyFiles
from demoreel.model.wording import natural_order
from demoreel.storage.containment import is_plain_relative
from demoreel.storage.source_file import SourceFile


def image_files(catalog: Catalog, rows: TableRows, name: str) -> LazyFiles:
    """Return a folder's files in step order, or a column's in the order of `rows.run`."""
    place, root = rows.place.within(name), catalog.info.root
    if name in catalog.found.image_folders:
        folder = catalog.found.image_folders[name].get(place.episode or 0)
        listed = (root / folder).iterdir() if folder else ()
        files = [p for p in listed if p.suffix.lower() in IMAGE_SUFFIXES and p.name[0] != "."]
        files.sort(key=lambda path: natural_order(path.name))
        if len(files) != rows.length:
            raise DamagedDataError(
                replace(place, file=root / (folder or "")),
                f"there are {len(files):,} image files for {rows.length:,} rows",
                f"Leave out such episodes (--skip-bad) or the camera (--drop {name}).",
                "missing-frames",
            )
        return LazyFiles(len(files), lambda step: _read(files[step], place.at(step)))

    def read(step: int) -> bytes:
        cell = rows.run.read(name, step, step + 1)[0].as_py()
        content = (cell.get("bytes") or cell.get("path")) if isinstance(cell, dict) else cell
        if isinstance(content, bytes):
            return content
        if not (isinstance(content, str) and content.lower().endswith(IMAGE_SUFFIXES)):
            raise DamagedDataError(place.at(step), "the table holds no image file")
        if not is_plain_relative(content):
            problem = f"the table holds only the path {content}, which is not inside the dataset"
            raise DamagedDataError(place.at(step), problem, f"Leave it out with --drop {name}.")
        return _read(root / content, place.at(step))

    return LazyFiles(rows.run.count, read)


def _read(path: Path, place: Place) -> bytes:
    file = SourceFile.find(path)
    if file is None:
        raise DamagedDataError(replace(place, file=path), "the image file is missing")
    if file.size > MAX_BLOCK_BYTES:
        raise DamagedDataError(place, f"the image is past the limit of {MAX_BLOCK_BYTES >> 20} MiB")
    return file.read(0, file.size)
