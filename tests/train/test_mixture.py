from collections import Counter

import numpy as np
import pytest

from demoreel import Loader, Mixture, Normaliser, UsageError, Windows
from support.memory import in_memory, numbered
from support.painted import read_paint
from support.robots import gripper, joints, robot


def counting(length):
    return Windows(in_memory([{"n": np.arange(length)}]), ["n"])


def drawn(loader, source):
    return [n for batch in loader for n in batch["n"][batch["source"] == source].tolist()]


def test_datasets_of_different_rates_names_and_sizes_share_a_batch():
    slow = numbered((6, 6), cameras=("image",), width=7, fps=10)
    fast = numbered((14, 14), cameras=("high", "left", "right"), width=14, fps=30)
    times = [0, 0.1, 0.2]
    scale = Normaliser.fit(fast, "action", "min_max")
    mixture = Mixture(
        [
            Windows(
                slow, {"image": [0], "action": times}, unit="seconds", rename={"image": "main"}
            ),
            Windows(
                fast,
                {"high": [0], "left": [0], "right": 0, "action": times},
                unit="seconds",
                rename={"high": "main"},
                normaliser=scale,
            ),
        ],
        [1, 3],
    )
    (batch,) = Loader(mixture, 40, shuffle=True, workers=3, read_ahead_bytes=0)
    assert Counter(batch["source"].tolist()) == {0: 10, 1: 30}
    for row, source in enumerate(batch["source"]):
        sample = {key: values[row] for key, values in batch.items()}
        episode, step = sample["episode"], sample["step"]
        stride, last, width = (3, 13, 14) if source else (1, 5, 7)
        steps = step + stride * np.arange(3)
        start = episode + np.minimum(steps, last) / 8
        expected = np.zeros((3, 14))
        expected[:, :width] = start[:, None] / 1.3125 - 1 if source else start[:, None] + range(7)
        np.testing.assert_allclose(sample["action"], expected, atol=1e-6)
        assert sample["action_is_pad"].tolist() == (steps > last).tolist()
        assert sample["action_dim_is_pad"].tolist() == [False] * width + [True] * (14 - width)
        assert read_paint(sample["main"][0]) == (episode, step, 0)
        assert (sample["left_is_pad"][0], sample["right_is_pad"]) == (not source, not source)
        if source:
            assert read_paint(sample["right"]) == (episode, step, 2)
        else:
            assert not sample["left"].any()


def test_a_shorter_window_is_padded_in_time():
    data = in_memory([{"n": np.arange(1, 9)}])
    mixture = Mixture([Windows(data, {"n": [0]}), Windows(data, {"n": [0, 1, 2]})])
    sample = next(s for s in mixture if (s["source"], s["step"]) == (0, 2))
    assert (sample["n"].tolist(), sample["n_is_pad"].tolist()) == ([3, 0, 0], [False, True, True])


def test_without_weights_an_epoch_is_every_sample_once():
    loader = Loader(Mixture([counting(7), counting(30)]), 4, shuffle=True)
    assert sorted(drawn(loader, 0)) == list(range(7))
    assert sorted(drawn(loader, 1)) == list(range(30))


def test_a_large_source_is_covered_over_epochs_and_a_small_one_evenly():
    mixture = Mixture([counting(60), counting(5)], [1, 1], length=40)
    loader = Loader(mixture, 16, shuffle=True)
    assert sorted(n for _ in range(3) for n in drawn(loader, 0)) == list(range(60))
    assert Counter(drawn(loader, 1)) == dict.fromkeys(range(5), 4)
    mixture.set_epoch(4)
    assert sorted(s["n"] for s in mixture if not s["source"]) == sorted(drawn(loader, 0))


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, float("nan")], {0: 1, 1: 1}])
def test_wrong_weights_are_refused(weights):
    with pytest.raises(UsageError, match="weights cannot be"):
        Mixture([counting(2), counting(2)], weights)


def test_what_cannot_be_mixed_is_explained():
    small, large = (Windows(numbered(size=(side, side)), ["top"]) for side in (20, 40))
    with pytest.raises(UsageError, match=r"top cannot be mixed.*edit\.resize"):
        Mixture([small, large])
    with pytest.raises(UsageError, match="same axes"):
        Mixture([small, Windows(numbered(), {"top": [0]})])
    with pytest.raises(UsageError, match="would get none"):
        Mixture([small, small], [1, 1e-9])


