"""Choosing episodes."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Iterator

from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.wording import number_ranges

_RANGE = re.compile(r"([0-9]{1,18})(?:\s*-\s*([0-9]{1,18}))?")


def select(
    dataset: Dataset, *, split: str | None = None, episodes: str | Iterable[int] | None = None
) -> Dataset:
    """Keep the episodes that are in `split` and among `episodes`, in their stored order.

    `episodes` are source numbers, as integers or as inclusive ranges in text: `"0-9,15"`.
    """
    if split is not None:
        if split not in dataset.splits:
            choices = ", ".join(dataset.splits) or "none"
            raise UsageError(f"{dataset.path} has no split {split!r}. Its splits: {choices}.")
        dataset = dataset.subset(sorted(dataset.splits[split]), {"edit": "select", "split": split})
    if episodes is not None:
        positions = {number: position for position, number in enumerate(dataset.numbers)}
        wanted = set()
        for number in (
            _parse(episodes) if isinstance(episodes, str) else map(operator.index, episodes)
        ):
            if number not in positions:
                where = f"the split {split} of {dataset.path}" if split else dataset.path
                raise UsageError(
                    f"There is no episode {number} in {where}. "
                    f"Its episodes: {number_ranges(positions, 8) or 'none'}."
                )
            wanted.add(number)
        edit = {"edit": "select", "episodes": number_ranges(wanted)}
        dataset = dataset.subset(sorted(positions[number] for number in wanted), edit)
    return dataset


def _parse(text: str) -> Iterator[int]:
    for item in text.split(","):
        match = _RANGE.fullmatch(item.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise UsageError(
                f"--episodes cannot read {item.strip()!r}. Give numbers and rising, inclusive "
                "ranges, such as 0-9,15."
            )
        yield from range(int(match[1]), int(match[2] or match[1]) + 1)
