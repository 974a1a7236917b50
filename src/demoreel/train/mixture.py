"""Mix several datasets' windows, drawn by weight and padded to one layout."""

from __future__ import annotations

import copy
import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from demoreel.model.column import Array
from demoreel.model.errors import Place, UsageError
from demoreel.model.field import shape_text
from demoreel.model.wording import counted
from demoreel.train import alignment
from demoreel.train.batch_memory import Slot
from demoreel.train.checks import whole_number
from demoreel.train.normaliser import Mode, Normaliser
from demoreel.train.order import Permutation
from demoreel.train.processor import Processor
from demoreel.train.samples import PAD_SUFFIX, Arrays, Reads, Samples
from demoreel.train.windows import Windows

SOURCE = "source"
DIMENSION_SUFFIX = "_dim_is_pad"
_INTERLEAVING, _WITHIN_SOURCE = 2, 3
_POOLED_RUN = 256
_BOOL = np.dtype(bool)

_permutation = lru_cache(maxsize=1024)(Permutation)


class Mixture(Samples):
    """Draw samples from several `Windows`, in proportion to their weights. Nothing is copied.

    Keys of one name are one key. Its groups line up by kind and side, in the units and modes of
    the first source that has each, and `groups[key]` lists them. What a source lacks is zero and
    flagged: `<key>_is_pad` for a whole field or some of its offsets, and `<key>_dim_is_pad` for
    some of its dimensions. `source` is the position of the sample's source.

    Each source is drawn without replacement, and resumes in the next epoch where it stopped.
    Under PyTorch's `DataLoader`, weighted draws are with replacement until `set_epoch` is called.

    Args:
        sources: One `Windows` for each dataset.
        weights: Each source's share of the samples. By default, its share of all windows.
        length: Samples in an epoch. By default, as many as the sources have together.
        seed: Another value draws the sources' samples in another order.
        align: False mixes vectors column by column, whatever their dimensions mean.
        side: Whose columns a one-armed robot shares with two-armed ones, such as `"right"`.
        normalise: A mode of `Normaliser.fit` for some keys. Each source is fitted on its own
            windows, after they are converted.

    Raises:
        UsageError: If the sources differ in a way that cannot be converted.

    Example:
        ```python
        import demoreel

        data = demoreel.open("build/demo/lerobot")
        sources = [demoreel.Windows(part, {"action": range(4)}) for part in (data[:1], data[1:])]
        mixture = demoreel.Mixture(sources, weights=[1, 3])
        print(next(iter(demoreel.Loader(mixture, 8, shuffle=True)))["source"])
        ```
    """

    def __init__(
        self,
        sources: Sequence[Windows],
        weights: Sequence[float] | None = None,
        *,
        length: int | None = None,
        seed: int = 0,
        align: bool = True,
        side: str | None = None,
        normalise: Mapping[str, Mode] | None = None,
    ) -> None:
        self.sources = tuple(sources)
        if not self.sources or not all(isinstance(source, Windows) for source in self.sources):
            raise UsageError("Mixture takes a list of Windows, one for each dataset.")
        sizes = [len(source) for source in self.sources]
        self._seed = whole_number("seed", seed, 0)
        self._count = sum(sizes) if length is None else whole_number("length", length, 1)
        self._shares = _shares(sizes if weights is None else weights, self.sources, self._count)
        self._ends = np.cumsum(self._shares)
        self._is_remote = any(source._is_remote for source in self.sources)
        self._augments = any(source._augments for source in self.sources)
        self._varies = bool(np.any(self._shares % np.maximum(sizes, 1)))
        self._run = 1
        """This many neighbouring samples of a source are drawn together."""
        aligned, found = alignment.align(self.sources, side) if align else (self.sources, {})
        self.sources = tuple(_normalised(aligned, normalise) if normalise else aligned)
        self.groups = {key: each.groups for key, each in found.items()}
        self._moved = {key: each for key, each in found.items() if not each.moves_nothing}
        self.layout = _common_layout(self.sources, self._moved)

    def processor(self, source: int) -> Processor:
        """Return the `Processor` that turns one robot's values into these samples, and back.

        Args:
            source: The position of that robot's source.
        """
        source = range(len(self.sources))[source]
        windows, keys = self.sources[source], []
        for window in windows._windows:
            key, common = window.model_key, self.layout[window.key].shape[len(window.reach.shape) :]
            if moved := self._moved.get(key.key):
                key = replace(key, columns=tuple(moved.columns[source].tolist()), width=moved.width)
            elif len(common) == 1 and common != key.shape:
                key = replace(key, columns=tuple(range(key.shape[0])), width=common[0])
            keys.append(key)
        return Processor.of(windows._converted.schema, keys)

    def _identity(self) -> str:
        drawn = [self._seed, self._shares.tolist(), [s._identity() for s in self.sources]]
        return hashlib.sha256(repr(drawn).encode()).hexdigest()[:16]

    def _frames_before(self) -> float:
        return max(source._frames_before() for source in self.sources)

    def _reads(self, indices: Array, epoch: int) -> Iterator[Callable[[], Reads]]:
        for owner, _, own in self._draws(indices, epoch):
            yield from self.sources[owner]._reads(own, epoch)

    def _in_runs(self) -> Mixture:
        other = copy.copy(self)
        other._run = _POOLED_RUN
        return other

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        pairs = zip(self.sources, self._shares.tolist(), strict=True)
        shares = ", ".join(f"{share:,} of {source.dataset.name}" for source, share in pairs)
        return f"<Mixture: {counted(len(self), 'sample')}, {shares}>"

    def _draws(self, indices: Array, epoch: int) -> Iterator[tuple[int, Array, Array]]:
        """Yield each source's position, which of the `indices` fall to it, and its own indices."""
        interleaving = _permutation(self._count, self._seed, _INTERLEAVING)
        slots = interleaving(indices) if self._run == 1 else indices
        owners = self._ends.searchsorted(slots, "right")
        for owner in np.unique(owners).tolist():
            chosen = np.flatnonzero(owners == owner)
            share, size = int(self._shares[owner]), len(self.sources[owner])
            shift = (epoch + 1) * share - int(self._ends[owner])
            laps = (divmod(slot + shift, size) for slot in slots[chosen].tolist())
            yield owner, chosen, np.array([self._drawn(owner, size, *each) for each in laps])

    def _drawn(self, owner: int, size: int, lap: int, place: int) -> int:
        """Return the sample that a source gives at this place of one pass over it."""
        runs, (run, within) = size // self._run, divmod(place, self._run)
        if run == runs:
            return place
        return (
            _permutation(runs, self._seed, _WITHIN_SOURCE, owner, lap).at(run) * self._run + within
        )

    def _place(self, index: int, epoch: int) -> Place:
        owner, _, own = next(self._draws(np.array([index]), epoch))
        return self.sources[owner]._place(int(own[0]), epoch)

    def _fill(self, indices: Array, out: Arrays, rows: Array, epoch: int, seed: int) -> None:
        for owner, chosen, own in self._draws(indices, epoch):
            source, own_rows = self.sources[owner], rows[chosen]
            # What has the common layout is read in place, and the rest beside it.
            beside = {
                key: slot.empty(int(own_rows.max()) + 1)
                for key, slot in source.layout.items()
                if slot != self.layout[key] or key in self._moved
            }
            source._fill(own, {**out, **beside}, own_rows, epoch, seed, indices[chosen])
            for key in self.layout:
                if key == SOURCE:
                    out[key][own_rows] = owner
                elif key in beside or key not in source.layout:
                    moved = self._moved.get(key.removesuffix(DIMENSION_SUFFIX))
                    columns = moved.columns.get(owner) if moved else None
                    _pad(source, key, beside.get(key), columns, out[key], own_rows)


