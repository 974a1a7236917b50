"""Labs' own files: episodes without a group each, and arrays that are not what they seem."""

import struct

import h5py
import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, Role
from support.commands import only_error, run
from support.painted import encode, paint, read_paint

LENGTHS = (6, 9, 7)
ENDS = np.cumsum(LENGTHS)
TOTAL = ENDS[-1]
STEPS = np.array([(e, s) for e, length in enumerate(LENGTHS) for s in range(length)], "f4")


def save(path, arrays, **attrs):
    with h5py.File(path, "w") as file:
        file.attrs.update(attrs)
        for name, values in arrays.items():
            file[name] = values
    return path


def flags(*rows, dtype=bool):
    return np.isin(np.arange(TOTAL), rows).astype(dtype)


def steps_of(dataset, role=Role.ACTION):
    (field,) = dataset.schema.parts(role)
    return [episode[field.name][:].tolist() for episode in dataset]


def expected(lengths=LENGTHS):
    return [[[e, step] for step in range(length)] for e, length in enumerate(lengths)]


def said(dataset):
    return " ".join(note.text for note in dataset.notes)


NEXT = STEPS + np.float32([0, 1])
MARKERS = {
    "terminals": {"terminals": flags(5, 14, 21)},
    "timeouts": {"terminals": flags(), "timeouts": flags(5, 14, 21)},
    "both": {"terminals": flags(14), "timeouts": flags(5, 21)},
    "floats in a column": {"dones": flags(5, 14, 21, dtype="f4")[:, None]},
    "gymnasium's": {"terminations": flags(5), "truncations": flags(14, 21)},
    "starts": {"episode_starts": flags(0, 6, 15)},
    "ends": {"meta/episode_ends": ENDS},
    "lengths": {"episode_lengths": np.array(LENGTHS)},
    "numbers": {"episode_index": STEPS[:, 0].astype(int), "done": flags(2, 3)},
    "end of episode": {"end_of_episode": flags(5, 14, 21)},
    "a count that starts again": {"frame_index": STEPS[:, 1].astype(int)},
    "a time that starts again": {"timestamp": STEPS[:, 1] / 10},
    "with next observations": {"terminals": flags(5, 14, 21), "next_observations": NEXT},
    "unrelated next observations": {"terminals": flags(5, 14, 21), "next_observations": -NEXT},
    "set while at the goal": {"terminals": flags(3, 4, 5, 14, 21), "next_observations": NEXT},
}


@pytest.mark.parametrize("name", MARKERS)
def test_joined_episodes_are_cut_where_they_are_marked(name, tmp_path):
    arrays = {"observations": STEPS, "actions": STEPS, **MARKERS[name]}
    dataset = demoreel.open(save(tmp_path / "flat.hdf5", arrays))
    assert steps_of(dataset) == steps_of(dataset, Role.STATE) == expected()


def test_stacked_episodes_are_not_taken_for_steps(tmp_path):
    arrays = {"observations": np.zeros((3, 20, 4)), "actions": np.zeros((3, 20, 2))}
    with pytest.raises(DemoreelError, match="axes of 3 and 20"):
        demoreel.open(save(tmp_path / "stacked.hdf5", arrays))


def test_joined_episodes_keep_cameras_labels_and_final_observations(tmp_path):
    arrays = {
        "actions": STEPS,
        "observations": np.array([(e, s) for e, n in enumerate(LENGTHS) for s in range(n + 1)]),
        "images": np.stack([paint(*map(int, step)) for step in STEPS]),
        "terminals": flags(5, 14, 21),
        "task": np.array([b"push", b"pull", b"lift"]),
        "metadata/gravity": 9.81,
    }
    dataset = demoreel.open(save(tmp_path / "flat.hdf5", arrays, fps=20))
    assert (dataset.fps, dataset.attrs["/metadata/gravity"]) == (20, 9.81)
    assert [episode.final["observations"].tolist() for episode in dataset] == [
        [0, 6],
        [1, 9],
        [2, 7],
    ]
    demoreel.write(dataset, tmp_path / "out", workers=1)
    copy = demoreel.open(tmp_path / "out")
    assert steps_of(copy) == steps_of(copy, Role.STATE) == expected()
    assert [episode["task"][0] for episode in copy] == ["push", "pull", "lift"]
    (camera,) = copy.schema.with_role(Role.CAMERA)
    assert [list(read_paint(f)[:2]) for e in copy for f in e[camera.name]] == STEPS.tolist()


