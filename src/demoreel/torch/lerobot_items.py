"""Read items with the keys, dtypes, shapes and padding of `LeRobotDataset` from any source."""

from __future__ import annotations

import json
import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.contract.outputs import Output
from demoreel.formats.lerobot.clock import timestamps
from demoreel.formats.lerobot.labels import LabelPlan, language_array
from demoreel.formats.lerobot.layout import Feature, Kind
from demoreel.formats.lerobot.names import INDEX_COLUMNS, LANGUAGE_COLUMNS, TASK
from demoreel.formats.lerobot.no_copy import Features
from demoreel.jobs.watching import watch_of
from demoreel.media.frames import rgb_planes
from demoreel.media.video_column import IndexedClip
from demoreel.model.column import Array, Column
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.extras import import_extra
from demoreel.storage.parquet import storable_text
from demoreel.train.batch_memory import ArrayMemory, Slot
from demoreel.train.open_episodes import OpenEpisodes, Source
from demoreel.train.samples import PAD_SUFFIX

torch = import_extra("torch", "torch", "demoreel.torch")

Item = dict[str, Any]

# lerobot builds tensors from Python's numbers, so their stored width is lost.
_TENSOR_DTYPES: Mapping[str, Any] = {"f": np.float32, "i": np.int64, "u": np.int64, "b": np.bool_}
_MOST_LABELLED_EPISODES = 256


class Items:
    """Read a batch one feature at a time, and hand out its rows as views.

    Args:
        lengths: Each episode's steps.
        tasks: Each task's number.
        keys: The features that info.json declares.
        offsets: The steps of each feature that has a window.
        as_uint8: Leave video frames as uint8, rather than scale them to floats from 0 to 1.
    """

    def __init__(
        self,
        dataset: Dataset,
        features: Features,
        lengths: Array,
        tasks: Mapping[str, int],
        keys: Collection[str],
        offsets: Mapping[str, Sequence[int]],
        as_uint8: bool,
    ) -> None:
        if unknown := [key for key in offsets if key not in keys]:
            raise UsageError(
                f"delta_timestamps names {unknown[0]}, which is no feature. "
                f"Choose from: {', '.join(keys)}."
            )
        self._dataset, self._features = dataset, features
        self._lengths, self._first_indices = lengths, np.cumsum(lengths) - lengths
        self._tasks, self._as_uint8 = tasks, as_uint8
        self._offsets = {key: np.array(steps, np.int64) for key, steps in offsets.items()}
        layout = features.layout
        outputs = list(map(features.output, layout.features))
        outputs += [Output.renamed(TASK, layout.task)] if layout.task else []
        self._keys = [output.name for output in outputs]
        self._episodes = OpenEpisodes(dataset, outputs, lengths)
        self._memory = ArrayMemory(spares=1)
        self._watch = watch_of(dataset.source)
        from_labels = (key for key in LANGUAGE_COLUMNS if key in keys and key not in self._keys)
        self._labels = LabelPlan(tuple(from_labels))
        self._label_arrays: dict[int, list[pa.Array]] = {}

    def read(self, episodes: Array, steps: Array) -> list[Item]:
        """Return the item at each of these steps."""
        if not len(steps):
            return []
        # In stored order, so that neighbours share a file or a decoder.
        order = np.lexsort((steps, episodes))
        try:
            columns = self._columns(episodes[order], steps[order])
        finally:
            # Held arrays would otherwise outlive a change of the source.
            self._watch.check()
        return [{key: rows[row] for key, rows in columns.items()} for row in order.argsort()]

    def _columns(self, episodes: Array, steps: Array) -> dict[str, Sequence[Any]]:
        opened = [self._episodes.sources(episode) for episode in episodes.tolist()]
        sources = dict(zip(self._keys, zip(*opened, strict=True), strict=True))
        task_sources = sources.get(TASK, [None] * len(steps))
        own = steps[:, np.newaxis]
        columns: dict[str, Sequence[Any]] = {}
        windows = {}
        for key, offsets in self._offsets.items():
            windows[key] = np.clip(own + offsets, 0, self._lengths[episodes, np.newaxis] - 1)
            columns[key + PAD_SUFFIX] = torch.from_numpy(windows[key] != own + offsets).unbind()

        def add(key: str, values: Any, keeps_time: bool) -> None:
            is_tensor = isinstance(values, torch.Tensor)
            if not keeps_time:
                values = values[:, 0] if is_tensor else [window[0] for window in values]
            columns[key] = values.unbind() if is_tensor else values

        for feature in self._features.layout.features:
            wanted = windows.get(feature.key, own)
            # lerobot drops the time axis of a video's window of one frame.
            is_video = feature.kind is Kind.VIDEO or (feature.is_depth and feature.field.video)
            stacked = wanted.shape[1] > 1 if is_video else feature.key in windows
            add(feature.key, self._values(feature, sources[feature.key], wanted), stacked)
        for key in INDEX_COLUMNS:
            counters = self._counters(key, episodes, windows.get(key, own), task_sources)
            add(key, torch.from_numpy(counters), key in windows)
        for position, key in enumerate(self._labels.language):
            pairs = zip(episodes.tolist(), steps.tolist(), strict=True)
            cells = (self._language(episode)[position][step].as_py() for episode, step in pairs)
            columns[key] = list(map(_with_tool_calls, cells))
        add(TASK, _texts(task_sources, own), keeps_time=False)
        return columns

    def _values(self, feature: Feature, sources: Sequence[Source], steps: Array) -> Any:
        """Return samples x offsets values, as a tensor or as lists."""
        if feature.kind is Kind.TEXT:
            return _texts(sources, steps)
        if feature.kind is Kind.ANNOTATION:
            return torch.from_numpy(self._task_numbers(sources, steps))
        if feature.kind is Kind.LANGUAGE:
            cameras = self._features.camera_keys
            arrays = (
                language_array(feature.key, pa.array(t), cameras) for t in _texts(sources, steps)
            )
            return [list(map(_with_tool_calls, array.to_pylist())) for array in arrays]
        field = self._features.output(feature).field
        if feature.is_image and not feature.is_depth:
            slot = Slot((steps.shape[1], feature.shape[2], *feature.shape[:2]), field.dtype)
            planes, _ = self._memory.empty(feature.key, slot, len(steps))
            for source, wanted, out in zip(sources, steps, planes, strict=True):
                _fill_planes(source, wanted, out)
            images, stays = torch.from_numpy(planes), self._as_uint8 and feature.kind is Kind.VIDEO
            return images if stays else images.to(torch.float32).div_(255)
        values = np.empty((*steps.shape, *field.known_shape), field.dtype)
        for row, source in enumerate(sources):
            if isinstance(source, Column):
                source.fill(steps[row].tolist(), values[row])
            else:
                values[row] = source[steps[row]]  # type: ignore[index]  # no feature is optional
        if feature.is_depth:
            shape = (1, *feature.shape[:2])
            dtype = np.int32 if feature.dtype == np.int32 else np.float32
        else:
            shape = () if feature.shape == (1,) else feature.shape
            dtype = _TENSOR_DTYPES[values.dtype.kind]
        return torch.from_numpy(values.reshape(*steps.shape, *shape).astype(dtype, copy=False))

    def _counters(self, key: str, episodes: Array, steps: Array, tasks: Sequence[Source]) -> Array:
        if key == "timestamp":
            return timestamps(steps, self._features.fps)
        if key == "episode_index":
            return np.repeat(episodes[:, np.newaxis], steps.shape[1], axis=1)
        if key == "index":
            return np.asarray(steps + self._first_indices[episodes, np.newaxis])
        return steps.copy() if key == "frame_index" else self._task_numbers(tasks, steps)

    def _task_numbers(self, sources: Sequence[Source], steps: Array) -> Array:
        try:
            numbers = [[self._tasks[text] for text in row] for row in _texts(sources, steps)]
        except KeyError as error:
            raise DemoreelError(
                f"{self._dataset.path} has the task {error}, which it lacked when it was prepared. "
                "Run the same `demoreel prepare --no-copy` again, with `--overwrite`."
            ) from None
        return np.array(numbers, np.int64)

    def _language(self, position: int) -> list[pa.Array]:
        """Return an episode's language columns that come from its labels."""
        if position not in self._label_arrays:
            if len(self._label_arrays) >= _MOST_LABELLED_EPISODES:
                self._label_arrays.clear()
            episode = self._dataset[position]
            record, fps = self._features.label_record(episode), self._features.fps
            self._label_arrays[position] = self._labels.data_arrays(record, fps, episode.length)
        return self._label_arrays[position]


