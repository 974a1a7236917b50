"""Define the commands that write a dataset."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import demoreel
from demoreel.cli.command import (
    BAD_DATA,
    NO_PROGRESS,
    READING_GROUP,
    RESUME,
    SOURCE_GROUPS,
    command,
    open_source,
    open_sources,
    print_result,
    refuse_options,
    say,
    starting,
    with_edits,
)
from demoreel.model.errors import DemoreelError, UsageError, check_needed
from demoreel.model.notes import Note
from demoreel.options import (
    CLUSTER,
    DEFAULT_FORMAT,
    EDITS,
    FOR_CAMERAS,
    IN_PLACE,
    MIRRORING,
    OPTIONS,
    OUTPUT,
    READING,
    RUNNING,
    given_options,
)

if TYPE_CHECKING:
    from demoreel.jobs.report import Report
    from demoreel.model.dataset import Dataset

Given = dict[str, Any]

_WRITING = {*OUTPUT, *RUNNING, *CLUSTER}
_RUNNING_GROUPS = {"Running": RUNNING, "On several machines": CLUSTER}
_GROUPS = {"Output": OUTPUT, **_RUNNING_GROUPS, **SOURCE_GROUPS}
_MIRROR_SCRIPT_OPTIONS = {
    *("dataset_dir", "num_episodes", "spec", "keep", "keep_instructions", "jpeg_quality"),
    *("fps", "bgr", "workers", "overwrite", "dry_run", "quiet", "full_size_preview"),
}
_CACHING = ("store", "jpeg_quality", "workers", "overwrite", "skip_bad", "dry_run", "quiet")
_PORTING_SCRIPT_FPS = 30


@command(
    arguments={"source": "[SRC]", "destination": "[DST]"},
    examples={
        "Convert ALOHA episodes to LeRobot v3.0": "convert episodes out",
        "Write RLDS with smaller images": "convert pick out --to rlds --resize 224x224",
        "See the plan for two episodes": "convert pick out --episodes 0-1 --dry-run",
    },
    common=("to", "fps", "episodes", "resize", "overwrite", "verify", "dry_run"),
    groups={
        **_GROUPS,
        "Publishing": ("push_to_hub", "private"),
        "In place of SRC and DST, as in LeRobot's Open X script": ("raw_dir", "repo_id"),
    },
    interrupted=RESUME,
)
def convert(
    source: str | None = None,
    destination: str | None = None,
    raw_dir: str | None = None,
    repo_id: str | None = None,
    push_to_hub: str = "0",
    private: bool = False,
    **options: Any,
) -> None:
    """Convert SRC into DST, by default as LeRobot v3.0.

    After an interruption, the same command resumes.
    """
    target = _push_target(push_to_hub, repo_id)
    check_needed("--private", private, "--push-to-hub", target)
    if raw_dir and repo_id and source is None:
        from demoreel.storage.remote.hub import check_repo_id, lerobot_home

        check_repo_id(repo_id)
        source, destination = raw_dir, str(lerobot_home() / repo_id)
    elif (raw_dir, repo_id) != (None, None):
        raise UsageError("Give either SRC and DST, or --raw-dir DIR and --repo-id USER/NAME.")
    source, destination = _both_paths(source, destination)
    options.setdefault("to", DEFAULT_FORMAT)
    if options.keys() & {"dry_run", "part"}:
        target = None
    if target:
        from demoreel.storage.remote.upload import check_can_push

        check_can_push(target)
    dataset = open_source(source, options)
    if raw_dir:
        from demoreel.api.arguments import target_named

        dataset = _with_porting_script_fps(dataset)
        if "--names openx" in target_named(options["to"]).takes:
            options.setdefault("names", "openx")
    _write(dataset, destination, options)
    if target:
        _push_output(destination, target, private, "quiet" in options)


@command(
    arguments={"sources": "SRC...", "destination": "DST"},
    examples={
        "Make a dataset ready for lerobot-train": "prepare episodes out --for lerobot",
        "Merge two datasets for ACT": "prepare pick place out --for act",
        "Train on the source itself": "prepare episodes out --for lerobot --no-copy",
    },
    common=("for", "no_copy", "fps", "task", "overwrite", "dry_run"),
    groups={
        "With several sources": ("allow_missing", "weights"),
        "Output": FOR_CAMERAS,
        **_RUNNING_GROUPS,
        **SOURCE_GROUPS,
    },
    reworded={"for": "The trainer: {choices}."},
    interrupted=RESUME,
)
def prepare(sources: Sequence[str], destination: str, **options: Any) -> None:
    """Write all that a trainer needs, and print its command.

    DST gets the data, its statistics and the trainer's configuration. Several sources are
    merged. After an interruption, the same command resumes.
    """
    if (trainer := options.pop("for", None)) is None:
        raise UsageError(f"--for is missing. Use one of: {', '.join(OPTIONS['for'].choices)}.")
    if (text := options.get("weights")) is not None:
        try:
            options["weights"] = [float(weight) for weight in text.split(",")]
        except ValueError:
            raise UsageError(f"--weights cannot be {text!r}. Give numbers, as in 3,1.") from None
    report = demoreel.prepare(sources, destination, trainer, **options)
    if report.written:
        _print_report(report.written, options)
    if report.command:
        if "quiet" not in options:
            where = f", in the repository of {report.repository}" if report.repository else ""
            print(f"\nTo start training, run this{where}:")
        say(report.command)


@command(
    arguments={"source": "SRC", "destination": "[DST]"},
    examples={
        "Copy a dataset without two episodes": "edit pick out --delete 0,2",
        "Trim every episode, and hold a third out": "edit pick out --trim 1: --make-split val=0.3",
        "Change the instruction where it is": "edit pick --in-place --task 'pick up the cube'",
    },
    common=("in_place", "to", "overwrite", "verify", "dry_run"),
    groups={**SOURCE_GROUPS, **_GROUPS},
    interrupted="Interrupted. Run the same command to resume.",
)
def edit(
    source: str, destination: str | None = None, in_place: bool = False, **options: Any
) -> None:
    """Write an edited copy of SRC to DST, or change SRC in place.

    The format stays the same. Edits apply in the order in which they are listed here. Every
    command that takes edits takes these.
    """
    if in_place == (destination is not None):
        raise UsageError("Give either DST, to write an edited copy, or --in-place, to change SRC.")
    if destination is not None:
        _write(open_source(source, options), destination, options)
        return
    from demoreel.api.updating import update_with

    remedy = "Leave it out, or name DST to write a copy."
    refuse_options(options.keys() & _WRITING.difference(IN_PLACE), "in_place", remedy)
    edits = dict(sorted(given_options(options, {*READING, *EDITS}).items()))
    running = given_options(options, IN_PLACE)
    report = update_with(source, lambda: open_source(source, options), edits, **running)
    _print_report(report, options)


@command(
    arguments={"destination": "DST", "sources": "SRC..."},
    examples={
        "Add today's recordings": "append pick episodes",
        "See what adding two episodes would change": "append pick place --episodes 0-1 --dry-run",
    },
    common=("episodes", "task", "allow_missing", "verify", "dry_run"),
    groups={"Output and running": IN_PLACE, **SOURCE_GROUPS},
    reworded={
        "quality": "For frames that must be encoded: {choices}. By default DST's own.",
        "dry_run": "Say what would be written, and change nothing.",
    },
    interrupted="Interrupted. The dataset is whole. Run the same command to finish the change.",
)
def append(destination: str, sources: Sequence[str], **options: Any) -> None:
    """Add episodes of any format to the dataset DST.

    Fields are paired as merge pairs them, and episodes without a split join train. Reading and
    edit options apply to the sources, never to DST.
    """
    datasets = open_sources(sources, options)
    if options.keys() & EDITS.keys():
        datasets = [with_edits(datasets, options)]
    running = given_options(options, {*IN_PLACE, "allow_missing"})
    _print_report(demoreel.append(destination, datasets, **running), options)


@command(
    arguments={"sources": "SRC SRC..."},
    examples={
        "Merge two datasets": "merge pick place -o out",
        "Merge two formats at one rate": "merge pick episodes -o out --resample 25",
    },
    common=("output", "to", "allow_missing", "overwrite", "dry_run"),
    groups=_GROUPS,
    interrupted=RESUME,
)
def merge(sources: Sequence[str], output: str, **options: Any) -> None:
    """Merge datasets of any formats into DST.

    By default DST has the first one's format. Edits apply in their usual order, and number the
    episodes from 0 through all the sources. They may be what makes the sources fit together, as
    --resample, --drop, --rename and --resize often do.
    """
    datasets = open_sources(sources, options)
    _write(with_edits(datasets, options), output, options, like=datasets[0])


@command(
    arguments={"source": "[SRC]", "destination": "[DST]"},
    examples={
        "Double an ALOHA dataset with its mirror image": "mirror episodes out --keep-original",
        "Write mirrored files beside the originals": "mirror --dataset_dir episodes",
    },
    common=(*MIRRORING, "overwrite", "dry_run"),
    groups={
        "In place of SRC and DST, as in ACT++'s postprocess_episodes.py": (
            *("dataset_dir", "num_episodes", "full_size_preview"),
        ),
        **_GROUPS,
    },
    interrupted=RESUME,
)
def mirror(source: str | None = None, destination: str | None = None, **options: Any) -> None:
    """Write the mirror image of SRC to DST, in the same format.

    Sides change places, images flip, and joints and poses are reflected. Edits apply first.
    To look at the result before writing it, use `demoreel view SRC --mirror`.
    """
    if not options.keys() & {"dataset_dir", "num_episodes"}:
        check_needed("--full-size-preview", "full_size_preview" in options, "--dataset_dir", False)
        source, destination = _both_paths(source, destination)
        mirroring = given_options(options, MIRRORING)
        mirrored = demoreel.edit.mirror(open_source(source, options), **mirroring)
        _write(mirrored, destination, options)
        return
    if "dataset_dir" not in options or source is not None:
        raise UsageError("Give either SRC and DST, or --dataset_dir DIR and --num_episodes N.")
    remedy = "Use: demoreel mirror SRC DST."
    refuse_options(options.keys() - _MIRROR_SCRIPT_OPTIONS, "dataset_dir", remedy)
    for path in demoreel.mirror_files(**options):
        if "dry_run" in options or "quiet" not in options:
            say(f"{'Would write' if 'dry_run' in options else 'Wrote'} {path}")


@command(
    arguments={"source": "SRC", "destination": "DST"},
    examples={
        "Save all that can be saved": "repair pick out",
        "See what leaving out a corrupt camera saves": "repair pick out --drop cam_high --dry-run",
    },
    common=("drop", "to", "overwrite", "dry_run"),
    groups={"Running": ("json", "workers", "quiet"), **READING_GROUP},
    reworded={
        "drop": "Leave these out, so that their corruption costs no episode.",
        "quiet": NO_PROGRESS,
    },
    interrupted=RESUME,
)
def repair(
    source: str, destination: str, to: str | None = None, json: bool = False, **options: Any
) -> None:
    """Write a valid copy of SRC to DST, in the same format.

    It says what was fixed and what is left out. No value is made up, and SRC is never changed.
    It exits with 1 if an error remains.
    """
    report = demoreel.repair(source, destination, to, **options)
    print_result(report, json)
    if any(finding.severity == "error" for finding in report.remaining):
        sys.exit(BAD_DATA)


@command(
    arguments={"source": "SRC", "destination": "DST"},
    examples={
        "Cache frames at the size that the model takes": "cache pick out --resize 96x96",
        "Save disk space with JPEG": "cache pick out --store jpeg",
    },
    common=("resize", "store", "jpeg_quality"),
    groups={"Running": _CACHING, **SOURCE_GROUPS},
    reworded={
        "jpeg_quality": "With --store jpeg: encode every frame anew, at this quality.",
        "overwrite": "Build even if DST is up to date, or is another kind of dataset.",
    },
    interrupted=RESUME,
)
def cache(source: str, destination: str, **options: Any) -> None:
    """Make DST a memory-mapped copy of SRC, for training.

    Nothing is done if DST is up to date. It is built again if SRC or the options have changed.
    """
    from demoreel.api.caching import build_cache

    dataset = open_source(source, options)
    if report := build_cache(dataset, destination, **given_options(options, _CACHING)):
        _print_report(report, options)
    elif "dry_run" in options or "quiet" not in options:
        say(f"{destination} is up to date.")


@command(
    arguments={"source": "SRC", "repo_id": "REPO_ID"},
    examples={
        "List what would be sent": "push pick my-lab/pick --dry-run",
        "Upload to a private repository": "push pick my-lab/pick --private",
    },
    common=("private", "dry_run", "quiet"),
    reworded={"dry_run": "List the files and send nothing."},
    interrupted="Interrupted. Run the same command to resume.",
)
def push(source: str, repo_id: str, **options: Any) -> None:
    """Upload the local dataset SRC to the Hugging Face Hub.

    REPO_ID is USER/NAME. Only what differs is sent. Data files of an earlier upload that SRC
    lacks are removed.
    """
    url = demoreel.push(source, repo_id, **options)
    if "quiet" not in options:
        say(f"{'Would push' if 'dry_run' in options else 'Pushed'} to {url}")


def _both_paths(source: str | None, destination: str | None) -> tuple[str, str]:
    """Require SRC and DST, which click cannot do for a command that has a form without them."""
    if source is None or destination is None:
        missing = "SRC and DST are" if source is None else "DST is"
        raise UsageError(f"{missing} missing. Name the dataset to read, then the place to write.")
    return source, destination


def _write(dataset: Dataset, destination: str, options: Given, like: Dataset | None = None) -> None:
    """Write and print the report. Without `--to`, the format is its own, or that of `like`."""
    from demoreel.formats.registry import own_target

    writing = given_options(options, _WRITING)
    format = writing.pop("to", None) or own_target(dataset if like is None else like)
    with starting():
        from demoreel.api.arguments import target_named
        from demoreel.api.writing import write

        target_named(format).load_writer()
    _print_report(write(dataset, destination, format, **writing), options)


def _print_report(report: Report, options: Given) -> None:
    from demoreel.reporting.report_text import report_text, shard_text

    if "quiet" in options and not report.dry_run:
        return
    if report.parts_left is None:
        print(report_text(report, verified="verify" in options), flush=True)
    else:
        print(shard_text(report, options["part"]), flush=True)


def _push_target(push_to_hub: str, repo_id: str | None) -> str | None:
    """Return the repository to push to. The flag names it, or is 0 or 1 as in the Open X script."""
    if push_to_hub == "0":
        return None
    if push_to_hub == "1" and repo_id is None:
        raise UsageError(
            "--push-to-hub 1 does not push without --repo-id. With SRC and DST, give "
            "--push-to-hub USER/NAME."
        )
    if push_to_hub != "1" and "/" not in push_to_hub:
        raise UsageError(f"--push-to-hub cannot be {push_to_hub!r}. Give USER/NAME, 1 or 0.")
    return repo_id if push_to_hub == "1" else push_to_hub


def _push_output(destination: str, repo_id: str, private: bool, quiet: bool) -> None:
    """Push a finished conversion. After a failure it is `push` that resumes."""
    words = ["demoreel", "push", destination, repo_id, *["--private"] * private]
    remedy = f"The conversion is complete, so repeat only the upload: {shlex.join(words)}"
    try:
        url = demoreel.push(destination, repo_id, private=private, quiet=quiet)
    except DemoreelError as error:
        raise DemoreelError(f"{error} {remedy}") from error
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Interrupted. {remedy}") from None
    if not quiet:
        say(f"Pushed to {url}")


def _with_porting_script_fps(dataset: Dataset) -> Dataset:
    if dataset.fps is not None:
        return dataset
    fps = _PORTING_SCRIPT_FPS
    text = (
        f"the rate of {dataset.name} is unknown, and {fps} fps is written, as the porting "
        "script did; give the real one with --fps N"
    )
    return replace(dataset, fps=fps, notes=(*dataset.notes, Note("warning", text, "fps")))
