"""The observation after the last action is joined as the steps are."""

import numpy as np
import pytest

import demoreel
from demoreel import edit


@pytest.mark.parametrize("format", ["lerobot", "aloha", "zarr"])
def test_a_final_state_keeps_the_order_of_its_parts(tmp_path, format):
    steps = {
        "observation/gripper": np.float32([[0], [0], [1]]),
        "observation/joints": np.float32([[10, 20], [11, 21], [12, 22]]),
        "action": np.zeros((2, 3), np.float32),
    }
    data = demoreel.from_episodes([steps], fps=10)
    data = edit.set_state(data, "observation/joints,observation/gripper")
    demoreel.write(data, tmp_path / "out", format, workers=1, verify=True)
    written = demoreel.open(tmp_path / "out")
    final = [written[0].final[part.name] for part in written.schema.parts(demoreel.Role.STATE)]
    assert np.concatenate(final).tolist() == [12, 22, 1]
