"""Compare each episode with its peers, which are the other episodes of its task."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from demoreel.model.column import Array
from demoreel.model.wording import counted
from demoreel.scoring.result import DatasetFinding, Flag

FEWEST_PEERS, FEWEST_OF_TASK = 3, 8
COMMON = 0.25
"""A fault in more than this share of the episodes is a finding about the dataset instead."""
_DEVIATIONS = 4.5
_MAD_TO_DEVIATION = 1.4826
_LEAST_SPREAD = 0.1
_MOST_REFERENCES = 256
_ROWS_AT_ONCE = 2048


class Peers:
    """This class groups episodes by task, and collects their flags. A row is a position in the
    dataset. Tasks with few episodes form one group.

    The rows that `copies` marks are judged, but are no peers, or their originals would count twice.
    """

    def __init__(
        self, tasks: Sequence[str], numbers: Sequence[int], fps: float | None, copies: Array
    ) -> None:
        self.numbers = numbers
        self.flags: list[list[Flag]] = [[] for _ in tasks]
        self.findings: list[DatasetFinding] = []
        self.measures: list[dict[str, float]] = [{} for _ in tasks]
        self.lags: list[dict[str, int]] = [{} for _ in tasks]
        self.mixed = np.zeros(len(tasks), bool)
        """This marks the rows whose peers have other tasks."""
        self._fps = fps
        self._doubts: list[Array] = []
        by_task: dict[str, list[int]] = {}
        for row, task in enumerate(tasks):
            by_task.setdefault(task, []).append(row)
        self._groups: list[tuple[Array, Array]] = []
        rest = np.ones(len(tasks), bool)
        for rows in map(np.array, by_task.values()):
            if len(others := rows[~copies[rows]]) >= FEWEST_OF_TASK:
                self._groups.append((rows, others))
                rest[rows] = False
        if rest.any():
            pool = rest & ~copies if np.sum(rest & ~copies) > FEWEST_OF_TASK else ~copies
            self._groups.append((np.flatnonzero(rest), np.flatnonzero(pool)))
            self.mixed[rest] = len(by_task) > 1

    def groups(self, values: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the rows of each group, and those to compare them with. Both have values."""
        known = np.asarray(np.isfinite(values.reshape(len(values), -1)).all(axis=1))
        for rows, others in self._groups:
            if known[others].sum() >= FEWEST_PEERS:
                yield rows[known[rows]], others[known[others]]

    def quantile(self, values: Array, share: float = 0.5) -> Array:
        """Return, for each row, this quantile of its peers' values. It is NaN without peers."""
        found = np.full(values.shape, np.nan)
        for rows, others in self.groups(values):
            found[rows] = np.quantile(values[others], share, axis=0)
        return found

    def ratio_limit(
        self, values: Array, least: float, most: float, enough: int = FEWEST_OF_TASK
    ) -> tuple[Array, Array]:
        """Return the usual one of positive values, and the factor from it that is unusual.

        The factor follows the peers' own spread, within `least` and `most`. Fewer than `enough`
        peers do not show their spread, so they raise the least factor.
        """
        logs = np.log(values)
        centre = self.quantile(logs)
        spread = _MAD_TO_DEVIATION * self.quantile(np.abs(logs - centre))
        factor = np.exp(_DEVIATIONS * spread).clip(least, most)
        for rows, others in self._groups:
            factor[rows] = factor[rows].clip(min(most, least * enough / len(others)))
        return np.exp(centre), factor

    def nearest(self, points: Array) -> Array:
        """Return each row's RMS distance to its near peers, which allows several usual ways.

        Each column counts in units of the peers' spread in it.
        """
        found = np.full(len(points), np.nan)
        for rows, others in self.groups(points):
            if len(others) < FEWEST_OF_TASK:
                continue
            chosen = points[others[:: -(-len(others) // _MOST_REFERENCES)]]
            spread = _MAD_TO_DEVIATION * np.median(np.abs(chosen - np.median(chosen, 0)), axis=0)
            unit = spread.clip(_LEAST_SPREAD)
            rank = max(2, len(chosen) // 8)
            for block in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
                apart = distances(points[block] / unit, chosen / unit)
                found[block] = np.partition(apart, rank, axis=1)[:, rank]
        return found

    def exceeding(self, shares: Array) -> list[int]:
        """Count a measure towards the scores, and return the rows that it flags.

        Args:
            shares: For each row, 0 at the usual value and 1 at the limit. NaN is not judged.
        """
        self._doubts.append(np.nan_to_num(shares, nan=0, posinf=100).clip(0, 100))
        return list(np.flatnonzero(shares > 1).tolist())

    def record(self, name: str, values: Array) -> None:
        """Keep a measure for the report."""
        for measures, value in zip(self.measures, values.tolist(), strict=True):
            if np.isfinite(value):
                measures[name] = float(f"{value:.6g}")

    def scores(self) -> Array:
        """Return scores that are 1 for a typical episode, and under 0.5 for a flagged one."""
        doubts = np.array([np.zeros(len(self.flags)), *self._doubts])
        total = np.sqrt(np.square(doubts).sum(axis=0))
        nearness = total / (1 + total)
        harm = [1 + any(flag.drop for flag in flags) if flags else 0 for flags in self.flags]
        # The three levels span 1 to 0.5, 0.5 to 0.25, and 0.25 to 0.
        return np.asarray(
            np.choose(harm, [1 - nearness / 2, 0.499 - nearness / 4, 0.249 * (1 - nearness)])
        )

    def duration(self, steps: float) -> str:
        return f"{steps / self._fps:.1f} s" if self._fps else counted(round(steps), "step")


def distances(first: Array, second: Array) -> Array:
    """Return the RMS difference between each row of `first` and each row of `second`."""
    centre = np.median(second, axis=0)
    first, second = (np.asarray(points - centre, float) for points in (first, second))
    squares = np.square(first).sum(axis=1)[:, np.newaxis] + np.square(second).sum(axis=1)
    return np.asarray(np.sqrt((squares - 2 * first @ second.T).clip(0) / max(1, first.shape[1])))


def median(values: Array) -> Array:
    """Return each column's median among the rows that are not NaN, or NaN."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.asarray(np.nanmedian(values, axis=0))
