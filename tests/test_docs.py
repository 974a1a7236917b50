"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import demoreel
from make_example import make_example
from support import sources
from support.commands import succeeds

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_PYTHON = [page for page in PAGES if "```python" in page.read_text()]


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_example("build/demo/rlds")
    demoreel.write(demoreel.open(sources.toy(tmp_path), fps=10), "out")
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(block, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]+)(?:#([^)]+))?\)", page.read_text()):
        text = (page.parent / target).read_text()
        headings = [line.lstrip("# ").lower().replace(" ", "-") for line in text.splitlines()]
        assert not anchor or anchor in headings


def test_every_option_of_convert_is_documented():
    flags = set(re.findall(r"--[a-z-]+", succeeds("convert", "--help").stdout)) - {"--help"}
    assert len(flags) > 20
    assert flags <= set(re.findall(r"--[a-z-]+", (ROOT / "docs/converting.md").read_text()))
