"""Folders, dataset_info.json and features.json as they are found in the wild."""

import json
import shutil

import numpy as np
import pytest

import demoreel
import rlds_by_hand as rlds
from demoreel import DemoreelError, UsageError
from demoreel.formats.rlds import tfrecord
from demoreel.reporting import info
from support import sources
from support.outputs import digests, notes_of

CLASSES = "tensorflow_datasets.core.features."


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_order_is_splits_as_listed_then_shard_then_record(tmp_path):
    data = demoreel.open(sources.toy(tmp_path, {"val": [[2], [], [1, 3]], "train": [[4]]}))
    assert {name: list(members) for name, members in data.splits.items()} == {
        "val": [0, 1, 2],
        "train": [3],
    }
    assert [episode["observation/state"][0][0] for episode in data] == [0, 1, 2, 3]
    assert (data[2].origin.file, data[2].origin.record) == ("toy-val.tfrecord-00002-of-00003", 1)
    assert data[2].attrs == {"episode_metadata/file_path": "raw/2.npy"}


@pytest.mark.parametrize("entry", ["toy/1.0.0", "toy", ".", "toy/1.0.0/dataset_info.json"])
def test_opens_at_any_level(tmp_path, entry):
    folder = sources.toy(tmp_path)
    assert demoreel.open(tmp_path / entry).path == folder.resolve()


def test_the_folders_name_does_not_matter(tmp_path):
    sources.toy(tmp_path).rename(tmp_path / "my data [v2]")
    assert demoreel.open(tmp_path / "my data [v2]")[3].length == 6


def test_the_newest_version_is_chosen_by_number_and_said(tmp_path):
    folder = sources.toy(tmp_path)
    for version in ("1.9.0", "1.10.0", "incomplete.X_2.0.0"):
        shutil.copytree(folder, folder.with_name(version))
    data = demoreel.open(folder.parent)
    assert data.path.name == "1.10.0"
    assert "1.0.0, 1.9.0" in notes_of(data)


def test_several_datasets_are_listed(tmp_path):
    sources.toy(tmp_path, name="first")
    sources.toy(tmp_path, name="second")
    with pytest.raises(UsageError, match="first, second"):
        demoreel.open(tmp_path)


def test_what_is_no_readable_dataset_is_named(tmp_path):
    with pytest.raises(DemoreelError, match="holds no dataset"):
        demoreel.open(tmp_path)
    with pytest.raises(DemoreelError, match="does not exist"):
        demoreel.open(tmp_path / "typo")
    with pytest.raises(UsageError, match="no user, password"):
        demoreel.open("s3://key:secret@bucket/data")
    features = rlds.group({"label": rlds.tensor("int64")})
    with pytest.raises(DemoreelError, match="not an RLDS one"):
        demoreel.open(rlds.write_dataset(tmp_path / "flat", "flat", features, {}))


def test_opening_reads_no_shard_and_reading_changes_no_file(tmp_path):
    folder = sources.toy(tmp_path)
    before = digests(folder)
    assert demoreel.info(folder)["steps"] == 18
    assert digests(folder) == before
    for shard in sources.shards(folder):
        shard.unlink()
    assert len(demoreel.open(folder)) == 4


def test_offsets_and_lengths_are_remembered_until_the_shard_changes(tmp_path, monkeypatch):
    folder = sources.toy(tmp_path)
    # Counting the tasks would read episodes.
    monkeypatch.setattr(info, "_MOST_TASK_EPISODES", 0)
    with monkeypatch.context() as patch:
        patch.setattr(info, "MOST_SCANNED_BYTES", 0)
        assert demoreel.info(folder)["steps"] is None
    assert demoreel.info(folder)["steps"] == 18
    monkeypatch.setattr(info, "MOST_SCANNED_BYTES", 0)
    monkeypatch.setattr(tfrecord, "_payload_is_valid", None)
    assert demoreel.info(folder)["steps"] == 18
    sources.toy(tmp_path, {"train": [[5, 3], [4, 7]]})
    assert demoreel.info(folder)["steps"] is None


