"""A minimal RLDS writer, so that the demo and the tests need no TensorFlow.

It knows dictionaries, tensors, text and images. The oracle tests check that TFDS reads its output.
"""

import json
import struct
from pathlib import Path

import google_crc32c
import numpy as np

_CLASSES = "tensorflow_datasets.core.features."


def tensor(dtype, *shape, **options):
    payload = {"dtype": dtype, "shape": _shape(shape), "encoding": "none", **options}
    return {"pythonClassName": _CLASSES + "tensor_feature.Tensor", "tensor": payload}


def text():
    return {"pythonClassName": _CLASSES + "text_feature.Text", "text": {}}


def image(*shape, dtype="uint8", encoding="jpeg"):
    payload = {"dtype": dtype, "shape": _shape(shape), "encodingFormat": encoding}
    return {"pythonClassName": _CLASSES + "image_feature.Image", "image": payload}


def sequence(feature, kind="sequence_feature.Sequence"):
    return {"pythonClassName": _CLASSES + kind, "sequence": {"feature": feature, "length": "-1"}}


def group(features):
    """A FeaturesDict. Names with `/` become nested ones."""
    nested, children = {}, {}
    for name, feature in features.items():
        head, slash, rest = name.partition("/")
        if slash:
            nested.setdefault(head, {})[rest] = feature
        else:
            children[name] = feature
    children.update({name: group(inner) for name, inner in nested.items()})
    return {
        "pythonClassName": _CLASSES + "features_dict.FeaturesDict",
        "featuresDict": {"features": children},
    }


def episode_features(steps, attributes=None):
    steps = sequence(group(steps), "dataset_feature.Dataset")
    return group({"steps": steps, **(attributes or {})})


def write_dataset(folder, name, features, splits):
    """`splits` maps a name to shards, each an iterable of records: {key: all its values}."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    described = []
    for split, shards in splits.items():
        sizes = []
        for index, records in enumerate(shards):
            shard = folder / f"{name}-{split}.tfrecord-{index:05}-of-{len(shards):05}"
            with shard.open("wb") as file:
                sizes.append([file.write(frame(example(record))) - 16 for record in records])
        lengths, total = [str(len(shard)) for shard in sizes], sum(map(sum, sizes))
        described.append({"name": split, "shardLengths": lengths, "numBytes": str(total)})
    info = {"name": name, "version": "1.0.0", "fileFormat": "tfrecord", "splits": described}
    (folder / "features.json").write_text(json.dumps(features, indent=2))
    (folder / "dataset_info.json").write_text(json.dumps(info, indent=2))
    return folder


def example(record):
    entries = [
        delimited(1, delimited(1, key.encode()) + delimited(2, _feature(values)))
        for key, values in record.items()
    ]
    return delimited(1, b"".join(entries))


def frame(payload):
    size = struct.pack("<Q", len(payload))
    return b"".join([size, _checksum(size), payload, _checksum(payload)])


def delimited(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def varint(value):
    value &= (1 << 64) - 1
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _feature(values):
    if not isinstance(values, np.ndarray):
        items = [item.encode() if isinstance(item, str) else item for item in values]
        return delimited(1, b"".join(delimited(1, item) for item in items))
    if values.dtype.kind == "f":
        return delimited(2, delimited(1, values.astype("<f4").tobytes()))
    return delimited(3, delimited(1, b"".join(map(varint, values.ravel().tolist()))))


def _checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _shape(shape):
    return {"dimensions": [str(-1 if size is None else size) for size in shape]}
