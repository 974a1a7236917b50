"""Read the small files that users write, such as specs, maps, marks and tables."""

from __future__ import annotations

import codecs
import csv
import io
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from demoreel.model.errors import UsageError
from demoreel.model.wording import byte_size

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

UserPath = str | os.PathLike[str]

MOST_BYTES = 64_000_000
MOST_TOML_BYTES = 1_000_000

SEPARATORS = "\t;|,"
"""These may separate a table's cells. Where two fit its first row, the earlier one counts."""

_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def refuse_url(path: UserPath) -> None:
    """Refuse a URL in place of a file. Only the file's name is shown, without any credentials."""
    if found := re.fullmatch(r"\w\w+://[^/]*/?(?:[^?#]*/)?([^?#]*).*", str(path), re.DOTALL):
        raise UsageError(
            f"{found[1] or 'A file'} is given as a URL, and only datasets can be remote. Copy it "
            "to a local file, and name that."
        )


def read_text(path: UserPath, most_bytes: int = MOST_BYTES) -> str:
    """Read a file as UTF-8, or as UTF-16 if its byte order mark says so."""
    refuse_url(path)
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(most_bytes + 1)
        if len(data) > most_bytes:
            raise UsageError(
                f"{path} is over the limit of {byte_size(most_bytes)}. Check the path."
            )
        return data.decode("utf-16" if data.startswith(_UTF16_MARKS) else "utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def toml_value(value: Any) -> str:
    """Return text, a number or a list of them as TOML, which unlike JSON must escape DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def read_toml(path: UserPath) -> dict[str, Any]:
    text = read_text(path, MOST_TOML_BYTES)
    try:
        return dict(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML ({error}). Correct it.") from error


def parse_json(text: str, path: UserPath) -> Any:
    """Parse JSON, and refuse a key that is given twice, since one of its values would be lost."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content: dict[str, Any] = {}
        for key, value in pairs:
            if key in content and content[key] != value:
                raise UsageError(f"{path} gives {key!r} twice. Remove one.")
            content[key] = value
        return content

    try:
        return json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON ({error}). Correct it.") from error


def parse_table(text: str, first_row: str, path: UserPath) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each row that is not blank.

    The separator is taken from `first_row` alone, since titles and free text hold commas too.
    """
    sniffer, line = csv.Sniffer(), 1
    sniffer.preferred = list(SEPARATORS)
    try:
        separator = sniffer.sniff(first_row, SEPARATORS).delimiter
    except csv.Error as error:
        raise UsageError(f"{path} has only one column. Separate its cells with commas.") from error
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(
            f"{path}, line {line}: a quote is not closed at the end of its cell ({error}). Put "
            "quotes around the whole cell, and double those inside it."
        ) from error


def heading_name(cell: object) -> str:
    """Return a column's heading in one spelling: `episode_index` for `Episode Index`."""
    return re.sub(r"[\W_]+", "_", str(cell).lower()).strip("_")


def check_version(content: dict[str, Any], known: int, path: UserPath) -> None:
    if content.get("version", known) not in (known, str(known)):
        raise UsageError(
            f"{path} has version {content['version']!r}, and this demoreel reads version {known}. "
            "Upgrade demoreel."
        )


def create_text(path: Path, text: str) -> None:
    """Write a new file for the user to edit. One that exists is never replaced."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise UsageError(f"{path} exists, and may hold your edits. Name a new file.") from error
    except OSError as error:
        raise UsageError(f"{path} cannot be written ({error.strerror}). Check the path.") from error


Rule = tuple[Callable[[Any], object], str]
"""A rule is a test of a setting's value, and what to give if the value fails it."""


def one_of(*allowed: str) -> Rule:
    return (lambda value: value in allowed), f"one of {', '.join(map(repr, allowed))}"


def whole_number(least: int, most: int) -> Rule:
    wanted = f"a whole number from {least} to {most:,}"
    return (lambda value: type(value) is int and least <= value <= most), wanted


def _between(least: float, most: float, wanted: str) -> Rule:
    return (lambda value: type(value) in (int, float) and least <= value <= most), wanted


TEXT: Rule = (lambda value: isinstance(value, str) and value), "text in quotes"
FLAG: Rule = (lambda value: isinstance(value, bool)), "true or false"
TABLE: Rule = (lambda value: isinstance(value, dict)), "a table"
RATE = _between(0.001, 10_000, "a number of Hz, from 0.001 to 10,000")
ALIGNMENT_RULES = {
    "align": one_of("latest", "nearest", "linear"),
    "max_age": _between(0, math.inf, "a number of seconds, or inf"),
}


def check_settings(
    path: UserPath, where: str, given: dict[str, Any], rules: Mapping[str, Rule]
) -> dict[str, Any]:
    """Return a TOML table's settings, having checked that each has a rule and passes it."""
    for key, value in given.items():
        if key not in rules:
            raise UsageError(f"{path}: {where} has no setting {key!r}. Use: {', '.join(rules)}.")
        if not rules[key][0](value):
            raise UsageError(f"{path}: {key} in {where} cannot be {value!r}. Give {rules[key][1]}.")
    return given
