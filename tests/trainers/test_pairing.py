"""No trainer gets a recorder's quirks, while a plain copy keeps them."""

import json

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import demoreel
from demoreel import UsageError, edit
from demoreel.api.no_copy import open_no_copy
from support import hdf5_files
from support.memory import in_memory
from support.painted import paint

QUIET = {"workers": 1, "quiet": True}
JOINTS = np.sin(np.arange(20)[:, None] / 5 + np.arange(14)).astype(np.float32)
FRAMES = np.array([paint(0, step) for step in range(20)])


def refusals(source, trainer="lerobot"):
    findings = demoreel.check(source, trainer=trainer, **QUIET).findings
    return " ".join(str(finding) for finding in findings if finding.code == "trainer-refuses")


def column(folder, name):
    return np.array(pq.read_table(next(folder.glob("data/*/*.parquet")))[name].to_pylist())


def episode(action, state=JOINTS):
    return {"observation/top": FRAMES, "observation/state": state, "action": action}


@pytest.fixture
def robotwin(tmp_path):
    limbs = {
        "left_arm": slice(6),
        "left_gripper": 6,
        "right_arm": slice(7, 13),
        "right_gripper": 13,
    }
    (tmp_path / "robotwin").mkdir()
    with h5py.File(tmp_path / "robotwin/episode0.hdf5", "w") as file:
        file["observation/head_camera/rgb"], file["joint_action/vector"] = FRAMES, JOINTS
        for name, part in limbs.items():
            file[f"joint_action/{name}"] = JOINTS[:, part]
    return tmp_path / "robotwin"


@pytest.fixture
def libero(tmp_path):
    hdf5_files.write_libero(tmp_path / "libero.hdf5", lengths=(6, 6))
    return tmp_path / "libero.hdf5"


def stored(libero, name):
    with h5py.File(libero) as file:
        return file[f"data/demo_0/{name}"][:]


@pytest.mark.parametrize("route", ["direct", "shifted", "copied", "copied and shifted"])
def test_robotwin_is_shifted_exactly_once(robotwin, tmp_path, route):
    data = demoreel.open(robotwin, fps=10)
    data = edit.shift_actions(data, 1) if "shifted" in route else data
    if "copied" in route:
        demoreel.write(data, tmp_path / "copy", "lerobot", **QUIET)
        assert len(column(tmp_path / "copy", "action")) == 20 - ("shifted" in route)
        data = demoreel.open(tmp_path / "copy")
    assert ("stand still" in refusals(data)) == ("shifted" not in route)
    demoreel.prepare(data, tmp_path / "out", "lerobot", **QUIET)
    assert_array_equal(column(tmp_path / "out", "action"), JOINTS[1:])
    assert_array_equal(column(tmp_path / "out", "observation.state"), JOINTS[:-1])
    assert not refusals(tmp_path / "out")


def test_robotwin_is_shifted_without_a_copy_too(robotwin, tmp_path):
    demoreel.prepare(robotwin, tmp_path / "out", "lerobot", no_copy=True, quiet=True)
    (read,) = open_no_copy(tmp_path / "out").dataset
    assert_array_equal(read["joint_action/left_arm"][:], JOINTS[1:, :6])


@pytest.mark.parametrize("trainer", ["lerobot", "act", "diffusion-policy", "robomimic", "openvla"])
def test_an_unknown_source_that_repeats_its_state_is_refused(tmp_path, trainer):
    gripper = np.arange(20, dtype=np.float32)[:, None]
    data = in_memory([episode(np.hstack([JOINTS[:, 5::-1], gripper]))])
    with pytest.raises(UsageError, match=r"stand still.*shift.actions"):
        demoreel.prepare(data, tmp_path / "out", trainer, **QUIET)
    assert "stand still" in refusals(data, trainer)
    assert "stand still" not in refusals(edit.shift_actions(data, 1), trainer)


def test_offsets_that_are_all_zero_are_refused(tmp_path):
    data = edit.to_action_space(
        edit.set_embodiment(in_memory([episode(JOINTS)]), "aloha"), "offset"
    )
    with pytest.raises(UsageError, match="stand still"):
        demoreel.prepare(data, tmp_path / "out", "lerobot", **QUIET)


