"""Our ALOHA files as OpenCV decodes them, and our robomimic files in `SequenceDataset`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import demoreel
from support import hdf5_files as files
from support.hdf5_files import numbers
from support.memory import in_memory, numbered, numbered_episode
from support.painted import read_paint

pytestmark = pytest.mark.oracle

LENGTHS = (3, 2)
DEMOS = [0, 2, *range(5, 15)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hdf5")


@pytest.fixture(scope="module")
def recorded(folder, run_script):
    run_script("robomimic_record.py", folder / "recorded/episode_0.hdf5")
    return demoreel.open(folder / "recorded")


@pytest.fixture(scope="module")
def seen(folder, recorded, read_with):
    def write(name, dataset, format, **options):
        return demoreel.write(dataset, folder / name, format, workers=1, **options).destination

    moving = in_memory(
        [
            numbered_episode(e, n) | {"observation/velocity": numbers(e, n, 2)}
            for e, n in enumerate(LENGTHS)
        ]
    )
    video = demoreel.open(write("video", moving, "lerobot", names="source"))
    masks = {"train": DEMOS[:-1], "valid": DEMOS[-1:]}
    demos = files.write_robomimic(folder / "in.hdf5", [2] * 12, demos=DEMOS, masks=masks)
    outputs = {
        "raw": write("raw", moving, "aloha"),
        "encoded": write("encoded", moving, "aloha", jpeg_quality=90),
        "from video": write("from-video", video, "aloha"),
        "copied": write("copied", recorded, "aloha"),
        "native": write("native.hdf5", demoreel.open(demos), "robomimic"),
        "foreign": write("foreign", numbered(LENGTHS), "robomimic") / "demo.hdf5",
    }
    return read_with("robomimic", outputs)


def test_what_opencv_recorded_is_read_in_true_colours(recorded):
    column = recorded[0]["observations/images/cam_high"]
    assert [read_paint(frame) for frame in column] == [(7, step, 0) for step in range(3)]


def test_act_sees_copied_frames_as_recorded(seen, recorded):
    ours = recorded[0]["observations/images/cam_high"][:]
    assert_array_equal(seen("copied")["episode_0.hdf5"]["images"]["cam_high"], ours)


@pytest.mark.parametrize("name", ["raw", "encoded", "from video"])
def test_act_reads_aloha(seen, name):
    assert sorted(seen(name)) == ["episode_0.hdf5", "episode_1.hdf5"]
    for number, length in enumerate(LENGTHS):
        found, expected = seen(name)[f"episode_{number}.hdf5"], numbered_episode(number, length)
        assert_array_equal(found["action"], expected["action"], strict=True)
        assert_array_equal(found["qpos"], expected["observation/state"], strict=True)
        assert_array_equal(found["qvel"], numbers(number, length, 2, dtype=np.float32), strict=True)
        painted = [[read_paint(f) for f in found["images"][key]] for key in ("top", "wrist")]
        assert painted == [[(number, s, camera) for s in range(length)] for camera in (0, 1)]


def test_robomimic_reads_native_demos(seen):
    found = seen("native")
    assert found["env"] == files.ENV_ARGS
    assert found["shapes"]["ac_dim"] == 7
    assert len(found["items"]) == 24
    for demo, item in zip(DEMOS, found["items"][::2], strict=True):
        assert_array_equal(item["actions"], numbers(demo, 2, 7, dtype=np.float32))
        assert item["dones"].tolist() == [0, 1]
        for group, first in (("obs", 0), ("next_obs", 1)):
            painted = [read_paint(frame) for frame in item[group]["robot0_eye_in_hand_image"]]
            assert painted == [(demo, first, 1), (demo, first + 1, 1)]
            assert_array_equal(item[group]["robot0_eef_pos"], numbers(demo, 3, 3, 20)[first:][:2])
    assert len(found["masks"]["train"]) == 22
    assert [item["actions"][0, 0] for item in found["masks"]["valid"]] == [14, 14.125]


def test_robomimic_reads_demos_from_another_format(seen):
    found = seen("foreign")
    assert found["env"]["env_kwargs"] == {"control_freq": 10}
    assert found["shapes"]["all_shapes"] == {"state": [2], "top": [3, 40, 40], "wrist": [3, 40, 40]}
    steps = [(number, step) for number, length in enumerate(LENGTHS) for step in range(length)]
    for (number, step), item in zip(steps, found["items"], strict=True):
        assert read_paint(item["obs"]["wrist"][0]) == (number, step, 1)
        assert item["obs"]["state"][0].tolist() == [number, step]
        assert (item["actions"][0, 0], item["rewards"][0]) == (number + step / 8, step / 4)
