"""Write ALOHA data, with a file for each episode, as ACT and ACT++ read it."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from demoreel.contract.completion import WrittenPart
from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import Output, sample_columns
from demoreel.contract.writer import Added, Advance, MoveFiles, Numbering, PartWriter
from demoreel.formats.hdf5.conventions import ALOHA_IMAGES, ALOHA_STATE, FPS_NAMES, aloha_kind
from demoreel.formats.hdf5.layout import (
    ALOHA_VELOCITY,
    array_bytes,
    array_form,
    outputs_in,
    plan_aloha,
)
from demoreel.formats.hdf5.metadata import fps_in
from demoreel.formats.hdf5.output_file import (
    VERSIONS,
    Progress,
    create_file,
    write_column,
    write_labels,
    write_native,
    write_padded,
)
from demoreel.formats.hdf5.reader import EPISODE_ARRAYS
from demoreel.formats.hdf5.steps import JPEG_SIZES
from demoreel.media.images import encode_jpeg, is_plain_jpeg
from demoreel.model.column import Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.notes import Note

_SCRATCH_IN_MEMORY = 32 << 20
_TRIAL_STEPS = 4
_JPEG_END = b"\xff\xd9"


class AlohaWriter:
    def __init__(self, dataset: Dataset, options: WriteOptions) -> None:
        self._plan = plan_aloha(dataset, options)
        self._fps = dataset.fps
        self._native = options.native
        self._numbers = options.numbers
        self._episode_arrays = dataset.attrs.get(EPISODE_ARRAYS, ()) if options.native else ()
        self._level = options.jpeg_level
        cameras = [o for o in self._plan if o.field.role is Role.CAMERA]
        packed = any(camera.field.encoded or camera.field.video for camera in cameras)
        # One attribute tells ACT++ to decode, so it is all of the cameras or none.
        compress = bool(options.jpeg_quality) or (packed and not options.lossless)
        self._jpegs = sorted(camera.name for camera in cameras if compress)
        copied = {camera.name for camera in cameras if compress and _can_copy(dataset, camera)}
        self.placements = self._plan.placements(lambda output: self._form(output, copied))
        self.notes = [*self._plan.notes(), *self._explain(dataset, cameras, copied)]
        self.versions = f"{VERSIONS} simplejpeg {simplejpeg.__version__}"

    def write_file(
        self, episode: Episode, path: Path, advance: Advance = lambda fraction: None
    ) -> None:
        """Write one episode as one file. A failure leaves a part of it behind."""
        with create_file(path) as (file, check):
            file.create_group(ALOHA_IMAGES)
            sizes = {}
            for output, progress in outputs_in(self._plan, episode, advance, check):
                name, column = output.name, output.column(episode)
                if name in self._jpegs:
                    sizes[name] = self._write_jpegs(file, column, path.parent, progress, check)
                else:
                    write_column(file, name, column, progress)
            if sizes:
                # In the order in which h5py lists the cameras.
                table = np.array([sizes[name] for name in sorted(sizes)], np.float32)
                file.create_dataset(JPEG_SIZES, data=table, track_times=False)
            write_native(file, self._attributes(episode, bool(sizes)), self._episode_arrays)
            write_labels(file, self._plan.labels(episode))

    def estimate_step_bytes(self, episode: Episode) -> float:
        size = sum(array_bytes(output) for output in self._plan if output.name not in self._jpegs)
        for output in self._plan:
            if output.name in self._jpegs and output.is_in(episode):
                files = _jpeg_files(output.column(episode), self._level)
                size += max(map(len, islice(files, _TRIAL_STEPS)))
        return size

    def open_part(self, folder: Path) -> AbstractContextManager[PartWriter]:
        return nullcontext(_Part(self, folder))

    def number(self, parts: Sequence[WrittenPart]) -> Numbering:
        return _Numbering(parts, self._numbers)

    def _write_jpegs(
        self, file: Any, column: Column, folder: Path, progress: Progress, check: Callable[[], None]
    ) -> list[int]:
        """Write a camera as padded rows. All are made first, as the longest sets the width."""
        sizes = []
        with tempfile.SpooledTemporaryFile(_SCRATCH_IN_MEMORY, dir=str(folder)) as scratch:
            for data in _jpeg_files(column, self._level):
                sizes.append(scratch.write(data))
                progress(1)
            write_padded(file, column.field.name, scratch, sizes, check)
        return sizes

    def _attributes(self, episode: Episode, compressed: bool) -> dict[str, Any]:
        attrs = dict(episode.attrs) if self._native else {}
        attrs.setdefault("sim", _is_simulated(episode))
        if compressed or "compress" in attrs or not self._native:
            attrs["compress"] = compressed
        usual = aloha_kind(attrs, self._plan.outputs).usual_fps if self._native else None
        implied = fps_in(attrs) or usual
        if self._fps and self._fps != implied:
            attrs |= dict.fromkeys([n for n in FPS_NAMES if n in attrs] or ["fps"], self._fps)
        return attrs

    def _form(self, output: Output, copied: set[str]) -> tuple[str, str]:
        name, size = output.name, shape_text(output.field.shape[:2])
        if name in self._jpegs:
            made = "as in the source" if name in copied else f"quality {self._level}"
            return "jpeg", f"JPEG {size}, {made}"
        return array_form(output)

    def _explain(
        self, dataset: Dataset, cameras: Sequence[Output], copied: set[str]
    ) -> Iterator[Note]:
        if encoded := [c.parts[0].name for c in cameras if c.name in set(self._jpegs) - copied]:
            yield Note(
                "note",
                f"encoded as JPEG of quality {self._level}, which is lossy, and in BGR "
                f"as ACT expects: {', '.join(encoded)} (for raw: --quality lossless)",
            )
        if ALOHA_STATE not in self._plan:
            text = "no observations/qpos is written, and ACT needs it. Name its fields with --state"
            yield Note("warning", text)
        if ALOHA_VELOCITY not in self._plan:
            yield Note(
                "warning",
                "the source has no joint velocities, so no observations/qvel is written. ACT's "
                "loader reads it without using it: remove that line, or --rename a field to qvel",
            )
        if len({camera.field.shape for camera in cameras}) > 1:
            text = "the cameras differ in size, and ACT stacks them. Use --resize HxW"
            yield Note("warning", text)
        if not self._native and not _declares_simulation(dataset):
            text = "sim is written as false, so ACT++ starts each action chunk one step early"
            yield Note("note", text)


def _is_simulated(episode: Episode) -> bool:
    declared = episode.attrs.get("sim")
    return isinstance(declared, bool | np.bool_) and bool(declared)


def _declares_simulation(dataset: Dataset) -> bool:
    with suppress(DamagedDataError, IndexError):
        return "sim" in dataset[0].attrs
    return False


def _can_copy(dataset: Dataset, camera: Output) -> bool:
    """Judge by the first frame that can be read."""
    for column in sample_columns(dataset, camera, _TRIAL_STEPS):
        with suppress(DamagedDataError):
            files = column.image_files(swapped=True)
            return files is not None and _fits(files[0], column.field)
    return False


def _jpeg_files(column: Column, level: int) -> Iterator[bytes]:
    """Yield BGR files. What cannot be copied is decoded, which names any corruption."""
    files = column.image_files(swapped=True)
    if files is None:
        yield from (encode_jpeg(frame, level, swapped=True) for frame in column)
        return
    for step, data in enumerate(files):
        yield data if _fits(data, column.field) else encode_jpeg(column[step], level, swapped=True)


def _fits(data: bytes, field: Field) -> bool:
    """Say whether it is a whole JPEG of the field's size, which OpenCV will not turn."""
    upright = b"Exif\0\0" not in data[:64]
    return upright and data.endswith(_JPEG_END) and is_plain_jpeg(data, field.shape)


