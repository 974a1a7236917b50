"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import demoreel
from demoreel.cli.main import COMMANDS
from make_example import make_example
from support import sources
from support.commands import succeeds

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_PYTHON = [page for page in PAGES if "```python" in page.read_text()]


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_example("build/demo/rlds")
    demoreel.write(demoreel.open(sources.toy(tmp_path), fps=10), "out")
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(block, {})


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.is_file()
        assert not anchor or anchor in anchors(file), f"{target}#{anchor}"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_documented(command):
    flags = set(re.findall(r"--[a-z_-]+", succeeds(command, "--help").stdout)) - {"--help"}
    manual = "".join(page.read_text() for page in PAGES)
    assert "--debug" in flags
    assert flags <= set(re.findall(r"--[a-z_-]+", manual))
