"""Every episode as TFDS reads it, and one batch of steps as OpenVLA and Octo ask for them."""

import tensorflow as tf
import tensorflow_datasets as tfds

import tfds_read
from dumping import dump_each


def read(folder):
    seen = {"episodes": tfds_read.read(folder / "1.0.0")}
    # By name, with the files shuffled and the steps left undecoded.
    builder = tfds.builder(folder.name, data_dir=str(folder.parent))
    undecoded = {"steps": tfds.decode.SkipDecoding()}
    steps = next(iter(builder.as_dataset("train[:1]", decoders=undecoded, shuffle_files=True)))[
        "steps"
    ]
    seen["steps"] = tfds_read.flat(steps)
    seen["frames"] = {
        name: tf.io.decode_image(files[0], expand_animations=False).numpy()
        for name, files in steps["observation"].items()
        if name in ("top", "image")
    }
    seen["metadata"] = dict(builder.info.metadata)
    seen["features"] = repr(builder.info.features)
    return seen


if __name__ == "__main__":
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    dump_each(read)
