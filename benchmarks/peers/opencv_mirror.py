"""The peer: decode, flip and encode every frame with OpenCV. Runs in the peers' environment.

Usage: opencv_mirror.py FOLDER EPISODES numpy|opencv
With `numpy`, frames are stacked, flipped and joined by NumPy, as ACT++'s script does it. With
`opencv` those steps use OpenCV's quicker functions.
Prints the seconds that mirroring took, imports not counted.
"""

import sys
import time
from pathlib import Path

import cv2
import h5py
import numpy as np

FPS, QUALITY = 50, 50
SIGNS = np.float32([-1, 1, 1, -1, 1, -1, 1] * 2)
SEEN_BY = {"cam_left_wrist": "cam_right_wrist", "cam_right_wrist": "cam_left_wrist"}


def flipped(rows, stacked):
    frames = [cv2.imdecode(row, 1) for row in rows]
    return np.array(frames)[:, :, ::-1] if stacked else [cv2.flip(frame, 1) for frame in frames]


def preview_rows(cameras, stacked):
    if stacked:
        return (row[..., [2, 1, 0]] for row in np.concatenate(list(cameras.values()), axis=2))
    steps = zip(*cameras.values(), strict=True)
    return (cv2.cvtColor(cv2.hconcat(frames), cv2.COLOR_RGB2BGR) for frames in steps)


def mirrored(path, stacked):
    with h5py.File(path) as file:
        names = ("observations/qpos", "observations/qvel", "action")
        numbers = {name: np.roll(file[name][:], 7, axis=1) * SIGNS for name in names}
        numbers["base_action"] = file["base_action"][:] * np.float32([1, -1])
        images = file["observations/images"]
        cameras = {
            name: flipped(images[SEEN_BY.get(name, name)][:], stacked) for name in sorted(images)
        }
    return numbers, cameras


def write_episode(path, numbers, cameras):
    quality = [cv2.IMWRITE_JPEG_QUALITY, QUALITY]
    files = [[cv2.imencode(".jpg", f, quality)[1] for f in frames] for frames in cameras.values()]
    sizes = np.array([list(map(len, camera)) for camera in files])
    with h5py.File(path, "w") as file:
        file.attrs.update(sim=False, compress=True)
        file.update(numbers | {"compress_len": sizes.astype(np.float32)})
        for name, camera in zip(cameras, files, strict=True):
            rows = np.zeros((len(camera), sizes.max()), np.uint8)
            for row, data in zip(rows, camera, strict=True):
                row[: len(data)] = data
            file.create_dataset(f"observations/images/{name}", data=rows, chunks=(1, sizes.max()))


def write_preview(path, rows):
    video = None
    for row in rows:
        size = row.shape[1], row.shape[0]
        video = video or cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), FPS, size)
        video.write(row)
    video.release()


def mirror(folder, number, stacked):
    numbers, cameras = mirrored(folder / f"episode_{number}.hdf5", stacked)
    write_episode(folder / f"mirror_episode_{number}.hdf5", numbers, cameras)
    if number == 0:
        write_preview(folder / "episode_0_mirror_video.mp4", preview_rows(cameras, stacked))


if __name__ == "__main__":
    started = time.perf_counter()
    for episode in range(int(sys.argv[2])):
        mirror(Path(sys.argv[1]), episode, stacked=sys.argv[3] == "numpy")
    print(time.perf_counter() - started)
