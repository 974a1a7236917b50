"""The flags of LeRobot's Open X porting script, which `convert` accepts in place of SRC and DST."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from demoreel.model.errors import UsageError
from demoreel.model.notes import Note

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset

FALLBACK_FPS = 30


def repo_folder(repo_id: str) -> str:
    """Where lerobot looks for that dataset."""
    from demoreel.storage.remote.hub import check_repo_id, lerobot_home

    check_repo_id(repo_id)
    return str(lerobot_home() / repo_id)


def push_target(push_to_hub: str, repo_id: str | None) -> str | None:
    """The script takes 0 or 1. With SRC and DST, the flag names the repository itself."""
    if push_to_hub == "0":
        return None
    if push_to_hub == "1" and repo_id is None:
        raise UsageError(
            "--push-to-hub 1 does not push without --repo-id. With SRC and DST, give "
            "--push-to-hub USER/NAME."
        )
    if push_to_hub != "1" and "/" not in push_to_hub:
        raise UsageError(f"--push-to-hub cannot be {push_to_hub!r}. Give USER/NAME, 1 or 0.")
    return repo_id if push_to_hub == "1" else push_to_hub


def with_fallback_rate(dataset: Dataset) -> Dataset:
    if dataset.fps is not None:
        return dataset
    text = (
        f"the rate of {dataset.name} is unknown, and {FALLBACK_FPS} fps is written, as the porting "
        "script did; give the real one with --fps N"
    )
    return replace(dataset, fps=FALLBACK_FPS, notes=(*dataset.notes, Note("warning", text, "fps")))