def test_rows_after_the_last_flag_are_kept_with_a_warning(tmp_path):
    dataset = demoreel.open(save(tmp_path / "a.h5", {"actions": STEPS, "timeouts": flags(5, 14)}))
    assert steps_of(dataset) == expected()
    assert "no end is marked for the last 7 rows" in said(dataset)


def test_files_and_groups_of_joined_episodes_follow_each_other(tmp_path):
    arrays = {"actions": STEPS, "terminals": flags(5, 14, 21)}
    save(
        tmp_path / "groups.h5", {f"{g}/{k}": v for g in ("train", "val") for k, v in arrays.items()}
    )
    assert steps_of(demoreel.open(tmp_path / "groups.h5")) == expected() * 2
    (tmp_path / "files").mkdir()
    save(tmp_path / "files/a.h5", arrays)
    save(tmp_path / "files/b.h5", {name: values[:6] for name, values in arrays.items()})
    assert steps_of(demoreel.open(tmp_path / "files")) == expected() + expected([6])


@pytest.mark.parametrize(
    ("name", "done"), [("a.h5", flags(19, 20, 21)), ("a.h5", flags()), ("episode_3.h5", flags(5))]
)
def test_a_flag_of_success_cuts_nothing(name, done, tmp_path):
    dataset = demoreel.open(save(tmp_path / name, {"actions": STEPS, "done": done}))
    assert [episode.length for episode in dataset] == [TOTAL]


@pytest.mark.parametrize(
    ("terminated", "count"), [(flags(3, 4, 20, 21), 1), (flags(5), 1), (flags(5, 14, 21), 3)]
)
def test_only_clean_flags_cut_a_file_named_as_one_episode(terminated, count, tmp_path):
    path = save(tmp_path / "episode_0.hdf5", {"actions": STEPS, "terminated": terminated})
    assert len(demoreel.open(path)) == count


@pytest.mark.parametrize(
    ("arrays", "reason"),
    [
        ({"terminals": flags(3, 4, 5, 14, 21)}, "stays set for several rows from row 3"),
        ({"terminals": flags(5, 21), "next_observations": NEXT}, "reset before row 15"),
        ({"next_observations": NEXT}, "reset before row 6"),
        ({"terminals": flags(0, 6, 15)}, "set in row 0, and not in the last"),
        ({"episode_ends": ENDS - 1}, "does not divide the 22 rows"),
        ({"episode_id": np.arange(TOTAL) % 2}, "do not lie together"),
        ({"terminals": flags(5, 14, 21), "action": STEPS[:15]}, "action has 15 rows"),
    ],
)
def test_boundaries_in_doubt_are_refused(arrays, reason, tmp_path):
    path = save(tmp_path / "a.h5", {"observations": STEPS, "actions": STEPS, **arrays})
    with pytest.raises(DemoreelError, match=f"in doubt, as .*{reason}"):
        demoreel.open(path)


@pytest.mark.parametrize("lengths", [LENGTHS, (6,) * 11])
@pytest.mark.parametrize(
    "pattern",
    ["{name}_{n}", "{name}{n}", "{n}_{name}", "ep{n}_{name}", "{name}/{n}", "{name}/demo_{n}"],
)
def test_numbered_arrays_are_episodes(pattern, lengths, tmp_path):
    arrays = {
        pattern.format(name=name, n=n): np.float32(steps)
        for n, steps in enumerate(expected(lengths))
        for name in ("actions", "states")
    }
    dataset = demoreel.open(save(tmp_path / "demos.h5", {**arrays, "intrinsics": np.eye(3)}))
    assert steps_of(dataset) == steps_of(dataset, Role.STATE) == expected(lengths)
    assert dataset.attrs["/intrinsics"] == np.eye(3).tolist()


