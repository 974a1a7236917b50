"""Define where a dataset keeps its files, and how large those of v3.0 grow."""

from __future__ import annotations

INFO = "meta/info.json"
STATS = "meta/stats.json"
MODALITY = "meta/modality.json"

TASKS = "meta/tasks.parquet"
SUBTASKS = "meta/subtasks.parquet"
EPISODE_FOLDER = "meta/episodes"
_NUMBERED = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA = f"data/{_NUMBERED}.parquet"
EPISODES = f"{EPISODE_FOLDER}/{_NUMBERED}.parquet"
VIDEO = f"videos/{{video_key}}/{_NUMBERED}.mp4"

V2_TASKS = "meta/tasks.jsonl"
V2_EPISODES = "meta/episodes.jsonl"
V2_EPISODE_STATS = "meta/episodes_stats.jsonl"
V2_DATA = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
V2_VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"

V1_INFO = "meta_data/info.json"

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
    """Return the name of a v3.0 file of that number, or of a v2.1 episode's."""
    chunk, file = chunk_and_file(number)
    return template.format(
        chunk_index=chunk,
        file_index=file,
        episode_chunk=chunk,
        episode_index=number,
        video_key=video_key,
    )
