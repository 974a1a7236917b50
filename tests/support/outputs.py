"""A LeRobot dataset read with pyarrow and PyAV alone, by the format's rules and not by ours."""

import hashlib
import io
import json
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from support.painted import read_paint


def read_tables(folder):
    files = sorted([*folder.glob("*/*.parquet"), *folder.glob("*/*.pq")])
    return pa.concat_tables(pq.ParquetFile(file).read() for file in files)


class Output:
    def __init__(self, root):
        self.root = root
        self.info = json.loads((root / "meta/info.json").read_text())
        self.stats = json.loads((root / "meta/stats.json").read_text())
        self.sidecar = json.loads((root / "demoreel.json").read_text())
        self.data = read_tables(root / "data")
        self.episodes = read_tables(root / "meta/episodes").to_pylist()
        self.tasks = pq.ParquetFile(root / "meta/tasks.parquet").read()["task"].to_pylist()

    def values(self, key):
        return np.array(self.data[key].to_pylist())

    def step_tasks(self):
        return [self.tasks[index] for index in self.values("task_index")]

    def image_files(self, key):
        return [cell["bytes"] for cell in self.data[key].to_pylist()]

    def images(self, key):
        return [np.array(Image.open(io.BytesIO(file))) for file in self.image_files(key)]

    def beside(self):
        return read_tables(self.root / "sidecar/steps")

    def sidecar_episodes(self):
        return pq.ParquetFile(*self.root.glob("sidecar/episodes.*")).read().to_pylist()

    def frames(self, key):
        """Each row's frame, found by time as lerobot finds it."""
        videos, frames = {}, []
        for number, timestamp in zip(
            self.values("episode_index"), self.values("timestamp"), strict=True
        ):
            episode = self.episodes[number]
            path = self.info["video_path"].format(
                video_key=key,
                chunk_index=episode[f"videos/{key}/chunk_index"],
                file_index=episode[f"videos/{key}/file_index"],
            )
            if path not in videos:
                videos[path] = decode(self.root / path)
            times, pictures = videos[path]
            gaps = np.abs(times - (episode[f"videos/{key}/from_timestamp"] + timestamp))
            assert gaps.min() < 1e-4
            frames.append(pictures[gaps.argmin()])
        return frames

    def painted(self, key):
        return [read_paint(frame) for frame in self.frames(key)]


def decode(path):
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
        times = np.array([float(frame.pts * Fraction(frame.time_base)) for frame in frames])
        return times, [frame.to_ndarray(format="rgb24") for frame in frames]


def expected_paint(lengths, camera=0):
    """For `lengths` by source episode, as a list or a dict."""
    pairs = lengths.items() if isinstance(lengths, dict) else enumerate(lengths)
    return [(episode, step, camera) for episode, length in pairs for step in range(length)]


def digests(root):
    files = sorted(path for path in root.rglob("*") if path.is_file())
    return {str(f.relative_to(root)): hashlib.sha256(f.read_bytes()).hexdigest() for f in files}


def notes_of(report, kind=None):
    return "\n".join(note.text for note in report.notes if kind in (None, note.kind))
