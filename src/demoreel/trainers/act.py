"""Prepare data for ALOHA's ACT, as of 742c753, and Mobile ALOHA's ACT++, as of 26bab07."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.contract.auxiliary_files import PREPARED_FOLDER
from demoreel.contract.options import WriteOptions
from demoreel.contract.reader import ReadOptions
from demoreel.edit.action_space import to_action_space
from demoreel.edit.derived import Rule, derive
from demoreel.edit.fields import set_action
from demoreel.edit.images import resize
from demoreel.edit.mapped import known_lengths, map_episodes
from demoreel.formats.hdf5.conventions import ALOHA_IMAGES, ALOHA_STATE
from demoreel.formats.hdf5.layout import ALOHA_VELOCITY, plan_aloha
from demoreel.formats.registry import find_format
from demoreel.model.column import ArrayColumn, Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.trainers import rules, scripts
from demoreel.trainers.record import setting
from demoreel.trainers.splits import divide, nothing_held_out
from demoreel.trainers.statistics import of_steps
from demoreel.trainers.trainer import Need, Setup, Trainer, Written

_JOINTS = 14
_CHUNK = 100
_LAYOUTS = ("aloha", "agilex")
_SMALLEST_STD = 0.01

_CONFIG = '''\
"""ACT's task entry for this dataset. Importing it registers the task."""

import pathlib
import sys
import types

HERE = pathlib.Path(__file__).resolve().parent
NAME = $name
TASK = {
    "dataset_dir": str(HERE.parent),
    "num_episodes": $episodes,
    "episode_len": $longest,
    "camera_names": $cameras,
}

try:
    from aloha_scripts import constants
except ImportError:  # Training needs nothing else of the robot's package.
    constants = sys.modules["aloha_scripts.constants"] = types.SimpleNamespace(TASK_CONFIGS={})
    sys.modules["aloha_scripts"] = types.SimpleNamespace(constants=constants)
constants.TASK_CONFIGS[NAME] = TASK

