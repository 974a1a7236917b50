"""Render the aloha workload beside imageio, and time the viewer's first frame in Chromium."""

import io
import os
import subprocess
import sys
from contextlib import contextmanager

import av
import h5py
import numpy as np
from PIL import Image

import harness
import workloads
from support.browser import chromium

PEER_TOOLS = ("robomimic",)
"""This environment has h5py, OpenCV and imageio with its FFmpeg."""

EVERY_NTH_FRAME = 7

# The page's own clock starts when the address is entered.
FIRST_FRAME = """new MutationObserver(() => requestAnimationFrame(() => {
  window.firstFrame ??= performance.now();
})).observe(document, {subtree: true, attributeFilter: ["data-step"]});"""


def psnr(source, output):
    """In RGB, against the pixels that libjpeg gives. Every frame must be there."""
    errors = []
    for path in sorted(source.glob("episode_*.hdf5")):
        with h5py.File(path) as file:
            for camera, rows in file["observations/images"].items():
                with av.open(str(output / f"{path.stem}_{camera}.mp4")) as video:
                    pairs = enumerate(zip(rows[:], video.decode(video=0), strict=True))
                    errors += [_error(*pair) for step, pair in pairs if not step % EVERY_NTH_FRAME]
    return float(10 * np.log10(255**2 / np.mean(errors)))


def _error(row, frame):
    stored = np.asarray(Image.open(io.BytesIO(row.tobytes())), np.float32)
    return np.mean((stored - frame.to_ndarray(format="bgr24")) ** 2)


@contextmanager
def viewer(source, scratch, *options):
    """A new process with an empty cache. Gives its address."""
    command = [sys.executable, "-m", "demoreel", "view", source, "--port", "0", "--no-browser"]
    environment = os.environ | dict.fromkeys(["DEMOREEL_CACHE", "XDG_DATA_HOME"], str(scratch))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, *options], env=environment, text=True, **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def first_frame_seconds(browser, source, episode, scratch):
    """From entering the address in a new tab, and then from a click on another episode.

    Nothing of either episode has been shown before.
    """
    with viewer(source, scratch) as url, browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(FIRST_FRAME)
        page.goto(f"{url}#episode={episode}")
        opened = page.wait_for_function("() => window.firstFrame", polling=50).json_value()
        row = page.locator(f".row[data-number='{1 - episode}']")
        clicked = row.evaluate("row => (row.click(), delete window.firstFrame, performance.now())")
        shown = page.wait_for_function("() => window.firstFrame", polling=50).json_value()
        assert page.locator("#episode-number").text_content() == f"Episode {1 - episode}"
        assert page.locator(".camera canvas[width='640'][height='480']").count()
        assert not page.locator(".camera .error:visible").count()
        return opened / 1000, (shown - clicked) / 1000


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    source = workloads.aloha(arguments.work, arguments.samples)
    if arguments.quick:
        source = workloads.aloha_recut(arguments.work, source, 2, 40)
    fps = workloads.ALOHA_FPS
    ours = {"demoreel": lambda out: harness.run_demoreel("render", source, out, "--fps", fps)}
    peer = {
        "imageio": lambda out: harness.run_peer(PEER_TOOLS, "render_imageio.py", source, out, fps)
    }
    viewed = {"aloha (JPEG)": source, "cr5 (AV1)": arguments.samples / "lerobot" / "cr5"}
    with harness.scratch_folder(arguments.work) as scratch:
        results = harness.compare(
            ours, peer, scratch, arguments.rounds, lambda _, output: psnr(source, output)
        )
        with chromium() as browser:
            # A user's browser is already running.
            browser.new_page().set_content("Started")
            waits = {
                label: [
                    first_frame_seconds(browser, path, turn % 2, scratch / f"{label}-{turn}")
                    for turn in range(arguments.rounds)
                ]
                for label, path in viewed.items()
            }
    speed = results["imageio"].seconds / results["demoreel"].seconds
    harness.verdict("render: times the speed of imageio", speed, least=5)
    harness.verdict("render: peak MB of a process", results["demoreel"].peak_mb, most=300)
    for label, seconds in waits.items():
        for how, slowest in zip(("new tab", "click"), np.max(seconds, axis=0), strict=True):
            harness.verdict(f"view: slowest first frame in s, {label}, {how}", slowest, most=1)


if __name__ == "__main__":
    main()
