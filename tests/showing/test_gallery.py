"""The page that `render` writes, opened from disk in headless Chromium."""

import io
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from support.memory import in_memory, numbered, numbered_episode
from support.painted import read_paint
from support.viewing import PATIENCE_SECONDS

pytestmark = pytest.mark.oracle


def painted_at(video, seconds):
    seek = "(video, at) => new Promise(done => (video.onseeked = done, video.currentTime = at))"
    video.evaluate(seek, seconds)
    with Image.open(io.BytesIO(video.screenshot())) as image:
        return read_paint(np.asarray(image.convert("RGB")))


def test_the_gallery_plays_searches_and_sorts_from_disk(page, render):
    page.goto((render(numbered((5, 3, 4, 6), size=(240, 320))) / "index.html").as_uri())
    page.select_option("#order", "longest")
    assert page.locator("h2").all_text_contents() == [f"Episode {n}" for n in (3, 0, 2, 1)]
    page.fill("#search", "task 2")
    expect(page.locator("h2:visible")).to_have_text(["Episode 2"])
    video = page.locator("#episode-2 video").nth(1)
    video.evaluate("""video => new Promise((loaded, failed) => {
      Object.assign(video, {onloadeddata: loaded, onerror: failed, preload: "auto"});
      video.load();
    })""")
    # Chromium may not paint a seek that follows loading, and skips another to the same time.
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (seen := [painted_at(video, at) for at in (0.35, 0.25)]) != [(2, 3, 1), (2, 2, 1)]:
        assert time.monotonic() < deadline, seen


def test_the_gallery_works_with_a_click_with_tab_and_after_back(page, render, tmp_path):
    episodes = [numbered_episode(number, 12, (240, 320), ["top"]) for number in (0, 1)]
    episodes[1]["language_instruction"] = [f"part {step}" for step in range(11)] + ["zebra"]
    page.goto((render(in_memory(episodes)) / "index.html").as_uri())
    video = page.locator("video").first
    picture, label = video.bounding_box(), page.locator("figcaption").first.bounding_box()
    assert label["y"] >= picture["y"] + picture["height"]

    page.focus("#play-all")
    page.keyboard.press("Tab")
    expect(video).to_be_focused()
    expect(video).to_have_js_property("controls", True)

    video.hover()
    expect(video).to_have_js_property("paused", False)
    for paused in (False, True):
        video.click(position={"x": 30, "y": 30})
        page.wait_for_timeout(600)  # Chromium waits to see whether it is a double click.
        assert video.evaluate("video => video.paused") == paused

    page.fill("#search", "zebra")
    (tmp_path / "elsewhere.html").write_text("Elsewhere")
    page.goto((tmp_path / "elsewhere.html").as_uri())
    page.go_back()
    expect(page.locator("#search")).to_have_value("zebra")
    expect(page.locator("h2:visible")).to_have_text(["Episode 1"])
