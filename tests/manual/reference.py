"""Generate the reference pages from the docstrings and the commands' help.

`make reference` runs this. tests/pins/interface.txt says which members of a class are public.
"""

import re
import sys
import textwrap

import click
import griffe

from demoreel.cli.main import commands
from manual.pages import DOCS, ROOT
from pins.interface import CONSTRUCTED_BY_USERS, HOMES_OF_VALUES, recorded_members

NOTICE = "<!-- `make reference` generates this page from the code. Do not edit it. -->"
WIDTH = 80
_LIST_TITLES = {
    "parameters": "Arguments",
    "other parameters": "Other arguments",
    "attributes": "Attributes",
    "raises": "Raises",
    "warns": "Warns",
}


def reference_pages():
    """Return the text of each generated page, by its path."""
    package = griffe.load(
        "demoreel",
        search_paths=[ROOT / "src"],
        docstring_parser="google",
        docstring_options={"warnings": False, "returns_multiple_items": False},
    )
    public = {f"demoreel.{name}": package[name] for name in _exports("demoreel")}
    edits = {f"edit.{name}": package["edit"][name] for name in _exports("demoreel.edit")}
    members = recorded_members()
    classes = {name: item for name, item in public.items() if item.is_class}
    for name in members:
        if name in HOMES_OF_VALUES:
            classes[name] = package[f"{HOMES_OF_VALUES[name]}.{name}"]
        elif f"demoreel.{name}" not in classes:
            classes[f"demoreel.torch.{name}"] = package["torch"][name]
    overview = "The [overview](../python.md) groups them by purpose."
    return {
        DOCS / "cli.md": _command_page(),
        DOCS / "api/functions.md": _page(
            "Functions",
            f"These are the functions of `demoreel`. {overview}",
            {name: _function(name, item) for name, item in public.items() if item.is_function},
        ),
        DOCS / "api/edits.md": _page(
            "Edit functions",
            f"These are the functions of `demoreel.edit`. {overview}",
            {name: _function(name, item) for name, item in edits.items() if item.is_function},
        ),
        DOCS / "api/classes.md": _page(
            "Classes",
            f"These are the public classes, with their public members. {overview}",
            {name: _class(name, item, members[item.name]) for name, item in classes.items()},
        ),
    }


def _exports(module):
    return sorted(set(__import__(module, fromlist=["__all__"]).__all__) - {"__version__"})


def _page(title, introduction, sections):
    anchors = {name: name.lower().replace(".", "").replace(" ", "-") for name in sections}
    index = ", ".join(f"[`{re.split('[. ]', n)[-1]}`](#{anchor})" for n, anchor in anchors.items())
    parts = [NOTICE, f"# {title}", introduction, index]
    for name, paragraphs in sections.items():
        parts += [f"## `{name}`", *paragraphs]
    return "\n\n".join(parts) + "\n"


def _command_page():
    def help_of(command, name, parent=None):
        context = command.context_class(
            command, parent, name, terminal_width=WIDTH, **command.context_settings
        )
        return context, f"```text\n{command.get_help(context)}\n```"

    top, overview = help_of(commands, "demoreel")
    return _page(
        "The command line",
        f"This page holds what `--help` prints for each command.\n\n{overview}",
        {
            f"demoreel {name}": [help_of(commands.get_command(top, name), name, top)[1]]
            for name in commands.list_commands(click.Context(commands))
        },
    )


def _function(name, function):
    return [_signature(name, function.parameters), *_docstring(function)]


def _class(name, cls, members):
    # griffe sees only the instance attributes that `__init__` itself sets.
    found = [cls.all_members.get(member, griffe.Attribute(member)) for member in members]
    methods = [member for member in found if member.is_function]
    attributes = [member for member in found if not member.is_function]
    paragraphs = list(_docstring(cls))
    if cls.name in CONSTRUCTED_BY_USERS:
        is_dataclass = "dataclass" in cls.labels
        taken = [p for p in cls.parameters if p.name in members or not is_dataclass]
        paragraphs.insert(0, _signature(name, taken))
    if attributes:
        paragraphs += ["**Members**", "\n".join(map(_attribute, attributes))]
    for method in methods:
        title = f"{cls.name}.{method.name}"
        paragraphs += [f"### `{title}`", *_function(title, method)]
    return paragraphs


def _attribute(attribute):
    annotation = f" (`{attribute.annotation}`)" if attribute.annotation else ""
    text = attribute.docstring.value.partition("\n\n")[0] if attribute.docstring else ""
    return _item(f"`{attribute.name}`{annotation}", text)


def _signature(name, parameters):
    kinds, words = griffe.ParameterKind, []
    for parameter in parameters:
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(parameter.kind, "")
        if parameter.kind is kinds.keyword_only and not any(w.startswith("*") for w in words):
            words.append("*")
        default = "" if parameter.default is None or stars else f"={parameter.default}"
        if parameter.name not in ("self", "cls"):
            words.append(f"{stars}{parameter.name}{default}")
    line = f"{name}({', '.join(words)})"
    lines = textwrap.wrap(line, WIDTH, subsequent_indent="    ", break_on_hyphens=False)
    return "\n".join(["```py", *lines, "```"])


def _docstring(item):
    for section in item.docstring.parsed if item.docstring else ():
        kind, value = section.kind.value, section.value
        if kind in _LIST_TITLES:
            yield f"**{_LIST_TITLES[kind]}**"
            yield "\n".join(
                _item(f"`{getattr(entry, 'name', entry.annotation)}`", entry.description)
                for entry in value
            )
        elif kind in ("returns", "yields"):
            yield f"**{kind.title()}**"
            yield from (entry.description for entry in value)
        elif kind == "admonition":
            yield from (f"**{section.title}**", value.description)
        elif kind == "examples":
            yield from ("**Examples**", *(text for _, text in value))
        else:
            yield value


def _item(title, text):
    return f"- {title}: {' '.join(text.split())}" if text else f"- {title}"


if __name__ == "__main__":
    for path, text in reference_pages().items():
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path} is out of date. Run `make reference`.")
