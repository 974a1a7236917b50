"""Serve the items of openpi's `create_torch_dataset` from any source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from demoreel import edit
from demoreel.api.no_copy import as_lerobot
from demoreel.api.paths import Paths
from demoreel.api.reading import as_dataset
from demoreel.formats.lerobot.names import ACTION, TASK
from demoreel.formats.lerobot.no_copy import episode_tasks
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.extras import import_extra
from demoreel.torch.adapting import adapted
from demoreel.torch.lerobot_items import Item, Items, Rows
from demoreel.train.checks import whole_number
from demoreel.trainers.weights import repeated

torch = import_extra("torch", "torch", "demoreel.torch")


class OpenPIDataset(torch.utils.data.Dataset):  # type: ignore[name-defined,misc]
    """Serve one item for each step, as openpi reads it from the output of `demoreel.prepare`.

    Images are float32 from 0 to 1, channels first. `prompt` is the step's instruction.

    Args:
        source: A dataset or its path, or a list of them to merge. Held-out episodes are left out.
        action_horizon: The steps of each action chunk. The last step repeats past the end.
        action_sequence_keys: The features that are chunked.
        weights: Each source's share of the items, which is reached by repeating its episodes.

    Raises:
        UsageError: If the source does not suit openpi, as in `demoreel.prepare`.

    Example:
        ```py
        from demoreel.torch import OpenPIDataset

        dataset = OpenPIDataset("aloha_episodes", action_horizon=50)
        dataset[0]["action"].shape  # 50 x 14
        ```
    """

    def __init__(
        self,
        source: Dataset | Paths | Sequence[Dataset],
        action_horizon: int,
        action_sequence_keys: Sequence[str] = (ACTION,),
        *,
        weights: Sequence[float] | None = None,
    ) -> None:
        chunk = range(whole_number("action_horizon", action_horizon, 1))
        listed: Any = source if isinstance(source, list | tuple) else [source]
        sources = list(map(as_dataset, listed))
        dataset, features = as_lerobot(adapted(edit.merge(sources), "openpi")[0])
        tasks: dict[str, int] = {}
        lengths = np.zeros(len(dataset), np.int64)
        for position, episode in enumerate(dataset):
            if not any(episode_tasks(features, episode, tasks)[0]):
                raise UsageError(
                    f"{dataset.path}: episode {dataset.numbers[position]} has no instruction, and "
                    "openpi would learn from an empty prompt. Give it with --tasks-from FILE, or "
                    "leave the episode out with --delete."
                )
            lengths[position] = episode.length
        offsets = dict.fromkeys(action_sequence_keys, chunk)
        self._items = Items(dataset, features, lengths, tasks, features.declared(), offsets, False)
        positions: Sequence[int] = range(len(dataset))
        if weights is not None:
            positions = repeated(dataset, positions, sources, weights)
        self._rows = Rows(lengths, np.array(positions))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Item:
        (item,) = self._items.read(*self._rows.locate([index]))
        return item | {"prompt": item[TASK]}
