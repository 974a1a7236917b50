"""Open a cache."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from demoreel.contract.reader import ReadOptions
from demoreel.formats.cache.columns import REBUILD
from demoreel.formats.cache.detect import MANIFEST
from demoreel.formats.cache.layout import VERSION, StoredField
from demoreel.formats.cache.source import CacheSource
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError, Place, UsageError
from demoreel.model.field import Role
from demoreel.model.schema import Schema, Vector
from demoreel.storage.source_file import read_json_object


def open_dataset(path: Path, options: ReadOptions) -> Dataset:
    manifest = read_json_object(path / MANIFEST)
    if manifest.get("version") != VERSION:
        raise DemoreelError(
            f"{path} is a cache of version {manifest.get('version')!r}, and this release reads "
            f"version {VERSION}. {REBUILD}"
        )
    try:
        dataset = _dataset(path, manifest)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        problem = f"it is not a cache's manifest ({type(error).__name__}: {error})"
        raise DamagedDataError(Place(path / MANIFEST), problem, REBUILD) from error
    if options.bgr_cameras(dataset.schema):
        raise UsageError(f"{path} is a cache. Give --bgr when it is built, not when it is read.")
    return dataset


def _dataset(path: Path, manifest: Mapping[str, Any]) -> Dataset:
    fields = [StoredField.from_json(name, entry) for name, entry in manifest["fields"].items()]
    source = CacheSource(path, manifest, fields)
    vectors = {
        Role(role): Vector(tuple(entry["parts"]), bool(entry["chosen"]))
        for role, entry in manifest["vectors"].items()
    }
    schema = Schema((stored.field for stored in fields), vectors)
    splits = {name: tuple(map(int, members)) for name, members in manifest["splits"].items()}
    if any(part not in schema for vector in vectors.values() for part in vector.parts):
        raise ValueError("a vector names a field that is not there")
    if any(not 0 <= number < source.count for split in splits.values() for number in split):
        raise ValueError("a split names an episode that is not there")
    return Dataset(
        source,
        range(source.count),
        schema,
        name=str(manifest["name"]),
        format="cache",
        path=path,
        fps=None if manifest["fps"] is None else float(manifest["fps"]),
        robot=None if manifest["robot"] is None else str(manifest["robot"]),
        splits=splits,
        attrs=dict(manifest["attrs"]),
    )
