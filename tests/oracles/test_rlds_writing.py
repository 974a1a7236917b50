"""TFDS reads the RLDS that we write."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import demoreel
from demoreel.formats.rlds import numbering
from oracles.comparing import assert_reads_as_tfds, assert_same
from support import memory
from support.painted import paint, read_paint

pytestmark = pytest.mark.oracle


@pytest.fixture(scope="module")
def folder(tmp_path_factory, run_script):
    folder = tmp_path_factory.mktemp("rlds")
    run_script("tfds_write_kinds.py", folder / "kinds")
    return folder


@pytest.fixture(scope="module")
def reports(folder):
    kinds = demoreel.open(folder / "kinds", fps=10)
    demoreel.write(memory.numbered((4, 2, 3), (80, 80), ["top"], 14), folder / "lerobot", workers=1)
    demoreel.write(kinds, folder / "zarr", "zarr", workers=1)
    sources = {
        "painted": memory.numbered(splits={"train": [0, 2, 3], "valid": [1]}, robot="arm"),
        "from_lerobot": demoreel.open(folder / "lerobot"),
        "same_kinds": kinds,
        "kinds_through_zarr": demoreel.open(folder / "zarr"),
        "foreign_kinds": replace(kinds, format="other"),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numbering, "SHARD_BYTES", 4000)
        return {
            name: demoreel.write(dataset, folder / "data" / name, "rlds", workers=1)
            for name, dataset in sources.items()
        }


@pytest.fixture(scope="module")
def tfds_saw(reports, read_with):
    return read_with("tfds_trainer", {name: report.destination for name, report in reports.items()})


def test_painted_episodes(tfds_saw):
    seen = tfds_saw("painted")
    assert [episode["split"] for episode in seen["episodes"]] == ["train"] * 3 + ["val"]
    for number, episode in zip([0, 2, 3, 1], seen["episodes"], strict=True):
        assert len(episode["steps"]) == (5, 3, 4, 6)[number]
        for index, step in enumerate(episode["steps"]):
            np.testing.assert_array_equal(step["observation/wrist"], paint(number, index, 1))
            assert step["observation/state"].tolist() == [number, index]
            assert step["is_first"] == (index == 0)
    assert (seen["metadata"]["fps"], seen["metadata"]["robot"]) == (10, "arm")


def test_lerobot_becomes_what_openvla_loads(tfds_saw):
    seen = tfds_saw("from_lerobot")
    steps = seen["steps"]
    assert (steps["action"].dtype, steps["action"].shape) == (np.float32, (4, 14))
    assert steps["action"][2, 13] == 13.25
    assert steps["observation/state"].shape == (4, 2)
    assert steps["language_instruction"].tolist() == [b"task 0"] * 4
    assert read_paint(seen["frames"]["top"]) == (0, 0, 0)
    assert read_paint(seen["episodes"][2]["steps"][1]["observation/top"]) == (2, 1, 0)


@pytest.mark.parametrize("name", ["same_kinds", "kinds_through_zarr"])
def test_every_kind_of_feature_survives(name, folder, tfds_saw, tmp_path):
    source = demoreel.open(folder / "kinds")
    assert_reads_as_tfds(source, tfds_saw(name)["episodes"])
    alone = shutil.copytree(folder / "data" / name / "1.0.0", tmp_path / "1.0.0")
    assert_reads_as_tfds(demoreel.open(alone), tfds_saw(name)["episodes"])
    assert (alone / "steps-label.labels.txt").read_text().split() == ["up", "down"]


def test_the_features_are_described_as_they_were(folder, reports):
    written = reports["same_kinds"].destination / "1.0.0/features.json"
    assert json.loads(written.read_text()) == demoreel.open(folder / "kinds").attrs["features"]


def test_every_kind_of_field_from_another_format(folder, reports, tfds_saw):
    source, report = demoreel.open(folder / "kinds"), reports["foreign_kinds"]
    places = {placement.field: placement for placement in report.fields}
    assert {name for name, place in places.items() if place.kind == "sidecar"} == {
        "names",
        "nested",
        "patch",
    }
    for ours, theirs in zip(source, tfds_saw("foreign_kinds")["episodes"], strict=True):
        for name, place in places.items():
            for value, step in (
                zip(ours[name], theirs["steps"], strict=True) if place.kind != "sidecar" else ()
            ):
                assert_same(value, step[place.target], name, is_jpeg=name == "observation/image")
