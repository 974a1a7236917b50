"""Random splits and samples. An episode's pieces and its mirror image always stay together."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from demoreel.edit.selection import keep
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.notes import Note
from demoreel.model.related import related_groups
from demoreel.model.wording import counted

TRAIN = "train"

_NAME = re.compile(r"\w[\w.-]*")
_ROUNDING = 1e-9


def make_split(dataset: Dataset, fractions: Mapping[str, float], seed: int = 0) -> Dataset:
    """Draw splits at random: `{"val": 0.1}`. The episodes that are left over become `train`.

    Where there is a `train` split already, only it and the named splits are shared out again.
    Each split gets its rounded share, and at least one episode.
    """
    for name, fraction in fractions.items():
        if not _NAME.fullmatch(name) or not 0 < fraction <= 1:
            raise UsageError(
                f"--make-split cannot take {name}={fraction:g}. Give a name and a fraction "
                "between 0 and 1, such as val=0.1."
            )
    if not fractions or sum(fractions.values()) > 1 + _ROUNDING:
        raise UsageError("--make-split needs fractions that add up to at most 1, such as val=0.1.")
    whole = sum(fractions.values()) > 1 - _ROUNDING
    shares = dict(fractions) if whole or TRAIN in fractions else {**fractions, TRAIN: 0.0}
    takes_rest = None
    if whole or TRAIN not in fractions:
        takes_rest = TRAIN if TRAIN in shares else list(shares)[-1]

    pool: Iterable[int] = range(len(dataset))
    if TRAIN in dataset.splits:
        pool = sorted({p for name in (TRAIN, *shares) for p in dataset.splits.get(name, ())})
    groups = related_groups(dataset, pool)
    if len(groups) < len(shares):
        raise UsageError(
            f"--make-split cannot share {counted(len(groups), 'episode')} among "
            f"{', '.join(shares)}: each needs at least one."
        )
    total, generator, made = len(groups), _generator(seed), {}
    for index, name in enumerate(sorted(shares, key=lambda name: name == takes_rest)):
        most = len(groups) - (len(shares) - index - 1)
        count = most if name == takes_rest else min(max(1, round(shares[name] * total)), most)
        drawn = set(generator.choice(len(groups), count, replace=False).tolist())
        made[name] = tuple(sorted(position for group in drawn for position in groups[group]))
        groups = [group for place, group in enumerate(groups) if place not in drawn]
    splits = {name: members for name, members in dataset.splits.items() if name != TRAIN} | made
    edit = {
        "edit": "make_split",
        "fractions": {name: float(fraction) for name, fraction in fractions.items()},
        "seed": int(seed),
    }
    return replace(
        dataset,
        notes=(*dataset.notes, *_overlap_notes(splits, made)),
        splits=dict(sorted(splits.items(), key=lambda item: item[0] != TRAIN)),
        edits=(*dataset.edits, edit),
    )


def _overlap_notes(splits: Mapping[str, Sequence[int]], made: Collection[str]) -> Iterator[Note]:
    drawn = {position for name in made for position in splits[name]}
    for name, members in splits.items():
        if name not in made and not drawn.isdisjoint(members):
            text = f"the split {name} shares episodes with the new {', '.join(made)}"
            yield Note("warning", f"{text}, so it is not held out from them")


def subsample(dataset: Dataset, fraction: float, *, seed: int = 0) -> Dataset:
    """Keep a random `fraction` of the episodes, and at least one, in their stored order."""
    if not 0 < fraction <= 1:
        raise UsageError(f"The fraction to keep cannot be {fraction:g}. Give over 0, up to 1.")
    groups = related_groups(dataset, range(len(dataset)))
    count = min(len(groups), max(1, round(fraction * len(groups))))
    drawn = _generator(seed).choice(len(groups), count, replace=False)
    positions = sorted(position for group in drawn for position in groups[group])
    edit = {"edit": "subsample", "fraction": float(fraction), "seed": int(seed)}
    return keep(dataset, positions, edit)


def _generator(seed: int) -> np.random.Generator:
    if seed < 0:
        raise UsageError(f"The seed cannot be {seed}. Give 0 or more.")
    return np.random.default_rng(seed)
