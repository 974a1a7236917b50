"""Track the work in a staging folder. A resumed write skips whatever has a completion record."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from demoreel.contract.completion import WrittenPart
from demoreel.contract.writer import FinishTask
from demoreel.jobs.plan import Part
from demoreel.jobs.report import Report
from demoreel.jobs.tasks import COMPLETION_RECORD
from demoreel.model.errors import DemoreelError
from demoreel.storage.durable import read_own_json, replace_json
from demoreel.storage.staging import Staging
from demoreel.storage.transaction import Change

JOURNAL_VERSION = 2


class Journal:
    def __init__(
        self, staging: Staging, fingerprint: str, parts: Sequence[Part], command: str | None = None
    ) -> None:
        """`command` identifies a change in place, whose plan differs once it has been applied."""
        self.staging = staging
        self._plan: dict[str, Any] = {
            "version": JOURNAL_VERSION,
            "fingerprint": fingerprint,
            "parts": [part.name for part in parts],
        }
        self._command = command or hashlib.sha256(repr(self._plan).encode()).hexdigest()
        self._plan_file = staging.folder / "plan.json"
        self._damage_mark = staging.folder / "stopped-by-damage"
        self._parts = staging.folder / "parts"
        self._finished = staging.folder / "finished"

    @property
    def has_progress(self) -> bool:
        return any(self._parts.glob(f"*/{COMPLETION_RECORD}"))

    def check_resumable(self, overwrite: bool) -> None:
        if self.has_progress and not (overwrite or self._continues_stored_plan()):
            raise DemoreelError(
                f"{self.staging.folder} holds an unfinished write with another source, other "
                "options or another demoreel version. Repeat that command to finish it, or pass "
                "--overwrite to discard it."
            )

    def adopt(self) -> None:
        """Keep what this plan can use of an earlier run, and drop the rest."""
        if not self._continues_stored_plan():
            self.staging.clear()
        elif read_own_json(self._plan_file) != self._plan:
            self._forget_finishing()
        self._parts.mkdir(exist_ok=True)
        wanted = set(self._plan["parts"])
        for folder in self._parts.iterdir():
            if folder.name not in wanted:
                shutil.rmtree(folder)
        replace_json(self._plan_file, self._plan)
        self._damage_mark.unlink(missing_ok=True)

    @contextmanager
    def joined(self, overwrite: bool) -> Iterator[None]:
        """Hold the folder together with other shards of this plan. The first one prepares it."""
        with ExitStack() as held:
            with self.staging.one_at_a_time():
                if read_own_json(self._plan_file) != self._plan:
                    self.check_resumable(overwrite)
                    with self.staging.locked():
                        self.adopt()
                held.enter_context(self.staging.locked(shared=True))
            yield

    def refresh(self) -> None:
        """List the folders again, since until then NFS remembers that a name was absent."""
        for folder in (self._parts, self._finished):
            with suppress(FileNotFoundError):
                next(folder.iterdir(), None)

    def count_unwritten(self) -> int:
        return len(set(self._plan["parts"]) - {folder.name for folder in self._parts.iterdir()})

    def mark_damage(self) -> None:
        """Note that corruption stopped the run, so that fixing the source keeps the valid parts."""
        self._damage_mark.touch()

    def part_folder(self, part: Part) -> Path:
        return self._parts / part.name

    def record(self, part: Part) -> WrittenPart | None:
        """Return a finished part. Until finishing begins, its files must also be whole."""
        folder = self.part_folder(part)
        content = read_own_json(folder / COMPLETION_RECORD)
        if content is None:
            return None
        record = WrittenPart.from_json(folder, content)
        whole = self._finished.exists() or _have_sizes(folder, record.file_sizes)
        return record if whole else None

    def unfinished(self, parts: Sequence[Part]) -> list[Part]:
        """Return the parts still to be written, with their places cleared."""
        missing = [part for part in parts if self.record(part) is None]
        if missing and self._finished.exists():
            self._forget_finishing()
            return self.unfinished(parts)
        for part in missing:
            shutil.rmtree(self.part_folder(part), ignore_errors=True)
        return missing

    def begin_finishing(self) -> None:
        self.staging.output.mkdir(exist_ok=True)
        self._finished.mkdir(exist_ok=True)

    def finish_record_path(self, task: FinishTask) -> Path:
        return self._finished / f"{hashlib.sha256(task.name.encode()).hexdigest()[:32]}.json"

    def finish_record(self, task: FinishTask) -> Any:
        content = read_own_json(self.finish_record_path(task))
        if content is None:
            return None
        sizes = {name: size for name, (size, _) in content["files"].items()}
        return content if _have_sizes(self.staging.output, sizes) else None

    def forget_finishing_if_unable(self, tasks: Sequence[FinishTask]) -> bool:
        """Start over from the parts if files that unfinished tasks need have been removed."""
        unable = not all(path.exists() for path in set().union(*(task.reads for task in tasks)))
        if unable:
            self._forget_finishing()
        return unable

    def publish(self, report: Report, change: Change) -> None:
        """Commit the output to the destination, and delete the work."""
        self.staging.commit(change, self._command, report.to_json())
        self.staging.clear()

    def published_report(self) -> Report | None:
        """Return the report of a run of this command that was killed after it had committed."""
        content = self.staging.outcome(self._command)
        return None if content is None else Report.from_json(content)

    def _continues_stored_plan(self) -> bool:
        stored = read_own_json(self._plan_file)
        if isinstance(stored, dict) and self._damage_mark.exists():
            stored = {**stored, "parts": self._plan["parts"]}
        return bool(stored == self._plan)

    def _forget_finishing(self) -> None:
        for folder in (self.staging.output, self._finished):
            shutil.rmtree(folder, ignore_errors=True)


def _have_sizes(folder: Path, sizes: dict[str, int]) -> bool:
    try:
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except FileNotFoundError:
        return False
