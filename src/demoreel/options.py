"""List every option in one table.

The command line's flags and help, the choices that a value must be among, the order of edits, the
warnings about ignored options and the names that errors use all come from here. An option's name
is its Python argument, and with dashes its flag. This module imports nothing heavy, so that
`--help` stays quick.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any, Literal, NamedTuple


class Option(NamedTuple):
    """This describes one option. Without a `metavar` it is a switch."""

    help: str
    metavar: str | None = None
    type: type = str
    choices: tuple[str, ...] = ()
    many: Literal["commas", "repeated"] | None = None
    """This says how several values are given. Those with commas of their own repeat the flag."""
    bare: str | None = None
    """The flag has this value when it is given without one, if that is allowed."""
    needs: str | None = None
    """It does nothing without this option, or one of several with ` or ` between them."""
    python: str | None = None
    """Python spells it so, if not as the option's name. `{}` stands for the value."""


Options = Mapping[str, Option]


def _list(help: str, metavar: str, **settings: Any) -> Option:
    return Option(help, metavar, many="commas", **settings)


READING: Options = {
    "fps": Option(
        "The rate at which the steps were recorded. No step is added or dropped.", "HZ", float
    ),
    "robot": Option("The robot's name.", "NAME"),
    "bgr": _list("The cameras that are stored as BGR, or all, or none.", "CAMERAS"),
    "embodiment": Option(
        "What the numbers mean: a preset, such as so101, aloha or droid, or a TOML file.",
        "NAME|FILE",
    ),
    "map": Option(
        "For your own tables, videos and images: the map of the files, or a preset.", "FILE|PRESET"
    ),
    "topics": Option("For ROS logs: the map from topics to fields.", "FILE"),
    "follow_links": Option("Let HDF5 and Zarr links lead outside the dataset."),
    "keep_files": _list(
        "Also copy these files of the source's folder, as in 'calibration/*.yaml'.", "GLOBS"
    ),
}

