"""Setting and replacing instructions."""

from __future__ import annotations

import hashlib
import operator
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np

from demoreel.contract.outputs import UniqueNames
from demoreel.edit.mapped import recorded, source_numbers
from demoreel.edit.selection import (
    SAY_BY_SOURCE,
    checked_numbers,
    instructions_of,
    is_narrowed,
    refuse_ambiguous,
    texts_of,
)
from demoreel.edit.task_file import instruction_in, read_tasks
from demoreel.model.column import Array, ArrayColumn, Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import Place, UsageError
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.label_columns import LANGUAGE_COLUMNS
from demoreel.model.notes import Note, without_topic
from demoreel.model.schema import Schema
from demoreel.model.views import ConstantColumn
from demoreel.model.wording import number_ranges
from demoreel.model.wrapping import WrappedSource
from demoreel.storage.user_files import UserPath

_LANGUAGE = re.compile("instruction|lang|task|prompt|description|text|goal", re.IGNORECASE)
_NEW_FIELD = "language_instruction"
# GR00T trains on `annotation.human.action.task_description` rather than on the task.
_GROOT_COPY = "task_description"


def set_task(dataset: Dataset, task: str) -> Dataset:
    """Give every step of every episode this instruction."""
    if not task.strip():
        raise UsageError('--task needs an instruction, such as --task "fold the towel".')
    return recorded(_with_tasks(dataset, task, {}), {"edit": "set_task", "task": task})


def set_tasks(
    dataset: Dataset, tasks: Mapping[int | str, str] | UserPath, *, by_source: bool = False
) -> Dataset:
    """Set instructions by source number, `{3: "open"}`, or replace texts, `{"opne": "open"}`.

    `tasks` may be the path of a CSV or JSON file. What it does not list stays as it is. Where
    a mapping's numbers could be meant as positions, they are refused unless `by_source` is set.
    """
    edit: dict[str, object] = {"edit": "set_tasks"}
    named_by = ""
    if not isinstance(tasks, Mapping):
        edit["file"], named_by = PurePath(tasks).name, f", which {tasks} lists"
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
    edit |= {"entries": len(listed), "sha256": digest}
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
    return replace(
        dataset.with_written(fields),
        source=source,
        schema=Schema({**schema, **fields}.values(), schema.vectors),
        notes=notes,
    )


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
