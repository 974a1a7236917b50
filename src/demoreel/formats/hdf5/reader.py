"""Opening HDF5 files as one dataset. Only metadata is read, and a few rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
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
from demoreel.formats.hdf5.layout import Layout, companion_of, number_in, read_layout
from demoreel.formats.hdf5.source import Address, Hdf5Source
from demoreel.formats.hdf5.statements import stated_robot
from demoreel.formats.hdf5.steps import count_steps
from demoreel.formats.hdf5.survey import survey
from demoreel.formats.hdf5.tree import Tree, episode_tree
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError
from demoreel.model.notes import Note
from demoreel.model.wording import counted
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


@dataclass
class _Listing:
    addresses: list[Address] = field(default_factory=list)
    layouts: dict[str, Layout] = field(default_factory=dict)
    """Of the files that hold a group for each episode."""
    unreadable: list[DamagedDataError] = field(default_factory=list)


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
    listing = _list_episodes(folder, paths, options.follow_links, most)
    addresses = _numbered(listing.addresses)
    trees = _sample(path, folder, addresses, listing, options.follow_links, most)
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
    splits, split_notes = _splits(listing)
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


def _list_episodes(folder: Path, paths: Sequence[Path], follow_links: bool, most: int) -> _Listing:
    """Where the files that were tried are one episode each, the others stay unopened."""
    layouts: dict[Path, Layout] = {}
    damage: dict[Path, DamagedDataError] = {}

    def look_at(wanted: Iterable[Path]) -> None:
        for path in wanted:
            try:
                layouts[path] = read_layout(Hdf5File.find(path, follow_links))
            except DamagedDataError as error:
                damage[path] = error

    look_at(paths[index] for index in _spread(len(paths), most))
    if not layouts or any(layout.container is not None for layout in layouts.values()):
        look_at([path for path in paths if path not in layouts and path not in damage])
    if not layouts:
        first = next(iter(damage.values()))
        raise DamagedDataError(first.place, first.problem, "Restore it from a good copy.")
    names = {path: str(path.relative_to(folder)) for path in paths}
    if all(layout.container is None for layout in layouts.values()):
        return _Listing([Address(names[path]) for path in paths])
    listing = _Listing(unreadable=list(damage.values()))
    for path in filter(layouts.__contains__, paths):
        name, layout = names[path], layouts[path]
        listing.layouts[name] = layout
        listing.addresses += [Address(name, group, n) for n, group in enumerate(layout.groups)]
    return listing


def _numbered(addresses: Sequence[Address]) -> dict[int, Address]:
    """By the numbers in their names, if those ascend. Otherwise from 0."""
    names = (a.group.rpartition("/")[2] if a.group else Path(a.file).stem for a in addresses)
    numbers = [number for number in map(number_in, names) if number is not None]
    usable = len(numbers) == len(addresses) and numbers == sorted(set(numbers))
    return dict(zip(numbers if usable else range(len(addresses)), addresses, strict=True))


def _compact(numbers: list[int]) -> Sequence[int]:
    whole = range(numbers[0], numbers[-1] + 1)
    return whole if len(whole) == len(numbers) else tuple(numbers)


def _spread(count: int, most: int) -> list[int]:
    """With the first and the last."""
    if count <= most:
        return list(range(count))
    return [index * (count - 1) // (most - 1) for index in range(most)]


def _sample(
    path: Path,
    folder: Path,
    addresses: Mapping[int, Address],
    listing: _Listing,
    follow_links: bool,
    most: int,
) -> list[Tree]:
    """Sound episodes from all over the dataset, and from every file that holds several."""
    numbers = list(addresses)
    chosen = {numbers[index] for index in _spread(len(numbers), most)}
    chosen.update(number for number, address in addresses.items() if address.record == 0)
    trees, damage = [], list(listing.unreadable)
    for number in sorted(chosen):
        address = addresses[number]
        try:
            file = Hdf5File.find(folder / address.file, follow_links, number)
            tree = episode_tree(file, address.group, number)
            count_steps(tree)
            trees.append(tree)
        except DamagedDataError as error:
            damage.append(error)
    if not trees and damage:
        raise DamagedDataError(damage[0].place, damage[0].problem, "Restore it from a good copy.")
    if not trees:
        raise DemoreelError(f"{path} holds no episodes. Was the recording ended before the first?")
    return trees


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


def _splits(listing: _Listing) -> tuple[dict[str, tuple[int, ...]], list[Note]]:
    positions = {(a.file, a.group): position for position, a in enumerate(listing.addresses)}
    splits: dict[str, set[int]] = {}
    absent = set()
    for file, layout in listing.layouts.items():
        for name, groups in layout.masks.items():
            members = {(file, group) for group in groups}
            absent |= members - positions.keys()
            splits.setdefault(name, set()).update(positions[m] for m in members if m in positions)
    notes = []
    if absent:
        text = f"the masks name {counted(len(absent), 'demo')} that the data lacks"
        notes.append(Note("warning", text, "absent-split-member"))
    if empty := sum(not members for members in splits.values()):
        text = f"left out, as they hold no demo: {counted(empty, 'mask')}"
        notes.append(Note("warning", text, "absent-split-member"))
    return {name: tuple(sorted(members)) for name, members in splits.items() if members}, notes
