"""Find the data and the cameras of a dataset whose metadata does not lead to them.

Home-made writers leave columns out and name folders as they like. A file is taken only where one
reading is possible, and each such reading is noted.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from demoreel.contract.auxiliary_files import OUR_SUFFIXES
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.reading.catalog import DATA_COLUMNS, Catalog, VideoSpan, video_columns
from demoreel.formats.lerobot.reading.info import NONSTANDARD
from demoreel.formats.lerobot.reading.table import rows_by_episode
from demoreel.media.mp4 import VideoError
from demoreel.media.video_index import VideoIndex, index_video
from demoreel.model.errors import DamagedDataError, DemoreelError
from demoreel.model.notes import Note
from demoreel.model.stored import IMAGE_SUFFIXES
from demoreel.model.wording import natural_order, some_of
from demoreel.storage.parquet_rows import footer_of
from demoreel.storage.source_file import SourceFile

_DEEPEST = 6
_VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm")
_NOT_DATA = re.compile(r"meta|scores|sidecar|tmp\w+|\..*")
_COUNTER = re.compile(
    r"(?<![a-z])(?:chunk|file|episode|ep|part|traj)[-_]?(\d{1,18})"
    r"|(?<![^/])(\d{1,18})(?![^/_-])|[-_](\d{3,18})$",
    re.IGNORECASE,
)
_EPISODE_WORD = re.compile(r"(?<![a-z])(episode|ep|traj)[-_]?\d", re.IGNORECASE)
_MEDIA_FOLDER = re.compile(r"(video|image|frame|camera)s?([-_].*)?", re.IGNORECASE)
_GENERIC_WORDS = {"observation", "observations", "obs", "image", "images", "video", "videos"}


class _Group(NamedTuple):
    """A group has files whose names differ only in their counters, such as one camera's."""

    top: str
    label: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))


class _UnplacedError(Exception):
    """A camera's files cannot be given to episodes."""


def locate_files(catalog: Catalog) -> None:
    """Fill `catalog.found`. For a standard dataset this only looks at a few files."""
    _note_tables(catalog)
    if len(catalog.numbers):
        _locate_data(catalog)
        _count_lengths(catalog)
        _Cameras(catalog).locate()


def _note(catalog: Catalog, text: str) -> None:
    catalog.found.notes.append(Note("warning", text, NONSTANDARD))


def _note_tables(catalog: Catalog) -> None:
    info = catalog.info
    declared = info.content.get("codebase_version")
    if info.version[1:] != str(declared).removeprefix("v"):
        _note(catalog, f"codebase_version is {declared}, and the files are read as {info.version}")
    usual = (f"{paths.EPISODE_FOLDER}/*/*", paths.TASKS)
    usual = usual if info.is_v3 else (paths.V2_EPISODES, paths.V2_TASKS)
    for path, pattern in zip((*catalog.episode_files[:1], catalog.task_file), usual, strict=False):
        if catalog.episode_files and not path.match(pattern):
            text = f"{path.relative_to(info.root)} is read, though {info.version} has {pattern}"
            _note(catalog, text)


