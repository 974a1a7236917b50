"""Rotation forms and poses, with SciPy as the reference."""

from itertools import product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from demoreel import UsageError, edit
from demoreel.embodiment.conversion import convert_group
from demoreel.geometry import rotations
from demoreel.geometry.rotations import ROTATION_FORMS, from_matrix, to_matrix
from demoreel.model.embodiment import Group
from support.embodiments import STATE, described, matrices, pose_groups, posed

RANDOM = Rotation.from_quat(np.random.default_rng(0).normal(size=(200, 4)))


def scipy_values(rotation, form):
    matrix = rotation.as_matrix()
    quaternion = rotation.as_quat(canonical=True)
    if form.startswith("euler"):
        return rotation.as_euler(form[-3:])
    return {
        "quat_xyzw": quaternion,
        "quat_wxyz": quaternion[:, [3, 0, 1, 2]],
        "rotvec": rotation.as_rotvec(),
        "matrix": matrix.reshape(-1, 9),
        "6d_rows": np.hstack([matrix[:, 0], matrix[:, 1]]),
        "6d_columns": np.hstack([matrix[:, :, 0], matrix[:, :, 1]]),
        "6d_interleaved": np.hstack([matrix[:, row, :2] for row in range(3)]),
    }[form]


@pytest.mark.parametrize("form", ROTATION_FORMS)
def test_each_form_agrees_with_scipy(form):
    expected = scipy_values(RANDOM, form)
    np.testing.assert_allclose(from_matrix(RANDOM.as_matrix(), form), expected, atol=1e-11, rtol=0)
    np.testing.assert_allclose(to_matrix(expected, form), RANDOM.as_matrix(), atol=1e-12, rtol=0)
    assert len(rotations.dimension_names(form)) == expected.shape[1]
    assert from_matrix(to_matrix(expected[0], form), form).shape == expected[0].shape
    assert from_matrix(to_matrix(expected[:0], form), form).shape == expected[:0].shape


@pytest.mark.parametrize("form", ROTATION_FORMS)
def test_half_turns_and_gimbal_lock_lose_no_precision(form):
    nudges = [0, 1e-15, -1e-13, 1e-11, -1e-9, 1e-8, -1e-7, 1e-5]
    middles = [quarter * np.pi / 2 + nudge for quarter in range(-2, 3) for nudge in nudges]
    ends = [0, np.pi, -np.pi, np.pi - 1e-9, 0.7, -2.1]
    order = form[-3:] if form.startswith("euler") else "xyz"
    matrices = Rotation.from_euler(order, list(product(ends, middles, ends))).as_matrix()
    again = to_matrix(from_matrix(matrices, form), form)
    np.testing.assert_allclose(again, matrices, atol=1e-11, rtol=0)


@pytest.mark.parametrize("order", ["xyz", "ZYX"])
def test_the_last_angle_is_zero_at_gimbal_lock(order):
    locked = Rotation.from_euler(order, [0.4, np.pi / 2, 0]).as_matrix()
    np.testing.assert_allclose(from_matrix(locked, f"euler_{order}"), [0.4, np.pi / 2, 0])


def test_inexact_values_give_a_rotation_and_zeros_give_nan():
    np.testing.assert_allclose(to_matrix([2, 0, 0, 1, 3, 0], "6d_rows"), np.eye(3))
    np.testing.assert_allclose(to_matrix([0, 0, 0, -5], "quat_xyzw"), np.eye(3))
    assert np.isnan(from_matrix(to_matrix([0, 0, 0, 0], "quat_xyzw"), "euler_xyz")).all()


def test_quaternions_are_reordered_exactly_and_their_sign_is_made_continuous():
    forms = (Group("q", "rotation", 0, 4, rotation=form) for form in ("quat_xyzw", "quat_wxyz"))
    assert convert_group([1, 2, 3, -4], *forms).tolist() == [-4, 1, 2, 3]
    half = np.linspace(0, 2 * np.pi, 50)
    smooth = np.stack([0 * half, 0 * half, np.sin(half), np.cos(half)], axis=1)
    flipping = from_matrix(Rotation.from_quat(smooth).as_matrix(), "quat_xyzw")
    np.testing.assert_allclose(rotations.continuous_sign(flipping), smooth, atol=1e-12)


def test_the_angle_between_two_rolls_takes_the_short_way():
    first, second = to_matrix([[3.14, 0, 0], [-3.13, 0, 0]], "euler_xyz")
    assert from_matrix(first.T @ second, "rotvec") == pytest.approx([2 * np.pi - 6.27, 0, 0])


def test_wrong_forms_and_sizes_are_refused():
    with pytest.raises(UsageError, match=r"'rpy' is not a rotation form.*euler_xyz"):
        to_matrix([0, 0, 0], "rpy")
    with pytest.raises(UsageError, match="has 4 numbers"):
        to_matrix([0, 0, 0], "quat_xyzw")


@pytest.mark.parametrize(("frame", "direction"), [("tool", [1, 0, 0]), ("base", [0, 1, 0])])
def test_a_motion_in_each_frame_matches_a_hand_calculation(tmp_path, frame, direction):
    # The tool faces along y. It moves 1 m that way, and rolls a quarter turn about its own x.
    quarter = np.pi / 2
    steps = {STATE: [[1, 0, 0, 0, 0, quarter, 0]], "action": [[1, 1, 0, quarter, 0, quarter, 0]]}
    data = described(tmp_path, [steps], [*pose_groups(STATE), *pose_groups("action")])
    moved = edit.to_rotation(edit.to_action_space(data, f"offset,{frame}"), "rotvec")
    expected = [*direction, *np.multiply(direction, quarter), 0]
    np.testing.assert_allclose(moved[0]["action"][0], expected, atol=1e-12)


@pytest.mark.parametrize("frame", ["base", "tool"])
def test_accumulated_motions_reach_each_pose(tmp_path, frame):
    data = posed(tmp_path)
    back = edit.to_action_space(edit.to_action_space(data, f"increment,{frame}"), "absolute")
    np.testing.assert_allclose(*(matrices(d[0]["action"][:]) for d in (back, data)), atol=1e-11)
