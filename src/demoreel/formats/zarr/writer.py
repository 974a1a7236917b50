"""Write a replay buffer in Zarr format 2, as zarr-python 2 and the trainers read it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numcodecs

from demoreel.contract.completion import WrittenPart
from demoreel.contract.options import WriteOptions
from demoreel.contract.writer import Numbering, PartWriter
from demoreel.formats.zarr.codecs import IMAGE_CODECS
from demoreel.formats.zarr.layout import ArrayPlan, plan_layout
from demoreel.formats.zarr.numbering import ZarrNumbering
from demoreel.formats.zarr.part import ZarrPart, column_blocks
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.field import TEXT, Role, shape_text
from demoreel.model.notes import Note
from demoreel.model.views import TakenColumn

_TRIAL_STEPS = 16


class ZarrWriter:
    def __init__(self, dataset: Dataset, options: WriteOptions) -> None:
        self.layout = plan_layout(dataset, options)
        if not any(plan.key.startswith("data/") for _, plan in self.layout.steps):
            raise UsageError(
                f"{dataset.path}: a replay buffer needs a field that has one shape and is in every "
                "episode, and there is none. Choose another format with --to."
            )
        self._archive = options.name if options.single_file else None
        forms = {output.name: _form(array) for output, array in self.layout.steps}
        self.placements = self.layout.plan.placements(lambda o: ("column", forms[o.name]))
        self.notes = [*self.layout.plan.notes(), *self._notes(dataset, options)]
        self.versions = f"numcodecs {numcodecs.__version__}"

    def estimate_step_bytes(self, episode: Episode) -> float:
        steps = range(min(_TRIAL_STEPS, episode.length))
        columns = ((plan, TakenColumn(o.column(episode), steps)) for o, plan in self.layout.steps)
        return sum(len(data) for pair in columns for _, data in column_blocks(*pair)) / len(steps)

    def open_part(self, folder: Path) -> AbstractContextManager[PartWriter]:
        return nullcontext(ZarrPart(self.layout, folder))

    def number(self, parts: Sequence[WrittenPart]) -> Numbering:
        return ZarrNumbering(self.layout, self._archive, parts)

    def _notes(self, dataset: Dataset, options: WriteOptions) -> Iterator[Note]:
        if not options.native:
            yield from self.layout.plan.missing_vector(Role.ACTION, "action", "Diffusion Policy")
        compressed = [f.name for f in dataset.schema.with_role(Role.CAMERA) if f.encoded or f.video]
        if compressed:
            text = "frames are stored as plain pixels, which may take ten times the space or more"
            yield Note("note", f"{text}; --resize makes them smaller")
        if sum(1 for members in dataset.splits.values() if members) > 1:
            yield Note(
                "warning",
                "a replay buffer has no splits, and its trainers draw their own from all episodes; "
                "convert with --split NAME to keep one apart",
                "trainers",
            )


def _form(plan: ArrayPlan) -> str:
    if plan.dtype == TEXT:
        return f"text in {plan.key}"
    copied = IMAGE_CODECS.get(plan.codec["id"])
    kind = f"{copied} frames, copied," if copied else plan.stored_dtype.name
    return f"{kind} {shape_text(plan.stored_shape)}"
