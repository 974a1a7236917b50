import json
import pickle

import numpy as np
import pytest
import torch
from hydra.utils import instantiate
from omegaconf import OmegaConf
from torch.utils.data import DataLoader

from demoreel import DemoreelError
from demoreel.torch import RobomimicDataset
from support.hdf5_files import frames, numbers, write_file, write_libero, write_robomimic
from support.painted import read_paint

ACTION = {"action": {"shape": [7]}}
SHAPES = {
    "obs": {
        "agentview_image": {"shape": [40, 40, 3], "type": "rgb"},
        "robot0_eef_pos": {"shape": [3], "type": "low_dim"},
    },
    **ACTION,
}


@pytest.fixture
def make(tmp_path):
    def make(globs=tmp_path / "*.hdf5", shapes=SHAPES, **options):
        return RobomimicDataset("toy", globs, tmp_path / "buffer.zarr", shapes, 4, **options)

    return make


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("count", "val_ratio", "subsample_ratio", "validation", "training", "items"),
    [
        (10, 0.2, 1, [6, 7], [0, 1, 2, 3, 4, 5, 8, 9], (17, 3)),
        (10, 0.25, 0.5, [6, 7], [2, 3, 5, 9], (9, 3)),
        (2, 0.9, 1, [1], [0], (0, 1)),
        (1, 0.5, 1, [], [0], (0, 0)),
        (50, 0.05, 0.1, [31, 41], [1, 20, 23, 35, 46], (5, 2)),
        (12, 0, 0.3, [], [4, 5, 8, 11], (8, 0)),
    ],
)
def test_the_originals_draws(
    make, tmp_path, count, val_ratio, subsample_ratio, validation, training, items
):
    write_robomimic(tmp_path / "a.hdf5", [3 + e % 5 for e in range(count)], cameras=())
    dataset = make(
        shapes={"obs": {}, **ACTION}, val_ratio=val_ratio, subsample_ratio=subsample_ratio
    )
    held_out = dataset.get_validation_dataset()
    assert np.flatnonzero(dataset.val_mask).tolist() == validation
    assert np.flatnonzero(dataset.train_mask).tolist() == training
    assert np.flatnonzero(held_out.train_mask).tolist() == validation
    assert (len(dataset), len(held_out)) == items
    assert held_out.buffer is dataset.buffer
    for part, episodes in ((dataset, training), (held_out, validation)):
        starts = [episode + start / 8 for episode in episodes for start in range(episode % 5)]
        assert [item["action"][0, 0] for item in part] == starts


