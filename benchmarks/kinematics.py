"""Forward kinematics on one core, and what relative chunks cost the robomimic loader."""

import os
import statistics
import time
from functools import partial
from itertools import pairwise

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

import harness
import workloads
from demoreel.geometry.kinematics import KinematicChain
from demoreel.geometry.rotations import from_matrix
from demoreel.geometry.urdf import Joint, Robot
from load import measure, ours


def seven_joints():
    """Axes and origins in general position, so that no shortcut applies."""
    generator, links = np.random.default_rng(0), [f"link{number}" for number in range(8)]
    joints = [
        Joint(f"to_{child}", "revolute", parent, child, *map(tuple, generator.normal(size=(3, 3))))
        for parent, child in pairwise(links)
    ]
    robot = Robot("arm", links[0], tuple(links), {joint.name: joint for joint in joints})
    return KinematicChain(robot, links[-1])


def steps_per_second(chain, episodes):
    """As --add-pose does it: an episode at a time, to a position and a quaternion."""
    started = time.perf_counter()
    for values in episodes:
        poses = chain.poses(values)
        np.hstack([poses[:, :3, 3], from_matrix(poses[:, :3, :3], "quat_xyzw")])
    return episodes[..., 0].size / (time.perf_counter() - started)


def main():
    arguments = harness.parse_arguments(__doc__)
    total, seconds = (20_000, 0.1) if arguments.quick else (1_000_000, 5)
    for steps in (250, 10_000):
        episodes = np.random.default_rng(0).uniform(-3, 3, (total // steps, steps, 7))
        rates = [steps_per_second(seven_joints(), episodes) for _ in range(arguments.rounds)]
        label = f"thousands of steps a second, in episodes of {steps:,}"
        harness.verdict(label, statistics.median(rates) / 1000, 500)

    run = partial(
        ours, seconds, "robomimic", workloads.robomimic(arguments.work, arguments.samples)
    )
    routes = {actions: partial(run, actions) for actions in ("stored", "relative")}
    rate = measure(
        "robomimic: 19 steps of two cameras, three vectors and the action", arguments.rounds, routes
    )
    harness.verdict(
        "time with relative chunks / time without", rate["stored"] / rate["relative"], most=1.15
    )


if __name__ == "__main__":
    main()
