"""Reviewing and labelling in real browsers. What is exported must be what was marked."""

import json
import time
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

import demoreel
from support import sources
from support.firefox import firefox, firefox_program
from support.memory import in_memory, numbered, numbered_episode
from support.viewing import (
    drag,
    forwarded,
    get,
    keys,
    mark,
    pieces,
    put,
    run_exported,
    settle,
    shown,
    store_scores,
    text_of,
    until,
    visit,
)

pytestmark = pytest.mark.oracle

TEN_ON = "Shift+ArrowRight"


@pytest.fixture(scope="module")
def firefox_page(tmp_path_factory):
    if not firefox_program():
        pytest.skip("Firefox is not installed, and DEMOREEL_FIREFOX does not name it")
    with firefox(tmp_path_factory.mktemp("firefox") / "profile") as page:
        yield page


def hold_frames(page):
    """Hold back every request for frames but step 0's. Gives the list that they gather in."""
    held = []
    page.route(
        "**/frames?*", lambda r: r.continue_() if "start=0&" in r.request.url else held.append(r)
    )
    return held


def release(page, held, pattern="**/frames?*"):
    page.route(pattern, lambda route: route.continue_())
    for route in held:
        route.continue_()


@contextmanager
def saves_held(page):
    """Hold back the saving of marks, and with it any key that waits for that."""
    held = []
    page.route("**/api/marks", lambda route: held.append(route))
    yield
    release(page, held, "**/api/marks")


@pytest.mark.parametrize("delay", [0, 0.3])
@pytest.mark.parametrize("browser_page", ["page", "firefox_page"])
def test_a_review_by_keyboard_alone_exports_what_was_marked(
    request, browser_page, delay, tmp_path, view
):
    page = request.getfixturevalue(browser_page)
    source = sources.toy(tmp_path, {"train": [[4, 4, 12, 30, 25, 5, 7, 6]]})
    store_scores(demoreel.open(source), {4: {"subtasks": [(0, 8, "approach"), (8, 25, "carry")]}})
    proposed = {"0": {"drop": "it is idle"}, "1": {"drop": "it jerks"}, "2": {"keep": "idle ends"}}
    file = tmp_path / "marks.json"
    file.write_text(
        json.dumps({"version": 2, "drop": [0, 1], "keep": {"2": [[2, 9]]}, "proposed": proposed})
    )
    with forwarded(view(source, save_marks=file), delay) as url:
        visit(page, url)
        # No key waits for the one before it.
        keys(page, "ArrowDown a r a")
        keys(page, "y t", ["slow, odd"], "t", ["-odd"], "c", ["did it drop?"], "e", ["add a dab"])
        keys(page, f"{TEN_ON} s", ["reach"], f"{TEN_ON} s", ["grip"], "End s", ["spare"], "Delete")
        keys(page, "g", ["12"], "] ArrowRight l", ["grasp"])
        keys(page, f"ArrowDown n Shift+S {TEN_ON} i {TEN_ON} o")
        keys(page, "ArrowDown d ArrowDown d z")
        keys(page, "f", ["length < 8 and not dropped"], "Shift+M t", ["short"], "y Escape")
        keys(page, "Shift+E")
        until(page, "document.getElementById('export').open")
        assert shown(page, 1, 0) == [(1, 0, 0), (1, 0, 1)]
        assert text_of(page, "#reviewed-count") == "8 of 8 reviewed"
        out = run_exported(text_of(page, "#marks-command"), tmp_path / "out")
        until(page, "!document.getElementById('in-place').hidden")
        page.goto("about:blank")

    assert pieces(out) == [(1, 0, 4), (2, 2, 9), (3, 0, 30), (4, 10, 21), (6, 0, 7), (7, 0, 6)]
    short = (True, ("short",), None, [])
    assert [
        (
            labels.success,
            labels.tags,
            labels.note,
            [(s.start, s.stop, s.text) for s in labels.subtasks],
        )
        for labels in (episode.labels for episode in out)
    ] == [
        short,
        (None, (), None, []),
        (True, ("slow",), "did it drop?", [(0, 13, "reach"), (13, 21, "grasp")]),
        (False, (), None, [(0, 11, "carry")]),
        short,
        short,
    ]
    tasks = [episode["language_instruction"][0] for episode in out]
    assert tasks == ["task 1", "task 2", "add a dab", "task 1", "task 0", "task 1"]


