"""Provide the reader that lerobot calls for a folder whose `storage_format` is demoreel's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from lerobot.datasets.dataset_reader import BaseDatasetReader
from lerobot.datasets.feature_utils import check_delta_timestamps, get_delta_indices
from lerobot.datasets.utils import resolve_episode_indices
from lerobot.datasets.video_utils import (
    apply_rgb_transforms,
    convert_image_depth_units,
    image_depth_units,
)

from demoreel.api.no_copy import open_no_copy
from demoreel.model.errors import DemoreelError
from demoreel.model.wording import counted
from demoreel.torch.lerobot_items import Item, Items, Rows


class DatasetReader(BaseDatasetReader):  # type: ignore[misc]
    """Serve `LeRobotDataset`'s items from the source that the folder names.

    The arguments are lerobot's. Those for its own storage, such as `token`, are ignored: a source
    finds its credentials as it does in `demoreel.open`.
    """

    def __init__(
        self,
        meta: Any,
        episodes: list[int] | None = None,
        delta_timestamps: dict[str, list[float]] | None = None,
        image_transforms: Callable[..., Any] | None = None,
        tolerance_s: float = 1e-4,
        return_uint8: bool = False,
        depth_output_unit: str = "mm",
        **_storage: Any,
    ) -> None:
        self.root = Path(meta.root)
        opened = open_no_copy(self.root)
        self.episodes = resolve_episode_indices(episodes, meta.total_episodes)
        self.set_image_transforms(image_transforms)
        self.delta_indices = None
        if delta_timestamps is not None:
            check_delta_timestamps(delta_timestamps, meta.fps, tolerance_s)
            self.delta_indices = get_delta_indices(delta_timestamps, meta.fps)
        lengths = np.array(meta.episodes.data.column("length").to_numpy(), np.int64)
        tasks = dict(zip(meta.tasks.index, meta.tasks["task_index"].tolist(), strict=True))
        keys, offsets = list(meta.features), self.delta_indices or {}
        self._items = Items(
            opened.dataset, opened.features, lengths, tasks, keys, offsets, return_uint8
        )
        # lerobot keeps the stored order, whatever that of the list.
        chosen = range(len(lengths)) if self.episodes is None else self.episodes
        self._rows = Rows(lengths, np.unique(np.array(chosen, np.int64)))
        self._held_out = opened.held_out.intersection(chosen)
        self._cameras, self._depths = meta.camera_keys, meta.depth_keys
        self._depth_units, self._depth_output_unit = image_depth_units(meta), depth_output_unit

    @property
    def num_frames(self) -> int:
        return len(self._rows)

    @property
    def num_episodes(self) -> int:
        return len(self._rows.episodes if self.episodes is None else self.episodes)

    @property
    def absolute_to_relative_idx(self) -> Mapping[int, int] | None:
        """Only lerobot's sampler asks for this, so it is where training on held-out data stops."""
        if 0 < len(self._held_out) < len(self._rows.episodes):
            raise DemoreelError(
                f"{self.root}: this run would train on "
                f"{counted(len(self._held_out), 'held-out episode')}. Give lerobot-train the "
                "`--dataset` flags that `demoreel prepare` printed."
            )
        return None if self.episodes is None else self._rows

    def get_item(self, idx: int) -> Item:
        return self.get_items([idx])[0]

    def get_items(self, indices: Sequence[int]) -> list[Item]:
        items = self._items.read(*self._rows.locate(indices))
        for item in items:
            apply_rgb_transforms(item, self._image_transforms, self._cameras, self._depths)
            convert_image_depth_units(item, self._depth_units, self._depth_output_unit)
        return items


def localize_root(repo_id: str | None, root: str | Path, *_: Any, **__: Any) -> NoReturn:
    """lerobot offers a remote root to every reader. Only a source may be remote, not its folder."""
    raise FileNotFoundError("demoreel's folders are local, though their source may be remote")


DATASET_READER = DatasetReader
