"""The examples of the reference pages and of the docstrings run.

Commands that need another machine are only parsed.
"""

import ast
import os
import re
import shlex
import shutil
import sys
import textwrap

import numpy as np
import pytest
import yaml

import demoreel
from demoreel import edit
from demoreel.cli.main import commands
from make_example import make_example
from manual import inputs
from manual.following import Reader
from manual.pages import DOCS, FENCE, ROOT, TUTORIAL, blocks, command_lines, name_of
from support import memory, sources
from support.commands import succeeds_here
from support.viewing import ask

SHELL = ("sh", "console", "")
# A URL, a cluster's path, a push, Ray, a synopsis, or a line that starts with another word.
NOT_LOCAL = re.compile(
    r"://| /|\bpush\b|--push-to-hub (?!0)|--executor|\b(SRC|DST)\b|^(?!demoreel)"
)
READ = ("source", "sources", "a", "b", "raw_dir", "dataset_dir", "marks", "spec", "topics")
WRITTEN = ("destination", "output")
PAGES = [page for page in sorted(DOCS.glob("*.md")) if page != TUTORIAL]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    data = demoreel.open(make_example(folder / "build/demo/rlds"), fps=10)
    demoreel.write(data, folder / "build/demo/lerobot", workers=1)
    demoreel.write(demoreel.open(sources.toy(folder), fps=10), folder / "out", workers=1)
    return folder


@pytest.fixture(autouse=True)
def _at_home_with_one_cpu(tmp_path, monkeypatch):
    """With one CPU, no time goes into starting workers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    for name in ("HOME", "HF_LEROBOT_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))


def run_python(block):
    assert not re.search(r"\b(s3|gs|hf)://|push\((?!.*dry_run=True)", block), (
        "Mark a block that needs a network as py."
    )
    exec(block, {})


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name_of)
def test_python_examples_run(page, demo, tmp_path):
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    for block in blocks(page, "python"):
        run_python(block)


def docstring_examples():
    for file in sorted((ROOT / "src").rglob("*.py")):
        source = file.read_text()
        for node in ast.walk(ast.parse(source)) if "```python" in source else ():
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                text = ast.get_docstring(node) or ""
                for block in re.findall(r" *```python\n.*?```", text, re.DOTALL):
                    example = FENCE.match(textwrap.dedent(block) + "\n")["text"]
                    yield pytest.param(example, id=f"{file.stem}.{getattr(node, 'name', '')}")


@pytest.mark.parametrize("example", list(docstring_examples()))
def test_docstring_examples_run(example, demo, tmp_path):
    shutil.copytree(demo / "build", tmp_path / "build")
    run_python(example)


def demoreel_lines(page):
    pattern = rf"(^|[ \"])demoreel ({'|'.join(commands.commands)}) "
    lines = command_lines("".join(blocks(page, *SHELL)))
    return [line for line in lines if re.search(pattern, line) and "[options]" not in line]


def parse(line):
    """Return the command's words and parameters. It may stand behind `ssh`, or in a variable."""
    words = shlex.split(line, comments=True)
    if "demoreel" not in words:
        words = shlex.split(words[0].partition("=")[2])
    words = [os.path.expanduser(word) for word in words[words.index("demoreel") + 1 :]]  # noqa: PTH111
    name, *arguments = words = words[: words.index(">")] if ">" in words else words
    return words, commands.commands[name].make_context(name, arguments).params


def paths(parameters, names):
    values = [parameters.get(name) or () for name in names]
    return [path for value in values for path in ([value] if isinstance(value, str) else value)]


@pytest.mark.parametrize("page", list(filter(demoreel_lines, PAGES)), ids=name_of)
def test_commands_run(page, tmp_path):
    for line in demoreel_lines(page):
        words, parameters = parse(line)
        if NOT_LOCAL.search(line.partition("#")[0]):
            continue
        for path in paths(parameters, READ):
            inputs.provide(tmp_path, path)
        # Examples that are alternatives share the name of their output.
        written = [tmp_path / path for path in paths(parameters, WRITTEN) if words[0] != "append"]
        for path in written:
            shutil.rmtree(path, ignore_errors=True)
        if words[0] == "view":
            with Reader(tmp_path, sys.executable).viewer(line) as url:
                assert b"\xff\xd8\xff" in ask(url, "/api/thumbnails?episodes=0")[1], line
        else:
            succeeds_here(*words)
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
