"""Turn a reader's errors and notes into findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from demoreel.contract.checks import FormatChecks
from demoreel.contract.findings import KINDS, Finding, found
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.model.notes import UNUSABLE_SIDECAR, Note


def from_error(error: DemoreelError, place: Place, usual: str) -> Finding:
    """Describe an error met while reading `place`. `usual` is the code if the error has none."""
    text, code = str(error), None
    if isinstance(error, DamagedDataError):
        text, at, code = error.problem, error.place, error.code
        episode = at.episode if place.episode is None else place.episode
        place = Place(at.file, episode, place.field or at.field, at.step)
    if place.file and not place.file.exists():
        return found("missing-file", text, place)
    return found(code or usual, text, place)


def from_notes(notes: Iterable[Note], checks: FormatChecks, place: Place) -> Iterator[Finding]:
    for note in notes:
        if note.topic not in checks.restated:
            subject = note.text.partition(" ")[0]
            at = replace(place, field=subject) if subject in checks.dataset.schema else place
            text = f"assumption: {note.text}" if note.kind == "assumption" else note.text
            yield found(_code(note, checks.dataset), text, at)


def _code(note: Note, dataset: Dataset) -> str:
    if note.topic in ("sidecar", UNUSABLE_SIDECAR):
        return "stale-sidecar"
    # An edited dataset is checked for its episodes, not for the files behind them.
    if note.topic in KINDS and not dataset.edited:
        return note.topic
    return "reader-warning" if note.kind == "warning" else "note"
