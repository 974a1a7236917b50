"""`edit`, `merge` and `mirror`, and the faults that other tools have shown on LeRobot data."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

import demoreel
from demoreel.cli.main import commands
from demoreel.formats.lerobot import paths
from demoreel.options import EDITS, flag_name
from support import hdf5_files
from support.lerobot_files import TASKS, TOP, action, write_lerobot
from support.outputs import Output, decode, digests, expected_paint
from support.painted import read_paint


def run(*arguments, code=0):
    result = CliRunner().invoke(commands, [*map(str, arguments), "--workers", "1"])
    assert result.exit_code == code, result.output
    return result.output


def frames_of(folder):
    return [frame for path in sorted(folder.rglob("*.mp4")) for frame in decode(path)[1]]


@pytest.fixture
def source(tmp_path):
    return write_lerobot(tmp_path / "source")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_the_manual_lists_every_edit_option():
    manual = (Path(__file__).parents[2] / "docs/editing.md").read_text()
    assert [name for name in EDITS if f"`{flag_name(name)}" not in manual] == []


def test_options_apply_in_their_fixed_order_and_the_sidecar_maps_the_steps(source, out):
    run(
        *("edit", source, out, "--make-split", "val=50%", "--resize", "20x30", "--to-delta"),
        *("action[0]=state[step]", "--affine", "action[2]=-1,1", "--rename", "top=front"),
        *("--resample", 5, "--delta", "none", "--shift-actions", 1, "--trim", "1:"),
        *("--task", "wipe", "--min-length", 5, "--delete", 0, "--verify"),
    )
    output = Output(out)
    assert [edit["edit"] for edit in output.sidecar["edits"] if edit["edit"] != "order"] == [
        *("delete", "select", "set_task", "trim", "shift_actions", "resample"),
        *("rename", "affine", "to_delta", "resize", "make_split"),
    ]
    assert set(output.info["splits"]) == {"train", "val"}
    assert output.info["features"]["observation.images.front"]["shape"] == [20, 30, 3]
    rows = [
        (row["source_episode"], int(row["source_first_step"] + step * row["source_stride"]))
        for row in output.sidecar_episodes()
        for step in range(row["length"])
    ]
    assert sorted(rows) == [(2, 1), (2, 3), (2, 5), (3, 1), (3, 3)]
    assert output.painted("observation.images.front") == [(*row, 0) for row in rows]
    later = [action(episode, 8)[step + 1] * [1, 1, -1] + [-step, 0, 1] for episode, step in rows]
    assert np.array_equal(output.values("action"), later)
    assert output.step_tasks() == ["wipe"] * 5


def test_deleting_copies_packets_so_the_kept_pixels_are_identical(tmp_path, out):
    source = write_lerobot(tmp_path / "source", lengths=[4] * 5, per_file=5)
    run("edit", source, out, "--delete", "1,3")
    kept = [frame for row, frame in enumerate(frames_of(source)) if row // 4 not in (1, 3)]
    assert np.array_equal(Output(out).frames(TOP), kept)


def test_only_an_episode_that_starts_between_keyframes_is_encoded_and_that_is_said(tmp_path, out):
    source = write_lerobot(tmp_path / "source", lengths=[4, 3, 5], per_file=3)
    said = run("edit", source, out, "--delete", "1")
    assert Output(out).painted(TOP) == expected_paint({0: 4, 2: 5})
    assert np.array_equal(Output(out).frames(TOP)[:4], frames_of(source)[:4])
    assert "keyframe" in said
    assert "1 episode of the source: 2" in said


def test_surplus_frames_of_a_discarded_take_do_not_shift_the_next_episode(tmp_path, out):
    source = write_lerobot(tmp_path / "source", lengths=[20, 6], frames=[30, 6])
    run("edit", source, out, "--trim", "2:")
    expected = [paint for paint in expected_paint([20, 6]) if paint[1] >= 2]
    assert Output(out).painted(TOP) == expected


def test_every_merged_row_has_the_image_it_had_across_new_files(tmp_path, out, monkeypatch):
    sources = [write_lerobot(tmp_path / "a"), write_lerobot(tmp_path / "b", lengths=(2, 8, 4, 2))]
    monkeypatch.setattr(paths, "VIDEO_FILE_MB", 0.002)
    run("merge", *sources, "-o", out, "--verify")
    assert 1 < len(list(out.rglob("*.mp4"))) < 8
    assert np.array_equal(Output(out).frames(TOP), frames_of(sources[0]) + frames_of(sources[1]))
    assert [row["source_dataset"] for row in Output(out).sidecar_episodes()] == [*"aaaabbbb"]


def test_a_merge_of_versions_and_formats_takes_the_first_ones_format(tmp_path, source, out):
    old = write_lerobot(tmp_path / "old", "v2.1", (2, 2))
    demoreel.write(demoreel.open(old), tmp_path / "rlds", "rlds", workers=1)
    run("merge", source, old, tmp_path / "rlds", "-o", out)
    assert Output(out).painted(TOP) == expected_paint([6, 4, 8, 6]) + expected_paint([2, 2]) * 2
    assert Output(out).step_tasks()[-4:] == [TASKS[0]] * 2 + [TASKS[1]] * 2


def test_sources_that_do_not_fit_are_edited_one_by_one(tmp_path, source, out):
    other = write_lerobot(tmp_path / "other", lengths=(6,), fps=20, size=(80, 80))
    assert "--resample 10" in run("merge", source, other, "-o", out, code=2)
    fitting = ("--resample", 10, "--delta", "none", "--resize", "40x40", "--rename", "top=front")
    run("merge", source, other, "-o", out, *fitting, "--episodes", "3-4")
    painted = Output(out).painted("observation.images.front")
    assert painted == expected_paint({3: 6}) + expected_paint([6])[::2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("edit {src} {out} --delete 14", "no episode 14"),
        ("edit {src} {out} --episodes 0-1 --delete 14", "no episode 14"),
        ("edit {src} {src} --delete 1 --overwrite", "overlaps the source"),
        ("edit {src} {src}/inner --delete 1", "overlaps the source"),
        ("merge {src} {src} -o {src}/inner", "overlaps the source"),
        ("edit {src} {out} --delete 0-3", "no episodes to write"),
        ("edit {src} {out} --trim 5", "--trim cannot read"),
        ("edit {src} {out} --resize 20x", "--resize cannot read"),
        ("edit {src} {out} --affine action", "--affine cannot read"),
        ("edit {src} {out} --make-split val=a", "--make-split cannot read"),
        ("edit {src} {out} --rename top", "--rename cannot read"),
        ("edit {src} {out} --fit crop", "without --resize"),
        ("edit {src} {out} --tasks-from {out}.csv", "cannot be read"),
        ("mirror {src} {out}", "not recognised as ALOHA"),
        ("mirror {src} {out} --spec panda", "neither a file nor built in"),
        ("mirror {src} --dataset_dir {src}", "Give either"),
        ("mirror --dataset_dir {src} --trim 1:", "--trim does not go with"),
    ],
)
def test_a_bad_request_writes_nothing_and_leaves_the_source(source, out, arguments, message):
    before = digests(source)
    assert message in run(*arguments.format(src=source, out=out).split(), code=2)
    assert digests(source) == before
    assert list(source.parent.iterdir()) == [source]


def test_marks_and_instructions_may_name_episodes_that_are_not_chosen(source, out, tmp_path):
    (tmp_path / "marks.json").write_text('{"drop": [0], "keep": {"2": [[0, 2], [4, 6]]}}')
    (tmp_path / "tasks.csv").write_text("episode,task\n0,a\n2,b\n")
    files = ("--marks", tmp_path / "marks.json", "--tasks-from", tmp_path / "tasks.csv")
    run("edit", source, out, "--episodes", "1-2", *files)
    assert Output(out).step_tasks() == [TASKS[1]] * 4 + ["b"] * 4
    assert [step for _, step, _ in Output(out).painted(TOP)] == [0, 1, 2, 3, 0, 1, 4, 5]


def test_a_video_is_turned(source, out):
    run("edit", source, out, "--rotate-180", "all")
    painted = [read_paint(frame[::-1, ::-1]) for frame in Output(out).frames(TOP)]
    assert painted == expected_paint([6, 4, 8, 6])


def test_robomimic_stays_robomimic_with_its_masks_and_next_observations(tmp_path):
    file = hdf5_files.write_robomimic(tmp_path / "a.hdf5", masks={"train": [0, 1], "valid": [2]})
    sizes = ("--resize", "20x20", "--resize", "agentview_image=30x30")
    run("edit", file, tmp_path / "b.hdf5", "--delete", 0, "--trim", "1:-1", *sizes)
    with h5py.File(tmp_path / "b.hdf5") as edited:
        demo = edited["data/demo_1"]
        assert (edited["data"].attrs["total"], demo.attrs["num_samples"]) == (3, 2)
        assert edited["mask/valid"][:].tolist() == [b"demo_1"]
        assert demo["obs/robot0_eye_in_hand_image"].shape == (2, 20, 20, 3)
        assert demo["obs/agentview_image"].shape == (2, 30, 30, 3)
        assert list(map(read_paint, demo["next_obs/agentview_image"])) == [(2, 2, 0), (2, 3, 0)]


def test_mirror_takes_the_old_scripts_flags(tmp_path):
    folder = hdf5_files.write_aloha(tmp_path / "aloha", (2, 2))
    assert "Would write" in run("mirror", "--dataset_dir", folder, "--dry-run")
    assert not list(folder.glob("*mirror*"))
    assert "mirror_episode_0.hdf5" in run("mirror", "--dataset_dir", folder, "--num_episodes", 1)
    assert "does not exist" in run("mirror", "--dataset_dir", folder, "--num_episodes", 3, code=1)


def test_both_halves_get_act_names_and_a_preview(tmp_path, out):
    folder = hdf5_files.write_aloha(tmp_path / "aloha", (2, 3))
    run("mirror", folder, out, "--keep-original", "--verify")
    names = [f"{half}episode_{n}.hdf5" for half in ("", "mirror_") for n in (0, 1)]
    assert sorted(path.name for path in out.glob("*.hdf5")) == names
    assert json.loads((out / "demoreel.json").read_text())["edits"][0]["edit"] == "mirror"
    run("render", folder, tmp_path / "look", "--mirror", "--layout=side-by-side", "--limit=1")
    tiles = np.split(decode(tmp_path / "look/episode_0_side_by_side.mp4")[1][1], 3, axis=1)
    assert [read_paint(tile[:, ::-1]) for tile in tiles] == [(0, 1, 0), (0, 1, 2), (0, 1, 1)]
