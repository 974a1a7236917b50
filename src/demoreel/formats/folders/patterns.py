"""Find the files that match a pattern such as `videos/{split}/{episode}/{camera}.mp4`.

Only names that a folder lists are ever joined to it, so no value leads out of the dataset.
"""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from demoreel.contract.auxiliary_files import OUR_SUFFIXES
from demoreel.storage.containment import require_inside, stays_inside
from demoreel.storage.lru_cache import LRUCache
from demoreel.storage.source_file import is_remote

ANY_DEPTH = "**"
MAX_DEPTH = 16
MAX_WILDCARDS = 4
"""This limits one level, since matching takes the name's length to this power in time."""
PER_STEP = ("step", "time")
_TOKEN = re.compile(r"(\{[^{}]*\}|\*)")
_NUMBER = r"[0-9]{1,24}(?:\.[0-9]{1,12})?"
DATE = re.compile(
    r"(?<![0-9])(20[0-9]{2})[_-]?(0[1-9]|1[0-2])[_-]?([0-3][0-9])"
    r"[T_ -]?([0-2][0-9])[:_-]?([0-5][0-9])[:_-]?([0-5][0-9])"
    r"(?:\.([0-9]{1,9})|[_-]?([0-9]{9}|[0-9]{6}|[0-9]{3}))?(?![0-9])"
)
"""This matches a date and a time of day, such as 2024-05-01T10:00:08.25 or 20240501_100008_250."""
_NUMBERS = {"step": _NUMBER, "time": re.sub(r"\((?!\?)", "(?:", DATE.pattern) + f"|{_NUMBER}"}
_PADDED = re.compile(r":([0-9]{1,2})$")
_LAST_CHARACTER = "\U0010ffff"

Values = Mapping[str, str]


class Found(NamedTuple):
    """This is a file or a folder that matches a pattern."""

    name: str
    """The name is its path from the dataset's folder."""
    values: Values
    """The placeholders that were left open stand for these."""


def placeholders(pattern: str) -> list[str]:
    return [_PADDED.sub("", token[1:-1]) for token in _TOKEN.findall(pattern) if token != "*"]


def _value(name: str, values: Values) -> str | None:
    """Return what a placeholder stands for. `episode:3` is that number with three digits."""
    if name in values or not (width := _PADDED.search(name)):
        return values.get(name)
    value = values.get(name[: width.start()])
    return value and value.lstrip("0").zfill(int(width[1]))


def fill(template: str, values: Values) -> str:
    """Return the text with each placeholder that has a value replaced by it."""

    def filled(token: re.Match[str]) -> str:
        value = _value(token[0][1:-1], values)
        return token[0] if value is None else value

    return _TOKEN.sub(filled, template)


def problem_with(pattern: str) -> str | None:
    """Say why the text is no usable pattern, if it is none."""
    levels = pattern.rstrip("/").split("/")
    if "\\" in pattern:
        return "Separate folders with /"
    if pattern.startswith(("/", "~")) or re.match("[A-Za-z]:/", pattern) or "" in levels:
        return "Give a path from the dataset's folder"
    if len(levels) > MAX_DEPTH or levels.count(ANY_DEPTH) > 1:
        return f"Give at most {MAX_DEPTH} levels, and ** only once"
    if re.search("[{}]", _TOKEN.sub("", pattern)) or "{}" in pattern:
        return "Write each placeholder as {name}"
    if any(len(_TOKEN.findall(level)) > MAX_WILDCARDS for level in levels):
        return f"Give at most {MAX_WILDCARDS} placeholders in one name"
    return None


class _Level(NamedTuple):
    regex: re.Pattern[str]
    names: tuple[str, ...]
    prefix: str
    suffix: str


def _level(text: str, values: Values) -> _Level:
    pieces = _TOKEN.split(text)
    literals, names, regex = [pieces[0]], [], re.escape(pieces[0])
    for token, after in zip(pieces[1::2], pieces[2::2], strict=True):
        name = token[1:-1]
        if (value := _value(name, values)) is not None:
            literals[-1] += value + after
            regex += re.escape(value)
        else:
            literals.append(after)
            names.append(name)
            regex += f"({_NUMBERS[name]})" if name in PER_STEP else "(.+?)" if name else "(.*?)"
        regex += re.escape(after)
    return _Level(_compiled(regex), tuple(names), literals[0], literals[-1])


@lru_cache(maxsize=1024)
def _compiled(regex: str) -> re.Pattern[str]:
    return re.compile(regex, re.DOTALL)


