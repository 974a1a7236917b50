"""TFDS stores an episode in exactly one split. A source's splits may overlap, or leave some out."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from demoreel.contract.outputs import UniqueNames
from demoreel.model.dataset import Dataset
from demoreel.model.notes import Note
from demoreel.model.wording import counted

TRAIN, VAL, UNASSIGNED = "train", "val", "unassigned"
_VALIDATION = (VAL, "valid", "validation")
_HELD_OUT = (*_VALIDATION, "test", "eval")
_FEWEST_TO_HOLD_OUT = 11
"""With fewer, TFDS rounds `train[95%:]` to nothing."""


@dataclass(frozen=True)
class Partition:
    members: dict[str, list[int]]
    """Positions by the name that is written, in the order of each split's first episode."""
    notes: tuple[Note, ...]


def partition(dataset: Dataset) -> Partition:
    """Held-out splits choose first, so that an overlap never leaks into training."""
    given = {name: set(members) for name, members in dataset.splits.items() if members}
    uses = Counter(position for members in given.values() for position in members)
    usual = [name for name in (*_HELD_OUT, TRAIN) if name in given]
    apart = [n for n in given if n not in usual and all(uses[p] == 1 for p in given[n])]
    names, free = UniqueNames(["all"]), set(range(len(dataset)))
    members, notes = {}, []
    for name in (*usual, *apart):
        chosen = given[name] & free
        free -= chosen
        is_val = name in _VALIDATION and VAL not in names and dataset.format != "rlds"
        written = names.claim(VAL if is_val else re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_")
        members[written] = sorted(chosen)
        if written != name:
            notes.append(Note("note", f"the split {name} is written as {written}"))
        if shared := len(given[name]) - len(chosen):
            text = f"the split {written} is written without {counted(shared, 'episode')}"
            notes.append(Note("warning", f"{text} that a held-out split also has"))
    if free:
        written = names.claim(UNASSIGNED if TRAIN in names else TRAIN)
        members[written] = sorted(free)
        if given:
            text = (
                f"the split {written} takes the {counted(len(free), 'episode')} that no other has"
            )
            notes.append(Note("warning" if TRAIN in given else "note", text))
    if listed := [name for name in given if name not in (*usual, *apart)]:
        text = f"TFDS's splits cannot overlap, so {', '.join(listed)} are only listed"
        notes.append(Note("warning", f"{text} in metadata.json; --split NAME writes one alone"))
    ordered = dict(
        sorted((pair for pair in members.items() if pair[1]), key=lambda pair: pair[1][0])
    )
    return Partition(ordered, (*notes, *_trainer_notes(ordered)))


def _trainer_notes(members: dict[str, list[int]]) -> Iterator[Note]:
    if TRAIN not in members:
        yield Note("warning", f"there is no split named {TRAIN}, which OpenVLA and Octo need")
    elif VAL not in members and len(members[TRAIN]) < _FEWEST_TO_HOLD_OUT:
        yield Note(
            "note",
            f"without a split named {VAL}, OpenVLA and Octo validate on the last 5% of {TRAIN}, "
            f"which is no episode here; --make-split {VAL}=0.2 makes one",
        )
