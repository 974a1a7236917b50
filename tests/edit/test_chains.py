import json
import os
import pickle
from functools import partial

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


def assert_same_labels(episode, expected):
    for name, values in edit_chains.labels_by_step(episode).items():
        np.testing.assert_array_equal(values, expected.arrays[name], name)
    assert episode.labels.success == expected.attrs["success"]
    assert {name: episode.attrs[name] for name in expected.attrs} == expected.attrs


@pytest.mark.parametrize("seed", range(int(os.environ.get("DEMOREEL_CHAINS", 12))))
def test_chains_of_edits_merges_and_conversions_equal_plain_numpy(spec, tmp_path, seed):
    """Six seeds in a row start with each format in turn."""
    rng, formats = np.random.default_rng(seed), edit_chains.FORMATS
    steps = []
    for stage, format in enumerate([formats[seed % len(formats)], *rng.choice(formats, 2)]):
        steps += rng.choice(edit_chains.EDITS, 2).tolist()
        steps.append(partial(edit_chains.converted, str(format), tmp_path / f"{stage}-{format}"))
    data, plain = edit_chains.chain(seed, steps, spec)

    assert {k: tuple(v) for k, v in data.splits.items()} == edit_chains.splits_of(plain)
    for episode, expected in zip(data, plain, strict=True):
        assert_same_labels(episode, expected)
        for name, field in edit_chains.by_plain_name(data).items():
            values = expected.arrays[name]
            np.testing.assert_array_equal(episode[field][:], values[: episode.length], name)
            if name.startswith("obs"):
                np.testing.assert_array_equal(episode.final[field], values[-1], name)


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
        assert set(episode) == set(expected.arrays) - set(edit_chains.LABELS) == set(data.schema)
        assert_same_labels(episode, expected)
        assert set(episode.final) == {name for name in episode if name.startswith("obs")}
        window = rng.integers(0, length, 4)
        for name, column in episode.items():
            values = expected.arrays[name]
            assert column.field == data.schema[name]
            assert column[:].dtype == column.field.dtype
            assert np.array_equal(column[:], values[:length])
            out = np.zeros((4, *column.field.shape), column.field.dtype)
            column.read(window, out)
            assert np.array_equal(out, values[window])
            if name in episode.final:
                assert np.array_equal(episode.final[name], values[-1])
