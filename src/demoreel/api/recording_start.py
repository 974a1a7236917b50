"""Start a recording from nothing, from an unfinished recording, or from a finished dataset."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from demoreel.api.reading import as_dataset
from demoreel.formats.registry import find_target, find_writer
from demoreel.jobs.destination import check_replaceable, dataset_files, format_of
from demoreel.jobs.recording.base import Base
from demoreel.jobs.recording.folder import RecordingFolder
from demoreel.jobs.recording.setup import Settings, Setup
from demoreel.jobs.update import check_updatable
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.field import Field
from demoreel.model.notes import Note
from demoreel.model.wording import counted
from demoreel.reporting.terminal import tell
from demoreel.storage.durable import json_digest
from demoreel.storage.staging import Staging, holds_anything


def start(
    recording: RecordingFolder, setup: Setup, declared: list[Field] | None, resume: bool
) -> tuple[Setup, Base | None]:
    """Complete `setup` from what is there, and return it with the dataset to add to, if any."""
    output = recording.staging
    destination, base = output.destination, None
    recording.recover(lambda path: len(as_dataset(path)))
    if recording.saved and not resume:
        raise DemoreelError(
            f"{recording.folder} holds {counted(len(recording.saved), 'episode')} of an unfinished "
            "recording. Pass resume=True to go on with it, or delete that folder."
        )
    if recording.saved:
        setup = _resumed(recording, setup.settings, declared)
    elif resume:
        setup = replace(setup, appends=holds_anything(destination))
    if setup.appends and holds_anything(destination):
        base = Base.of(as_dataset(destination), destination)
        check_updatable(base.stored, output)
        check_replaceable(destination, overwrite=True)
        setup = replace(setup, settings=setup.settings.continuing(base.settings, destination))
    else:
        _check_free(output, setup.overwrite)
        if setup.overwrite and recording.saved:
            _check_same_dataset(recording, setup.replaces)
        elif setup.overwrite:
            setup = replace(setup, replaces=_fingerprint(destination))
    if setup.settings.fps is None and find_target(setup.settings.target).needs_fps:
        raise UsageError(
            f"{format_of(setup.settings.target).title} needs a frame rate. Give it as fps=."
        )
    # Imported now, so that the first frame does not wait for it.
    find_writer(setup.settings.target)
    return setup, base


def _resumed(recording: RecordingFolder, given: Settings, declared: list[Field] | None) -> Setup:
    """Return the stored setup. The format may change, in case the first refuses the recording."""
    stored = recording.read_setup()
    earlier = replace(stored.settings, format=given.format or stored.settings.format)
    for field in declared or ():
        forms = [(f.name, f.dtype, f.size) for f in (*stored.fields, stored.instruction)]
        if (field.name, field.dtype, field.size) not in forms:
            raise UsageError(
                f"{recording.folder} was not recorded with {field.name} as it is declared now. "
                "Leave schema= out, or record to another path."
            )
    return replace(stored, settings=given.continuing(earlier, recording.folder))


def _check_same_dataset(recording: RecordingFolder, replaces: str | None) -> None:
    """Refuse to overwrite what has been written since the recording was begun."""
    destination = recording.staging.destination
    if not holds_anything(destination):
        return
    if replaces not in (None, _fingerprint(destination)):
        raise DemoreelError(
            f"{recording.folder} holds {counted(len(recording.saved), 'episode')} of a recording "
            f"that was to replace {destination}, which has changed since. Move that dataset away "
            "and resume again, or delete the recording's folder to keep only the dataset."
        )
    text = f"this recording was begun with overwrite=True, so closing it replaces {destination}"
    tell(Note("warning", text))


def _fingerprint(destination: Path) -> str:
    """Return what changes with a dataset's files, but not when their folder is moved."""
    files = ((file.name, file.lstat()) for file in sorted(dataset_files(destination)))
    return json_digest([(name, status.st_size, status.st_mtime) for name, status in files])


def _check_free(output: Staging, overwrite: bool) -> None:
    """Refuse a destination that is taken now, rather than after hours of recording."""
    check_replaceable(output.destination, overwrite=True)
    taken = output.destination if holds_anything(output.destination) else output.folder
    if not overwrite and (holds_anything(output.destination) or (output.folder / "parts").exists()):
        raise DemoreelError(
            f"{taken} already exists. Choose another path, or pass overwrite=True to replace it "
            "once the new dataset is complete. resume=True adds to a finished dataset."
        )
