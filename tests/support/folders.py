"""Loose folders as labs and vendors write them. Frames are painted, and values are numbered."""

import json
import pickle

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import demoreel
from support.painted import encode, paint
from support.videos import painted_frames, write_video

LENGTHS = (12, 6, 8)
EPOCH = 1_700_000_000


def state(episode, steps):
    """Step 3 of episode 2 is [203, 203.25, 203.5]."""
    steps = np.arange(steps) if isinstance(steps, int) else np.asarray(steps)
    return 100.0 * episode + steps[:, np.newaxis] + np.arange(3) / 4


def action(episode, steps):
    return -state(episode, steps)[:, :2]


def put(path, content):
    """Save content as the path's suffix asks."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif path.suffix == ".json":
        path.write_text(json.dumps(content, default=np.ndarray.tolist, indent=1))
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(r, default=np.ndarray.tolist) + "\n" for r in content))
    elif path.suffix == ".csv":
        rows = [list(content), *zip(*content.values(), strict=True)]
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    elif path.suffix == ".parquet":
        pq.write_table(pa.table({k: np.asarray(v).tolist() for k, v in content.items()}), path)
    elif path.suffix == ".npz":
        np.savez_compressed(path, **content)
    elif path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix in (".h5", ".hdf5"):
        with h5py.File(path, "w") as file:
            for name, values in content.items():
                if name.startswith("@"):
                    file.attrs[name[1:]] = values
                elif isinstance(values, list):
                    rows = file.create_dataset(name, (len(values),), h5py.vlen_dtype("u1"))
                    for at, row in enumerate(values):
                        rows[at] = np.frombuffer(row, "u1")
                else:
                    file[name] = values
    else:
        path.write_bytes(pickle.dumps(content))
    return path


def video(path, episode, frames, camera=0, fps=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, painted_frames(episode, frames, camera), fps=fps)


def images(folder, template, episode, names, camera=0):
    """`names` is a count, or what each frame's file is called."""
    for step, name in enumerate(range(names) if isinstance(names, int) else names):
        path = folder / template.format(name)
        put(path, encode(paint(episode, step, camera), "PNG" if path.suffix == ".png" else "JPEG"))


def columns(episode, steps):
    named = {"state": state(episode, steps), "action": action(episode, steps)}
    return {f"{k}_{at}": column for k, v in named.items() for at, column in enumerate(v.T)}


def rows(episode, steps):
    pairs = zip(state(episode, steps), action(episode, steps), strict=True)
    return [{"state": s, "action": a} for s, a in pairs]


def mapped(folder, text, **options):
    path = put(folder.parent / f"{folder.name}.toml", f"version = 1\n{text}")
    return demoreel.open(folder, map=path, **options)


def drafted(folder, **options):
    path = put(folder.parent / f"{folder.name}.toml", demoreel.draft_map(folder))
    return demoreel.open(folder, map=path, **options)


def unitree(folder, lengths=LENGTHS, goal="stack the cups"):
    for episode, length in enumerate(lengths):
        home = folder / f"stack/episode_{episode:04}"
        images(home, "colors/{:06}_color_0.jpg", episode, length)

        def parts(values):
            unused = {"qpos": [], "qvel": [], "torque": []}
            return {"left_arm": unused | {"qpos": values}, "left_ee": unused}

        steps = [
            {
                "idx": step,
                "colors": {"color_0": f"colors/{step:06}_color_0.jpg"},
                "depths": {},
                "states": parts(row["state"]),
                "actions": parts(-row["state"]),
                "tactiles": None,
            }
            for step, row in enumerate(rows(episode, length))
        ]
        info = {"image": {"fps": 30}, "joint_names": {"left_arm": ["a", "b", "c"], "left_ee": []}}
        put(home / "data.json", {"info": info, "text": {"goal": goal}, "data": steps})
    return folder
