"""Keep the viewer's marks file, and each tab's history of changes to it."""

from __future__ import annotations

import hashlib
import json
import os
import re
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from demoreel.edit.marks_file import Marks, Range, read_marks, write_marks
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError

MOST_UNDONE = 1000


@dataclass(frozen=True)
class EpisodeMarks:
    """These are one episode's marks, in the source's steps."""

    drop: bool = False
    keep: tuple[Range, ...] = ()
    labels: Mapping[str, Any] = field(default_factory=dict)
    lags: Mapping[str, int] = field(default_factory=dict)
    reviewed: bool = False
    proposed: Mapping[str, str] = field(default_factory=dict)


UNMARKED = EpisodeMarks()

Entries = Mapping[int, EpisodeMarks]
"""Each key is an episode's number in the source."""


class Change(NamedTuple):
    title: str
    before: Entries
    after: Entries


def usual_marks_file(dataset: Dataset, previewed: Marks | None) -> Path:
    """Return the source's own file, which is user data and so is not kept in the cache.

    A review that starts from previewed marks gets another, so that they stay out of the first.
    """
    home = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser()
    digest = hashlib.sha256(json.dumps(dataset.inputs or dataset.path, default=str).encode())
    digest.update(json.dumps(previewed.to_json()).encode() if previewed else b"")
    name = re.sub(r"[^\w-]", "_", dataset.name, flags=re.ASCII)[:60]
    return home.absolute() / "demoreel" / "marks" / f"{name}-{digest.hexdigest()[:10]}.json"


def archive_if_outdated(path: Path, dataset: Dataset) -> Path | None:
    """Rename a marks file that the dataset no longer fits, and return its new path."""
    if not path.exists():
        return None
    marks = read_marks(path)
    try:
        marks.check_dataset(dataset)
    except UsageError:
        names = (path.with_suffix(f".old{number}.json") for number in count(1))
        return path.rename(next(name for name in names if not name.exists()))
    return None


def entries_of(marks: Marks) -> dict[int, EpisodeMarks]:
    drop, reviewed = set(marks.drop), set(marks.reviewed)
    return {
        number: EpisodeMarks(
            number in drop,
            tuple(sorted((start, stop) for start, stop in marks.keep.get(number, ()))),
            marks.labels.get(number, {}),
            marks.lags.get(number, {}),
            number in reviewed,
            marks.proposed.get(number, {}),
        )
        for number in {*marks.episodes, *reviewed, *marks.proposed}
    }


def marks_of(entries: Entries) -> Marks:
    items = entries.items()
    return Marks(
        drop=[number for number, entry in items if entry.drop],
        keep={number: entry.keep for number, entry in items if entry.keep},
        labels={number: entry.labels for number, entry in items if entry.labels},
        lags={number: entry.lags for number, entry in items if entry.lags},
        reviewed=[number for number, entry in items if entry.reviewed],
        proposed={number: entry.proposed for number, entry in items if entry.proposed},
    )


class MarkBook:
    """This class keeps the marks equal to their file. A change counts only once it is saved.

    Raises:
        UsageError: If the file holds something else, or another dataset's marks.
    """

    def __init__(self, dataset: Dataset, path: Path) -> None:
        self.path = path
        self.entries: Entries = {}
        self.revision = 0
        """The revision rises with every change, whoever made it."""
        self._dataset = dataset
        self._saved = Marks()
        self._stamp: tuple[int, ...] | None = None
        self._lock = threading.RLock()
        self._done: dict[str, deque[Change]] = defaultdict(lambda: deque(maxlen=MOST_UNDONE))
        self._undone: dict[str, deque[Change]] = defaultdict(deque)
        self.refresh()

    @property
    def unnamed(self) -> bool:
        """Tell whether the file has marks and does not say which dataset they are for."""
        return bool(self.entries) and self._saved.dataset is None

    def refresh(self) -> None:
        """Read the file again if another viewer or an editor has changed it."""
        with self._lock:
            if (stamp := self._file_stamp()) != self._stamp:
                marks = read_marks(self.path) if stamp else Marks()
                marks.check_dataset(self._dataset, self.path)
                self._saved, self._stamp, self.entries = marks, stamp, entries_of(marks)
                self.revision += 1

    def file_content(self) -> bytes:
        self.refresh()
        return json.dumps(self._named(self.entries).to_json()).encode() + b"\n"

    def save(self) -> None:
        """Make sure that the file exists, even with no marks."""
        with self._lock:
            self.refresh()
            if self._stamp is None:
                self._write({})

    def change(self, tab: str, title: str, make: Callable[[Entries], Entries]) -> Change:
        """Save the entries that `make` derives from the latest ones, as one step to undo."""
        with self._lock:
            self.refresh()
            made = make(self.entries).items()
            after = {n: entry for n, entry in made if entry != self.entries.get(n, UNMARKED)}
            change = Change(title, {n: self.entries.get(n, UNMARKED) for n in after}, after)
            if after:
                self._write(after)
                self._done[tab].append(change)
                self._undone[tab].clear()
            return change

    def undo(self, tab: str) -> Change:
        return self._revert(self._done[tab], self._undone[tab], "undo")

    def redo(self, tab: str) -> Change:
        return self._revert(self._undone[tab], self._done[tab], "redo")

    def _revert(self, history: deque[Change], opposite: deque[Change], verb: str) -> Change:
        with self._lock:
            self.refresh()
            if not history:
                raise UsageError(f"There is nothing to {verb}.")
            title, before, after = history[-1]
            for number, entry in after.items():
                if self.entries.get(number, UNMARKED) != entry:
                    history.pop()
                    raise UsageError(
                        f"Episode {number} has been changed elsewhere since, so the {verb} of "
                        f'"{title}" is skipped.'
                    )
            self._write(before)
            history.pop()
            opposite.append(Change(title, after, before))
            return opposite[-1]

    def _write(self, changed: Entries) -> None:
        entries = {
            n: entry for n, entry in {**self.entries, **changed}.items() if entry != UNMARKED
        }
        marks = self._named(entries)
        # `write_marks` names what is wrong.
        with suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
        write_marks(marks, self.path)
        self._saved, self._stamp, self.entries = marks, self._file_stamp(), entries
        self.revision += 1

    def _named(self, entries: Entries) -> Marks:
        marks, dataset = marks_of(entries), self._dataset
        named = self._saved if self._saved.lengths else marks.named_for(dataset)
        lengths = named.lengths
        present = dataset.opened or dataset.numbers
        cut = list(islice((n for n in (*marks.keep, *marks.lags) if n in present), 1))
        # With the length of an episode that they cut, the marks cannot be applied in place twice.
        if cut and cut[0] not in lengths:
            lengths = {**lengths, **marks.named_for(replace(dataset, opened=cut)).lengths}
        return replace(marks, dataset=dataset.name, lengths=lengths, checksums=named.checksums)

    def _file_stamp(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