class Rows(Mapping[int, int]):
    """Map each frame's `index` to its row among the chosen episodes, without a table of frames."""

    def __init__(self, lengths: Array, episodes: Array) -> None:
        self.episodes = episodes
        self._lengths = lengths[episodes]
        self._first_indices = (np.cumsum(lengths) - lengths)[episodes]
        self._first_rows = np.cumsum(self._lengths) - self._lengths
        self._count = int(self._lengths.sum())

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[int]:
        for first, length in zip(self._first_indices, self._lengths, strict=True):
            yield from range(first, first + length)

    def __getitem__(self, index: int) -> int:
        position = int(self._first_indices.searchsorted(index, "right")) - 1
        if position < 0 or index - self._first_indices[position] >= self._lengths[position]:
            raise KeyError(index)
        return int(self._first_rows[position] + index - self._first_indices[position])

    def locate(self, rows: Sequence[int]) -> tuple[Array, Array]:
        """Return each row's episode and step."""
        for row in map(operator.index, rows):
            if not -self._count <= row < self._count:
                raise IndexError(f"frame {row} is outside a dataset of {self._count} frames")
        wanted = np.array(rows, np.int64) % max(self._count, 1)
        positions = self._first_rows.searchsorted(wanted, "right") - 1
        return self.episodes[positions], wanted - self._first_rows[positions]


def _fill_planes(source: Source, steps: Array, out: Array) -> None:
    """Write images channels first. Collating them would otherwise cost more than converting."""
    assert source is not None
    clip = source.stored() if isinstance(source, Column) else None
    if isinstance(clip, IndexedClip):
        order = steps.argsort(kind="stable")
        for row, decoded in zip(order, clip.decoded(steps[order].tolist()), strict=True):
            rgb_planes(*decoded, out[row])
    else:
        out[...] = source[steps].transpose(0, 3, 1, 2)


def _texts(sources: Sequence[Source], steps: Array) -> list[list[str]]:
    return [
        [""] * len(wanted) if source is None else list(map(storable_text, source[wanted].ravel()))
        for source, wanted in zip(sources, steps, strict=True)
    ]


def _with_tool_calls(rows: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
    """Tool calls are stored as JSON text, and lerobot hands them out decoded."""
    for row in rows or ():
        if row["tool_calls"]:
            row["tool_calls"] = list(map(json.loads, row["tool_calls"]))
    return rows
