"""Prepare data for Diffusion Policy, as of 5ba07ac."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from demoreel.contract.outputs import UniqueNames, short_name
from demoreel.model.dataset import Dataset
from demoreel.model.field import Role
from demoreel.trainers import rules, scripts
from demoreel.trainers.record import setting
from demoreel.trainers.splits import divide, nothing_held_out
from demoreel.trainers.trainer import Need, Setup, Trainer, Written

NO_ROLLOUTS = {
    "_target_": "diffusion_policy.env_runner.real_pusht_image_runner.RealPushTImageRunner"
}
_USUAL_SIZE = (240, 320)
_CROP = 0.9
_CHUNK = 8
"""Its windows of 16 steps are padded by 8, so a shorter episode gives none."""

_CONFIG = '''\
"""Diffusion Policy's dataset class for this dataset. task/prepared.yaml names it."""

import copy
import pathlib

import numpy as np
import torch
import zarr

from diffusion_policy.codecs.imagecodecs_numcodecs import register_codecs
from diffusion_policy.common import normalize_util
from diffusion_policy.common.replay_buffer import ReplayBuffer
from diffusion_policy.common.sampler import SequenceSampler
from diffusion_policy.dataset.base_dataset import BaseImageDataset
from diffusion_policy.model.common.normalizer import LinearNormalizer

register_codecs()

HERE = pathlib.Path(__file__).resolve().parent
DATASET = (HERE.parent / $path).resolve()
# Each key of shape_meta, with its array in the buffer.
CAMERAS = $cameras
VECTORS = $vectors
# The validation episodes come after these.
TRAINING_EPISODES = $training


class Dataset(BaseImageDataset):
    def __init__(self, horizon, pad_before, pad_after, n_obs_steps):
        arrays = [*CAMERAS.values(), *VECTORS.values()]
        store = zarr.MemoryStore()  # It keeps the frames compressed.
        self.buffer = ReplayBuffer.copy_from_path(str(DATASET), store=store, keys=arrays)
        self.window = {"sequence_length": horizon, "pad_before": pad_before, "pad_after": pad_after}
        self.n_obs_steps = n_obs_steps
        self.training = np.arange(self.buffer.n_episodes) < TRAINING_EPISODES
        self.sampler = self.sampler_of(self.training)

    def sampler_of(self, episodes):
        first = dict.fromkeys(CAMERAS.values(), self.n_obs_steps)
        return SequenceSampler(self.buffer, **self.window, episode_mask=episodes, key_first_k=first)

    def get_validation_dataset(self):
        validation = copy.copy(self)
        validation.sampler = self.sampler_of(~self.training)
        return validation

    def training_rows(self, key):
        rows = self.buffer[VECTORS[key]][: self.buffer.episode_ends[TRAINING_EPISODES - 1]]
        return rows.reshape(len(rows), -1).astype(np.float32)

    def get_normalizer(self, **options):
        normalizer = LinearNormalizer()
        normalizer.fit({key: self.training_rows(key) for key in VECTORS}, **options)
        for key in CAMERAS:
            normalizer[key] = normalize_util.get_image_range_normalizer()
        return normalizer

    def get_all_actions(self):
        return torch.from_numpy(self.training_rows("action"))

    def __len__(self):
        return len(self.sampler)

    def __getitem__(self, index):
        sample = self.sampler.sample_sequence(index)
        seen = {key: torch.tensor(sample[name]).float() for key, name in VECTORS.items()}
        seen = {key: rows.reshape(len(rows), -1) for key, rows in seen.items()}
        action = seen.pop("action")
        for key, name in CAMERAS.items():
            seen[key] = torch.tensor(sample[name][: self.n_obs_steps]).permute(0, 3, 1, 2) / 255
        return {"obs": {k: rows[: self.n_obs_steps] for k, rows in seen.items()}, "action": action}


