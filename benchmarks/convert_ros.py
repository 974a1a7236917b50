"""The `aloha` frames to LeRobot, from MCAP logs against from HDF5; and memory on a 2 GB log."""

import itertools

import av
import h5py
import numpy as np
import simplejpeg

import harness
import workloads
from support import ros_logs

LARGE_BYTES = 2e9
STEP_MS = 1000 / workloads.ALOHA_FPS
JOINTS = [f"joint_{number}" for number in range(14)]
CHUNK_BYTES = 768 << 10
"""rosbag2's default."""


def read_episode(path):
    with h5py.File(path) as file:
        cameras = {
            name: [row.tobytes().rstrip(b"\0") for row in rows]
            for name, rows in file["observations/images"].items()
        }
        names = ("observations/qpos", "observations/qvel", "observations/effort", "action")
        return cameras, [file[name][:] for name in (*names, "base_action")]


def numbers_at(ms, numbers, step):
    position, velocity, effort, action, base = (values[step] for values in numbers)
    state = dict(zip(JOINTS, position, strict=True))
    yield ros_logs.joints("/joint_states", ms, state, velocity=velocity, effort=effort)
    yield ros_logs.joints("/command", ms, dict(zip(JOINTS, action, strict=True)))
    yield ros_logs.joints("/base_command", ms, {"linear": base[0], "angular": base[1]})


def as_logs(work, source):
    """Each episode as a zstd MCAP file with the same JPEG bytes and the same numbers."""

    def messages(cameras, numbers):
        for step in range(len(numbers[0])):
            yield from numbers_at(step * STEP_MS, numbers, step)
            for name, files in cameras.items():
                yield ros_logs.compressed(f"/{name}", step * STEP_MS, files[step], "jpeg")

    def build(folder):
        folder.mkdir()
        for path in source.glob("*.hdf5"):
            log = folder / f"{path.stem}.mcap"
            ros_logs.write_mcap(log, messages(*read_episode(path)), chunk_size=CHUNK_BYTES)

    return workloads._once(work, f"{source.name}-mcap", build)


def one_large_log(work, source, size):
    """One zstd MCAP file of at least `size` bytes: raw cameras, and joints at 500 Hz."""

    def messages(log):
        cameras, numbers = read_episode(source / "episode_0.hdf5")
        for step in itertools.takewhile(lambda _: log.stat().st_size < size, itertools.count()):
            row = step % len(numbers[0])
            for part in range(10):
                yield from numbers_at((step + part / 10) * STEP_MS, numbers, row)
            for name, files in cameras.items():
                pixels = simplejpeg.decode_jpeg(files[row], "BGR")
                yield ros_logs.raw(f"/{name}", step * STEP_MS, pixels, "rgb8")

    def build(folder):
        folder.mkdir()
        log = folder / "long.mcap"
        ros_logs.write_mcap(log, messages(log), chunk_size=CHUNK_BYTES)

    return workloads._once(work, f"mcap-{size / 1e6:.0f}mb", build) / "long.mcap"


def first_episode_psnr(source, output):
    cameras, _ = read_episode(source / "episode_0.hdf5")
    errors = []
    for name, files in cameras.items():
        with av.open(str(min(output.glob(f"videos/*.{name}/*/*.mp4")))) as container:
            for data, frame in zip(files, container.decode(video=0), strict=False):
                expected = simplejpeg.decode_jpeg(data, "BGR").astype(np.float32)
                errors.append(np.mean((expected - frame.to_ndarray(format="rgb24")) ** 2))
    return 10 * np.log10(255**2 / np.mean(errors))


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    work, source = arguments.work, workloads.aloha(arguments.work, arguments.samples)
    if arguments.quick:
        source = workloads.aloha_recut(work, source, 2, 25)
    logs = as_logs(work, source)
    large = one_large_log(work, source, LARGE_BYTES / (100 if arguments.quick else 1))
    action = ("--action", "command")
    # The files hold BGR, which the HDF5 reader knows of ALOHA. Both routes do the same work.
    routes = {
        "from HDF5": lambda out: harness.run_demoreel("convert", source, out),
        "from MCAP": lambda out: harness.run_demoreel(
            "convert", logs, out, "--bgr", "all", *action
        ),
    }
    with harness.scratch_folder(work) as scratch:
        results = harness.compare(
            routes, {}, scratch, arguments.rounds, lambda _, out: first_episode_psnr(source, out)
        )
        run = harness.run_demoreel("convert", large, scratch / "large", *action)
    gigabytes = large.stat().st_size / 1e9
    print(f"One log of {gigabytes:.2f} GB takes {run.seconds / gigabytes:.1f} s a GB.\n")
    ratio = results["from MCAP"].seconds / results["from HDF5"].seconds
    harness.verdict("time from MCAP / time from HDF5", ratio, most=1.3)
    harness.verdict(f"peak MB on a log of {gigabytes:.2f} GB", run.peak_bytes / 1e6, most=400)


if __name__ == "__main__":
    main()
