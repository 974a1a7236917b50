"""The floor: decode each JPEG, convert its range, encode it and mux it, and nothing else.

No checksums, tables, statistics or metadata. It shares no code with demoreel, only the encoder
settings. One encoder serves a whole shard, and workers are forked. With the encoder `mjpeg`, the
JPEG files are muxed as they are.

Usage: floor.py SOURCE DESTINATION ENCODER OPTIONS_AS_JSON
"""

import json
import multiprocessing
import os
import struct
import sys
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter

CAMERAS = (b"steps/observation/image", b"steps/observation/wrist_image")
ONE_THREAD = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}


def parts(message):
    """The contents of a protobuf message whose fields are all length-delimited."""
    position = 0
    while position < len(message):
        size = shift = 0
        while True:
            position += 1
            size |= (message[position] & 0x7F) << shift
            shift += 7
            if message[position] < 0x80:
                break
        yield message[position + 1 : position + 1 + size]
        position += 1 + size


def jpegs(shard, camera):
    with shard.open("rb") as file:
        while header := file.read(12):
            record = memoryview(file.read(struct.unpack_from("<Q", header)[0] + 4))[:-4]
            for key, feature in map(parts, parts(next(parts(record)))):
                if key == camera:
                    yield from parts(next(parts(feature)))


def mux(shard, camera, path, encoder, _options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(encoder, rate=10)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = 256, 256, "yuvj420p"
        frame_time = Fraction(1, 10)
        for index, data in enumerate(jpegs(shard, camera)):
            packet = av.Packet(bytes(data))
            packet.stream, packet.time_base, packet.is_keyframe = stream, frame_time, True
            packet.pts = packet.dts = index
            container.mux_one(packet)


def encode(shard, camera, path, encoder, options):
    decoder, scaler = av.CodecContext.create("mjpeg", "r"), VideoReformatter()
    decoder.thread_count = 1
    with av.open(str(path), "w") as container:
        stream = container.add_stream(encoder, rate=10, options=options)
        stream.codec_context.width = stream.codec_context.height = 256
        stream.codec_context.gop_size = 2
        stream.codec_context.max_b_frames = 0
        stream.codec_context.thread_count = 1
        for index, data in enumerate(jpegs(shard, camera)):
            frame = decoder.decode(av.Packet(bytes(data)))[0]
            frame = scaler.reformat(
                frame, format="yuv420p", src_color_range=2, dst_color_range=1, **ONE_THREAD
            )
            frame.pts, frame.pict_type = index, 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


if __name__ == "__main__":
    os.environ["SVT_LOG"] = "0"
    source, destination = map(Path, sys.argv[1:3])
    destination.mkdir()
    settings = sys.argv[3], json.loads(sys.argv[4])
    jobs = [
        (shard, camera, destination / f"{number}-{index:05}.mp4", *settings)
        for number, camera in enumerate(CAMERAS)
        for index, shard in enumerate(sorted(source.glob("*.tfrecord-*")))
    ]
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        pool.starmap(mux if settings[0] == "mjpeg" else encode, jobs, chunksize=1)
