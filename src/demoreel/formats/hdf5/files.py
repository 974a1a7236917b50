"""Finding the HDF5 files in a folder, without h5py."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from demoreel.contract.side_files import OUR_SUFFIXES
from demoreel.model.errors import DemoreelError
from demoreel.model.wording import natural_order
from demoreel.storage.containment import stays_inside
from demoreel.storage.source_file import SourceFile

MAX_FOLDER_DEPTH = 8

_SUFFIXES = (".hdf5", ".h5", ".hdf")
_MAGIC = b"\x89HDF\r\n\x1a\n"


def is_episode_file(path: Path) -> bool:
    """Judge by the suffix, so that a corrupt file is reported, or else by the first bytes."""
    if not path.is_file():
        return False
    if path.suffix.lower() in _SUFFIXES:
        return True
    file = SourceFile.find(path)
    return file is not None and file.size > len(_MAGIC) and file.read(0, len(_MAGIC)) == _MAGIC


def episode_files(root: Path, follow_links: bool) -> Iterator[Path]:
    """Yield a folder's own files and then those below it, with numbers in order of value."""

    def walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        paths = sorted(folder.iterdir(), key=lambda path: natural_order(path.name))
        paths = [path for path in paths if not _is_passed_over(path)]
        files = [path for path in paths if path.suffix.lower() in _SUFFIXES and not path.is_dir()]
        # ACT++ keeps image features beside the episodes, and skips them by this word.
        yield from [path for path in files if "features" not in path.name] or files
        # demoreel writes its files side by side, so whatever lies below them is the user's.
        is_output = bool(files) and (folder / "demoreel.json").is_file()
        for path in paths if len(above) < MAX_FOLDER_DEPTH and not is_output else ():
            if path.is_dir() and (target := path.resolve()) not in above:
                yield from walk(path, (*above, target))

    for path in walk(root, (root.resolve(),)):
        if not follow_links and not stays_inside(root, path):
            raise DemoreelError(
                f"{path} is a link that leads outside {root}. If you trust the dataset, pass "
                "--follow-links."
            )
        yield path


def _is_passed_over(path: Path) -> bool:
    if path.name == "sidecar":
        return path.with_name("demoreel.json").exists()
    return path.name.startswith(".") or path.name.endswith(OUR_SUFFIXES)
