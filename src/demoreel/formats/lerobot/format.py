"""Describe LeRobot to the rest of demoreel."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from demoreel.contract.format import Format, Target
from demoreel.formats.lazy import import_on_use
from demoreel.formats.lerobot.detect import holds_dataset, is_dataset_root, list_files, markers
from demoreel.model.field import Field, Role

if TYPE_CHECKING:
    from demoreel.formats.lerobot import checks, reader, salvage, writer
    from demoreel.formats.lerobot.updating import updater
else:
    (checks, reader, salvage, writer, updater) = import_on_use(
        __package__, "checks", "reader", "salvage", "writer", "updating.updater"
    )

_NAMES = ("lerobot", "lerobot-v2.1", "lerobot-v2.0")
_READ_ONLY = ("lerobot-v1", "lerobot-lance")
_OPTIONS = ("--codec", "--quality", "--images", "--names openx", "--names source")


def _has_own_names(fields: Sequence[Field]) -> bool:
    """Say whether the names are LeRobot's, and the usual renaming would move one of them."""
    images = [field.name for field in fields if field.role in (Role.CAMERA, Role.DEPTH)]
    names = [field.name for field in fields]
    if any("/" in name for name in names) or not all(n.startswith("observation.") for n in images):
        return False
    usual = ["observation.state", *(n for n in images if n.startswith("observation.images."))]
    return any(name.startswith(("observation.", "action.")) and name not in usual for name in names)


def _target(name: str, is_v3: bool, default_for: tuple[str, ...]) -> Target:
    return Target(
        name,
        lambda: partial(writer.LeRobotWriter, is_v3=is_v3),
        native=(*_NAMES, *_READ_ONLY),
        default_for=default_for,
        takes=_OPTIONS,
        needs_fps=True,
        has_own_names=_has_own_names,
        make_updater=lambda change, options: updater.LeRobotUpdater(change, options),
    )


FORMAT = Format(
    title="LeRobot",
    names=(*_NAMES, *_READ_ONLY),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=lambda path, options: reader.open_dataset(path, options),
    list_files=list_files,
    markers=markers,
    targets=(
        _target("lerobot", True, default_for=(_NAMES[0], *_READ_ONLY)),
        _target("lerobot-v2.1", False, default_for=_NAMES[1:]),
    ),
    checks=lambda: checks.Checks,
    salvage=lambda path, options, scratch: salvage.reopen(path, options, scratch),
    hub_tags=dict(zip(_NAMES, ("v3.0", "v2.1", "v2.0"), strict=True)),
    has_modality_file=True,
    card_metadata=(
        "tags:\n- LeRobot\nconfigs:\n- config_name: default\n  data_files: data/*/*.parquet\n"
    ),
)
