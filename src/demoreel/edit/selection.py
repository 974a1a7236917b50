"""Choose episodes, or edit only some of them."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from demoreel.edit.auxiliary_files import without_statistics
from demoreel.edit.mapped import (
    Piece,
    edit_record,
    known_lengths,
    recorded,
    source_numbers,
    splice,
    summaries,
    without_proportions,
)
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import QUIRKS, Note, in_part
from demoreel.model.schema import Schema
from demoreel.model.wording import counted, number_ranges

_RANGE = re.compile(r"([0-9]{1,18})(?:\s*-\s*([0-9]{1,18}))?")
_MOST_LISTED = 10_000_000
SAY_BY_SOURCE = (
    "Pass by_source=True for source numbers. The one at a position is data.numbers[position]."
)
_SAY_WHICH = "Say which you mean with source_episodes= or positions=."

CHOICES = b"choices"
"""Under this metadata key, a column for `--where` lists its possible items with commas."""

Numbers = str | Iterable[int]
Episodes = Numbers | Iterable[bool] | Callable[[Episode], object]


def select(
    dataset: Dataset,
    *,
    split: str | None = None,
    episodes: Episodes | None = None,
    source_episodes: Numbers | None = None,
    positions: Numbers | None = None,
    task_matches: str | None = None,
    min_length: int | None = None,
    where: str | None = None,
) -> Dataset:
    """Keep the episodes that meet every condition, in their stored order.

    Args:
        dataset: The dataset to choose from.
        split: A split's name.
        episodes: A mask with a value for each episode, a function that is true of the episodes to
            keep, or numbers. Numbers are integers, or inclusive ranges in text: `"0-9,15"`.
        source_episodes: Numbers that the episodes have in the source, as on the command line.
        positions: Numbers that index `dataset`, as those in `dataset.splits` do.
        task_matches: A regular expression to find in any step's instruction, ignoring case. This
            reads the instructions at once.
        min_length: The fewest steps. This counts the steps at once.
        where: An expression over the columns of `demoreel.table`: `"success and length > 100"`.
            This reads what it names at once, and scores the dataset if it names a score.

    Returns:
        The chosen episodes, which keep their source numbers and their splits.

    Raises:
        UsageError: If a split or an episode does not exist, or if the numbers in `episodes` would
            choose other episodes as positions than as source numbers.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        red = edit.select(data, task_matches="red", min_length=30)
        assert len(red) == 4
        ```
    """
    among, place = None, str(dataset.path)
    if split is not None:
        if split not in dataset.splits:
            choices = ", ".join(dataset.splits) or "none"
            raise UsageError(f"{dataset.path} has no split {split!r}. Its splits: {choices}.")
        among, place = set(dataset.splits[split]), f"the split {split} of {dataset.path}"
    numbers = source_numbers(dataset)
    present = numbers if among is None else [numbers[position] for position in among]
    chosen = _choices(dataset, episodes, source_episodes, positions, "--episodes", present, place)
    if where is not None:
        from demoreel.edit.querying import matching_positions  # It is built on this module.

        chosen.append(set(matching_positions(dataset, where)))
    wanted = {dataset.numbers[p] for p in set.intersection(*chosen)} if chosen else None
    if among is not None:
        dataset = keep(dataset, sorted(among), f", outside the split {split}", split=split)
    if wanted is not None:
        kept = [position for position, number in enumerate(dataset.numbers) if number in wanted]
        why, given = (f", by the condition {where}", {"where": where}) if where else ("", {})
        dataset = keep(dataset, kept, why, episodes=_described(dataset, kept), **given)
    if task_matches is not None:
        why = f", whose instruction does not match {task_matches!r}"
        dataset = keep(dataset, _matching(dataset, task_matches), why, task_matches=task_matches)
    if min_length is not None:
        if min_length < 0:
            raise UsageError(f"--min-length cannot be {min_length}. Give a number of steps.")
        lengths = known_lengths(dataset, dataset.numbers)
        kept = [p for p, steps in enumerate(lengths) if steps is None or steps >= min_length]
        why = f", shorter than {counted(min_length, 'step')}"
        dataset = keep(dataset, kept, why, min_length=int(min_length))
    return dataset


def delete(
    dataset: Dataset,
    episodes: Episodes | None = None,
    *,
    source_episodes: Numbers | None = None,
    positions: Numbers | None = None,
) -> Dataset:
    """Leave out the episodes that any of the arguments chooses.

    Args:
        dataset: The dataset to edit.
        episodes: A mask, a function that is true of the episodes to leave out, or numbers such as
            `"0-9,15"`.
        source_episodes: Numbers that the episodes have in the source, as on the command line.
        positions: Numbers that index `dataset`.

    Returns:
        The other episodes, which keep their source numbers and their splits.

    Raises:
        UsageError: If an episode does not exist, or if the numbers in `episodes` would choose other
            episodes as positions than as source numbers.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert len(edit.delete(data, "0-2,7")) == len(data) - 4
        ```
    """
    present = dataset.opened or dataset.numbers
    chosen = _choices(
        dataset, episodes, source_episodes, positions, "--delete", present, str(dataset.path)
    )
    if not chosen:
        raise UsageError("delete needs episodes, source_episodes or positions.")
    unwanted = set.union(*chosen)
    kept = [position for position in range(len(dataset)) if position not in unwanted]
    return keep(dataset, kept, "", "delete", episodes=_described(dataset, unwanted))


def _choices(
    dataset: Dataset,
    episodes: Episodes | None,
    source_episodes: Numbers | None,
    positions: Numbers | None,
    option: str,
    present: Sequence[int],
    where: str,
) -> list[set[int]]:
    """Return the positions that each given argument chooses. Source numbers must be `present`."""

    def by_source(given: Numbers) -> set[int]:
        wanted = _existing(parse_numbers(given, option), present, where)
        return {p for p, number in enumerate(source_numbers(dataset)) if number in wanted}

    chosen = [] if source_episodes is None else [by_source(source_episodes)]
    if positions is not None:
        given = parse_numbers(positions, "positions")
        chosen.append(_existing(given, range(len(dataset)), f"{dataset.path}, by position"))
    if callable(episodes):
        chosen.append({position for position, episode in enumerate(dataset) if episodes(episode)})
    elif episodes is not None:
        items: Any = episodes if isinstance(episodes, str) else list(episodes)
        if len(items) and all(isinstance(item, bool | np.bool_) for item in items):
            if len(items) != len(dataset):
                raise UsageError(
                    f"The mask has {len(items):,} values, and needs one for each of the "
                    f"{len(dataset):,} episodes."
                )
            chosen.append(set(np.flatnonzero(items).tolist()))
        else:
            refuse_ambiguous(dataset, parse_numbers(items, option), _SAY_WHICH)
            chosen.append(by_source(items))
    return chosen


def refuse_ambiguous(dataset: Dataset, given: Iterable[int], remedy: str) -> None:
    """Refuse numbers that choose other episodes as positions than as source numbers."""
    wanted, numbers = set(given), source_numbers(dataset)
    as_sources = {position for position, number in enumerate(numbers) if number in wanted}
    if as_sources != wanted and all(0 <= number < len(dataset) for number in wanted):
        raise UsageError(
            f"{number_ranges(wanted, 8)} could be source numbers or positions, which choose "
            f"different episodes of {dataset.path} as it is now. {remedy}"
        )


def _described(dataset: Dataset, positions: Iterable[int], most: int | None = None) -> str:
    numbers = source_numbers(dataset)
    return number_ranges({numbers[position] for position in positions}, most)


def keep(
    dataset: Dataset, positions: Sequence[int], why: str, name: str = "select", **arguments: Any
) -> Dataset:
    """Keep the episodes at these positions. `why` says of the others why they are left out."""
    gone = set(range(len(dataset))).difference(positions)
    summary = f"Left out {len(gone):,} of {counted(len(dataset), 'episode')}{why}"
    if gone:
        summary += f": {_described(dataset, gone, 8)}"
    kept = dataset.subset(positions, edit_record(name, summary, **arguments))
    return without_statistics(without_proportions(kept)) if gone else kept


def checked_numbers(dataset: Dataset, numbers: Iterable[int], named_by: str = "") -> set[int]:
    """Refuse a number that is no episode's, though an earlier edit may have left it out."""
    return _existing(numbers, dataset.opened or dataset.numbers, f"{dataset.path}{named_by}")


