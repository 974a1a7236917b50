"""Draft a map from a folder's files, with a comment on each guess."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from demoreel.contract.rates import as_rate
from demoreel.contract.reader import ReadOptions
from demoreel.contract.trees import LazyArray, Rows, flatten
from demoreel.formats.folders import draft_roles as roles
from demoreel.formats.folders.conventions import OUTCOMES, value_of
from demoreel.formats.folders.detect import find_preset, preset_path
from demoreel.formats.folders.draft_paths import (
    METADATA_WORDS,
    Series,
    Source,
    document_of,
    find_series,
    guess_episodes,
    guess_sources,
    leaves_of,
    word_set,
    words_in,
)
from demoreel.formats.folders.draft_toml import KINDS, as_comment, as_toml, without_comments
from demoreel.formats.folders.episodes import Location, find_episodes
from demoreel.formats.folders.folder_map import MAP_VERSION, FolderMap, parse_map
from demoreel.formats.folders.increments import IncrementsError
from demoreel.formats.folders.pairing import Plan, nanoseconds
from demoreel.formats.folders.patterns import Folder, forget_listings
from demoreel.formats.folders.reader import open_with, read_samples
from demoreel.formats.folders.schema import guess_unit, infer_plan
from demoreel.formats.folders.signals import VIDEO_TIME, Contents, Video, columns_of
from demoreel.formats.folders.tables import READERS
from demoreel.model.errors import DemoreelError, Place
from demoreel.model.field import TEXT, Role
from demoreel.model.schema import can_join
from demoreel.model.wording import counted, some_of

_GENERIC = word_set(
    "videos video images image img imgs im frames frame cameras data episode episodes ep"
)
_EPISODE_COLUMNS = ("episode", "episode_id", "episode_index", "episode_idx", "traj_id", "demo_id")
_STARTS = re.compile(r"is_first|(episode|ep|traj)_starts?")
_ENDS = re.compile(
    r"terminals?|time_?outs?|is_last|is_terminal|(termin|trunc)at(ed|ions?)|dones?|episode_ends?"
)
_EPISODE_LISTS = ("episodes", "trajectories", "demos", "demonstrations", "data")
_ROW_LISTS = ("data", "steps", "frames", "trajectory", "records", "samples", "timesteps")
_TIME_IN_NAME = re.compile(r"(?<!\d)1\d{9}(\d{3}){0,3}(?!\d)|\d\.\d+\.[a-zA-Z]")
_NUMBERED = re.compile(r"\d")
_MOST_SHARED_FILES = 10


@dataclass
class _Draft:
    """This holds a map as TOML would give it, with its comments."""

    path: Path
    only: str | None
    folder: Folder
    top: dict[str, Any] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def set(self, key: str, value: Any, comment: str) -> None:
        self.top |= {f"#{key}": comment, key: value}

    def add(self, kind: str, comment: str, **settings: Any) -> None:
        given = {key: value for key, value in settings.items() if value}
        self.top.setdefault(kind, []).append({"#": comment, **given})

    def parsed(self) -> FolderMap:
        return parse_map(without_comments(self.top), "the draft")

    def samples(self) -> list[Contents]:
        return read_samples(*find_episodes(self.folder, self.parsed(), self.only))


def draft_map(path: Path, fps: float | None, follow_links: bool) -> str:
    """Return the text of a map for a folder, or for one file."""
    if preset := find_preset(path):
        text = preset_path(preset).read_text(encoding="utf-8")
        if "\npreset = " not in text:
            text = text.replace("\nepisodes = ", f'\npreset = "{preset}"\nepisodes = ', 1)
        if fps:
            text = re.sub(r"(?m)^fps = .*\n", "", text)
            text = text.replace("\npreset", f"\nfps = {fps:g}\npreset", 1)
        return text
    forget_listings()
    only = None if path.is_dir() else path.name
    draft = _Draft(path, only, Folder(path.parent if only else path, follow_links))
    draft.top["version"] = MAP_VERSION
    _add_files(draft, [Series(only, only)] if only else find_series(draft.folder))
    try:
        for step in (_add_row_lists, _add_times, _add_fields, _add_labels):
            step(draft, draft.samples())
        _add_rate(draft, fps)
    except DemoreelError as error:
        draft.remarks.append(f"This draft is incomplete, and does not open yet. {error}")
    return "".join(as_comment(remark) for remark in draft.remarks) + as_toml(draft.top)


def _add_files(draft: _Draft, found: list[Series]) -> None:
    if not found:
        raise DemoreelError(
            f"{draft.path} holds no table, video or numbered images to draft a map from. Tables "
            f"end in {', '.join(READERS)}. Name the folder that has the episodes."
        )
    pattern = draft.only or guess_episodes(draft.folder, found)
    bare = parse_map({"episodes": pattern, "tables": [{}]}, "the draft")
    _, locations = find_episodes(draft.folder, bare)
    first = f", the first of which is {locations[0].name}" if locations[0].name else ""
    draft.set("episodes", pattern, f"This matches {counted(len(locations), 'episode')}{first}.")
    sources, rest = guess_sources(found, pattern, locations)
    tables = [source for source in sources if source.example.is_table]
    described = [
        s for s in tables if s.pattern != pattern and _is_description(draft.folder, s, tables)
    ]
    cameras = [source for source in sources if source not in tables]
    if len(tables) - len(described) == 1 and not pattern.endswith("/") and "{step}" not in pattern:
        _add_parts(draft, locations[0].name)
        cameras = _cameras_of_parts(draft, found, locations) or cameras
    groups = described, [source for source in tables if source not in described], cameras
    _add_shared(draft, [series for series in rest if series.is_table], locations)
    for kind, group in zip(KINDS, groups, strict=True):
        for source, name in zip(group, _names(group, pattern, kind), strict=True):
            count = source.example.files
            comment = f"As in {source.example.first}" + f", one of {count:,}" * (count > 1) + "."
            if (lacking := len(locations) - source.episodes) > 0:
                comment += f" It is missing in {counted(lacking, 'episode')}."
            is_optional = kind == "metadata" and bool(lacking)
            draft.add(kind, comment, path=source.pattern, name=name, optional=is_optional)


def _add_parts(draft: _Draft, name: str) -> None:
    """Cut a file into episodes if it holds several."""
    document = document_of(draft.folder, name)
    if document is None:
        return
    tree = document.tree
    keys = [key for key in _EPISODE_LISTS if isinstance(tree, dict) and key in tree]
    for key in (*keys, ""):
        listed = document.episodes(key)
        items = list(listed.values()) if all(map(_NUMBERED.search, listed)) else []
        are_episodes = items[1:] and all(_is_episode(item(), len(items)) for item in items[:3])
        if are_episodes and _are_alike(items):
            draft.set("episode_list", key or True, "The file lists several episodes.")
            return
    leaves = leaves_of(draft.folder, name)
    column = roles.first_named(_EPISODE_COLUMNS, leaves)
    if column and len(set(np.ravel(leaves[column]).tolist())) > 1:
        draft.set("episode_column", column, "Each run of one value here is an episode.")
    elif starts := _marks(leaves, _STARTS):
        draft.set("episode_starts", starts, "These mark the first row of each episode.")
    elif ends := _marks(leaves, _ENDS):
        draft.set("episode_ends", ends, "These mark the end of each episode.")


def _cameras_of_parts(draft: _Draft, found: list[Series], files: list[Location]) -> list[Source]:
    """Return the cameras that have a video or a folder for each episode of one shared table."""
    given = parse_map({**without_comments(draft.top), "tables": [{}]}, "the draft")
    with suppress(DemoreelError):
        parts = find_episodes(draft.folder, given)[1] if len(files) == 1 else []
        items = [at.values["item"] for at in parts if "item" in at.values]
        if items[1:]:
            locations = [Location(item, {"episode": item}) for item in items]
            sources, _ = guess_sources([s for s in found if not s.is_table], "", locations)
            return [s._replace(pattern=s.pattern.replace("{episode", "{item")) for s in sources]
    return []


def _marks(leaves: dict[str, Any], names: re.Pattern[str]) -> list[str]:
    """Return the columns of these names, if they mark more than one episode."""
    found = {
        name: np.ravel(leaf)
        for name, leaf in leaves.items()
        if names.fullmatch(name.rpartition("/")[2].lower())
        and isinstance(leaf, np.ndarray | LazyArray)
        and leaf.dtype.kind in "biuf"
    }
    # One run of flags marks success, wherever it is. An array of totals rises several times.
    rises = sum(int((np.diff(v.astype(float), prepend=0) > 0).sum()) for v in found.values())
    places = {int(v.astype(bool).argmax()) for v in found.values() if v.any()}
    return list(found) if rises > len(found) or len(places) > 1 else []


def _are_alike(items: Sequence[Callable[[], Any]]) -> bool:
    """Tell episodes from the parts of one, such as `obs` and `action`, by their keys."""
    return flatten(items[0]()).keys() == flatten(items[1]()).keys()


def _is_episode(item: Any, items: int) -> bool:
    """Say whether an item of a list has steps of its own, rather than being one."""
    steps = next((item[key] for key in _ROW_LISTS if isinstance(item, dict) and key in item), item)
    if isinstance(steps, list) and len(steps) > 1 and all(isinstance(s, dict) for s in steps):
        return True
    named = {k: v for k, v in flatten(item).items() if isinstance(v, np.ndarray | LazyArray)}
    arrays = list(named.values())
    lengths = [len(rows) for rows in arrays if len(rows) > 1]
    # Other arrays, such as the first state, may lie beside those that have a row for each action.
    actions = [named[name] for name in roles.guess_vectors(list(named))[1]]
    for count in (len(rows) for rows in actions if len(rows.shape) == 2 and len(rows) > 4):
        if sum(len(rows.shape) > 1 and len(rows) - count in (0, 1) for rows in arrays) > 1:
            return True
    if not lengths or max(lengths) - min(lengths) > 1:
        return False
    if len(arrays) > 1:
        return lengths[0] > 4 and any(len(rows.shape) in (2, 4) for rows in arrays)
    return len(arrays[0].shape) == 2 and lengths[0] > 8 * max(items, arrays[0].shape[1])


def _is_description(folder: Folder, source: Source, tables: Sequence[Source]) -> bool:
    """Say whether a file describes the episode as a whole."""
    if source.example.files > 1 or not (tables[1:] or source.example.suffix == ".txt"):
        return False
    leaves = leaves_of(folder, source.example.first).values()
    numbers = (
        leaf for leaf in leaves if isinstance(leaf, Rows) and getattr(leaf, "dtype", None) != TEXT
    )
    if source.example.suffix == ".txt" or leaves:
        is_named = set(words_in(PurePosixPath(source.pattern).stem)) & METADATA_WORDS
        return bool(is_named) or not any(len(leaf) > 1 for leaf in numbers)
    return False


def _names(sources: Sequence[Source], episodes: str, kind: str) -> list[str]:
    """Return a distinct name for each source, from the fixed parts of its path."""

    shared = set(episodes.split("/")[:-1])
    if kind == "tables":
        shared.intersection_update(*(source.pattern.split("/") for source in sources))

    def name(source: Source, is_short: bool) -> str:
        stem = source.pattern.removesuffix(PurePosixPath(source.pattern).suffix)
        levels = [level for level in stem.split("/") if level not in shared]
        pieces = [
            piece.strip("._- ") for level in levels for piece in re.split(r"\{[^}]+\}|\*", level)
        ]
        kept = [piece for piece in pieces if piece and not (is_short and piece.lower() in _GENERIC)]
        text = ("_" if kind == "cameras" else "/").join(dict.fromkeys(kept))
        return f"camera_{text}".rstrip("_") if kind == "cameras" and not words_in(text) else text

    if kind != "cameras" and not sources[1:]:
        return [""] * len(sources)
    for is_short in (True, False):
        if len(set(names := [name(source, is_short) for source in sources])) == len(sources):
            return names
    return [
        f"{text}_{source.example.suffix[1:]}" for text, source in zip(names, sources, strict=True)
    ]


def _add_shared(draft: _Draft, rest: Sequence[Series], locations: Sequence[Location]) -> None:
    """Add the files that have a row for each episode, or that state the rate or the task."""
    at = locations[0]
    level = draft.top["episodes"].rstrip("/").rpartition("/")[2]
    forms = {"{episode}", level, level.removesuffix(PurePosixPath(level).suffix)}
    ids = {form.replace("{episode}", at.values.get("episode", "")): form for form in forms}
    ids |= {text.lstrip("0") or "0": form for text, form in ids.items() if text.isdigit()}
    for series in [series for series in rest if series.path.count("/") < 2][:_MOST_SHARED_FILES]:
        leaves, key = leaves_of(draft.folder, series.first), None
        for name, leaf in leaves.items():
            *above, last = levels = name.split("/")
            is_id = set(words_in(last)) & {"id", "episode", "name", "file", "filename", "folder"}
            listed = map(str, leaf.tolist()) if is_id and isinstance(leaf, np.ndarray) else ()
            if found := next((text for text in listed if text in ids), None):
                key = key or "/".join([*above, f"{last}={ids[found]}"])
            elif found := next((text for text in levels if text in ids), None):
                key = key or "/".join([*levels[: levels.index(found)], ids[found]])
        single = [name for name, leaf in leaves.items() if not isinstance(leaf, Rows)]
        if not key and roles.first_named((*roles.RATES, *roles.INSTRUCTIONS), single):
            draft.add("metadata", "This holds for every episode.", path=series.path)
        elif key:
            comment = "This has a part for each episode."
            draft.add("metadata", comment, path=series.path, key=key, optional=True)


def _add_row_lists(draft: _Draft, samples: list[Contents]) -> None:
    for entry in draft.top.get("tables", ()):
        start = f"{entry['name']}/" if "name" in entry else ""
        names = [name.removeprefix(start) for name in samples[0].signals if name.startswith(start)]
        firsts = Counter(name.partition("/")[0] for name in names if "/" in name)
        if key := next((key for key in _ROW_LISTS if firsts[key] > 1), None):
            entry |= {"#key": "The steps are listed under this key.", "key": key}


def _add_times(draft: _Draft, samples: list[Contents]) -> None:
    """Pair by time if the counts differ or the clocks do, and otherwise by position."""
    signals = samples[0].signals
    tables, cameras = draft.top.get("tables", []), draft.top.get("cameras", [])
    times = [name for name, signal in signals.items() if roles.is_time(name, signal)]
    times = [name for name in times if name not in samples[0].clocks]
    timed = []
    for entry in tables:
        start = f"{entry['name']}/" if "name" in entry else ""
        own = [name for name in times if f"{name}/".startswith(start)]
        is_bare = own[:1] == [entry.get("name")]
        if is_bare and any(camera["name"] in own[0] for camera in cameras):
            continue
        if own and "{time}" not in entry["path"] and len({signals[name].file for name in own}) == 1:
            timed.append((entry, {"time": min(own, key=len).removeprefix(start)}))
    for entry in [*tables, *cameras]:
        example = PurePosixPath(entry["#"].partition(", one of")[0]).name
        name, count = entry.get("name", ""), len(signals.get(entry.get("name", ""), ()))
        own = [time for time in times if name in time and len(signals[time]) == count]
        if "{time}" in entry["path"]:
            timed.append((entry, {}))
        elif "{step}" in entry["path"] and _TIME_IN_NAME.search(example):
            timed.append((entry, {"path": entry["path"].replace("{step}", "{time}")}))
        elif entry in cameras and own:
            timed.append((entry, {"time": own[0]}))
    before = [dict(entry) for entry, _ in timed]
    for entry, settings in timed:
        entry |= settings
    samples = draft.samples()
    if timed[1:] and all(map(_share_a_clock, samples)):
        for (entry, _), plain in zip(timed[1:], before[1:], strict=True):
            entry.clear()
            entry |= plain
        samples = draft.samples()
    for entry in cameras if timed else ():
        name = entry["name"]
        if "time" in entry or not all(_lasts_as_long(name, sample) for sample in samples):
            continue
        if not all(_pairs_by_count(name, sample) for sample in samples):
            comment = "It has its own rate, lasts as long as the tables, and may start with them."
            entry |= {"#time": comment, "time": VIDEO_TIME}


def _times_of(contents: Contents) -> list[Any]:
    units = {name: guess_unit(name, times) for name, times in contents.clocks.items()}
    return list(nanoseconds(contents, units, Place()).values())


def _share_a_clock(contents: Contents) -> bool:
    first, *others = _times_of(contents)
    period = np.median(np.diff(first)) if len(first) > 1 else 0
    return all(len(t) == len(first) and np.abs(t - first).max() <= period / 2 for t in others)


def _lasts_as_long(camera: str, contents: Contents) -> bool:
    """Say whether a video spans the same time as the tables, at another rate."""
    signal, clocks = contents.signals.get(camera), _times_of(contents)
    if signal is None or not isinstance(signal.values, Video) or len(signal) < 2:
        return False
    seconds = float(np.ptp(signal.values.seconds))
    slack = 2 * seconds / len(signal) + 0.03 * seconds
    is_other_rate = abs(len(clocks[0]) / len(signal) - 1) > 0.1
    return is_other_rate and abs(float(np.ptp(clocks[0])) / 1e9 - seconds) <= slack


def _pairs_by_count(camera: str, contents: Contents) -> bool:
    frames, clocks = len(contents.signals[camera]), _times_of(contents)
    if any(abs(len(times) - frames) <= 1 for times in clocks):
        return True
    stride = round(len(clocks[0]) / frames)
    return not clocks[1:] and abs(len(clocks[0]) - stride * frames) < stride


def _plan(draft: _Draft, samples: list[Contents]) -> Plan:
    try:
        return infer_plan(samples, draft.parsed())[0]
    except IncrementsError as error:
        comment = "This seems to hold increments, so every row is a step, and frames are repeated."
        draft.set("clock", error.action, comment)
        return infer_plan(samples, draft.parsed())[0]


def _add_fields(draft: _Draft, samples: list[Contents]) -> None:
    order = {name: at for at, name in enumerate(samples[0].signals)}
    for name, columns in roles.column_groups(samples[0].signals).items():
        order[name] = order[columns[0]]
        settings = {"#": "These columns seem to be one vector.", "columns": columns}
        draft.top.setdefault("fields", {})[name] = settings
    samples = draft.samples()
    plan = _plan(draft, samples)
    numbers = [
        name
        for name, found in plan.schema.items()
        if can_join(found) and found.role not in (Role.CAMERA, Role.DEPTH) and len(found.shape) < 2
    ]
    numbers.sort(key=lambda name: order.get(name, len(order)))
    for role, parts in zip(("state", "action"), roles.guess_vectors(numbers), strict=True):
        guess = f"The {role} is guessed from the names. Several fields here would be joined."
        choices = f"No name suggests the {role}. Choose from: {some_of(numbers, 12)}."
        draft.set(role, _as_one_field(draft, parts, samples[0]), guess if parts else choices)
    samples = draft.samples()
    plan = _plan(draft, samples)
    cameras = [camera.name for camera in plan.schema.with_role(Role.CAMERA)]
    main = [*draft.top["state"], *draft.top["action"], *cameras]
    odd = [
        name
        for name, found in plan.schema.items()
        if main
        and not plan.is_aligned
        and name not in (*main, *plan.strides)
        and found.role is Role.OTHER
        and all(_is_unlike(name, main, sample) for sample in samples)
    ]
    if odd:
        draft.set("attributes", odd, "These have no row for each step, so each is kept whole.")


def _as_one_field(draft: _Draft, parts: list[str], contents: Contents) -> list[str]:
    """Join a table's columns such as `state.elbow` and `state.wrist` into the field `state`."""
    signals, prefix = contents.signals, roles.shared_prefix(parts)
    name = prefix[:-1]
    found = [signals[part] for part in parts if part in signals]
    files = [signal.file for signal in found if getattr(signal.values, "ndim", 0) == 1]
    if not name or name in signals or len(files) < len(parts) or len(set(files)) > 1:
        return parts
    is_all = columns_of([f"{prefix}*"], list(signals)) == parts
    draft.top.setdefault("fields", {})[name] = {
        "#": "These columns seem to be one vector.",
        "columns": f"{prefix}*" if is_all else parts,
        "names": [part.removeprefix(prefix) for part in parts],
    }
    return [name]


