"""Damaged files, links, and sizes past the limits."""

import h5py
import numpy as np
import pytest

import demoreel
from demoreel import DamagedDataError, DemoreelError
from demoreel.formats.hdf5 import reader
from support import hdf5_files as files
from support.hdf5_files import frames, numbers, said, write_file
from support.painted import read_paint

HIGH, LEFT = (f"observations/images/{name}" for name in files.ALOHA_CAMERAS[:2])


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (cut_short, "the file is cut short"),
        (lambda path: path.write_bytes(b""), "the file is empty"),
        (lambda path: path.write_text("version https://git-lfs"), "it is not an HDF5 file"),
    ],
)
@pytest.mark.parametrize("number", [0, 1])
def test_one_bad_file_spares_the_rest(tmp_path, write, damage, problem, number):
    damage(files.write_aloha(tmp_path / "in") / f"episode_{number}.hdf5")
    data = demoreel.open(tmp_path / "in")
    assert read_paint(data[2][HIGH][3]) == (2, 3, 0)
    with pytest.raises(DamagedDataError, match=f"episode_{number}.hdf5.*{problem}"):
        write(data, "aloha")
    report = write(data, "aloha", skip_bad=True)
    assert (report.episodes, [skipped.episode for skipped in report.skipped]) == (2, [number])


def test_a_bad_file_of_many_demos_is_named(tmp_path, write):
    files.write_robomimic(tmp_path / "in/a.hdf5")
    cut_short(files.write_robomimic(tmp_path / "in/b.hdf5"))
    data = demoreel.open(tmp_path / "in")
    assert len(data) == 3
    assert "b.hdf5 is left out: the file is cut short" in said(data, "warning")
    with pytest.raises(DamagedDataError, match=r"b\.hdf5"):
        write(data, "robomimic")
    with pytest.raises(DamagedDataError, match="cut short"):
        demoreel.open(tmp_path / "in/b.hdf5")


@pytest.mark.parametrize("target", ["aloha", "robomimic"])
@pytest.mark.parametrize("rows", [None, 2])
def test_a_missing_or_short_camera_spares_the_rest(tmp_path, write, rows, target):
    with h5py.File(files.write_aloha(tmp_path / "in") / "episode_0.hdf5", "a") as file:
        kept = file[LEFT][:rows]
        del file[LEFT]
        if rows:
            file[LEFT] = kept
    data = demoreel.open(tmp_path / "in")
    assert read_paint(data[0][HIGH][4]) == (0, 4, 0)
    with pytest.raises(DamagedDataError, match="has 2 rows" if rows else "lacks") as caught:
        data[0][LEFT]
    assert (caught.value.place.episode, caught.value.place.field) == (0, LEFT)
    output = demoreel.open(write(data, target, skip_bad=True).destination)
    assert [episode.length for episode in output] == [3, 4]


@pytest.mark.parametrize("kept", [0, 700])
def test_a_broken_jpeg_is_neither_black_nor_copied(tmp_path, write, kept):
    with h5py.File(files.write_aloha(tmp_path / "in", [3]) / "episode_0.hdf5", "a") as file:
        file[HIGH][0, kept:] = 0
    with pytest.raises(DamagedDataError, match=f"{HIGH}, step 0"):
        write(tmp_path / "in", "aloha")


@pytest.mark.parametrize("chunks", [None, (1, 40, 40, 3)])
def test_frames_that_were_never_written_are_not_black(tmp_path, chunks):
    with h5py.File(tmp_path / "e.h5", "w") as file:
        camera = file.create_dataset("camera", (3, 40, 40, 3), "u1", chunks=chunks)
        if chunks:
            camera[:2] = frames(0, 2)
    with pytest.raises(DamagedDataError, match="step 2: the frame was never written"):
        demoreel.open(tmp_path / "e.h5")[0]["camera"][2]


def test_a_corrupt_chunk(tmp_path):
    path = write_file(tmp_path / "e.h5", {"action": numbers(0, 50, 7)}, compression="gzip")
    with h5py.File(path) as file:
        offset = file["action"].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset + 40] ^= 0xFF
    path.write_bytes(content)
    with pytest.raises(DamagedDataError, match=r"field action.*corrupt"):
        demoreel.open(path)[0]["action"][:]


