"""Which files of a LeRobot dataset change, and what the result's own files then say."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import demoreel
from demoreel import edit
from demoreel.model.errors import DamagedDataError, DemoreelError, UsageError
from support import lerobot_files as files
from support import memory
from support.lerobot_files import TASKS, TOP, write_lerobot
from support.outputs import Output, digests, expected_paint, read_tables
from support.painted import read_paint

LENGTHS = (6, 4, 8, 6)
VIDEO = f"videos/{TOP}/chunk-000/file-00{{}}.mp4".format
DATA = "data/chunk-000/file-00{}.parquet".format


def with_statistics(root):
    (root / "meta/stats.json").write_text("{}")
    return root


@pytest.fixture
def root(tmp_path):
    return with_statistics(write_lerobot(tmp_path / "pick"))


def painted(root):
    return [read_paint(frame) for episode in demoreel.open(root) for frame in episode[TOP]]


def test_a_corrected_task_changes_no_data_file_and_no_video(root, update, stamps):
    before = stamps(root, "file-*")
    report = update(edit.set_tasks(demoreel.open(root), {TASKS[0]: "fold the towel"}))
    output = Output(root)
    assert output.tasks == ["fold the towel", TASKS[1]]
    assert [row["tasks"] for row in output.episodes] == [["fold the towel"], [TASKS[1]]] * 2
    changed = {name for name, stamp in stamps(root, "file-*").items() if before[name] != stamp}
    assert changed == {"meta/episodes/chunk-000/file-000.parquet"}
    assert not any(name.startswith(("data", "videos")) for name in report.files.written)


def test_one_episodes_task_rewrites_only_its_data_file(root, update, stamps):
    before = stamps(root)
    update(edit.set_tasks(demoreel.open(root), {3: "wave"}))
    after, output = stamps(root), Output(root)
    assert all(after[name] == before[name] for name in (DATA(0), VIDEO(0), VIDEO(1)))
    expected = [TASKS[0], TASKS[1], TASKS[0], "wave"]
    assert output.step_tasks() == np.repeat(expected, LENGTHS).tolist()
    assert output.stats["task_index"]["max"] == [2]


def test_a_task_that_falls_out_of_use_leaves_no_gap(root, update):
    update(edit.delete(demoreel.open(root), [0, 2]))
    output = Output(root)
    assert (output.tasks, output.info["total_tasks"]) == ([TASKS[1]], 1)
    assert set(output.values("task_index")) == {0}


def test_a_split_or_a_label_changes_only_metadata(root, update, stamps):
    before = stamps(root)
    update(edit.make_split(demoreel.open(root), {"val": 0.25}))
    update(edit.set_labels(demoreel.open(root), {1: {"success": True}}))
    after = stamps(root)
    assert all(after[name] == before[name] for name in (DATA(0), DATA(1), VIDEO(0), VIDEO(1)))
    assert [row["success"] for row in Output(root).episodes] == [None, True, None, None]
    assert [entry["edit"] for entry in Output(root).sidecar["edits"]] == [
        "make_split",
        "set_labels",
    ]
    assert sorted(map(len, demoreel.open(root).splits.values())) == [1, 3]


def test_deleting_repacks_only_the_video_that_held_the_episode(root, update, stamps):
    before = stamps(root)
    update(edit.delete(demoreel.open(root), [0]), verify=True)
    output = Output(root)
    assert stamps(root)[VIDEO(1)] == before[VIDEO(1)]
    assert output.painted(TOP) == expected_paint({1: 4, 2: 8, 3: 6})
    assert output.values("index").tolist() == list(range(18))
    assert output.values("episode_index").tolist() == [0] * 4 + [1] * 8 + [2] * 6
    actions = np.concatenate([files.action(e, LENGTHS[e]) for e in (1, 2, 3)])
    np.testing.assert_allclose(output.stats["action"]["mean"], actions.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(output.stats["action"]["q10"], np.quantile(actions, 0.1, axis=0))


def test_file_numbers_rise_with_the_episodes(root, update, stamps):
    """lerobot goes on recording at the number after the last episode's, whatever is there."""
    before = stamps(root)
    marks = root.parent / "marks.json"
    marks.write_text(json.dumps({"version": 1, "keep": {"0": [[1, 5]]}}))
    update(edit.apply_marks(demoreel.open(root), marks))
    output = Output(root)
    assert [row[f"videos/{TOP}/file_index"] for row in output.episodes] == [0, 1, 2, 2]
    assert stamps(root)[VIDEO(2)] == before[VIDEO(1)]
    assert output.painted(TOP) == expected_paint(LENGTHS)[1:5] + expected_paint(LENGTHS)[6:]


