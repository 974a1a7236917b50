"""Find where a file keeps its episodes, and what it holds besides them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from h5py import h5g

from demoreel.formats.hdf5.flat import (
    EPISODE_WORDS,
    Cut,
    find_cut,
    marks_episodes,
    names_one_episode,
)
from demoreel.formats.hdf5.handles import Hdf5File
from demoreel.formats.hdf5.tree import (
    Tree,
    as_text,
    is_text,
    json_value,
    member_names,
    open_member,
    plain_value,
)
from demoreel.model.errors import Place
from demoreel.model.field import MAX_BLOCK_BYTES, bytes_from_text
from demoreel.model.wording import natural_order
from demoreel.storage.containment import stays_inside
from demoreel.storage.source_file import read_json_object

MASKS = "mask"
MAX_FILE_VALUE_BYTES = 1 << 20

_EPISODE_NAME = re.compile(rf"(?:mirror_)?(?:{EPISODE_WORDS})?[_ -]?([0-9]{{1,18}})", re.IGNORECASE)
_MARKER_GROUPS = ("data", "meta", "infos", "next")
_TREES_KEPT = 2048
_CONTAINERS = ("data", "episodes", "demos", "demonstrations", "trajectories", "rollouts", "trials")
_ACTIONS = {"action", "actions"}
_LARGEST_NUMBER = 10**8


@dataclass(frozen=True)
class FileContents:
    container: str | None = None
    """This group has the episodes: `/data`, empty for the root, or None if the file is one."""
    groups: tuple[str, ...] = ("",)
    values: dict[str, Any] = field(default_factory=dict)
    """These JSON values are the container's attributes, and others as `/array` or `/path@name`."""
    entries: dict[str, dict[str, Any]] = field(default_factory=dict)
    """ManiSkill's JSON file says this of each episode, by group."""
    masks: dict[str, list[str]] = field(default_factory=dict)
    """Each mask names these groups, which may not exist."""
    left_out: dict[str, str] = field(default_factory=dict)
    cuts: dict[str, tuple[Tree, Cut]] = field(default_factory=dict)
    """These groups each hold several episodes."""

    def full_name(self, key: str) -> str:
        """Return a key of `values` in a form that cannot be taken for an episode's attribute."""
        return key if key.startswith("/") else f"{self.container or '/'}@{key}"


def number_in(name: str) -> int | None:
    """Return 7 for `demo_7` or `episode_7`, and None for other names or what looks like a time."""
    match = _EPISODE_NAME.fullmatch(name)
    return int(match[1]) if match and int(match[1]) < _LARGEST_NUMBER else None


def companion_of(path: Path) -> Path:
    """Return where ManiSkill describes a file."""
    return path.with_suffix(".json")


@lru_cache(maxsize=_TREES_KEPT)
def episode_tree(file: Hdf5File, group: str, episode: int, piece: int | None = None) -> Tree:
    """Return an episode's arrays. `piece` is its position in a group that holds several."""
    place = Place(file.path, episode)
    if piece is None:
        return Tree(file, group, place)
    whole, cut = read_contents(file).cuts[group]
    # What the root holds besides is the dataset's, and what a group holds is its episodes'.
    rest = {name: a for name, a in whole.arrays.items() if name not in cut.used} if group else {}
    return whole.with_arrays(rest | cut.arrays(piece), place, alone=not group)


