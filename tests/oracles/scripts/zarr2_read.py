"""A replay buffer as zarr-python 2 reads it, under the checks that Diffusion Policy makes."""

import zarr
from imagecodecs.numcodecs import register_codecs

from dumping import dump_each


def read(path):
    source = zarr.ZipStore(path, mode="r") if path.is_file() else zarr.DirectoryStore(path)
    root = zarr.open(source, mode="r")
    # The trainers copy these two groups into memory before they use them.
    copy = zarr.MemoryStore()
    for group in ("/meta", "/data"):
        zarr.copy_store(source, copy, source_path=group, dest_path=group)
    copied = zarr.group(copy)
    rows = copied["meta/episode_ends"][-1]
    assert all(array.shape[0] == rows for _, array in copied["data"].items())
    seen = {"attrs": root.attrs.asdict()}
    for name, group in root.groups():
        for key, array in group.arrays():
            # As lists, since this NumPy's pickles would not load in every other.
            seen[f"{name}/{key}"] = (array.dtype.name, array[...].tolist())
    return seen


if __name__ == "__main__":
    register_codecs(verbose=False)
    dump_each(read)
