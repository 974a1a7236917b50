"""Plan a rendering, run its tasks in parallel, and then move the files into place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from demoreel.jobs.collecting import run_all
from demoreel.jobs.observer import Observer
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.notes import Note
from demoreel.model.wording import counted, number_ranges
from demoreel.rendering.cameras import camera_labels
from demoreel.rendering.gallery import INDEX, gallery_page
from demoreel.rendering.plan import check_folder, check_outside_source, plan_tasks
from demoreel.rendering.tasks import THUMBNAILS, Outcome, Rendering, Task
from demoreel.storage.staging import Staging

ASSUMED_FPS = 10.0

_MOST_WARNINGS = 20


@dataclass(frozen=True)
class RenderRequest:
    dataset: Dataset
    folder: Path
    layout: str
    plots: bool
    limit: int | None
    workers: int
    overwrite: bool
    skip_bad: bool
    dry_run: bool


def run_render(request: RenderRequest, observer: Observer) -> list[Path]:
    dataset, folder = request.dataset, request.folder
    if not dataset:
        raise UsageError(f"No episode of {dataset.path} is chosen, so there is nothing to render.")
    count = min(len(dataset), request.limit or len(dataset))
    labels = camera_labels(dataset.schema)
    tasks = plan_tasks(dataset, count, labels, request.layout, request.plots)
    planned = [*(task.file for task in tasks), INDEX]
    check_outside_source(folder, dataset)
    check_folder(folder, planned, request.overwrite)
    notes = _notes(dataset, count)
    observer.announce(notes)
    if request.dry_run:
        return [folder / file for file in planned]

    staging = Staging(folder / ".render")
    try:
        with staging.locked():
            try:
                staging.clear()
                fps = dataset.fps or ASSUMED_FPS
                job = Rendering(dataset, labels, fps, staging.output)
                (job.folder / THUMBNAILS).mkdir(parents=True)
                outcomes = run_all(job, tasks, request.workers, observer, ("rendering", len(tasks)))
                results = list(zip(tasks, outcomes, strict=True))
                page = gallery_page(dataset, fps, notes, results)
                (job.folder / INDEX).write_text(page, "utf-8", "backslashreplace")
                written = _publish(job.folder, folder, results)
            finally:
                staging.clear()
    except OSError as error:
        raise DemoreelError(
            f"{folder} cannot be written ({error.strerror}). Make room, or choose another folder."
        ) from error
    _report(request, results, observer)
    return written


def _notes(dataset: Dataset, count: int) -> list[Note]:
    notes = [note for note in dataset.notes if note.topic != "robot"]
    if not dataset.fps:
        text = f"the fps is not known, so videos play at {ASSUMED_FPS:g} fps (override: --fps N)"
        notes.append(Note("assumption", text, "fps"))
    if count < len(dataset):
        text = (
            f"only the first {count:,} of {len(dataset):,} episodes are rendered "
            "(for others: --episodes, --limit N or --limit all)"
        )
        notes.append(Note("note", text, "limit"))
    return notes


def _publish(draft: Path, folder: Path, results: Sequence[tuple[Task, Outcome]]) -> list[Path]:
    """Move the files into place. The page comes last, once all that it shows is there."""
    files = [task.file for task, outcome in results if outcome.written]
    thumbnails = [outcome.thumbnail for _, outcome in results if outcome.thumbnail]
    for file in (*files, *thumbnails, INDEX):
        (folder / file).parent.mkdir(exist_ok=True)
        (draft / file).replace(folder / file)
    return [folder / file for file in (*files, INDEX)]


def _report(
    request: RenderRequest, results: Sequence[tuple[Task, Outcome]], observer: Observer
) -> None:
    warned = defaultdict(list)
    for task, outcome in results:
        for text in outcome.warnings:
            warned[text].append(request.dataset.numbers[task.position])
    texts = [f"episode {number_ranges(numbers, 8)}: {text}" for text, numbers in warned.items()]
    damage = list(dict.fromkeys(text for _, outcome in results for text in outcome.damage))
    if request.skip_bad:
        texts += [f"left out: {text}" for text in damage]
    if more := texts[_MOST_WARNINGS:]:
        texts[_MOST_WARNINGS:] = [f"{len(more):,} more are listed in {INDEX}"]
    observer.announce([Note("warning", text) for text in texts])
    if damage and not request.skip_bad:
        others = f" (and {counted(len(damage) - 1, 'other place')})" if damage[1:] else ""
        raise DemoreelError(
            f"{damage[0]}{others}. The rest is rendered, and {request.folder / INDEX} lists the "
            "corrupt files. Restore the source from a good copy, or pass --skip-bad to accept this."
        )
