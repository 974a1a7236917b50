"""Write a cache. `images` asks for JPEG, and a lossless `quality` for LZ4 where it pays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.contract.completion import WrittenPart
from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import Output, OutputPlan, UniqueNames, sample_columns
from demoreel.contract.writer import MoveFiles, Numbering, PartWriter
from demoreel.formats.cache.detect import KIND, MANIFEST
from demoreel.formats.cache.layout import VERSION, Coding, StoredField, table_name, why_not_storable
from demoreel.formats.cache.part import TABLE, Encoder, TablePart, compress
from demoreel.model.column import Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.storage.durable import json_digest, replace_json
from demoreel.storage.parquet import storable_text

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
        plan = OutputPlan(dataset, "The cache's table", why_not_storable, UniqueNames((), True))
        plan.add_rest(lambda field: field.name)
        self.notes = list(plan.notes())
        self.placements = plan.placements(lambda output: self._store(dataset, output, options))
        self.versions = f"pyarrow {pa.__version__}"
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
            "build": json_digest(dict(dataset.attrs))[:12],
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

    @contextmanager
    def open_part(self, folder: Path) -> Iterator[PartWriter]:
        schema = pa.schema([(storable_text(s.field.name), s.arrow_type) for s in self._fields])
        with (folder / TABLE).open("wb") as file, pa.ipc.new_file(file, schema) as table:
            yield TablePart(table, schema, self._fields, self._encoder, self._batch_steps)

    def number(self, parts: Sequence[WrittenPart]) -> Numbering:
        return _Numbering(self._manifest, [part for part in parts if part.episodes])

    def _store(self, dataset: Dataset, output: Output, options: WriteOptions) -> tuple[str, str]:
        """Choose a field's coding, and return its placement's kind and form."""
        source, trials = output.field, sample_columns(dataset, output, _TRIAL_EPISODES)
        dtype = source.dtype if source.is_text else source.dtype.newbyteorder("=")
        field = replace(source, dtype=dtype, encoded=False, video=False)
        is_image = source.role in (Role.CAMERA, Role.DEPTH) or source.encoded or source.video
        is_colour = source.role is Role.CAMERA and dtype == np.uint8 and field.shape[2:] == (3,)
        if options.images and is_colour:
            return "images", self._store_jpeg(field, trials, options)
        coding = Coding.TEXT if field.is_text else Coding.RAW
        if is_image and (options.lossless or options.images) and _compresses(trials):
            coding = Coding.LZ4
        self._fields.append(StoredField(field, coding))
        return "column", _FORMS[coding]

    def _store_jpeg(self, field: Field, trials: Iterable[Column], options: WriteOptions) -> str:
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
        return form


def _compresses(trials: Iterable[Column]) -> bool:
    raw = packed = 0
    for column in trials:
        with suppress(DamagedDataError):
            frame = column[len(column) // 2]
            raw, packed = raw + frame.nbytes, packed + len(compress(frame))
    return packed < raw * _WORTHWHILE_SHARE


class _Numbering:
    def __init__(self, manifest: Mapping[str, Any], parts: Sequence[WrittenPart]) -> None:
        self._manifest, self._records = manifest, parts
        names = (table_name(manifest["build"], index) for index in range(len(parts)))
        self.tasks = [
            MoveFiles(name, {name: part.folder / TABLE})
            for name, part in zip(names, parts, strict=True)
        ]

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> Sequence[Note]:
        tables = [
            {
                "bytes": results[task.name],
                "episodes": [[episode.length, *episode.detail] for episode in part.episodes],
            }
            for task, part in zip(self.tasks, self._records, strict=True)
        ]
        listed = {name: list(members) for name, members in splits.items()}
        replace_json(root / MANIFEST, {**self._manifest, "splits": listed, "tables": tables})
        return []
