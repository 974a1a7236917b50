"""Identify the recorder of a file, and supply the conventions that its files leave unsaid."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from demoreel.formats.hdf5.contents import FileContents
from demoreel.formats.hdf5.tree import Tree
from demoreel.model.notes import REPEATED_STATE, Note

ALOHA_IMAGES, ALOHA_DEPTH = "observations/images", "observations/images_depth"
ALOHA_STATE = "observations/qpos"
RDT_INSTRUCTIONS = "expanded_instruction_gpt-4-turbo.json"
IMAGE_CONVENTION, BOTTOM_ROW_FIRST, TOP_ROW_FIRST = "macros_image_convention", "opengl", "opencv"
FPS_NAMES = ("fps", "frame_rate", "control_freq", "control_frequency", "frequency", "hz")

Parts = tuple[str, ...]


@dataclass(frozen=True)
class Variant:
    format: str
    title: str
    usual_fps: float | None = None
    swapped: bool = False
    """If this is set, the recorder hands RGB to OpenCV's encoder, so its JPEG files are BGR."""
    actions: tuple[Parts, ...] = (("action",), ("actions",))
    states: tuple[Parts, ...] = ()
    """These are the usual choices of fields for each vector, the likeliest first."""
    notes: tuple[Note, ...] = ()
    needs_simulator: bool = False
    """If this is set, files may hold only simulator states, to render observations from."""


def _arm(robot: str) -> Parts:
    return tuple(f"obs/{robot}_{part}" for part in ("eef_pos", "eef_quat", "gripper_qpos"))


def _aloha(format: str, title: str, fps: float, *notes: Note) -> Variant:
    return Variant(format, title, fps, swapped=True, states=((ALOHA_STATE,),), notes=notes)


def _robomimic(format: str, title: str) -> Variant:
    states = (("obs/state",), _arm("robot0") + _arm("robot1"), _arm("robot0"))
    return Variant(format, title, states=states, needs_simulator=True)


_LIMBS = ("left_arm", "left_gripper", "right_arm", "right_gripper")

ALOHA = _aloha("aloha", "ALOHA", 50)
AGILEX = _aloha("agilex", "AgileX", 30)
RDT = _aloha("rdt", "RDT", 25, Note("note", "RDT's gripper values are not scaled to 0-1"))
ROBOTWIN = Variant(
    "robotwin",
    "RoboTwin",
    usual_fps=250 / 15,
    swapped=True,
    actions=(tuple(f"joint_action/{limb}" for limb in _LIMBS),),
    states=(("joint_action/vector",),),
    notes=(
        Note(
            "warning",
            "RoboTwin's joint_action is where the joints are, so a step's action is the next "
            "row. Pair them with --shift-actions 1",
            REPEATED_STATE,
        ),
    ),
)
LATER_ROBOTWIN = Variant("robotwin", "RoboTwin", swapped=True)
ROBOMIMIC = _robomimic("robomimic", "robomimic")
MIMICGEN = _robomimic("mimicgen", "MimicGen")
ROBOSUITE = _robomimic("robosuite", "robosuite")
LIBERO = Variant(
    "libero",
    "LIBERO",
    usual_fps=20,
    states=(("obs/state",), ("obs/ee_states", "obs/gripper_states")),
)
ISAAC_LAB = Variant(
    "isaac-lab",
    "Isaac Lab",
    states=(("obs",), ("obs/state",), ("obs/joint_pos",)),
    notes=(Note("note", "Isaac Lab's states were taken after each step's action", "alignment"),),
)
MANISKILL = Variant(
    "maniskill",
    "ManiSkill",
    states=(("obs",), ("obs/state",), ("obs/agent/qpos",)),
    needs_simulator=True,
)
OWN_LAYOUT = Variant(
    "hdf5",
    "HDF5",
    states=tuple(
        (f"{group}{name}",)
        for name in ("state", "states", "qpos", "proprio")
        for group in ("", "obs/", "observation/", "observations/")
    ),
)


def identify(contents: FileContents, tree: Tree) -> Variant:
    """Tell the recorder from a file's contents and one of its episodes."""
    names = set(tree.arrays) | {name.partition("/")[0] for name in tree.arrays}
    if contents.container is None:
        return _of_episode_file(tree, names)
    if tree.group.startswith("/data/demo_"):
        return _of_demos(contents.values, names)
    of_maniskill = "env_info" in contents.values or {"terminated", "truncated"} <= names
    return MANISKILL if tree.group.startswith("/traj_") and of_maniskill else OWN_LAYOUT


def _of_episode_file(tree: Tree, names: Collection[str]) -> Variant:
    if "joint_action" in names and "observation" in names:
        return ROBOTWIN
    if "vision" in names and "state" in names:
        return LATER_ROBOTWIN
    has_images = any(name.startswith(f"{ALOHA_IMAGES}/") for name in names)
    signs = ("action" in tree.arrays, ALOHA_STATE in names, "sim" in tree.attributes)
    if sum(signs) < 2 and not (ALOHA_STATE in names and has_images):
        return OWN_LAYOUT
    wanted = ("compress", "sim", *FPS_NAMES)
    attributes = {name: tree.attribute(name) for name in wanted if name in tree.attributes}
    is_rdt = tree.file.path.with_name(RDT_INSTRUCTIONS).is_file()
    return RDT if is_rdt else aloha_kind(attributes, names)


def aloha_kind(attributes: Mapping[str, Any], names: Collection[str]) -> Variant:
    """Tell AgileX from ALOHA: it declares that frames are raw, and stores a base's motion."""
    if any(name in attributes for name in FPS_NAMES) or attributes.get("sim") is True:
        return ALOHA
    has_depth = any(name.startswith(f"{ALOHA_DEPTH}/") for name in names)
    declares_raw = attributes.get("compress") is False
    return AGILEX if declares_raw and ("base_action" in names or has_depth) else ALOHA


def _of_demos(values: Mapping[str, Any], names: Collection[str]) -> Variant:
    # OpenVLA's regenerated LIBERO files have no attributes at all.
    bare_libero = "obs/agentview_rgb" in names and "env_args" not in values
    if "problem_info" in values or IMAGE_CONVENTION in values or bare_libero:
        return LIBERO
    if "initial_state" in names or "processed_actions" in names:
        return ISAAC_LAB
    if "datagen_info" in names:
        return MIMICGEN
    return ROBOSUITE if "env_info" in values and "obs" not in names else ROBOMIMIC
