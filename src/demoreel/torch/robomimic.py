"""Provide a stand-in for the `RobomimicDataset` of unified-world-model."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from demoreel.api.paths import PathLike
from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.model.extras import import_extra
from demoreel.model.field import Field
from demoreel.torch.buffer import Buffer, open_buffer
from demoreel.torch.demos import ACTION, OBSERVATION, wanted_fields
from demoreel.train.batch_memory import ArrayMemory
from demoreel.train.checks import whole_number
from demoreel.train.windows import Windows

torch = import_extra("torch", "torch", "demoreel.torch")

# Published results depend on these seeds, and on the exact form of the draws.
_VALIDATION_SEED, _SUBSAMPLE_SEED = 0, 1


class RobomimicDataset(torch.utils.data.Dataset):  # type: ignore[name-defined,misc]
    """Serve every run of `seq_len` steps, as `{"obs": {key: tensor}, "action": tensor}`.

    Images are uint8, time x height x width x channel, and the rest float32. Nothing is padded.

    Args:
        name: A label for the dataset.
        hdf5_path_globs: One glob or several. `~` and `$VAR` are expanded.
        buffer_path: Where the buffer is built on first use, and again if its sources change.
        shape_meta: `{"obs": {key: {"shape": [...], "type": "rgb" | "low_dim"}}, "action":
            {"shape": [...]}}`. Only these keys are loaded.
        seq_len: The steps in a sample.
        val_ratio: The share of episodes that `get_validation_dataset` gets.
        subsample_ratio: The share of the other episodes to train on.
        flip_rgb: Turn images upside down.

    Raises:
        UsageError: If the globs match nothing, or the files do not fit `shape_meta`.

    Example:
        ```py
        from demoreel.torch import RobomimicDataset

        shape_meta = {"obs": {"robot0_eef_pos": {"shape": [3]}}, "action": {"shape": [7]}}
        dataset = RobomimicDataset("lift", "lift/*.hdf5", "lift_buffer", shape_meta, seq_len=16)
        ```
    """

    def __init__(
        self,
        name: str,
        hdf5_path_globs: PathLike | Iterable[PathLike],
        buffer_path: PathLike,
        shape_meta: Mapping[str, Any],
        seq_len: int,
        val_ratio: float = 0.0,
        subsample_ratio: float = 1.0,
        flip_rgb: bool = False,
    ) -> None:
        self.name = name
        self.seq_len = whole_number("seq_len", seq_len, 1)
        self.flip_rgb = bool(flip_rgb)
        for option, ratio in (("val_ratio", val_ratio), ("subsample_ratio", subsample_ratio)):
            if not np.isfinite(ratio):
                raise UsageError(f"{option} cannot be {ratio}. Give a share between 0 and 1.")
        self._fields = wanted_fields(shape_meta)
        self.buffer = open_buffer(hdf5_path_globs, buffer_path, self._fields, self.flip_rgb)
        self.train_mask, self.val_mask = _draw(self.buffer.num_episodes, val_ratio, subsample_ratio)
        self.sampler = _Sampler(self.buffer, self._fields, self.seq_len, self.train_mask)

    def get_validation_dataset(self) -> RobomimicDataset:
        """Return a dataset over the same buffer, with `val_mask` as its `train_mask`."""
        validation = copy.copy(self)
        validation.train_mask = self.val_mask
        validation.sampler = _Sampler(self.buffer, self._fields, self.seq_len, self.val_mask)
        return validation

    def __len__(self) -> int:
        return len(self.sampler)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return _item(self.sampler.sample_sequence(index))

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """PyTorch's `DataLoader` asks for a batch at once. A subclass's own items are honoured."""
        plain = type(self).__getitem__ is RobomimicDataset.__getitem__
        if not (plain and type(self.sampler) is _Sampler):
            return [self[index] for index in indices]
        return list(map(_item, self.sampler.sample_sequences(indices)))

    def __repr__(self) -> str:
        return (
            f"<RobomimicDataset {self.name}: {len(self):,} samples from "
            f"{int(self.train_mask.sum()):,} of {self.buffer.num_episodes:,} episodes>"
        )


class _Sampler:
    def __init__(self, buffer: Buffer, fields: Sequence[Field], length: int, mask: Array) -> None:
        self._fields = fields
        offsets = {field.name: range(length) for field in fields}
        self._windows = Windows(buffer.select(mask), offsets, edges="drop")
        self._memory = ArrayMemory(spares=2)

    def __len__(self) -> int:
        return len(self._windows)

    def sample_sequence(self, index: int) -> dict[str, Array]:
        return self.sample_sequences([index])[0]

    def sample_sequences(self, indices: Sequence[int]) -> list[dict[str, Array]]:
        batch = self._windows._batch(indices, self._memory)
        arrays = {
            field.name: batch[field.name].astype(field.dtype, copy=False) for field in self._fields
        }
        return [{key: rows[row] for key, rows in arrays.items()} for row in range(len(indices))]


def _item(flat: Mapping[str, Array]) -> dict[str, Any]:
    tensors = {key: torch.from_numpy(values) for key, values in flat.items()}
    action = tensors.pop(ACTION)
    return {"obs": {k.removeprefix(OBSERVATION): v for k, v in tensors.items()}, ACTION: action}


def _draw(count: int, val_ratio: float, subsample_ratio: float) -> tuple[Array, Array]:
    """Return the masks of the training and the validation episodes."""
    validation = np.zeros(count, bool)
    if val_ratio > 0:
        size = min(max(1, round(val_ratio * count)), count - 1)
        validation[np.random.default_rng(_VALIDATION_SEED).choice(count, size, replace=False)] = 1
    training = ~validation
    if subsample_ratio < 1:
        candidates = np.flatnonzero(training)
        size = max(1, round(subsample_ratio * len(candidates)))
        kept = np.random.default_rng(_SUBSAMPLE_SEED).choice(candidates, size, replace=False)
        training = np.isin(np.arange(count), kept)
    return training, validation
