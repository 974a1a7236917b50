"""Moved to `tables`."""

from demoreel.formats.lerobot.checking.tables import close_table

__all__ = ["close_table"]
