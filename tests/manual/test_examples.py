"""The manual's examples run. Commands that need another machine are only parsed."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
import yaml

import demoreel
from demoreel import edit
from demoreel.cli.main import commands
from make_example import make_example
from manual import inputs
from manual.pages import ROOT, blocks, pages_with
from support import memory, sources

SHELL = ("sh", "console", "")
# A URL, a cluster's path, a push, Ray, a synopsis, or a line that starts with another word.
NOT_LOCAL = re.compile(
    r"://| /|\bpush\b|--push-to-hub (?!0)|--executor|\b(SRC|DST)\b|^(?!demoreel)"
)
READ = ("source", "sources", "a", "b", "raw_dir", "dataset_dir", "marks", "spec", "topics")
WRITTEN = ("destination", "output")
DOCS = ROOT / "docs"


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", pages_with("python"), ids=name_of)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_example("build/demo/rlds")
    demoreel.write(demoreel.open(sources.toy(tmp_path), fps=10), "out", workers=1)
    for block in blocks(page, "python"):
        exec(block, {})


def command_lines(page):
    lines = "".join(blocks(page, *SHELL)).replace("\\\n", " ").splitlines()
    pattern = rf"(^|[ \"])demoreel ({'|'.join(commands.commands)}) "
    return [line for line in lines if re.search(pattern, line) and "[options]" not in line]


def parse(line):
    """The command's name and its parameters. It may stand behind `ssh`, or in a variable."""
    words = shlex.split(line, comments=True)
    if "demoreel" not in words:
        words = shlex.split(words[0].partition("=")[2])
    name, *arguments = words[words.index("demoreel") + 1 :]
    return name, commands.commands[name].make_context(name, arguments).params


def paths(parameters, names):
    values = [parameters.get(name) or () for name in names]
    return [path for value in values for path in ([value] if isinstance(value, str) else value)]


class Shell:
    def __init__(self, folder):
        self.folder = folder
        home = dict.fromkeys(("HOME", "HF_LEROBOT_HOME", "XDG_DATA_HOME"), str(folder))
        self.environment = os.environ | home

    def start(self, line):
        program = f'demoreel() {{ exec {shlex.quote(sys.executable)} -m demoreel "$@"; }}'
        return subprocess.Popen(
            ["sh", "-c", f"{program}; {line}"],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, line):
        with self.start(line) as process:
            printed, errors = process.communicate(timeout=300)
        assert process.returncode == 0, f"{line}\n{printed}{errors}"

    def view(self, line):
        with self.start(line) as process:
            try:
                address = urlsplit(process.stdout.readline().strip())
                assert address.port, f"{line}\n{process.stderr.read()}"
                connection = HTTPConnection("127.0.0.1", address.port, timeout=60)
                connection.request("GET", f"{address.path}api/thumbnails?episodes=0")
                picture = connection.getresponse().read()
                connection.close()
            finally:
                process.terminate()
        assert b"\xff\xd8\xff" in picture, line


@pytest.mark.parametrize("page", list(filter(command_lines, pages_with(*SHELL))), ids=name_of)
def test_commands_run(page, tmp_path):
    shell = Shell(tmp_path)
    for line in command_lines(page):
        name, parameters = parse(line)
        if NOT_LOCAL.search(line.partition("#")[0]):
            continue
        for path in paths(parameters, READ):
            inputs.provide(tmp_path, path)
        # Examples that are alternatives share the name of their output.
        written = (
            []
            if name == "append"
            else [tmp_path / path.removeprefix("~/") for path in paths(parameters, WRITTEN)]
        )
        for path in written:
            shutil.rmtree(path, ignore_errors=True)
        (shell.view if name == "view" else shell.run)(line)
        assert all(path.exists() != bool(parameters.get("dry_run")) for path in written), line


def saved(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def test_the_topic_map_gives_its_fields(tmp_path):
    inputs.logs(tmp_path / "logs")
    topics = saved(tmp_path, "topics.toml", *blocks(DOCS / "ros.md", "toml"))
    (episode,) = demoreel.open(tmp_path / "logs", topics=topics)
    assert episode["arm"][-1].tolist() == [5, 5.25, 5.5]
    assert episode["target"][-1].tolist() == [6, 6, 6]
    assert episode["gripper"][-1].item() == 5 / 8
    assert {"top", "force"} <= set(episode)


def test_the_spec_for_two_arms_exchanges_them(tmp_path):
    left, right = np.zeros((1, 16, 16, 3), np.uint8), np.full((1, 16, 16, 3), 9, np.uint8)
    steps = {
        "observation/wrist_left": left,
        "observation/wrist_right": right,
        "action": np.float32([[1, 2, 3, 4, 5, 6]]),
        "language_instruction": ["turn the left knob clockwise"],
    }
    spec = saved(tmp_path, "arms.toml", blocks(DOCS / "mirroring.md", "toml")[1])
    (episode,) = edit.mirror(memory.in_memory([steps]), spec)
    assert episode["action"][0].tolist() == [-4, 5, 6, -1, 2, 3]
    assert np.array_equal(episode["observation/wrist_left"][:], right)
    assert episode["language_instruction"][0] == "turn the right knob anticlockwise"


def test_the_marks_drop_and_cut(tmp_path):
    marks = saved(tmp_path, "marks.json", *blocks(DOCS / "editing.md", "json"))
    marked = edit.apply_marks(memory.numbered([200] * 8, cameras=(), name="towels"), marks)
    assert [episode.length for episode in marked] == [200, 200, 200, 200, 70, 80, 200]


def test_the_hydra_configuration_gives_every_argument_of_its_target():
    """PyTorch is not installed here. The oracles build the class through Hydra."""
    configuration = yaml.safe_load(*blocks(DOCS / "migrating.md", "yaml"))
    recorded = (ROOT / "tests/pins/interface.txt").read_text().replace("\n    ", " ")
    (words,) = re.findall(rf"^def {configuration.pop('_target_')}: (.*)", recorded, re.MULTILINE)
    assert list(configuration) == [word.partition("=")[0] for word in words.split()]
