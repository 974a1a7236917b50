"""`demoreel convert`."""

import os
import sys
from typing import Annotated

import typer

import demoreel
from demoreel.cli import options, porting_script
from demoreel.cli.failures import reported
from demoreel.cli.options import OUTPUT, RUNNING, option
from demoreel.model.errors import UsageError

_SCRIPT = "In place of SRC and DST, as in LeRobot's Open X script"
_INTERRUPTED = "Interrupted, so the output is not there yet. Run the same command to carry on."


def convert(
    source: Annotated[
        str | None, typer.Argument(metavar="SRC", help="The dataset to read.")
    ] = None,
    destination: Annotated[
        str | None, typer.Argument(metavar="DST", help="The folder to create.")
    ] = None,
    to: Annotated[
        str, option(OUTPUT, "--to", "The format; lerobot means v3.0.", "FORMAT")
    ] = "lerobot",
    codec: Annotated[str, option(OUTPUT, "--codec", "h264, av1 or hevc.", "CODEC")] = "h264",
    quality: Annotated[
        str, option(OUTPUT, "--quality", "low, normal, high or lossless.", "LEVEL")
    ] = "normal",
    images: Annotated[
        bool, option(OUTPUT, "--images", "Keep the source's image files, in columns.")
    ] = False,
    names: Annotated[
        str | None, option(OUTPUT, "--names", "standard (the default), openx or source.", "STYLE")
    ] = None,
    split: options.Split = None,
    episodes: options.Episodes = None,
    fps: options.Fps = None,
    robot: options.Robot = None,
    action: options.Action = None,
    state: options.State = None,
    bgr: options.Bgr = None,
    workers: Annotated[
        int | None, option(RUNNING, "--workers", "Processes; one per CPU by default.", "N")
    ] = None,
    overwrite: Annotated[
        bool, option(RUNNING, "--overwrite", "Replace the dataset at DST, once done.")
    ] = False,
    skip_bad: Annotated[
        bool, option(RUNNING, "--skip-bad", "Leave out and list damaged episodes.")
    ] = False,
    dry_run: Annotated[
        bool, option(RUNNING, "--dry-run", "Show the plan and write nothing.")
    ] = False,
    quiet: Annotated[bool, option(RUNNING, "--quiet", "Print only notes and errors.")] = False,
    raw_dir: Annotated[str | None, option(_SCRIPT, "--raw-dir", "The RLDS dataset.", "DIR")] = None,
    repo_id: Annotated[
        str | None, option(_SCRIPT, "--repo-id", "Write under $HF_LEROBOT_HOME.", "USER/NAME")
    ] = None,
    push_to_hub: Annotated[
        str, option(_SCRIPT, "--push-to-hub", "Only 0 is supported.", "0|1")
    ] = "0",
    debug: options.Debug = False,
) -> None:
    """Convert a dataset. After an interruption, the same command carries on."""
    with reported(debug, _INTERRUPTED):
        porting_script.check_push(push_to_hub)
        as_script = raw_dir is not None or repo_id is not None
        if raw_dir and repo_id and source is None:
            source, destination = raw_dir, porting_script.repo_folder(repo_id)
        elif as_script or source is None or destination is None:
            raise UsageError("Give either SRC and DST, or --raw-dir DIR and --repo-id USER/NAME.")
        dataset = options.open_source(
            source,
            fps=fps,
            robot=robot,
            bgr=bgr,
            split=split,
            episodes=episodes,
            action=action,
            state=state,
        )
        report = demoreel.write(
            porting_script.with_fallback_rate(dataset) if as_script else dataset,
            destination,
            to,
            codec=codec,
            quality=quality,
            images=images,
            names=names or ("openx" if as_script else "standard"),
            workers=workers,
            overwrite=overwrite,
            skip_bad=skip_bad,
            dry_run=dry_run,
            quiet=quiet,
        )
    if dry_run or not quiet:
        from demoreel.review.report_text import report_text

        print(report_text(report, with_notes=not _notes_already_on_stdout()))


def _notes_already_on_stdout() -> bool:
    """They went to stderr, which on a terminal is the same place."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except (OSError, ValueError):
        return False
