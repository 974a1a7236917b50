"""Pair the episodes of one dataset with those of another."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress

from demoreel.comparing.episode import Findings, compare_steps
from demoreel.comparing.fields import FieldPairing, Pair
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Role
from demoreel.sidecar.source import source_origins

Positions = tuple[tuple[int, int], ...]

_EPISODES_TRIED = 6
_FIELDS_TRIED = 2


def pair_episodes(a: Dataset, b: Dataset, fields: FieldPairing) -> Positions:
    """Pair episodes by a sidecar, by source number or by position.

    A sidecar may refer to some third dataset, so where these disagree the data decides.
    """
    from_a, from_b = source_origins(a), source_origins(b)
    keys: list[tuple[Sequence[Hashable], Sequence[Hashable]]] = []
    if from_b:
        keys.append((a.numbers, [origin.episode for origin in from_b]))
    if from_a:
        keys.append(([origin.episode for origin in from_a], b.numbers))
    if from_a and from_b:
        keys.append((from_a, from_b))
    keys += [(a.numbers, b.numbers), (range(len(a)), range(len(b)))]
    candidates = list(dict.fromkeys(filter(None, (_joined(*pair) for pair in keys))))
    if len(candidates) < 2:
        return candidates[0] if candidates else ()
    numeric = [pair for pair in fields.pairs if pair.a.field.role not in (Role.CAMERA, Role.DEPTH)]
    numeric.sort(key=lambda pair: pair.a.field.role not in (Role.ACTION, Role.STATE))
    return max(candidates, key=lambda c: _agreement(a, b, c, numeric[:_FIELDS_TRIED]) * len(c))


def _joined(a: Sequence[Hashable], b: Sequence[Hashable]) -> Positions:
    """Pair equal keys. Where a key repeats, as after mirroring, its first episode counts."""
    in_b = {key: position for position, key in reversed(list(enumerate(b)))}
    return tuple((position, in_b.pop(key)) for position, key in enumerate(a) if key in in_b)


def _agreement(a: Dataset, b: Dataset, positions: Positions, pairs: Sequence[Pair]) -> float:
    """Score a pairing from 0 to 1, on a few episodes. Equal lengths alone count for little."""
    count = min(_EPISODES_TRIED, len(positions))
    score = 0.0
    for index in range(count):
        left, right = positions[index * len(positions) // count]
        with suppress(DamagedDataError):
            ours, theirs = a[left], b[right]
            if ours.length == theirs.length:
                findings = Findings()
                compare_steps(ours, theirs, pairs, lambda _: 0, findings)
                score += 1 - 0.9 * len(findings.differences) / max(len(pairs), 1)
    return score / count
