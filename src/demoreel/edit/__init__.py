"""Lazy functions from Dataset to Dataset. None reads an episode or changes its argument."""

from demoreel.edit.selection import select
from demoreel.edit.vectors import set_action, set_state

__all__ = ["select", "set_action", "set_state"]
