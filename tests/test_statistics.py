import tracemalloc
import warnings
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from demoreel.stats import summary
from demoreel.stats.summary import summarise, summarise_counts, summarise_range

DTYPES = ["bool", "uint8", "int8", "int16", "uint32", "int64", "float16", "float32", "float64"]


def by_numpy(values):
    values = np.where(np.isfinite(values), values.astype(np.float64), np.nan)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        moments = [f(values, axis=0) for f in (np.nanmin, np.nanmax, np.nanmean, np.nanstd)]
        return np.vstack([*moments, np.nanquantile(values, [0.01, 0.1, 0.5, 0.9, 0.99], axis=0)])


@given(
    st.sampled_from(DTYPES).flatmap(
        lambda dtype: arrays(dtype, st.tuples(st.integers(1, 40), st.integers(1, 3)))
    ),
    st.integers(1, 5),
    st.booleans(),
)
def test_summaries_equal_numpys_in_memory_and_in_passes(values, pieces, in_passes):
    if values.dtype == np.float64:
        values = np.where(np.isinf(values), values, np.clip(values, -1e100, 1e100))
    with patch.object(summary, "IN_MEMORY_VALUES", 0 if in_passes else 10**6):
        found = summarise(lambda: np.array_split(values, pieces))
    expected = by_numpy(values)
    np.testing.assert_array_equal(found[:2], expected[:2])
    scale = np.nan_to_num(np.abs(expected[:2])).max()
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=scale * 1e-12 + 1e-150)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_selected_quantiles_are_values_of_the_data(dtype):
    # With 20,001 rows every quantile falls on a rank, so it must match to the last bit.
    values = (np.random.default_rng(0).standard_cauchy((20_001, 70)) * 100).astype(dtype)
    found = summarise(lambda: np.array_split(values, 7))
    ordered = np.sort(values, axis=0)
    np.testing.assert_array_equal(found[4:], ordered[[200, 2000, 10_000, 18_000, 19_800]])


def test_a_large_offset_does_not_swallow_the_spread():
    values = 1.7e9 + np.tile([0.0, 0.001], 600_000)[:, None]
    assert summarise(lambda: np.array_split(values, 9))[3, 0] == pytest.approx(0.0005, rel=1e-3)


def test_memory_does_not_follow_the_rows():
    def blocks():
        return (np.full((250_000, 2), index, np.float32) for index in range(41))

    tracemalloc.start()
    found = summarise(blocks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[6].tolist() == [20, 20]
    assert peak < 20e6 < 41 * 250_000 * 2 * 4 / 4


@given(st.lists(st.integers(0, 9), min_size=1, max_size=8).filter(any))
def test_counted_values_equal_the_repeated_ones(counts):
    values = np.arange(len(counts)) * 1.5
    expected = by_numpy(np.repeat(values, counts)[:, None])
    np.testing.assert_allclose(summarise_counts(values, np.array([counts])), expected, atol=1e-12)


@pytest.mark.parametrize("count", [1, 2, 1001])
def test_a_range_needs_no_array(count):
    np.testing.assert_allclose(summarise_range(count), by_numpy(np.arange(count)[:, None]))


def test_wide_data_is_read_no_more_often_than_narrow_data():
    values, passes = np.random.default_rng(0).random((41, 30_001), np.float32), []

    def blocks():
        passes.append(None)
        return np.array_split(values, 5)

    np.testing.assert_array_equal(summarise(blocks)[6], np.median(values, axis=0))
    assert len(passes) == 2
