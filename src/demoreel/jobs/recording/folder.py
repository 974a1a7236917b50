"""Keep a recording in a folder beside its destination until its dataset is written."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from demoreel.jobs.recording.setup import Setup
from demoreel.model.errors import DemoreelError
from demoreel.storage.durable import read_own_json, replace_json, sync
from demoreel.storage.staging import Staging, make_as_private

RECORDING_VERSION = 1


class RecordingFolder:
    """This holds the destination's lock from construction until `release`.

    The transaction that writes the dataset also deletes `episodes`, so that after any kill an
    episode is in exactly one of the two.
    """

    def __init__(self, staging: Staging) -> None:
        self.staging = staging
        self.folder = staging.recording
        self.draft = self.folder / "unsaved"
        self.episodes = self.folder / "episodes"
        self._setup_file = self.folder / "recording.json"
        with ExitStack() as held:
            held.enter_context(staging.locked())
            make_as_private(self.folder, staging.destination)
            found = self.episodes.glob("[0-9]*")
            self.saved = sorted((p for p in found if p.name.isdecimal()), key=lambda p: int(p.name))
            self._lock = held.pop_all()

    def read_setup(self) -> Setup:
        content = read_own_json(self._setup_file)
        try:
            if content["version"] != RECORDING_VERSION:
                raise ValueError(f"it is of version {content['version']}")
            return Setup.from_json(content["setup"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DemoreelError(
                f"{self._setup_file} cannot be read ({error}). Resume with the demoreel that "
                "made it, or move its folder away."
            ) from error

    def keep_draft(self, setup: Setup) -> None:
        """Flush the finished draft, and make it an episode in one rename."""
        for path in [*(p for p in self.draft.iterdir() if p.stat().st_size), self.draft]:
            sync(path)
        if not self.saved:
            self.episodes.mkdir(exist_ok=True)
            replace_json(self._setup_file, {"version": RECORDING_VERSION, "setup": setup.to_json()})
            sync(self.folder)
            sync(self.folder.parent)
        number = int(self.saved[-1].name) + 1 if self.saved else 0
        self.saved.append(self.draft.rename(self.episodes / f"{number:06d}"))
        sync(self.episodes)

    def recover(self, count_episodes: Callable[[Path], int]) -> None:
        """Clean up after a recorder that was killed while it closed."""
        destination, closing_file = self.staging.destination, self.folder / "closing.json"
        # Version 0.1 replaced the whole folder, and only then returned the user's files to it.
        if (closing := read_own_json(closing_file)) and self.saved and destination.exists():
            replaced = destination.stat().st_ino != closing["replaces"]
            if replaced and count_episodes(destination) == closing["episodes"]:
                for path in list(self.folder.glob("kept/*")):
                    if not os.path.lexists(destination / path.name):
                        path.rename(destination / path.name)
                self.episodes.rename(self.folder / "written")
                self.saved = []
        if closing or self.saved or self._setup_file.exists():
            self.staging.clear()
        closing_file.unlink(missing_ok=True)
        self.staging.forget_outcome()

    def release(self) -> None:
        with self._lock:
            # An interrupt may have come between an episode's rename and its being listed.
            if not any(self.episodes.glob("*")):
                shutil.rmtree(self.folder, ignore_errors=True)
