from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import demoreel
from demoreel.api import checking
from demoreel.cli.main import commands
from demoreel.contract.findings import Finding
from demoreel.viewer.server import Viewer
from support.browser import chromium
from support.viewing import PATIENCE_SECONDS


@pytest.fixture(autouse=True)
def _private_marks(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))


@pytest.fixture
def render(tmp_path):
    """Render in this process. Gives the folder."""

    def render(dataset, out="out", **options):
        demoreel.render(dataset, tmp_path / out, **({"workers": 1} | options))
        return tmp_path / out

    return render


@pytest.fixture
def view(monkeypatch):
    """Start a viewer on a free port, and close it after the test."""
    with ExitStack() as running:

        def view(dataset, findings=None, **options):
            if findings:
                report = SimpleNamespace(findings=[Finding(**finding) for finding in findings])
                monkeypatch.setattr(checking, "check", lambda _: report)
            usual = {"port": 0, "block": False, "check": bool(findings)}
            return running.enter_context(demoreel.view(dataset, **(usual | options)))

        yield view


@pytest.fixture
def view_command(monkeypatch):
    """Run `demoreel view` in this process with these arguments, and leave its viewer running."""
    with ExitStack() as running:

        def view_command(*arguments):
            started = []
            with monkeypatch.context() as patch:
                patch.setattr(Viewer, "wait", lambda viewer: started.append(viewer))
                patch.setattr(Viewer, "close", lambda viewer: None)
                words = ["view", *map(str, arguments), "--port", "0", "--no-browser"]
                result = CliRunner().invoke(commands, words)
            assert result.exit_code == 0, result.output or result.exception
            return running.enter_context(*started)

        yield view_command


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect

    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, view, view_command):
    """Give a page in Chromium, in which any error fails the test. It closes before the viewers."""
    problems = []
    with browser.new_context(viewport={"width": 1300, "height": 800}) as context:
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        page.on("pageerror", problems.append)
        page.on("console", lambda said: said.type == "error" and problems.append(said.text))
        local = ("http://127.0.0.1:", "blob:", "data:", "file:")
        page.on("request", lambda asked: asked.url.startswith(local) or problems.append(asked.url))
        yield page
    # The page itself reports a request that failed, and the tests look at that.
    assert not [problem for problem in problems if "Failed to load resource" not in str(problem)]
