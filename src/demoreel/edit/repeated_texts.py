"""Episode attributes that repeat the instruction, and must change when it does."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from demoreel.model.column import Array
from demoreel.model.episode import Episode
from demoreel.model.field import TEXT

_LANGUAGE = re.compile("instruction|lang|task|prompt|description|text|goal", re.IGNORECASE)


def change_texts(change: Callable[[str], str], texts: Array) -> Array:
    """`change` is called once for each distinct text."""
    changed = {text: change(text) for text in set(texts.flat)}
    return np.array([changed[text] for text in texts.flat], TEXT).reshape(texts.shape)


def texts_of(episode: Episode, names: Collection[str]) -> set[str]:
    return {text for name in names if name in episode for text in np.ravel(episode[name][:])}


def restated(
    attrs: Mapping[str, Any], old: Callable[[], Collection[str]], change: Callable[[str], str]
) -> dict[str, Any]:
    """Those that hold an `old` instruction change, with any other wordings listed beside it."""
    named = filter(_LANGUAGE.search, attrs)
    texts = {name: found for name in named if (found := _texts(attrs[name])) is not None}
    said = set(old()) - {""} if texts else set()
    changed = dict(attrs)
    for name, found in texts.items():
        # LIBERO keeps its task file's quotes.
        if any(text.strip('"') in said or text in said for text in found.flat):
            new = change_texts(change, found)
            changed[name] = new if isinstance(attrs[name], np.ndarray) else new.tolist()
    return changed


def _texts(value: Any) -> Array | None:
    if isinstance(value, np.ndarray) and value.dtype == TEXT:
        items = list(value.flat)
    else:
        items = value if isinstance(value, list) else [value]
    return np.array(value, TEXT) if items and all(isinstance(i, str) for i in items) else None
