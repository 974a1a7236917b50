"""The robomimic writer: parts write their demos, and one task copies them into one file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import Output
from demoreel.contract.receipt import Receipt
from demoreel.contract.writer import Added, Advance, Numbering, PartWriter
from demoreel.formats.hdf5.output_file import (
    VERSIONS,
    create_file,
    write_column,
    write_native,
)
from demoreel.formats.hdf5.output_plan import OutputPlan
from demoreel.formats.hdf5.reader import EPISODE_ARRAYS
from demoreel.formats.hdf5.robomimic_header import Header, native_values, restate
from demoreel.formats.hdf5.robomimic_numbering import PART_FILE, RobomimicNumbering
from demoreel.formats.hdf5.steps import OBSERVED, next_name
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, UsageError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.notes import Note
from demoreel.model.views import join_values

_DEFAULT_NAME = "demo.hdf5"
_OBSERVED_ROLES = (Role.CAMERA, Role.DEPTH, Role.STATE)


class RobomimicWriter:
    def __init__(self, dataset: Dataset, options: WriteOptions) -> None:
        self._plan = _plan(dataset, options)
        self._native = options.native
        self._splits = dataset.splits
        self._episode_arrays = dataset.attrs.get(EPISODE_ARRAYS, ()) if options.native else ()
        self._header = Header(
            options.name if options.single_file else _DEFAULT_NAME,
            dataset.name,
            dataset.fps,
            native_values(dataset) if options.native else {},
        )
        self.placements = self._plan.placements(_form)
        self.notes = [*dataset.notes, *self._plan.notes, *self._explain(options)]
        self.versions = VERSIONS

    def write_demo(
        self, demo: Any, episode: Episode, advance: Advance, check: Callable[[], None]
    ) -> dict[str, Any]:
        """Returns what the header and the closing notes need to know."""
        attrs = dict(episode.attrs) if self._native else {}
        for output, progress in self._plan.each_in(episode, advance, check):
            name, following = output.field.name, next_name(output.field.name)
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
        wide = _leaves_unit_range(demo.get("actions"))
        return {"next_obs": has_next, "wide": wide, "instruction": instruction}

    def estimate_step_bytes(self, episode: Episode) -> float:
        repeated = self._plan.step_bytes(lambda output: output.parts[0].name not in episode.final)
        return self._plan.step_bytes() + repeated

    def open_part(self, folder: Path) -> AbstractContextManager[PartWriter]:
        return _open_part(self, folder)

    def number(self, receipts: Sequence[Receipt]) -> Numbering:
        return RobomimicNumbering(self._header, self._splits, receipts)

    def _only_instruction(self, episode: Episode) -> str | None:
        """For native attributes that repeat it. None if it changes within the episode."""
        fields = [output.parts[0] for output in self._plan.outputs] if self._native else []
        for field in fields:
            if field.role is Role.INSTRUCTION and not field.shape and field.name in episode:
                texts = set(episode[field.name])
                return str(texts.pop()) if len(texts) == 1 else None
        return None

    def _explain(self, options: WriteOptions) -> Iterator[Note]:
        if missing := [name for name in ("rewards", "dones") if name not in self._plan]:
            text = "the source has none. When it caches them, robomimic fills in zeros"
            yield Note("note", f"no {' or '.join(missing)} are written, since {text}")
        if options.jpeg_quality or options.quality not in (None, "lossless"):
            yield Note("note", "robomimic reads only raw frames, so no quality applies")


def _plan(dataset: Dataset, options: WriteOptions) -> OutputPlan:
    plan, schema = OutputPlan(dataset, options, "robomimic"), dataset.schema

    def widest(role: Role) -> Any:
        parts = schema.vectors[role].parts if role in schema.vectors else ()
        fits = all(np.can_cast(schema[name].dtype, np.float32) for name in parts)
        return np.float32 if fits else np.float64

    plan.add_vector(Role.ACTION, "actions", widest(Role.ACTION))
    if "actions" not in plan and not options.native:
        raise UsageError(
            f"{dataset.path}: robomimic needs actions, and {dataset.name} has no field that is "
            "known to hold them. Name the fields with --action A,B,C."
        )
    plan.add_signal(Role.REWARD, "rewards", np.float64)
    plan.add_signal(Role.DONE, "dones", np.int64)
    state = schema.vectors.get(Role.STATE)
    joins = state is not None and state.chosen_by_user and len(state.parts) > 1
    if joins and not options.native:
        plan.add_vector(Role.STATE, f"{OBSERVED}/state", widest(Role.STATE))

    def home(field: Field) -> str | None:
        in_state = state is not None and field.name in state.parts
        return OBSERVED if field.role in _OBSERVED_ROLES or in_state else None

    plan.place_the_rest(home, f"{OBSERVED}/")
    if joins and options.native:
        plan.add_vector(Role.STATE, f"{OBSERVED}/state", widest(Role.STATE))
    return plan


def _form(output: Output) -> tuple[str, str] | None:
    field = output.field
    return ("column", f"raw {shape_text(field.shape[:2])}") if field.role is Role.CAMERA else None


def _final(output: Output, final: Mapping[str, Any]) -> Any:
    if not all(part.name in final for part in output.parts):
        return None
    values = [final[part.name] for part in output.parts]
    return (
        join_values(output.field, [np.asarray([v]) for v in values])[0] if values[1:] else values[0]
    )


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


@contextmanager
def _open_part(writer: RobomimicWriter, folder: Path) -> Iterator[PartWriter]:
    with create_file(folder / PART_FILE) as (file, check):
        yield _Part(writer, file, check)
