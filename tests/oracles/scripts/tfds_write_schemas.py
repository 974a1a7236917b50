"""For each features.json with steps: episodes of 3 steps and 1 step, with painted cameras.

Usage: tfds_write_schemas.py SCHEMAS OUTPUT
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from support.painted import paint
from tfds_writing import write

LENGTHS = (3, 1)


def value(feature, rng, episode, step):
    kinds = tfds.features
    if isinstance(feature, kinds.Dataset):
        return [value(feature.feature, rng, episode, index) for index in range(LENGTHS[episode])]
    if isinstance(feature, kinds.Sequence):
        return [value(feature.feature, rng, episode, step) for _ in range(step + 1)]
    if isinstance(feature, kinds.FeaturesDict):
        return {name: value(child, rng, episode, step) for name, child in sorted(feature.items())}
    shape = tuple(40 if size is None else size for size in feature.shape)
    dtype = np.dtype(feature.np_dtype)
    if dtype.kind in "OSU":
        return f"text {rng.integers(1000)} of step {step}"
    if isinstance(feature, kinds.Image) and shape[2] == 3:
        return paint(episode, step, 0, *shape[:2])
    if isinstance(feature, kinds.Image) and dtype == np.uint8:
        return paint(episode, step, 0, *shape[:2])[..., :1]
    if dtype.kind == "f":
        return rng.normal(0, 3, shape).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    low, high = max(np.iinfo(dtype).min, -60_000), min(np.iinfo(dtype).max, 60_000)
    return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))


if __name__ == "__main__":
    schemas, output = map(Path, sys.argv[1:])
    for path in sorted(schemas.rglob("features.json")):
        features = tfds.features.FeatureConnector.from_config(str(path.parent))
        if "steps" in features:
            name = json.loads(path.with_name("dataset_info.json").read_text())["name"]
            rng = np.random.default_rng(0)
            episodes = [value(features, rng, episode, 0) for episode in range(len(LENGTHS))]
            write(output / path.parent.relative_to(schemas), name, features, episodes)
