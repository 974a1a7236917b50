"""Mirroring the aloha workload, with its preview video, against OpenCV's decode, flip and encode.

The target is set against the route of ACT++'s script. A tuned form of it is timed as well.
demoreel's time is the whole command's. The peer's imports are not counted.
"""

import math
import sys
from functools import partial

import av
import h5py
import numpy as np
import simplejpeg

import harness
import workloads
from measure import timed

SEEN_BY = {"cam_left_wrist": "cam_right_wrist", "cam_right_wrist": "cam_left_wrist"}
STEPS_PER_SCORED_FRAME = 20


def linked(source, output):
    """Both routes write beside the episodes, so each gets a folder of its own."""
    output.mkdir()
    for path in source.glob("episode_*.hdf5"):
        (output / path.name).hardlink_to(path)
    return output


def mirror(source, output, *flags):
    return harness.run_demoreel("mirror", "--dataset_dir", linked(source, output), *flags)


def opencv(source, flips, output):
    arguments = linked(source, output), len(list(source.glob("episode_*.hdf5"))), flips
    return harness.run_peer(workloads.PEER_TOOLS, "opencv_mirror.py", *arguments)


def psnr(output, episodes, scale):
    """Of a sample of the mirrored frames against the flipped originals. Checks the preview too."""
    errors = []
    for number in range(episodes):
        with (
            h5py.File(output / f"episode_{number}.hdf5") as old,
            h5py.File(output / f"mirror_episode_{number}.hdf5") as new,
        ):
            steps = len(old["action"])
            for name, rows in new["observations/images"].items():
                originals = old["observations/images"][SEEN_BY.get(name, name)]
                assert len(rows) == steps
                for step in range(0, steps, STEPS_PER_SCORED_FRAME):
                    wanted = simplejpeg.decode_jpeg(originals[step])[:, ::-1].astype(np.float32)
                    errors.append(np.mean((simplejpeg.decode_jpeg(rows[step]) - wanted) ** 2))
    with av.open(str(output / "episode_0_mirror_video.mp4")) as preview:
        stream = preview.streams.video[0]
        size = (stream.codec_context.width, stream.codec_context.height)
        assert (stream.frames, size) == (steps, (3 * 640 * scale, 480 * scale))
    return float(10 * np.log10(255**2 / max(np.mean(errors), 1e-9)))


def main():
    arguments = harness.parse_arguments(__doc__)
    source = workloads.aloha(arguments.work, arguments.samples)
    if arguments.quick:
        source = workloads.aloha_recut(arguments.work, source, 2, 20)
    episodes = len(list(source.glob("episode_*.hdf5")))

    def demoreel(output, *flags):
        return mirror(source, output, "--num_episodes", episodes, *flags)

    def full_preview(output):
        return demoreel(output, "--full-size-preview")

    def score(label, output):
        scale = 0.5 if label == "demoreel" else 1
        return math.nan if label == "floor" else psnr(output, episodes, scale)

    def floor(output):
        return timed([sys.executable, harness.HERE / "mirror_floor.py", source, output])

    with harness.scratch_folder(arguments.work) as scratch:
        ours, full, least, peer, tuned = harness.compare(
            {"demoreel": demoreel, "full preview": full_preview, "floor": floor},
            {
                "script": partial(opencv, source, "numpy"),
                "tuned script": partial(opencv, source, "opencv"),
            },
            scratch,
            arguments.rounds,
            score,
        ).values()
    harness.verdict("times as fast as the script's route", peer.seconds / ours.seconds, least=10)
    harness.verdict("dB above the script's route", ours.psnr - peer.psnr, least=0)
    harness.verdict("peak MB a process", ours.peak_mb, most=300)
    print(f"The folder has {ours.size_mb / peer.size_mb:.2f} times the bytes of the script's.")
    print(f"With a full-size preview, as the script has: {peer.seconds / full.seconds:.2f} times.")
    print(f"Against the tuned script: {tuned.seconds / ours.seconds:.2f} times as fast.")
    print(f"The floor is {peer.seconds / least.seconds:.2f} times as fast as the script's route.")


if __name__ == "__main__":
    main()
