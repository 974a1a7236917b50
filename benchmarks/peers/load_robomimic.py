"""robomimic's SequenceDataset, and a Zarr buffer in the layout of unified-world-model."""

import h5py
import numcodecs
import numpy as np
import torch
import zarr
from load_work import CAMERAS, LOW_DIM, STEPS, serve, stock_loader

_CHUNK_BYTES = 2 << 20


def sequence_dataset(path):
    from robomimic.utils import obs_utils
    from robomimic.utils.dataset import SequenceDataset

    modalities = {"obs": {"low_dim": list(LOW_DIM), "rgb": list(CAMERAS)}}
    obs_utils.initialize_obs_utils_with_obs_specs(modalities)
    dataset = SequenceDataset(
        path,
        obs_keys=[*CAMERAS, *LOW_DIM],
        dataset_keys=["actions"],
        seq_length=STEPS,
        pad_seq_length=False,
        hdf5_cache_mode="low_dim",
        load_next_obs=False,
    )
    return stock_loader(dataset)


def convert_to_zarr(path, folder):
    root = zarr.open_group(folder, mode="w")
    sources = {f"obs.{key}": f"obs/{key}" for key in (*CAMERAS, *LOW_DIM)} | {"action": "actions"}
    with h5py.File(path) as file:
        demos = [file[f"data/demo_{number}"] for number in range(len(file["data"]))]
        ends = np.cumsum([len(demo["actions"]) for demo in demos])
        for key, source in sources.items():
            shape = demos[0][source].shape[1:]
            is_image = len(shape) == 3
            array = root.zeros(
                f"data/{key}",
                shape=(int(ends[-1]), *shape),
                chunks=(1 if is_image else min(ends[-1], _CHUNK_BYTES // 4 // shape[0]), *shape),
                dtype=np.uint8 if is_image else np.float32,
                compressor=numcodecs.Blosc("lz4", 5 if is_image else 0, numcodecs.Blosc.NOSHUFFLE),
            )
            for demo, end in zip(demos, ends, strict=True):
                array[end - len(demo[source]) : end] = demo[source][:]
    root.array("meta/episode_ends", ends)


class ZarrWindows(torch.utils.data.Dataset):
    def __init__(self, folder):
        root = zarr.open_group(folder, mode="r")
        self.arrays = dict(root["data"].arrays())
        ends = root["meta/episode_ends"][:].tolist()
        spans = zip([0, *ends], ends, strict=False)
        self.starts = [start for first, end in spans for start in range(first, end - STEPS + 1)]

    def __len__(self):
        return len(self.starts)

    def __getitem__(self, index):
        rows = slice(self.starts[index], self.starts[index] + STEPS)
        return {key: torch.from_numpy(array[rows]) for key, array in self.arrays.items()}


def zarr_buffer(folder):
    return stock_loader(ZarrWindows(folder))


if __name__ == "__main__":
    serve(sequence_dataset, convert_to_zarr, zarr_buffer)
