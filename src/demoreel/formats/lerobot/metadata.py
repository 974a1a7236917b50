"""Write the small files of `meta`: info.json, the tasks and the auxiliary files."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.clock import TOLERANCE_SECONDS, timestamp_error
from demoreel.formats.lerobot.labels import write_label_files
from demoreel.formats.lerobot.layout import Feature, Kind
from demoreel.formats.lerobot.names import INDEX_COLUMNS, TASK
from demoreel.formats.lerobot.part_files import PartEpisode
from demoreel.formats.lerobot.target import Target
from demoreel.media.codecs import KEYFRAME_INTERVAL
from demoreel.model.notes import Note
from demoreel.model.wording import some_of
from demoreel.sidecar.reader import SIDECAR_FILE
from demoreel.storage.cloning import copy_file
from demoreel.storage.parquet import ParquetFile

_DTYPES = {Kind.TEXT: "string", Kind.LANGUAGE: "language", Kind.ANNOTATION: "int64"}


def dataset_info(
    target: Target, lengths: Sequence[int], tasks: int, splits: Mapping[str, str]
) -> dict[str, Any]:
    rate = int(target.fps) if target.fps == int(target.fps) else target.fps
    features = {f.key: _describe(f, target, rate) for f in target.layout.features}
    for key in INDEX_COLUMNS:
        dtype = "float32" if key == "timestamp" else "int64"
        features[key] = {"dtype": dtype, "shape": [1], "names": None}
    if target.is_v3:
        version, data_path, video_path = "v3.0", paths.DATA, paths.VIDEO
        files = {
            "data_files_size_in_mb": paths.DATA_FILE_MB,
            "video_files_size_in_mb": paths.VIDEO_FILE_MB,
        }
    else:
        version, data_path, video_path = "v2.1", paths.V2_DATA, paths.V2_VIDEO
        files = {
            "total_videos": len(lengths) * len(target.cameras),
            "total_chunks": math.ceil(len(lengths) / paths.FILES_PER_CHUNK),
        }
    return {
        "codebase_version": version,
        "robot_type": target.robot,
        "total_episodes": len(lengths),
        "total_frames": sum(lengths),
        "total_tasks": tasks,
        "chunks_size": paths.FILES_PER_CHUNK,
        **files,
        "fps": rate,
        "splits": dict(splits),
        "data_path": data_path,
        "video_path": video_path if target.cameras else None,
        "features": features,
        **target.layout.source_info,
    }


def split_ranges(splits: Mapping[str, Sequence[int]]) -> dict[str, str]:
    """Return the splits that info.json can declare, which are those of consecutive episodes."""
    return {
        name: f"{members[0]}:{members[-1] + 1}"
        for name, members in splits.items()
        if members[-1] - members[0] + 1 == len(members)
    }


def closing_notes(
    target: Target,
    lengths: Sequence[int],
    splits: Mapping[str, Sequence[int]],
    stats: Mapping[str, Any],
) -> Iterator[Note]:
    """Yield what shows only once every episode has been written."""
    ranges = split_ranges(splits)
    if scattered := [name for name in splits if name not in ranges]:
        text = f"the episodes of {some_of(scattered)} are not consecutive, so info.json cannot list"
        yield Note("note", f"{text} them as a split; {SIDECAR_FILE} does")
    yield from nan_notes(stats)
    error = timestamp_error(max(lengths), target.fps)
    if target.cameras and error > TOLERANCE_SECONDS:
        text = "an episode is too long for LeRobot's float32 timestamps"
        yield Note("warning", f"{text}; open the output with tolerance_s={2 * error:.1g}")


def nan_notes(stats: Mapping[str, Any]) -> Iterator[Note]:
    for key in (key for key, entry in stats.items() if np.isnan(entry["min"]).any()):
        text = f"a dimension of {key} has no finite value, so its statistics are NaN"
        yield Note("warning", text)


def write_auxiliary_files(root: Path, target: Target, episodes: Sequence[PartEpisode]) -> None:
    """Write the files that trainers read beside LeRobot's own."""
    (root / paths.INFO).parent.mkdir(exist_ok=True)
    for name, source in target.side_files.items():
        copy_file(source, root / name)
    records, lengths = [e.labels for e in episodes], [e.length for e in episodes]
    write_label_files(root, records, lengths, target.side_files, target.writes_scores)


def _describe(feature: Feature, target: Target, fps: float) -> dict[str, Any]:
    if not feature.is_image:
        dtype = _DTYPES.get(feature.kind, feature.dtype.name)
        return {"dtype": dtype, "shape": list(feature.shape), "names": _dimension_names(feature)}
    is_depth = feature.is_depth
    info: dict[str, Any] = {"is_depth_map" if target.is_v3 else "video.is_depth_map": is_depth}
    if is_depth and feature.field.unit in ("m", "mm"):
        info["depth_unit"] = feature.field.unit
    if camera := target.cameras.get(feature.key):
        video = camera.settings
        info = {
            "video.height": video.height,
            "video.width": video.width,
            "video.codec": video.codec,
            "video.pix_fmt": camera.copied_format or video.stored_pixel_format,
            "video.fps": fps,
            "video.channels": 3,
            **({} if camera.copied_format else {"video.g": KEYFRAME_INTERVAL}),
            "has_audio": False,
            **info,
        }
    return {
        "dtype": "video" if camera else "image",
        "shape": list(feature.shape),
        "names": ["height", "width", "channels"],
        "info": info,
    }


def _dimension_names(feature: Feature) -> list[str] | None:
    """Return the names. A joined vector names each dimension after the part that it came from."""
    if len(feature.parts) == 1:
        return list(feature.field.dimension_names or ()) or None
    names: list[str] = []
    for part in feature.parts:
        short = part.name.split("/", 1)[-1]
        numbered = [f"{short}_{index}" for index in range(part.size)]
        names += part.dimension_names or (numbered if part.size > 1 else [short])
    return names


def write_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="ascii") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def write_tasks(root: Path, tasks: Iterable[str], is_v3: bool) -> None:
    if not is_v3:
        rows = ({"task_index": number, TASK: task} for number, task in enumerate(tasks))
        write_lines(root / paths.V2_TASKS, rows)
        return
    # lerobot reads this with pandas, and needs the text to come back as the index.
    columns = [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype}
        | {"metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), (TASK, "unicode", "object"))
    ]
    pandas = {"index_columns": [TASK], "column_indexes": [], "columns": columns}
    schema = pa.schema(
        [("task_index", pa.int64()), (TASK, pa.string())], {"pandas": json.dumps(pandas)}
    )
    with ParquetFile(root / paths.TASKS, schema) as table:
        table.write_rows(list(enumerate(tasks)))
