"""Write and open the folder of `prepare --no-copy`: LeRobot's metadata, and a recipe."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from demoreel.api.paths import PathLike, real_path
from demoreel.api.recipe import Recipe
from demoreel.contract.options import WriteOptions
from demoreel.edit import auxiliary_files
from demoreel.edit.mapped import map_episodes
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.no_copy import Features, write_metadata
from demoreel.jobs.destination import check_location, check_replaceable, format_of, replacement
from demoreel.jobs.preparing import prepare_dataset
from demoreel.jobs.watching import watch_of
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, DemoreelError, UsageError
from demoreel.model.notes import Note, without_topic
from demoreel.reporting.progress import StderrProgress
from demoreel.storage.durable import sync, write_readable_json
from demoreel.storage.source_file import read_json_object
from demoreel.storage.staging import Staging
from demoreel.storage.transaction import files_below
from demoreel.trainers.adapting import adapt
from demoreel.trainers.lerobot import TRAINER
from demoreel.trainers.writer import finite_steps

RECIPE_FILE = "meta/demoreel_source.json"
VERSION = 1

PLUGIN_FLAG = "--dataset.discover_packages_path=demoreel.lerobot"
"""This makes lerobot's commands import the package that registers the reader."""

_FORMAT = "lerobot"
_PREPARE_AGAIN = "Run the same `demoreel prepare --no-copy` again, with `--overwrite`."


@dataclass(frozen=True)
class NoCopy:
    """This holds the episodes that such a folder lists, which are read from their source."""

    dataset: Dataset
    features: Features
    held_out: frozenset[int]
    """These episodes, as the folder numbers them, must not be trained on."""


