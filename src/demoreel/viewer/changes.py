"""Apply each of the page's requests to one episode's marks.

A request says what was meant, such as "keep from step 10", and never the resulting list. It is
applied to the latest marks, so two tabs add to each other's work.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from demoreel.edit.marks_file import Range
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.viewer.marking import EpisodeMarks, entries_of, marks_of
from demoreel.viewer.steps import in_source, shown, source_edge, source_step, uncut_episode

Request = Mapping[str, Any]
Subtask = list[Any]
"""A subtask holds its first step, the one after its last, and its text."""


@dataclass
class Target:
    """A target is the displayed episode, or one piece of its source. It is read lazily."""

    dataset: Dataset
    position: int
    source: int
    pieces: Sequence[Range] = ()
    """The previewed edits keep these ranges of the source, if they cut it."""

    @cached_property
    def episode(self) -> Episode:
        return self.dataset[self.position]

    @cached_property
    def piece(self) -> Range:
        first = self.episode.origin.first_step
        return max((piece for piece in self.pieces if piece[0] <= first), default=self.pieces[0])

    def is_dropped(self, marks: EpisodeMarks) -> bool:
        if marks.drop or not (marks.keep and len(self.pieces) > 1):
            return marks.drop
        return not any(_overlap(span, self.piece) for span in marks.keep)

    def kept(self, marks: EpisodeMarks) -> list[Range]:
        """Return the ranges to keep, in the steps on show. A whole piece needs none."""
        own = (span for span in marks.keep if not (self.pieces and span == self.piece))
        return sorted({span for span in (shown(self.episode, span) for span in own) if span})

    def subtasks(self, marks: EpisodeMarks) -> list[Subtask]:
        """Return the marked subtasks, or else the stored ones, in the source's steps."""
        if "subtasks" in marks.labels:
            return [list(span) for span in marks.labels["subtasks"] or ()]
        stored = uncut_episode(self.dataset, self.source).labels.subtasks
        return [[span.start, span.stop, span.text] for span in stored]

    def step(self, request: Request, name: str, past_end: bool = False) -> int:
        step: int = _given(request, name, int)
        if not 0 <= step < self.episode.length + past_end:
            raise UsageError(f"Step {step} is outside an episode of {self.episode.length} steps.")
        return step


def changed(marks: EpisodeMarks, target: Target, request: Request) -> EpisodeMarks:
    """Return an episode's marks after a request, whose `do` names one of `_CHANGES`."""
    change = _CHANGES.get(_given(request, "do", str))
    if change is None:
        raise UsageError(f"There is no change called {request['do']!r}.")
    return change(marks, target, request)


def _given(request: Request, name: str, *kinds: type) -> Any:
    if type(request.get(name)) not in kinds:
        raise UsageError(f"The request has no usable {name}.")
    return request.get(name)


def _overlap(first: Sequence[int], second: Sequence[int]) -> bool:
    return first[0] < second[1] and second[0] < first[1]


def _decided(marks: EpisodeMarks, kind: str, **changes: Any) -> EpisodeMarks:
    """Make a change that settles any proposal of its kind."""
    proposed = {other: why for other, why in marks.proposed.items() if other != kind}
    return replace(marks, proposed=proposed, reviewed=marks.reviewed or not proposed, **changes)


def _labelled(marks: EpisodeMarks, name: str, value: Any) -> EpisodeMarks:
    return _decided(marks, name, labels={**marks.labels, name: value})


def _accept(marks: EpisodeMarks, *_: object) -> EpisodeMarks:
    return replace(marks, proposed={}, reviewed=True)


def reject(marks: EpisodeMarks, *_: object) -> EpisodeMarks:
    if not marks.proposed:
        return _accept(marks)
    return entries_of(replace(marks_of({0: marks}).rejected(0), reviewed=[0]))[0]


def _unreview(marks: EpisodeMarks, *_: object) -> EpisodeMarks:
    return replace(marks, reviewed=False)


