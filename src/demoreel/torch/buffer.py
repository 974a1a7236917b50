"""Open the buffer of a `RobomimicDataset`: demoreel's cache, or an existing Zarr buffer."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from demoreel.api import reading
from demoreel.api.caching import cache
from demoreel.api.paths import PathLike, local_path
from demoreel.formats.cache.detect import is_dataset_root as is_cache
from demoreel.formats.zarr.detect import holds_dataset as is_replay_buffer
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.field import Field
from demoreel.storage.source_file import read_json_object
from demoreel.storage.staging import holds_anything
from demoreel.torch.demos import expanded, find_files, matching_field, open_demos

_ATTRIBUTE = "robomimic_buffer"
_CALLER = 4


@dataclass(frozen=True, eq=False)
class Buffer:
    dataset: Dataset
    episode_ends: Array
    stored: Array
    """This gives each episode's demo number, since a cache leaves out demos without steps."""

    @property
    def num_episodes(self) -> int:
        return len(self.episode_ends)

    @property
    def num_steps(self) -> int:
        return int(self.episode_ends[-1]) if self.num_episodes else 0

    def select(self, mask: Array) -> Dataset:
        return self.dataset.subset(np.flatnonzero(mask[self.stored]).tolist(), {"edit": "select"})


def open_buffer(
    globs: PathLike | Iterable[PathLike], path: PathLike, fields: Sequence[Field], flip: bool
) -> Buffer:
    folder = local_path(expanded(path))
    # Twice, since another rank may replace a stale cache between the two questions.
    if all(holds_anything(folder) and not is_cache(folder) for _ in range(2)):
        return _foreign(folder, fields)
    files, unmatched = find_files(globs)
    if not unmatched:
        demos = open_demos(files, fields, flip)
        empty = np.flatnonzero(_lengths(demos) == 0).tolist()
        built = cache(replace(demos, attrs={_ATTRIBUTE: {"flip": flip, "empty": empty}}), folder)
    elif is_cache(folder) and not files:
        built = _without_sources(folder, unmatched[0], fields, flip)
    else:
        # With some files still there, a misspelt glob would otherwise train on the old cache.
        raise UsageError(f"{unmatched[0]} matches nothing. Check hdf5_path_globs.")
    empty = built.attrs.get(_ATTRIBUTE, {}).get("empty", [])
    lengths = np.zeros(len(built) + len(empty), np.int64)
    stored = np.delete(np.arange(len(lengths)), empty)
    lengths[stored] = _lengths(built)
    return Buffer(built, np.cumsum(lengths), stored)


def _without_sources(folder: Path, pattern: str, fields: Sequence[Field], flip: bool) -> Dataset:
    built = reading.open(folder)
    if built.attrs.get(_ATTRIBUTE, {}).get("flip") != flip:
        raise UsageError(
            f"{folder} was not built with flip_rgb={flip}, and cannot be built again, as {pattern} "
            "matches nothing. Check flip_rgb and hdf5_path_globs."
        )
    for field in fields:
        matching_field(built, field.name, field)
    text = f"{pattern} matches nothing, so {folder} is used without being checked against it."
    warnings.warn(text, stacklevel=_CALLER)
    return built


def _foreign(folder: Path, fields: Sequence[Field]) -> Buffer:
    """Open a buffer that demoreel did not build. It is never written to."""
    remedy = "Remove it, or choose another buffer_path."
    try:
        dataset = reading.open(folder)
    except DemoreelError as error:
        raise DemoreelError(f"{folder} is not a whole buffer. {remedy} ({error})") from error
    if not is_replay_buffer(folder):
        raise UsageError(f"{folder} holds {dataset.format} data, and not a buffer. {remedy}")
    ends = np.cumsum(_lengths(dataset))
    buffer = Buffer(dataset, ends, np.arange(len(ends)))
    for field in fields:
        matching_field(dataset, field.name, field)
        # Its arrays are made at full size first, so only the episode ends tell how far it got.
        described = folder / "data" / field.name / ".zarray"
        room = read_json_object(described)["shape"][0] if described.is_file() else buffer.num_steps
        if room != buffer.num_steps or not room:
            raise DemoreelError(
                f"{folder} was never filled: its episodes have {buffer.num_steps:,} of the "
                f"{room:,} steps of {field.name}. {remedy}"
            )
    warnings.warn(
        f"{folder} is a Zarr buffer that demoreel did not build. It is used as it is: whether it "
        "came from these files and this flip_rgb cannot be checked. Choose a new path for speed.",
        stacklevel=_CALLER,
    )
    return buffer


def _lengths(dataset: Dataset) -> Array:
    return np.array(dataset.source.lengths(dataset.numbers, sys.maxsize), np.int64)
