"""Whether a trainer takes a dataset as it is, and the command that makes one it does."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from demoreel.contract.findings import KINDS, Finding, found
from demoreel.edit.mapped import known_lengths
from demoreel.edit.naming import vector_parts
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Role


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
        yield Need(f"it needs a {role}, and the dataset has none", None)


def _prompt(dataset: Dataset) -> Iterator[Need]:
    if not dataset.schema.with_role(Role.INSTRUCTION):
        yield Need("it needs an instruction", ("--task", "TEXT"))


def _camera(dataset: Dataset) -> Iterator[Need]:
    if not dataset.schema.with_role(Role.CAMERA):
        yield Need("it needs a camera, and the dataset has none", None)


def _lerobot(dataset: Dataset) -> Iterator[Need]:
    yield from _vector(dataset, Role.ACTION, "action")
    for need in _vector(dataset, Role.STATE, "observation.state"):
        yield need._replace(binding=need.options is not None)


def _openpi(dataset: Dataset) -> Iterator[Need]:
    yield from _vector(dataset, Role.ACTION)
    yield from _vector(dataset, Role.STATE)
    yield from _camera(dataset)
    yield from _prompt(dataset)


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
    if dataset.format == "rlds":
        if "train" not in dataset.splits:
            yield Need("it needs a split named train", ("--make-split", "val=0.1"))
        elif "val" not in dataset.splits and len(dataset.splits["train"]) <= 10:
            yield Need("its last 5% of train is no episode here", ("--make-split", "val=0.2"))
    elif len(dataset) <= 10 and "val" not in dataset.splits:
        yield Need("so few episodes need a split named val", ("--make-split", "val=0.2"))
    size = sum(part.size for part in vector_parts(dataset.schema, Role.ACTION))
    if Role.ACTION in dataset.schema.vectors and size not in (7, 10):
        yield Need(f"it takes end-effector actions of 7 or 10 values, and these have {size}", None)
    yield Need("add the dataset's name to its configs.py and transforms.py", binding=False)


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
    if dataset.format == "zarr" and (dataset.folder / "zarr.json").is_file():
        yield Need("it reads Zarr format 2, and this is format 3")


_V2 = ("lerobot-v2.1", "lerobot-v2.0")
TRAINERS = {
    "lerobot": Trainer("lerobot", ("lerobot",), _lerobot, ("missing-statistics",)),
    "openpi": Trainer("lerobot-v2.1", _V2, _openpi),
    "gr00t": Trainer("lerobot-v2.1", _V2, _gr00t),
    "openvla": Trainer("rlds", ("rlds",), _openvla),
    "act": Trainer("aloha", ("aloha", "agilex"), _act),
    "diffusion-policy": Trainer(
        "zarr", ("zarr", "robomimic", "mimicgen"), _diffusion_policy, ("spare-rows", "episode-gap")
    ),
}


def find_trainer(name: str) -> Trainer:
    if name not in TRAINERS:
        raise UsageError(f"--for cannot be {name!r}. Use one of: {', '.join(TRAINERS)}.")
    return TRAINERS[name]


def judge_fit(
    dataset: Dataset, name: str, findings: Sequence[Finding]
) -> tuple[list[Finding], str | None]:
    """What stands in the trainer's way, and the command that removes it."""
    trainer = find_trainer(name)
    needs = list(trainer.needs(dataset))
    if dataset.format not in trainer.formats:
        needs.append(Need(f"it reads {' or '.join(trainer.formats)}, and this is {dataset.format}"))
    if dataset.fps is None and trainer.target.startswith("lerobot"):
        needs.append(Need("it needs a frame rate, and the dataset states none", ("--fps", "HZ")))
    fatal = sorted({finding.code for finding in findings}.intersection(trainer.fatal))
    needs += [Need(f"it does not get past {code}") for code in fatal]
    verdicts = [
        found("trainer-refuses" if need.binding else "trainer-caveat", f"{name}: {need.text}")
        for need in needs
    ]
    binding = [need for need in needs if need.binding]
    if any(need.options is None for need in binding):
        return verdicts, None
    source, commands = str(dataset.path), []
    stem = dataset.name
    if any(f.severity == "error" and KINDS[f.code].repair != "keeps" for f in findings):
        commands.append(["repair", source, source := f"{stem}-repaired"])
    if binding:
        options = [option for need in binding for option in need.options or ()]
        commands.append(["convert", source, f"{stem}-{name}", "--to", trainer.target, *options])
    return verdicts, " && ".join(shlex.join(["demoreel", *words]) for words in commands) or None
