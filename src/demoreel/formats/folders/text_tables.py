"""Read CSV and its relatives, and close JSON that a killed recorder left open."""

from __future__ import annotations

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from demoreel.contract.trees import MISSING_NUMBERS
from demoreel.model.errors import ParsingError

_DELIMITERS = "\t;,|"
"""The comma comes after the semicolon, since it may also mark decimals."""
_LINES_TRIED, _CHARACTERS_TRIED = 40, 1 << 20
_QUOTED = re.compile(r'"[^"]*"|["\']')
_FLAGS = {"true": True, "false": False}
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_NUMERIC = re.compile(r"[-+\u2212(']?[\d.,\s']*\d[\d.,\s]*[)%]?")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[\w/]+[!?]|#+)")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|[][{}]', re.DOTALL)

Line = tuple[int, list[str]]


class CellError(ParsingError):
    """A text table has a line or a value that can be corrected by hand."""


def read_delimited(text: str) -> dict[str, Any] | list[Any]:
    """Return the columns by name, or the rows if there is no header."""
    text = re.sub(r"\Asep=.\r?\n", "", text).rstrip("\x1a\0")
    try:
        lines = _lines(text)
    except csv.Error as error:
        raise CellError(f"it is not valid CSV ({error})") from error
    if not lines:
        return {}
    width = _usual_width(lines)
    start = next(at for at, (_, cells) in enumerate(lines) if len(cells) == width)
    # A spreadsheet pads a title to the table's width.
    while width > 2 and lines[start + 1 :] and _is_title(lines[start][1]):
        start += 1
    header = lines[start][1]
    has_header = not any(map(_is_number, header)) or not all(map(_is_number, filter(None, header)))
    body = lines[start + has_header :]
    above = [line for line in lines[:start] if _is_number(line[1][0])]
    for number, cells in above + body:
        if len(cells) < width or any(cells[width:]) or above:
            raise CellError(f"line {number} has {len(cells)} values, where the others have {width}")
        if has_header and cells == header:
            raise CellError(f"line {number} repeats the header, as if two tables were joined")
    names = [name or f"column_{at}" for at, name in enumerate(header)]
    names = names if has_header else [f"column_{at}" for at in range(width)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise CellError(f"the header names {twice[0]} twice")
    numbers = [number for number, _ in body]
    columns = zip(names, zip(*(cells for _, cells in body), strict=False), strict=False)
    table = {name: _column(name, cells, numbers) for name, cells in columns if any(cells)}
    if has_header or not all(isinstance(column, np.ndarray) for column in table.values()):
        return table
    return list(np.column_stack(list(table.values())) if width > 1 else table[names[0]])


def _lines(text: str) -> list[Line]:
    head = [line for line in text[:_CHARACTERS_TRIED].splitlines()[:_LINES_TRIED] if line.strip()]
    delimiter, last = _delimiter(head), "".join(head[-1:]).split()
    if delimiter is None and last[1:] and all(map(_is_number, last)):
        rows = [(at, line.split()) for at, line in enumerate(text.splitlines(), 1)]
    else:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=delimiter or ",", skipinitialspace=True)
        rows = [(reader.line_num, cells) for cells in reader]
    rows = [(at, list(map(str.strip, cells))) for at, cells in rows]
    rows = [(at, cells) for at, cells in rows if any(cells)]
    # `numpy.savetxt` writes the header as the last comment.
    data = next((at for at, (_, cells) in enumerate(rows) if not _is_comment(cells)), 0)
    if data and all(map(_is_number, rows[data][1])):
        at, cells = rows[data - 1]
        cells = [*filter(None, [cells[0].lstrip("# ")]), *cells[1:]]
        rows[data - 1] = (at, cells if len(cells) == len(rows[data][1]) else ["#"])
    return [(at, cells) for at, cells in rows if not _is_comment(cells)]


def _delimiter(head: Sequence[str]) -> str | None:
    """Sniff the first lines or, if a title or a bad row sets them apart, a typical one."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    lines = _QUOTED.sub("", "\n".join(line for line in head if line[0] != "#")).splitlines()
    for sample in (lines, lines[len(lines) // 2 :][:1]):
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(sample), _DELIMITERS).delimiter
    return None


def _usual_width(lines: Sequence[Line]) -> int:
    """Return the commonest width, or the header's if the rows end with a spare delimiter."""
    width = Counter(len(cells) for _, cells in lines).most_common(1)[0][0]
    is_padded = all(len(cells) == width and not cells[-1] for _, cells in lines[1:])
    return len(lines[0][1]) if is_padded and len(lines[0][1]) == width - 1 else width


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not _SPREADSHEET_ERROR.fullmatch(cells[0])


def _is_title(cells: list[str]) -> bool:
    return sum(map(bool, cells)) == 1 and not any(map(_is_number, cells))


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", ".", 1))
    except ValueError:
        return False
    return "_" not in cell


def _column(name: str, cells: Sequence[str], lines: Sequence[int]) -> Any:
    if "_" not in "".join(cells):
        for kind in (int, float):
            with suppress(ValueError, OverflowError):
                return np.array(list(map(kind, cells)), np.int64 if kind is int else float)
    values = list(map(_cell, cells))
    texts = [at for at, value in enumerate(values) if isinstance(value, str)]
    if not texts:
        commas = [cell for cell in cells if _DECIMAL_COMMA.fullmatch(cell)]
        if commas and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
            raise CellError(
                f"{name} has {commas[0]!r} in line {lines[cells.index(commas[0])]}, whose comma "
                "may mark decimals or thousands"
            )
        return values
    is_numeric = all(_NUMERIC.fullmatch(cells[at]) for at in texts)
    if is_numeric or 2 * len(texts) < sum(value is not None for value in values):
        raise CellError(
            f"{name} has {cells[texts[0]][:40]!r} in line {lines[texts[0]]}, which is not a number"
        )
    return list(cells)


def _cell(cell: str) -> Any:
    word = cell.lower()
    if word in MISSING_NUMBERS or word in _FLAGS:
        return _FLAGS.get(word)
    if _is_number(cell):
        return float(cell.replace(",", "."))
    if (cell[0], cell[-1]) == ("[", "]") or (cell[0], cell[-1], "," in cell) == ("(", ")", True):
        # A list, as Python, JSON or NumPy prints one.
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with suppress(ValueError):
            numbers = re.sub(r"np\.\w+\(|[(),]", " ", cell[1:-1])
            return list(map(float, numbers.split()))
    return cell


def close_json(text: str) -> str | None:
    """Return JSON that was cut short, closed after the last whole row of its open list."""
    closers: list[str] = []
    ends: dict[int, int] = {}
    for token in _JSON_TOKEN.finditer(text):
        if token[0] in "[{":
            closers.append("]" if token[0] == "[" else "}")
            ends.pop(len(closers), None)
        elif token[0] in "]}" and closers:
            closers.pop()
            ends[len(closers)] = token.end()
    depth = closers.index("]") + 1 if "]" in closers else len(closers)
    if not closers or depth not in ends:
        return None
    return text[: ends[depth]] + "".join(reversed(closers[:depth]))
