"""Another tool's change wins over the sidecar, and costs only the entries that it touched."""

import json
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import demoreel
from demoreel import DemoreelError, edit
from demoreel.sidecar import matching
from support import hdf5_files, memory
from support.lerobot_files import change_info, write_lerobot
from support.outputs import notes_of

FORMATS = ["lerobot", "lerobot-v2.1", "rlds", "aloha", "robomimic", "zarr"]
SPLITS = {"train": [0, 2, 4], "val": [1, 3]}


def write(dataset, path, format="lerobot", **options):
    demoreel.write(dataset, path, format, workers=1, quiet=True, **options)
    return demoreel.open(path)


def labelled(count=5, splits=SPLITS):
    attrs = [{"operator": f"operator {number}"} for number in range(count)]
    return memory.numbered([3] * count, cameras=(), attrs=attrs, splits=splits)


def seen(path):
    """Return each episode's operator and splits, by the number that its actions spell."""
    data = demoreel.open(path)
    (action,) = data.schema.vectors[demoreel.Role.ACTION].parts
    return {
        int(episode[action][0][0]): (
            episode.attrs.get("operator"),
            *(name for name, members in data.splits.items() if position in members),
        )
        for position, episode in enumerate(data)
    }


def expected(*numbers):
    return {n: (f"operator {n}", "val" if n in SPLITS["val"] else "train") for n in numbers}


def as_version_1(root):
    """Remove what version 1 lacked. tests/pins has files that it really wrote."""
    content = json.loads((root / "demoreel.json").read_text())
    content = {k: v for k, v in content.items() if k not in ("as_read", "added", "auxiliary_files")}
    (root / "demoreel.json").write_text(json.dumps(content | {"version": 1}))
    (table,) = root.glob("sidecar/episodes.*")
    pq.write_table(pq.read_table(table).drop_columns(["labels", "digests"]), table)
    (files,) = root.glob("sidecar/files.*")
    pq.write_table(
        pq.read_table(files).filter(pc.field("path") != "sidecar/episodes.parquet"), files
    )


@pytest.fixture(params=[1, 2])
def of_version(request):
    return as_version_1 if request.param == 1 else lambda root: None


@pytest.mark.parametrize("format", FORMATS)
def test_a_copy_with_new_times_reads_the_same(tmp_path, format, of_version):
    before = write(labelled(), tmp_path / "out", format)
    attrs = [dict(episode.attrs) for episode in before]
    of_version(tmp_path / "out")
    shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copyfile)
    copy = demoreel.open(tmp_path / "copy")
    assert seen(tmp_path / "copy") == expected(0, 1, 2, 3, 4)
    assert [dict(episode.attrs) for episode in copy] == attrs
    assert (copy.fps, copy.notes) == (10, before.notes)


def test_a_rewritten_mask_wins(tmp_path, of_version):
    write(labelled(splits={"train": [0, 1, 2, 3], "valid": [4]}), tmp_path / "d.hdf5", "robomimic")
    of_version(tmp_path / "d.hdf5.demoreel")
    with h5py.File(tmp_path / "d.hdf5", "a") as file:
        file["mask/valid"][0] = b"demo_0"
    data = demoreel.open(tmp_path / "d.hdf5")
    assert list(data.splits["valid"]) == [0]
    assert data[4].attrs["operator"] == "operator 4"


def test_a_deleted_mask_is_gone(tmp_path):
    write(labelled(), tmp_path / "d.hdf5", "robomimic")
    with h5py.File(tmp_path / "d.hdf5", "a") as file:
        for name in set(file["mask"]) - {"train"}:
            del file["mask"][name]
    assert list(demoreel.open(tmp_path / "d.hdf5").splits) == ["train"]


def test_corrected_attributes_win(tmp_path, of_version):
    source = hdf5_files.write_aloha(tmp_path / "in", cameras=())
    for path in source.iterdir():
        with h5py.File(path, "a") as file:
            file.attrs.update(fps=30, success=True)
    write(demoreel.open(source), tmp_path / "out", "aloha")
    of_version(tmp_path / "out")
    for path in (tmp_path / "out").glob("*.hdf5"):
        with h5py.File(path, "a") as file:
            file.attrs.modify("fps", 25)
            file.attrs.modify("success", path.name != "episode_1.hdf5")
            file.attrs["checked"] = "yes"
    data = demoreel.open(tmp_path / "out")
    assert data.fps == 25
    assert [episode.labels.success for episode in data] == [True, False, True]
    assert (data[1].attrs["success"], data[1].attrs["fps"], data[1].attrs["checked"]) == (
        0,
        25,
        "yes",
    )


