import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import demoreel
from demoreel import edit
from demoreel.cli.main import commands
from demoreel.contract.findings import KINDS
from demoreel.viewer.evidence import group_findings
from support import hdf5_files, ros_logs
from support.damage import CAM, DATA, cell, damaged, in_hdf5, in_json, shorten
from support.lerobot_files import TOP, write_lerobot
from support.memory import in_memory, numbered_episode
from support.painted import paint, read_paint


def run(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)))


def found(report, code):
    return [finding for finding in report.findings if finding.code == code]


def check(source, **options):
    return demoreel.check(source, **({"workers": 1} | options))


def walk(seed, length=120, width=3):
    """Smooth bursts of movement, with rests between."""
    random = np.random.default_rng(seed)
    moving = np.repeat(random.random(length // 4) < 0.5, 4)[:, None]
    return (random.normal(size=(length, width)) * moving).cumsum(axis=0)


def test_the_manual_lists_every_code():
    manual = (Path(__file__).parents[2] / "docs/checking.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \| (error|warning|info) \| (\w+) \|", manual, re.MULTILINE)
    assert sorted(rows) == sorted((code, *kind[:2]) for code, kind in KINDS.items())


def test_exit_codes_and_json(sound, tmp_path):
    assert run("check", sound["v3"], "--strict").exit_code == 0
    warned = damaged("no statistics", sound, tmp_path / "a")
    assert [run("check", warned, *more).exit_code for more in ([], ["--strict"])] == [0, 1]
    result = run("check", damaged("NaN", sound, tmp_path / "b"), "--json")
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["ok"], printed["counts"]["error"]) == (1, False, 1)
    (finding,) = printed["findings"]
    assert [finding[key] for key in ("file", "episode", "field", "step")] == [DATA, 2, "action", 2]
    assert "NaN" in finding["effect"]
    assert "repair" in finding["remedy"]
    assert run("check", sound["v3"], "--for", "nothing").exit_code == 2
    assert "holds no dataset" in run("check", tmp_path / "b").stderr


def test_many_alike_are_grouped_and_names_stay_text():
    episodes = [numbered_episode(e, 3, cameras=()) for e in range(9)]
    for episode in episodes:
        episode["x\x1b[2J"] = np.full(3, np.nan)
    report = check(in_memory(episodes))
    assert report.ok
    assert str(report).count("[not-finite]") == 1
    assert "warning [not-finite] in 9 episodes: 0-8" in str(report)
    assert "and 6 more" in str(report)
    assert "\x1b" not in str(report)


def test_workers_and_a_selection_agree_with_one_process(sound, tmp_path):
    root = damaged("spoilt packet", sound, tmp_path)
    alone = check(root, deep=True)
    assert [f.episode for f in alone.errors] == [1]
    assert check(root, deep=True, workers=2).findings == alone.findings
    assert check(root, deep=True, episodes="0,2-3").ok
    assert check(root).ok


def test_an_edit_is_not_held_against_the_stored_statistics(sound):
    assert check(edit.trim(demoreel.open(sound["ours"]), 2, 9), deep=True).ok


def test_the_viewer_takes_the_findings(sound, tmp_path):

    dataset = demoreel.open(damaged("NaN", sound, tmp_path))
    rows = check(dataset).findings
    assert [(f["code"], f["step"]) for f in group_findings(rows)[2]] == [("not-finite", 2)]


@pytest.mark.parametrize(
    ("lag", "increments", "expected"),
    [
        (2, False, ("note", "the state follows the action by 2 steps")),
        (1, True, ("note", "the state follows the action by 1 step")),
        (9, False, ("action-lag", "the state follows the action by 9 steps")),
        (-4, False, ("action-lag", "the state comes before the action by 4 steps")),
    ],
)
def test_the_lag_of_the_state(lag, increments, expected):
    episodes = []
    for targets in map(walk, range(3)):
        action = np.diff(targets, axis=0, prepend=0) if increments else targets
        episodes.append(
            {"action": action[10:-10], "observation/state": np.roll(targets, lag, 0)[10:-10]}
        )
    (finding,) = check(in_memory(episodes), deep=True).findings
    assert (finding.code, finding.text.partition(" (")[0]) == expected


@pytest.mark.parametrize("shift", [0, 5, -5])
def test_a_video_shifted_with_no_change_in_length(shift, tmp_path):
    episodes = []
    for state in (walk(seed, width=1) for seed in range(3)):
        phase = np.roll(state, shift, 0)[10:-10] / 8 + np.arange(32) / 5
        row = (128 + 100 * np.sin(phase)).astype(np.uint8)
        frames = np.broadcast_to(row[:, None, :, None], (100, 32, 32, 3))
        state = state[10:-10].astype(np.float32)
        episodes.append({"action": state, "observation/state": state, "observation/top": frames})
    demoreel.write(in_memory(episodes), tmp_path / "out", workers=1)
    texts = {f.text[:30] for f in found(check(tmp_path / "out", deep=True), "video-lag")}
    order = {0: set(), 5: {"after "}, -5: {"before"}}[shift]
    assert texts == {f"the image moves 5 steps {word}" for word in order}


def test_a_resting_robot_does_not_make_a_frozen_camera():
    steps = np.r_[np.zeros(30, int), np.arange(10)]
    episode = {name: np.asarray(values)[steps] for name, values in numbered_episode(0, 10).items()}
    assert not found(check(in_memory([episode]), deep=True), "frozen-camera")


def test_a_resting_joint_that_twitches_makes_no_jump(samples):
    """The CR5's fifth joint moves once, by 0.0007 rad, while others cover 0.3 rad."""
    jumps = found(check(samples / "lerobot/cr5"), "sudden-jump")
    assert {finding.text.split()[1] for finding in jumps} == {"joint_1"}


def test_clocks_lengths_and_duplicates():
    episodes = [numbered_episode(e, 90 if e == 5 else 12, cameras=()) for e in (0, 1, 2, 3, 1, 5)]
    for episode in episodes:
        episode["timestamp"] = np.arange(len(episode["action"])) * 50.0
    episodes[1]["timestamp"][7] = 0
    episodes[2]["timestamp"][4:] += 500
    findings = check(in_memory(episodes)).findings
    assert {(f.code, f.episode, f.step) for f in findings} == {
        ("time-order", 1, 7),
        ("step-gap", 2, 4),
        ("wrong-rate", None, None),
        ("duplicate-episode", 4, None),
        ("outlying-episode", 5, None),
    }
    assert not found(check(in_memory(episodes, fps=20.0)), "wrong-rate")


def test_a_note_that_several_fields_share_names_each(tmp_path):
    wide = {"action": np.ones((3, 2)), "observation/state": np.ones((3, 2))}
    demoreel.write(in_memory([wide]), tmp_path / "out", names="source", workers=1)
    text = str(check(tmp_path / "out"))
    assert re.findall(r"field (\S+): it is float64", text) == ["action", "observation.state"]


def test_every_open_x_schema_gives_findings(samples):
    """They are descriptions without shards, and most are of ArrayRecord copies."""
    described = sorted(samples.glob("rlds/oxe_schemas/**/dataset_info.json"))
    assert len(described) > 60
    for file in described:
        info, report = json.loads(file.read_text()), check(file.parent, trainer="openvla")
        assert str(report)
        codes = {finding.code for finding in report.errors} - {"trainer-refuses"}
        if info.get("fileFormat") == "array_record":
            assert "ArrayRecord" in report.errors[0].text, file
        else:
            assert codes in ({"missing-file"}, {"unreadable-dataset"}), file


@pytest.mark.parametrize(
    ("destination", "format", "message"),
    [("v2", None, "already exists"), ("v3/copy", None, "overlaps"), ("new", "hdf", "cannot write")],
)
def test_a_repair_refuses_its_output_before_checking(
    sound, monkeypatch, destination, format, message
):
    monkeypatch.delattr("demoreel.api.checking.run_checks")
    with pytest.raises(demoreel.DemoreelError, match=message):
        demoreel.repair(sound["v3"], sound["v3"].parent / destination, format)


def test_a_repair_says_when_nothing_was_wrong(sound, tmp_path):
    for source, is_sound in ((sound["v3"], True), (damaged("NaN", sound, tmp_path), False)):
        report = demoreel.repair(source, tmp_path / "copy", dry_run=True, workers=1)
        assert ("Nothing needs fixing." in str(report)) == is_sound


def test_a_code_does_not_follow_from_the_words_of_a_message(sound, tmp_path):
    root = shutil.copytree(sound["v3"], tmp_path / "v3")
    in_json("meta/info.json", lambda info: info.update(splits={"rows are out of order": "x"}))(root)
    assert [f.code for f in check(root).findings if "the split" in f.text] == ["reader-warning"]


def test_a_dry_run_writes_nothing_and_the_source_stays(sound, tmp_path):
    root = damaged("video shifted", sound, tmp_path)
    cell(DATA, "action", 0, [np.inf, 0, 0])(root)
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    result = run("repair", root, tmp_path / "copy", "--dry-run", "--workers", 1)
    assert re.search(r"Fixed:.*shifted-video.*Left out:.*not-finite", result.stdout, re.DOTALL)
    assert "Would write 3 episodes" in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["damaged"]
    result = run("repair", root, tmp_path / "copy", "--json", "--workers", 2)
    assert json.loads(result.stdout)["kept"] == [1, 2, 3]
    assert before == {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_changed_file_is_never_passed_off_as_mended(sound, tmp_path):
    result = run("repair", damaged("bit rot", sound, tmp_path), tmp_path / "copy", "--workers", 1)
    assert result.exit_code == 1
    assert re.search(r"Unchanged:\s+error \[changed-file\]", result.stdout)


def test_an_episode_table_is_rebuilt_across_files(tmp_path):
    lengths = (6, 4, 8, 6, 2)
    root = write_lerobot(tmp_path / "source", lengths=lengths, per_file=2)
    shutil.rmtree(root / "meta/episodes")
    demoreel.repair(root, tmp_path / "copy", workers=1)
    seen = [[read_paint(f)[:2] for f in e[TOP]] for e in demoreel.open(tmp_path / "copy")]
    assert seen == [[(e, step) for step in range(length)] for e, length in enumerate(lengths)]


def test_absurd_counts_cost_no_time_or_memory(sound, tmp_path):
    root = shutil.copytree(sound["rlds"], tmp_path / "rlds")
    in_json("dataset_info.json", lambda i: i["splits"][0].update(shardLengths=[2, 10**7]))(root)
    with pytest.raises(demoreel.DamagedDataError, match="lists 10,000,000 episodes"):
        check(root)
    endless = in_memory([{"action": np.broadcast_to(np.float32(0), (2**31, 7))}])
    assert "2,147,483,648 steps are past the limit" in str(check(endless))


def test_a_log_that_was_cut_short(tmp_path):
    (tmp_path / "logs").mkdir()
    for episode in range(2):
        messages = [ros_logs.jpeg("/top", 100 * k, paint(episode, k)) for k in range(60)]
        ros_logs.write_log(log := tmp_path / f"logs/{episode}.mcap", messages)
    log.write_bytes(log.read_bytes()[: log.stat().st_size * 2 // 3])
    errors = check(tmp_path / "logs").errors
    assert [(f.code, f.file, f.episode) for f in errors] == [("truncated-file", "1.mcap", 1)]
    with pytest.raises(demoreel.UsageError, match="format="):
        demoreel.repair(tmp_path / "logs", tmp_path / "copy", workers=1)


def test_dropping_a_field_saves_its_episodes(tmp_path):
    root = hdf5_files.write_aloha(tmp_path / "aloha", (5, 4))
    in_hdf5("episode_1.hdf5", lambda file: shorten(file, CAM, 2))(root)
    report = demoreel.repair(root, tmp_path / "copy", drop="cam_high", workers=1)
    assert list(report.kept) == [0, 1]
    assert CAM not in demoreel.open(tmp_path / "copy").schema


@pytest.mark.parametrize(
    ("sample", "errors", "oddities"),
    [
        ("hdf5/aloha_like_curi1", [], ["no field holds actions", "no known recorder's layout"]),
        ("hdf5/robomimic_tfds_dummy", [], ["absent-split-member", "no env_args"]),
        ("hdf5/robosuite_v1_demos", [], ["there are no observations"]),
        ("lerobot/cr5", ["irregular-timestamps"], []),
        ("lerobot/g1_humanoid", ["missing-file"], ["94 episodes: 0,3,6,9-99", "inside a list"]),
        (
            "lerobot/groot_sim_picknplace",
            ["irregular-timestamps", "missing-file"],
            ["observation.images.egoview: the camera is declared", "float64"],
        ),
        ("lerobot/v1_pusht", [], []),
        ("rlds/octo_bridge_debug", [], ["[split-leak] in 25 episodes: 25-49"]),
        ("zarr/pusht_cchi_v7", [], ["float32 from 0 to 255", "an angle that wraps"]),
    ],
)
def test_real_samples(samples, sample, errors, oddities):
    report = check(samples / sample)
    assert sorted({finding.code for finding in report.errors}) == errors
    assert [text for text in oddities if text not in str(report)] == []
