"""What is public stays as interface.txt records it, and costs nothing until it is used."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FORMAT_LIBRARIES = {
    *("PIL", "av", "google_crc32c", "h5py", "matplotlib", "numcodecs", "numpy", "pyarrow"),
    *("simplejpeg", "turbojpeg", "fsspec", "huggingface_hub", "imagecodecs", "ray", "rosbags"),
    "torch",
}


def promises(text):
    """Each entry, and each word of it: with its position, where that counts."""
    found = set()
    for line in text.replace("\n    ", " ").splitlines():
        if line and not line.startswith("#"):
            title, _, words = line.partition(":")
            ordered, _, named = f"{words} ".partition(" * ")
            if title.startswith("class"):
                ordered, named = "", words
            found |= {title, *(f"{title}: {word}" for word in named.split())}
            found |= {f"{title}: {word} at {place}" for place, word in enumerate(ordered.split())}
    return found


def test_the_interface_is_the_recorded_one(tmp_path):
    subprocess.run([sys.executable, HERE / "interface.py", tmp_path / "now.txt"], check=True)
    recorded = promises((HERE / "interface.txt").read_text())
    now = promises((tmp_path / "now.txt").read_text())
    gone, added = "\n".join(sorted(recorded - now)), "\n".join(sorted(now - recorded))
    assert not gone, f"This breaks users' scripts. Bring back:\n{gone}"
    assert not added, f"Record these with `python tests/pins/interface.py`:\n{added}"


@pytest.mark.parametrize(
    ("changed", "breaks"),
    [
        ("def f: a b=1 c=2 * x=0\n    y=0 z=0", False),
        ("def f: a b=1 * y=0 x=0", False),
        ("def f: a c=2 b=1 * x=0 y=0", True),
        ("def f: a b=2 * x=0 y=0", True),
        ("def f: a * b=1 x=0 y=0", True),
        ("def f: a b=1 * x=0", True),
        ("def g: a b=1 * x=0 y=0", True),
    ],
)
def test_a_break_is_told_from_an_addition(changed, breaks):
    assert bool(promises("def f: a b=1 * x=0 y=0") - promises(changed)) == breaks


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
