"""Every way in which HDF5 stores rows, held against h5py."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import demoreel
from demoreel.formats.hdf5 import arrays
from support import hdf5_files as files
from support.hdf5_files import frames, jpegs, numbers, said, write_file
from support.painted import read_paint

STORAGE = {
    "contiguous": {},
    "rows": {"chunks": (1, 80, 80, 3)},
    "runs": {"chunks": (4, 80, 80, 3)},
    "tiles": {"chunks": (4, 33, 50, 2)},
    "gzip rows": {"chunks": (1, 80, 80, 3), "compression": "gzip"},
    "gzip tiles": {"chunks": (5, 33, 50, 1), "compression": "gzip"},
    "lzf": {"chunks": (3, 40, 40, 3), "compression": "lzf"},
    "checksummed": {"chunks": (2, 80, 80, 3), "fletcher32": True},
}
PIXELS = np.random.default_rng(0).integers(0, 255, (11, 80, 80, 3), np.uint8)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("storage") / "e.h5"
    with h5py.File(path, "w") as file:
        for name, options in STORAGE.items():
            file.create_dataset(name, data=PIXELS, **options)
    return demoreel.open(path)


@settings(max_examples=25)
@given(steps=st.lists(st.integers(-11, 10), max_size=6), span=st.slices(11))
def test_any_steps_of_any_storage(stored, steps, span):
    for name in STORAGE:
        column = stored[0][name]
        out = np.empty((len(steps), 80, 80, 3), np.uint8)
        assert column.read(np.array(steps, int), out) is out
        assert np.array_equal(out, PIXELS[steps]), name
        assert np.array_equal(column[span], PIXELS[span]), name


def test_a_strided_buffer_is_filled(stored):
    batch = np.zeros((3, 2, 80, 80, 3), np.uint8)
    stored[0]["rows"].read([4, 5, 1], batch[:, 1])
    assert_array_equal(batch[:, 1], PIXELS[[4, 5, 1]])


def test_windows_smaller_than_a_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "_WINDOW_BYTES", PIXELS[0].nbytes * 3)
    path = write_file(tmp_path / "e.h5", {"a": PIXELS}, chunks=(7, 50, 50, 3), compression="gzip")
    assert_array_equal(demoreel.open(path)[0]["a"][2:], PIXELS[2:])


def test_only_contiguous_rows_are_mapped(stored):
    views = {name: stored[0][name].view() for name in STORAGE}
    mapped = views.pop("contiguous")
    assert_array_equal(mapped, PIXELS)
    assert not mapped.flags.writeable
    assert all(view is None for view in views.values())


def test_streaming_maps_nothing(tmp_path, write):
    path = files.write_robomimic(tmp_path / "m.hdf5")
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(arrays.mmap, "mmap")
        assert write(path, "robomimic").steps == 12


@pytest.mark.parametrize("options", [{}, {"compression": "gzip", "shuffle": True}])
@pytest.mark.parametrize("userblock", [0, 512])
def test_dtypes(tmp_path, options, userblock):
    values = numbers(1, 9, 5)
    dtypes = [">f8", ">i2", "<f2", "<u8", "i1", "bool"]
    with h5py.File(tmp_path / "e.h5", "w", userblock_size=userblock) as file:
        for dtype in dtypes:
            file.create_dataset(dtype, data=values.astype(dtype), **options)
    episode = demoreel.open(tmp_path / "e.h5")[0]
    for dtype in dtypes:
        assert_array_equal(
            episode[dtype][2:8], values[2:8].astype(np.dtype(dtype).name), strict=True
        )


def test_text_ragged_and_compound_rows(tmp_path):
    poses = np.zeros(3, [("time", "i8"), ("position", "f4", (3,))])
    poses["time"], poses["position"] = [7, 8, 9], numbers(0, 3, 3)
    with h5py.File(tmp_path / "e.h5", "w") as file:
        file["action"], file["pose"] = numbers(0, 3, 2), poses
        file["instruction"] = ["größer", "", "叠毛巾"]
        file["phase"] = np.array([b"a\0b", b"\xff", b"long" * 30])
        file["spectrum"] = np.ones(3, complex)
        points = file.create_dataset("points", (3,), h5py.vlen_dtype("f4"))
        camera = file.create_dataset("camera", (3,), h5py.vlen_dtype("u1"))
        for step, data in enumerate(jpegs(frames(0, 3), swapped=False)):
            points[step], camera[step] = np.arange(step + 1), np.frombuffer(data, np.uint8)
    episode = demoreel.open(tmp_path / "e.h5")[0]
    assert episode["instruction"].field.role is demoreel.Role.INSTRUCTION
    assert list(episode["instruction"]) == ["größer", "", "叠毛巾"]
    assert list(episode["phase"]) == ["a\0b", "\udcff", "long" * 30]
    assert [row.tolist() for row in episode["points"]] == [[0], [0, 1], [0, 1, 2]]
    assert read_paint(episode["camera"][2]) == (0, 2, 0)
    assert episode["pose/time"][:].tolist() == [7, 8, 9]
    assert_array_equal(episode["pose/position"][1:], poses["position"][1:], strict=True)
    assert "spectrum is left out" in said(episode, "warning")


def test_absent_chunks_of_numbers_have_the_fill_value(tmp_path):
    with h5py.File(tmp_path / "e.h5", "w") as file:
        file.create_dataset("action", (6, 2), "f4", chunks=(2, 2), fillvalue=-1)[:2] = 5
    assert demoreel.open(tmp_path / "e.h5")[0]["action"][:, 0].tolist() == [5, 5, -1, -1, -1, -1]


def test_narrower_episodes_are_widened(tmp_path):
    for number, dtype in enumerate([np.float32, np.float64]):
        write_file(tmp_path / f"{number}.h5", {"action": numbers(0, 2, 3, dtype=dtype)})
    found = demoreel.open(tmp_path)[0]["action"][:]
    assert_array_equal(found, numbers(0, 2, 3, dtype=np.float32).astype(float), strict=True)


def test_threads_and_pickles(stored):
    copy = pickle.loads(pickle.dumps(stored))
    wanted = [(name, step) for step in range(11) for name in STORAGE] * 3
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda pair: copy[0][pair[0]][pair[1]], wanted)
    assert all(np.array_equal(f, PIXELS[step]) for f, (_, step) in zip(found, wanted, strict=True))


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts descriptors")  # noqa: PTH112
def test_open_files_are_bounded(tmp_path):
    for number in range(300):
        write_file(tmp_path / f"{number}.h5", {"action": np.full((2, 2), number)})
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    data = demoreel.open(tmp_path)
    held = [(episode["action"], episode["action"].view()) for episode in data]
    assert [column[0, 0] for column, _ in held] == list(range(300))
    assert len(os.listdir("/proc/self/fd")) - before <= 200  # noqa: PTH208
    assert len(pickle.dumps(data)) < 300 * 200  # Each file's name and stamp, and no values.


def test_an_open_dataset_does_not_lock_its_file(tmp_path):
    path = write_file(tmp_path / "e.h5", {"action": numbers(0, 2, 3)}, compression="lzf")
    assert demoreel.open(path)[0]["action"][0, 0] == 0
    with h5py.File(path, "a") as file:
        file["action"][...] = 4
    assert demoreel.open(path)[0]["action"][0, 0] == 4
