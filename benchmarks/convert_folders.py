"""ALOHA's frames as JPEG folders and CSV beside the same frames in HDF5, and opening many files."""

import os
import sys
from functools import partial

import h5py
import numpy as np

import convert_aloha
import harness
import workloads
from harness import verdict
from measure import timed
from workloads import ALOHA_FPS

MAP = f"""version = 1
episodes = "episode_{{episode}}/"
fps = {ALOHA_FPS}
state = "qpos"
action = "action"
[[tables]]
path = "./robot.csv"
[[cameras]]
path = "./{{camera}}/{{step}}.jpg"
[fields."cam*"]
bgr = true
"""
OPEN = "import sys, demoreel; demoreel.open(sys.argv[1], map=sys.argv[2])"
COUNT = "; assert sum(episode.length for episode in _) == int(sys.argv[3])"
STEPS = 500


def as_folders(source, folder):
    """Write the same JPEG files and numbers, and return the map."""
    for path in source.glob("episode_*.hdf5"):
        with h5py.File(path) as file:
            for camera, rows in file["observations/images"].items():
                (folder / path.stem / camera).mkdir(parents=True)
                for step, row in enumerate(rows):
                    data = row.tobytes().rstrip(b"\0")
                    (folder / path.stem / camera / f"{step}.jpg").write_bytes(data)
            arrays = {"action": file["action"], **file["observations"]}
            arrays = {k: v[:] for k, v in arrays.items() if isinstance(v, h5py.Dataset)}
        header = ",".join(f"{k}_{at}" for k, v in arrays.items() for at in range(v.shape[1]))
        table = np.hstack(list(arrays.values()))
        np.savetxt(folder / path.stem / "robot.csv", table, "%.9g", ",", header=header, comments="")
    fields = "".join(f'[fields.{name}]\ncolumns = "{name}_*"\n' for name in arrays)
    folder.with_suffix(".toml").write_text(MAP + fields)
    return folder.with_suffix(".toml")


def many_files(folder, frame, count):
    """Return the seconds to open a folder of this many frames, and to count every episode's."""
    for episode in range(count // STEPS):
        home = folder / f"episode_{episode}"
        (home / "cam").mkdir(parents=True)
        (home / "robot.csv").write_text("qpos,action\n" + "0.5,0.25\n" * STEPS)
        (home / "cam/0.jpg").write_bytes(frame)
        for step in range(1, STEPS):
            os.link(home / "cam/0.jpg", home / f"cam/{step}.jpg")
    path = folder.with_suffix(".toml")
    path.write_text(MAP)
    scripts = OPEN, OPEN.replace("demoreel.open", "_ = demoreel.open") + COUNT
    found = [timed([sys.executable, "-c", text, folder, path, str(count)]) for text in scripts]
    print(f"{count:>10,} files: open {found[0].seconds:.1f} s, count {found[1].seconds:.1f} s")
    return [run.seconds for run in found]


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    source = workloads.aloha(arguments.work, arguments.samples)
    if arguments.quick:
        source = workloads.aloha_recut(arguments.work, source, 2, 40)
    with harness.scratch_folder(arguments.work) as scratch:
        folder = scratch / "loose"
        path = as_folders(source, folder)
        routes = {
            "folders": lambda output: harness.run_demoreel(
                "convert", folder, output, "--map", path
            ),
            "hdf5": partial(convert_aloha.ours, source),
        }
        score = partial(convert_aloha.score, source)
        loose, packed = harness.compare(routes, {}, scratch, arguments.rounds, score).values()
        verdict("time against HDF5", loose.seconds / packed.seconds, most=1.2)
        verdict("peak MB a process", loose.peak_mb, most=300)
        frame = next(folder.rglob("0.jpg")).read_bytes()
        most = 10_000 if arguments.quick else 1_000_000
        few, many = (many_files(scratch / f"n{n}", frame, n) for n in (most // 10, most))
    for label, small, large in zip(("open", "count the steps of"), few, many, strict=True):
        verdict(f"time to {label} ten times the files", large / small, most=12)


if __name__ == "__main__":
    main()
