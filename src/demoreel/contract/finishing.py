"""Finish tasks that several formats share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from demoreel.contract.writer import Finished
from demoreel.storage.cloning import copy_file


@dataclass(frozen=True)
class MoveFiles:
    """Puts part files that are already in their final form in place. Its result is their size."""

    name: str
    files: Mapping[str, Path]

    @property
    def reads(self) -> list[Path]:
        return list(self.files.values())

    def run(self, root: Path) -> Finished:
        for name, source in self.files.items():
            target = root / name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            try:
                target.hardlink_to(source)
            except OSError:
                copy_file(source, target)
        return Finished(list(self.files), sum(path.stat().st_size for path in self.reads))
