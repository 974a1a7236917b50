"""Read each step's task from the task table, or from wherever else a writer has put it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pyarrow as pa

from demoreel.formats.lerobot.names import TASK
from demoreel.formats.lerobot.reading.catalog import Catalog
from demoreel.formats.lerobot.reading.info import NONSTANDARD
from demoreel.formats.lerobot.reading.table import TableRows
from demoreel.model.column import Column, Values
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.notes import Note
from demoreel.model.views import ConstantColumn

TASK_FIELD = Field(TASK, TEXT, (), Role.INSTRUCTION)
LISTED_TASKS = "listed_tasks"
"""This attribute holds the tasks that an episode's metadata lists, where no step has them."""

_INFO_KEYS = ("task", "tasks", "task_description", "language_instruction", "single_task")
_SKIP_OR_DROP = "Leave the episode out with --skip-bad, or the tasks with --drop task."


class TaskColumn(Column):
    """This column reads task numbers as text. `fallback` has the text where the table has none."""

    def __init__(
        self,
        field: Field,
        numbers: Column,
        tasks: Callable[[], Mapping[int, str]],
        fallback: Callable[[], Column | None] = lambda: None,
    ) -> None:
        super().__init__(field, len(numbers), numbers.place)
        self._numbers = numbers
        self._tasks = tasks
        self._fallback = cache(fallback)

    def read_range(self, start: int, stop: int) -> Values:
        numbers, tasks = np.asarray(self._numbers.read_range(start, stop)).tolist(), self._tasks()
        texts = np.array([tasks.get(number, "") for number in numbers], TEXT)
        if not all(texts) and (other := self._fallback()) is not None:
            return np.where(texts == "", other.read_range(start, stop), texts)
        for step, number in enumerate(numbers, start):
            if number not in tasks:
                problem = f"the task table has no task {number}"
                problem = problem if tasks else f"no task table says what task {number} is"
                raise DamagedDataError(self.place.at(step), problem, _SKIP_OR_DROP, "unknown-task")
        return texts


def numbered_tasks(catalog: Catalog, rows: TableRows, field: Field, name: str) -> Column:
    numbers = rows.column(replace(field, dtype=np.dtype(np.int64)), name)
    fallback = partial(_unnumbered, catalog, rows, field) if field.name == TASK else lambda: None
    return TaskColumn(field, numbers, lambda: catalog.tasks, fallback)


def task_column(catalog: Catalog, rows: TableRows, field: Field) -> Column:
    if "task_index" in rows:
        return numbered_tasks(catalog, rows, field, "task_index")
    if (column := _unnumbered(catalog, rows, field)) is not None:
        return column
    place = rows.place.within(TASK)
    if listed := _listed(catalog, rows):
        problem = f"the metadata lists {len(listed)} tasks, and no task_index says when each holds"
        raise DamagedDataError(place, problem, _SKIP_OR_DROP, "unknown-task")
    return ConstantColumn(field, "", rows.length, place)


def find_tasks(catalog: Catalog, rows: TableRows | None) -> tuple[list[Field], list[Note]]:
    """Return the task field if the dataset has tasks, and a note if they are in an odd place."""
    if rows is None or ("task_index" in rows and catalog.task_file.is_file()):
        return [TASK_FIELD], []
    has_tasks = _has_texts(rows) or any(catalog.listed_tasks.values()) or _listed(catalog, rows)
    if not has_tasks:
        return [TASK_FIELD] * ("task_index" in rows), []
    lack = "there is no task table" if "task_index" in rows else "the rows have no task_index"
    place = "the column task" if _has_texts(rows) else "the metadata"
    notes = [Note("warning", f"{lack}, so the tasks are read from {place}", NONSTANDARD)]
    return [TASK_FIELD], notes if catalog.is_parquet else []


def unused_tasks(catalog: Catalog, rows: TableRows) -> list[str]:
    """Return the episode's listed tasks if the task numbers of its steps give none of them."""
    with suppress(DamagedDataError):
        used = {catalog.tasks.get(number, "").strip() for number in rows.task_numbers}
        listed = _own(catalog, rows)
        if any(used) and used.isdisjoint(text.strip() for text in listed):
            return listed
    return []


def task_notes(catalog: Catalog, rows: TableRows) -> Iterator[Note]:
    if unused_tasks(catalog, rows):
        text = "the episode table lists other tasks than the steps' task_index gives"
        yield Note("warning", f"{text}; those are kept as the attribute {LISTED_TASKS}")
    with suppress(DamagedDataError):
        is_lacking = catalog.tasks and not all(map(catalog.tasks.get, rows.task_numbers))
        if is_lacking and _unnumbered(catalog, rows, TASK_FIELD) is not None:
            text = "the task table lacks the episode's task, which is read from its metadata"
            yield Note("warning", text, "task-table")


def _has_texts(rows: TableRows) -> bool:
    if TASK not in rows or not rows.length:
        return False
    kind = rows.run.read(TASK, 0, 1).type
    return getattr(kind, "value_type", kind) in (pa.string(), pa.large_string())


def _own(catalog: Catalog, rows: TableRows) -> list[str]:
    cells = catalog.listed_tasks.get(rows.place.episode or 0, ())
    texts = (catalog.tasks.get(cell) if isinstance(cell, int) else cell for cell in cells)
    return list(dict.fromkeys(text for text in texts if text and isinstance(text, str)))


def _listed(catalog: Catalog, rows: TableRows) -> list[str]:
    """Return the episode's tasks or, if no step's number can be looked up, the dataset's."""
    if (own := _own(catalog, rows)) or ("task_index" in rows and catalog.tasks):
        return own
    cell = next(filter(None, map(catalog.info.content.get, _INFO_KEYS)), None)
    cells = catalog.tasks.values() or (cell if isinstance(cell, list) else [cell])
    return [text for text in cells if text and isinstance(text, str)]


def _unnumbered(catalog: Catalog, rows: TableRows, field: Field) -> Column | None:
    """Return the steps' tasks without the task table, if the files allow only one reading."""
    if _has_texts(rows):
        return rows.column(field)
    listed = _listed(catalog, rows)
    if len(listed) != 1 or len(rows.task_numbers) > 1:
        return None
    # The table knows this task by another number, so the steps and the metadata disagree.
    if "task_index" in rows and listed[0] in catalog.tasks.values():
        return None
    return ConstantColumn(field, listed[0], rows.length, rows.place.within(TASK))