def test_a_deleted_attribute_is_gone(tmp_path):
    source = demoreel.open(hdf5_files.write_robomimic(tmp_path / "in.hdf5", cameras=()))
    write(source, tmp_path / "d.hdf5", "robomimic")
    with h5py.File(tmp_path / "d.hdf5", "a") as file:
        del file["data/demo_1"].attrs["model_file"]
    assert ["model_file" in e.attrs for e in demoreel.open(tmp_path / "d.hdf5")] == [1, 0, 1]


@pytest.mark.parametrize("format", FORMATS)
def test_an_attribute_that_the_format_holds_for_only_some_episodes_is_kept(tmp_path, format):
    attrs = [{"success": True}, {"success": "maybe"}, {}, {"success": False}]
    source = memory.numbered([2] * 4, cameras=(), attrs=attrs)
    assert [dict(e.attrs) for e in write(source, tmp_path / "out", format, verify=True)] == attrs


def test_deleting_one_aloha_file_and_adding_another_moves_nothing(tmp_path, of_version):
    write(labelled(), tmp_path / "out", "aloha")
    write(labelled(8, {}), tmp_path / "more", "aloha")
    of_version(tmp_path / "out")
    (tmp_path / "out/episode_0.hdf5").unlink()
    shutil.copy(tmp_path / "more/episode_7.hdf5", tmp_path / "out/episode_5.hdf5")
    assert seen(tmp_path / "out") == expected(1, 2, 3, 4) | {7: (None, "train")}
    assert "1 episode (5)" in notes_of(demoreel.open(tmp_path / "out"), "warning")


def test_aloha_files_of_one_size_that_change_places_keep_their_entries(tmp_path):
    out = write(labelled(), tmp_path / "out", "aloha").path
    for old, new in ((1, 9), (2, 1), (9, 2)):
        (out / f"episode_{old}.hdf5").rename(out / f"episode_{new}.hdf5")
    assert seen(out) == expected(0, 1, 2, 3, 4)


def test_an_episode_that_replaces_a_held_out_one_joins_no_split(tmp_path):
    out = write(labelled(), tmp_path / "out", "aloha").path
    write(labelled(8, {}), tmp_path / "more", "aloha")
    shutil.copy(tmp_path / "more/episode_7.hdf5", out / "episode_3.hdf5")
    assert seen(out) == expected(0, 1, 2, 4) | {7: (None,)}


def test_an_episode_with_one_corrected_field_keeps_its_entry(tmp_path):
    out = write(labelled(), tmp_path / "out", "aloha").path
    with h5py.File(out / "episode_3.hdf5", "a") as file:
        file["action"][1, 1] = 99
    assert seen(out) == expected(0, 1, 2, 3, 4)


def test_version_2_1_has_no_parquet_file_but_its_episodes(tmp_path):
    write(labelled(), tmp_path / "out")
    write(labelled(), tmp_path / "out", "lerobot-v2.1", overwrite=True)
    assert len(list((tmp_path / "out").rglob("*.parquet"))) == 5
    assert seen(tmp_path / "out") == expected(0, 1, 2, 3, 4)
    write(labelled(), tmp_path / "out", overwrite=True)
    assert not list((tmp_path / "out").rglob("*.pq"))


def test_a_newline_in_the_statistics_loses_nothing(tmp_path, of_version):
    out = write(labelled(), tmp_path / "out").path
    of_version(out)
    with (out / "meta/stats.json").open("a") as file:
        file.write("\n")
    assert seen(out) == expected(0, 1, 2, 3, 4)
    assert not notes_of(demoreel.open(out), "warning")
    write(demoreel.open(out), tmp_path / "again", verify=True)


def test_a_corrected_info_json_wins(tmp_path, of_version):
    out = write(replace(labelled(), robot="arm"), tmp_path / "out").path
    of_version(out)
    change_info(out, lambda info: info.update(fps=25, robot_type="other", splits={"val": "0:2"}))
    data = demoreel.open(out)
    assert (data.fps, data.robot, list(data.splits["val"])) == (25, "other", [0, 1])


