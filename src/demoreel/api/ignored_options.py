"""Warnings for the output options that a write ignores.

They are not errors, so that one set of options can serve several targets.
"""

from __future__ import annotations

from collections.abc import Iterator

from demoreel.contract.format import Target
from demoreel.contract.options import WriteOptions
from demoreel.edit.naming import is_picture
from demoreel.model.dataset import Dataset
from demoreel.model.notes import Note
from demoreel.options import FOR_CAMERAS, OUTPUT, OVERRIDDEN_BY, flag_name


def ignored_options(options: WriteOptions, target: Target, dataset: Dataset) -> Iterator[Note]:
    if not target.public:  # Its own function chooses these options.
        return
    usual = WriteOptions()
    given = [name for name in OUTPUT if getattr(options, name, None) != getattr(usual, name, None)]
    flags = {name: flag_name(name) for name in given}
    if "names" in flags:
        flags["names"] += f" {options.names}"
    taken = [name for name, flag in flags.items() if flag in target.takes]
    # A target that takes no quality is lossless anyway.
    if options.lossless:
        del flags["quality"]
    for name, flag in flags.items():
        rivals = OVERRIDDEN_BY.get(name, {})
        if name not in taken:
            yield Note("warning", f"{flag} has no effect on {target.name} output")
        elif name in FOR_CAMERAS and not any(map(is_picture, dataset.schema.values())):
            yield Note("warning", f"{flag} has no effect without a camera")
        elif rival := next(filter(taken.__contains__, rivals), None):
            yield Note("warning", f"{flag} has no effect with {flag_name(rival)}, {rivals[rival]}")
