"""Every episode as TFDS reads it, in stored order."""

import tensorflow as tf
import tensorflow_datasets as tfds

from dumping import dump_each


def flat(tree, prefix=""):
    values = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            values |= flat(value, f"{prefix}{name}/")
        elif isinstance(value, tf.RaggedTensor):
            values[prefix + name] = value.to_list()
        else:
            values[prefix + name] = value.numpy()
    return values


def read(folder):
    builder = tfds.builder_from_directory(str(folder))
    in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    episodes = []
    for split in builder.info.splits:
        for episode in builder.as_dataset(split=split, read_config=in_order):
            steps = [flat(step) for step in episode.pop("steps")]
            episodes.append({"split": split, "steps": steps, "attrs": flat(episode)})
    return episodes


if __name__ == "__main__":
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    dump_each(read)
