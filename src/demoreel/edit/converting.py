"""Convert units, gripper conventions, rotation forms and dtypes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.edit.auxiliary_files import follow_values, forget_layout
from demoreel.edit.derived import Rule, derive
from demoreel.edit.describing import and_copies, declare
from demoreel.edit.mapped import edit_record, recorded, stamped
from demoreel.edit.naming import Names, full_precision_copies, holds_numbers, listed, vector_parts
from demoreel.embodiment.conversion import Conversion, holds_angles, in_form, same_values
from demoreel.embodiment.names import side_in, urdf_joint
from demoreel.embodiment.units import ANGLES, LENGTHS, NORMALIZED, base_unit, family
from demoreel.geometry.rotations import continuous_sign, dimension_names, rotation_size
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, remembering
from demoreel.model.errors import DamagedDataError, UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.wording import some_of
from demoreel.storage.user_files import UserPath, parse_json, read_text

Change = Callable[[Field, Group], Group]

DESCRIBE_IT = (
    "Give it with --embodiment NAME or FILE; `demoreel info --write-embodiment FILE` drafts one."
)
_SERVO_STEPS = 4095


def convert(dataset: Dataset, change: Change, whole_numbers: bool = False) -> Dataset:
    """Convert each group to the description that `change` returns for it.

    The caller records the edit. With `whole_numbers`, integer fields become int64, not float64.
    """
    before, after = {}, {}
    for name, field in dataset.schema.items():
        if not all(same_values(group, change(field, group)) for group in field.groups):
            before[name] = replace(field, groups=remembering(field.groups, field.size))
            groups = [change(field, group) for group in before[name].groups]
            after[name] = _laid_out(before[name], groups, whole_numbers)
    schema = dataset.schema
    conversion = Conversion(schema.with_fields(before.values()), schema.with_fields(after.values()))
    rules = []
    for name, field in after.items():
        inputs = (name, *conversion.needs(name))
        field = replace(field, optional=any(schema[other].optional for other in inputs))
        # Increments and the signs of quaternions depend on earlier steps.
        rules.append(Rule.by_episode(field, inputs, partial(_converted, conversion, inputs)))
    result = derive(dataset, rules)
    for name, field in after.items():
        for old, new in zip(before[name].groups, field.groups, strict=True):
            if old.rotation != new.rotation:
                result = forget_layout(result, name)
            elif not same_values(old, new):
                declared = {"absolute": not new.is_relative} if old.mode != new.mode else {}
                result = follow_values(result, {name: range(old.start, old.stop)}, **declared)
    if any(field.size != schema[name].size for name, field in after.items()):
        # Dimensions have moved, so the mapping of an earlier conversion no longer holds.
        return replace(result, provenance=None)
    return result


def _laid_out(field: Field, groups: Sequence[Group], whole_numbers: bool) -> Field:
    placed: list[Group] = []
    names: list[str] = []
    for old, new in zip(field.groups, groups, strict=True):
        placed.append(new.at(len(names)))
        if new.rotation and new.rotation != old.rotation:
            prefix = f"{new.side}_" if new.side else ""
            names += [prefix + name for name in dimension_names(new.rotation)]
        else:
            names += field.labels[old.span]
    integers = np.dtype(np.int64 if whole_numbers else np.float64)
    units = {group.unit for group in placed}
    return replace(
        field,
        dtype=field.dtype if field.dtype.kind == "f" else integers,
        shape=field.shape if len(names) == field.size else (len(names),),
        dimension_names=tuple(names) if field.dimension_names else None,
        unit=field.unit and (units.pop() if len(units) == 1 else None),
    ).with_groups(placed)


def _converted(conversion: Conversion, inputs: Sequence[str], *blocks: Array) -> Any:
    return conversion.forward(dict(zip(inputs, blocks, strict=True)))[inputs[0]]


def _changed_fields(before: Dataset, after: Dataset) -> str:
    names = [
        name for name, field in after.schema.items() if field.groups != before.schema[name].groups
    ]
    return some_of(names) or "no field"


def _groups(dataset: Dataset, *kinds: str) -> list[tuple[Field, Group]]:
    fields = dataset.schema.values()
    return [(field, group) for field in fields for group in field.groups if group.kind in kinds]


def _require(
    dataset: Dataset,
    option: str,
    kinds: Sequence[str],
    fact: str,
    is_known: Callable[[Group], object],
) -> list[Note]:
    """Refuse unless every such group of the state and the action has the fact, and name others."""
    groups = _groups(dataset, *kinds)
    if not groups:
        raise UsageError(
            f"{option} needs to know where a {' or '.join(kinds)} lies in {dataset.path}. "
            f"{DESCRIBE_IT}"
        )
    unknown = [(field, group) for field, group in groups if not is_known(group)]
    parts = vector_parts(dataset.schema)
    for field, group in unknown:
        if field.name in parts or len(unknown) == len(groups):
            raise UsageError(
                f"{option} needs {fact} of {group.name} in {field.name}. {DESCRIBE_IT}"
            )
    names = ", ".join(dict.fromkeys(field.name for field, _ in unknown))
    return [Note("note", f"{option} leaves {names} alone, without {fact}")] if unknown else []


def to_units(dataset: Dataset, units: Names) -> Dataset:
    """Convert every angle, every length, or both.

    Args:
        dataset: The dataset to edit.
        units: At most one of `rad` and `deg`, and at most one of `m`, `cm` and `mm`.

    Returns:
        The dataset with every described field in those units.

    Raises:
        UsageError: If the present unit of part of the state or the action is not known.

    Example:
        ```python
        import demoreel
        import numpy as np
        from demoreel import edit

        steps = {"observation.state": np.full((3, 6), 30.0), "action": np.full((3, 6), 90.0)}
        data = edit.set_embodiment(demoreel.from_episodes([steps], fps=30), "so101")
        assert np.isclose(edit.to_units(data, "rad")[0]["action"][0][0], np.pi / 2)
        ```
    """
    names = listed(units)
    wanted = {base_unit(unit): unit for unit in names if family(unit)}
    if not wanted or len(wanted) < len(names):
        raise UsageError(
            f"--units cannot be {','.join(names)!r}. Give one of {', '.join(ANGLES)}, one of "
            f"{', '.join(LENGTHS)}, or one of each."
        )
    kinds = ["joint", "rotation"] * ("rad" in wanted) + ["position"] * ("m" in wanted)
    notes = _require(
        dataset, "--units", kinds, "the unit", lambda g: g.unit or (g.rotation and g.size > 3)
    )

    def change(_: Field, group: Group) -> Group:
        unit = wanted.get("rad" if group.unit == NORMALIZED else base_unit(group.unit))
        if unit is None or group.open is not None or (group.rotation and not holds_angles(group)):
            return group
        if group.unit == NORMALIZED:
            raise UsageError(
                f"{group.name} is stored as a share of each joint's range, which is no angle. "
                "Give the robot's calibration file with --calibration FILE."
            )
        return replace(group, unit=unit, scale=None, shift=None)

    result = convert(dataset, change)
    summary = f"Converted {_changed_fields(dataset, result)} to {' and '.join(names)}"
    return recorded(result, edit_record("to_units", summary, units=names), notes)


def to_gripper(dataset: Dataset, open: float, closed: float) -> Dataset:
    """Give every gripper these values when it is fully open and fully closed.

    Args:
        dataset: The dataset to edit.
        open: The value of an open gripper.
        closed: The value of a closed gripper.

    Returns:
        The dataset with every described gripper rescaled.

    Raises:
        UsageError: If the present values of a gripper in the state or the action are not known.

    Example:
        ```python
        import demoreel
        import numpy as np
        from demoreel import edit

        steps = {"observation.state": np.full((3, 6), 30.0), "action": np.full((3, 6), 90.0)}
        data = edit.set_embodiment(demoreel.from_episodes([steps], fps=30), "so101")
        assert np.isclose(edit.to_gripper(data, open=0, closed=1)[0]["action"][0][5], 0.1)
        ```
    """
    open, closed = float(open), float(closed)
    if open == closed or not math.isfinite(open - closed):
        raise UsageError("--gripper needs two different numbers, open and closed, such as 1,0.")
    fact = "the open and closed values"
    notes = _require(dataset, "--gripper", ["gripper"], fact, lambda g: g.open is not None)

    def change(_: Field, group: Group) -> Group:
        if group.open is None or (group.open, group.closed) == (open, closed):
            return group
        return replace(group, open=open, closed=closed, unit=None)

    result = convert(dataset, change)
    changed = _changed_fields(dataset, result)
    summary = f"Made the gripper {open:g} when open and {closed:g} when closed, in {changed}"
    edit = edit_record("to_gripper", summary, open=open, closed=closed)
    return recorded(result, edit, notes)


def to_rotation(dataset: Dataset, form: str) -> Dataset:
    """Convert every rotation to one form.

    Args:
        dataset: The dataset to edit.
        form: A rotation form, such as `"quat_xyzw"`, `"euler_xyz"` or `"6d_rows"`.

    Returns:
        The dataset with the converted rotations. A quaternion's sign is continuous through each
        episode.

    Raises:
        UsageError: If the form is not known, or that of a rotation in the state or the action is
            not.

    Example:
        ```python
        import demoreel
        import numpy as np
        from demoreel import edit

        data = demoreel.from_episodes([{"action": np.zeros((3, 7))}], fps=20)
        data = edit.to_rotation(edit.set_embodiment(data, "libero"), "6d_rows")
        assert data.schema["action"].shape == (10,)
        ```
    """
    rotation_size(form)
    notes = _require(
        dataset,
        "--rotation",
        ["rotation"],
        "the form",
        lambda group: group.rotation and group.mode != "velocity",
    )

    def change(_: Field, group: Group) -> Group:
        return in_form(group, form) if group.rotation and group.mode != "velocity" else group

    result = convert(dataset, change)
    if form.startswith("quat"):
        spans: dict[str, list[slice]] = {}
        for field, group in _groups(result, "rotation"):
            if group.rotation == form and not group.is_relative:
                spans.setdefault(field.name, []).append(group.span)
        rules = [
            Rule.by_episode(result.schema[n], [n], partial(_unflipped, s)) for n, s in spans.items()
        ]
        result = derive(result, rules)
    if names := rotation_attributes(dataset):
        notes.append(Note("warning", f"--rotation does not convert the attributes {names}"))
    summary = f"Converted the rotations of {_changed_fields(dataset, result)} to {form}"
    return recorded(result, edit_record("to_rotation", summary, form=form), notes)


def _unflipped(spans: Sequence[slice], rows: Array) -> Array:
    for span in spans:
        rows[:, span] = continuous_sign(rows[:, span])
    return rows


def rotation_attributes(dataset: Dataset) -> str:
    """Return the names of the episode attributes that seem to hold rotations, as text."""
    try:
        attrs: Mapping[str, Any] = dataset[0].attrs if len(dataset) else {}
    except DamagedDataError:
        return ""
    return ", ".join(name for name in attrs if name.endswith(("pose", "quat")))


def calibrate(dataset: Dataset, file: UserPath) -> Dataset:
    """Turn the joints of an SO-100 or SO-101 from lerobot's -100 to 100 into degrees.

    Args:
        dataset: The dataset to edit.
        file: The robot's calibration file, as lerobot wrote it. For two arms, a file with `left` or
            `right` in its name calibrates that arm.

    Returns:
        The dataset with those joints in degrees.

    Raises:
        UsageError: If the file lacks a joint, or the joints are angles already.

    Example:
        ```python
        import demoreel
        import json
        import numpy as np
        from demoreel import edit

        data = demoreel.from_episodes([{"action": np.full((3, 6), 50.0)}], fps=30)
        data = edit.set_embodiment(data, "so101-normalized")
        motor = {"range_min": 0, "range_max": 4095}
        with open("arm.json", "w") as file:
            json.dump(dict.fromkeys(data.schema["action"].dimension_names, motor), file)
        assert np.isclose(edit.calibrate(data, "arm.json")[0]["action"][0][0], 90)
        ```
    """
    content, side = parse_json(read_text(file), file), side_in(str(file).rpartition("/")[2])
    joints = [(f, g) for f, g in _groups(dataset, "joint") if g.unit in (None, NORMALIZED)]
    sides = {group.side for _, group in joints}
    if not joints:
        raise UsageError(
            f"--calibration finds no joints from -100 to 100 in {dataset.path}. If it has them, "
            "give --embodiment so101-normalized."
        )
    if len(sides) > 1 and side not in sides:
        raise UsageError(f"{file} calibrates one arm of two. Put left or right in the file's name.")
    copies = full_precision_copies(dataset)
    fields: dict[str, Field] = {}
    for field, group in joints:
        if field.name not in copies and (side in (None, group.side) or sides == {None}):
            scale = [_degrees_a_unit(content, name, file) for name in field.labels[group.span]]
            if "koch" in (dataset.robot or ""):
                scale = [abs(value) for value in scale]  # Its motors apply drive_mode themselves.
            field = fields.get(field.name, field)
            others = [other for other in field.groups if other is not group]
            fields[field.name] = field.with_groups([*others, _calibrated(group, tuple(scale))])
    declared = stamped(declare(dataset, list(fields.values())), repr(content))
    names = and_copies(dataset, fields.values())

    def change(field: Field, group: Group) -> Group:
        return replace(group, scale=None) if field.name in names and group.unit == "deg" else group

    summary = f"Converted the joints of {some_of(list(fields))} to degrees"
    return recorded(
        convert(declared, change), edit_record("calibrate", summary, fields=list(fields))
    )


def _calibrated(group: Group, scale: tuple[float, ...]) -> Group:
    was = group.recorded
    was = was and replace(was, group=replace(was.group, unit="deg", scale=scale))
    return replace(group, unit="deg", scale=scale, recorded=was)


def _degrees_a_unit(content: Any, name: str, file: UserPath) -> float:
    """Both of lerobot's scales are zero in the middle of the range, so a factor converts them."""
    try:
        motor = content[urdf_joint(name, content)]
        steps = float(motor["range_max"]) - float(motor["range_min"])
        drive_mode = motor.get("drive_mode", 0)
    except (KeyError, TypeError, ValueError, AttributeError):
        steps = drive_mode = 0
    if not 0 < steps < math.inf:
        raise UsageError(
            f"{file} gives no range_min and range_max for the joint {name}. Give the file that "
            "`lerobot-calibrate` wrote for this robot."
        )
    if drive_mode not in (0, 1):
        raise UsageError(
            f"{file} gives the joint {name} the drive_mode {drive_mode!r}. Make it 0 or 1, "
            "without quotes."
        )
    return (-steps if drive_mode else steps) / 200 * 360 / _SERVO_STEPS


def to_float32(dataset: Dataset) -> Dataset:
    """Round the float64 fields of the state and the action to float32.

    Args:
        dataset: The dataset to edit.

    Returns:
        The dataset with those fields, and their full-precision copies, as float32.

    Example:
        ```python
        import demoreel
        import numpy as np
        from demoreel import edit

        data = demoreel.from_episodes([{"action": np.zeros((3, 2))}], fps=10)
        assert edit.to_float32(data).schema["action"].dtype == np.float32
        ```
    """
    schema = dataset.schema
    moving = [f for role in (Role.STATE, Role.ACTION) for f in schema.with_role(role)]
    moving += [*schema.parts(Role.STATE), *schema.parts(Role.ACTION)]
    names = and_copies(dataset, filter(holds_numbers, moving))
    wide = [schema[name] for name in names if schema[name].dtype == np.float64]
    rules = [
        Rule.by_step(replace(field, dtype=np.dtype(np.float32)), [field.name], np.asarray)
        for field in wide
    ]
    rounded = [field.name for field in wide]
    summary = f"Rounded {some_of(rounded) or 'no field'} to float32"
    edit = edit_record("to_float32", summary, fields=rounded)
    return recorded(derive(dataset, rules), edit)
