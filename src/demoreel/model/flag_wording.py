"""Reword the flags in a message as Python arguments, for a caller outside the command line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from demoreel.options import OPTIONS, flag_name

_on_command_line = ContextVar("on_command_line", default=False)
_NAMES_BY_FLAG = {flag_name(name): name for name in OPTIONS.keys() - {"debug", "output"}}
# A command in backticks is for the shell, whoever reads it.
_FLAG_IN_TEXT = re.compile(
    r"`[^`]*`|(?<![^\s(])(?P<flag>--[a-z][\w-]*)(?![\w/=-])(?: (?P<word>[^\s;)]*[^\s;).,:]))?"
)
_LOOKS_LIKE_VALUE = re.compile(r"[A-Z][A-Z0-9]*\b.*|-?[0-9].*|.*[=\[/.].*|all|none")
_STANDS_UNQUOTED = re.compile(r"[A-Z]+|-?[0-9.]+")


@contextmanager
def naming_flags() -> Iterator[None]:
    """Make errors name flags, rather than Python arguments, inside this block."""
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def is_command_line() -> bool:
    return _on_command_line.get()


def in_callers_words(text: str) -> str:
    """Turn the flags in a message into Python arguments, unless the command line is running.

    For example, `Give --fps N, or add --skip-bad.` becomes `Give fps=N, or add skip_bad=True.`
    """
    return text if is_command_line() else _FLAG_IN_TEXT.sub(_as_python, text)


def _as_python(match: re.Match[str]) -> str:
    name, word = _NAMES_BY_FLAG.get(match["flag"]), match["word"]
    if name is None:
        return match[0]
    option = OPTIONS[name]
    spelling = option.python or f"{name}={{}}"
    names_value = word and (word in option.choices or _LOOKS_LIKE_VALUE.fullmatch(word))
    if option.metavar is None or not names_value:
        rest = f" {in_callers_words(word)}" if word else ""
        return spelling.format("" if option.metavar else True) + rest
    if "{}" not in spelling:
        return f"{spelling}(..., {_quoted(word)})"
    return spelling.format(_quoted(word))


def _quoted(word: str) -> str:
    return word if _STANDS_UNQUOTED.fullmatch(word) else f'"{word}"'
