"""Describe what the stored files already hold of each episode."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from demoreel.contract.updating import EpisodeChange
from demoreel.formats.lerobot.reading.catalog import Catalog
from demoreel.model.errors import DamagedDataError, Place
from demoreel.storage.parquet_rows import footer_of
from demoreel.storage.source_file import SourceFile


@dataclass(frozen=True)
class Kept:
    """This says what the stored files already hold of the episode at `position`."""

    position: int
    change: EpisodeChange
    rows: bool
    videos: dict[str, str]
    """This has the stored name of each camera whose file stays."""


def stored_schema(catalog: Catalog, number: int) -> pa.Schema:
    file = SourceFile.find(catalog.data_path(number))
    if file is None:
        raise DamagedDataError(Place(catalog.data_path(number), number), "the file is missing")
    return footer_of(file).schema
