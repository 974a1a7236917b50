"""What the rest of demoreel knows of RLDS."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from demoreel.contract.checks import FormatChecks
from demoreel.contract.format import Format, MakeWriter, Target
from demoreel.contract.options import WriteOptions
from demoreel.contract.reader import ReadOptions
from demoreel.contract.updating import Change, Updater
from demoreel.formats.rlds.detect import holds_dataset, is_dataset_root, list_files, markers
from demoreel.model.dataset import Dataset


def _open_dataset(path: Path, options: ReadOptions) -> Dataset:
    from demoreel.formats.rlds.reader import open_dataset

    return open_dataset(path, options)


def _load_writer() -> MakeWriter:
    from demoreel.formats.rlds.writer import RldsWriter

    return RldsWriter


def _episode_order(dataset: Dataset) -> Sequence[int]:
    from demoreel.formats.rlds.writer import episode_order

    return episode_order(dataset)


def _make_updater(change: Change, options: WriteOptions) -> Updater:
    from demoreel.formats.rlds.updating import RldsUpdater

    return RldsUpdater(change, options)


def _checks() -> type[FormatChecks]:
    from demoreel.formats.rlds.checks import Checks

    return Checks


FORMAT = Format(
    title="RLDS",
    names=("rlds",),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=_open_dataset,
    list_files=list_files,
    markers=markers,
    targets=(
        Target(
            "rlds",
            _load_writer,
            ("rlds",),
            takes=("--quality", "--jpeg-quality", "--names source"),
            episode_order=_episode_order,
            make_updater=_make_updater,
        ),
    ),
    checks=_checks,
)
