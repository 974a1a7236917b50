"""Infer the fields, the strides and the rate from a few episodes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from demoreel.contract import alignment
from demoreel.contract.rates import as_rate
from demoreel.contract.roles import is_ending, signal_role
from demoreel.contract.trees import field_of
from demoreel.formats.folders.columns import image_files
from demoreel.formats.folders.folder_map import MAX_STRIDE, TIME_UNITS, FolderMap, is_named
from demoreel.formats.folders.increments import check_increments, find_increments, off_the_steps
from demoreel.formats.folders.pairing import STEP_TIME, Plan, clock_of, nanoseconds, steps_in
from demoreel.formats.folders.signals import Contents, Signal, Times, Video, columns_of
from demoreel.media.images import ImageError
from demoreel.media.video_column import open_video
from demoreel.model.errors import DamagedDataError, Place, UsageError
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema, Vector, can_join
from demoreel.model.stored import LazyFiles
from demoreel.model.wording import counted, some_of

INSTRUCTION = "language_instruction"
_COUNTER = re.compile(
    r"(^|[\W_])(id|idx|index|step|frame|count|seq|episode|label|[nm]s)$|time|stamp"
)
_UNIT_IN_NAME = re.compile(r"[\W_](s|ms|us|ns)\W?$")
_UNIT_WORDS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_EPOCH_SECONDS = 5e8, 4e9
_RATES_AGREE = 0.1


def infer_plan(samples: Sequence[Contents], given: FolderMap) -> tuple[Plan, list[Note]]:
    """Return the plan for every episode, and what it assumes."""
    notes: list[Note] = []
    fields = _fields(samples, given)
    units = _units(samples, notes)
    clocks = {signal.clock for sample in samples for signal in sample.signals.values()} - {""}
    is_aligned = len(clocks) > 1 or bool(clocks and isinstance(given.clock, int | float))
    if isinstance(given.clock, int | float) and not clocks:
        raise UsageError(f"{given.label}: a clock in Hz needs times. Give a `time`, or use `fps`.")
    main = _main_signals(fields, given)
    fields = {n: f for n, f in fields.items() if n in main or _is_per_step(n, main, samples, given)}
    if all(field.is_text for field in fields.values()):
        raise UsageError(f"{given.label} gives no numbers or images by step. Check its paths.")
    if isinstance(given.clock, str) and given.clock not in fields:
        raise _unknown(given, "clock", given.clock, list(fields))
    strides = {} if is_aligned else _strides(fields, samples, given, units, notes)
    clock = given.clock or (_usual_clock(fields, samples[0], notes) if is_aligned else None)
    vectors = {role: _vector(role, fields, given) for role in (Role.STATE, Role.ACTION)}
    fields |= _instruction(fields, samples, given)
    if is_aligned:
        described = "The step's time on the recording's clock"
        fields[STEP_TIME] = Field(STEP_TIME, np.dtype("i8"), (), unit="ns", description=described)
    schema = Schema(fields.values(), {role: found for role, found in vectors.items() if found})
    plan = Plan(schema, strides, units, is_aligned, clock)
    increments = find_increments(fields, samples, given) if is_aligned or strides else []
    check_increments(increments, plan, samples[0], given)
    uneven = off_the_steps(fields, plan, clock, samples[0])
    if gathered := [name for name in uneven if is_gathered(fields[name])]:
        text = "each step has the summed reward, or any end, of all its rows in"
        notes.append(Note("note", f"{text} {some_of(gathered)}"))
    fps = _fps(plan, samples, given, notes)
    return replace(plan, fps=fps, has_increments=bool(increments)), notes


def _unknown(given: FolderMap, setting: str, name: str, known: Sequence[str]) -> UsageError:
    return UsageError(
        f"{given.label}: {setting} names {name!r}, which the episodes do not have. Choose from: "
        f"{some_of(known, 30)}."
    )


def _fields(samples: Sequence[Contents], given: FolderMap) -> dict[str, Field]:
    """Return a field for every signal that may be one."""
    fields = {}
    names = dict.fromkeys(name for sample in samples for name in sample.signals)
    for glob in given.fields if not given.preset else ():
        if not columns_of([glob], list(names)):
            raise _unknown(given, "[fields]", glob, list(names))
    for name in names:
        holders = [sample for sample in samples if name in sample.signals]
        if not is_named(name, given.attributes):
            found = [_field(name, sample, given) for sample in holders]
            alike = Counter((field.shape, field.is_text) for field in found).most_common(1)[0][0]
            fitting = [field for field in found if (field.shape, field.is_text) == alike]
            field = replace(fitting[0], dtype=np.result_type(*(each.dtype for each in fitting)))
            is_needed = field.role is Role.CAMERA or is_named(name, [*given.state, *given.action])
            if not is_needed and not field.encoded and not any(f.is_text for f in found):
                shapes = {each.shape for each in found}
                if shapes != {field.shape} and len(set(map(len, shapes))) == 1:
                    sizes = zip(*shapes, strict=True)
                    shape = tuple(n[0] if len(set(n)) == 1 else None for n in sizes)
                    field = replace(field, shape=shape, dimension_names=None)
            fields[name] = replace(field, optional=len(holders) < len(samples) and not is_needed)
    return fields


def _field(name: str, contents: Contents, given: FolderMap) -> Field:
    signal, settings = contents.signals[name], given.settings_of(name)
    values = signal.values
    if isinstance(values, Video):
        field = open_video(values.file, name, Place(signal.file, field=name)).field
    else:
        try:
            rows = image_files(values, settings, name) if isinstance(values, LazyFiles) else values
            field = field_of(name, rows)
        except ImageError as error:
            raise DamagedDataError(Place(signal.file, field=name), str(error)) from error
    if settings.near:
        field = Field(name, np.dtype(np.float32), (*field.shape[:2], 1), Role.DEPTH, unit="m")
    # A text file writes 0.0 as 0, and a later episode may have fractions.
    if signal.is_spelled and field.dtype == np.int64 and not _COUNTER.search(name.lower()):
        is_exact = np.abs(np.asarray(values)).max() < 1 << 53
        field = replace(field, dtype=np.dtype(float)) if is_exact else field
    is_bookkeeping = name == signal.clock or name.endswith(("timestamp", "timestamps"))
    guessed = signal_role(field) if field.role is Role.OTHER else field.role
    role = Role(settings.role) if settings.role else Role.OTHER if is_bookkeeping else guessed
    for vector, globs in ((Role.STATE, given.state), (Role.ACTION, given.action)):
        role = vector if is_named(name, globs) and role is not Role.CAMERA else role
    if role is Role.CAMERA and field.encoded:
        field = replace(field, shape=(*field.shape[:2], 3))
    if role is Role.CAMERA and (field.dtype != np.uint8 or field.shape[2:] != (3,)):
        raise UsageError(f"{given.label}: {name} is not 8-bit colour. Give it another role.")
    dtype = np.dtype(settings.dtype) if settings.dtype and not field.is_text else field.dtype
    names = _dimension_names(field, settings.names or signal.columns, contents, given)
    return replace(
        field, dtype=dtype, role=role, unit=settings.unit or field.unit, dimension_names=names
    )


def _dimension_names(
    field: Field, names: Sequence[str], contents: Contents, given: FolderMap
) -> tuple[str, ...] | None:
    if len(names) == 1 and field.size > 1:
        listed = contents.signals.get(names[0])
        stored: Any = listed.values if listed else contents.attrs.get(names[0], ())
        names = list(map(str, np.ravel(stored)))
    if names and len(names) != field.size and not given.preset:
        raise UsageError(
            f"{given.label}: {field.name} has {counted(field.size, 'value')} and "
            f"{counted(len(names), 'name')}. Give one name for each."
        )
    return tuple(names) if len(names) == field.size and len(field.shape) == 1 else None


def _main_signals(fields: dict[str, Field], given: FolderMap) -> list[str]:
    """Return those that are never taken for attributes, whatever their length."""
    declared = [*given.state, *given.action, *(name for name in given.fields if "*" not in name)]
    return [
        name
        for name, field in fields.items()
        if field.role in (Role.CAMERA, Role.DEPTH) or is_named(name, declared)
    ]


def _is_per_step(name: str, main: list[str], samples: Sequence[Contents], given: FolderMap) -> bool:
    """Say no only where the length rules it out. Any other mismatch is refused when pairing."""
    holders = [sample for sample in samples if name in sample.signals]
    if any(sample.signals[name].clock or sample.signals[name].is_camera for sample in holders):
        return True
    counts = [len(sample.signals[name]) for sample in holders]
    steps = [usual_length(sample, main) for sample in holders]
    if all(2 * n < length or n == 1 < length for n, length in zip(counts, steps, strict=True)):
        return False
    is_constant = len(set(counts)) == 1 and len(set(steps)) > 1
    return not is_constant or all(abs(counts[0] - length) <= 1 + given.trim for length in steps)


def usual_length(contents: Contents, main: Sequence[str]) -> int:
    """Return the length of the main signals, or else the one that most of the values have."""
    signals = contents.signals
    if lengths := [len(signals[name]) for name in main if name in signals]:
        return max(lengths) if not min(lengths) else min(lengths)
    weights: Counter[int] = Counter()
    for signal in signals.values():
        weights[len(signal)] += len(signal) * (1 + (len(getattr(signal.values, "shape", ())) > 1))
    return weights.most_common(1)[0][0]


def guess_unit(name: str, times: Times) -> str:
    """Return the unit that the name ends in, or that gives dates, or a rate up to 1,000 Hz."""
    if found := _UNIT_IN_NAME.search(name):
        return found[1]
    values, (earliest, latest) = np.sort(times.values.astype(float)), _EPOCH_SECONDS
    intervals = np.diff(values)[np.diff(values) > 0]
    period = float(np.median(intervals)) if len(intervals) else 0
    for unit, scale in TIME_UNITS.items():
        if earliest < values[0] * scale / 1e9 < latest and period * scale < 1e10:
            return unit
    return next((unit for unit, scale in TIME_UNITS.items() if period * scale <= 1.5e9), "ns")


def _units(samples: Sequence[Contents], notes: list[Note]) -> dict[str, str]:
    units: dict[str, str] = {}
    for sample in samples:
        for name, times in sample.clocks.items():
            if not times.unit and name not in units:
                units[name] = guess_unit(name, times)
    for unit in dict.fromkeys(units.values()):
        names = some_of([name for name in units if units[name] == unit], 3)
        text = f"the unit of {names} is taken to be {_UNIT_WORDS[unit]}"
        notes.append(Note("assumption", f"{text} (override: time_unit in the map)"))
    return units


def _strides(
    fields: dict[str, Field],
    samples: Sequence[Contents],
    given: FolderMap,
    units: dict[str, str],
    notes: list[Note],
) -> dict[str, int]:
    cameras = [name for name, field in fields.items() if field.role is Role.CAMERA]
    strides, guessed = {}, []
    for name in fields:
        stride = given.settings_of(name).stride
        if not stride and name not in cameras:
            votes = Counter(_stride(name, cameras, sample, units) for sample in samples)
            stride, count = votes.most_common(1)[0]
            stride = stride if 2 * count > len(samples) else 1
            guessed += [name] * (stride > 1)
        if stride > 1:
            strides[name] = stride
    if given.clock or not guessed:
        return strides
    fastest = max(guessed, key=lambda name: fields[name].role is Role.ACTION)
    keep_all = f'clock = "{fastest}" in the map keeps every row, and repeats the frames'
    for stride in sorted({strides[name] for name in guessed}):
        names = some_of([name for name in guessed if strides[name] == stride], 3)
        text = f"one row in {stride} has a frame, and only that row is kept of {names}"
        notes.append(Note("assumption", f"{text} (override: {keep_all})"))
    return strides


def is_gathered(field: Field) -> bool:
    """Say whether a step's value comes from all of its rows, rather than from the first."""
    is_numeric = not field.is_text and not field.varies
    return is_numeric and (field.role is Role.REWARD or is_ending(field))


