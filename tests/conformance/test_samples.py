"""Each real sample converts and verifies, or gets a message that names what is wrong with it."""

import pytest

import demoreel
from demoreel import DemoreelError

DUMMIES = "hdf5/robomimic_tfds_dummy"
# The target, the rate where the files state none, and the episodes and steps of the manifest.
SOUND = {
    "hdf5/aloha_like_curi1": ("lerobot", 30, 1, 31),
    f"{DUMMIES}/robomimic_mg": ("zarr", 20, 2, 300),
    f"{DUMMIES}/robomimic_mh": ("lerobot-v2.1", 20, 1, 48),
    f"{DUMMIES}/robomimic_ph": ("rlds", 20, 2, 117),
    "hdf5/robosuite_v1_demos/lift": ("lerobot", 20, 3, 1384),
    "hdf5/robosuite_v1_demos/wipe": ("robomimic", 20, 1, 174),
    "hdf5/d4rl_flat/trajectories.hdf5": ("lerobot", 10, 10, 20000),
    "lerobot/cosmos_droid": ("lerobot", None, 1, 722),
    "lerobot/v1_pusht": ("lerobot", None, 1, 161),
    "lerobot/cr5": ("lerobot", None, 5, 530),
    "lerobot/groot_sim_picknplace": ("lerobot-v2.1", None, 5, 2096),
    "rlds/octo_bridge_debug": ("aloha", None, 50, 500),
    "rlds/tfds_dummy_bridge": ("zarr", None, 1, 3),
}
REFUSED = {
    "lerobot/g1_humanoid": "episode_000000.mp4, episode 0.*the video is missing.*skip_bad",
    "rlds/oxe_schemas": "RLDS datasets. Name one of them",
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sample_converts_and_verifies(samples, tmp_path, name):
    format, fps, episodes, steps = SOUND[name]
    dataset = demoreel.open(samples / name, fps=fps)
    report = demoreel.write(dataset, tmp_path / "out", format, workers=1, verify=True)
    assert (report.episodes, report.steps) == (episodes, steps)


@pytest.mark.parametrize("name", REFUSED)
def test_a_sample_that_cannot_be_converted_says_why(samples, tmp_path, name):
    with pytest.raises(DemoreelError, match=REFUSED[name]):
        demoreel.write(demoreel.open(samples / name), tmp_path / "out", workers=1)


def test_push_t_converts_and_verifies(samples, tmp_path):
    dataset = demoreel.open(samples / "zarr/pusht_cchi_v7")
    assert (len(dataset), demoreel.info(dataset)["steps"]) == (206, 25650)
    report = demoreel.write(dataset[::41], tmp_path / "out", workers=1, verify=True)
    assert report.episodes == 6


def test_missing_videos_cost_either_their_episodes_or_their_camera(samples, tmp_path):
    dataset = demoreel.open(samples / "lerobot/g1_humanoid")
    report = demoreel.write(dataset, tmp_path / "a", workers=1, skip_bad=True, verify=True)
    assert set(range(100)) - {skipped.episode for skipped in report.skipped} == {1, 2, 4, 5, 7, 8}
    assert report.fields[0].form == "av1 video 480x640x3, copied"
    blind = demoreel.edit.drop(dataset, "cam_high")
    assert demoreel.info(blind)["steps"] == 35965
    assert demoreel.write(blind[:4], tmp_path / "b", workers=1, verify=True).episodes == 4
