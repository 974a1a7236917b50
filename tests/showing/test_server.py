"""What the viewer answers, asked as its page asks."""

import json
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, edit
from demoreel.scoring.result import DatasetFinding, Flag
from support import sources
from support.commands import DEMOREEL
from support.embodiments import STATE, described, pose_groups
from support.hdf5_files import write_aloha
from support.memory import MemorySource, in_memory, numbered, numbered_episode
from support.painted import paint, read_paint
from support.viewing import ask, frames, get, get_packed, listed, mark, outline, store_scores

DROP = json.dumps({"do": "drop", "episodes": [0], "value": True})


@pytest.mark.parametrize("side", [40, 200])
def test_frames_are_those_of_the_steps_asked_for(tmp_path, view, side):
    viewer = view(sources.toy(tmp_path, {"train": [[2, 5]]}, size=(side, side)))
    expected = [(1, step, camera) for camera in (0, 1) for step in (2, 3, 4)]
    assert list(map(read_paint, frames(viewer.url, 1, 2, 3))) == expected


def test_swapped_files_and_edits_show_as_a_trainer_would_get_them(tmp_path, view):
    aloha = demoreel.open(write_aloha(tmp_path / "aloha", [3]))
    assert read_paint(frames(view(aloha).url, 0, 2, 1)[0]) == (0, 2, 0)
    flipped = edit.flip_vertical(demoreel.open(sources.toy(tmp_path)))
    assert [read_paint(f[::-1]) for f in frames(view(flipped).url, 1, 1, 1)] == [
        (1, 1, 0),
        (1, 1, 1),
    ]


def test_values_are_exact_where_json_numbers_would_not_be(view):
    episode = {
        "stamp": np.array([0, 2**53 + 1]),
        "action": np.array([[0, 0, 0], [0.1, np.nan, -np.inf]], np.float32),
        "time": np.array([0, 0.1 + 0.2]),
    }
    viewer = view(in_memory([episode]))
    assert {row["field"]: row["values"] for row in get(viewer, "episodes/0/values", step=1)} == {
        "stamp": ["9007199254740993"],
        "action": ["0.1", "nan", "-inf"],
        "time": ["0.30000000000000004"],
    }


def test_the_list_searches_sorts_and_filters(view, tmp_path_factory):
    findings = [{"episode": 4, "severity": "warning", "code": "note", "text": "odd"}]
    attrs = [{"operator": name} for name in ("bo", "Al", "bo", "cy", "al")]
    path = tmp_path_factory.mktemp("data")
    dataset = numbered((5, 3, 4, 6, 2), splits={"val": [1, 4]}, attrs=attrs, path=path)
    store_scores(dataset, {3: {"score": 0.2, "flags": [Flag("jerky", "It shakes.", 2, 1, (1, 3))]}})
    viewer = view(dataset, findings=findings)
    mark(viewer, 2, "drop", value=True)
    mark(viewer, [0, 3], "tags", add=["slow"], remove=[])
    mark(viewer, 0, "instruction", text="Wipe")
    assert listed(viewer, search="1 TASK") == [1, 4]
    assert listed(viewer, search="0-1, 4") == [0, 1, 4]
    assert listed(viewer, search="wipe") == [0]
    assert listed(viewer, sort="-length") == [3, 0, 2, 1, 4]
    assert listed(viewer, sort="task") == [3, 1, 4, 2, 0]
    assert listed(viewer, sort="operator") == [1, 4, 0, 2, 3]
    assert listed(viewer, sort="score", count=1) == listed(viewer, show="flagged") == [3]
    assert listed(viewer, sort="length", show="split:val") == [4, 1]
    assert listed(viewer, where="'slow' in tags and score > 0.5") == [0]
    assert listed(viewer, where="operator = 'bo' and not dropped") == [0]
    assert listed(viewer, picks='{"length": [3, 6], "operator": "bo"}') == [0, 2]
    assert listed(viewer, show="dropped") == [2]
    assert listed(viewer, show="unreviewed") == [1, 4]
    assert listed(viewer, show="findings") == [4]
    # Moving on from an episode that has just left the list skips none.
    assert listed(viewer, show="kept", near=2, offset=1, count=1) == [3]
    assert listed(viewer, show="kept", near=2, offset=-1, count=1) == [1]
    assert listed(viewer, near=0, offset=-1, count=1) == []
    assert b"Did you mean length" in ask(viewer.url, "/api/episodes?where=lenght>1")[1]


