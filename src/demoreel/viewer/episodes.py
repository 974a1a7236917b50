"""Read one episode's outline, curves, frames and values for the page."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from demoreel.edit.naming import is_image
from demoreel.media.depth_colours import ColouredDepth
from demoreel.model.column import Array, Column
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.schema import Schema
from demoreel.rendering.cameras import camera_labels, thumbnail
from demoreel.rendering.curves import Curve, CurveReader, Panel
from demoreel.rendering.instructions import instructions_of
from demoreel.viewer.images import entry, final_entry, frame_entries, in_colour
from demoreel.viewer.values import attribute_texts, step_values, title_of, unit_of

_THUMBNAIL_SIDE = 256
_PREVIEW_FRAMES = 20
_MOST_PANELS = 256
_MOST_STEPS_A_REQUEST = 64
_UNGROUPED, _OTHERS = "state and action", "other fields"

T = TypeVar("T")


def image_labels(schema: Schema) -> dict[str, str]:
    """Return the cameras, the depth images and then other images, such as masks."""
    labels = camera_labels(schema)
    others = [field.name for field in schema.values() if is_image(field)]
    return labels | {name: name.rpartition("/")[2] for name in others if name not in labels}


class OpenEpisode:
    """This class serves one episode. What it cannot read becomes one of the outline's `errors`."""

    def __init__(self, dataset: Dataset, position: int) -> None:
        self.episode = dataset[position]
        self.errors: list[DemoreelError] = []
        self._schema = dataset.schema
        labels = image_labels(dataset.schema)
        self._cameras = {name: label for name, label in labels.items() if name in self.episode}
        self._columns: dict[str, Column] = {}
        self._undrawn: list[str] = []

    def outline(self) -> dict[str, Any]:
        episode = self.episode
        sections = [
            {"title": title, "folded": title == _OTHERS, "panels": list(map(_outline, panels))}
            for title, panels in self._sections.items()
        ]
        notes = self._attempt(lambda: episode.notes)
        return {
            "length": episode.length,
            "hasFinal": bool(self._final),
            "file": None if episode.origin.file == "." else episode.origin.file,
            "cameras": [self._camera(name) for name in self._cameras],
            "instructions": self._attempt(lambda: instructions_of(self._schema, episode)),
            "attributes": self._attempt(lambda: attribute_texts(episode.attrs)),
            "events": self._attempt(lambda: [(e.step, e.text) for e in episode.labels.events]),
            "sections": sections,
            "undrawn": list(dict.fromkeys(self._undrawn)),
            "notes": [{"severity": note.kind, "text": note.text} for note in notes],
            "errors": list(dict.fromkeys(map(str, self.errors))),
        }

    @property
    def curves(self) -> list[Curve]:
        """Return the outline's curves, in its order."""
        return [c for panels in self._sections.values() for panel in panels for c in panel.curves]

    def frames(self, start: int, count: int) -> bytes:
        """Return an entry for each step, for each of the outline's cameras in turn."""
        if not 0 < count <= _MOST_STEPS_A_REQUEST:
            raise UsageError(f"Ask for 1 to {_MOST_STEPS_A_REQUEST} steps at a time.")
        stop = self._checked(start + count - 1) + 1
        steps = range(self._checked(start), min(stop, self.episode.length))
        entries = []
        for name in self._cameras:
            column = partial(self._column, name)
            entries.append(frame_entries(column, steps) if steps else b"")
            if stop > self.episode.length:
                entries.append(final_entry(column, self._final.get(name)))
        return b"".join(entries)

    def values(self, step: int) -> list[dict[str, Any]]:
        return step_values(self._schema, self.episode, self._checked(step))

    def thumbnail(self) -> bytes:
        """Return the entry of the middle step, where episodes differ more than at the first."""
        return self._small_frames([self.episode.length // 2])

    def preview(self) -> bytes:
        """Return the entries of a few small frames, spread over the episode."""
        steps = np.linspace(0, self.episode.length - 1, _PREVIEW_FRAMES).round().astype(int)
        return self._small_frames(np.unique(steps).tolist())

    def _small_frames(self, steps: list[int]) -> bytes:
        for name in self._cameras if self.episode.length else ():
            with suppress(DemoreelError):
                frames = (self._column(name)[step] for step in steps)
                return b"".join(entry(thumbnail(frame, _THUMBNAIL_SIDE)) for frame in frames)
        return entry(b"")

    def _attempt(self, read: Callable[[], Iterable[T]]) -> list[T]:
        try:
            return list(read())
        except DemoreelError as error:
            self.errors.append(error)
            return []

    @cached_property
    def _final(self) -> Mapping[str, Array]:
        return (
            dict(self._attempt(lambda: self.episode.final.items())) if self.episode.length else {}
        )

    @cached_property
    def _sections(self) -> dict[str, list[Panel]]:
        """Return the panels under the names of the embodiment's groups."""
        if not self.episode.length:
            return {}
        reader = CurveReader(self._schema, self.episode)
        joints, others = reader.joints(), reader.others()
        sections: dict[str, list[Panel]] = {}
        for panel in joints[:_MOST_PANELS]:
            group = next((curve.group for curve in panel.curves if curve.group), None)
            sections.setdefault(title_of(group) if group else _UNGROUPED, []).append(panel)
        if others:
            sections[_OTHERS] = others[:_MOST_PANELS]
        left_out = (*joints[_MOST_PANELS:], *others[_MOST_PANELS:])
        too_large = (name for name in reader.too_large if name not in self._cameras)
        self._undrawn = [*too_large, *(panel.curves[0].field.name for panel in left_out)]
        self.errors += reader.damage
        return sections

    def _column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = in_colour(self.episode[name])
        return self._columns[name]

    def _camera(self, name: str) -> dict[str, Any]:
        field = self._schema[name]
        span = None
        # The frames report any corruption.
        with suppress(DemoreelError):
            is_depth = field.shape[2:] != (3,) and self.episode.length
            if is_depth and isinstance(column := self._column(name), ColouredDepth):
                span = column.span
        return {
            "field": name,
            "label": self._cameras[name],
            "height": field.shape[0],
            "width": field.shape[1],
            "depth": span,
            "unit": field.unit,
        }

    def _checked(self, step: int) -> int:
        is_final = step == self.episode.length and self._final
        if not (0 <= step < self.episode.length or is_final):
            raise UsageError(f"Step {step} is outside an episode of {self.episode.length} steps.")
        return step


def _outline(panel: Panel) -> dict[str, Any]:
    curves = [
        {
            "field": curve.field.name,
            "index": curve.index,
            "label": curve.label,
            "role": curve.role.value,
            "unit": unit_of(curve.field, curve.group),
            "mode": curve.group and curve.group.mode,
        }
        for curve in panel.curves
    ]
    return {"title": panel.title, "oneScale": panel.one_scale, "curves": curves}
