"""Read dataset_info.json (splits and shards) and metadata.json (fps, robot and overlaps)."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from demoreel.contract.rates import as_rate
from demoreel.formats.rlds.features import snake_case
from demoreel.model.errors import DemoreelError
from demoreel.model.notes import Note
from demoreel.model.wording import consecutive_runs, reason_in
from demoreel.storage.source_file import read_json_object

MAX_EPISODES = 50_000_000
DEFAULT_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
METADATA_VERSION = 1
_OURS = "demoreel"
_KNOWN_KEYS = ("fps", "robot", _OURS)
_NO_RATE = Note("warning", "the fps in metadata.json is not a rate, and is passed over", "fps")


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
        raise DemoreelError(
            f"{path} is not a TFDS dataset description that can be read ({reason_in(error)}). "
            "Restore it from a good copy of the dataset."
        ) from error
    return DatasetInfo(name, splits, content)


def _split(dataset: str, split: dict[str, Any]) -> Split:
    name = _text(split["name"])
    declared = split.get("shard_lengths", [])
    if not isinstance(declared, list) or any(int(length) < 0 for length in declared):
        raise ValueError(f"the shardLengths of {name} are not a list of counts")
    if not declared and int(split.get("num_bytes") or split.get("num_shards") or 0):
        raise ValueError(f"the split {name} has data but no shardLengths")
    template = _text(split.get("filepath_template") or DEFAULT_TEMPLATE)
    names = tuple(
        shard_name(template, dataset, name, i, len(declared)) for i in range(len(declared))
    )
    if len(set(names)) < len(names):
        raise ValueError(f"the template {template} gives several shards one name")
    return Split(name, names, tuple(map(int, declared)), int(split.get("num_bytes") or 0) or None)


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


@dataclass(frozen=True)
class Declared:
    fps: float | None = None
    robot: str | None = None
    splits: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """These are the real splits, where they differ from TFDS's, which cannot overlap."""
    written_here: bool = False
    """If demoreel wrote the set, its cameras are RGB whatever the Open X table says."""
    says_more: bool = False
    notes: tuple[Note, ...] = ()


def read_metadata(path: Path, episodes: int) -> Declared:
    """Read metadata.json. Its form is free, so whatever does not fit is ignored."""
    try:
        content = read_json_object(path) if path.is_file() else {}
    except DemoreelError:
        text = f"{path.name} holds no JSON object, so no rate, robot or splits are taken from it"
        return Declared(notes=(Note("warning", text),))
    fps, robot, ours = map(content.get, _KNOWN_KEYS)
    ours = ours if isinstance(ours, dict) and ours.get("version") == METADATA_VERSION else {}
    splits: dict[str, Sequence[int]] = {}
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        if ours["episodes"] == episodes:
            splits = {name: _members(runs, episodes) for name, runs in ours["splits"].items()}
    return Declared(
        as_rate(fps),
        robot if isinstance(robot, str) and robot else None,
        splits,
        written_here=bool(ours),
        says_more=any(key not in _KNOWN_KEYS for key in content),
        notes=() if fps is None or as_rate(fps) else (_NO_RATE,),
    )


def carried_metadata(source: Path | None, fps: float | None, robot: str | None) -> dict[str, Any]:
    """Return what `source`, an earlier metadata.json, says, with the present rate and robot."""
    declared = {key: value for key, value in {"fps": fps, "robot": robot}.items() if value}
    return (_content(source) if source else {}) | declared


def with_splits(
    content: Mapping[str, Any], episodes: int, splits: Mapping[str, Sequence[int]]
) -> dict[str, Any]:
    runs = {k: [[run.start, run.stop] for run in consecutive_runs(v)] for k, v in splits.items()}
    return {**content, _OURS: {"version": METADATA_VERSION, "episodes": episodes, "splits": runs}}


def _content(path: Path) -> dict[str, Any]:
    try:
        return read_json_object(path)
    except DemoreelError:
        return {}


def _members(runs: list[list[int]], episodes: int) -> Sequence[int]:
    ends = [0, *(end for start, stop in runs for end in (start, stop)), episodes]
    if ends != sorted(ends):
        raise ValueError("the runs are out of order")
    ranges = [range(start, stop) for start, stop in runs]
    return ranges[0] if len(ranges) == 1 else tuple(number for run in ranges for number in run)
