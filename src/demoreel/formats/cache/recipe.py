"""Record what a cache was made from, so that it is rebuilt when that changes."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from demoreel.formats.cache.detect import MANIFEST
from demoreel.formats.cache.layout import VERSION
from demoreel.model.dataset import Dataset
from demoreel.storage.durable import json_digest
from demoreel.storage.source_file import read_json_object

ATTRIBUTE = "cache"
"""The recipe has this key in a cache's `attrs`."""


def make_recipe(dataset: Dataset, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the recipe. It holds no path, so the source and the cache may both move."""
    schema = dataset.schema
    choices = [
        [(name, field.to_json()) for name, field in schema.items()],
        {role.value: vector.parts for role, vector in schema.vectors.items()},
        {name: list(members) for name, members in dataset.splits.items()},
        [list(dataset.numbers), dataset.fps, dataset.robot, dataset.edits],
    ]
    return {
        "source": json_digest(dataset.source.fingerprint(dataset.numbers)),
        "choices": json_digest(choices),
        "options": dict(options),
    }


def why_stale(folder: Path, recipe: Mapping[str, Any]) -> str | None:
    """Return why the cache in `folder` is out of date, or None if this recipe made it."""
    manifest = read_json_object(folder / MANIFEST)
    attrs = manifest.get("attrs")
    stored = attrs.get(ATTRIBUTE) if isinstance(attrs, dict) else None
    if manifest.get("version") != VERSION or not isinstance(stored, dict):
        return "another release of demoreel wrote it"
    reasons = {
        "options": "the options have changed",
        "source": "the source has changed",
        "choices": "the episodes, fields or edits have changed",
    }
    return next((text for key, text in reasons.items() if stored.get(key) != recipe[key]), None)
