"""Rows, names, statistics and the sidecar."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import demoreel
import rlds_by_hand as rlds
from demoreel import UsageError, edit
from demoreel.formats.lerobot import paths
from demoreel.model import column
from demoreel.stats import summary
from support import sources
from support.outputs import digests, notes_of

LENGTHS = [5, 3, 4, 6]
COUNTERS = ["timestamp", "frame_index", "episode_index", "index", "task_index"]


def own_features(output):
    return {key for key in output.info["features"] if key not in COUNTERS}


def test_rows_and_counters(tmp_path, convert, part_per_episode):
    output = convert(sources.toy(tmp_path), fps=20)
    steps = np.concatenate([np.arange(length) for length in LENGTHS])
    episodes = np.repeat(range(4), LENGTHS)
    assert output.values("frame_index").tolist() == steps.tolist()
    assert output.values("episode_index").tolist() == episodes.tolist()
    assert output.values("index").tolist() == list(range(18))
    assert output.values("timestamp").tolist() == (steps / 20).astype(np.float32).tolist()
    assert output.values("next.reward").tolist() == (steps / 4).tolist()
    assert np.flatnonzero(output.values("next.done")).tolist() == [4, 7, 11, 17]
    assert output.step_tasks() == [f"task {episode % 3}" for episode in episodes]
    actions = [sources.action(number, length) for number, length in enumerate(LENGTHS)]
    np.testing.assert_array_equal(output.values("action"), np.concatenate(actions))
    spans = [(row["dataset_from_index"], row["dataset_to_index"]) for row in output.episodes]
    assert spans == [(0, 5), (5, 8), (8, 12), (12, 18)]
    assert [output.info[f"total_{what}"] for what in ("episodes", "frames", "tasks")] == [4, 18, 3]
    assert pq.ParquetFile(output.root / "data/chunk-000/file-000.parquet").num_row_groups == 4


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            "standard",
            "observation.images.image observation.images.wrist_image "
            "observation.state next.reward next.done",
        ),
        (
            "openx",
            "observation.image.image observation.image.wrist_image "
            "observation.state.state next.reward next.done",
        ),
        (
            "source",
            "observation.image observation.wrist_image observation.state "
            "reward is_last language_instruction",
        ),
    ],
)
def test_names(tmp_path, convert, names, expected):
    output = convert(sources.toy(tmp_path), names=names)
    assert own_features(output) == {*expected.split(), "action", "is_first"}
    assert output.step_tasks()[0] == "task 0"


@pytest.mark.parametrize("names", ["openx", "source"])
def test_a_vector_that_is_asked_for_is_built_under_any_names(tmp_path, convert, names):
    data = edit.set_state(demoreel.open(sources.toy(tmp_path), fps=10), "state,reward")
    assert convert(data, names=names).values("observation.state")[2].tolist() == [0, 2, 0.5]


@pytest.mark.parametrize("names", ["standard", "openx", "source"])
def test_no_name_collides_or_steers_a_path(tmp_path, convert, names):
    scalars = ["timestamp", "task", "index", "a/b", "a.b", "A.B", "next.reward", "reward"]
    cameras = ["../../up", "x" * 300, "{0}\x1b"]
    features = {
        **dict.fromkeys(scalars, rlds.tensor("float32")),
        **dict.fromkeys(cameras, rlds.image(40, 40, 3)),
    }
    episode = {name: np.array([number + 0.5]) for number, name in enumerate(scalars)}
    episode |= dict.fromkeys(cameras, sources.record(0, 1)["steps/observation/image"])
    output = convert(sources.custom(tmp_path, features, episode), names=names)
    targets = {placement.field: placement.target for placement in output.report.fields}
    assert [output.values(targets[name])[0] for name in scalars] == [n + 0.5 for n in range(8)]
    assert output.values("timestamp").tolist() == [0]
    assert (
        len(list(tmp_path.rglob("*.mp4"))) == len(list(output.root.glob("videos/*/*/*.mp4"))) == 3
    )


def test_float64_and_wide_integers_keep_an_exact_twin(tmp_path, convert):
    exact = np.array([1700000000.123, 0.1])
    features = {
        "action/pose": rlds.tensor("float64", 2, encoding="bytes"),
        "action/id": rlds.tensor("int64"),
    }
    episode = {"action/pose": [exact.tobytes()], "action/id": np.array([2**53 + 1])}
    data = demoreel.open(sources.custom(tmp_path, features, episode), fps=10)
    output = convert(edit.set_action(data, "pose,id"))
    assert output.info["features"]["action"]["dtype"] == "float32"
    assert output.values("extra.action.pose").tolist() == [exact.tolist()]
    assert output.values("extra.action.id").tolist() == [2**53 + 1]


@pytest.mark.parametrize("streamed", [False, True])
def test_statistics_are_exact(tmp_path, convert, monkeypatch, part_per_episode, streamed):
    if streamed:
        monkeypatch.setattr(summary, "IN_MEMORY_VALUES", 0)
        monkeypatch.setattr(column, "BLOCK_BYTES", 300)
    output = convert(sources.toy(tmp_path))

    def check(stats, values):
        values = values.reshape(len(values), -1).astype(np.float64)
        assert stats("count") == [len(values)]
        for name in ("min", "max", "mean", "std"):
            np.testing.assert_allclose(stats(name), getattr(values, name)(axis=0), atol=1e-12)
        for percent in (1, 10, 50, 90, 99):
            expected = np.percentile(values, percent, axis=0)
            np.testing.assert_allclose(stats(f"q{percent:02}"), expected, atol=1e-12)

    for key in ["action", "observation.state", "next.reward", "next.done", *COUNTERS]:
        values = output.values(key)
        check(output.stats[key].get, values)
        for row in output.episodes:
            rows = values[row["dataset_from_index"] : row["dataset_to_index"]]
            check(lambda name, row=row, key=key: row[f"stats/{key}/{name}"], rows)


def test_statistics_of_a_large_wide_feature_and_of_a_matrix(tmp_path, convert):
    rng = np.random.default_rng(0)
    wide, matrix = rng.random((3, 2400, 150), np.float32), rng.random((3, 2400, 2, 3), np.float32)
    features = {"wide": rlds.tensor("float32", 150), "matrix": rlds.tensor("float32", 2, 3)}
    episodes = [{"wide": wide[number], "matrix": matrix[number]} for number in range(3)]
    stats = convert(sources.custom(tmp_path, features, *episodes)).stats
    for key, values in (("wide", wide), ("matrix", matrix)):
        values = values.reshape(-1, values.shape[-1]).astype(np.float64)
        np.testing.assert_allclose(stats[key]["q01"], np.quantile(values, 0.01, 0), rtol=1e-12)
        np.testing.assert_allclose(stats[key]["std"], values.std(axis=0), rtol=1e-12)
        assert stats[key]["count"] == [7200]


def test_nans_are_kept_left_out_of_statistics_and_reported(tmp_path, convert):
    rows = [[[1, np.nan], [3, np.nan]], [[np.nan, np.nan], [np.inf, np.nan], [8, np.nan]]]
    episodes = [{"action": np.array(episode)} for episode in rows]
    output = convert(sources.custom(tmp_path, {"action": rlds.tensor("float32", 2)}, *episodes))
    np.testing.assert_array_equal(output.values("action"), np.concatenate(rows))
    stats = output.stats["action"]
    assert [stats[name][0] for name in ("min", "max", "mean", "q50")] == [1, 8, 4, 3]
    assert np.isnan(stats["mean"][1])
    assert output.episodes[1]["stats/action/mean"][0] == 8
    assert "a dimension of action has no finite value" in notes_of(output.report, "warning")
    assert "action has NaN" in notes_of(output.report, "warning")
    assert "in 2 episodes of the source: 0-1" in notes_of(output.report, "warning")


def test_data_files_roll_over_by_size(tmp_path, convert, monkeypatch):
    monkeypatch.setattr(paths, "DATA_FILE_MB", 0.1)
    monkeypatch.setattr(paths, "FILES_PER_CHUNK", 2)
    noise = np.random.default_rng(0).random((7, 10, 1000))
    output = convert(
        sources.custom(tmp_path, {"x": rlds.tensor("float32", 1000)}, *({"x": x} for x in noise))
    )
    places = [(row["data/chunk_index"], row["data/file_index"]) for row in output.episodes]
    assert places == [(0, 0), (0, 0), (0, 1), (0, 1), (1, 0), (1, 0), (1, 1)]
    last = pq.ParquetFile(output.root / "data/chunk-001/file-001.parquet").read()
    assert last["index"].to_pylist() == list(range(60, 70))
    np.testing.assert_array_equal(output.values("x"), noise.reshape(70, -1).astype(np.float32))
    assert output.info["video_path"] is None


def test_splits_and_the_warning_about_them(tmp_path, convert):
    data = demoreel.open(sources.toy(tmp_path, {"train": [[1, 2]], "val": [[3]]}), fps=10)
    output = convert(data)
    assert output.info["splits"] == {"train": "0:2", "val": "2:3"}
    assert "trainer ignores splits, so it would train on val" in notes_of(output.report, "warning")
    assert not notes_of(convert(edit.select(data, split="train"), out="train").report, "warning")


def test_an_episode_without_steps_is_listed(tmp_path, convert):
    output = convert(sources.toy(tmp_path, {"train": [[0, 2, 0]]}))
    assert [(e.episode, e.problem) for e in output.report.skipped] == [
        (0, "it has no steps"),
        (2, "it has no steps"),
    ]
    assert output.values("observation.state").tolist() == [[1, 0], [1, 1]]


def test_an_optional_field_is_kept_beside_the_data_and_never_filled_in(tmp_path, convert):
    features = {"force": rlds.tensor("float32", optional=True), "is_first": rlds.tensor("bool")}
    first = {"is_first": np.array([True])}
    folder = sources.custom(tmp_path, features, first, first | {"force": np.array([2.5])})
    assert ["force" in episode for episode in demoreel.open(folder)] == [False, True]
    assert convert(folder).beside()["force"].to_pylist() == [None, 2.5]


def test_text_that_is_not_utf8_is_kept_exactly(tmp_path, convert):
    key = "language_instruction"
    output = convert(sources.custom(tmp_path, {key: rlds.text()}, {key: [b"ok", b"caf\xe9"]}))
    assert output.step_tasks() == ["ok", "caf\\xe9"]
    assert output.beside()[key].to_pylist() == [None, b"caf\xe9"]
    assert "not UTF-8" in notes_of(output.report, "warning")


def test_what_cannot_be_read_is_named(tmp_path, convert):
    own_class = {"pythonClassName": "lab.Mesh", "jsonFeature": {"json": "{}"}}
    episode = {"reward": np.ones(1), "mesh": [b"?"], "secret": np.ones(1)}
    output = convert(
        sources.custom(tmp_path, {"reward": rlds.tensor("float32"), "mesh": own_class}, episode)
    )
    warnings = notes_of(output.report, "warning")
    assert warnings.count("steps/mesh is left out") == 1
    assert "steps/secret is left out" in warnings


def test_the_sidecar_says_where_everything_came_from(tmp_path, convert):
    folder = sources.toy(tmp_path)
    (folder / "metadata.json").write_text('{"lab": "ours"}')
    output = convert(edit.select(demoreel.open(folder, fps=10), episodes="1,3"))
    assert output.sidecar["version"] == 2
    assert output.sidecar["edits"] == [
        {"edit": "select", "episodes": "1,3", "summary": "Left out 2 of 4 episodes: 0,2."}
    ]
    stored = {field["name"]: field["stored"][0]["name"] for field in output.sidecar["fields"]}
    assert stored["is_last"] == "next.done"
    last = output.sidecar_episodes()[1]
    assert (last["source_episode"], last["source_record"], last["length"]) == (3, 1, 6)
    assert last["source_file"] == "toy-train.tfrecord-00001-of-00002"
    assert json.loads(last["attrs"]) == {"episode_metadata/file_path": "raw/3.npy"}
    assert (output.root / "sidecar/source/metadata.json").read_text() == '{"lab": "ours"}'
    assert str(tmp_path) not in (output.root / "demoreel.json").read_text()

    listed = pq.ParquetFile(output.root / "sidecar/files.parquet").read().to_pylist()
    actual = digests(output.root)
    del actual["demoreel.json"], actual["sidecar/files.parquet"]
    assert {row["path"]: row["sha256"] for row in listed} == actual
    assert output.report.bytes == sum(
        p.stat().st_size for p in output.root.rglob("*") if p.is_file()
    )


def test_array_attributes_are_exact(tmp_path, convert):
    cloud = np.random.default_rng(0).random((500, 3)).astype(np.float32)
    attributes = {
        "cloud": rlds.tensor("float32", 500, 3),
        "pose": rlds.tensor("float32", 2),
        "n": rlds.tensor("int32"),
    }
    episode = {"reward": np.ones(1), "cloud": cloud, "pose": np.array([0.1, 2]), "n": np.array(-4)}
    folder = sources.custom(
        tmp_path, {"reward": rlds.tensor("float32")}, episode, attributes=attributes
    )
    row = convert(folder).sidecar_episodes()[0]
    values, types = json.loads(row["attrs"]), json.loads(row["attr_types"])
    assert (values["n"], types["n"]) == (-4, {"dtype": "int32", "shape": []})
    assert values["pose"] == [float(np.float32(0.1)), 2]
    assert types["cloud"] == {"bulk": "array", "dtype": "float32", "shape": [500, 3]}
    assert values["cloud"] == {"offset": 0, "sizes": [6000]}
    assert (tmp_path / "out/sidecar/attributes.bin").read_bytes() == cloud.tobytes()


def test_an_episodes_video_and_long_sequences_stay_lazy_and_are_kept(
    tmp_path, convert, monkeypatch
):
    monkeypatch.setattr("demoreel.formats.rlds.source.BLOCK_BYTES", 10)
    attributes = {
        "demo": rlds.sequence(rlds.image(40, 40, 3)),
        "force": rlds.sequence(rlds.tensor("float32")),
    }
    videos = [sources.record(number, 3)["steps/observation/image"] for number in range(3)]
    episodes = [
        {"reward": np.ones(1), "demo": video, "force": np.arange(9.0) * number}
        for number, video in enumerate(videos)
    ]
    episodes[1]["reward"] = np.ones(1, int)
    features = {"is_first": rlds.tensor("bool"), "reward": rlds.tensor("float32")}
    episodes = [episode | {"is_first": np.array([True])} for episode in episodes]
    folder = sources.custom(tmp_path, features, *episodes, attributes=attributes)
    assert all(isinstance(v, demoreel.Column) for v in demoreel.open(folder)[0].attrs.values())
    output = convert(folder, skip_bad=True)
    row = output.sidecar_episodes()[1]
    values = json.loads(row["attrs"])
    with (output.root / "sidecar/attributes.bin").open("rb") as bulk:
        bulk.seek(row["attr_offset"] + values["demo"]["offset"])
        assert [bulk.read(size) for size in values["demo"]["sizes"]] == videos[2]
        bulk.seek(row["attr_offset"] + values["force"]["offset"])
        assert np.frombuffer(bulk.read(), "<f4").tolist() == list(range(0, 18, 2))


def test_a_number_is_never_named_like_a_camera(tmp_path, convert):
    output = convert(
        sources.custom(tmp_path, {"image_time": rlds.tensor("float32")}, {"image_time": np.ones(1)})
    )
    assert output.stats["img_time"]["mean"] == [1]


def test_a_rate_is_never_guessed(tmp_path):
    with pytest.raises(UsageError, match="fps=N"):
        demoreel.write(demoreel.open(sources.toy(tmp_path)), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["toy"]
