"""Recognising ROS logs, without importing their reader."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from demoreel.formats.ros.logs import find_logs


def holds_dataset(path: Path) -> bool:
    with suppress(PermissionError):
        return next(find_logs(path), None) is not None
    return False


def is_dataset_root(path: Path) -> bool:
    """Never: a recording cannot be made again, so `--overwrite` does not replace one."""
    return False
