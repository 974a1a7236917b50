import io
import json
import zipfile

import numcodecs
import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, edit
from demoreel.formats.zarr import archive, layout, numbering
from support import memory
from support import zarr_buffers as buffers
from support.painted import read_paint
from support.zarr_buffers import LENGTHS, counters, frames


def write(dataset, path, **options):
    return demoreel.write(dataset, path, "zarr", **({"workers": 1} | options))


def described(folder):
    return json.loads((folder / ".zarray").read_text())


def stored(folder):
    """An array whose chunks split only time, by the specification."""
    array = described(folder)
    count, rest = -(-array["shape"][0] // array["chunks"][0]), ".0" * (len(array["shape"]) - 1)
    chunks = [numcodecs.Blosc().decode((folder / f"{n}{rest}").read_bytes()) for n in range(count)]
    assert len(set(map(len, chunks))) == 1
    rows = np.frombuffer(b"".join(chunks), array["dtype"]).reshape(-1, *array["shape"][1:])
    return rows[: array["shape"][0]]


def said(report):
    return "\n".join(map(str, report.notes))


@pytest.mark.parametrize("chunk_bytes", [4800, 7 * 4800, 1 << 20])
def test_chunks_cross_episodes_and_parts(chunk_bytes, tmp_path, monkeypatch, part_per_episode):
    monkeypatch.setattr(layout, "_CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(numbering, "_TASK_CHUNKS", 2)
    write(memory.numbered(), tmp_path / "out")
    names = {path.name for path in (tmp_path / "out/data").iterdir()}
    assert names == {".zgroup", "action", "state", "reward", "top", "wrist"}
    assert stored(tmp_path / "out/meta/episode_ends").tolist() == [5, 8, 12, 18]
    np.testing.assert_array_equal(
        stored(tmp_path / "out/data/wrist"), frames(camera=1), strict=True
    )
    np.testing.assert_array_equal(stored(tmp_path / "out/data/state"), counters(), strict=True)
    (tmp_path / "out/demoreel.json").unlink()
    bare = demoreel.open(tmp_path / "out")
    assert (bare.fps, bare[2]["language_instruction"][3]) == (10, "task 2")


def test_the_bytes_do_not_depend_on_the_workers(tmp_path, part_per_episode):
    for workers in (1, 2):
        write(memory.numbered(size=(120, 120)), tmp_path / f"{workers}/b.zarr.zip", workers=workers)
    assert (tmp_path / "1/b.zarr.zip").read_bytes() == (tmp_path / "2/b.zarr.zip").read_bytes()


@pytest.mark.parametrize("name", ["out.zarr", "out.zarr.zip"])
def test_overwrite(name, tmp_path):
    write(memory.numbered(), tmp_path / name)
    with pytest.raises(DemoreelError, match="overwrite="):
        write(memory.numbered(), tmp_path / name)
    write(memory.numbered((2,)), tmp_path / name, overwrite=True)
    assert len(demoreel.open(tmp_path / name)) == 1


def test_zip64(monkeypatch, tmp_path):
    monkeypatch.setattr(archive, "_NARROW_OFFSETS", 100)
    entries = {f"data/é/{number}": bytes([number]) * number for number in range(9)}
    file = io.BytesIO()
    archive.write_archive(file, entries.items())
    with zipfile.ZipFile(file) as written:
        assert {name: written.read(name) for name in written.namelist()} == entries
    write(memory.numbered(), tmp_path / "b.zip")
    assert read_paint(demoreel.open(tmp_path / "b.zip")[3]["top"][5]) == (3, 5, 0)


def test_float64_has_a_twin_and_the_rest_is_kept_beside(tmp_path):
    action = np.array([[0.1, 1e-60]] * 2)
    episodes = [
        {"action": action, "../x": [1, 2], "rare": [3, 4]},
        {"action": action, "../x": [5, 6]},
    ]
    report = write(memory.in_memory(episodes), tmp_path / "out")
    assert stored(tmp_path / "out/data/action").dtype == np.float32
    assert stored(tmp_path / "out/data/action_exact").tolist() == [[0.1, 1e-60]] * 4
    assert stored(tmp_path / "out/data/___x").tolist() == [1, 2, 5, 6]
    assert "cannot hold rare (episodes may lack it)" in said(report)
    assert demoreel.open(tmp_path / "out")[0]["rare"][:].tolist() == [3, 4]


def test_source_names_suit_unified_world_model(tmp_path):
    episode = {"obs/joints": counters(), "action": counters()}
    write(memory.in_memory([episode]), tmp_path / "out", names="source")
    assert set(demoreel.open(tmp_path / "out").schema) == {"obs.joints", "action"}


@pytest.mark.parametrize("through", [None, "rlds", "lerobot"])
def test_a_buffer_goes_back_as_it_was(through, tmp_path):
    source = buffers.write_diffusion_policy(tmp_path)
    buffers.write_array(source / "meta/seed", [7, 8, 9, 10])
    buffers.write_array(source / "meta/limits", [[0.5, 1.5]])
    (source / "data/state/.zattrs").write_text('{"unit": "px"}')
    dataset = demoreel.open(source, fps=10)
    if through:
        demoreel.write(dataset, tmp_path / "between", through, workers=1, quality="lossless")
        dataset = demoreel.open(tmp_path / "between")
    write(dataset[1:], tmp_path / "out")
    out = tmp_path / "out"
    assert {path.name for path in (out / "data").iterdir()} == {".zgroup", "action", "img", "state"}
    np.testing.assert_array_equal(stored(out / "data/img"), frames()[5:].astype("f4"), strict=True)
    assert described(out / "data/img")["chunks"] == [4, 40, 40, 3]
    assert stored(out / "meta/seed").tolist() == [8, 9, 10]
    assert stored(out / "meta/limits").tolist() == [[0.5, 1.5]]
    assert json.loads((out / "data/state/.zattrs").read_text()) == {"unit": "px"}


def test_jpeg_xl_frames_are_copied_unless_edited(tmp_path):
    dataset = demoreel.open(buffers.write_umi(tmp_path))
    write(dataset[1:], tmp_path / "out")
    camera = tmp_path / "out/data/camera0_rgb"
    assert described(camera)["compressor"] == buffers.UMI_JPEG_XL
    original = tmp_path / "unpacked/data/camera0_rgb/6.0.0.0"
    assert (camera / "1.0.0.0").read_bytes() == original.read_bytes()
    write(edit.flip_vertical(dataset), tmp_path / "flipped")
    assert read_paint(stored(tmp_path / "flipped/data/camera0_rgb")[6][::-1]) == (1, 1, 0)


def test_plain_frames_join_copied_ones_without_loss(tmp_path):
    dataset = demoreel.open(buffers.write_umi(tmp_path))
    write(edit.flip_vertical(dataset), tmp_path / "plain")
    plain = demoreel.open(tmp_path / "plain")
    write(edit.merge([dataset, plain]), tmp_path / "out")
    merged = demoreel.open(tmp_path / "out")
    assert read_paint(merged[1]["camera0_rgb"][2]) == (1, 2, 0)
    last = merged[len(LENGTHS) + 3]["camera0_rgb"][:]
    np.testing.assert_array_equal(last, plain[3]["camera0_rgb"][:])
