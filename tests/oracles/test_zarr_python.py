"""zarr-python writes buffers that we read, and version 2 reads those that we write."""

import shutil

import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, edit
from support import memory
from support import zarr_buffers as buffers
from support.painted import read_paint
from support.zarr_buffers import LENGTHS, counters, frames

pytestmark = pytest.mark.oracle

WORDS = [f"Tür {number}" for number in range(sum(LENGTHS))]
PAINTED = [(e, s, 0) for e, n in enumerate(LENGTHS) for s in range(n)]


def joined(dataset, name):
    return np.concatenate([episode[name][:] for episode in dataset])


@pytest.fixture(scope="module")
def folder(tmp_path_factory, run_script):
    folder = tmp_path_factory.mktemp("zarr")
    run_script("zarr2_write.py", folder)
    run_script("zarr3_write.py", folder)
    return folder


@pytest.fixture(scope="module")
def zarr_saw(folder, read_with):
    arm = [
        {
            "observation/camera0_rgb": frames([10, 15])[rows],
            "observation/robot0_eef_pos": counters([10, 15])[rows][:, [0, 1, 1]],
            "observation/robot0_gripper_width": counters([10, 15])[rows][:, 1:],
        }
        for rows in (np.s_[:10], np.s_[10:])
    ]
    demoreel.write(memory.in_memory(arm), folder / "lerobot", workers=1, names="source")
    sources = {
        "painted.zarr": memory.numbered(),
        "painted.zarr.zip": memory.numbered(),
        "from-lerobot.zarr.zip": demoreel.open(folder / "lerobot"),
        "umi.zarr.zip": demoreel.open(buffers.write_umi(folder)),
        "kinds.zarr": edit.drop(demoreel.open(folder / "kinds.zarr"), "group/inner"),
    }
    for name, dataset in sources.items():
        demoreel.write(dataset, folder / "ours" / name, "zarr", workers=1)
    return read_with("zarr2", {name: folder / "ours" / name for name in sources})


@pytest.mark.parametrize("name", ["kinds.zarr", "kinds.zarr.zip"])
def test_reads_what_zarr_2_writes(name, folder):
    dataset = demoreel.open(folder / name)
    numbers = [field.name for field in dataset.schema.values() if field.shape == (2,)]
    assert len(numbers) == 10
    for key in numbers:
        np.testing.assert_array_equal(joined(dataset, key), counters(), err_msg=key)
    for key in ("disk", "tiles"):
        np.testing.assert_array_equal(joined(dataset, key), frames(), strict=True)
    for key in ("jpeg_xl", "jpeg_2000"):
        assert list(map(read_paint, joined(dataset, key))) == PAINTED
    for key in ("task", "utf8", "bytes"):
        assert joined(dataset, key).tolist() == WORDS
    assert "pickled" not in dataset.schema
    assert dataset[2].attrs == {"operator": "c"}
    assert dataset.attrs["arrays"]["meta/gravity"]["values"] == 9.81


@pytest.mark.parametrize("version", [2, 3])
def test_reads_what_zarr_3_writes(version, folder):
    dataset = demoreel.open(folder / f"{version}.zarr")
    assert (dataset.fps, dataset.attrs["arrays"]["meta/gravity"]["values"]) == (15, 9.81)
    for key in ["default", "chained"][: version - 1]:
        assert joined(dataset, key).ravel().tolist() == list(range(48))
    assert "".join(joined(dataset, "task")) == "abcdefgü"
    assert joined(dataset, "reward").tolist() == [0] * 7 + [1]
    assert any("data/reward lacks chunks" in note.text for note in dataset.notes)
    with pytest.raises(DemoreelError, match="write_empty_chunks"):
        dataset[0]["black"][0]


@pytest.mark.parametrize("zipped", [False, True])
def test_sharded_arrays_read_as_zarr_3_wrote_them(zipped, folder, tmp_path):
    store = folder / "3.zarr"
    dataset = demoreel.open(shutil.make_archive(tmp_path / "a", "zip", store) if zipped else store)
    for key in ("sharded", "sharded_across"):
        assert joined(dataset, key).ravel().tolist() == list(range(48))
    assert joined(dataset, "sharded_reward").tolist() == [0] * 7 + [1]
    assert "".join(joined(dataset, "sharded_text")) == "abcdefgü"
    assert dataset.schema["sharded_camera"].role is demoreel.Role.CAMERA
    assert np.array_equal(joined(dataset, "sharded_camera").ravel(), np.arange(8 * 4800) % 251)
    assert not any("sharded" in note.text for note in dataset.notes)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "index that fails its checksum"),
        (lambda path: path.write_bytes(b"ab"), "is cut short"),
    ],
)
def test_a_corrupt_shard_costs_only_its_rows(spoil, problem, folder, tmp_path):
    store = shutil.copytree(folder / "3.zarr", tmp_path / "3.zarr")
    spoil(store / "data/sharded_camera/c/1/0/0/0")
    dataset = demoreel.open(store)
    assert len(dataset[0]["sharded_camera"][:]) == 5
    with pytest.raises(DemoreelError, match=f"sharded_camera/c/1/0/0/0 .*{problem}"):
        dataset[1]["sharded_camera"][:]


@pytest.mark.parametrize("name", ["painted.zarr", "painted.zarr.zip"])
def test_zarr_2_reads_ours(name, zarr_saw):
    seen = zarr_saw(name)
    assert seen["meta/episode_ends"] == ("int64", [5, 8, 12, 18])
    assert seen["data/wrist"] == ("uint8", frames(camera=1).tolist())
    assert seen["data/state"] == ("float32", counters().tolist())
    assert seen["text/language_instruction"][1][4:6] == ["task 0", "task 1"]
    assert seen["attrs"] == {"fps": 10}


def test_lerobot_becomes_a_umi_buffer(zarr_saw):
    seen = zarr_saw("from-lerobot.zarr.zip")
    assert seen["meta/episode_ends"] == ("int64", [10, 25])
    assert seen["data/robot0_eef_pos"][1][24] == [1, 14, 14]
    assert seen["data/robot0_gripper_width"][1][24] == [14]
    assert read_paint(np.array(seen["data/camera0_rgb"][1][24])) == (1, 14, 0)


def test_zarr_2_reads_a_rewritten_buffer(zarr_saw):
    seen = zarr_saw("kinds.zarr")
    assert seen["data/disk"] == ("float32", frames().tolist())
    assert seen["data/big_endian"] == ("float64", counters().tolist())
    assert seen["data/task"][1] == WORDS
    assert (seen["meta/gravity"][1], seen["meta/operator"][1]) == (9.81, list("abcd"))
    for copied in (seen["data/jpeg_2000"], zarr_saw("umi.zarr.zip")["data/camera0_rgb"]):
        assert list(map(read_paint, np.array(copied[1]))) == PAINTED
