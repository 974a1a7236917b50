"""Apply a trainer's rules to a dataset, to fix it for `prepare` or to judge it for `check`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from demoreel.contract.findings import KINDS, Finding, found
from demoreel.formats.registry import own_target
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, UsageError
from demoreel.model.notes import Note
from demoreel.model.wording import counted, number_ranges
from demoreel.options import READING, flag_name
from demoreel.storage.source_file import is_remote
from demoreel.trainers.pairing import rules_of
from demoreel.trainers.record import read_record
from demoreel.trainers.registry import find_trainer
from demoreel.trainers.scripts import identifier
from demoreel.trainers.splits import divide
from demoreel.trainers.trainer import EpisodeTest, Need, Trainer

_RANGES_SHOWN = 8


def adapt(dataset: Dataset, trainer: Trainer) -> tuple[Dataset, list[EpisodeTest]]:
    """Return the dataset as the trainer needs it, and the tests that each episode must pass.

    Raises:
        UsageError: If a need takes something that only the user knows.
    """
    tests, notes = [], []
    for rule in rules_of(trainer):
        for need in list(rule(dataset)):
            if isinstance(need, EpisodeTest):
                tests.append(need)
            elif need.fix:
                dataset = need.fix(dataset)
                notes += [Note("note", f"for {trainer.title}, {need.done}")] if need.done else []
            elif need.severity == "error":
                raise UsageError(
                    f"{dataset.path} does not suit {trainer.title}: {need.text}. {need.remedy}."
                )
            else:
                notes.append(Note("warning", f"{trainer.title}: {need.text}. {need.remedy}"))
    return replace(dataset, notes=(*dataset.notes, *notes)), tests


def judge_fit(
    dataset: Dataset, name: str, findings: Sequence[Finding], source: Sequence[str] | None
) -> tuple[list[Finding], str | None]:
    """Return what stands in the trainer's way, and the command that removes it.

    Args:
        findings: What `check` has found apart from the trainer.
        source: The words that open the dataset on the command line, or None if none can.
    """
    trainer = find_trainer(name)
    needs = [need for need in _needs(dataset, trainer) if need.severity]
    fatal = sorted({finding.code for finding in findings}.intersection(trainer.fatal))
    needs += [Need(f"it does not get past {code}") for code in fatal]
    verdicts = [
        found(
            "trainer-refuses" if need.severity == "error" else "trainer-caveat",
            f"{name}: {need.text}" + (f". {need.remedy}" if need.remedy and not need.fix else ""),
        )
        for need in needs
    ]
    binding = [need for need in needs if need.severity == "error"]
    if not binding:
        verdicts.append(found("note", f"{name}: {_next_step(dataset, trainer)}"))
    if source is None or any(need.options is None for need in binding):
        return verdicts, None
    is_damaged = any(f.severity == "error" and KINDS[f.code].repair != "keeps" for f in findings)
    return verdicts, _command(dataset, trainer, source, is_damaged, binding)


def _needs(stored: Dataset, trainer: Trainer) -> Iterator[Need]:
    if stored.format not in trainer.reads:
        taken = " or ".join(map(_versioned, trainer.reads))
        yield Need(f"it reads {taken}, and this is {_versioned(stored.format)}")
    if stored and not divide(stored.splits, len(stored)).training:
        yield Need("every episode is held out, so none is left to train on", options=None)
    dataset, tests, is_blocked = stored, [], False
    for rule in rules_of(trainer):
        for need in list(rule(dataset)):
            if isinstance(need, EpisodeTest):
                tests.append(need)
                continue
            try:
                if change := need.fix or need.effect:
                    dataset = change(dataset)
            except UsageError as error:
                remedy = str(error).removesuffix(".")
                need = replace(
                    need, fix=None, remedy=remedy, options=None, severity="error", blocks=True
                )
            except DamagedDataError:
                pass  # The other checks report it.
            yield need
            is_blocked |= need.blocks
        if is_blocked:
            break
    for rule in trainer.file_rules if stored.format in trainer.reads else ():
        with suppress(DamagedDataError):
            for need in rule(stored):
                if isinstance(need, EpisodeTest):
                    tests.append(need)
                else:
                    yield need
    yield from _failed(replace(stored, splits=dataset.splits), tests)


def _failed(dataset: Dataset, tests: Sequence[EpisodeTest]) -> Iterator[Need]:
    failures: dict[EpisodeTest, dict[int, str]] = {}
    for position, number in enumerate(dataset.numbers if tests else ()):
        with suppress(DamagedDataError):
            episode = dataset[position]
            for test in tests if episode.length else ():
                if problem := test.problem(episode):
                    failures.setdefault(test, {})[number] = problem
    positions = divide(dataset.splits, len(dataset)).training
    training = {dataset.numbers[position] for position in positions}
    skipped = {n for problems in failures.values() if training - set(problems) for n in problems}
    for test, problems in failures.items():
        where = f"{counted(len(problems), 'episode')}: {number_ranges(problems, _RANGES_SHOWN)}"
        text = f"{next(iter(problems.values()))} (in {where})"
        # Leaving the episodes out is no remedy if it leaves none to train on.
        options = test.options if training - skipped else None
        options = test.options_for_all if training <= set(problems) else options
        yield Need(text, remedy=test.remedy, options=options)


def _next_step(dataset: Dataset, trainer: Trainer) -> str:
    if (record := read_record(dataset)) and record.trainer == trainer.name:
        return f"it was prepared for this command: {record.command}"
    return f"`demoreel prepare SRC DST --for {trainer.name}` also writes its configuration"


def _command(
    dataset: Dataset,
    trainer: Trainer,
    source: Sequence[str],
    is_damaged: bool,
    needs: Sequence[Need],
) -> str | None:
    (path, *reading), commands, options = source, [], list[str]()
    for option in dict.fromkeys(need.options for need in needs if need.options):
        is_for_reading = option[0] in map(flag_name, READING)
        (reading if is_for_reading else options).extend(option)
    if is_damaged:
        repaired = _folder_name(dataset, "repaired")
        to = [] if _is_written(dataset) else ["--to", trainer.target]
        commands.append(["repair", path, repaired, *to, *reading])
        path, reading = repaired, []
    if needs:
        folder = _folder_name(dataset, trainer.name.replace("+", "p"))
        commands.append(["prepare", path, folder, "--for", trainer.name, *reading, *options])
    return " && ".join(shlex.join(["demoreel", *words]) for words in commands) or None


def _folder_name(dataset: Dataset, ending: str) -> str:
    """Return a free path outside the dataset. Its name keeps TFDS's rules, the strictest."""
    name = identifier(f"{dataset.name[:80]}_{ending}")
    is_inside = not is_remote(dataset.path) and Path.cwd().is_relative_to(dataset.path)
    folder = dataset.path.parent if is_inside else Path()
    paths = (folder / (f"{name}_{number}" if number > 1 else name) for number in count(1))
    return str(next(path for path in paths if not path.exists()))


def _is_written(dataset: Dataset) -> bool:
    try:
        return bool(own_target(dataset))
    except UsageError:
        return False


def _versioned(format: str) -> str:
    return "lerobot (v3.0)" if format == "lerobot" else format
