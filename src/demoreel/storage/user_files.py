"""The small files that users write: specs, topic maps, marks and instructions."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

from demoreel.model.errors import UsageError
from demoreel.model.wording import byte_size

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

UserPath = str | os.PathLike[str]

MOST_BYTES = 64_000_000
MOST_TOML_BYTES = 1_000_000


def read_text(path: UserPath, most_bytes: int = MOST_BYTES) -> str:
    """UTF-8 or UTF-16, with or without a byte order mark."""
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(most_bytes + 1)
        if len(data) > most_bytes:
            raise UsageError(
                f"{path} is over the limit of {byte_size(most_bytes)}. Check the path."
            )
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_toml(path: UserPath) -> dict[str, Any]:
    text = read_text(path, MOST_TOML_BYTES)
    try:
        return dict(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML ({error}). Correct it.") from error


def parse_json(text: str, path: UserPath) -> Any:
    """A key that is given twice is refused, since one of its values would be lost."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content: dict[str, Any] = {}
        for key, value in pairs:
            if key in content and content[key] != value:
                raise UsageError(f"{path} gives {key!r} twice. Remove one.")
            content[key] = value
        return content

    try:
        return json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON ({error}). Correct it.") from error


def check_version(content: dict[str, Any], known: int, path: UserPath) -> None:
    if content.get("version", known) not in (known, str(known)):
        raise UsageError(
            f"{path} has version {content['version']!r}, and this demoreel reads version {known}. "
            "Upgrade demoreel."
        )
