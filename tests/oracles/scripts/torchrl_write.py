"""Replay buffers as TorchRL saves them. Usage: torchrl_write.py FOLDER

Episode e has LENGTHS[e] steps. Its frames are painted, and its state is [episode, step].
"""

import sys
from pathlib import Path

import numpy as np
import torch
from tensordict import NonTensorData, NonTensorStack, TensorDict
from torchrl.data import LazyMemmapStorage, LazyTensorStorage, TensorDictReplayBuffer

from support.painted import paint

LENGTHS = (5, 3, 4, 4)


def episode(number):
    length = LENGTHS[number]
    steps = range(length + 1)
    pictures = np.array([[paint(number, s, camera) for s in steps] for camera in (0, 1)])
    top, wrist = torch.from_numpy(pictures).permute(0, 1, 4, 2, 3)
    state = torch.tensor([[number, step] for step in steps], dtype=torch.float32)
    seen = TensorDict({"image": {"top": top, "wrist": wrist / 255}, "state": state}, [length + 1])
    return TensorDict(
        {
            "observation": seen[:-1],
            "action": (state[:-1] / 8).to(torch.bfloat16),
            "episode": torch.full([length], number),
            "noise": state[:-1],
            "done": torch.zeros(length, 1, dtype=torch.bool),
            "next": {
                "observation": seen[1:],
                "noise": -state[1:],
                "reward": state[1:, 1:] / 4,
                "done": state[1:, 1:] == length,
            },
        },
        [length],
    )


def dump(storage, folder, *batches):
    buffer = TensorDictReplayBuffer(storage=storage)
    for batch in batches:
        buffer.extend(batch.clone())
    if folder:
        buffer.dumps(folder)


if __name__ == "__main__":
    out = Path(sys.argv[1])
    episodes = [episode(number) for number in range(len(LENGTHS))]
    steps = torch.cat(episodes)
    labelled = steps.clone()
    labelled["task"] = NonTensorStack(*[NonTensorData(f"task {int(n)}") for n in steps["episode"]])
    labelled["robot"] = "arm"
    labelled["object"] = NonTensorData(object(), batch_size=steps.batch_size)
    labelled["a/b c"] = steps["episode"]
    labelled.memmap(out / "labelled/replay_buffer")
    steps.exclude("episode").memmap(out / "flags")
    steps.select("action").memmap(out / "endless")
    dump(LazyMemmapStorage(30), out / "dumped", steps)
    dump(LazyMemmapStorage(30, scratch_dir=out / "scratch"), None, steps)
    dump(LazyTensorStorage(13), out / "ring", *episodes)
    lanes = torch.stack([steps[:8], steps[8:]])
    dump(LazyTensorStorage(40, ndim=2), out / "parallel", lanes)
    dump(LazyTensorStorage(5), out / "trajectories", lanes)
    lanes.memmap(out / "stacked")
