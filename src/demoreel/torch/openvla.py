"""Serve the samples of OpenVLA's `RLDSDataset` from any source, without TensorFlow."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from demoreel import edit
from demoreel.api.paths import PathLike
from demoreel.jobs.processes import usable_cpus
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.extras import import_extra
from demoreel.model.field import Role, bytes_from_text
from demoreel.model.notes import Note
from demoreel.model.wording import counted
from demoreel.reporting.terminal import tell
from demoreel.torch.adapting import adapted
from demoreel.train.checks import whole_number
from demoreel.train.order import Permutation, seed_sequence
from demoreel.train.statistics import dataset_statistics
from demoreel.train.windows import Windows
from demoreel.trainers.cameras import views

torch = import_extra("torch", "torch", "demoreel.torch")

Sample = dict[str, Any]

_STATISTICS = ("mean", "std", "max", "min", "q01", "q99")
_MOST_THREADS = 16
_CROP_AREA, _COLOUR_CHANGE, _HUE_CHANGE = 0.9, 0.2, 0.05


class OpenVLADataset(torch.utils.data.IterableDataset):  # type: ignore[name-defined,misc]
    """Stream shuffled steps endlessly, with the attributes that OpenVLA's scripts read.

    Ranks and `DataLoader` workers each take their own share of the stream.

    Args:
        sources: A dataset or its path, or a list of them to mix.
        batch_transform: Is applied to each sample, as OpenVLA's `RLDSBatchTransform` is.
        resize_resolution: The images' height and width.
        train: Take the training episodes, or else the validation ones.
        image_aug: Crop and recolour training images, as OpenVLA does.
        camera: The primary camera, where the guess from the names is wrong.
        weights: A factor for each source, which is multiplied by its number of steps.
        statistics: The content of a checkpoint's `dataset_statistics.json`, to normalise with.
        seed: Decides the order, the goals and the augmentation.

    Raises:
        UsageError: If a source does not suit OpenVLA, as in `demoreel.prepare`.

    Example:
        ```py
        from demoreel.torch import OpenVLADataset

        dataset = OpenVLADataset("bridge_dataset/1.0.0", batch_transform, camera="image_0")
        ```
    """

    def __init__(
        self,
        sources: Dataset | PathLike | Sequence[Dataset | PathLike],
        batch_transform: Callable[[Sample], Any] | None = None,
        resize_resolution: tuple[int, int] = (224, 224),
        *,
        train: bool = True,
        image_aug: bool = False,
        camera: str | None = None,
        weights: Sequence[float] | None = None,
        statistics: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> None:
        listed: Any = sources if isinstance(sources, list | tuple) else [sources]
        factors = np.ones(len(listed)) if weights is None else np.array(weights, float)
        if (
            not listed
            or factors.shape != (len(listed),)
            or not (0 < factors.min() <= factors.max() < math.inf)
        ):
            raise UsageError("Give at least one source, and a positive weight for each if for any.")
        self.batch_transform = batch_transform
        self._size, self._augments = resize_resolution, image_aug and train
        self._seed = whole_number("seed", seed, 0)
        self._sources = [_Source(s, train, camera, statistics) for s in listed]
        self.dataset_statistics = {source.name: source.statistics for source in self._sources}
        if len(self.dataset_statistics) < len(listed):
            raise UsageError(
                "Two sources have one name, and OpenVLA keeps statistics by name. Merge them "
                "with demoreel.edit.merge, or rename one."
            )
        sizes = np.array([len(source.windows) for source in self._sources])
        self._shares = factors * sizes / (factors * sizes).sum()
        # An epoch lasts until each source of weight 1 has been seen once.
        primary = factors == 1 if 1 in factors else slice(None)
        self.dataset_length: int = round((sizes / self._shares)[primary].max())

    def __len__(self) -> int:
        return self.dataset_length

    def __iter__(self) -> Iterator[Any]:
        worker, ranks = torch.utils.data.get_worker_info(), torch.distributed
        share, shares = (worker.id, worker.num_workers) if worker else (0, 1)
        if ranks.is_available() and ranks.is_initialized():
            share, shares = ranks.get_rank() * shares + share, ranks.get_world_size() * shares
        threads = 1 if worker else min(usable_cpus(), _MOST_THREADS)
        pending: deque[Future[Sample]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for draw in itertools.islice(self._draws(), share, None, shares):
                pending.append(pool.submit(self._sample, *draw))
                if len(pending) > 2 * threads:
                    sample = pending.popleft().result()
                    yield self.batch_transform(sample) if self.batch_transform else sample

    def _draws(self) -> Iterator[tuple[int, int, int]]:
        """Yield each sample's number, source and index. A source repeats none until it ends."""

        def indices(source: int) -> Iterator[int]:
            count = len(self._sources[source].windows)
            for epoch in itertools.count():
                yield from map(Permutation(count, self._seed, 0, source, epoch).at, range(count))

        streams = list(map(indices, range(len(self._sources))))
        generator = np.random.default_rng(self._seed)
        limits = np.cumsum(self._shares)[:-1]
        for number in itertools.count():
            source = int(limits.searchsorted(generator.random(), "right"))
            yield number, source, next(streams[source])

    def _sample(self, number: int, position: int, index: int) -> Sample:
        source = self._sources[position]
        generator = np.random.default_rng(seed_sequence(self._seed, 1, number))
        step = source.windows[index]
        goal = source.windows[source.goal(index, generator.random())]
        images = [_resized(each["image"], self._size) for each in (step, goal)]
        if self._augments:
            draws = generator.random(6).tolist()
            images = [augmented(image, draws) for image in images]
        text = bytes_from_text(step["instruction"])
        present = {"image_primary": np.True_, "timestep": np.True_}
        return {
            "observation": {
                "image_primary": images[0][np.newaxis],
                "timestep": np.array([step["step"]], np.int32),
                "pad_mask_dict": {key: np.ones(1, bool) for key in present},
                "pad_mask": np.ones(1, bool),
            },
            "task": {
                "language_instruction": text,
                "image_primary": images[1],
                "timestep": np.int32(goal["step"]),
                "pad_mask_dict": {"language_instruction": np.bool_(len(text)), **present},
            },
            "action": source.normalised(step["action"])[np.newaxis],
            "dataset_name": source.name.encode(),
            "absolute_action_mask": np.arange(step["action"].size) == step["action"].size - 1,
        }


