"""The options that say how a command runs. Each command takes those that apply to it."""

from __future__ import annotations

from json import dumps
from typing import Any

from demoreel.cli.command import flag, value

CARRY_ON = "Interrupted, so the output is not there yet. Run the same command to carry on."

RUNNING = {
    "workers": value("N", "How many work at once. One for each CPU by default.", type=int),
    "overwrite": flag("Replace the dataset at DST once the new one is whole."),
    "skip_bad": flag("Leave out damaged episodes and list them."),
    "verify": flag("Compare the output with the source before it appears."),
    "dry_run": flag("Show the plan and write nothing."),
    "quiet": flag("Print only notes and errors."),
}
REPORTING = {
    "json": flag("Print the result as JSON."),
    "workers": RUNNING["workers"],
    "quiet": flag("Show no progress."),
}
"""For a command whose result is what it prints."""


def running(*names: str, **reworded: str) -> dict[str, dict[str, Any]]:
    """Some of `RUNNING`, for `option_group`. A keyword gives an option the command's own help."""
    return {
        name: settings | {"help": reworded.get(name, settings["help"])}
        for name, settings in RUNNING.items()
        if name in names or name in reworded
    }


def print_result(result: Any, json: bool) -> None:
    print(dumps(result.to_json(), indent=2) if json else result, flush=True)