def test_down_and_then_d_drops_the_next_episode_on_a_slow_link(page, view):
    viewer = view(numbered([3] * 5))
    with forwarded(viewer, 0.3) as url:
        visit(page, f"{url}#episode=0")
        with saves_held(page):
            keys(page, "ArrowDown d ArrowDown ArrowDown d d d ArrowDown ArrowDown d")
        settle(page)
        expect(page.locator("#toast")).to_have_text(
            "This is the end of the list. Later keys and clicks were ignored."
        )
    assert get(viewer, "marks")["drop"] == [1, 3]


@pytest.mark.parametrize(
    ("presses", "expected"),
    [
        ("i20 i10 o40", [[10, 41]]),
        ("i20 o30 i10", [[10, 31]]),
        ("i20 o30 i10 i5 o15", [[5, 16], [20, 31]]),
        ("o9 i30 o35 o40", [[0, 10], [30, 41]]),
    ],
)
def test_a_second_in_point_moves_the_first(page, view, presses, expected):
    viewer = view(numbered([50], cameras=[]))
    visit(page, f"{viewer.url}#episode=0")
    for press in presses.split():
        keys(page, "g", [press[1:]], press[0])
    settle(page)
    assert get(viewer, "marks")["keep"] == {"0": expected}


def test_two_tabs_add_to_each_others_ranges_and_a_double_click_removes_one(page, view):
    viewer, other = view(numbered([50], cameras=[])), page.context.new_page()
    for tab in (page, other):
        visit(tab, f"{viewer.url}#episode=0")
    for tab, first, last in [(page, "10", "15"), (other, "20", "25"), (page, "30", "35")]:
        keys(tab, "g", [first], "i g", [last], "o")
        settle(tab)
    expect(other.locator("#ranges .chip")).to_have_count(3)

    box = page.locator("#ranges .remove").last.bounding_box()
    page.mouse.move(box["x"] + 4, box["y"] + 8)
    for clicks in (1, 2):
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        settle(page)
    assert get(viewer, "marks")["keep"] == {"0": [[10, 16], [20, 26]]}


def test_a_step_that_was_left_before_its_frames_came_is_never_shown(page, view):
    held = hold_frames(page)
    visit(page, f"{view(numbered([50])).url}#episode=0")
    shown(page, 0, 0)
    page.evaluate("""async () => {
      const { watch } = await import("./scripts/state.js");
      window.steps = [];
      watch(["step"], ({ step }) => steps.push(step));
    }""")
    keys(page, f"{TEN_ON} Home ArrowRight")
    settle(page)
    release(page, held)
    assert shown(page, 0, 1)[0] == (0, 1, 0)
    assert page.evaluate("steps") == [1]


def test_a_double_click_on_a_plot_keeps_the_step_that_is_on_its_way(page, view):
    held = hold_frames(page)
    visit(page, f"{view(numbered([50])).url}#episode=0")
    keys(page, f"w {TEN_ON}")
    settle(page)
    page.locator(".chart").first.dblclick(position={"x": 10, "y": 10})
    expect(page.locator(".window")).to_be_empty()
    release(page, held)
    assert shown(page, 0, 10)[0] == (0, 10, 0)


def test_the_instruction_to_correct_is_that_of_the_step_on_its_way(page, view):
    episode = numbered_episode(0, 50) | {"language_instruction": ["reach"] * 5 + ["lift"] * 45}
    held = hold_frames(page)
    visit(page, f"{view(in_memory([episode])).url}#episode=0")
    keys(page, f"{TEN_ON} e")
    expect(page.locator("#prompt-text")).to_have_value("lift")
    release(page, held)


@pytest.mark.parametrize("place", ["#timeline", ".chart"])
def test_a_click_does_not_move_a_mark_that_waits_for_its_frames(page, view, place):
    viewer, held = view(numbered([50])), hold_frames(page)
    visit(page, f"{viewer.url}#episode=0")
    keys(page, f"{TEN_ON} i")
    drag(page, page.locator(place).first, 0.5, 0.61)
    keys(page, "o")
    release(page, held)
    settle(page)
    assert get(viewer, "marks")["keep"] == {"0": [[10, 31]]}


