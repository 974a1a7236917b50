"""Write a dataset together with all that a trainer needs."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from demoreel.api.paths import PathLike, Paths, listed_sources, real_path
from demoreel.api.reading import open_each, with_edits
from demoreel.api.recipe import Recipe
from demoreel.api.writing import ignored_options, request_options, run_request
from demoreel.contract.options import WriteOptions
from demoreel.edit.mapped import known_lengths
from demoreel.formats.registry import find_target
from demoreel.jobs.destination import check_location, check_replaceable
from demoreel.jobs.plan import cut_parts, fingerprint
from demoreel.jobs.preparing import prepare_dataset, prepare_options
from demoreel.jobs.report import Report
from demoreel.jobs.write import Request
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError, check_needed
from demoreel.model.notes import Note
from demoreel.model.wording import counted
from demoreel.options import CLUSTER, EDITS, OUTPUT, READING, flag_name, given_options
from demoreel.reporting.progress import StderrProgress
from demoreel.sidecar.reader import Sidecar
from demoreel.storage.staging import Staging, holds_anything
from demoreel.trainers.adapting import adapt
from demoreel.trainers.record import RECORD, Record, record_at
from demoreel.trainers.registry import find_trainer
from demoreel.trainers.splits import arrange, divide
from demoreel.trainers.trainer import Trainer
from demoreel.trainers.writer import Preparation, PreparingWriter, unsettled

_SUFFIXES = re.compile(r"((\.zarr)?(\.zip|\.hdf5|\.h5)?)$", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class PrepareReport:
    """This is the result of `demoreel.prepare`.

    Attributes:
        trainer: The trainer's name.
        command: The shell command that starts training. It is None after a dry run, or after
            one shard of a job array.
        repository: The trainer in whose repository the command runs, or None if it runs
            anywhere.
        notes: The assumptions, notes and warnings.
        written: The report of the conversion, or None with `no_copy`.
        held_out: The dataset of the episodes that the trainer must not find, if there are any.

    Example:
        ```python
        import demoreel

        report = demoreel.prepare("build/demo/lerobot", "for_lerobot", "lerobot")
        print(report.command, report.written.episodes)
        ```
    """

    trainer: str
    command: str | None
    repository: str | None
    notes: Sequence[Note] = field(repr=False)
    written: Report | None = field(default=None, repr=False)
    held_out: Path | None = None


class _Progress(StderrProgress):
    def announce(self, notes: Sequence[Note]) -> None:
        super().announce(unsettled(notes))


def prepare(
    source: Dataset | Paths,
    destination: PathLike,
    trainer: str,
    *,
    no_copy: bool = False,
    weights: Sequence[float] | None = None,
    codec: str | None = None,
    quality: str | None = None,
    jpeg_quality: int | None = None,
    images: bool = False,
    workers: int | None = None,
    executor: str = "local",
    ray_address: str | None = None,
    part: str | None = None,
    overwrite: bool = False,
    skip_bad: bool = False,
    verify: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
    **source_options: Any,
) -> PrepareReport:
    """Write the data, the statistics and the configuration that a trainer needs.

    They appear together, and the same call resumes after an interruption. Held-out episodes
    that the trainer would train on go to a dataset beside `destination`.

    Args:
        source: A dataset, a path, a glob or a URL. Several in a list are merged.
        destination: Where to write.
        trainer: A name that `--for` takes, such as `"lerobot"`, `"openpi"` or `"gr00t"`.
        no_copy: For lerobot, write no episodes: training reads the source, with its edits.
        weights: With `no_copy`, the share of the samples that each source gets.
        codec: As in `demoreel.write`.
        quality: As in `demoreel.write`.
        jpeg_quality: As in `demoreel.write`.
        images: As in `demoreel.write`.
        workers: As in `demoreel.write`.
        executor: As in `demoreel.write`.
        ray_address: As in `demoreel.write`.
        part: As in `demoreel.write`.
        overwrite: As in `demoreel.write`.
        skip_bad: Leave out, and list, episodes that are corrupt or that the trainer cannot use.
        verify: As in `demoreel.write`.
        dry_run: As in `demoreel.write`.
        quiet: As in `demoreel.write`.
        **source_options: The reading options of `demoreel.open`, and the edits of
            `demoreel.edit.apply`.

    Returns:
        A report whose `command` starts training.

    Raises:
        UsageError: The trainer depends on something that the dataset does not declare.
        DamagedDataError: An episode is corrupt.
        DemoreelError: `destination` is taken, or cannot be written.

    Example:
        ```python
        import demoreel

        report = demoreel.prepare("build/demo/rlds", "prepared", "lerobot", fps=10)
        print(report.command)
        ```
    """
    arguments = {**locals(), **source_options}
    if unknown := source_options.keys() - {*READING, *EDITS, "allow_missing"}:
        raise TypeError(f"prepare() got an unexpected keyword argument {min(unknown)!r}")
    check_needed("--weights", weights is not None, "--no-copy", no_copy)
    running, sources = request_options(arguments), listed_sources(source)
    found, given = find_trainer(trainer), real_path(destination)
    path = found.destination(given)
    options = WriteOptions(codec, quality, images, jpeg_quality=jpeg_quality)
    if no_copy:
        ignored = arguments | {"executor": running["on_ray"]}
        _check_no_copy(found, given_options(ignored, {*OUTPUT, *CLUSTER, "verify"}))
        opening = given_options(arguments, {*READING, "skip_bad"})
        recipe = Recipe.of(sources, opening, given_options(arguments, {*EDITS, "allow_missing"}))
        return _prepare_no_copy(
            recipe, path, skip_bad, weights, overwrite=overwrite, dry_run=dry_run, quiet=quiet
        )
    dataset = with_edits(open_each(sources, arguments), arguments)
    dataset, tests = adapt(prepare_dataset(dataset, found.target), found)
    dataset, held_out = arrange(dataset, found)
    beside = _held_out_path(given) / path.relative_to(given)
    notes = [*ignored_options(options, find_target(found.target), dataset)]
    if held_out:
        text = f"{beside} gets {counted(len(held_out), 'held-out episode')}"
        notes.append(Note("note", f"{text}, which {found.title} would otherwise train on"))
    elif _held_out_plan(beside):
        raise UsageError(
            f"{beside} holds the held-out episodes of an earlier run, and this run holds out none, "
            "so it might train on them. Give the same split again, or move or delete that dataset."
        )
    done = (*dataset.edits, {"edit": "prepare", "for": found.name})
    dataset = replace(dataset, notes=(*dataset.notes, *notes), edits=done)
    request = _request(dataset, path, found, options, running)
    home = Staging(path, request.options.single_file).home
    preparation = Preparation(found, request.dataset, tests, home, path)
    request = replace(request, extend=partial(PreparingWriter, preparation))
    with _Progress(quiet) as progress:

        def run(request: Request) -> Report:
            return run_request(request, request.dataset, progress, verify, quiet)

        if held_out and not request.shard:
            _write_held_out(_request(held_out, beside, found, options, running), request, run)
        report = run(request)
    record = None if dry_run or request.shard else record_at(path)
    return PrepareReport(
        trainer=found.name,
        command=record.command if record else None,
        repository=found.title if found.in_repository else None,
        notes=report.notes,
        written=report,
        held_out=beside if held_out else None,
    )


def _check_no_copy(trainer: Trainer, ignored: Mapping[str, Any]) -> None:
    if trainer.name != "lerobot":
        raise UsageError(f"--no-copy works only with --for lerobot. {trainer.title} needs a copy.")
    if ignored:
        flag = flag_name(min(ignored))
        raise UsageError(f"{flag} has no use with --no-copy, which writes no episodes.")


def _prepare_no_copy(
    recipe: Recipe, path: Path, skip_bad: bool, weights: Sequence[float] | None, **running: bool
) -> PrepareReport:
    from demoreel.api.no_copy import PLUGIN_FLAG, without_bad, write_no_copy
    from demoreel.trainers import lerobot
    from demoreel.trainers.weights import repeated

    dataset, trainer = recipe.dataset, lerobot.TRAINER
    adapt(dataset, trainer)  # This refuses early. The reader applies the fixes.
    dataset = without_bad(dataset) if skip_bad else dataset
    training, validation, _ = divide(dataset.splits, len(dataset))
    if weights is not None:
        training = repeated(dataset, training, recipe.unedited, weights)
    share = lerobot.share_of(dataset, training, validation) if validation else None
    kept = [*training, *(validation if share else ())]
    if left_out := len(dataset) - len(set(kept)):
        text = f"the folder does not list {counted(left_out, 'held-out episode')}"
        note = Note("warning", f"{text}, since no eval_split of lerobot's takes exactly those")
        dataset = replace(dataset, notes=(*dataset.notes, note))
    if kept != list(range(len(dataset))):
        dataset = dataset.subset(kept, {"edit": "order", "for": trainer.name})
    flags = lerobot.split_flags(len(training), share) if share else []
    longest = max(filter(None, known_lengths(dataset, dataset.numbers)), default=1)
    command = shlex.join(lerobot.train_command(dataset, path, longest, [*flags, PLUGIN_FLAG]))
    record = Record(trainer.name, command, len(dataset), {"split": flags})
    held_out = range(len(training), len(kept))
    files = {RECORD: record.to_text()}
    notes = write_no_copy(recipe, dataset, path, held_out=held_out, files=files, **running)
    return PrepareReport(
        trainer=trainer.name,
        command=None if running["dry_run"] else command,
        repository=None,
        notes=notes,
    )


def _request(
    dataset: Dataset, path: Path, trainer: Trainer, options: WriteOptions, running: dict[str, Any]
) -> Request:
    dataset = prepare_dataset(dataset, trainer.target)
    options = trainer.options(dataset, prepare_options(options, dataset, trainer.target, path))
    return Request(dataset, path, trainer.target, options, **running)


def _held_out_path(path: Path) -> Path:
    return path.with_name(_SUFFIXES.sub(r"_held_out\1", path.name, count=1))


def _held_out_plan(path: Path) -> str | None:
    """Return the fingerprint of the held-out dataset that `prepare` has written at `path`."""
    with suppress(DemoreelError):
        if holds_anything(path) and (sidecar := Sidecar.find(path)):
            plans = (done.get("plan") for done in sidecar.content.get("edits", ()))
            return next(filter(None, plans), None)
    return None


def _write_held_out(request: Request, main: Request, run: Callable[[Request], Report]) -> None:
    """Write these episodes first, so that the trainer's dataset appears only once both exist."""
    for source in main.dataset.inputs or [main.dataset.path]:
        check_location(main.destination, source)
    if not Staging(main.destination, main.options.single_file).has_work:
        check_replaceable(main.destination, main.overwrite)
    dataset = request.dataset
    parts = " ".join(part.name for part in cut_parts(dataset))
    plan = fingerprint(dataset, request.format, request.options, parts)
    if _held_out_plan(request.destination) == plan and not request.overwrite:
        return  # An interrupted run got this far.
    edits = (*dataset.edits, {"edit": "hold_out", "plan": plan})
    run(replace(request, dataset=replace(dataset, edits=edits)))
