"""Hold what people and models have said of an episode: its outcome, subtasks, events and scores."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

SUBTASK = "subtask"


@dataclass(frozen=True)
class Span:
    """A span is a text that holds over a range of steps.

    Attributes:
        start: The first step.
        stop: The step after the last.
        text: What holds there.
        kind: What sort of text it is. By default it is a subtask.
        proposed: True if a program suggested it, and nobody has confirmed it.
        extra: Whatever else its source stores with it, as JSON values.

    Example:
        ```python
        import demoreel

        reach = demoreel.Span(0, 60, "reach")
        ```
    """

    start: int
    stop: int
    text: str
    kind: str = SUBTASK
    proposed: bool = False
    extra: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Event:
    """An event is a text that belongs to one step.

    Attributes:
        step: The step's number.
        text: What happens there.
        kind: What sort of text it is.
        camera: The camera whose image it is about, if any.
        extra: Whatever else its source stores with it, as JSON values.

    Example:
        ```python
        import demoreel

        warning = demoreel.Event(45, "mind the cup", camera="wrist")
        ```
    """

    step: int
    text: str
    kind: str = "interjection"
    camera: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Score:
    """A score has named columns, with a value for every step.

    Attributes:
        columns: The values, by name. None marks a step that was not scored.
        info: What the scorer recorded about itself, as JSON values.

    Example:
        ```python
        import demoreel

        progress = demoreel.Score({"progress": [0.0, None, 1.0]}, {"model": "mine"})
        ```
    """

    columns: Mapping[str, Sequence[Any]]
    info: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def without_empty_columns(self) -> Score:
        columns = self.columns.items()
        kept = {k: list(v) for k, v in columns if any(value is not None for value in v)}
        return replace(self, columns=kept)


@dataclass(frozen=True)
class Labels:
    """These are an episode's labels, in its own step numbers. An instance with none is false.

    Attributes:
        success: The outcome, or None if it is unknown.
        tags: Short words that describe the episode.
        note: A remark about it.
        values: Other labels of the whole episode, as JSON values.
        spans: The texts that hold over ranges of steps.
        events: The texts that belong to single steps.
        scores: Values for each step, by the scorer's name.

    Example:
        ```python
        import demoreel

        spans = (demoreel.Span(0, 60, "reach"), demoreel.Span(60, 90, "grasp"))
        print(demoreel.Labels(success=True, spans=spans).subtasks)
        ```
    """

    success: bool | None = None
    tags: tuple[str, ...] = ()
    note: str | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    spans: tuple[Span, ...] = ()
    events: tuple[Event, ...] = ()
    scores: Mapping[str, Score] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # One order, so that labels compare equal wherever they were stored.
        spans = sorted(self.spans, key=lambda span: (span.start, span.kind))
        object.__setattr__(self, "spans", tuple(spans))
        object.__setattr__(self, "events", tuple(sorted(self.events, key=lambda e: e.step)))
        object.__setattr__(self, "tags", tuple(self.tags))
        scores = {name: score.without_empty_columns() for name, score in self.scores.items()}
        object.__setattr__(self, "scores", {k: s for k, s in scores.items() if s.columns})

    def __bool__(self) -> bool:
        return self != NO_LABELS

    @property
    def subtasks(self) -> tuple[Span, ...]:
        """Return the spans that are subtasks."""
        return self.spans_of(SUBTASK)

    def spans_of(self, kind: str) -> tuple[Span, ...]:
        return tuple(span for span in self.spans if span.kind == kind)

    def at_steps(self, steps: Sequence[int], stop: int) -> Labels:
        """Return the labels of an episode that keeps only these rising steps.

        Each kept step keeps its spans and scores. It also takes the events of the steps up to
        the next kept one, or up to `stop`.
        """
        spans = (
            replace(span, start=bisect_left(steps, span.start), stop=bisect_left(steps, span.stop))
            for span in self.spans
        )
        events = (
            replace(event, step=bisect_right(steps, event.step) - 1)
            for event in self.events
            if event.step < stop
        )
        scores = {
            name: Score({k: [v[step] for step in steps] for k, v in s.columns.items()}, s.info)
            for name, s in self.scores.items()
        }
        return replace(
            self,
            spans=tuple(span for span in spans if span.start < span.stop),
            events=tuple(event for event in events if event.step >= 0),
            scores=scores,
        )

    def with_cameras(self, moves: Mapping[str, str | None]) -> Labels:
        """Return the labels after renaming cameras. One renamed to None takes its events along."""
        events = (
            replace(event, camera=event.camera and moves.get(event.camera, event.camera))
            for event in self.events
            if event.camera is None or moves.get(event.camera, event.camera)
        )
        return replace(self, events=tuple(events))

    def with_texts(self, change: Callable[[str], str]) -> Labels:
        """Return the labels with `change` applied to the text of every span and event."""
        return replace(
            self,
            spans=tuple(replace(span, text=change(span.text)) for span in self.spans),
            events=tuple(replace(event, text=change(event.text)) for event in self.events),
        )

    def over(self, stored: Labels) -> Labels:
        """Return these labels, with those of `stored` wherever these have none."""
        return Labels(
            stored.success if self.success is None else self.success,
            self.tags or stored.tags,
            self.note or stored.note,
            {**stored.values, **self.values},
            self.spans or stored.spans,
            self.events or stored.events,
            {**stored.scores, **self.scores},
        )

    def to_json(self) -> dict[str, Any]:
        """Return JSON values, leaving out whatever has its default. No labels give `{}`."""
        content = _without_defaults(self, NO_LABELS)
        lists = {
            "tags": list(self.tags),
            "spans": [_without_defaults(span, _BLANK_SPAN) for span in self.spans],
            "events": [_without_defaults(event, _BLANK_EVENT) for event in self.events],
            "scores": {name: dict(vars(score)) for name, score in self.scores.items()},
        }
        return {key: lists.get(key, value) for key, value in content.items()}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Labels:
        """Undo `to_json`. Anything else raises TypeError."""
        parts: dict[str, Any] = {
            "spans": tuple(Span(**span) for span in content.get("spans", ())),
            "events": tuple(Event(**event) for event in content.get("events", ())),
            "scores": {name: Score(**score) for name, score in content.get("scores", {}).items()},
        }
        return cls(**{**content, **parts})


NO_LABELS = Labels()
_BLANK_SPAN, _BLANK_EVENT = Span(-1, -1, "\0"), Event(-1, "\0")


def _without_defaults(record: object, blank: object) -> dict[str, Any]:
    return {key: value for key, value in vars(record).items() if value != getattr(blank, key)}
