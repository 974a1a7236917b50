"""Import the libraries that only some users need, when they are used."""

from __future__ import annotations

import re
import shlex
from importlib import import_module
from typing import Any

from demoreel.model.errors import DemoreelError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a module of an extra. `purpose` starts the error's sentence: `Reading ROS logs`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(extra, purpose, error.name or module) from error


def missing_extra(extra: str, purpose: str, library: str = "another package") -> DemoreelError:
    return DemoreelError(
        f"{purpose} needs {library}, which cannot be imported. "
        f"Install the {extra} extra: {_install_command(extra)}"
    )


def _install_command(extra: str) -> str:
    """Name the extra's libraries: demoreel is in no package index, and its clone may be gone."""
    from importlib import metadata  # Slow to import, and needed only here.

    try:
        declared = metadata.requires("demoreel") or []
    except metadata.PackageNotFoundError:
        declared = []
    marker = re.compile(rf"extra == ['\"]{extra}['\"]")
    libraries = [line.partition(";")[0].strip() for line in declared if marker.search(line)]
    return shlex.join(["pip", "install", *(libraries or [f".[{extra}]"])])