@pytest.mark.parametrize(
    "names",
    [
        ("action", "force_0", "force_1"),
        ("action_0", "action_1", "timestamp"),
        ("robot0_action", "robot1_action"),
        ("arm_0/qpos", "arm_1/qpos"),
    ],
)
def test_numbered_devices_are_one_episode(names, tmp_path):
    dataset = demoreel.open(save(tmp_path / "a.h5", dict.fromkeys(names, STEPS)))
    assert (len(dataset), set(dataset.schema)) == (1, set(names))


@pytest.mark.parametrize(
    "arrays",
    [
        {"action_0": STEPS[:, 0], "action_1": STEPS[:, 1]},
        dict.fromkeys(["actions_0", "actions_1", "actions_2", "times"], STEPS),
    ],
)
def test_numbers_that_may_count_dimensions_or_agents_are_refused(arrays, tmp_path):
    path = save(tmp_path / "a.h5", arrays)
    with pytest.raises(DemoreelError, match="may count episodes, or parts of one"):
        demoreel.open(path)


@pytest.mark.parametrize(
    "odd",
    [
        {"action/effector/index": np.arange(5, 15)},
        {"action/end/position": np.empty((0, 3))},
        {"action/a_idx": np.arange(5), "action/base": np.empty(0)},
        {"imu": np.zeros((TOTAL * 100, 3))},
    ],
)
@pytest.mark.parametrize("group", ["action", "command"])
def test_an_odd_array_does_not_decide_the_steps(odd, group, tmp_path):
    main = dict.fromkeys([f"{group}/joint/position", "state/joint/position"], STEPS)
    dataset = demoreel.open(save(tmp_path / "a.h5", main | odd))
    assert (set(dataset.schema), set(dataset[0].attrs)) == (set(main), set(odd))
    assert dataset[0].length == TOTAL


@pytest.mark.parametrize("names", [["observations/joints"], ["left", "right"]])
def test_main_arrays_of_another_length_are_refused_and_not_made_attributes(names, tmp_path):
    path = save(tmp_path / "a.h5", {"actions": STEPS[:15], **dict.fromkeys(names, STEPS)})
    with pytest.raises(DemoreelError, match="22 rows, and the episode has 15 steps"):
        demoreel.write(demoreel.open(path, fps=10), tmp_path / "out", workers=1)


@pytest.mark.parametrize("is_aloha", [False, True])
def test_bare_pixels_among_jpeg_rows_are_frames(is_aloha, tmp_path):
    for episode, raw in enumerate([(0, 1, 2), (1,), (0, 1, 2)]):
        with h5py.File(tmp_path / f"episode_{episode}.hdf5", "w") as file:
            file["action"] = file["observations/qpos" if is_aloha else "state"] = STEPS[:3]
            rows = file.create_dataset("observations/images/top", (3,), h5py.vlen_dtype("u1"))
            for step in range(3):
                frame = paint(episode, step)
                jpeg = encode(frame[..., ::-1].copy() if is_aloha else frame)
                rows[step] = frame.ravel() if step in raw else np.frombuffer(jpeg, "u1")
    frames = [f for e in demoreel.open(tmp_path) for f in e["observations/images/top"]]
    assert [read_paint(f)[:2] for f in frames] == [(e, s) for e in range(3) for s in range(3)]
    assert np.array_equal(frames[0], paint(0, 0))


def test_a_file_that_was_never_closed_gives_one_error_and_no_crash(tmp_path):
    path = save(tmp_path / "cut.h5", {"traj_0/actions": np.zeros((1000, 7))})
    data = bytearray(path.read_bytes())
    data[20], data[40:48], data[96:2048] = 1, struct.pack("<Q", 2048), bytes(2048 - 96)
    path.write_bytes(data)
    assert "killed before it closes" in only_error(run("info", path))
