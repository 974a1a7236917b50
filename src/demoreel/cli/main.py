"""Define the `demoreel` command, and those of its commands that read no dataset."""

import gc
import io
import os
import sys
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from demoreel.cli.command import OWN_PROCESS, command, say
from demoreel.cli.inspecting import check, diff, info, score
from demoreel.cli.showing import render, view
from demoreel.cli.writing import append, cache, convert, edit, merge, mirror, prepare, push, repair
from demoreel.version import __version__


@command(arguments={"destination": "DST"}, examples={"Start the tutorial": "demo recordings"})
def demo(destination: str) -> None:
    """Generate the tutorial's raw recordings in the new folder DST.

    Each episode has two videos and a CSV file of a drawn arm. Four episodes have a fault.
    """
    from demoreel.demo import EPISODES, write_recordings

    write_recordings(Path(destination).expanduser())
    say(f"Wrote {EPISODES} episodes and arm.urdf to {destination}.")


@command(
    arguments={},
    examples={
        "bash: then source this file in ~/.bashrc": "completion bash > ~/.demoreel.bash",
        "zsh: then source this file in ~/.zshrc, after compinit": (
            "completion zsh > ~/.demoreel.zsh"
        ),
        "fish": "completion fish > ~/.config/fish/completions/demoreel.fish",
    },
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that gives a shell tab completion.

    It completes commands, options, their choices, and paths. bash must be version 4.4 or later.
    """
    script = get_completion_class(shell)
    assert script is not None
    print(script(commands, {}, "demoreel", "_DEMOREEL_COMPLETE").source())


_IN_ORDER_OF_USE = (
    *(info, convert, prepare, edit, append, merge, mirror, diff),
    *(check, score, repair, render, view, cache, push, demo, completion),
)
COMMANDS = tuple(str(each.name) for each in _IN_ORDER_OF_USE)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)


@click.group(
    cls=_Commands,
    commands=_IN_ORDER_OF_USE,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="demoreel %(version)s")
def commands() -> None:
    """Take robot datasets from recording to training, with nothing invented or silently lost.

    \b
    Examples:
      demoreel info episodes                         # see what a dataset holds
      demoreel convert episodes pick                 # convert it to LeRobot
      demoreel view pick                             # review it in a browser
      demoreel prepare pick for_openpi --for openpi  # make it ready for a trainer

    `demoreel COMMAND --help` has examples of each command.
    """


def main() -> None:
    # NumPy and pyarrow would start threads that nothing here uses, and that rule out forking.
    os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        commands(prog_name="demoreel", obj=OWN_PROCESS)
    finally:
        # Collecting every library's objects on the way out takes a tenth of a second.
        gc.freeze()
