"""Show datasets and episodes in a notebook."""

from __future__ import annotations

from collections.abc import Iterable


def html_summary(title: str, rows: Iterable[Iterable[object]], lines: Iterable[object]) -> str:
    """Return a title, a table and some lines, with all of their text escaped."""
    cells = (_within("td" if index else "th", row) for index, row in enumerate(rows))
    table = "".join(f"<tr>{row}</tr>" for row in cells)
    return f"{_within('b', [title])}<table>{table}</table>{_within('div', lines)}"


def _within(tag: str, values: Iterable[object]) -> str:
    import html  # Its table of entities would slow every start.

    return "".join(f"<{tag}>{html.escape(str(value))}</{tag}>" for value in values)