class _Source:
    """A source holds one dataset's steps, and the statistics of its training episodes."""

    def __init__(
        self,
        source: Dataset | PathLike,
        train: bool,
        camera: str | None,
        known: Mapping[str, Any] | None,
    ) -> None:
        training, validation = adapted(source, "openvla")
        self.name = training.name
        if not (train or validation):
            raise UsageError(
                f"{training.path} has no validation episodes. Draw some with --make-split val=0.1."
            )
        if known is not None and self.name not in known:
            raise UsageError(f"statistics has no entry for {self.name}, only {', '.join(known)}.")
        self.statistics = _as_arrays(known[self.name] if known else _statistics(training))
        chosen, lengths = _labelled(training if train else validation)
        self._ends = np.cumsum(lengths)
        if camera is None:
            camera = views(chosen.schema).outside[0].name
            if chosen.schema.with_role(Role.CAMERA)[1:]:
                tell(Note("assumption", f"by its name, {camera} is primary (override: camera=)"))
        self.windows = Windows(chosen, [camera, "action"], rename={camera: "image"})

    def goal(self, index: int, draw: float) -> int:
        """Return the index of a later step of the same episode, or of its last one."""
        last = int(self._ends[self._ends.searchsorted(index, "right")]) - 1
        return min(index + 1 + int(draw * (last - index)), last)

    def normalised(self, action: Array) -> Array:
        declared, action = self.statistics["action"], action.astype(np.float32)
        low, high = declared["q01"].astype(np.float32), declared["q99"]
        scaled = np.clip(2 * (action - low) / (high - low + 1e-8) - 1, -1, 1)
        values = np.where(declared["mask"], scaled, action)
        return np.where(declared["min"] == declared["max"], 0, values).astype(np.float32)


