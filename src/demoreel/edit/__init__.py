"""Lazy functions from Dataset to Dataset. None changes its argument. See docs/editing.md."""

from demoreel.edit.computing import compute
from demoreel.edit.fields import drop, join, rename
from demoreel.edit.idle import trim_idle
from demoreel.edit.marks import apply_marks
from demoreel.edit.merging import merge
from demoreel.edit.mirroring import mirror
from demoreel.edit.pictures import flip_horizontal, flip_vertical, resize, rotate_180, swap_red_blue
from demoreel.edit.resampling import resample
from demoreel.edit.selection import delete, select
from demoreel.edit.splits import make_split, subsample
from demoreel.edit.tasks import set_task, set_tasks
from demoreel.edit.timing import shift_actions, trim
from demoreel.edit.values import affine, to_delta
from demoreel.edit.vectors import set_action, set_state

__all__ = [
    "affine",
    "apply_marks",
    "compute",
    "delete",
    "drop",
    "flip_horizontal",
    "flip_vertical",
    "join",
    "make_split",
    "merge",
    "mirror",
    "rename",
    "resample",
    "resize",
    "rotate_180",
    "select",
    "set_action",
    "set_state",
    "set_task",
    "set_tasks",
    "shift_actions",
    "subsample",
    "swap_red_blue",
    "to_delta",
    "trim",
    "trim_idle",
]
