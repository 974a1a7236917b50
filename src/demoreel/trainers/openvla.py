"""Prepare data for OpenVLA at c8f03f4 and OpenVLA-OFT at 213c5ff. Octo reads the same files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.contract.auxiliary_files import PREPARED_FOLDER
from demoreel.contract.options import WriteOptions
from demoreel.edit.action_space import to_action_space
from demoreel.edit.converting import DESCRIBE_IT, convert
from demoreel.edit.describing import and_copies
from demoreel.edit.mapped import edit_record, recorded
from demoreel.edit.splits import TRAIN
from demoreel.embodiment.conversion import in_form
from demoreel.formats.rlds.conventions import STEPS
from demoreel.formats.rlds.detect import FEATURES_FILE
from demoreel.formats.rlds.features import parse_features
from demoreel.formats.rlds.layout import INSTRUCTION, VAL
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.model.wording import counted
from demoreel.trainers import rules, scripts
from demoreel.trainers.cameras import view_notes, views
from demoreel.trainers.splits import divide
from demoreel.trainers.statistics import of_steps
from demoreel.trainers.trainer import EpisodeTest, Need, Setup, Trainer, TrainingData, Written

STATISTICS = f"{PREPARED_FOLDER}/dataset_statistics.json"
_POSE = ("position", "rotation", "gripper")
_TWO_ARMS = 14
_OWN_SHARE = 0.05
"""Without a split named val, OpenVLA and Octo keep this share of train from training."""
_FEWEST_TO_HOLD_OUT = 11
_NO_MOTION = 1e-4
_NOTABLE_SHARE = 0.01

_CONFIG = '''\
"""OpenVLA's configuration for this dataset. Importing it adds the entries to its registries."""

import json
import pathlib
$constants
from prismatic.vla.datasets.rlds import dataset
from prismatic.vla.datasets.rlds.oxe import configs, mixtures, transforms

HERE = pathlib.Path(__file__).resolve().parent
NAME = $name
MIXTURE = $mixture


def standardize(trajectory):
    """The files have the names, the action space and the gripper that OpenVLA assumes."""
    return trajectory


def training_statistics(*arguments, **options):
    """OpenVLA would compute its own over every split, the held-out ones included."""
    return json.loads((HERE / "dataset_statistics.json").read_text())


configs.OXE_DATASET_CONFIGS[NAME] = {
    "image_obs_keys": $views,
    "depth_obs_keys": {"primary": None, "secondary": None, "wrist": None},
    "state_obs_keys": $state_keys,
    "state_encoding": configs.StateEncoding.NONE,
    "action_encoding": configs.ActionEncoding[$encoding],
}
transforms.OXE_STANDARDIZATION_TRANSFORMS[NAME] = standardize
mixtures.OXE_NAMED_MIXTURES[MIXTURE] = [(NAME, 1.0)]
dataset.get_dataset_statistics = training_statistics

