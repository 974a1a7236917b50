"""`demoreel.table`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from demoreel.api.arguments import check_count
from demoreel.api.paths import PathLike, Paths, real_path
from demoreel.api.reading import as_dataset
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.scoring.run import score_with_progress
from demoreel.scoring.table import episode_table, with_scores
from demoreel.scoring.table_file import check_table_name, table_bytes
from demoreel.storage.durable import unique_sibling


def table(
    source: Dataset | Paths,
    *,
    scores: bool = True,
    save: PathLike | None = None,
    workers: int | None = None,
    quiet: bool = False,
) -> pa.Table:
    """Return a pyarrow Table with a row for each episode, in the dataset's order.

    The columns are `episode`, `length`, `seconds`, `task`, `split`, `splits`, the labels, the
    attributes, and the scores.

    Args:
        source: A dataset or a path.
        scores: Add the results of `demoreel.score`, which are computed unless they were kept.
        save: A `.parquet` or `.csv` file to write the table to.
        workers: Processes to score with. By default, one for each CPU.
        quiet: Show no progress.

    Example:
        `demoreel.table(data).to_pandas().groupby("task")["length"].mean()`
    """
    check_count("--workers", workers)
    dataset = as_dataset(source)
    if file := None if save is None else output_file(save, [dataset]):
        check_table_name(file)
    rows = episode_table(dataset)
    if scores:
        rows = with_scores(rows, score_with_progress(dataset, True, workers, quiet))
    if file:
        save_file(file, table_bytes(rows, file))
    return rows


def output_file(path: PathLike, datasets: Iterable[Dataset]) -> Path:
    """Return a file's real path, or refuse it before any work if it may not be written."""
    from demoreel.rendering.plan import check_outside_source  # Plain runs are spared the imports.

    file = real_path(path)
    for dataset in datasets:
        check_outside_source(file, dataset)
    if file.is_dir() or not file.parent.is_dir():
        raise UsageError(f"{path} cannot be written. Name a file in a folder that exists.")
    return file


def save_file(file: Path, content: bytes) -> None:
    """Replace the file atomically."""
    partial = unique_sibling(file)
    try:
        partial.write_bytes(content)
        partial.replace(file)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise UsageError(f"{file} cannot be written ({error.strerror}). Check the path.") from error
