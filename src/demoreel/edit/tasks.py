"""Set and replace instructions, from a mapping or from a CSV or JSON file."""

from __future__ import annotations

import hashlib
import math
import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np

from demoreel.contract.outputs import UniqueNames
from demoreel.edit.mapped import edit_record, recorded, source_numbers
from demoreel.edit.selection import (
    SAY_BY_SOURCE,
    checked_numbers,
    instructions_of,
    is_narrowed,
    parse_numbers,
    refuse_ambiguous,
    texts_of,
)
from demoreel.model.column import Array, ArrayColumn, Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import Place, UsageError
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.label_columns import LANGUAGE_COLUMNS
from demoreel.model.notes import Note, without_topic
from demoreel.model.schema import Schema
from demoreel.model.views import ConstantColumn
from demoreel.model.wording import counted, number_ranges
from demoreel.model.wrapping import WrappedSource
from demoreel.storage.user_files import (
    SEPARATORS,
    UserPath,
    heading_name,
    parse_json,
    parse_table,
    read_text,
)

_LANGUAGE = re.compile("instruction|lang|task|prompt|description|text|goal", re.IGNORECASE)
_NEW_FIELD = "language_instruction"
# GR00T trains on `annotation.human.action.task_description` rather than on the task.
_GROOT_COPY = "task_description"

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
# `3`, `3.0` from a spreadsheet, `episode_3.hdf5`, `demo_3`.
_NUMBER = re.compile(r"(?:(?:episode|demo|ep)[_ -]?)?([0-9]{1,18})(?:[.,]0{1,2}|\.hdf5)?", re.I)
_RANGES = re.compile(r"[0-9]+\s*-\s*[0-9]+(\s*,\s*[0-9]+(\s*-\s*[0-9]+)?)*")
_NUMBERED_ROW = re.compile(rf' *"?(?:{_RANGES.pattern}|{_NUMBER.pattern})"? *[{SEPARATORS}]', re.I)
# A spreadsheet's `#N/A` is no comment: it stands where an episode should.
is_comment = re.compile(r"#+(\s|$)").match
_LAYOUT = "Give the columns episode and task, or old and new."

Entry = tuple[str, Any, Any, bool]
"""An entry has its place in the file, its key, its text, and whether the key is an episode."""


def set_task(dataset: Dataset, task: str) -> Dataset:
    """Give every step of every episode one instruction.

    Args:
        dataset: The dataset to edit.
        task: The instruction.

    Returns:
        The dataset with that instruction, also in the attributes that repeated the old one.

    Raises:
        UsageError: If the instruction is blank.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert edit.set_task(data, "reach")[0]["language_instruction"][0] == "reach"
        ```
    """
    if not task.strip():
        raise UsageError('--task needs an instruction, such as --task "fold the towel".')
    summary = f"Set every instruction to {task!r}"
    return recorded(_with_tasks(dataset, task, {}), edit_record("set_task", summary, task=task))


