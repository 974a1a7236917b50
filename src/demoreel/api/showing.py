"""Render episodes as videos, or serve them to a browser."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from demoreel.api import reading
from demoreel.api.arguments import check_count, worker_count
from demoreel.api.command_line import source_words
from demoreel.api.paths import PathLike, Paths, real_path
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.notes import Note
from demoreel.model.wording import number_ranges
from demoreel.rendering.plan import check_outside_source
from demoreel.rendering.run import RenderRequest, run_render
from demoreel.reporting.progress import StderrProgress

if TYPE_CHECKING:
    from demoreel.viewer.review import Export
    from demoreel.viewer.server import Viewer


def render(
    source: Dataset | Paths,
    destination: PathLike,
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
    """Write episodes to a folder as H.264 mp4 files, with an `index.html` that shows them.

    Args:
        source: A dataset, or anything that `demoreel.open` takes.
        destination: The folder to write to.
        layout: `"cameras"` for a video of each camera, `"side-by-side"` or `"dashboard"`.
        plots: Also draw each joint's state against its command.
        limit: Render only this many episodes, from the first. None renders all.
        workers: The number of processes. By default there is one for each usable CPU.
        overwrite: Replace files of the same names. Other files there are always left alone.
        skip_bad: Warn of corruption, instead of raising an error.
        dry_run: Only return the files that would be written.
        quiet: Show no progress. Notes are still logged.

    Returns:
        The paths of the videos and plots in order, and then that of the page.

    Raises:
        UsageError: An argument is wrong.
        DemoreelError: A file exists, or an episode is corrupt. Corruption does not stop the
            other files: the page lists it, and the error is raised at the end.

    Example:
        ```python
        import demoreel

        *videos, page = demoreel.render("build/demo/lerobot", "videos", limit=1)
        ```
    """
    check_count("--limit", limit)
    request = RenderRequest(
        dataset=reading.as_dataset(source, skip_bad),
        folder=real_path(destination),
        layout=layout,
        plots=plots,
        limit=limit,
        workers=worker_count(workers),
        overwrite=overwrite,
        skip_bad=skip_bad,
        dry_run=dry_run,
    )
    with StderrProgress(quiet) as progress:
        return run_render(request, progress)


def view(
    source: Dataset | Paths,
    *,
    port: int | None = None,
    save_marks: PathLike | None = None,
    check: bool = False,
    urdf: PathLike | None = None,
    block: bool = True,
) -> Viewer:
    """Serve a page for reviewing and labelling a dataset, on loopback.

    Args:
        source: A dataset, or anything that `demoreel.open` takes.
        port: The port. By default it is the first free one from 8765. With 0 the system
            chooses.
        save_marks: The marks file to continue or to create. By default each source has its own,
            under `$XDG_DATA_HOME/demoreel/marks`.
        check: Run the quick check first, and show its findings beside their episodes.
        urdf: The robot's model, with which the 3D panel draws the arm.
        block: Print the address and wait for Ctrl-C. Otherwise return at once.

    Returns:
        The viewer, which has `url`, `port`, `marks_file`, `wait()` and `close()`, and works in
        a `with` block.

    Raises:
        UsageError: The dataset has no episodes, or `save_marks` lies inside it.
        DemoreelError: The source cannot be opened, or the port is taken.

    Example:
        ```python
        import demoreel

        with demoreel.view("build/demo/lerobot", save_marks="marks.json", block=False) as viewer:
            print(viewer.url)
        ```
    """
    dataset = reading.as_dataset(source, skip_bad=True)
    words = source_words(source, dataset, {})
    viewer = start_viewer(dataset, words, port=port, save_marks=save_marks, check=check, urdf=urdf)
    if block:
        print(viewer.url, flush=True)
        viewer.wait()
    return viewer


def start_viewer(
    dataset: Dataset,
    source: Sequence[str] | None,
    *,
    port: int | None = None,
    save_marks: PathLike | None = None,
    check: bool = False,
    urdf: PathLike | None = None,
    unedited: Dataset | None = None,
    selection: Sequence[str] | None = None,
    previewed: PathLike | None = None,
) -> Viewer:
    """Start a viewer.

    Args:
        source: What `demoreel edit` must be given to read the steps that the marks refer to, or
            None if no command can read them.
        unedited: The dataset before the edits on show.
        selection: The options that chose the episodes. By default their numbers are listed.
        previewed: The marks file that is already applied to `dataset`.
    """
    from demoreel.api import checking
    from demoreel.edit.marks_file import read_marks
    from demoreel.geometry.urdf import read_urdf
    from demoreel.viewer.evidence import Evidence
    from demoreel.viewer.marking import MarkBook, archive_if_outdated, usual_marks_file
    from demoreel.viewer.review import Review
    from demoreel.viewer.server import Viewer
    from demoreel.viewer.site import Site

    if not dataset:
        raise UsageError(f"No episode of {dataset.path} is chosen, so there is nothing to view.")
    robot = None if urdf is None else read_urdf(urdf)
    earlier = None if previewed is None else read_marks(previewed)
    marks_file = real_path(usual_marks_file(dataset, earlier) if save_marks is None else save_marks)
    check_outside_source(marks_file, dataset)
    findings = list(checking.check(dataset).findings) if check else []
    if save_marks is None and (archived := archive_if_outdated(marks_file, dataset)):
        text = (
            f"the dataset has changed since it was last marked. Those marks are now in {archived}"
        )
        dataset = replace(dataset, notes=(*dataset.notes, Note("warning", text)))
    export = _export(dataset, source, selection)
    review = Review(dataset, MarkBook(dataset, marks_file), export, earlier)
    evidence = Evidence(dataset, findings, unedited, worker_count(None))
    return Viewer(Site(dataset, review, evidence, robot), port)


def _export(
    dataset: Dataset, source: Sequence[str] | None, selection: Sequence[str] | None
) -> Export:
    from demoreel.edit.mapped import source_numbers
    from demoreel.edit.selection import is_narrowed
    from demoreel.jobs.update import staging_for, target_for
    from demoreel.viewer.review import Export

    if source is None:
        return Export(None)
    copying, not_in_place = list(selection or ()), None
    if selection is None and is_narrowed(dataset):
        copying = ["--episodes", number_ranges(source_numbers(dataset))]
    try:
        staging_for(dataset)
    except DemoreelError as error:
        not_in_place = str(error)
    try:
        target_for(dataset)
    except DemoreelError as error:  # The source's format is only read.
        copying, not_in_place = [*copying, "--to", "lerobot"], str(error)
    return Export(source, copying, not_in_place)
