"""Plain text for terminals and logs. What comes from a dataset is never markup or control."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping, Sequence

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """With control characters spelled out, so that no name can steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def aligned(rows: Iterable[Sequence[object]], indent: str = "") -> list[str]:
    """Rows in columns. Nothing is wrapped or cut, so names can be copied and searched for."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        indent + "  ".join(cell.ljust(w) for cell, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]


def splits_text(splits: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in splits.items()) or "none"


def tell(message: object) -> None:
    """A line for the user that is no part of a command's result."""
    print(printable(message), file=sys.stderr, flush=True)
