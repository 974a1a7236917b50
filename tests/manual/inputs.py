"""Small datasets that stand for those that the manual's commands name."""

import json

import numpy as np

import demoreel
from conformance.sources import torchrl
from manual.pages import ROOT, blocks
from support import (
    folders,
    hdf5_files,
    lerobot_files,
    ros_logs,
    sources,
    trainer_sources,
    zarr_buffers,
)
from support.painted import paint

LENGTHS = (6, 4, 8, 6, 5, 7, 6, 4, 5, 6)


def aloha(path, lengths=LENGTHS):
    hdf5_files.write_aloha(path, lengths, size=(48, 48))


def lerobot(path):
    lerobot_files.write_lerobot(path, "v3.0", LENGTHS)


def sound_for_openpi(path):
    demoreel.prepare(trainer_sources.two_arms(LENGTHS, {}), path, "openpi", workers=1)


def bridge(path):
    sources.toy(path.parents[1], {"train": [LENGTHS]}, name=path.parent.name)


def one_arm(path):
    arrays = {
        "actions": hdf5_files.numbers(0, 4, 7),
        "obs/agentview_image": hdf5_files.frames(0, 4),
        "obs/robot0_eef_pos": hdf5_files.numbers(0, 4, 3),
        "obs/robot0_eef_quat": hdf5_files.numbers(0, 4, 4),
        "obs/robot0_gripper_qpos": hdf5_files.numbers(0, 4, 2),
    }
    hdf5_files.write_file(path / "demo.hdf5", {f"data/demo_0/{k}": v for k, v in arrays.items()})


def logs(path):
    messages = []
    for step in range(6):
        ms, pose = 100 * step, {"shoulder": step, "elbow": step + 0.25, "wrist": step + 0.5}
        target = {"joint_names": list(pose), "points": [{"positions": np.full(3, step + 1.0)}]}
        messages += [
            ros_logs.jpeg("/top/image_raw/compressed", ms, paint(0, step)),
            ros_logs.joints("/joint_states", ms, pose),
            ros_logs.joints("/leader/joint_states", ms, pose),
            ros_logs.number("/gripper/command", ms, step / 8),
            ros_logs.Message("/wrench", "geometry_msgs/msg/WrenchStamped", ms, {}),
            ros_logs.Message(
                "/arm_controller/joint_trajectory",
                "trajectory_msgs/msg/JointTrajectory",
                ms,
                target,
            ),
        ]
    ros_logs.write_log(path / "run0", messages)


def push_t(path, lengths=(5, 3)):
    shapes = {"state": (5,), "action": (2,), "keypoint": (9, 2)}
    arrays = {name: np.ones((sum(lengths), *shape), np.float32) for name, shape in shapes.items()}
    frames = zarr_buffers.frames(lengths, size=(96, 96)).astype(np.float32)
    zarr_buffers.write_buffer(path, lengths, arrays | {"img": frames})


def replay_buffer(path):
    path.mkdir()
    torchrl(path)


def loose_files(path):
    folders.put(path / "episode_0.csv", folders.columns(0, 6))
    folders.video(path / "episode_0.mp4", 0, 6)


INPUTS = {
    "aloha_episodes": aloha,
    "aloha_mobile_wash_pan": aloha,
    "bridge_dataset/1.0.0": bridge,
    "data/sim_transfer_cube": lambda path: aloha(path, [2] * 50),
    "libero": lambda path: hdf5_files.write_libero(path / "bowl_demo.hdf5"),
    "libero_spatial": lambda path: hdf5_files.write_libero(path / "bowl_demo.hdf5"),
    "logs": logs,
    "marks.json": lambda path: path.write_text(json.dumps({"version": 1, "drop": [3]})),
    "monday": aloha,
    "my_dataset": sound_for_openpi,
    "my_files": loose_files,
    "panda.toml": lambda path: path.write_text(blocks(ROOT / "docs/mirroring.md", "toml")[0]),
    "picks": one_arm,
    "pusht_cchi_v7_replay.zarr": push_t,
    "replay_buffer": replay_buffer,
    "towels": aloha,
    "tuesday.hdf5": lambda path: hdf5_files.write_aloha_episode(path, 0, 5, size=(48, 48)),
}


def provide(folder, name):
    """Any other name gets a LeRobot dataset. What an earlier command wrote stays."""
    path = folder / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        INPUTS.get(name.rstrip("/"), lerobot)(path)
