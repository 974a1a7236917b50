"""Reading the small files in which users describe edits."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from demoreel.model.errors import UsageError
from demoreel.model.wording import byte_size

UserPath = str | os.PathLike[str]

MOST_BYTES = 64_000_000


def read_text(path: UserPath) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise UsageError(
                f"{path} is over the limit of {byte_size(MOST_BYTES)}. Check the path."
            )
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def parse_json(text: str, path: UserPath) -> Any:
    """A key that is given twice is refused, since one of its values would be lost."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content: dict[str, Any] = {}
        for key, value in pairs:
            if content.setdefault(key, value) != value:
                raise UsageError(f"{path} gives {key!r} twice. Remove one.")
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
