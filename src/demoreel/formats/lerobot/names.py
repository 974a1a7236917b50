"""Choose output names for source fields, under each `--names` choice."""

from __future__ import annotations

import re

from demoreel.contract.outputs import OutputPlan, safe_level
from demoreel.model.field import Field, Role

ACTION = "action"
STATE = "observation.state"
EXTRA = "extra."
INDEX_COLUMNS = ("timestamp", "frame_index", "episode_index", "index", "task_index")
TASK = "task"
ANNOTATION = "annotation."
LANGUAGE_COLUMNS = ("language_persistent", "language_events")

_LEROBOTS_OWN = (*LANGUAGE_COLUMNS, "subtask_index")
_POLICY_PREFIXES = ("observation", "action")
_OBSERVATION = re.compile(r"^(observations?|obs)\.")
_IMAGES = re.compile(r"^images?\.(?=.)")


def reserved_names(naming: str, is_v3: bool) -> list[str]:
    as_it_is = naming == "native" and is_v3
    return [*INDEX_COLUMNS, TASK, *(() if as_it_is else _LEROBOTS_OWN)]


def feature_name(plan: OutputPlan, field: Field, naming: str, is_image: bool, is_v3: bool) -> str:
    """Return the name of a field that is written as it is.

    `native` is the naming of LeRobot's own datasets, which keep every name that they can.
    LeRobot's policies take a name under `extra.` neither as an input nor as an output.
    """
    name = safe_level(field.name.replace("/", "."))
    # lerobot takes the statistics of any name with "image" in it for a camera's, and fails.
    if not (is_image or field.is_text or (naming == "native" and is_v3)):
        name = name.replace("image", "img")
    key = _OBSERVATION.sub("", name)
    if naming in ("standard", "openx"):
        if plan.is_placed(field):
            return EXTRA + name
        if is_image and field.role in (Role.CAMERA, Role.DEPTH):
            if naming == "openx":
                return f"observation.image.{key}"
            return f"observation.images.{_IMAGES.sub('', key)}"
        if naming == "openx" and key != name and not (field.is_text or is_image):
            return f"{STATE}.{key}"
        if name.startswith(_POLICY_PREFIXES):
            return EXTRA + name
    return EXTRA + name if name in plan.names else name
