"""What every command shares: options listed under headings, `--debug`, and one-line errors."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any, TypeVar

import click

from demoreel.model.errors import DemoreelError, UsageError
from demoreel.options import OPTIONS, flag_name, naming_flags
from demoreel.options import Option as TableOption
from demoreel.reporting.terminal import tell

BAD_DATA, BAD_USAGE, INTERRUPTED = 1, 2, 130

Function = TypeVar("Function", bound=Callable[..., Any])


class Option(click.Option):
    def __init__(self, *names: Any, heading: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.heading = heading


def option_group(heading: str, *names: str, **reworded: str) -> Callable[[Function], Function]:
    """Add options of the table under a heading. A keyword gives one the command's own help."""

    def decorate(function: Function) -> Function:
        for name in reversed(dict.fromkeys([*names, *reworded])):
            settings = _settings(OPTIONS[name], reworded.get(name))
            add = click.option(flag_name(name), cls=Option, heading=heading, **settings)
            function = add(function)
        return function

    return decorate


def _settings(option: TableOption, help: str | None) -> dict[str, Any]:
    *first, last = option.choices or [""]
    help = (help or option.help).replace("{choices}", f"{', '.join(first)} or {last}")
    if option.metavar is None:
        return {"is_flag": True, "help": help}
    settings: dict[str, Any] = {"metavar": option.metavar, "help": help, "type": option.type}
    if option.default is not None:
        settings["default"] = option.default
    if option.many:
        settings["multiple"] = True
    if option.many == "commas":
        settings["callback"] = _joined
    if option.bare is not None:
        settings |= {"is_flag": False, "flag_value": option.bare}
    return settings


def _joined(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> str | None:
    return ",".join(texts) if texts else None


def take(options: dict[str, Any], *groups: Iterable[str]) -> dict[str, Any]:
    """Remove the options of these groups, and return them."""
    return {name: options.pop(name) for group in groups for name in group}


class Command(click.Command):
    allow_extra_args = True  # So that `parse_args` can explain them.

    def __init__(self, *arguments: Any, interrupted: str = "Interrupted.", **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._interrupted = interrupted
        self.params.append(
            click.Option(["--debug"], is_flag=True, help="Show a traceback with an error.")
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        for heading, group in groupby(options, lambda option: getattr(option, "heading", "Other")):
            with formatter.section(heading):
                formatter.write_dl([r for option in group if (r := option.get_help_record(ctx))])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = list(args)
        try:
            if surplus := super().parse_args(ctx, args):
                ctx.fail(
                    f"There are too many arguments, from {surplus[0]} on. If the shell expanded "
                    "a pattern, put it in quotes, as in 'episode_*.hdf5'."
                )
            _refuse_repeats(ctx, self.make_parser(ctx).parse_args(words)[2])
        except click.UsageError as error:
            if ctx.resilient_parsing:  # Shell completion.
                return []
            message = f"error: {error.format_message()} See `{ctx.command_path} --help`."
            tell(message)
            ctx.exit(BAD_USAGE)
        return []

    @naming_flags()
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
            tell(message)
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


def _refuse_repeats(ctx: click.Context, given: list[click.Parameter]) -> None:
    """click would keep the last value, and drop the others without a word."""
    for option in given:
        is_single = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if is_single and given.count(option) > 1:
            ctx.fail(f"{option.opts[-1]} takes one value, and is given more than once.")
