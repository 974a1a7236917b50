"""Tell datasets apart by their content, so that a loader's state fits a copy but no other."""

from __future__ import annotations

import hashlib

import numpy as np

from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.field import Role
from demoreel.train.fields import holds_numbers

_EPISODES, _STEPS, _FIELDS = 4, 64, 4


def dataset_digest(dataset: Dataset, lengths: Array) -> str:
    """Return a digest of the episodes' numbers and lengths, and of a few episodes' values."""
    digest = hashlib.sha256(np.array([dataset.numbers, lengths], "<i8").tobytes())
    schema = dataset.schema
    fields = [*schema.parts(Role.ACTION), *schema.parts(Role.STATE)]
    fields = fields or list(filter(holds_numbers, schema.values()))[:_FIELDS]
    for position in dataset.spread(_EPISODES):
        episode = dataset[position]
        for field in fields:
            if field.name in episode:
                # Half precision hides the last bits, in which machines' arithmetic may differ.
                with np.errstate(over="ignore"):
                    values = np.asarray(episode[field.name][:_STEPS], np.float64).astype("<f2")
                digest.update(np.nan_to_num(values + 0).tobytes())
    return digest.hexdigest()[:16]
