"""`demoreel merge`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import demoreel
from demoreel.cli.command import Command, Option, flag, given_options, option_group
from demoreel.cli.edit_options import EDIT_OPTIONS, apply_edits, assignments
from demoreel.cli.output import output_options, take_output_options, write_output
from demoreel.cli.running import CARRY_ON
from demoreel.cli.source import open_unedited, source_options
from demoreel.model.errors import UsageError

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset

_FITTING = ("resample", "delta", "drop", "rename", "resize", "fit")


@click.command(cls=Command, interrupted=CARRY_ON)
@click.argument("sources", metavar="SRC SRC...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    metavar="DST",
    required=True,
    help="Where to write.",
    cls=Option,
    heading="Merging",
)
@option_group("Merging", allow_missing=flag("Accept a camera or action that only some have."))
@output_options
@source_options
def merge(sources: tuple[str, ...], output: str, allow_missing: bool, **options: Any) -> None:
    """Merge datasets of any formats into DST.

    By default DST has the first one's format. Edits apply to the merged dataset, whose
    episodes are numbered from 0. If the sources do not fit together as they are, --resample,
    --drop, --rename and --resize apply to each first.
    """
    from demoreel.formats.registry import own_target

    writing = take_output_options(options)
    datasets = _open_each(sources, writing["skip_bad"], options)
    edits = given_options({name: options[name] for name in EDIT_OPTIONS})
    try:
        merged = demoreel.edit.merge(datasets, allow_missing=allow_missing)
    except UsageError:
        fitting = {name: edits.pop(name) for name in _FITTING if name in edits}
        merged = demoreel.edit.merge(_fitted(datasets, fitting), allow_missing=allow_missing)
    writing["to"] = writing["to"] or own_target(datasets[0])
    write_output(apply_edits(merged, **edits), output, **writing)


def _open_each(sources: tuple[str, ...], skip_bad: bool, options: dict[str, Any]) -> list[Dataset]:
    """A topic map is for those that are logs. If none is, opening refuses it."""
    from demoreel.api.reading import holds_logs

    logs = list(filter(holds_logs, sources)) if options["topics"] else []
    return [
        open_unedited(source, skip_bad, **options | {"topics": None})
        if logs and source not in logs
        else open_unedited(source, skip_bad, **options)
        for source in sources
    ]


def _fitted(datasets: list[Dataset], edits: dict[str, Any]) -> list[Dataset]:
    """Each source takes the names that it knows. One that no source knows is an error."""
    from demoreel.edit.fields import matching
    from demoreel.edit.naming import listed

    def knows(dataset: Dataset, name: str) -> bool:
        try:
            return bool(matching(dataset.schema, name))
        except UsageError:
            return False

    def share(dataset: Dataset, name: str) -> bool:
        return knows(dataset, name) or not any(knows(other, name) for other in datasets)

    drops = listed(edits.get("drop", ()))
    renames = assignments("rename", edits["rename"], "top=front") if "rename" in edits else {}
    fitted = []
    for dataset in datasets:
        own = {
            "drop": [name for name in drops if share(dataset, name)],
            "rename": [f"{old}={new}" for old, new in renames.items() if share(dataset, old)],
        }
        texts = {option: ",".join(items) or None for option, items in own.items()}
        fitted.append(apply_edits(dataset, **edits | texts))
    return fitted
