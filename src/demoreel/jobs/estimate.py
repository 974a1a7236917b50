"""How many steps and bytes an output will have, from a trial on a few episodes."""

from __future__ import annotations

from dataclasses import dataclass

from demoreel.contract.writer import Writer
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError
from demoreel.storage.source_file import is_remote

_TRIAL_EPISODES = 8
_CHEAP_BYTES = 1 << 30


@dataclass(frozen=True)
class Estimate:
    steps: int
    bytes: int


def estimate_output(
    dataset: Dataset, writer: Writer, thorough: bool, skip_bad: bool
) -> Estimate | None:
    """None if no trial episode is usable. A small job gets one trial unless `thorough`."""
    sizes = dataset.source.stored_bytes(dataset.numbers)
    trials = _TRIAL_EPISODES if thorough or sum(sizes) > _CHEAP_BYTES else 1
    tried_bytes = tried_steps = 0
    output_bytes = 0.0
    for position in dataset.spread(trials):
        try:
            episode = dataset[position]
            if episode.length:
                output_bytes += writer.estimate_step_bytes(episode) * episode.length
        except DamagedDataError:
            if not skip_bad:
                raise
        else:
            tried_bytes += sizes[position]
            tried_steps += episode.length
    if not tried_steps:
        return None
    steps = round(tried_steps * sum(sizes) / max(tried_bytes, 1))
    scanned_bytes = _CHEAP_BYTES if thorough and not is_remote(dataset.path) else 0
    try:
        lengths = dataset.source.lengths(dataset.numbers, scanned_bytes)
        steps = steps if lengths is None else sum(lengths)
    except DamagedDataError:
        if not skip_bad:
            raise
    side_bytes = sum(path.stat().st_size for path in dataset.side_files.values())
    return Estimate(steps, round(output_bytes * steps / tried_steps) + side_bytes)