# Edits apply in the order of this table.
EDITS_BY_HEADING: Mapping[str, Options] = {
    "Choosing episodes": {
        "split": Option("Keep only this split.", "NAME"),
        "episodes": _list(
            "Keep only these episodes, by their numbers in the source. Ranges include both ends.",
            "0-9,15",
        ),
        "delete": _list(
            "Leave out these episodes, by their numbers in the source.",
            "0-9,15",
            python="edit.delete",
        ),
        "task_matches": Option("Keep only episodes whose instruction matches.", "REGEX"),
        "min_length": Option("Keep only episodes at least this long.", "STEPS", int),
        "where": Option(
            "Keep only episodes where this holds, as in 'success and length > 100'.", "EXPR"
        ),
        "only": _list(
            "Apply the edits below to these episodes alone, and keep the rest unchanged.",
            "0-9,15",
            python="edit.only",
        ),
        "labels_from": Option(
            "Take episodes' labels from a CSV or Parquet table.", "FILE", python="edit.labels_from"
        ),
        "marks": Option(
            "Apply the marks that view or score saved.", "FILE", python="edit.apply_marks"
        ),
    },
    "Correcting": {
        "flip_vertical": _list(
            "Exchange top and bottom in these cameras, or in all.",
            "CAMERAS",
            python="edit.flip_vertical",
        ),
        "flip_horizontal": _list(
            "Exchange left and right in these cameras' images. No number changes.",
            "CAMERAS",
            python="edit.flip_horizontal",
        ),
        "rotate_180": _list(
            "Turn these cameras upside down, without mirroring.",
            "CAMERAS",
            python="edit.rotate_180",
        ),
        "swap_red_blue": _list(
            "Exchange red and blue in these cameras.", "CAMERAS", python="edit.swap_red_blue"
        ),
        "task": Option("Set the instruction of every episode.", "TEXT", python="edit.set_task"),
        "tasks_from": Option(
            "Take instructions from a CSV or JSON file.", "FILE", python="edit.set_tasks"
        ),
    },
    "Time": {
        "shift_cameras": _list(
            "Give each step the image from N steps later.", "CAMERA=N", python="edit.shift_cameras"
        ),
        "trim": Option(
            "Keep these steps, as in a slice: 10:200 or 10:-5.", "A:B", python="edit.trim"
        ),
        "trim_idle": Option("Cut the motionless start and end.", python="edit.trim_idle"),
        "idle_threshold": Option(
            "For --trim-idle and --remove-pauses: what counts as motion, in the field's unit.",
            "X",
            float,
            needs="trim_idle or remove_pauses",
            python="threshold={}",
        ),
        "idle_fields": _list(
            "The fields to watch for motion. By default the state and the action.",
            "FIELDS",
            needs="trim_idle or remove_pauses",
            python="fields={}",
        ),
        "shift_actions": Option(
            "Give each step the action from N steps later.", "N", int, python="edit.shift_actions"
        ),
        "remove_pauses": Option(
            "Remove the steps whose action does nothing.", python="edit.remove_pauses"
        ),
        "resample": Option(
            "Lower the rate, by dropping steps.", "HZ", float, python="edit.resample"
        ),
        "delta": _list(
            "The dimensions that --resample sums, as in action[0:6], or none.",
            "FIELDS",
            needs="resample",
        ),
    },
    "Fields": {
        "drop": _list("Leave these fields out.", "FIELDS", python="edit.drop"),
        "rename": _list("Rename a field.", "OLD=NEW", python="edit.rename"),
        "action": _list(
            "Join these fields into the action, in this order.", "A,B,C", python="edit.set_action"
        ),
        "state": _list(
            "Join these fields into the state, in this order.", "A,B,C", python="edit.set_state"
        ),
    },
    "Action space": {
        "calibration": Option(
            "lerobot's calibration file, which turns an SO-100/101's -100 to 100 into angles.",
            "FILE",
            many="repeated",
            python="edit.calibrate",
        ),
        "dims": Option(
            "Keep these dimensions, in this order, by name, group or index.",
            "FIELD[A,B,...]",
            many="repeated",
            python="edit.select_dimensions",
        ),
        "urdf": Option(
            "The robot's model, for kinematics or the viewer's 3D panel.",
            "FILE",
            needs="add_pose or action_space",
        ),
        "add_pose": Option(
            "Add the pose of this link of the URDF as a field. For two arms, give SIDE=LINK twice.",
            "LINK",
            many="repeated",
            python="edit.add_pose",
        ),
        "action_space": _list(
            "Convert the action. Give some of: ee or ee=LINK; next-state; absolute, offset or "
            "increment; base or tool.",
            "SPACE",
            python="edit.to_action_space",
        ),
        "affine": Option(
            "Turn x into A*x+B, as in action[6]=-1,1.",
            "FIELD=A,B",
            many="repeated",
            python="edit.affine",
        ),
        "to_delta": Option(
            "Subtract the state from the action, or from action[0:6].",
            "[FIELD[=STATE]]",
            many="repeated",
            bare="action",
            python="edit.to_delta",
        ),
        "rotation": Option(
            "The form of every rotation, such as quat_xyzw, rotvec, euler_xyz or 6d_rows.",
            "FORM",
            python="edit.to_rotation",
        ),
        "units": _list("Convert angles and lengths, as in rad,m.", "UNITS", python="edit.to_units"),
        "gripper": Option(
            "The values of an open and a closed gripper, such as 1,0 or -1,1.",
            "OPEN,CLOSED",
            python="edit.to_gripper",
        ),
        "float32": Option("Store float64 states and actions as float32.", python="edit.to_float32"),
    },
    "Sizes and splits": {
        "resize": Option(
            "Resize all cameras, or these, to this height and width.",
            "[CAMERAS=]HxW",
            many="repeated",
            python="edit.resize",
        ),
        "fit": Option(
            "How to resize: {choices}. By default stretch.",
            "HOW",
            choices=("stretch", "crop", "pad"),
            needs="resize",
        ),
        "make_split": _list(
            "Draw a split at random. The rest is train.", "val=0.1", python="edit.make_split"
        ),
        "split_seed": Option(
            "The seed of --make-split. By default 0.",
            "N",
            int,
            needs="make_split",
            python="seed={}",
        ),
        "fresh_split": Option(
            "For --make-split: forget the present splits, so held-out episodes may join train.",
            needs="make_split",
            python="fresh=True",
        ),
    },
}
EDITS: Options = {
    name: option for group in EDITS_BY_HEADING.values() for name, option in group.items()
}