def test_episodes_that_a_tool_deletes_and_renumbers_take_only_their_own_entries(tmp_path):
    out = write(labelled(), tmp_path / "out").path
    write(edit.delete(labelled(splits={}), [0, 3]), tmp_path / "fewer")
    for folder in ("data", "meta"):
        shutil.rmtree(out / folder)
        shutil.copytree(tmp_path / "fewer" / folder, out / folder)
    assert seen(out) == expected(1, 2, 4)


def test_episodes_that_a_tool_records_join_train(tmp_path, of_version):
    out = write(labelled(), tmp_path / "out").path
    of_version(out)
    write(labelled(7, {}), tmp_path / "more")
    for folder in ("data", "meta"):
        shutil.copytree(tmp_path / "more" / folder, out / folder, dirs_exist_ok=True)
    found = seen(out)
    assert {n: found[n] for n in range(5)} == expected(0, 1, 2, 3, 4)
    assert found[5][1:] == found[6][1:] == ("train",)


@pytest.mark.parametrize("change", ["renumbered", "refilled", "swapped"])
def test_renamed_files_of_one_size_keep_their_entries(tmp_path, change, of_version):
    out = write(labelled(), tmp_path / "out", "aloha").path
    more = write(labelled(7), tmp_path / "more", "aloha").path
    of_version(out)
    files, right = sorted(out.glob("*.hdf5")), expected(1, 2, 3, 4)
    files[0].rename(tmp_path / "first")
    for number in range(1, 2 if change == "swapped" else 5):
        files[number].rename(files[number - 1])
    if change == "swapped":
        (tmp_path / "first").rename(files[1])
        right |= expected(0)
    elif change == "refilled":
        shutil.copyfile(more / "episode_6.hdf5", files[4])
        right[6] = (None, "train")
    assert seen(out) == right


def test_an_exchange_is_found_after_many_other_files_were_touched(tmp_path, monkeypatch):
    monkeypatch.setattr(matching, "_NEWEST_FILES", 1)
    out = write(
        labelled(9, {"train": [0, 2, 4, 5, 6, 7, 8], "val": [1, 3]}), tmp_path / "o", "aloha"
    )
    files = sorted(out.path.glob("*.hdf5"))
    time.sleep(0.02)
    contents = files[1].read_bytes(), files[2].read_bytes()
    for file, content in zip((files[2], files[1]), contents, strict=True):
        file.write_bytes(content)
    time.sleep(0.02)
    files[8].touch()
    assert seen(out.path) == expected(*range(9))


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize(
    ("format", "pattern"),
    [
        ("lerobot", "data/*/*.parquet"),
        ("lerobot", "videos/*/*/*.mp4"),
        ("lerobot-v2.1", "data/*/*.parquet"),
        ("rlds", "**/*.tfrecord*"),
        ("zarr", "data/action/0*"),
    ],
)
def test_an_open_dataset_refuses_a_replaced_data_file(tmp_path, format, pattern, moved):
    def read(data):
        return [episode[name][:] for episode in data for name in episode]

    write(memory.numbered((2, 2), cameras=("top",)), tmp_path / "out", format)
    file = next((tmp_path / "out").glob(pattern))
    shutil.copyfile(file, tmp_path / "other")
    untouched, data = demoreel.open(tmp_path / "out"), demoreel.open(tmp_path / "out")
    time.sleep(0.02)
    file.chmod(0o600)
    assert read(untouched)
    os.link(file, file.with_name(".backup"))
    assert read(untouched)
    file.with_name(".backup").unlink()
    (shutil.move if moved else shutil.copyfile)(tmp_path / "other", file)
    with pytest.raises(DemoreelError, match=f"{file.name} has changed since"):
        read(data)
    assert read(demoreel.open(tmp_path / "out"))


def with_a_flipped_value(path):
    write(labelled(), path, "aloha")
    with h5py.File(path / "episode_2.hdf5", "r+") as file:
        file["action"][1, 1] = 99
    return demoreel.open(path)


