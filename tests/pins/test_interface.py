"""What is public stays as interface.txt records it, and costs nothing until it is used."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import demoreel
from support.memory import numbered

HERE = Path(__file__).parent
FORMAT_LIBRARIES = {
    *("PIL", "av", "google_crc32c", "h5py", "matplotlib", "numcodecs", "numpy", "pyarrow"),
    *("simplejpeg", "turbojpeg", "fsspec", "huggingface_hub", "imagecodecs", "ray", "rosbags"),
    "torch",
}


def entries(text):
    """By title, the words of each entry: with their positions, where those count."""
    found = {}
    for line in text.replace("\n    ", " ").splitlines():
        if line and not line.startswith("#"):
            title, _, words = line.partition(":")
            ordered, _, named = f"{words} ".partition(" * ")
            if title.startswith("class"):
                ordered, named = "", words
            placed = {f"{word} at {place}" for place, word in enumerate(ordered.split())}
            found[title] = placed | set(named.split())
    return found


def breaks(recorded, now):
    now = entries(now)
    for title, words in entries(recorded).items():
        if title not in now:
            yield f"{title} is gone"
            continue
        # An argument that was required may have become optional.
        kept = now[title] | {
            re.sub(r"=\S*|[][]", "", word) for word in now[title] if " at " in word
        }
        yield from (f"{title} has lost {word}" for word in sorted(words - kept))
        for word in sorted(now[title] - words):
            if not title.startswith("class") and not re.search(r"=|^[-*\[]", word):
                yield f"{title} now requires {word}"


def test_nothing_recorded_is_removed_or_changed(tmp_path):
    subprocess.run([sys.executable, HERE / "interface.py", tmp_path / "now.txt"], check=True)
    recorded = (HERE / "interface.txt").read_text()
    assert "def demoreel.open" in entries(recorded)
    assert list(breaks(recorded, (tmp_path / "now.txt").read_text())) == []


@pytest.mark.parametrize(
    ("changed", "is_break"),
    [
        ("def f: a b=1 c=2 * x=0\n    y=0 z=0", False),
        ("def f: a b=1 * y=0 x=0", False),
        ("def f: a c=2 b=1 * x=0 y=0", True),
        ("def f: a b=2 * x=0 y=0", True),
        ("def f: a * b=1 x=0 y=0", True),
        ("def f: a b=1 * x=0", True),
        ("def f: a b=1 * x=0 y=0 z", True),
        ("def g: a b=1 * x=0 y=0", True),
    ],
)
def test_a_break_is_told_from_an_addition(changed, is_break):
    assert any(breaks("def f: a b=1 * x=0 y=0", changed)) == is_break


@pytest.mark.parametrize(
    "arguments",
    [
        ("-c", "import demoreel"),
        ("-m", "demoreel", "--help"),
        ("-m", "demoreel", "convert", "--help"),
    ],
    ids=lambda arguments: " ".join(arguments[1:]),
)
def test_starting_loads_no_library_of_any_format(arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "demoreel" in loaded
    assert not loaded & FORMAT_LIBRARIES


@pytest.mark.parametrize("format", ["lerobot", "rlds"])
def test_info_loads_no_decoder_and_no_edit_that_it_does_not_use(tmp_path, format):
    demoreel.write(numbered([3], cameras=["top"]), tmp_path / "data", format, workers=1)
    command = [sys.executable, "-X", "importtime", "-m", "demoreel", "info", tmp_path / "data"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"av", "rich", "demoreel.edit.merging"}
