"""Take the tutorial's pictures again. `make screenshots` runs this, and it needs Chromium."""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

from manual.following import Reader
from manual.pages import DOCS, TUTORIAL
from support.browser import chromium
from support.viewing import keys, settle, until, visit


def save(page, name):
    image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    image.quantize(255, Image.Quantize.FASTOCTREE).save(DOCS / "images" / name, optimize=True)


def take_screenshots(folder):
    reader = Reader(folder, sys.executable)
    reader.follow(TUTORIAL, until="## 5.")
    with reader.viewer("demoreel view cubes --save-marks marks.json") as url, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        visit(page, url)
        keys(page, "ArrowDown " * 5, "Shift+ArrowRight " * 6)
        settle(page)
        until(page, "[...document.images].every(image => image.complete)")
        page.wait_for_load_state("networkidle")
        save(page, "viewer.png")

        page.set_viewport_size({"width": 1000, "height": 770})
        page.goto((folder / "scores.html").as_uri())
        page.locator("h2", has_text="worst").evaluate("heading => heading.scrollIntoView()")
        save(page, "score-report.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        take_screenshots(Path(scratch) / "data")
