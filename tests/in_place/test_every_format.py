"""Edits and appends in every format that can be written."""

import h5py
import numpy as np
import pytest

import demoreel
from demoreel import edit
from demoreel.model.errors import DemoreelError
from support import hdf5_files
from support.painted import read_paint

FORMATS = ["lerobot", "lerobot-v2.1", "rlds", "aloha", "robomimic", "zarr"]
LENGTHS = (6, 4, 8)


def aloha(folder, lengths):
    return hdf5_files.write_aloha(folder, lengths, cameras=["top"], size=(40, 40))


@pytest.fixture(params=FORMATS)
def root(request, tmp_path, monkeypatch):
    """Three episodes. RLDS has a shard for each, and Zarr a chunk for each frame."""
    monkeypatch.setattr("demoreel.formats.rlds.numbering.SHARD_BYTES", 1)
    monkeypatch.setattr("demoreel.formats.zarr.layout._OWN_CHUNK_BYTES", 4000)
    source = aloha(tmp_path / "source", LENGTHS)
    demoreel.write(source, tmp_path / "pick", request.param, workers=1, quiet=True)
    return tmp_path / "pick"


def steps(root):
    """Each step's painted episode and step, which its action must agree with."""
    found = []
    for episode in (dataset := demoreel.open(root)):
        (camera,) = dataset.schema.with_role(demoreel.Role.CAMERA)
        (action,) = dataset.schema.vectors[demoreel.Role.ACTION].parts
        for frame, values in zip(episode[camera.name], episode[action], strict=True):
            number, step, _ = read_paint(frame)
            expected = hdf5_files.numbers(number, step + 1, 14, 30, np.float32)[step]
            np.testing.assert_array_equal(values, expected)
            found.append((number, step))
    return found


def whole(lengths):
    return [(number, step) for number, length in lengths for step in range(length)]


def heavy(stamps):
    """The stamps of the files that hold frames. ALOHA's first file also marks each change."""
    kinds = (".mp4", ".tfrecord", ".hdf5", "top/")
    return {
        inode
        for name, (inode, _) in stamps.items()
        if any(k in name for k in kinds) and "/.z" not in name
    }


def test_appending_keeps_the_stored_frames_and_fields(root, append, stamps, tmp_path):
    before, schema = stamps(root), demoreel.open(root).schema
    report = append(root, aloha(tmp_path / "more", (3, 5)), verify=True)
    assert steps(root) == whole([*enumerate(LENGTHS), *enumerate((3, 5))])
    assert demoreel.open(root).schema == schema
    rewritten = any("rewritten" in note.text for note in report.notes)
    assert rewritten == (report.format == "robomimic")
    assert rewritten or heavy(before) < heavy(stamps(root))
    assert not demoreel.check(root, quiet=True).errors


def test_deleting_keeps_the_other_episodes_files(root, update, stamps):
    before = stamps(root)
    planned = update(edit.delete(demoreel.open(root), [1]), dry_run=True)
    report = update(edit.delete(demoreel.open(root), [1]), verify=True)
    assert steps(root) == whole([(0, 6), (2, 8)])
    assert planned.files.renamed == report.files.renamed
    if report.format not in ("lerobot", "robomimic"):
        assert heavy(stamps(root)) < heavy(before)
    assert not demoreel.check(root, quiet=True).errors


def test_edits_add_up_and_the_round_trip_survives_them(root, update, tmp_path):
    update(edit.trim(demoreel.open(root), 2), verify=True)
    update(edit.set_task(demoreel.open(root), "wave"), verify=True)
    update(edit.set_labels(demoreel.open(root), {1: {"success": False}}), verify=True)
    update(edit.make_split(demoreel.open(root), {"val": 0.3}), verify=True)
    assert sorted(steps(root)) == [pair for pair in whole(enumerate(LENGTHS)) if pair[1] >= 2]
    demoreel.write(root, tmp_path / "back", "aloha", workers=1, quiet=True)
    back = demoreel.open(tmp_path / "back")
    assert {"observations/qvel", "observations/images/top"} <= set(back.schema)
    assert {episode["language_instruction"][0] for episode in back} == {"wave"}
    assert [e.length for e in back if e.labels.success is False] == [2]
    assert len(back.splits["val"]) == 1


def test_a_split_rewrites_no_frames_where_the_format_does_not_store_it(root, update, stamps):
    before = stamps(root)
    report = update(edit.make_split(demoreel.open(root), {"val": 0.3}))
    assert report.format == "robomimic" or heavy(stamps(root)) == heavy(before)


def test_a_dataset_that_was_opened_before_a_change_is_not_saved_again(root, update):
    trimmed = edit.trim(demoreel.open(root), 1)
    update(trimmed)
    with pytest.raises(DemoreelError, match="has changed since"):
        update(trimmed)
    assert [episode.length for episode in demoreel.open(root)] == [5, 3, 7]


@pytest.mark.parametrize("root", ["aloha"], indirect=True)
def test_no_file_is_left_open_or_linked(root, update):
    update(edit.delete(demoreel.open(root), [2]), verify=True)
    for path in root.glob("*.hdf5"):
        assert path.stat().st_nlink == 1
        h5py.File(path, "a").close()
