"""Recognise a LeRobot dataset, and list its files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from demoreel.formats.lerobot import paths
from demoreel.model.errors import DemoreelError
from demoreel.storage.containment import is_plain_relative
from demoreel.storage.source_file import read_json_object

LANCE_FRAMES, LANCE_VIDEOS, LANCE_META = "frames.lance", "videos.lance", "meta.lance"

_METADATA = (
    "meta/demoreel_source.json",
    *(paths.INFO, paths.STATS, paths.MODALITY, paths.TASKS, paths.SUBTASKS),
    *(paths.V2_TASKS, paths.V2_EPISODES, paths.V2_EPISODE_STATS),
    # GR00T computes these from the data, so they would be wrong for any other.
    *("meta/relative_stats.json", "meta/relative_stats_dreamzero.json"),
    *("meta/temporal_proportions_sparse.json", "meta/temporal_proportions_dense.json"),
)
_SLOT = re.compile(r"\{(\w+)[^{}]*\}")


def holds_dataset(path: Path) -> bool:
    """Accept corrupt and unsupported datasets too, so that the reader can say what they are."""
    return (path / paths.INFO).is_file() or (path / paths.V1_INFO).is_file()


def is_dataset_root(path: Path) -> bool:
    try:
        info = read_json_object(path / paths.INFO) if path.is_dir() else {}
    except DemoreelError:
        return False
    # demoreel does not write Lance, so it neither replaces nor changes such a dataset.
    return "codebase_version" in info and not is_lance(path, info)


def is_lance(path: Path, info: Mapping[str, Any]) -> bool:
    """Say whether the data is in Lance, which early converters did not declare."""
    declared = info.get("storage_format")
    if declared is not None:
        return bool(declared == "lance")
    return (path / LANCE_FRAMES).is_dir() and not (path / "data").is_dir()


def list_files(path: Path) -> Iterator[Path]:
    """Yield the metadata, and the files whose names fit the templates in info.json."""
    yield from (path / name for name in _METADATA)
    info = read_json_object(path / paths.INFO)
    is_v3 = "3" in str(info.get("codebase_version"))
    data = str(info.get("data_path") or (paths.DATA if is_v3 else paths.V2_DATA))
    video = str(info.get("video_path") or (paths.VIDEO if is_v3 else paths.V2_VIDEO))
    features = info.get("features")
    cameras = features if isinstance(features, dict) else ()
    videos = [video.replace("{video_key}", camera) for camera in cameras if "{" not in camera]
    for template in (paths.EPISODES, data, *videos):
        if is_plain_relative(template):
            yield from _matching(path, Path(template).parts)


def markers(path: Path) -> list[Path]:
    return [path / paths.INFO]


def _matching(path: Path, parts: tuple[str, ...]) -> Iterator[Path]:
    if not parts:
        yield path
    elif path.is_dir():
        pattern = re.compile(r"\d+".join(map(re.escape, _SLOT.split(parts[0])[::2])))
        for child in path.iterdir():
            if pattern.fullmatch(child.name):
                yield from _matching(child, parts[1:])
