"""Planted faults are flagged, at the right steps, and nothing else is."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import demoreel
from demoreel import edit
from demoreel.edit.where import Where
from demoreel.scoring import lags
from demoreel.scoring.result import FLAG_CODES
from demoreel.scoring.smoothness import ldlj, sparc
from demoreel.scoring.spellings import usual_spellings
from demoreel.scoring.table import episode_table, with_scores
from support.demonstrations import dataset, demonstration, filmed, ticks

RANDOM = np.random.default_rng(0)
STEPS = np.arange(300)


def both(episode, change):
    return episode | {n: change(episode[n].copy()).astype("f4") for n in ("state", "action")}


def paused(values):
    return values[np.r_[0:150:3, [150] * 180, np.linspace(150, 299, 70).astype(int)]]


MOTION_FAULTS = {
    "jerky": lambda e: both(e, lambda v: v + RANDOM.normal(0, 1.5, v.shape)),
    "idle": lambda e: both(e, lambda v: ticks(v[0] + RANDOM.integers(-1, 2, v.shape) * 0.088)),
    "not-following": lambda e: e | {"state": e["state"][STEPS.clip(max=100)]},
    "unused-gripper": lambda e: both(e, lambda v: np.column_stack([v[:, :5], STEPS * 0 + 40])),
    "pause": lambda e: both(e, paused),
    "duplicate": lambda _: both(
        demonstration(0), lambda v: v[12:] + RANDOM.normal(0, 0.03, v[12:].shape)
    ),
    "wrong-unit": lambda e: both(e, np.radians),
    "action-lag": lambda e: e | {"action": e["action"][(STEPS - 45).clip(0)]},
    "saturated": lambda e: both(e, lambda v: v.clip([-12, *[-200] * 5], [12, *[200] * 5])),
    "unusual-end": lambda e: both(e, lambda v: v[np.linspace(0, 180, 300).astype(int)]),
    "corrupt": lambda e: both(e, lambda v: np.where(STEPS[:, None] == 7, np.nan, v)),
}
IMAGE_FAULTS = {
    "exposure": lambda e: e | {"top": e["top"] // 4},
    "blur": lambda e: e | {"top": blurred(e["top"])},
    "camera-frozen": lambda e: e | {"wrist": e["wrist"][STEPS.clip(max=150)]},
    "camera-covered": lambda e: e | {"top": e["top"] * (STEPS < 200)[:, None, None, None]},
    "camera-moved": lambda e: e | {"top": np.roll(e["top"], 6, axis=2)},
    "cameras-swapped": lambda e: e | {"top": e["wrist"], "wrist": e["top"]},
    "camera-lag": lambda e: e | {"wrist": e["wrist"][(STEPS - 50).clip(0)]},
}


def blurred(images):
    for axis in (1, 2):
        images = sum(np.roll(images, shift, axis) / 5 for shift in range(-2, 3))
    return images.astype(np.uint8)


def planted(episodes, faults):
    """The faults go into episodes 1, 3, 5 and so on."""
    numbers = {code: 1 + 2 * turn for turn, code in enumerate(faults)}
    for code, number in numbers.items():
        episodes[number] = faults[code](episodes[number])
    data = dataset(episodes)
    return data, demoreel.score(data, workers=1), numbers


@pytest.fixture(scope="module")
def motion():
    return planted([demonstration(n) for n in range(40)], MOTION_FAULTS)


@pytest.fixture(scope="module")
def images():
    return planted([filmed(demonstration(n), 2 * n) for n in range(18)], IMAGE_FAULTS)


def flag_of(scored, code):
    _, report, numbers = scored
    flags = {flag.code: flag for flag in report.episodes[numbers[code]].flags}
    return flags[code]


def test_smoothness_has_its_published_values():
    speed = np.exp(-5 * np.arange(-1, 1, 0.01) ** 2)
    assert sparc(speed, 100) == pytest.approx(-1.41403, abs=1e-5)
    assert ldlj(speed) == pytest.approx(-5.81636, abs=1e-5)


@pytest.mark.parametrize("kind", ["motion", "images"])
def test_just_the_planted_episodes_are_flagged_and_ranked_last(kind, request):
    _, report, numbers = request.getfixturevalue(kind)
    codes = {e.episode: {flag.code for flag in e.flags} for e in report.flagged}
    assert {code: code in codes.get(n, ()) for code, n in numbers.items()} == dict.fromkeys(
        numbers, True
    )
    assert codes.keys() == set(numbers.values())
    assert min(e.rank for e in report.flagged) == len(report.episodes) - len(numbers) + 1
    assert (
        demoreel.ScoreReport.from_json(json.loads(json.dumps(report.to_json(), allow_nan=False)))
        == report
    )


def test_flags_name_their_steps_and_values(motion, images):
    assert flag_of(motion, "pause").steps == pytest.approx((50, 231), abs=4)
    assert "6." in flag_of(motion, "pause").reason
    assert flag_of(motion, "duplicate").other == 0
    assert "degrees and radians" in flag_of(motion, "wrong-unit").reason
    assert (flag_of(motion, "action-lag").value, flag_of(motion, "action-lag").usual) == (-42, 3)
    assert flag_of(images, "camera-lag").value == pytest.approx(50, abs=1)
    assert flag_of(images, "camera-frozen").steps == pytest.approx((150, 300), abs=20)
    assert flag_of(images, "camera-covered").steps == pytest.approx((200, 300), abs=20)


def test_a_lone_jump_of_the_state_shows_no_camera_lag():
    steps = np.arange(80)
    pose, images = (steps[:, None] > 0) * np.ones(6), (steps[:, None] > 14) * np.ones(16)
    assert lags.peak(lags.camera_curve(images, steps, pose, 22)).correlation == 0


def test_a_pause_in_which_the_hand_trembles_is_found():
    episodes = [demonstration(n) for n in range(10)]
    tremor = 0.4 * np.sin(STEPS / 2)[:, None]
    episodes[4] = both(episodes[4], lambda v: paused(v) + tremor)
    (flag,) = (f for f in demoreel.score(dataset(episodes)).episodes[4].flags if f.code == "pause")
    assert flag.steps == pytest.approx((50, 231), abs=8)


def test_real_episodes_are_not_flagged_for_how_their_values_are_laid_out(samples):
    """Most of the CR5's joints rest, and robomimic commands a rotation vector for a quaternion."""
    cr5 = demoreel.score(samples / "lerobot/cr5", images=False)
    assert [(e.episode, f.code) for e in cr5.flagged for f in e.flags] == [(4, "unused-gripper")]
    assert not cr5.findings
    lift = samples / "hdf5/robomimic_tfds_dummy/robomimic_ph/dummy_data/lift_low_dim.hdf5"
    assert not demoreel.score(lift).flagged


