"""The edit options, which apply in a fixed order whatever their order on the line."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import demoreel
from demoreel.cli.command import Function, option_group, value

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset

_choosing = option_group(
    "Choosing episodes",
    split=value("NAME", "Only this split."),
    episodes=value("0-9,15", "Only these source numbers, inclusive."),
)
_fields = option_group(
    "Fields",
    action=value("A,B,C", "Fields to join into the action, in order."),
    state=value("A,B,C", "Fields to join into the state, in order."),
)


def edit_options(function: Function) -> Function:
    return _choosing(_fields(function))


def apply_edits(dataset: Dataset, **options: Any) -> Dataset:
    dataset = demoreel.edit.select(dataset, split=options["split"], episodes=options["episodes"])
    if options["action"] is not None:
        dataset = demoreel.edit.set_action(dataset, options["action"])
    if options["state"] is not None:
        dataset = demoreel.edit.set_state(dataset, options["state"])
    return dataset
