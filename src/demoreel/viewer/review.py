"""Present the marks in the numbers and steps of the displayed episodes, and export them."""

from __future__ import annotations

import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from demoreel.edit.mapped import source_numbers
from demoreel.edit.marks_file import Marks, Range
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.viewer.changes import Request, Target, changed, reject
from demoreel.viewer.marking import UNMARKED, Change, Entries, EpisodeMarks, MarkBook, entries_of
from demoreel.viewer.steps import in_source, shown

_MOST_SUGGESTIONS = 200


class Export(NamedTuple):
    """With these arguments, `demoreel edit` reads the episodes that the marks refer to."""

    source: Sequence[str] | None
    """These are SRC and its reading options. It is None if no command can open the dataset."""
    copying: Sequence[str] = ()
    """These options choose the displayed episodes, and a copy's format where one is needed."""
    not_in_place: str | None = None
    """This says why the dataset cannot be changed in place, if that is known at the start."""


class Review:
    """This class applies the page's requests to the marks, and reports the review's progress.

    Args:
        previewed: The marks that are already applied to `dataset`. The review starts from them.
    """

    def __init__(
        self, dataset: Dataset, book: MarkBook, export: Export, previewed: Marks | None = None
    ) -> None:
        self.book = book
        self._dataset = dataset
        self._export = export
        self._sources = source_numbers(dataset)
        self._positions: dict[int, list[int]] = defaultdict(list)
        for position, source in enumerate(self._sources):
            self._positions[source].append(position)
        self._previewed = entries_of(previewed or Marks())
        self._pieces = cache(self._find_pieces)
        self._piece_targets: dict[int, Target] = {}
        self._counted: tuple[Entries, dict[str, int]] = ({}, {})
        book.change("", "start", self._starting_marks)

    def target(self, position: int) -> Target:
        source = self._sources[position]
        target = Target(self._dataset, position, source, self._pieces(source))
        # A piece is kept, so that the list need not open it again to see whether it is dropped.
        return self._piece_targets.setdefault(position, target) if target.pieces[1:] else target

    def marks_at(self, position: int) -> EpisodeMarks:
        marks = self.book.entries.get(self._sources[position], UNMARKED)
        if marks.keep and (target := self.target(position)).pieces:
            with suppress(DemoreelError):
                keep = marks.keep if target.kept(marks) else ()
                return replace(marks, drop=target.is_dropped(marks), keep=keep)
        return marks

    def marked(self) -> Iterator[tuple[int, EpisodeMarks]]:
        """Yield the position and the marks of each episode on show that has any."""
        for source in self.book.entries:
            for position in self._positions.get(source, ()):
                yield position, self.marks_at(position)

    def of_episode(self, position: int) -> dict[str, Any]:
        """Return an episode's marks, with its stored labels wherever none is marked."""
        marks, target = self.marks_at(position), self.target(position)
        found: dict[str, Any] = {
            "dropped": marks.drop,
            "reviewed": marks.reviewed,
            "proposed": marks.proposed,
            "lags": marks.lags,
            "task": marks.labels.get("task"),
            "keep": [],
            "subtasks": [],
            "success": None,
            "tags": [],
            "note": None,
        }
        # An episode that cannot be read can still be dropped.
        with suppress(DemoreelError):
            found["keep"] = target.kept(marks)
            stored = target.episode.labels
            found |= {"success": stored.success, "tags": stored.tags, "note": stored.note}
            spans = ((shown(target.episode, (a, b)), text) for a, b, text in target.subtasks(marks))
            found["subtasks"] = [[*span, text] for span, text in spans if span]
        found |= {k: marks.labels[k] for k in ("success", "tags", "note") if k in marks.labels}
        return found | {"tags": found["tags"] or []}

    def apply(self, tab: str, positions: Sequence[int], request: Request) -> Change:
        def make(entries: Entries) -> Entries:
            made: dict[int, EpisodeMarks] = {}
            for target in map(self.target, positions):
                marks = made.get(target.source) or entries.get(target.source, UNMARKED)
                made[target.source] = changed(marks, target, request)
            return made

        return self.book.change(tab, str(request.get("do")), make)

    def propose(self, tab: str, proposals: Marks) -> Change:
        """Add a program's marks to the episodes on show that have none."""
        offered = entries_of(proposals).items()
        return self.book.change(
            tab,
            "propose marks",
            lambda now: {n: marks for n, marks in offered if n in self._positions and n not in now},
        )

    def reject_proposals(self, tab: str) -> Change:
        """Take back every proposal that nobody has reviewed."""
        return self.book.change(
            tab,
            "remove proposals",
            lambda now: {
                n: replace(reject(m), reviewed=m.reviewed) for n, m in now.items() if m.proposed
            },
        )

    def remove_others(self, tab: str) -> Change:
        """Remove the marks of episodes that are not on show."""
        return self.book.change(
            tab, "remove other marks", lambda now: dict.fromkeys(self._others(now), UNMARKED)
        )

    def numbers_in(self, change: Change) -> list[int]:
        positions = (at for source in change.after for at in self._positions.get(source, ()))
        return [int(self._dataset.numbers[position]) for position in positions]

    def counts(self) -> dict[str, int]:
        entries = self.book.entries
        if self._counted[0] is not entries:
            self._counted = (entries, self._count(entries))
        return self._counted[1]

    def _count(self, entries: Entries) -> dict[str, int]:
        marked = [marks for _, marks in self.marked()]
        own = [marks for source, marks in entries.items() if source in self._positions]
        return {
            "reviewed": sum(marks.reviewed for marks in marked),
            "dropped": sum(m.drop and "drop" not in m.proposed for m in marked),
            "trimmed": sum(bool(m.keep) and not (m.drop or "keep" in m.proposed) for m in marked),
            "labelled": sum(bool(marks.labels) for marks in marked),
            "proposed": sum(bool(marks.proposed) for marks in marked),
            "others": len(self._others(entries)),
            "written": len(self._positions)
            + sum(-1 if marks.drop else len(marks.keep[1:]) for marks in own),
        }

    def texts(self, stored: dict[str, Counter[str]]) -> dict[str, list[str]]:
        """Return the tags, subtasks and tasks that are in use, those of the marks first."""
        used: dict[str, Counter[str]] = {name: Counter() for name in stored}
        for marks in self.book.entries.values():
            used["tags"].update(marks.labels.get("tags") or ())
            used["subtasks"].update(span[2] for span in marks.labels.get("subtasks") or ())
            used["task"].update(filter(None, [marks.labels.get("task")]))
        ranked = {name: used[name].most_common() + stored[name].most_common() for name in used}
        return {name: list(dict(pairs))[:_MOST_SUGGESTIONS] for name, pairs in ranked.items()}

    def commands(self, dry_run: bool) -> dict[str, str | None]:
        """Save the marks, and return the commands that apply them.

        With `dry_run`, each command first has a dry run, because whether it works depends on the
        marks and on the files. The in-place command is given only if its dry run succeeds.
        """
        self.book.save()
        source, copying, not_in_place = self._export
        if source is None:
            call = f"demoreel.edit.apply_marks(data, {str(self.book.path)!r})"
            reason = (
                "This dataset was put together in Python, so no command can open it. Apply the "
                f"marks with {call}, before any edit that removes steps or changes the rate."
            )
            return {"copy": None, "copyFails": None, "inPlace": None, "notInPlace": reason}
        name, *reading = source
        marks = ["--marks", str(self.book.path)]
        copy = [*reading, *copying, *marks]
        # With the selection, the in-place command would delete every other episode.
        in_place = ["edit", name, "--in-place", *reading, *marks]
        if not not_in_place and any(entry.proposed for entry in self.book.entries.values()):
            not_in_place = (
                "A change in place cannot be undone, so review or remove the proposals first."
            )
        copy_fails = None
        if dry_run:
            not_in_place = not_in_place or _dry_run(in_place)
            with tempfile.TemporaryDirectory() as folder:
                copy_fails = _dry_run(["edit", name, f"{folder}/OUT", *copy])
        return {
            "copy": shlex.join(["demoreel", "edit", name, "OUT", *copy]),
            "copyFails": copy_fails,
            "inPlace": shlex.join(["demoreel", *in_place])
            if dry_run and not not_in_place
            else None,
            "notInPlace": not_in_place,
        }

    def _others(self, entries: Entries) -> list[int]:
        return [n for n in entries if n not in self._positions and n not in self._previewed]

    def _starting_marks(self, saved: Entries) -> Entries:
        start = {}
        for number, previewed in self._previewed.items():
            own = saved.get(number)
            start[number] = previewed
            if own:
                start[number] = replace(
                    own,
                    drop=own.drop or previewed.drop,
                    keep=own.keep or previewed.keep,
                    labels={**previewed.labels, **own.labels},
                    lags=own.lags or previewed.lags,
                )
        return start

    def _find_pieces(self, source: int) -> tuple[Range, ...]:
        if keep := self._previewed.get(source, UNMARKED).keep:
            return keep
        if len(self._positions[source]) < 2:
            return ()
        try:
            episodes = [self._dataset[position] for position in self._positions[source]]
        except DemoreelError as error:
            raise UsageError(
                f"The pieces of episode {source} cannot be told apart: {error}"
            ) from error
        spans = {in_source(episode, (0, episode.length)) for episode in episodes if episode.length}
        return tuple(sorted(spans)) if len(spans) > 1 else ()


def _dry_run(arguments: Sequence[str]) -> str | None:
    """Return the error with which a command would stop, or None if it would work."""
    # With -m, Python would import modules from the current folder, which may be the dataset's.
    program = f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; import demoreel.__main__"
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments, "--dry-run", "--quiet"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="backslashreplace",
        check=False,
    )
    if not result.returncode:
        return None
    # Notes may come before the error.
    return f"\n{result.stderr}".rpartition("\nerror: ")[2].strip() or "Its dry run was interrupted."
