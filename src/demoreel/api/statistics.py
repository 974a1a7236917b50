"""`demoreel.statistics`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from demoreel.api.paths import Paths
from demoreel.api.reading import as_dataset
from demoreel.model.dataset import Dataset
from demoreel.train.statistics import dataset_statistics


def statistics(
    source: Dataset | Paths, fields: str | Iterable[str] | None = None
) -> dict[str, dict[str, Any]]:
    """For each field: `count`, `min`, `max`, `mean`, `std`, `q01`, `q10`, `q50`, `q90` and `q99`.

    `count` is the number of steps. The others are exact float64 arrays in the shape of one step,
    and leave out NaN and infinite values.

    Args:
        fields: By default every field of up to 4,096 numbers a step, and no picture is opened. A
            camera that is named gets one value a channel, from 0 to 1, over a sample of frames.
    """
    return dataset_statistics(as_dataset(source), fields)
