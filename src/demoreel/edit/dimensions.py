"""These names have moved to `demoreel.edit.fields`."""

from demoreel.edit.fields import select_dimensions

__all__ = ["select_dimensions"]
