"""Each recorder's files, built as it builds them."""

import json

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import demoreel
from demoreel import Role
from support import hdf5_files as files
from support.hdf5_files import frames, jpegs, numbers, padded, said, write_file
from support.painted import encode, read_paint

HIGH = "observations/images/cam_high"


def painted(column):
    return [read_paint(frame) for frame in column]


def steps(episode, length, camera=0):
    return [(episode, step, camera) for step in range(length)]


@pytest.mark.parametrize("compress", [True, False])
def test_aloha(tmp_path, compress):
    data = demoreel.open(files.write_aloha(tmp_path, compress=compress, base=True))
    assert (data.format, data.fps, [e.length for e in data]) == ("aloha", 50, [5, 3, 4])
    assert "--fps" in said(data, "assumption")
    assert ("--bgr none" in said(data, "assumption")) == compress
    assert data.schema.vectors[Role.ACTION].parts == ("action",)
    assert data.schema.vectors[Role.STATE].parts == ("observations/qpos",)
    assert "compress_len" not in data.schema
    for number, episode in enumerate(data):
        assert episode.attrs["sim"] is False
        assert "compress_len" not in episode.attrs
        expected = numbers(number, episode.length, 2, 40, np.float32)
        assert_array_equal(episode["base_action"][:], expected, strict=True)
        for camera, name in enumerate(files.ALOHA_CAMERAS):
            column = episode[f"observations/images/{name}"]
            assert painted(column) == steps(number, episode.length, camera)


@pytest.mark.parametrize(("swapped", "bgr"), [(True, None), (True, "all"), (False, "none")])
def test_either_channel_order_converts_to_true_colours(tmp_path, write, swapped, bgr):
    data = demoreel.open(files.write_aloha(tmp_path / "in", [3], swapped=swapped), bgr=bgr)
    assert ("--bgr" in said(data)) == (bgr is None)
    output = demoreel.open(write(data, "lerobot").destination)
    assert painted(output[0]["observation.images.cam_high"]) == steps(0, 3)


def test_raw_frames_can_be_declared_bgr(tmp_path):
    arrays = {"action": numbers(0, 2, 3), "a": frames(0, 2)[..., ::-1], "b": frames(0, 2, 1)}
    episode = demoreel.open(write_file(tmp_path / "e.h5", arrays), bgr="a")[0]
    assert (painted(episode["a"]), painted(episode["b"])) == (steps(0, 2), steps(0, 2, 1))


def test_a_wrong_compress_len_is_ignored(tmp_path):
    path = files.write_aloha_episode(tmp_path / "episode_0.hdf5", 0, 3)
    with h5py.File(path, "a") as file:
        file["compress_len"][...] = 7
    assert painted(demoreel.open(path)[0][HIGH]) == steps(0, 3)


def test_raw_and_compressed_files_share_a_folder(tmp_path):
    for number, compress in enumerate([False, True, False]):
        files.write_aloha_episode(tmp_path / f"episode_{number}.hdf5", number, 2, compress=compress)
    assert [painted(e[HIGH]) for e in demoreel.open(tmp_path)] == [steps(e, 2) for e in range(3)]


def test_files_go_by_the_numbers_in_their_names(tmp_path):
    for number in (10, 2, 0):
        files.write_aloha_episode(tmp_path / f"episode_{number}.hdf5", number, 2)
    (tmp_path / "._episode_0.hdf5").write_bytes(b"what macOS leaves")
    write_file(tmp_path / "episode_0_features.hdf5", {"features": np.zeros((2, 4))})
    (tmp_path / "notes.txt").write_text("by the window")
    data = demoreel.open(tmp_path)
    assert [(e.origin.episode, e["observations/qpos"][0, 0]) for e in data] == [
        (0, 0),
        (2, 2),
        (10, 10),
    ]
    assert not data.side_files
    chosen = demoreel.open([tmp_path / "episode_10.hdf5", tmp_path / "episode_2.hdf5"])
    assert [episode.origin.file for episode in chosen] == ["episode_10.hdf5", "episode_2.hdf5"]
    assert (chosen.format, chosen.path) == ("aloha", tmp_path)


