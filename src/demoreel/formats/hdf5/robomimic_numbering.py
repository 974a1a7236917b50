"""From the parts' demos to one robomimic file, with its masks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from demoreel.contract.outputs import UniqueNames, safe_level
from demoreel.contract.receipt import Receipt
from demoreel.contract.writer import Finished
from demoreel.formats.hdf5.layout import MASKS
from demoreel.formats.hdf5.output_file import (
    create_file,
)
from demoreel.formats.hdf5.robomimic_header import Header
from demoreel.formats.hdf5.tree import json_value, plain_value
from demoreel.model.notes import Note

PART_FILE = "demos.part"


@dataclass(frozen=True)
class _Assemble:
    header: Header
    parts: Mapping[Path, int]
    """The demos in each."""
    masks: Mapping[str, Sequence[int]]
    total: int
    instruction: str | None
    """The one that all demos share."""
    name = "demos"

    @property
    def reads(self) -> list[Path]:
        return list(self.parts)

    def run(self, root: Path) -> Finished:
        root.mkdir(parents=True, exist_ok=True)
        by_demo: dict[str, dict[str, Any]] = {}
        with create_file(root / self.header.file_name) as (file, check):
            data, number = file.create_group("data"), 0
            for path, count in self.parts.items():
                with path.open("rb") as stream, h5py.File(stream, "r") as part:
                    for index in range(count):
                        part.copy(str(index), data, f"demo_{number}")
                        brought = _values_of_its_file(part[str(index)])
                        by_demo.setdefault(repr(brought), brought)
                        number += 1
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
        self, header: Header, splits: Mapping[str, Sequence[int]], receipts: Sequence[Receipt]
    ) -> None:
        self._episodes = [episode for receipt in receipts for episode in receipt.episodes]
        numbers = {episode.position: number for number, episode in enumerate(self._episodes)}
        names = UniqueNames()
        masks = {
            names.claim(safe_level(name)): sorted(numbers[p] for p in members if p in numbers)
            for name, members in splits.items()
        }
        instructions = {episode.detail["instruction"] for episode in self._episodes}
        self.tasks = [
            _Assemble(
                header,
                {receipt.folder / PART_FILE: len(receipt.episodes) for receipt in receipts},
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
            notes.append(Note("note", text))
        if any(episode.detail["wide"] for episode in self._episodes):
            text = "actions lie outside -1 to 1, which robomimic expects. Scale them with --affine"
            notes.append(Note("warning", text))
        return notes
