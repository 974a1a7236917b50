"""Define the rules that several trainers share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from demoreel.contract.outputs import sample_episodes
from demoreel.edit.converting import DESCRIBE_IT, convert
from demoreel.edit.describing import with_modes
from demoreel.edit.fields import join, select_dimensions, set_action, set_state
from demoreel.edit.mapped import edit_record, recorded
from demoreel.embodiment.names import joint_order, side_in, words
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, covering, reference_for
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema, can_join
from demoreel.trainers.trainer import EpisodeTest, Need

_EPISODES_TRIED = 8
EMBODIMENT = ("--embodiment", "FILE")


def size_of(schema: Schema, role: Role) -> int:
    return sum(part.size for part in schema.parts(role))


def groups_of(schema: Schema, role: Role) -> tuple[Group, ...]:
    """Return groups that cover the whole of the action or the state."""
    return covering(schema.groups(role), size_of(schema, role))


def vector(role: Role, dataset: Dataset, required: bool = True) -> Iterator[Need]:
    """Require that the action or the state is known."""
    if role in dataset.schema.vectors:
        return
    names = [field.name for field in dataset.schema.with_role(role) if can_join(field)]
    # Trainers expect each arm's gripper after the rest of that arm.
    names.sort(key=lambda name: (side_in(name) or "", "gripper" in words(name)))
    if parts := ",".join(names):
        remedy = f"Choose and order its parts with --{role} {parts}"
        yield Need(
            f"it needs the {role} as one vector",
            remedy=remedy,
            options=(f"--{role}", parts),
            effect=partial(set_action if role is Role.ACTION else set_state, fields=parts),
        )
    elif required:
        remedy = f"If one is, name it with --{role} A,B"
        if role is Role.ACTION:
            remedy += ", or make it from the state with --action-space next-state"
        yield Need(f"no field is known as the {role}", remedy=remedy, options=None, blocks=True)


def joined(dataset: Dataset, roles: Sequence[Role] = (Role.STATE, Role.ACTION)) -> Iterator[Need]:
    """Have the writer join the vectors even where it would keep a dataset's own names."""
    vectors = {
        role: replace(found, chosen_by_user=found.chosen_by_user or role in roles)
        for role, found in dataset.schema.vectors.items()
    }
    schema = Schema(dataset.schema.values(), vectors)
    yield Need("it reads joined vectors", partial(replace, schema=schema), severity=None)


def named(role: Role, name: str, dataset: Dataset) -> Iterator[Need]:
    """Require that the files hold the action or the state under this name."""
    if role in dataset.schema.vectors and name not in dataset.schema:
        yield Need(f"it needs the {role} as one vector named {name}")


def at_most(
    role: Role, most: int, dataset: Dataset, severity: Literal["error", "warning"] = "error"
) -> Iterator[Need]:
    if (size := size_of(dataset.schema, role)) > most:
        yield Need(
            f"its model takes at most {most} {role} values, and this has {size}",
            remedy=f"Choose some with --dims '{role}[...]'",
            options=None,
            severity=severity,
        )


def camera(dataset: Dataset) -> Iterator[Need]:
    if not dataset.schema.with_role(Role.CAMERA):
        remedy = "For a policy that sees only the state, use --for diffusion-policy"
        yield Need("it needs a camera, and the dataset has none", remedy=remedy, options=None)


def cameras_everywhere(dataset: Dataset) -> Iterator[Need]:
    cameras = dataset.schema.with_role(Role.CAMERA)
    for name in (camera.name for camera in cameras if camera.optional):
        text = f"it needs each camera in every episode, and some lack {name}"
        if all(camera.optional for camera in cameras):
            remedy = "No camera is in all of them, so prepare each recording setup on its own"
            yield Need(text, remedy=remedy, options=None)
        else:
            yield Need(text, remedy=f"Leave it out with --drop {name}", options=("--drop", name))


def observation(dataset: Dataset) -> Iterator[Need]:
    if not (dataset.schema.with_role(Role.CAMERA) or dataset.schema.parts(Role.STATE)):
        text = "it needs a camera or a state to observe, and no field is known as either"
        yield Need(text, remedy="Name the state with --state A,B", options=None)