def _probed(catalog: Catalog) -> set[int]:
    numbers = catalog.numbers
    return {numbers[0], numbers[len(numbers) // 2], numbers[-1]}


def _walk(folder: Path, suffixes: Sequence[str], prefix: str = "") -> Iterator[str]:
    """Yield the files with these suffixes or, for images, the folders that hold some."""
    for path in sorted(folder.iterdir(), key=lambda path: natural_order(path.name)):
        name, suffix = prefix + path.name, path.suffix.lower()
        if _NOT_DATA.fullmatch(path.name) or name.endswith(OUR_SUFFIXES):
            continue
        if prefix and suffix in IMAGE_SUFFIXES and _counters(path.stem.replace("frame", "file")):
            yield from [prefix[:-1]] if suffix in suffixes else []
            return
        if suffix in suffixes and suffix not in IMAGE_SUFFIXES:
            yield name
        is_known = suffix in (".parquet", *_VIDEO_SUFFIXES) or name.count("/") >= _DEEPEST
        # A dataset below this one has its own files.
        if not is_known and path.is_dir() and not (path / paths.INFO).is_file():
            yield from _walk(path, suffixes, f"{name}/")


def _stem(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if f"{dot}{suffix}".lower() in (".parquet", *_VIDEO_SUFFIXES) else name


def _counters(name: str) -> list[int]:
    return [int("".join(found)) for found in _COUNTER.findall(_stem(name))]


def _group_of(name: str) -> _Group:
    levels = [level.strip("._- ") for level in _COUNTER.sub("", _stem(name)).split("/")]
    top = levels.pop(0) if "/" in name and _MEDIA_FOLDER.fullmatch(levels[0]) else ""
    return _Group(top, "/".join(filter(None, levels)))


def _grouped(names: Iterator[str]) -> dict[_Group, list[str]]:
    groups: dict[_Group, list[str]] = {}
    for name in filter(_counters, names):
        groups.setdefault(_group_of(name), []).append(name)
    return groups


def _why_not_found(catalog: Catalog, key: str | None) -> str | None:
    """Return what keeps the metadata from naming the data files, or a camera's."""
    info, entry = catalog.info, "video_path" if key else "data_path"
    if unknown := info.unknown_placeholders(for_video=bool(key)):
        return f"{entry} has {', '.join(unknown)}, which {info.version} does not fill in"
    columns = (video_columns(key) if key else DATA_COLUMNS) if info.is_v3 else ()
    lacking = [name.rpartition("/")[2] for name in columns if not catalog.has_columns([name])]
    whose = "its" if key else "the data's"
    return f"the episode table lacks {whose} {', '.join(lacking)}" if lacking else None


def _locate_data(catalog: Catalog) -> None:
    info, why = catalog.info, _why_not_found(catalog, None)
    there = [f for n in sorted(_probed(catalog)) if (f := SourceFile.find(catalog.data_path(n)))]
    if there and not why and info.is_v3:
        with suppress(DamagedDataError):
            if "episode_index" not in footer_of(there[0]).names:
                _note(catalog, "the data has no episode_index, so rows go by the episodes' lengths")
                _rows_by_length(catalog)
        return
    if len(there) == len(_probed(catalog)) and not why:
        return
    names = _data_files(catalog)
    if (there and not why) or not _rows_by_content(catalog, names):
        _rows_by_name(catalog, names, has_no_locator=bool(why))
    standard = Catalog(info)
    moved = [name for n, name in catalog.found.data.items() if why or name != standard.data_name(n)]
    if moved:
        why = why or "the data is not at data_path"
        _note(catalog, f"{why}; the rows are read from {some_of(list(dict.fromkeys(moved)), 1)}")
    elif why and names:
        raise DemoreelError(
            f"{info.root / paths.INFO}: {why}, and neither the names nor the rows of "
            f"{some_of(names)} say which episodes they hold. Correct data_path."
        )
    else:
        catalog.found.data, catalog.found.rows = {}, {}


def _rows_by_name(catalog: Catalog, names: Sequence[str], has_no_locator: bool) -> None:
    found = catalog.found
    if not catalog.info.is_v3 or all(map(_EPISODE_WORD.search, names)):
        with suppress(_UnplacedError):
            found.data = _by_episode(catalog, names, {})
            found.rows = {n: range(_rows_in(catalog, n)) for n in found.data if catalog.info.is_v3}
    elif len(names) == 1 and has_no_locator:
        found.data = dict.fromkeys(catalog.numbers, names[0])
        _rows_by_length(catalog)


def _rows_in(catalog: Catalog, number: int) -> int:
    file = SourceFile.find(catalog.data_path(number))
    return footer_of(file).rows if file else 0


def _data_files(catalog: Catalog) -> list[str]:
    """Return the Parquet files in data_path's own folder, or else the only family of them."""
    info = catalog.info
    names = [name for name in _walk(info.root, [".parquet"]) if "/" in name or _counters(name)]
    own = [name for name in names if name.partition("/")[0] == info.data_path.partition("/")[0]]
    tops = sorted({name.partition("/")[0] for name in names if "/" in name})
    if not own and tops[1:]:
        raise DemoreelError(
            f"{info.root / paths.INFO}: no file is at data_path, and {some_of(tops)} each hold "
            "tables. Correct data_path."
        )
    return own or names


def _rows_by_content(catalog: Catalog, names: Sequence[str]) -> bool:
    """Place the episodes by the files' episode_index, unless two files claim the same one."""
    data, rows, wanted = {}, {}, set(catalog.numbers)
    for name in names:
        with suppress(DamagedDataError):
            file = SourceFile.find(catalog.path(name))
            for number, own in rows_by_episode(file).items() if file else ():
                if number in data:
                    return False
                if number in wanted:
                    data[number], rows[number] = name, own
    catalog.found.data, catalog.found.rows = data, rows
    return bool(data)


def _rows_by_length(catalog: Catalog) -> None:
    members: dict[str, list[int]] = {}
    for number in catalog.numbers:
        members.setdefault(catalog.data_name(number), []).append(number)
    for name, numbers in members.items():
        lengths = catalog.declared_lengths(numbers) if catalog.has_columns(["length"]) else []
        if (count := _rows_in(catalog, numbers[0])) != sum(lengths):
            raise DemoreelError(
                f"{catalog.path(name)} has no episode_index column, and its {count:,} rows are not "
                "the sum of its episodes' lengths. Add that column."
            )
        for number, length, stop in zip(numbers, lengths, accumulate(lengths), strict=True):
            catalog.found.rows[number] = range(stop - length, stop)


def counted_lengths(catalog: Catalog, otherwise: Sequence[int]) -> dict[int, int]:
    """Return each episode's rows or, where they cannot be read, its length in `otherwise`."""
    lengths = dict(zip(catalog.numbers, otherwise, strict=True))
    for number in lengths:
        with suppress(DamagedDataError):
            lengths[number] = catalog.count_rows(number)
    return lengths


def _count_lengths(catalog: Catalog) -> None:
    if not catalog.has_columns(["length"]):
        catalog.found.lengths = counted_lengths(catalog, [0] * len(catalog.numbers))
        _note(catalog, "the episode table has no lengths, so the rows are counted")


def _by_episode(catalog: Catalog, names: Sequence[str], own: Mapping[int, int]) -> dict[int, str]:
    """Give each episode the file with its number, or with the number in `own`."""
    files: dict[int, str] = {}
    for name in filter(_counters, names):
        if (other := files.setdefault(_counters(name)[-1], name)) != name:
            raise _UnplacedError(f"{other} and {name} have the same number")
    wanted = {number: own.get(number, number) for number in catalog.numbers}
    if files.keys() == {number + 1 for number in wanted.values()}:
        wanted = {number: counter + 1 for number, counter in wanted.items()}
    return {number: files[counter] for number, counter in wanted.items() if counter in files}


def _words(name: str) -> list[str]:
    return [w for w in re.split(r"[\W_]+", name.lower()) if w and w not in _GENERIC_WORDS]


class _Cameras:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._info, self._found = catalog, catalog.info, catalog.found
        self._features: dict[str, Any] = dict(catalog.info.features)
        self._top = catalog.info.video_path.partition("/")[0]

    def locate(self) -> None:
        cameras = self._without_column()
        lost = [key for key in cameras if not self._is_in_place(key)]
        if lost or self._has_undeclared():
            groups = _grouped(_walk(self._info.root, _VIDEO_SUFFIXES))
            for key in cameras:
                if key not in lost:
                    groups.pop(self._usual_group(key), None)
            lost = [key for key in lost if not self._take_videos(key, groups)]
            folders = _grouped(_walk(self._info.root, IMAGE_SUFFIXES)) if lost else {}
            lost = [key for key in lost if not self._take_images(key, folders)]
            self._take_rest(lost, groups, cameras)
        if self._features != self._info.features:
            content = {**self._info.content, "features": self._features}
            self._catalog.info = replace(self._info, content=content)

    def _without_column(self) -> list[str]:
        """Return the cameras whose frames must lie in files of their own."""
        columns = None
        for number in sorted(_probed(self._catalog)):
            with suppress(DamagedDataError):
                file = SourceFile.find(self._catalog.data_path(number))
                columns = columns or (footer_of(file).schema if file else None)
        cameras, kinds = [], {field.name: str(field.type) for field in columns or ()}
        for key, entry in self._features.items():
            kind = kinds.get(key)
            is_video = entry["dtype"] == "video"
            if is_video and "binary" in (kind or "") and not self._is_in_place(key):
                self._features[key] = {**entry, "dtype": "image"}
                _note(self._catalog, f"{key} is declared as video, and is stored as images")
            elif is_video or (entry["dtype"] == "image" and columns and not kind):
                cameras.append(key)
        return cameras

    def _is_in_place(self, key: str) -> bool:
        if self._features[key]["dtype"] != "video" or _why_not_found(self._catalog, key):
            return False
        spans = (self._catalog.video(number, key) for number in _probed(self._catalog))
        return all(span is None or self._catalog.video_file(span.name) for span in spans)

    def _has_undeclared(self) -> bool:
        if self._info.unknown_placeholders(for_video=True):
            return True
        first, root = self._catalog.numbers[0], self._info.root
        known = {root / self._info.file_name(first, 0, 0, key) for key in self._features}
        pattern = self._info.file_name(first, 0, 0, "*")
        return "**" not in pattern and "*" in pattern and not known.issuperset(root.glob(pattern))

    def _usual_group(self, key: str) -> _Group:
        name = self._info.file_name(0, 0, 0, key)
        return _group_of(re.sub(r"\{[^{}]*\}", "000", name))

    def _matching(self, key: str, groups: Mapping[_Group, Any]) -> list[_Group]:
        """Return the groups that fit the camera's name best."""
        others = {self._usual_group(other) for other in self._features if other != key}
        others -= {self._usual_group(key)}
        free = [group for group in groups if group not in others]
        words = _words(key)
        rivals = [other for other in self._features if other != key and _words(other) == words]
        for fitting in (
            [group for group in free if group == self._usual_group(key)],
            [group for group in free if group.label.rpartition("/")[2] == key],
            [group for group in free if _words(group.label) == words and not rivals],
        ):
            if fitting:
                return [group for group in fitting if group.top == self._top] or fitting
        return []

    def _take_videos(self, key: str, groups: dict[_Group, list[str]]) -> bool:
        fitting = self._matching(key, groups)
        if fitting[1:]:
            self._refuse(key, f"{some_of(list(map(str, fitting)))} could each be its videos")
        elif fitting:
            self._place(key, groups[fitting[0]])
        for group in fitting:
            del groups[group]
        return bool(fitting)

    def _take_images(self, key: str, folders: dict[_Group, list[str]]) -> bool:
        fitting = self._matching(key, folders)
        try:
            if fitting[1:]:
                raise _UnplacedError(f"{some_of(list(map(str, fitting)))} could each be its images")
            for group in fitting:
                self._found.image_folders[key] = _by_episode(self._catalog, folders[group], {})
                self._features[key] = {**self._features[key], "dtype": "image"}
                _note(self._catalog, f"{key} is read from the image files in {group}")
        except _UnplacedError as reason:
            self._refuse(key, str(reason))
        return bool(fitting)

    def _take_rest(
        self, lost: list[str], groups: dict[_Group, list[str]], declared: Sequence[str]
    ) -> None:
        """Deal with the videos whose names fit no camera."""
        labels = [_words(key) for key in declared]
        spare = [
            group
            for group in groups
            if (group.top == self._top or (group.top and lost))
            # These are other versions of a declared camera's videos.
            and not any(_words(level) in labels for level in group.label.split("/") if level)
        ]
        if len(lost) == len(spare) == 1:
            self._place(lost[0], groups[spare[0]])
            return
        for key in lost if spare else ():
            self._refuse(
                key, f"no folder has its name, and {some_of(list(map(str, spare)))} could be it"
            )
        for group in () if lost else spare:
            label = group.label.replace("/", ".") or "camera"
            key = label if label.startswith("observation.") else f"observation.images.{label}"
            if key not in self._features and (index := self._index(groups[group][0])):
                shape = [index.stream.height, index.stream.width, 3]
                self._features[key] = {"dtype": "video", "shape": shape}
                self._place(key, groups[group], f"{paths.INFO} does not declare {key}")

    def _refuse(self, key: str, reason: str) -> None:
        self._features[key] = {**self._features[key], "dtype": "video"}
        self._found.unplaced[key] = reason
        _note(self._catalog, f"{key} cannot be read, as {reason}")

    def _place(self, key: str, names: list[str], why: str | None = None) -> None:
        catalog, why = self._catalog, why or _why_not_found(self._catalog, key)
        if self._features[key]["dtype"] != "video":
            self._features[key] = {**self._features[key], "dtype": "video"}
            why = f"{key} is declared as images, and has no column"
        usual = {n: span.name for n in catalog.numbers if (span := catalog.video(n, key))}
        if not why and self._info.is_v3 and not set(usual.values()).isdisjoint(names):
            return
        try:
            spans = self._spans(key, self._files(key, names))
        except _UnplacedError as reason:
            self._refuse(key, f"{why}, and {reason}" if why else str(reason))
            return
        if moved := [span.name for n, span in spans.items() if why or span.name != usual.get(n)]:
            self._found.videos[key] = spans
            why = why or "its videos are not at video_path"
            _note(catalog, f"{key} is read from {some_of(list(dict.fromkeys(moved)), 1)}, as {why}")
        elif not spans and (why or set(usual.values()).isdisjoint(names)):
            self._refuse(key, f"the numbers of {some_of(names)} are no episode's")

    def _files(self, key: str, names: list[str]) -> dict[int, str]:
        catalog, locators = self._catalog, video_columns(key)[:2]
        is_each = any(map(_EPISODE_WORD.search, names))
        if catalog.has_columns(locators[1:]) and not is_each:
            by_counters = {(0, *_counters(name))[-2:]: name for name in names}
            if len(by_counters) < len(names):
                raise _UnplacedError(f"{some_of(names)} repeat their numbers")
            cells = {number: catalog.cells(number, locators) for number in catalog.numbers}
            wanted = {
                n: (0 if math.isnan(chunk) else chunk, file) for n, (chunk, file) in cells.items()
            }
            files: dict[Any, str] = by_counters
            return {number: files[pair] for number, pair in wanted.items() if pair in files}
        data = self._found.data
        is_one_each = len(set(data.values())) == len(data)
        if is_each or (is_one_each and not self._info.is_v3):
            own = {n: _counters(name)[-1] for n, name in data.items() if _counters(name)}
            return _by_episode(catalog, names, own if is_one_each else {})
        return dict.fromkeys(catalog.numbers, names[0]) if len(names) == 1 else self._in_turn(names)

    def _in_turn(self, names: list[str]) -> dict[int, str]:
        """Give episodes to files in order, so that their rows add up to each file's frames."""
        numbers = list(self._catalog.numbers)
        ends = [0, *accumulate(self._catalog.declared_lengths(numbers))]
        counts = {end: count for count, end in enumerate(ends)}
        files: dict[int, str] = {}
        for name, end in zip(names, accumulate(map(self._frames, names)), strict=True):
            if end not in counts:
                raise _UnplacedError(f"the frames up to the end of {name} are no whole episodes")
            files |= dict.fromkeys(numbers[len(files) : counts[end]], name)
        if len(files) < len(numbers):
            raise _UnplacedError(f"the videos have too few frames for the {ends[-1]:,} rows")
        return files

    def _spans(self, key: str, files: Mapping[int, str]) -> dict[int, VideoSpan]:
        catalog, fps = self._catalog, self._info.fps
        members: dict[str, list[int]] = {}
        for number, name in files.items():
            members.setdefault(name, []).append(number)
        spans = {}
        for name, numbers in members.items():
            lengths = catalog.declared_lengths(numbers)
            for number, length, end in zip(numbers, lengths, accumulate(lengths), strict=True):
                start, stop = catalog.cells(number, video_columns(key)[2:])
                if len(numbers) == 1 and (math.isnan(start) or self._frames(name) == length):
                    spans[number] = VideoSpan(name, 0, None)
                    continue
                if math.isnan(start) and math.isnan(stop):
                    if (frames := self._frames(name)) != sum(lengths):
                        raise _UnplacedError(
                            f"{name} has {frames:,} frames for {sum(lengths):,} rows"
                        )
                    stop = end / fps
                start = stop - length / fps if math.isnan(start) else start
                stop = start + length / fps if math.isnan(stop) else stop
                spans[number] = VideoSpan(name, start, stop)
        return spans

    def _index(self, name: str) -> VideoIndex | None:
        with suppress(VideoError):
            return index_video(file) if (file := self._catalog.video_file(name)) else None
        return None

    def _frames(self, name: str) -> int:
        if (index := self._index(name)) is None:
            raise _UnplacedError(f"{name} is not a whole mp4 video")
        return len(index) - index.first_shown