@pytest.mark.parametrize("version", ["v2.1", "v2.0"])
def test_version_2_renames_the_videos_after_a_deleted_one(tmp_path, update, stamps, version):
    root = write_lerobot(tmp_path / "pick", version)
    before = sorted(stamps(root, "*.mp4").items())
    update(edit.delete(demoreel.open(root), [1]))
    after = sorted(stamps(root, "*.mp4").items())
    assert [name for name, _ in after] == [name for name, _ in before[:3]]
    assert [stamp for _, stamp in after] == [before[n][1] for n in (0, 2, 3)]
    assert painted(root) == expected_paint({0: 6, 2: 8, 3: 6})
    assert json.loads((root / "meta/info.json").read_text())["codebase_version"] == version
    last = pq.read_table(root / "data/chunk-000/episode_000002.parquet").to_pydict()
    assert (last["index"], last["episode_index"]) == (list(range(14, 20)), [2] * 6)


@pytest.mark.parametrize("images", [False, True])
def test_appending_leaves_every_data_file_and_video_alone(tmp_path, append, stamps, images):
    root = with_statistics(write_lerobot(tmp_path / "pick", images=images))
    files.change_info(root, lambda info: info.update(splits={"val": "0:1", "train": "1:4"}))
    more = write_lerobot(tmp_path / "more", "v2.1", (3, 5), encoding="av1")
    before = stamps(root / "data") | stamps(root / "videos")
    append(root, edit.set_task(demoreel.open(more), "wave"), verify=True)
    output = Output(root)
    assert before.items() < (stamps(root / "data") | stamps(root / "videos")).items()
    frames = output.images(TOP) if images else output.frames(TOP)
    assert list(map(read_paint, frames)) == expected_paint(LENGTHS) + expected_paint((3, 5))
    assert output.info["splits"] == {"val": "0:1", "train": "1:6"}
    assert output.step_tasks()[-9:] == [TASKS[1], *["wave"] * 8]
    assert len({pq.read_schema(path) for path in root.glob("data/*/*")}) == 1


def test_camera_statistics_follow_the_episodes(tmp_path, update, append):
    def record(name, levels):
        with demoreel.create(tmp_path / name, fps=10) as recorder:
            for level in levels:
                frames = np.full((4, 32, 32, 3), level, np.uint8)
                recorder.add_episode(
                    {TOP: frames, "action": np.zeros((4, 2), np.float32)}, task="t"
                )
        return tmp_path / name

    root = record("grey", [51, 102])
    append(root, record("light", [204]))
    update(edit.delete(demoreel.open(root), [0]))
    stats = {name: np.mean(value) for name, value in Output(root).stats[TOP].items()}
    found = [stats[name] for name in ("min", "max", "mean", "std", "q10", "q90")]
    assert found == pytest.approx([0.4, 0.8, 0.6, 0.2, 0.4, 0.8], abs=0.015)


def test_what_other_tools_and_the_user_added_stays(root, update, append, tmp_path):
    files.change_info(root, lambda info: info.update(lab={"room": 3}))
    files.change_info(root, lambda info: info["features"]["action"].update(unit="rad"))
    table = root / "meta/episodes/chunk-000/file-000.parquet"
    days = pa.array([10, 11, 12, 13], pa.date32())
    files.change_table(table, files.with_column("day", lambda _: days))
    theirs = {"README.md": "mine", "meta/notes.txt": "a", "data/chunk-000/file-007.parquet": "b"}
    for name, text in theirs.items():
        (root / name).write_text(text)
    (root / DATA(1)).chmod(0o600)
    update(edit.delete(demoreel.open(root), [1]))
    append(root, write_lerobot(tmp_path / "more", lengths=(2,)))
    info = json.loads((root / "meta/info.json").read_text())
    assert (info["lab"], info["features"]["action"]["unit"]) == ({"room": 3}, "rad")
    assert (
        read_tables(root / "meta/episodes")["day"].to_pylist()
        == days.take([0, 2, 3, None]).to_pylist()
    )
    assert {name: (root / name).read_text() for name in theirs} == theirs
    assert (root / DATA(1)).stat().st_mode & 0o777 == 0o600
    assert not (root / "sidecar/source").exists()