def frame_rate(dataset: Dataset) -> Iterator[Need]:
    if dataset.fps is None:
        text = "it needs a frame rate, and the dataset declares none"
        yield Need(text, remedy="Give it with --fps N", options=("--fps", "HZ"))


def instruction(dataset: Dataset) -> Iterator[Need | EpisodeTest]:
    """Trainers drop an episode without one in silence, or learn from an empty prompt."""
    remedy, options = "Give it with --task TEXT or --tasks-from FILE", ("--task", "TEXT")
    if fields := dataset.schema.with_role(Role.INSTRUCTION):
        remedy = (
            "Give it with --tasks-from FILE, or leave such episodes out with --skip-bad. "
            "--task TEXT replaces the instruction of every episode"
        )
        yield EpisodeTest(
            partial(_lacks_instruction, fields[0].name), remedy, ("--skip-bad",), options
        )
    else:
        yield Need("it needs an instruction", remedy=remedy, options=options)


def _lacks_instruction(name: str, episode: Episode) -> str | None:
    texts = np.ravel(episode[name][:]).tolist() if name in episode else [""]
    blank = {text for text in set(texts) if not text.strip()}
    if not blank:
        return None
    where = "" if blank == set(texts) else f" at step {min(map(texts.index, blank))}"
    return f"it needs an instruction, and there is none{where}"


def long_enough(steps: int, dataset: Dataset) -> Iterator[EpisodeTest]:
    """Refuse the episodes that a trainer would pass over, being shorter than its chunk of actions.

    Where all the episodes are short, its configuration shortens the chunk instead.
    """
    if any(episode.length >= steps for episode in sample_episodes(dataset, _EPISODES_TRIED)):
        remedy = f"Leave such episodes out with --min-length {steps}"
        yield EpisodeTest(partial(_too_short, steps), remedy, ("--min-length", str(steps)))


def _too_short(steps: int, episode: Episode) -> str | None:
    text = f"it ignores an episode of under {steps} steps, and this has {episode.length}"
    return text if episode.length < steps else None


def chunk_notes(steps: int, usual: int) -> list[Note]:
    text = f"the episodes are short, so a chunk has {steps} actions in place of {usual}"
    return [Note("warning", text)] if steps < usual else []


def is_described(schema: Schema) -> bool:
    """Say whether the embodiment accounts for every dimension of the action."""
    groups = groups_of(schema, Role.ACTION)
    is_gap = any(group.name.startswith("dims_") for group in groups)
    return not is_gap and any(group.kind != "other" or group.mode for group in groups)


def described(dataset: Dataset) -> Iterator[Need]:
    if not is_described(dataset.schema):
        text = "it depends on what each action value means, and that is not known"
        yield Need(text, remedy=DESCRIBE_IT.removesuffix("."), options=None, blocks=True)


def gripper(open: float, closed: float, dataset: Dataset, required: bool = True) -> Iterator[Need]:
    """Require that grippers have these values.

    Without `required`, the trainer learns any values, and only its own robot's code assumes these.
    """
    wanted = f"it takes a gripper from {open:g} open to {closed:g} closed"
    action, state = (
        [g for g in dataset.schema.groups(role) if g.kind == "gripper" and g.mode != "velocity"]
        for role in (Role.ACTION, Role.STATE)
    )
    unknown = [group.name for group in action if group.open is None]
    if unknown and required:
        text = f"{wanted}, and the open and closed values of {unknown[0]} are not known"
        yield Need(text, remedy=DESCRIBE_IT.removesuffix("."), options=EMBODIMENT)
    known = (group for group in (*action, *state) if group.open is not None)
    if other := next((g for g in known if (g.open, g.closed) != (open, closed)), None):
        now = f"{other.open:g} open to {other.closed:g} closed"
        yield Need(
            f"{wanted}, and this goes from {now}",
            partial(_to_gripper, open, closed),
            f"the gripper now goes from {open:g} open to {closed:g} closed, in place of {now}",
            severity="error" if required else "warning",
        )


