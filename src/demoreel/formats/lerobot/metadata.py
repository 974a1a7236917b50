"""info.json and tasks.parquet."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.layout import Feature, Kind, Layout
from demoreel.formats.lerobot.names import INDEX_COLUMNS, TASK
from demoreel.media.codecs import KEYFRAME_INTERVAL, VideoSettings
from demoreel.storage.parquet import ParquetFile


def dataset_info(
    *,
    layout: Layout,
    videos: Mapping[str, VideoSettings],
    fps: float,
    robot: str | None,
    episodes: int,
    steps: int,
    tasks: int,
    splits: Mapping[str, str],
) -> dict[str, Any]:
    rate = int(fps) if fps == int(fps) else fps
    features = {f.key: _describe(f, videos.get(f.key), rate) for f in layout.features}
    for key in INDEX_COLUMNS:
        dtype = "float32" if key == "timestamp" else "int64"
        features[key] = {"dtype": dtype, "shape": [1], "names": None}
    return {
        "codebase_version": "v3.0",
        "robot_type": robot,
        "total_episodes": episodes,
        "total_frames": steps,
        "total_tasks": tasks,
        "chunks_size": paths.FILES_PER_CHUNK,
        "data_files_size_in_mb": paths.DATA_FILE_MB,
        "video_files_size_in_mb": paths.VIDEO_FILE_MB,
        "fps": rate,
        "splits": dict(splits),
        "data_path": paths.DATA,
        "video_path": paths.VIDEO if videos else None,
        "features": features,
    }


def split_ranges(splits: Mapping[str, Sequence[int]]) -> dict[str, str]:
    """The splits that info.json can state: those that are one run of episodes."""
    return {
        name: f"{members[0]}:{members[-1] + 1}"
        for name, members in splits.items()
        if members[-1] - members[0] + 1 == len(members)
    }


def _describe(feature: Feature, video: VideoSettings | None, fps: float) -> dict[str, Any]:
    if not feature.is_picture:
        dtype = "string" if feature.kind is Kind.TEXT else feature.dtype.name
        return {"dtype": dtype, "shape": list(feature.shape), "names": _dimension_names(feature)}
    info: dict[str, Any] = {"is_depth_map": feature.kind is Kind.DEPTH}
    if feature.kind is Kind.DEPTH and feature.field.unit in ("m", "mm"):
        info["depth_unit"] = feature.field.unit
    if video:
        info = {
            "video.height": video.height,
            "video.width": video.width,
            "video.codec": video.codec,
            "video.pix_fmt": video.stored_pixel_format,
            "video.fps": fps,
            "video.channels": 3,
            "video.g": KEYFRAME_INTERVAL,
            "has_audio": False,
            **info,
        }
    return {
        "dtype": "video" if video else "image",
        "shape": list(feature.shape),
        "names": ["height", "width", "channels"],
        "info": info,
    }


def _dimension_names(feature: Feature) -> list[str] | None:
    """A joined vector names each dimension after the part that it came from."""
    if len(feature.parts) == 1:
        return list(feature.field.dimension_names or ()) or None
    names: list[str] = []
    for part in feature.parts:
        short = part.name.split("/", 1)[-1]
        numbered = [f"{short}_{index}" for index in range(part.size)]
        names += part.dimension_names or (numbered if part.size > 1 else [short])
    return names


def write_tasks(path: Path, tasks: Iterable[str]) -> None:
    """lerobot reads this with pandas, and needs the text to come back as the index."""
    types = {"task_index": ("int64", "int64"), TASK: ("unicode", "object")}
    columns = [
        {
            "name": name,
            "field_name": name,
            "pandas_type": kind,
            "numpy_type": dtype,
            "metadata": None,
        }
        for name, (kind, dtype) in types.items()
    ]
    pandas = {"index_columns": [TASK], "column_indexes": [], "columns": columns}
    schema = pa.schema(
        [("task_index", pa.int64()), (TASK, pa.string())], {"pandas": json.dumps(pandas)}
    )
    with ParquetFile(path, schema) as table:
        table.write_rows(list(enumerate(tasks)))
