"""Replay buffers that TorchRL wrote, read without torch."""

import json
import pickle
import shutil

import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, Role
from demoreel.model.errors import DamagedDataError
from support.painted import paint
from support.sources import flip_byte

pytestmark = pytest.mark.oracle

LENGTHS = [5, 3, 4, 4]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, run_script):
    folder = tmp_path_factory.mktemp("torchrl")
    run_script("torchrl_write.py", folder)
    return folder


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder / "flags", tmp_path / "copy")


def said(notes):
    return "\n".join(map(str, notes))


@pytest.mark.parametrize(
    "name",
    [
        *("labelled", "labelled/replay_buffer", "flags", "dumped", "dumped/storage"),
        *("scratch", "parallel", "trajectories", "stacked"),
    ],
)
def test_every_step_and_the_one_after(name, folder):
    dataset = pickle.loads(pickle.dumps(demoreel.open(folder / name)))
    assert dataset.format == "torchrl"
    assert [episode.length for episode in dataset] == LENGTHS
    for number, episode in enumerate(dataset):
        steps = range(episode.length + 1)
        for camera, key in enumerate(["observation/image/top", "observation/image/wrist"]):
            found = np.array([*episode[key], episode.final[key]])
            np.testing.assert_array_equal(
                found, np.array([paint(number, s, camera) for s in steps]), strict=True
            )
        assert episode.final["observation/state"].tolist() == [number, episode.length]
        assert episode["action"][:].tolist() == [[number / 8, s / 8] for s in steps[:-1]]
        assert episode["next/noise"][0].tolist() == [-number, -1]
        assert not episode.notes


def test_roles_and_text(folder):
    dataset = demoreel.open(folder / "labelled")
    roles = {name: field.role for name, field in dataset.schema.items() if field.role != Role.OTHER}
    assert roles == {
        "observation/image/top": Role.CAMERA,
        "observation/image/wrist": Role.CAMERA,
        "observation/state": Role.STATE,
        "action": Role.ACTION,
        "next/reward": Role.REWARD,
        "next/done": Role.DONE,
        "task": Role.INSTRUCTION,
    }
    assert [dataset[2][name][1] for name in ("task", "robot", "a/b c")] == ["task 2", "arm", 2]
    assert "object is left out: it is pickled" in said(dataset.notes)


def test_a_ring_starts_at_its_oldest_step(folder):
    dataset = demoreel.open(folder / "ring")
    states = [episode["observation/state"][:].tolist() for episode in dataset]
    assert states[0] == [[0, 3], [0, 4]]
    assert states[1:] == [[[e, s] for s in range(LENGTHS[e])] for e in (1, 2, 3)]
    assert "may lack its start" in said(dataset.notes)


def test_final_observations_survive_a_conversion(folder, tmp_path):
    demoreel.write(demoreel.open(folder / "dumped"), tmp_path / "out", "zarr", workers=1)
    final = demoreel.open(tmp_path / "out")[3].final
    np.testing.assert_array_equal(final["top"], paint(3, 4))


def test_a_successor_that_differs_later_is_kept(copy, tmp_path):
    source = demoreel.open(copy)
    flip_byte(copy / "next/observation/state.memmap", 8 * 5 + 3)
    stored = np.fromfile(copy / "next/observation/state.memmap", np.float32).reshape(-1, 2)
    demoreel.write(source, tmp_path / "out", "zarr", workers=1)
    first, second, *_ = demoreel.open(tmp_path / "out")
    np.testing.assert_array_equal(second.attrs["next/observation/state"][:], stored[5:8])
    assert "next/observation/state" not in first.attrs
    assert "next/observation/state" in demoreel.open(copy).schema


def test_a_short_or_missing_file_spares_the_rest(copy):
    path = copy / "observation/image/top.memmap"
    path.write_bytes(path.read_bytes()[:-1])
    (copy / "action.memmap").unlink()
    dataset = demoreel.open(copy)
    np.testing.assert_array_equal(dataset[2]["observation/image/top"][3], paint(2, 3))
    with pytest.raises(
        DamagedDataError, match=r"episode 3, field observation/image/top: .*cut short"
    ):
        dataset[3]["observation/image/top"][:]
    assert {damage.place.field for damage in dataset.source.find_damage(range(4))} == {
        *("action", "observation/image/top")
    }


def test_what_cannot_be_read_is_named(folder, copy):
    with pytest.raises(DemoreelError, match="nothing that tells its episodes apart"):
        demoreel.open(folder / "endless")
    meta = json.loads((copy / "meta.json").read_text())
    meta["action"]["shape"] = [16, 1 << 40]
    (copy / "meta.json").write_text(json.dumps(meta))
    with pytest.raises(DemoreelError, match="past the limit"):
        demoreel.open(copy)
