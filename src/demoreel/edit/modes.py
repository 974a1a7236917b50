"""These names have moved to `demoreel.edit.describing`."""

from demoreel.edit.describing import with_modes

__all__ = ["with_modes"]