DEFAULT_FORMAT = "lerobot"
OUTPUT: Options = {
    "to": Option(
        "The format to write: {choices}. Plain lerobot is v3.0.",
        "FORMAT",
        choices=("lerobot", "lerobot-v2.1", "rlds", "aloha", "robomimic", "zarr"),
        python="format={}",
    ),
    "codec": Option(
        "For LeRobot: {choices}. By default video is copied, or else h264. copy also puts JPEG "
        "frames into the video as they are.",
        "CODEC",
        choices=("h264", "av1", "hevc", "copy"),
    ),
    "quality": Option(
        "The quality of frames: {choices}. By default they are copied, or else normal.",
        "LEVEL",
        choices=("low", "normal", "high", "lossless"),
    ),
    "jpeg_quality": Option(
        "For RLDS and ALOHA: encode frames as JPEG at this quality.", "1-100", int
    ),
    "images": Option("For LeRobot: keep the source's image files, in place of video."),
    "names": Option(
        "How to name fields: {choices}. By default standard.",
        "STYLE",
        choices=("standard", "openx", "source"),
    ),
}
OVERRIDDEN_BY: Mapping[str, Mapping[str, str]] = {
    "codec": {"images": "which writes no video"},
    "quality": {"images": "which writes no video", "jpeg_quality": "which takes its place"},
}
"""These other options leave an output option without effect, for the reason given."""
FOR_CAMERAS = ("codec", "quality", "jpeg_quality", "images")

RUNNING: Options = {
    "workers": Option("The number of workers. By default one for each CPU.", "N", int),
    "overwrite": Option("Replace the dataset at DST once the new one is whole."),
    "skip_bad": Option("Leave out corrupt episodes and list them."),
    "verify": Option("Compare the output with the source before it appears."),
    "dry_run": Option("Show the plan and write nothing."),
    "quiet": Option("Print only notes and errors."),
}
IN_PLACE = ("quality", "jpeg_quality", "workers", "skip_bad", "verify", "dry_run", "quiet")
"""A change in place takes these output and running options."""
CLUSTER: Options = {
    "executor": Option(
        "Where to run: {choices}. By default local.", "NAME", choices=("local", "ray")
    ),
    "ray_address": Option("The Ray cluster. By default Ray finds or starts one.", "ADDRESS"),
    "part": Option(
        "Write shard I of N, as one job of an array. Then run the command without it.", "I/N"
    ),
}
MIRRORING: Options = {
    "spec": Option("How the robot mirrors. ALOHA is recognised by itself.", "aloha|FILE"),
    "keep_original": Option("Write the originals too."),
    "keep": _list("Leave these fields as they are.", "FIELDS"),
    "keep_instructions": Option('Do not exchange "left" and "right" in instructions.'),
}

