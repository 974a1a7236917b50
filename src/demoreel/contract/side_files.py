"""Auxiliary files: those in a dataset's folder that hold no episodes, and which of them travel."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from demoreel.model.notes import Note
from demoreel.model.wording import some_of
from demoreel.storage.containment import stays_inside

MAX_SIDE_FILE_BYTES = 64 << 20
MAX_SIDE_FILES = 1000
SIDECAR_NAMES = ("demoreel.json", "sidecar")
OUR_SUFFIXES = (".demoreel", ".demoreel-partial")
BEFORE_EDIT = "before_edit/"
"""The folder for an auxiliary file that edits have made untrue."""

_CARD = re.compile(
    r"(readme|licen[cs]e(-[\w.-]+)?|copying|notice|citation)(\.(md|txt|rst|cff|bib))?", re.I
)
_PER_EPISODE = re.compile(
    r"instructions/episode_?\d+\.json|scores/[^/]+\.parquet|sarm_progress\.parquet"
    r"|meta/episodes_\w+\.jsonl"
)
_TRAINERS = re.compile(
    r"meta/(modality|embodiment|metadata|temporal_proportions_\w+|\w*stats\w*)\.json"
    r"|meta/subtasks\.(parquet|jsonl)|meta/initial_actions\.npz"
    r"|(norm_stats|metadata|dataset_statistics\w*)\.json|[^/]+\.labels\.txt"
    r"|dataset_stats\.pkl|lowdim_normalizer_stats\.npz"
    r"|([^/]+/)*expanded_instruction_gpt-4-turbo\.json"
)
_MOVED = re.compile(rf"^({BEFORE_EDIT}|merged/[^/]+/)*")


def is_known(name: str) -> bool:
    """Say whether a relative name is that of a card, a licence or a file that a trainer reads."""
    name = _MOVED.sub("", name)
    return is_read_by_trainers(name) or bool(_CARD.fullmatch(name))


def is_read_by_trainers(name: str) -> bool:
    return bool(_TRAINERS.fullmatch(name)) or refers_to_episodes(name)


def refers_to_episodes(name: str) -> bool:
    """Say whether a file has episode or step numbers in it, which an edit may make untrue."""
    return bool(_PER_EPISODE.fullmatch(name))


def find_side_files(
    folder: Path, is_data: Callable[[str], bool]
) -> tuple[dict[str, Path], list[Note]]:
    """Return the candidates by relative name. `sidecar.auxiliary` chooses among them.

    `is_data` is asked of files and of folders, which it then hides whole.
    """
    found: dict[str, Path] = {}
    left_out: dict[str, list[str]] = {}
    for name, path in _walk(folder, "", is_data):
        reason = why_left_out(folder, path) if is_known(name) else None
        if reason:
            left_out.setdefault(reason, []).append(name)
        else:
            found[name] = path
    texts = (f"left out, as {reason}: {some_of(names)}" for reason, names in left_out.items())
    return found, [Note("warning", text) for text in texts]


def why_left_out(folder: Path, path: Path) -> str | None:
    """Return the reason why a file cannot travel with its dataset, if there is one."""
    # A link to elsewhere would copy that file into whatever is written, and perhaps published.
    if not stays_inside(folder, path):
        return "a link leads out of the dataset"
    if not path.is_file():
        return "only files are carried"
    if path.stat().st_size > MAX_SIDE_FILE_BYTES:
        return f"an auxiliary file may have {MAX_SIDE_FILE_BYTES >> 20} MiB at most"
    return None


def can_travel(folder: Path, path: Path) -> bool:
    return why_left_out(folder, path) is None


def _walk(folder: Path, prefix: str, is_data: Callable[[str], bool]) -> Iterator[tuple[str, Path]]:
    """Yield files, and folders in which no known file can lie, since those may be huge."""
    for path in sorted(folder.iterdir()):
        name = prefix + path.name
        ours = name in SIDECAR_NAMES or name.endswith(OUR_SUFFIXES)
        if ours or path.name.startswith(".") or is_data(name):
            continue
        if not prefix and path.is_dir() and not path.is_symlink():
            yield from _walk(path, f"{name}/", is_data)
        elif not (path.is_dir() and any(is_data(f"{name}/{p.name}") for p in path.iterdir())):
            yield name, path
