"""Read folders through LeRobotDataset, with demoreel registered. Usage: SCRIPT RESULT FOLDER...

The result holds, by folder and then by way of opening it, every item as NumPy values.
"""

import pickle
import sys
import traceback
from pathlib import Path

import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata

import demoreel.lerobot  # noqa: F401


def plain(item):
    return {k: v.numpy().copy() if isinstance(v, torch.Tensor) else v for k, v in item.items()}


def upside_down(images):
    return images.flip(-2)


def ways(meta):
    def seconds(*steps):
        return [step / meta.fps for step in steps]

    first, *others = meta.camera_keys
    windows = {
        first: seconds(-2, 0, 1),
        **dict.fromkeys(others, seconds(1)),
        "observation.state": seconds(0),
        "action": seconds(*range(-1, 5)),
        "frame_index": seconds(0, 2),
    }
    windows = {key: times for key, times in windows.items() if key in meta.features}
    return {
        "plain": {},
        "windows": {"delta_timestamps": windows, "return_uint8": True, "episodes": [2, 0]},
        "transformed": {"image_transforms": upside_down, "depth_output_unit": "m", "episodes": [1]},
    }


def read(folder, options):
    dataset = LeRobotDataset("test/folder", folder, **options)
    # A DataLoader's workers get a pickled copy, and ask for shuffled batches.
    order = torch.randperm(len(dataset), generator=torch.Generator().manual_seed(0)).tolist()
    items = pickle.loads(pickle.dumps(dataset)).__getitems__([*order, 0])
    rows = options.get("episodes") and dict(dataset.absolute_to_relative_idx)
    return {
        "items": [*map(plain, items), plain(dataset[-1])],
        "sizes": (dataset.num_frames, dataset.num_episodes, dataset.episodes, rows),
    }


def read_every_way(folder):
    try:
        meta = LeRobotDatasetMetadata("test/folder", folder)
        return {name: read(folder, options) for name, options in ways(meta).items()}
    except Exception:  # noqa: BLE001  (the test reports it)
        return traceback.format_exc()


if __name__ == "__main__":
    result, *folders = map(Path, sys.argv[1:])
    result.write_bytes(pickle.dumps({folder: read_every_way(folder) for folder in folders}))
