"""Labels follow every edit, and are written where trainers read them. pyarrow reads the outputs."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import demoreel
from demoreel import edit
from demoreel.model.errors import UsageError
from demoreel.model.label_columns import with_labels
from demoreel.model.labels import Event, Labels, Score, Span
from support.lerobot_files import TOP, add_labels, change_table, with_column, write_lerobot
from support.memory import numbered

LENGTHS = (8, 6, 8)


@pytest.fixture
def source(tmp_path):
    return add_labels(write_lerobot(tmp_path / "in", lengths=LENGTHS), LENGTHS)


@pytest.fixture
def write(tmp_path):
    def write(data, name="out", format="lerobot"):
        demoreel.write(data, tmp_path / name, format, workers=1, verify=True)
        return tmp_path / name

    return write


def table(root, pattern):
    return [row for path in sorted(root.glob(pattern)) for row in pq.read_table(path).to_pylist()]


def subtasks(root):
    """Return each episode's subtasks, as (seconds, text)."""
    return [
        [(round(entry["timestamp"], 4), entry["content"]) for entry in row["language_persistent"]]
        for row in table(root, "data/*/*.parquet")
        if row["frame_index"] == 0
    ]


def events(root):
    return [
        (row["episode_index"], row["frame_index"], entry["camera"])
        for row in table(root, "data/*/*.parquet")
        for entry in row["language_events"]
    ]


def column(root, name):
    return [row[name] for row in table(root, "meta/episodes/*/*.parquet")]


def scores(root):
    return [tuple(row.values()) for row in table(root, "scores/reward.parquet")]


def proportions(root):
    return json.loads((root / "meta/temporal_proportions_sparse.json").read_text())


def test_lerobots_labels_are_read_and_their_fields_and_attributes_stay(source):
    episode = demoreel.open(source)[1]
    assert episode.labels == Labels(
        success=False,
        values={"operator": "person 1"},
        spans=(Span(0, 3, "reach"), Span(3, 6, "grasp")),
        events=(Event(3, "where?", "vqa", TOP),),
        scores={"reward": Score({"progress": [None, 1.125, 1.25, 1.375, 1.5, 1.625]})},
    )
    assert Labels.from_json(json.loads(json.dumps(episode.labels.to_json()))) == episode.labels
    trimmed = edit.trim(demoreel.open(source), 1)[1]
    assert json.loads(trimmed["language_persistent"][0])[1]["timestamp"] == pytest.approx(0.2)
    assert trimmed.attrs["sparse_subtask_end_frames"] == [2, 5]


def test_a_copy_has_the_same_labels_in_the_same_places(source, write):
    between_steps = [[0.25 + e / 10, length / 10] for e, length in enumerate(LENGTHS)]
    finer = with_column("sparse_subtask_end_times", lambda table: between_steps)
    change_table(source / "meta/episodes/chunk-000/file-000.parquet", finer)
    out = write(source)
    assert (subtasks(out), events(out)) == (subtasks(source), events(source))
    assert (scores(out), proportions(out)) == (scores(source), proportions(source))
    for name in ("sparse_subtask_names", "sparse_subtask_end_times", "success", "operator"):
        assert column(out, name) == column(source, name)
    assert pq.read_schema(out / "scores/reward.parquet").field("progress").type == "float"


@pytest.mark.parametrize("between", [None, "rlds", "lerobot-v2.1", "aloha"])
def test_labels_follow_edits_in_any_format(source, write, between):
    data = demoreel.open(write(source, "between", between) if between else source)
    data = edit.resample(edit.trim(edit.delete(data, [0]), 1, -1), 5, "none")
    out = write(edit.rename(data, {"top": "front"}))
    # Steps 1 and 3 of episode 1 are left, and steps 1, 3 and 5 of episode 2. Its grasp began at
    # step 4, which is now 0.3 s.
    assert subtasks(out) == [[(0, "reach"), (0.2, "grasp")], [(0, "reach"), (0.3, "grasp")]]
    assert events(out) == [(0, 1, "observation.images.front"), (1, 1, "observation.images.front")]
    assert column(out, "sparse_subtask_start_frames") == [[0, 1], [0, 2]]
    assert column(out, "sparse_subtask_end_times") == [[0.2, 0.4], [0.4, 0.6]]
    assert proportions(out) == pytest.approx({"reach": 7 / 12, "grasp": 5 / 12})
    assert column(out, "operator") == ["person 1", "person 2"]
    assert scores(out) == [
        *[(0, 0, 0, 1.125), (1, 0, 1, 1.375)],
        *[(2, 1, 0, 2.125), (3, 1, 1, 2.375), (4, 1, 2, 2.625)],
    ]


def test_a_corrected_rate_keeps_labels_on_their_steps(source, write):
    out = write(demoreel.open(source, fps=20))
    assert subtasks(out)[0] == [(0, "reach"), (0.1, "grasp")]
    assert column(out, "sparse_subtask_start_times")[0] == [0, 0.1]


def test_a_merge_with_an_unlabelled_set_keeps_the_columns(source, write, tmp_path):
    out = write(demoreel.open([write_lerobot(tmp_path / "plain", lengths=(4,)), source]))
    assert subtasks(out) == [[], *subtasks(source)]
    assert events(out) == [(1, 3, TOP), (2, 3, TOP), (3, 3, TOP)]
    assert column(out, "success") == [None, True, False, True]
    assert scores(out)[0] == (5, 1, 1, 0.125)


def test_appended_labels_get_their_new_numbers(source, tmp_path):
    plain = write_lerobot(tmp_path / "plain", lengths=(4,))
    demoreel.append(plain, source, workers=1)
    assert subtasks(plain) == [[], *subtasks(source)]
    assert column(plain, "success") == [None, True, False, True]
    assert scores(plain)[0] == (5, 1, 1, 0.125)


