"""The flags of LeRobot's Open X porting script, which `convert` accepts in place of SRC and DST."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from demoreel.model.errors import UsageError
from demoreel.model.notes import Note

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset

FALLBACK_FPS = 30
_REPO_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


def repo_folder(repo_id: str) -> str:
    """Where lerobot looks for that dataset."""
    if not _REPO_ID.fullmatch(repo_id):
        raise UsageError(f"--repo-id cannot be {repo_id!r}. Give it as USER/NAME.")
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    hub = os.environ.get("HF_HOME") or f"{cache}/huggingface"
    home = os.environ.get("HF_LEROBOT_HOME") or os.environ.get("LEROBOT_HOME") or f"{hub}/lerobot"
    return str(Path(home) / repo_id)


def check_push(push_to_hub: str) -> None:
    if push_to_hub == "1":
        raise UsageError(
            "This version does not push to the Hub. Convert with --push-to-hub 0, then upload "
            "with lerobot's LeRobotDataset(repo_id).push_to_hub()."
        )
    if push_to_hub != "0":
        raise UsageError(f"--push-to-hub cannot be {push_to_hub!r}. Give 0 or 1.")


def with_fallback_rate(dataset: Dataset) -> Dataset:
    if dataset.fps is not None:
        return dataset
    text = (
        f"the rate of {dataset.name} is unknown, and {FALLBACK_FPS} fps is written, as the porting "
        "script did; give the real one with --fps N"
    )
    return replace(dataset, fps=FALLBACK_FPS, notes=(*dataset.notes, Note("warning", text, "fps")))
