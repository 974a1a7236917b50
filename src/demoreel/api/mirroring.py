"""Write mirrored ALOHA files beside their originals, as ACT++'s script does."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from demoreel import edit
from demoreel.api import reading
from demoreel.api.arguments import check_count
from demoreel.api.paths import PathLike, local_path, real_path
from demoreel.contract.options import WriteOptions
from demoreel.edit.naming import Names
from demoreel.formats.registry import find_target
from demoreel.jobs.local import LocalExecutor
from demoreel.jobs.observer import Observer
from demoreel.jobs.processes import usable_cpus
from demoreel.jobs.write import Request, run_write
from demoreel.media.h264_file import write_h264
from demoreel.media.half_size import at_half_size
from demoreel.media.pixels import Flip
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError
from demoreel.model.field import Role
from demoreel.model.notes import Note
from demoreel.model.wording import counted, number_ranges
from demoreel.rendering.side_by_side import side_by_side_frames
from demoreel.reporting.progress import StderrProgress
from demoreel.storage.durable import sync
from demoreel.storage.staging import Staging

_EPISODE = re.compile(r"episode_(0|[1-9][0-9]{0,17})\.hdf5")
_ALOHA = find_target("aloha")
_ASSUMED_FPS = 10.0
"""The preview plays at this rate if the episode declares none."""


def mirror_files(
    dataset_dir: PathLike,
    num_episodes: int | None = None,
    *,
    spec: PathLike = "aloha",
    keep: Names = (),
    keep_instructions: bool = False,
    jpeg_quality: int = 50,
    full_size_preview: bool = False,
    fps: float | None = None,
    bgr: str | Sequence[str] | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> list[Path]:
    """Write `mirror_episode_<i>.hdf5` beside each `episode_<i>.hdf5`, and a video of the first.

    Each file appears only once it is whole. One that is there already stays unless `overwrite`
    is set, so the same call resumes after an interruption.

    Args:
        dataset_dir: The folder of ALOHA episode files.
        num_episodes: Mirror episodes 0 to N - 1, which must all be there. By default, all.
        spec: How the robot mirrors: `"aloha"`, or the path of a spec file.
        keep: The fields to leave as they are.
        keep_instructions: Do not exchange "left" and "right" in text.
        jpeg_quality: The quality for raw frames. JPEG frames are flipped as they are.
        full_size_preview: Write the video at the cameras' own size, not at half of it.
        fps: The recording's rate, if the files do not declare it.
        bgr: The cameras that are stored as BGR, or `"all"` or `"none"`.
        workers: The number of processes. By default, one for each usable CPU.
        overwrite: Write the files that are already there again.
        dry_run: Check the episodes and write nothing.
        quiet: Show no progress.

    Returns:
        The files that were written, or in a dry run those that would be.

    Raises:
        DemoreelError: An episode is missing or is not ALOHA's, the spec does not cover its
            fields, or the folder cannot be written.

    Example:
        ```py
        import demoreel

        written = demoreel.mirror_files("recordings/fold_towel", num_episodes=50)
        ```
    """
    check_count("--workers", workers)
    check_count("--num_episodes", num_episodes)
    folder = local_path(dataset_dir)
    options = WriteOptions(native=True, jpeg_quality=jpeg_quality)
    # Drafts lie beside the folder, since trainers take every .hdf5 below it.
    staging = Staging(real_path(folder))
    drafts = staging.folder / "mirror"
    tasks: list[_Task] = []
    notes: list[Note] = []
    for index, number in enumerate(_episode_numbers(folder, num_episodes)):
        original = _open_episode(folder / f"episode_{number}.hdf5", fps, bgr)
        mirrored = edit.mirror(original, spec, keep=keep, keep_instructions=keep_instructions)
        if index == 0 and mirrored.schema.with_role(Role.CAMERA):
            video = folder / f"episode_{number}_mirror_video.mp4"
            tasks.append(_Task(mirrored, video, None, full_size_preview))
        tasks.append(_Task(mirrored, folder / f"mirror_episode_{number}.hdf5", options))
        notes += [*_ALOHA.load_writer()(mirrored, options).notes, *mirrored[0].notes]
    if not overwrite and (present := [task for task in tasks if os.path.lexists(task.path)]):
        text = f"left as found: {counted(len(present), 'file')}, such as {present[-1].path.name}"
        notes.append(Note("warning", f"{text}; --overwrite writes them again"))
        tasks = [task for task in tasks if not os.path.lexists(task.path)]
    with StderrProgress(quiet) as progress:
        progress.announce(notes)
        if tasks and not dry_run:
            with _writing(folder), staging.locked():
                try:
                    shutil.rmtree(drafts, ignore_errors=True)
                    drafts.mkdir()
                    _run(tasks, drafts, workers or usable_cpus(), progress)
                finally:
                    shutil.rmtree(drafts, ignore_errors=True)
    return [task.path for task in tasks]


def _episode_numbers(folder: Path, count: int | None) -> list[int]:
    try:
        matches = [_EPISODE.fullmatch(path.name) for path in folder.iterdir()]
    except OSError as error:
        raise DemoreelError(
            f"{folder} cannot be read ({error.strerror}). Check the path."
        ) from error
    present = {int(match[1]) for match in matches if match}
    if not present:
        raise DemoreelError(
            f"{folder} has no episode_<i>.hdf5. For other names, use: demoreel mirror SRC DST."
        )
    if count is None:
        return sorted(present)
    missing = next((number for number in range(count) if number not in present), None)
    if missing is not None:
        raise DemoreelError(
            f"{folder / f'episode_{missing}.hdf5'} does not exist, so nothing was written. The "
            f"folder's episodes: {number_ranges(present, 8)}. Without --num_episodes, "
            "all of those are mirrored."
        )
    return list(range(count))


def _open_episode(path: Path, fps: float | None, bgr: str | Sequence[str] | None) -> Dataset:
    dataset = reading.open(path, fps=fps, bgr=bgr)
    if len(dataset) != 1 or dataset.format not in _ALOHA.native:
        raise DemoreelError(
            f"{path} is not one ALOHA episode. Mirror it with: demoreel mirror SRC DST."
        )
    if not dataset[0].length:
        raise DemoreelError(f"{path} has no steps. Move it away, and leave out --num_episodes.")
    return dataset


@dataclass(frozen=True)
class _Task:
    dataset: Dataset
    path: Path
    options: WriteOptions | None
    """The preview has no options."""
    full_size: bool = False

    def __call__(self, drafts: Path, tick: Any) -> None:
        draft = drafts / self.path.stem
        if self.options is None:
            _write_video(self.dataset, draft, self.full_size)
            sync(draft)
        else:
            request = Request(self.dataset, draft, _ALOHA.name, self.options, workers=1)
            run_write(request, Observer())
            (draft,) = draft.glob("*.hdf5")
        draft.replace(self.path)
        tick(1, 0)


def _run(tasks: list[_Task], drafts: Path, workers: int, progress: StderrProgress) -> None:
    with LocalExecutor(cast(Any, drafts), min(workers, len(tasks))) as executor:
        progress.begin("mirroring", len(tasks), 0)
        for _ in executor.run(cast(Any, tasks), progress.advance):
            pass
    sync(tasks[0].path.parent)


def _write_video(dataset: Dataset, path: Path, full_size: bool) -> None:
    """Write the one episode, with its cameras side by side in name order."""
    # Flipping each finished row costs a tenth of flipping its JPEGs, so that flip is undone.
    episode = edit.flip_horizontal(dataset)[0]
    cameras = sorted(f.name for f in dataset.schema.with_role(Role.CAMERA) if f.name in episode)
    episode = episode if full_size else at_half_size(episode, cameras)
    rows = Flip(horizontal=True).apply_to_frames(side_by_side_frames(episode, cameras[::-1]))
    write_h264(path, rows, dataset.fps or _ASSUMED_FPS, draft=True)


@contextmanager
def _writing(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DemoreelError(
            f"{place} cannot be written ({error.strerror or error}). Check the free space and the "
            "permissions, then run the same command again."
        ) from error
