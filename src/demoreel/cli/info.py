"""`demoreel info`."""

import sys
from json import dumps
from typing import Any

import click

import demoreel
from demoreel.cli.command import Command, flag, option_group, value
from demoreel.cli.source import open_source, source_options
from demoreel.formats.ros.errors import UnusableTopicsError
from demoreel.review.terminal import printable


@click.command(cls=Command)
@click.argument("source", metavar="SRC")
@option_group(
    "Output",
    json=flag("Print JSON."),
    stats=flag("Add exact statistics of the numbers."),
    write_topics=value("FILE", "For ROS logs: list the topics, and write a map to edit."),
    skip_bad=flag("For ROS logs: describe what can be read of damaged ones."),
)
@source_options
def info(source: str, json: bool, stats: bool, write_topics: str | None, **reading: Any) -> None:
    """Show a dataset's episodes, splits, fields and assumptions, and a log's topics."""
    from demoreel.review.info import info_text

    if write_topics is not None:
        _show_topics(source, json, write_topics)
        advice = f"Wrote {write_topics}. Edit it, then give it with --topics."
        print(printable(advice), file=sys.stderr)
        return
    try:
        dataset = open_source(source, **reading)
    except UnusableTopicsError:
        _show_topics(source, json)
        raise
    described = demoreel.info(dataset)
    if not json:
        print(info_text(described), flush=True)
    if stats:
        from demoreel.review.statistics_text import statistics_json, statistics_text

        found = demoreel.statistics(dataset)
        described["statistics"] = statistics_json(found)
        if not json:
            print("\n" + statistics_text(found, dataset.schema), flush=True)
    if json:
        print(dumps(described, indent=2), flush=True)
    if damage := described["damage"]:
        more = f" Other files with damage: {len(damage) - 1:,}." if damage[1:] else ""
        raise demoreel.DemoreelError(damage[0] + more)


def _show_topics(source: str, json: bool, write_map: str | None = None) -> None:
    from demoreel.api.logs import topics
    from demoreel.review.info import topics_text

    listed = topics(source, write_map=write_map)
    text = dumps(listed, indent=2) if json else topics_text(listed["topics"], listed["first_log"])
    print(text, flush=True)
