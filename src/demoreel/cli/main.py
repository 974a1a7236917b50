"""The `demoreel` command."""

import io
import os
import sys
from typing import Annotated

import typer

from demoreel.cli.convert import convert
from demoreel.cli.info import info
from demoreel.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(info)
app.command()(convert)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"demoreel {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Convert robot demonstration datasets, with nothing invented or silently lost."""


def main() -> None:
    # NumPy and pyarrow would start threads that nothing here uses, and that rule out forking.
    os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="demoreel")
