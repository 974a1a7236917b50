"""Find the episodes that repeat another, in time that grows about linearly with their number.

Short signatures of each episode suggest a few pairs, and only those are read again and compared.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from random import Random

import numpy as np

from demoreel.model.column import Array
from demoreel.model.wrapping import recordings
from demoreel.scoring.detectors import CODEC_NOISE
from demoreel.scoring.images import CameraMeasures, spaced_steps, thumbnails
from demoreel.scoring.measuring import Measured, Measurer
from demoreel.scoring.motion import at_steps, smoothed
from demoreel.scoring.peers import Peers, distances
from demoreel.scoring.result import Flag

_TREES, _LEAF = 6, 96
_NEIGHBOURS = 3
_ALWAYS_COMPARED = 64
_CLOSE = 0.4
_MOST_DIFFERENCE, _OF_USUAL_DIFFERENCE = 0.1, 0.15
_LEAST_OVERLAP = 0.7
_IMAGE_DIFFERENCE = 0.12
_THUMBNAIL_SIDE, _PROBES, _MOST_SEARCHED = 16, 8, 600

Pair = tuple[int, int]


class Duplicates:
    """This class flags each episode that repeats an earlier one."""

    def __init__(self, measurer: Measurer, measured: Sequence[Measured], peers: Peers) -> None:
        self._measurer = measurer
        self._measured = measured
        self._peers = peers
        self._first = list(range(len(measured)))
        self._recordings = recordings(measurer.dataset.source, measurer.dataset.numbers)
        self._pose = lru_cache(16)(self._read_pose)

    def groups(self) -> dict[int, list[int]]:
        """Return, for each row that has duplicates, all the rows of its kind."""
        members: dict[int, list[int]] = {}
        for row in range(len(self._first)):
            members.setdefault(self._root(row), []).append(row)
        return {row: rows for rows in members.values() if rows[1:] for row in rows}

    def by_motion(self, judged: Array, signatures: Sequence[Array]) -> None:
        firsts: dict[bytes, int] = {}
        for row in np.flatnonzero(judged).tolist():
            if (motion := self._measured[row].motion) is not None:
                pair = (firsts.setdefault(motion.digest, row), row)
                self._join(pair, "its states and actions are exactly those", 0, None)
        rows = np.array(list(firsts.values()))
        if len(rows) < 2 or not self._measurer.channels.is_pose.any():
            return
        suspects: dict[Pair, None] = {}
        ordinary: list[Pair] = []
        for points in signatures:
            ratios, others = _suspects(points[rows], rows)
            ordinary += others[:: len(others) // 16 + 1]
            suspects |= {
                pair: None
                for index, (pair, ratio) in enumerate(ratios)
                if ratio < _CLOSE or index < _ALWAYS_COMPARED
            }
        usual = float(np.median(list(map(self._motion_difference, ordinary))))
        limit = min(_MOST_DIFFERENCE, _OF_USUAL_DIFFERENCE * usual) if rows[3:].size else 0.02
        for pair in filter(self._is_open, sorted(suspects)):
            if (difference := self._motion_difference(pair)) < limit:
                self._join(
                    pair, f"its motion is within {difference:.1%} of that", difference, usual
                )

    def by_images(self, camera: str, seen: Mapping[int, CameraMeasures]) -> None:
        rows = np.array([row for row in seen if seen[row].change > 0.5])
        if len(rows) <= _NEIGHBOURS + 1:
            return
        views = np.array([seen[row].view for row in rows]).reshape(len(rows), 16, 2, 16, 2)
        views = views.mean(axis=(2, 4), dtype=np.float32).reshape(len(rows), -1)
        views -= views.mean(axis=1, keepdims=True)
        ratios = _suspects(views / views.std(axis=1, keepdims=True).clip(1), rows)[0]
        # Comparing a pair decodes one of them whole, so few doubtful pairs are compared.
        for index, (pair, ratio) in enumerate(ratios):
            likely = ratio < _CLOSE / 2 or (ratio < 0.8 and index < 4 + len(rows) // 25)
            if likely and self._is_open(pair):
                difference = self._image_difference(pair, camera)
                if difference < _IMAGE_DIFFERENCE:
                    self._join(pair, f"the images of {camera} are those", difference, None, camera)

    def _root(self, row: int) -> int:
        while self._first[row] != row:
            row = self._first[row]
        return row

    def _is_open(self, pair: Pair) -> bool:
        """Say whether two rows are neither known duplicates nor pieces of one recording."""
        first, second = pair
        related = self._recordings[first] == self._recordings[second]
        return not related and self._root(first) != self._root(second)

    def _join(
        self, pair: Pair, what: str, value: float, usual: float | None, field: str | None = None
    ) -> None:
        if self._is_open(pair):
            first, later = sorted(map(self._root, pair))
            self._first[later] = first
            other = self._peers.numbers[first]
            steps = (0, self._measured[later].length)
            flag = Flag(
                "duplicate", f"{what} of episode {other}", value, usual, steps, field, other
            )
            self._peers.flags[later].append(flag)

    def _read_pose(self, row: int) -> Array:
        channels = self._measurer.channels
        pose = channels.poses(channels.read(self._measurer.dataset[row]))[:, channels.is_pose]
        return smoothed(pose, min(channels.window // 2, len(pose) // 8))

    def _motion_difference(self, pair: Pair) -> float:
        """Return two motions' least difference in any alignment, as a share of their size."""
        short, long = sorted(map(self._pose, pair), key=len)
        stretched = at_steps(long, np.linspace(0, len(long) - 1, len(short)))
        halved = (long[:: round(len(long) / len(short))], long)
        errors = [np.square(short - stretched).mean(), *(_least_error(short, v) for v in halved)]
        return float(np.sqrt(min(errors) / max(short.var(axis=0).mean(), 1e-12)))

    def _image_difference(self, pair: Pair, camera: str) -> float:
        """Return how far the shorter episode's images are from their best matches in the other.

        The result is a share of how far they are from each other, so the background cancels.
        """
        short, long = sorted((self._measurer.dataset[row][camera] for row in pair), key=len)
        probes, frames = (
            thumbnails(column, spaced_steps(len(column), count), _THUMBNAIL_SIDE)
            for column, count in ((short, _PROBES), (long, _MOST_SEARCHED))
        )
        probes, frames = (
            (images - images.mean(axis=(1, 2), keepdims=True)).reshape(len(images), -1)
            for images in (probes, frames)
        )
        spread = float(distances(probes, probes).mean())
        nearest = distances(probes, frames).min(axis=1)
        return float(np.quantile(nearest, 0.75)) / spread if spread > CODEC_NOISE / 2 else 1.0


