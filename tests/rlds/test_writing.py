import io
import json
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import demoreel
import rlds_by_hand as rlds
from demoreel import DemoreelError, edit
from demoreel.formats.rlds import numbering, part, tfrecord
from demoreel.formats.rlds.example import encode_varints
from demoreel.formats.rlds.features import describe_features, read_features
from demoreel.model.errors import DamagedDataError
from support import memory, sources
from support.painted import encode, paint, read_paint


def write(dataset, path, **options):
    return demoreel.write(dataset, path, "rlds", **({"workers": 1} | options))


def bare(path):
    """What the RLDS files alone say."""
    (path / "demoreel.json").unlink()
    return demoreel.open(path)


def said(report):
    return "\n".join(map(str, report.notes))


def tfds_splits(path):
    info = json.loads((path / "1.0.0/dataset_info.json").read_text())
    return {split["name"]: list(map(int, split["shardLengths"])) for split in info["splits"]}


def first_file(dataset, name):
    return dataset[0][name].image_files()[0]


@given(st.lists(st.integers(-(1 << 63), (1 << 63) - 1) | st.integers(0, 300), max_size=8))
def test_varints(numbers):
    assert encode_varints(np.array(numbers, np.int64)) == b"".join(map(rlds.varint, numbers))


def test_an_empty_record_is_tensorflows():
    file = io.BytesIO()
    tfrecord.write_record(file, 0, [])
    assert file.getvalue().hex() == "0000000000000000" + "29039807" + "d8ea82a2"


def test_the_usual_names_and_exact_frames(tmp_path):
    write(memory.numbered(robot="arm"), tmp_path / "my_set")
    dataset = bare(tmp_path / "my_set")
    assert (dataset.name, dataset.path.name, dataset.fps, dataset.robot) == (
        "my_set",
        "1.0.0",
        10,
        "arm",
    )
    assert not dataset.side_files
    episode = dataset[1]
    assert set(episode) == {
        *("action", "reward", "language_instruction", "is_first", "is_last"),
        *("observation/state", "observation/top", "observation/wrist"),
    }
    assert episode["is_first"][:].tolist() == [True, False, False]
    assert episode["is_last"][:].tolist() == [False, False, True]
    assert episode.attrs["episode_metadata/episode_id"] == 1
    np.testing.assert_array_equal(episode["observation/wrist"][2], paint(1, 2, 1))
    png = Image.open(io.BytesIO(first_file(dataset, "observation/top")))
    np.testing.assert_array_equal(png, paint(0, 0))


@pytest.mark.parametrize(
    ("options", "kind"),
    [({}, b"\xff\xd8"), ({"quality": "lossless"}, b"\x89P")],
)
def test_video_becomes_jpeg(options, kind, tmp_path):
    demoreel.write(memory.numbered(size=(80, 80)), tmp_path / "video", workers=1)
    report = write(demoreel.open(tmp_path / "video"), tmp_path / "out", **options)
    dataset = bare(tmp_path / "out")
    assert first_file(dataset, "observation/top").startswith(kind)
    assert read_paint(dataset[3]["observation/wrist"][4]) == (3, 4, 1)
    assert ("with loss" in said(report)) == (not options)


def test_files_are_copied_unless_a_quality_is_given(tmp_path):
    source = demoreel.open(sources.toy(tmp_path))
    write(source, tmp_path / "copied")
    write(source, tmp_path / "smaller", jpeg_quality=30)
    for name in ("observation/image", "observation/wrist_image"):
        assert first_file(demoreel.open(tmp_path / "copied"), name) == first_file(source, name)
        smaller = first_file(demoreel.open(tmp_path / "smaller"), name)
        assert smaller.startswith(b"\xff\xd8")
        assert len(smaller) < len(first_file(source, "observation/image"))


@pytest.mark.parametrize("key", ["image", "wrist_image"])
@pytest.mark.parametrize(
    "harm", [lambda file: file[: len(file) - 30], lambda _: encode(paint(0, 0, 0, 40, 48))]
)
def test_a_damaged_file_is_not_copied(key, harm, tmp_path):
    def change(episode, record):
        if episode == 1:
            files = record[f"steps/observation/{key}"]
            files[2] = harm(files[2])

    source = demoreel.open(sources.toy(tmp_path, change=change))
    with pytest.raises(DamagedDataError, match=f"episode 1, field observation/{key}, step 2"):
        write(source, tmp_path / "out")
    write(source, tmp_path / "out", skip_bad=True)
    assert [e["observation/state"][0][0] for e in demoreel.open(tmp_path / "out")] == [0, 2, 3]


