"""Painted LeRobot datasets as home-made writers leave them, and as version 1 stored them."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq

from support.lerobot_files import (
    TASKS,
    TOP,
    action,
    change_info,
    change_table,
    state,
    with_column,
    write_lerobot,
    write_lines,
    write_table,
)
from support.painted import encode
from support.videos import painted_frames, write_video

LENGTHS = (6, 4, 8, 6)
EPISODES = "meta/episodes/chunk-000/file-000.parquet"


def templates(old, new):
    def change(info):
        info.update({key: info[key].replace(old, new) for key in ("data_path", "video_path")})

    return lambda root: change_info(root, change)


def without(*endings, files=EPISODES):
    def drop(table):
        return table.drop_columns([name for name in table.column_names if name.endswith(endings)])

    return lambda root: [change_table(path, drop) for path in root.glob(files)]


def move(old, new):
    return lambda root: (root / old).rename(root / new)


def remove(name):
    return lambda root: (root / name).unlink()


def declare(name, **entry):
    return lambda root: change_info(root, lambda info: info["features"][name].update(entry))


def in_rows(change):
    return lambda root: [change_table(path, change) for path in root.glob("data/*/*")]


def undeclare_camera(root):
    change_info(root, lambda info: info["features"].pop(TOP))


def count_from_one(root):
    for path in sorted([*root.rglob("episode_*.*")], reverse=True):
        path.rename(path.with_stem(f"episode_{int(path.stem[-6:]) + 1}"))


def flatten_videos(root):
    for path in list(root.rglob("*.mp4")):
        path.rename(root / "videos" / f"{path.stem}_top.mp4")


def leave_frames(root):
    shutil.rmtree(root / "videos")
    for episode, length in enumerate(LENGTHS):
        folder = root / f"images/{TOP}/episode_{episode:06d}"
        folder.mkdir(parents=True)
        for step, frame in enumerate(painted_frames(episode, length, size=(40, 40))):
            (folder / f"frame_{step:06d}.png").write_bytes(encode(frame, "PNG"))


def frame_paths(table):
    pairs = zip(table["episode_index"].to_pylist(), table["frame_index"].to_pylist(), strict=True)
    return [f"images/{TOP}/episode_{episode:06d}/frame_{step:06d}.png" for episode, step in pairs]


def task_texts(table):
    return [TASKS[episode % 2] for episode in table["episode_index"].to_pylist()]


def list_episodes_as_lines(root):
    write_lines(root / "meta/episodes.jsonl", pq.ParquetFile(root / EPISODES).read().to_pylist())
    shutil.rmtree(root / "meta/episodes")


NO_LOCATORS = without("chunk_index", "file_index", "_timestamp")
NO_TASK_INDEX = without("task_index", files="data/*/*")
VARIANTS = {
    "v3.0 without locators": [NO_LOCATORS, templates("{file_index", "{episode_file")],
    "v3.0 without times": [without("_timestamp")],
    "v3.0 without end times": [without("to_timestamp")],
    "v3.0 without lengths": [without("length")],
    "v3.0 without episode_index": [without("episode_index", files="data/*/*")],
    "v3.0 with another placeholder": [templates("{chunk_index", "{chunk")],
    "v3.0 with another data folder": [move("data", "tables")],
    "v3.0 with a short camera folder": [move(f"videos/{TOP}", "videos/top")],
    "v3.0 with another camera folder": [move(f"videos/{TOP}", "videos/cam_0"), NO_LOCATORS],
    "v3.0 with an undeclared camera": [undeclare_camera],
    "v3.0 with episodes as lines": [list_episodes_as_lines],
    "v3.0 without a task table": [remove("meta/tasks.parquet")],
    "v3.0 without task_index": [NO_TASK_INDEX],
    "v2.1 without a version": [lambda root: change_info(root, lambda i: i.pop("codebase_version"))],
    "v2.1 declared as v3.0": [
        lambda root: change_info(root, lambda i: i.update(codebase_version="v3.0"))
    ],
    "v2.1 with chunk_index": [templates("{episode_chunk", "{chunk_index")],
    "v2.1 with other placeholders": [
        templates("{episode_index", "{n"),
        templates("video_key", "c"),
    ],
    "v2.1 with another video folder": [move("videos", "recordings")],
    "v2.1 with another chunk": [move("data/chunk-000", "data/chunk-001")],
    "v2.1 counting from one": [count_from_one],
    "v2.1 with flat videos": [flatten_videos],
    "v2.1 with an undeclared camera": [undeclare_camera],
    "v2.1 with video declared as images": [declare(TOP, dtype="image")],
    "v2.1 with frames never encoded": [leave_frames],
    "v2.1 without a task table": [remove("meta/tasks.jsonl")],
    "v2.1 with tasks as text": [NO_TASK_INDEX, in_rows(with_column("task", task_texts))],
}
"""By a name that starts with the version. lerobot reads none of them whole."""


def write_variant(root, name):
    write_lerobot(root, name[:4], LENGTHS)
    for change in VARIANTS[name]:
        change(root)
    return root


def write_v1(root, as_parquet=False, images=False):
    """The table is cut into two files in the middle of an episode. Videos start a frame early."""
    rows = []
    for episode, length in enumerate(LENGTHS):
        frames, name = painted_frames(episode, length), f"videos/{TOP}_episode_{episode:06d}.mp4"
        if not images:
            write_video(root / name, [frames[-1], *frames])
        for step in range(length):
            image = {"bytes": encode(frames[step], "PNG"), "path": None}
            rows.append(
                {
                    TOP: image if images else {"path": name, "timestamp": (step + 1) / 10},
                    "observation.state": state(episode, length)[step],
                    "action": action(episode, length)[step],
                    "language_instruction": TASKS[episode % 2],
                    "episode_index": episode,
                    "frame_index": step,
                    "timestamp": step / 10,
                    "index": len(rows),
                }
            )
    table = pa.Table.from_pylist(rows)
    for number, piece in enumerate([table[:8], table[8:]]):
        if as_parquet:
            write_table(root / f"data/train-{number:05d}-of-00002.parquet", piece)
            continue
        (root / "train").mkdir(parents=True, exist_ok=True)
        with pa.ipc.new_stream(
            root / f"train/data-{number:05d}-of-00002.arrow", piece.schema
        ) as out:
            out.write_table(piece)
    (root / "meta_data").mkdir()
    (root / "meta_data/info.json").write_text(json.dumps({"fps": 10, "video": not images}))
    return root
