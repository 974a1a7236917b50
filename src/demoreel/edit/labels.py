"""Set labels, and keep them true when fields are renamed or dropped."""

from __future__ import annotations

import json
import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.edit.mapped import (
    StampedSource,
    edit_record,
    known_lengths,
    map_episodes,
    recorded,
    source_numbers,
)
from demoreel.edit.selection import SAY_BY_SOURCE, checked_numbers, refuse_ambiguous
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.label_columns import (
    EPISODE_LABELS,
    EVENTS,
    PERSISTENT,
    attr_of,
    has_subtask_attrs,
    language_fields,
    language_spans,
)
from demoreel.model.labels import SUBTASK, Event, Labels, Score, Span
from demoreel.model.wording import counted, number_ranges

_EXAMPLE = '{3: {"success": True, "tags": ["slow"], "subtasks": [(0, 60, "reach")]}}'


def set_labels(
    dataset: Dataset, labels: Mapping[int, Mapping[str, Any] | Labels], *, by_source: bool = False
) -> Dataset:
    """Label episodes, by their source numbers.

    Args:
        dataset: The dataset to label. Steps count from the start of its episodes as they are now.
        labels: For each episode, a `Labels` that replaces all of its labels, or a mapping that
            changes only those it names: `success`, `tags`, `note`, `subtasks` as half-open `(start,
            stop, text)`, `events` as `(step, text)`, and `scores` as a value for each step, by
            name. Any other name takes a JSON value. None removes a label.
        by_source: Accept the numbers even where they could be meant as positions, after an edit.

    Returns:
        The dataset with the labels.

    Raises:
        UsageError: If an episode or a step does not exist, or two subtasks overlap.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        data = edit.set_labels(data, {3: {"success": True, "subtasks": [(0, 20, "reach")]}})
        assert data[3].labels.success
        ```
    """
    changes = {}
    for number, given in labels.items():
        try:
            changes[int(number)] = _change(given)
        except (AttributeError, TypeError, ValueError) as error:
            raise UsageError(
                f"The labels of episode {number} cannot be read ({error}). They look like "
                f"{_EXAMPLE}."
            ) from error
    if not by_source:
        refuse_ambiguous(dataset, changes, SAY_BY_SOURCE)
    checked_numbers(dataset, changes)
    sources = dict(zip(dataset.numbers, source_numbers(dataset), strict=True))
    chosen = {number: changes[source] for number, source in sources.items() if source in changes}
    if len(chosen) > len({sources[number] for number in chosen}) and any(
        change.labels.spans or change.labels.events or change.labels.scores
        for change in chosen.values()
    ):
        raise UsageError("Steps cannot be labelled once episodes are cut or mirrored. Label first.")
    for number, length in zip(chosen, known_lengths(dataset, list(chosen)), strict=True):
        if length is not None and (problem := _misfit(chosen[number].labels, length, dataset)):
            raise UsageError(f"Episode {sources[number]} of {dataset.path} {problem}.")
    stamp = repr(sorted(changes.items()))
    labelled = replace(dataset, source=_LabelledSource(dataset.source, stamp, chosen))
    summary = f"Labelled {counted(len(changes), 'episode')}: {number_ranges(changes, 8)}"
    return recorded(labelled, edit_record("set_labels", summary, episodes=number_ranges(changes)))


@dataclass(frozen=True)
class _Change:
    labels: Labels
    names: tuple[str, ...] | None = None
    """These labels are replaced. None replaces all of them."""
    scores: tuple[str, ...] = ()

    def applied(self, old: Labels) -> Labels:
        if self.names is None:
            return self.labels
        new, names = self.labels, self.names
        spans = (s for s in old.spans if s.kind != SUBTASK or "subtasks" not in names)
        return replace(
            old,
            **{n: getattr(new, n) for n in ("success", "tags", "note", "events") if n in names},
            spans=(*spans, *new.spans),
            values={k: v for k, v in old.values.items() if k not in names} | {**new.values},
            scores={k: v for k, v in old.scores.items() if k not in self.scores} | {**new.scores},
        )


