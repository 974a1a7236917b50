"""Number the tasks after a change. A number that stays spares rewriting the rows that hold it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np

from demoreel.model.episode import Episode
from demoreel.storage.parquet import storable_text

Runs = list[tuple[str, int]]
"""Runs encode a column of texts, as each text with the number of steps for which it holds."""


def read_runs(episode: Episode, name: str | None) -> Runs:
    """Return a field's runs. Where there is no such field, the task is empty."""
    if name is None or name not in episode:
        return [("", episode.length)]
    texts = np.ravel(episode[name][:]).tolist()
    return [(storable_text(text), len(list(steps))) for text, steps in groupby(texts)]


def number_tasks(
    stored: Mapping[int, str], before: Iterable[Runs], pairs: Sequence[tuple[Runs, Runs]]
) -> list[str]:
    """Return the tasks in the order of their new numbers.

    `before` has every stored column of tasks, and `pairs` each column of the result after the one
    that it was made from. A new text takes the number of the text that it replaces. A task that
    falls out of use is dropped, and one that was never used stays.
    """
    used = {text for runs in before for text, _ in runs}
    needed = dict.fromkeys(text for _, runs in pairs for text, _ in runs)
    old = {text: number for number, text in sorted(stored.items(), reverse=True)}
    table = {n: text for text, n in old.items() if text in needed or text not in used}
    placed = set(table.values())
    for old_runs, new_runs in pairs:
        for (was, _), (text, _) in zip(old_runs, new_runs, strict=False):
            if text not in placed and was in old and old[was] not in table:
                table[old[was]] = text
                placed.add(text)
    unplaced = [text for text in needed if text not in placed]
    count = len(table) + len(unplaced)
    # lerobot finds a task by its row, so the last ones fill the gaps.
    movers = iter([*(table[n] for n in sorted(table) if not 0 <= n < count), *unplaced])
    return [table[number] if number in table else next(movers) for number in range(count)]
