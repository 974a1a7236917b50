"""Cut a dataset into samples of a few steps around each step."""

from __future__ import annotations

import copy
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from demoreel.contract.outputs import Output
from demoreel.edit.image_sizes import settle_image_sizes
from demoreel.edit.selection import select
from demoreel.jobs.watching import watch_of
from demoreel.media.scaled_reading import frames_before
from demoreel.model.column import Array, Column, block_ranges
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError, ParsingError, Place, UsageError
from demoreel.model.field import TEXT, Field, Role
from demoreel.model.wording import counted, listed_names
from demoreel.storage.source_file import is_remote
from demoreel.train import prefetch
from demoreel.train.actions import is_action, with_absolute_targets, with_evident_modes
from demoreel.train.augment import Augment
from demoreel.train.batch_memory import Slot
from demoreel.train.fields import IMAGES, check_fixed_shape, find_output
from demoreel.train.identity import dataset_digest
from demoreel.train.idle_starts import moving_runs
from demoreel.train.images import Size, plan_images
from demoreel.train.motion import Motion
from demoreel.train.normaliser import Normaliser
from demoreel.train.offsets import Edges, Offsets, Reach, make_reach, steps_per_unit
from demoreel.train.open_episodes import OpenEpisodes
from demoreel.train.order import scrambled
from demoreel.train.processor import Processor
from demoreel.train.relative import RelativeChunks, is_target
from demoreel.train.samples import PAD_SUFFIX, Arrays, Measurable, Reads
from demoreel.train.window import Steps, Window, with_origins

INSTRUCTION, EPISODE, STEP = "instruction", "episode", "step"
_INTEGER = Slot((), np.dtype(np.int64))
_AUGMENTING = 5
_QUIETLY_SCANNED_BYTES = 8 << 30
_REMEDY = "Restore the file from a good copy, or leave the episode out with demoreel.edit.select."


