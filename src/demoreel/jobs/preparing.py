"""Fit a dataset and the options to a target, before anything is planned."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from demoreel.contract.options import WriteOptions
from demoreel.edit.image_sizes import settle_image_sizes
from demoreel.formats.registry import TARGETS, find_target
from demoreel.jobs.round_trip import restore
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError


def prepare_dataset(dataset: Dataset, format: str) -> Dataset:
    """Put episodes in the target's order, and restore the original names on a round trip."""
    target = find_target(format)
    native = target.native
    if dataset.provenance and dataset.format not in native and dataset.provenance.format in native:
        dataset = restore(dataset, dataset.provenance)
    order = list(target.episode_order(dataset))
    if order != list(range(len(dataset))):
        dataset = dataset.subset(order, {"edit": "order", "for": format})
    return settle_image_sizes(dataset)


def prepare_options(
    options: WriteOptions, dataset: Dataset, format: str, destination: Path
) -> WriteOptions:
    target, suffix = find_target(format), destination.suffix.lower()
    for other in TARGETS:
        if suffix in other.folder_suffixes and other is not target and target.public:
            raise UsageError(
                f"{destination} names a {other.name.title()} store, and the format to write is "
                f"{format}. Use --to {other.name}, or another name."
            )
        if suffix in other.file_suffixes and other is not target:
            raise UsageError(
                f"{destination} names a {suffix} file, and {format} is written as a folder. "
                f"Name a folder, or use --to {other.name}."
            )
    return replace(
        options,
        name=destination.name,
        parent_name=destination.parent.name,
        single_file=suffix in target.file_suffixes,
        native=dataset.format in target.native,
    )
