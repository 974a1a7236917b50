"""A change in place keeps what the dataset was told about its numbers."""

import numpy as np
import pytest

import demoreel
from demoreel import Role, edit


def meanings(root):
    schema = demoreel.open(root).schema
    return [(g.kind, g.mode, g.unit, g.open, g.closed) for g in schema.groups(Role.ACTION)]


@pytest.mark.parametrize("format", ["lerobot", "lerobot-v2.1", "rlds", "robomimic", "zarr"])
def test_deleting_and_appending_keep_the_embodiment(tmp_path, update, append, format):
    values = np.float32([[10, 20, 30, 40, 50, 100]] * 3)
    episodes = [{"state": values + number, "action": values - number} for number in range(3)]
    data = edit.set_embodiment(demoreel.from_episodes(episodes, fps=10), "so101")
    demoreel.write(data, root := tmp_path / "pick", format, workers=1, quiet=True)
    expected = [("joint", "absolute", "deg", None, None), ("gripper", "absolute", None, 100, 0)]
    assert meanings(root) == expected
    update(demoreel.open(root)[:2])
    assert meanings(root) == expected
    append(root, data[2:])
    assert meanings(root) == expected