def _normalised(sources: Sequence[Windows], modes: Mapping[str, Mode]) -> Iterator[Windows]:
    if unknown := [key for key in modes if not any(key in source.layout for source in sources)]:
        raise UsageError(
            f"normalise names {unknown[0]!r}, which no source has. Use a sample's key."
        )
    for source in sources:
        own = {key: mode for key, mode in modes.items() if key in source.layout}
        yield source._normalised(Normaliser.fit(source, own)) if own and len(source) else source


def _pad(
    source: Windows, key: str, own: Array | None, columns: Array | None, out: Array, rows: Array
) -> None:
    """Fill a key that the source lacks, or has less of."""
    is_mask = key.endswith(PAD_SUFFIX)
    out[rows] = True if is_mask else "" if out.dtype.hasobject else 0
    if columns is not None and own is None:
        out[rows[:, np.newaxis], columns] = False
    elif columns is not None and own is not None:
        wide = out.reshape(len(out), -1, out.shape[-1])
        values = own[rows].reshape(len(rows), -1, len(columns))
        wide[np.ix_(rows, np.arange(values.shape[1]), columns)] = values
    elif own is not None:
        out[_corner(rows, own.shape[1:])] = own[rows]
    elif key.endswith(DIMENSION_SUFFIX) and key.removesuffix(DIMENSION_SUFFIX) in source.layout:
        shape = _step_shapes(source)[key.removesuffix(DIMENSION_SUFFIX)]
        out[_corner(rows, shape)] = False
    elif is_mask and key.removesuffix(PAD_SUFFIX) in source.layout:
        out[rows] = False


