"""Robot demonstration datasets: one episode model, with formats read into it and written from it.

    data = demoreel.open("bridge/1.0.0")
    data[3]["action"][10:20]
    demoreel.write(data, "out", format="lerobot")

Names are imported on first use, so that importing the package costs nothing.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from demoreel.version import __version__

if TYPE_CHECKING:
    from demoreel import edit
    from demoreel.api.reading import info, open
    from demoreel.api.writing import write
    from demoreel.jobs.report import Report
    from demoreel.model.column import Column
    from demoreel.model.dataset import Dataset
    from demoreel.model.episode import Episode
    from demoreel.model.errors import DamagedDataError, DemoreelError, UsageError
    from demoreel.model.field import Field, Role

_HOMES = {
    "Column": "model.column",
    "DamagedDataError": "model.errors",
    "Dataset": "model.dataset",
    "DemoreelError": "model.errors",
    "Episode": "model.episode",
    "Field": "model.field",
    "Report": "jobs.report",
    "Role": "model.field",
    "UsageError": "model.errors",
    "Comparison": "review.diff.result",
    "Difference": "review.diff.result",
    "Recorder": "api.recording",
    "Loader": "train.loader",
    "Mixture": "train.mixture",
    "Normaliser": "train.normaliser",
    "Windows": "train.windows",
    "cache": "api.caching",
    "check": "api.checking",
    "create": "api.recording",
    "diff": "api.comparing",
    "mirror_files": "api.mirroring",
    "push": "api.publishing",
    "render": "api.showing",
    "repair": "api.checking",
    "statistics": "api.statistics",
    "view": "api.showing",
    "info": "api.reading",
    "open": "api.reading",
    "write": "api.writing",
}

__all__ = [
    "Column",
    "DamagedDataError",
    "Dataset",
    "DemoreelError",
    "Episode",
    "Field",
    "Report",
    "Role",
    "UsageError",
    "__version__",
    "edit",
    "info",
    "open",
    "write",
]


def __getattr__(name: str) -> Any:
    if name == "edit":
        return import_module("demoreel.edit")
    if name not in _HOMES:
        raise AttributeError(f"module 'demoreel' has no attribute {name!r}")
    return getattr(import_module(f"demoreel.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
