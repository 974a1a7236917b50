"""What each trainer needs of a dataset, from reading its loader."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from demoreel.edit.mapped import known_lengths
from demoreel.edit.naming import vector_parts
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Role
from demoreel.model.wording import some_of


class Need(NamedTuple):
    text: str
    options: tuple[str, ...] | None = ()
    """What the conversion needs in order to meet it. None if no conversion can."""
    binding: bool = True


class Trainer(NamedTuple):
    target: str
    formats: tuple[str, ...]
    needs: Callable[[Dataset], Iterator[Need]]
    fatal: tuple[str, ...] = ()
    """The codes of warnings that this trainer does not survive."""
    next_step: Callable[[Dataset], str] | None = None
    """How to point the trainer at a dataset that it takes."""


def _vector(dataset: Dataset, role: Role, *names: str) -> Iterator[Need]:
    """With `names`, the trainer looks for one of those."""
    if any(name in dataset.schema for name in names):
        return
    candidates = [f.name for f in dataset.schema.with_role(role) if not (f.varies or f.optional)]
    text = f"it needs the {role} as one vector" + (f" named {names[0]}" if names else "")
    if role in dataset.schema.vectors:
        yield from [Need(text)] if names else ()
    elif candidates:
        yield Need(f"{text}; check the parts and their order", (f"--{role}", ",".join(candidates)))
    else:
        yield Need(f"no field is known as the {role}; if one is, convert with --{role}", None)


def _prompt(dataset: Dataset) -> Iterator[Need]:
    if not dataset.schema.with_role(Role.INSTRUCTION):
        yield Need("it needs an instruction", ("--task", "TEXT"))


def _camera(dataset: Dataset) -> Iterator[Need]:
    if not dataset.schema.with_role(Role.CAMERA):
        yield Need("it needs a camera, and the dataset has none", None)


def _one_split(dataset: Dataset) -> Iterator[Need]:
    if "train" in dataset.splits and len(dataset.splits["train"]) < len(dataset):
        others = some_of([name for name in dataset.splits if name != "train"] or ["the rest"])
        text = f"it ignores splits, so it would train on {others} too; convert with --split train"
        yield Need(text, binding=False)


def _lerobot(dataset: Dataset) -> Iterator[Need]:
    yield from _vector(dataset, Role.ACTION, "action")
    for need in _vector(dataset, Role.STATE, "observation.state"):
        yield need._replace(binding=need.options is not None)
    yield from _one_split(dataset)


def _openpi(dataset: Dataset) -> Iterator[Need]:
    yield from _vector(dataset, Role.ACTION)
    yield from _vector(dataset, Role.STATE)
    yield from _camera(dataset)
    yield from _prompt(dataset)
    yield from _one_split(dataset)


def _start_openpi(dataset: Dataset) -> str:
    schema = dataset.schema
    vectors = [*vector_parts(schema, Role.STATE), *vector_parts(schema, Role.ACTION)]
    keys = ", ".join(field.name for field in (*schema.with_role(Role.CAMERA), *vectors))
    return (
        "move or link the dataset to $HF_LEROBOT_HOME/<repo_id>, where it looks. In its data "
        f"config, set prompt_from_task and use these keys: {keys}"
    )


def _gr00t(dataset: Dataset) -> Iterator[Need]:
    yield from _vector(dataset, Role.ACTION, "action")
    yield from _vector(dataset, Role.STATE, "observation.state")
    yield from _camera(dataset)
    yield from _prompt(dataset)
    if not all(camera.video for camera in dataset.schema.with_role(Role.CAMERA)):
        yield Need("it needs cameras stored as mp4")
    if not (dataset.folder / "meta/modality.json").is_file():
        yield Need("it needs meta/modality.json")
    for name in ("action", "observation.state"):
        if name in dataset.schema and dataset.schema[name].dtype != np.float32:
            yield Need(f"its guide asks for {name} as float32", binding=False)


def _openvla(dataset: Dataset) -> Iterator[Need]:
    yield from _vector(dataset, Role.ACTION, "action")
    yield from _camera(dataset)
    yield from _prompt(dataset)
    yield from _validation(dataset)
    parts = vector_parts(dataset.schema, Role.ACTION)
    size = sum(part.size for part in parts)
    if Role.ACTION in dataset.schema.vectors and size not in (7, 10):
        yield Need(f"it takes end-effector actions of 7 or 10 values, and these have {size}", None)
    elif any("joint" in name.lower() for part in parts for name in part.dimension_names or ()):
        yield Need("it takes end-effector actions, and these are named as joints", binding=False)
    if dataset.format == "rlds" and _named_folder(dataset) is None:
        yield Need(f"it looks for the folder {dataset.name}/<version>; rename this one, or copy it")


def _validation(dataset: Dataset) -> Iterator[Need]:
    """Without a split named val, OpenVLA holds out the last 5% of train."""
    splits = dataset.splits
    if dataset.format == "rlds" and "train" not in splits:
        text = "it needs a split named train"
    elif "val" not in splits and len(splits.get("train", dataset)) <= 10:
        text = "so few episodes need a split named val"
    else:
        return
    if len(dataset) < 2:
        yield Need("it needs two episodes, one to train on and one to validate on", None)
    else:
        yield Need(text, ("--make-split", "val=0.2" if len(dataset) <= 10 else "val=0.1"))


def _named_folder(dataset: Dataset) -> Path | None:
    """TFDS finds a dataset at ROOT/NAME/VERSION, or at ROOT/NAME/CONFIG/VERSION."""
    return next((at for at in list(dataset.path.parents)[:2] if at.name == dataset.name), None)


def _start_openvla(dataset: Dataset) -> str:
    root = (_named_folder(dataset) or dataset.path).parent
    return f"add {dataset.name} to its configs.py and transforms.py. The data root is {root}"


def _act(dataset: Dataset) -> Iterator[Need]:
    yield from _vector(dataset, Role.ACTION, "action")
    yield from _vector(dataset, Role.STATE, "observations/qpos")
    yield from _camera(dataset)
    if not any(name.endswith(("qvel", "velocity")) for name in dataset.schema):
        yield Need("its loader reads observations/qvel, which the dataset lacks", binding=False)
    sizes = sorted({camera.shape[:2] for camera in dataset.schema.with_role(Role.CAMERA)}, key=str)
    if len(sizes) > 1:
        yield Need("it needs cameras of one size", ("--resize", "480x640"))
    if len(set(known_lengths(dataset, dataset.numbers)) - {None}) > 1:
        yield Need("the original ACT, unlike ACT++, needs episodes of one length", binding=False)


def _diffusion_policy(dataset: Dataset) -> Iterator[Need]:
    yield from _vector(dataset, Role.ACTION)
    schema = dataset.schema
    if not (
        schema.with_role(Role.CAMERA)
        or schema.with_role(Role.STATE)
        or Role.STATE in schema.vectors
    ):
        yield Need("it needs a camera or a state to observe, and no field is known as either", None)
    if dataset.format == "zarr" and (dataset.folder / "zarr.json").is_file():
        yield Need("it reads Zarr format 2, and this is format 3")


_V2 = ("lerobot-v2.1", "lerobot-v2.0")
TRAINERS = {
    "lerobot": Trainer("lerobot", ("lerobot",), _lerobot, ("missing-statistics",)),
    "openpi": Trainer("lerobot-v2.1", _V2, _openpi, next_step=_start_openpi),
    "gr00t": Trainer("lerobot-v2.1", _V2, _gr00t),
    "openvla": Trainer("rlds", ("rlds",), _openvla, next_step=_start_openvla),
    "act": Trainer("aloha", ("aloha", "agilex"), _act),
    "diffusion-policy": Trainer(
        "zarr", ("zarr", "robomimic", "mimicgen"), _diffusion_policy, ("spare-rows", "episode-gap")
    ),
}


def find_trainer(name: str) -> Trainer:
    if name not in TRAINERS:
        raise UsageError(f"--for cannot be {name!r}. Use one of: {', '.join(TRAINERS)}.")
    return TRAINERS[name]
