"""Copied video keeps the statistics that its source states, unless they cannot be right."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import demoreel
from support.lerobot_files import TOP, change_table, write_lerobot
from support.videos import painted_frames

LENGTHS = (6, 4, 8, 6)
TABLE = "meta/episodes/chunk-000/file-000.parquet"
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
MARK = 0.00123
"""Added to each stated mean, to tell it from a measured one."""


def pixels_of(episode):
    frames = painted_frames(episode, LENGTHS[episode], size=(40, 40))
    return np.reshape(list(frames), (-1, 3)) / 255


def statistics_of(pixels):
    moments = {"mean": pixels.mean(axis=0) + MARK, "std": pixels.std(axis=0)}
    quantiles = {name: np.quantile(pixels, q, axis=0) for name, q in QUANTILES.items()}
    return {"min": pixels.min(axis=0), "max": pixels.max(axis=0), **moments, **quantiles}


def source_with(root, change=lambda episode, stated: stated):
    stated = [change(e, statistics_of(pixels_of(e))) for e in range(len(LENGTHS))]

    def with_statistics(table):
        for name in stated[0]:
            values = [np.reshape(row[name], (3, 1, 1)).tolist() for row in stated]
            table = table.append_column(f"stats/{TOP}/{name}", pa.array(values))
        return table

    change_table(write_lerobot(root, lengths=LENGTHS) / TABLE, with_statistics)
    return root, stated


def written(root, name):
    return np.reshape(pq.read_table(root / TABLE)[f"stats/{TOP}/{name}"].to_pylist(), (-1, 3))


def carried(root, stated):
    means = np.array([row["mean"] for row in stated])
    return (written(root, "mean") == means).all(axis=1).tolist()


def test_each_episode_keeps_its_statistics_and_the_dataset_pools_them(tmp_path, convert):
    source, stated = source_with(tmp_path / "in")
    output = convert(demoreel.edit.select(demoreel.open(source), episodes=[1, 3]))
    for name in stated[0]:
        np.testing.assert_array_equal(written(output.root, name), [stated[e][name] for e in (1, 3)])
    # Both episodes are short enough to weigh as three frames, so each counts for half.
    pixels = np.concatenate([np.tile(pixels_of(3), (2, 1)), np.tile(pixels_of(1), (3, 1))])
    for name, wanted in statistics_of(pixels).items():
        # A quantile is only known to lie between those of the episodes.
        gap = abs(stated[1][name] - stated[3][name]) if name in QUANTILES else 0
        assert (abs(np.ravel(output.stats[TOP][name]) - wanted) <= gap + 1e-9).all(), name


@pytest.mark.parametrize(
    "wrong",
    [{"std": np.zeros(3)}, {"q50": np.full(3, np.nan)}, {"max": np.full(3, 255.0)}],
    ids=["no spread", "nan", "levels"],
)
def test_impossible_statistics_are_measured_again(tmp_path, convert, wrong):
    source, stated = source_with(tmp_path / "in", lambda e, row: row | wrong if e == 2 else row)
    output = convert(source)
    assert carried(output.root, stated) == [True, True, False, True]
    np.testing.assert_allclose(written(output.root, "std")[2], pixels_of(2).std(axis=0), atol=0.05)


def test_statistics_of_other_images_are_measured_again(tmp_path, convert):
    dark = statistics_of(np.random.default_rng(0).uniform(0, 0.05, (1000, 3)))
    source, stated = source_with(tmp_path / "in", lambda *_: dark)
    assert not any(carried(convert(source).root, stated))


def test_a_trimmed_episode_is_measured_again(tmp_path, convert):
    source, stated = source_with(tmp_path / "in")
    output = convert(demoreel.edit.trim(demoreel.open(source), 0, 6))
    assert carried(output.root, stated) == [True, True, False, True]


@pytest.mark.parametrize("table_is_whole", [True, False])
def test_repair_measures_again(tmp_path, table_is_whole):
    source, stated = source_with(tmp_path / "in")
    if not table_is_whole:
        change_table(source / TABLE, lambda table: table.slice(0, 3))
    demoreel.repair(source, tmp_path / "out", workers=1, quiet=True)
    assert json.loads((tmp_path / "out/meta/info.json").read_text())["total_episodes"] == 4
    assert not any(carried(tmp_path / "out", stated))