def _stride(name: str, cameras: list[str], sample: Contents, units: dict[str, str]) -> int:
    present = [sample.signals[camera] for camera in cameras if camera in sample.signals]
    if not present or name not in sample.signals:
        return 1
    signal, camera = sample.signals[name], min(present, key=len)
    rows, frames = len(signal), len(camera)
    if rows <= frames + 1:
        return 1
    strides = range(2, min(frames, MAX_STRIDE) + 1)
    fitting = (
        stride
        for steps in (frames, frames - 1)
        for stride in sorted(strides, key=lambda k: abs(k * steps - rows))
        if steps_in(rows, stride, frames) == steps
        # With few frames, some stride would fit almost any count but for a spare frame.
        and (steps == frames or rows == stride * steps or 8 * stride <= frames)
    )
    stride = next(fitting, 1)
    # A video that is cut short can have half as many frames by chance.
    fast, slow = _rate(signal, sample, units), _rate(camera, sample, units)
    return 1 if fast and slow and abs(fast / slow / stride - 1) > _RATES_AGREE else stride


def _rate(signal: Signal, sample: Contents, units: Any) -> float | None:
    if signal.clock:
        return alignment.steady_rate(np.sort(nanoseconds(sample, units, Place())[signal.clock]))
    if isinstance(signal.values, Video):
        return alignment.steady_rate(np.rint(signal.values.seconds * 1e9).astype(np.int64))
    return None


