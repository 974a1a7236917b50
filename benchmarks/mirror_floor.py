"""The floor of mirroring: flip each JPEG losslessly, and decode and encode the preview's frames.

It writes no HDF5, and its preview is neither flipped nor in the right colours.

Usage: mirror_floor.py SOURCE DESTINATION
"""

import multiprocessing
import os
import sys
from pathlib import Path

import av
import h5py
import numpy as np
import turbojpeg


def cameras(path):
    with h5py.File(path) as file:
        return [rows[:] for rows in file["observations/images"].values()]


def flip(source, path):
    with path.open("wb") as file:
        for rows in cameras(source):
            file.writelines(turbojpeg.transform(row, turbojpeg.OP.HFLIP) for row in rows)


def planes(frame):
    return [np.frombuffer(p, np.uint8).reshape(p.height, -1)[:, : p.width] for p in frame.planes]


def preview(source, path):
    decoder, canvas = av.CodecContext.create("mjpeg", "r"), av.VideoFrame(3 * 640, 480, "yuv420p")
    decoder.thread_count = 1
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 50, {"preset": "ultrafast", "qp": "31"})
        stream.width, stream.height = canvas.width, canvas.height
        stream.codec_context.thread_count = 1
        for step, files in enumerate(zip(*cameras(source), strict=True)):
            frames = [decoder.decode(av.Packet(data.tobytes()))[0] for data in files]
            for row, *pieces in zip(planes(canvas), *map(planes, frames), strict=True):
                np.concatenate(pieces, axis=1, out=row)
            canvas.pts = step
            container.mux(stream.encode(canvas))
        container.mux(stream.encode(None))


if __name__ == "__main__":
    source, destination = map(Path, sys.argv[1:3])
    destination.mkdir()
    episodes = sorted(source.glob("episode_*.hdf5"))
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        jobs = [pool.apply_async(preview, (episodes[0], destination / "preview.mp4"))]
        jobs += [pool.apply_async(flip, (path, destination / path.stem)) for path in episodes]
        for job in jobs:
            job.get()
