"""What every command shares: options listed under headings, `--debug`, and one-line errors."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable
from itertools import groupby
from typing import Any, TypeVar

import click

from demoreel.model.errors import DemoreelError, UsageError
from demoreel.review.terminal import printable

BAD_DATA, BAD_USAGE, INTERRUPTED = 1, 2, 130

Function = TypeVar("Function", bound=Callable[..., Any])


class Option(click.Option):
    def __init__(self, *names: Any, heading: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.heading = heading


def option_group(heading: str, **options: dict[str, Any]) -> Callable[[Function], Function]:
    """A decorator that adds options, each keyword's with those settings: `skip_bad=dict(...)`."""

    def decorate(function: Function) -> Function:
        for name, settings in reversed(options.items()):
            flag = f"--{name.replace('_', '-')}"
            function = click.option(flag, cls=Option, heading=heading, **settings)(function)
        return function

    return decorate


def flag(text: str) -> dict[str, Any]:
    return {"is_flag": True, "help": text}


def value(metavar: str, text: str, **settings: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, **settings}


class Command(click.Command):
    def __init__(self, *arguments: Any, interrupted: str = "Interrupted.", **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._interrupted = interrupted
        self.params.append(click.Option(["--debug"], **flag("Show a traceback with an error.")))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        for heading, group in groupby(options, lambda option: getattr(option, "heading", "Other")):
            with formatter.section(heading):
                formatter.write_dl([r for option in group if (r := option.get_help_record(ctx))])

    def invoke(self, ctx: click.Context) -> Any:
        debug = ctx.params.pop("debug")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001  (the last resort)
            if debug:
                traceback.print_exc()
            message, code = self._explain(error)
            print(printable(message), file=sys.stderr)
            ctx.exit(code)

    def _explain(self, error: BaseException) -> tuple[str, int]:
        if isinstance(error, KeyboardInterrupt):
            return self._interrupted, INTERRUPTED
        if isinstance(error, DemoreelError):
            return f"error: {error}", BAD_USAGE if isinstance(error, UsageError) else BAD_DATA
        return (
            f"error: unexpected {type(error).__name__}: {error}. This is a fault in demoreel; "
            "please report it, with the traceback that --debug shows.",
            BAD_DATA,
        )
