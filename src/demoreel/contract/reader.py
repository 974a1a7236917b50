"""Define the options that a format's reader is given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from demoreel.contract.roles import may_be_camera
from demoreel.model.errors import UsageError
from demoreel.model.field import Role
from demoreel.model.schema import Schema


@dataclass(frozen=True)
class ReadOptions:
    bgr: Sequence[str] | None = None
    """These cameras are stored as BGR. It may be `all` or `none`, and None lets the format say."""
    follow_links: bool = False
    """This lets a link inside a file, such as HDF5's external ones, leave the dataset."""
    topics: Path | None = None
    """This file is a log's topic map."""
    map: str | Path | None = None
    """Loose folders are read with the map in this file, or with the preset of this name."""
    log_rate: float | None = None
    """A log's topics are aligned onto this fixed rate."""
    skip_bad: bool = False
    """This makes a log that was cut short give what can be read."""

    def bgr_cameras(self, schema: Schema) -> frozenset[str] | None:
        if self.bgr is None:
            return None
        cameras = [field.name for field in schema.with_role(Role.CAMERA)]
        if list(self.bgr) in (["all"], ["none"]):
            return frozenset(cameras if self.bgr[0] == "all" else ())
        chosen = frozenset(schema.find(name, Role.CAMERA).name for name in self.bgr)
        # `with_cameras` sees to the images that are still numbers.
        if others := sorted(n for n in chosen.difference(cameras) if not may_be_camera(schema[n])):
            raise UsageError(
                f"--bgr: {others[0]} is not a camera. Choose from: {', '.join(cameras)}."
            )
        return chosen.intersection(cameras)
