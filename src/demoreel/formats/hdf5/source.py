"""Read episodes from HDF5 files, in which each has a file or a group."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.contract.label_text import LABELS, parse_labels
from demoreel.formats.hdf5.arrays import StoredArray
from demoreel.formats.hdf5.columns import SKIP_OR_DROP, field_of, open_column
from demoreel.formats.hdf5.contents import episode_tree, read_contents
from demoreel.formats.hdf5.conventions import AGILEX, ALOHA, OWN_LAYOUT, RDT, Variant
from demoreel.formats.hdf5.handles import Hdf5File
from demoreel.formats.hdf5.metadata import episode_instruction
from demoreel.formats.hdf5.schema import InferredSchema, is_shift
from demoreel.formats.hdf5.steps import JPEG_SIZES, MAX_STEPS, count_steps, follows_steps
from demoreel.formats.hdf5.tree import Tree, plain_value
from demoreel.media.image_column import ImageColumn, SwappedColumn
from demoreel.model.column import BLOCK_BYTES, ArrayColumn, Column
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.notes import UNREAD, Note
from demoreel.model.views import ConstantColumn
from demoreel.storage.source_file import SourceFile, is_remote, stamp_files

_OWN_CLOCKS = " Arrays on their own clocks need a map: `demoreel info SRC --write-map FILE`."
_MIRROR_PREFIX = re.compile(r"(?<![^/])mirror_(?=[^/]*$)")
_METADATA_BYTES = 1 << 15
_ALWAYS_COUNTED_EPISODES = 128


@dataclass(frozen=True, slots=True)
class Address:
    file: str
    """The name is relative to the dataset's folder."""
    group: str = ""
    record: int | None = None
    piece: int | None = dataclass_field(default=None, repr=False)
    """This is the episode's position in a group that holds several."""
    number: int | None = dataclass_field(default=None, repr=False)
    """Such a group gives the episode this number."""


