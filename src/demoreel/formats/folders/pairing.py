"""Choose each step's row of every signal: by position, by stride or by time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from demoreel.contract import alignment
from demoreel.contract.alignment import SECOND, AlignmentError, Match, Timeline
from demoreel.contract.alignment_report import measure, timing_note, trim_notes
from demoreel.contract.trees import LazyArray
from demoreel.formats.folders.folder_map import TIME_UNITS, FolderMap
from demoreel.formats.folders.signals import Contents, Signal
from demoreel.formats.folders.step_numbers import check_numbering
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.model.wording import counted

STEP_TIME = "step_time"
_LEAVE_OUT = "or add --skip-bad to leave the episode out."
_RATE_TOLERANCE = 0.05
_AS_FAST = 1.25
"""A table keeps up with the steps if its period is at most this many of theirs."""
_LATEST_SECOND = 4e9


@dataclass(frozen=True)
class Plan:
    """The plan holds what a sample of the episodes has settled for all of them."""

    schema: Schema
    strides: Mapping[str, int]
    """These fields have several rows a step."""
    units: Mapping[str, str]
    """Each clock has one unit of time."""
    is_aligned: bool
    """If this is set, signals are paired by time."""
    clock: str | float | None
    """The steps follow this field, or have this rate."""
    fps: float | None = None
    exact_notes: bool = True
    has_increments: bool = False
    """If this is set, each row of the clock is one step, however uneven the times are."""


@dataclass
class Pairing:
    length: int
    rows: dict[str, range | Array] = field(default_factory=dict)
    finals: dict[str, int] = field(default_factory=dict)
    """These rows hold the observation after the last action."""
    stops: dict[str, int] = field(default_factory=dict)
    """The last step's rows end before these. They are given if the pairing is by time."""
    interpolated: dict[str, Match] = field(default_factory=dict)
    times: Array | None = None
    attrs: dict[str, Any] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)


def pair(contents: Contents, plan: Plan, given: FolderMap, place: Place) -> Pairing:
    signals = {name: contents.signals[name] for name in plan.schema if name in contents.signals}
    times = nanoseconds(contents, plan.units, place)
    if plan.is_aligned:
        try:
            return _by_time(contents, signals, times, plan, given, place)
        except AlignmentError as error:
            remedy = f"Check `time` and `time_unit` in the map, {_LEAVE_OUT}"
            raise DamagedDataError(place, str(error), remedy) from error
    trim = max(map(len, signals.values())) if contents.cut_short else given.trim
    pairing = _by_position(signals, plan, trim, place)
    if not given.pair_by_position:
        pairing.notes += check_numbering(signals, pairing.rows, pairing.finals, place)
    for name, rows in pairing.rows.items():
        if clock := signals[name].clock:
            pairing.times = times[clock][rows]
            pairing.notes += _evenness(clock, pairing.times, plan)
            break
    return pairing


def nanoseconds(contents: Contents, units: Mapping[str, str], place: Place) -> dict[str, Array]:
    """Return each clock's times. A video's own start when the earliest other clock does."""
    times = {}
    for name, clock in contents.clocks.items():
        values, scale = clock.values, TIME_UNITS[clock.unit or units.get(name, "s")]
        if float(np.abs(values).max()) * scale > _LATEST_SECOND * SECOND:
            problem = f"{name} has times that are too large for its unit"
            raise DamagedDataError(place, problem, "Give its `time_unit` in the map.")
        whole = values.astype(np.int64)
        times[name] = whole * scale + np.rint((values - whole) * scale).astype(np.int64)
    relative = {name for name, clock in contents.clocks.items() if clock.is_relative}
    start = min((int(t.min()) for name, t in times.items() if name not in relative), default=0)
    return {name: t + start * (name in relative) for name, t in times.items()}


def steps_in(rows: int, stride: int, frames: int | None) -> int:
    """Return the steps that a stride gives. A last, partial one counts if it has a frame."""
    return rows // stride if frames == rows // stride else -(-rows // stride)


