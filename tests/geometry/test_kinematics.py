"""URDF files and forward kinematics, against hand calculations."""

import numpy as np
import pytest

from demoreel import UsageError
from demoreel.geometry.kinematics import KinematicChain
from demoreel.geometry.urdf import MAX_URDF_BYTES, read_urdf

# A lift carries a planar arm, whose elbow turns twice as far as its shoulder and 0.1 more.
ARM = """<?xml version="1.0"?>
<robot name="arm">
  <link name="floor"/><link name="lift"/><link name="upper"/><link name="lower"/><link name="tip"/>
  <joint name="end" type="fixed">
    <parent link="lower"/><child link="tip"/><origin xyz="0.2 0 0"/><axis xyz="0 0 0"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper"/><child link="lower"/><origin xyz="0.3 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-2" upper="2"/><mimic joint="shoulder" multiplier="2" offset="0.1"/>
  </joint>
  <joint name="shoulder" type="continuous">
    <parent link="lift"/><child link="upper"/><axis xyz="0 0 2"/><limit lower="-1" upper="1"/>
  </joint>
  <joint name="rail" type="prismatic">
    <parent link="floor"/><child link="lift"/><origin xyz="0 0 1"/><axis xyz="0 0 -1"/>
    <limit upper="0.5"/>
  </joint>
  <transmission name="drive"><joint name="rail"/></transmission>
</robot>
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "arm.urdf").write_bytes(text.encode(encoding))
        return read_urdf(tmp_path / "arm.urdf")

    return read


def test_joints_of_every_kind_are_paired_by_name(read):
    robot = read(ARM)
    assert robot.limits == {"elbow": (-2, 2), "rail": (0, 0.5)}
    chain = KinematicChain(robot, "tip")
    assert chain.joint_names == ["rail", "shoulder"]

    values = np.random.default_rng(0).uniform(-7, 7, (5000, 3))
    shoulder, _, rail = values.T
    poses = chain.poses(values, ["shoulder", "gripper", "rail"])
    heading = 3 * shoulder + 0.1
    x = 0.3 * np.cos(shoulder) + 0.2 * np.cos(heading)
    y = 0.3 * np.sin(shoulder) + 0.2 * np.sin(heading)
    np.testing.assert_allclose(poses[:, :3, 3].T, [x, y, 1 - rail], atol=1e-12)
    np.testing.assert_allclose(poses[:, :2, 0].T, [np.cos(heading), np.sin(heading)], atol=1e-12)

    back = KinematicChain(robot, "floor", base="tip").poses(values, ["shoulder", "other", "rail"])
    np.testing.assert_allclose(back, np.linalg.inv(poses), atol=1e-12)


def test_a_recorded_mimic_joint_is_used_and_a_fixed_chain_needs_no_values(read):
    pose = KinematicChain(read(ARM), "tip", base="upper").poses([np.pi / 2], ["elbow"])
    np.testing.assert_allclose(pose[:3, 3], [0.3, 0.2, 0], atol=1e-12)
    fixed = KinematicChain(read(ARM), "tip", base="lower").poses(np.zeros((2, 0)))
    np.testing.assert_allclose(fixed[:, :3, 3], [[0.2, 0, 0]] * 2)


def test_a_chain_that_cannot_be_computed_is_refused(read):
    with pytest.raises(UsageError, match=r"no link named 'hand'\. Choose from floor, lift"):
        KinematicChain(read(ARM), "hand")
    with pytest.raises(UsageError, match="joints rail, and the data has shoulder, wrist"):
        KinematicChain(read(ARM), "tip").poses([0, 0], ["shoulder", "wrist"])
    with pytest.raises(UsageError, match="floating joint 'rail'"):
        KinematicChain(read(ARM.replace("prismatic", "floating")), "tip")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (ARM, "utf-8-sig"),
        (ARM, "utf-16"),
        (ARM.replace("\n", "\r\n"), "utf-8"),
        (f"\n {ARM}", "ascii"),
    ],
    ids=["bom", "utf-16", "crlf", "blank line"],
)
def test_files_as_editors_save_them_are_read(read, text, encoding):
    assert read(text, encoding) == read(ARM)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.3 0 0", "0,3 0 0", "line 8: <origin> has xyz='0,3 0 0'. Write three numbers"),
        ("0.3 0 0", "nan 0 0", "line 8: .* Write three numbers"),
        ("0.3 0 0", "${length} 0 0", "line 8: .* xacro FILE"),
        ("<transmission", "<xacro:include/><transmission", "line 18: .* xacro FILE"),
        ("0 0 2", "0 0 0", "line 12: the axis has no direction"),
        ('"continuous"', '"ball"', "line 11: 'ball' is not a type of joint"),
        ('<parent link="lift"/>', "", 'line 11: <parent link="..."> is missing'),
        ('<parent link="lift"/>', '<parent link="lif"/>', "line 12: there is no link named 'lif'"),
        ('<parent link="lift"/>', '<parent link="tip"/>', "line 3: .* is its own ancestor"),
        ('<child link="tip"/>', '<child link="lift"/>', "line 14: .* child of two joints"),
        ('name="end"', 'name="elbow"', "line 7: a second joint is named 'elbow'"),
        ('joint="shoulder"', 'joint="elbow"', "line 7: 'elbow' ends up mimicking itself"),
        ('joint="shoulder"', 'joint="knee"', "line 7: 'elbow' mimics 'knee', which is not"),
        ('lower="-2"', 'lower="3"', "line 9: the lower limit"),
        ("</robot>", '<link name="spare"/></robot>', "line 19: no joint connects .* floor, spare"),
        ("</transmission>", "", "line 19: this is not valid XML"),
        ("robot", "mujoco", "line 2: the file starts with <mujoco>"),
        ("?>", ' encoding="gbk"?>', "line 1: the declared encoding"),
        ("?>", '?><!DOCTYPE robot [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>', "line 1: .*DOCTYPE"),
        ("?>", '?><!DOCTYPE robot [<!ENTITY a SYSTEM "other.txt">]>', "line 1: .*DOCTYPE"),
        ("?>", '?><!DOCTYPE robot SYSTEM "other.dtd">', "line 1: .*DOCTYPE"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(read, old, new, message):
    with pytest.raises(UsageError, match=f"arm.urdf, {message}"):
        read(ARM.replace(old, new))


def test_a_missing_or_oversized_file_is_refused(read, tmp_path):
    with pytest.raises(UsageError, match="cannot be read"):
        read_urdf(tmp_path / "none.urdf")
    with pytest.raises(UsageError, match=r"over the limit of 16\.0 MB"):
        read(ARM + " " * MAX_URDF_BYTES)
