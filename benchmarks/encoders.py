"""Encoder settings at equal PSNR: time to encode, bytes, and time to read a frame at random.

Each candidate is run at the two levels between which it reaches the PSNR of LeRobot's default
encoder, and its figures are interpolated. Times are CPU time on one core.
"""

import os
import time
from typing import NamedTuple

import av
import h5py
import numpy as np
import simplejpeg
from av.video.reformatter import VideoReformatter

import harness
import workloads
from demoreel.media.codecs import VideoSettings
from floor import CAMERAS, ONE_THREAD, jpegs

CLIP_STEPS = 20
TUNED = ":cabac=0:partitions=none:deblock=1,1:chroma-qp-offset=-3"


def x264(preset, tune="psnr", more=""):
    parameters = f"scenecut=0:weightp=0:force-cfr=1{more}"
    options = {"preset": preset, "tune": tune, "x264-params": parameters}
    return "libx264", 25, 1, lambda level: options | {"qp": str(level)}


def svt_av1(preset, more=""):
    def options(level):
        return {"preset": preset, "svtav1-params": f"crf={level}:lp=1{more}"}

    return "libsvtav1", 36, 4, options


LEROBOTS_DEFAULT = "libsvtav1", {"preset": "12", "svtav1-params": "crf=30:lp=1"}
# The encoder, its first level and the step between levels, and its options at a level.
CANDIDATES = {
    "x264 veryfast": x264("veryfast"),
    "x264 superfast": x264("superfast"),
    "x264 superfast, no CABAC": x264("superfast", more=":cabac=0"),
    "the default for small frames": x264("superfast", more=TUNED),
    "the default for large frames": x264("superfast", more=f"{TUNED}:subme=0"),
    "x264 superfast, fastdecode": x264("superfast", "psnr,fastdecode"),
    "x264 ultrafast": x264("ultrafast"),
    "SVT-AV1 11, real time": svt_av1("11", ":pred-struct=1:rtc=1"),
}


class Figures(NamedTuple):
    psnr: float
    encode_ms: float
    kilobytes: float
    read_ms: float


def oxe_images(folder, clips):
    shards = sorted(folder.glob("*.tfrecord-*"))[:clips]
    runs = [list(jpegs(shard, camera))[:CLIP_STEPS] for shard in shards for camera in CAMERAS]
    return [simplejpeg.decode_jpeg(data) for run in runs for data in run]


def aloha_images(folder, clips):
    images = []
    for path in sorted(folder.glob("*.hdf5"))[:clips]:
        with h5py.File(path) as file:
            for rows in file["observations/images"].values():
                images += [simplejpeg.decode_jpeg(row, "BGR") for row in rows[100:][:CLIP_STEPS]]
    return images


def encode(images, name, options):
    frames = [av.VideoFrame.from_ndarray(p, "rgb24").reformat(format="yuv420p") for p in images]
    encoder = av.CodecContext.create(name, "w")
    encoder.height, encoder.width = images[0].shape[:2]
    encoder.pix_fmt, encoder.framerate, encoder.options = "yuv420p", 30, dict(options)
    encoder.time_base = 1 / encoder.framerate
    encoder.gop_size, encoder.max_b_frames, encoder.thread_count = 2, 0, 1
    encoder.open()
    for number, frame in enumerate(frames):
        frame.pts = number
    started = time.process_time()
    packets = [packet for frame in [*frames, None] for packet in encoder.encode(frame)]
    return packets, time.process_time() - started


def read_shuffled(packets, name):
    """Each frame once, from its keyframe, as RGB."""
    decoder = av.CodecContext.create("libdav1d" if name == "libsvtav1" else "h264", "r")
    decoder.thread_count, scaler = 1, VideoReformatter()
    decoder.options = {"max_frame_delay": "1"} if name == "libsvtav1" else {}
    for number in np.random.default_rng(0).permutation(len(packets)).tolist():
        started = time.process_time()
        for packet in packets[number - number % 2 : number + 1]:
            (frame,) = decoder.decode(packet)
        pixels = scaler.reformat(frame, format="rgb24", **ONE_THREAD).to_ndarray()
        yield number, pixels, time.process_time() - started


def measure(images, name, options, rounds):
    """The quickest of the rounds counts, since noise only adds."""
    encoding, reading = [], []
    for _ in range(rounds):
        packets, seconds = encode(images, name, options)
        encoding.append(seconds)
        reading.append(sum(seconds for *_, seconds in read_shuffled(packets, name)))
    errors = [
        np.mean(np.square(pixels.astype(np.float32) - images[number]))
        for number, pixels, _ in read_shuffled(packets, name)
    ]
    totals = np.array([min(encoding) * 1e3, sum(p.size for p in packets) / 1e3, min(reading) * 1e3])
    return Figures(10 * np.log10(255**2 / np.mean(errors)), *totals / len(images))


def at_psnr(images, candidate, wanted, rounds):
    name, level, step, options = candidate
    last = measure(images, name, options(level), rounds)
    step = step if last.psnr > wanted else -step
    while True:
        level += step
        found = measure(images, name, options(level), rounds)
        if (found.psnr > wanted) != (last.psnr > wanted):
            share = (wanted - last.psnr) / (found.psnr - last.psnr)
            figures = np.array(last) + share * (np.array(found) - last)
            return level - step + share * step, Figures(*figures)
        last = found


def main():
    os.environ["SVT_LOG"] = "0"
    arguments = harness.parse_arguments(__doc__, rounds=3)
    work, samples, clips = arguments.work, arguments.samples, 1 if arguments.quick else 4
    footage = {
        "oxe": oxe_images(workloads.oxe(work, samples), 2 * clips),
        "aloha": aloha_images(workloads.aloha(work, samples), clips),
    }
    for workload, images in footage.items():
        default = measure(images, *LEROBOTS_DEFAULT, arguments.rounds)
        rows = {"LeRobot's default": (30, default)} | {
            label: at_psnr(images, candidate, default.psnr, arguments.rounds)
            for label, candidate in CANDIDATES.items()
        }
        ours = VideoSettings("h264", "normal", *images[0].shape[:2], 30)
        own = measure(images, ours.encoder, ours.options, arguments.rounds)
        rows["demoreel's default, as it is"] = int(ours.options["qp"]), own
        print(f"\n{workload:30}{'level':>7}{'PSNR dB':>9}{'encode ms':>11}{'kB':>8}{'read ms':>9}")
        for label, (level, (psnr, encode_ms, kilobytes, read_ms)) in rows.items():
            print(
                f"{label:30}{level:7.1f}{psnr:9.2f}{encode_ms:11.2f}{kilobytes:8.2f}{read_ms:9.2f}"
            )


if __name__ == "__main__":
    main()
