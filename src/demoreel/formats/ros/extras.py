"""The libraries of the `ros` extra."""

from __future__ import annotations

from typing import Any

from demoreel.model.extras import import_extra


def library(module: str) -> Any:
    return import_extra(module, "ros", "Reading ROS logs")
