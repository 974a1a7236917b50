"""Which array each source field becomes. The two writers differ only in their usual names."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import Output, UniqueNames, kept_beside, short_name
from demoreel.contract.writer import Advance
from demoreel.formats.hdf5.output_file import Progress, safe_path
from demoreel.formats.hdf5.schema import JPEG_SIZES
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.notes import Note
from demoreel.model.provenance import Placement
from demoreel.model.schema import can_join

INSTRUCTION = "language_instruction"


class OutputPlan:
    """Add what the trainers look for by name, then `place_the_rest`."""

    def __init__(self, dataset: Dataset, options: WriteOptions, title: str) -> None:
        self.outputs: list[Output] = []
        self.notes: list[Note] = []
        self._schema = dataset.schema
        self._native = options.native
        self._title = title
        self._beside: list[Placement] = []
        self._arrays = UniqueNames([JPEG_SIZES])
        self._groups: set[str] = set()

    def __contains__(self, name: object) -> bool:
        return any(output.field.name == name for output in self.outputs)

    def add_vector(self, role: Role, name: str, dtype: Any) -> None:
        """Native data keeps its array of that name, unless the user chose other fields."""
        vector = self._schema.vectors.get(role)
        if self._native and name in self._schema and not (vector and vector.parts != (name,)):
            self.add(name, self._schema[name])
        elif vector:
            self.add_joined(name, [self._schema[part] for part in vector.parts], dtype)

    def add_signal(self, role: Role, name: str, dtype: Any) -> None:
        """One value a step, such as a reward."""
        fields = [f for f in self._schema.with_role(role) if can_join(f) and f.size == 1]
        if self._native and name in self._schema:
            self.add(name, self._schema[name])
        elif fields:
            self.add_joined(name, fields[:1], dtype, ())

    def add_joined(
        self, name: str, parts: list[Field], dtype: Any, shape: tuple[int, ...] | None = None
    ) -> None:
        self.outputs.append(Output.joined(self._claim(name), parts, dtype, shape))

    def add(self, name: str, field: Field) -> None:
        self.outputs.append(Output.renamed(self._claim(name), field))

    def place_the_rest(self, home: Callable[[Field], str | None], keeps: str) -> None:
        """`home` gives a field's usual group, if it has one. Native cameras must be in `keeps`."""
        exact = {p.name for output in self.outputs for p in output.parts if p not in output.rounded}
        placed = {part.name for output in self.outputs for part in output.parts}
        for field in self._schema.values():
            if field.name in exact:
                continue
            if reason := self._why_not_held(field):
                placement, note = kept_beside(field, self._title, reason)
                self._beside.append(placement)
                self.notes.append(note)
                continue
            astray = field.role is Role.CAMERA and keeps not in field.name
            group = None if field.name in placed else home(field)
            if self._native and not astray and field.name not in self:
                self.add(safe_path(field.name), field)
            elif field.role is Role.INSTRUCTION:
                self.add(INSTRUCTION, field)
            else:
                self.add(f"{group or 'extra'}/{short_name(field)}", field)

    def placements(self, form: Callable[[Output], tuple[str, str] | None]) -> list[Placement]:
        """`form` gives the kind and form of an output that is not a plain array."""
        found: list[Placement] = []
        for output in self.outputs:
            field = output.field
            plain = ("column", f"{field.dtype_name} {shape_text(field.shape)}")
            found += output.placements(*form(output) or plain)
        return found + self._beside

    def step_bytes(self, skipped: Callable[[Output], bool] = lambda output: False) -> int:
        fields = [output.field for output in self.outputs if not skipped(output)]
        return sum(field.size * field.dtype.itemsize for field in fields if not field.is_text)

    def each_in(
        self, episode: Episode, advance: Advance, check: Callable[[], None]
    ) -> Iterator[tuple[Output, Progress]]:
        """The outputs that this episode has, each with its share of the progress."""
        present = [output for output in self.outputs if output.is_in(episode)]
        total = episode.length * sum(output.field.size + 1 for output in present)
        for output in present:

            def progress(steps: int, share: float = (output.field.size + 1) / total) -> None:
                check()
                advance(steps * share)

            yield output, progress

    def _why_not_held(self, field: Field) -> str | None:
        if field.varies and not self._native:
            return "its shape varies"
        if field.optional and field.role is Role.CAMERA and not self._native:
            return "episodes may lack it"
        return None

    def _claim(self, wanted: str) -> str:
        """A free name, which is no group's and lies below no array."""
        levels = wanted.split("/")
        groups = ["/".join(levels[:count]).casefold() for count in range(1, len(levels))]
        if any(group in self._arrays for group in groups):
            wanted, groups = "_".join(levels), []
        while (name := self._arrays.claim(wanted)).casefold() in self._groups:
            pass
        self._groups.update(groups)
        return name
