"""Write robomimic data. Each part writes its demos, and one task copies them into one file."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from demoreel.contract.completion import WrittenPart
from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import Output, UniqueNames, safe_level
from demoreel.contract.writer import Added, Advance, Finished, Numbering, PartWriter
from demoreel.formats.hdf5.contents import MASKS
from demoreel.formats.hdf5.conventions import (
    BOTTOM_ROW_FIRST,
    IMAGE_CONVENTION,
    LIBERO,
    TOP_ROW_FIRST,
)
from demoreel.formats.hdf5.layout import array_bytes, array_form, outputs_in, plan_robomimic
from demoreel.formats.hdf5.metadata import fps_in
from demoreel.formats.hdf5.output_file import (
    VERSIONS,
    create_file,
    is_free,
    safe_path,
    set_attribute,
    write_array,
    write_column,
    write_labels,
    write_native,
)
from demoreel.formats.hdf5.reader import EPISODE_ARRAYS
from demoreel.formats.hdf5.schema import next_name
from demoreel.formats.hdf5.tree import json_value, parsed, plain_value
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Role
from demoreel.model.notes import ORIENTATION, Note
from demoreel.model.views import join_values

_DEFAULT_NAME = "demo.hdf5"
_ROBOSUITE, _GYM = 1, 2
PART_FILE = "demos.part"


class RobomimicWriter:
    def __init__(self, dataset: Dataset, options: WriteOptions) -> None:
        self._plan = plan_robomimic(dataset, options)
        self._native = options.native
        self._splits = dataset.splits
        self._numbers = options.numbers
        self._episode_arrays = dataset.attrs.get(EPISODE_ARRAYS, ()) if options.native else ()
        self._header = Header(
            options.name if options.single_file else _DEFAULT_NAME,
            dataset.name,
            dataset.fps,
            native_values(dataset) if options.native else {},
        )
        self.placements = self._plan.placements(array_form)
        self.notes = [*self._plan.notes(), *self._explain()]
        self.versions = VERSIONS

    def write_demo(
        self, demo: Any, episode: Episode, advance: Advance, check: Callable[[], None]
    ) -> dict[str, Any]:
        """Write one demo, and return what the header and the closing notes need to know."""
        attrs = dict(episode.attrs) if self._native else {}
        for output, progress in outputs_in(self._plan, episode, advance, check):
            name, following = output.name, next_name(output.name)
            final = _final(output, episode.final) if following or self._native else None
            # A next_obs that is no shift has come as a field or an attribute, and is written so.
            kept = attrs.get(following or "")
            if following in self._plan or (kept is not None and len(kept) == episode.length):
                final = None
            elif following:
                attrs.pop(following, None)
            following = None if final is None else following
            write_column(demo, name, output.column(episode), progress, final, following)
        has_next = any(name.startswith("next_obs") for name in [*demo, *attrs])
        instruction = self._only_instruction(episode)
        restate(attrs, "ep_meta", "lang", instruction)
        write_native(demo, attrs | {"num_samples": episode.length}, self._episode_arrays)
        write_labels(demo, self._plan.labels(episode))
        wide = _leaves_unit_range(demo.get("actions"))
        return {"next_obs": has_next, "wide": wide, "instruction": instruction}

    def estimate_step_bytes(self, episode: Episode) -> float:
        repeated = [output for output in self._plan if output.parts[0].name in episode.final]
        return sum(map(array_bytes, [*self._plan, *repeated]))

    @contextmanager
    def open_part(self, folder: Path) -> Iterator[PartWriter]:
        with create_file(folder / PART_FILE) as (file, check):
            yield _Part(self, file, check)

    def number(self, parts: Sequence[WrittenPart]) -> Numbering:
        return RobomimicNumbering(self._header, self._splits, parts, self._numbers)

    def _only_instruction(self, episode: Episode) -> str | None:
        """Return the instruction that native attributes repeat, or None if it changes."""
        fields = [output.parts[0] for output in self._plan] if self._native else []
        for field in fields:
            if field.role is Role.INSTRUCTION and not field.shape and field.name in episode:
                texts = set(episode[field.name])
                return str(texts.pop()) if len(texts) == 1 else None
        return None

    def _explain(self) -> Iterator[Note]:
        if missing := [name for name in ("rewards", "dones") if name not in self._plan]:
            text = "the source has none. When it caches them, robomimic fills in zeros"
            yield Note("note", f"no {' or '.join(missing)} are written, since {text}")


def _final(output: Output, final: Mapping[str, Any]) -> Any:
    if not all(part.name in final for part in output.parts):
        return None
    values = [final[part.name] for part in output.parts]
    if len(values) == 1:
        return values[0]
    return join_values(output.field, [np.asarray([value]) for value in values])[0]


def _leaves_unit_range(actions: Any) -> bool:
    if not isinstance(actions, h5py.Dataset) or actions.dtype.kind not in "iuf":
        return False
    blocks = (actions[start : start + 4096] for start in range(0, len(actions), 4096))
    return any(bool(((block < -1) | (block > 1)).any()) for block in blocks)


@dataclass
class _Part:
    writer: RobomimicWriter
    file: Any
    check: Callable[[], None]

    def add(self, episode: Episode, advance: Advance) -> Added:
        name = str(len(self.file))
        try:
            demo = self.file.create_group(name)
            return Added(self.writer.write_demo(demo, episode, advance, self.check), ())
        except DamagedDataError:
            del self.file[name]
            raise


@dataclass(frozen=True)
class Header:
    """The header holds the attributes and arrays that belong to no demo."""

    file_name: str
    dataset_name: str
    fps: float | None
    values: Mapping[str, Any]
    """The values have the form in which the reader gives them."""

    def write(
        self, file: Any, by_demo: Sequence[Mapping[str, Any]], total: int, instruction: str | None
    ) -> list[str]:
        """Write the header and return notes. `by_demo` has the values of the demos' own files."""
        values, notes = dict(self.values), []
        for name, value in by_demo[0].items():
            agreed = all(other.get(name) == value for other in by_demo)
            if agreed or name in ("env_args", "env_info"):
                values.setdefault(name, value)
            if not agreed and name == "env_args":
                notes.append("the sources' env_args differ, and the file has those of the first")
        if "env_args" not in values and "env_info" not in values:
            notes.append("env_args is a placeholder that names no simulator, so turn rollouts off")
        values["env_args"] = self._env_args(values)
        values["total"] = total
        restate(values, "problem_info", "language_instruction", instruction)
        if "num_demos" in values:
            values["num_demos"] = len(file["data"])
        if self.fps and self.fps != fps_in(values):
            values["fps"] = self.fps
        simulated = fps_in({"env_args": values["env_args"]})
        if self.fps and simulated not in (None, self.fps):
            text = f"env_args still runs the simulator at {simulated:g} Hz"
            notes.append(f"{text}, so rollouts will not match these {self.fps:g} Hz steps")
        # Arrays go first, since an attribute may be theirs.
        for name, value in sorted(values.items(), key=lambda item: "@" in item[0]):
            owner, at, own_name = name[1:].rpartition("@")
            if not name.startswith("/"):
                set_attribute(file["data"], name, value)
            elif not at:
                write_array(file, name[1:], value)
            else:
                path = safe_path(owner) if owner else "/"
                if owner and is_free(file, path):
                    file.create_group(path)
                if path in file:
                    set_attribute(file[path], own_name, value)
        return notes

    def _env_args(self, values: Mapping[str, Any]) -> Any:
        """Return `env_args` with an `env_kwargs`, which robomimic reads in every dataset."""
        declared, info = parsed(values.get("env_args")), parsed(values.get("env_info"))
        if isinstance(declared, dict):
            whole = "env_kwargs" in declared and isinstance(values["env_args"], str)
            return values["env_args"] if whole else json.dumps({"env_kwargs": {}} | declared)
        if isinstance(info, dict):
            name = values.get("env") or info.get("env_name")
            return json.dumps({"env_name": name, "type": _ROBOSUITE, "env_kwargs": info})
        rate = self.fps and (int(self.fps) if self.fps == int(self.fps) else self.fps)
        settings = {"control_freq": rate} if rate else {}
        return json.dumps({"env_name": self.dataset_name, "type": _GYM, "env_kwargs": settings})


