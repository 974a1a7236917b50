"""The points that the 3D panel draws."""

import json

import numpy as np

import demoreel
from support.embodiments import PLANAR, STATE, described, franka_urdf, saved
from support.viewing import get_packed, outline


def scene(viewer, episode):
    """Return the notes, each arm's links by name, and the paths with their roles and labels."""
    about, values = get_packed(viewer, f"episodes/{episode}/scene")
    blocks = iter(values.reshape(-1, outline(viewer, episode)["length"], 3))
    arms = [{link: next(blocks) for link in arm["links"]} for arm in about["arms"]]
    paths = []
    for path in about["paths"]:
        paths.append((path["role"], path["label"], next(blocks)))
        for _ in range(3 * path["axes"]):
            next(blocks)
    return about["notes"], arms, paths


def planar(folder, unit):
    group = {"kind": "joint", "mode": "absolute", "names": ["shoulder", "elbow"], "unit": unit}
    steps = {STATE: [[0.0, 90]], "action": [[90.0, 0]]}
    return described(folder, [steps], [group | {"field": name} for name in steps])


def test_links_and_paths_follow_from_the_joints(tmp_path, view):
    urdf = saved(tmp_path / "arm.urdf", PLANAR)
    _, (links,), (measured, commanded) = scene(view(planar(tmp_path, "deg"), urdf=urdf), 0)
    expected = [[0, 0, 0], [0, 0, 0], [0.3, 0, 0], [0.3, 0.2, 0]]
    np.testing.assert_allclose(np.vstack(list(links.values())), expected, atol=1e-12)
    assert (measured[:2], commanded[:2]) == (("state", "tip"), ("action", "tip"))
    np.testing.assert_allclose(
        [measured[2][0], commanded[2][0]], [expected[3], [0, 0.5, 0]], atol=1e-12
    )

    (note,), arms, paths = scene(view(planar(tmp_path, "normalized"), urdf=urdf), 0)
    assert ("calibrat" in note, arms, paths) == (True, [], [])


def test_the_tool_is_within_a_millimetre_of_droids_recorded_pose(samples, tmp_path, view_command):
    folder = samples / "folders/droid_json_mp4"
    demoreel.draft_map(folder, tmp_path / "map.toml")
    urdf = franka_urdf(tmp_path / "panda.urdf")
    viewer = view_command(folder, "--map", tmp_path / "map.toml", "--urdf", urdf)
    for number in range(11):
        recorded = json.loads((folder / outline(viewer, number)["file"]).read_text())
        _, (links,), (measured, commanded) = scene(viewer, number)
        assert measured[:2] == ("state", "link8")
        for drawn, key in [
            (links["link8"], "observation.state"),
            (measured[2], "observation.state"),
            (commanded[2], "action"),
        ]:
            # One row in three has a frame.
            positions = np.array(recorded[f"{key}.cartesian_position"])[::3, :3]
            assert np.linalg.norm(drawn - positions, axis=1).max() < 0.001


def test_two_arms_share_one_urdf(tmp_path, view):
    arm = {"kind": "joint", "mode": "absolute", "unit": "deg"}
    steps = {STATE: [[0.0, 90, 90, 0]], "action": [[0.0, 0, 90, 90]]}
    groups = [
        arm | {"field": name, "dims": dims, "side": s, "names": [f"{s}_shoulder", f"{s}_elbow"]}
        for name in steps
        for s, dims in (("left", "0:2"), ("right", "2:4"))
    ]
    viewer = view(described(tmp_path, [steps], groups), urdf=saved(tmp_path / "arm.urdf", PLANAR))
    (note,), arms, paths = scene(viewer, 0)
    assert "own base frame" in note
    tips = [links["tip"][0] for links in arms]
    np.testing.assert_allclose(tips, [[0.3, 0.2, 0], [0, 0.5, 0]], atol=1e-12)
    assert [path[:2] for path in paths] == [
        (role, f"tip, {side}") for side in ("left", "right") for role in ("state", "action")
    ]
    expected = [[0.3, 0.2, 0], [0.5, 0, 0], [0, 0.5, 0], [-0.2, 0.3, 0]]
    np.testing.assert_allclose([path[2][0] for path in paths], expected, atol=1e-12)