def _labelled(dataset: Dataset) -> tuple[Dataset, list[int]]:
    """Return the episodes that have an instruction, and their lengths."""
    texts = [field.name for field in dataset.schema.with_role(Role.INSTRUCTION)][:1]
    lengths = {
        position: episode.length
        for position, episode in enumerate(dataset)
        if any(name in episode and any(episode[name][:].ravel()) for name in texts)
    }
    if not lengths:
        raise UsageError(
            f"{dataset.path}: no episode has an instruction, and OpenVLA needs one. "
            "Give it with --task TEXT."
        )
    if left_out := len(dataset) - len(lengths):
        text = f"{counted(left_out, 'episode')} without an instruction"
        tell(Note("warning", f"{dataset.path}: OpenVLA leaves out {text}"))
    return edit.select(dataset, positions=list(lengths)), list(lengths.values())


def _statistics(training: Dataset) -> dict[str, Any]:
    found = dataset_statistics(training, ["action"])["action"]
    size = found["mean"].size
    return {
        "action": {
            **{name: found[name] for name in _STATISTICS},
            "mask": np.arange(size) < size - 1,
        },
        "proprio": {name: np.zeros(size) for name in _STATISTICS},
        "num_transitions": found["count"],
        "num_trajectories": len(training),
    }


def _as_arrays(tree: Mapping[str, Any]) -> dict[str, Any]:
    return {k: _as_arrays(v) if isinstance(v, Mapping) else np.array(v) for k, v in tree.items()}


def _resized(image: Array, size: tuple[int, int]) -> Array:
    def scaled(pixels: Array) -> Array:
        return np.array(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.LANCZOS))

    if image.shape[0] >= size[0] and image.shape[1] >= size[1]:
        return scaled(image)
    # Enlarging overshoots at edges. Pillow clips bytes between its two passes; TensorFlow does not.
    planes = list(map(scaled, image.transpose(2, 0, 1).astype(np.float32)))
    return np.asarray(np.clip(np.stack(planes, axis=2).round(), 0, 255), np.uint8)


def augmented(image: Array, draws: Sequence[float]) -> Array:
    """Return an image with TensorFlow's crop and colour changes, given six numbers from 0 to 1.

    `Augment` follows torchvision, whose brightness, contrast and saturation mean other things.
    """
    pixels, side = image.astype(np.float32) / 255, math.sqrt(_CROP_AREA)
    for axis, draw in enumerate(draws[:2]):
        last = image.shape[axis] - 1
        places = last * draw * (1 - side) + np.arange(last + 1, dtype=np.float32) * side
        below = places.astype(np.intp)
        weight = (places % 1).reshape(-1, *[1] * (2 - axis))
        near, far = pixels.take(below, axis), pixels.take(below + 1, axis, mode="clip")
        pixels = near + (far - near) * weight
    brightness, contrast, saturation = (_COLOUR_CHANGE * (2 * draw - 1) for draw in draws[2:5])
    planes = np.clip(np.moveaxis(pixels, 2, 0).copy() + brightness, 0, 1)
    means = planes.mean(axis=(1, 2), keepdims=True)
    red, green, blue = planes = np.clip(means + (planes - means) * (1 + contrast), 0, 1)

    value = planes.max(axis=0)
    chroma = value - planes.min(axis=0)
    divisor = np.maximum(chroma, 1e-12)
    sixths = np.select(
        [value == red, value == green],
        [(green - blue) / divisor, (blue - red) / divisor + 2],
        (red - green) / divisor + 4,
    )
    sixths += 6 * _HUE_CHANGE * (2 * draws[5] - 1)
    chroma = np.minimum(chroma * (1 + saturation), value)
    angles = ((sixths + start) % 6 for start in (5, 3, 1))
    channels = [value - chroma * np.clip(np.minimum(a, 4 - a), 0, 1) for a in angles]
    return np.asarray(np.stack(channels, axis=2) * 255.5, np.uint8)
