"""Ordinary layouts open from the drafted map, unedited."""

import numpy as np
import pytest

import demoreel
from support.commands import only_error, run, succeeds
from support.folders import (
    EPOCH,
    LENGTHS,
    action,
    columns,
    drafted,
    images,
    put,
    rows,
    state,
    video,
)
from support.painted import paint, read_paint

TASK = "pick the cup"
IDS = (1, 2, 10)


def arrays(e, n):
    return {"state": state(e, n), "action": action(e, n)}


def frames(e, n):
    return np.stack([paint(e, step) for step in range(n)])


def parallel_trees(root, e, n):
    put(root / f"annotation/train/{e}.json", arrays(e, n) | {"texts": [TASK]})
    for camera in range(3):
        video(root / f"videos/train/{e}/{camera}.mp4", e, n, camera)


def csv_and_jpegs(root, e, n):
    put(root / f"episode_{e}/robot.csv", {"timestamp": np.arange(n) / 10} | columns(e, n))
    images(root / f"episode_{e}", "cam0/im_{}.jpg", e, n)
    images(root / f"episode_{e}", "cam1/im_{}.jpg", e, n, 1)
    put(root / f"episode_{e}/instruction.txt", f"{TASK}\n")


def flat(root, e, n):
    put(root / f"run_{e}.parquet", arrays(e, n))
    video(root / f"run_{e}_front.mp4", e, n)
    video(root / f"run_{e}_wrist.mp4", e, n, 1)
    put(root / "episodes.csv", {"episode_id": IDS, "task": [TASK] * 3})


def other_padding(root, e, n):
    put(root / f"tables/ep_{e:03}.json", arrays(e, n) | {"task": TASK})
    video(root / f"videos/{e}.mp4", e, n)


def npz_with_meta(root, e, n):
    put(root / f"{e:03}/trajectory.npz", arrays(e, n) | {"rgb": frames(e, n).transpose(0, 3, 1, 2)})
    put(root / f"{e:03}/meta.json", {"task": TASK, "joint_names": list("abcdef"), "fps": 10})


def array_files(root, e, n):
    for name, values in (arrays(e, n) | {"front": frames(e, n)}).items():
        put(root / f"demo{e}/{name}.npy", values)
    put(root / "info.yaml", f"task: {TASK}\n")


def array_trees(root, e, n):
    for name, values in (arrays(e, n) | {"images": frames(e, n)}).items():
        put(root / f"{name}/ep{e}.npy", values)
    put(root / "instructions.json", {f"ep{each}": {"instruction": TASK} for each in IDS})


def object_arrays(root, e, n):
    steps = [row | {"image": paint(e, t), "prompt": TASK} for t, row in enumerate(rows(e, n))]
    put(root / f"train/episode_{e}.npy", np.array(steps))


def step_pickles(root, e, n):
    for t, row in enumerate(rows(e, n)):
        put(root / f"{TASK}/2024-01-{e:02}/{t}.pkl", row | {"rgb": paint(e, t), "task": TASK})


def step_arrays(root, e, n):
    for t, row in enumerate(rows(e, n)):
        for name, values in row.items():
            put(root / f"episode{e}/{name}/{t}.npy", values)
    images(root / f"episode{e}", "rgb/{}.png", e, n)
    put(root / f"episode{e}/meta_data.json", {"task_name": TASK})


def json_rows(root, e, n):
    put(root / f"ep_{e}/data.json", {"instruction": TASK, "steps": rows(e, n)})
    images(root / f"ep_{e}", "images/{:04}_top.jpg", e, n)
    images(root / f"ep_{e}", "images/{:04}_wrist.jpg", e, n, 1)


def own_clocks(root, e, n):
    home, ticks = root / f"take_{e}", np.arange(-2, 4 * n + 2) / 4
    for name, values in (("follower", state(e, ticks)), ("leader", action(e, ticks))):
        listed = zip(EPOCH + ticks / 10, values, strict=True)
        put(home / f"{name}.jsonl", [{"timestamp": t, "joints": row} for t, row in listed])
    images(home, "top/frame_{:05}.jpg", e, n)
    put(home / "top/timestamps.jsonl", [{"timestamp": EPOCH + t / 10} for t in range(n)])
    put(home / "task.txt", TASK)


def timed_names(root, e, n):
    ticks = np.arange(-2, 5 * n) / 5
    put(root / f"{e}/log.csv", {"time": np.rint(EPOCH * 1e3 + 100 * ticks)} | columns(e, ticks))
    images(root / f"{e}", "top/{}.jpg", e, [EPOCH * 10**9 + t * 10**8 for t in range(n)])
    put(root / f"{e}/lang.txt", TASK)


def video_at_its_own_rate(root, e, n):
    ticks = np.arange(int(2.5 * n)) / 2.5
    table = columns(e, np.floor(ticks + 0.25))
    put(root / f"s{e}.csv", {"t": EPOCH + ticks / 10} | table | {"task": [TASK] * len(ticks)})
    video(root / f"s{e}.mp4", e, n)


def hdf5_beside_video(root, e, n):
    put(root / f"demo_{e}/data.h5", arrays(e, n) | {"@task": TASK})
    video(root / f"demo_{e}/camera_2024010{e}_1200.mp4", e, n)


