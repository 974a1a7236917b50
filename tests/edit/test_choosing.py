import json

import numpy as np
import pytest

import demoreel
from demoreel import UsageError, edit
from demoreel.edit.marks_file import Marks, read_marks, write_marks
from support import sources
from support.memory import in_memory, numbered
from support.outputs import notes_of


@pytest.fixture
def data(tmp_path):
    return demoreel.open(sources.toy(tmp_path, {"train": [[1] * 4], "val": [[1] * 3]}))


def origins(dataset):
    return [episode.origin.episode for episode in dataset]


@pytest.mark.parametrize("episodes", ["0-1,5", " 5, 0 - 1 ,1", [5, 1, 0]])
def test_episodes_are_inclusive_and_keep_stored_order(data, episodes):
    chosen = edit.select(data, episodes=episodes)
    assert origins(chosen) == [0, 1, 5]
    assert chosen.splits == {"train": (0, 1), "val": (2,)}


def test_episodes_stay_source_numbers_within_a_split(data):
    assert origins(edit.select(data, split="val", episodes="5-6")) == [5, 6]
    with pytest.raises(UsageError, match=r"no episode 0 in the split val .* episodes: 4-6"):
        edit.select(data, split="val", episodes="0")


@pytest.mark.parametrize("episodes", ["", "3-1", "-1", "1,,2", "a", "1:3", "7", "0-99999999999"])
def test_bad_episode_lists_are_refused(data, episodes):
    with pytest.raises(UsageError):
        edit.select(data, episodes=episodes)


def test_an_unknown_split_lists_the_others(data):
    with pytest.raises(UsageError, match="train, val"):
        edit.select(data, split="valid")


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ("velocity", "not a field. Choose from: observation/state"),
        ("language_instruction", "must be numbers"),
        ("image", "not an image"),
        (",", "at least one"),
    ],
)
def test_a_vector_takes_only_numeric_fields(data, parts, message):
    with pytest.raises(UsageError, match=message):
        edit.set_state(data, parts)


def test_delete_keeps_the_others_in_their_splits(data):
    left = edit.delete(data, "1-2,4")
    assert origins(left) == [0, 3, 5, 6]
    assert left.splits == {"train": (0, 1), "val": (2, 3)}
    with pytest.raises(UsageError, match=r"no episode 7 .* episodes: 0-6"):
        edit.delete(data, [7])


def test_choosing_by_instruction_and_length():
    data = numbered((5, 3, 4, 6, 2))
    assert origins(edit.select(data, task_matches="TASK [02]")) == [0, 2, 3]
    assert origins(edit.select(data, min_length=4)) == [0, 2, 3]
    assert origins(edit.select(edit.trim(data, 1), min_length=4)) == [0, 3]
    with pytest.raises(UsageError, match="regular expression"):
        edit.select(data, task_matches="(")


def test_a_damaged_episode_is_not_chosen_away_in_silence(tmp_path):
    folder = sources.toy(tmp_path, {"train": [[5], [5], [2]]})
    sources.shards(folder)[1].unlink()
    chosen = edit.select(demoreel.open(folder), min_length=3, task_matches="task")
    assert list(chosen.numbers) == [0, 1]


@pytest.mark.parametrize(
    ("count", "fraction", "validation", "kept", "training"),
    [
        (10, 0.2, (6, 7), 1, [0, 1, 2, 3, 4, 5, 8, 9]),
        (10, 0.25, (6, 7), 0.5, [2, 3, 5, 9]),
        (2, 0.9, (1,), 1, [0]),
        (50, 0.05, (31, 41), 0.1, [1, 20, 23, 35, 46]),
    ],
)
def test_draws_equal_those_recorded_from_unified_world_model(
    count, fraction, validation, kept, training
):
    split = edit.make_split(numbered([1] * count, cameras=()), {"val": fraction})
    assert split.splits["val"] == validation
    assert origins(edit.subsample(edit.select(split, split="train"), kept, seed=1)) == training


def test_a_new_split_is_drawn_from_train_and_leaves_the_others():
    data = numbered([1] * 12, cameras=(), splits={"train": range(10), "test": (10, 11)})
    splits = edit.make_split(data, {"val": 0.3}, seed=4).splits
    assert (len(splits["val"]), splits["test"]) == (3, (10, 11))
    assert sorted([*splits["train"], *splits["val"]]) == list(range(10))


@pytest.mark.parametrize(
    ("fractions", "sizes"),
    [
        ({"train": 0.8, "val": 0.1, "test": 0.1}, {"train": 8, "val": 1, "test": 1}),
        ({"a": 0.5, "b": 0.5}, {"a": 5, "b": 5}),
        ({"train": 0.5, "val": 0.2}, {"train": 5, "val": 2}),
        ({"val": 0.001, "test": 0.99}, {"train": 1, "val": 1, "test": 8}),
    ],
)
def test_splits_get_their_shares_and_do_not_overlap(fractions, sizes):
    splits = edit.make_split(numbered([1] * 10, cameras=()), fractions).splits
    assert {name: len(members) for name, members in splits.items()} == sizes
    assert len({p for members in splits.values() for p in members}) == sum(sizes.values())


@pytest.mark.parametrize("fractions", [{}, {"val": 0}, {"a": 0.7, "b": 0.7}, {"a/b": 0.1}])
def test_impossible_splits_are_refused(data, fractions):
    with pytest.raises(UsageError, match="make_split"):
        edit.make_split(data, fractions)


