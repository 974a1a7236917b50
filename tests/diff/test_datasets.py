"""Numbers, text and metadata; pairing across formats; `--verify`; the command."""

import json
import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import demoreel
from demoreel import DemoreelError, Role, UsageError
from demoreel.api.comparing import verify
from demoreel.cli.main import commands
from demoreel.edit.mapped import map_episodes
from demoreel.formats.registry import TARGETS
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.schema import Schema, Vector
from demoreel.model.views import ConstantColumn
from support.memory import in_memory, numbered, numbered_episode

FORMATS = [target.name for target in TARGETS if target.public]


def compared(a, b, **described):
    return demoreel.diff(in_memory([{"x": a}]), in_memory([{"x": b}], **described), workers=1)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([math.nan, 1.0], [-math.nan, 1.0]),
        (np.float32([0.1, math.inf]), np.float32([0.1, math.inf]).astype("float64")),
        ([True, False], [1, 0]),
        (np.uint64([2**53]), [2.0**53]),
        ([1, 2], [[1], [2]]),
        (["ä", ""], ["ä", ""]),
    ],
)
def test_equal_values_are_equal_in_any_dtype(a, b):
    result = compared(a, b)
    assert result.same, result
    assert not result
    assert result.first is None


@pytest.mark.parametrize(
    ("a", "b", "text"),
    [
        ([1.0, 1.0], [1.0, 1 + 2**-52], "step 1: 1.0 in A, 1.0000000000000002 in B"),
        ([0.0], [-0.0], "step 0: 0.0 in A, -0.0 in B"),
        ([math.nan], [0.0], "step 0: nan in A, 0.0 in B"),
        ([0], [math.nan], "step 0: 0 in A, nan in B"),
        ([2**53 + 1], [2.0**53], "9007199254740993 in A, 9007199254740992.0 in B"),
        ([-1], np.uint64([2**64 - 1]), "-1 in A, 18446744073709551615 in B"),
        ([True], [2], "True in A, 2 in B"),
        ([0.1], np.float32([0.1]), "as rounding to float32 gives"),
        ([[1, 2], [3, 4]], [[1, 2], [3, 5]], "step 1: dimension 1 is 4 in A, 5 in B"),
        (np.zeros((1, 2, 2)), [[[0, 0], [1, 0]]], "step 0: item [1, 0] is 0.0 in A, 1 in B"),
        (["go", "stop"], ["go", "stop "], "step 1: 'stop' in A, 'stop ' in B"),
        ([1, 2], [1, 2, 3], "episode 0: 2 steps in A, 3 in B"),
        ([[1, 2]], [[1, 2, 3]], "field x: int64 2 in A, int64 3 in B"),
        (np.zeros((1, 2, 3)), np.zeros((1, 3, 2)), "float64 2x3 in A, float64 3x2 in B"),
        ([1], ["1"], "int64 scalar in A, string scalar in B"),
    ],
)
def test_the_smallest_change_is_named(a, b, text):
    for result in (compared(a, b), compared(b, a)):
        assert (result.same, bool(result), result.count) == (False, True, 1)
    assert text in str(compared(a, b).first)


def test_depth_is_exact():
    depth = np.full((2, 16, 16), 1000, np.uint16)
    changed = depth.copy()[..., None]
    changed[1, 3, 4] += 1
    result = demoreel.diff(in_memory([{"depth": depth}]), in_memory([{"depth": changed}]))
    assert str(result.first).endswith("step 1: item [3, 4] is 1000 in A, 1001 in B")


PLAIN = {"attrs": [{"pose": np.eye(2), "who": "left"}, {}], "finals": [{}, {"x": 5}]}


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"fps": 20.0}, "the fps is 10 in A, 20 in B"),
        ({"robot": "ur5"}, "the robot is 'panda' in A, 'ur5' in B"),
        ({"splits": {"train": [0]}}, "episode 1: it is in the split train only in A"),
        (
            {"attrs": [{"pose": np.ones((2, 2)), "who": "left"}, {}]},
            "episode 0: the attribute pose differs: at item 1: 0.0 in A, 1.0 in B",
        ),
        ({"attrs": [{"pose": np.eye(2)}, {}]}, "episode 0: only A has the attribute who"),
        ({"finals": [{}, {"x": 6}]}, "episode 1, field x: after the last step, 5 in A, 6 in B"),
        ({"finals": [{}, {}]}, "episode 1, field x: only A has a value after the last step"),
    ],
)
def test_metadata_counts(change, text):
    episodes, described = [{"x": [1]}, {"x": [2]}], PLAIN | {"robot": "panda"}
    a = in_memory(episodes, **described)
    assert demoreel.diff(a, in_memory(episodes, **described, splits={"train": [0, 1]})).same
    result = demoreel.diff(a, in_memory(episodes, **described | change))
    assert [str(difference) for difference in result.differences] == [text]


