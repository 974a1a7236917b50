"""RLDS to LeRobot v3: demoreel beside lerobot and the floor, in one run. See docs/benchmarks.md."""

import json
import sys
from functools import partial

import harness
import workloads
from demoreel.media.codecs import VideoSettings
from harness import verdict
from measure import psnr, timed
from workloads import PEER_TOOLS

FPS = workloads.OXE_FPS
CODECS = ("h264", "av1")


def ours(source, codec, output):
    return harness.run_demoreel("convert", source, output, "--fps", FPS, "--codec", codec)


def floor(source, codec, output):
    settings = VideoSettings(codec, "normal", 256, 256, FPS)
    arguments = [source, output, settings.encoder, json.dumps(settings.options)]
    return timed([sys.executable, harness.HERE / "floor.py", *arguments])


def peer(source, codec, output):
    return harness.run_peer(PEER_TOOLS, "lerobot_port.py", source, output, codec, FPS)


def score(source, label, output):
    # TFDS decodes JPEG coarsely, and that loss is not the fault of lerobot's encoder.
    if label.startswith("lerobot"):
        return float(harness.ask_peer(PEER_TOOLS, "psnr_against_tfds.py", source, output))
    return psnr(source, output)


def judge(results):
    h264, av1, default = results["demoreel h264"], results["demoreel av1"], results["lerobot av1"]
    against_h264 = results["lerobot h264"].seconds / h264.seconds
    verdict("h264: speed against lerobot h264", against_h264, least=8)
    verdict("h264: speed against lerobot av1", default.seconds / h264.seconds, least=12)
    verdict("av1: speed against lerobot av1", default.seconds / av1.seconds, least=5)
    copy = results["demoreel copy"]
    verdict("copy: speed against lerobot av1", default.seconds / copy.seconds, least=60)
    verdict("copy: peak MB a process", copy.peak_mb, most=300)
    for codec, result in (("h264", h264), ("av1", av1)):
        verdict(f"{codec}: dB above lerobot's default", result.psnr - default.psnr, least=0)
        size = result.size_mb / default.size_mb
        verdict(f"{codec}: bytes against lerobot's default", size, most=1.25)
        against_floor = result.seconds / results[f"floor {codec}"].seconds
        verdict(f"{codec}: time against the floor", against_floor, most=1.3)
        verdict(f"{codec}: peak MB a process", result.peak_mb, most=300)


def main():
    arguments = harness.parse_arguments(__doc__)
    work = arguments.work
    source = workloads.oxe(work, arguments.samples)
    if arguments.quick:
        source = workloads.some_shards(work, source, 1)
    large = source if arguments.quick else workloads.one_large_record(work, source)
    quick = {
        f"{name} {codec}": partial(route, source, codec)
        for codec in CODECS
        for name, route in (("demoreel", ours), ("floor", floor))
    }
    quick["demoreel copy"] = partial(ours, source, "copy")
    slow = {f"lerobot {codec}": partial(peer, source, codec) for codec in CODECS}
    with harness.scratch_folder(work) as scratch:
        judge(harness.compare(quick, slow, scratch, arguments.rounds, partial(score, source)))
        run = ours(large, "h264", scratch / "large")
        verdict("peak MB on one 500 MB record", run.peak_bytes / 1e6, most=300)


if __name__ == "__main__":
    main()
