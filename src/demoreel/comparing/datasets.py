"""Compare two datasets whose fields and episodes have been paired."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace

from demoreel.comparing.episode import (
    Findings,
    Floor,
    attribute_differences,
    compare_steps,
    final_differences,
    label_differences,
    placeholder_differences,
)
from demoreel.comparing.fields import FieldPairing, Pair
from demoreel.comparing.result import Comparison, Difference, Fidelity
from demoreel.jobs.observer import Observer
from demoreel.model.dataset import Dataset
from demoreel.model.field import Field, shape_text
from demoreel.model.label_columns import EVENTS, language_fields
from demoreel.model.wording import counted, number_ranges

_MOST_LISTED = 100
_RANGES_SHOWN = 8
_MOST_THREADS = 8
"""Each thread holds two decoders and a few blocks of frames."""
_RATE_TOLERANCE = 1e-6
"""Some formats hold the rate as a float32, or as a step's duration."""


@dataclass(frozen=True)
class Match:
    a: Dataset
    b: Dataset
    fields: FieldPairing
    episodes: Sequence[tuple[int, int]]
    """Each pair has a position in A and one in B."""
    floor: Floor


def compare(match: Match, workers: int, observer: Observer, first_only: bool = False) -> Comparison:
    differences = list(_dataset_differences(match))
    count, steps = len(differences), 0
    cameras: dict[str, Fidelity] = {}
    observer.begin("comparing", len(match.episodes), 0)
    with closing(_episode_findings(match, min(workers, _MOST_THREADS))) as results:
        for share, findings in results:
            observer.advance(share, findings.steps)
            steps += findings.steps
            count += len(findings.differences)
            differences += findings.differences[: max(0, _MOST_LISTED - len(differences))]
            for name, fidelity in findings.cameras.items():
                cameras[name] = cameras.get(name, Fidelity()) + fidelity
            if first_only and count:
                break
    return Comparison(
        differences=differences[:_MOST_LISTED],
        count=count,
        episodes=len(match.episodes),
        steps=steps,
        fields=[(str(pair.a), str(pair.b)) for pair in match.fields.pairs],
        cameras=cameras,
        notes=list(_notes(match)),
    )


def _episode_findings(match: Match, threads: int) -> Generator[tuple[float, Findings], None, None]:
    """Yield findings in order, each with its share of an episode. Decoders release the GIL."""
    # Events are compared as labels, since a writer respells the cameras that they name.
    events = language_fields(match.a.schema).get(EVENTS)
    batches = [[p for p in match.fields.pairs if not p.is_camera and p.a.field.name != events]]
    cameras = [pair for pair in match.fields.pairs if pair.is_camera]
    if len(match.episodes) < 4 * threads and threads > 1:
        batches += [[pair] for pair in cameras]
    else:
        batches[0] += cameras
    running: deque[Future[Findings]] = deque()
    pool = ThreadPoolExecutor(threads if cameras else min(threads, 2))
    try:
        for positions in match.episodes:
            for index, batch in enumerate(batches):
                running.append(pool.submit(_compare_episode, match, positions, batch, index == 0))
                if len(running) > 4 * threads:
                    yield 1 / len(batches), running.popleft().result()
        while running:
            yield 1 / len(batches), running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _compare_episode(
    match: Match, positions: tuple[int, int], pairs: Sequence[Pair], leads: bool
) -> Findings:
    """Compare some fields of an episode. The call that `leads` also compares all the rest."""
    findings, whole = Findings(), Findings()
    with whole.reading():
        a, b = match.a[positions[0]], match.b[positions[1]]
        if a.length != b.length:
            text = f"{counted(a.length, 'step')} in A, {b.length:,} in B"
            whole.differences.append(Difference("length", text))
        else:
            compare_steps(a, b, pairs, match.floor, findings)
            findings.steps = a.length if leads else 0
        if leads:
            whole.differences += placeholder_differences(a, b, match.fields)
            whole.differences += attribute_differences(a, b)
            whole.differences += label_differences(a, b, match.fields)
            whole.differences += final_differences(a, b, match.fields, match.floor)
    number, other = match.a.numbers[positions[0]], match.b.numbers[positions[1]]
    where = "" if number == other else f" (B's episode {other})"
    findings.differences = [
        replace(found, episode=number, text=found.text + where)
        for found in [*findings.differences, *(whole.differences if leads else ())]
    ]
    return findings