def test_a_renamed_camera_moves_its_videos(root, update, stamps):
    before = sorted(stamps(root, "*.mp4").values())
    update(edit.rename(demoreel.open(root), {"top": "front"}))
    assert sorted(stamps(root, "*.mp4").values()) == before
    output = Output(root)
    assert output.painted("observation.images.front") == expected_paint(LENGTHS)
    assert not any(TOP in name for name in [*output.info["features"], *output.episodes[0]])


def test_scores_and_subtasks_follow_their_episodes(root, update):
    files.add_labels(root, LENGTHS)
    update(edit.delete(demoreel.open(root), [0]), verify=True)
    (scores,) = root.glob("scores/*.parquet")
    first = pq.read_table(scores).slice(0, 1).to_pylist()[0]
    assert (first["episode_index"], first["index"], first["progress"]) == (0, 1, 1 + 1 / 8)
    assert demoreel.open(root)[0].labels.subtasks[1].start == 3


def test_a_first_subtask_adds_its_column_and_touches_no_video(root, update, stamps):
    before = stamps(root, "*.mp4")
    update(edit.set_labels(demoreel.open(root), {2: {"subtasks": [[0, 8, "reach"]]}}))
    cells = Output(root).data["language_persistent"].to_pylist()
    assert [bool(cell) for cell in cells] == [False] * 10 + [True] * 8 + [False] * 6
    assert stamps(root, "*.mp4") == before


def test_a_dry_run_names_the_files_and_changes_none(root, update):
    before, sizes = (
        digests(root.parent),
        {n: (root / n).stat().st_size for n in (DATA(1), VIDEO(1))},
    )
    report = update(edit.delete(demoreel.open(root), [2, 3]), dry_run=True)
    assert digests(root.parent) == before
    assert report.files.deleted == sizes
    assert all(name.startswith("meta/") for name in report.files.written)
    assert update(edit.delete(demoreel.open(root), [2, 3])).files.deleted == sizes


def test_a_corrupt_episode_stops_the_change_unless_it_may_be_skipped(tmp_path, update, append):
    root = write_lerobot(tmp_path / "pick", "v2.1")
    next(root.rglob("episode_000001.mp4")).unlink()
    before = digests(root)
    with pytest.raises(DamagedDataError, match="video is missing"):
        update(edit.set_task(demoreel.open(root), "wave"))
    with pytest.raises(DamagedDataError, match="Nothing can be added"):
        append(root, write_lerobot(tmp_path / "more"), skip_bad=True)
    assert digests(root) == before
    update(edit.set_task(demoreel.open(root), "wave"), skip_bad=True)
    assert painted(root) == expected_paint({0: 6, 2: 8, 3: 6})


def test_videos_that_are_not_downloaded_are_not_erased(root, update):
    for video in root.rglob("*.mp4"):
        video.unlink()
    with pytest.raises(DemoreelError, match="none of its videos"):
        update(edit.set_task(demoreel.open(root), "wave"))


def test_what_cannot_change_in_place_is_refused(root, update, append):
    dataset = demoreel.open(root)
    with pytest.raises(UsageError, match="no episode would be left"):
        update(dataset[:0])
    with pytest.raises(UsageError, match="only one dataset"):
        update(edit.merge([dataset, dataset]))
    with pytest.raises(UsageError, match="overlaps the source"):
        append(root, root)
    assert sorted(path.name for path in root.parent.iterdir()) == ["pick"]


def test_a_real_clock_stays_in_the_timestamp_column(root, update, stamps):
    jitter = files.with_column("timestamp", lambda table: np.array(table["timestamp"]) * 1.01)
    for name in (DATA(0), DATA(1)):
        files.change_table(root / name, jitter)
    before = stamps(root / "data")
    update(edit.set_tasks(demoreel.open(root), {TASKS[0]: "wave"}), verify=True)
    assert stamps(root / "data") == before
    update(edit.delete(demoreel.open(root), [0]), verify=True)
    assert Output(root).values("timestamp")[1] == pytest.approx(0.101)


def test_a_copy_of_a_held_out_episode_is_held_out_and_no_stored_one_moves(tmp_path, append):
    with demoreel.create(tmp_path / "pick", fps=10) as recorder:
        for split in ("val", "train"):
            recorder.add_episode({"action": files.action(0, 6)}, task="t", split=split)
    with demoreel.create(tmp_path / "more", fps=10) as recorder:
        for number in (0, 1):
            recorder.add_episode({"action": files.action(number, 6)}, task="t")
    append(tmp_path / "pick", tmp_path / "more")
    splits = demoreel.open(tmp_path / "pick").splits
    assert {name: list(members) for name, members in splits.items()} == {
        "val": [0, 2],
        "train": [1, 3],
    }


