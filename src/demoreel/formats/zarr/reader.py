"""Opening a replay buffer, in a folder or a zip file, with any videos beside it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from demoreel.contract.reader import ReadOptions
from demoreel.contract.side_files import find_side_files
from demoreel.formats.zarr.buffer import GROUPS, Buffer
from demoreel.formats.zarr.conventions import describe_fields, find_rate
from demoreel.formats.zarr.detect import RECORDING, VIDEOS, buffers_in_archive, find_stores
from demoreel.formats.zarr.source import ZarrSource
from demoreel.formats.zarr.store import FolderStore, Store, ZipStore
from demoreel.formats.zarr.videos import find_videos
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.wording import some_of
from demoreel.storage.source_file import SourceFile


def open_dataset(path: Path, options: ReadOptions) -> Dataset:
    store = _open_store(path, options)
    buffer = Buffer(store)
    attributes = buffer.attrs["groups"].get("", {})
    fields = {step.field.name: step.field for step in buffer.steps}
    fps, rate_notes = find_rate(fields, attributes, buffer.first_timestamps)
    videos = find_videos(store.path, len(buffer.ends), fps, fields, options.follow_links)
    schema, assumed = describe_fields([*fields.values(), *(videos.fields if videos else ())])
    home = store.path.parent if videos else store.path
    side_files, left_out = find_side_files(home, _is_data) if home.is_dir() else ({}, [])
    source = ZarrSource(
        store,
        buffer.ends,
        [replace(step, field=schema[step.field.name]) for step in buffer.steps],
        buffer.per_episode,
        options.bgr_cameras(schema) or frozenset(),
        file="." if isinstance(store, FolderStore) and not videos else store.path.name,
        videos=videos,
    )
    return Dataset(
        source=source,
        numbers=range(len(buffer.ends)),
        schema=schema,
        name=home.name.removesuffix(".zip").removesuffix(".zarr"),
        format="zarr",
        path=home,
        fps=fps,
        robot=attributes["robot"] if isinstance(attributes.get("robot"), str) else None,
        attrs=buffer.attrs,
        side_files=side_files,
        notes=(*rate_notes, *assumed, *buffer.notes, *(videos.notes if videos else ()), *left_out),
    )


def _open_store(path: Path, options: ReadOptions) -> Store:
    found = find_stores(path)
    names = [store.name for store in found]
    if len(found) == 1:
        file = SourceFile.find(found[0]) if found[0].is_file() else None
        if file is None:
            return FolderStore(found[0], options.follow_links)
        names = buffers_in_archive(file.path) or [""]
        if len(names) == 1:
            return ZipStore(file, names[0])
    remedy = "Name one of them" if found[1:] else "Unpack it, and name one of them"
    shown = some_of(names, 12)
    raise UsageError(f"{path} holds {len(names)} Zarr buffers. {remedy}: {shown}.")


def _is_data(name: str) -> bool:
    """Diffusion Policy keeps a cache of resized frames beside a recording."""
    is_cache = name.endswith((".zarr.zip", ".zarr.zip.lock"))
    return is_cache or name in (*GROUPS, "zarr.json", RECORDING, VIDEOS)
