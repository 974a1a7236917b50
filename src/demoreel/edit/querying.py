"""Find the episodes that a `--where` expression is true of."""

from __future__ import annotations

import numpy as np

from demoreel.edit.where import Where
from demoreel.model.dataset import Dataset
from demoreel.scoring.run import score_with_progress
from demoreel.scoring.table import SCORE_COLUMNS, episode_table, with_scores


def matching_positions(dataset: Dataset, text: str) -> list[int]:
    """Return the positions that match. Scores are computed only if the expression names one."""
    where = Where(text)
    table = episode_table(dataset)
    missing = {
        name.removeprefix("scores.") for name in where.names if name not in table.column_names
    }
    if not missing.isdisjoint(SCORE_COLUMNS):
        table = with_scores(table, score_with_progress(dataset))
    chosen = where.mask(table)
    if "error" in table.column_names and "error" not in where.names:
        # A corrupt episode stays, so that whoever reads it is told.
        undecided = np.asarray(where.evaluate(table).is_null())
        chosen |= np.asarray(table["length"].is_null()) & undecided
    return list(np.flatnonzero(chosen).tolist())