_OF_ONE_COMMAND: Options = {
    "debug": Option("Show a traceback with an error."),
    # info
    "json": Option("Print the result as JSON."),
    "stats": Option("Add exact statistics of each numeric field."),
    "write_topics": Option(
        "For ROS logs: list the topics, and write a map to edit.",
        "FILE",
        python="demoreel.topics(write_map={})",
    ),
    "write_embodiment": Option("Write an embodiment file to complete, for --embodiment.", "FILE"),
    "write_map": Option(
        "For loose folders: write a map, drafted from the files.",
        "FILE",
        python="demoreel.draft_map",
    ),
    "episodes_table": Option(
        "Save a row for each episode, as .parquet or .csv.",
        "FILE",
        python="demoreel.table(save={})",
    ),
    "no_scores": Option(
        "Leave the scores out of that table, which is quicker.", python="scores=False"
    ),
    # edit
    "in_place": Option(
        "Change SRC itself, rewriting only the files that change.", python="demoreel.update"
    ),
    # convert
    "push_to_hub": Option(
        "Then upload the output to this repository. 1 means that of --repo-id.", "USER/NAME"
    ),
    "private": Option("Create the repository as private, and refuse a public one."),
    "raw_dir": Option("Read this RLDS dataset.", "DIR"),
    "repo_id": Option("Write to this folder under $HF_LEROBOT_HOME.", "USER/NAME"),
    # prepare
    "no_copy": Option("For lerobot: write no episodes, and train straight on SRC."),
    "weights": _list("With --no-copy: the share of the samples that each source gets.", "A,B"),
    # merge
    "output": Option("Where to write the merged dataset.", "DST"),
    "allow_missing": Option("Accept a camera or an action that only some sources have."),
    # mirror
    "dataset_dir": Option("Write mirror_episode_<i>.hdf5 beside each episode_<i>.hdf5.", "DIR"),
    "num_episodes": Option("Mirror episodes 0 to N-1. By default all.", "N", int),
    "full_size_preview": Option("Write the first episode's video at full size, not at half."),
    # diff
    "min_psnr": Option(
        "Count frames below this PSNR as different. inf allows no loss.", "DB", float
    ),
    # check
    "deep": Option("Also decode every frame, verify checksums and estimate lags."),
    "for": Option(
        "Say whether this trainer takes SRC: {choices}.",
        "TRAINER",
        choices=(
            *("lerobot", "openpi", "gr00t", "gr00t-n1.5", "gr00t-n1.6", "gr00t-n1.7"),
            *("openvla", "openvla-oft", "octo", "act", "act++", "diffusion-policy", "umi"),
            "robomimic",
        ),
        python="trainer={}",
    ),
    "strict": Option("Exit with 1 on warnings too."),
    # score
    "no_images": Option("Score the motion alone, and read no camera.", python="images=False"),
    "propose_subtasks": Option("Also propose subtask spans in the marks."),
    "save_tasks": Option("Write corrections of misspelt tasks, for --tasks-from.", "FILE"),
    "report": Option("Write an HTML page of distributions and the worst episodes.", "FILE"),
    # render and view
    "mirror": Option(
        "Show what demoreel mirror would write.", "[SPEC]", bare="", python="edit.mirror"
    ),
    "layout": Option(
        "How to arrange the cameras: {choices}. By default cameras.",
        "LAYOUT",
        choices=("cameras", "side-by-side", "dashboard"),
    ),
    "plots": Option("Also draw each joint's state against its command."),
    "limit": Option(
        "How many episodes to render. By default 50, unless --episodes names them.", "N|all"
    ),
    "port": Option("The port to serve on. By default the first free one from 8765.", "N", int),
    "save_marks": Option("Keep the marks here, rather than with your user data.", "FILE"),
    "no_browser": Option("Only print the address."),
    "check": Option("Run the quick check first, and show its findings."),
    # cache
    "store": Option(
        "How to store images: {choices}. By default lossless.",
        "FORM",
        choices=("lossless", "raw", "jpeg"),
    ),
}

OPTIONS: Options = {
    **READING,
    **EDITS,
    **OUTPUT,
    **RUNNING,
    **CLUSTER,
    **MIRRORING,
    **_OF_ONE_COMMAND,
}


def flag_name(name: str) -> str:
    """Return `--skip-bad` for `skip_bad`. The two flags of ACT++'s script keep its spelling."""
    return f"--{name if name in ('dataset_dir', 'num_episodes') else name.replace('_', '-')}"


def given_options(values: Mapping[str, Any], names: Container[str] | None = None) -> dict[str, Any]:
    """Return the options that were given, or only those among `names`.

    An option at None, False or the empty tuple was not given.
    """
    return {
        name: value
        for name, value in values.items()
        if (names is None or name in names)
        and not (value is None or value is False or (isinstance(value, tuple) and not value))
    }
