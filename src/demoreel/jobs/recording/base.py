"""Describe the finished dataset that a resumed recording adds to."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from demoreel.formats.registry import own_target
from demoreel.jobs.recording.setup import Settings
from demoreel.jobs.recording.tracks import Form
from demoreel.jobs.round_trip import restore
from demoreel.media.codecs import CODECS
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError, UsageError
from demoreel.model.field import Field, Role
from demoreel.model.stored import EncodedImages, Stored, VideoClip
from demoreel.sidecar.reader import Sidecar

RECORDING = "recording"
"""A recording whose names are not those of its target has this `Dataset.format`."""
RECORD = "record"
"""The sidecar lists a recording as this edit, with the settings that a later one inherits."""
INHERITED = ("quality", "jpeg_quality")


@dataclass(frozen=True)
class Base:
    stored: Dataset
    recorded: Dataset | None
    """This has the names that it was recorded or converted with, where the writer chose others."""
    settings: Settings

    @classmethod
    def of(cls, dataset: Dataset, root: Path) -> Base:
        provenance = dataset.provenance
        ours = provenance if provenance and provenance.format == RECORDING else None
        sidecar = Sidecar.find(dataset.path) if provenance else None
        if root not in (dataset.path, sidecar and sidecar.root):
            raise UsageError(f"{root} only contains a dataset. Name {dataset.path} itself.")
        content = sidecar.content if sidecar else {}
        format = own_target(dataset)
        if damage := dataset.source.find_damage(dataset.numbers):
            remedy = "Nothing can be added to it until that is fixed: see demoreel repair."
            raise DamagedDataError(damage[0].place, damage[0].problem, remedy)
        if absent := next((note for note in dataset.notes if note.topic == "absent-camera"), None):
            raise DemoreelError(f"{root}: {absent.text}. Download its videos before adding to it.")
        options = content["options"] if ours else {}
        written = content.get("options", {})
        recorded: dict[str, Any] = next(
            (e for e in content.get("edits", ()) if e.get("edit") == RECORD), {}
        )
        settings = Settings(
            format=format,
            fps=dataset.fps,
            robot=dataset.robot,
            codec=_codec(dataset),
            images=options.get("images"),
            names=options.get("names"),
            **{name: recorded.get(name) or written.get(name) for name in INHERITED},
        )
        if provenance is None:
            return cls(dataset, None, settings)
        return cls(dataset, replace(restore(dataset, provenance), splits=dataset.splits), settings)

    def named_as(self, names: Collection[str]) -> Dataset:
        """Return the dataset under whichever names fit these better."""
        views = [self.stored] if self.recorded is None else [self.recorded, self.stored]
        return min(views, key=lambda view: len(view.schema.keys() ^ set(names)))


def camera_form(dataset: Dataset, field: Field) -> Form | None:
    """Return the form of the dataset's own frames, which new ones should share."""
    stored = _stored(dataset, field)
    if isinstance(stored, EncodedImages):
        if stored.codec != "jpeg":
            return Form.PNG
        return Form.SWAPPED_JPEG if stored.swapped else Form.JPEG
    return Form.VIDEO if field.video and field.role is Role.CAMERA else None


def _codec(dataset: Dataset) -> str | None:
    for camera in dataset.schema.with_role(Role.CAMERA):
        stored = _stored(dataset, camera)
        packets = stored.packets() if isinstance(stored, VideoClip) else None
        if packets and packets.stream.codec in CODECS:
            return packets.stream.codec
    return None


def _stored(dataset: Dataset, field: Field) -> Stored | None:
    if field.role is not Role.CAMERA or not dataset:
        return None
    first = dataset[0]
    return first[field.name].stored() if first.length and field.name in first else None
