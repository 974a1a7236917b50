"""The viewer in Chromium: a list of 100,000 episodes, and three 640x480 cameras at their rate."""

import time

import harness
import workloads
from render import viewer
from scale import short_episodes
from support.browser import chromium

# A control and its new value. Each change leaves other episodes at the top of the list.
QUERIES = {
    "sort by task": ("sort", "task"),
    "reverse the order": ("direction", None),
    "search": ("search", "task 12"),
    "filter": ("where", "length > 2 and episode < 500"),
}

LIST_SHOWN = """new MutationObserver(() => {
  if (document.querySelector(".row .task")?.textContent) window.listShown ??= performance.now();
}).observe(document, {subtree: true, childList: true});"""

# From the control's event until the list has drawn other episodes.
ANSWER = """async ([id, value]) => {
  const listed = () => [...document.querySelectorAll(".row strong")].map(e => e.textContent).join();
  const [control, before, start] = [document.getElementById(id), listed(), performance.now()];
  if (value === null) control.click();
  else {
    control.value = value;
    for (const type of ["input", "change"]) control.dispatchEvent(new Event(type));
  }
  do await new Promise(requestAnimationFrame); while (listed() === before);
  return performance.now() - start;
}"""

# From Space until the last step is on show. Gives that time, and the number of steps drawn.
PLAY = """last => new Promise((done) => {
  const cameras = document.getElementById("cameras");
  const [steps, start] = [new Set(), performance.now()];
  new MutationObserver(() => {
    steps.add(cameras.dataset.step);
    if (cameras.dataset.step == last) done([performance.now() - start, steps.size]);
  }).observe(cameras, {attributeFilter: ["data-step"]});
  document.getElementById("play").click();
})"""


def list_seconds(browser, source, scratch):
    """Return the waits of a new viewer with an empty cache, by name."""
    started = time.perf_counter()
    with viewer(source, scratch) as url, browser.new_context() as context:
        waits = {"start": time.perf_counter() - started}
        page = context.new_page()
        page.add_init_script(LIST_SHOWN)
        page.goto(url)
        waits["list"] = (
            page.wait_for_function("() => window.listShown", polling=50).json_value() / 1000
        )
        page.wait_for_function(
            """() => document.querySelector("[data-column=task]")
              && !document.getElementById("overview-facts").textContent.includes("yet to be")""",
            timeout=0,
            polling=200,
        )
        waits["scan"] = time.perf_counter() - started
        return waits | {
            name: page.evaluate(ANSWER, query) / 1000 for name, query in QUERIES.items()
        }


def playback(browser, source, scratch, *options):
    """Play an episode that was never shown. Return the shares of its speed and of its steps."""
    size = {"width": 1920, "height": 1080}
    with viewer(source, scratch, *options) as url, browser.new_context(viewport=size) as context:
        page = context.new_page()
        page.goto(f"{url}#episode=0")
        page.wait_for_selector("#cameras[data-step='0']")
        assert page.locator(".camera canvas[width='640'][height='480']").count() == 3
        last = int(page.get_attribute("#timeline", "aria-valuemax"))
        milliseconds, drawn = page.evaluate(PLAY, last)
        assert not page.locator(".camera .error:visible").count()
        return last / workloads.ALOHA_FPS / (milliseconds / 1000), drawn / last


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    count = 2000 if arguments.quick else 100_000
    many = short_episodes(arguments.work, count)
    cameras = workloads.aloha(arguments.work, arguments.samples)
    rounds, fps = range(arguments.rounds), ("--fps", str(workloads.ALOHA_FPS))
    with harness.scratch_folder(arguments.work) as scratch, chromium() as browser:
        video = scratch / "video"
        harness.run_demoreel("convert", cameras, video, *fps, "--episodes", 0, "--task", "play")
        # A user's browser is already running.
        browser.new_page().set_content("Started")
        waits = [list_seconds(browser, many, scratch / f"list-{turn}") for turn in rounds]
        plays = {
            name: [playback(browser, source, scratch / f"{name}-{turn}", *fps) for turn in rounds]
            for name, source in {"JPEG": cameras, "video": video}.items()
        }
    slowest = {name: max(each[name] for each in waits) for name in waits[0]}
    print(f"{count:,} episodes: the address is printed after {slowest['start']:.2f} s")
    print(f"{count:,} episodes: every column is known after {slowest['scan']:.1f} s")
    harness.verdict(f"view: s until the list of {count:,} shows", slowest["list"], most=2)
    for name in QUERIES:
        harness.verdict(f"view: s to {name}", slowest[name], most=0.5)
    for name, results in plays.items():
        speed, drawn = map(min, zip(*results, strict=True))
        harness.verdict(f"view: share of the true rate, 3 cameras, {name}", speed, least=0.97)
        harness.verdict(f"view: share of the steps drawn, 3 cameras, {name}", drawn, least=0.9)


if __name__ == "__main__":
    main()