def test_exact_copies_do_not_change_how_their_originals_are_judged(samples):
    """The Bridge sample holds its 25 episodes twice."""
    data = demoreel.open(samples / "rlds/octo_bridge_debug")
    once, twice = (
        demoreel.score(each, images=False).episodes[:25]
        for each in (edit.select(data, positions=range(25)), data)
    )
    assert [[f.code for f in e.flags] for e in twice] == [[f.code for f in e.flags] for e in once]
    # Of the 14 episodes that put something somewhere, only this one never works its gripper.
    assert [(e.episode, f.code) for e in once for f in e.flags] == [(0, "unused-gripper")]


def test_where_refuses_a_misspelt_flag(motion):
    data, report, numbers = motion
    table = with_scores(episode_table(data), report)
    assert np.flatnonzero(Where("'duplicate' in flags").mask(table)) == [numbers["duplicate"]]
    assert not Where("'blur' in flags").mask(table).any()
    with pytest.raises(demoreel.UsageError, match="Did you mean duplicate"):
        Where("'duplicates' not in flags").mask(table)


def test_the_flags_are_those_of_the_manual():
    manual = (Path(__file__).parents[2] / "docs/scoring.md").read_text()
    rows = manual.partition("| Code |")[2].partition("\n\n")[0].splitlines()[2:]
    assert {c for row in rows for c in re.findall("`(.+?)`", row.split("|")[1])} == {*FLAG_CODES}
    assert {*MOTION_FAULTS, *IMAGE_FAULTS} <= {*FLAG_CODES}


def test_episodes_are_compared_within_their_task():
    pushing = [
        MOTION_FAULTS["unused-gripper"](demonstration(n)) | {"task": "push"} for n in range(8)
    ]
    data = dataset([*pushing, *map(demonstration, range(8, 40))])
    assert not demoreel.score(data, workers=1).flagged


def test_among_mixed_tasks_the_instruction_says_whether_a_gripper_is_needed():
    tasks = [*(f"put cube {n} away" for n in range(7)), *(f"push block {n}" for n in range(4))]
    episodes = [demonstration(n) | {"task": task} for n, task in enumerate(tasks)]
    episodes[6:] = map(MOTION_FAULTS["unused-gripper"], episodes[6:])
    episodes += [demonstration(n) | {"task": f"fold towel {n}"} for n in range(11, 14)]
    report = demoreel.score(dataset(episodes), workers=1)
    assert [(e.episode, f.code) for e in report.flagged for f in e.flags] == [(6, "unused-gripper")]


def test_a_camera_lag_is_found_although_the_arm_comes_closer():
    """The camera sees the second joint alone, and sees it larger as the episode goes on."""
    episodes = []
    for number in range(5):
        random = np.random.default_rng(number)
        bursts = random.normal(size=(30, 2)) * (random.random((30, 1)) < 0.6)
        state = bursts.repeat(10, axis=0).cumsum(axis=0)
        phase = np.cumsum(np.diff(state[:, 1], prepend=0) * np.geomspace(0.002, 0.3, 300))
        row = 128 + 100 * np.sin(phase[:, None] + np.arange(32) / 3)
        top = np.broadcast_to(row[:, None, :, None], (300, 32, 32, 3)).astype(np.uint8)
        episodes.append({"state": state, "top": top[(STEPS - 40 * (number == 3)).clip(0)]})
    report = demoreel.score(demoreel.from_episodes(episodes, fps=30), workers=1)
    assert {e.episode: e.lags for e in report.episodes if e.lags} == {3: {"top": 40}}


