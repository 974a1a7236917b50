"""Line up the vectors of a mixture's sources by what their dimensions mean."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from demoreel.edit.conforming import conform
from demoreel.edit.describing import with_modes
from demoreel.embodiment.evidence import degrees_beside_radians, sample
from demoreel.model.column import Array
from demoreel.model.embodiment import Group, covering, with_unique_names
from demoreel.model.errors import UsageError
from demoreel.model.schema import Schema
from demoreel.train.actions import is_action
from demoreel.train.window import Window
from demoreel.train.windows import Windows

_OR_BY_POSITION = "pass align=False to mix the numbers as they are"
_Meaning = tuple[str, str | None, str, int]


@dataclass(frozen=True)
class Alignment:
    """An alignment says where each source's dimensions lie in one key of the mixture."""

    groups: tuple[Group, ...]
    columns: Mapping[int, Array]
    """This maps the position of each source that has the key to its columns."""

    @property
    def width(self) -> int:
        return self.groups[-1].stop

    @property
    def moves_nothing(self) -> bool:
        return all(np.array_equal(own, range(self.width)) for own in self.columns.values())


@dataclass(frozen=True)
class _Member:
    """A member is one source's window for a key."""

    source: Windows
    window: Window
    side: str | None
    """A group that declares no side takes this one."""

    @property
    def name(self) -> str:
        return self.source.dataset.name

    @property
    def is_action(self) -> bool:
        return is_action(self.source._converted.schema, self.window.output)

    @property
    def groups(self) -> dict[_Meaning, Group]:
        """Return the groups by kind and side, numbering any that share both."""
        field = self.window.output.field
        found: dict[_Meaning, Group] = {}
        seen: Counter[tuple[str, str | None, str]] = Counter()
        for group in covering(field.groups, field.size):
            is_speed = group.mode == "velocity" and not self.is_action
            detail = group.name if group.kind == "other" else "velocity" if is_speed else ""
            meaning = (group.kind, group.side or self.side, detail)
            found[(*meaning, seen[meaning])] = group
            seen[meaning] += 1
        return found


def align(
    sources: Sequence[Windows], side: str | None
) -> tuple[list[Windows], dict[str, Alignment]]:
    """Convert the sources to the conventions of the first that has each group, and line them up.

    Keys that no source describes are left out.

    Raises:
        UsageError: If two sources differ in a way that cannot be converted.
    """
    sources, alignments = list(sources), {}
    keys = dict.fromkeys(window.key for source in sources for window in source._windows)
    shared = [key for key in keys if _is_described(key, _members(sources, key, side))]
    for key in shared:
        for position, member in _with_undeclared_modes(_members(sources, key, side)).items():
            # What the data does not show either is refused below.
            with suppress(UsageError):
                dataset = with_modes(member.source._converted, "A mixture")
                sources[position] = member.source._over(dataset)
        models: dict[_Meaning, Group] = {}
        for position in _members(sources, key, side):
            sources[position] = _conformed(key, _members(sources, key, side)[position], models)
            models = _members(sources, key, side)[position].groups | models
    for key in shared:
        members = _members(sources, key, side)
        _check_agreement(key, list(members.values()))
        alignments[key] = _lined_up(members)
    return sources, alignments


def _members(sources: Sequence[Windows], key: str, side: str | None) -> dict[int, _Member]:
    return {
        position: _Member(source, window, side)
        for position, source in enumerate(sources)
        for window in source._windows
        if window.key == key
    }


def _with_undeclared_modes(members: Mapping[int, _Member]) -> dict[int, _Member]:
    """Return the actions that lack the mode of a group for which another source has one."""
    actions = {position: member for position, member in members.items() if member.is_action}
    declared = {key for m in actions.values() for key, group in m.groups.items() if group.mode}
    return {
        position: member
        for position, member in actions.items()
        if any(key in declared and not group.mode for key, group in member.groups.items())
    }


