"""Several datasets as one."""

from __future__ import annotations

import hashlib
import itertools
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from demoreel.contract.outputs import UniqueNames, safe_level
from demoreel.edit.derived import derive
from demoreel.edit.fields import join
from demoreel.edit.mapped import recorded
from demoreel.edit.pairing import common_field, conforming_rule, pair_fields
from demoreel.edit.splits import TRAIN
from demoreel.edit.twins import exact_twins
from demoreel.model.dataset import Dataset, EpisodeSource
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.provenance import Provenance
from demoreel.model.schema import Schema, Vector
from demoreel.storage.source_file import unreadable

MIXED = "mixed"
"""The format of a merge of several formats."""

_RATE_DIGITS = 6
_MOST_SHOWN = 6


def merge(datasets: Iterable[Dataset], *, allow_missing: bool = False) -> Dataset:
    """The episodes of all the datasets in turn, numbered from 0, under the first one's names.

    Fields are paired by name, then by role and short name, so formats may differ. The rates must
    be equal. A camera, or a part of the state or the action, must be in every dataset unless
    `allow_missing` is set. Other fields may be absent from some.
    """
    given = list(datasets)
    if not given or not all(isinstance(dataset, Dataset) for dataset in given):
        raise UsageError("merge takes a list of datasets. Make each with demoreel.open(path).")
    if len(given) == 1:
        return given[0]
    folder = _shared_folder(given)
    sources = dict(zip(_labels(given, folder), given, strict=True))
    _check_rates(sources)
    sources = _with_matching_vectors(sources)
    schema, names, notes = _merged_schema(sources, allow_missing)
    members = [
        _Member(
            _conformed(dataset, names[label], schema).source,
            dataset.numbers,
            label,
            _relative(dataset.folder, folder),
        )
        for label, dataset in sources.items()
    ]
    starts = [0, *itertools.accumulate(map(len, given))]
    formats, robots = {d.format for d in given}, {d.robot for d in given} - {None}
    if len(robots) > 1:
        text = f"the sources name different robots ({_some(map(str, robots))}), so none is recorded"
        notes.append(Note("warning", f"{text}; name one with --robot NAME", "robot"))
    merged = Dataset(
        source=_MergedSource(members, starts),
        numbers=range(starts[-1]),
        schema=schema,
        name=given[0].name if len({d.name for d in given}) == 1 else "merged",
        format=formats.pop() if len(formats) == 1 else MIXED,
        path=folder,
        fps=given[0].fps,
        robot=robots.pop() if len(robots) == 1 else None,
        splits=_splits(sources, starts, notes),
        attrs=_attrs(given, notes),
        side_files=_side_files(sources, notes),
        inputs=tuple(dict.fromkeys(p for d in given for p in d.inputs or (d.path,))),
        provenance=_provenance(given, notes),
    )
    described = [_describe(label, d, names[label], merged) for label, d in sources.items()]
    inherited = [note for dataset in sources.values() for note in dataset.notes]
    return recorded(merged, {"edit": "merge", "sources": described}, [*inherited, *notes])


def _some(names: Iterable[str]) -> str:
    names = sorted(names)
    more = f" and {len(names) - _MOST_SHOWN:,} more" if names[_MOST_SHOWN:] else ""
    return ", ".join(names[:_MOST_SHOWN]) + more


def _shared_folder(datasets: Sequence[Dataset]) -> Path:
    first = datasets[0].folder
    folders = {dataset.folder for dataset in datasets}
    candidates = (first, *first.parents)
    return next((c for c in candidates if all(_is_within(f, c) for f in folders)), first)


def _is_within(path: Path, folder: Path) -> bool:
    return type(path) is type(folder) and path.is_relative_to(folder)


def _relative(path: Path, folder: Path) -> str:
    """Empty where there is no way between them, or it would spell out an absolute path."""
    if not _is_within(path, folder) or folder in (path, folder.parent):
        return ""
    return path.relative_to(folder).as_posix()


def _labels(datasets: Sequence[Dataset], folder: Path) -> list[str]:
    labels = [dataset.name for dataset in datasets]
    if len(set(labels)) < len(labels):
        labels = [_relative(dataset.path, folder) or dataset.name for dataset in datasets]
    return list(map(UniqueNames().claim, labels))


def _check_rates(sources: Mapping[str, Dataset]) -> None:
    rates = {d.fps and round(d.fps, _RATE_DIGITS): label for label, d in sources.items()}
    if len(rates) == 1:
        return
    listed = ", ".join(
        f"{'unknown' if fps is None else f'{fps:g} Hz'} in {label}" for fps, label in rates.items()
    )
    remedy = "State the rate with --fps N."
    if None not in rates:
        remedy = f"Lower them to one with --resample {min(filter(None, rates)):g}."
    raise UsageError(f"The sources cannot be merged: the rate is {listed}. {remedy}")


