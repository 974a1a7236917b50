"""Sources are weighted by repeating their training episodes."""

from collections import Counter

import pytest

from demoreel import UsageError, edit
from demoreel.trainers.weights import repeated
from support.memory import numbered

SOURCES = [numbered([10] * 8, cameras=()), numbered([5] * 4, cameras=())]


@pytest.mark.parametrize(
    ("weights", "steps"), [((1, 1), (70, 70)), ((7, 1), (140, 20)), ((3.5, 1), (70, 20))]
)
def test_each_source_gets_its_share_of_the_steps_and_loses_no_episode(weights, steps):
    merged = edit.delete(edit.merge(SOURCES), [0])
    counts = Counter(repeated(merged, range(11), SOURCES, weights))
    first, second = [counts[p] for p in range(7)], [counts[p] for p in range(7, 11)]
    assert (10 * sum(first), 5 * sum(second)) == steps
    assert all(1 <= min(own) >= max(own) - 1 for own in (first, second))


@pytest.mark.parametrize(
    ("weights", "episodes", "message"),
    [
        ((1,), 12, "one positive number for each source"),
        ((1, 0), 12, "one positive number for each source"),
        ((1, 1e9), 12, "over 1,000,000 episodes"),
        ((1, 1), 8, "at least one training episode"),
    ],
)
def test_weights_that_cannot_hold_are_refused(weights, episodes, message):
    with pytest.raises(UsageError, match=message):
        repeated(edit.merge(SOURCES), range(episodes), SOURCES, weights)
