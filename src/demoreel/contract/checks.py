"""What a format adds to the checks that are written against the model."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from demoreel.contract.findings import Finding
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset

MOMENTS = ("min", "max", "mean", "std")


@dataclass(frozen=True)
class Measured:
    """What the episodes that could be read really hold."""

    numbers: Array
    lengths: Array
    moments: Mapping[str, Array]
    """By field: episode x `MOMENTS` x value. NaN where an episode has no finite answer."""
    colours: Mapping[str, Array]
    """By camera, after a deep check: the mean and deviation of each channel, from 0 to 1."""
    is_whole: bool
    """Whether these are all of the dataset's episodes."""

    def pooled(self, name: str) -> Array:
        """`MOMENTS` x value, over all steps."""
        low, high, mean, deviation = self.moments[name].swapaxes(0, 1)
        weights = (self.lengths / self.lengths.sum())[:, np.newaxis]
        centre = (mean * weights).sum(axis=0)
        variance = ((deviation**2 + (mean - centre) ** 2) * weights).sum(axis=0)
        return np.array([low.min(axis=0), high.max(axis=0), centre, np.sqrt(variance)])


class Bulk(NamedTuple):
    """Some numeric fields of several episodes in one file, as steps x values, end to end."""

    numbers: Sequence[int]
    file: str
    lengths: Array
    values: Mapping[str, Array]


class FormatChecks:
    """As it stands, those of a format with none of its own."""

    restated: ClassVar[Collection[str]] = ()
    """The topics of the reader's notes that these checks put more precisely."""

    def __init__(self, dataset: Dataset, source: Any) -> None:
        """`source` is the reader's own, below the sidecar's."""
        self.dataset = dataset
        self.source = source

    @classmethod
    def explain_failure(cls, path: Path) -> Iterable[Finding]:
        """Why a dataset could not be opened, where more can be said than the reader did."""
        return ()

    def of_episodes(self, numbers: Sequence[int]) -> Iterable[Finding]:
        """Runs in a worker, on a run of episodes, before they are read."""
        return ()

    def read_in_bulk(self, numbers: Sequence[int], names: Sequence[str]) -> Iterable[Bulk]:
        """A short cut for the quick check, over episodes that are sound in all other fields.

        Those that it leaves out are read one by one, which is how any fault gets reported.
        """
        return ()

    def of_dataset(self, measured: Measured) -> Iterable[Finding]:
        return ()


class Salvage(NamedTuple):
    """A dataset whose metadata was worked out again from its data."""

    dataset: Dataset
    lost: Sequence[Finding] = ()
    """What is known to have been there, and is not in `dataset`."""
