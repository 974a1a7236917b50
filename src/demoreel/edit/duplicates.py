"""Find the episodes that show the same demonstration, by their content."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial

import numpy as np

from demoreel.edit.mapped import known_lengths
from demoreel.edit.naming import vector_parts
from demoreel.media.pixels import Resize
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Role
from demoreel.model.schema import can_join
from demoreel.model.wrapping import related_groups

_THUMBNAIL = Resize(16, 16)
_CODEC_ERROR = 32
"""Lossy encoding can move a pixel of a thumbnail this far."""
_ROUNDING_ERROR = 2e-6
"""Converting float32 values to other units and back moves their sum by less than this share."""
_MOST_SHARING = 16
"""A dimension that more episodes share, such as a clock, says nothing about any of them."""


def same_demonstrations(dataset: Dataset, wanted: Iterable[int] | None = None) -> list[list[int]]:
    """Group all positions: an episode with its pieces, its duplicates and its mirror image.

    This reads the state and the action of episodes that are equally long, and a frame of those in
    which they agree. With `wanted`, only copies of the episodes at those positions are looked for.
    """
    leaders = list(range(len(dataset)))

    def leader(position: int) -> int:
        while leaders[position] != position:
            leaders[position] = position = leaders[leaders[position]]
        return position

    known = [(group[0], p) for group in related_groups(dataset, leaders) for p in group[1:]]
    for pair in [*known, *_copies(dataset, wanted)]:
        first, second = sorted(map(leader, pair))
        leaders[second] = first
    groups: dict[int, list[int]] = {}
    for position in range(len(dataset)):
        groups.setdefault(leader(position), []).append(position)
    return list(groups.values())


def _copies(dataset: Dataset, wanted: Iterable[int] | None) -> Iterator[tuple[int, int]]:
    lengths = known_lengths(dataset, dataset.numbers)
    sought = set(lengths) if wanted is None else {lengths[position] for position in wanted}
    by_length: dict[int, list[int]] = {}
    for position, length in enumerate(lengths):
        if length and length in sought:
            by_length.setdefault(length, []).append(position)
    for positions in by_length.values():
        thumbnails = cache(partial(_thumbnails, dataset))
        for position, candidates in _candidates(dataset, positions if positions[1:] else []):
            with suppress(DamagedDataError):
                for other in candidates:
                    if _look_alike(thumbnails(position), thumbnails(other)):
                        yield position, other
                        break


def _candidates(dataset: Dataset, positions: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Yield each episode with those whose numbers say that they may be the same demonstration.

    Mirroring reorders dimensions and changes signs, so neither counts. It may also shift a few
    dimensions, so a mirror image needs to match only half of those that move.
    """
    names = vector_parts(dataset.schema) or [
        field.name for field in dataset.schema.values() if can_join(field) and field.size < 256
    ]
    equal: dict[int, list[int]] = {}
    originals: dict[int, list[int]] = {}
    mirrored: dict[int, set[int]] = {}
    sums: dict[int, Array] = {}
    for position in positions:
        with suppress(DamagedDataError):
            episode = dataset[position]
            parts = (np.asarray(episode[n], np.float32).reshape(episode.length, -1) for n in names)
            rows = [row for part in parts for row in np.abs(part).T]
            hashes = [hash(row.tobytes()) for row in rows]
            earlier = equal.setdefault(hash(tuple(sorted(hashes))), [])
            if rows or dataset.schema.with_role(Role.CAMERA):
                yield position, earlier[:_MOST_SHARING] + earlier[_MOST_SHARING:][-_MOST_SHARING:]
            if rows and not earlier:
                # Weights that rise with the step tell a motion from its reverse.
                sums[position] = np.array(rows) @ np.vander(np.linspace(0, 1, episode.length), 2)
            earlier.append(position)
            moving = {h for h, row in zip(hashes, rows, strict=True) if (row != row[0]).any()}
            if episode.origin.mirrored:
                mirrored[position] = moving
            else:
                for key in moving:
                    originals.setdefault(key, []).append(position)
    yield from _nearly_equal(sums)
    for position, moving in mirrored.items():
        sharing = (originals.get(key, []) for key in moving)
        votes = Counter(
            other for found in sharing if len(found) <= _MOST_SHARING for other in found
        )
        yield position, [other for other, count in votes.most_common(1) if 2 * count >= len(moving)]


def _nearly_equal(sums: Mapping[int, Array]) -> Iterator[tuple[int, list[int]]]:
    """Yield each episode with those whose dimensions have the same sums, but for rounding."""
    totals = {p: total for p, values in sums.items() if np.isfinite(total := values.sum())}
    order = sorted(totals, key=totals.__getitem__)
    for at, position in enumerate(order):
        least, own = totals[position] * (1 - _ROUNDING_ERROR), sums[position]
        near = (p for p in order[max(0, at - _MOST_SHARING) : at] if totals[p] >= least)
        yield position, [p for p in near if np.allclose(sums[p], own, _ROUNDING_ERROR, 1e-4)]


def _thumbnails(dataset: Dataset, position: int) -> list[Array]:
    episode = dataset[position]
    names = (field.name for field in dataset.schema.with_role(Role.CAMERA) if field.name in episode)
    return [_THUMBNAIL.apply(episode[n][episode.length // 2]).astype(np.int16) for n in names]


def _look_alike(first: list[Array], second: list[Array]) -> bool:
    """Tell whether a camera of each shows the same, or its mirror image, as far as any can say."""
    views = [view for image in second for view in (image, image[:, ::-1])]
    errors = (np.abs(image - view).max() for image in first for view in views)
    return bool(min(errors, default=0) <= _CODEC_ERROR)