def _corner(rows: Array, shape: tuple[int, ...]) -> Any:
    return (rows, *map(slice, shape))


def _step_shapes(source: Windows) -> dict[str, tuple[int, ...]]:
    return {w.key: w.slot.shape[len(w.reach.shape) :] for w in source._windows}


def _common_layout(
    sources: Sequence[Windows], moved: Mapping[str, alignment.Alignment]
) -> dict[str, Slot]:
    layout = {}
    for key in dict.fromkeys(key for source in sources for key in source.layout):
        own = [source for source in sources if key in source.layout]
        layout[key] = (
            _aligned_slot(key, own, moved[key].width) if key in moved else _common_slot(key, own)
        )
    added = {SOURCE: Slot((), np.dtype(np.int64))}
    shapes = [_step_shapes(source) for source in sources]
    for key in dict.fromkeys(key for each in shapes for key in each):
        found = [each[key] for each in shapes if key in each]
        time_axes = len(layout[key].shape) - (1 if key in moved else len(found[0]))
        if len(found) < len(sources):
            layout[key + PAD_SUFFIX] = Slot(layout[key].shape[:time_axes], _BOOL)
        if len(set(found)) > 1 or (key in moved and _has_gaps(moved[key])):
            added[key + DIMENSION_SUFFIX] = Slot(layout[key].shape[time_axes:], _BOOL)
    if taken := added.keys() & layout.keys():
        raise UsageError(
            f"A mixture adds the key {min(taken)!r} itself. Give the field another with "
            "Windows(..., rename={...})."
        )
    return layout | added


def _has_gaps(moved: alignment.Alignment) -> bool:
    return any(len(columns) < moved.width for columns in moved.columns.values())


def _aligned_slot(key: str, sources: Sequence[Windows], width: int) -> Slot:
    windows = [window for source in sources for window in source._windows if window.key == key]
    if len({window.reach.stacked for window in windows}) > 1:
        raise UsageError(
            f"{key} cannot be mixed: it has a time axis in only some sources. Give them the same "
            "axes, or different keys."
        )
    offsets = max(window.reach.shape for window in windows)
    return Slot((*offsets, width), np.result_type(*(window.slot.dtype for window in windows)))


def _common_slot(key: str, sources: Sequence[Windows]) -> Slot:
    slots = [source.layout[key] for source in sources]
    steps = [_step_shapes(source).get(key, ()) for source in sources]
    kinds = {
        (len(s.shape), len(step), s.dtype.hasobject) for s, step in zip(slots, steps, strict=True)
    }
    is_image = any(key in source._images for source in sources)
    images = {(step, slot.dtype) for slot, step in zip(slots, steps, strict=True)}
    if len(kinds) > 1 or (is_image and len(images) > 1):
        found = "; ".join(
            f"{shape_text(slot.shape)} {slot.dtype} in {source.dataset.name}"
            for source, slot in zip(sources, slots, strict=True)
        )
        remedy = (
            "Give them the same axes"
            if len(kinds) > 1
            else "Match them with resize= or demoreel.edit.resize"
        )
        raise UsageError(f"{key} cannot be mixed: it is {found}. {remedy}, or different keys.")
    shape = tuple(map(max, zip(*(slot.shape for slot in slots), strict=True)))
    return Slot(shape, np.result_type(*(slot.dtype for slot in slots)))


def _shares(weights: Sequence[float], sources: Sequence[Windows], count: int) -> Array:
    """Return whole numbers of samples that add up to `count`, by largest remainder."""
    try:
        given = [] if isinstance(weights, Mapping) else [float(weight) for weight in weights]
    except (TypeError, ValueError):
        given = []
    if len(given) != len(sources) or not (min(given) >= 0 and 0 < sum(given) < math.inf):
        raise UsageError(
            f"weights cannot be {weights!r}. Give one number of 0 or more for each of the "
            f"{counted(len(sources), 'source')}, and at least one above 0."
        )
    exact = np.array(given) / sum(given) * count
    shares: Array = np.floor(exact).astype(np.int64)
    shares[np.argsort(shares - exact, kind="stable")[: count - shares.sum()]] += 1
    for source, weight, share in zip(sources, given, shares, strict=True):
        if weight and not len(source):
            raise UsageError(
                f"{source.dataset.path} gives no windows. Leave it out of the mixture."
            )
        if weight and not share:
            raise UsageError(
                f"{source.dataset.path} would get none of an epoch's {counted(count, 'sample')}. "
                "Raise its weight, or the mixture's length."
            )
    return shares
