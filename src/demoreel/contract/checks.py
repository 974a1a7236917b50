"""Define what a format adds to the checks that are written against the model."""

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
    """This record describes what the readable episodes really hold."""

    numbers: Array
    lengths: Array
    moments: Mapping[str, Array]
    """Each field has episode x `MOMENTS` x value, with NaN where there is no finite answer."""
    colours: Mapping[str, Array]
    """After a deep check, each camera has its channels' means and deviations, from 0 to 1."""
    is_whole: bool
    """This is true if these are all of the dataset's episodes."""

    def pooled(self, name: str) -> Array:
        """Return `MOMENTS` x value, over all steps."""
        low, high, mean, deviation = self.moments[name].swapaxes(0, 1)
        weights = (self.lengths / self.lengths.sum())[:, np.newaxis]
        centre = (mean * weights).sum(axis=0)
        variance = ((deviation**2 + (mean - centre) ** 2) * weights).sum(axis=0)
        return np.array([low.min(axis=0), high.max(axis=0), centre, np.sqrt(variance)])


class Bulk(NamedTuple):
    """This holds numeric fields of several episodes in one file, as steps x values, end to end."""

    numbers: Sequence[int]
    file: str
    lengths: Array
    values: Mapping[str, Array]


class FormatChecks:
    """A format overrides these methods to add checks of its own."""

    restated: ClassVar[Collection[str]] = ()
    """These checks replace the reader's notes that have these topics."""

    def __init__(self, dataset: Dataset, source: Any) -> None:
        """`source` is the reader's own, below the sidecar's."""
        self.dataset = dataset
        self.source = source

    @classmethod
    def explain_failure(cls, path: Path) -> Iterable[Finding]:
        """Say why a dataset could not be opened, where the reader's error says too little."""
        return ()

    def of_episodes(self, numbers: Sequence[int]) -> Iterable[Finding]:
        """Check a run of episodes in a worker, before they are read."""
        return ()

    def read_in_bulk(self, numbers: Sequence[int], names: Sequence[str]) -> Iterable[Bulk]:
        """Read episodes at once for the quick check, if all their other fields are valid.

        Those that it leaves out are read one by one, which is how any fault gets reported.
        """
        return ()

    def of_dataset(self, measured: Measured) -> Iterable[Finding]:
        return ()


class Salvage(NamedTuple):
    """This holds a dataset whose metadata was rebuilt from its data."""

    dataset: Dataset
    lost: Sequence[Finding] = ()
    """These findings name what is known to have been there, and is not in `dataset`."""
