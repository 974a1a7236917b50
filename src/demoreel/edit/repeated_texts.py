"""Moved to `tasks`."""

from demoreel.edit.selection import texts_of
from demoreel.edit.tasks import change_texts, restated

__all__ = ["change_texts", "restated", "texts_of"]
