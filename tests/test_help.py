"""Help leads with examples that work, and shells complete commands, options, choices and paths."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import demoreel
from demoreel.cli.main import COMMANDS, commands
from support import hdf5_files

# These wait for Ctrl-C, need the Hub, take long or are for a shell. Other tests run them.
ONLY_PARSED = re.compile(r"view |push .*--private|demo |completion ")
EXAMPLES = [words for command in commands.commands.values() for words in command.examples.values()]


def invoke(*words, **options):
    result = CliRunner().invoke(commands, words, prog_name="demoreel", **options)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("name", COMMANDS)
def test_help_leads_with_examples_and_names_every_option(name):
    text = invoke(name, "--help")
    headings = re.findall(r"^(\w.*):$", text, re.MULTILINE)
    leading = ["Examples", "Other" if name in ("demo", "completion") else "Common options"]
    assert headings[:2] == leading
    assert f"\n  demoreel {name} " in text
    options = [p for p in commands.commands[name].params if isinstance(p, click.Option)]
    assert {flag for p in options for flag in p.opts} <= set(re.findall(r"-[\w-]+", text))
    described = re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)
    assert len(described) == len(set(described))
    assert ("--trim-idle" in described) == (name == "edit")


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    episodes = hdf5_files.write_aloha(folder / "episodes", (6, 8, 10))
    demoreel.write(episodes, folder / "pick", workers=1)
    shutil.copytree(folder / "pick", folder / "place")
    return folder


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_works(example, datasets, tmp_path, monkeypatch):
    name, *words = shlex.split(example.partition(" > ")[0])
    if ONLY_PARSED.match(example):
        assert commands.commands[name].make_context(name, words).params
    else:
        monkeypatch.chdir(shutil.copytree(datasets, tmp_path / "work"))
        assert invoke(name, *words, "--workers=1" if name != "push" else "--debug")


def completions(shell, line):
    """What a shell's script is told, as (type, value)."""
    words = line.split(" ")
    last = words[-1] if shell == "fish" else str(len(words) - 1)
    asked = {"_DEMOREEL_COMPLETE": f"{shell}_complete", "COMP_WORDS": line, "COMP_CWORD": last}
    lines = invoke(env=asked).splitlines()
    if shell == "zsh":
        return list(zip(lines[::3], lines[1::3], strict=True))
    return [tuple(line.split("\t")[0].split(",", 1)) for line in lines if line]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(
    ("line", "kind", "expected"),
    [
        ("demoreel co", "plain", ["convert", "completion"]),
        ("demoreel convert a b --tri", "plain", ["--trim", "--trim-idle"]),
        ("demoreel convert a b --to l", "plain", ["lerobot", "lerobot-v2.1"]),
        ("demoreel prepare a b --for openv", "plain", ["openvla", "openvla-oft"]),
        ("demoreel info a --embodiment al", "plain", ["aloha"]),
        ("demoreel info a --map dro", "plain", ["droid"]),
        ("demoreel info a --map my", "file", ["my"]),
        ("demoreel info da", "file", ["da"]),
        ("demoreel merge a b da", "file", ["da"]),
        ("demoreel merge a b -o da", "file", ["da"]),
        ("demoreel edit a --marks ma", "file", ["ma"]),
    ],
)
def test_completion(shell, line, kind, expected):
    assert completions(shell, line) == [(kind, value) for value in expected]
    assert f"_DEMOREEL_COMPLETE={shell}_complete" in invoke("completion", shell)


def test_bash_completes_with_the_printed_script():
    script = """
    eval "$(demoreel completion bash)"
    COMP_WORDS=(demoreel convert a b --codec h) COMP_CWORD=5
    $(complete -p demoreel | awk '{print $(NF-1)}') demoreel
    echo "${COMPREPLY[@]}"
    """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, check=True
    )
    assert result.stdout == b"h264 hevc\n"