def test_hydra_builds_it(tmp_path, monkeypatch):
    monkeypatch.setenv("DATA", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    write_robomimic(tmp_path / "task_9.hdf5", [4], demos=[7])
    write_robomimic(tmp_path / "task_10.hdf5", [5, 2, 4], demos=[10, 3, 2], env_args=None)
    config = {
        "_target_": "demoreel.torch.RobomimicDataset",
        "name": "toy",
        "hdf5_path_globs": ["$DATA/*_9.hdf5", "~/*_10.hdf5"],
        "buffer_path": "$DATA/buffers/toy.zarr",
        "shape_meta": SHAPES,
        "seq_len": 4,
    }
    dataset = instantiate(OmegaConf.create(config))
    assert isinstance(dataset, torch.utils.data.Dataset)
    assert (dataset.buffer.num_episodes, dataset.buffer.num_steps) == (4, 15)
    assert dataset.buffer.episode_ends.tolist() == [4, 6, 11, 15]
    assert "toy: 4 samples" in repr(dataset)
    assert len(contents(tmp_path / "buffers")) < 12
    assert list(dataset.sampler.sample_sequence(0)) == [
        "obs.agentview_image",
        "obs.robot0_eef_pos",
        "action",
    ]
    (batch,) = DataLoader(pickle.loads(pickle.dumps(dataset)), 4, num_workers=1)
    for row, (demo, start) in enumerate([(2, 0), (10, 0), (10, 1), (7, 0)]):
        expected = [frames(demo, 5), numbers(demo, 5, 3, 20, "f4"), numbers(demo, 5, 7, 0, "f4")]
        for found, values in zip([*batch["obs"].values(), batch["action"]], expected, strict=True):
            np.testing.assert_array_equal(
                found[row].numpy(), values[start : start + 4], strict=True
            )


def test_a_subclass_keeps_its_own_items_in_a_batch(tmp_path):
    class Actions(RobomimicDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)["action"]

    path = write_robomimic(tmp_path / "a.hdf5")
    (batch,) = DataLoader(Actions("toy", path, tmp_path / "buffer", SHAPES, 4), 3)
    assert batch.shape == (3, 4, 7)


def test_flip_rgb_turns_images_over_and_is_not_forgotten(make, tmp_path):
    write_libero(tmp_path / "a.hdf5")
    shapes = {"obs": {"agentview_rgb": SHAPES["obs"]["agentview_image"]}, **ACTION}
    stored = make(shapes=shapes)[1]["obs"]["agentview_rgb"].numpy()
    upright = make(shapes=shapes, flip_rgb=True)[1]["obs"]["agentview_rgb"].numpy()
    assert read_paint(upright[0]) == (0, 1, 0)
    np.testing.assert_array_equal(stored, upright[:, ::-1])


def test_a_buffer_follows_its_sources_and_outlives_them(make, tmp_path):
    first = write_robomimic(tmp_path / "a.hdf5", [5])
    assert len(make()) == 2
    built = contents(tmp_path / "buffer.zarr")
    make(val_ratio=0.5)
    assert contents(tmp_path / "buffer.zarr") == built
    second = write_robomimic(tmp_path / "b.hdf5", [0, 6])
    assert make().buffer.episode_ends.tolist() == [5, 5, 11]
    with pytest.raises(DemoreelError, match=r"misspelt\.hdf5 matches nothing"):
        make([first, tmp_path / "misspelt.hdf5"])
    first.unlink()
    second.unlink()
    with pytest.warns(UserWarning, match="matches nothing"):
        dataset = make()
    assert (len(dataset), dataset.buffer.num_episodes) == (5, 3)
    assert read_paint(dataset[4]["obs"]["agentview_image"][0].numpy()) == (1, 2, 0)
    with pytest.raises(DemoreelError, match="not built with flip_rgb=True"):
        make(flip_rgb=True)


def zarr_buffer(folder, ends):
    arrays = {
        "meta/episode_ends": np.array(ends, np.int64),
        "data/obs.agentview_image": frames(4, 9),
        "data/obs.robot0_eef_pos": numbers(4, 9, 3, 20, np.float32),
        "data/action": numbers(4, 9, 7, 0, np.float32),
    }
    for name, values in arrays.items():
        (folder / name).mkdir(parents=True)
        chunks = [max(1, size) for size in values.shape]
        described = {"zarr_format": 2, "shape": values.shape, "chunks": chunks, "order": "C"}
        described |= {
            "dtype": values.dtype.str,
            "compressor": None,
            "filters": None,
            "fill_value": 0,
        }
        (folder / name / ".zarray").write_text(json.dumps(described))
        (folder / name / ".".join("0" * values.ndim)).write_bytes(values.tobytes())
    for group in ("", "data", "meta"):
        (folder / group / ".zgroup").write_text('{"zarr_format": 2}')
    return contents(folder)


def test_the_originals_buffer_opens_as_it_is(make, tmp_path):
    write_robomimic(tmp_path / "a.hdf5")
    before = zarr_buffer(tmp_path / "buffer.zarr", [4, 9])
    with pytest.warns(UserWarning, match="cannot be checked"):
        dataset = make(flip_rgb=True)
    shown = [read_paint(item["obs"]["agentview_image"][0].numpy()) for item in dataset]
    assert shown == [(4, 0, 0), (4, 4, 0), (4, 5, 0)]
    assert contents(tmp_path / "buffer.zarr") == before


@pytest.mark.parametrize("ends", [[], [4], [4, 0]])
def test_an_unfilled_buffer_is_refused_and_left_alone(make, tmp_path, ends):
    write_robomimic(tmp_path / "a.hdf5")
    before = zarr_buffer(tmp_path / "buffer.zarr", ends)
    with pytest.raises(DemoreelError, match=r"never filled.*Remove it"):
        make()
    assert contents(tmp_path / "buffer.zarr") == before


def test_mistakes_are_explained(make, tmp_path):
    path = write_robomimic(tmp_path / "a.hdf5")
    with pytest.raises(DemoreelError, match=r"typo\* matches nothing"):
        make([path, tmp_path / "typo*"])
    for entry, message in [
        ({"agentview_image": {"shape": [40, 40, 3], "type": "depth"}}, "the type 'depth'"),
        ({"agentview_image": {"shape": [3, 40, 40], "type": "rgb"}}, "is 40x40x3 uint8"),
        ({"side_image": {"shape": [40, 40, 3], "type": "rgb"}}, "has no obs/side_image"),
        ({"agentview_image": {}}, "shape_meta must be"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            make(shapes={"obs": entry, **ACTION})
    write_file(
        path, {"data/demo_0/states": np.ones((4, 9)), "data/demo_0/actions": np.ones((4, 7))}
    )
    with pytest.raises(DemoreelError, match="Generate observations"):
        make()
    assert not list(tmp_path.glob("buffer*"))
