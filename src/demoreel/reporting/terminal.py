"""Write plain text for terminals and logs. Text from a dataset is never markup or control."""

from __future__ import annotations

import logging
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

from demoreel.model.flag_wording import in_callers_words, is_command_line
from demoreel.model.notes import Note

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Return the text with control characters spelled out, so that none steers the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def aligned(rows: Iterable[Sequence[object]], indent: str = "") -> list[str]:
    """Lay rows out in columns. Nothing is wrapped or cut, so names can be copied."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        indent + "  ".join(cell.ljust(w) for cell, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]


def splits_text(splits: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in splits.items()) or "none"


class _Stderr(logging.Handler):
    """Print to stderr, until the program gives the messages a handler of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        if is_logging_to_stderr():
            print(printable(record.getMessage()), file=sys.stderr, flush=True)


LOGGER = logging.getLogger("demoreel")
LOGGER.addHandler(_STDERR := _Stderr())
# A note may be all that tells of a lossy encode, so it shows unless the program says otherwise.
LOGGER.setLevel(LOGGER.level or logging.INFO)


def is_logging_to_stderr() -> bool:
    """Tell whether messages are printed, rather than captured by a handler of the program's."""
    return is_command_line() or [*LOGGER.handlers, *logging.root.handlers] == [_STDERR]


def tell(message: Note | str) -> None:
    """Log a line that is no part of a result: a warning or an assumption, or else information."""
    is_warning = isinstance(message, Note) and message.kind != "note"
    level = logging.WARNING if is_warning else logging.INFO
    LOGGER.log(level, "%s", printable(in_callers_words(str(message))))
