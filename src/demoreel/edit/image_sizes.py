"""Give a size to images whose source declares none, as `tfds.features.Image()` does."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from demoreel.contract.outputs import sample_episodes
from demoreel.edit.mapped import map_episodes
from demoreel.model.column import Values
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.notes import Note
from demoreel.model.stored import Stored
from demoreel.model.views import DerivedColumn

_EPISODES_TRIED = 16


def settle_image_sizes(dataset: Dataset) -> Dataset:
    """Fix a camera's or depth image's size where a spread of its frames agree on one."""
    shapes: dict[str, set[tuple[int, ...]]] = {
        field.name: set()
        for field in dataset.schema.values()
        if field.role in (Role.CAMERA, Role.DEPTH) and field.varies
    }
    for episode in sample_episodes(dataset, _EPISODES_TRIED if shapes else 0):
        with suppress(DamagedDataError):
            for name in shapes.keys() & episode.keys():
                steps = {0, episode.length // 2, episode.length - 1}
                shapes[name].update(np.shape(episode[name][step]) for step in steps)
    settled = {
        name: replace(dataset.schema[name], shape=found.pop())
        for name, found in shapes.items()
        if len(found) == 1
    }
    if not settled:
        return dataset
    notes = [
        Note(
            "assumption",
            f"{name} declares no size, and is {shape_text(field.shape)} in the frames tried; "
            "a frame of another size counts as corrupt",
        )
        for name, field in settled.items()
    ]
    return replace(
        map_episodes(dataset, partial(_with_sizes, settled)),
        schema=dataset.schema.with_fields(settled.values()),
        notes=(*dataset.notes, *notes),
    )


def _with_sizes(fields: Mapping[str, Field], episode: Episode) -> Episode:
    return episode.with_columns(
        {name: _SizedColumn(fields[name], episode[name]) for name in fields if name in episode}
    )


class _SizedColumn(DerivedColumn):
    def stored(self) -> Stored | None:
        return self._inner.stored()

    def read_range(self, start: int, stop: int) -> Values:
        frames = self._inner.read_range(start, stop)
        for step, frame in enumerate(frames, start):
            if frame.shape != self.field.shape:
                raise DamagedDataError(
                    self.place.at(step),
                    f"the frame is {shape_text(frame.shape)}, where the others are "
                    f"{shape_text(self.field.shape)}",
                    "Add --skip-bad to leave the episode out, or --episodes to keep sizes apart.",
                )
        return np.array(frames, self.field.dtype).reshape(stop - start, *self.field.known_shape)
