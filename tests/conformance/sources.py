"""One small painted dataset for each reader, none of them written by demoreel but the cache."""

import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import demoreel
import rlds_by_hand as rlds
from support import folders, hdf5_files, lerobot_files, memory, ros_logs, sources, zarr_buffers
from support.painted import encode, paint

LENGTHS = (5, 3, 4)


class Source(NamedTuple):
    build: Callable
    writable: bool = True
    upside_down: bool = False
    options: tuple = ()
    action: str | None = None

    def open(self, folder):
        dataset = demoreel.open(self.build(folder), **dict(self.options))
        return demoreel.edit.set_action(dataset, self.action) if self.action else dataset


def awkward_rlds(folder):
    """All that some target has no place for."""
    steps = {
        "observation/image": rlds.image(40, 40, 3),
        "observation/depth": rlds.image(40, 40, 1, dtype="uint16", encoding="png"),
        "observation/state": rlds.tensor("float64", 2, encoding="bytes"),
        "observation/points": rlds.tensor("float32", None, 3, encoding="bytes"),
        "observation/pose": rlds.tensor("float32", 2, 2),
        "observation/ticks": rlds.tensor("uint64"),
        "action": rlds.tensor("int32", 2),
        "language_instruction": rlds.text(),
        "remark": rlds.text(),
        "is_first": rlds.tensor("bool"),
        "is_last": rlds.tensor("bool"),
    }

    def episode(number, length):
        rows = range(length)
        depths = [np.full((40, 40), 60_000 + step, np.uint16) for step in rows]
        return {
            "observation/image": [encode(paint(number, step)) for step in rows],
            "observation/depth": [encode(depth, "PNG") for depth in depths],
            "observation/state": [np.array([1.7e9 + step / 7, number]).tobytes() for step in rows],
            "observation/points": [np.ones((step, 3), np.float32).tobytes() for step in rows],
            "observation/pose": np.arange(length * 4) / 4,
            "observation/ticks": np.arange(length, dtype=np.uint64) + np.uint64(2**63),
            "action": np.arange(length * 2) + 2**24 + 1,
            "language_instruction": [f"étape {step // 2} 左" for step in rows],
            "remark": [b"caf\xe9", *[b""] * (length - 1)],
            "is_first": np.arange(length) == 0,
            "is_last": np.arange(length) == length - 1,
            "episode_metadata/scores": np.array([number, np.nan, 0.5]),
        }

    attributes = {"episode_metadata/scores": rlds.tensor("float32", 3)}
    episodes = [episode(number, length) for number, length in enumerate(LENGTHS)]
    built = sources.custom(folder, steps, *episodes, attributes=attributes)
    (built / "LICENSE").write_text("terms")
    return built


def own_hdf5(folder):
    for number, length in enumerate(LENGTHS):
        arrays = memory.numbered_episode(number, length)
        del arrays["language_instruction"]
        hdf5_files.write_file(folder / f"run{number}.h5", arrays, {"/": {"operator": number}})
    return folder


def ros(folder):
    for number, length in enumerate(LENGTHS):
        times = [(step, 100 * step) for step in range(length)]
        messages = [
            *(ros_logs.jpeg("/top/compressed", ms, paint(number, step)) for step, ms in times),
            *(ros_logs.joints("/command", ms, {"elbow": step / 3}) for step, ms in times),
            *(ros_logs.joints("/joint_states", ms, {"elbow": step / 7}) for step, ms in times),
        ]
        ros_logs.write_log(folder / f"run{number}", messages)
    return folder


def torchrl(folder):
    """A memory-mapped TensorDict. The one that TorchRL itself writes is among the oracles."""
    counters = zarr_buffers.counters(LENGTHS)
    tensors = {
        "episode": counters[:, 0].astype(np.int64),
        "action": counters / 8,
        "pixels": zarr_buffers.frames(LENGTHS).transpose(0, 3, 1, 2),
    }
    meta = {
        "shape": [sum(LENGTHS)],
        "device": "cpu",
        "_type": "<class 'tensordict._td.TensorDict'>",
    }
    for name, values in tensors.items():
        (folder / f"{name}.memmap").write_bytes(values.tobytes())
        meta[name] = {"device": "cpu", "shape": values.shape, "dtype": f"torch.{values.dtype}"}
    (folder / "meta.json").write_text(json.dumps(meta))
    return folder


def cache(folder):
    demoreel.cache(memory.numbered(LENGTHS), folder / "cache", workers=1)
    return folder / "cache"


AT_10_HZ = (("fps", 10),)
MASKS = {"train": [0, 10], "valid": [2], "better": [2, 10]}
SOURCES = {
    "rlds": Source(lambda f: sources.toy(f, {"train": [[5], [3]], "val": [[4]]}), options=AT_10_HZ),
    "awkward-rlds": Source(awkward_rlds, options=AT_10_HZ),
    "lerobot": Source(lambda f: lerobot_files.write_lerobot(f, "v3.0", LENGTHS)),
    "lerobot-v2.1": Source(lambda f: lerobot_files.write_lerobot(f, "v2.1", LENGTHS, images=True)),
    "lerobot-v2.0": Source(lambda f: lerobot_files.write_lerobot(f, "v2.0", LENGTHS)),
    "aloha": Source(lambda f: hdf5_files.write_aloha(f, LENGTHS, base=True)),
    "raw-aloha": Source(lambda f: hdf5_files.write_aloha(f, LENGTHS, compress=False, sim=True)),
    "robomimic": Source(
        lambda f: hdf5_files.write_robomimic(f / "a.hdf5", LENGTHS, demos=(0, 2, 10), masks=MASKS)
    ),
    "libero": Source(lambda f: hdf5_files.write_libero(f / "a.hdf5"), upside_down=True),
    "own-hdf5": Source(own_hdf5, writable=False, options=AT_10_HZ),
    "diffusion-policy": Source(zarr_buffers.write_diffusion_policy, options=AT_10_HZ),
    "world-model": Source(zarr_buffers.write_unified_world_model, options=AT_10_HZ),
    "torchrl": Source(torchrl, writable=False, options=AT_10_HZ),
    "ros": Source(ros, writable=False, action="command"),
    "folders": Source(lambda f: folders.unitree(f, LENGTHS), writable=False),
    "cache": Source(cache, writable=False),
}
