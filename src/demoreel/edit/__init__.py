"""Lazy functions from Dataset to Dataset. None changes its argument. See docs/editing.md."""

from demoreel.edit.action_space import to_action_space, to_delta
from demoreel.edit.computing import compute
from demoreel.edit.converting import calibrate, to_float32, to_gripper, to_rotation, to_units
from demoreel.edit.cutting import shift_actions, shift_cameras, trim
from demoreel.edit.describing import set_embodiment
from demoreel.edit.fields import drop, join, rename, select_dimensions, set_action, set_state
from demoreel.edit.idle import remove_pauses, trim_idle
from demoreel.edit.kinematics import add_pose
from demoreel.edit.label_table import labels_from
from demoreel.edit.labels import set_labels
from demoreel.edit.marks import apply_marks
from demoreel.edit.merging import merge
from demoreel.edit.mirroring import mirror
from demoreel.edit.options import apply
from demoreel.edit.pictures import flip_horizontal, flip_vertical, resize, rotate_180, swap_red_blue
from demoreel.edit.resampling import resample
from demoreel.edit.selection import delete, only, select
from demoreel.edit.splits import make_split, subsample
from demoreel.edit.tasks import set_task, set_tasks
from demoreel.edit.values import affine

__all__ = [
    "add_pose",
    "affine",
    "apply",
    "apply_marks",
    "calibrate",
    "compute",
    "delete",
    "drop",
    "flip_horizontal",
    "flip_vertical",
    "join",
    "labels_from",
    "make_split",
    "merge",
    "mirror",
    "only",
    "remove_pauses",
    "rename",
    "resample",
    "resize",
    "rotate_180",
    "select",
    "select_dimensions",
    "set_action",
    "set_embodiment",
    "set_labels",
    "set_state",
    "set_task",
    "set_tasks",
    "shift_actions",
    "shift_cameras",
    "subsample",
    "swap_red_blue",
    "to_action_space",
    "to_delta",
    "to_float32",
    "to_gripper",
    "to_rotation",
    "to_units",
    "trim",
    "trim_idle",
]