def test_version_2_0_pools_camera_statistics_without_any_of_single_episodes(tmp_path, append):
    root = write_lerobot(tmp_path / "pick", "v2.0", (6, 6))
    stored = {"min": 0.0, "max": 0.1, "mean": 0.05, "std": 0.0}
    entry = {name: [[[value]]] * 3 for name, value in stored.items()}
    (root / "meta/stats.json").write_text(json.dumps({TOP: entry}))
    append(root, write_lerobot(tmp_path / "more", lengths=(4,)))
    added = np.mean(demoreel.open(root)[2][TOP], axis=(0, 1, 2)) / 255
    found = json.loads((root / "meta/stats.json").read_text())[TOP]
    assert list(found) == list(stored)
    np.testing.assert_allclose(np.ravel(found["mean"]), 0.75 * 0.05 + 0.25 * added, atol=0.01)


def test_every_line_of_version_2_gets_subtasks_once_one_has_any(tmp_path, update):
    root = write_lerobot(tmp_path / "pick", "v2.1", (6, 4))
    update(edit.set_labels(demoreel.open(root), {1: {"subtasks": [[0, 4, "reach"]]}}))
    lines = map(json.loads, (root / "meta/episodes.jsonl").read_text().splitlines())
    assert [line["sub_tasks"] for line in lines] == [[], [{"start": 0, "end": 4, "text": "reach"}]]


def converted(path, format="lerobot-v2.1", change=lambda data: data):
    demoreel.write(change(memory.numbered((4, 4))), path, format, workers=1, quiet=True)
    return demoreel.open(path)


def test_a_generated_modality_file_follows_the_edits(tmp_path, update):
    data = converted(tmp_path / "out")
    update(edit.apply(data, rename="top=front", drop="wrist", dims="action[0:2]"))
    modality = json.loads((data.path / "meta/modality.json").read_text())
    assert modality["video"] == {"front": {"original_key": "observation.images.front"}}
    assert list(modality["action"].values()) == [{"start": 0, "end": 2}]
    assert list(modality["state"].values()) == [{"start": 0, "end": 2}]


def test_a_modality_file_that_an_earlier_release_stored_twice_stays(tmp_path, update):
    data, name = converted(tmp_path / "out"), "meta/modality.json"
    content = (data.path / name).read_bytes()
    (data.path / "sidecar/source/meta").mkdir(parents=True)
    (data.path / "sidecar/source" / name).write_bytes(content)
    sidecar = json.loads((data.path / "demoreel.json").read_text())
    (data.path / "demoreel.json").write_text(json.dumps(sidecar | {"auxiliary_files": [name]}))
    update(edit.set_task(demoreel.open(data.path), "wave"))
    assert (data.path / name).read_bytes() == content


def test_a_new_split_leaves_one_parquet_file_for_each_episode(tmp_path, update):
    """lerobot 0.3.3 asserts this whenever it saves an episode."""
    data = converted(tmp_path / "out")
    update(edit.make_split(data, {"val": 0.5}))
    assert len(list(data.path.rglob("*.parquet"))) == 2


def test_subtask_proportions_are_computed_again(tmp_path, update):
    labels = {n: {"subtasks": [(0, 2, "reach"), (2, 4, "grasp")]} for n in range(2)}
    data = converted(tmp_path / "out", "lerobot", lambda data: edit.set_labels(data, labels))
    update(edit.trim(data, 1))
    shares = json.loads((data.path / "meta/temporal_proportions_sparse.json").read_text())
    assert shares == pytest.approx({"reach": 1 / 3, "grasp": 2 / 3})


def test_a_camera_in_the_sidecar_stays_exact(tmp_path, samples, update):
    source, root = demoreel.open(samples / "hdf5/robomimic_tfds_dummy", fps=20), tmp_path / "out"
    demoreel.write(source, root, workers=1, quiet=True)
    update(demoreel.edit.set_tasks(demoreel.open(root), {0: "lift the cube"}))
    after, camera = demoreel.open(root), "obs/agentview_image"
    assert after[0]["task"][0] == "lift the cube"
    pairs = [(a, b) for a, b in zip(source, after, strict=True) if camera in a]
    assert pairs
    for old, new in pairs:
        np.testing.assert_array_equal(new[camera][:], old[camera][:])
