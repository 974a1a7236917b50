"""Keep auxiliary files true through edits, or else move them to `before_edit/`."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import Any, BinaryIO, cast

from demoreel.contract.auxiliary_files import BEFORE_EDIT, refers_to_episodes
from demoreel.contract.outputs import safe_level
from demoreel.formats.registry import format_named
from demoreel.model.dataset import Dataset
from demoreel.model.notes import Note
from demoreel.model.wording import some_of
from demoreel.storage.source_file import unreadable

TOPIC = "auxiliary-file"
"""Warnings with this topic say where a copy puts an auxiliary file."""

MODALITY = "meta/modality.json"
"""This file has GR00T's names for the cameras, and for slices of the state and the action."""

_STATISTICS = re.compile(r"(?<![a-z])(stats|statistics)(?![a-z])[^/]*\.(jsonl?|npz|pkl|pt)$")
_PREFIXES = {"video": "observation.images.", "annotation": "annotation."}
_DEFAULT_FIELDS = {"state": "observation.state", "action": "action"}

Entry = dict[str, Any]


@dataclass(frozen=True)
class _FileInMemory:
    """This class has as much of a `Path` as copying an auxiliary file needs."""

    name: str
    content: bytes

    def open(self, mode: str = "rb") -> BinaryIO:
        return io.BytesIO(self.content)

    def read_bytes(self) -> bytes:
        return self.content

    def is_file(self) -> bool:
        return True

    def stat(self) -> SimpleNamespace:
        return SimpleNamespace(st_size=len(self.content), st_mtime_ns=0)


def set_aside(dataset: Dataset, name: str, reason: str) -> Dataset:
    if name not in dataset.side_files:
        return dataset
    files = {
        BEFORE_EDIT + key if key == name else key: path for key, path in dataset.side_files.items()
    }
    note = Note("warning", f"{name} {reason}, so it is kept as {BEFORE_EDIT}{name}", TOPIC)
    return replace(dataset, side_files=files, notes=(*dataset.notes, note))


def without_statistics(dataset: Dataset) -> Dataset:
    """Move other tools' statistics, and files with episode numbers, to `before_edit/`."""
    for name in dataset.side_files:
        if not name.startswith(BEFORE_EDIT) and _STATISTICS.search(name.lower()):
            dataset = set_aside(dataset, name, "holds statistics from before the edits")
        elif refers_to_episodes(name):
            dataset = set_aside(dataset, name, "describes the episodes from before the edits")
    return dataset


def merged_files(sources: Mapping[str, Dataset], notes: list[Note]) -> dict[str, Path]:
    """Return a merge's files. One keeps its name only if it is true of every source."""
    files, apart = {}, []
    for name in dict.fromkeys(name for d in sources.values() for name in d.side_files):
        held = {k: d.side_files[name] for k, d in sources.items() if name in d.side_files}
        contents = {_content(name, path) for path in set(held.values())}
        if len(held) == len(sources) and len(contents) == 1:
            files[name] = next(iter(held.values()))
        else:
            apart.append(name)
            files |= {f"merged/{safe_level(label)}/{name}": path for label, path in held.items()}
    if apart:
        text = f"the sources do not share {some_of(apart)}, so each one's is kept under merged/"
        notes.append(Note("warning", text, TOPIC))
    return files


def _content(name: str, path: Path) -> bytes | str:
    """Return what a file says. JSON says the same however it is formatted."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error
    try:
        return json.dumps(json.loads(data), sort_keys=True) if name.endswith(".json") else data
    except (ValueError, RecursionError):
        return data


def follow_names(dataset: Dataset, names: Mapping[str, str | None]) -> Dataset:
    """Update the provenance and the modality file for renamed fields. None means dropped."""
    moves = {old: new for old, new in names.items() if new is not None}
    provenance = dataset.provenance and dataset.provenance.after_renaming(moves)
    in_lerobot = _names_in_modality(replace(dataset, provenance=provenance))

    def follow(field: str, entry: Entry) -> Entry | None:
        if field not in names:
            return entry
        if field not in moves:
            return None
        # LeRobot spells the levels of a name with dots.
        key = in_lerobot.get(moves[field], moves[field].replace("/", "."))
        return entry | {"original_key": key}

    return replace(_revise_modality(dataset, follow), provenance=provenance)


def follow_values(
    dataset: Dataset, changed: Mapping[str, Collection[int]], **declared: Any
) -> Dataset:
    """Remove the ranges of changed dimensions from the modality file, and add `declared`."""

    def follow(field: str, entry: Entry) -> Entry:
        if field not in changed or "start" not in entry:
            return entry
        touched = [index for index in changed[field] if entry["start"] <= index < entry["end"]]
        if not touched:
            return entry
        if declared and len(touched) < entry["end"] - entry["start"]:
            raise ValueError("the change covers part of a slice")
        return {key: value for key, value in entry.items() if key != "range"} | declared

    return _revise_modality(dataset, follow)


def forget_layout(dataset: Dataset, field: str) -> Dataset:
    """Move the modality file to `before_edit/` if it slices this field."""

    def follow(used: str, entry: Entry) -> Entry:
        if used == field:
            raise ValueError("the slices are gone")
        return entry

    return _revise_modality(dataset, follow)


def _names_in_modality(dataset: Dataset) -> dict[str, str]:
    """Return the earlier names, which the modality file keeps in a copy in another format."""
    origin = dataset.provenance
    if origin and _has_modality_file(origin.format) and not _has_modality_file(dataset.format):
        return origin.original_names()
    return {}


def _has_modality_file(format_name: str) -> bool:
    format = format_named(format_name)
    return format is not None and format.has_modality_file


def _revise_modality(dataset: Dataset, follow: Callable[[str, Entry], Entry | None]) -> Dataset:
    if MODALITY not in dataset.side_files:
        return dataset
    present = {declared: name for name, declared in _names_in_modality(dataset).items()}

    def by_declared_name(field: str, entry: Entry) -> Entry | None:
        return follow(present.get(field, field), entry)

    try:
        before = json.loads(dataset.side_files[MODALITY].read_bytes())
        after = {
            kind: dict(_followed(kind, group, by_declared_name)) for kind, group in before.items()
        }
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return set_aside(dataset, MODALITY, "no longer describes the fields")
    if after == before:
        return dataset
    file = _FileInMemory(PurePosixPath(MODALITY).name, json.dumps(after, indent=4).encode())
    note = Note("note", f"{MODALITY} is updated to match the edits")
    return replace(
        dataset,
        side_files={**dataset.side_files, MODALITY: cast(Path, file)},
        notes=tuple(dict.fromkeys([*dataset.notes, note])),
    )


def _followed(
    kind: str, group: Mapping[str, Entry], follow: Callable[[str, Entry], Entry | None]
) -> Iterator[tuple[str, Entry]]:
    for name, entry in group.items():
        usual = _DEFAULT_FIELDS.get(kind) or _PREFIXES.get(kind, "") + name
        followed = follow(entry.get("original_key") or usual, entry)
        if followed is not None:
            yield name, followed
