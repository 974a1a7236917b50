"""The floor for ALOHA: decode each JPEG, encode it and mux it, and nothing else.

Frames pass through RGB, because red and blue must change places. It shares no code with demoreel,
only the encoder settings.

Usage: floor_aloha.py SOURCE DESTINATION ENCODER OPTIONS_AS_JSON
"""

import json
import multiprocessing
import os
import sys
from pathlib import Path

import av
import h5py
import simplejpeg
from av.video.reformatter import VideoReformatter

from floor import ONE_THREAD


def footage(source):
    """Each file's cameras, in the order of a LeRobot dataset's videos."""
    paths = sorted(source.glob("episode_*.hdf5"))
    with h5py.File(paths[0]) as file:
        return [(path, camera) for camera in file["observations/images"] for path in paths]


def jpegs(path, camera):
    with h5py.File(path) as file:
        return file["observations/images"][camera][:]


def encode(path, camera, output, encoder, options):
    scaler = VideoReformatter()
    with av.open(str(output), "w") as container:
        stream = container.add_stream(encoder, rate=50, options=options)
        stream.codec_context.width, stream.codec_context.height = 640, 480
        stream.codec_context.gop_size = 2
        stream.codec_context.max_b_frames = 0
        stream.codec_context.thread_count = 1
        for index, row in enumerate(jpegs(path, camera)):
            frame = av.VideoFrame.from_numpy_buffer(simplejpeg.decode_jpeg(row, "BGR"), "rgb24")
            frame = scaler.reformat(frame, format="yuv420p", **ONE_THREAD)
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


if __name__ == "__main__":
    source, destination = map(Path, sys.argv[1:3])
    destination.mkdir()
    jobs = [
        (path, camera, destination / f"{index:05}.mp4", sys.argv[3], json.loads(sys.argv[4]))
        for index, (path, camera) in enumerate(footage(source))
    ]
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        pool.starmap(encode, jobs, chunksize=1)