ARGUMENTS = [
    *("--task_name", NAME, "--ckpt_dir", "checkpoints/" + NAME, "--policy_class", "ACT"),
    *("--chunk_size", $chunk, "--kl_weight", "10", "--hidden_dim", "512"),
    *("--dim_feedforward", "3200", "--batch_size", "8", "--lr", "1e-5", "--seed", "0"),
    *$arguments,
]
'''

_UNEQUAL_LENGTHS = """
# ACT stacks whole episodes, for its statistics and in each batch, and these differ in length.
import json

import numpy as np
import torch
import utils


class PaddedDataset(utils.EpisodicDataset):
    def __getitem__(self, index):
        images, qpos, actions, is_pad = super().__getitem__(index)
        missing = TASK["episode_len"] - len(is_pad)
        actions = torch.nn.functional.pad(actions, (0, 0, 0, missing))
        return images, qpos, actions, torch.nn.functional.pad(is_pad, (0, missing), value=True)


def stored_statistics(*arguments):
    stats = json.loads((HERE / "dataset_stats.json").read_text())
    return {name: np.array(values, np.float32) for name, values in stats.items()}


utils.EpisodicDataset, utils.get_norm_stats = PaddedDataset, stored_statistics
"""


_SHORT_EPISODES = """
# ACT++ pads actions only to the longest episode of each split, which may be under a chunk here.
import utils


class PaddedDataset(utils.EpisodicDataset):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.max_episode_len = max(self.max_episode_len, self.chunk_size)


utils.EpisodicDataset = PaddedDataset
"""

_ENCODER = """
# As published, ACT++ builds a whole transformer in place of its encoder, and fails on any data.
import detr.models
from detr.models import detr_vae, transformer


def build_with_encoder(args):
    model = detr_vae.build(args)
    if isinstance(model.encoder, transformer.Transformer):
        model.encoder = detr_vae.build_encoder(args)
    return model


detr.models.build_vae = build_with_encoder
"""


def _fourteen_joints(dataset: Dataset) -> Iterator[Need]:
    schema = dataset.schema
    arms, *others = schema.parts(Role.ACTION)
    action_size = rules.size_of(schema, Role.ACTION)
    if arms.size == _JOINTS and [part.name for part in others] == ["base_action"]:
        # The base's action stays an array of its own, where ACT++ looks for it.
        yield Need("the base is apart", partial(set_action, fields=[arms.name]), severity=None)
        action_size = _JOINTS
    for role, size in ((Role.ACTION, action_size), (Role.STATE, rules.size_of(schema, Role.STATE))):
        if size != _JOINTS:
            remedy = f"Choose those with --dims '{role}[...]', or train ACT with --for lerobot"
            text = f"its model takes {_JOINTS} {role} values, and this has {size}"
            yield Need(text, remedy=remedy, options=None, blocks=True)


def _targets(dataset: Dataset) -> Iterator[Need]:
    if any(g.kind == "joint" and g.is_relative for g in dataset.schema.groups(Role.ACTION)):
        yield Need(
            "it takes absolute joint targets, and the action is relative",
            partial(to_action_space, space="absolute"),
            "the action now holds absolute targets",
        )


def _two_episodes(dataset: Dataset) -> Iterator[Need]:
    if len(divide(dataset.splits, len(dataset)).training) == 1:
        text = "it needs two training episodes, since it draws one to validate on"
        yield Need(text, remedy="Select more", options=None)


def _one_size(dataset: Dataset) -> Iterator[Need]:
    sizes = {camera.known_shape[:2] for camera in dataset.schema.with_role(Role.CAMERA)}
    if len(sizes) > 1:
        height, width = max(sizes, key=np.prod)
        cameras = [camera.name for camera in dataset.schema.with_role(Role.CAMERA)]
        yield Need(
            "it needs cameras of one size",
            partial(resize, size=(height, width), fit="pad", cameras=cameras),
            f"every camera is scaled and padded to {height}x{width} (override: --resize HxW)",
        )


def _velocity(dataset: Dataset) -> Iterator[Need]:
    is_native = dataset.format in _LAYOUTS
    if ALOHA_VELOCITY not in (dataset.schema if is_native else plan_aloha(dataset, WriteOptions())):
        per = "second" if dataset.fps else "step"
        yield Need(
            f"its loader reads {ALOHA_VELOCITY}, which the dataset lacks",
            _with_velocity,
            f"{ALOHA_VELOCITY} is derived, as the state's change a {per}. The loader reads it, "
            "and the model does not use it",
        )


def _with_velocity(dataset: Dataset) -> Dataset:
    description = "Derived from the joint positions by finite differences"
    field = Field(ALOHA_VELOCITY, np.dtype(np.float32), (_JOINTS,), description=description)
    parts = tuple(part.name for part in dataset.schema.parts(Role.STATE))
    rule = Rule(field, parts, partial(_differences, dataset.fps or 1))
    return rules.derived(derive(dataset, [rule]), [field.name])


def _differences(fps: float, field: Field, *columns: Column) -> Column:
    steps = len(columns[0])
    joints = np.hstack([np.reshape(c[:], (steps, c.field.size)) for c in columns], dtype=np.float64)
    change = np.gradient(joints, axis=0) * fps if steps > 1 else np.zeros_like(joints)
    return ArrayColumn(field, change.astype(field.dtype), columns[0].place)


def _plain_names(dataset: Dataset) -> Iterator[Need]:
    """A mirror image would be written as `mirror_episode_N.hdf5`, which ACT never opens."""
    yield Need("its files are numbered", partial(map_episodes, change=_unmarked), severity=None)


def _unmarked(episode: Episode) -> Episode:
    return episode.changed(origin=replace(episode.origin, mirrored=False))


def _stored_attributes(dataset: Dataset) -> Mapping[str, Any]:
    """Return the first file's own attributes. The sidecar would give those of its source."""
    file = dataset.folder / dataset[0].origin.file
    return find_format(file).open_dataset(file, ReadOptions(follow_links=True))[0].attrs


def _act_files(dataset: Dataset) -> Iterator[Need]:
    if any(camera.encoded for camera in dataset.schema.with_role(Role.CAMERA)):
        yield Need("it never decodes JPEG, so it needs raw frames")
    if dataset and "sim" not in _stored_attributes(dataset):
        yield Need("its loader reads the attribute sim, which the files lack")
    names = (f"episode_{number}.hdf5" for number in range(len(dataset)))
    if missing := next((name for name in names if not (dataset.folder / name).is_file()), None):
        yield Need(f"it opens only episode_N.hdf5, numbered from 0, and there is no {missing}")
    lengths = set(known_lengths(dataset, dataset.numbers)) - {None}
    if len(lengths) > 1 and not setting(dataset, TRAINER.name, "pads"):
        yield Need("unless it is configured to pad them, it needs episodes of one length")


def _act_plus_plus_files(dataset: Dataset) -> Iterator[Need]:
    found = [path for path in dataset.folder.rglob("*.hdf5") if "features" not in path.name]
    if len(found) != len(dataset):
        yield Need(
            f"it takes each .hdf5 file below the folder for an episode, and finds {len(found):,} "
            f"in place of {len(dataset):,}"
        )
    is_jpeg = any(camera.encoded for camera in dataset.schema.with_role(Role.CAMERA))
    if dataset and is_jpeg != bool(_stored_attributes(dataset).get("compress")):
        yield Need("it decodes frames if the attribute compress says so, and that is wrong here")


def _raw_frames(dataset: Dataset, options: WriteOptions) -> WriteOptions:
    if options.jpeg_quality or options.quality not in (None, "lossless"):
        raise UsageError("ACT reads only raw frames. Leave out the quality, or use --for act++.")
    return replace(options, quality="lossless")


def _task(written: Written, arguments: list[str]) -> str:
    cameras = written.dataset.schema.with_role(Role.CAMERA)
    return scripts.python_file(
        _CONFIG,
        # A name that starts with sim_ would be looked up among the simulator's tasks.
        name=f"prepared_{scripts.identifier(written.path.name)}",
        episodes=len(written.lengths),
        longest=written.longest,
        cameras=[written.name_of(c.name).removeprefix(f"{ALOHA_IMAGES}/") for c in cameras],
        chunk=str(min(_CHUNK, written.longest)),
        arguments=arguments,
    )


def _configure(written: Written) -> Setup:
    count, stats = sum(written.lengths), {}
    for name, key in (("qpos", "state"), ("action", "action")):
        # ACT takes PyTorch's unbiased estimate, and keeps it away from zero.
        std = np.multiply(written.statistics[key]["std"], np.sqrt(count / max(count - 1, 1)))
        stats[f"{name}_mean"] = written.statistics[key]["mean"]
        stats[f"{name}_std"] = np.maximum(std, _SMALLEST_STD).tolist()
    pads = len(set(written.lengths)) > 1
    files = {
        f"{PREPARED_FOLDER}/dataset_stats.json": scripts.json_file(stats),
        scripts.CONFIG: _task(written, ["--num_epochs", "2000"]) + _UNEQUAL_LENGTHS * pads,
        **scripts.launcher("ACT", "imitate_episodes.py"),
    }
    return Setup(files, scripts.launch(written), settings={"pads": pads})


def _configure_plus_plus(written: Written) -> Setup:
    # Its evaluation drives the real robot, so it is put past the last step.
    arguments = ["--num_steps", "100000", "--eval_every", "1000000000", "--save_every", "5000"]
    pads = written.shortest < _CHUNK
    files = {
        scripts.CONFIG: _task(written, arguments) + _SHORT_EPISODES * pads + _ENCODER,
        **scripts.launcher("ACT++", "imitate_episodes.py"),
    }
    return Setup(files, scripts.launch(written))


_RULES = (
    rules.camera,
    rules.cameras_everywhere,
    _one_size,
    _two_episodes,
    partial(rules.vector, Role.ACTION),
    partial(rules.vector, Role.STATE),
    _fourteen_joints,
    _targets,
    partial(rules.gripper, 1, 0, required=False),
    _velocity,
)
_FILE_RULES = (
    partial(rules.named, Role.ACTION, "action"),
    partial(rules.named, Role.STATE, ALOHA_STATE),
    nothing_held_out,
)

TRAINER = Trainer(
    "act",
    "ACT",
    target="aloha",
    reads=_LAYOUTS,
    rules=(*_RULES, _plain_names),
    file_rules=(*_FILE_RULES, _act_files),
    options=_raw_frames,
    statistics=of_steps,
    configure=_configure,
)
PLUS_PLUS = Trainer(
    "act++",
    "ACT++",
    target="aloha",
    reads=_LAYOUTS,
    rules=_RULES,
    file_rules=(*_FILE_RULES, _act_plus_plus_files),
    configure=_configure_plus_plus,
)
