"""One dataset with every kind of feature that TFDS can put in an episode.

Usage: tfds_write_kinds.py OUTPUT
"""

import sys
from pathlib import Path

import numpy as np
from tensorflow_datasets import features as kinds

from support.painted import encode, paint
from tfds_writing import write

LENGTHS = (4, 1, 3)


def tensor(dtype, *shape, **options):
    return kinds.Tensor(shape=shape, dtype=dtype, **options)


def extremes(dtype):
    limits = np.iinfo(dtype)
    return tensor(dtype, 3), lambda r, e, s: np.array([limits.min, limits.max, s], dtype)


def floats(dtype, *shape, **options):
    def make(rng, episode, step):
        return rng.normal(size=[step + 1 if n is None else n for n in shape]).astype(dtype)

    return tensor(dtype, *shape, **options), make


def picture(dtype, *shape):
    def make(rng, episode, step):
        sizes = [20 + step if size is None else size for size in shape]
        if dtype == np.float32:
            return rng.normal(size=sizes).astype(dtype)
        return rng.integers(0, np.iinfo(dtype).max, sizes, dtype, endpoint=True)

    return kinds.Image(shape=shape, dtype=dtype), make


# Each entry is a feature, and its value for a generator, an episode and a step.
OBSERVATION = {
    "image": (
        kinds.Image(shape=(40, 48, 3), encoding_format="jpeg"),
        lambda r, e, s: paint(e, s, 0, 40, 48),
    ),
    "png_as_jpeg": (
        kinds.Image(shape=(41, 45, 3), encoding_format="jpeg"),
        lambda r, e, s: encode(paint(e, s, 1, 41, 45), "PNG"),
    ),
    "raw_camera": (tensor(np.uint8, 40, 40, 3), lambda r, e, s: paint(e, s, 2)),
    "zlib_camera": (tensor(np.uint8, 40, 40, 3, encoding="zlib"), lambda r, e, s: paint(e, s, 3)),
    "grey": picture(np.uint8, 20, 24, 1),
    "rgba": picture(np.uint8, 20, 24, 4),
    "deep_colour": picture(np.uint16, 20, 24, 3),
    "any_size": picture(np.uint8, None, None, 3),
    "depth_mm": picture(np.uint16, 20, 24, 1),
    "depth_m": picture(np.float32, 20, 24, 1),
    "depth_tensor": floats(np.float32, 20, 24),
    "state": floats(np.float64, 4, encoding="bytes"),
    "with/slash": floats(np.float32, 2),
}
STEP = {
    "action": floats(np.float64, 3, encoding="zlib"),
    "rounded": floats(np.float64, 2),
    "half": floats(np.float16, 5, 3),
    "single": floats(np.float32, 1),
    "rank_five": floats(np.float32, 2, 1, 2, 3, 2),
    "points": floats(np.float32, None, 3, encoding="bytes"),
    "patch": floats(np.float32, None, None, 2, encoding="zlib"),
    "flags": (tensor(np.bool_, 2, 2, encoding="bytes"), lambda r, e, s: r.random((2, 2)) < 0.5),
    "reward": (kinds.Scalar(np.float32), lambda r, e, s: s / 4),
    "is_first": (np.bool_, lambda r, e, s: s == 0),
    "is_last": (np.bool_, lambda r, e, s: s == LENGTHS[e] - 1),
    "language_instruction": (kinds.Text(), lambda r, e, s: f"öffne die Tür {s // 2} 🤖"),
    "words": (tensor(np.str_, 2), lambda r, e, s: ["a", f"b{s}"]),
    "blob": (np.str_, lambda r, e, s: bytes([0xFF, s]) if s % 2 else b"plain"),
    "label": (kinds.ClassLabel(names=["up", "down"]), lambda r, e, s: s % 2),
    "box": (kinds.BBoxFeature(), lambda r, e, s: kinds.BBox(0.0, 0.25, 0.5, 1.0)),
    "names": (kinds.Sequence(kinds.Text()), lambda r, e, s: [f"n{i}" for i in range(s)]),
    "contacts": (
        kinds.Sequence(tensor(np.int32, 2)),
        lambda r, e, s: [[i, -s] for i in range(s + 1)],
    ),
    "nested": (
        kinds.Sequence(kinds.Sequence(np.int64)),
        lambda r, e, s: [list(range(i + 1)) for i in range(s + 1)],
    ),
    **{
        f"{sign}int{bits}": extremes(np.dtype(f"{sign}int{bits}").type)
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
}
METADATA = {
    "file_path": (kinds.Text(), lambda r, e, s: f"raw/{e}.h5"),
    "seed": (np.int32, lambda r, e, s: -e),
    "extrinsics": floats(np.float32, 4, 4),
    "samples": floats(np.float32, None),
    "goal": picture(np.uint8, 20, 24, 3),
    "tags": (kinds.Sequence(kinds.Text()), lambda r, e, s: ["a", "b"][:e]),
}


def declared(table):
    return {name: feature for name, (feature, _) in table.items()}


def made(table, *place):
    return {name: make(*place) for name, (_, make) in table.items()}


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    steps = kinds.Dataset({"observation": declared(OBSERVATION), **declared(STEP)})
    features = kinds.FeaturesDict({"steps": steps, "episode_metadata": declared(METADATA)})
    episodes = [
        {
            "steps": [
                {"observation": made(OBSERVATION, rng, e, s), **made(STEP, rng, e, s)}
                for s in range(length)
            ],
            "episode_metadata": made(METADATA, rng, e, e),
        }
        for e, length in enumerate(LENGTHS)
    ]
    write(Path(sys.argv[1]), "kinds", features, episodes)