def test_folders_are_searched(tmp_path):
    files.write_aloha(tmp_path / "day 10", [1])
    files.write_aloha(tmp_path / "day 9", [2, 3])
    found = [(e.origin.episode, e.origin.file, e.length) for e in demoreel.open(tmp_path)]
    assert found == [
        (0, "day 9/episode_0.hdf5", 2),
        (1, "day 9/episode_1.hdf5", 3),
        (2, "day 10/episode_0.hdf5", 1),
    ]


def test_agilex(tmp_path):
    depth = np.arange(3 * 20 * 20, dtype=np.uint16).reshape(3, 20, 20)
    arrays = {
        "action": numbers(0, 3, 14),
        "observations/qpos": numbers(0, 3, 14),
        "base_action": np.zeros((3, 2)),
        HIGH: frames(0, 3),
        "observations/images_depth/cam_high": depth,
    }
    attrs = {"/": {"sim": False, "compress": False}}
    data = demoreel.open(write_file(tmp_path / "episode_0.hdf5", arrays, attrs))
    assert (data.format, data.fps) == ("agilex", 30)
    (field,) = data.schema.with_role(Role.DEPTH)
    assert_array_equal(data[0][field.name][:], depth, strict=True)


def test_rdt(tmp_path):
    for task in ("fold", "pour"):
        arrays = {
            "action": numbers(0, 3, 14),
            "observations/qpos": numbers(0, 3, 14),
            HIGH: np.array(jpegs(frames(0, 3)), "S"),
        }
        write_file(tmp_path / task / "episode_0.hdf5", arrays)
        text = json.dumps({"instruction": f"{task} it", "expanded_instruction": ["no"]})
        (tmp_path / task / "expanded_instruction_gpt-4-turbo.json").write_text(text)
    data = demoreel.open(tmp_path)
    assert (data.format, data.fps) == ("rdt", 25)
    assert [episode["language_instruction"][2] for episode in data] == ["fold it", "pour it"]
    assert painted(data[1][HIGH]) == steps(0, 3)


def test_robotwin(tmp_path):
    vector = numbers(0, 4, 14)
    arrays = {
        "observation/head_camera/rgb": np.array(jpegs(frames(0, 4)), "S"),
        "joint_action/vector": vector,
        "joint_action/left_arm": vector[:, :6],
        "joint_action/left_gripper": vector[:, 6],
        "joint_action/right_arm": vector[:, 7:13],
        "joint_action/right_gripper": vector[:, 13],
    }
    write_file(tmp_path / "data/episode3.hdf5", arrays)
    (tmp_path / "instructions").mkdir()
    (tmp_path / "instructions/episode3.json").write_text('{"seen": ["lift it", "raise it"]}')
    data = demoreel.open(tmp_path)
    assert (data.format, round(data.fps, 2), list(data.numbers)) == ("robotwin", 16.67, [3])
    assert painted(data[0]["observation/head_camera/rgb"]) == steps(0, 4)
    assert data[0]["language_instruction"][0] == "lift it"
    assert "--shift-actions 1" in said(data, "warning")
    shifted = demoreel.edit.shift_actions(data, 1)[0]
    assert_array_equal(shifted["joint_action/left_arm"][:], vector[1:, :6])
    assert_array_equal(shifted["joint_action/vector"][:], vector[:-1])


def test_later_robotwin(tmp_path):
    arrays = {
        "vision/cam_head/colors": np.array(jpegs(frames(0, 3)), "S"),
        "state/joints": numbers(0, 3, 14),
        "action/joints": numbers(0, 3, 14, 1),
        "additional_info/frequency": 15,
        "instructions": json.dumps(["stack them"]),
    }
    data = demoreel.open(write_file(tmp_path / "episode_0.hdf5", arrays))
    assert (data.format, data.fps) == ("robotwin", 15)
    assert data.schema.vectors[Role.ACTION].parts == ("action/joints",)
    assert data[0]["language_instruction"][0] == "stack them"
    assert painted(data[0]["vision/cam_head/colors"]) == steps(0, 3)


