"""The viewer in headless Chromium: what it shows, and how it is laid out."""

import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.schema import Schema
from demoreel.scoring.result import Flag
from support import sources
from support.embodiments import STATE, described, pose_groups
from support.memory import NOWHERE, MemorySource, in_memory, numbered, numbered_episode
from support.painted import read_paint
from support.viewing import drag, keys, pixels, shown, store_scores, until, visit

pytestmark = pytest.mark.oracle

MARKUP = '<img src=x onerror="console.error(1)"></script><b>&amp;'
CUT = """selector => [...document.querySelectorAll(selector)]
  .filter(e => e.scrollWidth > e.clientWidth + 1 || e.getBoundingClientRect().right > innerWidth)
  .map(e => e.textContent)"""


def drawn(canvas):
    return pixels(canvas.evaluate("canvas => canvas.toDataURL()")).astype(int)


def laid_out(page):
    """Wait for a whole frame, in which the cameras and the 3D panel learn their sizes."""
    page.evaluate("new Promise(go => requestAnimationFrame(() => requestAnimationFrame(go)))")


def test_scrubbing_shows_that_steps_frames_values_and_instruction(page, view):
    episodes = [numbered_episode(0, 3, width=2), numbered_episode(1, 81, width=2)]
    episodes[1]["language_instruction"] = ["reach"] * 50 + ["lift"] * 31
    page.goto(f"{view(in_memory(episodes)).url}#episode=1&step=7")
    assert shown(page, 1, 7) == [(1, 7, 0), (1, 7, 1)]
    expect(page.locator("#instruction")).to_have_text("reach")

    drag(page, page.locator("#timeline"), 0.1, 0.75)
    assert shown(page, 1, 60) == [(1, 60, 0), (1, 60, 1)]
    expect(page.locator("#instruction")).to_have_text("lift")
    # The state is [episode, step], and action k is episode + step / 8 + k.
    assert page.locator(".panel output").all_text_contents() == ["1", "8.5", "60", "9.5", "15"]
    exact = ["lift", "1.0", "60.0", "8.5", "9.5", "15.0"]
    expect(page.locator("#values dd")).to_have_text(exact)

    chart = page.locator(".chart").nth(1)
    drag(page, chart, 0.9, 0.25)
    assert shown(page, 1, 20) == [(1, 20, 0), (1, 20, 1)]
    box, cursor = chart.bounding_box(), chart.locator(".cursor").bounding_box()
    assert (cursor["x"] - box["x"]) / box["width"] == pytest.approx(0.25, abs=0.01)
    expect(page.locator(".axis").nth(1).locator("span")).to_have_text(["80", "0", "12", "2"])
    plot = drawn(chart.locator("canvas"))
    rows, columns = np.nonzero(plot[..., 2] - plot[..., 0] > 100)
    assert np.corrcoef(rows, columns)[0, 1] < -0.99, "the state's line rises"

    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    window = page.locator(".window").first
    expect(window).not_to_be_empty()
    first, last = map(int, re.findall("[0-9]+", window.text_content()))
    assert 0 < first < 20 < last < 80
    page.locator(".camera").nth(1).click()
    expect(page.locator(".camera:visible figcaption")).to_contain_text("wrist")

    page.wait_for_url("**/*&episode=1&step=20")
    page.reload()
    assert shown(page, 1, 20) == [(1, 20, 0), (1, 20, 1)]


def test_the_keys_step_play_and_change_episode(page, view):
    visit(page, view(numbered((30, 3, 4), cameras=["top"])).url)
    page.keyboard.press("ArrowDown")
    shown(page, 0, 0)
    for key, step in [("ArrowRight", 1), ("Shift+ArrowRight", 11), ("ArrowLeft", 10), ("Home", 0)]:
        page.keyboard.press(key)
        assert shown(page, 0, step) == [(0, step, 0)]
    page.keyboard.type("++ ")
    expect(page.locator("#speed")).to_have_value("4")
    assert shown(page, 0, 29) == [(0, 29, 0)]
    expect(page.locator("#play")).to_have_attribute("aria-pressed", "false")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    assert shown(page, 2, 0) == [(2, 0, 0)]
    page.go_back()
    assert shown(page, 1, 0) == [(1, 0, 0)]


