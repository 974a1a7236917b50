"""Every item of SequenceDataset, with each kind of padding. Usage: SCRIPT FILE DUMP"""

import pickle
import sys
from itertools import product
from pathlib import Path

from robomimic.utils import obs_utils
from robomimic.utils.dataset import SequenceDataset

MODALITIES = {"rgb": ["agentview_image"], "low_dim": ["robot0_eef_pos"]}


def items(path, pad_before, pad_after):
    dataset = SequenceDataset(
        path,
        obs_keys=["agentview_image", "robot0_eef_pos"],
        dataset_keys=["actions"],
        frame_stack=3,
        seq_length=4,
        pad_frame_stack=pad_before,
        pad_seq_length=pad_after,
        get_pad_mask=True,
        load_next_obs=False,
    )
    return [dataset[index] for index in range(len(dataset))]


if __name__ == "__main__":
    obs_utils.initialize_obs_utils_with_obs_specs({"obs": MODALITIES})
    seen = {pads: items(sys.argv[1], *pads) for pads in product([True, False], repeat=2)}
    Path(sys.argv[2]).write_bytes(pickle.dumps(seen))
