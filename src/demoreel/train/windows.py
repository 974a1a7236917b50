"""Samples of a few steps around each step of a dataset."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from demoreel.contract.outputs import Output
from demoreel.edit.picture_sizes import settle_picture_sizes
from demoreel.edit.selection import select
from demoreel.model.column import Array, Column, take_steps
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError, Place, UsageError
from demoreel.model.field import TEXT, Role
from demoreel.model.wording import counted
from demoreel.train.batch_memory import Slot
from demoreel.train.fields import PICTURES, check_fixed_shape, find_output
from demoreel.train.normaliser import Normaliser
from demoreel.train.offsets import Edges, Offsets, Reach, make_reach, steps_per_unit
from demoreel.train.open_episodes import OpenEpisodes, Source
from demoreel.train.samples import PAD_SUFFIX, Arrays, Samples

INSTRUCTION, EPISODE, STEP = "instruction", "episode", "step"
_INTEGER = Slot((), np.dtype(np.int64))
_QUIETLY_SCANNED_BYTES = 8 << 30
_REMEDY = "Restore the file from a good copy, or leave the episode out with demoreel.edit.select."


@dataclass(frozen=True)
class _Window:
    key: str
    output: Output
    reach: Reach
    normaliser: Normaliser | None = None
    masked: bool = True

    @property
    def slot(self) -> Slot:
        field = self.output.field
        dtype = np.dtype(np.float32) if self.normaliser else field.dtype
        return Slot((*self.reach.shape, *field.known_shape), dtype)


class _Steps(NamedTuple):
    """A batch's steps for one reach, as samples x offsets."""

    inside: Array
    padded: Array
    zeroed: Array | None
    slice_starts: list[int]
    """For each sample, where its window starts if it is a plain slice, and otherwise -1."""


