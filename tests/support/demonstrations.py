"""Plausible demonstrations of a five-joint arm with a gripper, in degrees, at 30 fps."""

import numpy as np

import demoreel

FPS, TICK, RESPONSE = 30, 0.088, 3
_WAYPOINTS = np.array(
    [
        [0, -90, 90, 60, 0],
        [30, -20, 30, 70, 20],
        [35, 10, 10, 50, 25],
        [0, -30, 20, 60, 0],
        [-40, 0, 0, 40, -20],
        [0, -90, 90, 60, 0],
    ]
)


def ticks(values):
    return (np.round(values / TICK) * TICK).astype(np.float32)


def demonstration(number, length=300):
    """The arm rests for 10 steps at each end, and the gripper closes from 40% to 70% of it."""
    random = np.random.default_rng(number)
    waypoints = _WAYPOINTS + random.normal(0, 7, _WAYPOINTS.shape)
    times = [10, *(length * (np.arange(1, 5) / 5 + random.normal(0, 0.015, 4))), length - 10]
    leg = np.interp(np.arange(length), times, np.arange(6)).clip(max=4.99999)
    blend = (1 - np.cos(np.pi * (leg % 1)))[:, None] / 2
    joints = waypoints[leg.astype(int)] * (1 - blend) + waypoints[leg.astype(int) + 1] * blend
    gripper = np.interp(np.arange(length) / length, [0.39, 0.41, 0.69, 0.71], [40, 2, 2, 40])
    action = ticks(np.column_stack([joints, gripper]))
    state = action[(np.arange(length) - RESPONSE).clip(0)]
    return {"state": state, "action": action, "task": "pick up the cube"}


def filmed(episode, number):
    """Add a fixed camera that sees the arm as a dot, and one that pans with it."""
    scene = np.random.default_rng(0).integers(40, 200, (2, 24, 32, 3)).repeat(4, 1).repeat(4, 2)
    x, y = (episode["state"][:, :2].T / [[4], [7]] + [[24], [22]]).round().astype(int).clip(3, 44)
    top = np.tile(scene[0, :32, :48], (len(x), 1, 1, 1)).astype(np.uint8)
    top[:, 26:30, number % 44 : number % 44 + 4] = 0
    for step in range(len(x)):
        top[step, y[step] - 3 : y[step] + 4, x[step] - 3 : x[step] + 4] = 255
    wrist = [scene[1, b : b + 32, a : a + 48] * [1, 0.8, 0.5] for a, b in zip(x, y, strict=True)]
    return episode | {"top": top, "wrist": np.array(wrist, np.uint8)}


def dataset(episodes):
    data = demoreel.from_episodes(episodes, fps=FPS)
    return demoreel.edit.set_embodiment(data, "so101")
