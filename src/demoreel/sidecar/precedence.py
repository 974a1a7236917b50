"""Decide between the format's own files and the sidecar, where both hold one value.

The format's files win. The sidecar records what the format's reader gave when it was written, so
that a value which a tool has changed can be told from one which the format never held exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.label_columns import label_attrs
from demoreel.model.wording import number_ranges
from demoreel.sidecar.matching import Rows
from demoreel.sidecar.reader import parse_rows
from demoreel.storage.parquet import storable_text

Record = Mapping[str, Any]
"""This is the `as_read` object of demoreel.json. It is empty in version 1."""

_TRAIN = "train"
# Version 1 does not record the attributes that its writers made.
_ALWAYS_SUPPLIED = ("compress", "num_samples")
_SUPPLIED_IF_ABSENT = ("sim", "fps", "episode_metadata/episode_id", "episode_metadata/file_path")
_SCALARS = (str, int, float, np.generic)


def record_reading(written: Dataset, samples: Sequence[tuple[Episode, Episode]]) -> Record:
    """Describe what the format's reader gives. `samples` pairs source and output episodes."""
    held, supplied = set(samples[0][1].attrs), set()
    for source, output in samples:
        same = {n for n, v in output.attrs.items() if _compare(v, source.attrs.get(n)) == "same"}
        same.discard("num_samples")  # It counts the steps, also where an edit has cut some.
        held &= same
        supplied |= output.attrs.keys() - same
    return {
        "fps": written.fps,
        "robot": written.robot,
        "splits": {name: number_ranges(members) for name, members in written.splits.items()},
        "groups": {n: f.to_json()["groups"] for n, f in written.schema.items() if f.groups},
        "attrs": sorted(held),
        "supplied_attrs": sorted(supplied),
    }


def has_own_fps(dataset: Dataset, stored: float | None, record: Record) -> bool:
    """Say whether a tool has given the format's files another fps."""
    assumed = any(note.topic == "fps" for note in dataset.notes)
    before = record.get("fps", stored)
    if not dataset.fps or (assumed and not record):
        return False
    return not before or not math.isclose(dataset.fps, before, rel_tol=1e-6)


def merged_attrs(
    own: Mapping[str, Any],
    stored: Mapping[str, Any],
    record: Record,
    is_changed: Callable[[], bool],
) -> dict[str, Any]:
    """Return the stored attributes, with what a tool has changed, added or deleted since."""
    unrecorded = [*_ALWAYS_SUPPLIED, *(name for name in _SUPPLIED_IF_ABSENT if name not in stored)]
    supplied = set(record.get("supplied_attrs", unrecorded)).difference(label_attrs(own))
    absent = (name for name in record.get("attrs", ()) if name not in own)
    gone = {name for name in absent if isinstance(stored.get(name), _SCALARS)}
    # The format may have had no place for this episode's value, so a deletion needs evidence.
    if gone and not is_changed():
        gone = set()
    attrs = {name: value for name, value in stored.items() if name not in gone}
    for name in filter(lambda name: name not in supplied, own):
        if name in stored:
            verdict = _compare(own[name], stored[name])
        else:
            # A format that gives every episode the same attributes fills the gaps with blanks.
            is_filler = name in record.get("attrs", ()) and _is_blank(own[name])
            verdict = "same" if is_filler else "changed"
        if verdict == "changed" or (verdict == "unlike" and name in record.get("attrs", ())):
            attrs[name] = own[name]
    return attrs


def _is_blank(value: Any) -> bool:
    values = np.ravel(value).tolist() if isinstance(value, (*_SCALARS, np.ndarray)) else [True]
    return all(not item or item != item for item in values)


def _compare(own: Any, stored: Any) -> str:
    """Return `same`, `changed`, or `unlike` for values of two types, as a format may make them."""
    if isinstance(own, str) and isinstance(stored, str):
        return "same" if own in (stored, storable_text(stored)) else "changed"
    if isinstance(own, (*_SCALARS, np.ndarray, list)):
        with suppress(TypeError, ValueError):
            a, b = np.asarray(own), np.asarray(stored)
            if a.dtype.kind in "biuf" and b.dtype.kind in "biuf":
                if a.dtype.kind == "f" and a.itemsize < b.itemsize:
                    with np.errstate(over="ignore"):
                        b = b.astype(a.dtype)
                return "same" if np.array_equal(a.ravel(), b.ravel(), True) else "changed"
    with suppress(TypeError, ValueError):
        if type(own) is type(stored) and isinstance(own, list | dict | bytes | np.ndarray):
            return "same" if np.all(own == stored) else "changed"
    return "unlike"


def merged_splits(
    own: Mapping[str, Sequence[int]],
    stored: Mapping[str, Sequence[int]],
    record: Record,
    rows: Rows,
    count: int,
) -> dict[str, Sequence[int]]:
    """Return the format's splits and the sidecar's others, as positions in the present dataset."""
    unknown = {position for position, row in enumerate(rows) if row is None}
    moved = list(rows) != list(range(count))

    def positions(members: Collection[int]) -> set[int]:
        wanted = set(members)
        return {position for position, row in enumerate(rows) if row in wanted}

    kept = {name: positions(members) for name, members in stored.items()}
    before = {n: positions(parse_rows(text, count)) for n, text in record.get("splits", {}).items()}
    # Whenever lerobot adds or deletes episodes, it declares all of them `train`.
    is_default = list(own) == [_TRAIN] and len(own[_TRAIN]) == len(rows)
    if is_default and (moved or not before):
        own, before = {}, {}
    elif not record:
        before = {name: kept.get(name, set(members) - unknown) for name, members in own.items()}
    splits = dict(kept)
    for name in dict.fromkeys([*before, *own]):
        members = set(own.get(name, ()))
        # The format may have had to spell the split's name differently.
        alike = (n for n in kept if n not in before and kept[n] == before.get(name))
        stored_name = name if name in kept else next(alike, None)
        if members - unknown != before.get(name):
            splits[stored_name or name] = members
        elif stored_name:
            splits[stored_name] |= members & unknown
    # An unknown episode may be a held-out one that a tool has changed beyond recognition.
    held_out = {row for name, members in stored.items() if name != _TRAIN for row in members}
    if _TRAIN in splits and _TRAIN not in own and held_out <= set(rows):
        splits[_TRAIN] |= unknown.difference(*splits.values())
    return {name: _compact(members) for name, members in splits.items() if members}


def _compact(members: set[int]) -> Sequence[int]:
    run = range(min(members), max(members) + 1)
    return run if len(run) == len(members) else tuple(sorted(members))
