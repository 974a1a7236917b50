"""`demoreel info`."""

import json
from typing import Annotated

import typer

import demoreel
from demoreel.cli import options
from demoreel.cli.failures import reported


def info(
    source: Annotated[str, typer.Argument(metavar="SRC", help="The dataset's folder.")],
    as_json: Annotated[bool, options.option(None, "--json", "Print JSON.")] = False,
    split: options.Split = None,
    episodes: options.Episodes = None,
    fps: options.Fps = None,
    robot: options.Robot = None,
    action: options.Action = None,
    state: options.State = None,
    bgr: options.Bgr = None,
    debug: options.Debug = False,
) -> None:
    """Show a dataset's episodes, splits, fields and assumptions."""
    with reported(debug):
        from demoreel.review.info import info_text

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
        described = demoreel.info(dataset)
        print(json.dumps(described, indent=2) if as_json else info_text(described), flush=True)
        if damage := described["damage"]:
            more = f" Other files with damage: {len(damage) - 1:,}." if damage[1:] else ""
            raise demoreel.DemoreelError(damage[0] + more)
