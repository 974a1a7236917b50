"""lerobot's two decoders agree on a rotated recording, and TFDS reads an episode's labels."""

import json

import pytest

import demoreel
from conformance.test_native_labels import LABELS, labelled
from media.test_rotation import record_turned_then_plain
from oracles.comparing import BACKENDS
from support.painted import read_paint

pytestmark = pytest.mark.oracle


def test_both_backends_show_a_tagged_recording_upright(read_with, tmp_path):
    expected = record_turned_then_plain(tmp_path)
    seen = read_with("lerobot", {"turned": tmp_path / "out"})("turned")
    (camera,) = demoreel.open(tmp_path / "out").schema.with_role(demoreel.Role.CAMERA)
    for backend in BACKENDS:
        assert [read_paint(row[camera.name]) for row in seen[backend]] == expected


def test_tfds_finds_labels_in_episode_metadata(read_with, tmp_path):
    report = demoreel.write(labelled(LABELS), tmp_path / "labelled", "rlds", workers=1)
    episodes = read_with("tfds", {"labelled": report.destination / "1.0.0"})("labelled")
    attrs = [episode["attrs"] for episode in episodes]
    assert [bool(each["episode_metadata/success"]) for each in attrs] == [True, False, True]
    texts = [each["episode_metadata/demoreel_labels"] for each in attrs]
    assert json.loads(texts[0])["spans"][1] == {"start": 2, "stop": 5, "text": "grasp"}
    assert texts[1] == b""
    assert [len(episode["steps"]) for episode in episodes] == [5, 3, 4]
