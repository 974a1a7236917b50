"""Generate the tutorial's recordings, in which a drawn five-joint arm puts a cube in a bowl.

The files are written as a lab's own recorder might write them, with none of demoreel's writers.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from demoreel.model.errors import UsageError

Floats = NDArray[np.float64]

EPISODES, FPS, WIDTH, HEIGHT = 20, 30, 192, 144
SHAKY, FROZEN_CAMERA, OPEN_GRIPPER, COPIED, ORIGINAL = 4, 9, 13, 17, 2
"""These episodes have the faults that the tutorial finds. `COPIED` repeats `ORIGINAL`."""

_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
_SHOULDER_HEIGHT, _UPPER_ARM, _FOREARM, _HAND = 0.1, 0.16, 0.16, 0.08  # Metres.
_BOWL = np.array([0.2, -0.11, 0.0])
_GRASP, _RELEASE = 0.39, 0.77  # Fractions of an episode.
_FOLLOWER_DELAY_STEPS = 2
# Each matrix takes a point in metres, and a one, to a pixel.
_CAMERAS = {
    "front": np.array([[400, -170, 0, 36], [-60, -130, -370, 126]]),
    "top": np.array([[420, 0, 0, 36], [0, -380, 0, 72]]),
}


@dataclass(frozen=True)
class _Demonstration:
    action: Floats
    state: Floats
    cube: Floats


def write_recordings(folder: Path) -> None:
    """Write the episodes and the arm's URDF into a folder that is new or empty."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists, and is not an empty folder. Name a new one.")
    for number in range(EPISODES):
        episode = folder / f"episode_{number:02}"
        if number == COPIED:
            shutil.copytree(folder / f"episode_{ORIGINAL:02}", episode)
        else:
            _write_episode(episode, number)
    (folder / "arm.urdf").write_text(_urdf())