def test_a_change_in_place_gives_no_new_checksum_to_a_corrupt_file(tmp_path):
    data, quiet = with_a_flipped_value(tmp_path / "out"), {"workers": 1, "quiet": True}
    refusal = r"episode_2\.hdf5: the SHA-256"
    with pytest.raises(DemoreelError, match=refusal):
        demoreel.update(edit.set_tasks(data, {2: "wave"}), **quiet)
    with pytest.raises(DemoreelError, match=refusal):
        demoreel.update(edit.set_tasks(data, {0: "wave"}), verify=True, **quiet)
    demoreel.update(edit.set_tasks(data, {0: "wave"}), **quiet)
    demoreel.update(edit.set_task(edit.delete(demoreel.open(data.path), [2]), "wave"), **quiet)
    assert seen(data.path) == expected(0, 1, 3, 4)


def test_a_source_that_fails_its_checksum_is_not_appended(tmp_path):
    out = write(labelled(), tmp_path / "out", "aloha").path
    with pytest.raises(DemoreelError, match=r"episode_2\.hdf5: the SHA-256"):
        demoreel.append(out, with_a_flipped_value(tmp_path / "more"), workers=1, quiet=True)
    assert len(demoreel.open(out)) == 5


def test_scores_do_not_stop_lerobot_recording_into_version_2(tmp_path):
    """lerobot 0.3.3 asserts that the folder has one Parquet file for each episode."""
    scored = edit.set_labels(labelled(), {1: {"scores": {"progress": [0, 0.5, 1]}}})
    old = write(scored, tmp_path / "old", "lerobot-v2.1")
    assert len(list(old.path.rglob("*.parquet"))) == 5
    scores = pq.read_table(write(old, tmp_path / "new").path / "scores/progress.parquet")
    assert scores["progress"].to_pylist() == [0, 0.5, 1]


def test_protected_videos_stop_only_the_changes_that_need_them(tmp_path, monkeypatch):
    data = write(memory.numbered((2, 2), cameras=("top",)), tmp_path / "out")
    videos = data.path / "videos"
    monkeypatch.setattr(os, "access", lambda path, _: not Path(path).is_relative_to(videos))
    with pytest.raises(DemoreelError, match="write-protected"):
        demoreel.update(edit.delete(data, [0]), workers=1)
    with pytest.raises(DemoreelError, match="write-protected"):
        demoreel.create(data.path, resume=True)
    demoreel.update(edit.set_task(data, "wave"), workers=1)
    assert [episode["task"][0] for episode in demoreel.open(data.path)] == ["wave", "wave"]


def test_a_fresh_split_forgets_the_stored_one(tmp_path):
    data = write(labelled(), tmp_path / "out")
    drawn = [
        edit.apply(data, make_split="val=0.2", split_seed=n, fresh_split=True) for n in range(9)
    ]
    assert {len(each.splits["val"]) for each in drawn} == {1}
    assert {each.splits["val"][0] for each in drawn} - {1, 3}


def test_opening_reads_only_the_episodes_near_a_change(tmp_path, monkeypatch):
    out = write(labelled(40), tmp_path / "out", "aloha").path
    monkeypatch.setattr(matching, "_NEWEST_FILES", 2)
    read, digests_of = [], matching.digests_of
    monkeypatch.setattr(matching, "digests_of", lambda *a: read.append(a) or digests_of(*a))
    (out / "episode_20.hdf5").unlink()
    assert list(demoreel.open(out).splits["val"]) == [1, 3]
    assert 0 < len(read) < 16
    read.clear()
    demoreel.open(out)
    assert not read


def test_a_task_that_a_tool_fills_in_survives_the_round_trip(tmp_path):
    source = hdf5_files.write_aloha(tmp_path / "in", cameras=())
    out = write(demoreel.open(source), tmp_path / "out", "lerobot-v2.1").path
    (out / "meta/tasks.jsonl").write_text('{"task_index": 0, "task": "fold"}\n')
    assert (
        write(demoreel.open(out), tmp_path / "back", "aloha")[0]["language_instruction"][0]
        == "fold"
    )


def corrupt_an_action(out):
    (path,) = out.glob("data/*/*.parquet")
    data, value = path.read_bytes(), np.float32(2.125).tobytes()
    assert pc.any(pc.equal(pc.list_flatten(pq.read_table(path)["action"]), 2.125)).as_py()
    path.write_bytes(data.replace(value, np.float32(2.126).tobytes()))