def test_every_step_that_is_typed_ahead_counts_without_cameras(page, view):
    viewer = view(numbered([5] * 9, cameras=[]))
    visit(page, f"{viewer.url}#episode=0")
    # Each key in between lets the first step get a little further before the second is taken.
    for between in range(8):
        with saves_held(page):
            keys(page, "y z ArrowDown ArrowRight", "+ " * between, "ArrowRight i")
        settle(page)
    assert get(viewer, "marks")["keep"] == {f"{number}": [[2, 5]] for number in range(1, 9)}


def test_a_click_on_a_row_outlasts_a_change_to_another(page, view):
    viewer = view(numbered([3] * 3, cameras=[]))
    visit(page, f"{viewer.url}#episode=0")
    expect(page.locator(".row .task")).to_have_text(["task 0", "task 1", "task 2"])
    with saves_held(page):
        keys(page, "d")
        page.locator(".row").last.hover()
        page.mouse.down()
    expect(page.locator(".row.dropped")).to_have_count(1)
    page.mouse.up()
    keys(page, "d")
    settle(page)
    assert get(viewer, "marks")["drop"] == [0, 2]


@pytest.mark.parametrize("target", [".card", "button:text('Score the episodes')"])
def test_a_click_in_the_overview_outlasts_another_tabs_mark(page, view, target):
    viewer = view(numbered((5, 3)))
    visit(page, viewer.url)
    # Nothing moves under the pointer once every episode has been read.
    expect(page.locator(".figure strong")).to_have_text(["2", "8", "0.8 s", "2", "0", "0"])
    expect(page.locator(".card .task")).to_have_text(["task 0", "task 1"])
    page.locator(target).first.hover()
    if target == ".card":
        expect(page.locator(".card canvas")).to_be_visible()  # The preview plays under the pointer.
    page.mouse.down()
    mark(viewer, 1, "drop", value=True)
    expect(page.locator(".row.dropped")).to_be_visible()
    page.wait_for_timeout(300)
    page.mouse.up()
    # The episode takes the overview's place, and scoring that has begun is not offered.
    expect(page.locator(target).first).to_be_hidden()


def test_the_counter_the_address_and_marks_wait_for_the_frames(page, view):
    viewer, held = view(numbered([50])), hold_frames(page)
    visit(page, f"{viewer.url}#episode=0")
    keys(page, f"{TEN_ON} i")
    page.wait_for_timeout(500)
    assert shown(page, 0, 0)[0] == (0, 0, 0)
    assert (page.input_value("#step"), page.url.endswith("step=0")) == ("0", True)
    assert not viewer.marks_file.exists()

    # The steps from 1 and those at the end are asked for together, and arrive in either order.
    page.route("**/frames?start=1&*", lambda route: route.continue_())
    for route in [route for route in held if "start=1&" in route.request.url]:
        held.remove(route)
        route.continue_()
    assert shown(page, 0, 10)[0] == (0, 10, 0)
    settle(page)
    keys(page, "End o")
    page.route("**/frames?*", lambda route: route.abort())
    for route in held:
        route.abort()
    expect(page.locator("#toast")).to_contain_text("does not answer")
    settle(page)
    assert page.input_value("#step") == "10"
    assert get(viewer, "marks")["keep"] == {"0": [[10, 50]]}

    viewer.close()
    keys(page, "d")
    expect(page.locator("#toast")).to_contain_text("Episode 0 was not marked")
    expect(page.locator("#offline")).to_be_visible()
    expect(page.locator("#drop")).to_have_attribute("aria-pressed", "false")


def test_subtask_ends_are_dragged_and_earlier_texts_are_offered(page, view):
    viewer = view(numbered([40, 40], cameras=["top"]))
    visit(page, f"{viewer.url}#episode=0")
    keys(page, f"{TEN_ON} s", ["reach the cup"], "End s", ["lift it"])
    expect(page.locator(".subtask")).to_have_count(2)
    settle(page)
    drag(page, page.locator("#subtasks"), 11 / 40 - 0.004, 0.5)
    assert shown(page, 0, 19) == [(0, 19, 0)]

    keys(page, "ArrowDown End s")
    page.keyboard.type("cup")
    expect(page.locator("#prompt-offers li")).to_have_text(["reach the cup"])
    keys(page, "ArrowDown Enter Shift+E")
    with page.expect_download() as download:
        page.click("#download-marks")
    assert json.loads(download.value.path().read_text())["labels"] == {
        "0": {"subtasks": [[0, 20, "reach the cup"], [20, 40, "lift it"]]},
        "1": {"subtasks": [[0, 40, "reach the cup"]]},
    }