@lru_cache(maxsize=256)
def read_contents(file: Hdf5File) -> FileContents:
    place = Place(file.path)
    with file.opened(place) as opened:
        root = h5g.open(opened.id, b"/")
        found = _find_episodes(file, root)
        container, names = found or ("", [])
        groups = tuple(f"{container}/{name}" for name in sorted(names, key=natural_order))
        cuts = dict(_find_cuts(file, root, groups if found else ("",)))
    if found:
        rest = Tree(file, "", place, skipped={group[1:] for group in groups})
    elif cuts:
        (whole, cut), groups = cuts[""], ("",)
        unused = {name: array for name, array in whole.arrays.items() if name not in cut.used}
        rest = whole.with_arrays(unused, place, alone=False)
    else:
        return FileContents()
    contents = FileContents(container, groups, left_out=rest.left_out, cuts=cuts)
    for name, value in rest.all_attributes().items():
        owner, own_name = rest.attributes[name]
        key = own_name if owner == container.encode() else f"/{name if owner else '@' + name}"
        contents.values[key] = json_value(value)
    for name, array in rest.arrays.items():
        size = max(1, array.rows) * array.row_bytes
        is_mask = name.startswith(f"{MASKS}/") and (is_text(array.dtype) or not array.rows)
        if size > (MAX_BLOCK_BYTES if is_mask else MAX_FILE_VALUE_BYTES):
            contents.left_out[name] = "it belongs to no episode, and is too large for an attribute"
        elif is_mask and array.shape:
            members = as_text(array.read(0, array.rows, place)).ravel() if array.rows else ()
            contents.masks[name.partition("/")[2]] = [f"{container}/{member}" for member in members]
        else:
            contents.values[f"/{name}"] = json_value(plain_value(array.whole(place)))
    if groups and groups[0].startswith("/traj_"):
        _add_companion(contents, companion_of(file.path))
    return contents


def _find_cuts(
    file: Hdf5File, root: Any, groups: Sequence[str]
) -> Iterator[tuple[str, tuple[Tree, Cut]]]:
    """Yield the groups that hold several episodes. Their members' names rule out most."""
    for path in groups:
        if _EPISODE_NAME.fullmatch(path.rpartition("/")[2]):
            continue
        group = h5g.open(root, bytes_from_text(path or "/"))
        names = member_names(group)
        members = {
            name: open_member(file, group, name, f"{path}/{name}")
            for name in (*_ACTIONS, *_MARKER_GROUPS)
            if name in names
        }
        inner = {name: m for name, m in members.items() if isinstance(m, h5g.GroupID)}
        names += [name for member in inner.values() for name in member_names(member)]
        trust_done = not path and not names_one_episode(file.path)
        is_marked = any(marks_episodes(name, trust_done) or "next_" in name for name in names)
        has_one_action = any(name in members and name not in inner for name in _ACTIONS)
        is_stacked = trust_done and any(getattr(m, "rank", 0) > 2 for m in members.values())
        if is_marked or is_stacked or not (path or has_one_action):
            tree = Tree(file, path, Place(file.path))
            if cut := find_cut(tree, trust_done):
                yield path, (tree, cut)


def _find_episodes(file: Hdf5File, root: Any) -> tuple[str, list[str]] | None:
    names = member_names(root)
    if _ACTIONS.intersection(names):
        return None
    for name in _CONTAINERS:
        group = open_member(file, root, name, f"/{name}") if name in names else None
        if isinstance(group, h5g.GroupID):
            episodes = _episodes_in(file, group, f"/{name}")
            if episodes or not len(group):
                return f"/{name}", episodes
    episodes = _episodes_in(file, root, "")
    return ("", episodes) if episodes else None


def _episodes_in(file: Hdf5File, group: Any, path: str) -> list[str]:
    """Return the members with an episode's name or, failing that, with actions of their own."""
    names = member_names(group)

    def members_of(name: str) -> list[str] | None:
        member = open_member(file, group, name, f"{path}/{name}")
        return member_names(member) if isinstance(member, h5g.GroupID) else None

    if _ACTIONS.intersection(names):
        return []
    numbered = {name for name in names if _EPISODE_NAME.fullmatch(name)}
    for name in numbered:
        if group.links.get_info(name.encode()).type:
            open_member(file, group, name, f"{path}/{name}")
    if numbered and all(members_of(name) is None for name in sorted(numbered)[:8]):
        numbered = set()
    others = [n for n in names if n not in numbered and _ACTIONS.intersection(members_of(n) or ())]
    # A lone `robot` group with actions is part of an episode.
    return [*numbered, *others] if numbered or others[1:] or path else []


def _add_companion(contents: FileContents, path: Path) -> None:
    if not (path.is_file() and stays_inside(path.parent, path)):
        return
    content = read_json_object(path)
    listed = content.pop("episodes", None)
    contents.values.update(content)
    for entry in listed if isinstance(listed, list) else ():
        if isinstance(entry, dict):
            number = str(entry.get("episode_id")).removesuffix(".0")
            contents.entries[f"/traj_{number}"] = entry
