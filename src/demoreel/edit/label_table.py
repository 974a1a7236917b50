"""Read labels from a table that has a row for each episode or subtask."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from demoreel.edit.marks import apply_marks
from demoreel.edit.marks_file import Marks
from demoreel.edit.selection import parse_numbers
from demoreel.edit.tasks import instruction_in, is_comment
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.storage.user_files import SEPARATORS, UserPath, heading_name, parse_table, read_text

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
    """Label episodes from a table.

    The column `episode` has source numbers. `success`, `tags` and `note` label the episode, and
    `subtask`, `start` and `stop` give one span a row. An empty cell changes nothing, and other
    columns are ignored, so a saved episode table can be filled in and given back.

    Args:
        dataset: The dataset to edit.
        table: The path of a CSV or Parquet file, or a pyarrow Table.

    Returns:
        The dataset with the labels.

    Raises:
        UsageError: If a cell cannot be read, or two rows disagree.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        with open("labels.csv", "w") as file:
            file.write("episode,success\\n0-3,true\\n4,false\\n")
        assert edit.labels_from(data, "labels.csv")[4].labels.success is False
        ```
    """
    origin = "The table" if isinstance(table, pa.Table) else str(table)
    labels: dict[int, dict[str, Any]] = {}
    for line, row in _rows(table, origin):
        where = f"{origin}, row {line}"
        given = _labels(row, where)
        episodes = re.sub(r"[.,]0+$", "", str(row.get("episode", "")))
        for number in parse_numbers(episodes, f"{where}: the episode column") if given else ():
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
    rows = _all_rows(table, origin)
    heading = next((cells for _, cells in rows if _is_heading(cells)), None)
    if heading is None:
        raise UsageError(f"{origin} has no heading that demoreel knows. {_LAYOUT}")
    names = list(map(heading_name, heading))
    known = {_HEADINGS[name]: names.index(name) for name in reversed(_HEADINGS) if name in names}
    for line, row in rows:
        if any(row[len(heading) :]):
            raise UsageError(
                f"{origin}, row {line} has too many cells. Put quotes around its text."
            )
        cells = {name: _cell(row[index]) for name, index in known.items() if index < len(row)}
        if row != heading and not is_comment(str(row[0])):
            yield line, {name: cell for name, cell in cells.items() if cell not in (None, "", [])}


def _all_rows(table: UserPath | pa.Table, origin: str) -> Iterator[tuple[int, list[Any]]]:
    if not isinstance(table, pa.Table) and Path(table).suffix.lower() == ".parquet":
        import pyarrow.parquet as pq

        try:
            table = pq.read_table(Path(table).expanduser())
        except (OSError, pa.ArrowException) as error:
            raise UsageError(f"{origin} cannot be read as Parquet. Check the path.") from error
    if isinstance(table, pa.Table):
        return enumerate([table.column_names, *([*row.values()] for row in table.to_pylist())], 1)
    text = read_text(table)
    headings = (row for row in text.splitlines() if _is_heading(re.split(f"[{SEPARATORS}]", row)))
    return parse_table(text, next(headings, ","), table)


def _is_heading(cells: Sequence[Any]) -> bool:
    known = {_HEADINGS.get(heading_name(cell)) for cell in cells} - {None}
    return "episode" in known and len(known) > 1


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
