"""Train a small policy on Push-T, from pictures, on the CPU. It takes about a minute.

The dataset is Diffusion Policy's pusht_cchi_v7_replay.zarr. Needs the torch extra.
"""

import argparse
from itertools import chain, islice, repeat
from pathlib import Path

import torch
from torch import nn

import demoreel

HISTORY, HORIZON, SIDE = 2, 8, 48
REPORTS = 6


class Policy(nn.Module):
    """From the last two pictures and the agent's positions in them, its next eight targets."""

    def __init__(self):
        super().__init__()
        self.eyes = nn.Sequential(
            nn.Conv2d(3 * HISTORY, 16, 4, stride=4),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * (SIDE // 8) ** 2, 64),
        )
        self.head = nn.Sequential(
            nn.Linear(64 + 2 * HISTORY, 256), nn.ReLU(), nn.Linear(256, 2 * HORIZON)
        )

    def forward(self, batch):
        pictures = batch["img"].permute(0, 1, 4, 2, 3).flatten(1, 2)
        agent = batch["state"][..., :2].flatten(1)
        features = torch.cat([self.eyes(1 - pictures / 255), agent], dim=1)
        return self.head(features).view(-1, HORIZON, 2)


def loss_of(policy, batch):
    errors = (policy(batch) - batch["action"]) ** 2
    return errors[~batch["action_is_pad"]].mean()


@torch.no_grad()
def report(step, policy, loader):
    losses = [loss_of(policy, batch) for batch in loader]
    print(f"step {step:5}  validation loss {torch.stack(losses).mean():.4f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("output", type=Path, help="a folder for the cache and the checkpoint")
    parser.add_argument("--steps", type=int, default=1800)
    parser.add_argument("--fraction", type=float, default=1.0, help="of the episodes")
    parser.add_argument("--pool", action="store_true", help="shuffle in a pool, as for video")
    arguments = parser.parse_args()

    data = demoreel.edit.subsample(demoreel.open(arguments.dataset), arguments.fraction)
    data = demoreel.cache(data, arguments.output / "cache", resize=(SIDE, SIDE), store="raw")
    data = demoreel.edit.make_split(data, {"val": 0.1}, seed=0)
    normaliser = demoreel.Normaliser.fit(
        demoreel.edit.select(data, split="train"), ["state", "action"]
    )
    seen = range(1 - HISTORY, 1)
    offsets = {"img": seen, "state": seen, "action": range(HORIZON)}
    train, validation = (
        demoreel.Windows(data, offsets, split=split, normaliser=normaliser)
        for split in ("train", "val")
    )
    shuffle = "pool" if arguments.pool else True
    loader = demoreel.Loader(train, 64, shuffle=shuffle, workers=1, tensors=True)
    validation_loader = demoreel.Loader(validation, 256, workers=1, tensors=True)

    torch.manual_seed(0)
    policy = Policy()
    optimiser = torch.optim.AdamW(policy.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, arguments.steps)
    report(0, policy, validation_loader)
    epochs = chain.from_iterable(repeat(loader))
    for step, batch in enumerate(islice(epochs, arguments.steps), 1):
        optimiser.zero_grad()
        loss_of(policy, batch).backward()
        optimiser.step()
        schedule.step()
        if step % max(1, arguments.steps // REPORTS) == 0:
            report(step, policy, validation_loader)

    parts = {"policy": policy, "normaliser": normaliser, "loader": loader}
    checkpoint = {name: part.state_dict() for name, part in parts.items()}
    torch.save(checkpoint, arguments.output / "checkpoint.pt")


if __name__ == "__main__":
    main()
