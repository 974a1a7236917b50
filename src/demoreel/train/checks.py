"""Check the arguments that several classes here share."""

from __future__ import annotations

import numbers
from typing import Any

from demoreel.model.errors import UsageError


def whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise UsageError(f"{name} cannot be {value!r}. Give a whole number, {least} or more.")
    return int(value)