def test_an_unusable_cache_folder_is_no_obstacle(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DEMOREEL_CACHE", str(tmp_path / "file"))
    assert demoreel.info(sources.toy(tmp_path))["steps"] == 18


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-8"])
def test_metadata_as_editors_save_it(tmp_path, encoding):
    folder = sources.toy(tmp_path)
    for path in folder.glob("*.json"):
        path.write_text(path.read_text().replace("\n", "\r\n"), encoding=encoding)
    assert demoreel.info(folder)["steps"] == 18


def test_a_shard_template_and_snake_case_keys(tmp_path):
    folder = sources.toy(tmp_path)
    (folder / "data").mkdir()
    for index, shard in enumerate(sources.shards(folder)):
        shard.rename(folder / f"data/train_{index:05}_00002")
    template = "data/{SPLIT}_{SHARD_INDEX}_{NUM_SHARDS}"
    split = {"name": "train", "shard_lengths": [2, 2], "filepath_template": template}
    (folder / "dataset_info.json").write_text(json.dumps({"name": "toy", "splits": [split]}))
    data = demoreel.open(folder)
    assert [episode.length for episode in data] == [5, 3, 4, 6]
    assert not data.notes


def test_unlisted_shards_are_named(tmp_path):
    folder = sources.toy(tmp_path)
    shutil.copy(sources.shards(folder)[0], folder / "toy-val.tfrecord-00000-of-00001")
    assert "toy-val.tfrecord-00000-of-00001" in notes_of(demoreel.open(folder), "warning")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.update(fileFormat="array_record"), "ArrayRecord"),
        (lambda c: c.pop("name"), "'name' is missing"),
        (lambda c: c.update(splits=7), "not a TFDS dataset description"),
        (lambda c: c["splits"].append(c["splits"][0]), "a split twice"),
        (lambda c: c["splits"][0].update(shardLengths=["-1"]), "not a list of counts"),
        (lambda c: c["splits"][0].update(shardLengths=["9" * 15]), "past the limit"),
        (lambda c: c["splits"][0].pop("shardLengths"), "no shardLengths"),
        (lambda c: c["splits"][0].update(filepathTemplate="../{SHARD_INDEX}"), "outside"),
    ],
)
def test_bad_dataset_info_names_the_file(tmp_path, change, message):
    folder = sources.toy(tmp_path)
    edit_json(folder / "dataset_info.json", change)
    with pytest.raises(DemoreelError, match=f"dataset_info.json .*{message}"):
        demoreel.open(folder)


@pytest.mark.parametrize(
    "content",
    [
        "",
        '{"pythonClassName": ',
        "[]",
        "{}",
        "[" * 100_000,
        json.dumps(rlds.episode_features({"x": rlds.tensor("complex64")})),
        json.dumps(rlds.episode_features({"x": rlds.tensor("uint8", 10**6, 10**6)})),
    ],
    ids=range(7),
)
def test_bad_features_name_the_file(tmp_path, content):
    folder = sources.toy(tmp_path)
    (folder / "features.json").write_text(content)
    with pytest.raises(DemoreelError, match=r"features\.json .*Restore"):
        demoreel.open(folder)


def legacy(name, content):
    return {"type": CLASSES + name, "content": content}


def legacy_tensor(dtype, *shape):
    return legacy("feature.Tensor", {"dtype": dtype, "shape": list(shape)})


def legacy_form(_):
    image = legacy(
        "image_feature.Image", {"shape": [40, 40, 3], "dtype": "uint8", "encoding_format": None}
    )
    observation = {"image": image, "wrist_image": image, "state": legacy_tensor("float32", 2)}
    step = {
        "observation": legacy("features_dict.FeaturesDict", observation),
        "action": legacy_tensor("float32", 3),
        "reward": legacy_tensor("float32"),
        "is_first": legacy_tensor("bool"),
        "is_last": legacy_tensor("bool"),
        "language_instruction": legacy("text_feature.Text", {}),
    }
    steps = {"feature": legacy("features_dict.FeaturesDict", step), "length": None}
    metadata = legacy("features_dict.FeaturesDict", {"file_path": legacy("text_feature.Text", {})})
    top = {"steps": legacy("dataset_feature.Dataset", steps), "episode_metadata": metadata}
    return legacy("features_dict.FeaturesDict", top)


def wrapped_form(proto, wrap=dict):
    return {
        "type": proto["pythonClassName"],
        "content": wrap(proto["featuresDict"]),
        "proto_cls": "tensorflow_datasets.FeaturesDict",
    }


@pytest.mark.parametrize("form", [legacy_form, wrapped_form, lambda p: wrapped_form(p, json.dumps)])
def test_older_forms_of_features_json(tmp_path, form):
    folder = sources.toy(tmp_path)
    modern = demoreel.open(folder).schema
    path = folder / "features.json"
    path.write_text(json.dumps(form(json.loads(path.read_text()))))
    data = demoreel.open(folder)
    assert dict(data.schema) == dict(modern)
    np.testing.assert_array_equal(data[1]["action"][:], sources.action(1, 3))


@pytest.mark.parametrize(
    ("text", "fps", "warning"),
    [
        ('{"fps": "12.5"}', 12.5, ""),
        ('{"fps": "n/a"}', None, "is not a rate"),
        ('{"fps": 12.5,}', None, "holds no JSON object"),
    ],
)
def test_a_rate_in_the_metadata_is_read_or_said_to_be_unusable(tmp_path, text, fps, warning):
    folder = sources.toy(tmp_path)
    (folder / "metadata.json").write_text(text)
    data = demoreel.open(folder)
    assert data.fps == fps
    assert warning in notes_of(data, "warning") if warning else not notes_of(data, "warning")


def test_a_link_to_a_file_elsewhere_does_not_travel(tmp_path):
    folder = sources.toy(tmp_path / "data")
    (tmp_path / "private.txt").write_text("not part of the dataset")
    (folder / "notes.txt").symlink_to(tmp_path / "private.txt")
    data = demoreel.open(folder)
    assert not data.side_files
    assert "notes.txt" in notes_of(data, "warning")
