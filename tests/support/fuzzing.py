"""Seeded fuzzing of our parsers. Anything but a DemoreelError is a fault.

From tests/: `python -m support.fuzzing ROUNDS [SEED [TARGET...]]`. Memory and time are capped.
"""

import json
import os
import pickle
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[2] / "examples"))

import demoreel
import rlds_by_hand
from demoreel import edit
from demoreel.edit.mirror_spec import read_spec
from demoreel.media.mp4 import VideoError
from demoreel.media.video_index import index_video
from demoreel.storage.source_file import SourceFile
from support import damage, folders, ros_logs, sources, zarr_buffers
from support.memory import numbered
from support.painted import paint
from support.videos import painted_frames, write_video

EXTRA_BYTES = 1 << 30
CPU_SECONDS = 5
ODD_VALUES = [
    *(None, True, -1, 0, 1, 7, 2**31, 2**63, 10**30, 0.5, 1e308, float("nan"), float("inf")),
    *("", "x", "-1", "99999999999", "../x", "a\0b", "{x}", "\ud800", "object", "int8", "video"),
    *([], [[]], [-1], [0], [2**40], [10**5] * 3, [None], ["x", 1], {}, {"x": {}}),
]
ODD_TOML = [
    "-1",
    "0",
    "1e999",
    "nan",
    '""',
    '"x"',
    "[]",
    "[[]]",
    "[1, 'x']",
    "{}",
    "true",
    "9" * 30,
]
SPEC = """version = 1
plane = "xz"
swap = [["top", "wrist"]]
words = [["port", "starboard"]]
keep = ["reward"]
[fields.action]
layout = ["position"]
[fields."observation/state"]
order = [1, 0]
signs = [-1, -1]
"""
FOLDER_MAP = """version = 1
episodes = "{task}/episode_{episode}/"
fps = "info/image/fps"
state = ["states/*/qpos"]
action = "command"
instruction = "text/goal"
success = "idx"
attributes = ["info/*"]
ignore = ["colors/*"]
trim = 1
clock = "color_0"
episode_list = false
[[metadata]]
path = "./data.json"
key = "data/idx=1"
name = "second"
[[tables]]
path = "./data.json"
key = "data"
time = "idx"
time_unit = "s"
[[cameras]]
path = "./colors/{time}_{camera}.jpg"
[fields.command]
columns = ["actions/*"]
names = ["a", "b", "c"]
dtype = "float32"
align = "linear"
max_age = 5
stride = 1
[fields.color_0]
role = "camera"
bgr = true
raw_sizes = [[40, 40]]
"""
TOPICS = """version = 1
[clock]
topic = "/top"
[fields.top]
topic = "/top"
[fields.arm]
topic = "/joints"
role = "state"
joints = ["elbow"]
max_age = 0.5
[fields.first]
topic = "/joints"
path = "position[0]"
"""
MARKS = {"version": 1, "drop": [3], "keep": {"0": [[0, 2], [3, 5]]}}


def change_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, how = rng.randrange(max(1, len(data))), rng.random()
        if how < 0.5:
            data[at : at + 1] = rng.randbytes(1)
        elif how < 0.85:
            piece = rng.choice([b"\xff" * 4, b"\0" * 4, b"\x7f\xff\xff\xff", b"\xff" * 9 + b"\1"])
            data[at : at + len(piece)] = piece
        elif how < 0.95:
            del data[at : at + rng.randrange(1, 9)]
        else:
            del data[at:]
    return bytes(data)