@dataclass(frozen=True)
class Hdf5Source:
    folder: Path
    addresses: Mapping[int, Address]
    variant: Variant
    inferred: InferredSchema
    follow_links: bool
    bgr: frozenset[str] | None
    """These cameras are stored as BGR. None leaves it to the variant."""
    shared: frozenset[str]
    """All files agree on these values of their own. The others go with each episode."""
    unreadable: Sequence[DamagedDataError]
    """The episodes of these files could not even be listed."""

    def episode(self, number: int) -> Episode:
        address, tree = self.addresses[number], self._tree(number)
        length = count_steps(tree)
        columns: dict[str, Callable[[], Column]] = {
            name: partial(self._column, name, tree, length)
            for name, field in self.inferred.schema.items()
            if name in tree.arrays or not field.optional
        }
        mirrored = self.variant in (ALOHA, AGILEX, RDT) and "mirror" in tree.file.path.name
        return Episode(
            length,
            columns,
            partial(self._attrs, tree),
            Origin(number, address.file, address.record, mirrored=mirrored),
            partial(self._final, tree, length),
            self._notes(tree),
            labels=lambda: parse_labels(tree.attribute(LABELS), length, tree.place),
        )

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        names = [self.addresses[number].file for number in numbers]
        files = {name: SourceFile.find(self._paths[name]) for name in set(names)}
        sizes = {name: file.size if file else 0 for name, file in files.items()}
        return [sizes[name] // self._episodes_in[name] for name in names]

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        if len(numbers) > max(_ALWAYS_COUNTED_EPISODES, most_bytes // _METADATA_BYTES):
            return None
        return [count_steps(self._tree(number)) for number in numbers]

    def recordings(self, numbers: Sequence[int]) -> list[tuple[str, str, int | None]]:
        """Give `episode_3.hdf5` and its mirror image, `mirror_episode_3.hdf5`, the same key."""
        addresses = (self.addresses[number] for number in numbers)
        return [(_MIRROR_PREFIX.sub("", a.file), a.group, a.piece) for a in addresses]

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        """Open each file, which is when HDF5 notices that it was cut short."""
        found = list(self.unreadable)
        firsts = {self.addresses[number].file: number for number in reversed(numbers)}
        for name, number in sorted(firsts.items(), key=lambda item: item[1]):
            try:
                file = Hdf5File.find(self._paths[name], self.follow_links, number)
                if not is_remote(file.path):
                    with file.opened(Place(file.path, number)):
                        pass
            except DamagedDataError as damage:
                found.append(damage)
        return found

    def fingerprint(self, numbers: Sequence[int]) -> str:
        addresses = [self.addresses[number] for number in numbers]
        paths = [self._paths[name] for name in dict.fromkeys(a.file for a in addresses)]
        bgr = None if self.bgr is None else sorted(self.bgr)
        return stamp_files(paths, addresses, bgr, self.follow_links)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _episodes_in(self) -> Counter[str]:
        return Counter(address.file for address in self.addresses.values())

    @cached_property
    def _paths(self) -> dict[str, Path]:
        return {name: self.folder / name for name in self._episodes_in}

    def _tree(self, number: int) -> Tree:
        address = self.addresses[number]
        file = Hdf5File.find(self._paths[address.file], self.follow_links, number)
        return episode_tree(file, address.group, number, address.piece)

    def _column(self, name: str, tree: Tree, length: int) -> Column:
        field = self.inferred.schema[name]
        place = tree.place.within(name)
        if name == self.inferred.instruction:
            return ConstantColumn(field, episode_instruction(tree, self.variant), length, place)
        if not length:
            return ArrayColumn(field, np.empty((0, *field.known_shape), field.dtype), place)
        array = tree.arrays.get(name)
        if array is None:
            problem = tree.left_out.get(name, "the episode lacks this field")
            raise DamagedDataError(place, problem, SKIP_OR_DROP)
        if not follows_steps(array, length):
            problem = f"it has {array.rows:,} rows, and the episode has {length:,} steps"
            remedy = SKIP_OR_DROP + _OWN_CLOCKS * (self.variant is OWN_LAYOUT)
            raise DamagedDataError(place, problem, remedy, "short-field")
        return self._rows(name, array, length, place)

    def _rows(self, name: str, array: StoredArray, count: int, place: Place) -> Column:
        field, named = self.inferred.schema[name], name in (self.bgr or ())
        usual = self.bgr is None and self.variant.swapped and field.shape[2:] == (3,)
        column = open_column(field, array, count, place, named or usual, usual)
        return SwappedColumn(column) if named and not isinstance(column, ImageColumn) else column

    def _final(self, tree: Tree, length: int) -> dict[str, Any]:
        final = {}
        for name in self.inferred.schema if length else ():
            for stored, rows in ((name, length + 1), (self.inferred.shifts.get(name), length)):
                array = tree.arrays.get(stored or "")
                if array is not None and array.rows == rows:
                    place = tree.place.within(name)
                    final[name] = self._rows(name, array, rows, place)[rows - 1]
        return final

    def _attrs(self, tree: Tree) -> dict[str, Any]:
        contents = read_contents(tree.file)
        attrs = {
            contents.full_name(key): value
            for key, value in contents.values.items()
            if key not in self.shared
        }
        attrs |= contents.entries.get(tree.group, {}) | tree.all_attributes()
        attrs.pop(LABELS, None)
        repeated = {
            following
            for name, following in self.inferred.shifts.items()
            if name in tree.arrays
            and following in tree.arrays
            and is_shift(tree.arrays[name], tree.arrays[following], tree.place.within(name))
        }
        for name, array in tree.arrays.items():
            is_field = name in self.inferred.schema and name != self.inferred.instruction
            if not (is_field or name in repeated or name == JPEG_SIZES):
                key = f"./{name}" if name in attrs else name
                attrs[key] = _whole(name, array, tree.place.within(name))
        return attrs

    def _notes(self, tree: Tree) -> list[Note]:
        notes = [
            Note("warning", f"{name} is left out: {reason}", UNREAD)
            for name, reason in tree.left_out.items()
        ]
        if rare := ", ".join(name for name in tree.arrays if name not in self.inferred.known):
            text = f"kept as episode attributes, since most episodes lack them: {rare}"
            notes.append(Note("warning", text))
        return notes


def _whole(name: str, array: StoredArray, place: Place) -> Any:
    """Return the values of an array that is no field or, if it is large, a column of them."""
    array.check_limits(place)
    if array.rows * array.row_bytes <= BLOCK_BYTES:
        return plain_value(array.whole(place))
    if array.rows > MAX_STEPS * 100:
        raise DamagedDataError(place, f"it is past the limit of {MAX_STEPS * 100:,} rows")
    return open_column(field_of(name, array, place), array, array.rows, place)
