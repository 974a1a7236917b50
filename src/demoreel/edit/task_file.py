"""Files that list instructions: CSV or JSON, by episode number or by the text to replace."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any, NamedTuple

from demoreel.edit.selection import parse_numbers
from demoreel.model.errors import UsageError
from demoreel.storage.user_files import UserPath, parse_json, read_text

Tasks = dict[int | str, str]

_EPISODE_HEADINGS = (
    *("episode_index", "episode", "episode_id", "episode_number", "episode_no", "episodes"),
    *("source_episode", "demo", "ep", "index", "id", "number"),
)
_TASK_HEADINGS = (
    *("new_task", "new_instruction", "new", "task", "tasks", "instruction"),
    *("language_instruction", "task_description", "prompt", "text", "description", "label"),
)
_OLD_HEADINGS = ("old_task", "old_instruction", "old")
_DELIMITERS = ",;\t|"
# `3`, `3.0` from a spreadsheet, `episode_3.hdf5`, `demo_3`.
_NUMBER = re.compile(r"(?:(?:episode|demo|ep)[_ -]?)?([0-9]{1,18})(?:[.,]0{1,2}|\.hdf5)?", re.I)
_RANGES = re.compile(r"[0-9]+\s*-\s*[0-9]+(\s*,\s*[0-9]+(\s*-\s*[0-9]+)?)*")
# Not a spreadsheet's `#N/A`, which stands where an episode should.
_COMMENT = re.compile(r"#+(\s|$)")
_LAYOUT = "Give the columns episode and task, or old and new."

Entry = tuple[str, Any, Any, bool]
"""Where it stands, its key, its text, and whether the key must be an episode."""


class _Table(NamedTuple):
    delimiter: str
    first_line: int
    width: int
    columns: tuple[int, int, bool]


def read_tasks(path: UserPath) -> Tasks:
    text = read_text(path)
    is_json = PurePath(path).suffix.lower() in (".json", ".jsonl") or text.lstrip()[:1] in "{["
    tasks: Tasks = {}
    entries = (_json_entries if is_json else _table_entries)(text, path) if text.strip() else ()
    for where, key, value, numbered in entries:
        if task := instruction_in(value, where):
            for each in _keys(where, key, numbered):
                if tasks.setdefault(each, task) != task:
                    raise UsageError(
                        f"{where}: {each!r} has another instruction above. Remove one."
                    )
    if not tasks:
        raise UsageError(f"{path} lists no instruction. {_LAYOUT}")
    return tasks


def instruction_in(value: Any, where: str) -> str:
    """Empty for a blank cell, which pandas gives as NaN."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, str):
        raise UsageError(f"{where}: {value!r} is not an instruction. Give one text.")
    # Text pasted from a page has spaces that look the same and would make another task.
    return value.replace("\N{NO-BREAK SPACE}", " ").rstrip("\0").strip()


def _keys(where: str, key: Any, numbered: bool) -> Iterable[int | str]:
    text = str(key).strip()
    if match := _NUMBER.fullmatch(text):
        return [int(match[1])]
    if _RANGES.fullmatch(text):
        return parse_numbers(text, where)
    if numbered:
        raise UsageError(f"{where}: {text!r} is not an episode, such as 3 or 0-9. {_LAYOUT}")
    return [text]


def _columns(headings: Iterable[Any]) -> tuple[int, int, bool] | None:
    """Those of the key and of the text, and whether the key is an episode."""
    names = [re.sub(r"[\W_]+", "_", str(heading).lower()).strip("_") for heading in headings]
    episode, old, task = (
        next((names.index(name) for name in known if name in names), None)
        for known in (_EPISODE_HEADINGS, _OLD_HEADINGS, _TASK_HEADINGS)
    )
    if task == 1 and names[0] == "" and len(names) == 2:
        episode = 0  # pandas gives its index no heading.
    key = old if episode is None else episode
    return None if key is None or task is None else (key, task, episode is not None)


def _json_entries(text: str, path: UserPath) -> Iterator[Entry]:
    lines = [line for line in text.split("\n") if line.strip()]
    if lines[1:] and all(re.fullmatch(r"\s*\{.*\}\s*", line) for line in lines):
        content = [parse_json(line, path) for line in lines]
    else:
        content = parse_json(text, path)
    if isinstance(content, dict) and content.keys() in ({"tasks"}, {"episodes"}):
        (content,) = content.values()
    if isinstance(content, dict) and _columns(content):
        content = [content]
    if isinstance(content, dict):
        yield from ((str(path), key, task, False) for key, task in content.items())
        return
    for index, item in enumerate(content if isinstance(content, list) else ()):
        where = f"{path}, item {index}"
        if not isinstance(item, dict):
            yield where, index, item, True
        elif columns := _columns(item):
            values = list(item.values())
            yield where, values[columns[0]], values[columns[1]], columns[2]
        else:
            raise UsageError(f"{where} has the keys {', '.join(item)}. {_LAYOUT}")


def _table_entries(text: str, path: UserPath) -> Iterator[Entry]:
    delimiter, first_line, width, (key, task, numbered) = _layout(text, path)
    for line, cells in _rows(text, delimiter, path):
        if (
            line < first_line
            or _COMMENT.match(cells[0])
            or _columns(cells) == (key, task, numbered)
        ):
            continue
        if any(cells[width:]):
            raise UsageError(
                f"{path}, line {line} has more than {width} cells. Put quotes around an "
                f"instruction that holds {delimiter!r}."
            )
        cells += [""] * width
        yield f"{path}, line {line}", cells[key], cells[task], numbered


def _layout(text: str, path: UserPath) -> _Table:
    """From a heading, or else from the first number with a text."""
    found = []
    for delimiter in _DELIMITERS:
        for line, cells in _rows(text, delimiter, path):
            if columns := _columns(cells):
                found.append((line, _Table(delimiter, line, len(cells), columns)))
                break
            numbered = _NUMBER.fullmatch(cells[0]) or _RANGES.fullmatch(cells[0])
            if numbered and cells[1:] and not _NUMBER.fullmatch(cells[1]):
                # From the top, so that a bad first row or an unknown heading is no title.
                found.append((line, _Table(delimiter, 0, 2, (0, 1, True))))
                break
    if not found:
        raise UsageError(f"{path} has no heading that demoreel knows. {_LAYOUT}")
    return min(found, key=lambda pair: pair[0])[1]


def _rows(text: str, delimiter: str, path: UserPath) -> Iterator[tuple[int, list[str]]]:
    """Those that hold anything, with their line numbers."""
    lines = io.StringIO(text, newline=None).readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 0
    try:
        for row in reader:
            # An open quote would swallow the rows below it.
            if (
                reader.line_num > start + 1
                and "".join(lines[start : reader.line_num]).count('"') % 2
            ):
                raise csv.Error("a quote is not closed")
            if any(cells := [cell.strip() for cell in row]):
                yield start + 1, cells
            start = reader.line_num
    except csv.Error as error:
        raise UsageError(f"{path}, line {start + 1}: {error}. Correct it.") from error
