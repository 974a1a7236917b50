"""Where a v3.0 dataset keeps its files, and how large they grow."""

from __future__ import annotations

INFO = "meta/info.json"
STATS = "meta/stats.json"
TASKS = "meta/tasks.parquet"
_NUMBERED = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA = f"data/{_NUMBERED}.parquet"
EPISODES = f"meta/episodes/{_NUMBERED}.parquet"
VIDEO = f"videos/{{video_key}}/{_NUMBERED}.mp4"

FILES_PER_CHUNK = 1000
DATA_FILE_MB = 100
VIDEO_FILE_MB = 200

VIDEO_FILE_SECONDS = 1024
"""Up to lerobot 0.6.1 times are compared as float32, which misses frames past about this."""

DATA_FILE_EPISODES = 1000
"""A Parquet writer keeps every row group's metadata in memory, and each episode is one."""


def chunk_and_file(number: int) -> tuple[int, int]:
    return divmod(number, FILES_PER_CHUNK)


def numbered(template: str, number: int, video_key: str = "") -> str:
    chunk, file = chunk_and_file(number)
    return template.format(chunk_index=chunk, file_index=file, video_key=video_key)
