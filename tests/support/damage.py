"""Sound painted datasets, and a table of ways to damage them."""

import json
import shutil
from collections.abc import Callable
from typing import NamedTuple

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import demoreel
from support import hdf5_files, sources, zarr_buffers
from support.lerobot_files import TOP, change_info, change_table, write_lines
from support.memory import numbered
from support.videos import painted_frames, write_video

LENGTHS = (14, 12, 16, 14)
ALL = (0, 1, 2, 3)
DATA = "data/chunk-000/file-000.parquet"
EPISODES = "meta/episodes/chunk-000/file-000.parquet"
VIDEO = f"videos/{TOP}/chunk-000/file-000.mp4"
V2_DATA = "data/chunk-000/episode_000001.parquet"
V2_VIDEO = f"videos/chunk-000/{TOP}/episode_000001.mp4"
SHARD = "toy-train.tfrecord-00001-of-00002"
CAM = "observations/images/cam_high"


def write_sound(folder):
    """By kind. In all of them, episode e has LENGTHS[e] steps, and frames painted (e, step)."""
    painted, paths = numbered(LENGTHS, cameras=("top",)), {}
    for kind, format in (("ours", "lerobot"), ("v2", "lerobot-v2.1")):
        paths[kind] = folder / kind
        demoreel.write(painted, paths[kind], format, workers=1, quiet=True)
    paths["v3"] = shutil.copytree(paths["ours"], folder / "v3")
    for kind in ("v3", "v2"):
        (paths[kind] / "demoreel.json").unlink()
        shutil.rmtree(paths[kind] / "sidecar")
    paths["rlds"] = sources.toy(folder, {"train": [LENGTHS[:2], LENGTHS[2:]]})
    paths["aloha"] = hdf5_files.write_aloha(folder / "aloha", LENGTHS, cameras=("cam_high",))
    paths["robomimic"] = hdf5_files.write_robomimic(folder / "robomimic/demos.hdf5", LENGTHS).parent
    paths["zarr"] = zarr_buffers.write_diffusion_policy(folder, LENGTHS)
    return paths


class Damage(NamedTuple):
    kind: str
    apply: Callable
    code: str
    place: tuple
    """File, episode, field and step, as far as they are given."""
    kept: tuple | None = ALL
    """The episodes that a repair saves. None where it has nothing to change, or cannot."""
    deep: bool = False


def remove(name):
    return lambda root: (root / name).unlink()


def cut(name, share=0.6):
    def apply(root):
        data = (root / name).read_bytes()
        (root / name).write_bytes(data[: int(len(data) * share)])

    return apply


def copy(name, to):
    return lambda root: shutil.copy(root / name, root / to)


def info(change):
    return lambda root: change_info(root, change)


def in_json(name, change):
    def apply(root):
        content = json.loads((root / name).read_text())
        change(content)
        (root / name).write_text(json.dumps(content))

    return apply


def table(name, change):
    return lambda root: change_table(root / name, change)


def cells(name, column, change):
    """`change` is given the column's values as a list, to change in place."""

    def changed(old):
        values = old[column].to_pylist()
        change(values)
        at = old.column_names.index(column)
        return old.set_column(at, old.field(at), pa.array(values, old[column].type))

    return table(name, changed)


def cell(name, column, row, value):
    return cells(name, column, lambda values: values.__setitem__(row, value))


def both(*changes):
    return lambda root: [change(root) for change in changes]


def video(name, frames, **options):
    return lambda root: write_video(root / name, frames(), **options)


def frames(episode, length=None):
    return painted_frames(episode, length or LENGTHS[episode], size=(40, 40))


def shifted_span(row, steps):
    start = (sum(LENGTHS[:row]) + steps) / 10
    return both(
        cell(EPISODES, f"videos/{TOP}/from_timestamp", row, start),
        cell(EPISODES, f"videos/{TOP}/to_timestamp", row, start + LENGTHS[row] / 10),
    )


def spoil_packet(root):
    import av

    with av.open(str(root / V2_VIDEO)) as container:
        packet = list(container.demux(video=0))[4]
        start, size = packet.pos, packet.size
    data = bytearray((root / V2_VIDEO).read_bytes())
    data[start : start + size] = b"\xff" * size
    (root / V2_VIDEO).write_bytes(data)


