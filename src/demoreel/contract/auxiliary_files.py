"""Find the files in a dataset's folder that hold no episodes, and say which are copied."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from demoreel.model.notes import Note
from demoreel.model.wording import some_of
from demoreel.storage.containment import stays_inside

MAX_AUXILIARY_FILE_BYTES = 64 << 20
MAX_AUXILIARY_FILES = 1000
SIDECAR_NAMES = ("demoreel.json", "sidecar")
OUR_SUFFIXES = (".demoreel", ".demoreel-partial")
_DEEPEST = 4
BEFORE_EDIT = "before_edit/"
"""An auxiliary file moves to this folder once edits have made it untrue."""
PREPARED_FOLDER = "training"
"""A prepared dataset keeps its trainer's configuration in this folder."""
_PREPARED_STATISTICS = ("norm_stats.json", "meta/relative_stats.json")

_CARD = re.compile(
    r"(readme|licen[cs]e(-[\w.-]+)?|copying|notice|citation)(\.(md|txt|rst|cff|bib))?", re.I
)
_PER_EPISODE = re.compile(r"(instructions|scores)/.*|sarm_progress\.parquet|meta/episodes_.*")
# The files that trainers read, each set under a glob for the data that they lie beside.
_TRAINERS = {
    "meta/info.json": re.compile(
        r"meta/(modality|embodiment|metadata|temporal_proportions_\w+|\w*stats\w*)\.json"
        r"|meta/(subtasks\.(parquet|jsonl)|episodes_\w+\.jsonl|initial_actions\.npz)"
        r"|norm_stats\.json|sarm_progress\.parquet|scores/[^/]+\.parquet"
    ),
    "dataset_info.json": re.compile(r"(metadata|dataset_statistics\w*)\.json|[^/]+\.labels\.txt"),
    "*.hdf5": re.compile(
        r"instructions/episode_?\d+\.json|dataset_stats\.pkl"
        r"|([^/]+/)?expanded_instruction_gpt-4-turbo\.json"
    ),
}
_MOVED = re.compile(rf"^({BEFORE_EDIT}|merged/[^/]+/)*")


def is_known(name: str) -> bool:
    """Say whether a relative name is that of a card, a licence or a file that a trainer reads."""
    name = _MOVED.sub("", name)
    return is_read_by_trainers(name) or bool(_CARD.fullmatch(name))


def is_read_by_trainers(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in _TRAINERS.values())


def is_prepared(name: str) -> bool:
    """Say whether `prepare` writes a file of this name, which any edit makes untrue."""
    return name.startswith(f"{PREPARED_FOLDER}/") or name in _PREPARED_STATISTICS


def is_read_in(folder: Path, name: str) -> bool:
    """Say whether the trainers of the dataset in `folder` look there for a file of this name."""
    return any(
        names.fullmatch(name) and any(folder.glob(data)) for data, names in _TRAINERS.items()
    )


def refers_to_episodes(name: str) -> bool:
    """Say whether a file has episode or step numbers in it, which an edit may make untrue."""
    return is_read_by_trainers(name) and bool(_PER_EPISODE.fullmatch(name))


def find_auxiliary_files(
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
    """Return the reason why a file cannot be copied with its dataset, if there is one."""
    # A link to elsewhere would copy that file into whatever is written, and perhaps published.
    if not stays_inside(folder, path):
        return "a link leads out of the dataset"
    if not path.is_file():
        return "only files are carried"
    if path.stat().st_size > MAX_AUXILIARY_FILE_BYTES:
        return f"an auxiliary file may have {MAX_AUXILIARY_FILE_BYTES >> 20} MiB at most"
    return None


def can_be_copied(folder: Path, path: Path) -> bool:
    return why_left_out(folder, path) is None


def _walk(folder: Path, prefix: str, is_data: Callable[[str], bool]) -> Iterator[tuple[str, Path]]:
    """Yield the files, and the folders that lie too deep to hold a known file."""
    for path in sorted(folder.iterdir()):
        name = prefix + path.name
        ours = name in SIDECAR_NAMES or name.endswith(OUR_SUFFIXES)
        if ours or path.name.startswith(".") or is_data(name):
            continue
        if path.is_dir() and not path.is_symlink() and name.count("/") < _DEEPEST:
            yield from _walk(path, f"{name}/", is_data)
        else:
            yield name, path
