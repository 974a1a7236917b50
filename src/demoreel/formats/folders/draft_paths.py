"""Guess from the names in a folder, where the episodes are and which files each has."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, takewhile
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from demoreel.contract.trees import Rows
from demoreel.formats.folders.conventions import OUTCOMES
from demoreel.formats.folders.episodes import Location
from demoreel.formats.folders.patterns import DATE, Folder
from demoreel.formats.folders.signals import VIDEO_SUFFIXES
from demoreel.formats.folders.tables import READERS, Document, read_document
from demoreel.model.errors import DamagedDataError
from demoreel.model.stored import IMAGE_SUFFIXES
from demoreel.storage.source_file import SourceFile


def word_set(text: str) -> set[str]:
    return set(text.split())


SPLITS = ("train", "training", "val", "valid", "validation", "test", "testing", "eval")
METADATA_WORDS = word_set(
    "meta metadata info config cfg calib calibration intrinsics extrinsics lang language "
    "instruction instructions task tasks label labels params summary stats readme manifest notes"
)
_SIGNAL_WORDS = word_set(
    "action actions act state states obs observation observations joint joints qpos qvel pose "
    "poses gripper left right leader follower arm arms hand ee eef tcp force torque imu reward "
    "rewards done dones cmd command commands time times timestamp timestamps proprio steps lowdim "
    "image images rgb depth cam camera cameras video videos frames wrist head"
).union(METADATA_WORDS)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_EPISODE_NAME = re.compile(r"(ep|demo|traj|trial|run|take|rollout|seq|rec)[a-z]*[_-]?\d", re.I)
_DEVICE_NAME = re.compile(r"(cam|camera|arm|robot|hand|sensor|view|finger|imu)[_-]?\d(?!\d)", re.I)
_TOKEN = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_FEW = 8
_MOST_EPISODES_MATCHED = 500


class Series(NamedTuple):
    """A series is one file, or one signal's numbered files with `{step}` in place of the number."""

    path: str
    first: str
    files: int = 1

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix.lower()

    @property
    def is_table(self) -> bool:
        return self.suffix in READERS


