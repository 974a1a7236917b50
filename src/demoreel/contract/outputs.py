"""Plan which of a target's arrays each source field becomes, for every writer."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demoreel.model.column import Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field, Role
from demoreel.model.labels import Labels
from demoreel.model.notes import Note
from demoreel.model.provenance import Placement, Purpose
from demoreel.model.schema import can_join
from demoreel.model.views import JoinedColumn, RelabelledColumn

_UNSAFE = re.compile(r"[/\\\x00-\x1f\x7f-\x9f\ud800-\udfff]|^\.+|^$")
_OBSERVATION = re.compile(r"^(observations?|obs)[/.](images?[/.](?=.))?|^images?[/.](?=.)")
_LONGEST = 200


def safe_level(name: str) -> str:
    """Return the name as one level of a path, which cannot lead elsewhere or be hidden."""
    start = _UNSAFE.sub("_", name).encode()[:_LONGEST]
    # An incremental decoder holds back a character that the cut has split.
    return codecs.getincrementaldecoder("utf-8")().decode(start)


def short_name(field: Field) -> str:
    """Return `top` for `observation.images.top` or `observations/images/top`."""
    return safe_level(re.sub("[/.]", "_", _OBSERVATION.sub("", field.name)))


class UniqueNames:
    """Hand out distinct names. They may name files, so by default case does not tell two apart."""

    def __init__(self, reserved: Iterable[str] = (), keep_case: bool = False) -> None:
        self._key: Callable[[str], str] = str if keep_case else str.casefold
        self._taken = set(map(self._key, reserved))

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self._taken

    def claim(self, wanted: str) -> str:
        name, copy = wanted, 1
        while name in self:
            copy += 1
            name = f"{wanted}_{copy}"
        self._taken.add(self._key(name))
        return name


@dataclass(frozen=True)
class Output:
    """An output is one of the target's arrays, under the name that its reader will give it."""

    field: Field
    parts: tuple[Field, ...]
    purpose: Purpose = "primary"

    @classmethod
    def renamed(cls, name: str, source: Field) -> Output:
        return cls(replace(source, name=name), (source,))

    @classmethod
    def joined(
        cls, name: str, parts: Sequence[Field], dtype: Any, shape: tuple[int, ...] | None = None
    ) -> Output:
        """Flatten, join and cast the parts. The result is a vector unless `shape` is given."""
        shape = (sum(part.size for part in parts),) if shape is None else shape
        return cls(Field(name, np.dtype(dtype), shape, parts[0].role).joining(parts), tuple(parts))

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def rounded(self) -> list[Field]:
        """Return the parts that this dtype may change. Each needs a full-precision copy."""
        return [part for part in self.parts if not holds_exactly(self.field.dtype, part.dtype)]

    def is_in(self, episode: Episode) -> bool:
        return all(part.name in episode for part in self.parts)

    def column(self, episode: Episode) -> Column:
        columns = [episode[part.name] for part in self.parts]
        first = self.parts[0]
        if len(columns) == 1 and (first.dtype, first.shape) == (self.field.dtype, self.field.shape):
            return RelabelledColumn(self.field, columns[0])
        return JoinedColumn(self.field, *columns)

    def placements(self, kind: str, form: str) -> Iterator[Placement]:
        start = 0
        for part in self.parts:
            span = (start, start + part.size) if len(self.parts) > 1 else None
            yield Placement(part.name, self.name, kind, form, span, self.purpose)
            start += part.size


def holds_exactly(target: np.dtype[Any], source: np.dtype[Any]) -> bool:
    """Return whether a cast keeps every value. NumPy wrongly says so of int64 to float64."""
    wide_integer = source.kind in "iu" and source.itemsize == 8 and target.kind == "f"
    return bool(np.can_cast(source, target)) and not wide_integer


