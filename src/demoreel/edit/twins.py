"""The former names of `edit.copies`, until their users have moved."""

from demoreel.edit.copies import full_precision_copies as exact_twins
from demoreel.edit.copies import stale_copy_notes
from demoreel.edit.copies import with_copies as with_twins

__all__ = ["exact_twins", "stale_copy_notes", "with_twins"]