def write_no_copy(
    recipe: Recipe,
    dataset: Dataset,
    destination: PathLike,
    *,
    held_out: Collection[int] = (),
    files: Mapping[str, str] | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> list[Note]:
    """Write LeRobot's metadata for `dataset`, and the recipe by which training opens it again.

    Args:
        dataset: `recipe.dataset`, or some of its episodes in any order. Edits are in the recipe.
        held_out: The positions in `dataset` of the episodes that must not be trained on.
        files: The text of further files to write in the folder, by name.

    Returns:
        The notes, which have been printed.
    """
    if dataset.source is not recipe.dataset.source or dataset.schema is not recipe.dataset.schema:
        raise ValueError("the dataset has edits that its recipe lacks")
    held_out, path = frozenset(held_out), real_path(destination)
    if len(held_out) >= len(dataset):
        raise UsageError(f"{dataset.path}: no episode is left to train on. Choose more episodes.")
    for source in dataset.inputs or [dataset.path]:
        check_location(path, source)
    check_replaceable(path, overwrite)
    for damage in dataset.source.find_damage(dataset.numbers):
        raise damage
    fingerprints = recipe.fingerprints()
    content = {
        "version": VERSION,
        **recipe.to_json(),
        "fingerprints": fingerprints,
        "episodes": list(map(int, dataset.numbers)),
        "held_out": sorted(map(int, held_out)),
    }
    dataset, features = as_lerobot(dataset)
    notes = [*notes_without_copy(dataset), *features.notes()]
    staging = Staging(path)
    with StderrProgress(quiet) as progress:
        progress.announce(notes)
        if dry_run:
            return notes
        try:
            with staging.locked():
                check_replaceable(path, overwrite)
                if staging.has_work and not overwrite:
                    raise DemoreelError(
                        f"{staging.folder} holds unfinished work. Pass --overwrite to discard it."
                    )
                staging.clear()
                try:
                    progress.begin("Reading", len(dataset), 0)
                    notes += write_metadata(
                        staging.output,
                        map_episodes(dataset, partial(_checked, dataset)),
                        features,
                        held_out,
                        lambda steps: progress.advance(1, steps),
                    )
                    watch_of(dataset.source).check()
                    _commit(staging, content, files or {})
                finally:
                    staging.clear()
        except OSError as error:
            raise DemoreelError(
                f"{path} cannot be written: {error.strerror}. Check the path and its permissions."
            ) from error
        progress.announce(notes)
    return notes


def _checked(dataset: Dataset, episode: Episode) -> Episode:
    if episode.length:
        finite_steps(dataset, episode)
    return episode


def without_bad(dataset: Dataset) -> Dataset:
    """Return the episodes that training can use, with a warning for each of the others."""
    adapted, _ = as_lerobot(dataset)
    has_damage = bool(dataset.source.find_damage(dataset.numbers))
    kept, notes = [], []
    for position, number in enumerate(dataset.numbers):
        try:
            for damage in dataset.source.find_damage([number]) if has_damage else ():
                raise damage
            _checked(adapted, adapted[position])
            kept.append(position)
        except DamagedDataError as error:
            notes.append(Note("warning", f"left out {error.place}: {error.problem}"))
    if not notes:
        return dataset
    usable = dataset.subset(kept, {"edit": "select", "skip_bad": True})
    return replace(usable, notes=(*usable.notes, *notes))


def no_copy_folder(source: object) -> Path | None:
    """Return the folder that `source` names, if `write_no_copy` wrote it."""
    if isinstance(source, str | os.PathLike):
        with suppress(UsageError, OSError):  # A URL, or a path that opening will explain.
            if (real_path(source) / RECIPE_FILE).is_file():
                return real_path(source)
    return None


def open_no_copy(folder: Path) -> NoCopy:
    """Open the source that the folder names, with its edits.

    Raises:
        DemoreelError: The source, or a file that an option names, is gone or has changed.
    """
    file = folder / RECIPE_FILE
    content, info = read_json_object(file), read_json_object(folder / paths.INFO)
    if content.get("version") != VERSION:
        raise DemoreelError(
            f"{file} has the version {content.get('version')}, and this demoreel reads version "
            f"{VERSION}. Upgrade demoreel."
        )
    try:
        recipe, stored = Recipe.from_json(content), dict(content["fingerprints"])
        numbers, held_out = list(content["episodes"]), frozenset(content["held_out"])
    except (KeyError, TypeError, ValueError) as error:
        raise DemoreelError(f"{file} cannot be read ({error!r}). {_PREPARE_AGAIN}") from error
    try:
        found = recipe.fingerprints()
    except DemoreelError as error:
        raise DemoreelError(f"{folder} holds no data, and reads its source. {error}") from error
    if changed := [name for name in found if found[name] != stored.get(name)]:
        raise DemoreelError(
            f"{changed[0]} has changed since {folder} was prepared, so the episodes and "
            f"statistics there may be wrong. {_PREPARE_AGAIN}"
        )
    differs = DemoreelError(
        f"{folder} lists other episodes or features than its source and edits now give. "
        f"{_PREPARE_AGAIN}"
    )
    positions = {number: position for position, number in enumerate(recipe.dataset.numbers)}
    if not positions.keys() >= set(numbers) or len(numbers) != info.get("total_episodes"):
        raise differs
    chosen = recipe.dataset.subset([positions[number] for number in numbers], {"edit": "select"})
    dataset, features = as_lerobot(chosen)
    if features.fps != info.get("fps") or not _are_declared(features, info):
        raise differs
    return NoCopy(dataset, features, held_out)


def as_lerobot(dataset: Dataset) -> tuple[Dataset, Features]:
    """Return the dataset as a conversion would see it, and the features that it would write."""
    dataset, _ = adapt(prepare_dataset(dataset, _FORMAT), TRAINER)
    options = WriteOptions(native=dataset.format in format_of(_FORMAT).names)
    return dataset, Features.of(dataset, options)


def notes_without_copy(dataset: Dataset) -> list[Note]:
    """Return the assumptions and warnings, apart from those that say what a copy would hold."""
    return [
        note for note in without_topic(dataset.notes, auxiliary_files.TOPIC) if note.kind != "note"
    ]


def _are_declared(features: Features, info: Mapping[str, Any]) -> bool:
    """Say whether info.json has these features. It also lists language columns made of labels."""

    def forms(entries: Mapping[str, Any]) -> dict[str, Any]:
        stored = {key: entry for key, entry in entries.items() if entry["dtype"] != "language"}
        return {key: (entry["dtype"], entry["shape"]) for key, entry in stored.items()}

    return forms(features.declared()) == forms(info["features"])


def _commit(staging: Staging, content: Mapping[str, Any], files: Mapping[str, str]) -> None:
    write_readable_json(staging.output / RECIPE_FILE, content)
    for name, text in files.items():
        (staging.output / name).parent.mkdir(parents=True, exist_ok=True)
        (staging.output / name).write_text(text, encoding="utf-8")
    for file in files_below(staging.output):
        sync(file)
    change = replacement(staging, format_of(_FORMAT))
    own = (staging.destination / name for name in files)
    change = replace(change, delete={*change.delete, *filter(Path.is_file, own)})
    staging.commit(change, json.dumps(content["fingerprints"]), {})
