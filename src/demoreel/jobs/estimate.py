"""Estimate how many steps and bytes an output will have, from a trial on a few episodes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from demoreel.contract.routes import HasRoutes
from demoreel.contract.writer import Writer
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.notes import Note
from demoreel.model.wording import byte_size
from demoreel.storage.source_file import is_remote

_TRIAL_EPISODES = 8
_CHEAP_BYTES = 1 << 30
_HOUR = 3600


@dataclass(frozen=True)
class Estimate:
    steps: int
    bytes: int
    notes: tuple[Note, ...] = ()


def estimate_output(
    dataset: Dataset, writer: Writer, thorough: bool, skip_bad: bool
) -> Estimate | None:
    """Return None if no trial episode is usable. A small job gets one trial unless `thorough`."""
    sizes = dataset.source.stored_bytes(dataset.numbers)
    trials = _TRIAL_EPISODES if thorough or sum(sizes) > _CHEAP_BYTES else 1
    tried_bytes = tried_steps = 0
    output_bytes, usable = 0.0, None
    for position in dataset.spread(trials):
        try:
            episode = dataset[position]
            if episode.length:
                output_bytes += writer.estimate_step_bytes(episode) * episode.length
                usable = episode
        except DamagedDataError:
            if not skip_bad:
                raise
        else:
            tried_bytes += sizes[position]
            tried_steps += episode.length
    if usable is None:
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
    notes = _route_notes(writer, usable, steps) if thorough else ()
    return Estimate(steps, round(output_bytes * steps / tried_steps) + side_bytes, notes)


def _route_notes(writer: Writer, episode: Episode, steps: int) -> tuple[Note, ...]:
    costs = []
    with suppress(DamagedDataError):
        for route in writer.try_routes(episode) if isinstance(writer, HasRoutes) else ():
            size, seconds = byte_size(round(route.step_bytes * steps)), route.step_seconds * steps
            time = (
                f"{seconds:.{1 if seconds >= 1 else 3}f} s"
                if seconds < _HOUR
                else f"{seconds / _HOUR:,.1f} h"
            )
            costs.append(f"{size} and {time} of CPU time with {route.option}")
    text = f"the JPEG cameras take about {', or '.join(costs)}"
    return (Note("note", text),) if costs else ()