def _by_position(signals: dict[str, Signal], plan: Plan, trim: int, place: Place) -> Pairing:
    roles = {name: plan.schema[name].role for name in signals}
    strides = {name: plan.strides.get(name, 1) for name in signals}
    cameras = [name for name in signals if signals[name].is_camera or roles[name] is Role.CAMERA]
    frames = min((-(-len(signals[n]) // strides[n]) for n in cameras), default=None)
    counts = {name: steps_in(len(signals[name]), strides[name], frames) for name in signals}
    actions = [name for name in signals if roles[name] is Role.ACTION]
    tables = [name for name in signals if name not in cameras]
    leader = min(actions or tables or cameras, key=counts.__getitem__)
    shortest = min(counts, key=counts.__getitem__)
    spare = {name: int(name not in actions) for name in signals}
    fits = all(0 <= counts[name] - counts[leader] <= spare[name] for name in signals)
    if not fits and max(counts.values()) - counts[shortest] > trim:
        odd = next(n for n in signals if not 0 <= counts[n] - counts[leader] <= spare[n])
        raise DamagedDataError(
            Place(signals[odd].file, place.episode),
            _both_counts(odd, leader, signals, cameras, strides),
            "Restore what is missing, or say in the map how they pair (`time`, `stride`, `trim` or "
            f"`attributes`), {_LEAVE_OUT}",
            "short-field",
        )
    length = counts[leader if fits else shortest]
    pairing = Pairing(length, {n: range(0, length * k, k) for n, k in strides.items()})
    pairing.finals = {n: length * strides[n] for n in signals if spare[n] and counts[n] > length}
    if not fits:
        for name in tables:
            values = signals[name].values
            if counts[name] > length + spare[name] and isinstance(values, np.ndarray | LazyArray):
                pairing.attrs[f"trimmed/{name}"] = np.asarray(values)[length * strides[name] :]
        longest = max(counts, key=counts.__getitem__)
        both = _both_counts(shortest, longest, signals, cameras, strides)
        left_out = counted(counts[longest] - length, "step")
        kept = ". Their rows are kept as the attributes trimmed/*" * bool(pairing.attrs)
        text = f"{both}, which leaves out {left_out} at the end{kept}"
        pairing.notes.append(Note("warning", text))
    if (fine := strides.get(str(plan.clock), 1)) > 1:
        # The rows after the last whole stride have no frame of their own, but are steps too.
        shared = min(len(signals[n]) for n, k in strides.items() if k == fine) if fits else 0
        steps = np.arange(min(len(signals[str(plan.clock)]), length * fine))
        if counts[str(plan.clock)] == length and shared > len(steps):
            steps = np.arange(shared)
            pairing.finals = {n: shared * strides[n] // fine for n in pairing.finals}
        pairing.length = len(steps)
        pairing.rows = {
            n: np.minimum(steps * k // fine, len(signals[n]) - 1) for n, k in strides.items()
        }
    return pairing


def _both_counts(
    first: str, second: str, signals: dict[str, Signal], cameras: list[str], strides: dict[str, int]
) -> str:
    def count(name: str) -> str:
        stride = f" at a stride of {strides[name]}" if strides.get(name, 1) > 1 else ""
        noun = "frame" if name in cameras else "row"
        return f"{name} has {counted(len(signals[name]), noun)}{stride}"

    return f"{count(first)} and {count(second)}"


def _evenness(name: str, times: Array, plan: Plan) -> list[Note]:
    """Report holes and drift in the times of steps that are paired by position."""
    if np.any(np.diff(times) < 0):
        return [Note("warning", f"the times in {name} go backwards")]
    notes = []
    times = alignment.distinct(times)
    if (missed := alignment.missed_between(times)).any():
        text = f"steps are not evenly spaced, since {name} has gaps"
        longest = f", the longest {np.diff(times)[missed > 0].max() / 1e6:,.0f} ms"
        notes.append(Note("warning", text + longest * plan.exact_notes))
    return notes + _drift(name, times, plan)


def _drift(name: str, times: Array, plan: Plan) -> list[Note]:
    rate = alignment.steady_rate(times)
    if not (rate and plan.fps) or abs(rate / plan.fps - 1) <= _RATE_TOLERANCE:
        return []
    shown = round(rate, 0 if rate > 5 else 1)
    return [Note("warning", f"{name} runs at {shown:g} Hz, where the dataset has {plan.fps:g} fps")]


def _by_time(
    contents: Contents,
    signals: dict[str, Signal],
    times: dict[str, Array],
    plan: Plan,
    given: FolderMap,
    place: Place,
) -> Pairing:
    notes: list[Note] = []
    clocks = {name: _required_clock(name, contents, place) for name in signals}
    orders = {clock: np.argsort(times[clock], kind="stable") for clock in clocks.values()}
    for clock, order in orders.items():
        if np.any(np.diff(order) < 0):
            notes.append(Note("warning", f"the rows of {clock} are out of order, and are sorted"))
    nearest = {clocks[name] for name in signals if is_image(plan, name)}
    if not isinstance(plan.clock, str) or contents.clocks[clocks[plan.clock]].is_relative:
        # A fixed rate or a video was started at a row, so the steps fall on rows. With the least
        # jitter or rounding, the latest row would be now this one and now the one before.
        periods = {clock: alignment.usual_period(times[clock][orders[clock]]) for clock in orders}
        step = (
            periods[clocks[plan.clock]]
            if isinstance(plan.clock, str)
            else SECOND / (plan.clock or 1)
        )
        nearest |= {clock for clock, period in periods.items() if 0 < period <= step * _AS_FAST}
    lines: dict[tuple[str, str, float | None], Timeline] = {}
    keys = {}
    for name, clock in clocks.items():
        settings = given.settings_of(name)
        align = settings.align or ("nearest" if clock in nearest else "latest")
        if align == "linear" and (plan.schema[name].dtype.kind != "f" or is_image(plan, name)):
            align = "latest"
        keys[name] = key = clock, align, settings.max_age
        lines.setdefault(key, Timeline(times[clock][orders[clock]], align, settings.max_age))
    if isinstance(plan.clock, str) and plan.has_increments:
        # A step that filled a gap would repeat an increment, and one for two rows would lose one.
        steps = alignment.shared_steps(list(lines.values()), lines[keys[plan.clock]].times, notes)
        notes += _evenness(plan.clock, steps, plan)
    elif isinstance(plan.clock, str):
        ticks = alignment.with_gaps_filled(alignment.distinct(lines[keys[plan.clock]].times))
        steps = alignment.shared_steps(list(lines.values()), ticks, notes)
        notes += _drift(plan.clock, steps, plan)
    else:
        steps = alignment.shared_steps(list(lines.values()), plan.clock or 1, notes)
    pairing = Pairing(len(steps), times=steps, notes=notes)
    matches = {key: line.match(steps) for key, line in lines.items()}
    for key, line in lines.items():
        if plan.has_increments and key[0] == clocks.get(str(plan.clock)):
            rows = np.searchsorted(line.times, steps[0]) + np.arange(len(steps))
            matches[key] = Match(rows, np.zeros_like(steps), np.zeros_like(steps))
    labels = {key: name for name, key in reversed(keys.items()) if name != key[0]}
    labels |= {key: name for name, key in keys.items() if is_image(plan, name)}
    for key, line in lines.items():
        label = labels.setdefault(key, key[0])
        if where := alignment.staleness(line, matches[key], steps):
            remedy = f"Raise max_age under [fields] in the map, {_LEAVE_OUT}"
            raise DamagedDataError(place, f"{label} has no sample {where}", remedy)
        timing = measure([(line, matches[key])])
        pairing.attrs |= {f"timing/{label}/{k}": value for k, value in vars(timing).items()}
        shown = {"is_image": is_image(plan, label), "exact": plan.exact_notes}
        columns = [name for name, own in keys.items() if own == key and name != key[0]]
        is_shared = not shown["is_image"] and len(columns) > 1
        subject = f"the table that holds {label}" if is_shared else label
        notes.append(timing_note(subject, line, timing, len(steps), **shown))
    notes += trim_notes(
        [(labels[key], line) for key, line in lines.items()], steps, plan.exact_notes
    )
    end = steps[-1] + alignment.usual_period(steps) - alignment.SAME_INSTANT
    for name, key in keys.items():
        pairing.rows[name] = orders[key[0]][matches[key].samples]
        pairing.stops[name] = int(np.searchsorted(lines[key].times, end))
        if matches[key].weight is not None:
            pairing.interpolated[name] = matches[key]
            pairing.rows[name] = orders[key[0]]
    return pairing


def is_image(plan: Plan, name: str) -> bool:
    found = plan.schema[name]
    return found.role in (Role.CAMERA, Role.DEPTH) or found.encoded


def clock_of(name: str, contents: Contents) -> str:
    """Return a signal's own clock, or else the only one that has a time for each of its rows."""
    signal = contents.signals[name]
    fitting = [key for key, times in contents.clocks.items() if len(times.values) == len(signal)]
    return signal.clock or (fitting[0] if len(fitting) == 1 else "")


def _required_clock(name: str, contents: Contents, place: Place) -> str:
    signal, clocks = contents.signals[name], contents.clocks
    if (clock := clock_of(name, contents)) and len(clocks[clock].values) == len(signal):
        return clock
    offered = [signal.clock] if signal.clock else list(clocks)
    counts = ", ".join(f"{clock} has {len(clocks[clock].values):,}" for clock in offered[:4])
    raise DamagedDataError(
        Place(signal.file, place.episode),
        f"{name} has {counted(len(signal), 'frame' if signal.is_camera else 'row')}, and {counts}",
        f"Give it a `time` in the map that has one value for each, {_LEAVE_OUT}",
        "short-field",
    )
