"""Keep labels in the text fields and episode attributes where trainers look for them.

These are lerobot's two language columns, SARM's subtask columns and GR00T's `sub_tasks`. They keep
their names in any format. `read_labels` parses them, and `show_labels` brings them up to date.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.model.column import ArrayColumn, Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.labels import SUBTASK, Event, Labels, Span
from demoreel.model.schema import Schema
from demoreel.model.wording import reason_in
from demoreel.model.wrapping import WrappedSource

PERSISTENT, EVENTS = LANGUAGE_COLUMNS = ("language_persistent", "language_events")
SUB_TASKS = "sub_tasks"
SPARSE, OLD_SPARSE, DENSE = SARM_PREFIXES = ("sparse_subtask", "subtask", "dense_subtask")
PROPORTIONS = {
    SPARSE: "meta/temporal_proportions_sparse.json",
    DENSE: "meta/temporal_proportions_dense.json",
}
"""SARM keeps each subtask's mean share of an episode in these files."""
EPISODE_LABELS = ("success", "tags", "note")

# Each place, with the kind that its spans have where they are not simply the subtasks.
_SPAN_ATTRS = {SUB_TASKS: SUB_TASKS, SPARSE: SPARSE, OLD_SPARSE: SPARSE, DENSE: DENSE}
_ROW_DEFAULTS = {"role": "assistant", "camera": None, "tool_calls": None}
_MALFORMED = (AttributeError, LookupError, OverflowError, TypeError, ValueError)

Row = dict[str, Any]


def language_fields(schema: Schema) -> dict[str, str]:
    """Return the name of the field that holds each language column, where there is one."""
    found = {}
    for column in LANGUAGE_COLUMNS:
        fields = [schema[column]] if column in schema else schema.ending_in(column)
        if fields and fields[0].is_text and fields[0].shape == ():
            found[column] = fields[0].name
    return found


def with_labels(dataset: Dataset, fps: float | None = None) -> Dataset:
    """Return the dataset with the labels that its fields and attributes hold.

    `fps` replaces the dataset's rate. The labels then stay on their steps, and their times change.
    """
    cameras = {field.name: field.name for field in dataset.schema.with_role(Role.CAMERA)}
    placed = dataset.provenance.placements if dataset.provenance else ()
    cameras = {p.field: p.target for p in placed if p.target in cameras} | cameras
    source = _Read(dataset.source, language_fields(dataset.schema), dataset.fps or fps, cameras)
    read = replace(dataset, source=source, fps=fps or dataset.fps)
    return read if read.fps == source.fps else with_labels_shown(read)


def with_labels_shown(dataset: Dataset) -> Dataset:
    """Return the dataset with those fields and attributes agreeing with its labels again."""
    fields = language_fields(dataset.schema)
    return replace(dataset, source=_Shown(dataset.source, fields, dataset.fps))


@dataclass(frozen=True)
class _Shown(WrappedSource):
    fields: Mapping[str, str]
    fps: float | None

    def episode(self, number: int) -> Episode:
        return show_labels(self.inner.episode(number), self.fields, self.fps)


@dataclass(frozen=True)
class _Read(_Shown):
    cameras: Mapping[str, str]

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        return episode.changed(labels=partial(self._labels, episode))

    def _labels(self, episode: Episode) -> Labels:
        return with_camera_names(read_labels(episode, self.fields, self.fps), self.cameras)


def camera_name(name: str, cameras: Mapping[str, str]) -> str:
    """Look a camera up, by its last level if another format has spelled the rest differently."""

    def last_level(text: str) -> str:
        return re.sub("^.*[./]|_(image|rgb)$", "", text)

    alike = {new for old, new in cameras.items() if last_level(old) == last_level(name)}
    return cameras.get(name) or (alike.pop() if len(alike) == 1 else name)


def with_camera_names(labels: Labels, cameras: Mapping[str, str]) -> Labels:
    named = {event.camera for event in labels.events if event.camera}
    return labels.with_cameras({n: camera_name(n, cameras) for n in named}) if named else labels