def words_in(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def find_series(folder: Folder) -> list[Series]:
    """Return the tables, videos and runs of images below a folder."""
    found: list[Series] = []
    tables: list[tuple[str, list[str]]] = []
    for start, listing in folder.walk():
        alike = defaultdict(list)
        for name in listing.names:
            if name not in listing.folders:
                stem, dot, suffix = name.rpartition(".")
                alike[_NUMBER.sub("#", stem), dot + suffix].append(name)
        for (_, suffix), names in alike.items():
            if suffix.lower() in IMAGE_SUFFIXES and names[1:]:
                found += _numbered(start, names)
            elif suffix.lower() in VIDEO_SUFFIXES:
                found += [Series(start + name, start + name) for name in names]
            elif suffix.lower() in READERS:
                tables.append((start, names))
    image_counts = {series.files for series in found if series.files > 1}
    verdicts: dict[str, bool] = {}
    for start, names in tables:
        kind = _NUMBER.sub("#", start + names[0])
        if names[2:] and kind not in verdicts:
            has_images = bool(start) and not image_counts.isdisjoint((len(names), len(names) + 1))
            verdicts[kind] = _holds_steps(
                folder, [start + n for n in (*names[:2], names[-1])], has_images
            )
        per_step = verdicts.get(kind) and names[1:]
        found += (
            _numbered(start, names) if per_step else [Series(start + n, start + n) for n in names]
        )
    return found


def _numbered(start: str, names: list[str]) -> list[Series]:
    """Take one number in the names for the step. Each value of the others is another series."""
    if dated := _dated(start, names):
        return dated
    suffix = PurePosixPath(names[0]).suffix
    texts = _NUMBER.split(names[0].removesuffix(suffix))
    numbers = [_NUMBER.findall(name.removesuffix(suffix)) for name in names]
    distinct = [len(set(column)) for column in zip(*numbers, strict=False)]
    if not distinct:
        return []
    step = max(range(len(distinct)), key=lambda at: (min(distinct[at], _FEW), at))
    fixed = {at: "*" for at, count in enumerate(distinct) if count == len(names)} | {step: "{step}"}
    members = defaultdict(list)
    for name, row in zip(names, numbers, strict=True):
        members[tuple(fixed.get(at, number) for at, number in enumerate(row))].append(name)
    return [
        Series(
            start + "".join(map(str.__add__, texts, [*row, suffix])), start + found[0], len(found)
        )
        for row, found in members.items()
    ]


def _dated(start: str, names: list[str]) -> list[Series]:
    """Return the series of files that are named by their time of day, if these are."""
    members = defaultdict(list)
    for name in names:
        if not (date := DATE.search(name)):
            return []
        members[name.replace(date[0], "{time}", 1)].append(date)
    for dates in members.values():
        # Digits that rise all through the episode are a count, and no fraction of a second.
        ends = [date[8] for date in dates]
        if not dates[1:] or (all(ends) and ends == sorted(set(ends))):
            return []
    return [
        Series(start + path, start + dates[0].string, len(dates)) for path, dates in members.items()
    ]


def document_of(folder: Folder, name: str) -> Document | None:
    """Return a file's content, or None if it cannot be read."""
    with suppress(DamagedDataError):
        if file := SourceFile.find(folder.path / name):
            return read_document(file)
    return None


def leaves_of(folder: Folder, name: str) -> dict[str, Any]:
    document = document_of(folder, name)
    return document.leaves if document else {}


def _holds_steps(folder: Folder, names: Sequence[str], has_images: bool) -> bool:
    """Say whether each of these files is one step, rather than one episode."""
    shapes: list[list[tuple[int, ...]]] = [
        [getattr(leaf, "shape", (len(leaf),)) for leaf in leaves.values() if isinstance(leaf, Rows)]
        for name in names
        if (leaves := leaves_of(folder, name))
    ]
    if not shapes or any(other != shapes[0] for other in shapes):
        return False
    lengths = Counter(shape[0] for shape in shapes[0])
    if max(lengths, default=1) == 1:
        return has_images or not _is_metadata(_NUMBER.sub("", names[0]))
    if any(len(shape) == 4 for shape in shapes[0]) or names[0].endswith((".csv", ".jsonl")):
        return False
    if has_images or any(len(shape) == 3 and shape[2] == 3 < shape[1] for shape in shapes[0]):
        return True
    sharing, length = max((count, length) for length, count in lengths.items())
    is_table = any(len(shape) > 1 and shape[0] == length > 4 for shape in shapes[0])
    return not is_table and not (length > 16 and (sharing > 1 or length > 64))


def guess_episodes(folder: Folder, found: Sequence[Series]) -> str:
    """Return the pattern that matches once for each episode."""
    data = [series for series in found if series.is_table and not _is_metadata(series.path)]
    paths = [
        series.path.split("/") for series in data or [s for s in found if not s.is_table] or found
    ]
    variants, places = defaultdict(set), Counter[tuple[int, str]]()
    for levels in paths:
        for depth, level in enumerate(levels):
            variants[depth, _NUMBER.sub("#", level)].add(level)
        places[len(levels), levels[-1]] += 1
    siblings = Counter((*levels[:-1], _NUMBER.sub("#", levels[-1])) for levels in paths)
    has_several = {key[-1] for key, count in siblings.items() if count > 1}

    def episode_depth(levels: list[str]) -> int:
        last = len(levels) - 1
        for depth in reversed(range(len(levels))):
            level = levels[depth]
            kind = _NUMBER.sub("#", level)
            # A file that is alone in a numbered folder is part of that folder's episode.
            is_alone = last and kind not in has_several and _NUMBER.search(levels[last - 1])
            is_steps = "{" in level and not _EPISODE_NAME.match(level.replace("{step}", ""))
            if depth == last and (is_steps or is_alone):
                continue
            is_counted = (
                len(variants[depth, kind]) > 1 or _EPISODE_NAME.match(level) or level.isdigit()
            )
            if is_counted and (_EPISODE_NAME.search(level) or not _DEVICE_NAME.search(level)):
                return depth
        own_name = "{" not in levels[-1] and not _is_signal(levels[-1])
        if own_name and places[len(levels), levels[-1]] == 1:
            return last
        return next((d for d in reversed(range(last)) if not _is_signal(levels[d])), -1)

    groups: dict[tuple[Any, ...], dict[tuple[str, ...], str]] = defaultdict(dict)
    for levels in paths:
        depth = episode_depth(levels)
        is_file = depth == len(levels) - 1
        fixed = tuple(level if _is_signal(level) else "" for level in levels[:depth])
        kind = (*_SIGNAL_WORDS.intersection(words_in(levels[-1])), PurePosixPath(levels[-1]).suffix)
        key = depth, fixed, tuple(sorted(kind)) if is_file else ()
        groups[key][tuple(levels[: depth + 1])] = "/".join(levels[depth + 1 :])
    (depth, _, kind), members = max(groups.items(), key=lambda pair: len(pair[1]))
    if depth < 0:
        return "./"
    columns = [sorted({levels[at] for levels in members}) for at in range(depth + 1)]
    pattern = "/".join([*_upper_levels(columns[:-1]), _episode_level(columns[-1], bool(kind))])
    if kind:
        return pattern
    # Folders that hold something else would match too, unless a file tells them apart.
    strangers = len(list(folder.find(f"{pattern}/", {}))) - len(members)
    is_bare = pattern.rpartition("/")[2] == "{episode}"
    tail = Counter(members.values()).most_common(1)[0][0]
    return f"{pattern}/{tail if strangers > len(members) or (strangers and is_bare) else ''}"


def _is_metadata(path: str) -> bool:
    name = PurePosixPath(path)
    words = words_in(name.stem)
    return name.suffix in (".yaml", ".yml") or (
        not any(map(str.isdigit, name.stem)) and bool(set(words) & METADATA_WORDS)
    )


def _is_signal(level: str) -> bool:
    words = words_in(PurePosixPath(level).stem)
    return bool(words) and 2 * sum(word in _SIGNAL_WORDS for word in words) > len(words)


def _upper_levels(columns: list[list[str]]) -> Iterator[str]:
    unused = ["split", "outcome", "task", "group", *(f"group{at}" for at in range(2, 20))]
    for names in columns:
        lowered = {name.lower() for name in names}
        if lowered <= set(SPLITS) and "split" in unused:
            name = "split"
        elif lowered <= OUTCOMES.keys() and "outcome" in unused and not min(lowered).isdigit():
            name = "outcome"
        elif not names[1:] and not re.search("[{}*]", names[0]):
            yield names[0]
            continue
        else:
            is_worded = len({_NUMBER.sub("#", name) for name in names}) == len(names) > 1
            name = next(n for n in unused if n.startswith("group") or (n == "task" and is_worded))
        unused.remove(name)
        yield f"{{{name}}}"


def _episode_level(names: list[str], is_file: bool) -> str:
    """Return the pattern of these names, with as much of them fixed as whole words allow."""
    suffix = PurePosixPath(names[0]).suffix if is_file else ""
    stems = [name.removesuffix(suffix) for name in names]
    if not all(map(_NUMBER.search, stems)):
        return f"{{episode}}{suffix}"
    before = common_start([re.split(r"\d", stem)[0] for stem in stems])
    after = common_start([re.split(r"\d", stem)[-1][::-1] for stem in stems])[::-1]
    return f"{before}{{episode}}{after}{suffix}"


def common_start(texts: Sequence[str]) -> str:
    columns = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in columns)


