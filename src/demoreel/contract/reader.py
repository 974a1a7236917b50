"""What a format's reader is given. It returns a `Dataset` over its own `EpisodeSource`."""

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
    """The cameras stored as BGR, or `all`, or `none`. None leaves it to the format."""
    follow_links: bool = False
    """Whether a link inside a file, such as HDF5's external ones, may lead out of the dataset."""
    topics: Path | None = None
    """A log's topic map."""
    map: str | Path | None = None
    """For loose folders: the map's file, or a preset's name."""
    log_rate: float | None = None
    """The fixed rate onto which a log's topics are aligned."""
    skip_bad: bool = False
    """Whether a log that was cut short gives what can be read."""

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
