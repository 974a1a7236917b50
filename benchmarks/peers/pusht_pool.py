"""Train the Push-T example's policy in one order, and print its loss on held-out episodes."""

import sys
from pathlib import Path

import torch

sys.path[:0] = [str(Path(__file__).parents[2] / folder) for folder in ("examples", "src")]

from pusht_training import trained_policy  # noqa: E402

import demoreel  # noqa: E402
from train_pusht import HISTORY, HORIZON, loss_of  # noqa: E402


def validation_loss(data, pooled, steps, seed):
    train = demoreel.edit.select(data, split="train")
    normaliser = demoreel.Normaliser.fit(train, ["state", "action"])
    seen = range(1 - HISTORY, 1)
    offsets = {"img": seen, "state": seen, "action": range(HORIZON)}
    train, validation = (
        demoreel.Windows(data, offsets, split=split, normaliser=normaliser)
        for split in ("train", "val")
    )
    # The pool takes the long runs that it would for video with a keyframe every 250 frames.
    train._frames_before = lambda: 125 if pooled else 0
    pool_bytes = pooled * sum(slot.bytes for slot in train.layout.values())
    options = {"shuffle": "pool", "pool_bytes": pool_bytes} if pooled else {"shuffle": True}
    loader = demoreel.Loader(train, 64, seed=seed, workers=0, tensors=True, **options)
    policy = trained_policy(loader, steps, seed)
    with torch.no_grad():
        (batch,) = demoreel.Loader(validation, len(validation), workers=0, tensors=True)
        return float(loss_of(policy, batch))


if __name__ == "__main__":
    torch.set_num_threads(1)
    cache, (pooled, steps, seeds) = sys.argv[1], map(int, sys.argv[2:])
    data = demoreel.edit.make_split(demoreel.open(cache), {"val": 0.1}, seed=0)
    print(*(validation_loss(data, pooled, steps, seed) for seed in range(seeds)))
