"""Read a map, which says what files make an episode and what their contents mean."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from demoreel.formats.folders.detect import PRESETS, preset_path
from demoreel.formats.folders.patterns import ANY_DEPTH, PER_STEP, placeholders, problem_with
from demoreel.formats.folders.tables import READERS
from demoreel.model.errors import UsageError
from demoreel.model.field import Role
from demoreel.storage.user_files import (
    ALIGNMENT_RULES,
    FLAG,
    RATE,
    TABLE,
    TEXT,
    Rule,
    check_settings,
    check_version,
    one_of,
    read_toml,
    refuse_url,
    whole_number,
)

MAP_VERSION = 1
MAX_ENTRIES = 256
MAX_STRIDE = 100
TIME_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
OPEN_PLACEHOLDERS = ("camera", "table", *PER_STEP)
"""These differ among the files of one episode."""


@dataclass(frozen=True)
class Entry:
    """An entry is one of `[[tables]]`, `[[cameras]]` or `[[metadata]]`."""

    path: str = ""
    """The path is empty for the file that `episodes` matches."""
    name: str = ""
    key: str = ""
    """The key names the part of the file to read."""
    format: str = ""
    """The file is read as if it had this suffix."""
    column: str = ""
    """This column names each step's image file."""
    time: str = ""
    time_unit: str = ""
    optional: bool = False


@dataclass(frozen=True)
class FieldSettings:
    """These are the settings under one `[fields.NAME]`."""

    columns: Sequence[str] = ()
    role: str = ""
    names: Sequence[str] = ()
    unit: str = ""
    dtype: str = ""
    align: str = ""
    max_age: float | None = None
    stride: int = 0
    bgr: bool = False
    index: str = ""
    near: str = ""
    far: str = ""
    raw_sizes: Sequence[Sequence[int]] = ()


@dataclass(frozen=True)
class FolderMap:
    """This is a parsed map. docs/folders.md describes each setting."""

    episodes: Sequence[str]
    label: str = field(default="the map", repr=False)
    """Messages call the map by this name."""
    preset: str = ""
    tables: Sequence[Entry] = ()
    cameras: Sequence[Entry] = ()
    metadata: Sequence[Entry] = ()
    fields: Mapping[str, FieldSettings] = field(default_factory=dict)
    episode_column: str = ""
    episode_starts: Sequence[str] = ()
    episode_ends: Sequence[str] = ()
    episode_list: bool | str = False
    ranges: Mapping[str, str] = field(default_factory=dict)
    fps: float | str | None = None
    robot: str | None = None
    state: Sequence[str] = ()
    action: Sequence[str] = ()
    instruction: Sequence[str] = ()
    success: Sequence[str] = ()
    subtasks: Mapping[str, str] = field(default_factory=dict)
    attributes: Sequence[str] = ()
    ignore: Sequence[str] = ()
    assumptions: Sequence[str] = ()
    clock: str | float | None = None
    trim: int = 0
    pair_by_position: bool = False

    @cached_property
    def ignored_paths(self) -> list[str]:
        """Return `ignore` as globs of whole paths. `top.mp4` or `./top.mp4` is in any folder."""
        own = (glob for glob in self.ignore if glob.startswith("./") or "*" not in glob)
        return [*self.ignore, *(f"*/{glob.removeprefix('./')}" for glob in own)]

    def settings_of(self, name: str) -> FieldSettings:
        """Return a field's settings, from every table whose name or glob matches it."""
        given: dict[str, Any] = {}
        for glob, settings in self.fields.items():
            if is_named(name, [glob]):
                given |= {k: v for k, v in vars(settings).items() if v != getattr(_UNSET, k)}
        return FieldSettings(**given)


_UNSET = FieldSettings()


def is_named(name: str, globs: Sequence[str]) -> bool:
    """Say whether the name is among these, in which only `*` is special."""
    return any(
        fnmatchcase(name, glob.replace("[", "[[]").replace("?", "[?]"))
        if "*" in glob
        else name == glob
        for glob in globs
    )