def test_check_and_score_agree_on_idleness_units_and_frozen_cameras(motion, images):
    codes = {"idle-episode": "idle", "unit-change": "wrong-unit", "frozen-camera": "camera-frozen"}
    for data, _, numbers in (motion, images):
        findings = demoreel.check(data, deep=True, workers=1).findings
        found = {(codes[f.code], f.episode) for f in findings if f.code in codes}
        # The planted lag repeats the first frame, which only `score` can explain.
        found.discard(("camera-frozen", numbers.get("camera-lag")))
        assert found == {(code, numbers[code]) for code in codes.values() if code in numbers}


def test_proposed_marks_drop_the_faults_and_correct_the_lags(motion, tmp_path):
    data, _, numbers = motion
    file = tmp_path / "marks.json"
    file.write_text(json.dumps({"version": 2, "reviewed": [numbers["jerky"]], "drop": [38]}))
    demoreel.score(data, save_marks=file, propose_subtasks=True, workers=1)
    left = {episode.origin.episode: episode for episode in edit.apply_marks(data, file)}
    kept = {numbers["jerky"], numbers["action-lag"]}
    assert set(range(40)) - left.keys() == {38, *numbers.values()} - kept
    late = numbers["action-lag"]
    np.testing.assert_array_equal(left[late]["action"][:200], demonstration(late)["action"][:200])
    spans = left[0].labels.subtasks
    assert [span.stop for span in spans] == pytest.approx([120, 210, 300], abs=3)
    assert [span.text for span in spans[:2]] == [
        f"move, then {v} the gripper" for v in ("close", "open")
    ]
    assert all(span.proposed for span in spans)


def test_the_remedies_for_cameras_work(images):
    data, report, numbers = images
    for code in ("cameras-swapped", "camera-lag"):
        number = numbers[code]
        (remedy,) = (f.remedy for f in report.findings if number in f.episodes)
        flag, value, _, only = remedy.split()
        fixed = edit.apply(data, only=only, **{flag[2:].replace("-", "_"): value})
        true = filmed(demonstration(number), 2 * number)
        if code == "camera-lag":
            true["wrist"] = data[number]["wrist"][flag_of(images, code).value :]
        assert [e.length for e in fixed if e.origin.episode != number] == [300] * 17
        for camera in ("top", "wrist"):
            np.testing.assert_array_equal(fixed[number][camera][:240], true[camera][:240])
            np.testing.assert_array_equal(fixed[0][camera][:], data[0][camera][:])


def test_a_trimmed_copy_is_found_by_its_images_alone():
    episodes = [{"wrist": filmed(demonstration(n), n)["wrist"]} for n in range(8)]
    episodes.append({"wrist": episodes[2]["wrist"][10:-10:2] // 4 * 4})
    report = demoreel.score(demoreel.from_episodes(episodes, fps=30), workers=1)
    assert [(e.episode, e.duplicates) for e in report.flagged] == [(8, (2,))]


def test_duplicates_are_found_among_many_episodes():
    episodes = [demonstration(n, 60) for n in range(300)]
    episodes += [both(episodes[n], lambda v: v + RANDOM.normal(0, 0.05, v.shape)) for n in (7, 150)]
    report = demoreel.score(dataset(episodes), workers=1)
    assert {e.episode: e.duplicates for e in report.episodes[300:]} == {300: (7,), 301: (150,)}
    assert sum(bool(e.duplicates) for e in report.episodes) == 4


def test_spellings_of_one_task_are_joined_and_other_tasks_are_not():
    variants = [
        "Pick up the cube.",
        "pick  up the cube",
        "pickup the cube",
        "pick up teh cube",
        "pick up the cubee",
    ]
    others = [
        "pick up the tube",
        "pick up the cubes",
        "move 1 5",
        "move 15",
        "move -15",
        "lock it",
        "block it",
    ]
    fixes = usual_spellings(["pick up the cube"] * 9 + variants + others)
    assert fixes == dict.fromkeys(variants, "pick up the cube")


@pytest.mark.parametrize("lengths", [[1], [2, 3, 4], [5, 5, 6, 300], [8] * 9])
def test_tiny_datasets_are_scored(lengths, tmp_path):
    whole = filmed(demonstration(0), 0)
    episodes = [
        {k: v[9 * n :][:steps] for k, v in whole.items() if k != "task"}
        for n, steps in enumerate(lengths)
    ]
    report = demoreel.score(dataset(episodes), workers=1, report=tmp_path / "page.html")
    assert sorted(e.rank for e in report.episodes) == list(range(1, len(lengths) + 1))