def is_narrowed(dataset: Dataset) -> bool:
    return len(set(source_numbers(dataset))) < len(dataset.opened)


def instructions_of(dataset: Dataset, position: int) -> set[str] | None:
    """Return an episode's distinct instructions, or None if it is corrupt."""
    names = [field.name for field in dataset.schema.with_role(Role.INSTRUCTION)]
    try:
        return texts_of(dataset[position], names)
    except DamagedDataError:
        return None


def texts_of(episode: Episode, names: Collection[str]) -> set[str]:
    return {text for name in names if name in episode for text in np.ravel(episode[name][:])}


def task_of(schema: Schema, episode: Episode) -> str:
    """Return an episode's distinct instructions in order, with ` / ` between them."""
    names = [f.name for f in schema.with_role(Role.INSTRUCTION) if f.is_text and f.name in episode]
    texts = dict.fromkeys(np.ravel(episode[names[0]][:]).tolist() if names else ())
    return " / ".join(filter(None, map(str, texts)))


def parse_numbers(episodes: str | Iterable[int], option: str) -> Iterator[int]:
    if not isinstance(episodes, str):
        for number in episodes:
            if isinstance(number, bool | np.bool_):
                raise UsageError("Give a mask of True and False as episodes=, and alone.")
            yield operator.index(number)
        return
    count = 0
    for item in episodes.split(","):
        match = _RANGE.fullmatch(item.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise UsageError(
                f"{option} cannot read {item.strip()!r}. Give numbers and rising, inclusive "
                "ranges, such as 0-9,15."
            )
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1)
        if (count := count + len(numbers)) > _MOST_LISTED:
            raise UsageError(
                f"{option} lists over {_MOST_LISTED:,} episodes. Check {item.strip()}."
            )
        yield from numbers


