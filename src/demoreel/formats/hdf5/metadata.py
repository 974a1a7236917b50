"""Find a file's fps, robot and instruction, wherever its recorder puts them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.contract.rates import as_rate
from demoreel.contract.roles import INSTRUCTION_NAMES
from demoreel.formats.hdf5.contents import read_contents
from demoreel.formats.hdf5.conventions import (
    FPS_NAMES,
    LIBERO,
    RDT,
    RDT_INSTRUCTIONS,
    ROBOTWIN,
    Variant,
)
from demoreel.formats.hdf5.tree import Tree, looked_up, parsed, plain_value
from demoreel.storage.containment import stays_inside
from demoreel.storage.source_file import read_json_object

_LARGEST_STATEMENT = 1 << 20
_SIMULATED_RATES = (
    ("env_args", "env_kwargs", "control_freq"),
    ("env_info", "control_freq"),
    ("env_info", "env_kwargs", "control_freq"),
    ("env_info", "env_kwargs", "sim_config", "control_freq"),
)
_ROBOTS = (
    ("env_args", "env_kwargs", "robots"),
    ("env_info", "robots"),
    ("env_info", "env_kwargs", "robot_uids"),
)
_INSTRUCTIONS = (*INSTRUCTION_NAMES, "instructions", "language_raw", "lang")
_LIBERO_FILE = re.compile(r"(?:[A-Z_]+SCENE[0-9]+_)?([a-z]+(?:_[a-z]+){2,})_demo")


def declared_fps(tree: Tree) -> float | None:
    own = {name: _declared(tree, name) for name in FPS_NAMES}
    own["frequency"] = as_rate(own["frequency"]) or _declared(tree, "additional_info/frequency")
    return fps_in(own) or fps_in(read_contents(tree.file).values)


def fps_in(values: Mapping[str, Any]) -> float | None:
    named = [values.get(key) for name in FPS_NAMES for key in (name, f"/@{name}", f"/{name}")]
    simulated = [looked_up(values, *keys) for keys in _SIMULATED_RATES]
    dt, decimation = (looked_up(values, "env_args", "sim_args", n) for n in ("dt", "decimation"))
    if isinstance(dt, float) and isinstance(decimation, int) and dt * decimation > 0:
        simulated.append(round(1 / (dt * decimation), 6))
    return next(filter(None, map(as_rate, named + simulated)), None)


def declared_robot(values: Mapping[str, Any]) -> str | None:
    for keys in _ROBOTS:
        found = looked_up(values, *keys)
        names = found if isinstance(found, list) else [found]
        if names and all(isinstance(name, str) for name in names):
            return "+".join(names)
    return None


@lru_cache(maxsize=4096)
def episode_instruction(tree: Tree, variant: Variant) -> str:
    """Return the one that holds for the whole episode. Empty if there is none."""
    return next(filter(None, map(_first_text, _instructions(tree, variant))), "")


def named_instruction(path: Path) -> str:
    """Return the task after which LIBERO has named a file."""
    match = _LIBERO_FILE.fullmatch(path.stem)
    return match[1].replace("_", " ") if match else ""


def _instructions(tree: Tree, variant: Variant) -> Iterator[Any]:
    path, values = tree.file.path, read_contents(tree.file).values
    yield from (_declared(tree, name) for name in _INSTRUCTIONS)
    yield looked_up(tree.attribute("ep_meta"), "lang")
    yield looked_up(values, "problem_info", "language_instruction")
    yield from (
        values.get(key) for name in _INSTRUCTIONS for key in (name, f"/@{name}", f"/{name}")
    )
    if variant == RDT:
        yield _from_json(path.parent, RDT_INSTRUCTIONS, "instruction")
    elif variant == ROBOTWIN:
        yield _from_json(path.parent.parent, f"instructions/{path.stem}.json", "seen")
    elif variant == LIBERO:
        yield named_instruction(path)


def _from_json(folder: Path, name: str, key: str) -> Any:
    path = folder / name
    is_there = path.is_file() and stays_inside(folder, path)
    return read_json_object(path).get(key) if is_there else None


def _declared(tree: Tree, name: str) -> Any:
    """Return an attribute, or a small array of that name."""
    array = tree.arrays.get(name)
    if array is None or max(1, array.rows) * array.row_bytes > _LARGEST_STATEMENT:
        return tree.attribute(name)
    return plain_value(array.whole(tree.place))


def _first_text(value: Any) -> str:
    """Return the first of several wordings."""
    value = parsed(value)
    if isinstance(value, dict):
        value = value.get("seen") or value.get("instruction")
    if isinstance(value, np.ndarray | list):
        value = next(iter(value), None)
    # LIBERO keeps its task file's quotes.
    return value.strip('"') if isinstance(value, str) else ""
