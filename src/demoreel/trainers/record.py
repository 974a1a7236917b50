"""Record in `training/prepared.json` which trainer a dataset is for, and its command."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from demoreel.contract.auxiliary_files import PREPARED_FOLDER
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError
from demoreel.storage.source_file import read_json_object
from demoreel.storage.staging import beside_file

RECORD = f"{PREPARED_FOLDER}/prepared.json"
RECORD_VERSION = 1


@dataclass(frozen=True)
class Record:
    trainer: str
    command: str
    episodes: int
    settings: Mapping[str, Any]

    def to_text(self) -> str:
        return json.dumps({"version": RECORD_VERSION, **asdict(self)}, indent=2) + "\n"


def record_at(path: Path) -> Record | None:
    """Return the record of the dataset at `path`, or None if it has none that can be read."""
    # An RLDS dataset's path is its version folder, and an HDF5 file may lie in a prepared folder.
    homes = (beside_file(path) if path.is_file() else path, path.parent)
    file = next((home / RECORD for home in homes if (home / RECORD).is_file()), None)
    try:
        content = dict(read_json_object(file)) if file else {}
        return Record(**content) if content.pop("version", None) == RECORD_VERSION else None
    except (DemoreelError, TypeError):
        return None


def read_record(dataset: Dataset) -> Record | None:
    """Return the dataset's record, unless its episodes are no longer those that were prepared."""
    record = None if dataset.edited else record_at(dataset.path)
    return record if record and record.episodes == len(dataset) else None


def setting(dataset: Dataset, trainer: str, name: str) -> Any:
    """Return a setting of the configuration that was written for this trainer, or None."""
    record = read_record(dataset)
    is_own = record and record.trainer == trainer and isinstance(record.settings, dict)
    return record.settings.get(name) if record and is_own else None
