"""What the writing scripts share: TFDS's own writer, fed episodes in order."""

import tensorflow_datasets as tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True


def write(folder, name, features, episodes):
    folder.mkdir(parents=True)
    identity = tfds.core.DatasetIdentity(name, tfds.core.Version("1.0.0"), str(folder), "tests")
    info = tfds.core.DatasetInfo(builder=identity, features=features)
    writer = tfds.core.SequentialWriter(info, max_examples_per_shard=2, overwrite=False)
    writer.initialize_splits(["train"])
    writer.add_examples({"train": episodes})
    writer.close_all()
