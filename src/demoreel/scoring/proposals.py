"""Turn scores into marks that a person can accept or reject."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from demoreel.edit.marks_file import Marks
from demoreel.model.dataset import Dataset
from demoreel.scoring.channels import FEWEST_STEPS, Channels
from demoreel.scoring.motion import measure_motion
from demoreel.scoring.result import ScoreReport

_SHORTEST_TRIM_SECONDS, _SHORTEST_TRIM_SHARE = 1, 0.1


def propose_marks(
    report: ScoreReport, dataset: Dataset, marks: Marks | None = None, subtasks: bool = False
) -> Marks:
    """Return the marks with new proposals in place of the old ones.

    What a person has marked or reviewed stays as it is.

    Args:
        report: The scores of `dataset`, whose steps must be the source's.
        dataset: The dataset that the marks will name.
        marks: The marks so far.
        subtasks: Also propose subtask spans, for episodes that have none.
    """
    marks = marks or Marks()
    marks.check_dataset(dataset)
    drop, keep, lags = set(marks.drop), dict(marks.keep), dict(marks.lags)
    labels, proposed, reviewed = dict(marks.labels), dict(marks.proposed), set(marks.reviewed)
    for position, score in enumerate(report.episodes):
        number = score.episode
        if number in reviewed:
            continue
        old, reasons = proposed.pop(number, {}), {}
        drop -= {number} if "drop" in old else set()
        keep[number] = () if "keep" in old else keep.get(number, ())
        lags[number] = {} if "lags" in old else lags.get(number, {})
        labels[number] = {k: v for k, v in labels.get(number, {}).items() if k not in old}
        if number in drop or keep[number]:
            continue
        if faults := [flag.reason for flag in score.flags if flag.drop]:
            drop.add(number)
            reasons["drop"] = "; ".join(faults)
        start, stop = score.moving or (0, score.length)
        rate = dataset.fps or score.length * _SHORTEST_TRIM_SHARE
        if not faults and max(start, score.length - stop) >= _SHORTEST_TRIM_SECONDS * rate > 0:
            keep[number] = [(start, stop)]
            reasons["keep"] = f"the robot stands still before step {start} and from step {stop}"
        if score.lags and not faults and not lags[number]:
            lags[number] = score.lags
            reasons["lags"] = "; ".join(f.reason for f in score.flags if f.code.endswith("-lag"))
        wanted = subtasks and score.subtasks and "subtasks" not in labels[number]
        if wanted and not dataset[position].labels.subtasks:
            labels[number] = {**labels[number], "subtasks": list(map(list, score.subtasks))}
            reasons["subtasks"] = "cut at gripper events and pauses"
        proposed[number] = reasons
    changed = replace(marks, drop=drop, keep=keep, lags=lags, labels=labels, proposed=proposed)
    return Marks.from_json(changed.named_for(dataset).to_json())


def proposed_subtasks(
    channels: Channels, dataset: Dataset, position: int
) -> list[tuple[int, int, str]]:
    """Return one episode's proposed spans, without scoring the others."""
    values = channels.read(dataset[position])
    if len(values) < FEWEST_STEPS or not values.size or not np.isfinite(values).all():
        return []
    with np.errstate(all="ignore"):
        return list(measure_motion(channels, values).subtasks)
