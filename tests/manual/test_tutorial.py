"""The tutorial, the guides and the README work as written, and show their real output."""

import shutil
import sys

import numpy as np
import pytest

import demoreel
from manual.following import Reader, is_same_output
from manual.pages import GUIDES, ROOT, TUTORIAL, name_of
from support.services import GoogleStorage, bucket_environment, files_of

WORDS_IN_HALF_AN_HOUR = 5000


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    Reader(folder, sys.executable).follow(TUTORIAL)
    return folder


def test_the_tutorial_ends_with_the_good_episodes_and_their_recorded_actions(followed):
    recorded = [
        np.loadtxt(file, np.float32, delimiter=",", skiprows=1)[:, 7:].tolist()
        for number, file in enumerate(sorted(followed.glob("raw/*/robot.csv")))
        if number not in (4, 9, 13, 17)
    ]
    ready = demoreel.open(followed / "ready")
    assert sorted(episode["action"][:].tolist() for episode in ready) == sorted(recorded)
    assert {name: len(members) for name, members in ready.splits.items()} == {"train": 12, "val": 4}


@pytest.mark.parametrize("guide", GUIDES, ids=name_of)
def test_a_guide_works_after_the_third_step_of_the_tutorial(guide, followed, tmp_path):
    for name in ("raw", "cubes"):
        shutil.copytree(followed / name, tmp_path / name)
    with GoogleStorage() as bucket:
        bucket.put("gs://my-bucket/cubes", files_of(followed / "cubes"))
        Reader(tmp_path, sys.executable, **bucket_environment(bucket.url, tmp_path)).follow(guide)


def test_the_readme_works(tmp_path):
    Reader(tmp_path, sys.executable).follow(ROOT / "README.md")
    assert len(demoreel.open(tmp_path / "ready")) == 16


def test_the_tutorial_and_the_guides_are_short():
    words = sum(len(page.read_text().split()) for page in (TUTORIAL, *GUIDES))
    assert words < WORDS_IN_HALF_AN_HOUR


def test_shown_output_may_differ_only_in_timings_sizes_and_what_it_leaves_out():
    printed = "Wrote 20 episodes (5.2 MB).\nTook 2.0 s.\n\n  a table\n"
    assert is_same_output("Wrote 20 episodes (4.9 MB).\nTook 0.3 s.\n...\n", printed)
    assert not is_same_output("Wrote 19 episodes (5.2 MB).\n...\n", printed)
    assert not is_same_output("Wrote 20 episodes (5.2 MB).\nTook 2.0 s.\n", printed)
    assert not is_same_output("", printed)
