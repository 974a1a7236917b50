"""Plan the arrays of an ALOHA or a robomimic file."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import Output, OutputPlan, UniqueNames, short_name
from demoreel.contract.writer import Advance
from demoreel.formats.hdf5.conventions import ALOHA_DEPTH, ALOHA_IMAGES, ALOHA_STATE
from demoreel.formats.hdf5.output_file import Progress, safe_path
from demoreel.formats.hdf5.schema import OBSERVED
from demoreel.formats.hdf5.steps import JPEG_SIZES
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.schema import can_join

INSTRUCTION = "language_instruction"
ALOHA_VELOCITY = "observations/qvel"

_ALOHA_VECTORS = {
    ALOHA_VELOCITY: ("qvel", "velocity", "joint_vel", "joint_velocity", "joint_velocities"),
    "observations/effort": ("effort",),
    "base_action": ("base_action",),
}
_ALOHA_GROUPS = {Role.CAMERA: ALOHA_IMAGES, Role.DEPTH: ALOHA_DEPTH, Role.STATE: "observations"}
_OBSERVED_ROLES = (Role.CAMERA, Role.DEPTH, Role.STATE)


def plan_aloha(dataset: Dataset, options: WriteOptions) -> OutputPlan:
    plan, schema = _start_plan(dataset, options, "ALOHA", "action", np.float32), dataset.schema
    if not _keep_own(plan, dataset, options, ALOHA_STATE, Role.STATE):
        plan.add_vector(Role.STATE, ALOHA_STATE)
    width = plan.outputs[ALOHA_STATE].field.size if ALOHA_STATE in plan else 0
    for name, usual in _ALOHA_VECTORS.items():
        found = [f for f in schema.values() if can_join(f) and _last_word(f) in usual]
        # A tool's velocity is no joint velocity.
        found = [f for f in found if f.size == width or _last_word(f) == name.rpartition("/")[2]]
        if not _keep_own(plan, dataset, options, name) and len(found) == 1:
            plan.add(Output.joined(name, found, np.float32))
    _add_rest(plan, options, lambda field: _ALOHA_GROUPS.get(field.role), ALOHA_IMAGES)
    return plan


def plan_robomimic(dataset: Dataset, options: WriteOptions) -> OutputPlan:
    def widest(role: Role) -> Any:
        fits = all(np.can_cast(part.dtype, np.float32) for part in dataset.schema.parts(role))
        return np.float32 if fits else np.float64

    plan = _start_plan(dataset, options, "robomimic", "actions", widest(Role.ACTION))
    for role, name, dtype in ((Role.REWARD, "rewards", np.float64), (Role.DONE, "dones", np.int64)):
        if not _keep_own(plan, dataset, options, name):
            plan.add_signal(role, name, dtype)
    state, name = dataset.schema.vectors.get(Role.STATE), f"{OBSERVED}/state"
    parts = set(state.parts if state else ())
    joins = state is not None and state.chosen_by_user and len(state.parts) > 1

    def group_of(field: Field) -> str | None:
        return OBSERVED if field.role in _OBSERVED_ROLES or field.name in parts else None

    if joins and not options.native:
        plan.add_vector(Role.STATE, name, widest(Role.STATE))
    _add_rest(plan, options, group_of, OBSERVED)
    if joins and options.native:
        plan.add_vector(Role.STATE, name, widest(Role.STATE))
    return plan


def array_form(output: Output) -> tuple[str, str]:
    field = output.field
    if field.role is Role.CAMERA:
        return "column", f"raw {shape_text(field.shape[:2])}"
    return "column", f"{field.dtype_name} {shape_text(field.shape)}"


def array_bytes(output: Output) -> int:
    return 0 if output.field.is_text else output.field.size * output.field.dtype.itemsize


def outputs_in(
    plan: OutputPlan, episode: Episode, advance: Advance, check: Callable[[], None]
) -> Iterator[tuple[Output, Progress]]:
    """Yield the outputs that this episode has, each with its share of the progress."""
    present = [output for output in plan if output.is_in(episode)]
    total = episode.length * sum(output.field.size + 1 for output in present)
    for output in present:

        def progress(steps: int, share: float = (output.field.size + 1) / total) -> None:
            check()
            advance(steps * share)

        yield output, progress


class _Paths(UniqueNames):
    """This hands out paths that are no group's and lie below no array."""

    def __init__(self) -> None:
        super().__init__([JPEG_SIZES], keep_case=True)
        self._groups: set[str] = set()

    def claim(self, wanted: str) -> str:
        levels = wanted.split("/")
        groups = ["/".join(levels[:count]) for count in range(1, len(levels))]
        if any(group in self for group in groups):
            wanted, groups = "_".join(levels), []
        while (name := super().claim(wanted)) in self._groups:
            pass
        self._groups.update(groups)
        return name


def _start_plan(
    dataset: Dataset, options: WriteOptions, title: str, action: str, dtype: Any
) -> OutputPlan:
    def why_not_held(field: Field) -> str | None:
        if options.native:
            return None
        if field.varies:
            return "its shape varies"
        return "episodes may lack it" if field.optional and field.role is Role.CAMERA else None

    plan = OutputPlan(dataset, title, why_not_held, _Paths())
    if not _keep_own(plan, dataset, options, action, Role.ACTION):
        plan.add_vector(Role.ACTION, action, dtype)
    if action not in plan and not options.native:
        raise UsageError(
            f"{dataset.path}: {title} files need an action, and {dataset.name} has no field that "
            "is known to be one. Name its fields with --action A,B,C."
        )
    return plan


def _keep_own(
    plan: OutputPlan, dataset: Dataset, options: WriteOptions, name: str, role: Role = Role.OTHER
) -> bool:
    """Add native data's own array of that name, unless other fields make up the vector."""
    vector = dataset.schema.vectors.get(role)
    keeps = options.native and name in dataset.schema and not (vector and vector.parts != (name,))
    if keeps:
        plan.add(Output.renamed(name, dataset.schema[name]))
    return keeps


def _add_rest(
    plan: OutputPlan, options: WriteOptions, group_of: Callable[[Field], str | None], cameras: str
) -> None:
    """Add the other fields, each in its usual group. Even native cameras must lie in `cameras`."""

    def name_of(field: Field) -> str:
        astray = field.role is Role.CAMERA and f"{cameras}/" not in field.name
        if options.native and not astray and field.name not in plan:
            return safe_path(field.name)
        if field.role is Role.INSTRUCTION:
            return INSTRUCTION
        group = None if plan.is_placed(field) else group_of(field)
        return f"{group or 'extra'}/{short_name(field)}"

    plan.add_rest(name_of)


def _last_word(field: Field) -> str:
    return re.split(r"[/.]", field.name)[-1].removeprefix("robot0_")
