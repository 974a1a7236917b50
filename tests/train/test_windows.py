import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demoreel
import rlds_by_hand as rlds
from demoreel import DamagedDataError, UsageError, Windows
from demoreel.model.column import ArrayColumn
from demoreel.train import open_episodes
from support import sources
from support.memory import MemorySource, in_memory, numbered
from support.painted import encode, paint, read_paint


def counting(*lengths):
    """x is 100 * episode + step + 1, so that no real value is zero."""
    return in_memory([{"x": 100 * e + np.arange(n) + 1} for e, n in enumerate(lengths)])


def by_hand(lengths, offsets, before, after):
    for episode, length in enumerate(lengths):
        for step in range(length):
            wanted = [step + offset for offset in offsets]
            rules = [before if s < 0 else after if s >= length else None for s in wanted]
            if "drop" not in rules:
                values = [100 * episode + min(max(s, 0), length - 1) + 1 for s in wanted]
                values = [0 if r == "zero" else v for v, r in zip(values, rules, strict=True)]
                yield episode, step, values, [rule is not None for rule in rules]


EDGES = st.sampled_from(["repeat", "zero", "drop"])
RUNS = st.builds(lambda a, n: list(range(a, a + n)), st.integers(-5, 3), st.integers(1, 6))


@settings(max_examples=120)
@given(
    st.lists(st.integers(0, 7), min_size=1, max_size=4),
    RUNS | st.lists(st.integers(-8, 8), min_size=1, max_size=4),
    EDGES,
    EDGES,
)
def test_any_window_is_what_a_plain_loop_gives(lengths, offsets, before, after):
    windows = Windows(counting(*lengths), {"x": offsets}, edges=(before, after))
    expected = list(by_hand(lengths, offsets, before, after))
    for samples in (windows, windows.__getitems__(range(len(windows))[::-1])[::-1]):
        seen = [(s["episode"], s["step"], list(s["x"]), list(s["x_is_pad"])) for s in samples]
        assert seen == expected


def test_diffusion_policys_recorded_padding():
    windows = Windows(counting(5), {"x": range(-1, 3)})
    assert ["".join(map(str, s["x"] - 1)) for s in windows] == [
        "0012",
        "0123",
        "1234",
        "2344",
        "3444",
    ]
    shorter = Windows(counting(5, 2), {"x": range(-1, 3)}, skip=(1, 2))
    assert [list(s["x"]) for s in shorter] == [[1, 2, 3, 4], [2, 3, 4, 5]]


def test_a_sample_says_what_it_shows():
    offsets = {"top": [-1, 0], "wrist": 0, "action": range(3), "reward": 1}
    sample = Windows(numbered(), offsets, edges={"action": "zero"})[7]
    assert [read_paint(frame) for frame in sample["top"]] == [(1, 1, 0), (1, 2, 0)]
    assert read_paint(sample["wrist"]) == (1, 2, 1)
    assert sample["action"].tolist() == [[1.25, 2.25, 3.25], [0, 0, 0], [0, 0, 0]]
    assert sample["action_is_pad"].tolist() == [False, True, True]
    assert (sample["reward"], sample["reward_is_pad"]) == (0.5, True)
    assert (sample["instruction"], sample["episode"], sample["step"]) == ("task 1", 1, 2)
    assert "wrist_is_pad" not in sample


def test_the_instruction_is_that_of_the_step():
    data = in_memory([{"action": np.zeros(3), "language_instruction": ["lift", "lift", "drop"]}])
    windows = Windows(data, {"language_instruction": [0, 1]})
    assert [s["instruction"] for s in windows] == ["lift", "lift", "drop"]
    assert windows[1]["language_instruction"] == ["lift", "drop"]
    assert Windows(counting(2), ["x"])[0]["instruction"] == ""


def test_a_subset_keeps_its_own_bounds_and_source_numbers():
    data = replace(counting(4, 2, 5, 3), splits={"val": (1, 3)})
    expected = [(1, [101, 102]), (1, [102, 102]), (3, [301, 302]), (3, [302, 303]), (3, [303, 303])]
    for windows in (Windows(data[1::2], {"x": [0, 1]}), Windows(data, {"x": [0, 1]}, split="val")):
        assert [(s["episode"], list(s["x"])) for s in windows] == expected


def test_seconds_become_steps():
    data = replace(counting(40), fps=30)
    assert list(Windows(data, {"x": [-0.1, 1 / 30, 0.5]}, unit="seconds")[5]["x"]) == [3, 7, 21]
    with pytest.raises(UsageError, match=r"between two steps at 30 Hz.*tolerance=0.017"):
        Windows(data, {"x": [0.04]}, unit="seconds")
    assert list(Windows(data, {"x": [0.04]}, unit="seconds", tolerance=0.017)[0]["x"]) == [2]
    with pytest.raises(UsageError, match="need a frame rate"):
        Windows(replace(data, fps=None), {"x": [0]}, unit="seconds")


def test_the_joined_action_can_be_named():
    data = in_memory([{"action/arm": np.ones((2, 2), np.float32), "action/grip": [True, False]}])
    windows = Windows(demoreel.edit.set_action(data, "grip,arm"), {"action": [0, 1]})
    assert windows[0]["action"].tolist() == [[1, 1, 1], [0, 1, 1]]


def test_a_field_that_an_episode_lacks_is_zero_and_flagged():
    data = in_memory([{"x": [1, 2], "y": [5.0, 6.0]}, {"x": [3]}])
    seen = [(s["y"], s["y_is_pad"]) for s in Windows(data, ["x", "y"])]
    assert seen == [(5, False), (6, False), (0, True)]


