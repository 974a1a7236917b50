"""Errors as one message and an exit code."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from demoreel.model.errors import DemoreelError, UsageError
from demoreel.review.terminal import printable

BAD_DATA, BAD_USAGE, INTERRUPTED = 1, 2, 130


@contextmanager
def reported(debug: bool, interrupted: str = "Interrupted.") -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        if debug:
            traceback.print_exc()
        if isinstance(error, KeyboardInterrupt):
            message, code = interrupted, INTERRUPTED
        elif isinstance(error, DemoreelError):
            message = f"error: {error}"
            code = BAD_USAGE if isinstance(error, UsageError) else BAD_DATA
        else:
            message = (
                f"error: unexpected {type(error).__name__}: {error}. This is a fault in demoreel; "
                "please report it, with the traceback that --debug shows."
            )
            code = BAD_DATA
        print(printable(message), file=sys.stderr)
        raise typer.Exit(code) from error