def _dataset_differences(match: Match) -> Iterator[Difference]:
    a, b = match.a, match.b
    for index, (side, dataset) in enumerate((("A", a), ("B", b))):
        paired = {positions[index] for positions in match.episodes}
        if alone := [n for position, n in enumerate(dataset.numbers) if position not in paired]:
            text = f"only {side} has {counted(len(alone), 'episode')}"
            yield Difference("episodes", f"{text}: {number_ranges(alone, _RANGES_SHOWN)}")
    if a.fps and b.fps and not math.isclose(a.fps, b.fps, rel_tol=_RATE_TOLERANCE):
        yield Difference("rate", f"the fps is {a.fps:.8g} in A, {b.fps:.8g} in B")
    if a.robot and b.robot and a.robot != b.robot:
        yield Difference("robot", f"the robot is {a.robot!r} in A, {b.robot!r} in B")
    yield from _field_differences(match.fields)
    yield from _split_differences(match)


def _field_differences(pairing: FieldPairing) -> Iterator[Difference]:
    def form(field: Field) -> str:
        return f"{field.dtype_name} {shape_text(field.shape)}"

    only_b = {field.name: field for field in pairing.only_b}
    for field in pairing.only_a:
        if other := only_b.pop(field.name, None):
            yield Difference("shape", f"{form(field)} in A, {form(other)} in B", field=field.name)
        else:
            yield Difference("field", f"only A has it ({form(field)})", field=field.name)
    for field in only_b.values():
        yield Difference("field", f"only B has it ({form(field)})", field=field.name)


def _split_differences(match: Match) -> Iterator[Difference]:
    """Compare the paired episodes' splits. Having none equals having only `train`."""

    def members(dataset: Dataset, side: int) -> Mapping[str, set[int]]:
        numbers = {pair[side]: match.a.numbers[pair[0]] for pair in match.episodes}
        splits = dataset.splits or {"train": range(len(dataset))}
        return {name: {numbers[p] for p in split if p in numbers} for name, split in splits.items()}

    left, right = members(match.a, 0), members(match.b, 1)
    for name in dict.fromkeys([*left, *right]):
        in_a, in_b = left.get(name, set()), right.get(name, set())
        if in_a != in_b:
            first = min(in_a ^ in_b)
            text = f"it is in the split {name} only in {'A' if first in in_a else 'B'}"
            more = len(in_a ^ in_b) - 1
            yield Difference("split", text + (f" ({more:,} more differ)" if more else ""), first)


def _notes(match: Match) -> Iterator[str]:
    a, b = match.a, match.b
    in_b = [position for _, position in match.episodes]
    if in_b != sorted(in_b):
        yield "the episodes are in another order in B, and are paired by the sidecar"
    for what, left, right in (("fps", a.fps, b.fps), ("robot", a.robot, b.robot)):
        if bool(left) != bool(right):
            yield f"only {'A' if left else 'B'} declares the {what}"
    for pair in match.fields.pairs:
        first, second = pair.a.field, pair.b.field
        if first.dtype != second.dtype and pair.rounded_to is None:
            yield f"{pair.a} is {first.dtype_name} in A, and {pair.b} is {second.dtype_name} in B"
    if a.format == b.format:
        keys = dict.fromkeys([*a.attrs, *b.attrs])
        if changed := [key for key in keys if a.attrs.get(key) != b.attrs.get(key)]:
            yield f"the format's own metadata differs, in {', '.join(changed)}"
