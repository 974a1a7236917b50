"""One episode as the page asks for it: its outline, curves, frames and values."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from demoreel.media.depth_colours import ColouredDepth
from demoreel.model.column import Column
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.field import Role
from demoreel.rendering.cameras import camera_labels, picture_column, thumbnail
from demoreel.rendering.curves import CurveReader, Panel
from demoreel.rendering.instructions import instructions_of
from demoreel.viewer.pictures import frame_entries
from demoreel.viewer.values import attribute_texts, step_values

_THUMBNAIL_SIDE = 128
_MOST_PANELS = 256
_MOST_STEPS_A_REQUEST = 64


class OpenEpisode:
    """Whatever cannot be read becomes one of the outline's `errors`, and the rest is shown."""

    def __init__(self, dataset: Dataset, position: int) -> None:
        self.episode = dataset[position]
        self._schema = dataset.schema
        labels = camera_labels(dataset.schema)
        self._cameras = {name: label for name, label in labels.items() if name in self.episode}
        self._columns: dict[str, Column] = {}

    def outline(self) -> dict[str, Any]:
        reader, groups = self._panels
        errors: list[DemoreelError] = [*reader.damage]
        instructions, attributes = [], []
        try:
            instructions = instructions_of(self._schema, self.episode)
        except DemoreelError as error:
            errors.append(error)
        try:
            attributes = attribute_texts(self.episode.attrs)
        except DemoreelError as error:
            errors.append(error)
        return {
            "length": self.episode.length,
            "file": None if self.episode.origin.file == "." else self.episode.origin.file,
            "cameras": [self._camera(name) for name in self._cameras],
            "instructions": instructions,
            "attributes": attributes,
            "groups": [[_outline(panel) for panel in group[:_MOST_PANELS]] for group in groups],
            "undrawn": list(dict.fromkeys([*reader.too_large, *_fields_past_limit(groups)])),
            "notes": [{"severity": note.kind, "text": note.text} for note in self.episode.notes],
            "errors": list(dict.fromkeys(map(str, errors))),
        }

    def curves(self) -> bytes:
        """Little-endian float64: each of the outline's curves in turn."""
        panels = (panel for group in self._panels[1] for panel in group[:_MOST_PANELS])
        curves = (curve for panel in panels for curve in panel.curves)
        return b"".join(np.asarray(curve.values, "<f8").tobytes() for curve in curves)

    def frames(self, start: int, count: int) -> bytes:
        """For each of the outline's cameras in turn, an entry for each step."""
        if not 0 < count <= _MOST_STEPS_A_REQUEST:
            raise UsageError(f"Ask for 1 to {_MOST_STEPS_A_REQUEST} steps at a time.")
        steps = range(self._checked(start), self._checked(start + count - 1) + 1)
        return b"".join(frame_entries(partial(self._column, name), steps) for name in self._cameras)

    def values(self, step: int) -> list[dict[str, Any]]:
        return step_values(self._schema, self.episode, self._checked(step))

    def thumbnail(self) -> bytes:
        """Of the middle step, where episodes differ more than at the first. Empty if none reads."""
        for name in self._cameras if self.episode.length else ():
            try:
                return thumbnail(self._column(name)[self.episode.length // 2], _THUMBNAIL_SIDE)
            except DemoreelError:
                continue
        return b""

    @cached_property
    def _panels(self) -> tuple[CurveReader, list[list[Panel]]]:
        reader = CurveReader(self._schema, self.episode)
        return reader, [reader.joints(), reader.others()] if self.episode.length else [[], []]

    def _column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = picture_column(self.episode, name)
        return self._columns[name]

    def _camera(self, name: str) -> dict[str, Any]:
        field = self._schema[name]
        span = None
        if field.role is Role.DEPTH and self.episode.length:
            # The frames report any damage.
            with suppress(DemoreelError):
                span = cast(ColouredDepth, self._column(name)).span
        return {
            "field": name,
            "label": self._cameras[name],
            "height": field.shape[0],
            "width": field.shape[1],
            "depth": span,
            "unit": field.unit,
        }

    def _checked(self, step: int) -> int:
        if not 0 <= step < self.episode.length:
            raise UsageError(f"Step {step} is outside an episode of {self.episode.length} steps.")
        return step


def _outline(panel: Panel) -> dict[str, Any]:
    curves = [
        {"field": curve.field.name, "label": curve.label, "role": curve.role.value}
        for curve in panel.curves
    ]
    return {"title": panel.title, "oneScale": panel.one_scale, "curves": curves}


def _fields_past_limit(groups: list[list[Panel]]) -> list[str]:
    return [panel.curves[0].field.name for group in groups for panel in group[_MOST_PANELS:]]
