"""Read a batch of episodes, report what is wrong with each, and summarise it for comparison."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from demoreel.checking import cameras, lags
from demoreel.checking.meaning import AngleChecks
from demoreel.checking.reader_findings import from_error, from_notes
from demoreel.checking.signals import Signals
from demoreel.contract.checks import Bulk, FormatChecks
from demoreel.contract.findings import KINDS, Finding, found
from demoreel.edit.naming import is_image
from demoreel.jobs.tasks import Tick
from demoreel.media.video_column import IndexedClip
from demoreel.model.column import Array, Column
from demoreel.model.episode import Episode
from demoreel.model.errors import DemoreelError, Place
from demoreel.model.field import Role
from demoreel.scoring.detectors import scales_of
from demoreel.scoring.lags import reach_at

MAX_EPISODE_VALUES = 1 << 23
FIGURES = 7
_GAP_STEPS = 2.5
_LEAST_FPS_SEARCHED = 7


class Summary(NamedTuple):
    number: int
    file: str
    length: int
    digest: bytes
    """The digest covers the action and the state."""
    figures: Array
    """Each signal has its four moments, its largest change, that step, and its mean change."""
    step_seconds: float


@dataclass
class Summaries:
    findings: list[Finding] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    curves: lags.Curves = field(default_factory=dict)
    colours: dict[str, Array] = field(default_factory=dict)

    def add(self, other: Summaries) -> None:
        self.findings += other.findings
        self.summaries += other.summaries
        _accumulate(self.curves, other.curves)
        _accumulate(self.colours, other.colours)


class EpisodeChecker:
    def __init__(self, checks: FormatChecks, deep: bool) -> None:
        self.checks = checks
        self.signals = Signals(checks.dataset.schema)
        self._angles = AngleChecks(checks.dataset.schema, self.signals)
        self._dataset = checks.dataset
        self._reach = reach_at(max(checks.dataset.fps or 0, _LEAST_FPS_SEARCHED))
        self.deep = deep

    def run(self, tick: Tick, numbers: Sequence[int]) -> Summaries:
        seen = Summaries(list(self.checks.of_episodes(numbers)))
        hurry = not (self.deep or self.signals.clocks)
        for bulk in self.checks.read_in_bulk(numbers, list(self.signals.spans)) if hurry else ():
            seen.summaries += self._summarise(bulk, seen.findings)
        done = {summary.number for summary in seen.summaries}
        for number in (number for number in numbers if number not in done):
            try:
                with np.errstate(all="ignore"):
                    self._episode(number, self._dataset.source.episode(number), seen)
            except DemoreelError as error:
                place = Place(episode=number)
                seen.findings.append(from_error(error, place, "unreadable-episode"))
        order = {number: position for position, number in enumerate(numbers)}
        seen.summaries.sort(key=lambda summary: order[summary.number])
        tick(len(numbers), sum(summary.length for summary in seen.summaries))
        return seen

    def _summarise(self, bulk: Bulk, findings: list[Finding]) -> Iterator[Summary]:
        values = np.empty((bulk.lengths.sum(), self.signals.width))
        for name, span in self.signals.spans.items():
            values[:, span] = bulk.values[name]
        pieces = np.split(values, np.cumsum(bulk.lengths)[:-1])
        for number, piece in zip(bulk.numbers, pieces, strict=True):
            if np.isfinite(piece).all():
                findings += self._angles.findings(piece, Place(self._folder / bulk.file, number))
                yield self._summary(number, bulk.file, piece, np.nan)

    def _summary(self, number: int, file: str, values: Array, step_seconds: float) -> Summary:
        motion = values.take(self.signals.motion, axis=1)
        digest = hashlib.sha256(motion.tobytes()).digest()
        with np.errstate(all="ignore"):
            return Summary(number, file, len(values), digest, _figures(values), step_seconds)

    def _episode(self, number: int, episode: Episode, seen: Summaries) -> None:
        place, signals = Place(self._folder / episode.origin.file, number), self.signals
        if not episode.length:
            seen.findings.append(found("empty-episode", "the episode has no steps", place))
            return
        if episode.length * max(1, signals.width) > MAX_EPISODE_VALUES:
            text = f"it is not checked: {episode.length:,} steps are past the limit"
            seen.findings.append(found("reader-warning", text, place))
            return
        values = np.full((episode.length, signals.width), np.nan)
        read = []
        for name in sorted(episode, key=lambda name: name not in signals.spans):
            try:
                if name in signals.spans:
                    block = np.asarray(episode[name].read_range(0, episode.length))
                    values[:, signals.spans[name]] = block.reshape(episode.length, -1)
                    read.append(name)
                else:
                    seen.findings += self._other(episode[name], name, number, values, seen)
            except DemoreelError as error:
                at = Place(episode=number, field=name)
                seen.findings.append(from_error(error, at, "unreadable-field"))
        for name in () if np.isfinite(values).all() else read:
            seen.findings += self._finite(values[:, signals.spans[name]], 0, place.within(name))
        seen.findings += self._angles.findings(values, place)
        step_seconds = np.nan
        for name in set(signals.clocks).intersection(read):
            steps = np.diff(values[:, signals.spans[name].start])
            if steps.any():
                step_seconds = float(np.median(steps))
                seen.findings += _of_clock(steps, step_seconds, place.within(name))
        seen.summaries.append(self._summary(number, episode.origin.file, values, step_seconds))
        seen.findings += from_notes(episode.notes, self.checks, place)
        if self.deep:
            action, state = values[:, signals.action], values[:, signals.state]
            _accumulate(seen.curves, lags.action_curves(action, state, self._reach))
            _ = episode.attrs, episode.final

    def _other(
        self, column: Column, name: str, number: int, values: Array, seen: Summaries
    ) -> Iterator[Finding]:
        """Check a field that is too large, or of the wrong kind, for the matrix of signals."""
        described, place = column.field, Place(column.place.file, number, name)
        if is_image(described):
            yield from self._images(column, place, values, seen)
        elif described.role is Role.INSTRUCTION:
            texts = {text for block in column.blocks() for text in np.ravel(block).tolist()}
            if not any(str(text).strip() for text in texts):
                yield found("empty-instruction", "the instruction is empty", place)
        elif self.deep or described.dtype.kind == "f":
            first = 0
            for block in column.blocks():
                numeric = described.dtype.kind == "f" and not described.varies
                if numeric and (bad := list(self._finite(np.asarray(block), first, place))):
                    yield from bad
                    return
                first += len(block)

    def _images(
        self, column: Column, place: Place, values: Array, seen: Summaries
    ) -> Iterator[Finding]:
        described, name = column.field, place.field or ""
        clip = column.stored() if described.video else None
        if isinstance(clip, IndexedClip) and (lacking := clip.numbers < 0).any():
            text = f"the video has no frame for {lacking.sum():,} of {len(column):,} steps"
            yield found("missing-frames", text, place.at(int(lacking.argmax())))
            return
        if not self.deep:
            return
        try:
            if described.role is not Role.CAMERA or described.varies:
                for _ in column.blocks():
                    pass
                return
            watched = cameras.watch(column)
        except DemoreelError as error:
            yield from_error(error, place, "undecodable-frame")
            return
        state = np.nan_to_num(values[:, self.signals.state])
        ranges = np.ptp(state, axis=0)
        fields = [self.signals.labels[column][0] for column in self.signals.state]
        state = state / scales_of(ranges, ranges[np.newaxis], fields) if fields else state
        yield from cameras.judge(watched, state, self._dataset.fps, place)
        _accumulate(seen.colours, {name: watched.colours})
        if (curve := lags.camera_curve(watched.change, state, self._reach)) is not None:
            _accumulate(seen.curves, {name: curve})
            yield from lags.judge_camera(curve, place)

    def _finite(self, values: Array, first: int, place: Place) -> Iterator[Finding]:
        """Report NaN and infinity. Outside the action and the state, NaN may mean no value."""
        bad = ~np.isfinite(values).reshape(len(values), -1).all(axis=1)
        if bad.any():
            step = int(bad.argmax())
            text = f"it holds {'NaN' if np.isnan(values[step]).any() else 'infinity'}"
            usual = KINDS["not-finite"].severity
            severity = usual if place.field in self.signals.trained else "warning"
            yield found("not-finite", text, place.at(first + step), severity)

    @cached_property
    def _folder(self) -> Path:
        return self._dataset.folder


def _of_clock(steps: Array, usual: float, place: Place) -> Iterator[Finding]:
    if (back := steps <= 0).any():
        text = f"the time stands still or goes back at {back.sum():,} of {len(steps) + 1:,} steps"
        yield found("time-order", text, place.at(int(back.argmax()) + 1))
    elif steps.max() > _GAP_STEPS * usual:
        text = f"the time leaps by {steps.max():.4g}, where a step usually takes {usual:.4g}"
        yield found("step-gap", text, place.at(int(steps.argmax()) + 1))


def _figures(values: Array) -> Array:
    mean = values.sum(axis=0) / len(values)
    centred = values - mean
    deviation = np.sqrt(np.einsum("td,td->d", centred, centred) / len(values))
    changes = np.abs(values[1:] - values[:-1]) if len(values) > 1 else np.zeros_like(values)
    extremes = values.min(axis=0), values.max(axis=0)
    leaps = changes.max(axis=0), changes.argmax(axis=0), changes.sum(axis=0) / len(changes)
    figures = np.array([*extremes, mean, deviation, *leaps])
    figures[:, ~np.isfinite(mean)] = np.nan
    return figures


def _accumulate(sums: dict[str, Array], more: dict[str, Array]) -> None:
    for name, values in more.items():
        sums[name] = sums.get(name, 0) + values
