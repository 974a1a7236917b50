"""Infer groups from the names of dimensions, and pair those names with a URDF's joints."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from demoreel.model.embodiment import Group, with_unique_names
from demoreel.model.field import Field

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_SIDES = ("left", "right")
_LIMBS = {
    "leg": {"hip", "knee", "ankle"},
    "hand": {"hand", "thumb", "index", "middle", "ring", "pinky", "finger"},
    "head": {"head", "neck"},
    "arm": {"shoulder", "elbow", "forearm", "wrist", "waist", "joint", "arm"},
}
_VELOCITY = {"vel", "velocity", "dq", "qvel"}
_FORCES = {"effort", "torque", "qtorque", "force", "current", "tau"}
_NOT_MOTION = {*_FORCES, "temperature", "kp", "kd", "cos", "sin"}
_AFFIXES = {"k", "main", "pos", "position", "q", "joint"}
# Each sequence of last words, with the kind and the rotation form that it shows.
_POSE_PARTS: dict[tuple[str, ...], tuple[Any, str | None]] = {
    ("qx", "qy", "qz", "qw"): ("rotation", "quat_xyzw"),
    ("qw", "qx", "qy", "qz"): ("rotation", "quat_wxyz"),
    ("rx", "ry", "rz", "rw"): ("rotation", "quat_xyzw"),
    ("x", "y", "z", "w"): ("rotation", "quat_xyzw"),
    ("w", "x", "y", "z"): ("rotation", "quat_wxyz"),
    ("roll", "pitch", "yaw"): ("rotation", "euler_xyz"),
    ("rx", "ry", "rz"): ("rotation", None),
    ("x", "y", "z"): ("position", None),
}
_POSE_WORDS = {"ee", "eef", "tcp", "pose", "pos", "position", "orientation", "quat", "rot", *_SIDES}


def words(name: str) -> list[str]:
    """Split `kLeftShoulderPitch` or `left_shoulder.pos` into lower-case words."""
    return [word.lower() for word in _WORD.findall(name)]


def side_in(name: str) -> str | None:
    return next((word for word in words(name) if word in _SIDES), None)


def is_rate(name: str) -> bool:
    """Return whether a name is that of a velocity, a force or a command, and not of a position."""
    return not {*_VELOCITY, *_FORCES, "action", "actions"}.isdisjoint(words(name))


def from_names(field: Field) -> Field:
    """Return the field with the groups that its dimensions' names show. Names give no unit."""
    if not field.dimension_names or len(field.shape) > 1 or field.is_text:
        return field
    split = [words(name) for name in field.labels]
    if _NOT_MOTION.intersection(words(field.name)):
        return field
    groups, taken = [], set()
    for start in range(len(split)):
        if start not in taken and (found := _pose_part(field, split, start)):
            groups.append(found)
            taken |= set(range(found.start, found.stop))
    meanings = [None if i in taken else _meaning(field, name) for i, name in enumerate(split)]
    start = 0
    for meaning, run in itertools.groupby(meanings):
        stop = start + len(list(run))
        if meaning:
            limb, side, mode = meaning
            name = "_".join(filter(None, (side, limb, mode == "velocity" and "velocity")))
            kind: Any = "gripper" if limb == "gripper" else "joint"
            groups.append(Group(name, kind, start, stop, side, mode=mode))
        start = stop
    return field.with_groups(with_unique_names(groups))


def _pose_part(field: Field, split: Sequence[list[str]], start: int) -> Group | None:
    for endings, (kind, form) in _POSE_PARTS.items():
        run = split[start : start + len(endings)]
        if tuple(name[-1] for name in run if name) != endings:
            continue
        prefix = run[0][:-1]
        moving = _VELOCITY.intersection(words(field.name))
        if all(name[:-1] == prefix for name in run) and set(prefix) <= _POSE_WORDS and not moving:
            side = side_in(" ".join([*prefix, field.name]))
            name = f"{side}_{kind}" if side else kind
            return Group(name, kind, start, start + len(run), side, rotation=form)
    return None


def _meaning(field: Field, name: list[str]) -> tuple[str, str | None, Any] | None:
    """Return a joint's or a gripper's limb, side and mode."""
    if _NOT_MOTION.intersection(name):
        return None
    side = side_in(" ".join([*name, field.name]))
    limb = next((limb for limb, known in _LIMBS.items() if known.intersection(name)), None)
    if "waist" in name and {"yaw", "roll", "pitch"}.intersection(name):
        limb = "waist"
    if "gripper" in name:
        limb = "gripper"
    mode = None
    if _VELOCITY.intersection([*name, *words(field.name)]):
        mode = "velocity"
    return (limb, side, mode) if limb else None


def urdf_joint(name: str, joints: Iterable[str]) -> str | None:
    """Return the joint that a dimension names: `shoulder_pan_joint` for `shoulder_pan.pos`.

    Case, separators and affixes such as `.pos` and `_joint` do not count, and one of the names
    may have a prefix, as `panda_joint1` has for `joint1`. The closest name wins.
    """
    own = _core(name)
    fitting = []
    for joint in joints:
        short, long = sorted((own, _core(joint)), key=len)
        if short and long[-len(short) :] == short:
            fitting.append((len(long) - len(short), joint))
    fitting.sort()
    tied = len(fitting) > 1 and fitting[0][0] == fitting[1][0]
    return fitting[0][1] if fitting and not tied else None


def joint_order(names: Sequence[str], measured: Sequence[str]) -> tuple[int, ...] | None:
    """Return where `measured` has each of `names`, if it has the same joints in another order."""
    found = (name if name in measured else urdf_joint(name, measured) for name in names)
    order = tuple(measured.index(name or "") for name in itertools.takewhile(bool, found))
    in_order = tuple(range(len(measured)))
    return order if order != in_order and tuple(sorted(order)) == in_order else None


def _core(name: str) -> list[str]:
    split = words(name)
    # In `joint1`, the word is all that there is to go by.
    numbered = [a for a, b in itertools.pairwise(split) if a == "joint" and b.isdigit()]
    return [word for word in split if word not in _AFFIXES or word in numbered]