def test_what_only_one_side_has_is_named_in_order():
    a = in_memory([{"x": [1], "y": [1]}, {"x": [2], "y": [1]}, {"x": [3], "y": [1]}])
    b = in_memory([{"x": [1], "z": [1]}, {"z": [1]}])
    assert [str(difference) for difference in demoreel.diff(a, b).differences] == [
        "only A has 1 episode: 2",
        "field y: only A has it (int64 scalar)",
        "field z: only B has it (int64 scalar)",
        "episode 1, field x: only A has it in this episode",
    ]


def test_without_a_sidecar_fields_pair_by_role_and_vector():
    episode = numbered_episode(0, 4)
    action = episode["action"]
    renamed = {
        "observation.images.wrist": episode["observation/wrist"],
        "observation.images.top": episode["observation/top"],
        "observation.state": episode["observation/state"],
        "action.arm": action[:, :2],
        "action.gripper": action[:, 2],
        "next.reward": episode["reward"],
        "task": episode["language_instruction"],
    }

    def against(arrays):
        other = in_memory([arrays])
        vectors = {Role.ACTION: Vector(("action.arm", "action.gripper"))}
        other = replace(other, schema=Schema(other.schema.values(), vectors))
        return demoreel.diff(in_memory([episode]), other)

    assert against(renamed).identical, against(renamed)
    assert str(against(renamed | {"action.gripper": -action[:, 2]}).first) == (
        "episode 0, field action, step 0: dimension 2 is 2.0 in A, -2.0 in B (B's action.gripper)"
    )


def test_the_order_of_differences_does_not_depend_on_the_workers():
    a = in_memory([{"x": [n]} for n in range(150)])
    b = in_memory([{"x": [n + (n > 9)]} for n in range(150)])
    one, many = (demoreel.diff(a, b, workers=workers) for workers in (1, 6))
    assert one.to_json() == many.to_json()
    assert (one.count, len(one.differences), one.first.episode) == (140, 100, 10)


