"""Exchanging left and right in text."""

from __future__ import annotations

import re
from collections.abc import Iterable

_SIDES = ("left", "right")
_HANDED = re.compile(
    r"\b(?:(?:left|right)(?:most|wards?|hand|handed)|(?:anti|counter)?clockwise)\b", re.IGNORECASE
)


class WordSwap:
    """Whole words only, in their own case. `_` and `-` end a word, so `left_arm` changes."""

    def __init__(self, more: Iterable[tuple[str, str]] = ()) -> None:
        pairs = [(first.lower(), second.lower()) for first, second in (_SIDES, *more)]
        self._other = dict(pairs) | {second: first for first, second in pairs}
        words = "|".join(map(re.escape, sorted(self._other, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![^\W\d_])(?:{words})(?![^\W\d_])", re.IGNORECASE)

    def __call__(self, text: str) -> str:
        return self._pattern.sub(self._swapped, text)

    def missed(self, text: str) -> set[str]:
        """The words that a mirror makes untrue, and that are not exchanged."""
        return {word.lower() for word in _HANDED.findall(self._pattern.sub(" ", text))}

    def _swapped(self, match: re.Match[str]) -> str:
        word = match[0]
        other = self._other.get(word.lower(), word)
        return (
            other.upper() if word.isupper() else other.capitalize() if word[0].isupper() else other
        )


other_side = WordSwap()