def _with_matching_vectors(sources: dict[str, Dataset]) -> dict[str, Dataset]:
    """Where one source has the action whole and another in parts, the parts are joined."""
    for role in (Role.STATE, Role.ACTION):
        vectors = {
            k: d.schema.vectors[role] for k, d in sources.items() if role in d.schema.vectors
        }
        if len({len(vector.parts) for vector in vectors.values()}) < 2:
            continue
        for label, vector in vectors.items():
            if len(vector.parts) > 1:
                schema = sources[label].schema
                name = UniqueNames(set(schema) - set(vector.parts)).claim(role.value)
                sources[label] = join(sources[label], name, vector.parts)
    return sources


def _merged_schema(
    sources: Mapping[str, Dataset], allow_missing: bool
) -> tuple[Schema, dict[str, dict[str, str]], list[Note]]:
    """Also each source's fields' new names, by label."""
    members: dict[str, dict[str, Field]] = {}
    vectors: dict[Role, Vector] = {}
    names: dict[str, dict[str, str]] = {}
    twins = {label: exact_twins(dataset) for label, dataset in sources.items()}
    for label, dataset in sources.items():
        # A twin may have the original's name, but the partner is the field that trainers read.
        known = [
            replace(next(iter(held.values())), name=name)
            for name, held in members.items()
            if name in twins[label] or any(f.name not in twins[k] for k, f in held.items())
        ]
        paired = pair_fields(Schema(known, vectors), dataset.schema)
        # Where it is the twin that has a partner, the rounded copy adds nothing.
        spare = {m: twin for twin, m in twins[label].items() if twin in paired and m not in paired}
        names[label] = {n: paired.get(n, n) for n in dataset.schema if n not in spare}
        for name, new in names[label].items():
            members.setdefault(new, {})[label] = dataset.schema[name]
        for role, vector in dataset.schema.vectors.items():
            parts = tuple(names[label][spare.get(part, part)] for part in vector.parts)
            vectors.setdefault(role, replace(vector, parts=parts))

    parts = tuple(part for vector in vectors.values() for part in vector.parts)
    fields, notes, partial_fields = [], [], []
    for name, held in members.items():
        vital = name in parts or next(iter(held.values())).role is Role.CAMERA
        field, found = common_field(name, held, vital)
        notes += found
        if lacking := [label for label in sources if label not in held]:
            if vital and not allow_missing:
                raise UsageError(
                    f"The sources cannot be merged: {name} is not in {_some(lacking)}, whose "
                    f"{field.role} fields are: {_same_role(sources[lacking[0]], field)}. Pair it "
                    "with --rename OLD=NEW, leave it out with --drop, or pass --allow-missing."
                )
            field = replace(field, optional=True)
            partial_fields.append(name)
        fields.append(field)
    if partial_fields:
        text = f"only some of the sources have {', '.join(partial_fields)}"
        notes.append(Note("warning", f"{text}, so other episodes lack them"))
    moves = {(old, new) for moved in names.values() for old, new in moved.items() if old != new}
    if moves:
        paired_text = ", ".join(f"{old} with {new}" for old, new in sorted(moves))
        notes.append(Note("assumption", f"the merge pairs {paired_text} (override: --rename)"))
    whole = {r: v for r, v in vectors.items() if not set(v.parts) & set(partial_fields)}
    return Schema(fields, whole), names, notes


def _same_role(dataset: Dataset, field: Field) -> str:
    return ", ".join(other.name for other in dataset.schema.with_role(field.role)) or "none"


def _conformed(dataset: Dataset, names: Mapping[str, str], schema: Schema) -> Dataset:
    changed = [old for old, new in names.items() if dataset.schema[old] != schema[new]]
    rules = [conforming_rule(dataset.schema[old], schema[names[old]]) for old in changed]
    gone = [*changed, *(name for name in dataset.schema if name not in names)]
    return derive(dataset, rules, gone) if gone else dataset


def _splits(
    sources: Mapping[str, Dataset], starts: Sequence[int], notes: list[Note]
) -> dict[str, tuple[int, ...]]:
    if not any(dataset.splits for dataset in sources.values()):
        return {}
    splits: dict[str, list[int]] = {}
    for start, dataset in zip(starts, sources.values(), strict=False):
        for name, members in (dataset.splits or {TRAIN: range(len(dataset))}).items():
            splits.setdefault(name, []).extend(start + position for position in members)
    if unsplit := [label for label, dataset in sources.items() if not dataset.splits]:
        notes.append(Note("note", f"the episodes of {_some(unsplit)} had no split, and join train"))
    return {name: tuple(members) for name, members in splits.items() if members}


