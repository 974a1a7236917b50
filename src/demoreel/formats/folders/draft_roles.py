"""Guess what the columns mean from their names."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from demoreel.contract.roles import INSTRUCTION_NAMES
from demoreel.contract.trees import LazyArray
from demoreel.formats.folders.draft_paths import common_start, word_set, words_in
from demoreel.formats.folders.signals import Signal, dates_as_nanoseconds
from demoreel.model.field import TEXT
from demoreel.model.wording import natural_order

_ACTION = {"action", "actions", "act", "acts"}
_COMMAND = word_set(
    "cmd command commands commanded target leader master ctrl control des desired goal setpoint"
)
_STATE = {"state", "states", "obs", "observation", "observations", "proprio", "follower", "puppet"}
_JOINTS = {"joint", "joints", "qpos", "q", "j"}
_GRIPPER = {"gripper", "grip", "lifter"}
_POSE = word_set(
    "pose poses pos position positions ee eef tcp cartesian quat xyz x y z roll pitch yaw"
)
_RATES = word_set(
    "vel velocity velocities qvel dq speed acc acceleration effort efforts torque torques qtorque "
    "force forces current load temperature"
)
_BOOKKEEPING = word_set(
    "time times timestamp timestamps stamp index idx id length mask valid next extrinsics "
    "intrinsics embedding"
)
_TIME_NAME = re.compile(
    r"(t|ts|.*time|.*timestamps?|times|.*stamps?|elapsed)( ([mun]?s|secs?|seconds))?"
)
_PART = re.compile(r"(.+?)(?:[ _./-]?\[?\d+\]?|[ _./-](?:[qr]?[xyzw]|roll|pitch|yaw))", re.I)
INSTRUCTIONS = (
    *INSTRUCTION_NAMES,
    *["instructions", "lang", "task_name", "text", "texts", "goal", "description", "caption"],
)
SUCCESSES = ("success", "is_success", "successful", "succeeded", "task_success", "outcome")
RATES = (
    *("fps", "frame_rate", "control_freq", "control_frequency"),
    *("control_hz", "frequency", "hz", "rate"),
)


def first_named(wanted: Sequence[str], names: Iterable[str]) -> str | None:
    """Return the name whose last part comes first among those wanted."""
    by_end = {re.split("[/.]", name)[-1].lower(): name for name in sorted(names, key=len)[::-1]}
    return next((by_end[end] for end in wanted if end in by_end), None)


def is_time(name: str, signal: Signal) -> bool:
    """Say whether a column is named like times, and rises, but not as a step counter does."""
    words = " ".join(words_in(name.rpartition("/")[2]))
    if not _TIME_NAME.fullmatch(words) or not isinstance(signal.values, np.ndarray | LazyArray):
        return False
    with suppress(ValueError):
        values = np.asarray(signal.values)
        values = dates_as_nanoseconds(values) if values.dtype == TEXT else values
        steps = np.diff(values.astype(float).ravel())
        is_rising = values.size == len(values) > 1 and np.mean(steps > 0) > 0.5
        return bool(is_rising and np.isfinite(steps).all() and np.median(steps) != 1)
    return False


def column_groups(signals: Mapping[str, Signal]) -> dict[str, list[str]]:
    """Return the columns that are parts of one vector, such as `joint_0` and `joint_1`."""
    groups = defaultdict(list)
    for name, signal in signals.items():
        values = signal.values
        is_number = isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype != TEXT
        if is_number and (part := _PART.fullmatch(name)) and part[1] not in signals:
            groups[part[1], signal.file, len(signal)].append(name)
    return {
        key[0]: sorted(names, key=natural_order) if names[0].rstrip("]")[-1].isdigit() else names
        for key, names in groups.items()
        if names[1:]
    }


def shared_prefix(names: Sequence[str]) -> str:
    """Return the words with which several names all start, up to and with a separator."""
    match = re.match(r".+[ _./-]", common_start(names)) if names[1:] else None
    return match[0] if match else ""


def guess_vectors(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the likely parts of the state and of the action, among fields of numbers."""
    words = {name: set(words_in(name)) for name in names}
    usable = [name for name in names if not words[name] & _BOOKKEEPING]

    def having(wanted: set[str], among: Sequence[str]) -> list[str]:
        return [name for name in among if words[name] & wanted]

    def narrowed(found: list[str], own: set[str]) -> list[str]:
        found = [name for name in found if not words[name] & _RATES] or found
        whole = [
            name for name in found if words[name] <= own | {"robot", "values", "data", "steps"}
        ]
        joints = having(_JOINTS, found)
        if whole and not (joints and having(_JOINTS, action)):
            return sorted(whole, key=lambda name: not words[name] & {"state", "action"})[:1]
        if 0 < len(having(own, joints)) < len(joints):
            found = having(own, [name for name in found if name not in whole])
        return (
            having(_JOINTS | _GRIPPER, found)
            if joints and having(_GRIPPER, joints) != joints
            else found
        )

    action: list[str] = []
    commands = having(_ACTION, usable) or having(_COMMAND, usable)
    action = narrowed(commands, _ACTION)
    rest = [name for name in usable if not words[name] & (_ACTION | _COMMAND)]
    return narrowed(having(_STATE | _JOINTS | _GRIPPER | _POSE, rest), _STATE), action
