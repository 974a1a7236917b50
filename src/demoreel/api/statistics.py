"""Measure a dataset, or the windows that a model gets from it."""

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
    """Measure the numbers in a dataset exactly, leaving out NaN and infinite values.

    Args:
        source: A dataset, a path, or `Windows`. Windows are measured as the model gets them,
            before any normaliser and without their padding.
        fields: The fields to measure. By default these are all fields of up to 4,096 numbers a
            step, and no image is opened. A camera that is named gets one value a channel, from
            0 to 1, over a sample of frames.
        per_offset: Measure each offset of the windows on its own.

    Returns:
        For each field, the `count` of steps, and `min`, `max`, `mean`, `std` and the quantiles
        `q01` to `q99` as float64 arrays in the shape of one step.

    Raises:
        UsageError: A field is unknown, or `per_offset` is given without windows.
        DamagedDataError: An episode is corrupt.

    Example:
        ```python
        import demoreel

        print(demoreel.statistics("build/demo/lerobot", "action")["action"]["q99"])
        ```
    """
    if isinstance(source, Measurable):
        return window_statistics(source, fields, per_offset)
    if per_offset:
        raise UsageError("per_offset needs offsets. Pass demoreel.Windows rather than a dataset.")
    return dataset_statistics(as_dataset(source), fields)
