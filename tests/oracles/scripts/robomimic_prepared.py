"""Every step's frame and action in the two datasets that robomimic makes of a configuration."""

import json
import pickle
import sys
from pathlib import Path

from robomimic.config import config_factory
from robomimic.utils.obs_utils import initialize_obs_utils_with_config
from robomimic.utils.train_utils import load_data_for_training

file, data, dump = sys.argv[1:]
given = json.loads(Path(file).read_text())
config = config_factory(given["algo_name"])
with config.values_unlocked():
    config.update(given)
    config.train.data = data
initialize_obs_utils_with_config(config)
seen = [
    [
        {"frame": item["obs"]["cam_high"][0], "action": item["actions"][0]}
        for item in map(dataset.__getitem__, range(len(dataset)))
    ]
    for dataset in load_data_for_training(config, config.all_obs_keys)
]
Path(dump).write_bytes(pickle.dumps(seen))