def restate(values: dict[str, Any], name: str, key: str, instruction: str | None) -> None:
    """Bring an attribute's JSON into line with an edited instruction: simulators read it there."""
    declared = parsed(values.get(name))
    old = declared.get(key) if isinstance(declared, dict) else None
    if instruction and isinstance(old, str) and old.strip('"') != instruction:
        values[name] = json.dumps(declared | {key: instruction})


def native_values(dataset: Dataset) -> dict[str, Any]:
    values = {key: value for key, value in dataset.attrs.items() if key != EPISODE_ARRAYS}
    if dataset.format == LIBERO.format:
        # So that nobody is told to turn the frames a second time.
        upright = not any(note.topic == ORIENTATION for note in dataset.notes)
        if upright or IMAGE_CONVENTION in values or "problem_info" not in values:
            values[IMAGE_CONVENTION] = TOP_ROW_FIRST if upright else BOTTOM_ROW_FIRST
    return values


@dataclass(frozen=True)
class _Assemble:
    header: Header
    parts: Mapping[Path, int]
    """Each part's file holds this many demos."""
    numbers: Sequence[int]
    masks: Mapping[str, Sequence[int]]
    total: int
    instruction: str | None
    """All demos share this instruction."""
    name = "demos"

    @property
    def reads(self) -> list[Path]:
        return list(self.parts)

    def run(self, root: Path) -> Finished:
        root.mkdir(parents=True, exist_ok=True)
        by_demo: dict[str, dict[str, Any]] = {}
        with create_file(root / self.header.file_name) as (file, check):
            data, numbers = file.create_group("data"), iter(self.numbers)
            for path, count in self.parts.items():
                with path.open("rb") as stream, h5py.File(stream, "r") as part:
                    for index in range(count):
                        part.copy(str(index), data, f"demo_{next(numbers)}")
                        brought = _values_of_its_file(part[str(index)])
                        by_demo.setdefault(repr(brought), brought)
                        check()
            for name, members in self.masks.items():
                names = np.array([f"demo_{member}" for member in members], "S")
                file.create_dataset(f"{MASKS}/{name}", data=names, track_times=False)
            notes = self.header.write(file, list(by_demo.values()), self.total, self.instruction)
        return Finished([self.header.file_name], notes)


