"""Each edit says in a sentence what it changed, for the report."""

import pytest

from demoreel import edit
from support.memory import numbered


@pytest.mark.parametrize(
    ("options", "summary"),
    [
        ({"delete": "1,3"}, "Left out 2 of 4 episodes: 1,3."),
        ({"episodes": "1-3"}, "Left out 1 of 4 episodes: 0."),
        ({"min_length": 5}, "Left out 1 of 4 episodes, shorter than 5 steps: 1."),
        ({"trim": "1:-2"}, "Cut the first 1 step and the last 2 steps of each episode."),
        ({"trim": ":3"}, "Cut all but the first 3 steps of each episode."),
        ({"trim": "-2:"}, "Cut all but the last 2 steps of each episode."),
        (
            {"shift_actions": -2},
            "Gave step t action from step t-2, which cut 2 steps of each episode.",
        ),
        ({"resample": 5, "delta": "none"}, "Resampled from 10 to 5 fps, keeping 1 step in 2."),
        ({"rename": "action=command"}, "Renamed action to command."),
        ({"drop": "language_instruction"}, "Dropped 1 field: language_instruction."),
        ({"dims": "action[2,0]"}, "Kept the dimensions action[2,0]."),
        ({"affine": "action[1]=-1,1"}, "Turned x into -1 x +1 in action[1]."),
        ({"task": "wipe"}, "Set every instruction to 'wipe'."),
        ({"make_split": "val=0.25"}, "Drew the splits: val has 1 episode, train has 3 episodes."),
        (
            {"only": "1-2", "trim": "2:"},
            "Edited only episodes 1-2. Cut the first 2 steps of each episode.",
        ),
        (
            {"marks": {"drop": [0], "keep": {2: [(0, 1), (1, 2)]}}},
            "Applied the marks, which left out 1 episode (0) and cut 1 episode (2).",
        ),
    ],
)
def test_an_edit_says_what_it_changed(options, summary):
    data = edit.apply(numbered((5, 3, 8, 6)), **options)
    assert [record["summary"] for record in data.edits] == [summary]


def test_episodes_are_named_by_their_numbers_in_the_merge():
    sources = [numbered((5, 3)), edit.trim(numbered((8, 5, 9)), 2)]
    merged, chosen = (record["summary"] for record in edit.apply(sources, min_length=4).edits)
    assert "(2 episodes)" in merged
    assert merged.endswith(": Cut the first 2 steps of each episode.")
    assert chosen == "Left out 2 of 5 episodes, shorter than 4 steps: 1,3."