def _suspects(points: Array, rows: Array) -> tuple[list[tuple[Pair, float]], list[Pair]]:
    """Return the pairs of nearest neighbours, closest first, and some less close ones.

    Each comes with its distance as a share of that to an ordinary neighbour.
    """
    neighbours, apart = _neighbours(points)
    ordinary = np.maximum(apart[:, -1], np.median(apart[:, -1])).clip(1e-9)
    ratios: dict[Pair, float] = {}
    for index in np.argsort(apart[:, 0] / ordinary, kind="stable").tolist():
        first, second = sorted(rows[[index, neighbours[index, 0]]].tolist())
        ratios.setdefault((first, second), apart[index, 0] / ordinary[index])
    return list(ratios.items()), list(
        zip(rows.tolist(), rows[neighbours[:, -1]].tolist(), strict=True)
    )


def _neighbours(points: Array) -> tuple[Array, Array]:
    """Return each point's nearest few, and their distances, from a random projection forest."""
    count = min(_NEIGHBOURS, len(points) - 1)
    best, apart = np.zeros((len(points), count), int), np.full((len(points), count), np.inf)
    random = Random(0)
    for _ in range(_TREES if len(points) > _LEAF else 1):
        for leaf in _leaves(points, np.arange(len(points)), random):
            found = distances(points[leaf], points[leaf])
            known = (best[leaf, :, np.newaxis] == leaf) & np.isfinite(apart[leaf, :, np.newaxis])
            found[known.any(axis=1) | np.eye(len(leaf), dtype=bool)] = np.inf
            indices = np.hstack([best[leaf], np.tile(leaf, (len(leaf), 1))])
            found = np.hstack([apart[leaf], found])
            order = np.argsort(found, axis=1)[:, :count]
            best[leaf], apart[leaf] = (np.take_along_axis(v, order, 1) for v in (indices, found))
    return best, apart


def _leaves(points: Array, indices: Array, random: Random) -> Iterator[Array]:
    if len(indices) <= _LEAF:
        yield indices
        return
    first, second = points[indices[random.sample(range(len(indices)), 2)]]
    for half in np.array_split(indices[np.argsort(points[indices] @ (first - second))], 2):
        yield from _leaves(points, half, random)


def _least_error(first: Array, second: Array) -> float:
    """Return the least mean square difference, over the shifts at which both mostly overlap."""
    size = 1 << (len(first) + len(second)).bit_length()
    centre = first.mean(axis=0)

    def slid(one: Array, other: Array) -> Array:
        spectra = np.fft.rfft(one, size, axis=0).conj() * np.fft.rfft(other, size, axis=0)
        return np.fft.irfft(spectra.sum(axis=1), size)

    first, second = first - centre, second - centre
    ones = [np.ones((len(values), 1)) for values in (first, second)]
    powers = [np.square(values).sum(axis=1, keepdims=True) for values in (first, second)]
    overlap = slid(ones[0], ones[1])
    errors = slid(powers[0], ones[1]) + slid(ones[0], powers[1]) - 2 * slid(first, second)
    enough = overlap > _LEAST_OVERLAP * min(len(first), len(second))
    return float((errors[enough] / overlap[enough]).min().clip(0) / first.shape[1])
