"""`demoreel.push`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from demoreel.api import reading
from demoreel.api.paths import PathLike, local_path, reading_from
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.notes import Note, NoteKind
from demoreel.model.wording import byte_size, counted, some_of
from demoreel.reporting.card import dataset_card
from demoreel.reporting.progress import StderrProgress
from demoreel.storage.containment import stays_inside
from demoreel.storage.remote.hub import check_repo_id
from demoreel.storage.remote.upload import Content, Upload, check_can_push, content_bytes
from demoreel.storage.staging import SUFFIX, beside_file

_CARD = "README.md"
_VERSION_TAGS = {"lerobot": "v3.0", "lerobot-v2.1": "v2.1", "lerobot-v2.0": "v2.0"}
_ZARR_METADATA = (".zarray", ".zattrs", ".zgroup", ".zmetadata")
_DATA_FOLDER = re.compile(r"data|videos|images|meta|sidecar|.+\.demoreel")
_DATA_FILE = re.compile(
    r".+\.(hdf5|h5|zip|parquet|mcap|bag|db3|tfrecord(-\d+-of-\d+)?)"
    r"|(demoreel|dataset_info|features|zarr)\.json|\.z(attrs|group|metadata)"
)
_NAMES_SHOWN = 5


def push(
    source: PathLike,
    repo_id: str,
    *,
    private: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> str:
    """Upload the local dataset at `source` to the Hugging Face Hub, and return its address.

    Only what differs is sent, so after an interruption the same call carries on. Data files of
    an earlier upload that `source` lacks are removed. LeRobot's version tag is moved last.

    Args:
        repo_id: `"USER/NAME"`. The repository is created if need be.
        private: Create it as private, and refuse to push to a public one.
        dry_run: Check the dataset and count its files, without the network.
        quiet: Show no progress.
    """
    if isinstance(source, Dataset):
        raise UsageError("demoreel.push takes a path. Write the dataset first, and push that.")
    (check_repo_id if dry_run else check_can_push)(repo_id)
    dataset = reading.open(local_path(source))
    if not local_path(source).exists():
        raise UsageError(f"{source} is a pattern. Push one dataset's folder or file.")
    if damage := dataset.source.find_damage(dataset.numbers):
        raise DemoreelError(
            f"{damage[0].place}: {damage[0].problem}. Nothing was pushed. "
            "Restore the file, or push the output of `demoreel repair`."
        )
    with reading_from(dataset.path), StderrProgress(quiet) as progress:
        files, left_out = _local_files(dataset.path)
        progress.announce(_listed("warning", "hidden or linked elsewhere, so not sent", left_out))
        if dry_run:
            progress.announce([Note("note", f"the dataset has {_amount(files)}")])
            return f"hf://datasets/{repo_id}"
        return _upload(dataset, files, Upload(repo_id, private), progress)


def _upload(
    dataset: Dataset, files: dict[str, Content], upload: Upload, progress: StderrProgress
) -> str:
    own = files.get(_CARD)
    earlier = own.read_bytes().decode(errors="replace") if isinstance(own, Path) else None
    card = dataset_card(dataset, upload.repo_id, earlier or upload.existing_text(_CARD))
    files[_CARD] = card.encode(errors="replace")
    folders = {name.partition("/")[0] for name in files if "/" in name}
    stale = [name for name in upload.existing if name not in files and _is_data(name, folders)]
    changed = upload.changed(dict(sorted(files.items(), key=lambda item: _sending_order(item[0]))))
    progress.begin("uploading", max(sum(map(content_bytes, changed.values())), 1), 0)
    upload.send(changed, stale, lambda size: progress.advance(size, 0))
    if tag := _VERSION_TAGS.get(dataset.format):
        upload.move_tag(tag)
    progress.announce(_listed("note", "removed, as they are no longer part of the dataset", stale))
    return upload.url


def _local_files(path: Path) -> tuple[dict[str, Content], list[str]]:
    """By name in the repository, and the names that are left out."""
    folder = path.parent if path.is_file() else path
    tops = filter(Path.exists, [path, beside_file(path)]) if path.is_file() else path.iterdir()
    files: dict[str, Content] = {}
    left_out = []
    for found, wanted in (item for top in sorted(tops) for item in _walk(top, folder)):
        name = found.relative_to(folder).as_posix()
        if wanted:
            files[name] = found
        elif found.is_symlink() and _is_data(name, set()) and not found.name.startswith("."):
            raise DemoreelError(
                f"{found} is a link to a folder, or to somewhere outside the dataset, so nothing "
                "was pushed. Push a copy made with `cp -rL`."
            )
        else:
            left_out.append(name)
    return files, left_out


def _walk(path: Path, folder: Path) -> Iterator[tuple[Path, bool]]:
    hidden = path.name.startswith(".") and path.name not in _ZARR_METADATA
    if hidden or path.name.endswith(SUFFIX):
        yield path, False
    elif path.is_symlink():
        yield path, path.is_file() and stays_inside(folder, path)
    elif path.is_dir():
        for inner in sorted(path.iterdir()):
            yield from _walk(inner, folder)
    else:
        yield path, path.is_file()


def _is_data(name: str, folders: set[str]) -> bool:
    """As against a licence, a picture for the card, or another dataset in a folder of its own."""
    top, _, below = name.partition("/")
    if below or _DATA_FOLDER.fullmatch(top):
        return top in folders or bool(_DATA_FOLDER.fullmatch(top))
    return bool(_DATA_FILE.fullmatch(top))


def _sending_order(name: str) -> tuple[bool, str]:
    """Metadata comes last, so that it never names a file that is not there yet."""
    return name.startswith("meta/") or name.endswith((".json", *_ZARR_METADATA)), name


def _amount(files: Mapping[str, Content]) -> str:
    return f"{counted(len(files), 'file')}, {byte_size(sum(map(content_bytes, files.values())))}"


def _listed(kind: NoteKind, text: str, names: list[str]) -> list[Note]:
    return [Note(kind, f"{text}: {some_of(names, _NAMES_SHOWN)}")] if names else []
