"""Scores that are kept in the user's cache until the dataset's files change."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from demoreel.model.dataset import Dataset
from demoreel.scoring.result import SCORES_VERSION, ScoreReport
from demoreel.storage.durable import read_own_json, replace_json
from demoreel.storage.index_cache import cache_folder
from demoreel.version import __version__


def kept_scores(dataset: Dataset, images: bool | None = None) -> ScoreReport | None:
    """Return the scores of an earlier run on the same files, or None. Nothing is computed.

    Args:
        dataset: A dataset as it was opened. The scores of an edited one are not kept.
        images: Whether the run looked at the cameras. By default either will do.
    """
    with suppress(OSError, RuntimeError, KeyError, TypeError):
        for wanted in (True, False) if images is None else (images,):
            entry = read_own_json(_entry_path(dataset, wanted)) if _is_stored(dataset) else None
            if isinstance(entry, dict) and entry.get("stamp") == stamp_of(dataset):
                return ScoreReport.from_json(entry)
    return None


def keep_scores(dataset: Dataset, report: ScoreReport, stamp: str) -> None:
    """Store the scores under the stamp that the dataset had before they were computed."""
    if not _is_stored(dataset):
        return
    # Without a place to write, they are simply computed again.
    with suppress(OSError, RuntimeError):
        path = _entry_path(dataset, report.images)
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_json(path, {**report.to_json(), "stamp": stamp}, durable=False)


def stamp_of(dataset: Dataset) -> str:
    """Return a text that changes with the files, and with how they are read."""
    if not _is_stored(dataset):
        return ""
    fields = {name: field.to_json() for name, field in dataset.schema.items()}
    reading = [fields, repr(dataset.schema.vectors), dataset.fps, list(dataset.numbers)]
    key = [SCORES_VERSION, __version__, dataset.source.fingerprint(dataset.numbers), reading]
    return hashlib.sha256(json.dumps(key, default=int).encode()).hexdigest()


def _is_stored(dataset: Dataset) -> bool:
    """Say whether the episodes are just what files hold, so that any change shows in those."""
    return not dataset.edited and dataset.path.exists()


def _entry_path(dataset: Dataset, images: bool) -> Path:
    digest = hashlib.sha256(ascii((dataset.path, dataset.inputs)).encode()).hexdigest()[:32]
    return cache_folder() / "scores" / f"{digest}.{'images' if images else 'motion'}.json"