def resolve(path: str, episodes: str) -> str | None:
    """Return a pattern from the dataset's folder, given one that may start at the episode's."""
    if not path:
        return episodes
    if not path.startswith(("./", "../")):
        return path
    levels = episodes.split("/")[:-1]
    for level in path.split("/"):
        if level == "..":
            if not levels or levels.pop() == ANY_DEPTH:
                return None
        elif level != ".":
            levels.append(level)
    return "/".join(levels)


def _are_texts(value: Any) -> bool:
    listed = value if isinstance(value, list) else [value]
    return all(isinstance(text, str) and text for text in listed)


def _are_sizes(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(size, list) and len(size) == 2 and all(type(n) is int and n > 0 for n in size)
        for size in value
    )


_TEXTS: Rule = _are_texts, "a name in quotes, or a list of them"
_RATE_OR_NAME: Rule = (lambda v: RATE[0](v) or TEXT[0](v)), f"{RATE[1]}, or a name in quotes"
_LISTS = ("episodes", "state", "action", "instruction", "success", "episode_starts", "episode_ends")
_LISTS_OF_GLOBS = ("attributes", "ignore", "assumptions")
_SOURCE = {"path": TEXT, "name": TEXT, "optional": FLAG}
_PARTS = {"key": TEXT, "format": one_of(*(suffix[1:] for suffix in READERS))}
_TIMED = {"time": TEXT, "time_unit": one_of(*TIME_UNITS)}
_ENTRIES = {
    "tables": {**_SOURCE, **_PARTS, **_TIMED},
    "cameras": {**_SOURCE, "column": TEXT, **_TIMED},
    "metadata": {**_SOURCE, **_PARTS},
}
_GROUPS = {"ranges": ("path", "key"), "subtasks": ("start", "stop", "text")}
_TOP: dict[str, Rule] = {
    "version": (lambda value: True, ""),
    "preset": one_of(*PRESETS),
    **dict.fromkeys((*_LISTS, *_LISTS_OF_GLOBS), _TEXTS),
    **dict.fromkeys(("fps", "clock"), _RATE_OR_NAME),
    **dict.fromkeys(("robot", "episode_column"), TEXT),
    "episode_list": (lambda value: isinstance(value, bool | str), "true, or a key in quotes"),
    "pair_by_position": FLAG,
    "trim": whole_number(0, 1_000_000),
    **dict.fromkeys(("fields", *_GROUPS), TABLE),
    **{
        kind: (
            lambda value: isinstance(value, list) and all(isinstance(v, dict) for v in value),
            f"each entry under a line [[{kind}]], with two brackets",
        )
        for kind in _ENTRIES
    },
}
_FIELD: dict[str, Rule] = {
    **dict.fromkeys(("columns", "names"), _TEXTS),
    "role": one_of(*(role.value for role in Role if role is not Role.INSTRUCTION)),
    **dict.fromkeys(("unit", "index", "near", "far"), TEXT),
    "dtype": one_of("bool", "uint8", "uint16", "int32", "int64", "float32", "float64"),
    **ALIGNMENT_RULES,
    "stride": whole_number(1, MAX_STRIDE),
    "bgr": FLAG,
    "raw_sizes": (_are_sizes, "a list such as [[480, 640]]"),
}


def read_map(given: str | Path) -> FolderMap:
    """Return the map in a file, or the preset of that name."""
    if str(given) in PRESETS and not Path(given).is_file():
        return parse_map({"preset": str(given)}, f"the preset {given}")
    if not Path(given).expanduser().exists():
        refuse_url(given)
        raise UsageError(
            f"The map {given} does not exist. Check the path, or name one of the presets: "
            f"{', '.join(PRESETS)}."
        )
    return parse_map(read_toml(given), str(given))


