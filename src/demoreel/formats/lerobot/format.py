"""What the rest of demoreel knows of LeRobot."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from demoreel.contract.checks import FormatChecks, Salvage
from demoreel.contract.format import Format, MakeWriter, Target
from demoreel.contract.options import WriteOptions
from demoreel.contract.reader import ReadOptions
from demoreel.contract.updating import Change, Updater
from demoreel.formats.lerobot.detect import holds_dataset, is_dataset_root, list_files, markers
from demoreel.model.dataset import Dataset
from demoreel.model.field import Field, Role

_NAMES = ("lerobot", "lerobot-v2.1", "lerobot-v2.0")
_READ_ONLY = ("lerobot-v1", "lerobot-lance")
_OPTIONS = ("--codec", "--quality", "--images", "--names openx", "--names source")


def _open_dataset(path: Path, options: ReadOptions) -> Dataset:
    from demoreel.formats.lerobot.reader import open_dataset

    return open_dataset(path, options)


def _load_v3_writer() -> MakeWriter:
    from demoreel.formats.lerobot.writer import LeRobotWriter

    return partial(LeRobotWriter, is_v3=True)


def _load_v2_writer() -> MakeWriter:
    from demoreel.formats.lerobot.writer import LeRobotWriter

    return partial(LeRobotWriter, is_v3=False)


def _salvage(path: Path, options: ReadOptions, scratch: Path) -> Salvage | None:
    from demoreel.formats.lerobot.salvage import reopen

    return reopen(path, options, scratch)


def _make_updater(change: Change, options: WriteOptions) -> Updater:
    from demoreel.formats.lerobot.updating.updater import LeRobotUpdater

    return LeRobotUpdater(change, options)


def _checks() -> type[FormatChecks]:
    from demoreel.formats.lerobot.checks import Checks

    return Checks


def _has_own_names(fields: Sequence[Field]) -> bool:
    """Say whether the names are LeRobot's, and the usual renaming would move one of them."""
    images = [field.name for field in fields if field.role in (Role.CAMERA, Role.DEPTH)]
    names = [field.name for field in fields]
    if any("/" in name for name in names) or not all(n.startswith("observation.") for n in images):
        return False
    usual = ["observation.state", *(n for n in images if n.startswith("observation.images."))]
    return any(name.startswith(("observation.", "action.")) and name not in usual for name in names)


_target = partial(
    Target,
    native=(*_NAMES, *_READ_ONLY),
    takes=_OPTIONS,
    needs_fps=True,
    has_own_names=_has_own_names,
    make_updater=_make_updater,
)

FORMAT = Format(
    title="LeRobot",
    names=(*_NAMES, *_READ_ONLY),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=_open_dataset,
    list_files=list_files,
    markers=markers,
    targets=(
        _target("lerobot", _load_v3_writer, default_for=(_NAMES[0], *_READ_ONLY)),
        _target("lerobot-v2.1", _load_v2_writer, default_for=_NAMES[1:]),
    ),
    checks=_checks,
    salvage=_salvage,
    hub_tags=dict(zip(_NAMES, ("v3.0", "v2.1", "v2.0"), strict=True)),
    has_modality_file=True,
    card_metadata=(
        "tags:\n- LeRobot\nconfigs:\n- config_name: default\n  data_files: data/*/*.parquet\n"
    ),
)
