"""Define the errors of reading a log, and import the libraries that it needs."""

from __future__ import annotations

from typing import Any

from demoreel.model.errors import DemoreelError
from demoreel.model.extras import import_extra


class UnreadableError(Exception):
    """Part of a log cannot be read. The text is a clause about the file or the topic."""


class UnusableTopicsError(DemoreelError):
    """Without a topic map, nothing in the logs makes a field."""


def library(module: str) -> Any:
    return import_extra(module, "ros", "Reading ROS logs")
