"""Find the files that a map does not read, so that none is left out silently."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from demoreel.contract.auxiliary_files import find_auxiliary_files
from demoreel.formats.folders.episodes import FolderLayout, Location
from demoreel.formats.folders.folder_map import OPEN_PLACEHOLDERS, Entry, is_named
from demoreel.formats.folders.patterns import PER_STEP, names_in, placeholders
from demoreel.model.errors import DemoreelError
from demoreel.model.notes import Note
from demoreel.model.wording import natural_order, some_of
from demoreel.storage.source_file import is_remote

_MOST_REMOTE_NAMES = 20_000
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")


def other_files(
    layout: FolderLayout, locations: Sequence[Location]
) -> tuple[dict[str, Path], list[Note]]:
    """Return the top folder's other files, which travel with the data, and name the rest."""
    given, folder = layout.map, layout.folder
    entries = [*given.tables, *given.cameras, *given.metadata]
    patterns = {layout.pattern_of(entry) for entry in entries} | {given.ranges.get("path", "")}
    patterns = {pattern.replace("./", layout.pattern, 1) for pattern in patterns | {layout.pattern}}
    notes, at_top, count, seen = [], set[str](), 0, 0
    kinds: dict[str, str] = {}
    ignored = given.ignored_paths
    for start, listing in folder.walk():
        names = filterfalse(listing.folders.__contains__, listing.names)
        for regex in filter(None, (names_in(pattern, start) for pattern in patterns)):
            names = filterfalse(regex.fullmatch, names)
        for name in (start + name for name in names if not is_named(start + name, ignored)):
            if start:
                kinds.setdefault(name.translate(_WITHOUT_DIGITS), name)
                count += 1
            else:
                at_top.add(name)
        if (seen := seen + len(listing.names)) > _MOST_REMOTE_NAMES and is_remote(folder.path):
            text = f"only the first {seen:,} names were searched for files that the map leaves out"
            notes.append(Note("note", text))
            break
    if kinds:
        text = f"files that the map does not name are left out: {_some(list(kinds.values()))}"
        text += " and others like them" * (count > len(kinds))
        notes.append(Note("warning", f"{text}. Add them to the map, or list them under `ignore`"))
    orphans = [
        n for entry in (*given.tables, *given.cameras) for n in _orphans(layout, entry, locations)
    ]
    if orphans:
        text = f"files are left out, since no {layout.pattern} goes with them: {_some(orphans)}"
        notes.append(Note("warning", text))
    if not at_top:
        return {}, notes
    side_files, found = find_auxiliary_files(folder.path, lambda name: name not in at_top)
    return side_files, [*found, *notes]


def _some(names: list[str]) -> str:
    return some_of(sorted(names, key=natural_order), 4)


def _orphans(layout: FolderLayout, entry: Entry, locations: Sequence[Location]) -> Iterator[str]:
    """Yield an entry's files whose episode was not found, as when its table is missing."""
    pattern, own = layout.pattern_of(entry), locations[0].values.keys()
    is_inside = layout.pattern.endswith("/") and pattern.startswith(layout.pattern)
    if is_inside or pattern == layout.pattern or own.isdisjoint(placeholders(pattern)):
        return
    above, slash, last = pattern.rpartition("/")
    varying = set(placeholders(last))
    if varying <= set(OPEN_PLACEHOLDERS) and varying & set(PER_STEP):
        # The folder stands for its many files.
        entry = replace(entry, path=above + slash)
    with suppress(DemoreelError):
        # One file stands for all the steps of a signal.
        series = {
            tuple(value for key, value in values.items() if key not in (*PER_STEP, "")): name
            for name, values in layout.folder.find(layout.pattern_of(entry), {})
        }
        unclaimed = {n for n in series.values() if not is_named(n, layout.map.ignored_paths)}
        for at in locations:
            unclaimed.difference_update(
                found.name for found in layout.files(entry, at._replace(steps=None))
            )
        yield from unclaimed
