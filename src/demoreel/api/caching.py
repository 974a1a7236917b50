"""Build a memory-mapped copy of a dataset for training, and keep it up to date."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from demoreel import edit
from demoreel.api import reading
from demoreel.api.arguments import check_count
from demoreel.api.paths import PathLike, Paths, real_path
from demoreel.api.writing import write_dataset
from demoreel.contract.options import WriteOptions
from demoreel.formats.cache.detect import is_dataset_root as is_cache
from demoreel.formats.cache.recipe import ATTRIBUTE, make_recipe, why_stale
from demoreel.jobs.report import Report
from demoreel.jobs.write import write_failure
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, check_choice, check_needed
from demoreel.model.notes import Note
from demoreel.reporting.terminal import tell
from demoreel.storage.staging import Staging, finish_pending_change, holds_anything

_STORES: dict[str, dict[str, Any]] = {
    "lossless": {"quality": "lossless"},
    "raw": {},
    "jpeg": {"images": True},
}


def cache(
    source: Dataset | Paths,
    destination: PathLike,
    *,
    resize: Sequence[int] | None = None,
    fit: str = "stretch",
    store: Literal["lossless", "raw", "jpeg"] = "lossless",
    jpeg_quality: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    skip_bad: bool = False,
    quiet: bool = False,
) -> Dataset:
    """Return a memory-mapped copy of a dataset, which is built unless it is up to date.

    Every rank may call this at once: one builds, and the others wait for it. A cache whose
    source or options have changed is replaced once the new one is whole.

    Args:
        source: A dataset, or anything that `demoreel.open` takes.
        destination: The cache's folder.
        resize: The height and width of the images.
        fit: As in `demoreel.edit.resize`.
        store: How images are stored. `"raw"` keeps the pixels, `"lossless"` compresses them
            where that pays, and `"jpeg"` keeps a source's JPEG files and encodes other colour
            frames.
        jpeg_quality: A quality from 1 to 100, by default 90. Giving it encodes every frame
            anew.
        workers: The number of processes. By default there is one for each usable CPU.
        overwrite: Build even if the cache is up to date, and replace any other kind of dataset.
        skip_bad: Leave out corrupt episodes and list them, instead of stopping.
        quiet: Show no progress. Notes are still logged.

    Returns:
        The cache, opened as a dataset.

    Raises:
        UsageError: An argument is wrong.
        DamagedDataError: An episode is corrupt.
        DemoreelError: `destination` holds another kind of dataset, or cannot be written.

    Example:
        ```python
        import demoreel

        cached = demoreel.cache("build/demo/lerobot", "cached", resize=(64, 64))
        print(cached[0]["observation.images.image"][0].shape)
        ```
    """
    dataset = reading.as_dataset(source, skip_bad)
    check_needed("--fit", fit != "stretch", "--resize", resize is not None)
    if resize is not None:
        dataset = edit.resize(dataset, resize, fit=fit)
    build_cache(
        dataset, destination, store, jpeg_quality, overwrite, skip_bad, workers=workers, quiet=quiet
    )
    return reading.open(destination)


def build_cache(
    dataset: Dataset,
    destination: PathLike,
    store: str = "lossless",
    jpeg_quality: int | None = None,
    overwrite: bool = False,
    skip_bad: bool = False,
    **running: Any,
) -> Report | None:
    """Build the cache, or return None if it is up to date. `running` are options of `write`."""
    check_choice("store", store)
    check_needed("--jpeg-quality", jpeg_quality is not None, "--store jpeg", store == "jpeg")
    folder = real_path(destination)
    options = {"store": store, "jpeg_quality": jpeg_quality, "skip_bad": skip_bad}
    running["skip_bad"] = skip_bad
    recipe = make_recipe(dataset, options)
    dataset = replace(dataset, attrs={**dataset.attrs, ATTRIBUTE: recipe})

    check_count("--workers", running.get("workers"))
    writing = WriteOptions(**_STORES[store], jpeg_quality=jpeg_quality)
    staging = Staging(folder)

    def build() -> Report | None:
        ours = is_cache(folder)
        if ours and not overwrite:
            if not (reason := _why_rebuild(folder, recipe)):
                return None
            _say(f"{folder} is out of date, as {reason}, and will be replaced")
        # Only another dataset needs the user's leave. A cache, or a half-built one, does not.
        replacing = overwrite or ours or not holds_anything(folder)
        return write_dataset(
            dataset, folder, "cache", writing, overwrite=replacing, staging=staging, **running
        )

    # A finished cache needs no lock, so it may lie on a disk that is read-only.
    finish_pending_change(folder)
    is_tidy = not (staging.has_work or staging.folder.exists())
    needs_no_lock = not overwrite and (is_tidy or not os.access(staging.folder.parent, os.W_OK))
    if needs_no_lock and is_cache(folder) and not _why_rebuild(folder, recipe):
        return None
    if running.get("dry_run") or any(map(folder.is_relative_to, dataset.inputs or [dataset.path])):
        # Nothing is written in either case: `write` refuses a place inside the source.
        return build()
    try:
        with staging.locked(on_wait=lambda: _say(f"waiting for another process to build {folder}")):
            report = build()
            staging.clear()
            staging.forget_outcome()
            return report
    except OSError as error:
        raise write_failure(error, staging) from error


def _why_rebuild(folder: Path, recipe: Mapping[str, Any]) -> str | None:
    try:
        if reason := why_stale(folder, recipe):
            return reason
        built = reading.open(folder)
        damaged = bool(built.source.find_damage(built.numbers))
    except DemoreelError:
        damaged = True
    return "it is damaged" if damaged else None


def _say(text: str) -> None:
    tell(Note("note", text))
