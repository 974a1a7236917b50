"""`demoreel.render` and `demoreel.view`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from demoreel.api.paths import PathLike, local_path
from demoreel.api.reading import as_dataset
from demoreel.jobs.processes import usable_cpus
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.review.progress import StderrProgress
from demoreel.review.render.plan import check_outside_source
from demoreel.review.render.run import RenderRequest, run_render

if TYPE_CHECKING:
    from demoreel.review.viewer.server import Viewer


def render(
    source: Dataset | PathLike,
    folder: PathLike,
    *,
    layout: str = "cameras",
    plots: bool = False,
    limit: int | None = 50,
    workers: int | None = None,
    overwrite: bool = False,
    skip_bad: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> list[Path]:
    """Write episodes to `folder` as H.264 mp4 files, with an `index.html` that shows them.

    Returns the videos and plots in order, and then the page. Damage does not stop the other files:
    the page lists it, and the error is raised at the end.

    Args:
        layout: `"cameras"` for a video of each camera, `"side-by-side"` or `"dashboard"`.
        plots: Also draw each joint's state against its command.
        limit: Render only this many episodes, from the first. None renders all.
        workers: Processes to use. By default, one for each CPU that this process may use.
        overwrite: Replace files of the same names. Other files in `folder` are always left alone.
        skip_bad: Warn of damage, instead of raising an error.
        dry_run: Return the files that would be written.
        quiet: Show no progress.
    """
    for option, count in (("--workers", workers), ("--limit", limit)):
        if count is not None and count < 1:
            raise UsageError(f"{option} cannot be {count}. Give 1 or more.")
    request = RenderRequest(
        dataset=as_dataset(source),
        folder=local_path(folder).resolve(),
        layout=layout,
        plots=plots,
        limit=limit,
        workers=workers or usable_cpus(),
        overwrite=overwrite,
        skip_bad=skip_bad,
        dry_run=dry_run,
    )
    with StderrProgress(quiet) as progress:
        return run_render(request, progress)


def view(
    source: Dataset | PathLike,
    *,
    port: int | None = None,
    save_marks: PathLike | None = None,
    findings: Iterable[Mapping[str, Any]] = (),
    block: bool = True,
) -> Viewer:
    """Serve a page for looking through a dataset, on loopback, and print its address.

    Args:
        port: By default the first free one from 8765. With 0 the system chooses.
        save_marks: The marks file to carry on with or to create. By default each source has its
            own, under `$XDG_DATA_HOME/demoreel/marks`.
        findings: Remarks to show. Each has a `text` and a `severity` (`"error"`, `"warning"` or
            `"info"`), and may have an `episode` number, a `step` and a `code`.
        block: Wait for Ctrl-C. Otherwise return at once and print nothing: the result has `url`,
            `port`, `marks_file`, `wait()` and `close()`, and works in a `with` block.
    """
    from demoreel.review.viewer.findings import group_findings
    from demoreel.review.viewer.marking import MarkBook, usual_marks_file
    from demoreel.review.viewer.server import Viewer

    dataset = as_dataset(source)
    if not dataset:
        raise UsageError(f"No episode of {dataset.path} is chosen, so there is nothing to view.")
    marks_file = usual_marks_file(dataset) if save_marks is None else local_path(save_marks)
    check_outside_source(marks_file.resolve(), dataset)
    viewer = Viewer(
        dataset, MarkBook(dataset, marks_file.resolve()), group_findings(findings), port
    )
    if block:
        print(viewer.url, flush=True)
        viewer.wait()
    return viewer
