"""`demoreel.score`."""

from __future__ import annotations

import json
from functools import partial

from demoreel.api.arguments import uses_ray
from demoreel.api.paths import PathLike, Paths
from demoreel.api.reading import as_dataset
from demoreel.api.tables import output_file, save_file
from demoreel.edit.marks import Marks, has_source_steps, read_marks, write_marks
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError, check_needed
from demoreel.scoring.proposals import propose_marks
from demoreel.scoring.result import ScoreReport
from demoreel.scoring.run import Cluster, score_with_progress
from demoreel.storage.user_files import create_text


def score(
    source: Dataset | Paths,
    *,
    images: bool = True,
    save_marks: PathLike | None = None,
    propose_subtasks: bool = False,
    save_tasks: PathLike | None = None,
    report: PathLike | None = None,
    compare: Dataset | Paths | None = None,
    workers: int | None = None,
    executor: str = "local",
    ray_address: str | None = None,
    quiet: bool = False,
) -> ScoreReport:
    """Flag the episodes that are worse than others of their task, and rank all of them.

    No model is needed, and the dataset is not changed. The result for a dataset that was opened
    and not edited is kept until its files change.

    Args:
        source: A dataset or a path.
        images: Also look at sampled frames of each camera.
        save_marks: A marks file to add proposed drops, trims and lag corrections to.
        propose_subtasks: Also propose subtask spans in that file.
        save_tasks: A new JSON file for `set_tasks`, with corrections of misspelt instructions.
        report: An HTML page to write.
        compare: A second dataset, which that page sets beside the first.
        workers: Processes to use. By default, one for each CPU that this process may use.
        executor: `"ray"` to use a cluster, all of whose nodes see the source and this folder.
        ray_address: That cluster. By default Ray finds or starts one.
        quiet: Show no progress.

    Example:
        `[episode.episode for episode in demoreel.score("towels").flagged]`
    """
    on_ray = uses_ray(workers, executor, ray_address)
    check_needed("--propose-subtasks", propose_subtasks, "--save-marks", save_marks is not None)
    check_needed("A second dataset", compare is not None, "--report", report is not None)
    datasets = [as_dataset(each) for each in (source, compare) if each is not None]
    marks_file, tasks_file, page_file = (
        None if path is None else output_file(path, datasets)
        for path in (save_marks, save_tasks, report)
    )
    marks = read_marks(marks_file) if marks_file and marks_file.exists() else Marks()
    if marks_file:
        marks.check_dataset(datasets[0], marks_file)
        _require_source_steps(datasets[0])
    if page_file and page_file.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--report writes a web page, so end {report} in .html.")
    cluster = _ray_cluster(ray_address, workers) if on_ray else None
    reports = [score_with_progress(each, images, workers, quiet, cluster) for each in datasets]
    if marks_file:
        # A viewer may have changed the file meanwhile.
        marks = read_marks(marks_file) if marks_file.exists() else marks
        write_marks(propose_marks(reports[0], datasets[0], marks, propose_subtasks), marks_file)
    if tasks_file and reports[0].task_fixes:
        pairs = [{"old": old, "new": new} for old, new in reports[0].task_fixes.items()]
        create_text(tasks_file, json.dumps(pairs, indent=2) + "\n")
    if page_file:
        from demoreel.scoring.page import Scored, report_page

        save_file(page_file, report_page(list(map(Scored, datasets, reports))).encode())
    return reports[0]


def _require_source_steps(dataset: Dataset) -> None:
    if dataset.edited and not has_source_steps(dataset):
        raise UsageError(
            "--save-marks counts the source's steps, so it cannot follow an edit that cuts or "
            "resamples episodes. Leave that edit out."
        )


def _ray_cluster(address: str | None, most: int | None) -> Cluster:
    from demoreel.jobs.ray_cluster import RayExecutor

    return partial(RayExecutor, address=address, most=most)
