"""List the episodes in a set of HDF5 files, with their numbers and splits, and sample them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from demoreel.formats.hdf5.contents import FileContents, episode_tree, number_in, read_contents
from demoreel.formats.hdf5.handles import Hdf5File
from demoreel.formats.hdf5.source import Address
from demoreel.formats.hdf5.steps import count_steps
from demoreel.formats.hdf5.tree import Tree
from demoreel.model.errors import DamagedDataError, DemoreelError
from demoreel.model.notes import Note
from demoreel.model.wording import counted


@dataclass
class Listing:
    addresses: list[Address] = field(default_factory=list)
    files: dict[str, FileContents] = field(default_factory=dict)
    """These files hold a group for each episode."""
    unreadable: list[DamagedDataError] = field(default_factory=list)


def list_episodes(folder: Path, paths: Sequence[Path], follow_links: bool, most: int) -> Listing:
    """List the episodes. If the sampled files are one episode each, the others stay unopened."""
    files: dict[Path, FileContents] = {}
    damage: dict[Path, DamagedDataError] = {}

    def look_at(wanted: Iterable[Path]) -> None:
        for path in wanted:
            try:
                files[path] = read_contents(Hdf5File.find(path, follow_links))
            except DamagedDataError as error:
                damage[path] = error

    look_at(paths[index] for index in _spread(len(paths), most))
    if not files or any(contents.container is not None for contents in files.values()):
        look_at([path for path in paths if path not in files and path not in damage])
    if not files:
        first = next(iter(damage.values()))
        raise DamagedDataError(
            first.place, first.problem, "Restore it from a good copy.", first.code
        )
    names = {path: str(path.relative_to(folder)) for path in paths}
    if all(contents.container is None for contents in files.values()):
        return Listing([Address(names[path]) for path in paths])
    listing = Listing(unreadable=list(damage.values()))
    for path in filter(files.__contains__, paths):
        name, contents = names[path], files[path]
        listing.files[name] = contents
        listing.addresses += _addresses(name, contents)
    return listing


def _addresses(name: str, contents: FileContents) -> list[Address]:
    addresses: list[Address] = []
    for group in contents.groups:
        if group not in contents.cuts:
            addresses.append(Address(name, group, len(addresses)))
            continue
        for piece, number in enumerate(contents.cuts[group][1].numbers):
            addresses.append(Address(name, group, len(addresses), piece, number))
    return addresses


def numbered(addresses: Sequence[Address]) -> dict[int, Address]:
    """Number the episodes as their names do if those ascend, and otherwise from 0."""
    numbers = [number for number in map(_own_number, addresses) if number is not None]
    usable = len(numbers) == len(addresses) and numbers == sorted(set(numbers))
    return dict(zip(numbers if usable else range(len(addresses)), addresses, strict=True))


def _own_number(address: Address) -> int | None:
    if address.piece is not None:
        return address.number
    return number_in(address.group.rpartition("/")[2] or Path(address.file).stem)


def _spread(count: int, most: int) -> list[int]:
    """Return evenly spaced indices, with the first and the last."""
    if count <= most:
        return list(range(count))
    return [index * (count - 1) // (most - 1) for index in range(most)]


def sample_trees(
    path: Path,
    folder: Path,
    addresses: Mapping[int, Address],
    listing: Listing,
    follow_links: bool,
    most: int,
) -> list[Tree]:
    """Return valid episodes from all over the dataset, and from every file that holds several."""
    numbers = list(addresses)
    chosen = {numbers[index] for index in _spread(len(numbers), most)}
    chosen.update(number for number, address in addresses.items() if address.record == 0)
    trees, damage = [], list(listing.unreadable)
    for number in sorted(chosen):
        address = addresses[number]
        try:
            file = Hdf5File.find(folder / address.file, follow_links, number)
            tree = episode_tree(file, address.group, number, address.piece)
            count_steps(tree)
            trees.append(tree)
        except DamagedDataError as error:
            damage.append(error)
    if not trees and damage:
        raise DamagedDataError(damage[0].place, damage[0].problem, "Restore it from a good copy.")
    if not trees:
        raise DemoreelError(f"{path} holds no episodes. Was the recording ended before the first?")
    return trees


def mask_splits(listing: Listing) -> tuple[dict[str, tuple[int, ...]], list[Note]]:
    positions: dict[tuple[str, str], list[int]] = {}
    for position, address in enumerate(listing.addresses):
        positions.setdefault((address.file, address.group), []).append(position)
    splits: dict[str, set[int]] = {}
    absent = set()
    for file, contents in listing.files.items():
        for name, groups in contents.masks.items():
            members = {(file, group) for group in groups}
            absent |= members - positions.keys()
            splits.setdefault(name, set()).update(*(positions.get(m, ()) for m in members))
    notes = []
    if absent:
        text = f"the masks name {counted(len(absent), 'demo')} that the data lacks"
        notes.append(Note("warning", text, "absent-split-member"))
    if empty := sum(not members for members in splits.values()):
        text = f"left out, as they hold no demo: {counted(empty, 'mask')}"
        notes.append(Note("warning", text, "absent-split-member"))
    return {name: tuple(sorted(members)) for name, members in splits.items() if members}, notes