def one_table(root, e, n):
    parts = [
        {"episode": [each] * steps, "task": [TASK] * steps} | columns(each, steps)
        for each, steps in zip(IDS, LENGTHS, strict=True)
    ]
    put(root / "all.csv", {name: np.concatenate([p[name] for p in parts]) for name in parts[0]})


def one_pickle(root, e, n):
    listed = zip(IDS, LENGTHS, strict=True)
    put(
        root / "demos.pkl",
        [arrays(*pair) | {"rgb": frames(*pair), "task": TASK} for pair in listed],
    )


def task_folders(root, e, n):
    put(root / f"{TASK if e < 5 else 'wipe'}/{e}/states.csv", columns(e, n))
    video(root / f"{TASK if e < 5 else 'wipe'}/{e}/top.mp4", e, n)


def one_table_beside_videos(root, e, n):
    one_table(root, e, n)
    video(root / f"videos/episode_{e}.mp4", e, n)


def one_table_beside_images(root, e, n):
    one_table(root, e, n)
    images(root, f"images/{e:03}/{{}}.jpg", e, n)


def flat_steps(root, e, n):
    for t, row in enumerate(rows(e, n)):
        put(root / f"ep{e}_step{t}.pkl", row | {"image": paint(e, t), "task": TASK})


def desired_joints(root, e, n):
    put(root / f"ep{e}.json", {"q": state(e, n), "q_des": action(e, n), "task": TASK})


CAMERAS = {
    parallel_trees: 3,
    **dict.fromkeys([csv_and_jpegs, flat, json_rows], 2),
    **dict.fromkeys([npz_with_meta, array_files, array_trees, object_arrays, step_pickles], 1),
    **dict.fromkeys([step_arrays, own_clocks, timed_names, video_at_its_own_rate], 1),
    **dict.fromkeys([other_padding, hdf5_beside_video, one_pickle, task_folders], 1),
    **dict.fromkeys([one_table_beside_videos, one_table_beside_images, flat_steps], 1),
    **dict.fromkeys([one_table, desired_joints], 0),
}


def built(layout, root):
    for episode, length in zip(IDS, LENGTHS, strict=True):
        layout(root, episode, length)
    return root


def vector(data, episode, role):
    parts = data.schema.vectors[demoreel.Role(role)].parts
    return np.column_stack([episode[name][:] for name in parts])


@pytest.mark.parametrize("layout", CAMERAS, ids=lambda layout: layout.__name__)
def test_the_draft_works_unedited(layout, tmp_path):
    data = drafted(built(layout, tmp_path / "data"))
    assert [episode.length for episode in data] == list(LENGTHS)
    assert not [note for note in data.notes if note.kind == "warning"]
    cameras = [field.name for field in data.schema.with_role(demoreel.Role.CAMERA)]
    assert len(cameras) == CAMERAS[layout]
    for number, episode in zip(IDS, data, strict=True):
        np.testing.assert_allclose(vector(data, episode, "state"), state(number, episode.length))
        np.testing.assert_allclose(vector(data, episode, "action"), action(number, episode.length))
        for camera, name in enumerate(cameras):
            seen = list(map(read_paint, episode[name]))
            assert seen == [(number, step, camera) for step in range(episode.length)]
    (instruction,) = data.schema.with_role(demoreel.Role.INSTRUCTION)
    assert data[0][instruction.name][0] == TASK


def test_the_command_line_leads_from_an_unknown_folder_to_a_verified_copy(tmp_path):
    source, path = built(csv_and_jpegs, tmp_path / "data"), tmp_path / "map.toml"
    assert "--write-map" in only_error(run("info", source))
    succeeds("info", source, "--write-map", path)
    succeeds("convert", source, tmp_path / "out", "--map", path, "--to", "rlds", "--verify")
    copy = demoreel.open(tmp_path / "out")
    first, _ = copy.schema.with_role(demoreel.Role.CAMERA)
    assert copy.fps == 10
    assert (
        copy[2][first.name].image_files()[7] == (source / "episode_10/cam0/im_7.jpg").read_bytes()
    )


def test_a_draft_never_replaces_a_file_and_says_when_counts_differ(tmp_path):
    source = built(flat, tmp_path / "data")
    video(source / "run_1_wrist.mp4", 1, 9)
    text = demoreel.draft_map(source, tmp_path / "map.toml", fps=30)
    assert "wrist has 9 frames" in text.replace("\n# ", " ")
    assert "\nfps = 30\n" in text
    with pytest.raises(demoreel.UsageError, match="exists"):
        demoreel.draft_map(source, tmp_path / "map.toml")


def test_columns_with_one_prefix_become_one_field_with_named_dimensions(tmp_path):
    table = {"state.pan": [1, 2], "state.lift": [3, 4], "action.pan": [5, 6], "action.lift": [7, 8]}
    for number in range(3):
        put(tmp_path / f"data/episode_{number}/robot.csv", table)
    data = drafted(tmp_path / "data")
    assert data.schema["state"].dimension_names == ("pan", "lift")
    assert data[0]["action"][:].tolist() == [[5, 7], [6, 8]]
