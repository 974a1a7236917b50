"""Recording painted episodes, and checking what came out against the paint."""

import av
import numpy as np

import demoreel
from demoreel.model.field import Role
from support import videos
from support.painted import paint, read_paint

CAMERA = "observation.images.top"


def frame(episode, step, size=40):
    return {
        CAMERA: paint(episode, step, 0, size, size),
        "observation.state": np.array([episode, step], np.float32),
        "action": np.array([episode, step, step / 8], np.float32),
    }


def arrays(episode, length):
    frames = [frame(episode, step) for step in range(length)]
    return {name: np.array([one[name] for one in frames]) for name in frames[0]}


def start(path, format=None, **options):
    return demoreel.create(path, format, **({"fps": 10, "workers": 1, "quiet": True} | options))


def record(recorder, episode, length, **saving):
    for step in range(length):
        recorder.add_frame(frame(episode, step))
    return recorder.save_episode(**({"task": f"task {episode}"} | saving))


def assert_holds(path, lengths):
    """`lengths` is by painted episode number, as a list or a dict."""
    lengths = lengths if isinstance(lengths, dict) else dict(enumerate(lengths))
    dataset = demoreel.open(path)
    assert [episode.length for episode in dataset] == list(lengths.values())
    (camera,), (task,) = map(dataset.schema.with_role, (Role.CAMERA, Role.INSTRUCTION))
    (action,) = dataset.schema.vectors[Role.ACTION].parts
    for episode, (number, length) in zip(dataset, lengths.items(), strict=True):
        steps = range(length)
        assert [read_paint(f) for f in episode[camera.name]] == [(number, k, 0) for k in steps]
        assert episode[action][:].tolist() == [[number, k, k / 8] for k in steps]
        assert set(episode[task.name][:].ravel()) == {f"task {number}"}
    return dataset


def write_video(path, episode, length, size=40, encoding="h264-b-frames", **options):
    frames = videos.painted_frames(episode, length, size=(size, size))
    return videos.write_video(path, frames, encoding, 30, options)


def packets_in(*paths):
    packets = []
    for path in paths:
        with av.open(str(path)) as container:
            packets += [bytes(packet) for packet in container.demux(video=0) if packet.size]
    return packets
