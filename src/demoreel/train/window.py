"""Gather one field's steps into a batch, and prepare them for the model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from demoreel.contract.outputs import Output
from demoreel.model.column import Array, Column, take_steps
from demoreel.train.batch_memory import Slot
from demoreel.train.images import Images
from demoreel.train.motion import Motion
from demoreel.train.normaliser import Normaliser
from demoreel.train.offsets import Reach
from demoreel.train.open_episodes import Source
from demoreel.train.processor import ModelKey
from demoreel.train.relative import RelativeChunks
from demoreel.train.samples import PAD_SUFFIX, Arrays


class Steps(NamedTuple):
    """These are a batch's steps for one reach. The last three arrays are samples x offsets."""

    anchors: Array
    lasts: Array
    slice_starts: list[int]
    """This gives each window's first step if the window is a plain slice, and otherwise -1."""
    inside: Array
    padded: Array
    zeroed: Array | None

    @classmethod
    def of(cls, reach: Reach, anchors: Array, lasts: Array) -> Steps:
        wanted = anchors[:, np.newaxis] + reach.array
        inside = np.minimum(np.maximum(wanted, 0), lasts[:, np.newaxis])
        padded = wanted != inside
        zeroed = None
        if "zero" in (reach.before, reach.after):
            zeroed = padded & np.where(wanted < 0, reach.before == "zero", reach.after == "zero")
        starts = [-1] * len(anchors)
        if reach.consecutive:
            starts = np.where(padded[:, 0] | padded[:, -1], -1, wanted[:, 0]).tolist()
        return cls(anchors, lasts, starts, inside, padded, zeroed)


@dataclass(frozen=True)
class Window:
    """`key` is the name in a sample, and `output.name` the one that was given with the offsets."""

    key: str
    output: Output
    reach: Reach
    motion: Motion | None = None
    relative: RelativeChunks | None = None
    normaliser: Normaliser | None = None
    images: Images | None = None

    @cached_property
    def masked(self) -> bool:
        return self.reach.stacked or self.reach.steps != (0,) or self.output.field.optional

    @cached_property
    def slot(self) -> Slot:
        dtype = np.dtype(np.float32) if self.normaliser else self._dtype
        step = self.images.step if self.images else Slot(self.output.field.known_shape, dtype)
        return Slot((*self.reach.shape, *step.shape), step.dtype)

    @cached_property
    def _dtype(self) -> np.dtype[np.generic]:
        """Return the dtype before normalising. Computed values of an integer field are floats."""
        dtype = self.output.field.dtype
        is_computed = self.relative or (self.motion and self.reach.is_strided)
        return np.result_type(dtype, np.float32) if is_computed else dtype

    @property
    def model_key(self) -> ModelKey:
        return ModelKey(
            self.key,
            self.output.name,
            tuple(part.name for part in self.output.parts),
            self.output.field.known_shape,
            self.reach.stacked,
            self.reach.steps.index(0) if 0 in self.reach.steps else None,
            self.relative,
            self.normaliser,
        )

    def fill(
        self,
        sources: Sequence[Source],
        steps: Steps,
        origins: Array | None,
        seeds: Array,
        out: Arrays,
        rows: Array,
    ) -> None:
        """Write each sample's window into its row of `out`. `origins` are for a relative window."""
        field, target = self.output.field, out[self.key]
        if not self.reach.stacked:
            target = target[:, np.newaxis]
        if self.images:
            self.images.fill(sources, steps.inside, seeds, target, rows.tolist())
        elif self.normaliser or self.motion or self.relative:
            target[rows] = self._prepared(sources, steps, origins)
        else:
            _copy_steps(sources, steps, target, rows.tolist())
        padded, zeroed = steps.padded, steps.zeroed
        if field.optional:
            absent = np.array([[source is None] for source in sources]).repeat(padded.shape[1], 1)
            padded, zeroed = padded | absent, absent if zeroed is None else zeroed | absent
        if zeroed is not None:
            samples, offsets = zeroed.nonzero()
            target[rows[samples], offsets] = "" if field.is_text else 0
        if self.masked:
            out[self.key + PAD_SUFFIX][rows] = padded if self.reach.stacked else padded[:, 0]

    def _prepared(self, sources: Sequence[Source], steps: Steps, origins: Array | None) -> Array:
        field, leading = self.output.field, steps.inside.shape
        first = next((source for source in sources if source is not None), None)
        if first is None:
            return np.zeros((*leading, *field.known_shape), self.slot.dtype)
        # A relative window's sources are its targets, which are wider than the field.
        shape, dtype = (
            (first[0].shape, np.float64) if self.relative else (field.known_shape, field.dtype)
        )
        values = np.zeros((*leading, *shape), dtype)
        _copy_steps(sources, steps, values, range(len(sources)))
        values = values if self.relative else values.astype(self._dtype, copy=False)
        vectors = values.reshape(*leading, math.prod(shape))
        if self.motion and self.reach.is_strided:
            ends = np.clip(steps.anchors[:, None] + self.reach.bounds, 0, steps.lasts[:, None] + 1)
            runs = [
                np.zeros((stop - start, *shape)) if source is None else source[start:stop]
                for source, start, stop in zip(sources, ends[:, 0], ends[:, -1], strict=True)
            ]
            self.motion.compose(vectors, runs, self.reach, np.diff(ends))
        elif self.motion:
            self.motion.stop(vectors, steps.padded)
        if self.relative and origins is not None:
            values = self.relative.combine(vectors, origins).reshape(*leading, *field.known_shape)
        if self.normaliser:
            values = self.normaliser.apply({field.name: values})[field.name]
        return values


def with_origins(
    windows: Sequence[Window], state: Sequence[str], sources: list[Source]
) -> list[Source]:
    """Prepare an episode for relative windows.

    `sources` has one for each window, then one for each field of `state`, and then any others.
    In the result, the origins of each relative window take the place of the state.
    """

    def rows(source: Source) -> Array:
        assert source is not None
        return np.reshape(source[:], (len(source), -1))

    own, others = sources[: len(windows)], sources[len(windows) + len(state) :]
    values = dict(zip(state, map(rows, sources[len(windows) :]), strict=False))
    origins: list[Source] = []
    for number, window in enumerate(windows):
        if window.relative:
            own[number] = (
                None if own[number] is None else window.relative.targets(rows(own[number]))
            )
            origins.append(window.relative.origins(values))
    return [*own, *origins, *others]


def _copy_steps(sources: Sequence[Source], steps: Steps, out: Array, rows: Sequence[int]) -> None:
    """Copy each window into its row. Large copies and decoders release the GIL."""
    width, count, sample = out.shape[1], len(rows), 0
    while sample < count:
        source, row, run = sources[sample], rows[sample], 1
        if isinstance(source, np.ndarray):
            start = steps.slice_starts[sample]
            if start >= 0:
                out[row] = source[start : start + width]
            else:
                take_steps(source, steps.inside[sample], out[row])
        elif isinstance(source, Column):
            # Unshuffled windows overlap, and one read decodes the frames they share once.
            while (
                sample + run < count
                and sources[sample + run] is source
                and rows[sample + run] == row + run
            ):
                run += 1
            if run == 1:
                source.fill(steps.inside[sample].tolist(), out[row])
            else:
                wanted = steps.inside[sample : sample + run].ravel().tolist()
                source.fill(wanted, out[row : row + run].reshape(run * width, *out.shape[2:]))
        sample += run
