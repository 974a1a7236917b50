"""What the rest of demoreel knows of LeRobot."""

from __future__ import annotations

from pathlib import Path

from demoreel.contract.checks import FormatChecks, Salvage
from demoreel.contract.format import Format, Target
from demoreel.contract.options import WriteOptions
from demoreel.contract.reader import ReadOptions
from demoreel.contract.writer import Writer
from demoreel.formats.lerobot.detect import holds_dataset, is_dataset_root, list_files, markers
from demoreel.model.dataset import Dataset

_NAMES = ("lerobot", "lerobot-v2.1", "lerobot-v2.0")
_OPTIONS = ("--codec", "--quality", "--images", "--names openx", "--names source")


def _open_dataset(path: Path, options: ReadOptions) -> Dataset:
    from demoreel.formats.lerobot.reader import open_dataset

    return open_dataset(path, options)


def _make_v3_writer(dataset: Dataset, options: WriteOptions) -> Writer:
    from demoreel.formats.lerobot.writer import LeRobotWriter

    return LeRobotWriter(dataset, options, is_v3=True)


def _make_v2_writer(dataset: Dataset, options: WriteOptions) -> Writer:
    from demoreel.formats.lerobot.writer import LeRobotWriter

    return LeRobotWriter(dataset, options, is_v3=False)


def _salvage(path: Path, options: ReadOptions, scratch: Path) -> Salvage | None:
    from demoreel.formats.lerobot.salvage import reopen

    return reopen(path, options, scratch)


def _checks() -> type[FormatChecks]:
    from demoreel.formats.lerobot.checks import Checks

    return Checks


FORMAT = Format(
    title="LeRobot",
    names=_NAMES,
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=_open_dataset,
    list_files=list_files,
    markers=markers,
    targets=(
        Target("lerobot", _make_v3_writer, _NAMES, _NAMES[:1], _OPTIONS),
        Target("lerobot-v2.1", _make_v2_writer, _NAMES, _NAMES[1:], _OPTIONS),
    ),
    checks=_checks,
    salvage=_salvage,
)
