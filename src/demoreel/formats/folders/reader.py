"""Open a folder by its map. A few episodes are read for the schema, and the rest on use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from demoreel.contract.reader import ReadOptions
from demoreel.formats.folders.detect import find_preset
from demoreel.formats.folders.episodes import FolderLayout, Location, find_episodes
from demoreel.formats.folders.folder_map import FolderMap, read_map
from demoreel.formats.folders.patterns import Folder, forget_listings
from demoreel.formats.folders.schema import infer_plan
from demoreel.formats.folders.signals import Contents
from demoreel.formats.folders.source import FolderSource, load, missing_file
from demoreel.formats.folders.unread import other_files
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, Place, UsageError
from demoreel.model.field import Role
from demoreel.model.notes import Note

_SAMPLED = 5
_MOST_TRIED = 25
_MOST_IN_DETAIL = 4


def open_dataset(path: Path, options: ReadOptions) -> Dataset:
    preset = None if options.map else find_preset(path)
    if preset == "calvin":
        raise UsageError(
            f"{path} is CALVIN data, which can be cut into episodes in two ways. Give --map calvin "
            "for the windows that have an instruction, or --map calvin-play for whole sessions."
        )
    return open_with(path, read_map(options.map or preset or ""), options)


def open_with(path: Path, given: FolderMap, options: ReadOptions) -> Dataset:
    """Return the dataset that a map describes. `path` may be the file of one episode."""
    forget_listings()
    only = None if path.is_dir() else path.name
    folder = Folder(path.parent if only else path, options.follow_links)
    layout, locations = find_episodes(folder, given, only)
    samples = read_samples(layout, locations)
    plan, notes = infer_plan(samples, given)
    plan = replace(plan, exact_notes=len(locations) <= _MOST_IN_DETAIL)
    bgr = options.bgr_cameras(plan.schema)
    if bgr is None:
        cameras = [field.name for field in plan.schema.with_role(Role.CAMERA)]
        bgr = frozenset(name for name in cameras if given.settings_of(name).bgr)
    if given.preset:
        text = f"the files are laid out as the preset {given.preset} describes"
        notes.insert(0, Note("assumption", f"{text} (override: --map FILE, from --write-map FILE)"))
    for text in given.assumptions:
        topic = "fps" if "--fps" in text else "bgr" if "--bgr" in text else None
        notes += [] if topic == "bgr" and options.bgr else [Note("assumption", text, topic)]
    side_files, left_out = ({}, []) if only else other_files(layout, locations)
    splits = defaultdict(list)
    for number, at in enumerate(locations):
        if "split" in at.values:
            splits[at.values["split"]].append(number)
    return Dataset(
        source=FolderSource(layout, locations, plan, bgr, options.skip_bad),
        numbers=range(len(locations)),
        schema=plan.schema,
        name=path.stem if only else path.name,
        format="folders",
        path=path,
        fps=plan.fps,
        robot=given.robot,
        splits={name: tuple(members) for name, members in splits.items()},
        side_files=side_files,
        notes=(*notes, *left_out),
    )


def read_samples(layout: FolderLayout, locations: Sequence[Location]) -> list[Contents]:
    """Return a few episodes from across the dataset. A corrupt one does not stop the rest."""
    count = len(locations)
    spread = (
        at * (count - 1) // (most - 1) for most in (_SAMPLED, _MOST_TRIED) for at in range(most)
    )
    samples, errors = [], []
    for number in dict.fromkeys(spread):
        at = locations[number]
        try:
            contents = load(layout, at)
            if entry := next((entry for entry in contents.absent if not entry.optional), None):
                raise missing_file(layout, entry, at, number)
            if not contents.signals:
                raise DamagedDataError(Place(layout.path(at.name), number), "it has no step")
            samples.append(contents)
        except DamagedDataError as error:
            errors.append(error)
        if len(samples) == _SAMPLED:
            break
    if not samples:
        raise errors[0]
    return samples
