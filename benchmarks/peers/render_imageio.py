"""The peer: h5py and OpenCV feeding imageio, a thread a video. Runs in the peers' environment.

Usage: render_imageio.py SOURCE DESTINATION FPS
Prints the seconds that the rendering took, imports not counted.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import h5py
import imageio


def render(source, destination, fps):
    destination.mkdir()
    with ThreadPoolExecutor(64) as threads:
        writing = []
        for path in sorted(source.glob("episode_*.hdf5")):
            with h5py.File(path) as file:
                for camera, rows in file["observations/images"].items():
                    # These files have red and blue exchanged, so OpenCV's order is the true one.
                    frames = [cv2.imdecode(row, 1) for row in rows[:]]
                    video = destination / f"{path.stem}_{camera}.mp4"
                    writing.append(threads.submit(imageio.mimsave, video, frames, fps=fps))
        for video in writing:
            video.result()


if __name__ == "__main__":
    started = time.perf_counter()
    render(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
    print(time.perf_counter() - started)