def test_search_finds_words_in_any_instruction(view):
    episodes = [numbered_episode(number, 12, cameras=[]) for number in (0, 1)]
    episodes[1]["language_instruction"] = [f"part {step}" for step in range(11)] + ["zebra"]
    assert listed(view(in_memory(episodes)), search="zebra") == [1]


def test_the_overview_counts_all_episodes_and_those_listed(view):
    viewer = view(numbered((5, 3, 4, 6, 3), cameras=[], splits={"a": [0, 1, 2], "b": [2, 3, 4]}))
    listed(viewer, sort="length")
    summary = get(viewer, "overview", where="length < 5")
    charts = {chart["column"]: chart for chart in summary["charts"]}
    assert (summary["steps"], list(charts)) == (21, ["task", "length", "splits"])
    bars = [charts["task"][key] for key in ("values", "all", "listed")]
    assert bars == [["task 0", "task 1", "task 2"], [2, 2, 1], [0, 2, 1]]
    bins = [charts["length"][key] for key in ("edges", "all", "listed")]
    assert bins == [[3, 4, 5, 6, 7], [2, 1, 1, 1], [2, 1, 0, 0]]
    assert (charts["splits"]["all"], charts["splits"]["listed"]) == ([3, 3], [2, 2])


def test_flags_keep_their_steps_under_an_edit(tmp_path, view_command):
    source = sources.toy(tmp_path, {"train": [[3, 9]]})
    flag = Flag("pause", "It waits.", 2, 1, (4, 7), field="action")
    scores = {1: {"flags": [flag], "subtasks": [(0, 5, "reach")]}}
    store_scores(demoreel.open(source), scores, [DatasetFinding("late", "It lags.", (0, 1))])
    viewer = view_command(source, "--episodes", 1, "--trim", "2:")
    episode = outline(viewer, 1)
    assert [(f["field"], f["steps"]) for f in episode["findings"]] == [("action", [2, 5])]
    assert episode["suggested"] == [[0, 3, "reach"]]
    assert get(viewer, "status")["findings"][0]["episodes"] == "0-1"


def test_curves_are_grouped_by_the_embodiment_with_units(tmp_path, view):
    steps = {STATE: np.zeros((2, 7)), "action": np.ones((2, 7))}
    groups = pose_groups(STATE) + pose_groups("action", "velocity")
    viewer = view(described(tmp_path, [steps], groups))
    found = [
        (
            section["title"],
            len(section["panels"]),
            [c["unit"] for c in first["curves"]],
            first["oneScale"],
        )
        for section in outline(viewer, 0)["sections"]
        for first in section["panels"][:1]
    ]
    assert found == [
        ("position", 3, ["m", "m/s"], False),
        ("rotation", 3, ["rad", "rad/s"], False),
        ("gripper", 1, [None, None], True),
    ]
    state = get(viewer, "episodes/0/values", step=0)[0]
    assert [(g["start"], g["unit"]) for g in state["groups"]] == [(0, "m"), (3, "rad"), (6, None)]


def test_masks_and_the_final_observation_are_shown(view):
    mask = np.zeros((2, 40, 40), np.int32)
    mask[1, :10], mask[1, 30:] = 1, 2
    episode = numbered_episode(0, 2) | {"observation/segmentation": mask}
    final = {"observation/top": paint(0, 2, 0, 40, 40), "observation/state": np.float32([0, 2])}
    viewer = view(in_memory([episode], finals=[final]))
    last, after, _, missing, coloured, _ = frames(viewer.url, 0, 1, 2)
    assert [read_paint(last), read_paint(after)] == [(0, 1, 0), (0, 2, 0)]
    assert "no final observation" in missing
    colours = [{*map(tuple, coloured[rows].reshape(-1, 3))} for rows in np.s_[:10, 10:30, 30:]]
    assert list(map(len, colours)) == [1, 1, 1]
    assert colours[0] != colours[1] == {(0, 0, 0)} != colours[2] != colours[0]
    assert [row["values"] for row in get(viewer, "episodes/0/values", step=2)] == [["0.0", "2.0"]]


def test_the_band_is_that_of_the_tasks_other_episodes(view):
    # Episodes 0, 3, 6 and 9 share a task, and the state's first value is the episode's number.
    viewer = view(numbered([2, 1, 1, 11, 1, 1, 21, 1, 1, 31], cameras=[]))
    about, values = get_packed(viewer, "episodes/0/band")
    number, step, *_ = values.reshape(-1, 3, about["points"])
    assert about["episodes"] == 3
    np.testing.assert_allclose(number[:, 0], [3.6, 6, 8.4])
    np.testing.assert_allclose(step[:, [0, -1]], [[0, 12], [0, 20], [0, 28]])


