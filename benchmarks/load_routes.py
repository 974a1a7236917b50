"""demoreel's loaders, and their floors: the unavoidable work on images, and nothing else."""

import sys
import threading
import warnings
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

sys.path += [str(Path(__file__).parent / "peers"), str(Path(__file__).parents[1] / "src")]

import av
import h5py
import numpy as np
import simplejpeg
from av.video.reformatter import VideoReformatter
from load_work import (
    BATCH,
    CAMERAS,
    CROP,
    JITTER,
    LOW_DIM,
    OFFSETS,
    SIZE,
    STEPS,
    WORKERS,
    offsets_by_field,
    serve,
    stock_loader,
)

import demoreel


def _loader(windows, shuffle=True):
    return demoreel.Loader(windows, BATCH, shuffle=shuffle, drop_last=True, workers=WORKERS)


def _cameras(dataset):
    return [field.name for field in dataset.schema.with_role(demoreel.Role.CAMERA)]


def robomimic(path, actions="stored"):
    offsets = dict.fromkeys([*CAMERAS, *LOW_DIM, "actions"], range(STEPS))
    relative = actions == "relative"
    dataset = demoreel.open(path, embodiment="robomimic" if relative else None)
    return _loader(demoreel.Windows(dataset, offsets, edges="drop", relative=relative))


def drop_in(path, buffer):
    from demoreel.torch import RobomimicDataset

    kinds = {"rgb": CAMERAS, "low_dim": LOW_DIM}
    seen = {k: {"shape": s, "type": kind} for kind, keys in kinds.items() for k, s in keys.items()}
    shape_meta = {"obs": seen, "action": {"shape": [7]}}
    return stock_loader(RobomimicDataset("bench", path, buffer, shape_meta, STEPS))


def lerobot(workload, folder, order="exact", images="stored"):
    """Load a LeRobot dataset, a cache of one, or the datasets of a folder named `copies`."""
    if is_copies := Path(folder).name == "copies":
        dataset = demoreel.edit.merge(map(demoreel.open, sorted(Path(folder).iterdir())))
    else:
        dataset = demoreel.open(folder)
    options = {}
    if images == "augmented":
        augment = demoreel.Augment(crop=CROP, **JITTER)
        options = {"resize": SIZE, "augment": augment, "channels_first": True}
    windows = demoreel.Windows(dataset, offsets_by_field(workload, _cameras(dataset)), **options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "These videos have few keyframes")
        loader = _loader(windows, {"exact": True, "pool": "pool"}[order])
    if order == "pool" and not is_copies:
        # The pool decodes much of a short epoch at its start, so only whole epochs are timed.
        loader.batches_a_round = len(loader)
    elif order == "pool":
        # The first batches decode ahead what the last ones then need not, so they are not timed.
        loader.warm_up_batches = 12
    return loader


def _threads(shape, fill_sample):
    """Each thread fills a batch of its own again and again."""
    own = threading.local()

    def fill_batch():
        if not hasattr(own, "batch"):
            own.batch, own.generator = np.empty((BATCH, *shape), np.uint8), np.random.default_rng()
        for sample, draw in zip(own.batch, own.generator.random(BATCH).tolist(), strict=True):
            fill_sample(sample, draw)

    pool = ThreadPoolExecutor(WORKERS)
    queue = deque(pool.submit(fill_batch) for _ in range(WORKERS))
    while True:
        queue.append(pool.submit(fill_batch))
        yield queue.popleft().result()


def _mapped_windows(path):
    whole = np.memmap(path, np.uint8, "c")
    with h5py.File(path) as file:
        demos = [
            [
                np.ndarray(frames.shape, np.uint8, whole, frames.id.get_offset())
                for frames in (demo[f"obs/{camera}"] for camera in CAMERAS)
            ]
            for demo in file["data"].values()
        ]
    return [
        [frames[start : start + STEPS] for frames in demo]
        for demo in demos
        for start in range(len(demo[0]) - STEPS + 1)
    ]