def test_marks_survive_a_file_and_cut_an_episode_into_pieces(tmp_path):
    path = tmp_path / "marks.json"
    write_marks(Marks({1}, {3: [(4, 6), (0, 2)]}), path)
    assert json.loads(path.read_text()) == {
        "version": 2,
        "drop": [1],
        "keep": {"3": [[0, 2], [4, 6]]},
    }
    assert read_marks(path) == Marks((1,), {3: [(0, 2), (4, 6)]})

    marked = edit.apply_marks(numbered(splits={"train": (0, 1, 2), "val": (3,)}), path)
    assert [e["observation/state"][:].tolist() for e in marked[2:]] == [
        [[3, 0], [3, 1]],
        [[3, 4], [3, 5]],
    ]
    assert marked.splits == {"train": (0, 1), "val": (2, 3)}
    assert [e.origin.first_step for e in edit.select(marked, source_episodes=[3])] == [0, 4]


def test_marks_may_be_whole_floats():
    marked = edit.apply_marks(numbered(), {"drop": [0.0, 1.0, 2.0], "keep": {3: [(4.0, 6.0)]}})
    assert [e["observation/state"][:].tolist() for e in marked] == [[[3, 4], [3, 5]]]


def test_a_split_that_a_new_one_cuts_across_gets_a_warning():
    data = numbered([1] * 4, cameras=(), splits={"expert": (0,)})
    assert "expert shares episodes" in notes_of(edit.make_split(data, {"val": 0.5}), "warning")
    held = edit.make_split(numbered([1] * 4, cameras=(), splits={"test": (0,)}), {"val": 0.5})
    assert sorted([*held.splits["train"], *held.splits["val"]]) == [1, 2, 3]
    apart = numbered([1] * 4, cameras=(), splits={"test": (0,), "train": (1, 2, 3)})
    assert not notes_of(edit.make_split(apart, {"val": 0.5}), "warning")


def test_the_pieces_of_an_episode_stay_in_one_split():
    marks = {"keep": dict.fromkeys(np.arange(8), np.array([(0, 1), (1, 2)]))}
    data = edit.make_split(edit.apply_marks(numbered([2] * 8, cameras=()), marks), {"val": 0.5})
    train, val = (set(origins(edit.select(data, split=name))) for name in ("train", "val"))
    assert (len(train), len(val), train & val) == (4, 4, set())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 3}', "version 3"),
        ('{"drop": [9]}', "no episode 9"),
        ('{"drop": [1.5]}', "list of episode numbers"),
        ('{"drop": [true]}', "list of episode numbers"),
        ('{"keep": {"1": [[0, 4]]}}', "episode 1, which has 3 steps"),
        ('{"keep": {"1": [[2, 2]]}}', "rising pair"),
        ('{"keep": {"1": [0, 2]}}', "rising pair"),
        ('{"keep": {"1": [[0, 1]], "1": [[1, 2]]}}', "twice"),
        ('{"delete": [1]}', "not known"),
        ("[1]", "not a JSON object"),
        ("drop 1", "not valid JSON"),
    ],
)
def test_bad_marks_are_refused(tmp_path, text, message):
    (tmp_path / "marks.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        edit.apply_marks(numbered(), tmp_path / "marks.json")


def test_a_wrong_number_is_refused_after_an_earlier_choice_too():
    chosen = edit.delete(numbered(), [1])
    assert len(edit.delete(chosen, source_episodes=[1, 2])) == 2
    for attempt in (
        lambda: edit.delete(chosen, [4]),
        lambda: edit.set_tasks(chosen[:2], {4: "wipe"}),
        lambda: edit.apply_marks(
            edit.apply_marks(chosen, {"keep": {0: [(0, 1), (1, 2)]}}), {"drop": [4]}
        ),
    ):
        with pytest.raises(UsageError, match="no episode 4"):
            attempt()


def test_masks_and_predicates_choose_episodes():
    data = numbered()
    assert origins(edit.select(data, episodes=np.array([False, False, True, True]))) == [2, 3]
    assert origins(edit.select(data, episodes=lambda episode: episode.length > 4)) == [0, 3]
    assert origins(edit.delete(data[1:], [True, False, False])) == [2, 3]
    with pytest.raises(UsageError, match="has 2 values"):
        edit.select(data, episodes=[True, False])


def test_positions_are_not_taken_for_source_numbers():
    data = numbered([1] * 8, cameras=(), splits={"train": range(5), "val": (5, 6)})
    left = edit.delete(data, [0, 1])
    for attempt in (edit.select, edit.delete):
        with pytest.raises(UsageError, match="source_episodes= or positions="):
            attempt(left, episodes=left.splits["val"])
    assert origins(edit.select(left, positions=left.splits["val"])) == [5, 6]
    assert origins(edit.select(left, source_episodes=[3, 4])) == [3, 4]
    assert origins(edit.delete(left, positions=[0, 5])) == [3, 4, 5, 6]
    assert origins(edit.select(left, episodes=[7])) == [7], "there is no position 7"
    for attempt, given in (
        (edit.set_tasks, {3: "wipe"}),
        (edit.apply_marks, {"drop": [3]}),
        (edit.set_labels, {3: {"success": True}}),
    ):
        with pytest.raises(UsageError, match="by_source=True"):
            attempt(left, given)
    assert edit.set_tasks(left, {3: "wipe"}, by_source=True)[1]["language_instruction"][0] == "wipe"


def test_a_missing_note_is_no_note_and_new_labels_are_not_passed_over(tmp_path):
    (tmp_path / "notes.csv").write_text("episode,note\n1,dropped the cube\n")
    data = in_memory([{"action": np.full((4, 2), n)} for n in range(3)])
    noted = edit.labels_from(data, tmp_path / "notes.csv")
    assert list(edit.select(noted, where="not note").numbers) == [0, 2]
    with pytest.raises(UsageError, match="would choose by note as it is before"):
        edit.apply(data, labels_from=tmp_path / "notes.csv", where="not note")
    assert len(edit.apply(data, labels_from=tmp_path / "notes.csv", where="length > 1")) == 3
