"""The sizes in docs/limits.md are the ones that the code enforces."""

import re
from importlib import import_module
from pathlib import Path

import demoreel
from manual.pages import ROOT

PAGE = ROOT / "docs" / "limits.md"
SOURCE = Path(demoreel.__file__).parent
UNITS = {"": 1, "MB": 10**6, "MiB": 2**20, "GiB": 2**30}

# By a row's first two cells, of which the second may be cut short: each package and its constant.
CONSTANTS = {
    "Any format: One step": ["model MAX_BLOCK_BYTES"],
    "Any format: Pixels": ["media MAX_PIXELS"],
    "Any format: Frames": ["media MAX_FRAMES"],
    "Any format: A JSON": ["storage MAX_JSON_BYTES"],
    "LeRobot: Rows": ["formats/lerobot MAX_ROWS"],
    "LeRobot: A `.jsonl`": ["formats/lerobot MAX_LINES_BYTES"],
    "RLDS: Episodes |": ["formats/rlds MAX_EPISODES"],
    "RLDS: An episode": ["formats/rlds MAX_RECORD_BYTES"],
    "RLDS: Episodes listed": ["formats/rlds MAX_ABSENT"],
    "HDF5: Steps": ["formats/hdf5 MAX_STEPS"],
    "HDF5: Rows": ["formats/hdf5 MAX_FLAT_ROWS"],
    "Zarr: Chunks in a shard": ["formats/zarr MAX_CHUNKS_A_SHARD"],
    "HDF5: A chunk": ["formats/hdf5 MAX_CHUNK_BYTES"],
    "HDF5: Chunks": ["formats/hdf5 MAX_CHUNKS"],
    "HDF5: Members": ["formats/hdf5 MAX_MEMBERS"],
    "HDF5: Depth": ["formats/hdf5 MAX_DEPTH"],
    "HDF5: An array outside": ["formats/hdf5 MAX_FILE_VALUE_BYTES"],
    "Zarr: Episodes": ["formats/zarr MAX_EPISODES"],
    "Zarr: A chunk": ["model MAX_BLOCK_BYTES"],
    "Zarr: Chunks that": ["formats/zarr MAX_CHUNKS_A_ROW"],
    "Zarr: A zip": ["formats/zarr MAX_DIRECTORY_BYTES"],
    "Zarr: Values": ["formats/zarr MAX_META_VALUES"],
    "Zarr, TorchRL: Steps": ["formats/zarr MAX_ROWS", "formats/torchrl MAX_ROWS"],
    "ROS: A chunk": ["model MAX_BLOCK_BYTES"],
    "ROS: A message definition": ["formats/ros MAX_DEFINITION_BYTES"],
    "ROS: `metadata.yaml`": ["formats/ros MAX_METADATA_BYTES"],
    "ROS: How many times": ["formats/ros _MOST_GROWTH"],
    "ROS: Steps": ["contract/alignment MAX_STEPS"],
    "ROS: One field's": ["formats/ros _MOST_BLOCK_BYTES"],
    "ROS: Samples": ["formats/ros MAX_BLOCK"],
    "Your own files: Instructions": ["storage MOST_BYTES"],
    "Your own files: A mirror spec": ["storage MOST_TOML_BYTES"],
    "Your own files: A URDF": ["geometry MAX_URDF_BYTES"],
    "Arguments: Characters": ["edit MAX_EXPRESSION_CHARACTERS"],
    "Arguments: Episodes that an": ["edit _MOST_LISTED"],
    "Arguments: Episodes that `--weights`": ["trainers MAX_LISTED_EPISODES"],
    "Arguments: Offsets": ["train MOST_OFFSETS"],
    "Auxiliary files: One file": ["contract MAX_AUXILIARY_FILE_BYTES"],
    "Arguments: Files that one": ["contract MAX_AUXILIARY_FILES"],
    "Statistics, jumps and outliers: Values a step in one": ["checking MAX_FIELD_VALUES"],
    "Statistics, jumps and outliers: Values a step in all": ["checking MAX_VALUES"],
    "Statistics, jumps and outliers: Such values": ["checking MAX_EPISODE_VALUES"],
    "Curves: Values a step": ["rendering MOST_DIMENSIONS"],
    "Curves: Values drawn": ["rendering _MOST_VALUES"],
    "Panels: On a dashboard": ["rendering/dashboard MOST_PANELS"],
    "Panels: In a plot": ["rendering/plots MOST_PANELS"],
    "Panels: In each": ["viewer _MOST_PANELS"],
    "Encoded cameras: Pixels": ["rendering _LARGEST_SIDE"],
}


def declared_sizes():
    rows = re.findall(r"^\| (.*?) ?\| (.+ \|) ([\d,]+) ?(\w*).*\|$", PAGE.read_text(), re.MULTILINE)
    group = None
    for where, what, number, unit in rows:
        group = where or group
        yield f"{group}: {what}", int(number.replace(",", "")) * UNITS[unit]


def enforced(constant):
    package, name = constant.split()
    files = [*SOURCE.glob(f"{package}.py"), *SOURCE.glob(f"{package}/**/*.py")]
    (home,) = [file for file in files if f"\n{name} = " in file.read_text()]
    module = ".".join(home.relative_to(SOURCE.parent).with_suffix("").parts)
    return getattr(import_module(module), name)


def test_each_declared_size_is_the_enforced_one():
    checked = []
    for row, size in declared_sizes():
        (key,) = [key for key in CONSTANTS if row.startswith(key)]
        assert {enforced(constant) for constant in CONSTANTS[key]} == {size}, row
        checked.append(key)
    assert sorted(checked) == sorted(CONSTANTS)
