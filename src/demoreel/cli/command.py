"""Give every command its options from the table, its help, its completion and one-line errors."""

from __future__ import annotations

import gc
import textwrap
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from json import dumps
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

import demoreel
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.flag_wording import naming_flags
from demoreel.options import (
    EDITS,
    EDITS_BY_HEADING,
    OPTIONS,
    READING,
    flag_name,
    given_options,
)
from demoreel.reporting.terminal import LOGGER, printable

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset

OWN_PROCESS = object()
"""This is the context's `obj` where the command is the whole program."""
BAD_DATA, BAD_USAGE, INTERRUPTED = 1, 2, 130

Groups = Mapping[str, Iterable[str]]

READING_GROUP: Groups = {"What the source does not say": READING}
SOURCE_GROUPS: Groups = {**READING_GROUP, **EDITS_BY_HEADING}
RESUME = "Interrupted, so the output is not there yet. Run the same command to resume."
NO_PROGRESS = "Show no progress."
"""This is the help of `--quiet` for a command whose result is what it prints."""
_PRESETS_IN = {
    "embodiment": "demoreel.embodiment.presets",
    "map": "demoreel.formats.folders.detect",
}


class Command(click.Command):
    """A command's function receives only the options that were given.

    Args:
        arguments: The placeholder of each argument, such as `SRC`, `[DST]` or `SRC...`.
        examples: Command lines without the leading `demoreel`, by what they do.
        common: The options that the help lists first.
        groups: The other options, by heading.
        reworded: This command's own help for some options.
        interrupted: What to say after Ctrl-C.
    """

    allow_extra_args = True  # So that `parse_args` can explain them.

    def __init__(
        self,
        name: str,
        *,
        arguments: Mapping[str, str],
        examples: Mapping[str, str],
        common: Sequence[str] = (),
        groups: Groups | None = None,
        reworded: Mapping[str, str] | None = None,
        interrupted: str = "Interrupted.",
        **settings: Any,
    ) -> None:
        super().__init__(name, **settings)
        self.examples, self._interrupted = examples, interrupted
        self._common, self._groups = common, groups or {}
        names = [*common, *(name for group in self._groups.values() for name in group), "debug"]
        self._options = {name: _option(name, (reworded or {}).get(name)) for name in names}
        self.params += [*map(_argument, arguments, arguments.values()), *self._options.values()]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for purpose, words in self.examples.items():
                formatter.write(f"  # {purpose}\n  demoreel {words}\n")
        # There are some fifty edits, so only `edit` describes them all.
        edits = {} if self.name == "edit" else EDITS_BY_HEADING
        brief = {title: names for title, names in edits.items() if title in self._groups}
        left = dict(self._options)
        for title, names in {"Common options": self._common, **self._groups}.items():
            options = [left.pop(name) for name in names if name in left and title not in brief]
            if rows := [row for option in options if (row := option.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(rows)
        if brief:
            with formatter.section("Edits, in the order that they apply (see demoreel edit -h)"):
                for title, names in brief.items():
                    text = f"  {title}: {', '.join(map(flag_name, names))}"
                    lines = textwrap.wrap(text, formatter.width - 4, break_on_hyphens=False)
                    formatter.write("\n    ".join(lines) + "\n")
        with formatter.section("Other"):
            last = self.get_params(ctx)[-2:]
            formatter.write_dl([row for option in last if (row := option.get_help_record(ctx))])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:  # The shell is completing a line that is not finished.
            return super().parse_args(ctx, args)
        words = list(args)
        try:
            if surplus := super().parse_args(ctx, args):
                ctx.fail(
                    f"There are too many arguments, from {surplus[0]} on. If the shell expanded "
                    "a pattern, put it in quotes, as in 'episode_*.hdf5'."
                )
            _refuse_repeats(ctx, self.make_parser(ctx).parse_args(words)[2])
        except click.UsageError as error:
            message = f"error: {error.format_message()} See `{ctx.command_path} --help`."
            click.echo(printable(message), err=True)
            ctx.exit(BAD_USAGE)
        return []

    @naming_flags()
    def invoke(self, ctx: click.Context) -> Any:
        debug = ctx.params.pop("debug")
        ctx.params = given_options(ctx.params)
        # A library that gives the root logger a handler would have each message printed twice.
        ctx.call_on_close(partial(setattr, LOGGER, "propagate", LOGGER.propagate))
        LOGGER.propagate = False
        try:
            with starting():
                getattr(demoreel, str(self.name), None)  # Import the function of the same name.
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001  (the last resort)
            if debug:
                traceback.print_exc()
            message, code = self._explain(error)
            click.echo(printable(message), err=True)
            ctx.exit(code)

    def _explain(self, error: BaseException) -> tuple[str, int]:
        if isinstance(error, KeyboardInterrupt):
            return str(error) or self._interrupted, INTERRUPTED
        if isinstance(error, DemoreelError):
            return f"error: {error}", BAD_USAGE if isinstance(error, UsageError) else BAD_DATA
        return (
            f"error: unexpected {type(error).__name__}: {error}. This is a fault in demoreel; "
            "please report it, with the traceback that --debug shows.",
            BAD_DATA,
        )


def command(**settings: Any) -> Callable[[Callable[..., None]], click.Command]:
    """Make a function a `Command` with these settings."""
    return click.command(cls=Command, **settings)


def open_sources(sources: Sequence[str], options: Mapping[str, Any]) -> list[Dataset]:
    """Open each source with the reading options, and apply no edit."""
    with starting():
        from demoreel.api.reading import open_each

        return open_each(sources, options)


def open_source(source: str, options: Mapping[str, Any]) -> Dataset:
    """Open the source with the reading options, and apply the edits."""
    return with_edits(open_sources([source], options), options)


def with_edits(datasets: Sequence[Dataset], options: Mapping[str, Any]) -> Dataset:
    from demoreel.api import reading

    if datasets[1:] or options.keys() & EDITS.keys():
        with starting():
            import_module("demoreel.edit.options")
    return reading.with_edits(datasets, options)


@contextmanager
def starting() -> Iterator[None]:
    """Spare the garbage collector the libraries that are imported, which live to the end."""
    if click.get_current_context().obj is not OWN_PROCESS:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def say(text: object) -> None:
    """Print one line of a command's result."""
    print(printable(text), flush=True)


def print_result(result: Any, json: bool) -> None:
    print(dumps(result.to_json(), indent=2) if json else result, flush=True)


def refuse_options(given: Iterable[str], other: str, remedy: str = "Leave it out.") -> None:
    """Refuse the first of the `given` options, which do not go with the option `other`."""
    for name in sorted(given):
        raise UsageError(f"{flag_name(name)} does not go with {flag_name(other)}. {remedy}")


def _argument(name: str, placeholder: str) -> click.Argument:
    return click.Argument(
        [name],
        metavar=placeholder,
        required=not placeholder.startswith("["),
        nargs=-1 if placeholder.endswith("...") else 1,
        shell_complete=None if name == "repo_id" else _complete_path,
    )


@cache  # Commands share most options, and making each anew would slow every start.
def _option(name: str, help: str | None) -> click.Option:
    option = OPTIONS[name]
    flags = ["-o", flag_name(name)] if name == "output" else [flag_name(name)]
    *first, last = option.choices or [""]
    help = (help or option.help).replace("{choices}", f"{', '.join(first)} or {last}")
    if option.metavar is None:
        return click.Option(flags, is_flag=True, help=help)
    settings: dict[str, Any] = {"type": option.type, "multiple": bool(option.many)}
    if option.many == "commas":
        settings["callback"] = lambda _, __, texts: ",".join(texts) if texts else None
    if option.bare is not None:
        settings |= {"is_flag": False, "flag_value": option.bare}
    # The library checks the choices, since it can say more about a wrong one than click.
    if option.choices:
        settings["shell_complete"] = click.Choice(option.choices).shell_complete
    elif name in _PRESETS_IN:
        settings["shell_complete"] = _complete_preset
    elif any(word in option.metavar for word in ("FILE", "DIR", "DST", "SPEC")):
        settings["shell_complete"] = _complete_path
    required = name == "output"
    return click.Option(flags, metavar=option.metavar, help=help, required=required, **settings)


def _complete_path(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def _complete_preset(
    ctx: click.Context, option: click.Parameter, typed: str
) -> list[CompletionItem]:
    """Offer the presets that begin so, or else files. A shell cannot be told to offer both."""
    presets = import_module(_PRESETS_IN[str(option.name)]).PRESETS
    offered = click.Choice(presets).shell_complete(ctx, option, typed)
    return offered or _complete_path(ctx, option, typed)


def _refuse_repeats(ctx: click.Context, given: list[click.Parameter]) -> None:
    """Refuse an option that is given twice, of which click would silently keep the last value."""
    for option in given:
        is_single = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if is_single and given.count(option) > 1:
            ctx.fail(f"{option.opts[-1]} takes one value, and is given more than once.")
