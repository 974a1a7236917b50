"""A rosbag2 folder's metadata.yaml: which files there should be, and what the user attached."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PureWindowsPath

from demoreel.formats.ros.detect import BAG_METADATA, Log
from demoreel.formats.ros.errors import library
from demoreel.storage.source_file import SourceFile

MAX_METADATA_BYTES = 4 << 20


@dataclass(frozen=True)
class BagMetadata:
    problems: tuple[str, ...] = ()
    values: dict[str, str] = field(default_factory=dict)


def read_bag_metadata(log: Log) -> BagMetadata:
    file = None if log.path in log.files else SourceFile.find(log.path / BAG_METADATA)
    return _read(file, log) if file else BagMetadata()


@lru_cache(maxsize=1024)
def _read(file: SourceFile, log: Log) -> BagMetadata:
    if file.size > MAX_METADATA_BYTES:
        return BagMetadata((f"{BAG_METADATA} is past the limit of {MAX_METADATA_BYTES >> 20} MiB",))
    yaml = library("ruamel.yaml")
    try:
        content = yaml.YAML(typ="safe").load(file.read(0, file.size))["rosbag2_bagfile_information"]
        listed = [PureWindowsPath(name).name for name in content["relative_file_paths"]]
        custom = dict(content.get("custom_data") or {})
    except (yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError, RecursionError):
        return BagMetadata((f"{BAG_METADATA} cannot be read",))
    present = {path.name.removesuffix(".zstd") for path in log.files}
    missing = [name for name in listed if name.removesuffix(".zstd") not in present]
    # People rename a bag's files and leave the list alone.
    problems = (f"it lacks {', '.join(missing[:5])}",) if len(present) < len(listed) else ()
    plain = str | int | float
    values = {f"custom_data/{k}": str(v) for k, v in custom.items() if isinstance(v, plain)}
    return BagMetadata(problems if missing else (), values)
