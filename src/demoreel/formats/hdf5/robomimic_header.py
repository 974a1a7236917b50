"""What a robomimic file says of itself: its simulator, rate, totals and instruction."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from demoreel.formats.hdf5.dialects import (
    BOTTOM_ROW_FIRST,
    IMAGE_CONVENTION,
    LIBERO,
    TOP_ROW_FIRST,
)
from demoreel.formats.hdf5.output_file import (
    safe_path,
    set_attribute,
    write_array,
)
from demoreel.formats.hdf5.reader import EPISODE_ARRAYS
from demoreel.formats.hdf5.statements import rate_in
from demoreel.formats.hdf5.tree import parsed
from demoreel.model.dataset import Dataset

_ROBOSUITE, _GYM = 1, 2


@dataclass(frozen=True)
class Header:
    """What the file says of itself."""

    file_name: str
    dataset_name: str
    fps: float | None
    values: Mapping[str, Any]
    """As the reader gives them."""

    def write(
        self, file: Any, by_demo: Sequence[Mapping[str, Any]], total: int, instruction: str | None
    ) -> list[str]:
        """`by_demo` has the distinct values that demos brought from their own files."""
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
        if self.fps and self.fps != rate_in(values):
            values["fps"] = self.fps
        if self.fps and (simulated := rate_in({"env_args": values["env_args"]})) not in (
            None,
            self.fps,
        ):
            text = f"env_args still runs the simulator at {simulated:g} Hz"
            notes.append(f"{text}, so rollouts will not match these {self.fps:g} Hz steps")
        for name, value in values.items():
            owner, at, own_name = name[1:].rpartition("@")
            if not name.startswith("/"):
                set_attribute(file["data"], name, value)
            elif not at:
                write_array(file, name[1:], value)
            elif not owner or safe_path(owner) in file:
                set_attribute(file[safe_path(owner)] if owner else file, own_name, value)
        return notes

    def _env_args(self, values: Mapping[str, Any]) -> Any:
        """robomimic reads `env_kwargs` of every dataset."""
        stated, info = parsed(values.get("env_args")), parsed(values.get("env_info"))
        if isinstance(stated, dict):
            whole = "env_kwargs" in stated and isinstance(values["env_args"], str)
            return values["env_args"] if whole else json.dumps({"env_kwargs": {}} | stated)
        if isinstance(info, dict):
            name = values.get("env") or info.get("env_name")
            return json.dumps({"env_name": name, "type": _ROBOSUITE, "env_kwargs": info})
        rate = self.fps and (int(self.fps) if self.fps == int(self.fps) else self.fps)
        settings = {"control_freq": rate} if rate else {}
        return json.dumps({"env_name": self.dataset_name, "type": _GYM, "env_kwargs": settings})


def restate(values: dict[str, Any], name: str, key: str, instruction: str | None) -> None:
    """Bring an attribute's JSON into line with an edited instruction: simulators read it there."""
    stated = parsed(values.get(name))
    old = stated.get(key) if isinstance(stated, dict) else None
    if instruction and isinstance(old, str) and old.strip('"') != instruction:
        values[name] = json.dumps(stated | {key: instruction})


def native_values(dataset: Dataset) -> dict[str, Any]:
    values = {key: value for key, value in dataset.attrs.items() if key != EPISODE_ARRAYS}
    if dataset.format == LIBERO.format:
        # So that nobody is told to turn the frames a second time.
        upright = not any(note.topic == "orientation" for note in dataset.notes)
        if upright or IMAGE_CONVENTION in values or "problem_info" not in values:
            values[IMAGE_CONVENTION] = TOP_ROW_FIRST if upright else BOTTOM_ROW_FIRST
    return values
