"""What the viewer answers, asked as its page asks."""

import http.client
import io
import json
import signal
import socket
import struct
import subprocess
import time
from contextlib import closing
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import demoreel
from demoreel import DemoreelError, UsageError, edit
from demoreel.cli.main import commands
from support import sources
from support.commands import DEMOREEL
from support.hdf5_files import write_aloha
from support.memory import MemorySource, in_memory, numbered
from support.outputs import digests
from support.painted import read_paint


def ask(url, path, method="GET", body=None, headers=None):
    address = urlsplit(url)
    with closing(http.client.HTTPConnection("127.0.0.1", address.port, timeout=60)) as connection:
        connection.request(method, address.path.rstrip("/") + path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()


def get(viewer, path, **parameters):
    status, body = ask(viewer.url, f"/api/{path}?{urlencode(parameters)}")
    assert status == 200, body
    return json.loads(body)


def mark(viewer, episode, kind, content):
    return ask(viewer.url, f"/api/episodes/{episode}/{kind}", "PUT", json.dumps(content))[0]


def frames(url, episode, start, count):
    """Camera by camera: pixels, or the text of an error."""
    body = io.BytesIO(ask(url, f"/api/episodes/{episode}/frames?start={start}&count={count}")[1])
    found = []
    while header := body.read(5):
        size, is_image = struct.unpack("<I?", header)
        content = body.read(size)
        found.append(np.asarray(Image.open(io.BytesIO(content))) if is_image else content.decode())
    return found


def listed(viewer, **query):
    while (page := get(viewer, "episodes", **query))["unread"]:
        time.sleep(0.01)
    return [row["number"] for row in page["rows"]]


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


def test_the_list_searches_sorts_and_filters(view):
    findings = [{"episode": 4, "severity": "warning", "code": "note", "text": "odd"}]
    viewer = view(numbered((5, 3, 4, 6, 2), splits={"val": [1, 4]}), findings=findings)
    mark(viewer, 2, "drop", True)
    assert listed(viewer, search="1 TASK") == [1, 4]
    assert listed(viewer, search="0-1, 4") == [0, 1, 4]
    assert listed(viewer, search="nothing") == []
    assert listed(viewer, order="longest") == [3, 0, 2, 1, 4]
    assert listed(viewer, order="instruction") == [0, 3, 1, 4, 2]
    assert listed(viewer, order="shortest", show="split:val") == [4, 1]
    assert listed(viewer, show="dropped") == [2]
    assert listed(viewer, show="findings") == [4]
    # Moving on from an episode that has just left the list skips none.
    assert listed(viewer, show="kept", near=2, offset=1, count=1) == [3]
    assert listed(viewer, show="kept", near=2, offset=-1, count=1) == [1]
    assert listed(viewer, near=0, offset=-1, count=1) == []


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


def test_marks_survive_a_restart_and_edit_applies_them(tmp_path, view):
    source = sources.toy(tmp_path, {"train": [[5, 3, 6]]})
    before = digests(source)
    first = view(source)
    assert mark(first, 0, "drop", True) == mark(first, 1, "drop", True) == 200
    assert mark(first, 0, "drop", False) == mark(first, 2, "keep", [[0, 2], [4, 6]]) == 200
    first.close()

    second = view(source)
    assert get(second, "episodes/1")["dropped"]
    assert get(second, "episodes/2")["keep"] == [[0, 2], [4, 6]]
    assert get(second, "marks") == {"version": 1, "drop": [1], "keep": {"2": [[0, 2], [4, 6]]}}
    arguments = [
        source,
        tmp_path / "out",
        "--marks",
        second.marks_file,
        "--workers",
        1,
        "--fps",
        10,
    ]
    result = CliRunner().invoke(commands, ["edit", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    kept = [episode["observation/state"][:].tolist() for episode in demoreel.open(tmp_path / "out")]
    assert kept == [[[0, step] for step in range(5)], [[2, 0], [2, 1]], [[2, 4], [2, 5]]]
    assert digests(source) == before
    assert get(view(sources.toy(tmp_path / "other")), "marks")["drop"] == []


def test_marks_made_on_an_edited_view_are_in_the_sources_numbers(view):
    dataset = numbered([4, 30], cameras=[])
    mark(view(dataset), 1, "keep", [[0, 3], [8, 13]])
    # This view's steps are the source's 10, 12, 14 and so on.
    viewer = view(edit.resample(edit.trim(edit.select(dataset, episodes="1"), 10), 5, delta="none"))
    assert get(viewer, "episodes/1")["keep"] == [[0, 2]]
    mark(viewer, 1, "keep", [[0, 2], [4, 7]])
    assert get(viewer, "marks")["keep"] == {"1": [[0, 3], [8, 13], [18, 23]]}

    doubled = view(edit.apply_marks(dataset, viewer.marks_file))
    mark(doubled, 3, "drop", True)
    assert get(doubled, "marks")["drop"] == [1]


def test_two_viewers_of_one_file_keep_each_others_marks(view):
    first, second = view(numbered()), view(numbered())
    mark(first, 0, "drop", True)
    mark(second, 3, "drop", True)
    assert get(first, "marks")["drop"] == [0, 3]


def test_marks_that_make_no_sense_or_cannot_be_saved_are_refused(tmp_path, view):
    viewer = view(numbered([5]))
    for ranges in ([[3, 2]], [[0, 6]], [[-1, 2]], [[0.5, 2]], "all", [[0, 1]] * 20_000):
        assert mark(viewer, 0, "keep", ranges) == 400
    assert (mark(viewer, 0, "drop", "yes"), mark(viewer, 9, "drop", True)) == (400, 404)
    assert not viewer.marks_file.exists()

    (tmp_path / "file").touch()
    stuck = view(numbered([5]), save_marks=tmp_path / "file/marks.json")
    assert mark(stuck, 0, "drop", True) == 400
    assert not get(stuck, "episodes/0")["dropped"]


def test_a_file_that_is_not_marks_or_is_in_the_source_is_never_written(tmp_path, view):
    source = sources.toy(tmp_path)
    with pytest.raises(UsageError, match="never modified"):
        view(source, save_marks=source / "marks.json")
    (tmp_path / "other.json").write_text('{"precious": 1}')
    with pytest.raises(UsageError, match=r"other\.json"):
        view(source, save_marks=tmp_path / "other.json")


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
    assert "00001-of-00002" in get(viewer, "episodes/1")["errors"][0]
    assert "00001-of-00002" in get(viewer, "episodes", offset=1)["rows"][0]["error"]
    assert mark(viewer, 1, "drop", True) == 200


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
        ({"X-Dataset": "shown-before-a-restart"}, 409),
    ],
)
def test_only_its_own_page_is_answered_on_any_local_port(view, headers, status):
    viewer = view(numbered([1]))
    assert ask(viewer.url, "/api/dataset", headers=headers)[0] == status
    assert ask(viewer.url, "/api/episodes/0/drop", "PUT", "true", headers)[0] == status
    assert viewer.marks_file.exists() == (status == 200)


def test_nothing_is_answered_without_the_token(view):
    viewer, other = view(numbered([1])), view(numbered([1]))
    bare = f"http://127.0.0.1:{viewer.port}"
    for url in (bare, bare + urlsplit(other.url).path, viewer.url[:-2]):
        for path in ("/", "/api/dataset", "/api/episodes/0/frames?start=0&count=1", "/api/marks"):
            assert ask(url, path)[0] == 403
        assert ask(url, "/api/episodes/0/drop", "PUT", "true")[0] == 403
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