def _remove_lags(marks: EpisodeMarks, *_: object) -> EpisodeMarks:
    return _decided(marks, "lags", lags={})


def _drop(marks: EpisodeMarks, target: Target, request: Request) -> EpisodeMarks:
    dropped = _given(request, "value", bool)
    if len(target.pieces) < 2:
        return _decided(marks, "drop", drop=dropped)
    if dropped == target.is_dropped(marks):
        return _decided(marks, "drop")
    kept = () if marks.drop else marks.keep or target.pieces
    others = [span for span in kept if not _overlap(span, target.piece)]
    keep = tuple(sorted(others if dropped else [*others, target.piece]))
    return _decided(marks, "drop", drop=not keep, keep=keep or marks.keep)


def _keeping(marks: EpisodeMarks, target: Target, wanted: Sequence[Range]) -> EpisodeMarks:
    """Set the ranges on show. One that is still wanted, or that the edits hide, stays as saved."""
    episode = target.episode
    saved = {span: shown(episode, span) for span in marks.keep or target.pieces}
    staying = [span for span, visible in saved.items() if visible is None or visible in wanted]
    added = [in_source(episode, span) for span in wanted if span not in saved.values()]
    if target.pieces and not wanted:
        added = [target.piece]
    return _decided(marks, "keep", keep=tuple(sorted({*staying, *added})))


def _keep_from(marks: EpisodeMarks, target: Target, request: Request) -> EpisodeMarks:
    """Move the start of the range that holds or follows the step, or keep from it to the end."""
    start, ranges = target.step(request, "step"), target.kept(marks)
    moved = next((span for span in ranges if span[1] > start), None)
    others = [span for span in ranges if span != moved]
    return _keeping(marks, target, [*others, (start, moved[1] if moved else target.episode.length)])


def _keep_to(marks: EpisodeMarks, target: Target, request: Request) -> EpisodeMarks:
    """End the range that starts nearest before the step.

    `resume` is where a finished range started before the last "keep from" extended it. If the
    new range ends before that, the finished one is given back.
    """
    stop, ranges = target.step(request, "step") + 1, target.kept(marks)
    begun = next((span for span in reversed(ranges) if span[0] < stop), None)
    wanted = [*(span for span in ranges if span != begun), (begun[0] if begun else 0, stop)]
    resume = _given(request, "resume", int, type(None))
    if begun and resume is not None and stop <= resume < begun[1]:
        wanted.append((resume, begun[1]))
    return _keeping(marks, target, wanted)


def _remove_range(marks: EpisodeMarks, target: Target, request: Request) -> EpisodeMarks:
    start, ranges = target.step(request, "step"), target.kept(marks)
    left = [span for span in ranges if span[0] != start]
    return marks if left == ranges else _keeping(marks, target, left)


def _remove_ranges(marks: EpisodeMarks, target: Target, _: Request) -> EpisodeMarks:
    return _keeping(marks, target, []) if target.kept(marks) else marks


def _success(marks: EpisodeMarks, _: Target, request: Request) -> EpisodeMarks:
    return _labelled(marks, "success", _given(request, "value", bool, type(None)))


def _note(marks: EpisodeMarks, _: Target, request: Request) -> EpisodeMarks:
    return _labelled(marks, "note", _given(request, "text", str).strip() or None)


def _task(marks: EpisodeMarks, _: Target, request: Request) -> EpisodeMarks:
    if text := _given(request, "text", str).strip():
        return _labelled(marks, "task", text)
    return replace(marks, labels={k: v for k, v in marks.labels.items() if k != "task"})


def _tags(marks: EpisodeMarks, target: Target, request: Request) -> EpisodeMarks:
    added, removed = (list(map(str, _given(request, name, list))) for name in ("add", "remove"))
    tags = marks.labels.get("tags", target.episode.labels.tags)
    wanted = [tag for tag in dict.fromkeys([*(tags or ()), *added]) if tag not in removed]
    return _labelled(marks, "tags", wanted)


