"""lerobot trains as the tutorial says, and the manual's site works in a browser."""

import re
import shlex
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from manual.following import SHOWN_FOLDER, Reader
from manual.pages import DOCS, ROOT, TUTORIAL, blocks, command_lines
from support.browser import chromium

pytestmark = pytest.mark.oracle


def training_command(*languages):
    lines = command_lines("".join(blocks(TUTORIAL, *languages)))
    (line,) = [line for line in lines if line.startswith("lerobot-train ")]
    return line


def test_lerobot_takes_the_first_steps_of_the_tutorial(run_tool, tmp_path):
    Reader(tmp_path, sys.executable).follow(TUTORIAL)
    typed = training_command("sh").replace("root=ready", f"root={tmp_path}/ready")
    printed = training_command("text").replace(SHOWN_FOLDER, str(tmp_path))
    assert set(shlex.split(printed)) < set(shlex.split(typed))

    result = run_tool("lerobot", "-m", "lerobot.scripts.lerobot_train", *shlex.split(typed)[1:])
    log = result.stdout + result.stderr
    assert "12 train, 4 eval" in log
    losses = [float(loss) for loss in re.findall(r"step:\d+ .* loss:(\S+)", log)]
    assert len(losses) == 2, log
    assert np.isfinite(losses).all()


@pytest.fixture
def site(tmp_path):
    """Build the site as `make docs` does, and give its address."""
    shutil.copytree(DOCS, tmp_path / "docs")
    for file in (*ROOT.glob("*.md"), ROOT / "LICENSE", ROOT / "Makefile", ROOT / "mkdocs.yml"):
        shutil.copy(file, tmp_path)
    make = ["make", "docs", f"VENV={sys.prefix}", f"--assume-old={sys.prefix}/.dev"]
    subprocess.run(make, cwd=tmp_path, check=True)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "build/site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_search_of_the_site_finds_a_guide_and_asks_no_other_host(site):
    requested = []
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.on("request", lambda request: requested.append(request.url))
        page.goto(site, wait_until="networkidle")
        # Typed key by key, the results would be drawn anew under the click.
        page.get_by_placeholder("Search").fill("LeRobot v3 openpi")
        page.keyboard.press("End")
        page.locator(".md-search-result__link[href*='guides/lerobot-v3-to-openpi']").first.click()
        page.wait_for_url("**/guides/lerobot-v3-to-openpi.html*")
    assert len(requested) > 5
    assert [url for url in requested if not url.startswith(site)] == []