def read_labels(episode: Episode, fields: Mapping[str, str], fps: float | None) -> Labels:
    """Parse the episode's fields and attributes, which outrank the labels that it has already.

    Known spans that would be stored just as they are found are kept, since they may say more.
    """
    labels, attrs, length = episode.labels, episode.attrs, episode.length
    has_subtasks = False
    if fps and fields.get(PERSISTENT) in episode:
        read, known = _read_rows(episode[fields[PERSISTENT]], fps)[1], language_spans(labels.spans)
        if read != _row_spans(persistent_rows(known, fps, length), fps, length):
            labels = replace(labels, spans=(*read, *(s for s in labels.spans if s not in known)))
        has_subtasks = bool(labels.subtasks)
    if fields.get(EVENTS) in episode:
        labels = replace(labels, events=_events(episode[fields[EVENTS]]))
    for place, own_kind in _SPAN_ATTRS.items():
        spans = _attr_spans(attrs, place)
        if spans is None or (place == OLD_SPARSE and f"{SPARSE}_names" in attrs):
            continue
        spans = list(Labels(spans=tuple(spans)).at_steps(range(length), length).spans)
        if _outline(spans) != _outline(spans_for(labels, place)):
            starts = [(span.start, span.text) for span in labels.subtasks]
            agrees = not has_subtasks or starts == [(span.start, span.text) for span in spans]
            kind = SUBTASK if agrees and place != DENSE else own_kind
            others = (span for span in labels.spans if span.kind not in (kind, own_kind))
            labels = replace(labels, spans=(*others, *(replace(s, kind=kind) for s in spans)))
        has_subtasks = bool(labels.subtasks)
    return replace(labels, **episode_labels(attrs))


def show_labels(episode: Episode, fields: Mapping[str, str], fps: float | None) -> Episode:
    """Rewrite the fields and attributes that no longer agree with the episode's labels."""
    columns = episode.openers
    for column, name in fields.items():
        if column == EVENTS or fps or name not in episode:
            columns[name] = partial(_language_column, episode, column, name, fps or 0)
    attrs = partial(_shown_attrs, episode, fps)
    return episode.changed(columns=columns, attrs=attrs, labels=partial(_with_new_texts, episode))


def _with_new_texts(episode: Episode) -> Labels:
    """Follow the attributes that repeat the instruction, and have changed with it."""
    labels = episode.labels
    texts = {k: v for k in labels.values if isinstance(v := episode.attrs.get(k), str | list)}
    return replace(labels, values={**labels.values, **texts}) if texts else labels


def _language_column(episode: Episode, column: str, name: str, fps: float) -> Column:
    labels, length, held = episode.labels, episode.length, episode.get(name)
    if column == EVENTS:
        is_current = held is not None and _events(held) == labels.events
        cells = event_rows(labels.events, length)
    else:
        rows = persistent_rows(labels.spans, fps, length) if fps else []
        is_current = held is not None and _read_rows(held, fps) == (
            len(rows),
            _row_spans(rows, fps, length),
        )
        cells = [rows]
    if held is not None and is_current:
        stored = {text: _as_stored(text, column) for text in set(held[:])}
        if all(old == new for old, new in stored.items()):
            return held
        texts = [stored[text] for text in held[:]]
    else:
        texts = list(map(_cell, cells)) * (1 if column == EVENTS else length)
    field = Field(name, TEXT, ()) if held is None else held.field
    return ArrayColumn(field, np.array(texts, TEXT), Place(None, episode.origin.episode, name))


def _as_stored(text: str, column: str) -> str:
    """Return JSON text that a user wrote as it will read once lerobot's structs hold it."""
    if (rows := json.loads(text or "[]")) is None:
        return text
    return _cell(
        [
            _row(
                row.get("content"),
                row.get("style"),
                row,
                None if column == EVENTS else float(row["timestamp"]),
            )
            for row in rows
        ]
    )


def _cell(rows: list[Row]) -> str:
    return json.dumps(rows, ensure_ascii=False)


def _shown_attrs(episode: Episode, fps: float | None) -> Mapping[str, Any]:
    attrs = dict(episode.attrs)
    if not attrs:
        return attrs
    labels = episode.labels
    for place in _SPAN_ATTRS:
        held, wanted = _attr_spans(attrs, place), spans_for(labels, place)
        if held is not None and (
            _outline(held) != _outline(wanted) or _mistimed(attrs, place, fps)
        ):
            attrs = {k: v for k, v in attrs.items() if k not in span_attrs(place, (), 1)}
            attrs |= span_attrs(place, wanted, fps)
    for name, held_value in episode_labels(attrs).items():
        if (value := getattr(labels, name)) not in (None, held_value):
            attrs[attr_of(name, attrs)] = list(value) if name == "tags" else value
    return attrs


