"""The datasets for OpenVLA and openpi. Each expected value is a rule of that trainer's loader."""

import colorsys
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch

import demoreel
import rlds_by_hand as rlds
from demoreel import UsageError
from demoreel.torch import OpenPIDataset, OpenVLADataset
from demoreel.torch.openvla import augmented
from support import hdf5_files
from support.painted import encode, paint, read_paint

LENGTHS = (5, 3, 4, 6)


def actions(episode, length):
    """The third value never changes, and the gripper is -1 for open and 1 for closed."""
    rows = [[episode + s / 8, -s, 0.5, s, s * s, -episode, s % 2 * 2 - 1] for s in range(length)]
    return np.array(rows, np.float32)


def arm(folder, name="arm", unlabelled=()):
    """The last episode is for validation."""
    steps = {
        "observation/wrist_image": rlds.image(40, 40, 3, encoding="png"),
        "observation/image": rlds.image(40, 40, 3, encoding="png"),
        "action": rlds.tensor("float32", 7),
        "language_instruction": rlds.text(),
    }
    records = [
        {
            "steps/observation/image": [encode(paint(e, s), "PNG") for s in range(n)],
            "steps/observation/wrist_image": [encode(paint(e, s, 1), "PNG") for s in range(n)],
            "steps/action": actions(e, n),
            "steps/language_instruction": ["" if e in unlabelled else f"t\xe2che {e}"] * n,
        }
        for e, n in enumerate(LENGTHS)
    ]
    shards = {"train": [records[:-1]], "val": [records[-1:]]}
    path = rlds.write_dataset(folder / name / "1.0.0", name, rlds.episode_features(steps), shards)
    return demoreel.open(path, embodiment="libero")


def painted(sample):
    return read_paint(sample["observation"]["image_primary"][0])


def steps_of(*episodes):
    return [(episode, step, 0) for episode in episodes for step in range(LENGTHS[episode])]


def test_openvlas_samples_are_normalised_over_the_training_episodes(tmp_path):
    data = arm(tmp_path)
    training = np.concatenate([actions(e, n) for e, n in enumerate(LENGTHS[:-1])])
    low, high = np.quantile(training, [0.01, 0.99], axis=0)
    for train, episodes in ((True, (0, 1, 2)), (False, (3,))):
        dataset = OpenVLADataset(data, resize_resolution=(40, 40), train=train)
        samples = list(islice(dataset, len(dataset)))
        assert sorted(map(painted, samples)) == steps_of(*episodes)
        assert dataset.dataset_statistics["arm"]["num_transitions"] == 12
        for sample in samples:
            episode, step, _ = painted(sample)
            scaled = 2 * (actions(episode, 9)[step] - low) / (high - low + 1e-8) - 1
            expected = np.clip(scaled, -1, 1)
            expected[2], expected[6] = 0, 1 - step % 2
            assert sample["action"].dtype == np.float32
            np.testing.assert_allclose(sample["action"], [expected], atol=1e-6)
            assert sample["task"]["language_instruction"] == f"t\xe2che {episode}".encode()
            goal, last = sample["task"]["timestep"], LENGTHS[episode] - 1
            assert min(step + 1, last) <= goal <= last
            assert read_paint(sample["task"]["image_primary"]) == (episode, goal, 0)


def test_openvlas_workers_share_a_stream_and_sources_are_weighted_by_size(tmp_path):
    data = arm(tmp_path)
    dataset = OpenVLADataset(data, painted, (40, 40))
    loader = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2)
    assert sorted(map(tuple, islice(loader, 12))) == steps_of(0, 1, 2)

    other = demoreel.edit.select(arm(tmp_path, "other"), episodes=[1])
    mixed = OpenVLADataset([data, other], lambda s: s["dataset_name"], (8, 8), weights=[1, 12])
    assert len(mixed) == 48
    assert 270 < Counter(islice(mixed, 400))[b"other"] < 330


def test_openvla_says_what_it_leaves_out_or_cannot_take(tmp_path, caplog):
    dataset = OpenVLADataset(arm(tmp_path, unlabelled=[1]), painted, (40, 40))
    assert "leaves out 1 episode without an instruction" in caplog.text
    assert sorted(islice(dataset, 9)) == steps_of(0, 2)
    with pytest.raises(UsageError, match="no episode has an instruction"):
        OpenVLADataset(arm(tmp_path, "bare", unlabelled=range(4)))
    joints = demoreel.edit.set_task(demoreel.open(hdf5_files.write_aloha(tmp_path / "a")), "fold")
    with pytest.raises(UsageError, match="end effector"):
        OpenVLADataset(joints)


def test_openvlas_colour_changes():
    image = np.full((8, 8, 3), (200, 90, 40), np.uint8)
    np.testing.assert_array_equal(augmented(image, [0.5] * 6), image)
    hue, saturation, value = colorsys.rgb_to_hsv(*(image[0, 0] / 255 + 0.1))
    expected = np.array(colorsys.hsv_to_rgb((hue - 0.05) % 1, saturation * 1.2, value)) * 255
    np.testing.assert_allclose(augmented(image, [0, 1, 0.75, 0.5, 1, 0])[3, 3], expected, atol=1)


def test_openpis_items(tmp_path):
    data = demoreel.open(
        hdf5_files.write_aloha(tmp_path, LENGTHS, compress=False), embodiment="aloha"
    )
    with pytest.raises(UsageError, match="instruction"):
        OpenPIDataset(data, 4)
    data = demoreel.edit.make_split(demoreel.edit.set_task(data, "fold"), {"val": 0.25})
    dataset, seen = OpenPIDataset(data, 4), []
    for item in torch.utils.data.DataLoader(dataset, batch_size=None):
        image = item["observation.images.cam_high"]
        assert (image.dtype, image.shape) == (torch.float32, (3, 48, 64))
        episode, step, _ = read_paint((image * 255).round().byte().permute(1, 2, 0).numpy())
        seen.append((episode, step, 0))
        chunk, last = np.arange(step, step + 4), LENGTHS[episode] - 1
        expected = data[episode]["action"][:][np.minimum(chunk, last)]
        expected[:, [6, 13]] = 1 - expected[:, [6, 13]]
        np.testing.assert_allclose(item["action"], expected, rtol=1e-6)
        assert item["action_is_pad"].tolist() == (chunk > last).tolist()
        assert item["prompt"] == "fold"
    assert seen == steps_of(*data.splits["train"])


def test_openpis_sources_are_weighted(tmp_path):
    sources = [
        demoreel.edit.set_task(
            demoreel.open(hdf5_files.write_aloha(tmp_path / task, lengths), embodiment="aloha"),
            task,
        )
        for task, lengths in (("fold", (4, 4, 4)), ("pour", (3,)))
    ]
    dataset = OpenPIDataset(sources, 2, weights=[1, 2])
    seen = [(dataset[n]["prompt"], int(dataset[n]["frame_index"])) for n in range(len(dataset))]
    assert seen == [("fold", n % 4) for n in range(12)] + [("pour", n % 3) for n in range(24)]
