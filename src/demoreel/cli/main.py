"""The `demoreel` command."""

import gc
import io
import os
import sys
from importlib import import_module

import click

from demoreel.version import __version__

COMMANDS = (
    *("info", "convert", "prepare", "edit", "append", "merge", "mirror", "diff"),
    *("check", "score", "repair", "render", "view", "cache", "push"),
)
"""Each is the function of that name in the module of that name, which imports nothing heavy."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of use, rather than of the alphabet."""
        return list(COMMANDS)


@click.group(
    cls=_Commands,
    commands={name: getattr(import_module(f"demoreel.cli.{name}"), name) for name in COMMANDS},
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="demoreel %(version)s")
def commands() -> None:
    """Take robot datasets from recording to training, with nothing invented or silently lost."""


def main() -> None:
    # NumPy and pyarrow would start threads that nothing here uses, and that rule out forking.
    os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        commands(prog_name="demoreel")
    finally:
        # Collecting every library's objects on the way out takes a tenth of a second.
        gc.freeze()