def test_corrected_colours_are_not_exchanged_again(tmp_path):
    name = "utaustin_mutex"
    source = demoreel.open(sources.toy(tmp_path, name=name))
    write(source, tmp_path / "data" / name)
    for camera in ("observation/image", "observation/wrist_image"):
        frame = demoreel.open(tmp_path / "data" / name)[1][camera][2]
        assert read_paint(frame[..., ::-1])[:2] == (1, 2)


def test_float64_and_awkward_fields(tmp_path):
    values = np.array([[1700000000.123], [1e-60]])
    labels = np.arange(2 * 70 * 70, dtype=np.int32).reshape(2, 70, 70)
    depth = (labels * 6).astype(np.uint16)
    episode = {
        "action": values,
        "time": values,
        "seg": labels,
        "depth": depth,
        "_len": [1, 2],
        "is_last": [5, 6],
    }
    report = write(memory.in_memory([episode | {"rare": [1, 2]}, episode]), tmp_path / "out")
    assert demoreel.open(tmp_path / "out")[0]["rare"][:].tolist() == [1, 2]
    found = bare(tmp_path / "out")[1]
    assert found["action"][:].dtype == np.float32
    assert found["action_exact"][:].tolist() == found["time"][:].tolist() == values.tolist()
    np.testing.assert_array_equal(found["seg"][:], labels, strict=True)
    np.testing.assert_array_equal(found["observation/depth"][:][..., 0], depth, strict=True)
    assert (found["_len_2"][1], found["is_last_2"][0], found["is_last"][0]) == (2, 5, False)
    assert found["language_instruction"][0] == ""
    assert "language_instruction is empty; give one with --task" in said(report)


def test_a_scalar_part_of_the_state_can_be_joined(tmp_path):
    write(memory.in_memory([{"obs/grip": [0.5], "obs/pose": [[1, 2]]}]), tmp_path / "out")
    assert bare(tmp_path / "out")[0]["observation/grip"][:].tolist() == [[0.5]]


def test_a_name_may_be_both_a_value_and_a_group(tmp_path):
    write(
        memory.in_memory([{"a": [1], "a/b": [2], "a/b/c": [3]}]), tmp_path / "out", names="source"
    )
    episode = bare(tmp_path / "out")[0]
    assert [episode[name][0] for name in ("a", "a/b", "a/b/c")] == [1, 2, 3]


@pytest.mark.parametrize(
    ("splits", "written", "order"),
    [
        ({}, {"train": [4]}, [0, 1, 2, 3]),
        ({"train": [1, 3], "valid": [0, 2]}, {"val": [2], "train": [2]}, [0, 2, 1, 3]),
        ({"train": range(4), "val": [1]}, {"train": [3], "val": [1]}, [0, 2, 3, 1]),
        ({"train": [0, 1], "half": [1, 2]}, {"train": [2], "unassigned": [2]}, [0, 1, 2, 3]),
        ({"all": [3], "a b": [2]}, {"train": [2], "a_b": [1], "all_2": [1]}, [0, 1, 2, 3]),
    ],
)
def test_splits(splits, written, order, tmp_path):
    attrs = [{"number": number} for number in range(4)]
    write(memory.numbered(cameras=(), splits=splits, attrs=attrs), tmp_path / "out")
    assert tfds_splits(tmp_path / "out") == written
    assert [episode.attrs["number"] for episode in demoreel.open(tmp_path / "out")] == order
    dataset = bare(tmp_path / "out")
    assert [episode["observation/state"][0][0] for episode in dataset] == order
    found = {name: sorted(order[n] for n in members) for name, members in dataset.splits.items()}
    assert found == {name: list(members) for name, members in (splits or {"train": order}).items()}


def test_shards_are_even_and_the_same_for_any_workers(tmp_path, monkeypatch, part_per_episode):
    monkeypatch.setattr(numbering, "SHARD_BYTES", 1000)
    for workers in (1, 2):
        write(memory.numbered([5] * 8, cameras=()), tmp_path / f"{workers}/out", workers=workers)
    assert tfds_splits(tmp_path / "1/out") == {"train": [2, 2, 2, 2]}
    first, second = (sources.shards(tmp_path / f"{workers}/out/1.0.0") for workers in (1, 2))
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]


def test_the_destination_names_the_dataset(tmp_path):
    report = write(memory.numbered(cameras=()), tmp_path / "2 Arms/0.3.1")
    dataset = demoreel.open(tmp_path / "2 Arms")
    assert (dataset.name, dataset.path.name) == ("dataset_2_arms", "0.3.1")
    assert not [note for note in dataset.notes if note.kind == "warning"]
    assert "its folder must be called that too" in said(report)


