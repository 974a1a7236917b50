"""Compare one episode with another."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demoreel.comparing.fields import FieldPairing, FieldSlice, Pair
from demoreel.comparing.frames import compare_frames, stored_alike
from demoreel.comparing.result import Difference, Fidelity
from demoreel.comparing.values import cast, contrast, unequal, value_difference
from demoreel.model.column import Array, ArrayColumn, Column, block_ranges
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import TEXT, Field
from demoreel.model.label_columns import label_attrs
from demoreel.model.provenance import is_blank

Floor = Callable[[Column], float]
"""This function gives the lowest PSNR that a camera column of B may have."""


@dataclass
class Findings:
    steps: int = 0
    differences: list[Difference] = field(default_factory=list)
    cameras: dict[str, Fidelity] = field(default_factory=dict)

    @contextmanager
    def reading(self, name: str | None = None) -> Iterator[None]:
        """Count what cannot be read as a difference, and go on with the rest."""
        try:
            yield
        except DamagedDataError as damage:
            text = f"{damage.place.file or 'it'} cannot be compared: {damage.problem}"
            self.differences.append(Difference("unreadable", text, None, name, damage.place.step))


def compare_steps(
    a: Episode, b: Episode, pairs: Sequence[Pair], floor: Floor, findings: Findings
) -> None:
    """Compare the paired fields of two episodes of one length."""
    for pair in pairs:
        name = pair.a.field.name
        with findings.reading(name):
            in_a, in_b = name in a, pair.b.field.name in b
            if in_a and in_b:
                fidelity, found = _compare(pair, a[name], b[pair.b.field.name], floor)
                if fidelity:
                    findings.cameras[name] = findings.cameras.get(name, Fidelity()) + fidelity
                if found:
                    findings.differences.append(_named(found, pair))
            elif in_a or in_b:
                column = a[name] if in_a else b[pair.b.field.name]
                # A format that must have a text gives an empty one.
                if not (column.field.is_text and is_blank(column)):
                    text = f"only {'A' if in_a else 'B'} has it in this episode"
                    findings.differences.append(Difference("field", text, field=name))


def _named(found: Difference, pair: Pair) -> Difference:
    name = pair.a.field.name
    where = "" if str(pair.b) == name else f" (B's {pair.b})"
    return replace(found, text=found.text + where, field=name)


def _compare(
    pair: Pair, a: Column, b: Column, floor: Floor
) -> tuple[Fidelity | None, Difference | None]:
    if pair.is_camera:
        return compare_frames(a, b, floor(b))
    if pair.a.span is None and pair.b.span is None and stored_alike(a, b):
        return None, None
    for start, stop in block_ranges(len(a), max(a.step_bytes, b.step_bytes)):
        left, right = a.read_range(start, stop), b.read_range(start, stop)
        if isinstance(left, list) or isinstance(right, list):
            for step, text in enumerate(map(value_difference, left, right), start):
                if text:
                    return None, Difference("value", text, step=step)
        elif found := _block_difference(pair, _rows(pair.a, left), _rows(pair.b, right), start):
            return None, found
    return None, None


def _rows(piece: FieldSlice, block: Array) -> Array:
    rows = block.reshape(len(block), block.size // len(block))
    return rows[:, slice(*piece.span)] if piece.span else rows


def _block_difference(pair: Pair, a: Array, b: Array, start: int) -> Difference | None:
    if a.shape != b.shape:
        return Difference("shape", f"{a.shape[1]:,} values in A, {b.shape[1]:,} in B", step=start)
    dtype = pair.rounded_to
    wrong = unequal(a, b) if dtype is None else unequal(cast(a, dtype), cast(b, dtype))
    if not wrong.any():
        return None
    position = int(wrong.argmax())
    row, dimension = divmod(position, a.shape[1])
    dimension += pair.a.span[0] if pair.a.span else 0
    text = contrast(a, b, position)
    if pair.a.field.size > 1:
        text = f"{_dimension_text(pair.a.field, dimension)} is {text}"
    return Difference("text" if a.dtype == TEXT else "value", text, step=start + row)


def _dimension_text(field: Field, dimension: int) -> str:
    if len(field.known_shape) > 1:
        return f"item {[int(index) for index in np.unravel_index(dimension, field.known_shape)]}"
    names = field.dimension_names or ()
    return f"dimension {dimension}" + (f" ({names[dimension]})" if dimension < len(names) else "")


def placeholder_differences(a: Episode, b: Episode, pairing: FieldPairing) -> Iterator[Difference]:
    for side, episode, names in (("A", a, pairing.blank_a), ("B", b, pairing.blank_b)):
        for name in names:
            if name in episode and not is_blank(episode[name]):
                yield Difference("field", f"only {side} has it, and it is not blank", field=name)


def attribute_differences(a: Episode, b: Episode) -> Iterator[Difference]:
    for name in dict.fromkeys([*a.attrs, *b.attrs]):
        if name in a.attrs and name in b.attrs:
            if text := value_difference(a.attrs[name], b.attrs[name]):
                yield Difference("attribute", f"the attribute {name} differs: {text}")
            continue
        side, episode = ("A", a) if name in a.attrs else ("B", b)
        # A format may show labels as attributes. Those are compared as labels.
        if name not in (*label_attrs(episode.attrs), *episode.labels.values):
            yield Difference("attribute", f"only {side} has the attribute {name}")


def label_differences(a: Episode, b: Episode, pairing: FieldPairing) -> Iterator[Difference]:
    cameras = {pair.b.field.name: pair.a.field.name for pair in pairing.pairs if pair.is_camera}
    left, right = a.labels.to_json(), b.labels.with_cameras(cameras).to_json()
    for described in (left, right):
        # A score's description belongs to its file, which a merge shares among sources.
        described["scores"] = {n: s["columns"] for n, s in described.get("scores", {}).items()}
    for name in dict.fromkeys([*left, *right]):
        if text := value_difference(left.get(name), right.get(name)):
            yield Difference("label", f"the label {name} differs: {text}")


def final_differences(
    a: Episode, b: Episode, pairing: FieldPairing, floor: Floor
) -> Iterator[Difference]:
    """Compare final observations. A value must be in at least one copy of its field."""
    matched_a, matched_b = set(), set()
    for pair in pairing.pairs if a.final and b.final else ():
        left, right = pair.a.field, pair.b.field
        if left.name in a.final and right.name in b.final:
            matched_a.add(left.name)
            matched_b.add(right.name)
            columns = _final_column(left, a.final), _final_column(right, b.final)
            # Its column says nothing of how the frame was stored.
            if found := _compare(pair, *columns, lambda _: floor(b[right.name]))[1]:  # noqa: B023
                text = f"after the last step, {found.text}"
                yield _named(Difference("final", text), pair)
    for side, episode, matched, paired in (
        ("A", a, matched_a, {pair.a.field.name for pair in pairing.pairs}),
        ("B", b, matched_b, {pair.b.field.name for pair in pairing.pairs}),
    ):
        for name in episode.final:
            if name not in matched and name in paired:
                text = f"only {side} has a value after the last step"
                yield Difference("final", text, field=name)


def _final_column(field: Field, final: Mapping[str, Any]) -> Column:
    value = np.asarray(final[field.name], TEXT if field.is_text else None)
    return ArrayColumn(field, value[np.newaxis], Place())
