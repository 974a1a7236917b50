"""Recognise the layouts that have a preset, without importing their reader."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from demoreel.contract.auxiliary_files import OUR_SUFFIXES

PRESETS = tuple(sorted(path.stem for path in Path(__file__).with_name("presets").glob("*.toml")))
_MARKS = {
    "agibot": {"proprio_stats.h5"},
    "bridge": {"obs_dict.pkl", "policy_out.pkl"},
    "calvin": {"ep_start_end_ids.npy"},
    "droid": {"trajectory.h5", "recordings"},
    "rlbench": {"low_dim_obs.pkl"},
    "unitree": {"data.json", "colors"},
}
_ROBOMIND_FILE = re.compile(r"trajectory.*\.hdf5")
_ROBOMIND_RGB = re.compile(r"h5_(franka|ur)_")
_DEEPEST = 8
_BRANCHES = 4
_MOST_FOLDERS = 100


def preset_path(name: str) -> Path:
    return Path(__file__).with_name("presets") / f"{name}.toml"


def holds_dataset(path: Path) -> bool:
    return find_preset(path) is not None


def find_preset(path: Path) -> str | None:
    """Return the preset that fits a folder or an episode's file, going by the first few folders."""
    with suppress(OSError):
        if not path.is_dir():
            is_droid = path.name == "trajectory.h5" and path.with_name("recordings").is_dir()
            return "droid" if is_droid else _preset_of(path.parent, {path.name})
        if (path / "demoreel.json").exists():
            return None
        if (path / "metadata.yaml").is_file() and (path / "episodes").is_dir():
            episodes = islice((path / "episodes").iterdir(), _BRANCHES)
            if any((each / "obs").is_dir() and (each / "action").is_dir() for each in episodes):
                return "openarm"
        for folder, names in islice(_first_folders(path, _DEEPEST), _MOST_FOLDERS):
            if preset := _preset_of(folder, names):
                return preset
    return None


def _first_folders(folder: Path, depth: int) -> Iterator[tuple[Path, set[str]]]:
    names = {entry.name for entry in folder.iterdir()}
    yield folder, names
    # AgiBot's videos would use up the search before its tables are reached.
    likely = sorted(names, key=lambda name: (name != "proprio_stats", "." in name, name))
    paths = (folder / n for n in likely[:64] if n[0] != "." and not n.endswith(OUR_SUFFIXES))
    for inner in islice((path for path in paths if path.is_dir()), _BRANCHES * bool(depth)):
        yield from _first_folders(inner, depth - 1)


def _preset_of(folder: Path, names: set[str]) -> str | None:
    if marked := next((preset for preset, marks in _MARKS.items() if marks <= names), None):
        return marked
    name = min(filter(_ROBOMIND_FILE.fullmatch, names), default=None)
    return _robomind_preset(folder / name) if name else None


def _robomind_preset(path: Path) -> str | None:
    """Tell the Franka and UR sets, whose images are ordinary, from those stored as BGR."""
    import h5py

    with suppress(OSError, KeyError), path.open("rb") as source, h5py.File(source, "r") as file:
        if "puppet" in file and "observations/rgb_images" in file:
            joints = file["puppet"].get("joint_position")
            is_one_arm = joints is not None and joints.shape[1:] in ((7,), (8,))
            return "robomind" if is_one_arm or _ROBOMIND_RGB.search(str(path)) else "robomind-bgr"
    return None
