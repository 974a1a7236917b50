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
    from demoreel.api.caching import cache
    from demoreel.api.checking import check, repair
    from demoreel.api.comparing import diff
    from demoreel.api.episodes import from_episodes
    from demoreel.api.logs import topics
    from demoreel.api.maps import draft_map
    from demoreel.api.mirroring import mirror_files
    from demoreel.api.preparing import PrepareReport, prepare
    from demoreel.api.publishing import push
    from demoreel.api.reading import info, open
    from demoreel.api.recording import Recorder, create
    from demoreel.api.scoring import score
    from demoreel.api.showing import render, view
    from demoreel.api.statistics import statistics
    from demoreel.api.tables import table
    from demoreel.api.updating import append, update
    from demoreel.api.writing import write
    from demoreel.checking.repair import RepairReport
    from demoreel.checking.result import CheckReport
    from demoreel.comparing.result import Comparison
    from demoreel.jobs.report import Report
    from demoreel.model.column import Column
    from demoreel.model.dataset import Dataset
    from demoreel.model.episode import Episode
    from demoreel.model.errors import DamagedDataError, DemoreelError, UsageError
    from demoreel.model.field import Field, Role
    from demoreel.model.labels import Event, Labels, Score, Span
    from demoreel.scoring.result import ScoreReport
    from demoreel.train.augment import Augment
    from demoreel.train.loader import Loader
    from demoreel.train.mixture import Mixture
    from demoreel.train.normaliser import Normaliser
    from demoreel.train.processor import Processor
    from demoreel.train.windows import Windows

_HOMES = {
    "Augment": "train.augment",
    "CheckReport": "checking.result",
    "Column": "model.column",
    "Comparison": "comparing.result",
    "DamagedDataError": "model.errors",
    "Dataset": "model.dataset",
    "DemoreelError": "model.errors",
    "Episode": "model.episode",
    "Event": "model.labels",
    "Field": "model.field",
    "Labels": "model.labels",
    "Loader": "train.loader",
    "Mixture": "train.mixture",
    "Normaliser": "train.normaliser",
    "PrepareReport": "api.preparing",
    "Processor": "train.processor",
    "Recorder": "api.recording",
    "RepairReport": "checking.repair",
    "Report": "jobs.report",
    "Role": "model.field",
    "Score": "model.labels",
    "ScoreReport": "scoring.result",
    "Span": "model.labels",
    "UsageError": "model.errors",
    "Windows": "train.windows",
    "append": "api.updating",
    "cache": "api.caching",
    "check": "api.checking",
    "create": "api.recording",
    "diff": "api.comparing",
    "draft_map": "api.maps",
    "from_episodes": "api.episodes",
    "info": "api.reading",
    "mirror_files": "api.mirroring",
    "open": "api.reading",
    "prepare": "api.preparing",
    "push": "api.publishing",
    "render": "api.showing",
    "repair": "api.checking",
    "score": "api.scoring",
    "statistics": "api.statistics",
    "table": "api.tables",
    "topics": "api.logs",
    "update": "api.updating",
    "view": "api.showing",
    "write": "api.writing",
}

__all__ = [
    "Augment",
    "CheckReport",
    "Column",
    "Comparison",
    "DamagedDataError",
    "Dataset",
    "DemoreelError",
    "Episode",
    "Event",
    "Field",
    "Labels",
    "Loader",
    "Mixture",
    "Normaliser",
    "PrepareReport",
    "Processor",
    "Recorder",
    "RepairReport",
    "Report",
    "Role",
    "Score",
    "ScoreReport",
    "Span",
    "UsageError",
    "Windows",
    "__version__",
    "append",
    "cache",
    "check",
    "create",
    "diff",
    "draft_map",
    "edit",
    "from_episodes",
    "info",
    "mirror_files",
    "open",
    "prepare",
    "push",
    "render",
    "repair",
    "score",
    "statistics",
    "table",
    "topics",
    "update",
    "view",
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