def parse_map(content: dict[str, Any], label: str) -> FolderMap:
    """Return the map that parsed TOML describes, or raise `UsageError`."""
    check_version(content, MAP_VERSION, label)
    given = _with_preset(check_settings(label, "the top", content, _TOP))
    given.pop("version", None)
    if not given.get("episodes"):
        raise UsageError(
            f'{label} does not say where the episodes are. Add a line such as episodes = "'
            'episode_{episode}/" above the first [table], or draft a map with '
            "`demoreel info SRC --write-map FILE`."
        )
    for key in {*_LISTS, *_LISTS_OF_GLOBS} & given.keys():
        given[key] = _listed(given[key])
    if max(len(v) for v in given.values() if isinstance(v, list | dict | tuple)) > MAX_ENTRIES:
        raise UsageError(f"{label} has a list past the limit of {MAX_ENTRIES} entries. Use `*`.")
    for kind, rules in _ENTRIES.items():
        entries = [_settings(label, f"[[{kind}]]", entry, rules) for entry in given.get(kind, ())]
        given[kind] = tuple(Entry(**entry) for entry in entries)
    for group, keys in _GROUPS.items():
        found = _settings(label, f"[{group}]", given.get(group, {}), dict.fromkeys(keys, TEXT))
        if found and (missing := [key for key in keys if key not in found and key != "key"]):
            raise UsageError(f"{label}: [{group}] needs {missing[0]}. Add it.")
    given["fields"] = {k: _field(label, k, v) for k, v in given.get("fields", {}).items()}
    return _with_checked_paths(FolderMap(label=label, **given))


def _with_preset(content: dict[str, Any]) -> dict[str, Any]:
    """Return the settings on top of those of the preset that they name."""
    if "preset" not in content:
        return dict(content)
    base = _with_preset(read_toml(preset_path(content["preset"])))
    fields = {**base.get("fields", {}), **content.get("fields", {})}
    merged = {**base, **content, "fields": fields}
    if merged.get("fps") != base.get("fps"):
        assumed = _listed(merged.get("assumptions", ()))
        merged["assumptions"] = [text for text in assumed if "--fps" not in text]
    return merged


def _settings(label: str, where: str, given: Any, rules: Mapping[str, Rule]) -> dict[str, Any]:
    if misplaced := [key for key in given if key in _TOP and key not in rules]:
        raise UsageError(
            f"{label}: {misplaced[0]} is under {where}. Move it above the first line in brackets."
        )
    return check_settings(label, where, given, rules)


def _listed(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def _field(label: str, name: str, given: Any) -> FieldSettings:
    if not isinstance(given, dict) or any(isinstance(value, dict) for value in given.values()):
        raise UsageError(
            f"{label}: [fields.{name}] must be a table of settings. A name with a dot in it goes "
            'in quotes: [fields."a.b"].'
        )
    settings = FieldSettings(**_settings(label, f"[fields.{name}]", given, _FIELD))
    if bool(settings.near) != bool(settings.far):
        raise UsageError(f"{label}: [fields.{name}] needs both near and far. Add the other.")
    return replace(settings, columns=_listed(settings.columns), names=_listed(settings.names))


def _with_checked_paths(given: FolderMap) -> FolderMap:
    label = given.label
    entries = [*given.tables, *given.cameras, *given.metadata]
    paths = [*given.episodes, *(entry.path for entry in entries), given.ranges.get("path", "")]
    for path in filter(None, paths):
        if problem := problem_with(path):
            raise UsageError(f"{label}: the path {path!r} cannot be used. {problem}.")
    if not (given.tables or given.cameras):
        raise UsageError(f"{label} names no data. Add a [[tables]] or [[cameras]] with a path.")
    for entry in given.cameras:
        if not (entry.path and (entry.name or "camera" in placeholders(entry.path))):
            raise UsageError(
                f"{label}: each of [[cameras]] needs a path, and either a name or {{camera}} in "
                "that path. Add it."
            )
    return replace(given, episodes=tuple(map(_with_named_stars, given.episodes)))


def _with_named_stars(pattern: str) -> str:
    """Give each `*` a name, so that an episode's other files are sought in the same folder."""
    count = itertools.count()
    named = re.sub(
        r"\*\*|\*", lambda m: m[0] if m[0] == ANY_DEPTH else f"{{*{next(count)}}}", pattern
    )
    return named.removeprefix("./") or "./"
