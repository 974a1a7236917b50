"""What the one output planner promises for every target."""

import resource
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import demoreel
from demoreel import UsageError
from demoreel.formats.registry import TARGETS
from demoreel.storage.source_file import MAX_OPEN_FILES
from support import hdf5_files, lerobot_files, memory

FORMATS = [target.name for target in TARGETS if target.public]
JOINTS = {"arm": ("shoulder", "elbow"), "hand": ("finger",)}


def two_part_action(dtype):
    steps = {name: np.full((3, len(joints)), 0.1, dtype) for name, joints in JOINTS.items()}
    dataset = memory.in_memory([steps], fps=10)
    named = [replace(dataset.schema[name], dimension_names=j) for name, j in JOINTS.items()]
    dataset = replace(dataset, schema=dataset.schema.with_fields(named))
    return demoreel.edit.set_action(dataset, list(JOINTS))


@pytest.mark.parametrize("format", FORMATS)
def test_each_field_has_one_primary_and_a_rounded_one_a_copy(format, tmp_path):
    report = demoreel.write(two_part_action(np.float64), tmp_path / "out", format, workers=1)
    output = demoreel.open(tmp_path / "out")
    for name, span in (("arm", (0, 2)), ("hand", (2, 3))):
        primary, *copies = [place for place in report.fields if place.field == name]
        assert (primary.purpose, primary.span) == ("primary", span)
        # robomimic's actions may be float64.
        assert [copy.purpose for copy in copies] == ([] if format == "robomimic" else ["copy"])
        for copy in copies:
            assert (output[0][copy.target][:] == 0.1).all()


@pytest.mark.parametrize("format", FORMATS)
def test_a_joined_vector_keeps_its_joint_names(format, tmp_path):
    demoreel.write(two_part_action(np.float32), tmp_path / "out", format, workers=1)
    schema = demoreel.open(tmp_path / "out").schema
    (action,) = schema.parts(demoreel.Role.ACTION)
    assert action.dimension_names == ("shoulder", "elbow", "finger")


def test_names_that_differ_only_in_case_stay_within_robomimic(tmp_path):
    source = hdf5_files.write_robomimic(tmp_path / "in.hdf5", (3,))
    with h5py.File(source, "a") as file:
        (demo,) = file["data"].values()
        demo["obs/a_b"], demo["obs/A_B"] = np.ones((3, 1)), np.full((3, 1), 2.0)
    demoreel.write(demoreel.open(source), tmp_path / "out.hdf5", "robomimic", workers=1)
    with h5py.File(tmp_path / "out.hdf5") as file:
        assert [file[f"data/demo_0/obs/{name}"][0, 0] for name in ("a_b", "A_B")] == [1, 2]


def test_an_action_that_joins_the_state_is_still_written(tmp_path):
    source = demoreel.open(lerobot_files.write_lerobot(tmp_path / "in", "v3.0", (3,)))
    edited = demoreel.edit.set_state(source, ["observation.state", "action"])
    demoreel.write(edited, tmp_path / "out", "lerobot", workers=1)
    written = demoreel.open(tmp_path / "out")[0]
    np.testing.assert_array_equal(written["action"][:], source[0]["action"][:])


def test_av1_is_never_called_lossless(tmp_path):
    with pytest.raises(UsageError, match="AV1 cannot be lossless"):
        demoreel.write(
            memory.numbered(), tmp_path / "o", "lerobot", codec="av1", quality="lossless"
        )


@pytest.mark.parametrize("format", ["zarr", "robomimic"])
def test_there_may_be_more_fields_than_open_files(format, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = max(int(path.name) for path in Path("/dev/fd").iterdir()) + MAX_OPEN_FILES + 40
    steps = {f"field{n}": np.full((2, 1), n) for n in range(150)} | {"action": np.zeros((2, 1))}
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, limits[1]))
    try:
        demoreel.write(memory.in_memory([steps], fps=10), tmp_path / "out", format, workers=1)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    output = demoreel.open(tmp_path / "out")
    assert output[0][output.schema.find("field149").name][1] == 149
