"""The floor of mirroring: flip each JPEG losslessly, and decode and encode the preview's frames.

It writes no HDF5, and its preview, which is of half size, is not flipped.

Usage: mirror_floor.py SOURCE DESTINATION
"""

import multiprocessing
import os
import sys
from pathlib import Path

import av
import h5py
import numpy as np
import simplejpeg
import turbojpeg
from av.video.reformatter import VideoReformatter

from floor import ONE_THREAD


def cameras(path):
    with h5py.File(path) as file:
        return [rows[:] for rows in file["observations/images"].values()]


def flip(source, path):
    with path.open("wb") as file:
        for rows in cameras(source):
            file.writelines(turbojpeg.transform(row, turbojpeg.OP.HFLIP) for row in rows)


def preview(source, path):
    scaler = VideoReformatter()
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 50, {"preset": "ultrafast", "qp": "31"})
        stream.width, stream.height = 3 * 320, 240
        stream.codec_context.thread_count = 1
        for step, files in enumerate(zip(*cameras(source), strict=True)):
            images = [
                simplejpeg.decode_jpeg(f, "BGR", min_height=240, min_width=320) for f in files
            ]
            row = av.VideoFrame.from_numpy_buffer(np.hstack(images), "rgb24")
            frame = scaler.reformat(row, format="yuv420p", **ONE_THREAD)
            frame.pts = step
            container.mux(stream.encode(frame))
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