def test_episodes_that_were_not_surveyed(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_SAMPLED", 2)
    for number in range(3):
        odd = {"action": numbers(0, 2, 4), "force": [3, 4]} if number == 1 else {}
        write_file(tmp_path / f"{number}.h5", {"action": numbers(0, 2, 3)} | odd)
    episode = demoreel.open(tmp_path)[1]
    assert episode.attrs["force"].tolist() == [3, 4]
    assert "force" in said(episode, "warning")
    with pytest.raises(DamagedDataError, match="holds 4 float64, where the other episodes hold 3"):
        episode["action"]


def external_link(file, other):
    file["force"] = h5py.ExternalLink(str(other), "values")


def virtual(file, other):
    layout = h5py.VirtualLayout((3, 2), "f8")
    layout[:] = h5py.VirtualSource(str(other), "values", (3, 2))
    file.create_virtual_dataset("force", layout)


def external_storage(file, other):
    other.with_suffix(".raw").write_bytes(numbers(5, 3, 2).tobytes())
    file.create_dataset("force", (3, 2), "f8", external=[("../other.raw", 0, 48)])


@pytest.mark.parametrize("link", [external_link, virtual, external_storage])
def test_other_files_are_read_only_when_asked(tmp_path, link):
    other = write_file(tmp_path / "other.h5", {"values": numbers(5, 3, 2)})
    path = write_file(tmp_path / "in/e.h5", {"action": numbers(0, 3, 2)})
    with h5py.File(path, "a") as file:
        link(file, other)
    with pytest.raises(DemoreelError, match=r"e\.h5: /force .*follow_links="):
        demoreel.open(path)
    episode = demoreel.open(path, follow_links=True)[0]
    np.testing.assert_array_equal(episode["force"][:], numbers(5, 3, 2))
    np.testing.assert_array_equal(episode["action"][:], numbers(0, 3, 2))


def test_demos_linked_from_other_files(tmp_path):
    files.write_robomimic(tmp_path / "part.hdf5", [2, 3])
    with h5py.File(tmp_path / "all.hdf5", "w") as file:
        file["data/demo_0"] = h5py.ExternalLink("part.hdf5", "data/demo_1")
    with pytest.raises(DemoreelError, match="follow_links="):
        demoreel.open(tmp_path / "all.hdf5")
    episode = demoreel.open(tmp_path / "all.hdf5", follow_links=True)[0]
    assert read_paint(episode["obs/agentview_image"][2]) == (1, 2, 0)


def test_a_virtual_dataset_without_its_source_gives_no_zeros(tmp_path):
    with h5py.File(tmp_path / "e.h5", "w") as file:
        virtual(file, tmp_path / "gone.h5")
    with pytest.raises(DamagedDataError, match=r"gone\.h5, which is missing"):
        demoreel.open(tmp_path / "e.h5", follow_links=True)


def test_links_within_a_file(tmp_path):
    path = write_file(tmp_path / "e.h5", {"robot/command": numbers(0, 3, 2)})
    with h5py.File(path, "a") as file:
        file["action"], file["dangling"] = h5py.SoftLink("/robot/command"), h5py.SoftLink("/no")
        file["robot/loop"] = file["robot"]
    episode = demoreel.open(path)[0]
    assert list(episode) == ["action", "robot/command"]
    assert episode["action"][2, 0] == 0.25
    assert "dangling is left out" in said(episode)


def test_symbolic_links(tmp_path):
    blob = files.write_aloha_episode(tmp_path / "blobs/9f3", 0, 2)
    for folder in (tmp_path / "snapshots/main", tmp_path / "elsewhere"):
        folder.mkdir(parents=True)
        (folder / "episode_0.hdf5").symlink_to(blob)
    assert len(demoreel.open(tmp_path / "snapshots/main")) == 1
    with pytest.raises(DemoreelError, match="follow_links="):
        demoreel.open(tmp_path / "elsewhere")
    assert len(demoreel.open(tmp_path / "elsewhere", follow_links=True)) == 1


@pytest.mark.parametrize("shape", [(10**12, 7), (2, 10**6, 10**6)])
def test_declared_sizes_past_the_limits(tmp_path, shape):
    with h5py.File(tmp_path / "e.h5", "w") as file:
        file.create_dataset("action", shape, "f4", chunks=True)
    with pytest.raises(DamagedDataError, match="past the limit"):
        demoreel.open(tmp_path / "e.h5")[0]["action"][0]


@pytest.mark.parametrize(
    ("arrays", "attrs", "problem"),
    [({"version": 3}, {}, "no arrays with a row"), ({}, {"data": {"total": 0}}, "no episodes")],
)
def test_files_without_demonstrations(tmp_path, arrays, attrs, problem):
    with pytest.raises(DemoreelError, match=problem):
        demoreel.open(write_file(tmp_path / "e.h5", arrays, attrs))


def test_overwrite_replaces_only_demonstrations(tmp_path, write):
    source = files.write_aloha(tmp_path / "in", [2])
    files.write_aloha(tmp_path / "old", [2, 2])
    assert write(source, "aloha", "old", overwrite=True).episodes == 1
    write_file(tmp_path / "model/weights.h5", {"dense/kernel": np.ones((4, 4))})
    thesis = files.write_aloha(tmp_path / "project", [2]) / "thesis.tex"
    thesis.write_text("mine")
    write(source, "robomimic", "project", overwrite=True)
    assert thesis.read_text() == "mine"
    for out in ("model", "model/weights.h5"):
        with pytest.raises(DemoreelError, match="not a dataset"):
            write(source, "robomimic", out, overwrite=True)
