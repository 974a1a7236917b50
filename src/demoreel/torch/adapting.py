"""Edit a source as `demoreel prepare` would for a trainer, without writing it."""

from __future__ import annotations

from demoreel import edit
from demoreel.api.no_copy import notes_without_copy
from demoreel.api.paths import Paths
from demoreel.api.reading import as_dataset
from demoreel.jobs.preparing import prepare_dataset
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.reporting.terminal import tell
from demoreel.trainers.adapting import adapt
from demoreel.trainers.registry import find_trainer
from demoreel.trainers.splits import divide


def adapted(source: Dataset | Paths, trainer: str) -> tuple[Dataset, Dataset]:
    """Return the training and the validation episodes, and print what was assumed or changed."""
    found = find_trainer(trainer)
    given = prepare_dataset(as_dataset(source), found.target)
    dataset, _ = adapt(given, found)
    changes = (note for note in dataset.notes if note.kind == "note" and note not in given.notes)
    for note in (*notes_without_copy(dataset), *changes):
        tell(note)
    training, validation, _ = divide(dataset.splits, len(dataset))
    if not training:
        raise UsageError(f"{dataset.path} has no episodes that are not held out. Select some.")
    return edit.select(dataset, positions=training), edit.select(dataset, positions=validation)
