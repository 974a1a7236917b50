"""Each Open X schema, filled by TFDS, converted by us and read by lerobot."""

import json
import os
from pathlib import Path

import pytest

import demoreel
from oracles.comparing import BACKENDS, assert_lerobot_sees_tfds, assert_reads_as_tfds
from support.painted import read_paint

pytestmark = pytest.mark.oracle

SCHEMAS = Path(os.environ.get("DEMOREEL_SAMPLES") or "absent") / "rlds/oxe_schemas"
WITH_STEPS = [
    str(path.parent.relative_to(SCHEMAS))
    for path in sorted(SCHEMAS.rglob("features.json"))
    if "steps" in json.loads(path.read_text())["featuresDict"]["features"]
]
each_schema = pytest.mark.parametrize("name", WITH_STEPS or ["no samples"])

BGR = {
    "berkeley_autolab_ur5": ["hand_image"],
    "berkeley_fanuc_manipulation": ["image", "wrist_image"],
    "fmb": ["image_side_1", "image_side_2", "image_wrist_1", "image_wrist_2"],
    "stanford_hydra_dataset_converted_externally_to_rlds": ["image", "wrist_image"],
    "utaustin_mutex": ["image", "wrist_image"],
}


@pytest.fixture(scope="module")
def sources(samples, run_script, tmp_path_factory):
    folder = tmp_path_factory.mktemp("schemas")
    run_script("tfds_write_schemas.py", samples / "rlds/oxe_schemas", folder)
    return {name: folder / name for name in WITH_STEPS}


@pytest.fixture(scope="module")
def tfds_saw(sources, read_with):
    return read_with("tfds", sources)


@pytest.fixture(scope="module")
def reports(sources, tmp_path_factory):
    outputs = tmp_path_factory.mktemp("converted")

    def convert(name):
        fps = demoreel.open(sources[name]).fps
        dataset = demoreel.open(sources[name], fps=None if fps else 10)
        return demoreel.write(dataset, outputs / name, workers=1)

    return {name: convert(name) for name in WITH_STEPS}


@pytest.fixture(scope="module")
def lerobot_saw(reports, read_with):
    return read_with("lerobot", {name: report.destination for name, report in reports.items()})


@each_schema
def test_reads_what_tfds_reads(name, sources, tfds_saw):
    assert_reads_as_tfds(demoreel.open(sources[name], bgr="none"), tfds_saw(name))


@each_schema
def test_lerobot_reads_what_tfds_reads(name, sources, tfds_saw, reports, lerobot_saw):
    seen, report = lerobot_saw(name), reports[name]
    bgr = [f"observation/{camera}" for camera in BGR.get(name.split("/")[0], [])]
    assert_lerobot_sees_tfds(seen, tfds_saw(name), demoreel.open(sources[name]), report, bgr)
    for video in (placement for placement in report.fields if placement.kind == "video"):
        order = -1 if video.field in bgr else 1
        for backend in BACKENDS:
            painted = [read_paint(row[video.target][..., ::order]) for row in seen[backend]]
            assert painted == [(0, 0, 0), (0, 1, 0), (0, 2, 0), (1, 0, 0)]
