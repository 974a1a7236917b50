"""These names have moved to `demoreel.edit.fields`."""

from demoreel.edit.fields import set_action, set_state

__all__ = ["set_action", "set_state"]
