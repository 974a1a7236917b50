"""Setting and replacing instructions."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath

import numpy as np

from demoreel.contract.outputs import UniqueNames
from demoreel.edit.mapped import WrappedSource, recorded, source_numbers
from demoreel.edit.selection import checked_numbers
from demoreel.edit.task_file import read_tasks
from demoreel.edit.user_files import UserPath
from demoreel.model.column import Array, ArrayColumn, Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import Place, UsageError
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.notes import Note, without_topic
from demoreel.model.schema import Schema
from demoreel.model.views import ConstantColumn
from demoreel.model.wording import number_ranges

_NEW_FIELD = "language_instruction"


def set_task(dataset: Dataset, task: str) -> Dataset:
    """Give every step of every episode this instruction."""
    if not task.strip():
        raise UsageError('--task needs an instruction, such as --task "fold the towel".')
    return recorded(_with_tasks(dataset, task, {}), {"edit": "set_task", "task": task})


def set_tasks(dataset: Dataset, tasks: Mapping[int | str, str] | UserPath) -> Dataset:
    """Set instructions by source number, `{3: "open"}`, or replace texts, `{"opne": "open"}`.

    `tasks` may be the path of a CSV or JSON file. What it does not list stays as it is.
    """
    edit: dict[str, object] = {"edit": "set_tasks"}
    named_by = ""
    if not isinstance(tasks, Mapping):
        edit["file"], named_by = PurePath(tasks).name, f", which {tasks} lists"
        tasks = read_tasks(tasks)
    listed = {k if isinstance(k, str) else operator.index(k): str(v) for k, v in tasks.items()}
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
    digest = hashlib.sha256(ascii(sorted(map(repr, listed.items()))).encode()).hexdigest()
    edit |= {"entries": len(listed), "sha256": digest}
    return recorded(_with_tasks(dataset, None, listed), edit, notes)


def _with_tasks(dataset: Dataset, every: str | None, listed: Mapping[int | str, str]) -> Dataset:
    schema = dataset.schema
    name = UniqueNames(schema).claim(_NEW_FIELD)
    field = next(iter(schema.with_role(Role.INSTRUCTION)), Field(name, TEXT, (), Role.INSTRUCTION))
    field = replace(field, optional=False)
    notes = without_topic(dataset.notes, "task")
    if stale := [other.name for other in language_fields(schema) if other.name != field.name]:
        text = f"{', '.join(stale)} still goes with the old instructions; --drop leaves it out"
        notes = tuple(dict.fromkeys([*notes, Note("warning", text)]))
    return replace(
        dataset,
        source=_TaskSource(dataset.source, field, every, listed),
        schema=Schema({**schema, field.name: field}.values(), schema.vectors),
        notes=notes,
    )


def language_fields(schema: Schema) -> list[Field]:
    """The instruction, other wordings of it, and embeddings of them."""
    return [
        field
        for field in schema.values()
        if field.role is Role.INSTRUCTION
        or any(word in field.name.lower() for word in ("instruction", "language"))
    ]


def change_texts(change: Callable[[str], str], texts: Array) -> Array:
    """`change` is called once for each distinct text."""
    changed = {text: change(text) for text in set(texts.flat)}
    return np.array([changed[text] for text in texts.flat], TEXT).reshape(texts.shape)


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
            final=partial(self._final, episode, task),
        )

    def _column(self, episode: Episode, task: str | None) -> Column:
        name = self.field.name
        if task is not None or name not in episode:
            place = Place(episode=episode.origin.episode, field=name)
            return ConstantColumn(self.field, task or "", episode.length, place)
        texts = change_texts(self._replaced, np.asarray(episode[name]))
        return ArrayColumn(self.field, texts, episode[name].place)

    def _final(self, episode: Episode, task: str | None) -> dict[str, object]:
        final = dict(episode.final)
        if isinstance(old := final.get(self.field.name), str):
            final[self.field.name] = self._replaced(old) if task is None else task
        return final

    def _replaced(self, text: str) -> str:
        return self.listed.get(text, self.listed.get(text.strip(), text))