def robomimic_floor(path):
    samples = _mapped_windows(path)

    def fill(out, draw):
        for camera, frames in enumerate(samples[int(draw * len(samples))]):
            out[camera] = frames

    return _threads(np.shape(samples[0]), fill)


def drop_in_floor(path):
    return stock_loader(_mapped_windows(path))


def cache_floor(folder):
    dataset = demoreel.open(folder)
    columns = [[episode[name] for name in _cameras(dataset)] for episode in dataset]
    steps = [step for own in columns for step in zip(*(c.image_files() for c in own), strict=True)]

    def fill(out, draw):
        for frame, data in zip(out, steps[int(draw * len(steps))], strict=True):
            simplejpeg.decode_jpeg(data, buffer=frame)

    return _threads((len(steps[0]), *columns[0][0].field.shape), fill)


def _to_rgb(images):
    """Return a function that writes a frame as RGB, whole or as a crop without colour jitter."""
    scalers = threading.local()
    one_thread = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}
    height, width = (2 * round(side / CROP / 2) for side in SIZE)

    def write(frame, out):
        if not vars(scalers):
            scalers.size, scalers.rgb = VideoReformatter(), VideoReformatter()
        if images == "augmented":
            frame = scalers.size.reformat(frame, width, height, **one_thread)
        pixels = scalers.rgb.reformat(frame, format="rgb24", **one_thread).to_ndarray()
        out[...] = pixels[: out.shape[0], : out.shape[1]]

    return write


def in_order_floor(folder, images="stored"):
    """Decode every frame once, in stored order, as the pool would at best."""
    cameras = [sorted(camera.rglob("*.mp4")) for camera in Path(folder, "videos").iterdir()]
    write, own = _to_rgb(images), threading.local()

    def frames(paths):
        for path in cycle(paths):
            with av.open(str(path)) as file:
                file.streams.video[0].thread_count = 1
                yield from file.decode(video=0)

    def fill(out, draw):
        if not vars(own):
            own.streams = list(map(frames, cameras))
        for stream, image in zip(own.streams, out, strict=True):
            write(next(stream), image)

    first = next(frames(cameras[0]))
    size = SIZE if images == "augmented" else (first.height, first.width)
    return _threads((len(cameras), *size, 3), fill)


def video_floor(workload, folder, images="stored"):
    """Decode packets in memory from the last keyframe, with one decoder a thread."""
    cameras = []
    for camera in sorted(Path(folder, "videos").iterdir()):
        cameras.append([])
        for path in sorted(camera.rglob("*.mp4")):
            with av.open(str(path)) as file:
                stream = file.streams.video[0].codec_context
                size, codec, header = (stream.height, stream.width), stream.name, stream.extradata
                cameras[-1] += [(bytes(p), p.is_keyframe) for p in file.demux(video=0) if p.size]
    count, own = len(OFFSETS[workload][0]), threading.local()
    write, size = _to_rgb(images), SIZE if images == "augmented" else size

    def fill(out, draw):
        if not hasattr(own, "decoder"):
            own.decoder = av.CodecContext.create(codec, "r")
            own.decoder.thread_count, own.decoder.extradata = 1, header
            own.decoder.options = {"max_frame_delay": "1"} if codec == "libdav1d" else {}
        for packets, frames in zip(cameras, out, strict=True):
            first = key = int(draw * (len(packets) - count))
            while not packets[key][1]:
                key -= 1
            for number in range(key, first + count):
                (frame,) = own.decoder.decode(av.Packet(packets[number][0]))
                if number >= first:
                    write(frame, frames[number - first])

    return _threads((len(cameras), count, *size, 3), fill)


if __name__ == "__main__":
    floors = robomimic_floor, drop_in_floor, cache_floor, video_floor, in_order_floor
    serve(robomimic, drop_in, lerobot, *floors)
