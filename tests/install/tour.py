"""A short tour of the library, for a Python that has nothing but the core install.

Usage: tour.py SOURCES, a folder of painted datasets. Outputs go to the current folder.
"""

import sys
import warnings
from http.client import HTTPConnection
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

import av
import numpy as np

import demoreel
from demoreel import edit
from support import hdf5_files
from support.painted import paint, read_paint

LENGTHS = (5, 3, 4)
STEPS = [(episode, step) for episode, length in enumerate(LENGTHS) for step in range(length)]
TOP = "observations/images/cam_high"


def first_camera(data):
    return next(name for name, field in data.schema.items() if field.role == "camera")


def steps_shown(frames):
    return [read_paint(frame)[:2] for frame in frames]


def assert_painted(data):
    camera = first_camera(data)
    assert steps_shown(frame for episode in data for frame in episode[camera]) == STEPS, data


def read_each_format(sources):
    for source in sorted(sources.iterdir()):
        assert_painted(demoreel.open(source))


def write_each_format(aloha):
    for format in ("lerobot", "lerobot-v2.1", "rlds", "aloha", "robomimic", "zarr"):
        demoreel.write(aloha, format, format, verify=True, workers=1)
        written = demoreel.open(format)
        assert_painted(written)
        action = written[2]["actions" if format == "robomimic" else "action"][:]
        assert np.array_equal(action, hdf5_files.numbers(2, 4, 14, 30, np.float32))
        assert demoreel.check(format, deep=True).ok


def encode_with_each_codec(aloha):
    for codec in ("av1", "hevc"):
        demoreel.write(aloha, codec, codec=codec, workers=2)
        assert_painted(demoreel.open(codec))


def mirror(aloha):
    demoreel.write(edit.mirror(aloha), "mirrored", "aloha", workers=1)
    episode = demoreel.open("mirrored")[1]
    assert read_paint(episode[TOP][2][:, ::-1])[:2] == (1, 2)
    assert episode["action"][0][0] == -hdf5_files.numbers(1, 3, 14, 30, np.float32)[0, 7]


def load_video_and_each_cache():
    video = demoreel.open("lerobot")
    caches = [demoreel.cache(video, store, store=store) for store in ("lossless", "raw", "jpeg")]
    for data in (video, *caches):
        camera = first_camera(data)
        windows = demoreel.Windows(data, {camera: 0, "action": range(2)})
        batches = demoreel.Loader(windows, 5, shuffle=True, workers=2)
        assert sorted(steps_shown(frame for batch in batches for frame in batch[camera])) == STEPS


def record():
    with demoreel.create("recorded", fps=10) as recorder:
        for episode, length in enumerate(LENGTHS):
            for step in range(length):
                recorder.add_frame({"top": paint(episode, step), "action": np.float32([step])})
            recorder.save_episode(task="count")
    assert_painted(demoreel.open("recorded"))


def render(aloha):
    demoreel.render(aloha, "cameras", limit=1, workers=1)
    with av.open("cameras/episode_0_cam_high.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert steps_shown(frames) == STEPS[:5]
    made = demoreel.render(aloha, "dashboard", layout="dashboard", plots=True, limit=1, workers=1)
    assert sorted(path.suffix for path in made if path.stat().st_size) == [".html", ".mp4", ".png"]


def view(aloha):
    page = Path(str(files("demoreel.viewer") / "page"))
    assets = [path for path in page.rglob("*.*") if path.name != "index.html"]
    assert {path.suffix for path in assets} >= {".css", ".js"}
    with demoreel.view(aloha, port=0, save_marks="marks.json", block=False) as viewer:

        def get(address):
            connection = HTTPConnection("127.0.0.1", viewer.port, timeout=60)
            connection.request("GET", urlsplit(viewer.url).path + address.lstrip("/"))
            reply = connection.getresponse()
            body = reply.read()
            connection.close()
            assert reply.status == 200, (address, body)
            return body

        assert b"scripts/views/plots.js" in get("/")
        for path in assets:
            assert get(f"/{path.relative_to(page)}") == path.read_bytes()
        assert b"\xff\xd8\xff" in get("/api/thumbnails?episodes=1")


if __name__ == "__main__":
    assert Path(demoreel.__file__).is_relative_to(sys.prefix), demoreel.__file__
    warnings.filterwarnings("error", module="demoreel")
    read_each_format(Path(sys.argv[1]))
    data = demoreel.open(hdf5_files.write_aloha(Path("episodes"), LENGTHS, size=(80, 80)))
    write_each_format(data)
    encode_with_each_codec(data)
    mirror(data)
    load_video_and_each_cache()
    record()
    render(data)
    view(data)
