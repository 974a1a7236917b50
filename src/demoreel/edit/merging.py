"""Merge several datasets into one."""

from __future__ import annotations

import itertools
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from demoreel.contract.outputs import UniqueNames
from demoreel.edit.auxiliary_files import merged_files
from demoreel.edit.conforming import conform_all
from demoreel.edit.mapped import (
    Router,
    edit_record,
    recorded,
    source_numbers,
    summaries,
    without_proportions,
)
from demoreel.edit.merged_schema import conformed, merged_schema, with_matching_vectors
from demoreel.edit.splits import TRAIN, with_copies_held_out
from demoreel.model.dataset import Dataset, EpisodeSource
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.notes import QUIRKS, Note, in_part
from demoreel.model.provenance import Provenance, shared_provenance
from demoreel.model.wording import counted, number_ranges, some_of
from demoreel.storage.containment import is_within, shared_folder

MIXED = "mixed"
"""A merge of several formats has this as its format."""

_RATE_DIGITS = 6
_WORKED_OUT = ("splits", "features", "robot_type", "codebase_version", "data_path", "video_path")


def merge(datasets: Iterable[Dataset], *, allow_missing: bool = False) -> Dataset:
    """Merge datasets of any formats into one, under the first one's names.

    Fields are paired by name, and then by role and short name. Declared units and conventions are
    converted to the first dataset's. Episodes with no split join `train`, unless they are copies of
    held-out ones.

    Args:
        datasets: The datasets, in order.
        allow_missing: Accept a camera, or a part of the state or the action, that only some of the
            datasets have. Other fields may always be absent from some.

    Returns:
        All the episodes, numbered from 0.

    Raises:
        UsageError: If the datasets differ in fps, in a camera, the state or the action, or in a
            convention that cannot be converted.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert len(edit.merge([data[:2], data[5:8]])) == 5
        ```
    """
    given = list(datasets)
    if not given or not all(isinstance(dataset, Dataset) for dataset in given):
        raise UsageError("merge takes a list of datasets. Make each with demoreel.open(path).")
    if len(given) == 1:
        return given[0]
    given = conform_all(given)
    folder = shared_folder(given[0].folder, (d.folder for d in given)) or given[0].folder
    sources = dict(zip(_source_names(given, folder), map(without_proportions, given), strict=True))
    _check_rates(sources)
    sources = with_matching_vectors(sources)
    schema, names, notes = merged_schema(sources, allow_missing)
    members = [
        Member(
            conformed(dataset, names[label], schema).source,
            dataset.numbers,
            label,
            _relative(dataset.folder, folder),
            repr(dataset.inputs or dataset.path),
        )
        for label, dataset in sources.items()
    ]
    starts = [0, *itertools.accumulate(map(len, given))]
    formats, robots = {d.format for d in given}, {d.robot for d in given} - {None}
    if len(robots) > 1:
        named = some_of(sorted(map(str, robots)))
        text = f"the sources name different robots ({named}), so none is recorded"
        notes.append(Note("warning", f"{text}; name one with --robot NAME", "robot"))
    if 0 < len(unsplit := [label for label, d in sources.items() if not d.splits]) < len(given):
        text = f"the episodes of {some_of(unsplit)} had no split, and join train"
        notes.append(Note("note", text))
    merged = Dataset(
        source=MergedSource(members, starts),
        numbers=range(starts[-1]),
        schema=schema,
        name=given[0].name if len({d.name for d in given}) == 1 else "merged",
        format=formats.pop() if len(formats) == 1 else MIXED,
        path=folder,
        fps=given[0].fps,
        robot=robots.pop() if len(robots) == 1 else None,
        splits=merged_splits(given),
        attrs=_attrs(given, notes),
        side_files=merged_files(sources, notes),
        inputs=tuple(dict.fromkeys(p for d in given for p in d.inputs or (d.path,))),
        provenance=_provenance(given, notes),
        merged=True,
    )
    merged = without_leaks(merged, notes)
    described = [_describe(label, d, names[label], merged) for label, d in sources.items()]
    inherited = [note for dataset in sources.values() for note in dataset.notes]
    for topic in QUIRKS:
        having = [label for label, d in sources.items() if any(n.topic == topic for n in d.notes)]
        if 0 < len(having) < len(sources):
            text = next(note.text for note in inherited if note.topic == topic)
            notes.append(Note("warning", f"only in {some_of(having)}: {text}", in_part(topic)))
    edit = edit_record("merge", _summary(sources), sources=described)
    return recorded(merged, edit, [*inherited, *notes])


def _summary(sources: Mapping[str, Dataset]) -> str:
    """Say what was merged, and what had been done to each source before."""
    sizes = [f"{label} ({counted(len(d), 'episode')})" for label, d in sources.items()]
    edited: dict[str, list[str]] = {}
    for label, dataset in sources.items():
        edited.setdefault(summaries(dataset.edits), []).append(label)
    earlier = [
        f" Before that, in {some_of(labels)}: {text}" for text, labels in edited.items() if text
    ]
    return f"Merged {some_of(sizes)}.{''.join(earlier[:6])}".removesuffix(".")


def _relative(path: Path, folder: Path) -> str:
    """Return the path below the folder, or nothing if that would spell out an absolute path."""
    if not is_within(path, folder) or folder in (path, folder.parent):
        return ""
    return path.relative_to(folder).as_posix()


def _source_names(datasets: Sequence[Dataset], folder: Path) -> list[str]:
    labels = [dataset.name for dataset in datasets]
    if len(set(labels)) < len(labels):
        labels = [_relative(dataset.path, folder) or dataset.name for dataset in datasets]
    return list(map(UniqueNames().claim, labels))