def change_json(data, rng):
    def slots(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from slots(value[key])

    content = json.loads(data)
    holder, key = rng.choice(list(slots(content)))
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = rng.choice(ODD_VALUES)
    return json.dumps(content).encode() if rng.random() < 0.95 else change_bytes(data, rng)


def change_toml(data, rng):
    text = data.decode()
    match = rng.choice(list(re.finditer(r'(?<== ).*|"[^"\n]*"|-?\d+', text)))
    changed = text[: match.start()] + rng.choice(ODD_TOML) + text[match.end() :]
    return changed.encode() if rng.random() < 0.8 else change_bytes(data, rng)


def change_example(data, rng):
    """With sound checksums, so that the change reaches the parser behind them."""
    return rlds_by_hand.frame(change_bytes(data[12:-4], rng))


def change_index(data, rng):
    start = data.index(b"moov") - 4
    return data[:start] + change_bytes(data[start:], rng)


def read_all(dataset):
    for episode in dataset[:4]:
        _ = episode.attrs, episode.final, [column[:2] for column in episode.values()]


def checked(root):
    def use(_):
        demoreel.check(root, deep=True, workers=1, quiet=True)
        read_all(demoreel.open(root))

    return use


def index(path):
    """VideoError is this layer's own, and every caller turns it into a DemoreelError."""
    try:
        found = index_video(SourceFile.find(path))
        for frame in range(len(found)):
            found.starting_packet(frame)
    except VideoError as error:
        raise demoreel.DemoreelError(str(error)) from error


def targets(folder):
    """By name: a file, how to change it, and what reads it."""
    memory, lerobot, plain = numbered(size=(16, 16)), folder / "lerobot", folder / "plain"
    demoreel.write(memory, lerobot, workers=1, quiet=True)
    shutil.copytree(lerobot, plain, ignore=shutil.ignore_patterns("sidecar", "demoreel.json"))
    killed = shutil.copytree(plain, folder / "killed", ignore=shutil.ignore_patterns("episodes"))
    damage.cut(damage.DATA, 0.5)(killed)
    rlds = sources.toy(folder, {"train": [[2]]}, size=(5, 5))
    zarr = zarr_buffers.write_diffusion_policy(folder, (3, 2), (16, 16))
    video = write_video(folder / "a.mp4", painted_frames(0, 9, size=(16, 16)), "h264-b-frames")
    messages = [ros_logs.joints("/joints", 50 * k, {"elbow": k}) for k in range(9)]
    messages += [ros_logs.jpeg("/top", 100 * k, paint(0, k)) for k in range(4)]
    ros_logs.write_log(log := folder / "log.mcap", messages)
    (folder / "spec.toml").write_text(SPEC)
    (folder / "marks.json").write_text(json.dumps(MARKS))
    (folder / "topics.toml").write_text(TOPICS)
    (shard,) = sources.shards(rlds)

    loose = folders.unitree(folder / "loose", (3,))
    (folder / "map.toml").write_text(FOLDER_MAP)
    steps = [row | {"note": "x", "done": np.bool_(False)} for row in folders.rows(0, 3)]
    pickles = {
        protocol: folders.put(folder / f"pickle{protocol}/0.pkl", pickle.dumps(steps, protocol))
        for protocol in (0, 2, 5)
    }
    table = folders.put(folder / "table/0.csv", {"t": [0, 0.1, 0.2]} | folders.columns(0, 3))

    def one_table(path):
        read_all(folders.mapped(path.parent, 'episodes = "0.*"\n[[tables]]'))

    def salvage(_):
        demoreel.repair(killed, folder / "saved", dry_run=True, workers=1, quiet=True)

    return {
        "tfrecord": (shard, change_bytes, checked(rlds)),
        "example": (shard, change_example, checked(rlds)),
        "features": (rlds / "features.json", change_json, checked(rlds)),
        "dataset_info": (rlds / "dataset_info.json", change_json, checked(rlds)),
        "info": (plain / "meta/info.json", change_json, checked(plain)),
        "stats": (plain / "meta/stats.json", change_json, checked(plain)),
        "episodes": (plain / damage.EPISODES, change_bytes, checked(plain)),
        "pages": (killed / damage.DATA, change_bytes, salvage),
        "mp4": (video, change_index, index),
        "zarray": (zarr / "data/img/.zarray", change_json, checked(zarr)),
        "zarr_ends": (zarr / "meta/episode_ends/.zarray", change_json, checked(zarr)),
        "sidecar": (lerobot / "demoreel.json", change_json, checked(lerobot)),
        "sidecar_rows": (lerobot / "sidecar/episodes.parquet", change_bytes, checked(lerobot)),
        "map": (
            folder / "map.toml",
            change_toml,
            lambda p: read_all(demoreel.open(loose, map=p)),
        ),
        **{f"pickle{n}": (path, change_bytes, one_table) for n, path in pickles.items()},
        "csv": (table, change_bytes, one_table),
        "spec": (folder / "spec.toml", change_toml, lambda p: read_spec(p, memory.schema)),
        "marks": (
            folder / "marks.json",
            change_json,
            lambda p: read_all(edit.apply_marks(memory, p)),
        ),
        "topics": (
            folder / "topics.toml",
            change_toml,
            lambda p: read_all(demoreel.open(log, topics=p)),
        ),
    }


class TooSlow(BaseException):
    pass


def _too_slow(*_):
    raise TooSlow


def fuzz(folder, rounds, seed, names):
    """Prints each fault, and for each target how many inputs were read and how many refused."""
    chosen = {name: t for name, t in targets(folder).items() if not names or name in names}
    for path, _, use in chosen.values():
        use(path)
    if sys.platform == "linux":
        held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (held + EXTRA_BYTES,) * 2)
    signal.signal(signal.SIGPROF, _too_slow)
    faults = 0
    for name, (path, change, use) in chosen.items():
        original, refused = path.read_bytes(), 0
        for round in range(seed, seed + rounds):
            path.write_bytes(change(original, random.Random(f"{name} {round}")))
            os.utime(path, ns=(round, round))
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            try:
                use(path)
            except demoreel.DemoreelError:
                refused += 1
            except (Exception, TooSlow):  # noqa: BLE001  (these are what is looked for)
                faults += 1
                print(f"FAULT {name} {round}\n{traceback.format_exc(-3)}", flush=True)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        path.write_bytes(original)
        print(f"{name}: {rounds} inputs, {refused} refused", flush=True)
    return faults


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DEMOREEL_CACHE"] = f"{scratch}/cache"
        first = int(sys.argv[2]) if sys.argv[2:] else 0
        sys.exit(bool(fuzz(Path(scratch), int(sys.argv[1]), first, sys.argv[3:])))
