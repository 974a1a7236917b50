from dataclasses import replace

import numpy as np
import pytest

import demoreel
from demoreel import DamagedDataError, UsageError, edit
from demoreel.model.errors import Place
from support import sources
from support.memory import MemorySource, in_memory, numbered, numbered_episode
from support.outputs import expected_paint, notes_of


def resting(noise=0.0, scale=1.0):
    """60 steps, of which the first 15 and the last 10 are motionless."""
    position = np.clip(np.arange(60) - 14, 0, 36) / 36
    state = np.stack([position * scale, position * 0], axis=1)
    state += np.random.default_rng(0).normal(0, noise, state.shape)
    return numbered_episode(0, 60) | {"observation/state": state, "action": state.copy()}


def span(episode):
    return episode.origin.first_step, episode.origin.first_step + episode.length


def test_idle_ends_are_cut_from_video_timestamps_indices_and_statistics(convert):
    output = convert(edit.trim_idle(in_memory([resting(), resting()])))
    assert output.painted("observation.images.top") == [(0, step, 0) for step in range(14, 51)] * 2
    assert output.values("frame_index").tolist() == list(range(37)) * 2
    assert output.values("index").tolist() == list(range(74))
    assert output.values("timestamp")[:37] == pytest.approx(np.arange(37) / 10)
    assert output.stats["next.reward"]["min"] == [14 / 4]
    assert output.stats["next.reward"]["max"] == [50 / 4]


@pytest.mark.parametrize(("noise", "scale"), [(0.001, 1), (0.05, 500), (0, 0.001)])
def test_idle_is_found_through_noise_and_in_any_unit(noise, scale):
    assert span(edit.trim_idle(in_memory([resting(noise, scale)]))[0]) == (14, 51)


def test_a_gripper_that_moves_only_in_the_action_is_not_idle():
    episode = resting(scale=500)
    episode["action"][55:, 1] = 1
    data = in_memory([episode])
    assert span(edit.trim_idle(data)[0]) == (14, 56)
    assert span(edit.trim_idle(data, fields="state")[0]) == (14, 51)
    assert span(edit.trim_idle(data, threshold=50)[0]) == (17, 48)


def test_an_episode_that_never_moves_stays_whole_with_a_warning():
    (episode,) = edit.trim_idle(in_memory([resting(scale=0)]))
    assert episode.length == 60
    assert "no movement" in episode.notes[0].text


@pytest.mark.parametrize(("start", "stop"), [(3, 3), (5, 2), (None, 0), (-2, -4)])
def test_a_trim_that_keeps_nothing_is_refused(start, stop):
    with pytest.raises(UsageError, match="keeps no step"):
        edit.trim(numbered(), start, stop)


def test_an_episode_that_is_trimmed_away_is_reported(convert):
    output = convert(edit.trim(numbered((5, 2, 4)), 3))
    assert [episode["length"] for episode in output.episodes] == [2, 1]
    assert [skipped.episode for skipped in output.report.skipped] == [1]


def test_rlds_flags_move_to_the_new_ends_and_jpegs_pass_through(tmp_path):
    data = demoreel.open(sources.toy(tmp_path, {"train": [[9]]}), fps=10)
    (episode,) = edit.resample(edit.trim(data, 2, -1), 5)
    assert episode["is_first"][:].tolist() == [True, False, False]
    assert episode["is_last"][:].tolist() == [False, False, True]
    files = data[0]["observation/image"].image_files()
    assert list(episode["observation/image"].image_files()) == files[2:8:2]


def test_a_lower_rate_and_size_with_one_absolute_and_one_delta_action(convert):
    episode = numbered_episode(0, 8, (48, 64), ["top"], width=1)
    episode |= {"action_delta": np.arange(8.0)[:, None], "done": np.arange(8) == 7}
    data = in_memory([episode], fps=30.0)
    output = convert(edit.resize(edit.resample(data, 10, delta="action_delta"), (30, 30)))
    assert output.info["fps"] == 10
    assert output.info["features"]["observation.images.top"]["shape"] == [30, 30, 3]
    assert output.painted("observation.images.top") == expected_paint([8])[::3]
    assert output.values("action").ravel().tolist() == [0, 3 / 8, 6 / 8]
    assert output.values("extra.action_delta").ravel().tolist() == [0 + 1 + 2, 3 + 4 + 5, 6 + 7]
    assert output.values("next.done").ravel().tolist() == [False, False, True]
    assert output.values("next.reward").sum() == episode["reward"].sum()
    assert "--delta" not in notes_of(output.report)


