"""Datasets of arrays in memory, and of a user's own reader."""

import pickle
import urllib.request

import h5py
import numpy as np
import pytest

import demoreel
from support.folders import LENGTHS, action, rows, state
from support.painted import encode, paint, read_paint


def episode(number, length):
    frames = np.stack([paint(number, step) for step in range(length + 1)])
    observation = {"state": state(number, length + 1), "top": frames}
    said = {"task": "pick", "success": number == 1, "operator": "A", "offset": np.ones(2)}
    return {"observation": observation, "action": action(number, length), **said}


@pytest.fixture
def data():
    class Reader:
        def __len__(self):
            return len(LENGTHS)

        def __getitem__(self, number):
            return episode(number, LENGTHS[number])

    return demoreel.from_episodes(Reader(), fps=10, splits={"val": [2]})


def test_arrays_become_fields_and_the_rest_describes_the_episode(data):
    roles = {name: str(field.role) for name, field in data.schema.items()}
    assert roles == {
        "observation/state": "state",
        "observation/top": "camera",
        "action": "action",
        "task": "instruction",
    }
    found = pickle.loads(pickle.dumps(data))[1]
    assert (found.length, found.labels.success, found.attrs["operator"]) == (6, True, "A")
    assert read_paint(found.final["observation/top"]) == (1, 6, 0)


def test_steps_may_be_listed_and_images_may_be_files():
    steps = [row | {"top": encode(paint(0, t))} for t, row in enumerate(rows(0, 3))]
    (found,) = demoreel.from_episodes([steps])
    assert found["state"][:].tolist() == state(0, 3).tolist()
    assert found["top"].image_files()[2] == steps[2]["top"]


def test_another_librarys_array_is_read_in_slices(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["top"] = episode(0, 5)["observation"]["top"]
        monkeypatch.setattr(h5py.Dataset, "__array__", None)
        assert read_paint(demoreel.from_episodes([file])[0]["top"][4]) == (0, 4, 0)


def test_every_function_takes_it(data, tmp_path):
    demoreel.write(data, tmp_path / "out", workers=2, verify=True)
    copy = demoreel.open(tmp_path / "out")
    assert (list(copy.splits["val"]), copy[1].labels.success) == ([2], True)
    assert read_paint(copy[2]["observation.images.top"][3]) == (2, 3, 0)
    assert demoreel.diff(data, copy).same
    assert demoreel.info(data)["steps"] == sum(LENGTHS)
    assert demoreel.check(data).ok
    assert demoreel.statistics(data)["action"]["min"][0] == -207
    assert demoreel.Windows(data, {"action": range(2)})[13]["action"][:, 0].tolist() == [-101, -102]
    assert len(demoreel.edit.merge([data, data[:1]])) == 4
    demoreel.render(data[:1], tmp_path / "videos", workers=1)
    assert list((tmp_path / "videos").rglob("*.mp4"))
    with demoreel.view(data, port=0, save_marks=tmp_path / "marks.json", block=False) as viewer:
        assert urllib.request.urlopen(viewer.url).status == 200


def test_a_write_resumes_after_the_reader_fails(tmp_path):
    asked = []

    class Reader(list):
        def __getitem__(self, number):
            asked.append(number)
            if number == 3 and not (tmp_path / "mended").exists():
                raise OSError(5, "the disk is away")
            return {"action": action(number, 4), "cloud": np.zeros((4, 40_000))}

    data = demoreel.from_episodes(Reader(range(6)), fps=10, version="1")
    with pytest.raises((OSError, demoreel.DemoreelError), match="disk is away"):
        demoreel.write(data, tmp_path / "out", workers=1)
    (tmp_path / "mended").touch()
    first, asked[:] = asked.count(1), []
    demoreel.write(data, tmp_path / "out", workers=1)
    assert asked.count(1) < first
    assert [found["action"][0, 0] for found in demoreel.open(tmp_path / "out")] == [
        *range(0, -600, -100)
    ]


def test_a_cache_is_rebuilt_when_the_arrays_change(tmp_path):
    episodes = [{"action": np.zeros((4, 2))}]
    for value in (0, 7):
        episodes[0]["action"][3, 1] = value
        cached = demoreel.cache(demoreel.from_episodes(episodes), tmp_path / "cache", workers=1)
        assert cached[0]["action"][3, 1] == value


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state": state(0, 7)}, "state has 7 rows and action has 4"),
        ({"state": None}, "it has no state"),
        ({"state": np.zeros((4, 5))}, "a step is 5, where other episodes have 3"),
    ],
)
def test_an_episode_that_does_not_fit_is_named(change, message):
    good = {"state": state(0, 4), "action": action(0, 4)}
    with pytest.raises(demoreel.DamagedDataError, match=f"episode 1.*{message}"):
        demoreel.from_episodes([good, good | change])[1]["state"]


@pytest.mark.parametrize("given", [[], iter([]), {"action": np.zeros(3)}])
def test_anything_but_a_sequence_of_episodes_is_refused(given):
    with pytest.raises(demoreel.UsageError, match="from_episodes"):
        demoreel.from_episodes(given)
