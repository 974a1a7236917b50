"""Edits apply in one order, whether or not the sources of a merge fit together."""

from dataclasses import replace

import pytest

from demoreel import UsageError, edit
from demoreel.edit.options import apply
from support.memory import numbered


def at(fps, lengths, **settings):
    return replace(numbered(lengths, **{"cameras": []} | settings), fps=float(fps))


def taken(dataset):
    """Each episode's source number, first step, stride and length."""
    return [(e.origin.episode, e.origin.first_step, e.origin.stride, e.length) for e in dataset]


@pytest.mark.parametrize(("other_fps", "other"), [(30, (0, 0, 3, 4)), (10, (0, 0, 1, 12))])
def test_trimming_comes_before_resampling(other_fps, other):
    merged = apply([at(30, [40]), at(other_fps, [40])], trim="0:12", resample=10, delta="none")
    assert taken(merged) == [(0, 0, 3, 4), other]


def test_episodes_are_numbered_through_all_the_sources(tmp_path):
    (tmp_path / "tasks.json").write_text('{"0": "first", "4": "last"}')
    merged = apply(
        [at(20, [10, 20, 30]), at(10, [5, 15, 25])],
        episodes="0-4",
        delete="1",
        min_length=10,
        marks={"keep": {2: [(4, 12)]}},
        tasks_from=tmp_path / "tasks.json",
        resample=10,
        delta="none",
    )
    assert taken(merged) == [(0, 0, 2, 5), (2, 4, 2, 4), (1, 0, 1, 15)]
    (name,) = (field.name for field in merged.schema.values() if field.role == "instruction")
    assert [merged[0][name][0], merged[2][name][0]] == ["first", "last"]


def test_a_split_that_one_source_has_is_chosen_from_that_one():
    split = replace(at(20, [4, 6]), splits={"train": [0], "val": [1]})
    options = {"resample": 10, "delta": "none"}
    assert [e.length for e in apply([split, at(10, [7])], split="val", **options)] == [3]
    assert [e.length for e in apply([split, at(10, [7])], split="train", **options)] == [2, 7]


@pytest.mark.parametrize("wrong", [{"episodes": "2"}, {"delete": "2"}, {"split": "val"}])
def test_what_no_source_has_is_refused(wrong):
    with pytest.raises(UsageError, match=r"no episode 2|no split 'val'"):
        apply([at(20, [4]), at(10, [4])], resample=10, delta="none", **wrong)


def test_sources_that_still_do_not_fit_are_refused():
    with pytest.raises(UsageError, match="cannot be merged"):
        apply([at(20, [4]), at(10, [4])], trim="1:")


def test_one_dataset_gets_the_same_order():
    data = at(30, [40])
    by_hand = edit.resample(edit.trim(data, 6, 18), 10, delta="none")
    assert taken(apply(data, resample=10, delta="none", trim="6:18")) == taken(by_hand)
    with pytest.raises(UsageError, match="colour is no edit option"):
        apply(data, colour="red")
