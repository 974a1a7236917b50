"""Prepare data for the Universal Manipulation Interface's trainer, as of d095ba9."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.edit.action_space import to_action_space
from demoreel.edit.converting import DESCRIBE_IT, to_rotation, to_units
from demoreel.edit.derived import Rule, derive
from demoreel.edit.fields import rename, renamed
from demoreel.edit.images import resize
from demoreel.model.column import Array, ArrayColumn, Column
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema
from demoreel.trainers import rules, scripts
from demoreel.trainers.cameras import views
from demoreel.trainers.diffusion_policy import NO_ROLLOUTS, plain_pixels, relative_path, zarr_2
from demoreel.trainers.splits import nothing_held_out
from demoreel.trainers.trainer import Need, Setup, Trainer, Written

_ARRAYS = {"position": "eef_pos", "rotation": "eef_rot_axis_angle", "gripper": "gripper_width"}
_SIZE = (224, 224)
_HORIZON = 16
_POLICY_FPS, _GOPRO_FPS = 20, 59.94

_CONFIG = '''\
"""UMI's dataset class, pointed at this dataset. task/prepared.yaml names it."""

import pathlib

from diffusion_policy.dataset.umi_dataset import UmiDataset

HERE = pathlib.Path(__file__).resolve().parent
DATASET = (HERE.parent / $path).resolve()


class Dataset(UmiDataset):
    def __init__(self, **options):
        super().__init__(dataset_path=str(DATASET), **options)