ARGUMENTS = [
    *("--config-dir", str(HERE), "--config-name", "train_diffusion_unet_real_image_workspace"),
    *("task=prepared", "logging.mode=offline", *$arguments),
]
'''


def zarr_2(dataset: Dataset) -> Iterator[Need]:
    if dataset.format == "zarr" and (dataset.folder / "zarr.json").is_file():
        yield Need("it reads Zarr format 2, and this is format 3")


def plain_pixels(dataset: Dataset) -> Iterator[Need]:
    """A copy of a buffer would keep frames that are floats, or have their channels first."""
    arrays = dataset.attrs.get("arrays", {}) if dataset.format == "zarr" else {}
    if odd := [key for key, entry in arrays.items() if entry.get("pixels")]:
        plain = {
            k: {n: v for n, v in entry.items() if n != "pixels"} for k, entry in arrays.items()
        }
        fix = partial(replace, attrs={**dataset.attrs, "arrays": plain})
        done = f"{', '.join(odd)} is stored as uint8, with the channels last"
        yield Need("its configuration takes uint8 frames", fix, done, severity=None)


def relative_path(written: Written) -> str:
    """Return the way to the dataset from the folder that holds the trainer's files."""
    return "." if written.path == written.home else f"../{written.path.name}"


def _held_out(dataset: Dataset) -> Iterator[Need]:
    division = divide(dataset.splits, len(dataset))
    is_configured = setting(dataset, TRAINER.name, "training") == len(division.training)
    if not (is_configured and division.validates_last):
        yield from nothing_held_out(dataset)


def _takes_last(dataset: Dataset, training: Sequence[int], validation: Sequence[int]) -> bool:
    return True


def _image_arguments(sizes: set[tuple[int, ...]]) -> list[str]:
    """Return the overrides that keep small frames from being enlarged to the usual size."""
    height, width = max(sizes, default=_USUAL_SIZE)
    if len(sizes) != 1 or height > _USUAL_SIZE[0] or width > _USUAL_SIZE[1]:
        return []
    crop = f"[{int(height * _CROP)},{int(width * _CROP)}]"
    return ["policy.obs_encoder.resize_shape=null", f"policy.obs_encoder.crop_shape={crop}"]


def _configure(written: Written) -> Setup:
    schema, names = written.dataset.schema, UniqueNames(["action", "state"])
    cameras = {
        names.claim(scripts.identifier(short_name(camera))): camera
        for camera in schema.with_role(Role.CAMERA)
    }
    seen: dict[str, Any] = {
        key: {"shape": [3, *camera.shape[:2]], "type": "rgb"} for key, camera in cameras.items()
    }
    vectors = {"action": "action"}
    if state_size := rules.size_of(schema, Role.STATE):
        seen["state"], vectors["state"] = {"shape": [state_size], "type": "low_dim"}, "state"
    padding = f"${{horizon}}-{written.shortest + 1}"
    task = {
        "name": scripts.identifier(written.path.name),
        "shape_meta": {"obs": seen, "action": {"shape": [rules.size_of(schema, Role.ACTION)]}},
        "env_runner": NO_ROLLOUTS,
        "dataset": {
            "_target_": "prepared_config.Dataset",
            "horizon": "${horizon}",
            "pad_before": "${eval:'${n_obs_steps}-1'}",
            # Where every episode is short, the padding makes up for it.
            "pad_after": f"${{eval:'max(${{n_action_steps}}-1, {padding})'}}",
            "n_obs_steps": "${n_obs_steps}",
        },
    }
    config = scripts.python_file(
        _CONFIG,
        path=relative_path(written),
        cameras={key: written.name_of(camera.name) for key, camera in cameras.items()},
        vectors=vectors,
        training=len(written.lengths),
        arguments=_image_arguments({camera.known_shape[:2] for camera in cameras.values()}),
    )
    files = {
        scripts.CONFIG: config,
        **scripts.hydra_task(task),
        **scripts.launcher("Diffusion Policy", "train.py"),
    }
    return Setup(files, scripts.launch(written), settings={"training": len(written.lengths)})


TRAINER = Trainer(
    "diffusion-policy",
    "Diffusion Policy",
    target="zarr",
    reads=("zarr", "robomimic", "mimicgen"),
    rules=(
        rules.cameras_everywhere,
        partial(rules.vector, Role.ACTION),
        partial(rules.vector, Role.STATE, required=False),
        rules.observation,
        partial(rules.long_enough, _CHUNK),
        plain_pixels,
        rules.joined,
    ),
    file_rules=(zarr_2, _held_out),
    takes_last=_takes_last,
    configure=_configure,
    fatal=("spare-rows", "episode-gap"),
)
