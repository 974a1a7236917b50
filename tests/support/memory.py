"""Datasets held in memory, for testing what is written against the model alone."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from demoreel.contract.roles import evident_vector, with_guessed_roles
from demoreel.model.column import ArrayColumn
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import Place
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.schema import Schema
from support.painted import paint

NOWHERE = Path("/nowhere/memory")


class MemorySource:
    def __init__(self, schema, episodes, attrs, finals):
        self.schema, self.episodes, self.attrs, self.finals = schema, episodes, attrs, finals

    def episode(self, number):
        arrays = self.episodes[number]
        columns = {
            name: partial(ArrayColumn, self.schema[name], values, Place(NOWHERE, number, name))
            for name, values in arrays.items()
        }
        return Episode(
            len(next(iter(arrays.values()))),
            columns,
            partial(dict, self.attrs[number]),
            Origin(number, "memory"),
            partial(dict, self.finals[number]),
        )

    def stored_bytes(self, numbers):
        return [sum(values.nbytes for values in self.episodes[n].values()) for n in numbers]

    def lengths(self, numbers, most_bytes):
        return [self.episode(number).length for number in numbers]

    def find_damage(self, numbers):
        return []

    def fingerprint(self, numbers):
        return "memory"


def _array(values):
    values = np.asarray(values)
    return values.astype(TEXT) if values.dtype.kind == "U" else values


def in_memory(episodes, *, attrs=None, finals=None, **described):
    """Each episode maps names to time-first arrays. `described` are `Dataset` attributes."""
    episodes = [{name: _array(values) for name, values in e.items()} for e in episodes]
    fields = {
        name: Field(name, values.dtype, values.shape[1:])
        for episode in episodes
        for name, values in episode.items()
    }
    schema = Schema(
        replace(field, optional=not all(field.name in episode for episode in episodes))
        for field in with_guessed_roles(fields.values())
    )
    usual = {Role.ACTION: ["action"], Role.STATE: ["observation/state"]}
    vectors = {role: evident_vector(schema, role, names)[0] for role, names in usual.items()}
    schema = Schema(schema.values(), {role: found for role, found in vectors.items() if found})
    nothing = [{}] * len(episodes)
    source = MemorySource(schema, episodes, attrs or nothing, finals or nothing)
    described = {"name": "memory", "format": "memory", "path": NOWHERE, "fps": 10.0} | described
    return Dataset(source, range(len(episodes)), schema, **described)


def numbered_episode(episode, length, size=(40, 40), cameras=("top", "wrist"), width=3):
    """Frames are painted. The state is [episode, step]; action k is episode + step / 8 + k."""
    steps = np.arange(length)
    frames = {
        f"observation/{name}": np.array([paint(episode, step, camera, *size) for step in steps])
        for camera, name in enumerate(cameras)
    }
    return frames | {
        "observation/state": np.stack([steps * 0 + episode, steps], axis=1).astype(np.float32),
        "action": (episode + steps[:, None] / 8 + np.arange(width)).astype(np.float32),
        "reward": (steps / 4).astype(np.float32),
        "language_instruction": [f"task {episode % 3}"] * length,
    }


def numbered(lengths=(5, 3, 4, 6), size=(40, 40), cameras=("top", "wrist"), width=3, **described):
    episodes = [numbered_episode(e, n, size, cameras, width) for e, n in enumerate(lengths)]
    return in_memory(episodes, **described)
