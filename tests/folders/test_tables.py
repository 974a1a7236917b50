"""Tables as people save them, and pickles as inert data."""

import collections
import dataclasses
import datetime
import pickle
import sys

import numpy as np
import pytest

import demoreel
from demoreel.formats.folders.pickles import read_pickle
from demoreel.model.errors import ParsingError
from support.folders import mapped, put

CLEAN = "t,x,task\n0,0.5,pick\n1,-1.25,pick\n2,3,pick\n"


def read(tmp_path, content, suffix="csv", **options):
    put(tmp_path / f"data/0.{suffix}", content)
    return mapped(tmp_path / "data", f'episodes = "*.{suffix}"\n[[tables]]', **options)[0]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", ", ").replace("\n", "\n\n"),
        CLEAN.replace("pick\n", "pick,\n") + ",,\n",
        "Run 7,,\n,,\n" + CLEAN,
        "# recorded today\n" + CLEAN,
        "Run 7, in May\n" + CLEAN.replace(",", ";"),
    ],
)
def test_csv_as_it_is_saved_gives_the_same_values(tmp_path, text):
    episode = read(tmp_path, text)
    found = {name: column[:].tolist() for name, column in episode.items()}
    assert found == {"t": [0, 1, 2], "x": [0.5, -1.25, 3], "task": ["pick"] * 3}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('q\n"[1, 2]"\n"[3, 4.5]"\n', "q"),
        ("t,q\n0,[1. 2.]\n1,[3.  4.5]\n", "q"),
        ("1,2\n3,4.5\n", "values"),
        ("1.0e+00 2\n3 4.5\n", "values"),
    ],
)
def test_vectors_in_cells_and_tables_with_no_header(tmp_path, text, name):
    assert read(tmp_path, text)[name][:].tolist() == [[1, 2], [3, 4.5]]


@pytest.mark.parametrize("task", ["pick; place", "pick | place", "the robot's 'cup'", '"a, b; c"'])
def test_punctuation_in_text_is_no_separator(tmp_path, task):
    episode = read(tmp_path, CLEAN.replace("pick", task))
    assert (episode["x"][1], episode["task"][1]) == (-1.25, task.strip('"'))


def test_json_numbers_in_quotes_are_numbers(tmp_path):
    content = {"q": [["1.5", 2], ["n/a", "4"]], "x": ["0.5", "1.0"], "serial": ["007", "008"]}
    episode = read(tmp_path, content, "json")
    np.testing.assert_array_equal(episode["q"][:], [[1.5, 2], [np.nan, 4]])
    assert (episode["x"][:].tolist(), episode["serial"][0]) == ([0.5, 1], "007")


def test_nanoseconds_stay_exact_and_a_blank_is_not_zero(tmp_path):
    episode = read(tmp_path, "stamp,x\n1700000000000000001,1\n1700000000000000003,\n")
    assert episode["stamp"][:].tolist() == [1700000000000000001, 1700000000000000003]
    np.testing.assert_array_equal(episode["x"][:], [1, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-1.25", "oops"), "x has 'oops' in line 3, which is not a number"),
        (CLEAN.replace("-1.25", "(1.25)"), "in line 3, which is not a number"),
        (CLEAN.replace("\n1,", "\n#DIV/0!,"), "t has '#DIV/0!' in line 3"),
        (CLEAN + "3,4\n", "line 5 has 2 values, where the others have 3"),
        (CLEAN + CLEAN, "line 5 repeats the header"),
        ("x,x\n1,2\n", "names x twice"),
        ("t;x\n0;1,250\n1;2,500\n", "decimals or thousands"),
        (CLEAN.replace("pick", "café").encode("cp1252"), "not UTF-8"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(demoreel.DamagedDataError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("suffix", "text"),
    [("json", '[{"x": 1}, {"x": 2}, {"x": [3'), ("jsonl", '{"x": 1}\n{"x": 2}\n{"x": "}')],
)
def test_json_that_is_cut_short_is_read_only_on_request(tmp_path, suffix, text):
    with pytest.raises(demoreel.DamagedDataError, match="cut short"):
        read(tmp_path, text, suffix)
    assert read(tmp_path, text, suffix, skip_bad=True)["x"][:].tolist() == [1, 2]


@dataclasses.dataclass
class Step:
    joints: object


@dataclasses.dataclass(slots=True)
class Slotted:
    force: float


@pytest.mark.parametrize("protocol", range(6))
def test_pickles_give_containers_and_arrays(protocol):
    arrays = [
        np.arange(6, dtype=">i2").reshape(2, 3),
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.array([True, False]),
        np.array(["é", "ab"]),
    ]
    content = {
        "arrays": arrays,
        "plain": (1, -(2**70), 0.5, "é", b"\xff", None, True, np.float32(1.5), {3}),
        "ordered": collections.OrderedDict(a=collections.deque([1, 2])),
        "objects": np.array([Step(Step([4])), {"b": 5}]),
        "slots": Slotted(2.0) if protocol > 1 else {"force": 2.0},
    }
    found, left_out = read_pickle(pickle.dumps(content, protocol))
    for ours, theirs in zip(found.pop("arrays"), arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert (found, left_out) == (
        {
            "plain": [1, -(2**70), 0.5, "é", b"\xff", None, True, 1.5, [3]],
            "ordered": {"a": [1, 2]},
            "objects": [{"joints": {"joints": [4]}}, {"b": 5}],
            "slots": {"force": 2.0},
        },
        {},
    )


def test_a_tensor_in_a_pickle_is_refused_unless_the_map_ignores_it(tmp_path):
    content = pickle.dumps({"x": np.arange(3.0), "policy": {"action": collections.Counter}}, 0)
    put(tmp_path / "data/0.pkl", content.replace(b"collections\nCounter", b"torch\nTensor"))
    with pytest.raises(demoreel.UsageError, match=r'0.pkl: policy/action is a torch.*"action"'):
        mapped(tmp_path / "data", 'episodes = "*.pkl"\n[[tables]]')[0]
    data = mapped(tmp_path / "data", 'episodes = "*.pkl"\nignore = ["action"]\n[[tables]]')
    assert data[0]["x"][:].tolist() == [0, 1, 2]


def test_nothing_that_a_pickle_names_is_imported_or_called(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    content = {"x": [1, 2], "call": Touch(), "when": datetime.date(2024, 1, 2)}
    assert read(tmp_path, content, "pkl")["x"][:].tolist() == [1, 2]
    assert read(tmp_path, np.array(content), "npy")["x"][:].tolist() == [1, 2]
    read_pickle(b"cthis\ns\n)R.")
    assert not (tmp_path / "touched").exists()
    assert "this" not in sys.modules


def doubled(times):
    value = [0.0]
    for _ in range(times):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps(doubled(50)), "expands past the limit"),
        (pickle.dumps([np.zeros(10_000)] * 10_000), "expands past the limit"),
        (b")" + b"\x85" * 100_000 + b".", "nested past the limit"),
        (b"\x8e" + (1 << 60).to_bytes(8, "little") + b"x.", "not a whole pickle"),
        (pickle.dumps(list(range(99)))[:-9], "not a whole pickle"),
    ],
    ids=range(5),
)
def test_pickles_past_the_limits_are_refused(data, message):
    with pytest.raises(ParsingError, match=message):
        read_pickle(data)
