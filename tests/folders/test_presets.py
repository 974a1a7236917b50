"""Vendors' layouts, built as their writers and descriptions have them."""

import json
import types

import numpy as np
import pytest

import demoreel
from support.folders import EPOCH, action, drafted, images, put, state, unitree, video
from support.painted import encode, paint, read_paint


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def parts(data, role):
    return data.schema.vectors[demoreel.Role(role)].parts


def texts(notes):
    return " ".join(note.text for note in notes)


def test_unitree_at_any_depth_and_from_its_written_map(root):
    unitree(root, goal="Pick up the red cup on the table.")
    for data in (demoreel.open(root), demoreel.open(root / "stack"), drafted(root)):
        assert (len(data), data.fps, parts(data, "action")) == (3, 30, ("actions/left_arm/qpos",))
    assert data.schema["states/left_arm/qpos"].dimension_names == ("a", "b", "c")
    (episode,) = demoreel.open(root / "stack/episode_0001")
    assert episode["states/left_arm/qpos"][:].tolist() == state(1, 6).tolist()
    assert read_paint(episode["color_0"][5]) == (1, 5, 0)
    assert "placeholder" in texts(episode.notes)


def test_unitree_cut_short(root):
    path = unitree(root) / "stack/episode_0000/data.json"
    path.write_text(path.read_text().partition('"idx": 7')[0])
    with pytest.raises(demoreel.DamagedDataError, match=r"data\.json, episode 0: .*cut short"):
        demoreel.open(root)[0]
    episode = demoreel.open(root, skip_bad=True)[0]
    assert (episode.length, read_paint(episode["color_0"][-1])) == (7, (0, 6, 0))


def test_agibot(root):
    table = {f"{group}/joint/position": state(0, 8) for group in ("state", "action")}
    table |= {"action/robot/velocity": action(0, 5), "action/robot/index": np.arange(2, 7)}
    table |= {"action/effector/position": action(0, 8), "action/effector/index": np.arange(2, 7)}
    table |= {"action/head/position": np.zeros(0), "action/joint/index": np.arange(3)}
    path = put(root / "proprio_stats/327/648/proprio_stats.h5", table)
    video(root / "observations/327/648/videos/head_color.mp4", 0, 8)
    for step in range(8):
        depth = encode(np.full((40, 40), 1000 + step, np.uint16), "PNG")
        put(root / f"observations/327/648/depth/head_depth_{step:06}.png", depth)
    spans = [{"start_frame": 0, "end_frame": 5, "action_text": "reach"}]
    listed = {"episode_id": 648, "task_name": "restock", "label_info": {"action_config": spans}}
    put(root / "task_info/task_327.json", [{"episode_id": 1, "task_name": "other"}, listed])
    (episode,) = data = demoreel.open(root)
    assert parts(data, "action") == ("action/joint/position", "action/effector/position")
    base = episode["action/robot/velocity"][:, 0]
    np.testing.assert_array_equal(base, [np.nan, np.nan, 0, -1, -2, -3, -4, np.nan])
    assert (episode["language_instruction"][0], read_paint(episode["head"][7])) == (
        "restock",
        (0, 7, 0),
    )
    assert (data.schema["head_depth"].role, episode["head_depth"][3].max()) == ("depth", 1003)
    assert [(s.start, s.stop, s.text) for s in episode.labels.spans] == [(0, 5, "reach")]
    assert demoreel.open(path)[0].length == 8
    put(path, table | {"action/effector/position": action(0, 5)})
    with pytest.raises(demoreel.DamagedDataError, match="only 5 of the 8 steps"):
        demoreel.open(root)


def test_droid(root):
    for episode, (outcome, serial) in enumerate([("failure", "11"), ("success", "22")]):
        home = root / f"lab/{outcome}/2024-01-01/take"
        table = {"action/joint_position": state(episode, 9), "@current_task": "put the pen away"}
        put(
            home / "trajectory.h5", table | {"observation/robot_state/joint_positions": state(0, 9)}
        )
        put(home / "metadata_x.json", {"wrist_cam_serial": serial})
        for camera, name in enumerate([serial, "99", "99-stereo"]):
            video(home / f"recordings/MP4/{name}.mp4", episode, 8, camera)
    data = demoreel.open(root)
    assert [field.name for field in data.schema.with_role(demoreel.Role.CAMERA)] == ["wrist", "99"]
    assert [episode.labels.success for episode in data] == [False, True]
    assert (data[1].length, read_paint(data[1]["wrist"][7])) == (8, (1, 7, 0))
    assert data[1]["language_instruction"][0] == "put the pen away"
    assert "has 8 frames and action/joint_position has 9 rows" in texts(data[1].notes)
    assert data[1].attrs["trimmed/action/joint_position"].tolist() == [[108, 108.25, 108.5]]
    assert data[1].final["observation/robot_state/joint_positions"].tolist() == [8, 8.25, 8.5]


