"""Write and read numbers and lists as users do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import groupby


def counted(count: int, noun: str) -> str:
    """Return text such as `1 episode` or `1,200 episodes`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 6) -> str:
    """Return text such as `a, b and 3 more`."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def consecutive_runs(numbers: Iterable[int]) -> list[range]:
    """Return the numbers, in their order, as runs that rise by one."""
    runs = (list(run) for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return [range(run[0][1], run[-1][1] + 1) for run in runs]


def number_ranges(numbers: Iterable[int], most: int | None = None) -> str:
    """Return sorted numbers in the form that `--episodes` takes, `0-9,15`, up to `most` ranges."""
    runs = consecutive_runs(sorted(set(numbers)))
    shown = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs[:most]]
    return ",".join(shown if len(shown) == len(runs) else [*shown, "..."])


def byte_size(count: float) -> str:
    """Return text such as `950 B` or `1.2 GB`."""
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def listed_names(names: str | Iterable[str]) -> list[str]:
    """Return the names in a list, or in text with commas between them."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return list(names)


def natural_order(name: str) -> list[str | int]:
    """Return a sort key that puts `demo_2` before `demo_10`."""
    pieces = re.split(r"([0-9]{1,18})", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def reason_in(error: Exception) -> str:
    """Return why a description could not be read. A KeyError's own text is only the key."""
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)
