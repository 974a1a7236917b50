"""A folder's map that was saved by an earlier release still means the same."""

from pathlib import Path

import pytest

import demoreel
from support.folders import columns, images, put
from support.painted import read_paint

MAP = Path(__file__).parent / "stored/folder-map-v1/map.toml"


def test_a_stored_map_reads_and_a_newer_one_is_refused(tmp_path):
    root = tmp_path / "data"
    table = {"t": range(0, 300, 50), "spare": range(6)} | columns(7, 6)
    put(root / "val/episode_7/robot.csv", table)
    put(root / "val/episode_7/meta.json", {"task": "pick", "success": False})
    images(root / "val/episode_7", "top/im_{}.jpg", 7, 3)
    (episode,) = data = demoreel.open(root, map=MAP)
    assert (data.fps, data.robot, data.splits) == (10, "arm", {"val": (0,)})
    assert episode["joints"][:, 0].tolist() == [700, 702, 704]
    assert read_paint(episode["top"][2]) == (7, 2, 0)
    assert (episode["language_instruction"][0], episode.labels.success) == ("pick", False)
    target = data.schema["target"]
    assert (target.dimension_names, target.dtype) == (("left", "right"), "float32")
    assert (data.schema["joints"].unit, "spare" in data.schema) == ("rad", False)
    newer = put(tmp_path / "map.toml", MAP.read_text().replace("version = 1", "version = 99"))
    with pytest.raises(demoreel.UsageError, match="version 99"):
        demoreel.open(root, map=newer)