def test_a_list_of_100000_holds_one_screenful(page, view):
    class Endless(MemorySource):
        def episode(self, number):
            return super().episode(number % 4)

    small = numbered()
    dataset = replace(small, source=Endless(**vars(small.source)), numbers=range(100_000))
    page.goto(f"{view(dataset).url}#episode=70001")
    assert shown(page, 70001, 0)[0] == (1, 0, 0)
    expect(page.locator(".row[aria-current=true] strong")).to_have_text("70001")
    expect(page.locator(".row[aria-current=true]")).to_be_in_viewport()
    page.locator("#list").evaluate("list => list.scrollTo(0, list.scrollHeight)")
    expect(page.locator(".row strong").last).to_have_text("99999")
    expect(page.locator(".row").last).to_be_in_viewport()
    assert page.locator(".row").count() < 50
    page.fill("#search", "5,41-42")
    expect(page.locator(".row strong")).to_have_text(["5", "41", "42"])


def test_damage_and_findings_show_beside_their_episodes(page, view, tmp_path):
    def spoil(episode, record):
        record["steps/observation/image"][1] = b"not a picture"

    source = sources.toy(tmp_path, {"train": [[2], [4]]}, change=spoil)
    sources.shards(source)[0].unlink()
    finding = {
        "episode": 1,
        "step": 3,
        "severity": "warning",
        "code": "sudden-jump",
        "text": "It jumps.",
    }
    page.goto(f"{view(source, findings=[finding]).url}#episode=0")
    expect(page.locator("#problems")).to_contain_text("00000-of-00002")
    page.locator(".row", has=page.locator(".chip.warning")).click()
    expect(page.locator("#problems")).to_contain_text("It jumps.")
    page.click("#problems button")
    assert shown(page, 1, 3) == [(1, 3, 0), (1, 3, 1)]
    page.fill("#step", "1")
    page.keyboard.press("Enter")
    assert shown(page, 1, 1)[1] == (1, 1, 1)
    expect(page.locator(".camera .error:visible")).to_contain_text("step 1")


def test_a_datasets_text_stays_text_in_the_viewer_and_the_gallery(page, view, render):
    episode = numbered_episode(0, 3, cameras=[MARKUP]) | {"language_instruction": [MARKUP] * 3}
    dataset = in_memory([episode], name=MARKUP, attrs=[{MARKUP: MARKUP}], splits={MARKUP: [0]})
    named = replace(dataset.schema["action"], dimension_names=(MARKUP, "b", "c"))
    schema = Schema({**dataset.schema, "action": named}.values(), dataset.schema.vectors)
    dataset = replace(dataset, schema=schema)

    finding = {"episode": 0, "severity": "info", "code": "note", "text": MARKUP}
    visit(page, view(dataset, findings=[finding]).url)
    expect(page.locator(".bar .name").first).to_have_text(MARKUP)
    keys(page, "ArrowDown t", [MARKUP], "s", [MARKUP])
    expect(page.locator(".tag, .subtask")).to_contain_text([MARKUP, MARKUP])
    for place in (
        "#instruction",
        "#dataset-name",
        ".row .task",
        "#attributes dd",
        "#problems",
        "h4",
    ):
        expect(page.locator(place, has_text=MARKUP).first).to_be_visible()
    assert not page.locator("b, img[src=x]").count()

    page.goto((render(dataset) / "index.html").as_uri())
    assert page.locator("h1, .instruction").all_text_contents() == [MARKUP, MARKUP]
    assert not page.locator("b, img").count()


def test_the_overview_comes_first_and_its_charts_filter_the_list(page, view):
    visit(page, view(numbered((5, 3, 4, 6, 3), cameras=["top"])).url)
    expect(page.locator(".figure strong")).to_have_text(["5", "21", "2.1 s", "3", "0", "0"])
    drag(page, page.locator("[data-column=length] .histogram"), 0.3, 0.6)
    expect(page.locator(".row strong")).to_have_text(["0", "2"])
    page.locator(".bar", has_text="task 2").press("Enter")
    expect(page.locator(".card strong")).to_have_text(["2"])

    page.hover(".card")
    steps = set()
    while len(steps) < 3:
        picture = until(page, "document.querySelector('.card canvas')?.toDataURL()")
        steps.add(read_paint(pixels(picture))[:2])
    assert steps <= {(2, step) for step in range(4)}

    page.locator("#picks .remove").first.click()
    expect(page.locator("#picks .chip")).to_have_count(1)
    page.locator("#picks .remove").click()
    page.click("#as-table")
    page.locator("th button", has_text="length").click()
    expect(page.locator("td strong")).to_have_text(["1", "4", "2", "0", "3"])


