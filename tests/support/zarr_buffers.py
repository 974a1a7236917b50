"""Painted replay buffers, written by hand to the Zarr 2 specification."""

import json
import zipfile
from itertools import product

import numcodecs
import numpy as np

from support.painted import paint

BLOSC = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 0, "blocksize": 0}
UMI_JPEG_XL = {"id": "imagecodecs_jpegxl", "level": 99, "lossless": False, "numthreads": 1}
LENGTHS = (5, 3, 4, 6)


def frames(lengths=LENGTHS, camera=0, size=(40, 40)):
    return np.array([paint(e, s, camera, *size) for e, n in enumerate(lengths) for s in range(n)])


def counters(lengths=LENGTHS):
    """A row is [episode, step]."""
    return np.array([[e, s] for e, n in enumerate(lengths) for s in range(n)], np.float32)


def write_array(folder, values, chunks=None, compressor=BLOSC, **stated):
    values = np.asarray(values)
    chunks = chunks or (4, *values.shape[1:])
    folder.mkdir(parents=True)
    described = {
        "zarr_format": 2,
        "shape": values.shape,
        "chunks": chunks,
        "dtype": values.dtype.str,
        "compressor": compressor,
        "filters": None,
        "fill_value": 0,
        "order": "C",
    }
    (folder / ".zarray").write_text(json.dumps(described | stated, sort_keys=True))
    grid = (range(-(-size // chunk)) for size, chunk in zip(values.shape, chunks, strict=True))
    for index in product(*grid):
        piece = values[tuple(slice(i * n, (i + 1) * n) for i, n in zip(index, chunks, strict=True))]
        chunk = np.zeros(chunks, values.dtype)
        chunk[tuple(map(slice, piece.shape))] = piece
        (folder / ".".join(map(str, index))).write_bytes(_encode(chunk, compressor))


def _encode(chunk, compressor):
    if compressor is None:
        return chunk.tobytes()
    if not compressor["id"].startswith("imagecodecs_"):
        return numcodecs.get_codec(dict(compressor)).encode(chunk)
    import imagecodecs

    encode = getattr(imagecodecs, compressor["id"].removeprefix("imagecodecs_") + "_encode")
    return encode(chunk[0], **({"level": compressor["level"]} if "level" in compressor else {}))


def write_buffer(path, lengths, arrays, options=None):
    """`options` gives `write_array`'s, by array."""
    for name, values in arrays.items():
        write_array(path / "data" / name, values, **(options or {}).get(name, {}))
    write_array(path / "meta/episode_ends", np.cumsum(lengths, dtype=np.int64), compressor=None)
    for group in (path, path / "data", path / "meta"):
        group.mkdir(exist_ok=True)
        (group / ".zgroup").write_text('{"zarr_format": 2}')
    return path


def zipped(folder, path, prefix="", method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, prefix + str(file.relative_to(folder)))
    return path


def write_diffusion_policy(folder, lengths=LENGTHS, size=(40, 40)):
    """As Push-T: the frames are float32 from 0 to 255."""
    state = counters(lengths)
    arrays = {
        "img": frames(lengths, 0, size).astype(np.float32),
        "state": state,
        "action": state / 8,
    }
    return write_buffer(folder / "replay.zarr", lengths, arrays)


def write_umi(folder, lengths=LENGTHS, size=(40, 40)):
    state = counters(lengths)
    arrays = {
        "camera0_rgb": frames(lengths, 0, size),
        "robot0_eef_pos": state[:, [0, 1, 1]],
        "robot0_eef_rot_axis_angle": state[:, [1, 1, 0]] / 8,
        "robot0_gripper_width": state[:, 1:] / 64,
        "robot0_demo_start_pose": np.repeat(state[:, :1], 6, axis=1).astype(np.float64),
    }
    options = {"camera0_rgb": {"chunks": (1, *size, 3), "compressor": UMI_JPEG_XL}}
    unpacked = write_buffer(folder / "unpacked", lengths, arrays, options)
    return zipped(unpacked, folder / "dataset.zarr.zip")


def write_unified_world_model(folder, lengths=LENGTHS, size=(40, 40), spare=3):
    """The arrays are longer than the episodes."""
    arrays = {
        "obs.agentview": frames(lengths, 0, size),
        "obs.wrist": frames(lengths, 1, size),
        "obs.joints": counters(lengths),
        "action": counters(lengths) / 8,
    }
    arrays = {name: np.concatenate([a, np.zeros_like(a[:spare])]) for name, a in arrays.items()}
    options = {name: {"chunks": (1, *size, 3)} for name in ("obs.agentview", "obs.wrist")}
    return write_buffer(folder / "buffer.zarr", lengths, arrays, options)
