"""Numbers and lists as users read and type them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence


def counted(count: int, noun: str) -> str:
    """`1 episode`, `1,200 episodes`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 6) -> str:
    """`a, b and 3 more`."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def number_ranges(numbers: Iterable[int], most: int | None = None) -> str:
    """Sorted numbers in the form that `--episodes` takes: `0-9,15`. Shows `most` ranges."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    shown = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:most]]
    return ",".join(shown if len(shown) == len(runs) else [*shown, "..."])


def byte_size(count: float) -> str:
    """`950 B`, `1.2 GB`."""
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def listed_names(names: str | Iterable[str]) -> list[str]:
    """Names given as a list, or as text with commas between them."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return list(names)


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts `demo_2` before `demo_10`."""
    pieces = re.split(r"([0-9]{1,18})", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
