"""Keep a dataset's scores in the user's cache until its files, or the edits of it, change."""

from __future__ import annotations

import hashlib
import io
import pickle
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from demoreel.model.dataset import Dataset
from demoreel.scoring.result import SCORES_VERSION, ScoreReport
from demoreel.storage.durable import json_digest, read_own_json, replace_json
from demoreel.storage.index_cache import cache_folder
from demoreel.storage.source_file import Watch
from demoreel.version import __version__


def cached_scores(dataset: Dataset, stamp: str | None, images: bool) -> ScoreReport | None:
    """Return the scores that an earlier run kept under this stamp, or None."""
    with suppress(OSError, RuntimeError, KeyError, TypeError):
        entry = read_own_json(_entry_path(dataset, images)) if stamp else None
        if isinstance(entry, dict) and entry.get("stamp") == stamp:
            return ScoreReport.from_json(entry)
    return None


def cache_scores(dataset: Dataset, report: ScoreReport, stamp: str | None) -> None:
    """Store the scores under the stamp that the dataset had before they were computed."""
    # Without a place to write, they are simply computed again.
    with suppress(OSError, RuntimeError):
        if stamp:
            path = _entry_path(dataset, report.images)
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_json(path, {**report.to_json(), "stamp": stamp}, durable=False)


def stamp_of(dataset: Dataset) -> str | None:
    """Return a text that changes with the files, the reading options and the edits.

    Return None if the episodes depend on more than those, as they do if they are in memory or
    come from a function of the user's.
    """
    is_stored = all(path.exists() for path in dataset.inputs or [dataset.path])
    if not is_stored or _runs_user_code(dataset.edits):
        return None
    fields = {name: field.to_json() for name, field in dataset.schema.items()}
    reading = [fields, repr(dataset.schema.vectors), dataset.fps, list(dataset.numbers)]
    # The record of an edit may leave out an argument, such as a URDF. Its source cannot.
    try:
        _EditPickler(edits := io.BytesIO()).dump(dataset.source if dataset.edited else None)
    except (pickle.PicklingError, AttributeError, TypeError):  # It holds a function of the user's.
        return None
    files = dataset.source.fingerprint(dataset.numbers)
    edited = hashlib.sha256(edits.getvalue()).hexdigest()
    return json_digest([SCORES_VERSION, __version__, files, reading, edited])


class _EditPickler(pickle.Pickler):
    """This pickler writes equal edits as equal bytes, in any process."""

    def persistent_id(self, value: Any) -> str | None:
        kind = type(value)
        is_reader = kind.__module__.startswith("demoreel.formats.") and hasattr(kind, "fingerprint")
        if is_reader or kind is Watch:  # The fingerprint covers these, and they hold clocks.
            return kind.__name__
        is_names = kind in (set, frozenset) and all(isinstance(item, str) for item in value)
        return ascii(sorted(value)) if is_names else None


def _runs_user_code(record: Any) -> bool:
    """Tell whether an edit names a function, also inside a merge or `only`."""
    if isinstance(record, Mapping):
        return record.get("edit") == "compute" or any(map(_runs_user_code, record.values()))
    return isinstance(record, list | tuple) and any(map(_runs_user_code, record))


def _entry_path(dataset: Dataset, images: bool) -> Path:
    digest = json_digest([dataset.path, dataset.inputs, repr(dataset.edits)])[:32]
    return cache_folder() / "scores" / f"{digest}.{'images' if images else 'motion'}.json"
