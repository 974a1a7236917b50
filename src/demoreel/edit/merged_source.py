"""Moved to `merging`."""

from demoreel.edit.merging import Member, MergedSource

__all__ = ["Member", "MergedSource"]
