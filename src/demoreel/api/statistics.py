"""`demoreel.statistics`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from demoreel.api.paths import Paths
from demoreel.api.reading import as_dataset
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.train.samples import Measurable
from demoreel.train.statistics import dataset_statistics, window_statistics


def statistics(
    source: Dataset | Measurable | Paths,
    fields: str | Iterable[str] | None = None,
    *,
    per_offset: bool = False,
) -> dict[str, dict[str, Any]]:
    """Return each field's `count`, `min`, `max`, `mean`, `std` and `q01` to `q99`.

    `count` is the number of steps. The others are exact float64 arrays in the shape of one step,
    and leave out NaN and infinite values.

    Args:
        source: A dataset, a path, or `Windows`. Windows are measured as the model gets them,
            before any normaliser and without their padding.
        fields: By default every field of up to 4,096 numbers a step, and no image is opened. A
            camera that is named gets one value a channel, from 0 to 1, over a sample of frames.
        per_offset: Measure each offset of the windows on its own.
    """
    if isinstance(source, Measurable):
        return window_statistics(source, fields, per_offset)
    if per_offset:
        raise UsageError("per_offset needs offsets. Pass demoreel.Windows rather than a dataset.")
    return dataset_statistics(as_dataset(source), fields)