class Source(NamedTuple):
    """A source is a pattern that gives most episodes one series each."""

    pattern: str
    example: Series
    episodes: int


def guess_sources(
    found: Sequence[Series], pattern: str, locations: Sequence[Location]
) -> tuple[list[Source], list[Series]]:
    """Return the patterns of the episodes' files, and the series that belong to no episode."""
    chosen = locations[:: len(locations) // _MOST_EPISODES_MATCHED + 1]
    homes = Counter(at.name.rpartition("/")[0] for at in locations)
    owns_folder = max(homes.values()) == 1 and ("{" in pattern.rpartition("/")[0] or not chosen[1:])
    by_folder = {at.name[: at.name.rfind("/") + 1]: at for at in chosen if owns_folder}
    by_id = defaultdict(list)
    for at in chosen:
        by_id[at.values.get("episode", "").lstrip("0")].append(at)
    covered: dict[str, list[tuple[str, Series]]] = defaultdict(list)
    by_name = {at.name: at for at in locations}
    for series in found:
        own = [(pattern, by_name[series.first])] if series.first in by_name else []
        for candidate, at in own or _candidates(series.path, by_folder, by_id):
            covered[candidate].append((at.name, series))
    sources, claimed = [], set[Series]()
    ranked = sorted(
        covered,
        key=lambda text: (-len(covered[text]), text.count("*"), text.count(":"), text.find("{")),
    )
    for candidate in ranked:
        names, members = zip(*covered[candidate], strict=True)
        is_one_each = len(set(names)) == len(names)
        if is_one_each and 2 * len(names) >= len(chosen) and claimed.isdisjoint(members):
            claimed.update(members)
            episodes = min(len(names) * len(locations) // len(chosen), len(locations))
            sources.append(Source(candidate, members[0], episodes))
    return sorted(sources), [series for series in found if series not in claimed]


def _candidates(
    path: str, by_folder: dict[str, Location], by_id: dict[str, list[Location]]
) -> Iterator[tuple[str, Location]]:
    """Yield each pattern that would give this path in some episode."""
    starts = [0, *(slash.end() for slash in re.finditer("/", path))]
    home = next((path[:end] for end in starts if path[:end] in by_folder), None)
    if home is not None:
        at, tail = by_folder[home], f"./{path[len(home) :]}"
        forms = [tail, _with_id(tail, at.values.get("episode", ""))]
        yield from ((text, at) for text in _loosened(forms))
        return
    end = len(path) - len(PurePosixPath(path).suffix)
    edges = sorted({0, *(token.end() for token in _TOKEN.finditer(path, 0, end))})
    for start, stop in combinations(edges, 2):
        given = path[start:stop]
        for at in by_id.get(given.lstrip("0"), ()):
            others = {key: value for key, value in at.values.items() if key != "episode"}
            spellings = ["{episode}"] * (given == at.values.get("episode"))
            if given.isdigit():
                widths = {len(given), len(given) if given[0] == "0" else 1}
                spellings += [f"{{episode:{width}}}" for width in sorted(widths)]
            for spelling in spellings:
                text = f"/{path[:start]}{spelling}{path[stop:]}"
                for key, value in others.items():
                    text = text.replace(f"/{value}/", f"/{{{key}}}/", 1)
                is_only = len(by_id[given.lstrip("0")]) == 1
                if is_only or all(f"{{{key}}}" in text for key in others):
                    forms = [text[1:], _with_id(text[1:], given) if ":" not in text else text[1:]]
                    yield from ((form, at) for form in _loosened(forms))


def _with_id(text: str, episode: str) -> str:
    stem, dot, suffix = text.rpartition(".")
    whole = rf"(?<![\d{{]){re.escape(episode)}(?![\d}}])"
    return re.sub(whole, "{episode}", stem) + dot + suffix if episode else text


def _loosened(forms: list[str]) -> list[str]:
    """Add the form in which long numbers, such as dates, may be anything."""
    return list(dict.fromkeys([*forms, re.sub(r"\d{3}(?:[\d_:T-]*\d)?", "*", forms[-1])]))
