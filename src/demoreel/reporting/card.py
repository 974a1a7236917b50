"""Write a dataset card for the Hub. It states what the files show, and so names no licence."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from demoreel.formats.registry import FORMATS, format_named
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import shape_text
from demoreel.reporting.info import MOST_SCANNED_BYTES
from demoreel.reporting.terminal import printable, splits_text

_START = "<!-- demoreel: each push rewrites the text from here -->"
_END = "<!-- demoreel: to here -->"
_HEADER = "---\ntask_categories:\n- robotics\n{}---\n"


def dataset_card(dataset: Dataset, repo_id: str, earlier: str | None) -> str:
    """Return the card. Whatever people have written in the `earlier` one stays."""
    format = format_named(dataset.format)
    header = _HEADER.format(format.card_metadata if format else "")
    section = f"{_START}\n\n{_description(dataset, repo_id)}\n\n{_END}"
    if earlier is None:
        return f"{header}\n# {_code(repo_id.rpartition('/')[2])}\n\n{section}\n"
    for ours in {_HEADER.format(other.card_metadata) for other in FORMATS}:
        if earlier.startswith(ours):
            earlier = header + earlier.removeprefix(ours)
    before, _, rest = earlier.partition(_START)
    _, ended, after = rest.partition(_END)
    return before + section + after if ended else earlier


def _description(dataset: Dataset, repo_id: str) -> str:
    origin = dataset.provenance
    splits = {name: len(members) for name, members in dataset.splits.items()}
    format = format_named(dataset.format)
    tag = format and format.hub_tags.get(dataset.format)
    facts = {
        "Format": f"{format.title} {tag}" if format and tag else dataset.format,
        "Episodes": f"{len(dataset):,}",
        "Steps": _steps(dataset),
        "Rate": dataset.fps and f"{dataset.fps:g} Hz",
        "Robot": dataset.robot and _code(dataset.robot),
        "Splits": splits and _code(splits_text(splits)),
        "Converted from": origin and f"{_code(origin.name)} ({_code(origin.format)})",
    }
    fields = [
        (_code(field.name), field.dtype_name, _code(shape_text(field.shape)), field.role.value)
        for field in dataset.schema.values()
    ]
    inside = f"/{dataset.path.name}" if dataset.path.is_file() else ""
    address = f"hf://datasets/{repo_id}{inside}"
    return "\n\n".join(
        [
            _table(("", ""), [(label, str(text)) for label, text in facts.items() if text]),
            "## Fields",
            _table(("Name", "Type", "Shape", "Role"), fields),
            "## Reading it",
            f"    import demoreel\n    data = demoreel.open({_outside_markers(repr(address))})",
        ]
    )


def _steps(dataset: Dataset) -> str | None:
    try:
        lengths = dataset.source.lengths(dataset.numbers, MOST_SCANNED_BYTES)
    except DamagedDataError:
        return None
    return None if lengths is None else f"{sum(lengths):,}"


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _code(text: str) -> str:
    """Return a code span, from which no name can break out into the table or the page."""
    shown = _outside_markers(printable(text)).replace("|", "\\|")
    longest = max(map(len, re.findall("`+", shown)), default=0)
    fence, gap = "`" * (longest + 1), " " * bool(longest)
    return f"{fence}{gap}{shown}{gap}{fence}"


def _outside_markers(text: str) -> str:
    return text.replace("<!--", "\\x3c!--")
