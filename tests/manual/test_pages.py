"""The manual's links lead somewhere, and its generated pages are up to date."""

import os
import re
import subprocess
import sys

import pytest

import demoreel
from demoreel.cli.main import commands
from manual.pages import DOCS, FENCE, PAGES, ROOT, name_of

# lerobot-train's, and that of examples/train_pusht.py.
OF_OTHER_PROGRAMS = {"--max_eval_samples", "--pool"}


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text())
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", prose):
        file = page.parent / target if target else page
        assert file.is_file(), target
        is_on_the_site = file.resolve().is_relative_to(DOCS) or file.resolve().parent == ROOT
        assert is_on_the_site, target
        assert not anchor or anchor in anchors(file), f"{target}#{anchor}"


def test_the_generated_pages_are_up_to_date():
    """This takes a new process, since click keeps the help flags that other tests gave it."""
    command = [sys.executable, "-m", "manual.reference", "--check"]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_the_overview_lists_every_public_name():
    listed = set(re.findall(r"`(?:demoreel\.)?(\w+)`", (DOCS / "python.md").read_text()))
    assert {*demoreel.__all__, *demoreel.edit.__all__} <= listed


@pytest.mark.parametrize("name", commands.commands)
def test_the_reference_lists_every_option(name):
    section = (DOCS / "cli.md").read_text().partition(f"## `demoreel {name}`")[2].split("\n## ")[0]
    flags = {f for option in commands.commands[name].params for f in option.opts if "--" in f}
    assert "--help" in section
    assert flags <= set(re.findall(r"--[\w-]+", section))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_option_that_is_named_exists(page):
    ours = {f for command in commands.commands.values() for p in command.params for f in p.opts}
    named = set(re.findall(r"`(--[\w-]+)[ `]", page.read_text()))
    assert named <= ours | {"--help", "--version"} | OF_OTHER_PROGRAMS