def one_step(action, groups, state=None, state_groups=None, **options):
    names = options.pop("names", None)
    data = robot([state or action], state_groups or groups, [action], groups, names)
    return Windows(data, {"action": [0]}, **options)


def by_source(mixture, key="action"):
    return [sample[key].tolist() for sample in sorted(mixture, key=lambda s: s["source"])]


def test_groups_line_up_by_kind_and_side_in_the_first_sources_conventions():
    six = one_step([1, 2, 0.25], joints(2) + gripper())
    seven = one_step([100, 180, 0, -180], gripper(0, 100) + joints(3, "deg"))
    left = one_step([0.5], gripper(side="left"))
    mixture = Mixture([six, seven, left])
    expected = [[[1, 2, 0, 0.25, 0]], [[np.pi, 0, -np.pi, 0, 0]], [[0, 0, 0, 0, 0.5]]]
    np.testing.assert_allclose(by_source(mixture), expected)
    padding = [[0, 0, 1, 0, 1], [0, 0, 0, 0, 1], [1, 1, 1, 1, 0]]
    assert by_source(mixture, "action_dim_is_pad") == padding
    assert [(g.kind, g.start) for g in mixture.groups["action"]] == [
        *(("joint", 0), ("gripper", 3), ("gripper", 4))
    ]
    assert by_source(Mixture([left, seven], side="left"))[1][0][0] == 0
    assert Mixture([left, seven], side="left").layout["action"].shape == (1, 4)
    commands = mixture.processor(1).to_robot({"action": expected[1]})["action"]
    np.testing.assert_allclose(commands, [[100, 180, 0, -180]])
    assert by_source(Mixture([six, seven], align=False)) == [
        [[1, 2, 0.25, 0]],
        [[100, 180, 0, -180]],
    ]


def test_joints_with_the_same_names_pair_by_name():
    first = one_step([1, 2], joints(2), names=("elbow", "wrist"))
    second = one_step([3, 4], joints(2), names=("wrist", "elbow"))
    assert by_source(Mixture([first, second])) == [[[1, 2]], [[4, 3]]]


def test_deltas_and_targets_are_brought_to_one_mode():
    targets = one_step([5, 7], joints(2), [1, 1])
    deltas = one_step([0.5, 1], joints(2, mode="offset"), [2, 2], joints(2))
    assert by_source(Mixture([targets, deltas])) == [[[5, 7]], [[2.5, 3]]]
    assert by_source(Mixture([deltas, targets])) == [[[0.5, 1]], [[4, 6]]]


def test_each_source_is_normalised_after_it_is_converted():
    opening = robot([[0], [1]], gripper(), [[0], [1]], gripper())
    closing = robot([[0], [9]], gripper(0, 9), [[0], [9]], gripper(0, 9))
    sources = [Windows(data, ["action"]) for data in (opening, closing)]
    mixture = Mixture(sources, normalise={"action": "min_max"})
    found = {(int(s["source"]), int(s["step"])): s["action"].item() for s in mixture}
    assert found == {(0, 0): -1, (0, 1): 1, (1, 0): 1, (1, 1): -1}
    assert mixture.processor(1).to_robot({"action": [-1]})["action"] == 9
    fitted = Windows(closing, ["action"], normaliser=Normaliser.fit(closing, "action"))
    with pytest.raises(UsageError, match="normaliser would no longer fit"):
        Mixture([sources[0], fitted])


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        (joints(2, mode="velocity"), {}, "is velocity, which cannot be converted"),
        (joints(2, "normalized"), {}, "normalized cannot be converted to rad"),
        (joints(2, None), {}, "does not declare the unit of its joint"),
        (joints(2, mode=None), {}, "does not declare the mode of its joint"),
        (joints(2), {"relative": True}, "relative in only some sources"),
        ([], {}, "not described in memory.*align=False"),
    ],
)
def test_sources_that_cannot_be_converted_are_refused(groups, options, message):
    with pytest.raises(UsageError, match=message):
        Mixture([one_step([1, 2], joints(2)), one_step([1, 2], groups, None, joints(2), **options)])