class Windows(Measurable):
    """Serve one sample for each step: the named fields at offsets from it, within its episode.

    A sample is a dict of NumPy arrays. `<field>_is_pad` marks the offsets that lie outside the
    episode, and `instruction`, `episode` and `step` say what it shows. This is a map-style
    dataset, so PyTorch's `DataLoader` takes it as well as `demoreel.Loader`.

    Args:
        dataset: What `demoreel.open` or an edit returned.
        offsets: For each field, a list of offsets, or one number for a value with no time axis.
            A list of names takes each at 0. `"action"` and `"state"` also name the dataset's
            joined vectors.
        unit: `"steps"` or `"seconds"`.
        edges: Past an episode's end, `"repeat"` its first or last step, give `"zero"`, or
            `"drop"` the sample. Pass a pair to treat the two ends differently, or a dict to set
            the policy for each field.
        skip: How many steps at the start and at the end of each episode give no sample.
        skip_idle: Start no sample in a pause, by openpi's rule. It watches the action, or the
            values that are named, such as `"joint_velocity"`.
        split: Use only this split of the dataset.
        rename: The keys that fields get in a sample.
        normaliser: Applied to the fields that it was fitted on, which become float32.
        tolerance: How many seconds an offset may lie from a step.
        relative: Make the action's joints and poses relative to the state at the sample's own
            step. A list of names does so for those fields, which may include the state.
        compose: Make an action's increments and velocities cover the steps from each offset to
            the next, and show no motion past the episode's ends. False gives the stored values.
        resize: The height and the width of the images, or a dict with a pair for each camera.
        augment: An `Augment` for the colour images, or a dict with one for each camera.
        channels_first: Give images as channel x height x width.
        image_dtype: `"float32"` gives colour images from 0 to 1.

    Raises:
        UsageError: If a name or an option does not fit the dataset.
        DamagedDataError: If a file of these fields is missing or too short.

    Example:
        ```python
        import demoreel

        data = demoreel.open("build/demo/lerobot")
        windows = demoreel.Windows(data, {"state": 0, "action": range(16)})
        print(windows[0]["action"].shape, windows[0]["action_is_pad"].any())
        ```
    """

    def __init__(
        self,
        dataset: Dataset,
        offsets: Mapping[str, Offsets] | Iterable[str],
        *,
        unit: Literal["steps", "seconds"] = "steps",
        edges: Edges | Mapping[str, Edges] = "repeat",
        skip: tuple[int, int] = (0, 0),
        skip_idle: bool | str = False,
        split: str | None = None,
        rename: Mapping[str, str] | None = None,
        normaliser: Normaliser | None = None,
        tolerance: float = 1e-4,
        relative: bool | str | Iterable[str] = False,
        compose: bool = True,
        resize: Size | Mapping[str, Size] | None = None,
        augment: Augment | Mapping[str, Augment] | None = None,
        channels_first: bool = False,
        image_dtype: Literal["uint8", "float32"] = "uint8",
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise UsageError("Windows takes a Dataset first. Make one with demoreel.open(path).")
        if not isinstance(offsets, Mapping):
            offsets = dict.fromkeys([offsets] if isinstance(offsets, str) else offsets, 0)
        rules = edges if isinstance(edges, Mapping) else dict.fromkeys(offsets, edges)
        rename = rename or {}
        _check_choices(offsets, rules, rename, skip)
        dataset = select(dataset, split=split)
        resized = resize if isinstance(resize, Mapping) else offsets if resize is not None else ()
        if any(find_output(dataset, name).field.varies for name in offsets if name not in resized):
            dataset = settle_image_sizes(dataset)
        self.dataset, self._is_remote = dataset, is_remote(dataset.path)
        if self._is_remote:
            prefetch.use_disk_cache()
        rate = steps_per_unit(dataset, unit)
        outputs = [find_output(dataset, name) for name in offsets]
        images = plan_images(outputs, resize, augment, channels_first, image_dtype)
        for output in outputs:
            if output.name not in images:
                check_fixed_shape(dataset, output)
        self._augments = any(each.augment for each in images.values())
        self._compose = compose
        self._relative = _relative_names(dataset, outputs, relative)
        self._windows = []
        for output, (name, given) in zip(outputs, offsets.items(), strict=True):
            reach = make_reach(name, given, rules.get(name, "repeat"), unit, rate, tolerance)
            key = rename.get(name, name)
            fitted = normaliser and normaliser.for_window(name, key, name in self._relative)
            self._windows.append(
                Window(key, output, reach, normaliser=fitted, images=images.get(name))
            )
        _check_normaliser(normaliser, self._windows)
        self._images = {w.key for w in self._windows if w.output.field.role in IMAGES}

        strided = [w.output for w in self._windows if w.reach.is_strided and compose]
        dataset = with_evident_modes(dataset, strided)
        dataset = with_absolute_targets(dataset, [o for o in outputs if o.name in self._relative])
        self._lengths = _checked_lengths(dataset, self._describe(dataset))
        self._episodes = self._open_episodes()
        self._watch = watch_of(dataset.source)
        self._numbers = np.asarray(dataset.numbers, np.int64)
        first, last = np.max([skip, *(window.reach.margins for window in self._windows)], axis=0)
        self._positions = np.arange(len(self._lengths))
        starts, stops = np.full(len(self._lengths), first), self._lengths - last
        if skip_idle:
            watched = skip_idle if isinstance(skip_idle, str) else "action"
            self._positions, begins, ends = moving_runs(self.dataset, watched).T
            starts, stops = begins.clip(first), np.minimum(ends, stops[self._positions])
        counts = np.maximum(stops - starts, 0)
        self._ends = np.cumsum(counts)
        self._step_zero = self._ends - counts - starts
        self._count = int(counts.sum())

    def _describe(self, dataset: Dataset) -> list[Output]:
        """Settle what each window holds of `dataset`, and return all that must be read."""
        self._converted, schema = dataset, dataset.schema
        windows = []
        for window in self._windows:
            output = find_output(dataset, window.output.name)
            moves = self._compose and is_action(schema, output)
            motion = Motion.of(output.field, window.reach) if moves else None
            relative = None
            if output.name in self._relative:
                relative = RelativeChunks.of(schema, output.name, output.parts)
            windows.append(replace(window, output=output, motion=motion, relative=relative))
        self._windows = windows
        self.layout = _layout(windows)
        needed = (name for window in windows if window.relative for name in window.relative.needs)
        self._state = list(dict.fromkeys(needed))
        texts = schema.with_role(Role.INSTRUCTION)
        texts = [field for field in texts if field.is_text and field.shape in ((), (1,))][:1]
        self._has_instruction = bool(texts)
        self._outputs = [
            *(window.output for window in windows),
            *(Output.renamed(name, schema[name]) for name in self._state),
            *(Output.renamed(INSTRUCTION, field) for field in texts),
        ]
        return self._outputs

    def _over(self, dataset: Dataset) -> Windows:
        """Return the same samples of a dataset with the same episodes and converted values."""
        other = copy.copy(self)
        other._describe(dataset)
        other._episodes = other._open_episodes()
        return other

    def _open_episodes(self) -> OpenEpisodes:
        prepare = partial(with_origins, self._windows, self._state) if self._state else None
        return OpenEpisodes(self._converted, self._outputs, self._lengths, prepare)

    def _normalised(self, normaliser: Normaliser) -> Windows:
        """Return the same windows, with a normaliser that was fitted on their keys."""
        other = copy.copy(self)
        other._windows = [
            replace(w, normaliser=normaliser.for_window(w.output.name, w.key, bool(w.relative)))
            if w.key in normaliser
            else w
            for w in self._windows
        ]
        other.layout = _layout(other._windows)
        return other

    def processor(self) -> Processor:
        """Return the `Processor` that turns a robot's values into these samples, and back."""
        return Processor.of(self._converted.schema, [w.model_key for w in self._windows])

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        keys = ", ".join(window.key for window in self._windows)
        return f"<Windows over {self.dataset.name}: {counted(len(self), 'sample')} of {keys}>"

    def _locate(self, indices: Array) -> tuple[Array, Array]:
        """Return each sample's episode, by position, and its step."""
        runs = self._ends.searchsorted(indices, "right")
        return self._positions[runs], indices - self._step_zero[runs]

    def _place(self, index: int, epoch: int) -> Place:
        position, step = (int(found[0]) for found in self._locate(np.array([index])))
        try:
            file = self.dataset.folder / self.dataset[position].origin.file
        except Exception:  # noqa: BLE001  (the caller is already reporting a failure)
            file = self.dataset.path
        return Place(file, int(self._numbers[position]), step=step)

    def _frames_before(self) -> float:
        longest = self._lengths.argsort()[-1:].tolist()
        # Any corruption is raised when its samples are read.
        with suppress(DemoreelError, ParsingError):
            if longest and any(window.output.field.video for window in self._windows):
                sources = self._episodes.sources(longest[0])
                return max((frames_before(s) for s in sources if isinstance(s, Column)), default=0)
        return 0.0

    def _fill(
        self,
        indices: Array,
        out: Arrays,
        rows: Array,
        epoch: int,
        seed: int,
        labels: Array | None = None,
    ) -> None:
        """`labels` seed the augmentation, for a mixture that may draw one sample twice."""
        labels = indices if labels is None else labels
        if self._augments:
            labels = scrambled(labels, seed, _AUGMENTING, epoch)
        try:
            self._read(indices, labels, out, rows)
        except DamagedDataError as error:
            raise _for_training(error) from error
        finally:
            # Held arrays would otherwise outlive an overwrite, which also explains any error.
            self._watch.check()

    def _reads(self, indices: Array, epoch: int) -> Iterator[Callable[[], Reads]]:
        positions, anchors = self._locate(indices)
        for position in dict.fromkeys(positions.tolist()):
            yield partial(self._reads_in, position, anchors[positions == position])

    def _reads_in(self, position: int, anchors: Array) -> Reads:
        last, starts = self._lengths.item(position) - 1, anchors.tolist()

        def steps(offsets: list[int]) -> list[int]:
            # NumPy would give up the GIL, which costs far more among the many fetching threads.
            return sorted({min(max(start + by, 0), last) for start in starts for by in offsets})

        return [
            (source, steps(window.reach.array.tolist()))
            for window, source in zip(self._windows, self._episodes.sources(position), strict=False)
            if isinstance(source, Column)
        ]

    def _identity(self) -> str:
        return dataset_digest(self.dataset, self._lengths)

    def _fields(self) -> dict[str, tuple[Field, bool]]:
        fields = {w.key: (w.output.field, bool(w.relative)) for w in self._windows}
        return {w.output.name: fields[w.key] for w in self._windows} | fields

    def _numbers_of(self, names: Sequence[str]) -> Iterator[dict[str, Array]]:
        by_name = {w.output.name: w for w in self._windows} | {w.key: w for w in self._windows}
        chosen = {name: by_name[name] for name in names}
        plain = copy.copy(self)
        plain._windows = [replace(w, key=name, normaliser=None) for name, w in chosen.items()]
        plain = plain._over(self._converted)
        for start, stop in block_ranges(len(self), 8 * sum(s.bytes for s in plain.layout.values())):
            batch = plain._batch(range(start, stop))
            found = {name: batch[name].astype(np.float64) for name in chosen}
            for name, values in found.items():
                values[batch.get(name + PAD_SUFFIX, False)] = np.nan
            yield found

    def _read(self, indices: Array, seeds: Array, out: Arrays, rows: Array) -> None:
        if len(indices) > 1:
            # In stored order, so that neighbours share a file, a decoder or one read.
            order = indices.argsort(kind="stable")
            indices, seeds, rows = indices[order], seeds[order], rows[order]
        positions, anchors = self._locate(indices)
        lasts = self._lengths[positions] - 1
        episodes = [self._episodes.sources(position) for position in positions.tolist()]
        listed_rows, listed_anchors = rows.tolist(), anchors.tolist()
        sources = list(zip(*episodes, strict=True))
        later = iter(sources[len(self._windows) :])
        known: dict[Reach, Steps] = {}
        for window, own in zip(self._windows, sources, strict=False):
            steps = known.get(window.reach)
            if steps is None:
                steps = known[window.reach] = Steps.of(window.reach, anchors, lasts)
            origins = None
            if window.relative:
                pairs = zip(next(later), listed_anchors, strict=True)
                origins = np.array([source[step] for source, step in pairs])
            window.fill(own, steps, origins, seeds, out, rows)
        out[EPISODE][rows] = self._numbers[positions]
        out[STEP][rows] = anchors
        instructions = out[INSTRUCTION]
        for row, episode, step in zip(listed_rows, episodes, listed_anchors, strict=True):
            texts = episode[-1] if self._has_instruction else None
            text = "" if texts is None else texts[step]
            instructions[row] = text if isinstance(text, str) else text[0]


def _relative_names(
    dataset: Dataset, outputs: Sequence[Output], relative: bool | str | Iterable[str]
) -> list[str]:
    if not relative:
        return []
    offered = [output.name for output in outputs]
    if isinstance(relative, str | Iterable):
        names = listed_names(relative)
    else:
        actions = [output for output in outputs if is_action(dataset.schema, output)]
        # A gripper in a field of its own stays as it is, beside the arm's field.
        placed = [o for o in actions if any(map(is_target, o.field.groups)) or not o.field.groups]
        names = [output.name for output in placed or actions] or ["action"]
    if unknown := [name for name in names if name not in offered]:
        raise UsageError(
            f"relative applies to {unknown[0]!r}, which has no offsets. Give it some, or pass a "
            f"list of names from: {', '.join(offered)}."
        )
    return names


def _layout(windows: Sequence[Window]) -> dict[str, Slot]:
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


def _check_normaliser(normaliser: Normaliser | None, windows: Sequence[Window]) -> None:
    if normaliser and not any(window.normaliser for window in windows):
        raise UsageError(
            f"The normaliser was fitted on {', '.join(normaliser.fields)}, and none of these has "
            "offsets. Use the same names for both."
        )


def _checked_lengths(dataset: Dataset, outputs: Sequence[Output]) -> Array:
    """Return the lengths, and raise now any corruption that shows without reading."""
    used = {None, *(part.name for output in outputs for part in output.parts)}
    try:
        for damage in dataset.source.find_damage(dataset.numbers):
            if damage.place.field in used:
                raise damage
        lengths = dataset.source.lengths(dataset.numbers, _QUIETLY_SCANNED_BYTES)
        if lengths is None:
            logging.getLogger(__name__).warning(
                "%s does not declare its episodes' lengths, so every header is read once",
                dataset.path,
            )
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
