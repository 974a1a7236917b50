"""A computed field has one value at each step, however it is read."""

import numpy as np
import pytest

from demoreel import edit
from demoreel.model.errors import UsageError
from support.memory import in_memory, numbered


def difference(rows):
    return np.diff(rows, axis=0, prepend=rows[:1])


def test_a_function_of_neighbouring_steps_sees_the_whole_episode():
    data = in_memory([{"x": np.arange(5.0) ** 2}], finals=[{"x": 25.0}])
    speed = edit.compute(data, "speed", difference, inputs=["x"])[0]
    assert speed["speed"][:].tolist() == [0, 1, 3, 5, 7]
    assert [speed["speed"][step] for step in range(5)] == [0, 1, 3, 5, 7]
    assert speed["speed"][[4, 2]].tolist() == [7, 3]
    assert "speed" not in speed.final
    assert edit.compute(data, "slope", np.gradient, inputs=["x"])[0]["slope"][2] == 4
    assert edit.compute(data, "root", np.sqrt, inputs=["x"])[0].final["root"] == 5


def test_such_a_function_of_images_is_refused():
    with pytest.raises(UsageError, match="Leave out inputs="):
        edit.compute(numbered(), "motion", difference, inputs=["top"])
