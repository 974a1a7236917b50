"""Arguments that several public functions share."""

from __future__ import annotations

from demoreel.jobs.processes import usable_cpus
from demoreel.model.errors import UsageError


def check_count(option: str, count: int | None) -> None:
    if count is not None and count < 1:
        raise UsageError(f"{option} cannot be {count}. Give 1 or more.")


def worker_count(workers: int | None) -> int:
    check_count("--workers", workers)
    return workers or usable_cpus()