@pytest.mark.parametrize("selected", [False, True])
def test_a_source_that_fails_its_checksum_is_refused_until_the_change_is_accepted(
    tmp_path, selected
):
    out = write(labelled(), tmp_path / "out").path
    corrupt_an_action(out)
    part = slice(0, 4 if selected else None)
    with pytest.raises(DemoreelError, match=r"file-000.parquet: the SHA-256.*files.parquet"):
        write(demoreel.open(out)[part], tmp_path / "copy", "zarr", verify=selected)
    assert not (tmp_path / "copy").exists()
    (out / "sidecar/files.parquet").unlink()
    write(demoreel.open(out)[part], tmp_path / "copy", "zarr", verify=selected)
    assert seen(tmp_path / "copy") == expected(*range(5)[part])


@pytest.fixture
def cluttered(tmp_path):
    root = write_lerobot(tmp_path / "in", "v2.1", (3, 2))
    names = ["hf_token.txt", "wandb/a/b/c/d/e/run.log", "README.md", "meta/relative_stats.json"]
    for name in (*names, "sarm_progress.parquet", "calibration/top.yaml"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("{}")
    return root


def test_only_known_auxiliary_files_travel_and_the_rest_are_named(cluttered, tmp_path):
    source = demoreel.open(cluttered)
    assert "calibration/, hf_token.txt, wandb/" in notes_of(source, "note")
    assert not notes_of(source, "warning")
    back = write(write(source, tmp_path / "rlds", "rlds"), tmp_path / "back", "lerobot-v2.1")
    assert not [p for p in tmp_path.rglob("hf_token.txt") if p.parent != cluttered]
    assert {name: path.parent.name for name, path in back.side_files.items()}.items() >= {
        ("README.md", "source"),
        ("meta/relative_stats.json", "meta"),
        ("sarm_progress.parquet", "back"),
    }


def test_frames_that_lerobot_leaves_beside_an_image_column_get_no_note(tmp_path):
    root = write_lerobot(tmp_path / "in", "v2.1", (3, 2), images=True)
    camera = next(f.name for f in demoreel.open(root).schema.values() if f.encoded)
    (root / "images" / camera / "episode_000000").mkdir(parents=True)
    (root / "images" / camera / "episode_000000/frame_000000.png").touch()
    assert "not copied" not in notes_of(demoreel.open(root), "note")
    (root / "images/rig.png").touch()
    assert "not copied: images/" in notes_of(demoreel.open(root), "note")


def test_a_known_file_that_is_too_large_is_left_out_with_that_reason(cluttered):
    with (cluttered / "README.md").open("wb") as file:
        file.truncate(65 << 20)
    source = demoreel.open(cluttered)
    assert "README.md" not in source.side_files
    assert "64 MiB at most: README.md" in notes_of(source, "warning")


def test_a_file_with_old_episode_numbers_is_not_written_back(cluttered, tmp_path):
    out = write(edit.delete(demoreel.open(cluttered), [0]), tmp_path / "out", "lerobot-v2.1")
    assert not (out.path / "sarm_progress.parquet").exists()
    assert "before_edit/sarm_progress.parquet" in out.side_files


def test_files_that_the_user_adds_travel_on(cluttered, tmp_path):
    first = write(demoreel.open(cluttered, keep_files="calibration"), tmp_path / "first", "zarr")
    assert "calibration/top.yaml" in write(first, tmp_path / "second", "rlds").side_files
    everything = demoreel.open(cluttered, keep_files="*").side_files
    assert {"hf_token.txt", "wandb/a/b/c/d/e/run.log"} <= everything.keys()
    assert not [name for name in everything if name.startswith(("data/", "meta/info"))]
    with pytest.raises(DemoreelError, match="matches 0 files"):
        demoreel.open(cluttered, keep_files="*.csv")


def test_json_files_that_differ_only_in_formatting_merge_as_one(tmp_path):
    modality = {"state": {"arm": {"start": 0, "end": 3}}, "action": {"arm": {"start": 0, "end": 3}}}
    roots = [write_lerobot(tmp_path / f"in{n}", "v2.1", (3, 2)) for n in (2, 4)]
    for root, indent in zip(roots, (2, 4), strict=True):
        (root / "meta/modality.json").write_text(json.dumps(modality, indent=indent))
    assert list(demoreel.open(roots).side_files) == ["meta/modality.json"]
