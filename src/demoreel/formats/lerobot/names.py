"""Output names for source fields, under each `--names` choice."""

from __future__ import annotations

import re
from collections.abc import Iterable

from demoreel.contract.outputs import UniqueNames, safe_level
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
_PICTURES = re.compile(r"^images?\.(?=.)")


class Namer:
    """`native` is the naming of LeRobot's own datasets, which keep every name that they can."""

    def __init__(self, naming: str, is_v3: bool = True, taken: Iterable[str] = ()) -> None:
        self._naming = naming
        self._as_it_is = naming == "native" and is_v3
        self._names = UniqueNames(
            [*INDEX_COLUMNS, TASK, *(() if self._as_it_is else _LEROBOTS_OWN), *taken]
        )

    def claim(self, wanted: str) -> str:
        return self._names.claim(safe_level(wanted))

    def own_name(self, field: Field, is_picture: bool) -> str:
        """The name of a field that is written as it is."""
        name = _dotted(field, is_picture or self._as_it_is)
        key = _OBSERVATION.sub("", name)
        if self._naming in ("source", "native"):
            return self._unless_taken(name)
        if is_picture and field.role in (Role.CAMERA, Role.DEPTH):
            if self._naming == "openx":
                return self.claim(f"observation.image.{key}")
            return self.claim(f"observation.images.{_PICTURES.sub('', key)}")
        if self._naming == "openx" and key != name and not (field.is_text or is_picture):
            return self.claim(f"{STATE}.{key}")
        if name.startswith(_POLICY_PREFIXES):
            return self.claim(EXTRA + name)
        return self._unless_taken(name)

    def extra_name(self, field: Field) -> str:
        """A name that LeRobot's policies take neither as an input nor as an output."""
        return self.claim(EXTRA + _dotted(field, is_picture=False))

    def _unless_taken(self, name: str) -> str:
        return self.claim(EXTRA + name if name in self._names else name)


def _dotted(field: Field, is_picture: bool) -> str:
    name = safe_level(field.name.replace("/", "."))
    # lerobot takes the statistics of any name with "image" in it for a camera's, and fails.
    return name if is_picture or field.is_text else name.replace("image", "img")
