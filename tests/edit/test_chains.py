import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import edit_chains


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    path = tmp_path_factory.mktemp("chains") / "spec.toml"
    path.write_text(edit_chains.SPEC)
    return path


@settings(max_examples=80)
@given(st.integers(0, 2**32), st.lists(st.sampled_from(edit_chains.EDITS), min_size=2, max_size=7))
def test_any_chain_of_edits_equals_plain_numpy(spec, seed, edits):
    data, plain = edit_chains.chain(seed, edits, spec)
    data = pickle.loads(pickle.dumps(data))
    assert str(spec.parent) not in json.dumps(data.edits)
    assert len(set(data.numbers)) == len(plain)
    assert {k: tuple(v) for k, v in data.splits.items()} == edit_chains.splits_of(plain)
    assert data.source.lengths(data.numbers, 1 << 40) == [len(e.steps) for e in plain]
    assert len(data.source.stored_bytes(data.numbers)) == len(plain)

    rng = np.random.default_rng(seed)
    for episode, expected in zip(data, plain, strict=True):
        origin, length = episode.origin, len(expected.steps)
        assert (origin.episode, origin.mirrored) == (expected.painted % 100, expected.mirrored)
        steps = origin.first_step + np.floor(np.arange(length) * origin.stride)
        assert steps.tolist() == expected.steps.tolist()
        assert set(episode) == set(expected.arrays) == set(data.schema)
        assert set(episode.final) == {name for name in episode if name.startswith("obs")}
        window = rng.integers(0, length, 4)
        for name, values in expected.arrays.items():
            column = episode[name]
            assert column.field == data.schema[name]
            assert column[:].dtype == column.field.dtype
            assert np.array_equal(column[:], values[:length])
            out = np.zeros((4, *column.field.shape), column.field.dtype)
            column.read(window, out)
            assert np.array_equal(out, values[window])
            if name in episode.final:
                assert np.array_equal(episode.final[name], values[-1])
