"""The manual's links lead somewhere, and it leaves out no option."""

import re

import pytest

from demoreel.cli.main import COMMANDS, commands
from manual.pages import PAGES

# lerobot-train's, and that of examples/train_pusht.py.
OF_OTHER_PROGRAMS = {"--max_eval_samples", "--pool"}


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
    flags = {f for option in commands.commands[command].params for f in option.opts if "--" in f}
    manual = "".join(page.read_text() for page in PAGES)
    assert "--debug" in flags
    assert flags <= set(re.findall(r"--[\w-]+", manual))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_option_that_is_named_exists(page):
    ours = {f for command in commands.commands.values() for p in command.params for f in p.opts}
    named = set(re.findall(r"`(--[\w-]+)[ `]", page.read_text()))
    assert named <= ours | {"--help", "--version"} | OF_OTHER_PROGRAMS