def _check_rates(sources: Mapping[str, Dataset]) -> None:
    rates = {d.fps and round(d.fps, _RATE_DIGITS): label for label, d in sources.items()}
    if len(rates) == 1:
        return
    listed = ", ".join(
        f"{'unknown' if fps is None else f'{fps:g}'} in {label}" for fps, label in rates.items()
    )
    remedy = "Declare it with --fps N."
    if None not in rates:
        remedy = f"Lower them to one with --resample {min(filter(None, rates)):g}."
    raise UsageError(f"The sources cannot be merged: the fps is {listed}. {remedy}")


def merged_splits(datasets: Sequence[Dataset]) -> dict[str, tuple[int, ...]]:
    """Return the splits of these datasets in a row. Where some have none, those join `train`."""
    splits: dict[str, list[int]] = {}
    start = 0
    for dataset in datasets if any(dataset.splits for dataset in datasets) else ():
        for name, members in (dataset.splits or {TRAIN: range(len(dataset))}).items():
            splits.setdefault(name, []).extend(start + position for position in members)
        start += len(dataset)
    return {name: tuple(members) for name, members in splits.items() if members}


def without_leaks(merged: Dataset, notes: list[Note], fixed: int = 0) -> Dataset:
    """Move copies of held-out episodes out of `train`, except among the first `fixed` episodes."""
    splits = merged.splits
    held = with_copies_held_out(merged) if TRAIN in splits else splits
    moved = {p for p in splits.get(TRAIN, ()) if p >= fixed} - set(held.get(TRAIN, ()))
    if moved:
        numbers = source_numbers(merged)
        which = number_ranges((numbers[position] for position in moved), 8)
        text = f"episodes {which} are copies or mirror images of held-out ones"
        notes.append(Note("note", f"{text}, so they join those and not {TRAIN}"))
    if fixed:
        held = {
            name: sorted(set(members) - moved | moved.intersection(held.get(name, ())))
            for name, members in splits.items()
        }
    return replace(merged, splits={name: members for name, members in held.items() if members})


def _attrs(datasets: Sequence[Dataset], notes: list[Note]) -> Mapping[str, Any]:
    """Return the first source's metadata, which its format needs in order to be written again."""
    first = datasets[0]
    if any(dataset.format != first.format for dataset in datasets):
        return {}
    ours, *others = (_descriptions(dataset.attrs) for dataset in datasets)
    differing = {key for other in others for key in ours if other.get(key) != ours[key]}
    if differing:
        text = (
            f"the sources' metadata differs in {some_of(sorted(differing))}; the output takes the "
            "first source's, and demoreel.json keeps the others'"
        )
        notes.append(Note("note", text))
    return first.attrs


def _descriptions(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the metadata's entries, without those that a writer works out for the merged data."""
    entries = {}
    for name, value in attrs.items():
        is_table = isinstance(value, Mapping)
        for key, item in value.items() if is_table else [(name, value)]:
            if not (str(key).startswith("total") or key in _WORKED_OUT):
                entries[f"{name}/{key}" if is_table else name] = item
    return entries


def _provenance(datasets: Sequence[Dataset], notes: list[Note]) -> Provenance | None:
    """Return the provenance that all sources share, with which the merge can be converted back."""
    sources = [dataset.provenance for dataset in datasets if dataset.provenance]
    alike = len(sources) == len(datasets) and len({dataset.format for dataset in datasets}) == 1
    first = shared_provenance(sources) if alike else None
    if first is None:
        return None
    if any(source.attrs != first.attrs for source in sources):
        text = f"the sources came from {first.format} data whose metadata differs"
        notes.append(Note("note", f"{text}; converting back restores the first one's"))
    return first


def _describe(
    label: str, dataset: Dataset, names: Mapping[str, str], merged: Dataset
) -> dict[str, Any]:
    described = {
        "name": label,
        "format": dataset.format,
        "episodes": len(dataset),
        "robot": dataset.robot,
        "edits": list(dataset.edits),
        "renamed": {old: new for old, new in names.items() if old != new},
        "attrs": {k: value for k, value in dataset.attrs.items() if merged.attrs.get(k) != value},
    }
    return {key: value for key, value in described.items() if value}


@dataclass(frozen=True)
class Member:
    source: EpisodeSource
    numbers: Sequence[int]
    label: str
    folder: str
    """The member's folder is relative to the one that all members share."""
    identity: str
    """Members that were opened from the same files have the same identity."""


@dataclass(frozen=True)
class MergedSource(Router):
    """This source gives the episodes of several others, one source after another."""

    members: Sequence[Member]
    starts: Sequence[int]

    def locate(self, number: int) -> tuple[EpisodeSource, int]:
        index = bisect_right(self.starts, number) - 1
        return self.members[index].source, self.members[index].numbers[number - self.starts[index]]

    def episode(self, number: int) -> Episode:
        episode, member = super().episode(number), self._member(number)
        dataset = "/".join(filter(None, (member.label, episode.origin.dataset)))
        file = "/".join(filter(None, (member.folder, episode.origin.file)))
        return episode.changed(origin=replace(episode.origin, dataset=dataset, file=file))

    def recordings(self, numbers: Sequence[int]) -> list[Hashable]:
        identities = (self._member(number).identity for number in numbers)
        return list(zip(identities, super().recordings(numbers), strict=True))

    def _member(self, number: int) -> Member:
        return self.members[bisect_right(self.starts, number) - 1]