def test_short_and_long_episodes_give_one_size():
    windows = Windows(counting(40, 55, 70, 5), {"x": range(20)})
    assert len(windows) == 170
    assert {s["x"].shape for s in windows} == {(20,)}
    assert windows[165]["x_is_pad"].tolist() == [False] * 5 + [True] * 15


def test_changing_a_sample_changes_nothing_else():
    windows = Windows(numbered(), {"action": [0, 1], "top": [0]})
    for values in (windows[0]["action"], windows[0]["top"]):
        values[...] = 99
    assert windows[0]["action"][0].tolist() == [0, 1, 2]
    assert read_paint(windows[0]["top"][0]) == (0, 0, 0)


def test_a_numeric_column_is_read_once_however_many_windows_it_gives(monkeypatch):
    reads = []
    read_range = ArrayColumn.read_range
    monkeypatch.setattr(ArrayColumn, "read_range", lambda *a: reads.append(1) or read_range(*a))
    data = in_memory([{"state": np.zeros((1000, 7), np.float32)}] * 100)
    windows = Windows(data, {"state": range(50)})
    windows.__getitems__(range(0, 100_000, 37))
    assert len(reads) == 100


def test_there_is_no_index_for_each_sample(monkeypatch):
    monkeypatch.setattr(MemorySource, "lengths", lambda _, numbers, most: [10**9] * len(numbers))
    tracemalloc.start()
    windows = Windows(counting(1, 1, 1), {"x": range(16)})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(windows) == 3 * 10**9
    assert peak < 1e6


def test_an_episode_that_is_shorter_than_declared_is_not_padded_in_silence(monkeypatch):
    monkeypatch.setattr(MemorySource, "lengths", lambda *_: [5])
    with pytest.raises(DamagedDataError, match="episode 0: it has 3 steps, and had 5"):
        Windows(counting(3), {"x": [0, 2]})[2]


def test_what_is_held_stays_under_its_ceiling(monkeypatch):
    monkeypatch.setattr(open_episodes, "HELD_BYTES", 100_000)
    windows = Windows(in_memory([{"x": np.full(2500, float(e))} for e in range(100)]), ["x"])
    tracemalloc.start()
    seen = [int(windows[2500 * e]["x"]) for e in [*range(100)] * 2]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert seen == [*range(100)] * 2
    assert held < 200_000


def test_rlds_is_read_in_place_and_pickles_small(tmp_path):
    data = demoreel.open(sources.toy(tmp_path))
    windows = Windows(data, {"image": [-2, 0], "wrist_image": [0, 9], "action": [0]})
    size = len(pickle.dumps(windows))
    list(windows)
    assert len(pickle.dumps(windows)) < size + 1000
    sample = pickle.loads(pickle.dumps(windows))[9]
    assert [read_paint(frame) for frame in sample["image"]] == [(2, 0, 0), (2, 1, 0)]
    assert [read_paint(frame) for frame in sample["wrist_image"]] == [(2, 1, 1), (2, 3, 1)]
    assert sample["action"].tolist() == [[2.125, -1, 0.5]]


@pytest.mark.parametrize("size", [(20, 80), (16, 16), (48, 48)])
def test_a_jpeg_of_another_size_is_never_poured_into_the_batch(tmp_path, size):
    files = [encode(paint(0, 0)), encode(paint(0, 1, 0, *size))]
    folder = sources.custom(tmp_path, {"image": rlds.image(40, 40, 3)}, {"image": files})
    with pytest.raises(DamagedDataError, match=r"step 1: the image is .* not 40x40"):
        Windows(demoreel.open(folder), {"image": [0, 1]})[0]


def test_a_missing_file_is_reported_before_training(tmp_path):
    folder = sources.toy(tmp_path)
    sources.shards(folder)[1].unlink()
    with pytest.raises(DamagedDataError, match=r"00001-of-00002, episode 2.*edit\.select"):
        Windows(demoreel.open(folder), ["action"])
    assert len(Windows(demoreel.open(folder)[:2], ["action"])) == 8


@pytest.mark.parametrize(
    ("offsets", "options", "message"),
    [
        ({}, {}, "at least one field"),
        ({"y": [0]}, {}, "'y' is not a field. Choose from: x"),
        ({"x": []}, {}, "give one offset"),
        ({"x": "01"}, {}, "give one offset"),
        ({"x": [float("nan")]}, {}, "give one offset"),
        ({"x": range(10**12)}, {}, "from 1 to 100,000"),
        ({"x": [0.5]}, {}, "pass unit='seconds'"),
        ({"x": [0]}, {"unit": "frames"}, "unit cannot be"),
        ({"x": [0]}, {"edges": "wrap"}, "edges cannot be"),
        ({"x": [0]}, {"edges": {"y": "zero"}}, "edges names 'y'"),
        ({"x": [0]}, {"skip": (-1, 0)}, "skip cannot be"),
        ({"x": [0]}, {"split": "val"}, "no split 'val'"),
        ({"x": [0]}, {"rename": {"x": "step"}}, "'step' twice"),
    ],
)
def test_a_wrong_request_is_explained(offsets, options, message):
    with pytest.raises(UsageError, match=message):
        Windows(counting(3), offsets, **options)


def test_indices_count_from_either_end():
    windows = Windows(counting(2, 3), ["x"])
    assert windows[-1]["x"] == 103
    with pytest.raises(IndexError, match="outside a dataset of 5 samples"):
        windows[5]
