"""Put one log's topics on one clock, and store the result."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demoreel.contract import alignment
from demoreel.contract.alignment import AlignmentError, Match, Timeline
from demoreel.contract.alignment_report import measure, timing_note, trim_notes
from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.index import LogIndex, channel_from_json, channel_to_json, pack, unpack
from demoreel.formats.ros.message_paths import member_names
from demoreel.formats.ros.plan import Plan, message_times
from demoreel.formats.ros.samples import Collector, Frames, Stream, Video, collect
from demoreel.formats.ros.topic_map import STEP_TIME, Reading
from demoreel.model.column import Array
from demoreel.model.notes import Note

LEAVE_OUT = "add --skip-bad to leave the log out."
_RATE_TOLERANCE = 0.05
_MOST_BLOCK_BYTES = 1 << 30
_CALIBRATION_TYPES = ("CameraInfo", "CameraCalibration")
_CALIBRATION = re.compile("height|width|distortion_model|[dkrp]", re.IGNORECASE)
Timed = list[tuple[Stream, Timeline]]


@dataclass
class Aligned:
    chunks: Array
    damage: str | None
    attrs: dict[str, Any]
    arrays: dict[str, Array] = field(default_factory=dict)
    """These are each field's values or, for an image, the numbers of its frames."""
    frames: dict[str, Frames] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    problems: dict[str, tuple[str, str]] = field(default_factory=dict)
    """These fields cannot be read. Each has a cause and a remedy."""
    failure: tuple[str, str] | None = None
    """This is the cause and the remedy if there are no steps at all."""

    @property
    def size(self) -> int:
        arrays = [self.chunks, *self.arrays.values(), *(f.rows for f in self.frames.values())]
        return sum(array.nbytes for array in arrays) + (8 << 10)

    def to_json(self) -> dict[str, Any]:
        frames = {
            name: [channel_to_json(channel), pack(rows), pack(keys), [h.hex() for h in headers]]
            for name, (channel, rows, keys, headers) in self.frames.items()
        }
        return vars(self) | {
            "chunks": pack(self.chunks),
            "arrays": {name: pack(values) for name, values in self.arrays.items()},
            "frames": frames,
            "notes": [[note.kind, note.text] for note in self.notes],
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Aligned:
        frames = {}
        for name, (channel, rows, keys, in_hex) in content["frames"].items():
            headers = tuple(map(bytes.fromhex, in_hex))
            frames[name] = Frames(channel_from_json(channel), unpack(rows), unpack(keys), headers)
        rebuilt: dict[str, Any] = {
            "chunks": unpack(content["chunks"]),
            "arrays": {name: unpack(values) for name, values in content["arrays"].items()},
            "frames": frames,
            "notes": [Note(*note) for note in content["notes"]],
        }
        return cls(**(content | rebuilt))


def align_log(index: LogIndex, plan: Plan) -> Aligned:
    result = Aligned(index.store.chunks, damage=index.damage, attrs=dict(index.metadata))
    times, result.notes = message_times(index, plan.clock, plan.readings)
    timed: list[tuple[Collector, Timed]] = []
    for collector in collect(index, plan.readings):
        reading = collector.reading
        try:
            timed.append((collector, _timed_streams(collector, times)))
        except UnreadableError as error:
            remedy = f"Drop the field from the topic map, or {LEAVE_OUT}"
            result.problems[reading.field.name] = f"{reading.topic}: {error}", remedy
    timelines = [(c.reading.topic, line) for c, streams in timed for _, line in streams]
    try:
        steps = _steps(plan, times, [line for _, line in timelines], result.notes)
    except AlignmentError as error:
        remedy = f"Compare the topics in `demoreel info`, and edit the topic map, or {LEAVE_OUT}"
        result.failure = next(iter(result.problems.values()), (str(error), remedy))
        return result
    result.arrays[STEP_TIME] = steps
    for collector, streams in timed:
        _add_field(result, index, plan, collector, streams)
    result.notes += trim_notes(timelines, steps, plan.exact_notes)
    result.notes += _clock_notes(plan, steps)
    result.notes += _left_out(index, plan)
    _add_calibration(result, index)
    result.notes = list(dict.fromkeys(result.notes))
    return result


def _timed_streams(collector: Collector, times: Mapping[str, Array]) -> Timed:
    if collector.problem:
        raise UnreadableError(collector.problem)
    reading, timed = collector.reading, []
    every = times[reading.topic]
    for stream in collector.streams(len(every)):
        if len(stream.positions) < (reading.block or 1):
            raise UnreadableError(f"too few messages have a value at {reading.path or 'all'}")
        order = np.lexsort((stream.positions, every[stream.positions]))
        stream = replace(stream, positions=stream.positions[order], values=stream.values[order])
        if np.any(np.diff(stream.positions) < 0):
            collector.remarks.append("some messages are out of order, and are sorted by time")
        line = Timeline(every[stream.positions], reading.align, reading.max_age, reading.block or 1)
        timed.append((stream, line))
    return timed


def _steps(
    plan: Plan, times: Mapping[str, Array], lines: Sequence[Timeline], notes: list[Note]
) -> Array:
    """Return the steps' times, from when every topic has begun until the first has ended."""
    settings = plan.clock
    if not lines or (settings.topic and settings.topic not in times):
        raise AlignmentError(f"the clock, {settings.topic}, has no message in this log")
    if settings.rate:
        return alignment.shared_steps(lines, settings.rate, notes)
    ticks = alignment.distinct(np.sort(times[settings.topic or ""]))
    ticks = alignment.with_gaps_filled(ticks) if settings.fill_gaps else ticks
    return alignment.shared_steps(lines, ticks, notes)


def _add_field(
    result: Aligned, index: LogIndex, plan: Plan, collector: Collector, streams: Timed
) -> None:
    reading, steps = collector.reading, result.arrays[STEP_TIME]
    name = reading.field.name
    fits = [(line, line.match(steps)) for _, line in streams]
    timing = measure(fits)
    result.attrs |= {f"timing/{name}/{key}": value for key, value in vars(timing).items()}
    if reading.max_age != np.inf or reading.is_image:
        shown = {"is_image": reading.is_image, "exact": plan.exact_notes}
        result.notes.append(timing_note(reading.topic, fits[0][0], timing, len(steps), **shown))
    result.notes += [Note("warning", f"{reading.topic}: {text}") for text in collector.remarks]
    if problem := _staleness(reading, fits, steps) or _excess(reading, len(steps)):
        result.problems[name] = problem
        return
    back = np.arange(1 - (reading.block or 1), 1)
    taken = [match.samples[:, np.newaxis] + back for _, match in fits]
    used = np.min([line.times[at] for (line, _), at in zip(fits, taken, strict=True)], axis=0)
    result.arrays[reading.time_field.name] = used if reading.block else used[:, 0]
    if reading.is_image:
        result.arrays[name] = streams[0][0].values[taken[0][:, 0]]
        result.frames[name] = _frames(index, collector)
        return
    size = int(np.prod(reading.sample_shape))
    quaternions = alignment.quaternion_starts(reading.field.dimension_names or ())
    values = np.empty((len(steps), len(back), size), reading.field.dtype)
    for (stream, _), (_, match), at in zip(streams, fits, taken, strict=True):
        if match.weight is None:
            values[:, :, stream.dimensions] = stream.values[at]
        else:
            mixed = alignment.interpolate(stream.values, match, quaternions)
            values[:, :, stream.dimensions] = mixed[:, np.newaxis]
    result.arrays[name] = values.reshape(len(steps), *reading.field.known_shape)


def _frames(index: LogIndex, collector: Collector) -> Frames:
    topic = index.topics[collector.reading.topic]
    if isinstance(collector, Video):
        rows, header_of = topic.rows[collector.positions], np.array(collector.header_of)
        return Frames(topic.channel, rows, header_of, tuple(collector.headers))
    return Frames(topic.channel, topic.rows, np.zeros(0, int), ())


def _staleness(
    reading: Reading, fits: Sequence[tuple[Timeline, Match]], steps: Array
) -> tuple[str, str] | None:
    for line, match in fits:
        if where := alignment.staleness(line, match, steps):
            return (
                f"{reading.topic} has no message {where}",
                "Raise max_age in the topic map (`demoreel info SRC --write-topics FILE` writes "
                f"one; inf suits a topic that only reports changes), or {LEAVE_OUT}",
            )
    return None


def _excess(reading: Reading, steps: int) -> tuple[str, str] | None:
    size = steps * reading.field.size * reading.field.dtype.itemsize
    if reading.is_image or size <= _MOST_BLOCK_BYTES:
        return None
    problem = f"{reading.topic} gives over {_MOST_BLOCK_BYTES >> 30} GiB of numbers, the limit"
    return problem, "Narrow its path or its block in the topic map."


def _clock_notes(plan: Plan, steps: Array) -> list[Note]:
    topic, notes = plan.clock.topic, []
    if topic and not plan.clock.fill_gaps and alignment.missed_between(steps).any():
        text = f"steps are not evenly spaced, since {topic} has gaps"
        notes.append(Note("warning", f"{text}; {STEP_TIME} has their real times"))
    rate = alignment.steady_rate(steps) if topic else None
    if rate and plan.fps and abs(rate / plan.fps - 1) > _RATE_TOLERANCE:
        shown = round(rate, 0 if rate > 5 else 1)
        text = f"{topic} runs at {shown:g} Hz, where the first log has {plan.fps:g}"
        notes.append(Note("warning", f"{text}; --resample puts all logs on one rate"))
    return notes


def _left_out(index: LogIndex, plan: Plan) -> list[Note]:
    used = {*plan.known_topics, *(reading.topic for reading in plan.readings)}
    new = [name for name, topic in index.topics.items() if len(topic.rows) and name not in used]
    lists = {"topics that the first log lacks": new, "attachments": index.attachments}
    return [
        Note("warning", f"{what} are left out: {', '.join(names)}")
        for what, names in lists.items()
        if names
    ]


def _add_calibration(result: Aligned, index: LogIndex) -> None:
    for name, topic in index.topics.items():
        if topic.channel.short_type in _CALIBRATION_TYPES and len(topic.rows):
            with suppress(UnreadableError):
                message = index.message(name, 0)
                for member in filter(_CALIBRATION.fullmatch, member_names(message)):
                    value = np.asarray(getattr(message, member))
                    if value.dtype.kind in "iufU":
                        key = f"calibration/{name.lstrip('/')}/{member.lower()}"
                        result.attrs[key] = value.tolist()
