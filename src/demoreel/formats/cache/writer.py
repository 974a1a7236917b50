"""The cache's writer. `images` asks for JPEG, and a lossless `quality` for LZ4 where it pays."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import kept_beside
from demoreel.contract.receipt import Receipt
from demoreel.contract.writer import Finished, Numbering, PartWriter
from demoreel.formats.cache.detect import KIND, MANIFEST
from demoreel.formats.cache.layout import VERSION, Coding, StoredField, table_name, why_not_storable
from demoreel.formats.cache.part import TABLE, Encoder, compress, open_part
from demoreel.formats.cache.recipe import digest
from demoreel.model.column import Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.provenance import Placement
from demoreel.storage.durable import replace_json

BATCH_BYTES = 32 << 20
_ASSUMED_JPEG_RATIO = 4
_TRIAL_EPISODES = 6
_TRIAL_STEPS = 2
_WORTHWHILE_SHARE = 2 / 3
"""LZ4 takes several times as long as a copy, so it has to shrink frames at least this far."""

_FORMS = {Coding.RAW: "raw", Coding.LZ4: "LZ4, lossless", Coding.TEXT: "text"}


class CacheWriter:
    def __init__(self, dataset: Dataset, options: WriteOptions) -> None:
        self._encoder = Encoder(options.jpeg_level, copies=options.jpeg_quality is None)
        self._fields: list[StoredField] = []
        self.placements: list[Placement] = []
        self.notes = list(dataset.notes)
        self.versions = f"pyarrow {pa.__version__}"
        for field in dataset.schema.values():
            if reason := why_not_storable(field):
                placement, note = kept_beside(field, "The cache's table", reason)
                self.placements.append(placement)
                self.notes.append(note)
            else:
                self._plan(dataset, field, options)
        if not self._fields:
            raise UsageError(f"{dataset.path} has no field of a fixed shape, so nothing to cache.")
        step_bytes = sum(
            stored.step_bytes // (_ASSUMED_JPEG_RATIO if stored.coding is Coding.JPEG else 1)
            for stored in self._fields
        )
        self._batch_steps = max(1, BATCH_BYTES // max(step_bytes, 1))
        held = {stored.field.name for stored in self._fields}
        self._manifest = {
            "kind": KIND,
            "version": VERSION,
            "build": digest(dict(dataset.attrs))[:12],
            "name": dataset.name,
            "fps": dataset.fps,
            "robot": dataset.robot,
            "attrs": dict(dataset.attrs),
            "fields": {stored.field.name: stored.to_json() for stored in self._fields},
            "vectors": {
                role.value: {"parts": vector.parts, "chosen": vector.chosen_by_user}
                for role, vector in dataset.schema.vectors.items()
                if held.issuperset(vector.parts)
            },
            "batch_steps": self._batch_steps,
        }

    def estimate_step_bytes(self, episode: Episode) -> float:
        steps = min(episode.length, _TRIAL_STEPS)
        present = [stored for stored in self._fields if stored.field.name in episode]
        arrays = [self._encoder.array(s, episode[s.field.name], 0, steps) for s in present]
        return float(sum(array.nbytes for array in arrays)) / steps

    def open_part(self, folder: Path) -> AbstractContextManager[PartWriter]:
        return open_part(folder, self._fields, self._encoder, self._batch_steps)

    def number(self, receipts: Sequence[Receipt]) -> Numbering:
        return _Numbering(self._manifest, [receipt for receipt in receipts if receipt.episodes])

    def _plan(self, dataset: Dataset, source: Field, options: WriteOptions) -> None:
        dtype = source.dtype if source.is_text else source.dtype.newbyteorder("=")
        field = replace(source, dtype=dtype, encoded=False, video=False)
        is_picture = source.role in (Role.CAMERA, Role.DEPTH) or source.encoded or source.video
        is_colour = source.role is Role.CAMERA and dtype == np.uint8 and field.shape[2:] == (3,)
        if options.images and is_colour:
            self._plan_jpeg(field, _trial_columns(dataset, field), options)
            return
        coding = Coding.TEXT if field.is_text else Coding.RAW
        if is_picture and (options.lossless or options.images) and _compresses(dataset, field):
            coding = Coding.LZ4
        self._fields.append(StoredField(field, coding))
        self.placements.append(Placement(field.name, field.name, "column", _FORMS[coding]))

    def _plan_jpeg(self, field: Field, trials: Sequence[Column], options: WriteOptions) -> None:
        found = []
        with suppress(DamagedDataError):
            found = [self._encoder.copyable(column) for column in trials]
        swapped = bool(found and found[0] and found[0].swapped)
        form = f"JPEG, quality {options.jpeg_level}"
        if found and all(files and files.swapped == swapped for files in found):
            form = f"the source's JPEG files, or else quality {options.jpeg_level}"
        else:
            text = (
                f"{field.name} is encoded as JPEG of quality {options.jpeg_level}, which is lossy"
            )
            self.notes.append(Note("note", text))
        self._fields.append(StoredField(field, Coding.JPEG, swapped))
        self.placements.append(Placement(field.name, field.name, "images", form))


def _trial_columns(dataset: Dataset, field: Field) -> list[Column]:
    columns = []
    for position in dataset.spread(_TRIAL_EPISODES):
        with suppress(DamagedDataError):
            episode = dataset[position]
            if episode.length and field.name in episode:
                columns.append(episode[field.name])
    return columns


def _compresses(dataset: Dataset, field: Field) -> bool:
    raw = packed = 0
    for column in _trial_columns(dataset, field):
        with suppress(DamagedDataError):
            frame = column[len(column) // 2]
            raw, packed = raw + frame.nbytes, packed + len(compress(frame))
    return packed < raw * _WORTHWHILE_SHARE


@dataclass(frozen=True)
class _MoveTable:
    name: str
    source: Path

    @property
    def reads(self) -> list[Path]:
        return [self.source]

    def run(self, root: Path) -> Finished:
        target = root / self.name
        target.parent.mkdir(exist_ok=True)
        target.unlink(missing_ok=True)
        try:
            target.hardlink_to(self.source)
        except OSError:
            shutil.copyfile(self.source, target)
        return Finished([self.name], target.stat().st_size)


class _Numbering:
    def __init__(self, manifest: Mapping[str, Any], receipts: Sequence[Receipt]) -> None:
        self._manifest, self._receipts = manifest, receipts
        self.tasks = [
            _MoveTable(table_name(manifest["build"], index), receipt.folder / TABLE)
            for index, receipt in enumerate(receipts)
        ]

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> Sequence[Note]:
        tables = [
            {
                "bytes": results[task.name],
                "episodes": [[episode.length, *episode.detail] for episode in receipt.episodes],
            }
            for task, receipt in zip(self.tasks, self._receipts, strict=True)
        ]
        listed = {name: list(members) for name, members in splits.items()}
        replace_json(root / MANIFEST, {**self._manifest, "splits": listed, "tables": tables})
        return []
