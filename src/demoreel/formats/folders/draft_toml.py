"""Write a drafted map as TOML. The key `#name` has the comment on `name`, and `#` on its table."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from typing import Any

from demoreel.storage.user_files import toml_value

KINDS = ("metadata", "tables", "cameras")


def without_comments(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(without_comments, value))
    if isinstance(value, dict):
        return {k: without_comments(v) for k, v in value.items() if not k.startswith("#")}
    return value


def as_comment(text: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in text)
    lines = textwrap.wrap(printable, 98, break_on_hyphens=False, break_long_words=False)
    return "".join(f"# {line}\n" for line in lines)


def as_toml(top: dict[str, Any]) -> str:
    def lines(table: dict[str, Any]) -> Iterator[str]:
        for key, value in table.items():
            if key.startswith("#"):
                yield as_comment(value) if key != "#" else ""
            elif key not in (*KINDS, "fields"):
                yield f"{key} = {toml_value(value)}\n"

    tables = [(f"[[{kind}]]", entry) for kind in KINDS for entry in top.get(kind, ())]
    tables += [(f"[fields.{_key(name)}]", entry) for name, entry in top.get("fields", {}).items()]
    parts = [f"{as_comment(own['#'])}{header}\n{''.join(lines(own))}" for header, own in tables]
    return "\n".join(["".join(lines(top)), *parts])


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else toml_value(name)
