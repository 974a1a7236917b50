"""Scale fields for a network, and back."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np

from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, shape_text
from demoreel.model.wording import listed_names, some_of
from demoreel.train.fields import IMAGES, find_output
from demoreel.train.samples import Measurable
from demoreel.train.statistics import dataset_statistics, window_statistics

Mode = Literal["mean_std", "min_max", "quantile"]

STATE_VERSION = 2
"""Version 2 adds `relative`. A state that needs no such list is still saved as version 1."""
_MODES = ("mean_std", "min_max", "quantile")
_ROUNDING = 4 * float(np.finfo(np.float32).eps)
"""A range this small beside its values is only float32's rounding."""
_SMALLEST_RANGE = 1e-12
_DIMENSIONS_NAMED = 8


class Normaliser:
    """Compute `(value - offset) / scale` for each dimension of some fields. Make one with `fit`.

    Example:
        ```python
        import demoreel

        data = demoreel.open("build/demo/lerobot")
        normaliser = demoreel.Normaliser.fit(data, {"state": "mean_std", "action": "quantile"})
        windows = demoreel.Windows(data, {"state": 0, "action": range(8)}, normaliser=normaliser)
        actions = normaliser.invert({"action": windows[0]["action"]})["action"]
        ```
    """

    def __init__(
        self, fields: Mapping[str, tuple[Array, Array]], relative: Iterable[str] = ()
    ) -> None:
        self._fields = dict(fields)
        self._relative = list(relative)

    @classmethod
    def fit(
        cls,
        dataset: Dataset | Measurable,
        fields: str | Iterable[str] | Mapping[str, Mode],
        mode: Mode = "mean_std",
        *,
        per_offset: bool = False,
    ) -> Normaliser:
        """Fit a normaliser to the exact statistics of the training split.

        A dimension that never changes is shifted to 0 and not scaled, with a warning.

        Args:
            dataset: A dataset, or `Windows` where those are relative or strided.
            fields: Their names, or a mode for each name.
            mode: `"mean_std"`, `"min_max"` to -1 and 1, or `"quantile"`, which puts the 1st and
                99th percentiles at -1 and 1. Nothing is clipped, so all three have an inverse.
            per_offset: Scale each offset of the windows on its own.

        Returns:
            A normaliser for `Windows(normaliser=)`.

        Raises:
            UsageError: If a field is missing or is no numbers, or a mode is unknown.
        """
        modes = fields if isinstance(fields, Mapping) else dict.fromkeys(listed_names(fields), mode)
        if isinstance(dataset, Measurable):
            offered = dataset._fields()
            found = {name: field for name, (field, _) in offered.items()}
            relative = [name for name in modes if name in offered and offered[name][1]]
            measure = partial(window_statistics, dataset, per_offset=per_offset)
        elif isinstance(dataset, Dataset) and not per_offset:
            found, relative = {name: find_output(dataset, name).field for name in modes}, []
            measure = partial(dataset_statistics, dataset)
        else:
            raise UsageError(
                "Normaliser.fit takes a Dataset first, or Windows, which per_offset needs. Make "
                "one with demoreel.open or demoreel.Windows."
            )
        for name, chosen in modes.items():
            if chosen not in _MODES:
                raise UsageError(f"mode cannot be {chosen!r}. Use one of: {', '.join(_MODES)}.")
            if name in found and found[name].role in IMAGES:
                raise UsageError(f"{name} is an image. Keep it as it is, and scale it on the GPU.")
        fitted = {}
        for name, summary in measure(list(modes)).items():
            offset, scale, constant = _fit(summary, modes[name])
            if constant.any():
                warnings.warn(_constant_text(found[name], constant), stacklevel=2)
            fitted[name] = offset, scale
        return cls(fitted, relative)

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self._fields)

    def for_window(self, name: str, key: str, relative: bool) -> Normaliser | None:
        """Return the part for a window's name or else its key, under the name, or None."""
        fitted = name if name in self else key
        if fitted not in self:
            return None
        if relative != (fitted in self._relative):
            raise UsageError(
                f"The windows of {name} are {'' if relative else 'not '}relative, unlike what "
                "the normaliser was fitted on. Fit it with Normaliser.fit(windows, ...)."
            )
        return Normaliser({name: self._fields[fitted]})

    def apply(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return a copy of a sample or a batch, with the fitted fields normalised.

        Args:
            values: Arrays or tensors, under the names that were given to `fit`.

        Raises:
            UsageError: If no fitted field is among the values, or one has another shape.
        """
        result = dict(values)
        for name in self._present(values):
            value, offset, scale = self._operands(name, values[name])
            result[name] = (value - offset) / scale
        return result

    def invert(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Undo `apply`, as for a policy's output: `invert({"action": predicted})`.

        Raises:
            UsageError: If no fitted field is among the values, or one has another shape.
        """
        result = dict(values)
        for name in self._present(values):
            value, offset, scale = self._operands(name, values[name])
            result[name] = value * scale + offset
        return result

    def state_dict(self) -> dict[str, Any]:
        """Return JSON values, to save with a checkpoint."""
        fields = {
            name: {"offset": offset.tolist(), "scale": scale.tolist()}
            for name, (offset, scale) in self._fields.items()
        }
        if not self._relative:
            return {"version": 1, "fields": fields}
        return {"version": STATE_VERSION, "fields": fields, "relative": list(self._relative)}

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> Normaliser:
        """Return the normaliser that `state_dict` described.

        Raises:
            UsageError: If the state is malformed, or a later release saved it.
        """
        try:
            fields = {
                name: (np.array(entry["offset"], float), np.array(entry["scale"], float))
                for name, entry in state["fields"].items()
            }
            if state["version"] in (1, STATE_VERSION) and all(
                offset.shape == scale.shape and np.isfinite([offset, scale]).all() and scale.all()
                for offset, scale in fields.values()
            ):
                return cls(fields, state.get("relative", ()))
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
        raise UsageError(
            f"This is not a normaliser's state of version 1 or {STATE_VERSION}. Pass what "
            "state_dict() gave, or upgrade demoreel if a later release saved it."
        )

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __repr__(self) -> str:
        return f"<Normaliser of {', '.join(self._fields)}>"

    def _present(self, values: Mapping[str, Any]) -> list[str]:
        present = [name for name in self._fields if name in values]
        if not present:
            raise UsageError(
                f"The normaliser was fitted on {', '.join(self._fields)}, and is given only "
                f"{', '.join(values) or 'nothing'}. Use the same names for both."
            )
        return present

    def _operands(self, name: str, value: Any) -> tuple[Any, Any, Any]:
        """Return the value, offset and scale in the value's library, as float32 or float64."""
        offset, scale = self._fields[name]
        if not hasattr(value, "shape"):
            value = np.asarray(value)
        shape = tuple(value.shape)
        if shape[max(0, len(shape) - offset.ndim) :] != offset.shape:
            raise UsageError(
                f"{name} has the shape {shape_text(shape)}, but the normaliser was fitted on steps "
                f"of {shape_text(offset.shape)}. Cut off any padded dimensions first."
            )
        is_double = str(value.dtype).endswith("float64")
        if hasattr(value, "new_tensor"):
            value = value if is_double else value.float()
            return value, value.new_tensor(offset), value.new_tensor(scale)
        dtype = np.float64 if is_double else np.float32
        return value.astype(dtype, copy=False), offset.astype(dtype), scale.astype(dtype)


def _fit(summary: Mapping[str, Any], mode: Mode) -> tuple[Array, Array, Array]:
    """Return the offset, the scale, and which dimensions are constant."""
    low, high = summary["min"], summary["max"]
    constant = _is_flat(low, high)
    if mode == "mean_std":
        offset, scale = summary["mean"], summary["std"]
    else:
        if mode == "quantile":
            # A gripper that is open on 99 steps in 100 has equal percentiles, and still matters.
            rare = _is_flat(summary["q01"], summary["q99"])
            low, high = np.where(rare, low, summary["q01"]), np.where(rare, high, summary["q99"])
        offset, scale = (low + high) / 2, (high - low) / 2
    resting = np.nan_to_num(summary["min"])
    return np.where(constant, resting, offset), np.where(constant, 1.0, scale), constant


def _is_flat(low: Array, high: Array) -> Array:
    """Say which dimensions never change, or have no finite value."""
    return np.asarray(~(high - low > np.maximum(_ROUNDING * np.abs(high), _SMALLEST_RANGE)))


def _constant_text(field: Field, constant: Array) -> str:
    labels = field.dimension_names if len(field.dimension_names or ()) == constant.size else None
    indices = np.flatnonzero(constant).tolist()
    named = [f"{i} ({labels[i]})" if labels else str(i) for i in indices]
    return (
        f"{field.name} never changes in dimension{'s' if indices[1:] else ''} "
        f"{some_of(named, _DIMENSIONS_NAMED)}, which the normaliser shifts to 0 and does not scale."
    )
