"""The expressions of --where."""

import numpy as np
import pyarrow as pa
import pytest

from demoreel import UsageError
from demoreel.edit.where import Where

TABLE = pa.table(
    {
        "length": [50, 150, 250, 350],
        "success": [True, True, False, None],
        "task": ["Pick the cup", "fold", "a = b and c", None],
        "flags": [[], ["jerky", "pause"], ["pause"], None],
        "meta.day": [1, 1, 2, 2],
        "odd name": [0.5, 1.5, None, 0.0],
        "nothing": [None] * 4,
    }
)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("success and length > 100", [1]),
        ("success = 1 OR length >= 350", [0, 1, 3]),
        ("not success", [2]),
        ("success is null", [3]),
        ("success != True && !flags", []),
        ("100 < length <= 250", [1, 2]),
        ("length / 100 - 1 > 1.4", [2, 3]),
        ("'CUP' in task", [0]),
        ("task == “a = b and c”", [2]),
        ("task in ('fold', 'wipe')", [1]),
        ("task in ('fold')", [1]),
        ("'jerky' not in flags", [0, 2, 3]),
        ("not flags", [0]),
        ("meta.day == 2 and length in [250, 50]", [2]),
        ("`odd name` > -1e-3\nand `odd name`", [0, 1]),
        ("nothing > 3 or 'x' in nothing or nothing", []),
        ("true", [0, 1, 2, 3]),
    ],
)
def test_an_expression_chooses_its_rows(text, rows):
    assert np.flatnonzero(Where(text).mask(TABLE)).tolist() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lenght > 3", "Did you mean length"),
        ("task == fold", "Put quotes around text"),
        ("length > 'long'", "length holds numbers"),
        ("task * 2", "task holds text"),
        ("length >", "cannot read"),
        ("", "cannot read"),
        ("length(3)", "cannot read"),
        ("flags[0]", "cannot read"),
        ("length ** 999999", "cannot read"),
        ("(" * 500 + "1" + ")" * 500, "cannot read"),
        ("1" + " + 1" * 2400, "cannot read"),
        ("x" * 10_001, "10,000 characters"),
    ],
    ids=range(12),
)
def test_a_bad_expression_is_explained(text, message):
    with pytest.raises(UsageError, match=message):
        Where(text).mask(TABLE)