ARGUMENTS = [
    *("--config-dir", str(HERE), "--config-name", "train_diffusion_unet_timm_umi_workspace"),
    *("task=prepared", "logging.mode=offline"),
]
'''


def _arms(schema: Schema) -> list[dict[str, tuple[Field, Group]]]:
    """Return each arm's measured position, rotation and gripper, in the action's order of arms."""
    sides = dict.fromkeys(g.side for g in schema.groups(Role.ACTION) if g.kind == "position")
    arms: dict[str | None, dict[str, tuple[Field, Group]]] = {side: {} for side in sides}
    for field in schema.state_fields():
        for group in field.groups:
            is_measured = group.kind in _ARRAYS and group.mode in (None, "absolute")
            if is_measured and (not sides or group.side in sides):
                arms.setdefault(group.side, {}).setdefault(group.kind, (field, group))
    return list(arms.values())


def _measured(dataset: Dataset) -> Iterator[Need]:
    arms = _arms(dataset.schema) or [{}]
    if missing := [kind for kind in _ARRAYS if any(kind not in arm for arm in arms)]:
        remedy = DESCRIBE_IT.removesuffix(".")
        if "position" in missing:
            remedy += ". For joints, add the pose with --urdf FILE --add-pose LINK"
        yield Need(
            "it needs each end effector's measured position, rotation and gripper, and no part of "
            f"the state is known as the {' or '.join(missing)}",
            remedy=remedy,
            options=None,
            blocks=True,
        )


def _action(dataset: Dataset) -> Iterator[Need]:
    """Without an action, UMI takes the poses that follow."""
    if dataset.schema.parts(Role.ACTION):
        what, arms = "each end effector's pose and then its gripper", len(_arms(dataset.schema))
        yield from rules.action_of(tuple(_ARRAYS), what, dataset, arms)


def _absolute_poses(dataset: Dataset) -> Iterator[Need]:
    groups = [*dataset.schema.groups(Role.ACTION)]
    if any(group.mode != "absolute" for group in groups if group.kind != "gripper"):
        yield Need(
            "it takes absolute poses, and the action is relative",
            partial(to_action_space, space="absolute"),
            "the action now holds absolute poses",
        )
    groups += [group for arm in _arms(dataset.schema) for _, group in arm.values()]
    if any(group.kind == "rotation" and group.rotation != "rotvec" for group in groups):
        fix = partial(to_rotation, form="rotvec")
        yield Need("it takes rotation vectors", fix, "rotations are now rotation vectors")


def _units(dataset: Dataset) -> Iterator[Need]:
    groups = [group for arm in _arms(dataset.schema) for _, group in arm.values()]
    groups += dataset.schema.groups(Role.ACTION)
    if any(g.kind != "gripper" and (g.unit not in ("m", "rad") or g.scale) for g in groups):
        fix = partial(to_units, units="rad,m")
        yield Need("it takes metres and radians", fix, "poses are now in metres and radians")


def _opening(dataset: Dataset) -> Iterator[Need]:
    """A width grows as the gripper opens. UMI scales it by its range, so its unit is free."""
    groups = [
        *dataset.schema.groups(Role.ACTION),
        *(a["gripper"][1] for a in _arms(dataset.schema)),
    ]
    if any(group.open is not None and group.open < (group.closed or 0) for group in groups):
        yield from rules.gripper(1, 0, dataset)


def _arrays(dataset: Dataset) -> Iterator[Need]:
    arms = range(len(_arms(dataset.schema)))
    names = [f"robot{arm}_{name}" for arm in arms for name in _ARRAYS.values()]
    if missing := [name for name in names if name not in dataset.schema]:
        done = f"the state is also stored as {', '.join(missing)}"
        yield Need(f"it needs the arrays {', '.join(missing)}", _with_arrays, done)
    for arm in arms:
        if (name := f"robot{arm}_demo_start_pose") not in dataset.schema:
            done = f"{name} is derived, as the pose at each episode's first step"
            yield Need(f"its task reads {name}", partial(_with_start_pose, arm), done)


def _with_arrays(dataset: Dataset) -> Dataset:
    moves, slices = {}, []
    for number, arm in enumerate(_arms(dataset.schema)):
        for kind, (field, group) in arm.items():
            if (name := f"robot{number}_{_ARRAYS[kind]}") in dataset.schema:
                continue
            if field.shape == (group.size,):
                moves[field.name] = name
            else:
                part = Field(name, field.dtype, (group.size,), Role.STATE).part_of(
                    field, group.start
                )
                slices.append(Rule.by_step(part, [field.name], partial(_sliced, group.span)))
    names = [*moves.values(), *(rule.field.name for rule in slices)]
    return rules.derived(renamed(derive(dataset, slices), moves), names)


def _sliced(span: slice, block: Array) -> Array:
    return block.reshape(len(block), -1)[:, span]


def _with_start_pose(arm: int, dataset: Dataset) -> Dataset:
    description = "Derived: the pose at the episode's first step"
    field = Field(
        f"robot{arm}_demo_start_pose", np.dtype(np.float32), (6,), description=description
    )
    rule = Rule(field, (f"robot{arm}_eef_pos", f"robot{arm}_eef_rot_axis_angle"), _first_pose)
    return rules.derived(derive(dataset, [rule]), [field.name])


def _first_pose(field: Field, position: Column, rotation: Column) -> Column:
    first = np.hstack([position[:1], rotation[:1]], dtype=field.dtype)
    return ArrayColumn(field, first.repeat(len(position), axis=0), position.place)


def _cameras(dataset: Dataset) -> Iterator[Need]:
    outside, wrists = views(dataset.schema)
    cameras = [*wrists, *outside]
    if resized := [camera.name for camera in cameras if camera.shape[:2] != _SIZE]:
        yield Need(
            "its vision encoder takes frames of 224x224",
            partial(resize, size=_SIZE, fit="crop", cameras=resized),
            "frames are scaled and cropped to 224x224 (override: --resize 224x224 --fit pad)",
        )
    names = [f"camera{number}_rgb" for number in range(len(cameras))]
    if {camera.name for camera in cameras} != set(names):
        moves = {camera.name: name for camera, name in zip(cameras, names, strict=True)}
        done = ", ".join(f"{new} is {old}" for old, new in moves.items())
        yield Need(f"it needs cameras named {', '.join(names)}", partial(rename, names=moves), done)


def _zipped(dataset: Dataset) -> Iterator[Need]:
    if not dataset.path.is_file():
        yield Need("it opens a zip file, and this is a folder")


def _zip_file(path: Path) -> Path:
    return path if path.suffix.lower() == ".zip" else path / "dataset.zarr.zip"


def _configure(written: Written) -> Setup:
    schema = written.dataset.schema
    stride = max(1, round((written.dataset.fps or _GOPRO_FPS) / _POLICY_FPS))
    timing = {"latency_steps": 0, "down_sample_steps": stride}

    def entry(shape: list[int], kind: str = "low_dim", **more: Any) -> dict[str, Any]:
        usual = {"shape": shape, "type": kind, "horizon": 2, "ignore_by_policy": False}
        return usual | timing | more

    cameras = range(len(schema.with_role(Role.CAMERA)))
    seen = {f"camera{number}_rgb": entry([3, *_SIZE], "rgb") for number in cameras}
    arms = len(_arms(schema))
    for robot in (f"robot{arm}" for arm in range(arms)):
        seen |= {
            f"{robot}_eef_pos": entry([3]),
            f"{robot}_eef_rot_axis_angle": entry([6], raw_shape=[3], rotation_rep="rotation_6d"),
            f"{robot}_gripper_width": entry([1]),
            f"{robot}_eef_rot_axis_angle_wrt_start": entry([6], raw_shape=[3]),
        }
    action = {"shape": [10 * arms], "horizon": _HORIZON, **timing, "rotation_rep": "rotation_6d"}
    task = {
        "name": "umi",
        "shape_meta": {"obs": seen, "action": action},
        "pose_repr": {"obs_pose_repr": "relative", "action_pose_repr": "relative"},
        "env_runner": NO_ROLLOUTS,
        # Its scripts for the real robot read these from the checkpoint.
        "dataset_frequeny": 0,
        "obs_down_sample_steps": stride,
        "dataset": {
            "_target_": "prepared_config.Dataset",
            "shape_meta": "${task.shape_meta}",
            "pose_repr": "${task.pose_repr}",
            # Without padding, an episode shorter than the chunk gives no sample.
            "action_padding": written.shortest <= (_HORIZON - 1) * stride,
            "val_ratio": 0.0,
        },
    }
    files = {
        scripts.CONFIG: scripts.python_file(_CONFIG, path=relative_path(written)),
        **scripts.hydra_task(task),
        **scripts.launcher("UMI", "train.py"),
    }
    return Setup(files, scripts.launch(written))


TRAINER = Trainer(
    "umi",
    "UMI",
    target="zarr",
    reads=("zarr",),
    rules=(
        rules.camera,
        rules.cameras_everywhere,
        _cameras,
        plain_pixels,
        partial(rules.vector, Role.ACTION, required=False),
        _measured,
        _action,
        rules.known_modes,
        _absolute_poses,
        _units,
        _opening,
        _arrays,
        partial(rules.joined, roles=(Role.ACTION,)),
    ),
    file_rules=(zarr_2, _zipped, nothing_held_out),
    destination=_zip_file,
    configure=_configure,
    fatal=("spare-rows",),
)
