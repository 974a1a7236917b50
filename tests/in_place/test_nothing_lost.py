"""What a change in place was not asked to change stays, or the change is refused."""

import json
import zipfile
from dataclasses import replace

import h5py
import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, edit
from support import hdf5_files, zarr_buffers
from support.hdf5_files import numbers

CAMERALESS = {"cameras": ()}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def retasked(path):
    return edit.set_task(demoreel.open(path), "fold")


def aloha(folder, episodes):
    for number in episodes:
        hdf5_files.write_aloha_episode(folder / f"episode_{number}.hdf5", number, 4, **CAMERALESS)
    return folder


def buffer(path):
    return zarr_buffers.write_buffer(path, (3, 2), {"action": np.arange(10.0).reshape(5, 2)})


def one_file_of_a_folder(folder):
    demoreel.write(aloha(folder / "raw", range(3)), folder / "pick", "aloha", workers=1)
    return folder / "pick/episode_1.hdf5"


def two_tasks_files(folder):
    for name in ("can", "lift"):
        hdf5_files.write_robomimic(folder / "suite" / f"{name}.hdf5", **CAMERALESS)
    return folder / "suite"


def complex_array_in_a_later_episode(folder):
    with h5py.File(aloha(folder, range(3)) / "episode_1.hdf5", "a") as file:
        file["spectrum"] = np.ones((4, 2), np.complex64)
    return folder


def point_cloud_beside_the_demos(folder):
    with h5py.File(hdf5_files.write_robomimic(folder / "a.hdf5", **CAMERALESS), "a") as file:
        file["calibration/cloud"] = np.ones((100_000, 3))
    return folder / "a.hdf5"


def large_array_in_meta(folder):
    zarr_buffers.write_array(buffer(folder / "z") / "meta/cloud", np.ones((30_000, 3)), (30_000, 3))
    return folder / "z"


def zip_with(name):
    def make(folder):
        with zipfile.ZipFile(zarr_buffers.zipped(buffer(folder / "z"), folder / "z.zip"), "a") as z:
            z.writestr(name, "mine")
        return folder / "z.zip"

    return make


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (one_file_of_a_folder, "only one file of the dataset"),
        (two_tasks_files, "can.hdf5, lift.hdf5, which a change in place would join"),
        (complex_array_in_a_later_episode, "would lose it .spectrum"),
        (point_cloud_beside_the_demos, "would lose it ./calibration/cloud"),
        (large_array_in_meta, "would lose it .meta/cloud"),
        (zip_with("calibration/K/0.0"), "would lose it .calibration"),
        (zip_with("demoreel.json"), "a sidecar is not read inside a zip file. Unpack it"),
        (zip_with("notes.txt"), "would lose it .notes.txt"),
        (zip_with("meta/notes.txt"), "would lose it .meta/notes.txt"),
    ],
)
def test_a_change_that_would_lose_data_is_refused(tmp_path, update, make, cause):
    path = make(tmp_path)
    before = contents(tmp_path)
    for dry_run in (True, False):
        with pytest.raises(DemoreelError, match=cause):
            update(retasked(path), dry_run=dry_run)
    assert contents(tmp_path) == before


