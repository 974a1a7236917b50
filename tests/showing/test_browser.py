"""The viewer and the gallery in headless Chromium. Any console error fails the test."""

import base64
import io
import json
import re
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from demoreel.model.schema import Schema
from support import sources
from support.browser import chromium
from support.memory import MemorySource, in_memory, numbered, numbered_episode
from support.painted import read_paint

pytestmark = pytest.mark.oracle

MARKUP = '<img src=x onerror="console.error(1)"></script><b>&amp;'
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, view):
    """It depends on `view` so as to close first, as the viewer's end would be an error in it."""
    problems = []
    with browser.new_context(viewport={"width": 1300, "height": 800}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", problems.append)
        page.on("console", lambda said: said.type == "error" and problems.append(said.text))
        local = ("http://127.0.0.1:", "http://localhost:", "blob:", "data:", "file:")
        page.on("request", lambda asked: asked.url.startswith(local) or problems.append(asked.url))
        yield page
        assert not page.locator("#toast.error").count(), page.locator("#toast").text_content()
    assert not problems


def pixels(data_url):
    with Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2]))) as image:
        return np.asarray(image.convert("RGB"))


def shown(page, episode, step):
    """What the cameras show, once the page says that it is at this step."""
    expect(page.locator("#episode-number")).to_have_text(f"Episode {episode}")
    expect(page.locator("#episode.loading")).to_have_count(0)
    expect(page.locator("#cameras")).to_have_attribute("data-step", str(step))
    urls = page.locator(".camera canvas").evaluate_all("all => all.map(c => c.toDataURL())")
    return [read_paint(pixels(url)) for url in urls]


def drag(page, target, start, end):
    box = target.bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + start * box["width"], middle)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], middle, steps=4)
    page.mouse.up()


@contextmanager
def forwarded(port):
    """Another local port that leads to this one, as `ssh -L` makes."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as far, suppress(ConnectionError):
                other = {far: self.request, self.request: far}
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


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
    drawn = pixels(chart.locator("canvas").evaluate("canvas => canvas.toDataURL()")).astype(int)
    rows, columns = np.nonzero(drawn[..., 2] - drawn[..., 0] > 100)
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

    page.wait_for_url("**/#episode=1&step=20")
    page.reload()
    assert shown(page, 1, 20) == [(1, 20, 0), (1, 20, 1)]


def test_the_keys_step_play_and_change_episode(page, view):
    page.goto(view(numbered((30, 3, 4), cameras=["top"])).url)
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


def test_marking_works_through_a_forwarded_port(page, view):
    viewer = view(numbered((3, 30)))
    with forwarded(viewer.port) as port:
        page.goto(viewer.url.replace(f"127.0.0.1:{viewer.port}", f"localhost:{port}"))
        shown(page, 0, 0)
        page.click("#drop")
        expect(page.locator(".row.dropped")).to_have_count(1)
        page.locator(".row").nth(1).click()
        shown(page, 1, 0)
        for key in ["ArrowRight", "i", "Shift+ArrowRight", "o", "Shift+ArrowRight", "i"]:
            page.keyboard.press(key)
        expect(page.locator("#ranges .chip")).to_have_count(2)
        page.click("#show-export")
        with page.expect_download() as download:
            page.click("#download-marks")
        expected = {"version": 1, "drop": [0], "keep": {"1": [[1, 12], [21, 30]]}}
        assert json.loads(download.value.path().read_text()) == expected
        assert json.loads(viewer.marks_file.read_text()) == expected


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
    finding = {"episode": 1, "step": 3, "severity": "warning", "code": "jump", "text": "It jumps."}
    page.goto(view(source, findings=[finding]).url)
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

    page.goto(
        view(
            dataset, findings=[{"episode": 0, "severity": "info", "code": "note", "text": MARKUP}]
        ).url
    )
    for place in ("#instruction", "#dataset-name", ".task", "#attributes dd", "#problems", "h4"):
        expect(page.locator(place, has_text=MARKUP).first).to_be_visible()
    assert not page.locator("b, img[src=x]").count()

    page.goto((render(dataset) / "index.html").as_uri())
    assert page.locator("h1, .instruction").all_text_contents() == [MARKUP, MARKUP]
    assert not page.locator("b, img").count()


def test_the_gallery_plays_searches_and_sorts_from_disk(page, render):
    page.goto((render(numbered((5, 3, 4, 6), size=(240, 320))) / "index.html").as_uri())
    page.select_option("#order", "longest")
    assert page.locator("h2").all_text_contents() == [f"Episode {n}" for n in (3, 0, 2, 1)]
    page.fill("#search", "task 2")
    expect(page.locator("h2:visible")).to_have_text(["Episode 2"])
    video = page.locator("#episode-2 video").nth(1)
    video.evaluate("""video => new Promise((shown, failed) => {
      Object.assign(video, {onseeked: shown, onerror: failed, preload: "auto"});
      video.onloadeddata = () => (video.currentTime = 0.25);
      video.load();
    })""")
    with Image.open(io.BytesIO(video.screenshot())) as image:
        assert read_paint(np.asarray(image.convert("RGB"))) == (2, 2, 1)
