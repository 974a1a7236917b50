"""Small RLDS datasets whose every value can be worked out from its episode and step."""

import struct

import numpy as np

import rlds_by_hand as rlds
from support.painted import encode, paint


def step_features(height=40, width=40):
    return {
        "observation/image": rlds.image(height, width, 3),
        "observation/wrist_image": rlds.image(height, width, 3, encoding="png"),
        "observation/state": rlds.tensor("float32", 2),
        "action": rlds.tensor("float32", 3),
        "reward": rlds.tensor("float32"),
        "is_first": rlds.tensor("bool"),
        "is_last": rlds.tensor("bool"),
        "language_instruction": rlds.text(),
    }


def state(episode, length):
    return np.array([[episode, step] for step in range(length)], np.float32).reshape(length, 2)


def action(episode, length):
    rows = [[episode + step / 8, -step, 0.5] for step in range(length)]
    return np.array(rows, np.float32).reshape(length, 3)


def record(episode, length, height=40, width=40):
    steps = np.arange(length)
    frames = [[paint(episode, step, camera, height, width) for step in steps] for camera in (0, 1)]
    return {
        "steps/observation/image": [encode(frame) for frame in frames[0]],
        "steps/observation/wrist_image": [encode(frame, "PNG") for frame in frames[1]],
        "steps/observation/state": state(episode, length),
        "steps/action": action(episode, length),
        "steps/reward": steps / 4,
        "steps/is_first": steps == 0,
        "steps/is_last": steps == length - 1,
        "steps/language_instruction": [f"task {episode % 3}"] * length,
        "episode_metadata/file_path": [f"raw/{episode}.npy"],
    }


def toy(folder, splits=None, *, name="toy", size=(40, 40), change=None):
    """`splits` maps a name to shards of episode lengths. `change(episode, record)` edits one."""
    numbers = iter(range(10**6))

    def make(length):
        episode = next(numbers)
        made = record(episode, length, *size)
        if change:
            change(episode, made)
        return made

    shards = {
        split: [map(make, shard) for shard in lengths]
        for split, lengths in (splits or {"train": [[5, 3], [4, 6]]}).items()
    }
    features = rlds.episode_features(
        step_features(*size), {"episode_metadata/file_path": rlds.text()}
    )
    return rlds.write_dataset(folder / name / "1.0.0", name, features, shards)


def custom(folder, steps, *episodes, name="custom", attributes=None):
    """One shard. An episode maps names under `steps/`, or those of `attributes`, to values."""
    records = [
        {
            key if key in (attributes or {}) else f"steps/{key}": values
            for key, values in episode.items()
        }
        for episode in episodes
    ]
    features = rlds.episode_features(steps, attributes)
    return rlds.write_dataset(folder / name / "1.0.0", name, features, {"train": [records]})


def shards(folder):
    return sorted(folder.glob("*.tfrecord-*"))


def record_starts(shard):
    """The offset of each record's header, and the file's end."""
    data, starts = shard.read_bytes(), [0]
    while starts[-1] < len(data):
        starts.append(starts[-1] + 16 + struct.unpack_from("<Q", data, starts[-1])[0])
    return starts


def flip_byte(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)
