"""The training split as OpenVLA and Octo ask for it: by name, with the steps left undecoded."""

import pickle
import sys
from pathlib import Path

import tensorflow as tf
import tensorflow_datasets as tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True
folder, dump = map(Path, sys.argv[1:])
builder = tfds.builder(folder.name, data_dir=str(folder.parent))
episodes = []
for episode in builder.as_dataset("train", decoders={"steps": tfds.decode.SkipDecoding()}):
    steps = episode["steps"]
    episodes.append(
        {
            "frame": tf.io.decode_image(steps["observation"]["front"][3]).numpy(),
            "state": steps["observation"]["state"].numpy(),
            "action": steps["action"].numpy(),
            "prompts": set(steps["language_instruction"].numpy()),
        }
    )
dump.write_bytes(pickle.dumps(episodes))
