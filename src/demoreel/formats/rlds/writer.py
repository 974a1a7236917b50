"""Write TFRecord shards that TFDS opens from their folder, without TensorFlow."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import av
import simplejpeg

from demoreel.contract.completion import WrittenPart
from demoreel.contract.options import WriteOptions
from demoreel.contract.writer import Numbering, PartWriter
from demoreel.formats.rlds.conventions import STEPS
from demoreel.formats.rlds.detect import METADATA_FILE, VERSION
from demoreel.formats.rlds.layout import INSTRUCTION, Feature, partition, plan_layout
from demoreel.formats.rlds.metadata import carried_metadata
from demoreel.formats.rlds.numbering import Description, RldsNumbering, part_records
from demoreel.formats.rlds.open_x import look_up
from demoreel.formats.rlds.part import RECORDS, RecordDraft, RldsPart
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.field import TEXT, Role, shape_text
from demoreel.model.notes import Note
from demoreel.model.views import TakenColumn

_FIRST_VERSION = "1.0.0"
_CARRIED_INFO = ("description", "citation", "releaseNotes", "location", "redistributionInfo")
_LABEL_FILE = re.compile(r"[^/]+\.labels\.txt")
_TRIAL_STEPS = 4


def episode_order(dataset: Dataset) -> list[int]:
    """Return positions in the order that they are read back, which is split by split."""
    return [position for members in partition(dataset).members.values() for position in members]


class RldsWriter:
    def __init__(self, dataset: Dataset, options: WriteOptions) -> None:
        self.layout = layout = plan_layout(dataset, options)
        splits = partition(dataset)
        is_version = bool(VERSION.fullmatch(options.name))
        folder_name = options.parent_name if is_version else options.name
        name, version = _tfds_name(folder_name), options.name if is_version else _FIRST_VERSION
        own_files = dataset.side_files if options.native else {}
        self.description = Description(
            folder="" if is_version else version,
            # No `disableShuffling`: TFDS would then refuse the trainers' `shuffle_files`.
            info={"name": name, "version": version, "fileFormat": "tfrecord"}
            | _carried_info(dataset, options),
            leaves=layout.leaves,
            metadata=carried_metadata(own_files.get(METADATA_FILE), dataset.fps, dataset.robot),
            label_files={n: path for n, path in own_files.items() if _LABEL_FILE.fullmatch(n)},
            splits=splits.members,
        )
        forms = {feature.output.name: _form(feature) for feature in layout.fields if feature.output}
        self.placements = layout.plan.placements(lambda output: forms[output.name])
        self.notes = [
            *layout.plan.notes(),
            *_name_notes(folder_name, name),
            *self._image_notes(options),
            *self._field_notes(options),
            *splits.notes,
        ]
        self.versions = f"simplejpeg {simplejpeg.__version__} av {av.__version__}"

    def estimate_step_bytes(self, episode: Episode) -> float:
        steps = range(min(_TRIAL_STEPS, episode.length))
        columns = {name: partial(TakenColumn, episode[name], steps) for name in episode}
        record = RecordDraft(episode.changed(length=len(steps), columns=columns), io.BytesIO())
        record.fill(replace(self.layout, attributes=()), lambda fraction: None)
        return record.size / len(steps)

    @contextmanager
    def open_part(self, folder: Path) -> Iterator[PartWriter]:
        with (folder / RECORDS).open("wb") as records:
            yield RldsPart(self.layout, records, folder)

    def number(self, parts: Sequence[WrittenPart]) -> Numbering:
        return RldsNumbering(self.description, part_records(parts))

    def _image_notes(self, options: WriteOptions) -> Iterator[Note]:
        lossy = [
            feature.leaf.key.removeprefix(STEPS)
            for feature in self.layout.fields
            if feature.images and feature.images.jpeg_level and not feature.images.expects_copy
        ]
        if lossy:
            text = f"frames are encoded with loss (JPEG, quality {options.jpeg_level})"
            yield Note("note", f"{text} in {', '.join(lossy)}; --quality lossless writes PNG")

    def _field_notes(self, options: WriteOptions) -> Iterator[Note]:
        if any(feature.leaf.key == STEPS + INSTRUCTION for feature in self.layout.supplied):
            text = f"no field is known as an instruction, so {INSTRUCTION} is empty"
            yield Note("warning", f"{text}; give one with --task")
        if not options.native:
            yield from self.layout.plan.missing_vector(Role.ACTION, "action", "OpenVLA and Octo")


def _tfds_name(folder_name: str) -> str:
    name = re.sub("[^a-z0-9_]", "_", folder_name.lower())[:128]
    return name if name[:1].isalpha() else f"dataset_{name}"


def _name_notes(folder_name: str, name: str) -> Iterator[Note]:
    if name != folder_name:
        yield Note(
            "warning",
            f"the dataset is named {name}, as TFDS's rules demand; OpenVLA and Octo look it up by "
            "name, so for them its folder must be called that too",
        )
    elif look_up([name])[1].fps:
        yield Note(
            "note",
            f"{name} is also a published set, and TFDS prefers a class of its own to the files of "
            "that name; if it has one, choose another name or load the folder with its version",
        )


def _carried_info(dataset: Dataset, options: WriteOptions) -> dict[str, Any]:
    info = dataset.attrs.get("dataset_info") if options.native else None
    return {key: info[key] for key in _CARRIED_INFO if isinstance(info, dict) and key in info}


def _form(feature: Feature) -> tuple[str, str]:
    leaf, images = feature.leaf, feature.images
    shape = (*leaf.sequences[1:], *leaf.shape)
    if images:
        copied = ", copied" if images.expects_copy else ""
        kind = "jpeg" if images.format == "jpeg" else "images"
        return kind, f"{images.format.upper()} {shape_text(shape)}{copied}"
    dtype = "string" if leaf.dtype == TEXT else leaf.dtype.name
    encoding = "" if leaf.encoding == "none" else f" as {leaf.encoding}"
    return "column", f"{dtype} {shape_text(shape)}{encoding}" if shape else dtype + encoding
