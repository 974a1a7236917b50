"""Record the public names, signatures and flags in interface.txt, or in the file given.

Which members of a class are public is for the record to say: add a new one there by hand.
"""

import inspect
import re
import sys
import textwrap
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import click

import demoreel
from demoreel.cli.main import commands

RECORD = Path(__file__).with_suffix(".txt")
HEADER = """\
# The public interface. Write this file again with: python tests/pins/interface.py
# Additions are fine, and are pinned once recorded. Removing, renaming or reordering what is here,
# changing a default, or adding a required argument breaks users' scripts.
# Arguments before `*` go by position. `--flag=` takes a value, and `...` may be repeated.
"""
CONSTRUCTED_BY_USERS = {
    *("Field", "Labels", "Span", "Event", "Score"),
    *("Augment", "Loader", "Mixture", "Windows"),
    *("OpenPIDataset", "OpenVLADataset", "RobomimicDataset"),
}
HOMES_OF_VALUES = {
    "DatasetFinding": "scoring.result",
    "EpisodeScore": "scoring.result",
    "FileChanges": "jobs.report",
    "Flag": "scoring.result",
    "Difference": "comparing.result",
    "Fidelity": "comparing.result",
    "Finding": "contract.findings",
    "Note": "model.notes",
    "Origin": "model.episode",
    "Place": "model.errors",
    "SkippedEpisode": "contract.completion",
    "Viewer": "viewer.server",
}
PROTOCOLS = ("__len__", "__getitem__", "__iter__", "__array__", "__enter__")


def recorded_members():
    text, members = RECORD.read_text().replace("\n    ", " "), {}
    for name, words in re.findall(r"^class (?:\S+\.)?(\w+):(.*)", text, re.MULTILINE):
        attributes = [word for word in words.split() if not word.startswith(("is:", "__"))]
        methods = re.findall(rf"^def (?:\S+\.)?{name}\.(\w+):", text, re.MULTILINE)
        members[name] = attributes + methods
    return members


def parameters(function, internal=()):
    words = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self" or name in internal:
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        words.append(stars + name + default.replace(" ", ""))
    return words


def has_attribute(cls, name):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("demoreel")]
    assigned = any(re.search(rf"self\.{name}\b[^=\n]* = ", inspect.getsource(b)) for b in ours)
    return hasattr(cls, name) or name in getattr(cls, "__dataclass_fields__", ()) or assigned


def describe_class(title, cls, members):
    if missing := [name for name in members if not has_attribute(cls, name)]:
        sys.exit(f"{RECORD} lists {', '.join(missing)}, which {title} does not have.")
    methods = [name for name in members if callable(getattr(cls, name, None))]
    protocols = [name for name in PROTOCOLS if hasattr(cls, name) and not issubclass(cls, str)]
    bases = [f"is:{base.__name__}" for base in cls.__bases__ if issubclass(base, Exception)]
    yield f"class {title}", [*bases, *(name for name in members if name not in methods), *protocols]
    if cls.__name__ in CONSTRUCTED_BY_USERS:
        fields = getattr(cls, "__dataclass_fields__", {})
        yield f"def {title}", parameters(cls, internal=fields.keys() - members)
    for name in methods:
        yield f"def {title}.{name}", parameters(getattr(cls, name))


def describe_library():
    # All that `demoreel.torch` needs of PyTorch when it is imported.
    sys.modules["torch"] = SimpleNamespace(
        utils=SimpleNamespace(data=SimpleNamespace(Dataset=object, IterableDataset=object))
    )
    members = recorded_members()
    for module in (demoreel, demoreel.edit, import_module("demoreel.torch")):
        for name in sorted(module.__all__):
            title, value = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(value):
                yield from describe_class(title, value, members.pop(name, []))
            elif callable(value):
                yield f"def {title}", parameters(value)
            else:
                yield f"name {title}", []
    for name in sorted(members):
        cls = getattr(import_module(f"demoreel.{HOMES_OF_VALUES[name]}"), name)
        yield from describe_class(name, cls, members[name])


def command_words(command):
    arguments, flags = [], []
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            word = (parameter.metavar or parameter.name).split()[0].strip("[].") + "..." * (
                parameter.nargs < 0
            )
            arguments.append(word if parameter.required else f"[{word}]")
        else:
            value = "" if parameter.is_flag else "[=]" if parameter._flag_needs_value else "="
            flags += [flag + value + "..." * parameter.multiple for flag in parameter.opts]
    return [*arguments, "*", *sorted(flags)]


def describe_commands():
    context = click.Context(commands)
    yield "command demoreel", command_words(commands)
    for name in sorted(commands.list_commands(context)):
        yield f"command demoreel {name}", command_words(commands.get_command(context, name))


def entry(title, words):
    line = " ".join([f"{title}:", *words])
    return textwrap.fill(line, 100, subsequent_indent="    ", break_on_hyphens=False) + "\n"


if __name__ == "__main__":
    entries = [entry(*described) for described in (*describe_library(), *describe_commands())]
    Path(sys.argv[1] if sys.argv[1:] else RECORD).write_text("".join([HEADER, "\n", *entries]))
