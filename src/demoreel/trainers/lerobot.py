"""Prepare data for `lerobot-train`, as of lerobot 0.7.1."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.clock import TOLERANCE_SECONDS, timestamp_error
from demoreel.formats.lerobot.names import ACTION, STATE
from demoreel.formats.lerobot.statistics import as_json
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Role
from demoreel.model.notes import Note
from demoreel.stats.pooling import pool_summaries
from demoreel.stats.summary import STATISTICS, summarise
from demoreel.trainers import rules
from demoreel.trainers.record import setting
from demoreel.trainers.scripts import identifier, json_file
from demoreel.trainers.splits import divide, nothing_held_out
from demoreel.trainers.trainer import Need, Setup, Trainer, TrainingData, Written

_EVAL_EVERY = 1000
_ENVIRONMENT_STATE = "observation.environment_state"


def eval_split(training: Iterable[str], validation: Iterable[str]) -> float | None:
    """Return the `eval_split` that holds out exactly the validation episodes, if they come last.

    lerobot takes the last ceil(share * n) episodes of each task, so often no share does.

    Args:
        training, validation: Each episode's first task. `training` is read only as far as needed.
    """
    held, kept = Counter(validation), Counter[str]()
    for task in training:
        if task not in held:
            return None
        kept[task] += 1
    if not held:
        return None
    totals = held + kept
    above = max(Fraction(held[task] - 1, total) for task, total in totals.items())
    most = min(Fraction(held[task], total) for task, total in totals.items())
    for digits in range(1, 13):
        for share in (round(float(most), digits), round(float(above + most) / 2, digits)):
            if share < 1 and all(math.ceil(n * share) == held[t] for t, n in totals.items()):
                return share
    return None


def first_tasks(dataset: Dataset, positions: Iterable[int]) -> Iterator[str]:
    """Yield the task by which lerobot groups each of these episodes."""
    fields = dataset.schema.with_role(Role.INSTRUCTION)
    for position in positions:
        episode = dataset[position] if fields else None
        has_task = episode and episode.length and fields[0].name in episode
        yield str(np.ravel(episode[fields[0].name][:1])[0]) if episode and has_task else ""


def share_of(dataset: Dataset, training: Sequence[int], validation: Sequence[int]) -> float | None:
    return eval_split(first_tasks(dataset, training), first_tasks(dataset, validation))


def _takes_last(dataset: Dataset, training: Sequence[int], validation: Sequence[int]) -> bool:
    try:
        return share_of(dataset, training, validation) is not None
    except DamagedDataError:
        return False  # The write reports it, or skips the episode.


def _held_out(dataset: Dataset) -> Iterator[Need]:
    division = divide(dataset.splits, len(dataset))
    flags = setting(dataset, TRAINER.name, "split")
    if flags and division.validates_last:
        share = share_of(dataset, division.training, division.validation)
        if flags == split_flags(len(division.training), share):
            return
    yield from nothing_held_out(dataset)


def split_flags(training: int, share: float | None) -> list[str]:
    """Return the flags that keep training to the first episodes, and validate if a share can."""
    if share is None:
        return [f"--dataset.episodes={json.dumps(list(range(training)), separators=(',', ':'))}"]
    return [f"--dataset.eval_split={share}", f"--eval_steps={_EVAL_EVERY}"]


def train_command(dataset: Dataset, path: Path, longest: int, flags: Sequence[str]) -> list[str]:
    """Return the command that trains ACT on the dataset at `path`.

    Args:
        longest: The most steps in an episode.
    """
    assert dataset.fps
    error = timestamp_error(longest, dataset.fps)
    return [
        "lerobot-train",
        f"--dataset.repo_id=local/{identifier(path.name)}",
        f"--dataset.root={path}",
        "--policy.type=act",
        # By default, both the policy and the run's log would go to the Hub.
        "--policy.push_to_hub=false",
        "--trackio.enable=false",
        *flags,
        *([f"--tolerance_s={2 * error:.1g}"] if error > TOLERANCE_SECONDS else []),
    ]


def _something_to_see(dataset: Dataset) -> Iterator[Need]:
    if not dataset.schema.with_role(Role.CAMERA) and _ENVIRONMENT_STATE not in dataset.schema:
        yield Need(
            f"its policies need a camera or {_ENVIRONMENT_STATE}, and the dataset has neither",
            remedy="To train on the state alone, use --for diffusion-policy",
            severity="warning",
        )


def _statistics(data: TrainingData) -> dict[str, Any]:
    blocks = {
        STATE: lambda: (episode.state for episode in data.episodes()),
        ACTION: lambda: (episode.action for episode in data.episodes()),
    }
    keys = [ACTION, *([STATE] if data.schema.parts(Role.STATE) else [])]
    return {key: as_json(summarise(blocks[key]), sum(data.lengths)) for key in keys}


def _pooled(episodes: Sequence[dict[str, Any]], key: str, shape: tuple[int, ...]) -> dict[str, Any]:
    """Return a feature's statistics over these rows of the episode table."""
    summaries = np.array([[row[f"stats/{key}/{name}"] for name in STATISTICS] for row in episodes])
    counts = np.ravel([row[f"stats/{key}/count"] for row in episodes])
    pooled = pool_summaries(summaries.reshape(len(episodes), len(STATISTICS), -1), counts)
    return as_json(pooled.reshape(len(STATISTICS), *shape), int(counts.sum()))


def _configure(written: Written) -> Setup:
    longest = written.longest
    if not written.validation:
        return Setup({}, train_command(written.dataset, written.path, longest, []))
    stats = json.loads((written.root / paths.STATS).read_bytes())
    # Policies normalise only these. The counters' statistics stay those of the whole dataset.
    others = [k for k in stats if k.startswith(("observation", "action"))]
    others = [key for key in others if key not in written.statistics]
    columns = [f"stats/{key}/{name}" for key in others for name in (*STATISTICS, "count")]
    tables = sorted((written.root / paths.EPISODE_FOLDER).glob("*/*.parquet"))
    rows = [row for t in tables for row in pq.ParquetFile(t).read(["tasks", *columns]).to_pylist()]
    count = len(written.lengths)
    stats |= {key: _pooled(rows[:count], key, np.shape(stats[key]["mean"])) for key in others}
    tasks = [row["tasks"][0] for row in rows]
    share = eval_split(tasks[:count], tasks[count:])
    flags = split_flags(count, share)
    text = "with episodes skipped, no eval_split takes exactly the validation episodes"
    return Setup(
        {paths.STATS: json_file(stats | written.statistics)},
        train_command(written.dataset, written.path, longest, flags),
        [] if share else [Note("warning", f"{text}, so the command only leaves them out")],
        {"split": flags},
    )


TRAINER = Trainer(
    "lerobot",
    "lerobot",
    target="lerobot",
    reads=("lerobot",),
    rules=(
        rules.frame_rate,
        rules.cameras_everywhere,
        partial(rules.vector, Role.ACTION),
        partial(rules.vector, Role.STATE, required=False),
        _something_to_see,
        rules.joined,
    ),
    file_rules=(
        partial(rules.named, Role.ACTION, ACTION),
        partial(rules.named, Role.STATE, STATE),
        _held_out,
    ),
    takes_last=_takes_last,
    statistics=_statistics,
    configure=_configure,
    fatal=("missing-statistics",),
    in_repository=False,
)