def test_overwrite_replaces_one_dataset_and_no_more(tmp_path):
    dataset = memory.numbered(cameras=())
    write(dataset, tmp_path / "data/one")
    write(dataset[:1], tmp_path / "data/one", overwrite=True)
    assert len(demoreel.open(tmp_path / "data/one")) == 1
    shutil.copytree(tmp_path / "data/one/1.0.0", tmp_path / "data/one/2.0.0")
    for folder in ("data", "data/one"):
        with pytest.raises(DemoreelError, match="not even overwrite="):
            write(dataset, tmp_path / folder, overwrite=True)


def test_instructions_go_back_where_they_were(tmp_path):
    steps = {"is_first": rlds.tensor("bool"), "observation/instruction": rlds.tensor("int32", 8)}
    codes = {
        "is_first": np.array([True]),
        "observation/instruction": np.array([104, 105, *[0] * 6]),
    }
    source = demoreel.open(sources.custom(tmp_path, steps, codes, name="codes"))
    write(source, tmp_path / "out")
    assert bare(tmp_path / "out")[0]["observation/instruction"][0] == "hi"
    assert read_features(tmp_path / "out/1.0.0/features.json").leaves[-1].shape == (8,)

    key = "episode_metadata/task"
    record = {"is_first": np.array([True, False]), key: ["lift"]}
    steps.pop("observation/instruction")
    write(
        demoreel.open(sources.custom(tmp_path, steps, record, attributes={key: rlds.text()})),
        tmp_path / "once",
    )
    assert bare(tmp_path / "once")[0].attrs == {key: "lift"}


def test_an_edited_dataset_keeps_its_names(tmp_path):
    source = demoreel.open(sources.toy(tmp_path))
    write(edit.resize(edit.rename(source, {"reward": "score"}), (20, 20)), tmp_path / "out")
    episode = bare(tmp_path / "out")[3]
    assert set(episode) == {*source.schema, "score"} - {"reward"}
    assert episode["observation/image"][:].shape == (6, 20, 20, 3)
    assert episode.attrs == {"episode_metadata/file_path": "raw/3.npy"}


def test_a_flipped_jpeg_keeps_its_quality(tmp_path):
    source = demoreel.open(sources.toy(tmp_path))
    write(edit.flip_horizontal(source), tmp_path / "out")
    flipped = demoreel.open(tmp_path / "out")
    before, after = (
        Image.open(io.BytesIO(first_file(data, "observation/image"))) for data in (source, flipped)
    )
    assert after.quantization == before.quantization
    assert read_paint(flipped[1]["observation/image"][2][:, ::-1]) == (1, 2, 0)


def test_an_episode_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(part, "_SCRATCH_IN_MEMORY", 1 << 20)
    values = np.broadcast_to(np.arange(1 << 14, dtype=np.float32), (1000, 1 << 14))
    dataset = memory.in_memory([{"wide": values}])
    write(memory.numbered(cameras=()), tmp_path / "imports")
    tracemalloc.start()
    try:
        write(dataset, tmp_path / "out")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes / 2
    assert demoreel.open(tmp_path / "out")[0]["wide"][999][-1] == 16383


def test_a_record_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(part, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(DamagedDataError, match=r"episode 1: .* past the 2 GiB .*edit.resize"):
        write(memory.numbered((4, 400), cameras=()), tmp_path / "out")


def test_a_checksum_is_verified_once(tmp_path, monkeypatch):
    dataset, checked = demoreel.open(sources.toy(tmp_path)), []
    sound = tfrecord._payload_is_valid
    monkeypatch.setattr(tfrecord, "_payload_is_valid", lambda *at: checked.append(at) or sound(*at))
    assert [dataset[number].length for number in (0, 3, 0, 3, 0)] == [5, 6, 5, 6, 5]
    assert len(checked) == 2


def test_every_open_x_schema_can_be_described_again(samples, tmp_path):
    paths = sorted((samples / "rlds/oxe_schemas").rglob("features.json"))
    assert len(paths) > 40
    for path in paths:
        leaves = read_features(path).leaves
        leaves = [
            replace(leaf, node=None, image_format=(leaf.encoding == "image" and "png") or None)
            for leaf in leaves
        ]
        (tmp_path / "features.json").write_text(json.dumps(describe_features(leaves)))
        assert list(read_features(tmp_path / "features.json").leaves) == leaves, path