class Listing:
    """A listing holds a folder's visible names. A search costs what it finds, however many others
    there are.
    """

    def __init__(self, path: Path) -> None:
        entries = list(path.iterdir()) if is_remote(path) else os.scandir(path)
        self.names: list[str] = []
        self.folders: set[str] = set()
        self.links: set[str] = set()
        for entry in entries:
            name = entry.name
            if name.startswith(".") or name == "__MACOSX" or name.endswith(OUR_SUFFIXES):
                continue
            self.names.append(name)
            if entry.is_dir():
                self.folders.add(name)
            if entry.is_symlink():
                self.links.add(name)
        self.names.sort()

    @cached_property
    def _reversed(self) -> list[str]:
        return sorted(name[::-1] for name in self.names)

    def between(self, prefix: str, suffix: str) -> list[str]:
        """Return the names with this prefix or those with this suffix, whichever are fewer."""
        start, stop = _span(self.names, prefix)
        if suffix and len(self.names) > 1024 and stop - start > len(self.names) // 2:
            first, last = _span(self._reversed, suffix[::-1])
            if last - first < stop - start:
                return sorted(name[::-1] for name in self._reversed[first:last])
        return self.names[start:stop]


def _span(names: list[str], prefix: str) -> tuple[int, int]:
    return bisect_left(names, prefix), bisect_left(names, prefix + _LAST_CHARACTER)


_LISTINGS: LRUCache[Listing] = LRUCache(200_000, lambda listing: len(listing.names) + 8)
_LARGE_LISTINGS: LRUCache[Listing] = LRUCache(8)
_LARGE = 20_000


def forget_listings() -> None:
    _LISTINGS.clear()
    _LARGE_LISTINGS.clear()


@dataclass(frozen=True)
class Folder:
    """This searches the dataset's folder."""

    path: Path
    follow_links: bool = False

    def listing(self, name: str = "") -> Listing:
        path = self.path / name
        key = path, 0 if is_remote(path) else path.stat().st_mtime_ns
        if listing := _LISTINGS.get(key) or _LARGE_LISTINGS.get(key):
            return listing
        listing = Listing(path)
        (_LARGE_LISTINGS if len(listing.names) > _LARGE else _LISTINGS).put(key, listing)
        return listing

    def find(self, pattern: str, values: Values) -> Iterator[Found]:
        """Yield the files that match, or the folders if the pattern ends with a slash."""
        levels = pattern.rstrip("/").split("/")
        return self._find("", levels, pattern.endswith("/"), values, {})

    def walk(self, start: str = "") -> Iterator[tuple[str, Listing]]:
        """Yield each folder's path, with its final slash, and its listing."""
        listing = self.listing(start)
        yield start, listing
        for name in sorted(listing.folders) if start.count("/") < MAX_DEPTH else ():
            if name not in listing.links or self._may_enter(start + name):
                yield from self.walk(f"{start}{name}/")

    def _may_enter(self, link: str) -> bool:
        path = self.path / link
        is_loop = any(above.resolve().is_relative_to(path.resolve()) for above in path.parents)
        return not is_loop and (self.follow_links or stays_inside(self.path, path))

    def _find(
        self, start: str, levels: list[str], wants_folder: bool, given: Values, found: Values
    ) -> Iterator[Found]:
        if not levels:
            yield Found(start, found)
            return
        text, *rest = levels
        if text == ANY_DEPTH:
            starts = [start + given[text]] if text in given else (at for at, _ in self.walk(start))
            for at in starts:
                yield from self._find(
                    at, rest, wants_folder, given, {**found, text: at[len(start) :]}
                )
            return
        listing, level = self.listing(start), _level(text, {**given, **found})
        is_folder = bool(rest) or wants_folder
        for name in listing.between(level.prefix, level.suffix):
            if (name in listing.folders) != is_folder or not (match := level.regex.fullmatch(name)):
                continue
            if name in listing.links:
                require_inside(self.path, self.path / (start + name), self.follow_links)
            more = {**found, **dict(zip(level.names, match.groups(), strict=True))}
            more.pop("", None)
            if is_folder:
                yield from self._find(f"{start}{name}/", rest, wants_folder, given, more)
            else:
                yield Found(start + name, more)


def names_in(pattern: str, start: str) -> re.Pattern[str] | None:
    """Return what the pattern's files are called in a folder, or None if it has none there."""
    levels, parts = pattern.split("/"), start.split("/")
    if ANY_DEPTH in levels:
        at = levels.index(ANY_DEPTH)
        levels[at : at + 1] = ["*"] * (len(parts) - len(levels) + 1)
    pairs = zip(levels[:-1], parts[:-1], strict=True)
    fits = len(levels) == len(parts) and all(_open(text).fullmatch(part) for text, part in pairs)
    return _open(levels[-1]) if fits else None


@lru_cache(maxsize=1024)
def _open(text: str) -> re.Pattern[str]:
    return _level(text, {}).regex
