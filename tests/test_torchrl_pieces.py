"""A collector stores several environments in turn, so a TorchRL episode may lie in pieces."""

import json

import numpy as np
import pytest

import demoreel

IDS = np.array([0, 0, 1, 1, 0, 0, 1, 1, 0, 0])
STEPS = np.array([0, 1, 0, 1, 2, 3, 2, 3, 0, 1])
STATES = np.float32(100 * IDS + STEPS)[:, None]
DONE = (STEPS == 3)[:, None]


def write(folder, tensors):
    meta = {"shape": [len(IDS)], "device": "cpu", "_type": "<class 'tensordict._td.TensorDict'>"}
    folder.mkdir()
    for name, values in tensors.items():
        if isinstance(values, dict):
            write(folder / name, values)
            meta[name] = {"type": "TensorDict"}
        else:
            (folder / f"{name}.memmap").write_bytes(values.tobytes())
            meta[name] = {"device": "cpu", "shape": values.shape, "dtype": f"torch.{values.dtype}"}
    (folder / "meta.json").write_text(json.dumps(meta))
    return folder


@pytest.mark.parametrize("following", [{"done": DONE}, {"observation": STATES + 1}])
def test_pieces_are_joined_and_a_reused_id_starts_anew(tmp_path, following):
    tensors = {"traj_ids": IDS, "observation": STATES, "next": following}
    data = demoreel.open(write(tmp_path / "buffer", tensors))
    found = [episode["observation"][:].ravel().tolist() for episode in data]
    assert found == [[0, 1, 2, 3], [100, 101, 102, 103], [0, 1]]


def test_a_recurring_id_alone_is_refused(tmp_path):
    with pytest.raises(demoreel.DemoreelError, match=r"traj_ids returns.*next/done"):
        demoreel.open(write(tmp_path / "buffer", {"traj_ids": IDS, "observation": STATES}))