def _is_unlike(name: str, main: list[str], contents: Contents) -> bool:
    signal = contents.signals.get(name)
    if signal is None or signal.is_camera or not isinstance(signal.values, np.ndarray | LazyArray):
        return signal is None
    lengths = [len(contents.signals[other]) for other in main if other in contents.signals]
    return not any(0 <= len(signal) - length <= 1 for length in lengths)


def _add_labels(draft: _Draft, samples: list[Contents]) -> None:
    values = {
        name: value_of(sample, name)[:1]
        for sample in samples
        for name in (*sample.attrs, *sample.signals)
        if isinstance(getattr(sample.signals.get(name), "values", np.empty(0)), np.ndarray)
    }
    texts = [name for name, first in values.items() if first and isinstance(first[0], str)]
    written = [name for name in texts if not name.startswith("path/")]
    if name := roles.first_named(roles.INSTRUCTIONS, written) or roles.first_named(["task"], texts):
        draft.set("instruction", name, f"For example: {values[name][0][:200]!r}.")
    else:
        draft.top["#instruction"] = "No instruction was found. Name its key, or give --task."
    flags = [name for name, first in values.items() if first and str(first[0]).lower() in OUTCOMES]
    if name := roles.first_named(roles.SUCCESSES, flags):
        draft.set("success", name, "This says whether the episode succeeded.")
    rates = [name for name in samples[0].attrs if values[name] and as_rate(values[name][0])]
    if name := roles.first_named(roles.RATES, rates):
        draft.set("fps", name, f"The files declare the fps here, as {values[name][0]}.")


def _add_rate(draft: _Draft, fps: float | None) -> None:
    """Open the draft as a user would, to say what it assumes and whether it works."""
    if fps:
        draft.set("fps", fps, "The fps is as you gave it.")
    options = ReadOptions(follow_links=draft.folder.follow_links)
    dataset = open_with(draft.path, draft.parsed(), options)
    if not dataset.fps:
        draft.top["#fps"] = "The files do not give the fps. Add a line such as fps = 30 here."
    draft.remarks += [f"{note.text[0].upper()}{note.text[1:]}." for note in dataset.notes]
    damage = dataset.source.find_damage(dataset.spread(5))
    draft.remarks += [f"An episode cannot be read yet. {error}" for error in damage[:1]]
