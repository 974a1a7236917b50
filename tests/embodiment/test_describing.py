"""Where an embodiment comes from, where it goes, and what `check` makes of it."""

import json
from dataclasses import replace

import numpy as np
import pytest

import demoreel
from demoreel import UsageError, edit
from demoreel.embodiment.drafting import draft
from demoreel.embodiment.guessing import guess_embodiment
from demoreel.reporting.info import info_text
from support.embodiments import PLANAR, STATE, described, pose_groups, posed, saved, wandering
from support.memory import in_memory

FILE = """version = 1

[[group]]
field = "action"
kind = "joint"
dims = "0:2"

[[group]]
field = "action"
kind = "gripper"
dims = 2
"""


def named(names, **attributes):
    data = in_memory([{"action": [np.arange(len(names), dtype=float)]}], **attributes)
    field = replace(data.schema["action"], dimension_names=tuple(names))
    return replace(data, schema=data.schema.with_fields([field]))


def spans(field):
    return [(group.name, group.kind, group.start, group.stop) for group in field.groups]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"gripper"', '"griper"', "line 10: kind cannot be 'griper'. Use: joint"),
        ("dims = 2", "dims = 1", "line 11: These dimensions of action are in joint already"),
        ("dims = 2", 'dims = "2:4"', 'line 11: dims must be .* "0:3"'),
        ("dims = 2", "dims = 2\nopen = 1", "line 12: A gripper takes both"),
        ("dims = 2", "dims = 2\nscale = nan", "line 12: scale must be a finite"),
        ("dims = 2", "dim = 2", "line 11: 'dim' is not known"),
        ('kind = "joint"\n', "", "line 3: The group has no kind"),
        ('"joint"', '"rotation"\nrotation = "quat_xyzw"', "line 6: quat_xyzw has 4 values"),
        ('"0:2"', '"0:2"\nnames = ["a"]', "line 7: names must list 2"),
        ('"action"', '"acton"', "line 4: 'acton' is not a field. Choose from: action"),
        ('"joint"', "joint", "line 5"),
        ("version = 1", "version = 2", "Upgrade"),
    ],
)
def test_a_mistake_is_reported_with_its_line(tmp_path, old, new, message):
    file = saved(tmp_path / "robot.toml", FILE.replace(old, new, 1))
    with pytest.raises(UsageError, match=message):
        edit.set_embodiment(named("abc"), file)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "robot.toml").write_bytes(FILE.replace("\n", "\r\n").encode(encoding))
    data = edit.set_embodiment(named("abc"), tmp_path / "robot.toml")
    assert spans(data.schema["action"]) == [("joint", "joint", 0, 2), ("gripper", "gripper", 2, 3)]


def test_a_draft_reads_back_and_marks_what_is_unknown(tmp_path):
    data = posed(tmp_path)
    plain = in_memory([{name: data[0][name][:] for name in data.schema}])
    again = edit.set_embodiment(plain, saved(tmp_path / "draft.toml", draft(data)))
    assert again.schema["action"].groups == data.schema["action"].groups
    assert "# UNKNOWN" not in draft(data)
    assert '# mode = "absolute"  # UNKNOWN' in draft(plain)
    assert "action[3:6]" in info_text(demoreel.info(data))


def test_a_redrafted_file_keeps_the_recorded_form_or_says_that_it_does_not(tmp_path):
    data = edit.to_units(posed(tmp_path), "deg")
    same = edit.set_embodiment(data, saved(tmp_path / "draft.toml", draft(data)))
    assert same.schema["action"].groups[1].recorded.group.unit == "rad"
    text = draft(data).replace("deg", "rad")
    other = edit.set_embodiment(data, saved(tmp_path / "draft.toml", text))
    assert "count as recorded" in other.notes[-1].text


def test_names_give_groups_but_no_unit_and_the_guess_is_declared():
    data = guess_embodiment(named(["x", "y", "z", "qw", "qx", "qy", "qz", "left_gripper.pos", "t"]))
    assert spans(data.schema["action"]) == [
        ("position", "position", 0, 3),
        ("rotation", "rotation", 3, 7),
        ("left_gripper", "gripper", 7, 8),
    ]
    assert [(g.rotation, g.unit) for g in data.schema["action"].groups][1] == ("quat_wxyz", None)
    assert [note.kind for note in data.notes] == ["assumption"]


def test_a_preset_that_does_not_fit_is_refused():
    for data in (named("abc"), named(["gripper", *"abcde"])):
        with pytest.raises(UsageError, match="fits none"):
            edit.set_embodiment(data, "so101")
    with pytest.raises(UsageError, match="presets are: so100"):
        edit.set_embodiment(named("abc"), "so102")


