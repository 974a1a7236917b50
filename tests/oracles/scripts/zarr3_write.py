"""Buffers as zarr-python 3 writes them, in both formats. Usage: zarr3_write.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import zarr
from zarr import codecs

LENGTHS = (5, 3)
VALUES = np.arange(48, dtype=np.float32).reshape(8, 2, 3)

for version in (2, 3):
    root = zarr.open_group(Path(sys.argv[1], f"{version}.zarr"), mode="w", zarr_format=version)
    root.attrs["fps"] = 15
    root.create_array("meta/episode_ends", data=np.cumsum(LENGTHS))
    root.create_array("meta/gravity", data=np.array(9.81))
    data = root.create_group("data")
    data.create_array("default", data=VALUES, chunks=(3, 2, 3))
    data.create_array("reward", data=np.eye(8)[7], chunks=(3,))
    data.create_array("black", data=np.zeros((8, 16, 16, 3), np.uint8))
    data.create_array("task", shape=(8,), dtype=str)[:] = np.array(list("abcdefgü"), object)
    if version == 3:
        data.create_array("sharded", data=VALUES, chunks=(2, 2, 3), shards=(4, 2, 3))
        data.create_array(
            "sharded_across",
            data=VALUES,
            chunks=(3, 1, 2),
            shards={"shape": (6, 2, 2), "index_location": "start"},
            filters=[codecs.TransposeCodec(order=(2, 0, 1))],
            compressors=None,
        )
        data.create_array("sharded_reward", data=np.eye(8)[7], chunks=(2,), shards=(8,))
        texts = data.create_array("sharded_text", shape=(8,), dtype=str, chunks=(2,), shards=(6,))
        texts[:] = np.array(list("abcdefgü"), object)
        frames = (np.arange(8 * 4800) % 251).astype(np.uint8).reshape(8, 40, 40, 3)
        data.create_array(
            "sharded_camera",
            data=frames,
            chunks=(2, 40, 40, 3),
            shards=(6, 40, 40, 3),
            compressors=codecs.BloscCodec(),
        )
        data.create_array(
            "chained",
            data=VALUES,
            chunks=(3, 2, 3),
            filters=[codecs.TransposeCodec(order=(1, 2, 0))],
            serializer=codecs.BytesCodec(endian="big"),
            compressors=[codecs.BloscCodec(), codecs.Crc32cCodec()],
            chunk_key_encoding={"name": "v2", "separator": "."},
        )
