"""Keep the targets of chained increments when steps are cut or actions are shifted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from demoreel.embodiment.conversion import Conversion
from demoreel.model.column import Array, ArrayColumn, Column
from demoreel.model.embodiment import Group
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.schema import Schema

Steps = range | Array


@dataclass(frozen=True)
class ChainedIncrements:
    """Each starts from the previous target, so it must take in the steps that go before it."""

    to_targets: Conversion

    @classmethod
    def of(cls, schema: Schema) -> ChainedIncrements | None:
        """Return None if the schema has none, or has no state from which they lead to targets."""
        absolute = [
            field.with_groups(map(_absolute, field.groups))
            for field in schema.values()
            if any(group.chained for group in field.groups)
        ]
        try:
            return cls(Conversion(schema, schema.with_fields(absolute))) if absolute else None
        except UsageError:
            return None

    def kept(self, whole: Episode, cut: Episode, steps: Mapping[str, Steps]) -> Episode:
        """Return `cut`, whose fields have these steps of `whole`, with the same targets."""
        columns = dict(cut.openers)
        for name in self.to_targets.fields if cut.length else ():
            names = (name, *self.to_targets.needs(name))
            if all(n in whole for n in names) and not all(_is_start(steps[n]) for n in names):
                columns[name] = partial(self._column, whole, {n: steps[n] for n in names}, name)
        return cut.changed(columns=columns)

    def _column(self, whole: Episode, steps: Mapping[str, Steps], name: str) -> Column:
        rows = {n: np.reshape(whole[n][:], (whole.length, -1)) for n in steps}
        targets = {n: values[steps[n]] for n, values in self.to_targets.forward(rows).items()}
        again, field = self.to_targets.inverse(targets)[name], whole[name].field
        values = rows[name][steps[name]]
        # The other steps stay as recorded, and so does one whose target a NaN has made unknown.
        follows_cut = np.r_[True, np.diff(steps[name]) > 1] & np.isfinite(again).all(axis=1)
        values[follows_cut] = (again if field.dtype.kind == "f" else np.rint(again))[follows_cut]
        return ArrayColumn(field, values.reshape(-1, *field.known_shape), whole[name].place)


def _absolute(group: Group) -> Group:
    if not group.chained:
        return group
    frame = group.frame and "base"
    return replace(group, mode="absolute", chained=False, frame=frame, scale=None, shift=None)


def _is_start(steps: Steps) -> bool:
    return bool(steps[-1] == len(steps) - 1)
