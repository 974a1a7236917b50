"""The viewer's marks. They are kept in the source's numbers, whatever edits are being previewed."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import shlex
import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any

from demoreel.edit.mapped import source_numbers
from demoreel.edit.marks import MARKS_VERSION, Marks, read_marks, write_marks
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError

Range = tuple[int, int]
"""The first step, and the one after the last."""


def usual_marks_file(dataset: Dataset) -> Path:
    """One for each source, with the user's data rather than in a cache that may be emptied."""
    home = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser()
    digest = hashlib.sha256(json.dumps(dataset.inputs or dataset.path, default=str).encode())
    name = re.sub(r"[^\w-]", "_", dataset.name, flags=re.ASCII)[:60]
    return home.absolute() / "demoreel" / "marks" / f"{name}-{digest.hexdigest()[:10]}.json"


class MarkBook:
    """Speaks in the numbers of the dataset on show. A change is on the disk before it counts."""

    def __init__(self, dataset: Dataset, path: Path, source: Sequence[str] | None = None) -> None:
        """`source` is SRC and its reading options, for the command that applies the marks."""
        self.path = path
        name, *reading = source or ["SRC"]
        self.command = shlex.join(["demoreel", "edit", name, "OUT", *reading, "--marks", str(path)])
        self._sources = dict(zip(dataset.numbers, source_numbers(dataset), strict=True))
        self._changing = threading.Lock()
        self._adopt(self._saved())

    def counts(self) -> dict[str, int]:
        return {"dropped": len(self.dropped), "trimmed": len(self.trimmed - self.dropped)}

    def file_content(self) -> bytes:
        return json.dumps(self._saved().to_json()).encode() + b"\n"

    def kept(self, number: int, episode: Episode) -> list[Range]:
        saved = self._marks.keep.get(self._sources[number], ())
        return sorted(filterfalse(_empty, {_shown(episode, span) for span in saved}))

    def set_dropped(self, number: int, dropped: Any) -> None:
        if not isinstance(dropped, bool):
            raise UsageError("Send true or false.")
        this = {self._sources[number]}
        self._change(lambda m: replace(m, drop={*m.drop, *this} if dropped else {*m.drop} - this))

    def set_kept(self, number: int, episode: Episode, ranges: Any) -> None:
        """A saved range stays as it is if it is still wanted, or if the edits hide all of it."""
        source = self._sources[number]
        wanted = Marks.from_json({"version": MARKS_VERSION, "keep": {"0": ranges}}).keep.get(0, ())
        if any(stop > episode.length for _, stop in wanted):
            raise UsageError(f"Episode {number} has only {episode.length} steps.")

        def change(marks: Marks) -> Marks:
            saved = {span: _shown(episode, span) for span in marks.keep.get(source, ())}
            staying = [span for span, shown in saved.items() if shown in wanted or _empty(shown)]
            added = [_in_source(episode, span) for span in wanted if span not in saved.values()]
            return replace(marks, keep={**marks.keep, source: staying + added})

        self._change(change)

    def _saved(self) -> Marks:
        return read_marks(self.path) if self.path.exists() else Marks()

    def _change(self, change: Callable[[Marks], Marks]) -> None:
        """Starts from the file, which another viewer or an editor may have changed."""
        with self._changing:
            marks = change(self._saved())
            # `write_marks` names what is wrong.
            with suppress(OSError):
                self.path.parent.mkdir(parents=True, exist_ok=True)
            write_marks(marks, self.path)
            self._adopt(marks)

    def _adopt(self, marks: Marks) -> None:
        self._marks, drop = marks, set(marks.drop)
        sources = self._sources.items()
        self.dropped = {number for number, source in sources if source in drop}
        self.trimmed = {number for number, source in sources if marks.keep.get(source)}


def _empty(span: Range) -> bool:
    return span[0] >= span[1]


def _in_source(episode: Episode, span: Range) -> Range:
    return _source_step(episode, span[0]), _source_step(episode, span[1] - 1) + 1


def _shown(episode: Episode, span: Range) -> Range:
    steps = range(episode.length)
    start, stop = (bisect_left(steps, edge, key=partial(_source_step, episode)) for edge in span)
    return start, stop


def _source_step(episode: Episode, step: int) -> int:
    return episode.origin.first_step + math.floor(step * episode.origin.stride)
