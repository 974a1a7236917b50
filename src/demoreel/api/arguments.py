"""Check the arguments that several public functions share."""

from __future__ import annotations

from demoreel.contract.format import Target
from demoreel.formats.registry import TARGETS, find_target
from demoreel.jobs.processes import usable_cpus
from demoreel.model.dataset import FASTEST_FPS, SLOWEST_FPS
from demoreel.model.errors import UsageError, check_choice, check_needed


def check_count(option: str, count: int | None) -> None:
    if count is not None and count < 1:
        raise UsageError(f"{option} cannot be {count}. Give 1 or more.")


def check_rate(option: str, rate: float | None) -> None:
    if rate is not None and not SLOWEST_FPS <= rate <= FASTEST_FPS:
        raise UsageError(f"{option} cannot be {rate:g}. Give {SLOWEST_FPS} to {FASTEST_FPS:,}.")


def uses_ray(workers: int | None, executor: str | None, ray_address: str | None) -> bool:
    """Check the options that say where a job runs, and tell whether that is on Ray."""
    check_count("--workers", workers)
    check_choice("executor", executor)
    check_needed("--ray-address", ray_address, "--executor ray", executor == "ray")
    return executor == "ray"


def worker_count(workers: int | None) -> int:
    check_count("--workers", workers)
    return workers or usable_cpus()


def target_named(format: str) -> Target:
    """Return the format to write. Whoever names a trainer instead is told its format."""
    if all(format != target.name for target in TARGETS):
        from demoreel.trainers.registry import TRAINERS

        if trainer := TRAINERS.get(str(format).lower()):
            raise UsageError(
                f"demoreel cannot write {format!r}. For that trainer, use --to {trainer.target}. "
                f"`demoreel prepare SRC DST --for {format.lower()}` writes all that it needs."
            )
    return find_target(format)