def test_memory_does_not_follow_the_episode():
    short = numbered([1], size=(128, 128), cameras=["top"])

    def stretched(episode):
        columns = {
            name: ConstantColumn(column.field, column[0], 1500, Place())  # 74 MB of frames
            for name, column in episode.items()
        }
        return episode.with_columns(columns).changed(length=1500)

    long = map_episodes(short, stretched)
    tracemalloc.start()
    result = demoreel.diff(long, long, workers=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (result.identical, result.steps) == (True, 1500)
    assert peak < 30 << 20


def damaged(episode):
    if episode.origin.episode == 1:
        raise DamagedDataError(Place(episode=1), "its file is missing")
    return episode


def test_damage_is_a_difference_and_hides_nothing():
    a = numbered([2, 2, 2])
    result = demoreel.diff(a, map_episodes(numbered([2, 2, 3]), damaged))
    assert [(d.episode, d.kind) for d in result.differences] == [(1, "unreadable"), (2, "length")]


def source(change=lambda episodes: None, **described):
    """With a float64 action in two parts, which writers join, round, and also keep exactly."""
    episodes = [numbered_episode(number, length) for number, length in enumerate((4, 3, 4))]
    for episode in episodes:
        action = episode.pop("action").astype("float64") + 0.1
        episode |= {"action/arm": action[:, :2], "action/gripper": action[:, 2]}
    episodes[1]["language_instruction"][2] = "then stop"
    change(episodes)
    usual = {
        "attrs": [{"seed": np.int64(number)} for number in range(3)],
        "finals": [{"observation/state": np.float32([number, 9])} for number in range(3)],
        "splits": {"train": [0, 2], "val": [1]},
    }
    return demoreel.edit.set_action(in_memory(episodes, **usual | described), "arm,gripper")


@pytest.fixture(scope="module", params=FORMATS)
def written(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("written") / "out"
    return demoreel.write(source(), out, request.param, workers=1, verify=True)


def test_a_conversion_equals_its_source_either_way_round(written):
    for sides in ((source(), written.destination), (written.destination, source())):
        result = demoreel.diff(*sides)
        assert result.same, result
        assert (result.episodes, result.steps, len(result.cameras)) == (3, 11, 2)


def nudge_gripper(episodes):
    episodes[2]["action/gripper"][3] += 1e-12


def retell(episodes):
    episodes[1]["language_instruction"][2] = "then go"


def cross_cameras(episodes):
    episode = episodes[2]
    top, wrist = "observation/top", "observation/wrist"
    episode[top], episode[wrist] = episode[wrist], episode[top]


CHANGED = [
    (source(nudge_gripper), "episode 2, field action/gripper, step 3"),
    (source(retell), "episode 1, field language_instruction, step 2"),
    (source(cross_cameras), "episode 2, field observation/top, step 0"),
    (source(attrs=[{"seed": 0}, {"seed": 1}, {"seed": 3}]), "episode 2: the attribute seed"),
    (source(finals=[{"observation/state": np.float32([0, 9])}] * 3), "after the last step"),
    (source(fps=11.0), "the fps is 11 in A"),
]


@pytest.mark.parametrize(("changed", "text"), CHANGED, ids=[text for _, text in CHANGED])
def test_diff_and_verify_name_a_change_across_formats(written, changed, text):
    assert text in str(demoreel.diff(changed, written.destination).first)
    assert not demoreel.diff(written.destination, changed).same
    with pytest.raises(DemoreelError, match=text):
        verify(changed, written)


def test_two_conversions_of_one_source_are_equal(written, tmp_path):
    demoreel.write(source(), tmp_path / "other", "rlds", workers=1)
    result = demoreel.diff(written.destination, tmp_path / "other")
    assert result.same, result


def test_a_subset_and_a_reordering_are_paired_by_the_sidecar(tmp_path):
    whole = numbered([3, 3, 3, 3])
    demoreel.write(whole[::-1], tmp_path / "reversed", "zarr", workers=1)
    result = demoreel.diff(whole, tmp_path / "reversed")
    assert result.identical, result
    assert "another order" in result.notes[0]
    demoreel.write(whole[2:], tmp_path / "tail", "zarr", workers=1)
    for other in (whole, tmp_path / "reversed"):
        result = demoreel.diff(tmp_path / "tail", other)
        assert (result.episodes, [d.kind for d in result.differences]) == (2, ["episodes"])
    # Its sidecar speaks of episodes 2 and 3 of another dataset than this one.
    alike = in_memory([numbered_episode(number, 3) for number in (2, 3, 7)])
    assert str(demoreel.diff(alike, tmp_path / "tail").first) == "only A has 1 episode: 2"
    assert demoreel.diff(alike, tmp_path / "tail").count == 1


def test_verify_allows_for_skipped_episodes_and_for_no_others(tmp_path):
    dataset = map_episodes(numbered([2, 3, 4]), damaged)
    report = demoreel.write(dataset, tmp_path / "out", "zarr", workers=1, skip_bad=True)
    assert verify(dataset, report).steps == 6
    with pytest.raises(DemoreelError, match="only A has 1 episode"):
        verify(dataset, replace(report, skipped=()))


def test_verify_checks_the_rounded_copy_too(tmp_path, monkeypatch):
    report = demoreel.write(source(), tmp_path / "out", workers=1)

    def spoil(episode):
        action = episode["action"]
        return episode.with_columns(
            {"action": ConstantColumn(action.field, action[0], len(action), Place())}
        )

    spoilt = map_episodes(demoreel.open(tmp_path / "out"), spoil)
    monkeypatch.setattr("demoreel.api.comparing.as_dataset", lambda _: spoilt)
    with pytest.raises(DemoreelError, match=r"action/arm, step 1: .*B's action\[0:2\]"):
        verify(source(), report)


def test_verify_allows_raw_frames_no_loss(tmp_path):
    report = demoreel.write(source(), tmp_path / "out", "zarr", workers=1)

    def one_level(episodes):
        episodes[0]["observation/top"][1, 0, 0, 0] += 1

    with pytest.raises(DemoreelError, match="step 1: the pixels are not identical"):
        verify(source(one_level), report)


def test_the_command(tmp_path):
    odd = in_memory([numbered_episode(0, 3) | {"language_instruction": ["\x1b[2J"] * 3}])
    for name, dataset, format in (
        ("a", numbered([3, 2]), "zarr"),
        ("b", numbered([3, 2]), "lerobot"),
        ("c", odd, "zarr"),
    ):
        demoreel.write(dataset, tmp_path / name, format, workers=1)

    def run(other, *options):
        arguments = ["diff", str(tmp_path / "a"), str(tmp_path / other), *options]
        result = CliRunner().invoke(commands, arguments)
        return result.exit_code, result.output

    code, text = run("b")
    assert (code, text.splitlines()[0]) == (
        0,
        "No difference in 2 episodes (5 steps), apart from codec loss.",
    )
    assert run("b", "--min-psnr", "inf")[0] == 1
    code, text = run("c", "--episodes", "0")
    assert (code, text.splitlines()[0]) == (1, "1 difference, with 1 episode (3 steps) compared.")
    assert "\x1b" not in text
    code, text = run("c", "--json")
    found = json.loads(text)
    assert (code, found["same"], found["count"]) == (1, False, 2)
    assert [d["kind"] for d in found["differences"]] == ["episodes", "text"]
    assert run("absent")[0] == 1
    assert run("b", "--workers", "0")[0] == 2


def test_a_floor_must_be_a_number():
    with pytest.raises(UsageError, match=r"min_psnr.* cannot be nan"):
        demoreel.diff(numbered(), numbered(), min_psnr=math.nan)
