"""Draw random splits and samples. No copy of a held-out demonstration reaches `train`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from demoreel.edit.duplicates import same_demonstrations
from demoreel.edit.mapped import edit_record
from demoreel.edit.selection import keep
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.notes import Note
from demoreel.model.wording import counted
from demoreel.model.wrapping import related_groups

TRAIN = "train"

_NAME = re.compile(r"\w[\w.-]*")
_HELD_OUT_NAME = re.compile("val|test|eval|dev|hold|held", re.IGNORECASE)
_ROUNDING = 1e-9


def make_split(
    dataset: Dataset, fractions: Mapping[str, float], seed: int = 0, *, fresh: bool = False
) -> Dataset:
    """Draw splits at random. The episodes that are left over become `train`.

    Each split gets its rounded share, and at least one episode. Episodes that are held out already
    stay where they are, so drawing again only tops a split up from `train`. An episode's pieces,
    duplicates and mirror image go with it, which takes a read of the state and the action.

    Args:
        dataset: The dataset to edit.
        fractions: Each split's share of the episodes, such as `{"val": 0.1}`.
        seed: The seed of the draw.
        fresh: Forget the present splits first, so that a held-out episode may join `train`.

    Returns:
        The same episodes with the new splits.

    Raises:
        UsageError: If the shares add up to more than 1, or there are fewer episodes than splits.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert len(edit.make_split(data, {"val": 0.25}).splits["val"]) == 3
        ```
    """
    dataset = replace(dataset, splits={}) if fresh else dataset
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

    everyone = same_demonstrations(dataset)
    splits = with_copies_held_out(dataset, everyone, shares)
    apart = _held_out(splits, shares) - {p for name in shares for p in splits.get(name, ())}
    pool = {p for name in (TRAIN, *shares) for p in splits.get(name, ())}
    pool = (pool if TRAIN in dataset.splits else set(range(len(dataset)))) - apart
    groups = [kept for group in everyone if (kept := [p for p in group if p in pool])]
    total, generator, notes = len(groups), _generator(seed), []
    held: dict[str, list[list[int]]] = {}
    for name in shares:
        members = set(splits.get(name, ()) if name != TRAIN else ())
        held[name] = [group for group in groups if members.intersection(group)]
        groups = [group for group in groups if members.isdisjoint(group)]
        if held[name]:
            text = f"the split {name} keeps its {counted(len(members), 'episode')}"
            text += f", since a held-out episode never moves into {TRAIN} (override: --fresh-split)"
            notes.append(Note("note", text))
    empty = [name for name in shares if not held[name]]
    if len(groups) < len(empty):
        raise UsageError(
            f"--make-split cannot share {counted(len(groups), 'episode')} among "
            f"{', '.join(empty)}: each needs at least one, and copies of an episode count once."
        )
    made = {}
    for name in sorted(shares, key=lambda name: name == takes_rest):
        empty = [other for other in empty if other != name]
        most, wanted = len(groups) - len(empty), max(1, round(shares[name] * total))
        count = most if name == takes_rest else min(max(0, wanted - len(held[name])), most)
        drawn = set(generator.choice(len(groups), count, replace=False).tolist())
        chosen = [*held[name], *(groups[place] for place in drawn)]
        made[name] = tuple(sorted(position for group in chosen for position in group))
        groups = [group for place, group in enumerate(groups) if place not in drawn]
    splits = {name: members for name, members in splits.items() if name != TRAIN} | made
    sizes = ", ".join(f"{name} has {counted(len(made[name]), 'episode')}" for name in made)
    given = {name: float(fraction) for name, fraction in fractions.items()}
    edit = edit_record("make_split", f"Drew the splits: {sizes}", fractions=given, seed=int(seed))
    edit |= {"fresh": True} if fresh else {}
    return replace(
        dataset.with_edit(edit),
        notes=(*dataset.notes, *notes, *_overlap_notes(splits, made)),
        splits=dict(sorted(splits.items(), key=lambda item: item[0] != TRAIN)),
    )


def _held_out(splits: Mapping[str, Sequence[int]], named: Collection[str] = ()) -> set[int]:
    """Return the episodes that are in a split but not in train. Without train, names must tell."""
    names = [n for n in splits if TRAIN in splits or n in named or _HELD_OUT_NAME.search(n)]
    return {position for name in names for position in splits[name]} - set(splits.get(TRAIN, ()))


def with_copies_held_out(
    dataset: Dataset, groups: Iterable[Sequence[int]] | None = None, named: Collection[str] = ()
) -> dict[str, Sequence[int]]:
    """Return the splits, with every copy of a held-out episode moved to that episode's splits."""
    held = _held_out(dataset.splits, named)
    if not held:
        return dict(dataset.splits)
    splits = {name: set(members) for name, members in dataset.splits.items()}
    for group in same_demonstrations(dataset, held) if groups is None else groups:
        if (model := next(filter(held.__contains__, group), None)) is not None:
            for members in splits.values():
                change = members.update if model in members else members.difference_update
                change(position for position in group if position not in held)
    return {name: tuple(sorted(members)) for name, members in splits.items() if members}


def _overlap_notes(splits: Mapping[str, Sequence[int]], made: Collection[str]) -> Iterator[Note]:
    drawn = {position for name in made for position in splits[name]}
    for name, members in splits.items():
        if name not in made and not drawn.isdisjoint(members):
            text = f"the split {name} shares episodes with the new {', '.join(made)}"
            yield Note("warning", f"{text}, so it is not held out from them")


def subsample(dataset: Dataset, fraction: float, *, seed: int = 0) -> Dataset:
    """Keep a random share of the episodes, and at least one.

    Args:
        dataset: The dataset to edit.
        fraction: The share to keep, over 0 and up to 1.
        seed: The seed of the draw.

    Returns:
        The drawn episodes in their stored order, each with its pieces and its mirror image.

    Raises:
        UsageError: If the fraction is out of range, or the seed is negative.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert len(edit.subsample(data, 0.5)) == 6
        ```
    """
    if not 0 < fraction <= 1:
        raise UsageError(f"The fraction to keep cannot be {fraction:g}. Give over 0, up to 1.")
    groups = related_groups(dataset, range(len(dataset)))
    count = min(len(groups), max(1, round(fraction * len(groups))))
    drawn = _generator(seed).choice(len(groups), count, replace=False)
    positions = sorted(position for group in drawn for position in groups[group])
    arguments = {"fraction": float(fraction), "seed": int(seed)}
    return keep(dataset, positions, ", at random", "subsample", **arguments)


def _generator(seed: int) -> np.random.Generator:
    if seed < 0:
        raise UsageError(f"The seed cannot be {seed}. Give 0 or more.")
    return np.random.default_rng(seed)
