"""Open robomimic files as the one dataset that `shape_meta` describes."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demoreel import edit
from demoreel.api import reading
from demoreel.api.paths import PathLike
from demoreel.contract.outputs import Output
from demoreel.edit.mapped import map_episodes
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, Place, UsageError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.schema import Schema, Vector

ACTION = "action"
OBSERVATION = "obs."

_TYPES = {"rgb": (np.uint8, Role.CAMERA), "low_dim": (np.float32, Role.STATE)}


class ShapeMetaError(UsageError, RuntimeError):
    """Callers of the original class catch a RuntimeError."""


def wanted_fields(shape_meta: Mapping[str, Any]) -> list[Field]:
    """Return the fields under the buffer's names, which are `obs.<key>` and `action`."""
    try:
        entries = [
            (f"{OBSERVATION}{key}", entry["shape"], entry.get("type", "low_dim"))
            for key, entry in shape_meta["obs"].items()
        ]
        entries.append((ACTION, shape_meta[ACTION]["shape"], "low_dim"))
        shapes = [tuple(map(int, shape)) for _, shape, _ in entries]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ShapeMetaError(
            'shape_meta must be {"obs": {KEY: {"shape": [...], "type": "rgb" or "low_dim"}}, '
            f'"action": {{"shape": [...]}}}} ({type(error).__name__}: {error}).'
        ) from error
    fields = []
    for (name, _, kind), shape in zip(entries, shapes, strict=True):
        if kind not in _TYPES:
            raise ShapeMetaError(f"{name} has the type {kind!r}. Use 'rgb' or 'low_dim'.")
        dtype, role = _TYPES[kind]
        fields.append(Field(name, np.dtype(dtype), shape, Role.ACTION if name == ACTION else role))
    return fields


def expanded(path: PathLike) -> str:
    return os.path.expandvars(os.path.expanduser(path))  # noqa: PTH111  (it may be a pattern)


def find_files(globs: PathLike | Iterable[PathLike]) -> tuple[list[Path], list[str]]:
    """Return all matches, sorted together as text, and the patterns that match nothing."""
    patterns = [expanded(g) for g in ([globs] if isinstance(globs, str | os.PathLike) else globs)]
    matches = [glob.glob(pattern) for pattern in patterns]  # noqa: PTH207
    unmatched = [pattern for pattern, found in zip(patterns, matches, strict=True) if not found]
    files = sorted(file for found in matches for file in found)
    return list(map(Path, files)), unmatched if patterns else ["An empty list of globs"]


def open_demos(files: Sequence[Path], fields: Sequence[Field], flip: bool) -> Dataset:
    dataset = edit.merge(_only(reading.open(file), fields) for file in files)
    cameras = [field.name for field in fields if field.role is Role.CAMERA]
    return edit.flip_vertical(dataset, cameras) if flip and cameras else dataset


def matching_field(dataset: Dataset, name: str, wanted: Field) -> Field:
    """Return the dataset's field of that name, or raise if it is not what `shape_meta` says."""
    found = dataset.schema.get(name)
    if found is None:
        has_observations = any(name.startswith("obs") for name in dataset.schema)
        remedy = f"Change shape_meta to use: {', '.join(dataset.schema)}."
        if not has_observations:
            remedy = "Generate observations with robomimic's dataset_states_to_obs.py first."
        raise ShapeMetaError(f"{dataset.path} has no {name}. {remedy}")
    is_scalar = {found.shape, wanted.shape} == {(), (1,)}
    wrong_type = found.is_text or (wanted.role is Role.CAMERA and found.dtype != np.uint8)
    if wrong_type or not (found.shape == wanted.shape or is_scalar):
        raise ShapeMetaError(
            f"{dataset.path}: {name} is {shape_text(found.shape)} {found.dtype_name}, and "
            f"shape_meta asks for {shape_text(wanted.shape)} {wanted.dtype_name}. Correct it."
        )
    return found


def _only(dataset: Dataset, fields: Sequence[Field]) -> Dataset:
    """Keep these fields, and nothing else that files could disagree about."""
    outputs = []
    for field in fields:
        name = "actions" if field.name == ACTION else f"obs/{field.name.removeprefix(OBSERVATION)}"
        outputs.append(Output(field, (matching_field(dataset, name, field),)))
    return replace(
        map_episodes(dataset, partial(_project, dataset.path, outputs)),
        schema=Schema(fields, {Role.ACTION: Vector((ACTION,))}),
        fps=None,
        robot=None,
        splits={},
        attrs={},
        side_files={},
        notes=(),
        provenance=None,
    )


def _project(path: Path, outputs: Sequence[Output], episode: Episode) -> Episode:
    for output in outputs:
        if not output.is_in(episode):
            place = Place(path, episode.origin.episode, output.parts[0].name)
            raise DamagedDataError(place, "the demo lacks it", "Leave it out of shape_meta.")
    columns = {output.field.name: partial(output.column, episode) for output in outputs}
    return Episode(episode.length, columns, dict, episode.origin)