def _usual_clock(fields: dict[str, Field], sample: Contents, notes: list[Note]) -> str:
    """Return the camera with the most frames, so that none is dropped, or else the action."""

    def rank(name: str) -> tuple[bool, bool, int]:
        role = fields[name].role
        return role is Role.CAMERA, role is Role.ACTION, len(sample.signals[name])

    clock = max((n for n in fields if n in sample.signals and not fields[n].optional), key=rank)
    text = f"the steps follow {clock}, with each table's latest row and each camera's nearest frame"
    if (own := sample.clocks.get(sample.signals[clock].clock)) and own.is_relative:
        text = (
            f"the steps follow {clock}, which is taken to start with the earliest other signal; "
            "each table gives its nearest row, or its latest if it is slower than the video"
        )
    notes.append(Note("assumption", f"{text} (override: clock and align in the map)"))
    return clock


def _vector(role: Role, fields: dict[str, Field], given: FolderMap) -> Vector | None:
    globs = given.state if role is Role.STATE else given.action
    usable = [name for name, field in fields.items() if can_join(field) and not field.video]
    for glob in globs if not given.preset else ():
        if not columns_of([glob], usable):
            if glob in fields:
                raise UsageError(
                    f"{given.label}: {glob} cannot be part of the {role}, as it is not numbers of "
                    "one shape in every row. Correct the files, or name another field."
                )
            raise _unknown(given, role.value, glob, usable)
    parts = columns_of(globs, usable)
    return Vector(tuple(parts), chosen_by_user=True) if parts else None