def set_tasks(
    dataset: Dataset, tasks: Mapping[int | str, str] | UserPath, *, by_source: bool = False
) -> Dataset:
    """Set the instructions of some episodes, or replace some texts.

    Args:
        dataset: The dataset to edit.
        tasks: Instructions by source number, `{3: "open"}`, new texts by old ones, `{"opne":
            "open"}`, or the path of a CSV or JSON file that lists them.
        by_source: Accept a mapping's numbers even where they could be meant as positions.

    Returns:
        The dataset with the new instructions. What is not listed stays as it is.

    Raises:
        UsageError: If the file cannot be read, an episode does not exist, or none of the texts is
            found.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        data = edit.set_tasks(data, {"reach the red block": "touch red", 1: "touch green"})
        assert data[0]["language_instruction"][0] == "touch red"
        ```
    """
    origin: dict[str, str] = {}
    named_by = ""
    if not isinstance(tasks, Mapping):
        origin["file"], named_by = PurePath(tasks).name, f", which {tasks} lists"
        tasks = read_tasks(tasks)
    elif not by_source:
        numbered = (operator.index(key) for key in tasks if not isinstance(key, str))
        refuse_ambiguous(dataset, numbered, SAY_BY_SOURCE)
    listed = {
        key if isinstance(key, str) else operator.index(key): task
        for key, value in tasks.items()
        if (task := instruction_in(value, f"tasks[{key!r}]"))
    }
    if not listed:
        raise UsageError('set_tasks needs at least one instruction, as in {3: "open"}.')
    numbers = checked_numbers(dataset, (k for k in listed if isinstance(k, int)), named_by)
    notes = []
    if not dataset.schema.with_role(Role.INSTRUCTION):
        if len(numbers) < len(listed):
            raise UsageError(
                f"{dataset.path} has no instructions to replace. List episodes by their numbers."
            )
        if unlisted := set(source_numbers(dataset)) - numbers:
            text = (
                f"the instruction of episodes {number_ranges(unlisted, 8)} is not listed, so empty"
            )
            notes.append(Note("warning", text))
    elif not is_narrowed(dataset) and (unused := _unused_texts(dataset, listed)):
        text = f"no episode has the instruction {unused[0]!r}"
        if len(unused) == len(listed):
            raise UsageError(f"In {dataset.path}, {text}. Give whole texts, or episode numbers.")
        more = f", nor {len(unused) - 1:,} others that are listed" if unused[1:] else ""
        notes.append(Note("warning", text + more))
    digest = hashlib.sha256(ascii(sorted(map(repr, listed.items()))).encode()).hexdigest()
    done = [f"set those of episodes {number_ranges(numbers, 8)}"] if numbers else []
    if texts := len(listed) - len(numbers):
        done.append(f"replaced {counted(texts, 'text')}")
    summary = f"Changed the instructions: {' and '.join(done)}"
    edit = edit_record("set_tasks", summary, **origin, entries=len(listed), sha256=digest)
    return recorded(_with_tasks(dataset, None, listed), edit, notes)


def _unused_texts(dataset: Dataset, listed: Mapping[int | str, str]) -> list[str]:
    """Return the texts to replace that no episode has, reading no further than needed."""
    unseen = {key for key in listed if isinstance(key, str)}
    for position in range(len(dataset)):
        if not unseen:
            break
        texts = instructions_of(dataset, position) or set()
        unseen -= texts | {text.strip() for text in texts}
    return sorted(unseen)


def _with_tasks(dataset: Dataset, every: str | None, listed: Mapping[int | str, str]) -> Dataset:
    schema = dataset.schema
    name = UniqueNames(schema).claim(_NEW_FIELD)
    field = next(iter(schema.with_role(Role.INSTRUCTION)), Field(name, TEXT, (), Role.INSTRUCTION))
    copies = [f for f in schema.values() if _GROOT_COPY in f.name and f.is_text and not f.varies]
    fields = {each.name: replace(each, optional=False) for each in (field, *copies)}
    source = dataset.source
    for each in fields.values():
        source = _TaskSource(source, each, every, listed)
    notes = without_topic(dataset.notes, "task")
    if stale := [other.name for other in language_fields(schema) if other.name not in fields]:
        text = f"{', '.join(stale)} still goes with the old instructions; --drop leaves it out"
        notes = tuple(dict.fromkeys([*notes, Note("warning", text)]))
    schema = schema.with_fields(fields.values())
    return replace(dataset.with_written(fields), source=source, schema=schema, notes=notes)


def language_fields(schema: Schema) -> list[Field]:
    """Return the instruction, other wordings of it, and embeddings of them."""
    return [
        field
        for field in schema.values()
        if field.role is Role.INSTRUCTION
        or (
            any(word in field.name.lower() for word in ("instruction", "language", _GROOT_COPY))
            and not field.name.endswith(LANGUAGE_COLUMNS)
        )
    ]


@dataclass(frozen=True)
class _TaskSource(WrappedSource):
    field: Field
    every: str | None
    listed: Mapping[int | str, str]

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        task = self.listed.get(self.source_number(number), self.every)
        opener = partial(self._column, episode, task)
        return episode.changed(
            columns=episode.openers | {self.field.name: opener},
            attrs=partial(self._attrs, episode, task),
            final=lambda: {**episode.final, **self._own(episode.final, task)},
        )

    def _column(self, episode: Episode, task: str | None) -> Column:
        name = self.field.name
        if task is not None or name not in episode:
            place = Place(episode=episode.origin.episode, field=name)
            return ConstantColumn(self.field, task or "", episode.length, place)
        texts = change_texts(self._replaced, np.asarray(episode[name]))
        return ArrayColumn(self.field, texts, episode[name].place)

    def _attrs(self, episode: Episode, task: str | None) -> Mapping[str, object]:
        old = partial(texts_of, episode, [self.field.name])
        change = self._replaced if task is None else lambda _: task
        return restated(episode.attrs, old, change) | self._own(episode.attrs, task)

    def _own(self, values: Mapping[str, object], task: str | None) -> dict[str, str]:
        """Return the new value of what goes by the field's own name, whatever it held."""
        if not isinstance(old := values.get(self.field.name), str):
            return {}
        return {self.field.name: self._replaced(old) if task is None else task}

    def _replaced(self, text: str) -> str:
        return self.listed.get(text, self.listed.get(text.strip(), text))


