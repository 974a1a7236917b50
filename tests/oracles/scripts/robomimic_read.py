"""A robomimic file as robomimic trains on it, or an ALOHA folder as ACT++ reads it."""

import cv2
import h5py
import numpy as np
from robomimic.utils import file_utils, obs_utils
from robomimic.utils.dataset import SequenceDataset

from dumping import dump_each


def read_aloha(path):
    with h5py.File(path) as file:
        seen = {"sim": file.attrs["sim"], "action": file["/action"][()], "images": {}}
        for name in ("qpos", "qvel"):
            seen[name] = file[f"/observations/{name}"][()]
        for index, (name, rows) in enumerate(file["/observations/images"].items()):
            seen["images"][name] = rows[()]
            if file.attrs.get("compress", False):
                seen["images"][name] = np.array([cv2.imdecode(row, 1) for row in rows])
                # The visualisers cut each row to its stated length.
                sizes = file["/compress_len"][index].astype(int)
                cut = [cv2.imdecode(row[:size], 1) for row, size in zip(rows, sizes, strict=True)]
                assert np.array_equal(cut, seen["images"][name])
        return seen


def read_robomimic(path):
    with h5py.File(path) as file:
        demo, masks = file["data/demo_0"], list(file.get("mask", ()))
        ranks = {key: values.ndim for key, values in demo["obs"].items()}
        has_next = "next_obs" in demo
    modalities = {
        "rgb": [key for key, rank in ranks.items() if rank == 4],
        "low_dim": [key for key, rank in ranks.items() if rank != 4],
    }
    obs_utils.initialize_obs_utils_with_obs_specs({"obs": modalities})

    def items(mask, cache):
        dataset = SequenceDataset(
            str(path),
            obs_keys=list(ranks),
            dataset_keys=["actions", "rewards", "dones"],
            hdf5_cache_mode=cache,
            load_next_obs=has_next,
            filter_by_attribute=mask,
            seq_length=2,
        )
        return [dataset[index] for index in range(len(dataset))]

    return {
        "env": file_utils.get_env_metadata_from_dataset(str(path)),
        "shapes": dict(file_utils.get_shape_metadata_from_dataset(str(path))),
        "items": items(None, "low_dim"),
        "masks": {mask: items(mask, "all") for mask in masks},
    }


def read(path):
    if path.is_file():
        return read_robomimic(path)
    return {file.name: read_aloha(file) for file in path.rglob("*.hdf5")}


if __name__ == "__main__":
    dump_each(read)