def _instruction(
    fields: dict[str, Field], samples: Sequence[Contents], given: FolderMap
) -> dict[str, Field]:
    known = [name for sample in samples for name in (*sample.attrs, *sample.signals)]
    for setting, names in (("instruction", given.instruction), ("success", given.success)):
        if names and not set(names).intersection(known) and not given.preset:
            raise _unknown(given, setting, names[0], list(dict.fromkeys(known)))
    for name in given.instruction:
        if name in fields and fields[name].is_text:
            return {name: replace(fields[name], role=Role.INSTRUCTION)}
    is_given = set(given.instruction).intersection(known)
    return {INSTRUCTION: Field(INSTRUCTION, TEXT, (), Role.INSTRUCTION)} if is_given else {}


def _fps(
    plan: Plan, samples: Sequence[Contents], given: FolderMap, notes: list[Note]
) -> float | None:
    if isinstance(plan.clock, int | float):
        return float(plan.clock)
    if declared := as_rate(given.fps):
        return declared
    for sample in samples if given.fps else ():
        with suppress(KeyError):
            if rate := as_rate(sample.attrs[str(given.fps).replace("{clock}", str(plan.clock))]):
                return rate
    if given.fps and not given.preset:
        raise _unknown(given, "fps", str(given.fps), list(samples[0].attrs))
    signals, units = samples[0].signals, plan.units
    names = [str(plan.clock)] if plan.is_aligned else [n for n in plan.schema if n in signals]
    # Recorded times come before the rate that a video's header declares.
    for name in sorted(names, key=lambda name: not signals[name].clock):
        rates = [
            _rate(replace(signal, clock=clock_of(name, s)) if plan.is_aligned else signal, s, units)
            for s in samples
            if (signal := s.signals.get(name)) is not None
        ]
        if any(rates):
            measured = float(np.median(list(filter(None, rates))))
            scale = plan.strides.get(str(plan.clock), 1) / plan.strides.get(name, 1)
            if fps := as_rate(alignment.nominal_rate(measured * scale)):
                text = f"the fps is {fps:g}, as {signals[name].clock or name} runs at"
                text += f" {measured:.2f} Hz (override: --fps)"
                notes.append(Note("assumption", text, "fps"))
                return fps
    return None
