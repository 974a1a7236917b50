"""Prepare a dataset's action for the windows that depend on its mode."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from demoreel.contract.outputs import Output
from demoreel.edit.action_space import in_mode
from demoreel.edit.converting import convert
from demoreel.edit.describing import with_modes
from demoreel.embodiment.evidence import follows_motion, modes_shown
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema
from demoreel.train.relative import DESCRIBE_IT, is_target

_REMEDY = "demoreel.open(..., embodiment=NAME or FILE)"


def is_action(schema: Schema, output: Output) -> bool:
    """Return whether an output holds commands rather than measurements."""
    action, state = schema.parts(Role.ACTION), schema.parts(Role.STATE)
    return all(
        part not in state and (part.role is Role.ACTION or part in action) for part in output.parts
    )


def with_evident_modes(dataset: Dataset, strided: Sequence[Output]) -> Dataset:
    """Declare the modes that the data shows, if a strided window holds an undescribed action."""
    actions = [output for output in strided if is_action(dataset.schema, output)]
    if not actions:
        return dataset
    try:
        return with_modes(dataset, "A window with strided offsets", f"{_REMEDY}, or compose=False")
    except UsageError:
        # Only an action that is declared or seen to be a difference makes a stride doubtful.
        parts = list(dict.fromkeys(part for output in actions for part in output.parts))
        shown = [mode for modes in modes_shown(dataset, parts).values() for mode in modes]
        moving = [mode for mode in shown if mode in ("absolute", "increment", "relative")]
        if any(part.delta for part in parts) or (len(moving) > 1 and follows_motion(moving)):
            raise
        return dataset


def with_absolute_targets(dataset: Dataset, outputs: Sequence[Output]) -> Dataset:
    """Convert the joints and poses of these outputs to absolute targets."""
    if not outputs:
        return dataset
    actions = {p.name for o in outputs if is_action(dataset.schema, o) for p in o.parts}
    names = {part.name for output in outputs for part in output.parts}

    def undeclared() -> list[str]:
        fields = (dataset.schema[name] for name in sorted(actions))
        return [f.name for f in fields if any(is_target(g) and not g.mode for g in f.groups)]

    if undeclared():
        dataset = with_modes(dataset, "relative=True", _REMEDY)
    if unknown := undeclared():
        raise UsageError(
            f"relative=True must know whether {unknown[0]} holds absolute targets. {DESCRIBE_IT}"
        )

    def change(field: Field, group: Group) -> Group:
        if field.name not in names or not is_target(group):
            return group
        group = in_mode(group, "absolute") if group.is_relative else group
        is_pose = group.kind in ("position", "rotation")
        return replace(group, scale=None, shift=None) if is_pose else group

    return convert(dataset, change)