def _write_episode(folder: Path, number: int) -> None:
    folder.mkdir(parents=True)
    demonstration = _demonstrate(number)
    steps = np.arange(len(demonstration.state))
    np.savetxt(
        folder / "robot.csv",
        np.column_stack([steps / FPS, demonstration.state, demonstration.action]),
        fmt="%.3f",
        delimiter=",",
        header=",".join(["time", *(f"{v}.{j}" for v in ("state", "action") for j in _JOINTS)]),
        comments="",
    )
    about = {"task": "put the cube in the bowl", "fps": FPS}
    (folder / "meta.json").write_text(json.dumps(about) + "\n")
    for name, camera in _CAMERAS.items():
        is_frozen = (number, name) == (FROZEN_CAMERA, "top")
        shown = steps.clip(max=len(steps) // 3) if is_frozen else steps
        scene = _draw_scene(camera)
        frames = (
            _draw_step(scene, camera, demonstration.state[step], demonstration.cube[step])
            for step in shown
        )
        _write_video(folder / f"{name}.mp4", frames)


def _demonstrate(number: int) -> _Demonstration:
    random = np.random.default_rng(number)
    progress = np.linspace(0, 1, random.integers(105, 125))
    cube = random.uniform((0.17, 0.05, 0.012), (0.24, 0.12, 0.012))
    home, up = np.array([0.12, 0, 0.12]), np.array([0, 0, 0.08])
    waypoints = np.array([home, home, cube + up, cube, cube, cube + up, _BOWL + up, _BOWL + up])
    waypoints[[2, 5]] += random.normal(0, 0.012, (2, 3))
    waypoints = np.vstack([waypoints, home, home])
    times = [0, 0.03, 0.2, 0.33, 0.42, 0.53, 0.71, 0.8, 0.96, 1]
    leg = np.interp(progress, times, np.arange(len(times))).clip(max=len(times) - 1.0001)
    first, eased = leg.astype(int), (1 - np.cos(np.pi * (leg % 1)))[:, np.newaxis] / 2
    tool = waypoints[first] * (1 - eased) + waypoints[first + 1] * eased

    grip_times = [_GRASP - 0.06, _GRASP, _RELEASE - 0.04, _RELEASE + 0.02]
    closed = 60 if number == OPEN_GRIPPER else 10
    gripper = np.interp(progress, grip_times, [60, closed, closed, 60])
    action = np.column_stack([_joints_for(tool), gripper])
    if number == SHAKY:
        action[:, :5] += random.normal(0, 2, (len(action), 5))
    state = action[(np.arange(len(action)) - _FOLLOWER_DELAY_STEPS).clip(0)]

    cubes = np.tile(cube, (len(state), 1))
    if number != OPEN_GRIPPER:
        for step in np.flatnonzero(progress > _GRASP):
            cubes[step] = _arm_points(state[step])[-1] if progress[step] < _RELEASE else _BOWL
    return _Demonstration(action, state, cubes)


def _joints_for(tool: Floats) -> Floats:
    """Return the angles in degrees that put the tool at these points, facing down."""
    pan = np.arctan2(tool[:, 1], tool[:, 0])
    reach, rise = np.hypot(tool[:, 0], tool[:, 1]), tool[:, 2] + _HAND - _SHOULDER_HEIGHT
    elbow = -2 * np.arccos(np.hypot(reach, rise) / (_UPPER_ARM + _FOREARM))
    lift = np.arctan2(rise, reach) - elbow / 2
    radians = np.column_stack([pan, lift, elbow, -np.pi / 2 - lift - elbow, pan])
    return np.asarray(np.degrees(radians))


def _arm_points(joints: Floats) -> Floats:
    """Return where the base, the shoulder, the elbow, the wrist and the tool are."""
    pan, pitches = np.radians(joints[0]), np.cumsum(np.radians(joints[1:4]))
    directions = np.column_stack(
        [np.cos(pitches) * np.cos(pan), np.cos(pitches) * np.sin(pan), np.sin(pitches)]
    )
    links = directions * [[_UPPER_ARM], [_FOREARM], [_HAND]]
    return np.cumsum([[0, 0, 0], [0, 0, _SHOULDER_HEIGHT], *links], axis=0)


def _pixels(camera: Floats, points: Floats) -> list[tuple[float, float]]:
    return [(x, y) for x, y in (points @ camera[:, :3].T + camera[:, 3]).tolist()]


def _draw_scene(camera: Floats) -> Image.Image:
    scene = Image.new("RGB", (WIDTH, HEIGHT), "#dfe5ea")
    pen = ImageDraw.Draw(scene)
    square = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    for row, column in np.ndindex(10, 8):
        corners = (square + np.array([row - 1.5, column - 4, 0])) * 0.05
        pen.polygon(_pixels(camera, corners), fill=("#d9b98c", "#cfac7b")[(row + column) % 2])
    around = np.linspace(0, 2 * np.pi, 32)
    circle = np.column_stack([np.cos(around), np.sin(around), np.zeros_like(around)])
    for radius, colour in ((0.045, "#2f6db5"), (0.035, "#7fb0e8")):
        pen.polygon(_pixels(camera, _BOWL + radius * circle), fill=colour)
    return scene


def _draw_step(scene: Image.Image, camera: Floats, joints: Floats, cube: Floats) -> Image.Image:
    frame = scene.copy()
    pen = ImageDraw.Draw(frame)
    (x, y), *arm, (tool_x, tool_y) = _pixels(camera, np.vstack([cube, _arm_points(joints)]))
    pen.rectangle((x - 5, y - 5, x + 5, y + 5), fill="#d33a2c")
    pen.line(arm, fill="#3d434b", width=8)
    opening = 4 + joints[5] / 10
    for finger_x in (tool_x - opening, tool_x + opening):
        pen.line([arm[-1], (finger_x, tool_y - 9), (finger_x, tool_y + 3)], "#3d434b", width=3)
    for x, y in arm[1:]:
        pen.ellipse((x - 5, y - 5, x + 5, y + 5), fill="#f2a93b")
    return frame


def _write_video(path: Path, frames: Iterable[Image.Image]) -> None:
    with av.open(str(path), "w") as file:
        options = {"preset": "ultrafast", "crf": "20", "g": "10", "threads": "1"}
        stream = file.add_stream("libx264", FPS, options=options)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(frame), "rgb24")))
        file.mux(stream.encode())


def _urdf() -> str:
    chain = [
        ("shoulder_pan", "shoulder", f"0 0 {_SHOULDER_HEIGHT}", "0 0 1"),
        ("shoulder_lift", "upper_arm", "0 0 0", "0 -1 0"),
        ("elbow_flex", "forearm", f"{_UPPER_ARM} 0 0", "0 -1 0"),
        ("wrist_flex", "wrist", f"{_FOREARM} 0 0", "0 -1 0"),
        ("wrist_roll", "tool", f"{_HAND} 0 0", "1 0 0"),
    ]
    lines, parent = ['<robot name="demo_arm">', '  <link name="base"/>'], "base"
    for joint, link, origin, axis in chain:
        lines += [
            f'  <link name="{link}"/>',
            f'  <joint name="{joint}" type="continuous">',
            f'    <parent link="{parent}"/><child link="{link}"/>',
            f'    <origin xyz="{origin}"/><axis xyz="{axis}"/>',
            "  </joint>",
        ]
        parent = link
    return "\n".join([*lines, "</robot>\n"])
