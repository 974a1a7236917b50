"""Plan how to read every log, from the first one and any topic map."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from demoreel.contract.alignment import SECOND, nominal_rate, steady_rate
from demoreel.contract.outputs import UniqueNames
from demoreel.contract.reader import ReadOptions
from demoreel.formats.ros.choosing import Picked, pick_by_type
from demoreel.formats.ros.errors import UnreadableError, UnusableTopicsError
from demoreel.formats.ros.fields import reading_for
from demoreel.formats.ros.images import Form
from demoreel.formats.ros.index import LogIndex
from demoreel.formats.ros.message_paths import joint_names
from demoreel.formats.ros.topic_map import MAX_BLOCK, STEP_TIME, Clock, Reading, TopicMap
from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note, without_topic
from demoreel.model.schema import Schema, Vector
from demoreel.model.wording import some_of

_NANOSECONDS = np.dtype(np.int64)
STEP_TIME_FIELD = Field(
    STEP_TIME, _NANOSECONDS, (), unit="ns", description="The step's time on the log's clock"
)
WRITE_A_MAP = "`demoreel info SRC --write-topics FILE`"
_PICKED = "topics are picked by type, and none is the action unless --action names it"
_MOST_LOGS_IN_DETAIL = 4
_CLOCKS_AGREE = SECOND


@dataclass(frozen=True)
class Plan:
    clock: Clock
    """The clock has either a topic or a rate."""
    readings: tuple[Reading, ...]
    fps: float | None
    known_topics: tuple[str, ...]
    """The first log has these topics."""
    exact_notes: bool
    """If this is unset, notes round their figures, so that those of similar logs get grouped."""


def make_plan(
    index: LogIndex, log: Path, topic_map: TopicMap | None, options: ReadOptions, logs: int
) -> tuple[Plan, list[Note]]:
    clock = topic_map.clock if topic_map else Clock()
    picked = _follow_map(index, log, topic_map, options) if topic_map else _pick(index, log)
    readings, notes = picked.readings, picked.notes
    readings = _in_published_order(index, readings, notes)
    if options.log_rate:
        clock = replace(clock, topic=None, rate=options.log_rate)
    is_assumed = not (clock.topic or clock.rate)
    if is_assumed:
        clock = replace(clock, topic=usual_clock(index, readings))
    times, _ = message_times(index, clock, readings)
    rates = {topic: steady_rate(np.sort(found)) for topic, found in times.items()}
    fps = clock.rate or nominal_rate(rates[clock.topic or ""])
    if is_assumed:
        text = f"the steps follow {clock.topic}, with each other topic's {clock.align} value"
        notes.append(Note("assumption", f"{text} (override: --resample HZ, or the topic map)"))
    if clock.topic and fps:
        text = f"the fps is {fps:g}, as {clock.topic} runs at {rates[clock.topic]:.2f} Hz"
        notes.append(Note("assumption", f"{text} in {log.name} (override: --fps)", "fps"))
    readings = [
        _in_blocks(reading, choice.block, rates[reading.topic], fps) if choice.block else reading
        for reading, choice in zip(readings, picked.choices, strict=True)
    ]
    if (bgr := options.bgr_cameras(schema_of(readings))) is not None:
        readings = [replace(reading, swapped=reading.field.name in bgr) for reading in readings]
        notes = list(without_topic(notes, "bgr"))
    readings += _alpha_readings(readings, notes)
    known = tuple(name for name, topic in index.topics.items() if len(topic.rows))
    if unused := [name for name in known if name not in times]:
        notes.append(Note("note", f"topics that no field reads: {some_of(sorted(unused), 8)}"))
    notes += _action_notes(readings)
    plan = Plan(clock, tuple(readings), fps and float(fps), known, logs <= _MOST_LOGS_IN_DETAIL)
    return plan, notes


def _alpha_readings(readings: Sequence[Reading], notes: list[Note]) -> list[Reading]:
    """Give a field of its own to each camera's alpha channel, unless that is only padding."""
    names, added = UniqueNames(schema_of(readings), keep_case=True), []
    for reading in (reading for reading in readings if reading.alpha == "apart"):
        camera = reading.field
        field = Field(names.claim(f"{camera.name}_alpha"), camera.dtype, camera.shape[:2])
        added.append(replace(reading, field=field, swapped=False, alpha="alone"))
        text = f"{camera.name} is read as RGB; its alpha channel is the field {field.name}"
        notes.append(Note("note", text))
    return added


def message_times(
    index: LogIndex, settings: Clock, readings: Sequence[Reading]
) -> tuple[dict[str, Array], list[Note]]:
    """Return the times of each topic's messages, in stored order."""
    held = {r.topic for r in readings if r.max_age == np.inf} - {settings.topic}
    wanted = dict.fromkeys([*(reading.topic for reading in readings), settings.topic or ""])
    topics = {n: index.topics[n] for n in wanted if n in index.topics and len(index.topics[n].rows)}
    stamped = [n for n, topic in topics.items() if topic.is_stamped and settings.time != "log"]
    delays = [
        np.median(topic.rows["logged"] - topic.rows["stamp"]) if name in stamped else 0
        for name, topic in topics.items()
        if name not in held or name not in stamped
    ]
    notes = []
    if settings.time == "auto" and delays and np.ptp(delays) > _CLOCKS_AGREE:
        stamped = []
        text = "the topics' stamps are not on one clock, so messages are timed as they were logged"
        notes.append(Note("warning", f'{text} (override: time = "header" in the topic map)'))
    elif settings.time != "log" and (bare := [name for name in topics if name not in stamped]):
        notes.append(
            Note("note", f"these topics have no stamps, so are timed as logged: {', '.join(bare)}")
        )
    return {n: t.rows["stamp" if n in stamped else "logged"] for n, t in topics.items()}, notes