def _existing(wanted: Iterable[int], numbers: Sequence[int], where: str) -> set[int]:
    present, found = set(numbers), set()
    for number in wanted:
        if number not in present:
            raise UsageError(
                f"There is no episode {number} in {where}. "
                f"Its episodes: {number_ranges(present, 8) or 'none'}."
            )
        found.add(number)
    return found


def _matching(dataset: Dataset, pattern: str) -> list[int]:
    """Return the positions that match. A corrupt episode stays, so that its reader is told."""
    try:
        expression = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise UsageError(
            f"--task-matches cannot read {pattern!r} ({error}). Give a regular expression."
        ) from error
    if not dataset.schema.with_role(Role.INSTRUCTION):
        raise UsageError(f"--task-matches needs instructions, and {dataset.path} has none.")

    def matches(position: int) -> bool:
        texts = instructions_of(dataset, position)
        return texts is None or any(map(expression.search, texts))

    return list(filter(matches, range(len(dataset))))


def only(dataset: Dataset, episodes: Numbers, change: Callable[[Dataset], Dataset]) -> Dataset:
    """Edit some episodes, and keep the rest unchanged and in their places.

    Args:
        dataset: The dataset to edit.
        episodes: Source numbers, such as `"20-39"`.
        change: A function that edits a dataset of just those episodes. It may leave some out.

    Returns:
        The dataset with the edited episodes in place of the chosen ones.

    Raises:
        UsageError: If the edits give those episodes other fields, meanings or fps than the rest.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        fixed = edit.only(data, "2-4", lambda part: edit.trim(part, 5))
        assert [data[n].length - fixed[n].length for n in (1, 2)] == [0, 5]
        ```
    """
    chosen = select(dataset, source_episodes=episodes)
    edited = change(chosen)
    if len(chosen) == len(dataset):
        return edited
    if problem := next(_differences(dataset, edited), None):
        raise UsageError(
            f"With --only, the edited episodes must still fit the others, but {problem}. "
            "Make that edit in a command of its own, without --only."
        )
    results: dict[int, list[int]] = {}
    for number, source in zip(edited.numbers, source_numbers(edited), strict=True):
        results.setdefault(source, []).append(number)
    wanted = set(chosen.numbers)
    pieces: list[Piece] = []
    for position, source in enumerate(source_numbers(dataset)):
        if (number := dataset.numbers[position]) in wanted:
            pieces += [(position, edited.source, own) for own in results.pop(source, ())]
        else:
            pieces.append((position, None, number))
    combined = replace(
        splice(dataset, pieces),
        provenance=edited.provenance if edited.provenance == dataset.provenance else None,
        side_files={k: file for k, file in dataset.side_files.items() if k in edited.side_files},
    )
    edits = list(edited.edits[len(chosen.edits) :])
    numbers = source_numbers(chosen)
    summary = f"Edited only episodes {number_ranges(numbers, 8)}. {summaries(edits)}".rstrip(". ")
    edit = edit_record("only", summary, episodes=number_ranges(numbers), edits=edits)
    corrected = {note.topic for note in dataset.notes} - {note.topic for note in edited.notes}
    text = f"only episodes {number_ranges(numbers, 8)} are corrected"
    notes = [Note("note", text, in_part(topic)) for topic in QUIRKS if topic in corrected]
    return recorded(combined, edit, [*edited.notes, *notes])


def _differences(dataset: Dataset, edited: Dataset) -> Iterator[str]:
    def described(field: Field) -> object:
        groups = [replace(group, recorded=None) for group in field.groups]
        return field.dtype, field.shape, field.role, groups

    if edited.fps != dataset.fps:
        yield "their fps differs"
    if edited.schema.vectors != dataset.schema.vectors:
        yield "their state or action has other fields"
    if edited.splits.keys() - dataset.splits.keys():
        yield "they have other splits"
    for name in sorted(dataset.schema.keys() ^ edited.schema.keys()):
        yield f"only {'the others' if name in dataset.schema else 'they'} have {name}"
    for name, field in dataset.schema.items():
        if described(field) != described(edited.schema[name]):
            yield f"their {name} has another shape, type or meaning"