def test_stored_next_observations_follow_the_new_steps():
    data = in_memory([{"obs/x": [1, 2, 3, 4, 5], "next_obs/x": [2, 3, 4, 5, 6]}])
    (episode,) = edit.resample(data, 5)
    assert episode["obs/x"][:].tolist() == [1, 3, 5]
    assert episode["next_obs/x"][:].tolist() == [3, 5, 6]


@pytest.mark.parametrize(("old", "new"), [(50, 30), (30, 20), (50, 15), (15, 7), (29.97, 9.99)])
def test_a_rate_that_does_not_divide_keeps_time_and_the_sum(old, new):
    steps = np.arange(1000)
    data = in_memory([{"observation/state": steps, "action": steps % 7 == 0}], fps=old)
    (episode,) = edit.resample(data, new, delta="action")
    ticks = np.arange(episode.length)
    kept = ticks * round(old * 100) // round(new * 100)
    assert episode["observation/state"][:].tolist() == kept.tolist()
    assert np.floor(ticks * episode.origin.stride).tolist() == kept.tolist()
    assert episode["action"][:].sum() == 143


def test_the_same_rate_changes_nothing_and_others_are_refused():
    data = numbered()
    assert edit.resample(data, 10) is data
    for dataset, rate in ((data, 20), (data, 0), (data, np.nan), (replace(data, fps=None), 5)):
        with pytest.raises(UsageError, match="fps="):
            edit.resample(dataset, rate)


class Scratched(MemorySource):
    def find_damage(self, numbers):
        places = [Place(None, 1, "observation/top", 1), Place(None, 3, "observation/wrist", 5)]
        return [DamagedDataError(p, "scratched") for p in places if p.episode in numbers]


def test_damage_goes_with_the_field_or_the_steps_that_hold_it():
    data = numbered()
    data = replace(data, source=Scratched(**vars(data.source)))

    def damaged(dataset):
        return [found.place.episode for found in dataset.source.find_damage(dataset.numbers)]

    assert damaged(edit.trim(data, 1)) == [1, 3]
    assert damaged(edit.trim(edit.trim(data, 1), 1)) == [3]
    assert damaged(edit.trim(edit.merge([numbered(), data]), 0, 5)) == [1]
    assert damaged(edit.drop(edit.flip_vertical(data), "top")) == [3]
    assert damaged(edit.drop(edit.rename(data, {"wrist": "hand"}), "hand")) == [1]


def test_a_base_that_drives_while_the_arms_rest_is_not_idle():
    base = np.zeros((60, 2))
    base[5:12, 0] = 0.3
    data = in_memory([resting() | {"action/base": base}])
    assert data.schema.vectors[demoreel.Role.ACTION].parts == ("action",)
    assert span(edit.trim_idle(data)[0]) == (4, 51)


def test_an_offset_is_not_summed_beside_the_increments_that_are_named():
    ones = np.ones((4, 1))
    data = in_memory([{"action/arm": ones * 3, "action/base": ones, "observation/state": ones}])
    data = edit.to_delta(data, "arm", state="state")
    (episode,) = edit.resample(data, 5, delta="base")
    assert episode["action/arm"][:].tolist() == [[2], [2]]
    assert episode["action/base"][:].tolist() == [[2], [2]]


def test_an_offset_is_not_shifted_onto_another_steps_state():
    data = edit.to_delta(numbered(cameras=(), width=2), "action[1]")
    with pytest.raises(UsageError, match="relative to its own step's state"):
        edit.shift_actions(data, 1)
