"""LeRobot datasets whose videos are encoded as other tools do it, for the loader's tests."""

import shutil

import av

import demoreel
from support.memory import numbered
from support.videos import write_video

CAMERAS = ("observation.images.top", "observation.images.wrist")


def lerobot_folder(folder, lengths, encoding=None, format="lerobot", cameras=("top", "wrist")):
    """With no sidecar, as if lerobot had written it."""
    source = numbered(lengths, size=(80, 80), cameras=cameras)
    demoreel.write(source, folder, format, workers=1, quiet=True)
    (folder / "demoreel.json").unlink()
    shutil.rmtree(folder / "sidecar")
    for path in folder.rglob("*.mp4") if encoding else ():
        encode_again(path, encoding)
    return folder


def encode_again(path, encoding, kept=slice(None)):
    with av.open(str(path)) as file:
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    write_video(path, frames[kept], encoding)
