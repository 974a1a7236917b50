"""Write a small RLDS dataset: a drawn two-joint arm that reaches for a coloured block.

Usage: make_example.py FOLDER
"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import rlds_by_hand as rlds

SIDE = 128
COLOURS = ["red", "green", "blue"]
FEATURES = rlds.episode_features(
    {
        "observation/image": rlds.image(SIDE, SIDE, 3),
        "observation/state": rlds.tensor("float32", 2),
        "action": rlds.tensor("float32", 2),
        "reward": rlds.tensor("float32"),
        "is_first": rlds.tensor("bool"),
        "is_last": rlds.tensor("bool"),
        "language_instruction": rlds.text(),
    },
    {"episode_metadata/seed": rlds.tensor("int64")},
)


def arm_points(angles):
    headings = np.cumsum(angles)
    links = 42 * np.stack([np.cos(headings), -np.sin(headings)], axis=1)
    return [tuple(point) for point in np.cumsum([(SIDE / 2, SIDE - 12), *links], axis=0)]


def draw(angles, goal, colour):
    picture = Image.new("RGB", (SIDE, SIDE), "wheat")
    pen = ImageDraw.Draw(picture)
    x, y = arm_points(goal)[-1]
    pen.rectangle((x - 7, y - 7, x + 7, y + 7), fill=colour)
    pen.line(arm_points(angles), fill="dimgray", width=6, joint="curve")
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=95)
    return file.getvalue()


def episode(seed):
    rng = np.random.default_rng(seed)
    length = int(rng.integers(30, 50))
    start, goal = rng.uniform((1.0, -1.0), (2.1, 1.0), (2, 2))
    path = np.linspace(start, goal, length + 1)
    colour = COLOURS[seed % len(COLOURS)]
    steps = np.arange(length)
    return {
        "steps/observation/image": [draw(angles, goal, colour) for angles in path[:-1]],
        "steps/observation/state": path[:-1],
        "steps/action": path[1:],
        "steps/reward": (steps == length - 1).astype(float),
        "steps/is_first": steps == 0,
        "steps/is_last": steps == length - 1,
        "steps/language_instruction": [f"reach the {colour} block"] * length,
        "episode_metadata/seed": np.array(seed),
    }


def make_example(folder):
    shards = [map(episode, range(6)), map(episode, range(6, 12))]
    return rlds.write_dataset(Path(folder) / "1.0.0", "reach", FEATURES, {"train": shards})


if __name__ == "__main__":
    print(f"Wrote {make_example(sys.argv[1])}")
