"""The errors and notes of a reader, as findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from demoreel.contract.checks import FormatChecks
from demoreel.contract.findings import Finding, found
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.model.notes import Note


def from_error(error: DemoreelError, checks: FormatChecks, place: Place, usual: str) -> Finding:
    """`place` is what was being read, and `usual` the code if nothing says more."""
    text = str(error)
    if isinstance(error, DamagedDataError):
        text, at = error.problem, error.place
        episode = at.episode if place.episode is None else place.episode
        place = Place(at.file, episode, place.field or at.field, at.step)
    if place.file and not place.file.exists():
        return found("missing-file", text, place)
    return found(_code(text, checks, usual) or usual, text, place)


def from_notes(notes: Iterable[Note], checks: FormatChecks, place: Place) -> Iterator[Finding]:
    for note in notes:
        usual = "reader-warning" if note.kind == "warning" else "note"
        code = "stale-sidecar" if note.topic == "sidecar" else _code(note.text, checks, usual)
        subject = note.text.partition(" ")[0]
        text = f"assumed: {note.text}" if note.kind == "assumption" else note.text
        if code:
            is_field = subject in checks.dataset.schema
            yield found(code, text, replace(place, field=subject) if is_field else place)


def _code(text: str, checks: FormatChecks, usual: str) -> str | None:
    return next((code for phrase, code in checks.phrases.items() if phrase in text), usual)
