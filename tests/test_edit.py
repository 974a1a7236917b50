import pytest

import demoreel
from demoreel import UsageError, edit
from support import sources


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
        ("image", "not a picture"),
        (",", "at least one"),
    ],
)
def test_a_vector_takes_only_numeric_fields(data, parts, message):
    with pytest.raises(UsageError, match=message):
        edit.set_state(data, parts)