def drop_v2_episode(root):
    lines = map(json.loads, (root / "meta/episodes.jsonl").read_text().splitlines())
    write_lines(root / "meta/episodes.jsonl", [row for row in lines if row["episode_index"] != 1])
    both(remove(V2_DATA), remove(V2_VIDEO))(root)
    change_info(root, lambda i: i.update(total_episodes=3, total_frames=44, splits={}))


def flip_action_byte(root):
    """In the exponent of the first value of episode 1's fourth action."""

    def flip(values):
        value = np.float32([values[17][0]])
        value.view(np.uint8)[3] ^= 0x10
        values[17][0] = float(value[0])

    cells(DATA, "action", flip)(root)


def rot_a_bit(root):
    data = (root / VIDEO).read_bytes()
    sources.flip_byte(root / VIDEO, data.index(b"Lavf") + 1)


def rlds(change):
    def apply(root):
        fresh = sources.toy(
            root.parent / "new", {"train": [LENGTHS[:2], LENGTHS[2:]]}, change=change
        )
        shutil.copytree(fresh, root, dirs_exist_ok=True)

    return apply


def in_record(number, key, make):
    return rlds(lambda e, record: e == number and record.update({key: make(record[key])}))


def in_hdf5(name, change):
    def apply(root):
        with h5py.File(root / name, "a") as file:
            change(file)

    return apply


def shorten(file, name, rows):
    values = file[name][:rows]
    del file[name]
    file[name] = values


def assign(name, key, value):
    return in_hdf5("demos.hdf5", lambda file: file[name].__setitem__(key, value))


def stand_still(file):
    for name in ("actions", "obs/robot0_eef_pos", "obs/robot0_gripper_qpos"):
        file[f"data/demo_1/{name}"][...] = file[f"data/demo_1/{name}"][0]


def leak(file):
    del file["data/demo_3"]
    file.copy("data/demo_0", "data/demo_3")
    file["mask/train"] = np.array(["demo_0", "demo_1", "demo_2"], "S")
    file["mask/valid"] = np.array(["demo_3"], "S")


def without_pandas_index(root):
    path = root / "meta/tasks.parquet"
    pq.write_table(pq.ParquetFile(path).read().replace_schema_metadata(None), path)


def stats(name, **values):
    return in_json("meta/stats.json", lambda content: content[name].update(values))


def feature(name, **values):
    return info(lambda content: content["features"][name].update(values))


STRAY = "data/chunk-000/file-007.parquet"
STATS, INFO, TASKS = "meta/stats.json", "meta/info.json", "meta/tasks.parquet"
DEMOS, SEEN = "demos.hdf5", "obs/agentview_image"
BUT_0, BUT_1, BUT_2, BUT_3 = ((*ALL[:n], *ALL[n + 1 :]) for n in ALL)

