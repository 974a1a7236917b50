"""Labels from a table that has a row for each episode, or for each subtask."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from demoreel.edit.marks import Marks, apply_marks
from demoreel.edit.selection import parse_numbers
from demoreel.edit.tasks import instruction_in
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.storage.user_files import UserPath, read_text

_HEADINGS = {
    **dict.fromkeys(("episode", "episodes", "episode_index", "episode_id"), "episode"),
    "success": "success",
    "tag": "tags",
    "tags": "tags",
    "note": "note",
    "notes": "note",
    "subtask": "subtask",
    "start": "start",
    "stop": "stop",
    "end": "stop",
}
_VERDICTS = {
    **dict.fromkeys(("true", "yes", "y", "1", "1.0", "success"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0", "failure", "fail"), False),
}
_LAYOUT = (
    "Give the column episode, and some of success, tags, note, or subtask with start and stop."
)


def labels_from(dataset: Dataset, table: UserPath | pa.Table) -> Dataset:
    """Label episodes from a CSV or Parquet file, or from a pyarrow Table.

    The column `episode` has source numbers. `success`, `tags` and `note` label the episode, and
    `subtask`, `start` and `stop` give one span a row. An empty cell changes nothing, and other
    columns are ignored, so a saved episode table can be edited and given back.

    Raises:
        UsageError: If a cell cannot be read, or two rows disagree.
    """
    origin = "The table" if isinstance(table, pa.Table) else str(table)
    labels: dict[int, dict[str, Any]] = {}
    for line, row in _rows(table, origin):
        where = f"{origin}, row {line}"
        given = _labels(row, where)
        episodes = re.sub(r"[.,]0+$", "", str(row.get("episode", "")))
        for number in parse_numbers(episodes, where) if given else ():
            known = labels.setdefault(number, {})
            for name, value in given.items():
                if name == "subtasks":
                    known[name] = [*known.get(name, ()), *value]
                elif known.setdefault(name, value) != value:
                    raise UsageError(
                        f"{where}: episode {number} has another {name} above. Remove one."
                    )
    if not labels:
        raise UsageError(f"{origin} holds no label. {_LAYOUT}")
    return apply_marks(dataset, Marks.from_json(Marks(labels=labels).to_json(), origin))


def _rows(table: UserPath | pa.Table, origin: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each row's number as a spreadsheet shows it, and its known cells that are not empty."""
    if not isinstance(table, pa.Table) and Path(table).suffix.lower() == ".parquet":
        import pyarrow.parquet as pq

        try:
            table = pq.read_table(Path(table).expanduser())
        except (OSError, pa.ArrowException) as error:
            raise UsageError(f"{origin} cannot be read as Parquet. Check the path.") from error
    if isinstance(table, pa.Table):
        headings, rows = table.column_names, [list(row.values()) for row in table.to_pylist()]
    else:
        text = read_text(table).lstrip("\r\n")
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        try:
            lines = io.StringIO(text, newline=None)
            headings, *rows = [
                *csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            ] or [[]]
        except csv.Error as error:
            raise UsageError(f"{origin} is not valid CSV ({error}). Correct it.") from error
    names = [re.sub(r"\W+", "_", heading.strip().lower()) for heading in headings]
    known = {
        _HEADINGS[name]: index
        for name in reversed(_HEADINGS)
        if name in names
        for index in [names.index(name)]
    }
    if "episode" not in known:
        raise UsageError(f"{origin} has no heading episode in its first row. {_LAYOUT}")
    for line, row in enumerate(rows, 2):
        if any(row[len(headings) :]):
            raise UsageError(
                f"{origin}, row {line} has too many cells. Put quotes around its text."
            )
        cells = {name: _cell(row[index]) for name, index in known.items() if index < len(row)}
        yield line, {name: cell for name, cell in cells.items() if cell not in (None, "", [])}


def _cell(value: Any) -> Any:
    """Clean a text as an instruction is, and undo the apostrophe that guards a saved one."""
    if not isinstance(value, str):
        return value
    return re.sub(r"^'(?=[=+\-@])", "", instruction_in(value, ""))


def _labels(row: Mapping[str, Any], where: str) -> dict[str, Any]:
    labels: dict[str, Any] = {}
    if "success" in row:
        if (verdict := _VERDICTS.get(str(row["success"]).lower())) is None:
            raise UsageError(f"{where}: success cannot be {row['success']!r}. Give true or false.")
        labels["success"] = verdict
    if tags := row.get("tags"):
        listed = tags if isinstance(tags, list) else re.split("[,;]", str(tags))
        labels["tags"] = [tag.strip() for tag in map(str, listed) if tag.strip()]
    if "note" in row:
        labels["note"] = str(row["note"])
    if "subtask" in row:
        steps = [
            re.fullmatch(r"([0-9]{1,18})([.,]0+)?", str(row.get(k))) for k in ("start", "stop")
        ]
        if not (steps[0] and steps[1]):
            raise UsageError(f"{where}: a subtask needs a start and a stop, in whole steps.")
        labels["subtasks"] = [[int(steps[0][1]), int(steps[1][1]), str(row["subtask"])]]
    return labels
