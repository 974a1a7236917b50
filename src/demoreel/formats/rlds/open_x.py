"""List what is known of Open X-Embodiment's sets and is not in their files.

Rates, robots and state fields follow any4lerobot's Open X configs, action fields OpenVLA's
transforms, and BGR cameras rlds_dataset_mod and any4lerobot. The sets that any4lerobot lacks
have only what TFDS's catalog or their authors' code states, which is seldom a rate. Values are
joined as stored: the table never rescales an action or inverts a gripper.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

_SUFFIX = "_converted_externally_to_rlds"


@dataclass(frozen=True)
class KnownSet:
    fps: float | None
    robot: str | None
    action: tuple[str, ...] = ()
    """These lie below `action/`. There are none if that is one vector, or its parts are ambiguous.
    """
    state: tuple[str, ...] = ()
    """These lie below `observation/`. There are none if it has a `state`, or they are ambiguous."""
    bgr: tuple[str, ...] = ()
    corrected_in_copies: bool = True
    """This is true if the 256x256 JPEG copies made for Octo and OpenVLA are already RGB."""
    rate_caveat: str = ""


_MOTION = ("world_vector", "rotation_delta")
_CLOSING = (*_MOTION, "gripper_closedness_action")
_OPENING = (*_MOTION, "open_gripper")
_TWO_CAMERAS = ("image", "wrist_image")

_KNOWN = {
    "aloha_mobile": KnownSet(50, None),
    "asu_table_top": KnownSet(12.5, "UR5"),
    "austin_buds_dataset": KnownSet(20, "Franka"),
    "austin_sailor_dataset": KnownSet(20, "Franka"),
    "austin_sirius_dataset": KnownSet(20, "Franka"),
    "bc_z": KnownSet(
        10, "Google Robot", state=("present/xyz", "present/axis_angle", "present/sensed_close")
    ),
    "berkeley_autolab_ur5": KnownSet(5, "UR5", _CLOSING, ("robot_state",), ("hand_image",)),
    "berkeley_cable_routing": KnownSet(10, "Franka", _MOTION, ("robot_state",)),
    "berkeley_fanuc_manipulation": KnownSet(10, "Fanuc Mate", bgr=_TWO_CAMERAS),
    "berkeley_gnm_cory_hall": KnownSet(5, "RC car"),
    "berkeley_gnm_recon": KnownSet(3, "Jackal"),
    "berkeley_gnm_sac_son": KnownSet(10, "TurtleBot 2"),
    "berkeley_mvp": KnownSet(5, "xArm", state=("pose", "gripper")),
    "berkeley_rpt": KnownSet(30, "Franka", state=("joint_pos", "gripper")),
    "bridge": KnownSet(5, "WidowX", _OPENING),
    "bridge_data_msr": KnownSet(None, "WidowX"),
    "bridge_data_v2": KnownSet(5, "WidowX", _OPENING),
    "bridge_dataset": KnownSet(5, "WidowX"),
    "bridge_orig": KnownSet(5, "WidowX"),
    "bridge_oxe": KnownSet(5, "WidowX", _OPENING),
    "cmu_franka_exploration_dataset": KnownSet(10, "Franka"),
    "cmu_play_fusion": KnownSet(5, "Franka"),
    "cmu_playing_with_food": KnownSet(10, "Franka"),
    "cmu_stretch": KnownSet(10, "Hello Stretch"),
    "columbia_cairlab_pusht_real": KnownSet(10, "UR5", _CLOSING, ("robot_state",)),
    "conq_hose_manipulation": KnownSet(None, "Spot"),
    "dlr_edan_shared_control": KnownSet(5, "DLR EDAN"),
    "dlr_sara_grid_clamp": KnownSet(10, "DLR SARA"),
    "dlr_sara_pour": KnownSet(10, "DLR SARA"),
    "dobbe": KnownSet(3.75, "Hello Stretch", rate_caveat=", though RDT lists it at 30"),
    "droid": KnownSet(15, "Franka", state=("cartesian_position", "gripper_position")),
    "eth_agent_affordances": KnownSet(66.6, None),
    "fmb": KnownSet(
        10,
        "Franka",
        state=("eef_pose", "state_gripper_pose"),
        bgr=("image_side_1", "image_side_2", "image_wrist_1", "image_wrist_2"),
        corrected_in_copies=False,
    ),
    "fractal20220817_data": KnownSet(
        3, "Google Robot", _CLOSING, ("base_pose_tool_reached", "gripper_closed")
    ),
    "furniture_bench_dataset": KnownSet(10, "Franka"),
    "iamlab_cmu_pickup_insert": KnownSet(20, "Franka"),
    "imperialcollege_sawyer_wrist_cam": KnownSet(10, "Sawyer"),
    "jaco_play": KnownSet(
        10, "Jaco 2", ("world_vector", "gripper_closedness_action"), ("end_effector_cartesian_pos",)
    ),
    "kaist_nonprehensile": KnownSet(10, "Franka"),
    "kuka": KnownSet(
        10, "Kuka iiwa", _CLOSING, ("clip_function_input/base_pose_tool_reached", "gripper_closed")
    ),
    "language_table": KnownSet(10, "xArm", state=("effector_translation",)),
    "libero_10_no_noops": KnownSet(20, "Franka"),
    "libero_goal_no_noops": KnownSet(20, "Franka"),
    "libero_object_no_noops": KnownSet(20, "Franka"),
    "libero_spatial_no_noops": KnownSet(20, "Franka"),
    "maniskill_dataset": KnownSet(20, "Franka"),
    "mimic_play": KnownSet(None, None, state=("state/ee_pose", "state/gripper_position")),
    "nyu_door_opening_surprising_effectiveness": KnownSet(3, "Hello Stretch", _CLOSING),
    "nyu_franka_play_dataset": KnownSet(3, "Franka"),
    "nyu_rot_dataset": KnownSet(3, "xArm"),
    "plex_robosuite": KnownSet(None, "Franka"),
    "qut_dexterous_manpulation": KnownSet(30, None),
    "rh20t": KnownSet(10, "Flexiv", ("tcp_base", "gripper"), ("tcp_base", "gripper_width")),
    "robo_net": KnownSet(1, None),
    "roboset": KnownSet(5, "Franka"),
    "roboturk": KnownSet(10, "Sawyer", _CLOSING),
    "spoc": KnownSet(None, "Hello Stretch"),
    "stanford_hydra_dataset": KnownSet(10, "Franka", bgr=_TWO_CAMERAS),
    "stanford_kuka_multimodal_dataset": KnownSet(
        20, "Kuka iiwa", state=("ee_position", "ee_orientation")
    ),
    "stanford_mask_vit": KnownSet(None, "Sawyer"),
    "stanford_robocook": KnownSet(5, "Franka"),
    "taco_play": KnownSet(15, "Franka", ("rel_actions_world",), ("robot_obs",)),
    "tidybot": KnownSet(None, "TidyBot"),
    "tokyo_u_lsmo": KnownSet(10, "Cobotta"),
    "toto": KnownSet(30, "Franka", _OPENING),
    "ucsd_kitchen_dataset": KnownSet(2, "xArm"),
    "ucsd_pick_and_place_dataset": KnownSet(3, "xArm"),
    "uiuc_d3field": KnownSet(1, "Kinova Gen3"),
    "usc_cloth_sim": KnownSet(None, "Franka"),
    "utaustin_mutex": KnownSet(20, "Franka", bgr=_TWO_CAMERAS),
    "utokyo_pr2_opening_fridge": KnownSet(10, "PR2"),
    "utokyo_pr2_tabletop_manipulation": KnownSet(10, "PR2"),
    "utokyo_saytap": KnownSet(50, "Unitree A1"),
    "utokyo_xarm_bimanual": KnownSet(10, "xArm bimanual"),
    "utokyo_xarm_pick_and_place": KnownSet(10, "xArm", state=("end_effector_pose",)),
    "vima": KnownSet(None, "UR5"),
    "viola": KnownSet(20, "Franka", _CLOSING, ("joint_states", "gripper_states")),
}


# Some published sets name themselves, and their shards, otherwise than they are known.
_ALIASES = {
    "droid_100": "droid",
    "droid_101": "droid",
    "r2d2_faceblur": "droid",
    "liber_o10": "libero_10_no_noops",
    "libero_goal": "libero_goal_no_noops",
    "libero_object": "libero_object_no_noops",
    "libero_spatial": "libero_spatial_no_noops",
    "fmb_dataset": "fmb",
    "robo_set": "roboset",
    "spoc_robot": "spoc",
}


def look_up(names: Sequence[str]) -> tuple[str, KnownSet]:
    """Return the name and entry of the first that is known, or an entry that knows nothing."""
    for name in names:
        key = _ALIASES.get(name, name.removesuffix(_SUFFIX))
        if key in _KNOWN:
            return key, _KNOWN[key]
    return names[0], KnownSet(None, None)
