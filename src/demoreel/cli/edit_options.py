"""The edit options, which apply in a fixed order whatever their order on the line."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import demoreel
from demoreel.cli.command import (
    Function,
    flag,
    flag_name,
    given_options,
    listing,
    option_group,
    value,
)
from demoreel.model.errors import UsageError

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset

Options = Mapping[str, Any]


def _repeatable(metavar: str, text: str, **settings: Any) -> dict[str, Any]:
    """For values that have commas of their own."""
    return value(metavar, text, multiple=True, **settings)


_GROUPS = {
    "Choosing episodes": {
        "split": value("NAME", "Only this split."),
        "episodes": listing("0-9,15", "Only these source numbers, inclusive."),
        "delete": listing("0-9,15", "Leave out these source numbers."),
        "task_matches": value("REGEX", "Only episodes with this in an instruction."),
        "min_length": value("STEPS", "Only episodes at least this long.", type=int),
        "marks": value("FILE", "Apply the marks that `demoreel view` saved."),
    },
    "Correcting": {
        "flip_vertical": listing("CAMERAS", "Exchange top and bottom. Names, or all."),
        "flip_horizontal": listing("CAMERAS", "Exchange left and right, in pictures only."),
        "rotate_180": listing("CAMERAS", "Turn upside down, without mirroring."),
        "swap_red_blue": listing("CAMERAS", "Exchange red and blue."),
        "task": value("TEXT", "The instruction of every episode."),
        "tasks_from": value("FILE", "Instructions from CSV or JSON."),
    },
    "Time": {
        "trim": value("A:B", "Keep these steps, as in a slice: 10:200 or 10:-5."),
        "trim_idle": flag("Cut the motionless start and end."),
        "idle_threshold": value("X", "What counts as motion, in the field's unit.", type=float),
        "idle_fields": listing("FIELDS", "What to watch. By default the state and action."),
        "shift_actions": value("N", "Give each step the action from N steps later.", type=int),
        "resample": value("HZ", "Lower the rate, by dropping steps.", type=float),
        "delta": listing("FIELDS", "What --resample sums, as action[0:6], or none."),
    },
    "Fields": {
        "drop": listing("FIELDS", "Leave these out."),
        "rename": listing("OLD=NEW", "Rename a field."),
        "action": listing("A,B,C", "Fields to join into the action, in order."),
        "state": listing("A,B,C", "Fields to join into the state, in order."),
        "affine": _repeatable("FIELD=A,B", "Turn x into A*x+B, as in action[6]=-1,1."),
        "to_delta": _repeatable(
            "[FIELD[=STATE]]",
            "Subtract the state from the action, or from action[0:6].",
            is_flag=False,
            flag_value="action",
        ),
    },
    "Sizes and splits": {
        "resize": _repeatable("[CAMERAS=]HxW", "Resize all pictures, or these."),
        "fit": value("HOW", "stretch (the default), crop or pad."),
        "make_split": listing("val=0.1", "Draw a split at random. The rest is train."),
        "split_seed": value("N", "For --make-split. 0 by default.", type=int),
    },
}
EDIT_OPTIONS = tuple(name for group in _GROUPS.values() for name in group)

_NEEDS = {
    "idle_threshold": "trim_idle",
    "idle_fields": "trim_idle",
    "delta": "resample",
    "fit": "resize",
    "split_seed": "make_split",
}
_PICTURE_EDITS = ("flip_vertical", "flip_horizontal", "rotate_180", "swap_red_blue")
_SIZE = re.compile(r"([0-9]{1,9})(?:\s*[x,*\N{MULTIPLICATION SIGN}]\s*([0-9]{1,9}))?", re.I)


def edit_options(function: Function) -> Function:
    for heading, options in reversed(_GROUPS.items()):
        function = option_group(heading, **options)(function)
    return function


def apply_edits(dataset: Dataset, **options: Any) -> Dataset:
    given = given_options(options)
    for option, needed in _NEEDS.items():
        if option in given and needed not in given:
            raise UsageError(f"{flag_name(option)} does nothing without {flag_name(needed)}.")
    if not given:
        return dataset
    for stage in (_choose, _correct, _change_time, _change_fields, _finish):
        dataset = stage(dataset, given)
    return dataset


def _choose(dataset: Dataset, given: Options) -> Dataset:
    edit, whole = demoreel.edit, dataset
    dataset = edit.select(dataset, split=given.get("split"), episodes=given.get("episodes"))
    if "delete" in given:
        dataset = edit.delete(dataset, given["delete"])
    conditions = {name: given.get(name) for name in ("task_matches", "min_length")}
    dataset = edit.select(dataset, **conditions)
    if "marks" in given:
        dataset = edit.apply_marks(dataset, given["marks"])
    if dataset.edits != whole.edits:
        # After a choice an edit cannot tell a wrong number from one that was left out.
        edit.delete(whole, given.get("delete", []))
        for option, apply in (("marks", edit.apply_marks), ("tasks_from", edit.set_tasks)):
            if option in given:
                apply(whole, given[option])
    return dataset


def _correct(dataset: Dataset, given: Options) -> Dataset:
    for name in _PICTURE_EDITS:
        if name in given:
            dataset = getattr(demoreel.edit, name)(dataset, given[name])
    if "task" in given:
        dataset = demoreel.edit.set_task(dataset, given["task"])
    if "tasks_from" in given:
        dataset = demoreel.edit.set_tasks(dataset, given["tasks_from"])
    return dataset


def _change_time(dataset: Dataset, given: Options) -> Dataset:
    from demoreel.edit.naming import parse_slice

    edit = demoreel.edit
    if "trim" in given:
        if (steps := parse_slice(given["trim"])) is None:
            raise _unreadable("trim", given["trim"], "10:200, 10: or :-5")
        dataset = edit.trim(dataset, steps.start, steps.stop)
    if "trim_idle" in given:
        dataset = edit.trim_idle(
            dataset, threshold=given.get("idle_threshold"), fields=given.get("idle_fields")
        )
    if "shift_actions" in given:
        dataset = edit.shift_actions(dataset, given["shift_actions"])
    if "resample" in given:
        dataset = edit.resample(dataset, given["resample"], delta=given.get("delta"))
    return dataset


def _change_fields(dataset: Dataset, given: Options) -> Dataset:
    edit = demoreel.edit
    if "drop" in given:
        dataset = edit.drop(dataset, given["drop"])
    if "rename" in given:
        dataset = edit.rename(dataset, assignments("rename", given["rename"], "top=front"))
    if "action" in given:
        dataset = edit.set_action(dataset, given["action"])
    if "state" in given:
        dataset = edit.set_state(dataset, given["state"])
    for text in given.get("affine", ()):
        dimensions, _, numbers = text.rpartition("=")
        field = dimensions or (text if re.match(r"[^\W\d]", text) else "action[6]")
        example = f"{field}=A,B to turn x into A*x+B, as in {field}=-1,1"
        terms = list(_numbers("affine", text, numbers.split(","), example))
        if not dimensions or len(terms) > 2:
            raise _unreadable("affine", text, example)
        dataset = edit.affine(dataset, dimensions, *terms)
    for text in given.get("to_delta", ()):
        dimensions, _, reference = text.partition("=")
        dataset = edit.to_delta(dataset, dimensions, state=reference or None)
    return dataset


def _finish(dataset: Dataset, given: Options) -> Dataset:
    from demoreel.edit.naming import find_pictures

    resized: set[str] = set()
    # A size for named cameras goes before the one for all, so that none is resized twice.
    for text in sorted(given.get("resize", ()), key=lambda text: "=" not in text):
        cameras, _, size = text.rpartition("=")
        if not (match := _SIZE.fullmatch(size.strip())):
            raise _unreadable("resize", text, "224x224 or wrist=120x160, height first")
        sides = (int(match[1]), int(match[2] or match[1]))
        found = find_pictures(dataset.schema, cameras or None, "--resize")
        names = [field.name for field in found if field.name not in resized]
        if not names:
            raise UsageError(f"--resize {text} names cameras that have a size already. Give one.")
        fit = given.get("fit", "stretch")
        dataset = demoreel.edit.resize(dataset, sides, fit=fit, cameras=names)
        resized.update(names)
    if "make_split" in given:
        texts = assignments("make_split", given["make_split"], "val=0.1")
        numbers = _numbers("make_split", given["make_split"], texts.values(), "val=0.1")
        fractions = dict(zip(texts, numbers, strict=True))
        dataset = demoreel.edit.make_split(dataset, fractions, seed=given.get("split_seed", 0))
    return dataset


def assignments(option: str, text: str, example: str) -> dict[str, str]:
    """From `a=b,c=d`."""
    pairs: dict[str, str] = {}
    for item in text.split(","):
        name, _, assigned = (part.strip() for part in item.partition("="))
        if not name or not assigned or name in pairs:
            raise _unreadable(option, text, f"{example}, each name once")
        pairs[name] = assigned
    return pairs


def _numbers(option: str, text: str, items: Iterable[str], example: str) -> Iterator[float]:
    for item in items:
        try:
            yield float(item[:-1]) / 100 if item.endswith("%") else float(item)
        except ValueError:
            raise _unreadable(option, text, example) from None


def _unreadable(option: str, text: str, example: str) -> UsageError:
    return UsageError(f"{flag_name(option)} cannot read {text!r}. Give it as {example}.")