def _mistimed(attrs: Mapping[str, Any], place: str, fps: float | None) -> bool:
    """Tell whether SARM's times were written for another rate."""
    ends = (attrs.get(f"{place}_end_{unit}", ()) for unit in ("times", "frames"))
    lags = (time * fps - step for time, step in zip(*ends, strict=False)) if fps else ()
    return not all(-0.01 < lag < 1 for lag in lags)


def attr_of(label: str, attrs: Mapping[str, Any]) -> str:
    """Return the attribute for an episode label. Published RLDS sets keep theirs in a group."""
    grouped = f"episode_metadata/{label}"
    return grouped if grouped in attrs and label not in attrs else label


def episode_labels(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the success, tags and note among the attributes, where they have the right type."""
    success, tags, note = (attrs.get(attr_of(name, attrs)) for name in EPISODE_LABELS)
    found: dict[str, Any] = {}
    if isinstance(success, int | np.bool_ | np.integer) and success in (0, 1):
        found["success"] = bool(success)
    if isinstance(tags, list | tuple) and all(isinstance(tag, str) for tag in tags):
        found["tags"] = tuple(tags)
    if isinstance(note, str):
        found["note"] = note
    return found


def label_attrs(attrs: Mapping[str, Any]) -> list[str]:
    """Return the names of the attributes that `read_labels` takes labels from."""
    names = [attr_of(name, attrs) for name in episode_labels(attrs)]
    for place in _SPAN_ATTRS:
        if _attr_spans(attrs, place) is not None:
            names += [name for name in span_attrs(place, (), 1) if name in attrs]
    return names


def has_subtask_attrs(attrs: Mapping[str, Any]) -> bool:
    return any(_attr_spans(attrs, place) for place in (SUB_TASKS, SPARSE, OLD_SPARSE))


def span_attrs(place: str, spans: Sequence[Span], fps: float | None) -> dict[str, Any]:
    """Return spans as GR00T's `sub_tasks`, or as SARM's columns with the prefix `place`."""
    if place == SUB_TASKS:
        return {
            place: [{"start": s.start, "end": s.stop, "text": s.text, **s.extra} for s in spans]
        }
    starts, stops = [span.start for span in spans], [span.stop for span in spans]
    columns = {"names": [span.text for span in spans], "start_frames": starts, "end_frames": stops}
    times = {"start_times": starts, "end_times": stops}
    seconds = {key: [step / fps for step in steps] for key, steps in times.items()} if fps else {}
    return {f"{place}_{key}": value for key, value in (columns | seconds).items()}


def _attr_spans(attrs: Mapping[str, Any], place: str) -> list[Span] | None:
    """Return None if the attributes are absent, or are something else under the same name."""
    if place not in attrs and f"{place}_names" not in attrs:
        return None
    try:
        if place == SUB_TASKS:
            rows = [dict(row) for row in attrs[place]]
            entries = [(row.pop("start"), row.pop("end"), row.pop("text"), row) for row in rows]
        else:
            columns = (attrs[f"{place}_{key}"] for key in ("start_frames", "end_frames", "names"))
            entries = [(a, b, text, {}) for a, b, text in zip(*columns, strict=True)]
        spans = [
            Span(int(start), int(stop), str(text), extra=extra)
            for start, stop, text, extra in entries
        ]
    except _MALFORMED:
        return None
    return sorted(spans, key=lambda span: span.start)


def spans_for(labels: Labels, place: str) -> Sequence[Span]:
    """Return the spans that belong in `sub_tasks`, or in SARM's columns with that prefix."""
    return labels.spans_of(_SPAN_ATTRS[place]) or (() if place == DENSE else labels.subtasks)


def _outline(spans: Iterable[Span]) -> list[tuple[int, int, str]]:
    return [(span.start, span.stop, span.text) for span in spans]


def language_spans(spans: Iterable[Span]) -> list[Span]:
    """Return the spans that belong in `language_persistent`."""
    return [span for span in spans if span.kind not in _SPAN_ATTRS.values()]


def persistent_rows(spans: Iterable[Span], fps: float, length: int) -> list[Row]:
    """Return lerobot's rows. Each holds until the next, so a gap starts with an empty one."""
    shown = language_spans(spans)
    starts = [(span.start, span.text, span) for span in shown]
    ends = {
        (span.stop, *_track(span)): (span.stop, "", span)
        for span in shown
        if span.stop < length
        and not any(o.start <= span.stop < o.stop and _track(o) == _track(span) for o in shown)
    }
    return [
        _row(text, span.kind, span.extra, step / fps)
        | ({} if step == span.start else {"tool_calls": None})
        for step, text, span in sorted([*starts, *ends.values()], key=lambda entry: entry[0])
    ]


def event_rows(events: Iterable[Event], length: int) -> list[list[Row]]:
    """Return lerobot's rows for each step."""
    rows: list[list[Row]] = [[] for _ in range(length)]
    for event in events:
        rows[event.step].append(
            _row(event.text, event.kind, {**event.extra, "camera": event.camera}, None)
        )
    return rows


def _row(
    text: str | None, kind: str | None, extra: Mapping[str, Any], seconds: float | None
) -> Row:
    role, camera, calls = (extra.get(key, default) for key, default in _ROW_DEFAULTS.items())
    row: Row = {
        "role": role,
        "content": None if calls and not text else text,
        "style": kind or None,
    }
    if seconds is not None:
        row["timestamp"] = float(np.float32(seconds))
    return row | {"camera": camera, "tool_calls": _as_texts(calls)}


def _as_texts(calls: list[Any] | None) -> list[str] | None:
    return calls and [call if isinstance(call, str) else json.dumps(call) for call in calls]


def _extra(row: Row, *keys: str) -> Row:
    row = row | {"tool_calls": _as_texts(row.get("tool_calls"))}
    return {key: row[key] for key in keys if row.get(key) not in (_ROW_DEFAULTS[key], None)}


def _track(span: Span) -> tuple[Any, ...]:
    return span.kind, span.extra.get("role"), span.extra.get("camera")


def _read_rows(column: Column, fps: float) -> tuple[int, list[Span]]:
    """Return the number of distinct rows in a `language_persistent` column, and their spans."""
    with _as_damage(column):
        cells = [json.loads(text or "null") or [] for text in dict.fromkeys(column[:])]
        rows = {json.dumps(row, sort_keys=True): row for cell in cells for row in cell}
        return len(rows), _row_spans(list(rows.values()), fps, len(column))


def _row_spans(rows: Sequence[Row], fps: float, length: int) -> list[Span]:
    """Give each step the rows that lerobot finds active there. It compares float32 times."""
    clock = (np.arange(length) / fps).astype(np.float32)
    timed = [
        (
            np.float32(float(row["timestamp"])),
            Span(
                0,
                0,
                row.get("content") or "",
                row.get("style") or "",
                extra=_extra(row, *_ROW_DEFAULTS),
            ),
        )
        for row in rows
    ]
    spans = []
    for time, span in timed:
        later = (other for other, rival in timed if other > time and _track(rival) == _track(span))
        start, stop = clock.searchsorted(np.array([time, min(later, default=np.inf)])).tolist()
        if start < stop and (span.text or span.extra.get("tool_calls")):
            spans.append(replace(span, start=start, stop=stop))
    return list(Labels(spans=tuple(spans)).spans)


def _events(column: Column) -> tuple[Event, ...]:
    with _as_damage(column):
        return tuple(
            Event(
                step,
                row.get("content") or "",
                row.get("style") or "",
                row.get("camera"),
                _extra(row, "role", "tool_calls"),
            )
            for step, text in enumerate(column[:])
            for row in json.loads(text or "null") or ()
        )


@contextmanager
def _as_damage(column: Column) -> Iterator[None]:
    try:
        yield
    except _MALFORMED as error:
        raise DamagedDataError(
            column.place,
            f"it does not hold LeRobot's language entries ({reason_in(error)})",
            f"Leave it out with --drop {column.field.name}.",
        ) from error