ARGUMENTS = ["--data_root_dir", str(HERE.parents[1]), "--dataset_name", MIXTURE, *$arguments]
'''

_OFT_CONSTANTS = """\
import importlib.util
import sys

# OFT guesses these from the command line, and its modules copy them as they are imported.
spec = importlib.util.spec_from_file_location(
    "prismatic.vla.constants", "prismatic/vla/constants.py"
)
constants = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(constants)
constants.NUM_ACTIONS_CHUNK = $chunk
constants.ACTION_DIM = $action_size
constants.PROPRIO_DIM = $state_size
constants.ACTION_PROPRIO_NORMALIZATION_TYPE = constants.NormalizationType[$normalization]
print("This dataset's constants replace those:", $chunk, $action_size, $state_size, $normalization)
"""


def _has_two_arms(schema: Schema) -> bool:
    return sum(group.kind == "joint" for group in schema.groups(Role.ACTION)) == 2


def pose_action(dataset: Dataset) -> Iterator[Need]:
    yield from rules.action_of(_POSE, "one end effector's motion and then its gripper", dataset)


def _oft_action(dataset: Dataset) -> Iterator[Need]:
    if not _has_two_arms(dataset.schema):
        yield from pose_action(dataset)
        return
    yield from rules.action_of(("joint", "gripper"), "two arms' joints and grippers", dataset, 2)
    groups = dataset.schema.groups(Role.ACTION)
    if (size := sum(g.size for g in groups if g.kind in ("joint", "gripper"))) != _TWO_ARMS:
        remedy = "Make one arm's pose with --dims, --urdf FILE and --action-space ee=LINK"
        yield Need(f"it takes 14 joint values, and this has {size}", remedy=remedy, options=None)


def relative_pose(dataset: Dataset) -> Iterator[Need]:
    groups = dataset.schema.groups(Role.ACTION)
    if any(group.kind in _POSE[:2] and group.mode == "absolute" for group in groups):
        yield Need(
            "it takes the end effector's motion, and the action holds absolute poses",
            partial(to_action_space, space="offset,base"),
            "each pose of the action is now relative to the same step's state",
        )


def rotation_of(sizes: tuple[int, ...], dataset: Dataset) -> Iterator[Need]:
    """A rotation vector will do for small angles, as in OpenVLA's own LIBERO data."""
    for group in dataset.schema.groups(Role.ACTION):
        if group.kind == "rotation" and group.size not in sizes:
            yield Need(
                f"it takes roll, pitch and yaw, and the rotation is {group.rotation or 'unknown'}",
                _to_angles if group.rotation else None,
                "the action's rotation is now roll, pitch and yaw",
                DESCRIBE_IT.removesuffix("."),
                () if group.rotation else rules.EMBODIMENT,
            )


def _to_angles(dataset: Dataset) -> Dataset:
    """The state keeps its form, since absolute angles would wrap."""
    names = and_copies(dataset, dataset.schema.parts(Role.ACTION))

    def change(field: Field, group: Group) -> Group:
        return in_form(group, "euler_xyz") if field.name in names and group.rotation else group

    summary = "Converted the action's rotation to roll, pitch and yaw"
    edit = edit_record("to_rotation", summary, form="euler_xyz", fields=names)
    return recorded(convert(dataset, change), edit)


def validation(required: bool, dataset: Dataset) -> Iterator[Need]:
    """Declare the split that the trainer would take anyway, so that the statistics leave it out."""
    training, held, _ = divide(dataset.splits, len(dataset))
    is_few = len(training) < _FEWEST_TO_HOLD_OUT
    if held or not training or (is_few and not required):
        return
    if len(training) < 2:
        text = "it needs two episodes, one to train on and one to validate on"
        yield Need(text, remedy="Select more", options=None)
        return
    count = max(1, len(training) - round(len(training) * (1 - _OWN_SHARE)))
    splits = {**dataset.splits, TRAIN: training[:-count], VAL: training[-count:]}
    text = f"without a split named {VAL}, it holds out the last 5% of {TRAIN}"
    yield Need(
        f"{text}, which is no episode here" if is_few else text,
        partial(replace, splits=splits),
        f"{VAL} is the last {counted(count, 'episode')}, as it would hold out the last 5% anyway "
        f"(override: --make-split {VAL}=0.1)",
        severity="error" if is_few else "warning",
    )


def files(dataset: Dataset) -> Iterator[Need]:
    if TRAIN not in dataset.splits:
        yield Need(f"it needs a split named {TRAIN}")
    action = dataset.schema.get("action")
    if action is None or dataset.schema.parts(Role.ACTION) != [action]:
        yield Need("it needs the action as one vector named action")
    for field in (*dataset.schema.parts(Role.ACTION), *dataset.schema.parts(Role.STATE)):
        if _encoding(dataset, field) in ("bytes", "zlib"):
            yield Need(f"it skips TFDS's decoding, so {field.name} would arrive as a string")
    if dataset.schema.with_role(Role.INSTRUCTION) and INSTRUCTION not in dataset.schema:
        yield Need(f"it needs the instruction under the name {INSTRUCTION}")
    # TFDS finds a dataset at ROOT/NAME/VERSION, or at ROOT/NAME/CONFIG/VERSION.
    if dataset.name not in (folder.name for folder in list(dataset.path.parents)[:2]):
        yield Need(f"it looks for the folder {dataset.name}/<version>; rename this one, or copy it")


def _encoding(dataset: Dataset, field: Field) -> str | None:
    leaves = parse_features(dataset.attrs["features"], dataset.path / FEATURES_FILE).leaves
    return next((leaf.encoding for leaf in leaves if leaf.key == STEPS + field.name), None)


def standard_names(dataset: Dataset, options: WriteOptions) -> WriteOptions:
    return replace(options, native=False)


def tfds_folder(path: Path) -> Path:
    if not re.fullmatch("[a-z][a-z0-9_]{0,127}", path.name):
        raise UsageError(
            f"TFDS finds a dataset by its folder's name, and does not take {path.name!r}. Call "
            f"the output {scripts.identifier(path.name)}."
        )
    return path


def statistics(data: TrainingData) -> dict[str, Any]:
    """Return the file's content, and how many steps OpenVLA's own LIBERO recipe would remove."""
    found, no_ops = of_steps(data), 0
    for _, action in data.episodes():
        still = np.linalg.norm(action[:, :-1], axis=1) < _NO_MOTION
        no_ops += int((still & (np.diff(action[:, -1], prepend=action[0, -1]) == 0)).sum())
    zeros = {name: [0.0] * len(values) for name, values in found["action"].items()}
    return {
        "action": found["action"],
        "proprio": found["state"] if data.schema.parts(Role.STATE) else zeros,
        "num_transitions": sum(data.lengths),
        "num_trajectories": len(data.lengths),
        "no_ops": no_ops,
    }


def statistics_file(written: Written) -> tuple[dict[str, Any], list[Note]]:
    content = dict(written.statistics)
    no_ops = content.pop("no_ops")
    if no_ops < _NOTABLE_SHARE * content["num_transitions"]:
        return content, []
    text = (
        f"in {counted(no_ops, 'training step')} of {content['num_transitions']:,} the action is no "
        "motion, which can teach a policy to freeze; --trim-idle cuts those at episodes' ends"
    )
    return content, [Note("warning", text)]


def view_keys(written: Written, chosen: dict[str, Field | None]) -> dict[str, str | None]:
    return {
        view: written.name_of(camera.name).removeprefix("observation/") if camera else None
        for view, camera in chosen.items()
    }


def _chunk(dataset: Dataset) -> int:
    return 25 if _has_two_arms(dataset.schema) else 8


def _long_enough(dataset: Dataset) -> Iterator[EpisodeTest]:
    return rules.long_enough(_chunk(dataset), dataset)


def _configure(is_oft: bool, written: Written) -> Setup:
    schema = written.dataset.schema
    outside, wrists = views(schema)
    action_size, state_size = (rules.size_of(schema, role) for role in (Role.ACTION, Role.STATE))
    chosen: dict[str, Field | None] = {"primary": outside[0]}
    content, notes = statistics_file(written)
    # OFT loads the views of two wrists if the mixture's name has "aloha" in it.
    mixture, constants, arguments = written.path.name, "", []
    if is_oft:
        names = ("left_wrist", "right_wrist") if wrists[1:] else ("wrist",)
        chosen |= zip(names, [*wrists, None], strict=False)
        if ("aloha" in mixture) != bool(wrists[1:]):
            mixture = f"aloha_{mixture}" if wrists[1:] else mixture.replace("aloha", "robot")
        chunk = min(_chunk(written.dataset), written.shortest)
        notes += rules.chunk_notes(chunk, _chunk(written.dataset))
        constants = scripts.python_file(
            _OFT_CONSTANTS,
            chunk=chunk,
            action_size=action_size,
            state_size=state_size,
            normalization="BOUNDS" if action_size == _TWO_ARMS else "BOUNDS_Q99",
        )
        arguments = [
            *("--num_images_in_input", str(sum(map(bool, chosen.values())))),
            *("--use_proprio", str(bool(state_size))),
            *("--use_val_set", str(bool(written.validation))),
        ]
    config = scripts.python_file(
        _CONFIG.replace("$constants", constants),
        name=written.path.name,
        mixture=mixture,
        views=view_keys(written, chosen),
        state_keys=["state"] if state_size else [],
        encoding={7: "EEF_POS", 10: "EEF_R6", _TWO_ARMS: "JOINT_POS_BIMANUAL"}[action_size],
        arguments=arguments,
    )
    title = "OpenVLA-OFT" if is_oft else "OpenVLA"
    return Setup(
        {
            STATISTICS: scripts.json_file(content),
            scripts.CONFIG: config,
            **scripts.launcher(title, "vla-scripts/finetune.py"),
        },
        scripts.launch(written, ("torchrun", "--standalone", "--nproc-per-node", "1")),
        [*view_notes(schema, chosen), *notes],
    )


FIRST_RULES = (
    rules.camera,
    rules.cameras_everywhere,
    rules.instruction,
    partial(rules.vector, Role.ACTION),
    rules.described,
)
GRIPPER = partial(rules.gripper, 1, 0)
_MOTION = (rules.known_modes, relative_pose, partial(rotation_of, (3, 6)), GRIPPER)

TRAINER = Trainer(
    "openvla",
    "OpenVLA",
    target="rlds",
    reads=("rlds",),
    rules=(*FIRST_RULES, pose_action, *_MOTION, partial(validation, False)),
    file_rules=(files,),
    validation_split=VAL,
    options=standard_names,
    destination=tfds_folder,
    statistics=statistics,
    configure=partial(_configure, False),
)
OFT = replace(
    TRAINER,
    name="openvla-oft",
    title="OpenVLA-OFT",
    rules=(*FIRST_RULES, _oft_action, *_MOTION, _long_enough),
    configure=partial(_configure, True),
)
