"""Change a replay buffer in place. A chunk stays if a stored one has exactly its rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby

import numpy as np

from demoreel.contract.completion import WrittenPart
from demoreel.contract.options import WriteOptions
from demoreel.contract.updating import Change, FilePlan, PartialNumbering
from demoreel.contract.writer import Added, Advance, FinishTask
from demoreel.formats.zarr.layout import ArrayPlan
from demoreel.formats.zarr.numbering import Chunks
from demoreel.formats.zarr.part import ZarrPart
from demoreel.formats.zarr.writer import ZarrWriter
from demoreel.model.episode import Episode
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.storage.source_file import read_json_object

_ENCODING = ("zarr_format", "chunks", "dtype", "compressor", "filters", "order")


class ZarrUpdater:
    def __init__(self, change: Change, options: WriteOptions) -> None:
        stored = change.stored
        if stored.path != change.root or any(field.video for field in stored.schema.values()):
            raise UsageError(
                f"{change.root} is a recording with videos or a store inside, and demoreel writes "
                "a plain replay buffer, so it cannot change in place. Write an edited copy."
            )
        self._change = change
        self.writer = ZarrWriter(change.dataset, options)
        lengths = stored.source.lengths(stored.numbers, 1 << 62) or []
        self._stored_rows = [0, *accumulate(lengths)]
        # Rows have no known number from the first new episode on.
        self._rows = [0]
        for episode in change.episodes:
            if episode.previous is None:
                break
            length = lengths[episode.previous] if episode.length is None else episode.length
            self._rows.append(self._rows[-1] + length)
        self._chunks = {
            plan.key: self._find_chunks(plan, output.parts[0].name)
            for output, plan in self.writer.layout.steps
            if len(output.parts) == 1 and self._is_stored_alike(plan)
        }
        """This maps an array's name to its unchanged chunks, as new number to stored number."""

    def plan_files(self) -> FilePlan:
        plans = [plan for _, plan in self.writer.layout.steps if plan.key in self._chunks]
        kept = {
            plan.chunk_key(new): plan.chunk_key(old)
            for plan in plans
            for new, old in self._chunks[plan.key].items()
        }
        used = {episode.previous for episode in self._change.episodes}
        deleted: set[str] = set()
        for number in set(self._change.stored.numbers) - used:
            first, stop = self._stored_rows[number : number + 2]
            for plan in plans:
                inside = range(-(-first // plan.chunk_rows), stop // plan.chunk_rows)
                deleted.update(map(plan.chunk_key, inside))
        return FilePlan(kept, frozenset(deleted))

    def add(self, part: ZarrPart, position: int, episode: Episode, advance: Advance) -> Added:
        kept = [
            plan.key for _, plan in self.writer.layout.steps if self._is_covered(plan, position)
        ]
        return part.add(episode, advance, kept)

    def number(self, parts: Sequence[WrittenPart]) -> PartialNumbering:
        for skipped in (episode for part in parts for episode in part.skipped):
            position = self._change.dataset.numbers.index(skipped.episode)
            if skipped.damaged and position < len(self._rows) - 1:
                raise DemoreelError(
                    f"{skipped.place(self._change.root)}: {skipped.problem}. Nothing was changed. "
                    f"Delete the episode first, with --delete {skipped.episode}."
                )
        whole = self.writer.number(parts)
        tasks = [piece for task in whole.tasks for piece in self._unkept(task)]
        return PartialNumbering(whole, tasks, self.plan_files())

    def _is_stored_alike(self, plan: ArrayPlan) -> bool:
        path = self._change.root / plan.key / ".zarray"
        stored, described = read_json_object(path) if path.is_file() else {}, plan.describe(0)
        same = all(stored.get(key) == described[key] for key in _ENCODING)
        return same and stored.get("dimension_separator", ".") == "."

    def _find_chunks(self, plan: ArrayPlan, name: str) -> dict[int, int]:
        """Find the full chunks that stay. The last is written again, and dropped if unchanged."""
        size = plan.chunk_rows
        sources = np.full(self._rows[-1], -1)
        for episode, first, stop in zip(
            self._change.episodes, self._rows, self._rows[1:], strict=False
        ):
            if episode.previous is not None and episode.same_fields.get(name) == name:
                sources[first:stop] = np.arange(stop - first) + self._stored_rows[episode.previous]
        chunks = sources[: len(sources) // size * size].reshape(-1, size)
        is_whole = (chunks == chunks[:, :1] // size * size + np.arange(size)).all(axis=1)
        found = np.flatnonzero(is_whole & (chunks[:, 0] >= 0)).tolist()
        # A file has one new name, and an absent one stands for the array's fill value.
        news = {int(chunks[new, 0]) // size: new for new in found}
        return {
            n: old for old, n in news.items() if (self._change.root / plan.chunk_key(old)).is_file()
        }

    def _is_covered(self, plan: ArrayPlan, position: int) -> bool:
        if position >= len(self._rows) - 1:
            return False
        first, stop = self._rows[position : position + 2]
        chunks = range(first // plan.chunk_rows, -(-stop // plan.chunk_rows))
        return all(chunk in self._chunks.get(plan.key, ()) for chunk in chunks)

    def _unkept(self, task: FinishTask) -> Iterator[FinishTask]:
        """Yield the runs of the task's chunks that have to be written."""
        assert isinstance(task, Chunks)
        size, kept = task.plan.chunk_rows, self._chunks.get(task.plan.key, {})
        for is_kept, run in groupby(task.rows[::size], lambda row: row // size in kept):
            starts = list(run)
            if not is_kept:
                yield replace(task, rows=range(starts[0], min(starts[-1] + size, task.rows.stop)))
