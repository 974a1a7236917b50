"""Correcting cameras and actions that were recorded late or early."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from demoreel.edit.cutting import ShortenedSource, cut, cut_end_notes, take
from demoreel.edit.mapped import recorded
from demoreel.edit.naming import action_names, find_pictures
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError

Lags = Mapping[str, int]


def shift_cameras(dataset: Dataset, lags: Lags) -> Dataset:
    """Pair each step with the image from some steps later, or earlier if the number is negative.

    The steps that would have no image are left out.

    Args:
        dataset: The dataset to correct.
        lags: By how many steps each camera is late, as `demoreel.score` measures it.

    Example:
        `shift_cameras(data, {"wrist": 12})`
    """
    named = {
        camera.name: operator.index(steps)
        for name, steps in lags.items()
        for camera in find_pictures(dataset.schema, [name], "--shift-cameras")
    }
    shifted = with_spans(dataset, {}, dict.fromkeys(dataset.numbers, named))
    return recorded(shifted, {"edit": "shift_cameras", "steps": named}, cut_end_notes(dataset))


def with_spans(dataset: Dataset, spans: Mapping[int, range], lags: Mapping[int, Lags]) -> Dataset:
    """Keep a span of some episodes' steps, and shift the cameras or the `action` of some."""
    names = {name for lag in lags.values() for name in lag}
    fields = {name: _fields_named(dataset, name) for name in names}
    by_field = {
        number: {field: steps for name, steps in lag.items() for field in fields[name] if steps}
        for number, lag in lags.items()
    }
    written = dataset.with_written(field for found in fields.values() for field in found)
    return replace(written, source=_SpanSource(dataset.source, spans, by_field))


def _fields_named(dataset: Dataset, name: str) -> list[str]:
    if name != "action":
        return [camera.name for camera in find_pictures(dataset.schema, [name], "--marks")]
    actions = action_names(dataset.schema)
    if not actions or any(g.mode == "offset" for n in actions for g in dataset.schema[n].groups):
        raise UsageError(
            f"The marks shift the action, and {dataset.path} has none that can be shifted. "
            "Remove it from their lags."
        )
    return actions


@dataclass(frozen=True)
class _SpanSource(ShortenedSource):
    spans: Mapping[int, range]
    lags: Mapping[int, Lags]

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        kept = self._kept(number, episode.length)
        shortened = cut(episode, kept)
        lags = {name: lag for name, lag in self.lags.get(number, {}).items() if name in episode}
        if not lags:
            return shortened
        moved = {
            name: partial(take, episode, name, range(kept.start + lag, kept.stop + lag))
            for name, lag in lags.items()
        }

        def final() -> dict[str, Any]:
            values = dict(shortened.final)
            for name in lags.keys() & values.keys():
                if (step := kept.stop + lags[name]) < episode.length:
                    values[name] = episode[name][step]
                else:
                    values[name] = episode.final[name]
            return values

        return shortened.changed(columns=shortened.openers | moved, final=final)

    def new_length(self, number: int, length: int) -> int:
        return len(self._kept(number, length))

    def _kept(self, number: int, length: int) -> range:
        span = self.spans.get(number, range(length))
        lags = [0, *self.lags.get(number, {}).values()]
        start = max(span.start, -min(lags))
        return range(start, max(start, min(span.stop, length - max(lags))))