def test_robomimic(tmp_path):
    masks = {"train": [10, 0], "valid": [2], "all": [0, 2, 10, 99], "gone": [98]}
    path = files.write_robomimic(tmp_path / "lift.hdf5", demos=[0, 2, 10], masks=masks)
    data = demoreel.open(path)
    assert (data.format, data.name, data.fps) == ("robomimic", "lift", 20)
    assert not said(data, "assumption")
    assert data.splits == {"all": (0, 1, 2), "train": (0, 2), "valid": (1,)}
    assert "2 demos that the data lacks" in said(data, "warning")
    assert json.loads(data.attrs["env_args"]) == files.ENV_ARGS
    assert not [name for name in data.schema if name.startswith("next_obs")]
    assert [data.schema[name].role for name in ("rewards", "dones", "states")] == [
        Role.REWARD,
        Role.DONE,
        Role.OTHER,
    ]
    for demo, episode in zip([0, 2, 10], data, strict=True):
        length = episode.length
        assert episode.origin.episode == demo
        assert episode.attrs == {"num_samples": length, "model_file": f"<mujoco {demo}/>"}
        assert painted(episode["obs/agentview_image"]) == steps(demo, length)
        assert read_paint(episode.final["obs/agentview_image"]) == (demo, length, 0)
        last = numbers(demo, length + 1, 3, 20)[-1]
        assert_array_equal(episode.final["obs/robot0_eef_pos"], last, strict=True)


def test_a_next_obs_that_is_no_shift_is_a_field(tmp_path):
    path = files.write_robomimic(tmp_path / "m.hdf5", [6, 6], cameras=())
    with h5py.File(path, "a") as file:
        file["data/demo_1/next_obs/robot0_eef_pos"][...] = 7
    data = demoreel.open(path)
    assert_array_equal(data[1]["next_obs/robot0_eef_pos"][:], np.full((6, 3), 7.0))
    assert list(data[1].final) == ["obs/robot0_gripper_qpos"]
    assert "next_obs/robot0_eef_pos" in said(data)


def test_one_odd_row_of_next_obs_survives(tmp_path, write):
    path = files.write_robomimic(tmp_path / "m.hdf5", [9, 9], cameras=())
    with h5py.File(path, "a") as file:
        file["data/demo_1/next_obs/robot0_eef_pos"][2] = 7
        stored = file["data/demo_1/next_obs/robot0_eef_pos"][:]
    data = demoreel.open(path)
    assert "next_obs/robot0_eef_pos" not in data[0].attrs
    assert_array_equal(data[1].attrs["next_obs/robot0_eef_pos"], stored)
    written = files.contents(write(data, "robomimic").destination / "demo.hdf5")
    assert_array_equal(written["data/demo_1/next_obs/robot0_eef_pos"], stored)


def test_no_rate_is_made_up(tmp_path, write):
    data = demoreel.open(files.write_robomimic(tmp_path / "m.hdf5", [2], env_args=None))
    assert data.fps is None
    with pytest.raises(demoreel.DemoreelError, match="fps="):
        write(data, "lerobot")


def test_files_that_disagree_on_the_rate_give_none(tmp_path):
    for name, rate in (("a", 20), ("b", 10)):
        arguments = {"env_name": name, "env_kwargs": {"control_freq": rate}}
        files.write_robomimic(tmp_path / f"{name}.hdf5", [2], env_args=arguments)
    data = demoreel.open(tmp_path)
    assert data.fps is None
    assert "different fps (10, 20)" in said(data, "warning")
    assert json.loads(data[1].attrs["/data@env_args"])["env_name"] == "b"


def test_a_missing_split_lists_the_masks(tmp_path):
    masks = {"train": [0], "valid": [1]}
    data = demoreel.open(files.write_robomimic(tmp_path / "m.hdf5", [2, 2], masks=masks))
    with pytest.raises(demoreel.DemoreelError, match="train, valid"):
        demoreel.edit.select(data, split="val")


def test_rows_decide_over_num_samples(tmp_path):
    path = files.write_robomimic(tmp_path / "m.hdf5", [4], cameras=())
    with h5py.File(path, "a") as file:
        file["data/demo_0"].attrs["num_samples"] = 9
    data = demoreel.open(path)
    assert data[0].length == 4
    assert "num_samples 9" in said(data, "warning")