def _attrs(datasets: Sequence[Dataset], notes: list[Note]) -> Mapping[str, Any]:
    """A format's own metadata is needed to write it again, so the first source's stands."""
    first = datasets[0]
    if any(dataset.format != first.format for dataset in datasets):
        return {}
    differing = {k for d in datasets for k, value in first.attrs.items() if d.attrs.get(k) != value}
    if differing:
        text = f"the sources' metadata differs in {_some(differing)}; the first one's is written"
        notes.append(Note("note", f"{text}, and the others' is kept in the sidecar"))
    return first.attrs


def _provenance(datasets: Sequence[Dataset], notes: list[Note]) -> Provenance | None:
    """Datasets that were converted alike still have their exact twins, and their way home."""
    sources = [dataset.provenance for dataset in datasets if dataset.provenance]
    if len(sources) < len(datasets) or len({dataset.format for dataset in datasets}) > 1:
        return None
    first = sources[0]
    layout = (first.format, first.schema, first.placements)
    if any((source.format, source.schema, source.placements) != layout for source in sources):
        return None
    if any(source.attrs != first.attrs for source in sources):
        text = f"the sources came from {first.format} data whose metadata differs"
        notes.append(Note("note", f"{text}; converting back restores the first one's"))
    return first


def _side_files(sources: Mapping[str, Dataset], notes: list[Note]) -> dict[str, Path]:
    """A file keeps its name only if it is the same in every source, and so true of the whole."""
    files, apart = {}, []
    for name in dict.fromkeys(name for d in sources.values() for name in d.side_files):
        held = {k: d.side_files[name] for k, d in sources.items() if name in d.side_files}
        if len(held) == len(sources) and len(set(map(_digest, set(held.values())))) == 1:
            files[name] = next(iter(held.values()))
        else:
            apart.append(name)
            files |= {f"merged/{safe_level(label)}/{name}": path for label, path in held.items()}
    if apart:
        text = f"the sources do not share {_some(apart)}, so each one's is kept under merged/"
        notes.append(Note("warning", text))
    return files


def _digest(path: Path) -> bytes:
    try:
        return hashlib.sha256(path.read_bytes()).digest()
    except OSError as error:
        raise unreadable(path, error) from error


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
class _Member:
    source: EpisodeSource
    numbers: Sequence[int]
    label: str
    folder: str
    """Its own folder, relative to the shared one."""


@dataclass(frozen=True)
class _MergedSource:
    members: Sequence[_Member]
    starts: Sequence[int]

    def episode(self, number: int) -> Episode:
        index = bisect_right(self.starts, number) - 1
        member = self.members[index]
        episode = member.source.episode(member.numbers[number - self.starts[index]])
        origin = episode.origin
        return episode.changed(
            origin=replace(
                origin,
                dataset="/".join(filter(None, (member.label, origin.dataset))),
                file="/".join(filter(None, (member.folder, origin.file))),
            )
        )

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        sizes: dict[int, int] = {}
        for source, outer, inner in self._by_member(numbers):
            sizes.update(zip(outer, source.stored_bytes(inner), strict=True))
        return [sizes[number] for number in numbers]

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        lengths: dict[int, int] = {}
        for source, outer, inner in self._by_member(numbers):
            counted = source.lengths(inner, most_bytes * len(outer) // len(numbers))
            if counted is None:
                return None
            lengths.update(zip(outer, counted, strict=True))
        return [lengths[number] for number in numbers]

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        members = self._by_member(numbers)
        return [damage for source, _, inner in members for damage in source.find_damage(inner)]

    def fingerprint(self, numbers: Sequence[int]) -> str:
        members = self._by_member(numbers)
        prints = [(inner, source.fingerprint(inner)) for source, _, inner in members]
        return hashlib.sha256(repr(prints).encode()).hexdigest()

    def _by_member(
        self, numbers: Sequence[int]
    ) -> Iterator[tuple[EpisodeSource, list[int], list[int]]]:
        """Each source that is needed, with the numbers here and the numbers there."""
        groups: dict[int, list[int]] = {}
        for number in numbers:
            groups.setdefault(bisect_right(self.starts, number) - 1, []).append(number)
        for index, outer in groups.items():
            member = self.members[index]
            inner = [member.numbers[number - self.starts[index]] for number in outer]
            yield member.source, outer, inner