# fmt: off
DAMAGE = {
    "info cut": Damage("v3", cut(INFO), "unreadable-dataset", (), None),
    "episode table gone": Damage("v3", remove(EPISODES), "unreadable-dataset", ("meta/episodes",)),
    "episode table cut": Damage("v3", cut(EPISODES), "unreadable-dataset", (EPISODES,)),
    "stray table": Damage("v3", copy(DATA, STRAY), "stray-rows", (STRAY,)),
    "stray video": Damage("v3", copy(VIDEO, VIDEO.replace("000.", "001.")), "stray-file", ()),
    "wrong total": Damage("v3", info(lambda i: i.update(total_frames=50)), "wrong-count", ()),
    "wrong length": Damage("v3", cell(EPISODES, "length", 2, 15), "length-mismatch", (DATA, 2)),
    "wrong shape": Damage("v3", feature("action", shape=[4]), "feature-mismatch",
        (None, None, "action")),
    "wrong dtype": Damage("v3", feature("action", dtype="int64"), "feature-mismatch",
        (None, None, "action")),
    "wrong codec": Damage("v3", feature(TOP, info={"video.codec": "av1"}), "video-mismatch",
        (VIDEO, None, TOP)),
    "episodes reordered": Damage("v3", table(EPISODES, lambda t: t.take([0, 2, 1, 3])),
        "row-order", (EPISODES, 1)),
    "rows reordered": Damage("v3", table(DATA, lambda t: t.take([1, 0, *range(2, 56)])),
        "row-order", (DATA, 0)),
    "tasks reordered": Damage("v3", table(TASKS, lambda t: t.take([1, 0, 2])), "task-table",
        (TASKS,)),
    "tasks without index": Damage("v3", without_pandas_index, "task-table", (TASKS,)),
    "unknown task": Damage("v3", cell(DATA, "task_index", 16, 9), "unknown-task",
        (DATA, 1, "task", 2), BUT_1),
    "wrong index": Damage("v3", cell(DATA, "index", 30, 3), "wrong-index", (DATA, 2, "index")),
    "wrong row range": Damage("v3", cell(EPISODES, "dataset_from_index", 3, 0), "wrong-index",
        (EPISODES, 3)),
    "repeated step": Damage("v3", cell(DATA, "frame_index", 15, 0), "repeated-step", (DATA, 1),
        BUT_1),
    "late timestamp": Damage("v3", cell(DATA, "timestamp", 15, 0.102), "irregular-timestamps",
        (DATA, 1)),
    "video shifted": Damage("v3", shifted_span(1, 5), "shifted-video", (VIDEO, 1, TOP)),
    "spans overlap": Damage("v3", both(shifted_span(1, 5),
        video(VIDEO, lambda: [f for e in (*ALL, 3) for f in frames(e)])),
        "overlapping-video", (VIDEO, 1, TOP), (0, 3)),
    "video ends early": Damage("v3", video(VIDEO, lambda: [f for e in ALL for f in frames(e)][:-5]),
        "missing-frames", (VIDEO, 3, TOP, 9), BUT_3),
    "flipped action byte": Damage("v3", flip_action_byte, "wrong-statistics",
        (EPISODES, 1, "action")),
    "NaN": Damage("v3", cell(DATA, "action", 28, [2.25, np.nan, 4.25]), "not-finite",
        (DATA, 2, "action", 2), BUT_2),
    "wrong mean": Damage("v3", stats("action", mean=[0, 0, 0]), "wrong-statistics",
        (STATS, None, "action")),
    "task statistics": Damage("v3", stats("task_index", max=[0], mean=[0]), "wrong-statistics",
        (STATS, None, "task_index")),
    "flat image std": Damage("v3", stats(TOP, std=[[[1e-5]]] * 3), "wrong-statistics",
        (STATS, None, TOP)),
    "no statistics": Damage("v3", remove(STATS), "missing-statistics", (STATS,)),
    "split too long": Damage("v3", info(lambda i: i.update(splits={"train": "0:9"})),
        "absent-split-member", ()),
    "bit rot": Damage("ours", rot_a_bit, "changed-file", (VIDEO,), deep=True),
    "sidecar cut": Damage("ours", cut("demoreel.json"), "stale-sidecar", ()),
    "table gone": Damage("v2", remove(V2_DATA), "missing-file", (V2_DATA, 1), BUT_1),
    "table cut": Damage("v2", cut(V2_DATA), "truncated-file", (V2_DATA, 1), BUT_1),
    "video gone": Damage("v2", remove(V2_VIDEO), "missing-file", (V2_VIDEO, 1, TOP), BUT_1),
    "video cut": Damage("v2", cut(V2_VIDEO, 0.1), "truncated-file", (V2_VIDEO, 1, TOP), BUT_1),
    "episode list gone": Damage("v2", remove("meta/episodes.jsonl"), "unreadable-dataset", ()),
    "gap in numbers": Damage("v2", drop_v2_episode, "episode-gap", (), BUT_1),
    "renamed file": Damage("v2", cell(V2_DATA, "episode_index", 0, 7), "wrong-index", (V2_DATA, 1)),
    "discarded take": Damage("v2", video(V2_VIDEO, lambda: frames(1, 22)), "surplus-frames",
        (V2_DATA, 1, TOP)),
    "wrong video rate": Damage("v2", video(V2_VIDEO, lambda: frames(1), fps=30), "video-mismatch",
        (V2_VIDEO, 1, TOP)),
    "spoilt packet": Damage("v2", spoil_packet, "undecodable-frame", (V2_VIDEO, 1, TOP, 4), BUT_1,
        deep=True),
    "frozen video": Damage("v2", video(V2_VIDEO, lambda: frames(1)[:1] * 12), "frozen-camera",
        (V2_VIDEO, 1, TOP, 0), None, deep=True),
    "black video": Damage("v2", video(V2_VIDEO, lambda: [*frames(1, 9), *[frames(1)[0] * 0] * 3]),
        "black-frames", (V2_VIDEO, 1, TOP, 9), None, deep=True),
    "shard gone": Damage("rlds", remove(SHARD), "missing-file", (SHARD, 2), (0, 1)),
    "shard cut": Damage("rlds", cut(SHARD, 0.8), "truncated-file", (SHARD, 3), BUT_3),
    "flipped record byte": Damage("rlds", lambda root: sources.flip_byte(root / SHARD, 200),
        "bad-checksum", (SHARD, 2), BUT_2),
    "stray shard": Damage("rlds", copy(SHARD, f"old-{SHARD}"), "stray-file", ()),
    "surplus record": Damage("rlds", in_json("dataset_info.json",
        lambda i: i["splits"][0].update(shardLengths=["2", "1"])), "wrong-count", (SHARD,), BUT_3),
    "actions missing": Damage("rlds", in_record(1, "steps/action", lambda a: a[:-1]),
        "unreadable-field", (SHARD.replace("1-of", "0-of"), 1, "action"), BUT_1),
    "image cut": Damage("rlds", in_record(3, "steps/observation/image",
        lambda f: [*f[:5], f[5][:300], *f[6:]]), "undecodable-frame",
        (SHARD, 3, "observation/image", 5), BUT_3, deep=True),
    "no instruction": Damage("rlds", in_record(2, "steps/language_instruction",
        lambda t: [" "] * len(t)), "empty-instruction", (SHARD, 2, "language_instruction"), None),
    "file cut": Damage("aloha", cut("episode_2.hdf5"), "truncated-file", ("episode_2.hdf5", 2),
        BUT_2),
    "file gone": Damage("aloha", remove("episode_1.hdf5"), "episode-gap", (), BUT_1),
    "short camera": Damage("aloha", in_hdf5("episode_0.hdf5", lambda f: shorten(f, CAM, 9)),
        "short-field", ("episode_0.hdf5", 0, CAM), BUT_0),
    "wrong num_samples": Damage("robomimic", in_hdf5(DEMOS,
        lambda f: f["data/demo_2"].attrs.modify("num_samples", 99)), "length-mismatch", (DEMOS, 2)),
    "wrong total steps": Damage("robomimic", in_hdf5(DEMOS,
        lambda f: f["data"].attrs.modify("total", 9)), "wrong-count", (DEMOS,)),
    "mask of absent demo": Damage("robomimic", in_hdf5(DEMOS,
        lambda f: f.create_dataset("mask/train", data=np.array(["demo_0", "demo_9"], "S"))),
        "absent-split-member", ()),
    "infinity": Damage("robomimic", assign("data/demo_3/actions", (6, 0), np.inf), "not-finite",
        (DEMOS, 3, "actions", 6), BUT_3),
    "leak": Damage("robomimic", in_hdf5(DEMOS, leak), "split-leak", (DEMOS, 3), None),
    "jump": Damage("robomimic", assign("data/demo_2/obs/robot0_eef_pos", (7, 1), 900),
        "sudden-jump", (DEMOS, 2, "obs/robot0_eef_pos", 7), None),
    "other unit": Damage("robomimic", assign("data/demo_1/actions", ...,
        hdf5_files.numbers(1, 12, 7, 1000)), "outlying-episode", (DEMOS, 1, "actions"), None),
    "idle": Damage("robomimic", in_hdf5(DEMOS, stand_still), "idle-episode", (DEMOS, 1), None),
    "chunk gone": Damage("zarr", remove("data/img/4.0.0.0"), "missing-chunk", (".", 1, "img", 2),
        BUT_1),
    "chunk cut": Damage("zarr", cut("data/action/0.0"), "unreadable-field", (".", 0, "action"),
        BUT_0),
    "short array": Damage("zarr", in_json("data/state/.zarray", lambda a: a.update(shape=[50, 2])),
        "short-field", (".", 3, "state"), BUT_3),
    "unfilled room": Damage("zarr", in_json("data/state/.zarray",
        lambda a: a.update(shape=[70, 2])), "spare-rows", ()),
}
# fmt: on


def damaged(name, sound, folder):
    damage = DAMAGE[name]
    root = shutil.copytree(sound[damage.kind], folder / "damaged" / sound[damage.kind].name)
    damage.apply(root)
    return root
