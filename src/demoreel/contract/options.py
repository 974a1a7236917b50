"""The choices that shape an output."""

from __future__ import annotations

from dataclasses import dataclass

from demoreel.media.codecs import CODECS, QUALITIES
from demoreel.model.errors import UsageError

NAMINGS = ("standard", "openx", "source")


@dataclass(frozen=True)
class WriteOptions:
    codec: str = "h264"
    quality: str = "normal"
    images: bool = False
    names: str = "standard"

    def __post_init__(self) -> None:
        for option, allowed in (("codec", CODECS), ("quality", QUALITIES), ("names", NAMINGS)):
            if (value := getattr(self, option)) not in allowed:
                raise UsageError(
                    f"--{option} cannot be {value!r}. Use one of: {', '.join(allowed)}."
                )
