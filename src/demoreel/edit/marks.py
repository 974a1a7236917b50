"""Apply marks to a dataset."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from demoreel.edit.cutting import Cut, cut_end_notes, shiftable_actions, with_cuts
from demoreel.edit.labels import set_labels
from demoreel.edit.mapped import edit_record, known_lengths, recorded, source_numbers, splice
from demoreel.edit.marks_file import Marks, Range, as_json, read_marks
from demoreel.edit.naming import find_images
from demoreel.edit.selection import SAY_BY_SOURCE, checked_numbers, refuse_ambiguous
from demoreel.edit.tasks import set_tasks
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.labels import Span
from demoreel.model.notes import Note
from demoreel.model.wording import counted, number_ranges
from demoreel.storage.user_files import UserPath


def apply_marks(
    dataset: Dataset, marks: Marks | Mapping[str, Any] | UserPath, *, by_source: bool = False
) -> Dataset:
    """Label episodes, correct their lags, drop some, and keep step ranges of others.

    Args:
        dataset: The dataset that the marks were made for.
        marks: A marks file, or what it holds. Proposed marks are applied too.
        by_source: Accept the numbers of a mapping that has no `version`, even where they could be
            meant as positions.

    Returns:
        The marked dataset, in which each kept range is an episode of its own.

    Raises:
        UsageError: If the marks name another dataset, or an episode or step that does not exist.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        marked = edit.apply_marks(data, {"drop": [3], "keep": {0: [(0, 10), (15, 20)]}})
        assert [marked[0].length, marked[1].length] == [10, 5]
        ```
    """
    if isinstance(marks, Marks):
        return _marked(dataset, marks, None)
    if not isinstance(marks, Mapping):
        return _marked(dataset, read_marks(marks), marks)
    given = Marks.from_json(as_json(marks))
    if not by_source and "version" not in marks:
        refuse_ambiguous(dataset, given.episodes, SAY_BY_SOURCE)
    return _marked(dataset, given, None)


def _marked(dataset: Dataset, marks: Marks, file: UserPath | None) -> Dataset:
    marks.check_dataset(dataset, file or "The marks")
    checked_numbers(dataset, marks.episodes, f", which {file} marks" if file else "")
    dataset = _labelled(dataset, marks)
    dropped = set(marks.drop)
    whole: Sequence[Range | None] = [None]
    pieces = [
        (position, span)
        for position, number in enumerate(source_numbers(dataset))
        if number not in dropped
        for span in marks.keep.get(number) or whole
    ]
    repeated = splice(dataset, ((p, None, dataset.numbers[p]) for p, _ in pieces))
    sources = dict(zip(repeated.numbers, source_numbers(repeated), strict=True))
    cuts = {
        number: Cut(slice(*span or [None]), _by_field(dataset, marks.lags.get(source, {})))
        for (number, source), (_, span) in zip(sources.items(), pieces, strict=True)
        if span or marks.lags.get(source)
    }
    for number, length in zip(cuts, known_lengths(repeated, list(cuts)), strict=True):
        steps = cuts[number].span
        if length is not None and (steps.stop or 0) > length:
            raise UsageError(
                f"The marks keep steps {steps.start}:{steps.stop} of episode {sources[number]}, "
                f"which has {length} steps in {dataset.path}. Check that they were made for this "
                "dataset."
            )
    notes = cut_end_notes(dataset) if cuts else []
    if unreviewed := [n for n in source_numbers(dataset) if marks.proposed.get(n)]:
        text = f"the marks of episodes {number_ranges(unreviewed, 8)} were proposed by a program"
        notes.append(Note("note", f"{text}, and are applied without having been accepted"))
    applied = Marks(marks.drop, marks.keep, lags=marks.lags)
    edit = edit_record("marks", _summary(applied, source_numbers(dataset)), **applied.to_json())
    return recorded(with_cuts(repeated, Cut(slice(None), {}), cuts), edit, notes)


def _summary(marks: Marks, numbers: Sequence[int]) -> str:
    dropped = set(marks.drop).intersection(numbers)
    kept = set(numbers) - dropped
    changes = {
        "left out": dropped,
        "cut": set(filter(marks.keep.get, kept)),
        "corrected the lag of": set(filter(marks.lags.get, kept)),
    }
    said = [
        f"{verb} {counted(len(n), 'episode')} ({number_ranges(n, 8)})"
        for verb, n in changes.items()
        if n
    ]
    return f"Applied the marks, which {' and '.join(said) or 'cut nothing'}"


def _by_field(dataset: Dataset, lags: Mapping[str, int]) -> dict[str, int]:
    def fields(name: str) -> list[str]:
        if name == "action":
            return shiftable_actions(dataset, "--marks")
        return [camera.name for camera in find_images(dataset.schema, [name], "--marks")]

    return {field: steps for name, steps in lags.items() for field in fields(name)}


def _labelled(dataset: Dataset, marks: Marks) -> Dataset:
    labels: dict[int, dict[str, Any]] = {}
    tasks: dict[int | str, str] = {}
    for number, given in marks.labels.items():
        changes = dict(given)
        if task := (changes.pop("task", None) or "").strip():
            tasks[number] = task
        if spans := changes.get("subtasks"):
            proposed = "subtasks" in marks.proposed.get(number, {})
            changes["subtasks"] = [Span(a, b, text, proposed=proposed) for a, b, text in spans]
        if changes:
            labels[number] = changes
    dataset = set_labels(dataset, labels, by_source=True) if labels else dataset
    return set_tasks(dataset, tasks, by_source=True) if tasks else dataset
