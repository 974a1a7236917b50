"""RLDS to LeRobot v3: demoreel beside lerobot and the floor, in one run. See docs/benchmarks.md."""

import json
import statistics
import sys
from functools import partial

import av

import harness
import workloads
from demoreel.media.codecs import VideoSettings
from floor import CAMERAS, jpegs
from harness import verdict
from measure import psnr, timed
from oracles.environments import without_real_time
from workloads import PEER_TOOLS

FPS = workloads.OXE_FPS
CODECS = ("h264", "av1")


def ours(source, codec, output):
    return harness.run_demoreel("convert", source, output, "--fps", FPS, "--codec", codec)


def floor(source, codec, output):
    arguments = [source, output, "mjpeg", "{}"]
    if codec != "copy":
        settings = VideoSettings(codec, "normal", 256, 256, FPS)
        arguments[2:] = settings.encoder, json.dumps(settings.options)
    return timed([*without_real_time(), sys.executable, harness.HERE / "floor.py", *arguments])


def peer(source, codec, output):
    return harness.run_peer(PEER_TOOLS, "lerobot_port.py", source, output, codec, FPS)


def score(source, label, output):
    # TFDS decodes JPEG coarsely, and that loss is not the fault of lerobot's encoder.
    if label.startswith("lerobot"):
        return float(harness.ask_peer(PEER_TOOLS, "psnr_against_tfds.py", source, output))
    return psnr(source, output)


def share_copied(source, output):
    """Return the share of the output's packets that are the source's JPEG files, to the byte."""
    shards = sorted(source.glob("*.tfrecord-*"))
    files = (data for camera in CAMERAS for shard in shards for data in jpegs(shard, camera))

    def packets():
        for path in sorted(output.rglob("*.mp4")):
            with av.open(str(path)) as container:
                yield from (bytes(packet) for packet in container.demux(video=0) if packet.size)

    return statistics.mean(data == packet for data, packet in zip(files, packets(), strict=True))


def judge(results):
    default = results["lerobot av1"]
    for codec, least in (("copy", 60), ("h264", 20), ("av1", 5)):
        result = results[f"demoreel {codec}"]
        speed, size = default.seconds / result.seconds, result.size_mb / default.size_mb
        against_floor = result.seconds / results[f"floor {codec}"].seconds
        verdict(f"{codec}: speed against lerobot av1", speed, least=least)
        verdict(f"{codec}: dB above lerobot's default", result.psnr - default.psnr, least=0)
        verdict(f"{codec}: peak MB a process", result.peak_mb, most=300)
        if codec == "copy":
            print(f"copy: {size:.2f} times lerobot's bytes, {against_floor:.2f} times the floor")
        else:
            verdict(f"{codec}: bytes against lerobot's default", size, most=1.25)
            most = 1.1 if codec == "h264" else 1.3
            verdict(f"{codec}: time against the floor", against_floor, most=most)
    against_h264 = results["lerobot h264"].seconds / results["demoreel h264"].seconds
    verdict("h264: speed against lerobot h264", against_h264, least=8)


def main():
    arguments = harness.parse_arguments(__doc__)
    work = arguments.work
    source = workloads.oxe(work, arguments.samples)
    if arguments.quick:
        source = workloads.some_shards(work, source, 1)
    large = source if arguments.quick else workloads.one_large_record(work, source)
    quick = {
        f"{name} {codec}": partial(route, source, codec)
        for codec in (*CODECS, "copy")
        for name, route in (("demoreel", ours), ("floor", floor))
    }
    slow = {f"lerobot {codec}": partial(peer, source, codec) for codec in CODECS}
    with harness.scratch_folder(work) as scratch:
        judge(harness.compare(quick, slow, scratch, arguments.rounds, partial(score, source)))
        copied = share_copied(source, scratch / "demoreel-copy.out")
        verdict("copy: share of identical JPEG files", copied, least=1)
        run = ours(large, "h264", scratch / "large")
        verdict("peak MB on one 500 MB record", run.peak_bytes / 1e6, most=300)


if __name__ == "__main__":
    main()