class OutputPlan:
    """Map a dataset's fields to a target's arrays, so that each field is stored exactly.

    A writer adds the arrays that its trainers look for by name, and then calls `add_rest`.

    Args:
        title: The target, as a message names it.
        why_not_held: Returns the reason why the target cannot hold a field, or None if it can.
            Such a field is stored in the sidecar, and keeps its name.
        names: The target's rules for names, with those that it reserves.
    """

    def __init__(
        self,
        dataset: Dataset,
        title: str,
        why_not_held: Callable[[Field], str | None],
        names: UniqueNames,
    ) -> None:
        self.outputs: dict[str, Output] = {}
        self.names = names
        self._schema, self._title, self._source_notes = dataset.schema, title, dataset.notes
        self.in_sidecar = {
            n: why for n, field in self._schema.items() if (why := why_not_held(field))
        }
        earlier = dataset.provenance.placements if dataset.provenance else ()
        self._was_in_sidecar = {p.target for p in earlier if p.kind == "sidecar"}
        self._placed: set[str] = set()
        self._unused_vectors: list[str] = []
        for name in self.in_sidecar:
            names.claim(name)

    def __contains__(self, name: object) -> bool:
        return name in self.outputs

    def __iter__(self) -> Iterator[Output]:
        return iter(self.outputs.values())

    def add(self, output: Output, claim: bool = True) -> None:
        """Add an output. Without `claim`, its name is one that the target has reserved for it."""
        name = self.names.claim(output.name) if claim else output.name
        self.outputs[name] = replace(output, field=replace(output.field, name=name))
        self._placed.update(part.name for part in output.parts)

    def add_vector(
        self, role: Role, name: str, dtype: Any = np.float32, usual: bool = True
    ) -> None:
        """Join the action or the state, if that is `usual` here or the user chose its parts."""
        vector = self._schema.vectors.get(role)
        if vector and (usual or vector.chosen_by_user):
            self.add(Output.joined(name, self._schema.parts(role), dtype))
        else:
            self._unused_vectors.append(role.value)

    def add_signal(self, role: Role, name: str, dtype: Any) -> None:
        """Add the first field of that role with one value a step, such as a reward."""
        for field in self._schema.with_role(role):
            if can_join(field) and field.size == 1:
                self.add(Output.joined(name, [field], dtype, ()))
                return

    def is_placed(self, field: Field) -> bool:
        return field.name in self._placed

    def add_rest(
        self,
        name_of: Callable[[Field], str],
        suffices: Callable[[Output, Field], bool] = lambda output, part: True,
        as_vectors: Sequence[Role] = (),
    ) -> None:
        """Give each field that is not yet stored exactly an array of its own, or the sidecar.

        Args:
            name_of: Returns the name that the target would give a field.
            suffices: Says whether a part that an output holds exactly needs no other array.
            as_vectors: The roles whose scalars get an axis, along which trainers join them.
        """
        exact = {
            part.name
            for output in self
            for part in output.parts
            if holds_exactly(output.field.dtype, part.dtype) and suffices(output, part)
        }
        self.in_sidecar = {name: why for name, why in self.in_sidecar.items() if name not in exact}
        for field in self._schema.values():
            if field.name in exact or field.name in self.in_sidecar:
                continue
            output = Output.renamed(name_of(field), field)
            if field.role in as_vectors and can_join(field) and not field.shape:
                output = Output.joined(output.name, [field], field.dtype)
            self.add(replace(output, purpose="copy") if self.is_placed(field) else output)

    def placements(self, form: Callable[[Output], tuple[str, str]]) -> list[Placement]:
        """List where every field goes. `form` returns an output's kind, and its form in words."""
        found = [placement for output in self for placement in output.placements(*form(output))]
        for name in self.in_sidecar:
            purpose: Purpose = "copy" if name in self._placed else "primary"
            found.append(Placement(name, name, "sidecar", "in sidecar/steps", purpose=purpose))
        return found

    def labels(self, episode: Episode) -> Labels:
        """Return the episode's labels, with the output's names for the cameras of its events."""
        if not episode.labels.events:
            return episode.labels
        cameras = (output for output in self if output.field.role is Role.CAMERA)
        return episode.labels.with_cameras({c.parts[0].name: c.name for c in cameras})

    def notes(self) -> Iterator[Note]:
        """Yield the dataset's notes that still apply, and then the plan's own."""
        for note in self._source_notes:
            if note.kind != "assumption" or note.topic not in self._unused_vectors:
                yield note
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.in_sidecar.items():
            if name not in self._was_in_sidecar:
                by_reason.setdefault(reason, []).append(name)
        for reason, names in by_reason.items():
            text = f"{self._title} cannot hold {', '.join(names)} ({reason})"
            yield Note("warning", f"{text}; stored in sidecar/steps, which only demoreel reads")
        if narrowed := [output for output in self if output.rounded]:
            outputs = ", ".join(f"{each.name} as {each.field.dtype_name}" for each in narrowed)
            copies = ", ".join(dict.fromkeys(p.name for each in narrowed for p in each.rounded))
            text = f"trainers need {outputs}; a full-precision copy of {copies} is kept too"
            yield Note("note", text)

    def missing_vector(self, role: Role, name: str, trainers: str) -> Iterator[Note]:
        """Warn if there is no output of that name, and say how to make one."""
        if name not in self:
            parts = ",".join(f.name for f in self._schema.with_role(role) if can_join(f))
            remedy = f"build it with --{role}, choosing and ordering from {parts}"
            remedy = remedy if parts else f"the source has no numeric {role}"
            yield Note("warning", f"there is no `{name}`, which is needed by {trainers}; {remedy}")


def why_irregular(field: Field) -> str | None:
    """Return why a field does not fit an array with one row of one shape for every step."""
    if field.varies:
        return "its shape varies"
    if field.optional:
        return "episodes may lack it"
    return None if field.size else "it is empty"


def sample_episodes(dataset: Dataset, most: int) -> Iterator[Episode]:
    """Yield the readable episodes with steps among `most` that are evenly spaced."""
    for position in dataset.spread(most):
        with suppress(DamagedDataError):
            if (episode := dataset[position]).length:
                yield episode


def sample_columns(dataset: Dataset, output: Output, most: int) -> Iterator[Column]:
    for episode in filter(output.is_in, sample_episodes(dataset, most)):
        with suppress(DamagedDataError):
            yield output.column(episode)