def test_only_the_rows_asked_for_are_read_and_a_scan_is_remembered(view, monkeypatch):
    opened, episode = [], MemorySource.episode
    monkeypatch.setattr(MemorySource, "episode", lambda s, n: opened.append(n) or episode(s, n))
    dataset = numbered([1] * 300, cameras=[])
    viewer = view(dataset)
    assert listed(viewer, offset=250, count=1) == opened == [250]
    assert listed(viewer, search="task 2", count=2) == [2, 5]
    viewer.close()
    opened.clear()
    assert listed(view(dataset), search="task 2", count=2) == [2, 5]
    assert not opened


def test_damage_shows_where_it_is_and_the_rest_works(tmp_path, view):
    def spoil(episode, record):
        if episode == 0:
            files = record["steps/observation/image"]
            files[1] = files[1][:-60]

    source = sources.toy(tmp_path, {"train": [[3], [2]]}, change=spoil)
    sources.shards(source)[1].unlink()
    viewer = view(source)
    before, broken, after, *wrist = frames(viewer.url, 0, 0, 3)
    assert "step 1: the image cannot be decoded" in broken
    assert [read_paint(frame)[1] for frame in (before, after, *wrist)] == [0, 2, 0, 1, 2]
    assert "00001-of-00002" in outline(viewer, 1)["errors"][0]
    assert "00001-of-00002" in get(viewer, "episodes", offset=1)["rows"][0]["values"]["error"]
    assert mark(viewer, 1, "drop", value=True)["changed"] == 1


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9999", "Origin": "http://localhost:9999"}, 200),
        ({"Host": "[::1]:80"}, 200),
        ({"Host": "viewer.example"}, 403),
        ({"Host": "localhost.example:80"}, 403),
        ({"Origin": "http://viewer.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9999", "Origin": "http://localhost:8888"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_only_its_own_page_is_answered_on_any_local_port(view, headers, status):
    viewer = view(numbered([1]))
    assert ask(viewer.url, "/api/dataset", headers=headers)[0] == status
    assert ask(viewer.url, "/api/marks", "PUT", DROP, headers)[0] == status
    assert viewer.marks_file.exists() == (status == 200)


def test_nothing_is_answered_without_the_token(view):
    viewer, other = view(numbered([1])), view(numbered([1]))
    bare = f"http://127.0.0.1:{viewer.port}"
    for url in (bare, bare + urlsplit(other.url).path, viewer.url[:-2]):
        for path in ("/", "/api/dataset", "/api/episodes/0/frames?start=0&count=1", "/api/marks"):
            assert ask(url, path)[0] == 403
        assert ask(url, "/api/marks", "PUT", DROP)[0] == 403
    assert not viewer.marks_file.exists()
    assert ask(viewer.url, "/api/dataset")[0] == 200


def test_it_serves_only_the_page_and_the_chosen_episodes_on_loopback(view):
    viewer = view(edit.select(numbered(), episodes="1"))
    assert viewer._server.socket.getsockname()[0] == "127.0.0.1"
    assert ask(viewer.url, "/")[0] == ask(viewer.url, "/scripts/main.js")[0] == 200
    for path in ("/../site.py", "/scripts/%2e%2e/%2e%2e/site.py", "/scripts", "/api/episodes/0"):
        assert ask(viewer.url, path)[0] == 404
    for query in ("start=3", "start=-1", "start=x", "start=0&count=999", "start=2&count=2", ""):
        assert ask(viewer.url, f"/api/episodes/1/frames?{query}")[0] == 400


def test_a_port_in_use_is_explained(view):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(DemoreelError, match=r"in use.*port="),
    ):
        view(numbered([1]), port=taken.getsockname()[1])


def test_the_command_previews_a_mirror_and_stops_at_ctrl_c(tmp_path):
    source = write_aloha(tmp_path / "aloha", [2])
    with subprocess.Popen(
        [*DEMOREEL, "view", source, "--port", "0", "--mirror"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background inherits an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            url = process.stdout.readline().strip()
            port = urlsplit(url).port
            assert read_paint(frames(url, 0, 1, 1)[0][:, ::-1]) == (0, 1, 0)
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 0
    assert f"ssh -L {port}:127.0.0.1:{port}" in said