def change_texts(change: Callable[[str], str], texts: Array) -> Array:
    """Return the changed texts, calling `change` once for each distinct one."""
    changed = {text: change(text) for text in set(texts.flat)}
    return np.array([changed[text] for text in texts.flat], TEXT).reshape(texts.shape)


def restated(
    attrs: Mapping[str, Any], old: Callable[[], Collection[str]], change: Callable[[str], str]
) -> dict[str, Any]:
    """Change the attributes that repeat an `old` instruction, and other wordings listed with it."""
    named = filter(_LANGUAGE.search, attrs)
    texts = {name: found for name in named if (found := _texts(attrs[name])) is not None}
    said = set(old()) - {""} if texts else set()
    changed = dict(attrs)
    for name, found in texts.items():
        # LIBERO keeps its task file's quotes.
        if any(text.strip('"') in said or text in said for text in found.flat):
            new = change_texts(change, found)
            changed[name] = new if isinstance(attrs[name], np.ndarray) else new.tolist()
    return changed


def _texts(value: Any) -> Array | None:
    if isinstance(value, np.ndarray) and value.dtype == TEXT:
        items = list(value.flat)
    else:
        items = value if isinstance(value, list) else [value]
    return np.array(value, TEXT) if items and all(isinstance(i, str) for i in items) else None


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
    """Return a cell's text, which is empty for a blank cell or for pandas' NaN."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, str):
        raise UsageError(f"{where}: {value!r} is not an instruction. Give one text.")
    # Text pasted from a page has spaces that look the same and would make another task.
    return value.replace("\N{NO-BREAK SPACE}", " ").rstrip("\0").strip()


def _keys(where: str, key: Any, numbered: bool) -> Iterable[int | str]:
    """Return the episodes that a cell names or, unless it must be `numbered`, its text."""
    text = str(key).strip()
    if match := _NUMBER.fullmatch(text):
        return [int(match[1])]
    if _RANGES.fullmatch(text):
        return parse_numbers(text, where)
    if numbered:
        raise UsageError(f"{where}: {text!r} is not an episode, such as 3 or 0-9. {_LAYOUT}")
    return [text]


def _columns(headings: Iterable[Any]) -> tuple[int, int, bool] | None:
    """Return the columns of the key and of the text, and whether the key is an episode."""
    names = list(map(heading_name, headings))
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
    first_row, has_heading = _first_row(text, path)
    rows = parse_table(text, first_row, path)
    # Without a heading every row counts, so that a bad first one cannot pass for a title.
    heading = next((c for _, c in rows if _columns(c)), []) if has_heading else ["episode", "task"]
    if (columns := _columns(heading)) is None:
        raise UsageError(f"{path} has a heading with several kinds of separator. Use one.")
    key, task, numbered = columns
    for line, cells in rows:
        if is_comment(cells[0]) or _columns(cells) == columns:
            continue
        if any(cells[len(heading) :]):
            raise UsageError(
                f"{path}, line {line} has more than {len(heading)} cells. Put quotes around an "
                "instruction that holds the separator."
            )
        cells += [""] * len(heading)
        yield f"{path}, line {line}", cells[key], cells[task], numbered


def _first_row(text: str, path: UserPath) -> tuple[str, bool]:
    """Return the heading and True, or else the first episode number with its separator."""
    for line in text.splitlines():
        if _columns(re.split(f"[{SEPARATORS}]", line)):
            return line, True
        if match := _NUMBERED_ROW.match(line):
            return match[0], False
    raise UsageError(f"{path} has no heading that demoreel knows. {_LAYOUT}")
