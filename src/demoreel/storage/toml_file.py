"""Settings files that users write."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from demoreel.model.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_TOML_BYTES = 1 << 20


def read_toml(path: Path) -> dict[str, Any]:
    """UTF-8, with or without a byte order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
        if len(data) > MAX_TOML_BYTES:
            raise UsageError(
                f"{path} is past the limit of {MAX_TOML_BYTES >> 20} MiB. Check the path."
            )
        return dict(tomllib.loads(data.decode("utf-8-sig")))
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML ({error}). Correct that.") from error