def two_subtasks(page, view):
    viewer = view(numbered([40], cameras=["top"]))
    visit(page, f"{viewer.url}#episode=0")
    keys(page, f"{TEN_ON} s", ["reach"], "g", ["29"], "s", ["lift"])
    settle(page)
    return viewer


def test_a_drag_of_a_subtasks_end_outlasts_the_saving_of_another_mark(page, view):
    viewer, lane = two_subtasks(page, view), page.locator("#subtasks").bounding_box()
    with saves_held(page):
        keys(page, "y")
        page.locator(".grip.stop").last.hover()
        page.mouse.down()
        page.mouse.move(lane["x"] + 0.8 * lane["width"], lane["y"])
    settle(page)
    page.mouse.move(lane["x"] + 0.9 * lane["width"], lane["y"])
    page.mouse.up()
    settle(page)
    assert get(viewer, "episodes/0/marks")["subtasks"] == [[0, 11, "reach"], [11, 36, "lift"]]


def test_subtask_ends_are_dragged_before_the_last_drag_is_saved(page, view):
    viewer = two_subtasks(page, view)
    with saves_held(page):
        for start, end in [(11, 20), (30, 24), (24, 36)]:
            drag(page, page.locator("#subtasks"), start / 40 - 0.004, end / 40)
    settle(page)
    assert get(viewer, "episodes/0/marks")["subtasks"] == [[0, 20, "reach"], [20, 36, "lift"]]


def with_episode_7_idle():
    random, progress = np.random.default_rng(0), np.linspace(0, 1, 60)[:, None]
    reach = progress**2 * (3 - 2 * progress)
    paths = [
        reach * random.uniform(0.9, 1.1, 3) + random.normal(0, 1e-4, (60, 3)) for _ in range(12)
    ]
    paths[7] = np.zeros((60, 3))
    return in_memory([{"observation/state": path, "action": path} for path in paths])


def test_flags_show_when_the_reply_to_a_mark_is_the_first_to_bring_them(page, view):
    viewer, polls = view(with_episode_7_idle()), []
    visit(page, f"{viewer.url}#episode=7")
    page.route("**/api/status*", lambda route: polls.append(route))
    while not polls:
        page.evaluate("0")
    put(viewer, "scores")
    while not get(viewer, "status")["scored"]:
        time.sleep(0.01)
    expect(page.locator("#problems li")).to_have_count(0)
    keys(page, "y")
    expect(page.locator("#problems li")).not_to_have_count(0)
    polls[0].abort()


def test_scores_and_proposals_are_made_from_the_overview(page, view):
    viewer = view(with_episode_7_idle())
    visit(page, viewer.url)
    page.get_by_role("button", name="Score the episodes").press("Enter")
    page.get_by_role("button", name="Propose marks").press("Enter")
    keys(page, "ArrowDown")
    expect(page.locator("#episode-number")).to_have_text("Episode 7")
    expect(page.locator("#proposal")).to_contain_text("Drop it")
    keys(page, "a")
    settle(page)
    saved = get(viewer, "marks")
    assert (saved["drop"], saved["reviewed"]) == ([7], [7])


def test_agreeing_with_what_is_there_does_not_reverse_it(page, view, tmp_path):
    file = tmp_path / "marks.json"
    file.write_text('{"version": 2, "drop": [0], "proposed": {"0": {"drop": "it is idle"}}}')
    dataset = demoreel.edit.set_labels(numbered([3]), {0: {"success": True}})
    viewer = view(dataset, save_marks=file)
    visit(page, f"{viewer.url}#episode=0")
    keys(page, "d y")
    settle(page)
    marks = get(viewer, "episodes/0/marks")
    assert (marks["dropped"], marks["proposed"], marks["success"]) == (True, {}, True)