def test_a_flag_leads_to_its_steps_and_a_duplicate_is_compared(page, view, tmp_path_factory):
    dataset = numbered((41, 9, 9, 30), cameras=["top"], path=tmp_path_factory.mktemp("data"))
    flags = [
        Flag("pause", "It waits.", 2, 1, (20, 31)),
        Flag("copy", "Again.", 1, 0, (0, 41), other=3),
    ]
    store_scores(dataset, {0: {"flags": flags, "duplicates": [3]}})
    visit(page, f"{view(dataset).url}#episode=0")
    keys(page, "j")
    assert shown(page, 0, 20) == [(0, 20, 0)]
    chart = page.locator(".chart canvas").first
    top_row = "c => [...c.getContext('2d').getImageData(0, 0, c.width, 1).data]"
    until(page, f"({top_row})(document.querySelector('.chart canvas')).some(Boolean)")
    shaded = np.array(chart.evaluate(top_row)[3::4]) > 0
    np.testing.assert_allclose(
        np.flatnonzero(shaded)[[0, -1]] / len(shaded), [0.49, 0.76], atol=0.01
    )

    page.keyboard.press("k")
    expect(page.locator("#prompt-text")).to_have_value("3")
    keys(page, "Enter ArrowRight")
    assert shown(page, 0, 21) == [(0, 21, 0), (3, 21, 0)]
    # The state's first value is the episode's number, so the axis now spans both.
    expect(page.locator(".axis").first.locator("div").first).to_have_text("30")
    keys(page, "End")
    assert shown(page, 0, 40) == [(0, 40, 0), (3, 29, 0)]
    keys(page, "Escape b")
    expect(page.locator(".camera")).to_have_count(1)
    expect(page.locator("#legend")).to_contain_text("90% of 1 other")


def test_the_3d_panel_follows_the_step_and_turns(page, view, tmp_path):
    state = np.outer(range(5), [0.1, 0.2, -0.05, 0, 0, 0, 0])
    groups = pose_groups(STATE) + pose_groups("action", "increment")
    dataset = described(tmp_path, [{STATE: state, "action": np.full((5, 7), 0.01)}], groups)
    visit(page, f"{view(dataset).url}#episode=0&step=3")
    expect(page.locator("#scene output")).to_have_text(
        ["0.300 0.600 -0.150 m", "0.310 0.610 -0.140 m"]
    )
    laid_out(page)
    pictures = [drawn(page.locator("#scene canvas"))]
    for key in ("ArrowLeft", "+"):
        page.press("#scene", key)
        pictures.append(drawn(page.locator("#scene canvas")))
        assert not np.array_equal(*pictures[-2:])
    expect(page.locator("#step")).to_have_value("3")


def test_every_control_can_be_reached_and_left_by_keyboard(page, view):
    small = numbered([40] * 60, cameras=[])
    visit(
        page, f"{view(in_memory([numbered_episode(0, 40), *small.source.episodes])).url}#episode=0"
    )
    expect(page.locator(".row")).not_to_have_count(0)
    page.focus("#direction")
    keys(page, "Tab")
    expect(page.locator("#show-export")).to_be_focused()

    keys(page, "Escape 2 w")
    expect(page.locator(".camera:visible figcaption")).to_have_text(["wrist"])
    expect(page.locator(".window")).to_have_text("steps 0\N{EN DASH}19")
    keys(page, "Escape Escape")
    expect(page.locator(".camera:visible")).to_have_count(2)
    expect(page.locator(".window")).to_be_empty()

    page.focus("#speed")
    keys(page, "ArrowDown ArrowDown")
    expect(page.locator("#speed")).to_have_value("4")
    keys(page, "Space")
    assert shown(page, 0, 39)[0] == (0, 39, 0)


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_names_values_and_axes_are_whole_and_legible(page, view, scheme):
    names = ("motor_of_the_left_shoulder_pitch_joint", "motorwithoutanyseparatorinitslongname")
    state = np.stack([1000 + np.arange(40) * 1e-7, np.full(40, -9.912345678901234e-05)], axis=1)
    dataset = in_memory([{STATE: state, "action": state, "time_of_the_step": state[:, 1]}])
    named = [replace(dataset.schema[name], dimension_names=names) for name in (STATE, "action")]
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 1280, "height": 800})
    visit(page, f"{view(replace(dataset, schema=dataset.schema.with_fields(named))).url}#episode=0")
    keys(page, "w w")
    ends = page.locator(".axis").first.locator("span")
    expect(ends).to_have_text(["1000.000001", "1000"])
    expect(page.locator("#values dt").first).to_have_text(names[0])
    assert not page.evaluate(CUT, "#values :is(dt, dd, dl), .axis div, .panel :is(header, h4)")
    assert {box.bounding_box()["height"] for box in page.locator("#values dd").all()} == {17}

    def luminance(css):
        channels = np.array(re.findall("[0-9]+", css), int) / 255
        linear = np.where(
            channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4
        )
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    # One evaluation finds the label and reads it, since each painting replaces it.
    text, size, behind = ends.evaluate_all("""([e]) => [getComputedStyle(e).color,
      getComputedStyle(e).fontSize, getComputedStyle(e.closest(".panel")).backgroundColor]""")
    dark, light = sorted(map(luminance, (text, behind)))
    assert (light / dark > 4.5, size) == (True, "11px")


