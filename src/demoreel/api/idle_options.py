"""Warnings for the output options that a write has no use for.

They are not errors, so that one set of options can serve several targets.
"""

from __future__ import annotations

from collections.abc import Iterator

from demoreel.contract.format import Target
from demoreel.contract.options import WriteOptions
from demoreel.edit.naming import is_picture
from demoreel.model.dataset import Dataset
from demoreel.model.notes import Note


def idle_options(options: WriteOptions, target: Target, dataset: Dataset) -> Iterator[Note]:
    if not target.public:  # Its own function chooses these options.
        return
    given = {
        "--codec": options.codec is not None,
        # Whatever takes no quality is lossless anyway.
        "--quality": options.quality is not None and not options.lossless,
        "--jpeg-quality": options.jpeg_quality is not None,
        "--images": options.images,
        f"--names {options.names}": options.names != "standard",
    }
    for option in filter(given.__getitem__, given):
        if reason := _why_idle(option, options, target, dataset):
            yield Note("warning", f"{option} has no effect {reason}")


def _why_idle(option: str, options: WriteOptions, target: Target, dataset: Dataset) -> str | None:
    if option not in target.takes:
        return f"on {target.name} output"
    if option.startswith("--names"):
        return None
    if not any(map(is_picture, dataset.schema.values())):
        return "without a camera"
    if options.images and "--images" in target.takes and option in ("--codec", "--quality"):
        return "with --images, which writes no video"
    if option == "--quality" and options.jpeg_quality and "--jpeg-quality" in target.takes:
        return "with --jpeg-quality, which takes its place"
    return None
