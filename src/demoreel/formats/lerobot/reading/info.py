"""Read and check meta/info.json. Its path templates are filled in as plain text."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.detect import is_lance
from demoreel.model.errors import DemoreelError
from demoreel.model.wording import reason_in
from demoreel.storage.containment import is_plain_relative
from demoreel.storage.source_file import read_json_object

FORMAT_NAMES = {"v3.0": "lerobot", "v2.1": "lerobot-v2.1", "v2.0": "lerobot-v2.0"}
RESTORE = "Restore it from a good copy of the dataset."
CORRECT = "Correct that entry."
NONSTANDARD = "nonstandard-layout"
"""Notes with this topic name what lerobot could not load, and `repair` makes standard."""

_LOOSE_VERSION = re.compile(r"v(None|[vV]?[23](\.[01](\.\d+)?)?([-_+].*)?)")
"""This matches no version, or one like `v2` or `2.1.0`, for which the files decide."""
_SLOT = re.compile(r"\{(\w+)(?::(0?\d{1,2})?d?)?\}")


@dataclass(frozen=True)
class Info:
    root: Path
    version: str
    fps: float
    chunks_size: int
    data_path: str
    video_path: str
    content: Mapping[str, Any]

    @property
    def is_v3(self) -> bool:
        return self.version == "v3.0"

    @property
    def features(self) -> Mapping[str, Mapping[str, Any]]:
        return self.content["features"]  # type: ignore[no-any-return]

    @property
    def is_lance(self) -> bool:
        return is_lance(self.root, self.content)

    def unknown_placeholders(self, for_video: bool) -> list[str]:
        """Return what a template has in braces that this version of lerobot does not fill in."""
        template = self.video_path if for_video else self.data_path
        known = ["chunk_index", "file_index"] if self.is_v3 else ["episode_index", "episode_chunk"]
        known += ["video_key"] * for_video
        rest = _SLOT.sub(lambda slot: "" if slot[1] in known else slot[0], template)
        return re.findall(r"\{[^{}]*\}", rest)

    def file_name(self, episode: int, chunk: int, file: int, video_key: str | None = None) -> str:
        """Return the name of an episode's table, or with `video_key` that of its video."""
        template = self.data_path if video_key is None else self.video_path
        numbers = {"chunk_index": chunk, "file_index": file}
        if not self.is_v3:
            numbers = {"episode_index": episode, "episode_chunk": episode // self.chunks_size}

        def fill(slot: re.Match[str]) -> str:
            if slot[1] == "video_key" and video_key is not None:
                return video_key
            return format(numbers[slot[1]], f"{slot[2] or ''}d") if slot[1] in numbers else slot[0]

        name = _SLOT.sub(fill, template)
        if not is_plain_relative(name):
            raise DemoreelError(
                f"{self.root / paths.INFO} gives the path {name}, which is not a plain path "
                f"inside the dataset. {CORRECT}"
            )
        return name


def read_info(root: Path) -> Info:
    path = root / paths.INFO
    content = read_json_object(path)
    version = f"v{str(content.get('codebase_version')).removeprefix('v')}"
    if version not in FORMAT_NAMES and _LOOSE_VERSION.fullmatch(version):
        version = "v2.1" if (root / paths.V2_EPISODES).is_file() else "v3.0"
    if version not in FORMAT_NAMES:
        raise DemoreelError(
            f"{path} has the codebase_version {content.get('codebase_version')}, and demoreel "
            f"reads LeRobot {', '.join(FORMAT_NAMES)}. Convert it to one of those with lerobot."
        )
    if content.get("storage_format") == "demoreel":
        raise DemoreelError(
            f"{root} was prepared without a copy, and holds no episodes. Name the source that "
            "its meta/demoreel_source.json lists."
        )
    if (storage := content.get("storage_format")) not in (None, "parquet", "lerobot", "lance"):
        raise DemoreelError(
            f"{root} is a LeRobot dataset stored as {str(storage).capitalize()}, which demoreel "
            "does not read. Use its copy with Parquet and mp4 files."
        )
    data, video = (
        (paths.DATA, paths.VIDEO) if version == "v3.0" else (paths.V2_DATA, paths.V2_VIDEO)
    )
    try:
        fps, chunks_size = float(content["fps"]), int(content.get("chunks_size") or 1000)
        if not (0 < fps < math.inf and chunks_size > 0):
            raise ValueError("fps or chunks_size is not a positive number")
        for name, entry in content["features"].items():
            if not (isinstance(entry, dict) and isinstance(entry.get("dtype"), str)):
                described = entry if isinstance(entry, dict) else {}
                content["features"][name] = {**described, "dtype": "undeclared"}
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise DemoreelError(
            f"{path} is not a LeRobot description that can be read ({reason_in(error)}). {CORRECT}"
        ) from error
    data, video = str(content.get("data_path") or data), str(content.get("video_path") or video)
    return Info(root, version, fps, chunks_size, data, video, content)
