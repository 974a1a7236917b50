"""Read labels as people write them, and undo the recorders' habits that a map cannot describe."""

from __future__ import annotations

import re
from bisect import bisect_left
from dataclasses import replace
from typing import Any

import numpy as np

from demoreel.contract.trees import Rows
from demoreel.formats.folders.folder_map import FolderMap, is_named
from demoreel.formats.folders.pairing import Pairing
from demoreel.formats.folders.signals import Contents, cut_rows
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.labels import Labels, Span
from demoreel.model.notes import Note

OUTCOMES = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "success", "successful", "succeeded"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "failure", "failed", "fail"), False),
}
_UNITREE_GOAL = "Pick up the red cup on the table."
_BRIDGE_SESSION = re.compile(r"\d{4}-\d\d-\d\d(?=_\d\d-\d\d-\d\d)")
_BRIDGE_CAMERA_FIXED = "2021-07-23"


def apply_conventions(contents: Contents, given: FolderMap) -> None:
    _place_indexed_rows(contents, given)
    if given.preset == "unitree" and contents.attrs.get("text/goal") == _UNITREE_GOAL:
        text = f"the instruction is the recorder's placeholder, {_UNITREE_GOAL!r}"
        contents.notes.append(Note("warning", f"{text} Give the real one with --task."))
    if given.preset == "bridge":
        _undo_camera_delay(contents, given)
        if "lang" in contents.attrs:
            # Later lines have other wordings, and the labeller's confidence.
            contents.attrs["lang"] = np.array(contents.attrs["lang"].splitlines(), object)


def _place_indexed_rows(contents: Contents, given: FolderMap) -> None:
    """Spread an array that only has rows for the steps that its `index` lists."""
    signals = contents.signals
    states = [len(signal) for name, signal in signals.items() if is_named(name, given.state)]
    for name, signal in signals.items() if states else ():
        key = given.settings_of(name).index
        index = signals.get(f"{name.rpartition('/')[0]}/{key}") or signals.get(key)
        if not key or index is None or index is signal or len(index) != len(signal):
            continue
        steps, values = np.ravel(np.asarray(index.values)), np.asarray(signal.values)
        if len(steps) >= states[0]:
            continue
        if steps.dtype.kind not in "iu" or steps.min() < 0 or steps.max() >= states[0]:
            problem = f"its {key} lists steps outside the episode's {states[0]:,}"
            raise DamagedDataError(Place(signal.file, field=name), problem)
        if is_named(name, [*given.state, *given.action]):
            raise DamagedDataError(
                Place(signal.file, field=name),
                f"it has values for only {len(steps):,} of the {states[0]:,} steps, those that its "
                f"{key} lists",
                "Add --skip-bad to leave the episode out. Or take it out of `action` or `state` in "
                "the map, which --write-map FILE writes, to keep it with NaN at the other steps.",
                "short-field",
            )
        spread = np.full((states[0], *values.shape[1:]), np.nan, np.result_type(values, "f4"))
        spread[steps] = values
        signals[name] = replace(signal, values=spread)
        contents.notes.append(Note("warning", f"{name} is NaN at the steps that its {key} lacks"))


def _undo_camera_delay(contents: Contents, given: FolderMap) -> None:
    """Drop the first observation and the last action of an early session, as its authors do."""
    actions = [signal for name, signal in contents.signals.items() if is_named(name, given.action)]
    dates = _BRIDGE_SESSION.findall(str(actions[0].file)) if actions else []
    if not dates or dates[-1] >= _BRIDGE_CAMERA_FIXED:
        return
    steps = len(actions[0])
    for name, signal in contents.signals.items():
        if isinstance(signal.values, Rows) and len(signal) in (steps, steps + 1):
            start = len(signal) - steps
            contents.signals[name] = replace(
                signal, values=cut_rows(signal.values, start, len(signal) - 1 + start), numbers=None
            )
    text = f"before {_BRIDGE_CAMERA_FIXED} the camera was a step late"
    contents.notes.append(
        Note("note", f"{text}, so the first observation and last action are left out")
    )


def value_of(contents: Contents, name: str) -> list[Any]:
    """Return an attribute or a column as a flat list, which is empty if there is neither."""
    signal = contents.signals.get(name)
    value: Any = signal.values if signal else contents.attrs.get(name, ())
    return list(np.ravel(value).tolist())


def labels_of(contents: Contents, pairing: Pairing, given: FolderMap) -> Labels:
    """Return the labels. A success column counts as true if it is so at any step."""
    values = next(filter(None, (value_of(contents, name) for name in given.success)), [])
    outcomes = {OUTCOMES.get(str(value).strip().lower()) for value in values}
    success = True if True in outcomes else False if False in outcomes else None
    parts = [value_of(contents, given.subtasks.get(key, "")) for key in ("start", "stop", "text")]
    # Spans count the frames of the first camera, or else the rows of the first table.
    counted = min(pairing.rows, key=lambda name: not contents.signals[name].is_camera)
    rows = list(pairing.rows[counted])
    spans = [
        Span(bisect_left(rows, start), bisect_left(rows, stop), str(text))
        for start, stop, text in zip(*parts, strict=False)
        if isinstance(start, int | float) and isinstance(stop, int | float)
    ]
    return Labels(success, spans=tuple(span for span in spans if span.start < span.stop))
