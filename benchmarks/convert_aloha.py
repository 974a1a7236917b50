"""ALOHA to LeRobot v3: demoreel beside lerobot and the floor, in one run."""

import io
import json
import sys
from functools import partial
from itertools import islice

import numpy as np
from PIL import Image

import floor_aloha
import harness
import workloads
from demoreel.media.codecs import VideoSettings
from harness import verdict
from measure import timed, video_frames
from workloads import ALOHA_FPS, PEER_TOOLS

# Odd, so that keyframes and the frames between them count alike.
SCORED_EVERY = 7


def ours(source, output):
    return harness.run_demoreel("convert", source, output)


def floor(source, output):
    settings = VideoSettings("h264", "normal", 480, 640, ALOHA_FPS)
    arguments = [source, output, settings.encoder, json.dumps(settings.options)]
    return timed([sys.executable, harness.HERE / "floor_aloha.py", *arguments])


def peer(source, output):
    return harness.run_peer(PEER_TOOLS, "lerobot_port_aloha.py", source, output, "av1", ALOHA_FPS)


def score(source, _label, output):
    """In RGB, against libjpeg's pixels with red and blue put right."""
    rows = (row for pair in floor_aloha.footage(source) for row in floor_aloha.jpegs(*pair))
    errors = []
    for row, frame in islice(zip(rows, video_frames(output), strict=True), 0, None, SCORED_EVERY):
        true = np.asarray(Image.open(io.BytesIO(row.tobytes())), np.float32)[..., ::-1]
        errors.append(np.mean((true - frame.to_ndarray(format="rgb24")) ** 2))
    return float(10 * np.log10(255**2 / np.mean(errors)))


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    source = workloads.aloha(arguments.work, arguments.samples)
    if arguments.quick:
        source = workloads.aloha_recut(arguments.work, source, 2, 40)
    quick = {"demoreel h264": partial(ours, source), "floor h264": partial(floor, source)}
    slow = {"lerobot av1": partial(peer, source)}
    with harness.scratch_folder(arguments.work) as scratch:
        results = harness.compare(quick, slow, scratch, arguments.rounds, partial(score, source))
    found, lowest, default = results.values()
    verdict("speed against lerobot's streaming AV1", default.seconds / found.seconds, least=7)
    verdict("bytes against lerobot's streaming AV1", found.size_mb / default.size_mb, most=1.3)
    verdict("dB above lerobot's streaming AV1", found.psnr - default.psnr, least=0)
    verdict("time against the floor", found.seconds / lowest.seconds, most=1.3)
    verdict("peak MB a process", found.peak_mb, most=400)


if __name__ == "__main__":
    main()
