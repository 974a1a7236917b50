"""lerobot 0.7.1 and 0.3.3 read their own datasets after changes in place, and record on in them."""

import json
import shutil

import numpy as np
import pytest

import demoreel
from demoreel import append, edit, update
from oracles.conftest import SCRIPTS
from support.outputs import expected_paint
from support.painted import read_paint

pytestmark = pytest.mark.oracle

TOP, WRIST, DEPTH = (f"observation.images.{name}" for name in ("top", "wrist", "far"))
RECORDED = expected_paint((6, 3, 5))
RESUMED = expected_paint({9: 3})
EXPECTED = {
    "retasked": RECORDED,
    "deleted": expected_paint({1: 3, 2: 5}),
    "trimmed": [step for step in RECORDED if step[:2] != (1, 0)],
    "appended": RECORDED + expected_paint({1: 3}),
}


@pytest.fixture(scope="module", params=["lerobot", "lerobot033"])
def changed(request, tmp_path_factory, run_tool, read_with):
    home = tmp_path_factory.mktemp("in-place")
    run_tool(request.param, SCRIPTS / "lerobot_record.py", home / "own")
    folders = {name: shutil.copytree(home / "own", home / name) for name in EXPECTED}
    marks = home / "marks.json"
    marks.write_text(json.dumps({"version": 1, "keep": {"1": [[1, 3]]}}))
    running = {"workers": 1, "verify": True}
    update(edit.set_tasks(demoreel.open(home / "retasked"), {"task 0": "wave"}), **running)
    update(edit.delete(demoreel.open(home / "deleted"), [0]), **running)
    update(edit.apply_marks(demoreel.open(home / "trimmed"), marks), **running)
    append(home / "appended", demoreel.open(home / "own")[1:2], **running)
    run_tool(request.param, SCRIPTS / "lerobot_resume.py", *folders.values())
    return home, read_with(request.param, folders)


def in_order(rows):
    return rows if isinstance(rows, list) else [rows[index] for index in sorted(rows)]


@pytest.mark.parametrize("name", EXPECTED)
def test_lerobot_reads_every_step(changed, name):
    rows, steps = in_order(changed[1](name)["pyav"]), EXPECTED[name]
    assert [read_paint(row[TOP]) for row in rows] == steps + RESUMED
    assert [read_paint(row[WRIST])[:2] for row in rows] == [step[:2] for step in steps + RESUMED]
    assert [row["observation.state"].tolist() for row in rows[:-3]] == [[e, k] for e, k, _ in steps]
    names = {0: "wave" if name == "retasked" else "task 0", 1: "task 1"}
    assert [row["task"] for row in rows] == [names[(e + k) // 4] for e, k, _ in steps] + [
        "more"
    ] * 3
    for row, other in zip(rows, in_order(changed[1](name).get("torchcodec", rows)), strict=True):
        assert read_paint(other[TOP]) == read_paint(row[TOP])
    assert [int(row["index"]) for row in rows] == list(range(len(rows)))


@pytest.mark.parametrize("name", EXPECTED)
def test_lerobot_pools_its_new_statistics_with_ours(changed, name):
    states = np.array([step[:2] for step in EXPECTED[name]] + [(9, 9)] * 3)
    stats = changed[1](name)["meta"]["stats"]["observation.state"]
    np.testing.assert_allclose(stats["mean"], states.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(stats["std"], states.std(axis=0), rtol=1e-4)


@pytest.mark.parametrize("name", ["retasked", "deleted", "appended"])
def test_depth_video_is_copied(changed, name):
    home, seen = changed
    features = json.loads((home / name / "meta/info.json").read_text())["features"]
    if DEPTH not in features:
        pytest.skip("lerobot 0.3.3 has no depth")
    assert features[DEPTH]["dtype"] == "video"
    corners = [np.ravel(row[DEPTH])[-1] for row in in_order(seen(name)["pyav"])[:-3]]
    np.testing.assert_allclose(corners, [6143 + 100 * k + e for e, k, _ in EXPECTED[name]], atol=3)
