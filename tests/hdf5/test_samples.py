"""Published files, against what plain h5py reads."""

import pytest
from numpy.testing import assert_array_equal

import demoreel
from support.hdf5_files import contents, said

DUMMY = "robomimic_tfds_dummy/robomimic_{}/dummy_data/{}.hdf5"
FILES = {
    DUMMY.format("mg", "can_low_dim"): ("robomimic", {1: 150, 10: 150}),
    DUMMY.format("mh", "lift_image"): ("robomimic", {0: 48}),
    DUMMY.format("ph", "lift_low_dim"): ("robomimic", {0: 59, 1: 58}),
    "robosuite_v1_demos/lift/demo.hdf5": ("robosuite", {1: 482, 2: 510, 3: 392}),
    "robosuite_v1_demos/wipe/panda/demo.hdf5": ("robosuite", {1: 174}),
}


@pytest.mark.parametrize("name", FILES)
def test_demos_come_back_from_lerobot(samples, write, name):
    source, (format, lengths) = samples / "hdf5" / name, FILES[name]
    data = demoreel.open(source, fps=20)
    assert (data.format, {e.origin.episode: e.length for e in data}) == (format, lengths)
    middle = write(data, "lerobot", "middle", images=True).destination
    ours, theirs = contents(write(middle, "robomimic").destination / "demo.hdf5"), contents(source)
    for new, old in enumerate(lengths):
        for key, value in theirs.items():
            if key.startswith((f"data/demo_{old}/", f"data/demo_{old}@")):
                found = ours[key.replace(f"demo_{old}", f"demo_{new}")]
                assert_array_equal(found, value, err_msg=key, strict=True)


@pytest.mark.parametrize(
    ("folder", "steps", "warning"),
    [
        ("robomimic_tfds_dummy", 465, "disagree on the shape of obs/object, states"),
        ("robosuite_v1_demos", 1558, "disagree on the shape of actions, states"),
    ],
)
def test_folders_of_different_tasks(samples, write, folder, steps, warning):
    report = write(samples / "hdf5" / folder, "robomimic")
    assert report.steps == steps
    assert warning in said(report, "warning")


def test_a_labs_own_layout(samples, write):
    data = demoreel.open(samples / "hdf5/aloha_like_curi1")
    episode, theirs = data[0], contents(samples / "hdf5/aloha_like_curi1/episode.hdf5")
    assert (data.format, data.fps, episode.length, set(episode)) == ("hdf5", None, 31, set(theirs))
    for name, values in theirs.items():
        assert_array_equal(episode[name][::10], values[::10], strict=True)
    with pytest.raises(demoreel.DemoreelError, match="set_action"):
        write(data, "aloha")