def _to_gripper(open: float, closed: float, dataset: Dataset) -> Dataset:
    def change(_: Field, group: Group) -> Group:
        if group.open is None or (group.open, group.closed) == (open, closed):
            return group
        return replace(group, open=float(open), closed=float(closed), unit=None)

    summary = f"Converted the grippers to {open:g} open and {closed:g} closed"
    edit = edit_record("to_gripper", summary, open=open, closed=closed)
    return recorded(convert(dataset, change), edit)


def derived(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Record that these fields were derived for a trainer."""
    return recorded(dataset, edit_record("derive", f"Derived {', '.join(names)}", fields=names))


def known_modes(dataset: Dataset) -> Iterator[Need]:
    if any(group.mode is None for group in dataset.schema.groups(Role.ACTION)):
        text = "it must be known whether the action holds targets or increments"
        yield Need(text, partial(with_modes, option="--for"), severity=None)


def modes(dataset: Dataset) -> Iterator[Need]:
    """Learn from the data which joints are targets, so that their chunks can be made relative."""
    if any(g.kind != "other" and not g.mode for g in dataset.schema.groups(Role.ACTION)):
        yield Need("the action's modes are not declared", _with_shown_modes, severity=None)


def _with_shown_modes(dataset: Dataset) -> Dataset:
    # An action of unknown mode is trained on as it is, which is right whatever it holds.
    with suppress(UsageError):
        return with_modes(dataset, "prepare")
    return dataset


def measured_by(schema: Schema, group: Group) -> Group | None:
    """Return the state's group that can be subtracted from these absolute targets, if any."""
    if group.kind not in ("joint", "position") or group.mode != "absolute":
        return None
    state = reference_for(group, schema.groups(Role.STATE))
    alike = state and all(
        getattr(state, key) == getattr(group, key) for key in ("unit", "scale", "shift")
    )
    if not (state and alike):
        return None
    # Trainers subtract dimension by dimension, whatever the names.
    names, measured = (
        [name for part in schema.parts(role) for name in part.labels]
        for role in (Role.ACTION, Role.STATE)
    )
    return None if joint_order(names[group.span], measured[state.span]) else state


def action_of(kinds: Sequence[str], what: str, dataset: Dataset, arms: int = 1) -> Iterator[Need]:
    """Yield what it takes to make the action groups of these kinds, in order, for each arm."""
    schema = dataset.schema
    parts = [p.name for p in schema.parts(Role.ACTION) if any(g.kind in kinds for g in p.groups)]
    if parts and (rest := [p.name for p in schema.parts(Role.ACTION) if p.name not in parts]):
        yield Need(
            f"it takes {what}, and the action also holds {', '.join(rest)}",
            partial(set_action, fields=parts),
            f"the action leaves out {', '.join(rest)}, which stays a field of its own",
        )
        dataset = set_action(dataset, parts)
    groups = groups_of(dataset.schema, Role.ACTION)
    sides = list(dict.fromkeys(group.side for group in groups))
    wanted = [(side, kind) for side in sides for kind in kinds]
    found: dict[tuple[str | None, str], Group] = {
        (group.side, group.kind): group for group in groups
    }
    if len(sides) != arms or len(groups) != len(wanted) or found.keys() != set(wanted):
        remedy = "Choose those with --dims 'action[...]'"
        if "position" in kinds and all(group.kind != "position" for group in groups):
            remedy = "Make a pose of joint targets with --urdf FILE --action-space ee=LINK"
        held = ", ".join(f"{group.name} ({group.size})" for group in groups)
        yield Need(
            f"it takes {what}, and the action holds {held}",
            remedy=remedy,
            options=None,
            blocks=True,
        )
    elif list(found) != wanted:
        ordered = [found[key] for key in wanted]
        done = f"the action is ordered as {', '.join(group.name for group in ordered)}"
        yield Need(f"it takes {what}, in that order", partial(_in_order, ordered), done)


def _in_order(groups: Sequence[Group], dataset: Dataset) -> Dataset:
    parts = [part.name for part in dataset.schema.parts(Role.ACTION)]
    name = "ordered_action" if "action" in dataset.schema and "action" not in parts else "action"
    joined = dataset if parts == [name] else join(dataset, name, parts)
    return select_dimensions(joined, [f"{name}[{','.join(f'{g.start}:{g.stop}' for g in groups)}]"])