def schema_of(readings: Sequence[Reading], chosen_by_user: bool = False) -> Schema:
    fields = [reading.field for reading in readings]
    vectors = {
        role: Vector(parts, chosen_by_user)
        for role in (Role.STATE, Role.ACTION)
        if (parts := tuple(field.name for field in fields if field.role is role))
    }
    return Schema([*fields, STEP_TIME_FIELD, *(r.time_field for r in readings)], vectors)


def usual_clock(index: LogIndex, readings: Sequence[Reading]) -> str:
    """Return the topic of the camera with the most frames, so that none is dropped."""

    def rank(reading: Reading) -> tuple[int, ...]:
        count = len(index.topics[reading.topic].rows)
        is_camera = reading.field.role is Role.CAMERA
        return count > 1, is_camera, reading.is_image, not reading.block, count

    return max(readings, key=rank).topic


def _pick(index: LogIndex, log: Path) -> Picked:
    picked = pick_by_type(index)
    if not picked.readings:
        topics = [f"{name} ({topic.channel.type})" for name, topic in index.topics.items()]
        reasons = "".join(f" {note.text}." for note in picked.notes)
        raise UnusableTopicsError(
            f"{log}: none of its topics is usable as a camera or a joint state. It has "
            f"{some_of(sorted(topics), 30) or 'no topics'}.{reasons} To read other types, write "
            f"a topic map with {WRITE_A_MAP}, edit it, and give it with --topics."
        )
    by_role = {
        role: ", ".join(
            f"{r.field.name} from {r.topic}" for r in picked.readings if r.field.role is role
        )
        for role in Role
    }
    chosen = "; ".join(f"{role}: {names}" for role, names in by_role.items() if names)
    text = f"{_PICKED}. {chosen} (override: --topics FILE, from {WRITE_A_MAP})"
    picked.notes.insert(0, Note("assumption", text))
    return picked


def _follow_map(index: LogIndex, log: Path, topic_map: TopicMap, options: ReadOptions) -> Picked:
    present = [name for name, topic in index.topics.items() if len(topic.rows)]
    clock_topic = None if options.log_rate else topic_map.clock.topic
    for topic in filter(None, [*(choice.topic for choice in topic_map.choices), clock_topic]):
        if topic not in present:
            close = get_close_matches(topic, present, 1)
            listed = f"It has {some_of(sorted(present), 12)}."
            advice = f"Did you mean {close[0]}?" if close else listed
            raise UsageError(f"{options.topics}: {log} has no message on {topic}. {advice}")
    picked = Picked(list(topic_map.choices))
    for choice in topic_map.choices:
        try:
            reading, notes = reading_for(index, choice, topic_map.clock)
        except UnreadableError as error:
            raise UsageError(
                f"{options.topics}: [fields.{choice.name}] cannot be read from {choice.topic} in "
                f"{log}: {error}. Change that field, or remove it."
            ) from error
        picked.readings.append(replace(reading, block=choice.block))
        picked.notes += notes
    return picked


def _in_published_order(
    index: LogIndex, readings: list[Reading], notes: list[Note]
) -> list[Reading]:
    """Leave joints unsorted if a command has no names, since that cannot be sorted with them."""
    named = [reading for reading in readings if reading.form is Form.JOINTS]
    sizes = {len(reading.joints) for reading in named}
    unnamed = [
        field.name
        for field in (reading.field for reading in readings if reading.form is Form.NUMBERS)
        if field.size > 1
        and not field.dimension_names
        and (field.role is Role.ACTION or field.size in sizes)
    ]
    if not unnamed:
        return readings
    named.sort(key=lambda reading: reading.field.role is not Role.STATE)
    published = [name for reading in named for name in joint_names(index.message(reading.topic, 0))]
    changed = {}
    for reading in named:
        ranked = dict.fromkeys((*published, *reading.joints))
        order = tuple(name for name in ranked if name in reading.joints)
        if reading.every_joint:
            field = replace(reading.field, dimension_names=order)
            changed[reading.field.name] = replace(reading, field=field, joints=order)
        if reading.field.role is not Role.STATE:
            continue
        start = f"the values of {some_of(unnamed)} have no names, so they"
        listed = f"{reading.topic} lists {', '.join(order)}"
        if reading.every_joint:
            text = f"{start} are taken to be in the order in which {listed}"
            notes.append(Note("assumption", f"{text} (override: joints in the topic map)"))
        elif order != reading.joints:
            text = f"{start} cannot follow `joints` of {reading.field.name}, while {listed}"
            notes.append(Note("warning", f"{text}. Check that `joints` is in the command's order"))
    return [changed.get(reading.field.name, reading) for reading in readings]


def _in_blocks(reading: Reading, block: int, rate: float | None, fps: float | None) -> Reading:
    if block is True:
        # One more than the average, for jitter.
        block = min(math.ceil(round((rate or 1) / (fps or rate or 1), 2)) + 1, MAX_BLOCK)
    field = reading.field
    names = f" [{', '.join(field.dimension_names)}]" if field.dimension_names else ""
    described = f"The last {block} samples of {field.description}{names}"
    field = replace(field, shape=(block, *field.shape), dimension_names=None, description=described)
    return replace(reading, field=field, block=block)


def _action_notes(readings: Sequence[Reading]) -> list[Note]:
    if any(reading.field.role is Role.ACTION for reading in readings):
        return []
    numbers = [r.field.name for r in readings if not (r.is_image or r.field.is_text)]
    option = f"--action, from {', '.join(numbers)}; or with " if numbers else ""
    text = f'a log does not say which topic is the action. Name it with {option}role = "action"'
    return [Note("warning", f"{text} in the topic map", "action")]
