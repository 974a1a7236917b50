"""Filter, sort and page the episode list, so that the browser holds only one screenful."""

from __future__ import annotations

import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demoreel.edit.where import Where
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.viewer.distributions import picked, plain_values
from demoreel.viewer.evidence import Evidence
from demoreel.viewer.marking import EpisodeMarks
from demoreel.viewer.review import Review
from demoreel.viewer.table import EpisodeTable

_SECONDS_PER_PAGE = 0.15
_NUMBERS = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_LABELS = ("task", "success", "tags", "note", "subtasks")
_MARK_COLUMNS: Mapping[str, Callable[[EpisodeMarks], bool]] = {
    "reviewed": lambda marks: marks.reviewed,
    "dropped": lambda marks: marks.drop,
    "trimmed": lambda marks: bool(marks.keep),
    "proposed": lambda marks: bool(marks.proposed),
}
_SHOWS = {
    "unreviewed": "not reviewed",
    "kept": "not dropped",
    "flagged": "flags",
    "findings": "findings",
    **{name: name for name in _MARK_COLUMNS},
}
_KNOWN_AT_ONCE = {"episode", "findings", "score", "rank", "flags", *_MARK_COLUMNS}
_IN_EVERY_ROW = ("episode", "length", "task", "error", "success", "score", "flags", "findings")


@dataclass(frozen=True)
class Query:
    """A query lists the episodes that pass all of its conditions."""

    search: str = ""
    """The instruction must hold all of these words. Numbers such as `0-9,15` choose episodes."""
    where: str = ""
    show: str = "all"
    picks: str = "{}"
    """This JSON holds the value or range that is selected in each of the overview's charts."""
    sort: str = "episode"
    """This names a column. A minus before it gives descending order."""


