"""Painted LeRobot datasets of each version, written with pyarrow and PyAV by the format's rules."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from support.painted import encode
from support.videos import painted_frames, write_video

TOP = "observation.images.top"
TASKS = ["fold the towel", "open the drawer"]


def state(episode, length):
    return np.array([[episode, step] for step in range(length)], np.float32)


def action(episode, length, width=3):
    return (episode + np.arange(length)[:, None] / 8 + np.arange(width)).astype(np.float32)


def write_lerobot(
    root,
    version="v3.0",
    lengths=(6, 4, 8, 6),
    *,
    per_file=2,
    encoding="h264",
    images=False,
    frames=None,
    fps=10,
    size=(40, 40),
    width=3,
):
    """`frames` gives each episode's video another length than its table. Tasks alternate."""
    is_v3, frames = version == "v3.0", frames or lengths
    step = per_file if is_v3 else 1
    rows = []
    for file, first in enumerate(range(0, len(lengths), step)):
        members = range(first, min(first + step, len(lengths)))
        tables = [_table(e, lengths, fps, width, size if images else None) for e in members]
        data = f"file-{file:03d}" if is_v3 else f"episode_{first:06d}"
        write_table(root / f"data/chunk-000/{data}.parquet", pa.concat_tables(tables))
        if not images:
            video = f"{TOP}/chunk-000/{data}" if is_v3 else f"chunk-000/{TOP}/{data}"
            pictures = [f for e in members for f in painted_frames(e, frames[e], size=size)]
            write_video(root / f"videos/{video}.mp4", pictures, encoding, fps)
        for e in members:
            row = {"episode_index": e, "tasks": [TASKS[e % 2]], "length": lengths[e]}
            places = {
                "data/chunk_index": 0,
                "data/file_index": file,
                "dataset_from_index": sum(lengths[:e]),
                "dataset_to_index": sum(lengths[: e + 1]),
                f"videos/{TOP}/chunk_index": 0,
                f"videos/{TOP}/file_index": file,
                f"videos/{TOP}/from_timestamp": sum(frames[first:e]) / fps,
                f"videos/{TOP}/to_timestamp": sum(frames[first : e + 1]) / fps,
            }
            kept = {k: v for k, v in places.items() if not (images and k.startswith("videos"))}
            rows.append(row | kept if is_v3 else row)
    tasks = [{"task_index": number, "task": task} for number, task in enumerate(TASKS)]
    if is_v3:
        write_table(root / "meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(rows))
        write_table(root / "meta/tasks.parquet", pa.Table.from_pylist(tasks))
    else:
        write_lines(root / "meta/episodes.jsonl", rows)
        write_lines(root / "meta/tasks.jsonl", tasks)
    info = _info(version, lengths, fps, width, size, images)
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def add_labels(root, lengths, fps=10):
    """Label a v3.0 dataset as lerobot's tools do.

    Episode e is "reach" until step 2 + e and then "grasp", has a question about the camera at
    step 3, and has the progress e + step / 8 from step 1 on.
    """

    def row(content, style, **more):
        return {"role": "assistant", "content": content, "style": style, **more, "tool_calls": None}

    def subtasks(table):
        times = [(0.0, (2 + e) / fps) for e in table["episode_index"].to_pylist()]
        return [
            [
                row(text, "subtask", timestamp=np.float32(time), camera=None)
                for text, time in zip(("reach", "grasp"), pair, strict=True)
            ]
            for pair in times
        ]

    def events(table):
        steps = table["frame_index"].to_pylist()
        return [[row("where?", "vqa", camera=TOP)] * (step == 3) for step in steps]

    for path in root.glob("data/*/*.parquet"):
        change_table(path, with_column("language_persistent", subtasks))
        change_table(path, with_column("language_events", events))
    declared = {"dtype": "language", "shape": [1], "names": None}
    columns = dict.fromkeys(["language_persistent", "language_events"], declared)
    change_info(root, lambda info: info["features"].update(columns))

    starts = [[0, 2 + e] for e in range(len(lengths))]
    ends = [[2 + e, length] for e, length in enumerate(lengths)]
    extra = {
        "sparse_subtask_names": [["reach", "grasp"]] * len(lengths),
        "sparse_subtask_start_frames": starts,
        "sparse_subtask_end_frames": ends,
        "sparse_subtask_start_times": (np.array(starts) / fps).tolist(),
        "sparse_subtask_end_times": (np.array(ends) / fps).tolist(),
        "success": [e % 2 == 0 for e in range(len(lengths))],
        "operator": [f"person {e}" for e in range(len(lengths))],
    }
    table = root / "meta/episodes/chunk-000/file-000.parquet"
    change_table(table, lambda table: pa.table(table.to_pydict() | extra))
    (root / "meta/temporal_proportions_sparse.json").write_text('{"reach": 0.3, "grasp": 0.7}')

    steps = [(e, step) for e, length in enumerate(lengths) for step in range(length)]
    scored = [(index, e, step, e + step / 8) for index, (e, step) in enumerate(steps) if step]
    *keys, progress = map(list, zip(*scored, strict=True))
    identity = {
        "repo_id": "test/output",
        "total_episodes": len(lengths),
        "total_frames": len(steps),
    }
    metadata = {
        "lerobot.scores.format": "lerobot.scores",
        "lerobot.scores.schema_version": "1",
        "lerobot.scores.dataset": json.dumps(identity),
        "lerobot.scores.info": '{"model": "small"}',
    }
    names = ["index", "episode_index", "frame_index", "progress"]
    scores = pa.table([*keys, np.float32(progress)], names, metadata=metadata)
    write_table(root / "scores/reward.parquet", scores)
    return root


def write_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def change_table(path, change):
    write_table(path, change(pq.ParquetFile(path).read()))


def change_info(root, change):
    info = json.loads((root / "meta/info.json").read_text())
    change(info)
    (root / "meta/info.json").write_text(json.dumps(info))


def with_column(name, values):
    """A change for `change_table`. `values` is given the table."""

    def change(table):
        column = pa.array(values(table))
        return table.drop_columns([n for n in table.column_names if n == name]).append_column(
            name, column
        )

    return change


def _table(episode, lengths, fps, width, image_size):
    length = lengths[episode]
    steps = np.arange(length)
    columns = {
        "observation.state": pa.array(list(state(episode, length)), pa.list_(pa.float32(), 2)),
        "action": pa.array(list(action(episode, length, width)), pa.list_(pa.float32(), width)),
        "timestamp": (steps / fps).astype(np.float32),
        "frame_index": steps,
        "episode_index": steps * 0 + episode,
        "index": steps + sum(lengths[:episode]),
        "task_index": steps * 0 + episode % 2,
    }
    if image_size:
        pictures = painted_frames(episode, length, size=image_size)
        columns[TOP] = [{"bytes": encode(frame, "PNG"), "path": "a.png"} for frame in pictures]
    return pa.table(columns)


def _info(version, lengths, fps, width, size, images):
    def feature(dtype, *shape, names=None):
        return {"dtype": dtype, "shape": shape, "names": names}

    counters = ("frame_index", "episode_index", "index", "task_index")
    v3 = "chunk-{chunk_index:03d}/file-{file_index:03d}"
    chunk, episode = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
    is_v3 = version == "v3.0"
    video = (
        f"videos/{{video_key}}/{v3}.mp4" if is_v3 else f"videos/{chunk}/{{video_key}}/{episode}.mp4"
    )
    return {
        "codebase_version": version,
        "robot_type": "arm",
        "total_episodes": len(lengths),
        "total_frames": sum(lengths),
        "total_tasks": len(TASKS),
        "chunks_size": 1000,
        "fps": fps,
        "splits": {"train": f"0:{len(lengths)}"},
        "data_path": f"data/{v3}.parquet" if is_v3 else f"data/{chunk}/{episode}.parquet",
        "video_path": None if images else video,
        "features": {
            TOP: feature("image" if images else "video", *size, 3),
            "observation.state": feature("float32", 2, names={"motors": ["episode", "step"]}),
            "action": feature("float32", width),
            "timestamp": feature("float32", 1),
            **{name: feature("int64", 1) for name in counters},
        },
    }