def _with_subtask(spans: Sequence[Subtask], new: Subtask) -> list[Subtask]:
    """Add a span, and take its steps from any that it overlaps."""
    before = ([start, min(stop, new[0]), text] for start, stop, text in spans)
    after = ([max(start, new[1]), stop, text] for start, stop, text in spans)
    return sorted(span for span in (*before, new, *after) if span[0] < span[1])


def _subtask_at(spans: Sequence[Subtask], target: Target, request: Request) -> Subtask:
    step = source_step(target.episode, target.step(request, "step"))
    for span in spans:
        if span[0] <= step < span[1]:
            return span
    raise UsageError(f"There is no subtask at step {request['step']}.")


def _subtask_text(request: Request) -> str:
    if text := _given(request, "text", str).strip():
        return str(text)
    raise UsageError("A subtask needs a text.")


def _end_subtask(marks: EpisodeMarks, target: Target, request: Request) -> EpisodeMarks:
    """Label the steps from the last boundary up to and including this one."""
    spans, episode = target.subtasks(marks), target.episode
    stop = source_edge(episode, target.step(request, "step") + 1)
    edges = [edge for span in spans for edge in span[:2] if edge < stop]
    start = max([source_step(episode, 0), *edges])
    return _labelled(marks, "subtasks", _with_subtask(spans, [start, stop, _subtask_text(request)]))


def _rename_subtask(marks: EpisodeMarks, target: Target, request: Request) -> EpisodeMarks:
    spans = target.subtasks(marks)
    _subtask_at(spans, target, request)[2] = _subtask_text(request)
    return _labelled(marks, "subtasks", spans)


def _remove_subtask(marks: EpisodeMarks, target: Target, request: Request) -> EpisodeMarks:
    spans = target.subtasks(marks)
    spans.remove(_subtask_at(spans, target, request))
    return _labelled(marks, "subtasks", spans)


def _move_subtask_end(marks: EpisodeMarks, target: Target, request: Request) -> EpisodeMarks:
    """Move a span's `start` or `stop`. A neighbour that touches it there follows."""
    spans = target.subtasks(marks)
    moved = _subtask_at(spans, target, request)
    end, name = (0, "start") if "start" in request else (1, "stop")
    edge = source_edge(target.episode, target.step(request, name, past_end=True))
    spans.remove(moved)
    for neighbour in spans:
        if neighbour[1 - end] == moved[end]:
            neighbour[1 - end] = edge
    moved[end] = edge
    if moved[0] >= moved[1]:
        raise UsageError("A subtask needs at least one step. Delete removes it.")
    return _labelled(marks, "subtasks", _with_subtask(spans, moved))


def _add_subtasks(marks: EpisodeMarks, target: Target, request: Request) -> EpisodeMarks:
    spans = target.subtasks(marks)
    for given in _given(request, "spans", list):
        given = given if isinstance(given, dict) else {}
        edges = (target.step(given, name, past_end=True) for name in ("start", "stop"))
        new: Subtask = [source_edge(target.episode, edge) for edge in edges]
        if new[0] < new[1]:
            spans = _with_subtask(spans, [*new, _subtask_text(given)])
    return _labelled(marks, "subtasks", spans)


_CHANGES: Mapping[str, Callable[[EpisodeMarks, Target, Request], EpisodeMarks]] = {
    "accept": _accept,
    "reject": reject,
    "unreview": _unreview,
    "drop": _drop,
    "keep from": _keep_from,
    "keep to": _keep_to,
    "remove range": _remove_range,
    "remove ranges": _remove_ranges,
    "remove lags": _remove_lags,
    "success": _success,
    "note": _note,
    "instruction": _task,
    "tags": _tags,
    "add subtask": _end_subtask,
    "add subtasks": _add_subtasks,
    "rename subtask": _rename_subtask,
    "remove subtask": _remove_subtask,
    "move subtask": _move_subtask_end,
}
