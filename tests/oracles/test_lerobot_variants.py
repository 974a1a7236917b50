"""lerobot loads what is made of home-made, tagged, version 1 and Lance datasets."""

import shutil

import numpy as np
import pytest

import demoreel
from lerobot_reader.test_variants import assert_painted, errors
from media.test_rotation import write_tagged
from oracles.comparing import BACKENDS
from support.commands import only_error, run, succeeds
from support.lerobot_files import TASKS, TOP, action, add_labels, write_lerobot
from support.lerobot_variants import LENGTHS, VARIANTS, write_v1, write_variant
from support.painted import read_paint

pytestmark = pytest.mark.oracle

STEPS = [(episode, step, 0) for episode, length in enumerate(LENGTHS) for step in range(length)]
_CONVERT = """
import sys
from pathlib import Path
from lerobot_lancedb.convert import convert
for root in sys.argv[1:]:
    convert(Path(root + "-lance"), root=Path(root))
"""


@pytest.fixture(scope="module")
def folder(run_tool, tmp_path_factory):
    """Hold two datasets, each beside the copy that lerobot-lancedb makes of it."""
    folder = tmp_path_factory.mktemp("lance")
    video = add_labels(write_lerobot(folder / "video"), LENGTHS)
    run_tool("lance", "-c", _CONVERT, video, write_lerobot(folder / "images", images=True))
    return folder


@pytest.fixture(scope="module")
def lerobot_saw(folder, read_with):
    sources = {name: write_variant(folder / f"in/{n}", name) for n, name in enumerate(VARIANTS)}
    sources |= {"v1": write_v1(folder / "in/v1"), "tagged": write_tagged(folder / "in/tagged")}
    outputs = {name: folder / f"out/{path.name}" for name, path in sources.items()}
    for name, source in sources.items():
        demoreel.repair(source, outputs[name], "lerobot", workers=1, quiet=True)
    outputs["lance"] = folder / "out/lance"
    succeeds("convert", folder / "video-lance", outputs["lance"], "--verify", "--workers", "2")
    return read_with("lerobot", outputs)


@pytest.mark.parametrize("name", [*VARIANTS, "v1", "lance"])
def test_lerobot_loads_the_standard_copy(name, lerobot_saw):
    actions = np.concatenate([action(episode, length) for episode, length in enumerate(LENGTHS)])
    for rows in map(lerobot_saw(name).get, BACKENDS):
        assert [read_paint(row[TOP]) for row in rows] == STEPS
        assert [row["task"] for row in rows] == [TASKS[episode % 2] for episode, *_ in STEPS]
        np.testing.assert_array_equal([row["action"] for row in rows], actions)


def test_both_backends_agree_on_a_repaired_rotation_tag(lerobot_saw):
    expected = [(episode, step, 0) for episode in range(2) for step in range(4)]
    for rows in map(lerobot_saw("tagged").get, BACKENDS):
        assert [read_paint(row[TOP]) for row in rows] == expected


@pytest.mark.parametrize("name", ["video", "images"])
def test_lance_reads_as_the_dataset_that_it_was_made_from(name, folder):
    dataset, original = demoreel.open(folder / f"{name}-lance"), demoreel.open(folder / name)
    assert (dataset.format, dataset.schema) == ("lerobot-lance", original.schema)
    assert_painted(dataset)
    assert [e.labels.spans for e in dataset] == [e.labels.spans for e in original]
    assert not errors(dataset.path)


def test_lance_is_never_changed_and_a_lost_table_is_named(folder, tmp_path):
    copy = shutil.copytree(folder / "video-lance", tmp_path / "copy")
    assert "edited copy" in only_error(run("edit", copy, "--in-place", "--delete", "0"), 2)
    for path in (copy / "frames.lance/data").iterdir():
        path.write_bytes(path.read_bytes()[:99])
    with pytest.raises(demoreel.DemoreelError, match=r"frames\.lance.*Lance cannot read it"):
        demoreel.open(copy)[0]["action"][:]
