"""Moved to `cutting`."""

from demoreel.edit.cutting import shift_actions, trim

__all__ = ["shift_actions", "trim"]