def _is_described(key: str, members: Mapping[int, _Member]) -> bool:
    """Return whether the key's sources have groups, and refuse if only some have."""
    if len({bool(member.window.relative) for member in members.values()}) > 1:
        raise UsageError(f"{key} is relative in only some sources. Give them all one relative=.")
    fields = [(member, member.window.output.field) for member in members.values()]
    unknown = [member for member, field in fields if all(g.kind == "other" for g in field.groups)]
    if unknown and len(unknown) < len(members):
        raise UsageError(
            f"{key} cannot be lined up, as its dimensions are not described in {unknown[0].name}. "
            f"Open that with embodiment=NAME or FILE, or {_OR_BY_POSITION}."
        )
    modes = [{g.mode for g in field.groups if g.mode} for _, field in fields if field.groups]
    deltas = {field.delta for _, field in fields}
    if unknown and ({True, False} <= deltas or any(mode != modes[0] for mode in modes)):
        raise UsageError(
            f"{key} has different modes in its sources, such as deltas and absolute targets. Open "
            f"each with embodiment=NAME or FILE so that it can be converted, or {_OR_BY_POSITION}."
        )
    return not unknown


def _conformed(key: str, member: _Member, models: Mapping[_Meaning, Group]) -> Windows:
    dataset, output = member.source._converted, member.window.output
    wanted = {group.start: models.get(meaning, group) for meaning, group in member.groups.items()}
    like, start = [], 0
    for part in output.parts:
        groups = (replace(wanted[start + g.start], name=g.name, side=g.side) for g in part.groups)
        like.append(replace(part, groups=tuple(groups)))
        start += part.size
    try:
        converted = conform(dataset, Schema(like))
    except UsageError as error:
        raise UsageError(
            f"{key} of {member.name} cannot be converted to that of the sources before it. {error}"
        ) from None
    if converted is dataset:
        return member.source
    if member.window.normaliser:
        raise UsageError(
            f"{key} of {member.name} must be converted to that of the sources before it, and its "
            "normaliser would no longer fit. Mix the windows without one and pass "
            "normalise={...} to the mixture, which fits each source after converting it."
        )
    return member.source._over(converted)


def _check_agreement(key: str, members: Sequence[_Member]) -> None:
    """Refuse what could not be converted, since only one source declares it."""
    for first, second in combinations(members, 2):
        theirs = second.groups
        for meaning, group in first.groups.items():
            other = theirs.get(meaning)
            if other is None or group.kind == "other":
                continue
            facts = {"rotation": "form", "open": "open and closed values"}
            facts |= {"unit": "unit"} if group.kind != "gripper" else {}
            facts |= {"mode": "mode"} if first.is_action else {}
            for fact, words in facts.items():
                if (getattr(group, fact) is None) != (getattr(other, fact) is None):
                    silent = first if getattr(group, fact) is None else second
                    raise UsageError(
                        f"{key} cannot be mixed, as {silent.name} does not declare the {words} of "
                        f"its {group.kind}. Open it with embodiment=NAME or FILE, or "
                        f"{_OR_BY_POSITION}."
                    )
            if group.kind == "joint" and not group.unit and group.size == other.size:
                _check_angles(key, (first, group), (second, other))


def _check_angles(key: str, *pair: tuple[_Member, Group]) -> None:
    found = []
    for member, group in pair:
        for episode in sample(member.source._converted, member.window.output.parts, 1):
            found.append(np.hstack(list(episode.values()))[:, group.span])
    if len(found) == 2 and degrees_beside_radians(*found):
        raise UsageError(
            f"{key} cannot be mixed: the joints of {pair[0][0].name} and {pair[1][0].name} look "
            "like degrees and radians. Declare each one's unit with embodiment=NAME or FILE."
        )


def _lined_up(members: Mapping[int, _Member]) -> Alignment:
    widest: dict[_Meaning, tuple[Group, Sequence[str]]] = {}
    for member in members.values():
        for meaning, group in member.groups.items():
            if meaning not in widest or group.size > widest[meaning][0].size:
                widest[meaning] = group, member.window.output.field.labels[group.span]
    placed: dict[_Meaning, Group] = {}
    for meaning, (group, _) in widest.items():
        start = sum(earlier.size for earlier in placed.values())
        placed[meaning] = replace(group.at(start), side=meaning[1], recorded=None)
    columns = {}
    for position, member in members.items():
        own: list[int] = []
        for meaning, group in member.groups.items():
            names, common = member.window.output.field.labels[group.span], widest[meaning][1]
            by_name = not group.rotation and len(set(names) & set(common)) == len(names)
            within = (
                map(common.index, names) if by_name and _is_named(member) else range(group.size)
            )
            own += (placed[meaning].start + index for index in within)
        columns[position] = np.array(own)
    return Alignment(with_unique_names(placed.values()), columns)


def _is_named(member: _Member) -> bool:
    """Labels that are made from a field's name say nothing of its dimensions."""
    return all(part.dimension_names for part in member.window.output.parts)
