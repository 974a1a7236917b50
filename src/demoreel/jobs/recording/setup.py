"""Hold what stays fixed throughout a recording, and is stored with it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from demoreel.contract.options import WriteOptions
from demoreel.jobs.recording.fields import instruction_of
from demoreel.jobs.recording.tracks import Form
from demoreel.model.errors import UsageError
from demoreel.model.field import Field
from demoreel.options import DEFAULT_FORMAT


@dataclass(frozen=True)
class Settings:
    """These are arguments of `create`. None leaves one to what is resumed, or to its default."""

    format: str | None = None
    fps: float | None = None
    robot: str | None = None
    action: list[str] | None = None
    state: list[str] | None = None
    codec: str | None = None
    quality: str | None = None
    jpeg_quality: int | None = None
    images: bool | None = None
    names: str | None = None

    @property
    def target(self) -> str:
        return self.format or DEFAULT_FORMAT

    @property
    def options(self) -> WriteOptions:
        names = self.names or "standard"
        return WriteOptions(self.codec, self.quality, bool(self.images), names, self.jpeg_quality)

    def continuing(self, earlier: Settings, what: object) -> Settings:
        """Fill in the earlier values. One that is given again must be the same."""
        known = {name: value for name, value in asdict(earlier).items() if value is not None}
        for name, value in known.items():
            if (given := getattr(self, name)) not in (None, value):
                raise UsageError(
                    f"{what} has {name}={value!r}, so it cannot go on with {name}={given!r}. "
                    "Leave that argument out, or record to another path."
                )
        return replace(self, **known)


@dataclass(frozen=True)
class Setup:
    settings: Settings
    fields: Sequence[Field]
    """The fields have the caller's names. The instruction need not be among them."""
    forms: Mapping[str, Form]
    """Every field but the instruction has a form."""
    may_round: bool
    """This is true if the caller declared the dtypes, and so asked for floats to be narrowed."""
    overwrite: bool
    appends: bool
    replaces: str | None = None
    """This is the fingerprint of the files that `overwrite` was meant for, if it is known."""

    @property
    def instruction(self) -> Field:
        return instruction_of(self.fields)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"fields": {field.name: field.to_json() for field in self.fields}}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Setup:
        rebuilt = {
            "settings": Settings(**content["settings"]),
            "fields": [Field.from_json(name, entry) for name, entry in content["fields"].items()],
            "forms": {name: Form(form) for name, form in content["forms"].items()},
        }
        return cls(**{**content, **rebuilt})
