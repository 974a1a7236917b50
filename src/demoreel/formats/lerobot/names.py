"""Output names for source fields, under each `--names` choice."""

from __future__ import annotations

import re

from demoreel.model.field import Field, Role

ACTION = "action"
STATE = "observation.state"
EXTRA = "extra."
INDEX_COLUMNS = ("timestamp", "frame_index", "episode_index", "index", "task_index")
TASK = "task"

_RESERVED = (*INDEX_COLUMNS, TASK, "language_persistent", "language_events", "subtask_index")
_POLICY_PREFIXES = ("observation", "action")
_OBSERVATION = re.compile(r"^(observations?|obs)\.")
_PICTURES = re.compile(r"^images?\.(?=.)")
_UNSAFE = re.compile(r"[\\\x00-\x1f\x7f-\x9f\ud800-\udfff]|^\.+|^$")
_LONGEST = 200


class Namer:
    """Hands out distinct names. They are also folder names, so case does not tell two apart."""

    def __init__(self, naming: str) -> None:
        self._naming = naming
        self._taken = set(_RESERVED)

    def claim(self, wanted: str) -> str:
        wanted = wanted.encode()[:_LONGEST].decode(errors="ignore")
        name, copy = wanted, 1
        while name.casefold() in self._taken:
            copy += 1
            name = f"{wanted}_{copy}"
        self._taken.add(name.casefold())
        return name

    def own_name(self, field: Field, is_picture: bool) -> str:
        """The name of a field that is written as it is."""
        name = _dotted(field, is_picture)
        key = _OBSERVATION.sub("", name)
        if self._naming == "source":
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
        return self.claim(EXTRA + name if name.casefold() in self._taken else name)


def _dotted(field: Field, is_picture: bool) -> str:
    name = _UNSAFE.sub("_", field.name.replace("/", "."))
    # lerobot takes the statistics of any name with "image" in it for a camera's, and fails.
    return name if is_picture or field.is_text else name.replace("image", "img")
