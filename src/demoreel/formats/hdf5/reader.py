"""Opening HDF5 files as one dataset. Only metadata is read, and a few rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from demoreel.contract.reader import ReadOptions
from demoreel.contract.side_files import find_side_files
from demoreel.formats.hdf5.dialects import (
    AGILEX,
    ALOHA,
    OWN_LAYOUT,
    RDT_INSTRUCTIONS,
    Dialect,
    identify,
)
from demoreel.formats.hdf5.explain import explain, settle_rate
from demoreel.formats.hdf5.files import episode_files, is_episode_file
from demoreel.formats.hdf5.handles import Hdf5File
from demoreel.formats.hdf5.layout import Layout, companion_of, read_layout
from demoreel.formats.hdf5.listing import list_episodes, mask_splits, numbered, sample_trees
from demoreel.formats.hdf5.source import Hdf5Source
from demoreel.formats.hdf5.statements import stated_robot
from demoreel.formats.hdf5.survey import survey
from demoreel.formats.hdf5.tree import Tree
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError
from demoreel.model.notes import Note
from demoreel.storage.containment import shared_folder, stays_inside
from demoreel.storage.source_file import is_remote

EPISODE_ARRAYS = "episode_arrays"
"""In `Dataset.attrs`: the episode attributes that are arrays directly in the episode's group."""

_SURVEYED, _SURVEYED_REMOTELY = 48, 4


class _MixedKindsError(DemoreelError):
    pass


def open_dataset(path: Path, options: ReadOptions) -> Dataset:
    if path.is_file():
        companions = [companion_of(path), path.with_name(RDT_INSTRUCTIONS)]
        found = {p.name: p for p in companions if p.is_file() and stays_inside(path.parent, p)}
        return _open(path, path.parent, [path], options, found, [])
    paths = list(episode_files(path, options.follow_links))
    names = {str(file.relative_to(path)) for file in paths}
    return _open(path, path, paths, options, *find_side_files(path, names.__contains__))


def open_files(paths: Sequence[Path], options: ReadOptions) -> Dataset | None:
    """In the order given. None unless they are files of one kind, in one tree of folders."""
    folder = shared_folder(paths[0].parent, paths)
    if folder is None or not all(map(is_episode_file, paths)):
        return None
    try:
        return _open(folder, folder, paths, options, {}, [], tuple(paths))
    except _MixedKindsError:
        return None


def _open(
    path: Path,
    folder: Path,
    paths: Sequence[Path],
    options: ReadOptions,
    side_files: Mapping[str, Path],
    notes: list[Note],
    inputs: tuple[Path, ...] = (),
) -> Dataset:
    most = _SURVEYED_REMOTELY if is_remote(path) else _SURVEYED
    listing = list_episodes(folder, paths, options.follow_links, most)
    addresses = numbered(listing.addresses)
    trees = sample_trees(path, folder, addresses, listing, options.follow_links, most)
    dialect = _one_dialect(path, trees)
    found, assumed = survey(trees, dialect)
    if not found.schema or list(found.schema) == [found.instruction]:
        raise DemoreelError(
            f"{trees[0].file.path} is HDF5, but holds no arrays with a row for each step. "
            "demoreel reads a file or a group for each episode, with time-first arrays."
        )
    layouts = list(listing.layouts.values())
    attrs = _shared_values(layouts)
    bgr = options.bgr_cameras(found.schema)
    source = Hdf5Source(
        folder,
        addresses,
        dialect,
        found,
        options.follow_links,
        bgr,
        frozenset(attrs),
        listing.unreadable,
    )
    if arrays := sorted(name for name in found.others if "/" not in name):
        attrs[EPISODE_ARRAYS] = arrays
    fps, rate_notes = settle_rate(trees, dialect)
    splits, split_notes = mask_splits(listing)
    robots = {stated_robot(layout.values) for layout in layouts}
    notes += [*rate_notes, *assumed, *explain(source, trees, layouts), *split_notes]
    return Dataset(
        source=source,
        numbers=_compact(list(addresses)),
        schema=found.schema,
        name=path.stem if paths[0] == path else path.name,
        format=dialect.format,
        path=path,
        fps=fps,
        robot=robots.pop() if len(robots) == 1 else None,
        splits=splits,
        attrs=attrs,
        side_files=side_files,
        notes=tuple(notes),
        inputs=inputs,
    )


def _one_dialect(path: Path, trees: Sequence[Tree]) -> Dialect:
    """The commonest. Relatives pass as one, but a file an episode and a group an episode do not."""
    firsts: dict[Hdf5File, Tree] = {}
    for tree in sorted(trees, key=lambda tree: not tree.arrays):
        firsts.setdefault(tree.file, tree)
    filled = [tree for tree in firsts.values() if tree.arrays] or list(firsts.values())
    dialects = {tree: identify(read_layout(tree.file), tree) for tree in filled}
    examples: dict[object, Tree] = {}
    for tree, dialect in dialects.items():
        # A file that lacks much is more likely damaged than of another kind.
        if dialect is not OWN_LAYOUT or tree.group:
            kind = (ALOHA if dialect is AGILEX else dialect).states
            examples.setdefault((bool(tree.group), kind), tree)
    loose = [tree for tree in filled if not tree.group]
    if loose and any(tree.group for tree in filled):
        examples.setdefault("a file an episode", loose[0])
    if len(examples) > 1:
        first, second, *_ = (f"{t.file.path} is {dialects[t].title}" for t in examples.values())
        raise _MixedKindsError(
            f"{path} holds several kinds of dataset: {first}, and {second}. "
            "Name one folder or file, or several files with a glob."
        )
    found = [dialect for dialect in dialects.values() if dialect is not OWN_LAYOUT]
    return max(found, key=found.count, default=OWN_LAYOUT)


def _shared_values(layouts: Sequence[Layout]) -> dict[str, Any]:
    first, *others = [layout.values for layout in layouts] or [{}]
    return {
        key: value
        for key, value in first.items()
        if all(key in values and values[key] == value for values in others)
    }


def _compact(numbers: list[int]) -> Sequence[int]:
    whole = range(numbers[0], numbers[-1] + 1)
    return whole if len(whole) == len(numbers) else tuple(numbers)