def test_a_described_robot_mirrors_without_a_spec(tmp_path):
    joints = ("ShoulderPitch", "ShoulderRoll", "Elbow")
    names = ["kWaistYaw", *(f"k{side}{joint}" for side in ("Left", "Right") for joint in joints)]
    data = guess_embodiment(named([*names[1:], names[0]], robot="Unitree_G1"))
    assert edit.mirror(data)[0]["action"][0].tolist() == [3, -4, 5, 0, -1, 2, -6]
    sides = [
        group | {"side": side}
        for side in ("left", "right")
        for group in pose_groups(f"action/{side}")
    ]
    arms = {"action/left": [np.arange(7.0)], "action/right": [np.arange(7.0) + 10]}
    data = edit.set_action(described(tmp_path, [arms], sides), "left,right")
    assert edit.mirror(data)[0]["action/left"][0].tolist() == [10, -11, 12, -13, 14, -15, 16]


def test_groups_and_names_reach_lerobot_and_modality_json_gives_them_back(tmp_path):
    values = np.zeros((3, 6), np.float32)
    data = edit.set_embodiment(in_memory([{STATE: values, "action": values}]), "so101")
    path = tmp_path / "out"
    demoreel.write(data, path, format="lerobot-v2.1", workers=1)
    modality = json.loads((path / "meta/modality.json").read_text())
    assert modality["action"] == {"arm": {"start": 0, "end": 5}, "gripper": {"start": 5, "end": 6}}
    assert demoreel.open(path).schema["action"].groups == data.schema["action"].groups
    (path / "demoreel.json").unlink()
    action = demoreel.open(path).schema["action"]
    assert spans(action) == [("arm", "joint", 0, 5), ("gripper", "gripper", 5, 6)]
    assert action.dimension_names[0] == "shoulder_pan"


def test_groups_follow_renames_and_joins(tmp_path):
    data = edit.join(edit.rename(posed(tmp_path), {"action": "a"}), "both", [STATE, "a"])
    assert [group.start for group in data.schema["both"].groups] == [0, 3, 6, 7, 10, 13]


def test_bridge_is_known_from_the_open_x_table(samples):
    data = demoreel.open(samples / "rlds/octo_bridge_debug")
    assert [g.mode for g in data.schema["action"].groups] == ["increment", "increment", "absolute"]
    assert not {"wrong-mode", "unit-change"} & {f.code for f in demoreel.check(data).findings}


def found(data, **options):
    codes = {"angle-wrap", "bad-quaternion", "quaternion-flip", "joint-limit", "unit-change"}
    report = demoreel.check(data, workers=1, **options)
    return [
        (f.code, f.episode, f.step) for f in report.findings if f.code in {*codes, "wrong-mode"}
    ]


def test_check_finds_each_planted_fault(tmp_path):
    joints = {"kind": "joint", "mode": "absolute", "names": ["shoulder", "elbow"]}
    groups = [joints | {"field": STATE, "unit": "rad"}, joints | {"field": "action", "unit": "rad"}]
    groups.append({"field": "quat", "kind": "rotation", "rotation": "quat_xyzw"})

    def check(change, **options):
        paths = [wandering(seed, 2) for seed in range(3)]
        upright = [[0.0, 0, 0, 1]] * 59
        episodes = [
            {STATE: p[:-1].copy(), "action": p[1:], "quat": np.array(upright)} for p in paths
        ]
        change(episodes)
        return found(described(tmp_path, episodes, groups), **options)

    def scaled(name, steps, factor=1, offset=0):
        def change(episodes):
            episodes[1][name][steps] = episodes[1][name][steps] * factor + offset

        return change

    def as_increments(episodes):
        for episode in episodes:
            episode["action"] = episode["action"] - episode[STATE]

    urdf = saved(tmp_path / "arm.urdf", PLANAR)
    assert check(len, urdf=urdf) == []
    assert check(scaled(STATE, slice(9, None), offset=2 * np.pi)) == [("angle-wrap", 1, 9)]
    assert check(scaled("quat", 4, 0.5)) == [("bad-quaternion", 1, 4)]
    assert check(scaled("quat", 5, -1)) == [("quaternion-flip", 1, 5)]
    assert check(scaled(STATE, 7, 0, 2.5), urdf=urdf) == [("joint-limit", 1, 7)]
    assert check(scaled(STATE, slice(None), 180 / np.pi)) == [("unit-change", 1, None)]
    assert check(as_increments) == [("wrong-mode", None, None)]
