"""Libraries that only some users need, imported on use."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from demoreel.model.errors import DemoreelError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """`purpose` starts the error's sentence: `Reading ROS logs`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise DemoreelError(
            f"{purpose} needs {error.name or module}, which cannot be imported. "
            f'Install it with: pip install "demoreel[{extra}]"'
        ) from error
