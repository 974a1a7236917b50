"""The episode list: searched, sorted and paged here, so that the browser holds one screenful."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.viewer.findings import Findings
from demoreel.viewer.marking import MarkBook
from demoreel.viewer.summaries import UNKNOWN, Summaries

_SECONDS_PER_PAGE = 0.15
_NUMBERS = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


@dataclass(frozen=True)
class Query:
    search: str = ""
    """Words that the instruction must all hold, or episode numbers such as `0-9,15`."""
    order: str = "first"
    show: str = "all"


class Listing:
    def __init__(
        self, dataset: Dataset, summaries: Summaries, marks: MarkBook, findings: Findings
    ) -> None:
        self._dataset = dataset
        self._summaries = summaries
        self._marks = marks
        self._findings = findings
        self._numbers = np.asarray(dataset.numbers, np.int64)
        self.positions = {number: at for at, number in enumerate(self._numbers.tolist())}
        # `known` is part of the key, so that results follow the scan.
        self._with_words = lru_cache(4)(self._find_words)
        self._by_instruction = lru_cache(1)(self._sort_instructions)

    def page(self, query: Query, offset: int, count: int, near: int | None) -> dict[str, Any]:
        """With `near`, the offset counts from where that episode is, or would be if it matched."""
        summaries = self._summaries
        ranges = [_NUMBERS.fullmatch(item.strip()) for item in query.search.split(",")]
        by_words = bool(query.search.strip()) and not all(ranges)
        known, unread = int(summaries.known.sum()), 0
        if by_words or query.order == "instruction":
            unread = len(self._numbers) - known
        elif query.order in ("shortest", "longest"):
            unread = int(np.sum((summaries.lengths == UNKNOWN) & ~summaries.known))
        if unread:
            summaries.start_scan()
        chosen = self._shown(query.show)
        if by_words:
            chosen &= self._with_words(query.search.casefold(), known)
        elif all(ranges):
            chosen &= self._within(filter(None, ranges))
        order = self._order(query.order, known)
        if near is not None and near in self.positions:
            rank = int(np.flatnonzero(order == self.positions[near])[0])
            offset += int(chosen[order[:rank]].sum()) - int(offset > 0 and not chosen[order[rank]])
        matches = order[chosen[order]]
        positions = matches[offset : offset + count].tolist() if offset >= 0 else []
        summaries.read_for(positions, _SECONDS_PER_PAGE)
        return {
            "total": len(matches),
            "offset": offset,
            "rows": [self._row(position) for position in positions],
            "unread": unread,
        }

    def _row(self, position: int) -> dict[str, Any]:
        number, length = int(self._numbers[position]), int(self._summaries.lengths[position])
        findings = self._findings.get(number, [])
        return {
            "number": number,
            "known": bool(self._summaries.known[position]),
            "length": None if length == UNKNOWN else length,
            "instruction": self._summaries.instructions[position],
            "error": self._summaries.errors.get(position),
            "dropped": number in self._marks.dropped,
            "trimmed": number in self._marks.trimmed,
            "findings": len(findings),
            "severity": findings[0]["severity"] if findings else None,
        }

    def _shown(self, show: str) -> Array:
        chosen = np.zeros(len(self._numbers), bool)
        kind, _, split = show.partition(":")
        if kind == "split" and split in self._dataset.splits:
            chosen[np.asarray(self._dataset.splits[split], np.int64)] = True
            return chosen
        members: dict[str, Iterable[int | None]] = {
            "all": (),
            "kept": self._marks.dropped,
            "dropped": self._marks.dropped,
            "trimmed": self._marks.trimmed,
            "findings": self._findings,
        }
        if show not in members:
            raise UsageError(f"The list cannot show {show!r}.")
        chosen[[self.positions[number] for number in members[show] if number in self.positions]] = 1
        return ~chosen if show in ("all", "kept") else chosen

    def _within(self, ranges: Iterable[re.Match[str]]) -> Array:
        inside = np.zeros(len(self._numbers), bool)
        for match in ranges:
            first, last = int(match[1]), int(match[2] or match[1])
            inside |= (self._numbers >= first) & (self._numbers <= last)
        return inside

    def _find_words(self, search: str, known: int) -> Array:
        texts = list(self._summaries.instructions)
        folded = {text: text.casefold() for text in set(texts)}
        for word in set(search.split()):
            folded = {text: lower for text, lower in folded.items() if word in lower}
        return np.fromiter(map(folded.__contains__, texts), bool, len(texts))

    def _order(self, order: str, known: int) -> Array:
        if order in ("first", "last"):
            return np.arange(len(self._numbers))[:: 1 if order == "first" else -1]
        if order == "instruction":
            return self._by_instruction(known)
        if order not in ("shortest", "longest"):
            raise UsageError(f"The list cannot be sorted by {order!r}.")
        lengths = self._summaries.lengths.copy()
        return np.lexsort((lengths if order == "shortest" else -lengths, lengths == UNKNOWN))

    def _sort_instructions(self, known: int) -> Array:
        texts = list(self._summaries.instructions)
        distinct = sorted(set(texts), key=lambda text: (not text, text.casefold(), text))
        ranks = {text: rank for rank, text in enumerate(distinct)}
        return np.argsort(np.fromiter(map(ranks.__getitem__, texts), np.int64), kind="stable")