class Windows(Samples):
    """One sample for each step: the named fields at offsets from it, never across episodes.

    A sample is a dict of NumPy arrays. `<field>_is_pad` marks the offsets that lie outside the
    episode, and `instruction`, `episode` and `step` say what it shows. This is a map-style
    dataset, so PyTorch's `DataLoader` takes it as well as `demoreel.Loader`.

    Args:
        offsets: For each field, a list of offsets, or one number for a value with no time axis.
            A list of names takes each at 0. `"action"` and `"state"` also name the dataset's
            joined vectors.
        unit: `"steps"` or `"seconds"`.
        edges: Past an episode's end, `"repeat"` its first or last step, give `"zero"`, or
            `"drop"` the sample. A pair rules the start and the end apart, and a dict each field.
        skip: How many steps at the start and at the end of each episode give no sample.
        split: Use only this split of the dataset.
        rename: The keys that fields get in a sample.
        normaliser: Applied to the fields that it was fitted on, which become float32.
        tolerance: How many seconds an offset may lie from a step.
    """

    def __init__(
        self,
        dataset: Dataset,
        offsets: Mapping[str, Offsets] | Iterable[str],
        *,
        unit: Literal["steps", "seconds"] = "steps",
        edges: Edges | Mapping[str, Edges] = "repeat",
        skip: tuple[int, int] = (0, 0),
        split: str | None = None,
        rename: Mapping[str, str] | None = None,
        normaliser: Normaliser | None = None,
        tolerance: float = 1e-4,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise UsageError("Windows takes a Dataset first. Make one with demoreel.open(path).")
        if not isinstance(offsets, Mapping):
            offsets = dict.fromkeys([offsets] if isinstance(offsets, str) else offsets, 0)
        rules = edges if isinstance(edges, Mapping) else dict.fromkeys(offsets, edges)
        rename = rename or {}
        _check_choices(offsets, rules, rename, skip)
        dataset = select(dataset, split=split)
        if any(find_output(dataset, name).field.varies for name in offsets):
            dataset = settle_picture_sizes(dataset)
        self.dataset = dataset
        rate = steps_per_unit(dataset, unit)
        self._windows = []
        for name, given in offsets.items():
            output = find_output(dataset, name)
            check_fixed_shape(dataset, output)
            reach = make_reach(name, given, rules.get(name, "repeat"), unit, rate, tolerance)
            fitted = normaliser if normaliser and name in normaliser else None
            masked = reach.stacked or reach.steps != (0,) or output.field.optional
            self._windows.append(_Window(rename.get(name, name), output, reach, fitted, masked))
        _check_normaliser(normaliser, self._windows)
        self.layout = _layout(self._windows)
        self._pictures = {w.key for w in self._windows if w.output.field.role in PICTURES}

        outputs = [window.output for window in self._windows]
        self._has_instruction = False
        for field in dataset.schema.with_role(Role.INSTRUCTION):
            if field.is_text and field.shape in ((), (1,)) and not self._has_instruction:
                outputs.append(Output.renamed(INSTRUCTION, field))
                self._has_instruction = True
        self._lengths = _checked_lengths(dataset, outputs)
        self._episodes = OpenEpisodes(dataset, outputs, self._lengths)
        self._numbers = np.asarray(dataset.numbers, np.int64)
        first, last = np.max([skip, *(window.reach.margins for window in self._windows)], axis=0)
        counts = np.maximum(self._lengths - first - last, 0)
        self._ends = np.cumsum(counts)
        self._step_zero = self._ends - counts - first
        self._count = int(counts.sum())

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        keys = ", ".join(window.key for window in self._windows)
        return f"<Windows over {self.dataset.name}: {counted(len(self), 'sample')} of {keys}>"

    def _locate(self, indices: Array) -> tuple[Array, Array]:
        """Each sample's episode, by position, and step."""
        positions = self._ends.searchsorted(indices, "right")
        return positions, indices - self._step_zero[positions]

    def _place(self, index: int, epoch: int) -> Place:
        position, step = (int(found[0]) for found in self._locate(np.array([index])))
        try:
            file = self.dataset.folder / self.dataset[position].origin.file
        except Exception:  # noqa: BLE001  (the caller is already reporting a failure)
            file = self.dataset.path
        return Place(file, int(self._numbers[position]), step=step)

    def _fill(self, indices: Array, out: Arrays, rows: Array, epoch: int) -> None:
        try:
            self._read(indices, out, rows)
        except DamagedDataError as error:
            raise _for_training(error) from error

    def _read(self, indices: Array, out: Arrays, rows: Array) -> None:
        if len(indices) > 1:
            # In stored order, so that neighbours share a file, a decoder or one read.
            order = indices.argsort(kind="stable")
            indices, rows = indices[order], rows[order]
        positions, anchors = self._locate(indices)
        lasts = self._lengths[positions] - 1
        episodes = [self._episodes.sources(position) for position in positions.tolist()]
        listed_rows = rows.tolist()
        known: dict[Reach, _Steps] = {}
        for number, window in enumerate(self._windows):
            steps = known.get(window.reach)
            if steps is None:
                steps = known[window.reach] = _steps(window.reach, anchors, lasts)
            sources = [episode[number] for episode in episodes]
            _fill_window(window, sources, steps, out, rows, listed_rows)
        out[EPISODE][rows] = self._numbers[positions]
        out[STEP][rows] = anchors
        instructions = out[INSTRUCTION]
        for row, episode, step in zip(listed_rows, episodes, anchors.tolist(), strict=True):
            texts = episode[-1] if self._has_instruction else None
            text = "" if texts is None else texts[step]
            instructions[row] = text if isinstance(text, str) else text[0]


def _steps(reach: Reach, anchors: Array, lasts: Array) -> _Steps:
    wanted = anchors[:, np.newaxis] + reach.array
    inside = np.minimum(np.maximum(wanted, 0), lasts[:, np.newaxis])
    padded = wanted != inside
    zeroed = None
    if "zero" in (reach.before, reach.after):
        zeroed = padded & np.where(wanted < 0, reach.before == "zero", reach.after == "zero")
    if not reach.consecutive:
        return _Steps(inside, padded, zeroed, [-1] * len(anchors))
    starts = np.where(padded[:, 0] | padded[:, -1], -1, wanted[:, 0])
    return _Steps(inside, padded, zeroed, starts.tolist())


def _fill_window(
    window: _Window,
    sources: list[Source],
    steps: _Steps,
    out: Arrays,
    rows: Array,
    listed_rows: list[int],
) -> None:
    field, target = window.output.field, out[window.key]
    if not window.reach.stacked:
        target = target[:, np.newaxis]
    if window.normaliser:
        raw = np.zeros((len(rows), *target.shape[1:]), field.dtype)
        _copy_steps(sources, steps, raw, range(len(rows)))
        target[rows] = window.normaliser.apply({field.name: raw})[field.name]
    else:
        _copy_steps(sources, steps, target, listed_rows)
    padded, zeroed = steps.padded, steps.zeroed
    if field.optional:
        absent = np.array([[source is None] for source in sources]).repeat(padded.shape[1], 1)
        padded, zeroed = padded | absent, absent if zeroed is None else zeroed | absent
    if zeroed is not None:
        samples, offsets = zeroed.nonzero()
        target[rows[samples], offsets] = "" if field.is_text else 0
    if window.masked:
        out[window.key + PAD_SUFFIX][rows] = padded if window.reach.stacked else padded[:, 0]


def _copy_steps(sources: list[Source], steps: _Steps, out: Array, rows: Sequence[int]) -> None:
    """The loader's inner loop. Large copies and decoders release the GIL."""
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


def _layout(windows: Sequence[_Window]) -> dict[str, Slot]:
    entries = []
    for window in windows:
        entries.append((window.key, window.slot))
        if window.masked:
            entries.append((window.key + PAD_SUFFIX, Slot(window.reach.shape, np.dtype(bool))))
    entries += [(INSTRUCTION, Slot((), TEXT)), (EPISODE, _INTEGER), (STEP, _INTEGER)]
    keys = [key for key, _ in entries]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise UsageError(
            f"A sample would have the key {repeated[0]!r} twice. Give the field another with "
            "rename={...}."
        )
    return dict(entries)


def _check_choices(
    offsets: Mapping[str, Offsets],
    rules: Mapping[str, Edges],
    rename: Mapping[str, str],
    skip: tuple[int, int],
) -> None:
    if not offsets:
        raise UsageError("Windows needs at least one field, such as {'action': range(16)}.")
    for option, names in (("edges", rules), ("rename", rename)):
        if unknown := [name for name in names if name not in offsets]:
            raise UsageError(
                f"{option} names {unknown[0]!r}, which has no offsets. "
                f"Choose from: {', '.join(offsets)}."
            )
    margins = np.asarray(skip)
    if margins.shape != (2,) or margins.dtype.kind not in "iu" or margins.min() < 0:
        raise UsageError(f"skip cannot be {skip!r}. Give two counts of steps, such as (0, 7).")


def _check_normaliser(normaliser: Normaliser | None, windows: Sequence[_Window]) -> None:
    if normaliser and not any(window.normaliser for window in windows):
        raise UsageError(
            f"The normaliser was fitted on {', '.join(normaliser.fields)}, and none of these has "
            "offsets. Use the same names for both."
        )


def _checked_lengths(dataset: Dataset, outputs: Sequence[Output]) -> Array:
    """Damage that shows without reading is raised now rather than hours into a run."""
    used = {None, *(part.name for output in outputs for part in output.parts)}
    try:
        for damage in dataset.source.find_damage(dataset.numbers):
            if damage.place.field in used:
                raise damage
        lengths = dataset.source.lengths(dataset.numbers, _QUIETLY_SCANNED_BYTES)
        if lengths is None:
            text = f"{dataset.path} does not state its episodes' lengths, so they are counted now"
            warnings.warn(f"{text}. That reads all of it, once.", stacklevel=3)
            lengths = dataset.source.lengths(dataset.numbers, sys.maxsize)
    except DamagedDataError as error:
        raise _for_training(error) from None
    if lengths is None:
        raise DemoreelError(f"{dataset.path}: the episodes' lengths cannot be counted.")
    return np.array(lengths, np.int64)


def _for_training(error: DamagedDataError) -> DamagedDataError:
    """The usual remedy is an option of `convert`, which a training script does not have."""
    remedy = _REMEDY if "--skip-bad" in error.remedy else error.remedy
    return DamagedDataError(error.place, error.problem, remedy)
