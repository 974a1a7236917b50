"""Prepare data for robomimic's behaviour cloning, as of 0.3 and 0.5."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from demoreel.contract.auxiliary_files import PREPARED_FOLDER
from demoreel.edit.splits import TRAIN
from demoreel.formats.hdf5.schema import OBSERVED
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema, can_join
from demoreel.trainers import rules, scripts
from demoreel.trainers.record import setting
from demoreel.trainers.splits import divide, nothing_held_out
from demoreel.trainers.statistics import of_steps
from demoreel.trainers.trainer import EpisodeTest, Need, Setup, Trainer, Written

_CONFIG = f"{PREPARED_FOLDER}/bc.json"
_VALID = "valid"
_OBS = f"{OBSERVED}/"


def _vectors(schema: Schema) -> list[Field]:
    """Return the state's parts. robomimic joins them itself, so their order need not be known."""
    return schema.parts(Role.STATE) or list(filter(can_join, schema.with_role(Role.STATE)))


def _observation(dataset: Dataset) -> Iterator[Need]:
    if not _vectors(dataset.schema):
        yield from rules.observation(dataset)


def _masks(dataset: Dataset) -> Iterator[Need]:
    training = divide(dataset.splits, len(dataset)).training
    if len(training) == len(dataset) or setting(dataset, TRAINER.name, "filter") == len(training):
        return
    if sorted(dataset.splits.get(TRAIN, ())) == training:
        text = f"it would train on held-out episodes unless train.hdf5_filter_key is {TRAIN}"
        yield Need(text, severity="warning")
    else:
        yield from nothing_held_out(dataset)


def _unit_range(dataset: Dataset) -> Iterator[EpisodeTest]:
    if "actions" in dataset.schema and not setting(dataset, TRAINER.name, "normalises"):
        training = divide(dataset.splits, len(dataset)).training
        numbers = frozenset(dataset.numbers[position] for position in training)
        yield EpisodeTest(partial(_leaves_unit_range, numbers), "", (), ())


def _leaves_unit_range(training: frozenset[int], episode: Episode) -> str | None:
    is_wide = episode.origin.episode in training and np.abs(episode["actions"][:]).max() > 1
    return "its policies give actions from -1 to 1, and these go further" if is_wide else None


def _one_file(dataset: Dataset) -> Iterator[Need]:
    if dataset and dataset[0].origin.file != dataset[-1].origin.file:
        yield Need("it needs the episodes in one file")


def _configure(written: Written) -> Setup:
    schema = written.dataset.schema
    cameras, vectors = (
        [
            name.removeprefix(_OBS)
            for field in fields
            if (name := written.name_of(field.name)).startswith(_OBS)
        ]
        for fields in (schema.with_role(Role.CAMERA), _vectors(schema))
    )
    train: dict[str, Any] = {
        # robomimic would put a relative folder inside its own package.
        "output_dir": "~/robomimic_runs",
        "hdf5_filter_key": TRAIN if written.dataset.splits else None,
        "hdf5_validation_filter_key": _VALID if written.validation else None,
        "hdf5_load_next_obs": False,
        "hdf5_cache_mode": "low_dim" if cameras else "all",
        "dataset_keys": ["actions"],
        **({"batch_size": 16, "num_data_workers": 2} if cameras else {}),
    }
    action, notes = written.statistics["action"], []
    if normalises := min(action["min"]) < -1 or max(action["max"]) > 1:
        train["action_config"] = {"actions": {"normalization": "min_max"}}
        text = "the actions go beyond -1 to 1, so the configuration scales them"
        notes.append(Note("note", f"{text}, which takes a newer robomimic than 0.3"))
    config = {
        "algo_name": "bc",
        "experiment": {
            "name": scripts.identifier(written.path.name),
            "validate": bool(written.validation),
            "rollout": {"enabled": False},
            "render_video": False,
        },
        "train": train,
        "observation": {"modalities": {"obs": {"low_dim": vectors, "rgb": cameras}}},
    }
    file = written.path / "demo.hdf5" if written.path == written.home else written.path
    command = [
        *("python", "-m", "robomimic.scripts.train"),
        *("--config", str(written.home / _CONFIG), "--dataset", str(file)),
    ]
    settings = {"filter": len(written.lengths), "normalises": normalises}
    return Setup({_CONFIG: scripts.json_file(config) + "\n"}, command, notes, settings)


TRAINER = Trainer(
    "robomimic",
    "robomimic",
    target="robomimic",
    reads=("robomimic", "mimicgen", "libero", "isaac-lab"),
    rules=(
        rules.cameras_everywhere,
        partial(rules.vector, Role.ACTION),
        _observation,
        partial(rules.gripper, -1, 1, required=False),
    ),
    file_rules=(partial(rules.named, Role.ACTION, "actions"), _one_file, _masks, _unit_range),
    validation_split=_VALID,
    statistics=of_steps,
    configure=_configure,
    in_repository=False,
)
