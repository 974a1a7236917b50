"""Draft an embodiment file for a dataset, for its user to complete."""

from __future__ import annotations

from collections.abc import Iterator

from demoreel.embodiment.description import EMBODIMENT_VERSION
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import KINDS, MODES, Group, covering
from demoreel.model.field import Field, Role
from demoreel.model.schema import can_join
from demoreel.storage.user_files import toml_value

_HEAD = f"""\
# What each number of the state and the action means. Use it with --embodiment FILE.
# Check every line. Those marked UNKNOWN could not be told: complete them, and take away the #.
version = {EMBODIMENT_VERSION}
"""


def draft(dataset: Dataset) -> str:
    """Return the text of an embodiment file that holds what is known, and marks what is not."""
    schema = dataset.schema
    wanted = [*schema.parts(Role.STATE), *schema.parts(Role.ACTION)]
    wanted += [field for field in schema.values() if field.groups]
    for role in {Role.STATE, Role.ACTION} - schema.vectors.keys():
        wanted += filter(can_join, schema.with_role(role))
    tables = [
        "\n".join(["[[group]]", *_lines(field, group)]) + "\n"
        for field in schema.values()
        if field in wanted
        for group in covering(field.groups, field.size)
    ]
    return "\n".join([_HEAD, *tables])


def _lines(field: Field, group: Group) -> Iterator[str]:
    known = {"field": field.name, "name": group.name, "dims": f"{group.start}:{group.stop}"}
    known |= group.to_json()
    names = field.labels[group.span]
    for key, value in known.items():
        if key not in ("start", "stop", "recorded"):
            line = f"{key} = {toml_value(value)}"
            unknown = key == "kind" and value == "other"
            yield f"{line}  # UNKNOWN, and may be split: {', '.join(KINDS)}" if unknown else line
    if field.dimension_names and len(set(names)) == len(names):
        yield f"names = {toml_value(names)}"
    elif group.kind == "joint":
        yield "# names = []  # UNKNOWN: the joints' names, as in the URDF"
    if group.mode is None:
        yield f'# mode = "absolute"  # UNKNOWN: {", ".join(MODES)}'
    if group.kind == "rotation" and group.rotation is None:
        yield '# rotation = "euler_xyz"  # UNKNOWN: quat_xyzw, quat_wxyz, rotvec, euler_xyz, ...'
    if group.kind == "gripper" and group.open is None:
        yield "# open = 1  # UNKNOWN: the value when it is fully open"
        yield "# closed = 0  # UNKNOWN: the value when it is fully closed"
    if group.unit is None and group.kind == "position":
        yield '# unit = "m"  # UNKNOWN: m, cm, mm'
    if group.unit is None and (
        group.kind == "joint" or (group.kind, group.size) == ("rotation", 3)
    ):
        yield '# unit = "rad"  # UNKNOWN: rad, deg'