def test_one_such_episode_among_others_is_refused_or_skipped(tmp_path):
    data = in_memory([episode(JOINTS * 0.9), episode(JOINTS)])
    with pytest.raises(demoreel.DamagedDataError, match="stand still"):
        demoreel.prepare(data, tmp_path / "refused", "lerobot", **QUIET)
    demoreel.prepare(data, tmp_path / "out", "lerobot", skip_bad=True, **QUIET)
    assert_array_equal(column(tmp_path / "out", "action"), JOINTS * 0.9)


def test_a_gripper_that_equals_its_command_is_no_repeat():
    action = np.hstack([JOINTS[:, :6] * 0.9, JOINTS[:, 6:7]])
    assert "stand still" not in refusals(in_memory([episode(action)]))


@pytest.mark.parametrize("route", ["direct", "copied", "corrected", "corrected in place"])
def test_libero_is_shifted_and_turned_exactly_once(libero, tmp_path, route):
    actions, frames, source = stored(libero, "actions"), stored(libero, "obs/agentview_rgb"), libero
    if route == "corrected in place":
        data = edit.rotate_180(edit.shift_actions(demoreel.open(libero), 1), "all")
        demoreel.update(data, **QUIET)
    elif route != "direct":
        data, source = demoreel.open(libero), tmp_path / "copy.hdf5"
        data = edit.rotate_180(edit.shift_actions(data, 1), "all") if route == "corrected" else data
        demoreel.write(data, source, "robomimic", **QUIET)
    demoreel.prepare(source, tmp_path / "out", "lerobot", images=True, **QUIET)
    assert_array_equal(column(tmp_path / "out", "action")[:5], actions[1:].astype(np.float32))
    read = demoreel.open(tmp_path / "out")[0]
    camera = next(name for name in read if "agentview" in name)
    assert_array_equal(read[camera][:], frames[:-1, ::-1, ::-1])
    assert not refusals(tmp_path / "out")


def test_libero_can_be_trained_on_as_its_own_baselines_are(libero, tmp_path):
    demoreel.prepare(libero, tmp_path / "out.hdf5", "robomimic", shift_actions=0, **QUIET)
    read = demoreel.open(tmp_path / "out.hdf5")[0]
    assert_array_equal(read["obs/agentview_rgb"][:], stored(libero, "obs/agentview_rgb"))
    assert "taken after" not in refusals(tmp_path / "out.hdf5", "robomimic")


def test_libero_is_refused_where_one_edit_cannot_correct_it(libero, tmp_path):
    data = demoreel.open(libero)
    shifted = edit.shift_actions(data, 1)
    for source, cause in [
        (edit.merge([data, shifted]), "taken after"),
        (edit.only(data, "0", lambda part: edit.shift_actions(part, 1)), "taken after"),
        (edit.resample(data, 10), "taken after"),
        (edit.merge([shifted, edit.rotate_180(shifted, "all")]), "only some"),
        (edit.rotate_180(shifted, "agentview_rgb"), "only some"),
    ]:
        with pytest.raises(UsageError, match=cause):
            demoreel.prepare(source, tmp_path / "out", "lerobot", **QUIET)


def test_a_corrupt_sidecar_does_not_put_held_out_episodes_into_training(tmp_path):
    data = in_memory([episode(JOINTS * 0.9)] * 2, splits={"train": [0], "val": [1]})
    demoreel.write(data, tmp_path / "aloha", "aloha", **QUIET)
    (tmp_path / "aloha/demoreel.json").write_text("{")
    with pytest.raises(UsageError, match="held-out"):
        demoreel.prepare(tmp_path / "aloha", tmp_path / "out", "lerobot", **QUIET)
    (tmp_path / "aloha/demoreel.json").unlink()
    assert demoreel.prepare(tmp_path / "aloha", tmp_path / "out", "lerobot", **QUIET).command


def test_a_malformed_split_does_not_put_held_out_episodes_into_training(tmp_path):
    demoreel.write(in_memory([episode(JOINTS * 0.9)] * 3), tmp_path / "set", **QUIET)
    (tmp_path / "set/demoreel.json").unlink()
    info = tmp_path / "set/meta/info.json"
    content = json.loads(info.read_text())

    def prepare(held_out):
        info.write_text(json.dumps(content | {"splits": {"train": "0:2", "val": held_out}}))
        return demoreel.prepare(tmp_path / "set", tmp_path / "out", "lerobot", **QUIET)

    with pytest.raises(UsageError, match=r"val .* 2-3 in meta/info\.json .* held-out"):
        prepare("2-3")
    assert "--dataset.eval_split" in prepare("2:3").command
