import json

import numpy as np
import pytest

import demoreel
from demoreel import Normaliser, UsageError, Windows
from demoreel.reporting.info import statistics_json, statistics_text
from demoreel.stats import summary
from support.memory import in_memory, numbered

ACTIONS = np.random.default_rng(0).normal(3, 2, (300, 7)).astype(np.float32)


def with_actions(actions):
    return in_memory([{"action": part} for part in np.split(actions, [10, 200])])


@pytest.mark.parametrize("in_memory_values", [1 << 20, 100])
def test_statistics_are_numpys(monkeypatch, in_memory_values):
    monkeypatch.setattr(summary, "IN_MEMORY_VALUES", in_memory_values)
    found = demoreel.statistics(with_actions(ACTIONS))["action"]
    values = ACTIONS.astype(float)
    expected = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
    expected |= {f"q{n:02}": np.percentile(values, n, axis=0) for n in (1, 10, 50, 90, 99)}
    assert found.pop("count") == 300
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-12)


def test_statistics_of_flags_gaps_and_joined_vectors():
    episodes = [
        {"a": [1.0, np.nan], "b": [True, False], "c": [np.nan] * 2},
        {"a": [4.0], "b": [True]},
    ]
    data = demoreel.edit.set_action(in_memory(episodes), "a,b")
    found = demoreel.statistics(data)
    np.testing.assert_allclose(found["action"]["mean"], [2.5, 2 / 3])
    described = json.loads(json.dumps(statistics_json(found), allow_nan=False))
    assert (described["c"]["count"], described["c"]["max"], described["a"]["max"]) == (2, None, 4)
    lines = [line.split() for line in statistics_text(found, data.schema).splitlines()]
    assert lines[1] == ["a", "1", "1.03", "2.5", "3.97", "4", "2.5", "1.5"]
    assert lines[3] == ["c", *"-" * 7]


def test_a_camera_is_sampled_only_when_it_is_named():
    data = in_memory([{"top": np.full((4, 16, 16, 3), (255, 51, 0), np.uint8), "x": np.ones(4)}])
    assert list(demoreel.statistics(data)) == ["x"]
    np.testing.assert_allclose(demoreel.statistics(data, "top")["top"]["mean"], [1, 0.2, 0])
    with pytest.raises(UsageError, match="has no statistics"):
        demoreel.statistics(numbered(), "language_instruction")


@pytest.mark.parametrize(
    ("mode", "measure", "expected"),
    [
        ("mean_std", lambda x: [x.mean(0), x.std(0)], [0, 1]),
        ("min_max", lambda x: [x.min(0), x.max(0)], [-1, 1]),
        ("quantile", lambda x: np.percentile(x, [1, 99], axis=0), [-1, 1]),
    ],
)
def test_each_mode_scales_as_stated_and_survives_a_joint_that_never_moves(mode, measure, expected):
    actions = ACTIONS.copy()
    actions[:, 3] = 0.5
    with pytest.warns(UserWarning, match="action never changes in dimension 3,"):
        fitted = Normaliser.fit(with_actions(actions), "action", mode)
    normaliser = Normaliser.from_state_dict(json.loads(json.dumps(fitted.state_dict())))
    scaled = normaliser.apply({"action": actions})["action"]
    moving = np.delete(scaled, 3, axis=1)
    np.testing.assert_allclose(np.transpose(measure(moving)), [expected] * 6, atol=1e-5)
    assert scaled.dtype == np.float32
    assert (scaled[:, 3] == 0).all()
    restored = normaliser.invert({"action": scaled})["action"]
    assert (restored[:, 3] == 0.5).all()
    np.testing.assert_allclose(restored, actions, atol=1e-5)


def test_a_rare_event_still_gets_a_scale():
    grip = (np.arange(300) == 7) * 80.0
    scaled = Normaliser.fit(with_actions(grip), {"action": "quantile"}).apply({"action": [0, 80]})
    assert scaled["action"].tolist() == [-1, 1]


def test_windows_normalise_and_keep_zeroed_edges_zero():
    data = in_memory([{"action": np.array([[10.0], [20.0], [40.0]])}])
    normaliser = Normaliser.fit(data, "action", "min_max")
    sample = Windows(data, {"action": [-1, 0, 2]}, edges="zero", normaliser=normaliser)[0]
    assert (sample["action"].dtype, sample["action"].tolist()) == (np.float32, [[0], [-1], [1]])


def test_a_wrong_request_is_explained():
    normaliser = Normaliser.fit(with_actions(ACTIONS), "action")
    with pytest.raises(UsageError, match="fitted on action, and is given only actions"):
        normaliser.invert({"actions": ACTIONS})
    with pytest.raises(UsageError, match="shape 2x14, but"):
        normaliser.invert({"action": np.zeros((2, 14))})
    with pytest.raises(UsageError, match="none of these has offsets"):
        Windows(numbered(), ["reward"], normaliser=normaliser)
    with pytest.raises(UsageError, match="not a normaliser's state"):
        Normaliser.from_state_dict({**normaliser.state_dict(), "version": 3})
    with pytest.raises(UsageError, match="mode cannot be"):
        Normaliser.fit(numbered(), "action", "gaussian")
