"""Present a recording as a dataset, and choose forms in which its writer can copy the cameras."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from demoreel.contract.options import WriteOptions
from demoreel.edit.fields import set_action, set_state
from demoreel.formats.registry import find_target, find_writer
from demoreel.jobs.preparing import prepare_options
from demoreel.jobs.recording.base import INHERITED, RECORD, RECORDING, Base, camera_form
from demoreel.jobs.recording.draft import Draft
from demoreel.jobs.recording.fields import TASK, with_vectors
from demoreel.jobs.recording.saved import ADOPTED, RecordedSource, Saved
from demoreel.jobs.recording.setup import Setup
from demoreel.jobs.recording.tracks import Form, plain_form
from demoreel.media.codecs import VideoSettings
from demoreel.media.video import EpisodeEncoder, check_encoder
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.notes import Note
from demoreel.model.provenance import Placement
from demoreel.model.schema import Schema

_USUAL_CODEC = "h264"
_JPEG_FORMS = frozenset({Form.JPEG, Form.SWAPPED_JPEG})


@dataclass(frozen=True)
class Plan:
    setup: Setup
    destination: Path
    base: Dataset | None
    """These are the finished episodes, under the names that `setup` has."""

    @classmethod
    def settle(cls, setup: Setup, destination: Path, base: Base | None) -> Plan:
        """Choose the forms that `setup` lacks, and raise now what the writer would on closing."""
        earlier = base.named_as([field.name for field in setup.fields]) if base else None
        if earlier is not None:
            setup = replace(setup, fields=_continued(setup, earlier))
        fields = [field for field in setup.fields if field is not setup.instruction]
        chosen = {field.name: plain_form(field) for field in fields}
        if earlier is None:
            placements = cls(replace(setup, forms=chosen), destination, None)._try_writer()
            chosen = {f.name: _form(f, placements, setup.settings.target) for f in fields}
        else:
            chosen = {f.name: camera_form(earlier, f) or chosen[f.name] for f in fields}
        if setup.settings.options.lossless and _JPEG_FORMS.intersection(chosen.values()):
            raise UsageError(
                f"{destination} holds JPEG frames, which cannot be lossless. Leave quality= out, "
                "or record to another path."
            )
        return cls(replace(setup, forms=chosen | dict(setup.forms)), destination, earlier)

    @property
    def options(self) -> WriteOptions:
        """Return the closing options. A writer copies only what it is not told how to encode."""
        options, forms = self.setup.settings.options, set(self.setup.forms.values())
        if Form.VIDEO in forms and "--codec" in find_target(self.setup.settings.target).takes:
            # Left open, the codec would be that of the first video, which may be an adopted one.
            codec = options.codec or (_USUAL_CODEC if options.quality else None)
            return replace(options, codec=codec, quality=None)
        if forms & _JPEG_FORMS:
            return replace(options, quality=None, jpeg_quality=None)
        return options

    def encoders(self) -> dict[str, EpisodeEncoder]:
        videos = {field.name: self._video_settings(field) for field in self._stored_as(Form.VIDEO)}
        for settings in set(videos.values()):
            check_encoder(settings)
        return {name: EpisodeEncoder(settings) for name, settings in videos.items()}

    def dataset(self, folder: Path, folders: Sequence[Path]) -> Dataset:
        """Return the saved episodes, without those of the base."""
        settings, base, instruction = self.setup.settings, self.base, self.setup.instruction
        tasks = False
        encoded: set[str] = set()
        splits: dict[str, list[int]] = {}
        for number, saved in enumerate(map(Saved.read, folders)):
            tasks = tasks or any(text is not None for text, _ in saved.tasks)
            encoded.update(name for name, file in saved.files.items() if ADOPTED not in file)
            for name in saved.splits or self._usual_splits():
                splits.setdefault(name, []).append(number)
        added = [TASK] if tasks and instruction is TASK else []
        if base is None:
            schema, notes = with_vectors([*map(self._flagged, self.setup.fields), *added])
        else:
            schema, notes = Schema([*base.schema.values(), *added], base.schema.vectors), []
        dataset = Dataset(
            RecordedSource(tuple(folders), schema, instruction.name),
            range(len(folders)),
            schema,
            name=self.destination.name,
            format=self._own_format() if base is None else base.format,
            path=folder,
            fps=settings.fps,
            robot=settings.robot,
            splits=splits,
            notes=(*notes, *self._loss_notes(encoded)),
            edits=({"edit": RECORD, **{name: getattr(settings, name) for name in INHERITED}},),
        )
        dataset = set_action(dataset, settings.action) if settings.action else dataset
        return set_state(dataset, settings.state) if settings.state else dataset

    def _usual_splits(self) -> list[str]:
        """Return `train`, or else the one split that holds all the finished episodes."""
        splits = self.base.splits if self.base else {}
        whole = [name for name, members in splits.items() if len(members) == len(self.base or ())]
        return ["train"] if "train" in splits else whole[:1]

    def _own_format(self) -> str:
        settings = self.setup.settings
        keeps_names = find_target(settings.target).has_own_names(self.setup.fields)
        return (
            settings.target
            if keeps_names and not (settings.names or settings.images)
            else RECORDING
        )

    def _flagged(self, field: Field) -> Field:
        form = self.setup.forms.get(field.name, Form.RAW)
        return replace(field, video=form is Form.VIDEO, encoded=form.is_images)

    def _stored_as(self, *forms: Form) -> list[Field]:
        return [field for field in self.setup.fields if self.setup.forms.get(field.name) in forms]

    def _video_settings(self, field: Field) -> VideoSettings:
        given = self.setup.settings
        height, width = field.known_shape[:2]
        codec, quality = given.codec or _USUAL_CODEC, given.quality or "normal"
        return VideoSettings(codec, quality, height, width, given.fps or 1)

    def _loss_notes(self, encoded: set[str]) -> Iterator[Note]:
        text = "frames given as arrays were encoded with loss as they were recorded"
        videos = [field for field in self._stored_as(Form.VIDEO) if field.name in encoded]
        for video in map(self._video_settings, videos[:1]):
            if not video.keeps_rgb:
                yield Note("note", f"{text} ({video.codec}, {video.quality} quality)")
        if any(field.name in encoded for field in self._stored_as(*_JPEG_FORMS)):
            yield Note("note", f"{text} (JPEG, quality {self.setup.settings.options.jpeg_level})")

    def _try_writer(self) -> Sequence[Placement]:
        """Return the placements that the writer chooses for a blank episode."""
        blank = {
            field.name: np.full(
                (1, *(1 if size is None else size for size in field.shape)),
                "" if field.is_text else 0,
                field.dtype,
            )
            for field in self.setup.fields
            if field.name in self.setup.forms
        }
        with tempfile.TemporaryDirectory(prefix="demoreel-") as scratch:
            folder = Path(scratch) / "trial"
            draft = Draft(folder, self.setup, {})
            draft.append(blank, ["trial"], 1)
            draft.finish(draft.describe(None, (), {}, {}))
            dataset = replace(self.dataset(folder, [folder]), path=self.destination)
            target = self.setup.settings.target
            options = prepare_options(self.options, dataset, target, self.destination)
            return find_writer(target)(dataset, options).placements


def _form(field: Field, placements: Sequence[Placement], target: str) -> Form:
    jpeg = Form.SWAPPED_JPEG if find_target(target).bgr_jpeg else Form.JPEG
    forms = {"video": Form.VIDEO, "jpeg": jpeg, "images": Form.PNG}
    kinds = (place.kind for place in placements if place.field == field.name)
    chosen = (forms[kind] for kind in kinds if kind in forms and field.role is Role.CAMERA)
    return next(chosen, plain_form(field))


def _continued(setup: Setup, base: Dataset) -> list[Field]:
    """Return the base's fields, having checked that those of `setup` are among them."""
    given: Mapping[str, Field] = {field.name: field for field in setup.fields}
    for name, field in base.schema.items():
        other = given.get(name)
        if other is None or field.role is Role.INSTRUCTION:
            continue
        if other.dtype != field.dtype or (other.size, other.varies) != (field.size, field.varies):
            raise UsageError(
                f"{name} is {field.dtype_name} {shape_text(field.shape)} in {base.path}, not "
                f"{other.dtype_name} {shape_text(other.shape)}. Record it as that."
            )
    needed = [n for n, f in base.schema.items() if not (f.optional or f.role is Role.INSTRUCTION)]
    odd = [name for name in given if name not in base.schema and name != setup.instruction.name]
    if odd := odd or [name for name in needed if name not in given]:
        raise UsageError(
            f"{odd[0]} is in only one of this recording and {base.path}, which has: "
            f"{', '.join(base.schema)}. Record those fields, or record to another path."
        )
    return list(base.schema.values())