def test_events_name_the_outputs_cameras(source, write):
    given = {0: {"events": [Event(1, "where?", "vqa", "observation/top")]}}
    first = edit.set_labels(numbered([2], cameras=["top"]), given)
    assert events(write(first)) == [(0, 1, TOP)]
    merged = write(edit.merge([first, demoreel.open(source)[:1]]), "merged")
    assert events(merged) == [(0, 1, TOP), (1, 3, TOP)]


def test_open_x_success_is_a_label():
    data = with_labels(numbered([2, 2], attrs=[{"episode_metadata/success": np.True_}] * 2))
    assert data[0].labels.success is True
    changed = edit.set_labels(data, {0: {"success": False}, 1: {"success": None}})
    assert [episode.attrs for episode in changed] == [{"episode_metadata/success": False}, {}]


def test_dropping_a_language_column_or_a_camera_drops_its_labels(source, write):
    data = demoreel.open(source)
    out = write(edit.drop(data, "language_persistent,language_events"))
    assert not {"language_persistent", "language_events"} & set(table(out, "data/*/*.parquet")[0])
    assert column(out, "sparse_subtask_names") == column(source, "sparse_subtask_names")
    assert events(write(edit.drop(data, "top"), "blind")) == []


def test_computed_language_is_written_as_structs(write):
    rows = json.dumps([{"role": "user", "content": "lift", "style": "subtask", "timestamp": 0.2}])
    data = edit.compute(numbered([4]), "language_persistent", lambda e: [rows] * e.length)
    assert data[0].labels.spans == (Span(2, 4, "lift", extra={"role": "user"}),)
    assert subtasks(write(data)) == [[(0.2, "lift")]]


def test_spans_from_any_format_reach_every_trainers_place(write):
    spans = [(1, 2, "reach"), Span(3, 5, "grasp", proposed=True)]
    given = {0: {"subtasks": spans, "success": True, "tags": ["slow"], "note": "ok", "day": 3}}
    data = edit.set_labels(numbered([5, 3]), given)
    stored = write(data, "stored", "zarr")
    v3, v2 = write(stored), write(stored, "v2", "lerobot-v2.1")
    assert subtasks(v3) == [[(0.1, "reach"), (0.2, ""), (0.3, "grasp")], []]
    assert column(v3, "sparse_subtask_end_frames") == [[2, 5], None]
    assert [column(v3, name)[0] for name in ("tags", "note", "day")] == [["slow"], "ok", 3]
    lines = map(json.loads, (v2 / "meta/episodes.jsonl").read_text().splitlines())
    assert [line["sub_tasks"] for line in lines] == [
        [{"start": 1, "end": 2, "text": "reach"}, {"start": 3, "end": 5, "text": "grasp"}],
        [],
    ]
    for root in (v3, v2):
        assert [episode.labels for episode in demoreel.open(root)] == [data[0].labels, Labels()]


def test_labels_that_another_tool_changed_outrank_the_sidecar(source, write):
    out = write(source)
    corrected = with_column("success", lambda table: [False, True, False])
    change_table(out / "meta/episodes/chunk-000/file-000.parquet", corrected)
    assert [episode.labels.success for episode in demoreel.open(out)] == [False, True, False]


def test_scores_of_other_episodes_are_not_read(source):
    shifted = with_column("index", lambda table: np.array(table["index"]) + 2)
    change_table(source / "scores/reward.parquet", shifted)
    data = demoreel.open(source)
    assert not data[0].labels.scores
    assert any("scores/reward.parquet is not read" in note.text for note in data.notes)


def test_setting_changes_only_the_labels_that_are_named(source, write):
    given = {1: {"success": None, "operator": "me", "subtasks": [(0, 6, "wipe")]}}
    out = write(edit.set_labels(demoreel.open(source), given))
    assert column(out, "success") == [True, None, True]
    assert column(out, "operator") == ["person 0", "me", "person 2"]
    assert (subtasks(out)[1], column(out, "sparse_subtask_names")[1]) == ([(0, "wipe")], ["wipe"])
    assert (events(out), scores(out)) == (events(source), scores(source))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({9: {"success": True}}, "no episode 9"),
        ({0: {"success": "yes"}}, "True or False"),
        ({0: {"subtasks": [(0, 6, "reach")]}}, "has 5 steps"),
        ({0: {"subtasks": [(0, 3, "reach"), (2, 4, "grasp")]}}, "both 'reach' and 'grasp'"),
        ({0: {"subtasks": [(0.5, 3, "reach")]}}, "cannot be read"),
        ({0: {"events": [(5, "stop")]}}, "cannot be at step 5"),
        ({0: {"scores": {"progress": [1, 2]}}}, "a value for each"),
    ],
)
def test_labels_that_do_not_fit_are_refused(labels, message):
    with pytest.raises(UsageError, match=message):
        edit.set_labels(numbered(cameras=()), labels)


def test_a_label_table_may_have_a_title_comments_and_a_repeated_heading(tmp_path):
    rows = ["Review, March", "Episode|Success|Note", "0|yes|slow, dark", "# second day"]
    text = "\r\n".join([*rows, "Episode|Success|Note", "2|no|"])
    (tmp_path / "labels.csv").write_text(text, "utf-16")
    labels = [e.labels for e in edit.labels_from(numbered(cameras=()), tmp_path / "labels.csv")]
    assert [each.success for each in labels] == [True, None, False, None]
    assert labels[0].note == "slow, dark"


def test_marks_may_give_the_episodes_to_drop_as_text():
    marked = edit.apply_marks(numbered(cameras=()), {"drop": ["1", 3]})
    assert [episode.origin.episode for episode in marked] == [0, 2]