@pytest.mark.parametrize(("joints", "is_bgr"), [(8, False), (14, True)])
def test_robomind_with_bare_rows_among_the_jpeg_files(root, joints, is_bgr):
    frames = [paint(0, step, 0, 480, 640)[..., :: -1 if is_bgr else 1] for step in range(2)]
    table = {f"{arm}/joint_position": np.zeros((2, joints)) for arm in ("master", "puppet")}
    table["observations/rgb_images/top"] = [frames[0][..., ::-1].tobytes(), encode(frames[1])]
    put(root / "h5_x/open_drawer/success_episodes/val/1017/data/trajectory.hdf5", table)
    put(root / "RoboMIND_v1_2_instr.csv", {"task": ["open_drawer"], "instruction": ["open it"]})
    (episode,) = data = demoreel.open(root)
    assert list(map(read_paint, episode["observations/rgb_images/top"])) == [(0, 0, 0), (0, 1, 0)]
    assert (data.splits, parts(data, "action")) == ({"val": (0,)}, ("master/joint_position",))
    assert (episode["language_instruction"][0], episode.labels.success) == ("open it", True)


def test_rlbench(root):
    home = root / "reach/variation0/episodes/episode0"
    misc = {"front_camera_near": 1.0, "front_camera_far": 5.0}
    steps = [
        types.SimpleNamespace(joint_positions=row, gripper_open=1.0, front_rgb=None, misc=misc)
        for row in state(0, 11)
    ]
    put(home / "low_dim_obs.pkl", types.SimpleNamespace(_observations=steps))
    put(root / "reach/variation0/variation_descriptions.pkl", ["reach it", "touch it"])
    for name in ("front_rgb", "front_mask"):
        images(home, f"{name}/{{}}.png", 0, 11)
    for step in range(11):
        put(home / f"front_depth/{step}.png", encode(np.full((40, 40, 3), [64, 0, 0], "u1"), "PNG"))
    (episode,) = data = demoreel.open(root)
    roles = [data.schema[f"front_{kind}"].role for kind in ("rgb", "depth", "mask")]
    assert roles == ["camera", "depth", "other"]
    assert episode["front_depth"][0].max() == pytest.approx(2)
    assert read_paint(episode["front_rgb"][10]) == (0, 10, 0)
    assert episode["language_instruction"][0] == "reach it"


def test_calvin_asks_what_an_episode_is(root):
    for step in range(98, 108):
        values = {"robot_obs": np.full(15, step), "rel_actions": np.zeros(7)}
        put(root / f"training/episode_{step:07}.npz", values | {"rgb_static": paint(0, step)})
    put(root / "training/ep_start_end_ids.npy", np.array([[98, 101], [102, 107]]))
    language = {"ann": ["lift", "push"], "task": ["a", "b"]}
    windows = {"language": language, "info": {"indx": [(103, 105), (99, 100)]}}
    put(root / "training/lang_annotations/auto_lang_ann.npy", np.array(windows))
    with pytest.raises(demoreel.UsageError, match="calvin-play"):
        demoreel.open(root)
    assert [episode.length for episode in demoreel.open(root, map="calvin-play")] == [4, 6]
    first, second = demoreel.open(root, map="calvin")
    assert first["robot_obs"][:, 0].tolist() == [103, 104, 105]
    assert (second["language_instruction"][0], read_paint(second["rgb_static"][1])) == (
        "push",
        (0, 100, 0),
    )


@pytest.mark.parametrize(("date", "first"), [("2022-01-01", 0), ("2021-07-22", 1)])
def test_bridge(root, date, first):
    home = root / f"{date}_10-00-00/raw/traj_group0/traj0"
    put(home / "obs_dict.pkl", {"full_state": state(0, 12), "time_stamp": list(range(12))})
    put(home / "policy_out.pkl", [{"actions": row} for row in action(0, 11)])
    put(home / "lang.txt", "fold the cloth\nconfidence: 1\n")
    images(home, "images0/im_{}.jpg", 0, 12)
    (episode,) = demoreel.open(root)
    assert episode["policy_out/actions"][:].tolist() == action(0, 11 - first).tolist()
    assert (episode["full_state"][0, 0], read_paint(episode["images0"][0])) == (
        first,
        (0, first, 0),
    )
    assert episode.final["full_state"][0] == 11
    assert episode["language_instruction"][0] == "fold the cloth"


def test_openarm(root):
    times = EPOCH * 10**9 + np.arange(20) * 10**7
    home = root / "episodes/3"
    put(home / "obs/arms/left/state.parquet", {"timestamp": times, "qpos": state(0, 20)})
    put(home / "action/arms/left/qpos.parquet", {"timestamp": times[::2], "value": action(0, 10)})
    images(home, "cameras/head/{}.jpeg", 0, times[1::5] + 10**6)
    episodes = [{"id": "3", "success": False, "task_index": 1}]
    listed = {"tasks": [{"prompt": "no"}, {"prompt": "wave"}], "episodes": episodes}
    put(root / "metadata.yaml", json.dumps(listed | {"frequencies": {"cameras": {"head": 20}}}))
    (episode,) = data = demoreel.open(root)
    assert episode[parts(data, "state")[0]][:, 0].tolist() == [1, 6, 11, 16]
    assert episode[parts(data, "action")[0]][:, 0].tolist() == [0, -3, -5, -8]
    assert (data.fps, episode["language_instruction"][0], episode.labels.success) == (
        20,
        "wave",
        False,
    )
