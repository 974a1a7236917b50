"""Define the rules for every trainer: it must learn the right action from the right image.

A faithful copy keeps a recorder's quirks, and only warns of them. A trainer must not get them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from demoreel.contract.outputs import sample_episodes
from demoreel.edit.cutting import shift_actions
from demoreel.edit.images import rotate_180
from demoreel.edit.naming import action_names
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field, Role
from demoreel.model.notes import (
    LATE_OBSERVATIONS,
    ORIENTATION,
    REPEATED_STATE,
    UNREADABLE_SPLIT,
    UNUSABLE_SIDECAR,
    Note,
    in_part,
)
from demoreel.model.schema import Schema, can_join
from demoreel.trainers.trainer import EpisodeTest, Need, Rule, Trainer

_EPISODES_TRIED = 8
_SHIFT = ("--shift-actions", "1")
_REPEATS = "the action only repeats the same step's state, so a policy would learn to stand still"
_TURN_LIBERO = ("lerobot", "openpi", "gr00t", "openvla")
"""These trainers' LIBERO evaluations turn the simulator's frames by 180 degrees."""


def rules_of(trainer: Trainer) -> list[Rule]:
    """Return the rules that hold for any trainer, and then this one's own."""
    shared: list[Rule] = [_known_splits, _late_observations]
    # UMI's action is by design the pose at each step, of which it takes those that follow.
    shared += [] if trainer.name == "umi" else [_repeated_state]
    shared += [_upside_down] if trainer.name.startswith(_TURN_LIBERO) else []
    return [*shared, *trainer.rules]


def _note(dataset: Dataset, topic: str) -> Note | None:
    return next((note for note in dataset.notes if note.topic == topic), None)


def _known_splits(dataset: Dataset) -> Iterator[Need]:
    if _note(dataset, UNUSABLE_SIDECAR):
        yield Need(
            "its demoreel.json cannot be used, so held-out episodes might be trained on",
            remedy="Restore that file, or upgrade demoreel if a newer one wrote it. To do without "
            "it, move it out of the dataset",
            options=None,
        )
    if note := _note(dataset, UNREADABLE_SPLIT):
        yield Need(
            f"{note.text}, so held-out episodes might be trained on",
            remedy='Write that split as a range of episodes, such as "40:50", or delete it',
            options=None,
        )


def _late_observations(dataset: Dataset) -> Iterator[Need]:
    text = "each observation was taken after its step's action"
    if not (_note(dataset, LATE_OBSERVATIONS) and action_names(dataset.schema)):
        return
    if _note(dataset, in_part(LATE_OBSERVATIONS)):
        remedy = (
            "Give --shift-actions 1 to the LIBERO files before they are resampled or merged with "
            "others. To train on the steps as they are, give --shift-actions 0"
        )
        yield Need(f"in its LIBERO episodes, {text}", remedy=remedy, options=None)
    else:
        yield Need(text, partial(_shifted, f"{text} (override: --shift-actions 0)"))


def _shifted(reason: str, dataset: Dataset) -> Dataset:
    shifted = shift_actions(dataset, 1)
    note = Note("assumption", f"each step gets the next step's action, since {reason}")
    return replace(shifted, notes=(*shifted.notes, note))


def _upside_down(dataset: Dataset) -> Iterator[Need]:
    if not (_note(dataset, ORIENTATION) and dataset.schema.with_role(Role.CAMERA)):
        return
    text = "its LIBERO evaluation turns the frames by 180 degrees"
    if _note(dataset, in_part(ORIENTATION)):
        remedy = "Give --rotate-180 all to the LIBERO files alone, before any other flip or a merge"
        yield Need(f"{text}, and only some of these are turned", remedy=remedy, options=None)
    else:
        yield Need(f"{text}, and these are upside down", partial(_turned, text))


def _turned(reason: str, dataset: Dataset) -> Dataset:
    turned = rotate_180(dataset, "all")
    text = f"the frames are turned for the trainer, since {reason} (override: --flip-vertical all)"
    return replace(turned, notes=(*turned.notes, Note("assumption", text)))


def _repeated_state(dataset: Dataset) -> Iterator[Need | EpisodeTest]:
    schema = dataset.schema
    action = schema.parts(Role.ACTION) or _numeric(schema, Role.ACTION)
    state = list(dict.fromkeys([*schema.parts(Role.STATE), *_numeric(schema, Role.STATE)]))
    if not (action and state):
        return
    verdicts = {_repeats(action, state, e) for e in sample_episodes(dataset, _EPISODES_TRIED)}
    if verdicts - {None} != {True} or _note(dataset, in_part(REPEATED_STATE)):
        remedy = "Give --shift-actions 1 to such episodes alone, or leave them out with --skip-bad"
        yield EpisodeTest(partial(_problem, action, state), remedy)
    elif not {field.name for field in action} <= set(action_names(schema)):
        remedy = "Make the action from the next step's state with --action-space next-state"
        yield Need(_REPEATS, remedy=remedy, options=None)
    elif any(group.mode == "offset" for field in action for group in field.groups):
        remedy = "Give --shift-actions 1 while the action is still absolute"
        yield Need(_REPEATS, remedy=remedy, options=None)
    elif _note(dataset, REPEATED_STATE):
        yield Need(_REPEATS, partial(_shifted, "the recorder stores the state as the action"))
    else:
        remedy = (
            "Pair each step with the next step's values with --shift-actions 1, or name the real "
            "commands with --action"
        )
        yield Need(_REPEATS, remedy=remedy, options=_SHIFT, effect=partial(shift_actions, steps=1))


def _numeric(schema: Schema, role: Role) -> list[Field]:
    return [field for field in schema.with_role(role) if can_join(field)]


def _problem(action: Sequence[Field], state: Sequence[Field], episode: Episode) -> str | None:
    return _REPEATS if _repeats(action, state, episode) else None


def _repeats(action: Sequence[Field], state: Sequence[Field], episode: Episode) -> bool | None:
    """Say whether most of the action's moving dimensions are exact copies of the state's.

    An offset from the state repeats it by being zero. None means that the episode does not show.
    """
    try:
        actions, states = _dimensions(action, episode), _dimensions(state, episode)
    except DamagedDataError:
        return None  # Writing or checking the episode reports it.
    measured = {values.tobytes() for values, _ in states if _moves(values)}
    offsets = [values for values, is_offset in actions if is_offset]
    if measured and offsets and all(np.abs(values).max() < 1e-9 for values in offsets):
        return True
    copies = [values.tobytes() in measured for values, _ in actions if _moves(values)]
    return 2 * sum(copies) > len(copies) if copies else None


def _dimensions(fields: Sequence[Field], episode: Episode) -> list[tuple[Array, bool]]:
    """Return each dimension's values as float32, and whether it is an offset from the state."""
    found = []
    for field in fields:
        if field.name in episode and episode.length:
            with np.errstate(over="ignore"):
                rows = np.asarray(episode[field.name][:], np.float32).reshape(episode.length, -1)
            groups = (g for g in field.groups if g.kind in ("joint", "position"))
            offsets = {at for g in groups if g.mode == "offset" for at in range(g.start, g.stop)}
            found += [(values, at in offsets) for at, values in enumerate(rows.T)]
    return found


def _moves(values: Array) -> bool:
    """Say whether these take over two values. A two-valued gripper may well equal its command."""
    return bool(((values > values.min()) & (values < values.max())).any())
