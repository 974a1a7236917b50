"""Keep held-out episodes out of training, whether or not the trainer knows splits."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from demoreel.edit.merging import without_leaks
from demoreel.edit.splits import TRAIN
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.notes import Note
from demoreel.model.wording import counted, some_of
from demoreel.trainers.trainer import Need, Trainer

_VALIDATION = ("val", "valid", "validation")
_HELD_OUT = re.compile(
    r"(?<![a-z])(val|valid|validation|test|testing|eval|evaluation|dev|holdout|heldout|held)"
    r"(?![a-z])",
    re.IGNORECASE,
)


class Division(NamedTuple):
    """A division holds every position of a dataset once."""

    training: list[int]
    validation: list[int]
    others: list[int]

    @property
    def validates_last(self) -> bool:
        """Say whether the validation episodes follow the training ones, and there are no others."""
        order = [*self.training, *self.validation]
        return not self.others and order == sorted(order)


def divide(splits: Mapping[str, Sequence[int]], count: int) -> Division:
    """Divide `count` episodes. One that is in `train` and in a held-out split is held out."""
    held = {p for name, members in splits.items() if _HELD_OUT.search(name) for p in members}
    training = set(splits.get(TRAIN, range(count))) - held
    validation = set(splits.get(_validation_name(splits) or "", ()))
    others = set(range(count)) - training - validation
    return Division(sorted(training), sorted(validation), sorted(others))


def _validation_name(splits: Mapping[str, Sequence[int]]) -> str | None:
    return next((name for name in _VALIDATION if name in splits), None)


def arrange(dataset: Dataset, trainer: Trainer) -> tuple[Dataset, Dataset | None]:
    """Return the episodes for the trainer, and the held-out ones that it must not find.

    Raises:
        UsageError: If every episode is held out.
    """
    dataset = _with_copies_held_out(dataset)
    training, validation, others = divide(dataset.splits, len(dataset))
    if dataset and not training:
        raise UsageError(
            f"{dataset.path}: every episode is held out, so none is left to train on. Select the "
            "training episodes too."
        )
    if not dataset.splits:
        return dataset, None
    splits = {TRAIN: training, **{n: m for n, m in dataset.splits.items() if n != TRAIN}}
    if trainer.validation_split:
        if name := _validation_name(splits):
            splits[trainer.validation_split] = splits.pop(name)
        return replace(dataset, splits=splits), None
    dataset = replace(dataset, splits=splits)
    if not (
        validation and trainer.takes_last and trainer.takes_last(dataset, training, validation)
    ):
        validation, others = [], sorted([*validation, *others])
    kept = [*training, *validation]
    if kept == list(range(len(dataset))):
        return dataset, None
    held_out = dataset.subset(others, {"edit": "select", "split": "held out"}) if others else None
    return dataset.subset(kept, {"edit": "order", "for": trainer.name}), held_out


def _with_copies_held_out(dataset: Dataset) -> Dataset:
    """Take the pieces and copies of held-out episodes out of training, unless nothing is left."""
    notes: list[Note] = []
    result = without_leaks(dataset, notes)
    if notes and TRAIN not in result.splits:
        text = (
            "every training episode has a copy that is held out, so validation shows nothing. "
            "Draw again with --make-split val=0.1 --fresh-split"
        )
        result, notes = dataset, [Note("warning", text)]
    return replace(result, notes=(*dataset.notes, *notes)) if notes else dataset


def nothing_held_out(dataset: Dataset) -> Iterator[Need]:
    """Yield a need if a trainer that reads every episode would read held-out ones."""
    _, validation, others = divide(dataset.splits, len(dataset))
    if held := {*validation, *others}:
        names = [n for n, members in dataset.splits.items() if n != TRAIN and held & {*members}]
        which = f"of {some_of(names)}" if names else f"outside {TRAIN}"
        yield Need(
            f"it ignores splits, and would train on the {counted(len(held), 'episode')} {which}"
        )
