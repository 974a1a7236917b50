"""`demoreel mirror`."""

from typing import Any

import click

import demoreel
from demoreel.cli.command import (
    Command,
    option_group,
    take,
)
from demoreel.cli.output import both_paths, output_options, take_output_options, write_output
from demoreel.cli.running import RESUME
from demoreel.cli.source import open_source, source_options
from demoreel.model.errors import UsageError
from demoreel.options import (
    MIRRORING,
    flag_name,
    given_options,
)
from demoreel.reporting.terminal import printable

_SCRIPT = "In place of SRC and DST, as in ACT++'s postprocess_episodes.py"
_SCRIPT_OPTIONS = (
    *("spec", "keep", "keep_instructions", "jpeg_quality", "fps", "bgr"),
    *("workers", "overwrite", "dry_run", "quiet", "full_size_preview"),
)


@click.command(cls=Command, interrupted=RESUME)
@click.argument("source", metavar="SRC", required=False)
@click.argument("destination", metavar="DST", required=False)
@option_group("Mirroring", *MIRRORING)
@option_group(_SCRIPT, "dataset_dir", "num_episodes", "full_size_preview")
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
    To look at the result before writing it, use `demoreel view SRC --mirror`.
    """
    if (dataset_dir, num_episodes) == (None, None):
        if options.pop("full_size_preview"):
            raise UsageError("--full-size-preview goes only with --dataset_dir. Leave it out.")
        source, destination = both_paths(source, destination)
        writing, mirroring = take_output_options(options), given_options(take(options, MIRRORING))
        dataset = open_source(source, writing["skip_bad"], **options)
        write_output(demoreel.edit.mirror(dataset, **mirroring), destination, **writing)
    elif dataset_dir is not None and source is None:
        _mirror_beside(dataset_dir, num_episodes, given_options(options))
    else:
        raise UsageError("Give either SRC and DST, or --dataset_dir DIR and --num_episodes N.")


def _mirror_beside(folder: str, count: int | None, given: dict[str, Any]) -> None:
    if others := [name for name in given if name not in _SCRIPT_OPTIONS]:
        raise UsageError(
            f"{flag_name(others[0])} does not go with --dataset_dir. Use: demoreel mirror SRC DST."
        )
    paths = demoreel.mirror_files(folder, count, **given)
    if "dry_run" in given or "quiet" not in given:
        for path in paths:
            print(printable(f"{'Would write' if 'dry_run' in given else 'Wrote'} {path}"))