def _change(given: Mapping[str, Any] | Labels) -> _Change:
    if isinstance(given, Labels):
        return _Change(given)
    values = {name: value for name, value in given.items() if value is not None}
    success, note, tags = (values.pop(name, None) for name in ("success", "note", "tags"))
    tags = [tags] if isinstance(tags, str) else list(tags or ())
    spans = [_record(Span, span, 2) for span in values.pop("subtasks", ())]
    events = [_record(Event, event, 1) for event in values.pop("events", ())]
    scores = values.pop("scores", {})
    texts = [*tags, note or "", *(span.text for span in spans), *(e.text for e in events)]
    if success not in (None, True, False) or not all(isinstance(text, str) for text in texts):
        raise ValueError("success is True or False, and tags, notes and subtasks are text")
    labels = Labels(
        None if success is None else bool(success),
        tuple(tags),
        note,
        json.loads(json.dumps(values, default=lambda value: value.tolist())),
        tuple(spans),
        tuple(events),
        {name: _score(name, score) for name, score in scores.items() if score is not None},
    )
    return _Change(labels, tuple(given), tuple(scores))


def _record(kind: Any, given: Any, steps: int) -> Any:
    """Make a span or an event of a tuple that starts with this many step numbers."""
    if isinstance(given, kind):
        return given
    if len(given) != steps + 1:
        raise ValueError(f"{given!r} does not have {steps + 1} parts")
    return kind(*map(operator.index, given[:steps]), given[steps])


def _score(name: str, given: Any) -> Score:
    if isinstance(given, Score):
        return given
    values = np.asarray(given, np.float64).reshape(len(given)).tolist()
    return Score({name: [None if np.isnan(value) else value for value in values]})


def _misfit(labels: Labels, length: int, dataset: Dataset) -> str | None:
    for span in labels.spans:
        if not 0 <= span.start < span.stop <= length:
            return f"has {length} steps, so {span.text!r} cannot span {span.start}:{span.stop}"
    for first, second in zip(labels.subtasks, labels.subtasks[1:], strict=False):
        if second.start < first.stop:
            return f"cannot have both {first.text!r} and {second.text!r} at step {second.start}"
    for event in labels.events:
        if not 0 <= event.step < length:
            return f"has {length} steps, so {event.text!r} cannot be at step {event.step}"
        if event.camera is not None and event.camera not in dataset.schema:
            return f"has no camera {event.camera}"
    for name, score in labels.scores.items():
        if any(len(values) != length for values in score.columns.values()):
            return f"has {length} steps, and the score {name} needs a value for each"
    return None


@dataclass(frozen=True)
class _LabelledSource(StampedSource):
    changes: Mapping[int, _Change]

    def episode(self, number: int) -> Episode:
        episode, change = self.inner.episode(number), self.changes.get(number)
        if change is None:
            return episode
        labelled = episode.changed(labels=lambda: change.applied(episode.labels))
        return labelled.changed(attrs=partial(_attrs_after, episode, labelled))


def _attrs_after(before: Episode, after: Episode) -> dict[str, Any]:
    old, new = ({*e.labels.to_json(), *e.labels.values} for e in (before, after))
    gone = (old - new) & {*EPISODE_LABELS, *before.labels.values}
    removed = {attr_of(name, before.attrs) for name in gone}
    values = {k: v for k, v in after.labels.values.items() if v != before.labels.values.get(k)}
    return {k: values.get(k, v) for k, v in before.attrs.items() if k not in removed}


def labels_follow_names(dataset: Dataset, moves: Mapping[str, str | None]) -> Dataset:
    """Carry the labels through a renaming of fields, in which None stands for a dropped one.

    Call it before the fields move. A dropped language column takes along the labels that only it
    holds.
    """
    fields = language_fields(dataset.schema)
    gone = tuple(column for column, name in fields.items() if moves.get(name, name) is None)
    return map_episodes(dataset, partial(_following, dict(moves), gone))


def _following(moves: Mapping[str, str | None], gone: tuple[str, ...], episode: Episode) -> Episode:
    def followed() -> Labels:
        labels = episode.labels
        if PERSISTENT in gone:
            kept = labels.subtasks if has_subtask_attrs(episode.attrs) else ()
            lost = [span for span in language_spans(labels.spans) if span not in kept]
            labels = replace(labels, spans=tuple(s for s in labels.spans if s not in lost))
        return replace(labels, events=()) if EVENTS in gone else labels.with_cameras(moves)

    return episode.changed(labels=followed)
