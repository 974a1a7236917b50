"""`demoreel info`."""

from json import dumps
from typing import Any

import click

import demoreel
from demoreel.cli.command import (
    Command,
    option_group,
)
from demoreel.cli.source import open_source, source_options
from demoreel.formats.ros.errors import UnusableTopicsError
from demoreel.model.errors import REPLACE_OR_SKIP, DemoreelError, UsageError
from demoreel.options import (
    flag_name,
    given_options,
)
from demoreel.reporting.terminal import tell


@click.command(cls=Command)
@click.argument("source", metavar="SRC")
@option_group(
    "Output",
    "json",
    "stats",
    "episodes_table",
    "no_scores",
    "write_map",
    "write_embodiment",
    "write_topics",
    skip_bad="For ROS logs: describe what can be read of corrupt ones.",
)
@source_options
def info(
    source: str,
    json: bool,
    stats: bool,
    episodes_table: str | None,
    no_scores: bool,
    write_map: str | None,
    write_embodiment: str | None,
    write_topics: str | None,
    **reading: Any,
) -> None:
    """Show a dataset's episodes, splits, fields and assumptions.

    For a ROS log it also lists the topics. Exits with 1 if a file is missing or cut short.
    """
    from demoreel.reporting.info import info_text

    if no_scores and episodes_table is None:
        raise UsageError("--no-scores does nothing without --episodes-table.")
    others = {
        "stats": stats,
        "episodes_table": episodes_table,
        "write_embodiment": write_embodiment,
        **reading,
    }
    if write_map is not None:
        _refuse_others("write_map", others | {"json": json}, "fps", "follow_links")
        _draft_map(source, write_map, reading["fps"], reading["follow_links"])
        return
    if write_topics is not None:
        _refuse_others("write_topics", others, "skip_bad")
        _show_topics(source, json, write_topics)
        advice = f"Wrote {write_topics}. Edit it, then give it with --topics."
        tell(advice)
        return
    try:
        dataset = open_source(source, **reading)
    except UnusableTopicsError:
        _show_topics(source, json)
        raise
    if episodes_table is not None:
        demoreel.table(dataset, scores=not no_scores, save=episodes_table)
        tell(f"Wrote {episodes_table}.")
    if write_embodiment is not None:
        from demoreel.api.paths import local_path
        from demoreel.embodiment.drafting import draft
        from demoreel.storage.user_files import create_text

        create_text(local_path(write_embodiment), draft(dataset))
        tell(f"Wrote {write_embodiment}. Complete it, then give it with --embodiment.")
        return
    described = demoreel.info(dataset)
    if not json:
        print(info_text(described), flush=True)
    if stats:
        from demoreel.reporting.statistics_text import statistics_json, statistics_text

        found = demoreel.statistics(dataset)
        described["statistics"] = statistics_json(found)
        if not json:
            print("\n" + statistics_text(found, dataset.schema), flush=True)
    if json:
        print(dumps(described, indent=2), flush=True)
    if damage := described["damage"]:
        more = f" Other files with damage: {len(damage) - 1:,}." if damage[1:] else ""
        # The usual remedy is for commands that write.
        first = damage[0].removesuffix(f" {REPLACE_OR_SKIP}")
        raise DemoreelError(f"{first}{more} `demoreel check` lists all damage, with remedies.")


def _refuse_others(option: str, options: dict[str, Any], *taken: str) -> None:
    if ignored := given_options(options).keys() - set(taken):
        raise UsageError(f"{flag_name(min(ignored))} does nothing with {flag_name(option)}.")


def _draft_map(source: str, file: str, fps: float | None, follow_links: bool) -> None:
    demoreel.draft_map(source, file, fps=fps, follow_links=follow_links)
    tell(f"Wrote {file}. Check its guesses, then give it with --map.")
    try:
        demoreel.open(source, map=file, fps=fps, follow_links=follow_links)
    except DemoreelError as error:
        tell(f"The draft needs your help: {error}")


def _show_topics(source: str, json: bool, write_map: str | None = None) -> None:
    from demoreel.reporting.info import topics_text

    listed = demoreel.topics(source, write_map=write_map)
    text = dumps(listed, indent=2) if json else topics_text(listed["topics"], listed["first_log"])
    print(text, flush=True)
