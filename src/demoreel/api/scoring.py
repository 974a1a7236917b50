"""Score a dataset's episodes, and list them in a table."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pyarrow as pa

from demoreel.api.arguments import check_count, uses_ray
from demoreel.api.paths import PathLike, Paths, real_path
from demoreel.api.reading import as_dataset
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError, check_needed
from demoreel.scoring.result import ScoreReport
from demoreel.scoring.run import Cluster, score_with_progress
from demoreel.scoring.table import episode_table, with_scores
from demoreel.scoring.table_file import check_table_name, table_bytes
from demoreel.storage.durable import unique_sibling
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
        source: A dataset, or anything that `demoreel.open` takes.
        images: Also look at sampled frames of each camera.
        save_marks: A marks file to add proposed drops, trims and lag corrections to.
        propose_subtasks: Also propose subtask spans in that file.
        save_tasks: A new JSON file for `set_tasks`, with corrections of misspelt instructions.
        report: An HTML page to write.
        compare: A second dataset, which that page sets beside the first.
        workers: The number of processes. By default there is one for each usable CPU.
        executor: `"local"`, or `"ray"` for a cluster whose nodes see the source and this
            folder.
        ray_address: The cluster's address. By default Ray finds one, or starts one.
        quiet: Show no progress.

    Returns:
        Each episode's score, rank and flags, and the findings about the whole dataset.

    Raises:
        UsageError: An argument is wrong, or a file cannot be written where it is asked for.
        DemoreelError: The source cannot be opened.

    Example:
        ```python
        import demoreel

        report = demoreel.score("build/demo/lerobot", images=False)
        print([episode.episode for episode in report.flagged])
        ```
    """
    on_ray = uses_ray(workers, executor, ray_address)
    check_needed("--propose-subtasks", propose_subtasks, "--save-marks", save_marks is not None)
    check_needed("A second dataset", compare is not None, "--report", report is not None)
    datasets = [as_dataset(each) for each in (source, compare) if each is not None]
    marks_file, tasks_file, page_file = (
        None if path is None else _output_file(path, datasets)
        for path in (save_marks, save_tasks, report)
    )
    add_marks = _marks_writer(marks_file, datasets[0], propose_subtasks) if marks_file else None
    if page_file and page_file.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--report writes a web page, so end {report} in .html.")
    cluster = _ray_cluster(ray_address, workers) if on_ray else None
    reports = [score_with_progress(each, images, workers, quiet, cluster) for each in datasets]
    if add_marks:
        add_marks(reports[0])
    if tasks_file and reports[0].task_fixes:
        pairs = [{"old": old, "new": new} for old, new in reports[0].task_fixes.items()]
        create_text(tasks_file, json.dumps(pairs, indent=2) + "\n")
    if page_file:
        from demoreel.scoring.page import Scored, report_page

        _save_file(page_file, report_page(list(map(Scored, datasets, reports))).encode())
    return reports[0]


def _marks_writer(file: Path, dataset: Dataset, subtasks: bool) -> Callable[[ScoreReport], None]:
    """Check the marks file before any work, and return what adds a report's proposals to it."""
    from demoreel.edit.marks_file import Marks, has_source_steps, read_marks, write_marks
    from demoreel.scoring.proposals import propose_marks

    def present() -> Marks:  # A viewer may change the file meanwhile.
        return read_marks(file) if file.exists() else Marks()

    present().check_dataset(dataset, file)
    if dataset.edited and not has_source_steps(dataset):
        raise UsageError(
            "--save-marks counts the source's steps, so it cannot follow an edit that cuts or "
            "resamples episodes. Leave that edit out."
        )
    return lambda report: write_marks(propose_marks(report, dataset, present(), subtasks), file)


def _ray_cluster(address: str | None, most: int | None) -> Cluster:
    from demoreel.jobs.ray_cluster import RayExecutor

    return partial(RayExecutor, address=address, most=most)


def table(
    source: Dataset | Paths,
    *,
    scores: bool = True,
    save: PathLike | None = None,
    workers: int | None = None,
    quiet: bool = False,
) -> pa.Table:
    """Make a table with a row for each episode, in the dataset's order.

    Args:
        source: A dataset, or anything that `demoreel.open` takes.
        scores: Add the results of `demoreel.score`, which are computed unless they were kept.
        save: A `.parquet` or `.csv` file to write the table to.
        workers: The number of processes. By default there is one for each usable CPU.
        quiet: Show no progress.

    Returns:
        A pyarrow Table. The columns are `episode`, `length`, `seconds`, `task`, `split`,
        `splits`, the labels, the attributes and the scores.

    Raises:
        UsageError: `save` has another suffix, lies inside the source, or cannot be written.

    Example:
        ```python
        import demoreel

        rows = demoreel.table("build/demo/lerobot", scores=False)
        print(rows.group_by("task").aggregate([("length", "mean")]))
        ```
    """
    check_count("--workers", workers)
    dataset = as_dataset(source)
    if file := None if save is None else _output_file(save, [dataset]):
        check_table_name(file)
    rows = episode_table(dataset)
    if scores:
        rows = with_scores(rows, score_with_progress(dataset, True, workers, quiet))
    if file:
        _save_file(file, table_bytes(rows, file))
    return rows


def _output_file(path: PathLike, datasets: Iterable[Dataset]) -> Path:
    """Return a file's real path, or refuse it before any work if it may not be written."""
    from demoreel.rendering.plan import check_outside_source  # Plain runs are spared the imports.

    file = real_path(path)
    for dataset in datasets:
        check_outside_source(file, dataset)
    if file.is_dir() or not file.parent.is_dir():
        raise UsageError(f"{path} cannot be written. Name a file in a folder that exists.")
    return file


def _save_file(file: Path, content: bytes) -> None:
    """Replace the file atomically."""
    partial = unique_sibling(file)
    try:
        partial.write_bytes(content)
        partial.replace(file)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise UsageError(f"{file} cannot be written ({error.strerror}). Check the path.") from error
