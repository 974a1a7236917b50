"""Define the choices that shape an output."""

from __future__ import annotations

from dataclasses import dataclass

from demoreel.model.errors import UsageError, check_choice

COPY = "copy"
"""This codec encodes nothing."""
_JPEG_QUALITIES = {"low": 50, "normal": 90, "high": 97}


@dataclass(frozen=True)
class WriteOptions:
    """None leaves a choice open, so that packets and image files may be copied as they are."""

    codec: str | None = None
    quality: str | None = None
    images: bool = False
    names: str = "standard"
    jpeg_quality: int | None = None
    name: str = ""
    """This is the destination's last path level, for a format that stores its own name."""
    parent_name: str = ""
    """This is the level above `name`."""
    single_file: bool = False
    """If the destination is a file, the writer writes just one, called `name`."""
    native: bool = False
    """A dataset of the target's own kind keeps its names and layout."""
    numbers: tuple[int, ...] = ()
    """A format that names its episodes gives them these numbers, by position, and not 0, 1, ..."""

    def __post_init__(self) -> None:
        check_choice("codec", self.codec)
        check_choice("quality", self.quality)
        check_choice("names", self.names)
        if self.lossless and self.codec == "av1":
            raise UsageError(
                "AV1 cannot be lossless here, since its encoder reduces colour to 4:2:0. Use "
                "--codec h264 or --codec hevc with --quality lossless."
            )
        if self.codec == COPY and self.quality:
            raise UsageError("--codec copy encodes nothing. Leave out --quality.")
        if self.jpeg_quality is not None and not 1 <= self.jpeg_quality <= 100:
            raise UsageError(f"--jpeg-quality cannot be {self.jpeg_quality}. Give 1 to 100.")
        if self.lossless and self.jpeg_quality is not None:
            raise UsageError("--quality lossless writes no JPEG. Leave out --jpeg-quality.")

    @property
    def keeps_names(self) -> bool:
        return self.native or self.names == "source"

    @property
    def lossless(self) -> bool:
        return self.quality == "lossless"

    @property
    def jpeg_level(self) -> int:
        """Return the quality for the frames that have to be encoded as JPEG."""
        return self.jpeg_quality or _JPEG_QUALITIES.get(self.quality or "normal", 100)
