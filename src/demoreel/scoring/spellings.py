"""Find task texts that differ only in case, spacing, punctuation or one typo."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator

_WORD = re.compile(r"[-+]?[0-9]+(?:[.,][0-9]+)*|[^\W\d_]+|[^\w\s.,;:!?'\"-]")
_SHORTEST_TYPO = 4
_RARER = 4


def usual_spellings(texts: Iterable[str]) -> dict[str, str]:
    """Return the most common spelling for each text that is a variant of another.

    Example:
        `usual_spellings(["pick up", "pick up", "Pick  up.", "pcik up"])` maps the last two to
        `"pick up"`.
    """
    counts = Counter(filter(None, texts))
    words = {text: tuple(_WORD.findall(text.casefold())) for text in counts}
    by_letters: dict[str, list[str]] = {}
    for text, _ in counts.most_common():
        by_letters.setdefault(re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words[text])), []).append(
            text
        )
    totals = {
        variants[0]: sum(map(counts.__getitem__, variants)) for variants in by_letters.values()
    }
    uses = Counter(word for text in totals for word in set(words[text]))
    usual: dict[str, str] = {}
    index: dict[tuple[str, ...], list[str]] = {}
    for text in sorted(totals, key=lambda text: -totals[text]):
        for at, word in enumerate(words[text]):
            # A word that other tasks use too is a word.
            keys = list(_keys(words[text], at)) if word.isalpha() else []
            for other in (o for key in keys for o in index.get(key, ()) if uses[word] == 1):
                if other not in usual and _is_typo(
                    word, words[other][at], totals[other] / totals[text]
                ):
                    usual.setdefault(text, other)
            for key in keys:
                index.setdefault(key, []).append(text)
    fixes = {text: usual.get(same[0], same[0]) for same in by_letters.values() for text in same}
    return {text: fixed for text, fixed in fixes.items() if fixed != text}


def _keys(words: tuple[str, ...], at: int) -> Iterator[tuple[str, ...]]:
    """Yield keys that two texts share if this word differs by one edit, and no other at all."""
    word = words[at]
    rest = str(hash((words[:at], words[at + 1 :])))
    for shorter in {word, *(word[:i] + word[i + 1 :] for i in range(min(len(word), 30)))}:
        yield rest, shorter


def _is_typo(word: str, right: str, rarity: float) -> bool:
    if word in (f"{right}s", right.removesuffix("s")):
        return False
    if len(word) != len(right):
        return len(right) >= _SHORTEST_TYPO and word[0] == right[0]
    differing = [i for i in range(len(word)) if word[i] != right[i]]
    if len(differing) == 2 and differing[1] == differing[0] + 1 and sorted(word) == sorted(right):
        return len(word) > 2
    # Another letter often makes another word, as with cube and tube.
    return (
        len(differing) == 1
        and differing != [0]
        and len(word) >= _SHORTEST_TYPO
        and rarity >= _RARER
    )
