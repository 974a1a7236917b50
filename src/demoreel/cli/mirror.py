"""`demoreel mirror`."""

from typing import Any

import click

import demoreel
from demoreel.cli.command import Command, Option, flag, option_group, value
from demoreel.cli.edit_options import flag_name, given_options
from demoreel.cli.output import INTERRUPTED, output_options, take_output_options, write_output
from demoreel.cli.source import open_source, source_options
from demoreel.model.errors import UsageError

_MIRRORING = {
    "spec": value("aloha|FILE", "How the robot mirrors. ALOHA is recognised by itself."),
    "keep_original": flag("Write the originals too."),
    "keep": value("FIELDS", "Leave these as they are.", multiple=True),
    "keep_instructions": flag('Do not exchange "left" and "right" in instructions.'),
    "preview": value("FILE", "Also write the first mirrored episode as an mp4."),
}
_SCRIPT = "In place of SRC and DST, as in ACT++'s postprocess_episodes.py"
_SCRIPT_OPTIONS = (
    *("spec", "keep", "keep_instructions", "jpeg_quality", "fps", "bgr"),
    *("workers", "overwrite", "dry_run", "quiet"),
)


@click.command(cls=Command, interrupted=INTERRUPTED)
@click.argument("source", metavar="SRC", required=False)
@click.argument("destination", metavar="DST", required=False)
@option_group("Mirroring", **_MIRRORING)
@click.option(
    *("--dataset_dir", "--dataset-dir"),
    cls=Option,
    heading=_SCRIPT,
    **value("DIR", "Write mirror_episode_<i>.hdf5 beside each episode_<i>.hdf5."),
)
@click.option(
    *("--num_episodes", "--num-episodes"),
    cls=Option,
    heading=_SCRIPT,
    **value("N", "Episodes 0 to N-1. By default all.", type=int),
)
@output_options
@source_options
def mirror(
    source: str | None,
    destination: str | None,
    dataset_dir: str | None,
    num_episodes: int | None,
    **options: Any,
) -> None:
    """Write the mirror image of SRC to DST, in the same format.

    Sides change places, pictures flip, and joints and poses are reflected. Edits apply first.
    """
    options["keep"] = ",".join(options["keep"]) or ()
    if dataset_dir is not None and source is None:
        defaults = {param.name: param.default for param in mirror.params}
        given = {k: v for k, v in given_options(options).items() if v != defaults[k]}
        _mirror_beside(dataset_dir, num_episodes, given)
    elif source is None or destination is None or (dataset_dir, num_episodes) != (None, None):
        raise UsageError("Give either SRC and DST, or --dataset_dir DIR and --num_episodes N.")
    else:
        _mirror_into(source, destination, options)


def _mirror_into(source: str, destination: str, options: dict[str, Any]) -> None:
    from demoreel.api.mirroring import check_preview, write_preview

    writing = take_output_options(options)
    mirroring = {name: options.pop(name) for name in _MIRRORING}
    preview = mirroring.pop("preview")
    dataset = open_source(source, writing["skip_bad"], **options)
    mirrored = demoreel.edit.mirror(dataset, **mirroring)
    if preview is not None:
        check_preview(mirrored, preview, destination, writing["overwrite"])
    report = write_output(mirrored, destination, **writing)
    if preview is not None and not report.dry_run and report.parts_left is None:
        write_preview(mirrored[len(mirrored) - len(dataset) :], preview)


def _mirror_beside(folder: str, count: int | None, given: dict[str, Any]) -> None:
    from demoreel.api.mirroring import mirror_files
    from demoreel.review.terminal import printable

    if others := [name for name in given if name not in _SCRIPT_OPTIONS]:
        raise UsageError(
            f"{flag_name(others[0])} does not go with --dataset_dir. Use: demoreel mirror SRC DST."
        )
    paths = mirror_files(folder, count, **given)
    if "dry_run" in given or "quiet" not in given:
        for path in paths:
            print(printable(f"{'Would write' if 'dry_run' in given else 'Wrote'} {path}"))