def test_the_layout_and_the_step_hold_still(page, view):
    episode = numbered_episode(0, 41) | {"language_instruction": ["go"] * 20 + ["on " * 90] * 21}
    visit(page, f"{view(in_memory([episode])).url}#episode=0")
    laid_out(page)
    before = [page.locator(part).first.bounding_box() for part in ("#content", ".camera")]
    keys(page, "g", ["30"])
    shown(page, 0, 30)
    laid_out(page)
    assert [page.locator(part).first.bounding_box() for part in ("#content", ".camera")] == before

    keys(page, "w")
    expect(page.locator(".window")).not_to_be_empty()
    page.locator(".chart").first.dblclick(position={"x": 10, "y": 10})
    expect(page.locator(".window")).to_be_empty()
    assert shown(page, 0, 30)[0] == (0, 30, 0)

    page.click("#step")
    keys(page, ["7"])
    assert shown(page, 0, 7)[0] == (0, 7, 0)


def test_a_link_names_its_dataset_and_keeps_the_query(page, view):
    visit(page, f"{view(numbered()).url}#episode=3&step=99")
    expect(page.locator("#toast")).to_contain_text("Episode 3 has no step 99")
    page.select_option("#sort", "length")
    keys(page, "/", ["task 0"], "g", ["77"])
    expect(page.locator("#toast")).to_contain_text("Episode 0 has no step 77")
    page.reload()
    expect(page.locator(".row strong")).to_have_text(["0", "3"])
    assert [page.input_value(box) for box in ("#search", "#sort")] == ["task 0", "length"]

    other = view(numbered(name="other", path=NOWHERE / "other"))
    visit(page, f"{other.url}#{page.url.partition('#')[2]}")
    expect(page.locator("#toast")).to_contain_text("That link is for memory-")
    expect(page.locator("#episode")).to_be_hidden()


def test_an_episode_that_failed_once_is_tried_again(page, view, monkeypatch):
    def unreadable(source, number):
        raise DamagedDataError("the disk is away", Place(NOWHERE, number))

    viewer = view(numbered([3]))
    with monkeypatch.context() as patch:
        patch.setattr(MemorySource, "episode", unreadable)
        visit(page, f"{viewer.url}#episode=0")
        expect(page.locator("#problems")).to_contain_text("the disk is away")
        expect(page.locator(".row .task")).to_have_text("Cannot be read")
    page.click(".row")
    assert shown(page, 0, 0)[0] == (0, 0, 0)
    expect(page.locator(".row .task")).to_have_text("task 0")


def test_findings_name_their_field_and_the_datasets_own_are_in_the_overview(page, view):
    frozen = {"severity": "warning", "code": "frozen-camera", "field": "observation/wrist"}
    findings = [frozen | {"text": "In all."}, frozen | {"text": "In one.", "episode": 0}]
    visit(page, view(numbered(), findings=findings).url)
    expect(page.locator("#dataset-findings li")).to_contain_text(["observation/wristIn all."])
    keys(page, "ArrowDown")
    expect(page.locator("#problems li")).to_contain_text(["observation/wristIn one."])
