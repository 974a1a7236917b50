"""dataset_info.json: the splits, and the shards that hold them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from demoreel.formats.rlds.features import snake_case
from demoreel.model.errors import DemoreelError
from demoreel.storage.source_file import read_json_object

MAX_EPISODES = 50_000_000
DEFAULT_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


@dataclass(frozen=True)
class Split:
    name: str
    shard_names: tuple[str, ...]
    shard_lengths: tuple[int, ...]
    payload_bytes: int | None


@dataclass(frozen=True)
class DatasetInfo:
    name: str
    splits: tuple[Split, ...]
    content: dict[str, Any]


def read_dataset_info(path: Path) -> DatasetInfo:
    content = read_json_object(path)
    info = snake_case(content)
    file_format = str(info.get("file_format") or "tfrecord").lower()
    if file_format != "tfrecord":
        kind = "ArrayRecord" if file_format == "array_record" else repr(file_format)
        raise DemoreelError(
            f"{path} describes {kind} shards, and demoreel reads TFRecord only. Get the TFRecord "
            "copy, or make one with `tfds convert_format --out_file_format=tfrecord`."
        )
    try:
        name = _text(info["name"])
        splits = tuple(_split(name, snake_case(split)) for split in info.get("splits", []))
        if len({split.name for split in splits}) < len(splits):
            raise ValueError("it lists a split twice")
        if sum(sum(split.shard_lengths) for split in splits) > MAX_EPISODES:
            raise ValueError(f"it is past the limit of {MAX_EPISODES:,} episodes")
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise DemoreelError(
            f"{path} is not a TFDS dataset description that can be read ({reason}). "
            "Restore it from a good copy of the dataset."
        ) from error
    return DatasetInfo(name, splits, content)


def _split(dataset: str, split: dict[str, Any]) -> Split:
    name = _text(split["name"])
    stated = split.get("shard_lengths", [])
    if not isinstance(stated, list) or any(int(length) < 0 for length in stated):
        raise ValueError(f"the shardLengths of {name} are not a list of counts")
    if not stated and int(split.get("num_bytes") or split.get("num_shards") or 0):
        raise ValueError(f"the split {name} has data but no shardLengths")
    template = _text(split.get("filepath_template") or DEFAULT_TEMPLATE)
    names = tuple(shard_name(template, dataset, name, i, len(stated)) for i in range(len(stated)))
    if len(set(names)) < len(names):
        raise ValueError(f"the template {template} gives several shards one name")
    return Split(name, names, tuple(map(int, stated)), int(split.get("num_bytes") or 0) or None)


def shard_name(template: str, dataset: str, split: str, index: int, count: int) -> str:
    digits = max(5, len(str(count)))
    values = {
        "DATASET": dataset,
        "SPLIT": split,
        "FILEFORMAT": "tfrecord",
        "SHARD_INDEX": f"{index:0{digits}}",
        "NUM_SHARDS": f"{count:0{digits}}",
        "SHARD_X_OF_Y": f"{index:0{digits}}-of-{count:0{digits}}",
    }
    name = re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), template)
    if name.startswith("/") or ".." in PurePosixPath(name).parts or "\0" in name:
        raise ValueError(f"the shard {name} would lie outside the dataset's folder")
    return name


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not text")
    return value