@dataclass
class _Part:
    writer: AlohaWriter
    folder: Path
    count: int = 0

    def add(self, episode: Episode, advance: Advance) -> Added:
        path = self.folder / f"{self.count}.episode"
        try:
            self.writer.write_file(episode, path, advance)
        except DamagedDataError:
            path.unlink(missing_ok=True)
            raise
        self.count += 1
        return Added(path.name, ())


class _Numbering:
    def __init__(self, parts: Sequence[WrittenPart], numbers: Sequence[int]) -> None:
        episodes = [episode for part in parts for episode in part.episodes]
        self._lengths = sorted({episode.length for episode in episodes})
        names = iter(file_names({e.position: e.origin.mirrored for e in episodes}, numbers))
        self.tasks = [
            MoveFiles(f"episodes {index}", {next(names): r.folder / e.detail for e in r.episodes})
            for index, r in enumerate(parts)
            if r.episodes
        ]

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> Sequence[Note]:
        if len(self._lengths) < 2:
            return []
        text = (
            f"the episodes have {self._lengths[0]:,} to {self._lengths[-1]:,} steps, and stock ACT "
            "expects equal lengths. ACT++ takes them as they are"
        )
        return [Note("warning", text, "trainers")]


def file_names(is_mirror: Mapping[int, bool], numbers: Sequence[int]) -> list[str]:
    """Return names that sort in this order. ACT++ tells mirrored episodes by the word `mirror`.

    `is_mirror` is by position, as `WriteOptions.numbers` are.
    """
    mirrored = list(is_mirror.values())
    if mirrored != sorted(mirrored):
        return [f"episode_{n}{'_mirror' * flag}.hdf5" for n, flag in enumerate(mirrored)]
    if numbers:
        return [f"{'mirror_' * flag}episode_{numbers[p]}.hdf5" for p, flag in is_mirror.items()]
    plain = mirrored.count(False)
    return [f"episode_{n}.hdf5" for n in range(plain)] + [
        f"mirror_episode_{n}.hdf5" for n in range(len(mirrored) - plain)
    ]