def test_states_alone_open_with_an_explanation(tmp_path):
    arrays = {"data/demo_1/states": numbers(0, 4, 9), "data/demo_1/actions": numbers(0, 4, 7)}
    info = {"env_name": "Lift", "robots": ["Panda"], "control_freq": 20}
    path = write_file(tmp_path / "demo.hdf5", arrays, {"data": {"env_info": json.dumps(info)}})
    data = demoreel.open(path)
    assert (data.format, data.fps, data.robot) == ("robosuite", 20, "Panda")
    assert_array_equal(data[0]["states"][:], numbers(0, 4, 9))
    assert "generate them in the simulator" in said(data, "warning")


def test_libero(tmp_path):
    files.write_libero(tmp_path / "a_demo.hdf5", [3], "open the drawer")
    files.write_libero(tmp_path / "b_demo.hdf5", [2, 2], '"close it"')
    data = demoreel.open(tmp_path)
    assert (data.format, data.fps) == ("libero", 20)
    (instruction,) = data.schema.with_role(Role.INSTRUCTION)
    assert [e[instruction.name][0] for e in data] == ["open the drawer", "close it", "close it"]
    assert data.schema.vectors[Role.STATE].parts == ("obs/ee_states", "obs/gripper_states")
    (note,) = [note for note in data.notes if note.topic == "orientation"]
    assert "--flip-vertical all" in note.text
    assert "--rotate-180 all" in note.text
    camera, true = "obs/agentview_rgb", frames(0, 3)
    assert_array_equal(data[0][camera][:], true[:, ::-1])
    assert_array_equal(demoreel.edit.flip_vertical(data)[0][camera][:], true)
    assert_array_equal(demoreel.edit.rotate_180(data)[0][camera][:], true[:, :, ::-1])


def test_openvlas_libero_has_no_attributes(tmp_path):
    arrays = {}
    for demo in (0, 3):
        arrays[f"data/demo_{demo}/actions"] = numbers(demo, 2, 7)
        arrays[f"data/demo_{demo}/obs/agentview_rgb"] = frames(demo, 2)[:, ::-1]
    data = demoreel.open(
        write_file(tmp_path / "KITCHEN_SCENE3_turn_on_the_stove_demo.hdf5", arrays)
    )
    assert (data.format, data.fps, list(data.numbers)) == ("libero", 20, [0, 3])
    assert data[1]["language_instruction"][0] == "turn on the stove"
    assert "file's name" in said(data, "assumption")
    assert "upside down" in said(data, "warning")


def test_mimicgen(tmp_path):
    found = {
        "actions": numbers(0, 2, 7),
        "datagen_info/object_poses/cube": np.ones((2, 4, 4)),
        "src_demo_inds": [4, 7],
        "obs/robot0_eef_quat": numbers(0, 2, 4),
        "obs/robot0_eef_pos": numbers(0, 2, 3),
        "obs/robot0_gripper_qpos": numbers(0, 2, 2),
    }
    arrays = {f"data/demo_0/{name}": values for name, values in found.items()}
    attrs = {"data/demo_0": {"ep_meta": '{"lang": "thread it"}'}}
    data = demoreel.open(write_file(tmp_path / "m.hdf5", arrays, attrs, compression="gzip"))
    assert data.format == "mimicgen"
    assert data[0].attrs["src_demo_inds"].tolist() == [4, 7]
    assert data[0]["language_instruction"][1] == "thread it"
    parts = ("obs/robot0_eef_pos", "obs/robot0_eef_quat", "obs/robot0_gripper_qpos")
    assert data.schema.vectors[Role.STATE].parts == parts


def test_isaac_lab(tmp_path):
    found = {
        "actions": numbers(0, 3, 7),
        "obs": numbers(0, 3, 20),
        "states/articulation/robot/root_pose": numbers(0, 3, 7),
        "initial_state/articulation/robot/root_pose": numbers(0, 1, 7),
    }
    arguments = {"env_name": "Stack", "type": 2, "sim_args": {"dt": 0.01, "decimation": 5}}
    attrs = {
        "/": {"format_version": 1},
        "data": {"env_args": json.dumps(arguments)},
        "data/demo_0": {"num_samples": 0},
        "data/demo_1": {"num_samples": 3, "success": False},
    }
    arrays = {f"data/demo_1/{name}": values for name, values in found.items()}
    data = demoreel.open(write_file(tmp_path / "i.hdf5", arrays, attrs, compression="gzip"))
    assert (data.format, data.fps, [e.length for e in data]) == ("isaac-lab", 20, [0, 3])
    assert data.schema.vectors[Role.STATE].parts == ("obs",)
    assert data[1].attrs["success"] is False
    assert data[1].attrs["initial_state/articulation/robot/root_pose"].shape == (1, 7)
    assert "XYZW" in said(data)


