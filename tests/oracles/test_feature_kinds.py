"""Every kind of feature, written by TFDS, under each way of writing it to LeRobot."""

import numpy as np
import pytest

import demoreel
from demoreel.formats.lerobot import paths
from make_example import make_example
from oracles.comparing import BACKENDS, assert_lerobot_sees_tfds, assert_reads_as_tfds
from support import sources
from support.outputs import expected_paint
from support.painted import read_paint

pytestmark = pytest.mark.oracle

WAYS = {
    "h264": {},
    "av1": {"codec": "av1"},
    "hevc": {"codec": "hevc"},
    "h264 lossless": {"quality": "lossless"},
    "hevc lossless": {"codec": "hevc", "quality": "lossless"},
    "images": {"images": True},
    "openx names": {"names": "openx"},
    "source names": {"names": "source"},
}
CAMERAS = ["image", "png_as_jpeg", "raw_camera", "zlib_camera"]
RATES = [1, 3.75, 12.5, 29.97, 30, 66.6]
ROLLED_LENGTHS = [7, 1, 12, 2, 1, 1, 9, 30, 3]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kinds")


@pytest.fixture(scope="module")
def inputs(folder, run_script):
    run_script("tfds_write_kinds.py", folder / "kinds")
    return {
        "kinds": folder / "kinds",
        "toy": sources.toy(
            folder, {"train": [ROLLED_LENGTHS[:4], []], "val": [ROLLED_LENGTHS[4:]]}
        ),
        "demo": make_example(folder / "demo"),
    }


@pytest.fixture(scope="module")
def tfds_saw(inputs, read_with):
    return read_with("tfds", inputs)


@pytest.fixture(scope="module")
def reports(inputs, folder):
    kinds = demoreel.open(inputs["kinds"], fps=10)
    made = {way: demoreel.write(kinds, folder / way, **options) for way, options in WAYS.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paths, "FILES_PER_CHUNK", 2)
        patch.setattr(paths, "DATA_FILE_EPISODES", 2)
        patch.setattr(paths, "VIDEO_FILE_MB", 0.002)
        for fps in RATES:
            toy = demoreel.open(inputs["toy"], fps=fps)
            made[fps] = demoreel.write(toy, folder / f"at-{fps}", workers=1)
    return made


@pytest.fixture(scope="module")
def lerobot_saw(reports, read_with):
    return read_with("lerobot", {name: report.destination for name, report in reports.items()})


@pytest.mark.parametrize("name", ["kinds", "toy", "demo"])
def test_reads_what_tfds_reads(name, inputs, tfds_saw):
    assert_reads_as_tfds(demoreel.open(inputs[name]), tfds_saw(name))


@pytest.mark.parametrize("way", WAYS)
def test_lerobot_reads_what_tfds_reads(way, inputs, tfds_saw, reports, lerobot_saw):
    seen, report = lerobot_saw(way), reports[way]
    assert_lerobot_sees_tfds(seen, tfds_saw("kinds"), demoreel.open(inputs["kinds"]), report)
    assert len(seen["meta"]["depths"]) == 3
    targets = {placement.field: placement.target for placement in report.fields}
    for backend in BACKENDS:
        for number, camera in enumerate(CAMERAS):
            frames = [row[targets[f"observation/{camera}"]] for row in seen[backend]]
            assert list(map(read_paint, frames)) == expected_paint([4, 1, 3], number)


@pytest.mark.parametrize("way", ["h264 lossless", "hevc lossless", "images"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_lossless_pixels_are_exact_in_lerobot(way, backend, tfds_saw, lerobot_saw):
    steps = [step for episode in tfds_saw("kinds") for step in episode["steps"]]
    for row, step in zip(lerobot_saw(way)[backend], steps, strict=True):
        for camera in CAMERAS[1:]:
            np.testing.assert_array_equal(
                row[f"observation.images.{camera}"], step[f"observation/{camera}"]
            )


@pytest.mark.parametrize("fps", RATES)
@pytest.mark.parametrize("backend", BACKENDS)
def test_frames_are_found_across_files_at_any_rate(fps, backend, reports, lerobot_saw):
    assert (reports[fps].destination / "videos/observation.images.image/chunk-001").is_dir()
    assert (reports[fps].destination / "data/chunk-002").is_dir()
    seen = lerobot_saw(fps)
    assert seen["meta"]["fps"] == fps
    for camera, key in enumerate(["observation.images.image", "observation.images.wrist_image"]):
        painted = [read_paint(row[key]) for row in seen[backend]]
        assert painted == expected_paint(ROLLED_LENGTHS, camera)
    states = [tuple(row["observation.state"]) for row in seen[backend]]
    assert states == [place[:2] for place in expected_paint(ROLLED_LENGTHS)]