def _values_of_its_file(demo: Any) -> dict[str, Any]:
    names = [name for name in demo.attrs if isinstance(name, str) and name.startswith("/")]
    return {n.removeprefix("/data@"): json_value(plain_value(demo.attrs[n])) for n in names}


class RobomimicNumbering:
    def __init__(
        self,
        header: Header,
        splits: Mapping[str, Sequence[int]],
        parts: Sequence[WrittenPart],
        kept_numbers: Sequence[int],
    ) -> None:
        self._episodes = [episode for part in parts for episode in part.episodes]
        numbers = {
            episode.position: kept_numbers[episode.position] if kept_numbers else number
            for number, episode in enumerate(self._episodes)
        }
        names = UniqueNames(keep_case=True)
        masks = {
            names.claim(safe_level(name)): sorted(numbers[p] for p in members if p in numbers)
            for name, members in splits.items()
        }
        instructions = {episode.detail["instruction"] for episode in self._episodes}
        self.tasks = [
            _Assemble(
                header,
                {part.folder / PART_FILE: len(part.episodes) for part in parts},
                list(numbers.values()),
                {name: members for name, members in masks.items() if members},
                sum(episode.length for episode in self._episodes),
                instructions.pop() if len(instructions) == 1 else None,
            )
        ]

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> Sequence[Note]:
        notes = [Note("note", text) for text in results[_Assemble.name]]
        if not all(episode.detail["next_obs"] for episode in self._episodes):
            text = (
                "there is no next_obs where the source has no observation after the last action. "
                "Set train.hdf5_load_next_obs to false, as robomimic's BC configs do"
            )
            notes.append(Note("note", text, "trainers"))
        if any(episode.detail["wide"] for episode in self._episodes):
            text = "actions lie outside -1 to 1, which robomimic expects. Scale them with --affine"
            notes.append(Note("warning", text, "trainers"))
        return notes
