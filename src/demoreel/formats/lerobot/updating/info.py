"""Update info.json. Every key and value that still holds stays as it is stored."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from demoreel.formats.lerobot.layout import Kind
from demoreel.formats.lerobot.names import INDEX_COLUMNS
from demoreel.formats.lerobot.reading.info import Info
from demoreel.formats.lerobot.target import Target
from demoreel.formats.lerobot.updating.data_files import Kept
from demoreel.model.dataset import Dataset

_COUNTED = ("total_episodes", "total_frames", "total_tasks", "splits")


def updated_info(
    old: Info, stored: Dataset, target: Target, kept: Sequence[Kept], ours: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the stored info.json, with what has changed taken from `ours`."""
    info = {**old.content, **{key: ours[key] for key in _COUNTED}}
    counts = {
        "total_videos": len(kept) * len(target.cameras),
        "total_chunks": math.ceil(len(kept) / old.chunks_size),
    }
    info |= {key: count for key, count in counts.items() if key in info}
    if target.fps != old.fps:
        info["fps"] = ours["fps"]
    if target.robot != stored.robot:
        info["robot_type"] = target.robot
    if target.cameras:
        info["video_path"] = old.video_path
    holding, features = set(_holding(stored, target, kept)), {}
    for key in {**old.features, **ours["features"]}:
        entry = old.features.get(key, {})
        if entry and key in holding:
            features[key] = entry
        elif key in ours["features"]:
            others = {name: value for name, value in entry.items() if name != "video_info"}
            fps = {"fps": info["fps"]} if "fps" in entry else {}
            features[key] = others | ours["features"][key] | fps
    return info | {"features": features}


def _holding(stored: Dataset, target: Target, kept: Sequence[Kept]) -> Iterator[str]:
    """Yield the features whose stored entries still describe some of the files."""
    has_old_rows = any(entry.rows for entry in kept)
    yield from INDEX_COLUMNS if has_old_rows else ()
    for feature in target.layout.features:
        old, new, stays = stored.schema.get(feature.key), feature.field, has_old_rows
        if feature.kind is Kind.VIDEO:
            same = (entry.change.same_fields.get(new.name) == feature.key for entry in kept)
            stays = target.fps == stored.fps and any(same)
        if stays and old and (old.shape, old.dimension_names) == (new.shape, new.dimension_names):
            yield feature.key
