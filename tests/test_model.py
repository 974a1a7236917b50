import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import demoreel
from demoreel.model.column import ArrayColumn
from demoreel.model.errors import Place
from demoreel.storage.source_file import MAX_OPEN_FILES
from support import sources
from support.painted import read_paint

VALUES = np.arange(9 * 4000, dtype=np.float64).reshape(9, 2000, 2)
COLUMN = ArrayColumn(demoreel.Field("x", VALUES.dtype, (2000, 2)), VALUES, Place())
steps = st.integers(-9, 8)


@given(
    steps
    | st.slices(9)
    | st.lists(steps).map(lambda chosen: np.array(chosen, int))
    | st.lists(st.lists(steps, min_size=2, max_size=2), min_size=1).map(np.array)
    | st.lists(st.booleans(), min_size=9, max_size=9).map(np.array)
    | st.tuples(steps | st.slices(9), st.slices(2000), st.integers(0, 1))
)
def test_a_column_indexes_as_numpy_does(key):
    np.testing.assert_array_equal(COLUMN[key], VALUES[key], strict=True)


@pytest.mark.parametrize("key", [9, -10, [0, 9], [0.5], np.array([True, False])])
def test_a_step_outside_the_episode_is_refused(key):
    with pytest.raises(IndexError):
        COLUMN[key]


def test_a_column_fills_the_callers_buffer(tmp_path):
    episode = demoreel.open(sources.toy(tmp_path))[3]
    batch = np.zeros((2, 3, 40, 40, 3), np.uint8)
    episode["observation/image"].read([5, 0, 5], out=batch[1])
    assert [read_paint(frame) for frame in batch[1]] == [(3, 5, 0), (3, 0, 0), (3, 5, 0)]
    assert not batch[0].any()
    with pytest.raises(ValueError, match="buffer of shape"):
        episode["observation/image"].read([0], out=batch[1])


def test_what_is_read_belongs_to_the_caller(tmp_path):
    episode = demoreel.open(sources.toy(tmp_path))[0]
    for name in ("action", "is_first", "observation/image", "observation/wrist_image"):
        before = episode[name][:].copy()
        episode[name][:][...] = 0
        episode[name][:1][...] = 0
        np.testing.assert_array_equal(episode[name][:], before)


def test_datasets_and_episodes_are_a_sequence_and_a_mapping(tmp_path):
    data = demoreel.open(sources.toy(tmp_path, {"train": [[5, 3]], "val": [[4]]}))
    assert [episode.length for episode in data] == [5, 3, 4]
    assert data[-1].origin.episode == data[np.int64(2)].origin.episode == 2
    assert data[1:].splits == {"train": (0,), "val": (1,)}
    assert list(data[0]) == list(data.schema)
    np.testing.assert_array_equal(np.asarray(data[1]["action"]), sources.action(1, 3))
    with pytest.raises(IndexError, match="3 episodes"):
        data[3]
    with pytest.raises(KeyError, match="which has: action"):
        data[0]["actoin"]


def test_a_dataset_pickles_small_whatever_was_read(tmp_path):
    data = demoreel.open(sources.toy(tmp_path, {"train": [[1] * 200]}))
    assert sum(len(episode["action"][:]) for episode in data) == 200
    assert len(pickle.dumps(data)) < 8000
    assert pickle.loads(pickle.dumps(data))[150]["observation/state"][0].tolist() == [150, 0]


@pytest.mark.skipif(sys.platform != "linux", reason="counts descriptors in /proc")
def test_threads_share_a_bounded_number_of_files(tmp_path):
    data = demoreel.open(sources.toy(tmp_path, {"train": [[2]] * 150}))
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda n: read_paint(data[n]["observation/image"][1]), range(150)))
    assert seen == [(number, 1, 0) for number in range(150)]
    assert len(os.listdir("/proc/self/fd")) - before <= MAX_OPEN_FILES  # noqa: PTH208


def test_forked_children_read_through_the_parents_handles(tmp_path):
    script = """
import multiprocessing, sys, demoreel
data = demoreel.open(sys.argv[1])
data[0]["action"][:]
def last(number):
    return data[number % 4]["observation/state"][-1].tolist()
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(last, range(200), 1) == [[0, 4], [1, 2], [2, 3], [3, 5]] * 50
"""
    subprocess.run([sys.executable, "-c", script, sources.toy(tmp_path)], check=True)


def test_importing_the_package_and_its_command_loads_no_heavy_library():
    script = """
import sys, demoreel, demoreel.cli.main
loaded = {"numpy", "av", "pyarrow", "PIL"} & set(sys.modules)
assert not loaded, loaded
assert all(getattr(demoreel, name) for name in demoreel.__all__)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