def test_maniskill(tmp_path):
    found = {
        "actions": numbers(0, 3, 8, dtype=np.float32),
        "terminated": [False, False, True],
        "truncated": [False] * 3,
        "obs/agent/qpos": numbers(0, 4, 9),
        "obs/sensor_data/base_camera/rgb": frames(0, 4),
        "env_states/actors/cube": numbers(0, 4, 13),
    }
    path = tmp_path / "trajectory.rgb.pd_joint_pos.cpu.h5"
    write_file(path, {f"traj_5/{name}": values for name, values in found.items()})
    listed = [{"episode_id": 5.0, "seed": 1}]
    described = {"env_info": {"env_id": "PickCube-v1"}, "episodes": listed}
    path.with_suffix(".json").write_text(json.dumps(described))
    data = demoreel.open(path)
    episode = data[0]
    assert (data.format, data.fps, episode.length) == ("maniskill", None, 3)
    assert (data.attrs["env_info"], episode.attrs["seed"]) == ({"env_id": "PickCube-v1"}, 1)
    assert painted(episode["obs/sensor_data/base_camera/rgb"]) == steps(0, 3)
    assert read_paint(episode.final["obs/sensor_data/base_camera/rgb"]) == (0, 3, 0)
    assert_array_equal(episode.final["env_states/actors/cube"], numbers(0, 4, 13)[3])
    assert data.schema["terminated"].role is Role.DONE


@pytest.mark.parametrize(
    "group", ["episode_{}/", "{}/", "episodes/ep{}/", "data/traj_{}/", "2024-05-0{}/"]
)
def test_own_layout_with_a_group_an_episode(tmp_path, group):
    arrays = {"calibration/gain": [1.5, 2.5]}
    for number, length in enumerate([5, 6]):
        prefix = group.format(number)
        arrays[f"{prefix}action"] = numbers(number, length, 3)
        arrays[f"{prefix}camera_0/rgb"] = frames(number, length).transpose(0, 3, 1, 2)
        arrays[f"{prefix}camera_0/intrinsics"] = np.eye(3)
    attrs = {"/": {"fps": np.float32(29.97)}, group.format(1): {"task": "wipe"}}
    data = demoreel.open(write_file(tmp_path / "lab.h5", arrays, attrs))
    assert (data.format, data.fps, len(data)) == ("hdf5", 29.97, 2)
    assert data.attrs["/calibration/gain"] == [1.5, 2.5]
    assert painted(data[1]["camera_0/rgb"]) == steps(1, 6)
    assert_array_equal(data[1].attrs["camera_0/intrinsics"], np.eye(3))
    assert [episode["language_instruction"][0] for episode in data] == ["", "wipe"]


def test_own_layout_with_a_file_an_episode(tmp_path):
    depth = np.arange(400, dtype=np.uint16).reshape(20, 20) * 100
    arrays = {
        "camera_0/jpeg": padded(jpegs(frames(0, 5), swapped=False)),
        "camera_1/depth": padded([encode(depth, "PNG")] * 5),
        "robot/joints": numbers(0, 5, 6),
        **{f"calibration/{name}": np.eye(3) for name in "abcd"},
    }
    path = write_file(tmp_path / "take", arrays, {"robot/joints": {"unit": "rad"}})
    episode = demoreel.open(path)[0]
    assert (episode.length, episode.attrs["robot/joints@unit"]) == (5, "rad")
    assert painted(episode["camera_0/jpeg"]) == steps(0, 5)
    assert_array_equal(episode["camera_1/depth"][4][..., 0], depth, strict=True)


def test_kinds_are_not_mixed_up(tmp_path):
    files.write_aloha(tmp_path / "real", [2])
    files.write_robomimic(tmp_path / "sim.hdf5", [2])
    with pytest.raises(demoreel.DemoreelError, match="several kinds of dataset"):
        demoreel.open(tmp_path)
