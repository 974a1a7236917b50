"""Find the actions that hold increments, and refuse steps that would lose or repeat their rows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from demoreel.formats.folders.folder_map import FolderMap
from demoreel.formats.folders.pairing import Plan, clock_of
from demoreel.formats.folders.signals import Contents
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.schema import can_join
from demoreel.model.wording import counted

_INCREMENT = re.compile(r"delta|(^|[\W_])(rel|relative|d[xyz]|increments?)([\W_]|$)", re.IGNORECASE)


class IncrementsError(UsageError):
    """The steps would leave out or repeat rows of an action that holds increments."""

    action = ""


def off_the_steps(
    names: Iterable[str], plan: Plan, clock: str | float | None, sample: Contents
) -> list[str]:
    """Return those of the fields that would not have one row for each step of this clock."""
    names, strides = [name for name in names if name in sample.signals], plan.strides
    if isinstance(clock, int | float):
        return names
    own = clock_of(clock, sample) if plan.is_aligned and clock and clock in sample.signals else ""
    return [
        name
        for name in names
        if strides.get(name, 1) != strides.get(clock or "", 1)
        or (own and clock_of(name, sample) not in ("", own))
    ]


def find_increments(
    fields: dict[str, Field], samples: Sequence[Contents], given: FolderMap
) -> list[str]:
    """Return the actions that seem to hold increments, unless the map says how to read them."""
    return [
        name
        for name, field in fields.items()
        if field.role is Role.ACTION
        and not (given.settings_of(name).stride or given.settings_of(name).align)
        and any(_holds_increments(name, fields, s) for s in samples if name in s.signals)
    ]


def check_increments(increments: list[str], plan: Plan, sample: Contents, given: FolderMap) -> None:
    """Refuse to lose increments, and offer a clock only if it keeps them all."""
    if not (lost := off_the_steps(increments, plan, plan.clock, sample)):
        return
    name, wrong = lost[0], "which would be wrong with rows left out or repeated"
    if others := off_the_steps(increments, plan, name, sample):
        count = len(sample.signals[name])
        join = (
            f"If their rows pair one for one, give a `time` to only one of the tables and cameras "
            f"that have {counted(count, 'row')}. "
        ) * (len(sample.signals[others[0]]) == count)
        raise UsageError(
            f"{given.label}: {name} and {others[0]} seem to hold increments, {wrong}, and the "
            f"steps can follow only one of them. {join}To keep only one, list the other under "
            '`ignore` and not in `action`. If one holds none, give it align = "latest" under '
            "[fields]."
        )
    error = IncrementsError(
        f"{given.label}: {name} does not have one row for each step, and seems to hold increments, "
        f'{wrong}. In the map, clock = "{name}" keeps every row, and repeats the frames. If it '
        'holds none, give it align = "latest" under [fields].'
    )
    error.action = name
    raise error


def _holds_increments(name: str, fields: dict[str, Field], sample: Contents) -> bool:
    """Go by the names, or by whether the first values are how far a state then moves."""
    action = sample.signals[name]
    if any(map(_INCREMENT.search, (name, *action.columns))):
        return True
    states = [n for n, field in fields.items() if field.role is Role.STATE and can_join(field)]
    for state in filter(None, map(sample.signals.get, states)):
        if can_join(fields[name]) and len(state) - len(action) in (0, 1):
            moves = np.diff(np.asarray(state.values, float).reshape(len(state), -1), axis=0)
            asked = np.asarray(action.values, float).reshape(len(action), -1)[: len(moves)]
            width = min(moves.shape[1], asked.shape[1], 3)
            moves, asked = moves[:, :width], asked[:, :width]
            if np.abs(moves - asked).sum() < np.abs(asked).sum() / 2:
                return True
    return False
