"""Spoil some Push-T demonstrations, train the example's policy on three subsets, and run it."""

import json
import sys
from pathlib import Path

import gym_pusht  # noqa: F401  (registers the environment)
import gymnasium
import numpy as np
import torch

sys.path[:0] = [str(Path(__file__).parents[2] / folder) for folder in ("examples", "src")]

from pusht_training import trained_policy  # noqa: E402

import demoreel  # noqa: E402
from train_pusht import HISTORY, HORIZON, SIDE  # noqa: E402

SPOILT, KEPT, EXECUTED, MOST_STEPS = 0.3, 0.7, 4, 300


def shrunk(images):
    """Halve 96x96 images in the same way for training and for running."""
    blocks = np.reshape(images, (-1, SIDE, 96 // SIDE, SIDE, 96 // SIDE, 3))
    return blocks.mean(axis=(2, 4), dtype=np.float32).round().astype(np.uint8)


def spoil(episode, kind, other, random):
    """Return an episode of the same length, with one of four faults."""
    action = episode["action"]
    steps = np.arange(len(action))
    if kind == 0:  # A shaking hand.
        return episode | {"action": action + random.normal(0, 25, action.shape).astype("f4")}
    if kind == 1:  # Actions that were logged 1.5 s late.
        return episode | {"action": action[(steps - 15).clip(0)]}
    if kind == 2:  # The actions of another episode.
        return episode | {"action": other["action"][steps * len(other["action"]) // len(steps)]}
    start, pause = len(steps) // 3, min(40, len(steps) // 2)
    held = np.where(steps < start, steps, np.maximum(start, steps - pause))
    return {name: values[held] for name, values in episode.items()}


def train(data, steps, seed):
    normaliser = demoreel.Normaliser.fit(data, ["state", "action"])
    seen = range(1 - HISTORY, 1)
    offsets = {"img": seen, "state": seen, "action": range(HORIZON)}
    windows = demoreel.Windows(data, offsets, normaliser=normaliser)
    loader = demoreel.Loader(windows, 64, seed=seed, shuffle=True, workers=1, tensors=True)
    return trained_policy(loader, steps, seed), normaliser


@torch.no_grad()
def roll_out(policy, normaliser, world, seed):
    """Return whether the block reached the goal, and the most of the goal that it covered."""
    history = [world.reset(seed=seed)[0]] * HISTORY
    coverage = 0.0
    for _ in range(MOST_STEPS // EXECUTED):
        state = np.zeros((HISTORY, 5), np.float32)
        state[:, :2] = [seen["agent_pos"] for seen in history[-HISTORY:]]
        images = shrunk([seen["pixels"] for seen in history[-HISTORY:]])
        batch = {"img": images, "state": normaliser.apply({"state": state})["state"]}
        planned = policy({name: torch.as_tensor(values)[None] for name, values in batch.items()})
        for action in normaliser.invert({"action": planned[0].numpy()})["action"][:EXECUTED]:
            seen, _, _, _, info = world.step(action.clip(0, 512))
            history.append(seen)
            coverage = max(coverage, info["coverage"])
            if info["is_success"]:
                return True, coverage
    return False, coverage


def main(source, scratch, seeds, steps, trials):
    torch.set_num_threads(1)
    clean = [
        {"img": shrunk(e["img"][:]), "state": e["state"][:], "action": e["action"][:]}
        for e in demoreel.open(source)
    ]
    world = gymnasium.make("gym_pusht/PushT-v0", obs_type="pixels_agent_pos")
    for seed in range(int(seeds)):
        random = np.random.default_rng(seed)
        spoilt = random.permutation(len(clean))[: round(SPOILT * len(clean))].tolist()
        episodes = list(clean)
        for turn, number in enumerate(spoilt):
            episodes[number] = spoil(clean[number], turn % 4, clean[number - 1], random)
        data = demoreel.from_episodes(episodes, fps=10)
        scores = demoreel.score(data, images=False, workers=1, quiet=True)
        data = demoreel.cache(data, Path(scratch, str(seed)), store="raw", workers=1, quiet=True)
        count = round(KEPT * len(clean))
        subsets = {
            "all": list(range(len(clean))),
            "random 70%": random.permutation(len(clean))[:count].tolist(),
            "best-scored 70%": [e.episode for e in scores.episodes if e.rank <= count],
        }
        for name, numbers in subsets.items():
            trained = train(demoreel.edit.select(data, positions=numbers), int(steps), seed)
            runs = [roll_out(*trained, world, 1000 * (seed + 1) + n) for n in range(int(trials))]
            successes, coverage = np.mean(runs, axis=0).tolist()
            left = len({*numbers} & {*spoilt})
            print(json.dumps([name, seed, left, successes, coverage]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
