"""Choosing episodes."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from demoreel.edit.mapped import known_lengths, source_numbers
from demoreel.edit.repeated_texts import texts_of
from demoreel.edit.side_files import without_statistics
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, UsageError
from demoreel.model.field import Role
from demoreel.model.wording import number_ranges

_RANGE = re.compile(r"([0-9]{1,18})(?:\s*-\s*([0-9]{1,18}))?")
_MOST_LISTED = 10_000_000


def select(
    dataset: Dataset,
    *,
    split: str | None = None,
    episodes: str | Iterable[int] | None = None,
    task_matches: str | None = None,
    min_length: int | None = None,
) -> Dataset:
    """Keep the episodes that meet every condition, in their stored order.

    Args:
        split: A split's name.
        episodes: Source numbers, as integers or as inclusive ranges in text: `"0-9,15"`.
        task_matches: A regular expression to find in any step's instruction, in any case.
            This reads the instructions at once.
        min_length: The fewest steps. This counts the steps at once.
    """
    if split is not None:
        if split not in dataset.splits:
            choices = ", ".join(dataset.splits) or "none"
            raise UsageError(f"{dataset.path} has no split {split!r}. Its splits: {choices}.")
        dataset = keep(dataset, sorted(dataset.splits[split]), {"edit": "select", "split": split})
    if episodes is not None:
        numbers = source_numbers(dataset)
        where = f"the split {split} of {dataset.path}" if split else str(dataset.path)
        wanted = _existing(parse_numbers(episodes, "--episodes"), numbers, where)
        positions = [position for position, number in enumerate(numbers) if number in wanted]
        dataset = keep(dataset, positions, {"edit": "select", "episodes": number_ranges(wanted)})
    if task_matches is not None:
        edit = {"edit": "select", "task_matches": task_matches}
        dataset = keep(dataset, _matching(dataset, task_matches), edit)
    if min_length is not None:
        if min_length < 0:
            raise UsageError(f"--min-length cannot be {min_length}. Give a number of steps.")
        lengths = known_lengths(dataset, dataset.numbers)
        positions = [p for p, steps in enumerate(lengths) if steps is None or steps >= min_length]
        dataset = keep(dataset, positions, {"edit": "select", "min_length": int(min_length)})
    return dataset


def delete(dataset: Dataset, episodes: str | Iterable[int]) -> Dataset:
    """Leave out the episodes with these source numbers: integers, or text such as `"0-9,15"`."""
    unwanted = checked_numbers(dataset, parse_numbers(episodes, "--delete"))
    positions = [p for p, number in enumerate(source_numbers(dataset)) if number not in unwanted]
    return keep(dataset, positions, {"edit": "delete", "episodes": number_ranges(unwanted)})


def keep(dataset: Dataset, positions: Sequence[int], edit: Mapping[str, Any]) -> Dataset:
    kept = dataset.subset(positions, edit)
    return kept if len(kept) == len(dataset) else without_statistics(kept)


def checked_numbers(dataset: Dataset, numbers: Iterable[int], named_by: str = "") -> set[int]:
    """Refuse a number that is no episode's, though an earlier edit may have left it out."""
    return _existing(numbers, dataset.opened or dataset.numbers, f"{dataset.path}{named_by}")


def is_narrowed(dataset: Dataset) -> bool:
    return len(set(source_numbers(dataset))) < len(dataset.opened)


def instructions_of(dataset: Dataset, position: int) -> set[str] | None:
    """None for a damaged episode."""
    names = [field.name for field in dataset.schema.with_role(Role.INSTRUCTION)]
    try:
        return texts_of(dataset[position], names)
    except DamagedDataError:
        return None


def parse_numbers(episodes: str | Iterable[int], option: str) -> Iterator[int]:
    if not isinstance(episodes, str):
        for number in episodes:
            if isinstance(number, bool | np.bool_):
                raise UsageError("Episodes are chosen by number, not by a mask of True and False.")
            yield operator.index(number)
        return
    count = 0
    for item in episodes.split(","):
        match = _RANGE.fullmatch(item.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise UsageError(
                f"{option} cannot read {item.strip()!r}. Give numbers and rising, inclusive "
                "ranges, such as 0-9,15."
            )
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1)
        if (count := count + len(numbers)) > _MOST_LISTED:
            raise UsageError(
                f"{option} lists over {_MOST_LISTED:,} episodes. Check {item.strip()}."
            )
        yield from numbers


def _existing(wanted: Iterable[int], numbers: Sequence[int], where: str) -> set[int]:
    present, found = set(numbers), set()
    for number in wanted:
        if number not in present:
            raise UsageError(
                f"There is no episode {number} in {where}. "
                f"Its episodes: {number_ranges(present, 8) or 'none'}."
            )
        found.add(number)
    return found


def _matching(dataset: Dataset, pattern: str) -> list[int]:
    """A damaged episode stays, so that whoever reads it is told."""
    try:
        expression = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise UsageError(
            f"--task-matches cannot read {pattern!r} ({error}). Give a regular expression."
        ) from error
    if not dataset.schema.with_role(Role.INSTRUCTION):
        raise UsageError(f"--task-matches needs instructions, and {dataset.path} has none.")

    def matches(position: int) -> bool:
        texts = instructions_of(dataset, position)
        return texts is None or any(map(expression.search, texts))

    return list(filter(matches, range(len(dataset))))
