"""Buffers with each way of storing an array that zarr-python 2 has. Usage: zarr2_write.py FOLDER"""

import sys
import warnings
from pathlib import Path

import numcodecs
import numpy as np
import zarr
from imagecodecs.numcodecs import Jpeg2k, Jpegxl, register_codecs

from support.zarr_buffers import LENGTHS, counters, frames

NUMBERS = {
    "default": {},
    "plain": {"compressor": None},
    "fortran": {"order": "F"},
    "nested": {"dimension_separator": "/"},
    "columns": {"chunks": (7, 1)},
    "big_endian": {"dtype": ">f8"},
    "delta": {"filters": [numcodecs.Delta("f4")], "compressor": numcodecs.Zstd()},
    "scaled": {"filters": [numcodecs.FixedScaleOffset(0, 4, "f4", "u1"), numcodecs.CRC32()]},
    "shuffled": {"filters": [numcodecs.Shuffle(4)], "compressor": numcodecs.LZ4()},
    "group/inner": {"compressor": numcodecs.GZip()},
}
FRAMES = {
    "disk": {"compressor": numcodecs.Blosc("zstd", 5, numcodecs.Blosc.BITSHUFFLE), "dtype": "f4"},
    "tiles": {"chunks": (2, 16, 16, 2)},
    "jpeg_xl": {"chunks": (1, 40, 40, 3), "compressor": Jpegxl(level=99, numthreads=1)},
    "jpeg_2000": {"chunks": (1, 40, 40, 3), "compressor": Jpeg2k(level=50)},
}
WORDS = [f"Tür {number}" for number in range(sum(LENGTHS))]


def write(store):
    root = zarr.group(store)
    data, meta = root.create_group("data"), root.create_group("meta")
    for table, values in ((NUMBERS, counters()), (FRAMES, frames())):
        for name, options in table.items():
            data.array(name, values, **({"chunks": (7, *values.shape[1:])} | options))
    data.array("task", np.array(WORDS))
    data.array("utf8", np.array(WORDS, object), object_codec=numcodecs.VLenUTF8(), chunks=7)
    data.array("bytes", np.char.encode(WORDS, "utf-8"))
    data.array("pickled", np.array(WORDS, object), object_codec=numcodecs.Pickle())
    meta.array("gravity", np.array(9.81))
    meta.array("operator", np.array(list("abcd")))
    ends = meta.zeros("episode_ends", shape=0, chunks=8, dtype="i8", compressor=None)
    for end in np.cumsum(LENGTHS):
        ends.append([end])


if __name__ == "__main__":
    register_codecs(verbose=False)
    warnings.filterwarnings("ignore", "Duplicate name")
    write(zarr.DirectoryStore(Path(sys.argv[1], "kinds.zarr")))
    with zarr.ZipStore(Path(sys.argv[1], "kinds.zarr.zip"), mode="w") as store:
        write(store)