def test_appending_to_one_file_of_a_folder_is_refused(tmp_path, append):
    path = one_file_of_a_folder(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(DemoreelError, match="Name the folder"):
        append(path, tmp_path / "raw")
    assert contents(tmp_path) == before


def test_one_of_several_robomimic_files_changes_alone(tmp_path, update):
    folder = two_tasks_files(tmp_path)
    other = (folder / "can.hdf5").read_bytes()
    update(edit.delete(demoreel.open(folder / "lift.hdf5"), [2]))
    with h5py.File(folder / "lift.hdf5") as file:
        assert list(file["data"]) == ["demo_0", "demo_1"]
    assert (folder / "can.hdf5").read_bytes() == other


def test_attributes_of_groups_beside_the_demos_stay(tmp_path, update):
    path = hdf5_files.write_robomimic(tmp_path / "a.hdf5", **CAMERALESS)
    with h5py.File(path, "a") as file:
        file["calibration/K"] = np.eye(3)
        file["calibration"].attrs["date"] = "Monday"
        file["calibration/K"].attrs["camera"] = "top"
        file.create_group("rig").attrs["serial"] = 7
    update(retasked(path))
    with h5py.File(path) as file:
        found = [dict(file[name].attrs) for name in ("calibration", "calibration/K", "rig")]
    assert found == [{"date": "Monday"}, {"camera": "top"}, {"serial": 7}]


def test_aloha_files_keep_their_numbers_until_one_is_deleted(tmp_path, update, append):
    def actions():
        found = {}
        for path in folder.glob("*.hdf5"):
            with h5py.File(path) as file:
                found[path.stem] = file["action"][:].tolist()
        return found

    def expected(sources):
        return {f"episode_{n}": numbers(s, 4, 14, 30, np.float32).tolist() for n, s in sources}

    folder = aloha(tmp_path / "pick", (0, 2, 5))
    assert not update(retasked(folder), verify=True).files.deleted
    append(folder, retasked(aloha(tmp_path / "more", [9])))
    assert actions() == expected([(0, 0), (2, 2), (5, 5), (6, 9)])
    update(edit.delete(demoreel.open(folder), source_episodes=[2]))
    assert actions() == expected([(0, 0), (1, 5), (2, 9)])


def test_demos_keep_their_numbers_masks_and_instructions_even_if_they_are_alike(tmp_path, update):
    path = tmp_path / "a.hdf5"
    hdf5_files.write_robomimic(path, (3, 3, 3), demos=(1, 2, 4), masks={"valid": [2]}, cameras=())
    with h5py.File(path, "a") as file:
        arrays = []
        file["data/demo_1"].visititems(
            lambda n, a: arrays.append(n) if hasattr(a, "ndim") else None
        )
        for name in arrays:
            for demo in ("demo_2", "demo_4"):
                file[f"data/{demo}/{name}"][:] = file[f"data/demo_1/{name}"][:]
    data = demoreel.open(path)
    tasks = {1: "first", 2: "second", 4: "third"}
    update(edit.set_tasks(data, tasks), verify=True)
    with h5py.File(path) as file:
        assert list(file["data"]) == ["demo_1", "demo_2", "demo_4"]
        assert list(file["mask/valid"]) == [b"demo_2"]
        assert file["data/demo_4"].attrs["model_file"] == "<mujoco 4/>"
    data = demoreel.open(path)
    (task,) = data.schema.with_role(demoreel.Role.INSTRUCTION)
    assert {e.origin.episode: (e[task.name][0], e.attrs["model_file"]) for e in data} == {
        number: (text, f"<mujoco {number}/>") for number, text in tasks.items()
    }


@pytest.mark.parametrize("format", ["lerobot", "zarr"])
def test_a_users_table_in_meta_outlasts_an_edit_and_an_overwrite(tmp_path, update, format):
    source, root = aloha(tmp_path / "raw", range(2)), tmp_path / "pick"
    demoreel.write(source, root, format, workers=1)
    (root / "meta/episodes_backup.jsonl").write_text(json.dumps({"mine": 1}))
    update(retasked(root))
    report = demoreel.write(source, root, format, workers=1, overwrite=True)
    assert json.loads((root / "meta/episodes_backup.jsonl").read_text()) == {"mine": 1}
    assert "meta/episodes_backup.jsonl" in " ".join(note.text for note in report.notes)


def test_instruction_files_never_describe_another_episode(tmp_path, update):
    folder = aloha(tmp_path / "pick", (1, 2))
    hdf5_files.write_aloha_episode(folder / "mirror_episode_1.hdf5", 3, 4, **CAMERALESS)
    (folder / "instructions").mkdir()
    (folder / "instructions/episode1.json").write_text('{"seen": ["first"]}')
    demoreel.write(folder, tmp_path / "copy", "aloha", workers=1)
    assert not (tmp_path / "copy/instructions/episode1.json").exists()
    update(retasked(folder))
    assert {path.stem for path in folder.glob("*.hdf5")} == {
        "episode_1",
        "episode_2",
        "mirror_episode_1",
    }
    assert (folder / "instructions/episode1.json").exists()


def test_a_corrupt_episode_keeps_its_own_split_among_gaps(tmp_path, update):
    folder = aloha(tmp_path / "pick", (1, 2, 3, 5, 6))
    update(replace(demoreel.open(folder), splits={"train": (0, 1, 2), "val": (3, 4)}))
    (folder / "episode_3.hdf5").write_bytes(b"cut short")
    data = demoreel.open(folder)
    assert [data.numbers[position] for position in data.splits["val"]] == [5, 6]


def test_a_resumed_recording_gives_the_number_that_its_episode_gets(tmp_path):
    path = hdf5_files.write_file(
        tmp_path / "a.hdf5", {f"data/demo_{n}/actions": np.full((2, 7), n / 10) for n in (1, 2)}
    )
    with demoreel.create(path, resume=True, workers=1) as recorder:
        assert recorder.add_episode({"actions": np.full((2, 7), 0.9)}) == 3
    with h5py.File(path) as file:
        assert file["data/demo_3/actions"][0, 0] == 0.9


def test_one_trimmed_demo_passes_verification(tmp_path, update):
    path = hdf5_files.write_robomimic(tmp_path / "a.hdf5", (5, 5, 5), **CAMERALESS)
    update(edit.apply(demoreel.open(path), only="1", trim="2:"), verify=True)
    with h5py.File(path) as file:
        assert [demo.attrs["num_samples"] for demo in file["data"].values()] == [5, 3, 5]
