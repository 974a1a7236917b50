"""Publish a local dataset on the Hugging Face Hub."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from demoreel.api import reading
from demoreel.api.paths import PathLike, local_path, reading_from, real_path
from demoreel.contract.auxiliary_files import is_known
from demoreel.formats.registry import find_format
from demoreel.jobs.destination import other_files
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.field import bytes_from_text
from demoreel.model.notes import Note, NoteKind
from demoreel.model.wording import byte_size, counted, some_of
from demoreel.reporting.card import dataset_card
from demoreel.reporting.progress import StderrProgress
from demoreel.sidecar.reader import Sidecar
from demoreel.storage.containment import stays_inside
from demoreel.storage.remote.hub import check_repo_id
from demoreel.storage.remote.upload import (
    Content,
    Upload,
    check_can_push,
    check_limits,
    content_bytes,
)
from demoreel.storage.user_files import read_text

_CARD = "README.md"
_ZARR_METADATA = (".zarray", ".zattrs", ".zgroup", ".zmetadata")
_DATA_FOLDER = re.compile(r"data|videos|images|meta|sidecar|.+\.demoreel")
_DATA_FILE = re.compile(
    r".+\.(hdf5|h5|zip|parquet|mcap|bag|db3|tfrecord(-\d+-of-\d+)?)"
    r"|(demoreel|dataset_info|features|zarr)\.json|\.z(attrs|group|metadata)"
)
_NAMES_SHOWN = 5
_UNPLAYABLE = (
    "trainers read MJPEG video, but browsers and the Hub's visualiser will not play these cameras "
    "unless they are converted with --codec h264"
)


def push(
    source: PathLike,
    repo_id: str,
    *,
    private: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> str:
    """Upload the local dataset at `source` to the Hugging Face Hub, and return its address.

    Only the dataset's own files, its card and its licence are sent. Files that the repository
    already has are skipped, so the same call resumes after an interruption. Data files of an
    earlier upload that `source` lacks are removed. LeRobot's version tag is moved last.

    Args:
        source: The dataset's folder or file, in any format.
        repo_id: `"USER/NAME"`. The repository is created if need be.
        private: Create it as private, and refuse to push to a public one.
        dry_run: Check the dataset and the Hub's limits, and list the files, without the network.
        quiet: Show no progress.

    Returns:
        The repository's address.

    Raises:
        UsageError: If `source` is not one local dataset, or `repo_id` is not a valid name.
        DemoreelError: If the dataset is corrupt or past the Hub's limits, or the Hub refuses.

    Example:
        ```python
        import demoreel

        demoreel.push("build/demo/lerobot", "lab/demo", private=True, dry_run=True)
        ```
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
        root, files = _local_files(dataset, real_path(source))
        sizes = {name: content_bytes(file) for name, file in files.items()}
        progress.announce(check_limits(root, {_CARD: 0, **sizes}))
        progress.announce(_listed("warning", _UNPLAYABLE, _mjpeg_cameras(dataset)))
        left_out = [] if dataset.path.is_file() else other_files(root, set(files.values()))
        progress.announce(_listed("note", "no part of the dataset, so not sent", left_out))
        if dry_run:
            listed = [f"{name} ({byte_size(sizes[name])})" for name in sorted(files)]
            listed += [] if _CARD in files else [f"{_CARD} (a card, written as it is sent)"]
            progress.announce([Note("note", f"would send {text}") for text in listed])
            progress.announce([Note("note", f"the dataset has {_amount(files)}")])
            return f"hf://datasets/{repo_id}"
        return _upload(dataset, dict(files), Upload(repo_id, private), progress)


def _mjpeg_cameras(dataset: Dataset) -> list[str]:
    videos = [name for name, field in dataset.schema.items() if field.video]
    if not (videos and len(dataset)):
        return []
    episode = dataset[0]
    return [name for name in videos if name in episode and episode[name].image_files()]


def _upload(
    dataset: Dataset, files: dict[str, Content], upload: Upload, progress: StderrProgress
) -> str:
    own = files.get(_CARD)
    earlier = read_text(own) if isinstance(own, Path) else None
    card = dataset_card(dataset, upload.repo_id, earlier or upload.existing_text(_CARD))
    files[_CARD] = bytes_from_text(card).decode(errors="backslashreplace").encode()
    folders = {name.partition("/")[0] for name in files if "/" in name}
    stale = [name for name in upload.existing if name not in files and _is_data(name, folders)]
    changed = upload.changed(dict(sorted(files.items(), key=lambda item: _sending_order(item[0]))))
    progress.begin("uploading", max(sum(map(content_bytes, changed.values())), 1), 0)
    upload.send(changed, stale, lambda size: progress.advance(size, 0))
    if tag := find_format(dataset.path).hub_tags.get(dataset.format):
        upload.move_tag(tag)
    progress.announce(_listed("note", "removed, as they are no longer part of the dataset", stale))
    return upload.url


def _local_files(dataset: Dataset, given: Path) -> tuple[Path, dict[str, Path]]:
    """Return the folder that stands for the repository, and the files to send by their names."""
    path, format = dataset.path, find_format(dataset.path)
    sidecar = Sidecar.find(path)
    root = given if sidecar and sidecar.root == given else dataset.folder
    if not (own := set(format.list_files(path))) and not format.episode_suffixes:
        raise UsageError(
            f"{path} is {dataset.format} data, in which demoreel cannot tell the dataset's files "
            "from private ones. Convert it, and push the output."
        )
    own.update(dataset.side_files.values())
    if format.episode_suffixes:
        own.update(dataset.folder / episode.origin.file for episode in dataset)
    if sidecar and (sidecar.root == root or sidecar.data_file):
        own.update(sidecar.root / name for name in sidecar.own_files())
    if path.is_dir():
        own.update(p for p in root.iterdir() if is_known(p.name) and stays_inside(root, p))
    files = {p.relative_to(root).as_posix(): p for p in own if root in p.parents and p.is_file()}
    if linked := next((p for p in sorted(files.values()) if not stays_inside(root, p)), None):
        raise DemoreelError(
            f"{linked} leads through a link to somewhere outside the dataset, so nothing was "
            "pushed. Push a copy made with `cp -rL`."
        )
    return root, files


def _is_data(name: str, folders: set[str]) -> bool:
    """Tell a data file from a licence, an image for the card, or another dataset's folder."""
    top, _, below = name.partition("/")
    if below or _DATA_FOLDER.fullmatch(top):
        return top in folders or bool(_DATA_FOLDER.fullmatch(top))
    return bool(_DATA_FILE.fullmatch(top))


def _sending_order(name: str) -> tuple[bool, str]:
    """Sort metadata last, so that it never names a file that is not there yet."""
    return name.startswith("meta/") or name.endswith((".json", *_ZARR_METADATA)), name


def _amount(files: Mapping[str, Content]) -> str:
    return f"{counted(len(files), 'file')}, {byte_size(sum(map(content_bytes, files.values())))}"


def _listed(kind: NoteKind, text: str, names: list[str]) -> list[Note]:
    return [Note(kind, f"{text}: {some_of(names, _NAMES_SHOWN)}")] if names else []