class Listing:
    def __init__(
        self, dataset: Dataset, table: EpisodeTable, review: Review, evidence: Evidence
    ) -> None:
        self._dataset = dataset
        self._table = table
        self._review = review
        self._evidence = evidence
        self._numbers = np.asarray(dataset.numbers, np.int64)
        self.positions = {number: at for at, number in enumerate(self._numbers.tolist())}
        self._lock = threading.Lock()
        self._made: dict[str, tuple[Any, tuple[Any, ...]]] = {}

    def columns(self) -> pa.Table:
        """Return every column, with the labels as they are marked."""
        table, evidence = self._table.snapshot, self._evidence
        with self._lock:
            known = self._cached(
                "known", (table, evidence.report), lambda: self._with_evidence(table)
            )
            entries = self._review.book.entries
            return self._cached("marked", (known, entries), lambda: self._with_marks(known))

    def matching(self, query: Query) -> tuple[Array, int]:
        """Return a mask of the episodes that match, and how many cannot be judged yet."""
        unread, table = self._table.unread, self.columns()
        chosen, used = self._searched(table, query.search)
        used.add(query.sort.removeprefix("-"))
        kind, _, split = query.show.partition(":")
        if kind == "split" and split in self._dataset.splits:
            chosen &= np.isin(np.arange(len(chosen)), self._dataset.splits[split])
        elif query.show != "all" and query.show not in _SHOWS:
            raise UsageError(f"The list cannot show {query.show!r}.")
        for text in filter(None, [_SHOWS.get(query.show), query.where.strip()]):
            where = Where(text)
            used.update(where.names)
            # An attribute may turn up in an episode that is yet to be read.
            awaited = unread and not set(where.names) <= set(table.column_names)
            chosen &= False if awaited else where.mask(table)
        for name, pick in _parsed_picks(query.picks).items():
            used.add(name)
            chosen &= picked(table[name], pick) if name in table.column_names else False
        if used <= _KNOWN_AT_ONCE:
            return chosen, 0
        self._table.start_scan()
        return chosen, unread

    def numbers(self, query: Query) -> dict[str, Any]:
        chosen, unread = self.matching(query)
        return {"numbers": self._numbers[chosen].tolist(), "unread": unread}

    def page(
        self, query: Query, offset: int, count: int, near: int | None, every_column: bool = False
    ) -> dict[str, Any]:
        """Return rows. With `near`, the offset counts from where that episode is or would be."""
        chosen, unread = self.matching(query)
        table, name = self.columns(), query.sort.removeprefix("-")
        if name not in table.column_names and not unread:
            raise UsageError(f"The list cannot be sorted by {name!r}, which is no column.")
        order = _sorted(table, query.sort)
        if near is not None and near in self.positions:
            rank = int(np.flatnonzero(order == self.positions[near])[0])
            offset += int(chosen[order[:rank]].sum()) - int(offset > 0 and not chosen[order[rank]])
        matches = order[chosen[order]]
        positions = matches[offset : offset + count].tolist() if offset >= 0 else []
        wanted = None if every_column else {*_IN_EVERY_ROW, *_MARK_COLUMNS, name}
        rows = self._rows(table, positions, wanted)
        return {"total": len(matches), "offset": offset, "rows": rows, "unread": unread}

    def stored_texts(self) -> dict[str, Counter[str]]:
        """Return how often each tag, subtask and task occurs in the dataset itself."""
        table = self._table.snapshot
        names = ("tags", "subtasks", "task")
        return {name: Counter(plain_values(table[name]).drop_null().to_pylist()) for name in names}

    def _rows(
        self, table: pa.Table, positions: list[int], wanted: set[str] | None
    ) -> list[dict[str, Any]]:
        read = self._table.rows(positions, _SECONDS_PER_PAGE)
        names = [name for name in table.column_names if wanted is None or name in wanted]
        rows = table.select(names).take(np.asarray(positions, np.int64)).to_pylist()
        found = []
        for position, row, fresh in zip(positions, rows, read, strict=True):
            if fresh and row["length"] is None:  # It was read after the last snapshot.
                labels = _labels(self._review.marks_at(position))
                row |= {k: labels.get(k, fresh.get(k)) for k in ("length", "error", *_LABELS)}
            values = {name: _finite(value) for name, value in row.items()}
            number = int(self._numbers[position])
            found.append({"number": number, "known": fresh is not None, "values": values})
        return found

    def _cached(self, name: str, inputs: tuple[Any, ...], make: Callable[[], pa.Table]) -> pa.Table:
        made, before = self._made.get(name, (None, ()))
        if made is None or any(old is not new for old, new in zip(before, inputs, strict=True)):
            made = make()
            self._made[name] = (made, inputs)
        return made

    def _with_evidence(self, table: pa.Table) -> pa.Table:
        taken = ("findings", *_MARK_COLUMNS)
        table = table.rename_columns(
            [f"attrs.{n}" if n in taken else n for n in table.column_names]
        )
        if codes := self._evidence.codes():
            table = table.append_column(
                "findings", pa.array(map(codes.get, self._numbers.tolist()), pa.list_(pa.string()))
            )
        return self._evidence.add_columns(table)

    def _with_marks(self, table: pa.Table) -> pa.Table:
        marked = dict(self._review.marked())
        labels = {at: _labels(marks) for at, marks in marked.items() if marks.labels}
        for name in _LABELS:
            if given := {at: own[name] for at, own in labels.items() if name in own}:
                column = table[name].combine_chunks()
                rows = np.arange(len(table))
                rows[list(given)] = len(table) + np.arange(len(given))
                both = pa.concat_arrays([column, pa.array(list(given.values()), column.type)])
                table = table.set_column(table.column_names.index(name), name, both.take(rows))
        for name, holds in _MARK_COLUMNS.items():
            mask = np.zeros(len(table), bool)
            mask[[at for at, marks in marked.items() if holds(marks)]] = True
            table = table.append_column(name, pa.array(mask))
        return table

    def _searched(self, table: pa.Table, search: str) -> tuple[Array, set[str]]:
        """Return the mask of a search, and the columns that it read."""
        ranges = [_NUMBERS.fullmatch(item.strip()) for item in search.split(",")]
        if all(ranges):
            chosen = np.zeros(len(table), bool)
            for match in filter(None, ranges):
                first, last = int(match[1]), int(match[2] or match[1])
                chosen |= (self._numbers >= first) & (self._numbers <= last)
            return chosen, set()
        chosen = np.ones(len(table), bool)
        for word in set(search.split()):
            holds = pc.match_substring(table["task"], word, ignore_case=True)
            chosen &= np.asarray(holds.fill_null(False))
        return chosen, {"task"} if search.strip() else set()


def _sorted(table: pa.Table, sort: str) -> Array:
    """Return the positions in order. Missing values come last, and lists sort by length."""
    name = sort.removeprefix("-")
    if name == "episode" or name not in table.column_names:
        return np.arange(len(table))[:: -1 if sort == "-episode" else 1]
    column = table[name].combine_chunks()
    if pa.types.is_list(column.type):
        column = pc.list_value_length(column)
    elif pa.types.is_string(column.type):
        column = pc.utf8_lower(column)
    return np.asarray(
        pc.array_sort_indices(column, "ascending" if sort == name else "descending"), np.int64
    )


def _labels(marks: EpisodeMarks) -> dict[str, Any]:
    """Return the marked labels as the table's columns hold them."""
    labels = {name: marks.labels[name] for name in _LABELS if name in marks.labels}
    if "subtasks" in labels:
        labels["subtasks"] = [span[2] for span in labels["subtasks"] or ()]
    return {name: value for name, value in labels.items() if value or name != "task"}


def _finite(value: Any) -> Any:
    """Return a cell with any number that JSON cannot hold as text."""
    if isinstance(value, list):
        return list(map(_finite, value))
    inexact = isinstance(value, int) and abs(value) > 2**53
    return str(value) if inexact or (isinstance(value, float) and not np.isfinite(value)) else value


def _parsed_picks(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        raise UsageError("The chart selection in the address cannot be read. Clear it.") from None
