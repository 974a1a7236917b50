"""The `demoreel` command."""

import gc
import io
import os
import sys

import click

from demoreel.cli.convert import convert
from demoreel.cli.info import info
from demoreel.version import __version__


@click.group(commands=[info, convert], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="demoreel %(version)s")
def commands() -> None:
    """Convert robot demonstration datasets, with nothing invented or silently lost."""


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
