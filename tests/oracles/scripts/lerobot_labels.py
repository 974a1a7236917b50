"""Each step's frame, subtask and events, as lerobot resolves them, and its scores and stages."""

import pickle
import sys
from pathlib import Path

from lerobot.datasets.language_render import active_at
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.datasets.scores import load_scores


def read(folder):
    dataset = LeRobotDataset("test/output", root=folder, video_backend="pyav", return_uint8=True)
    scored = load_scores(dataset, "reward", download=False)
    progress = {(row["episode_index"], row["frame_index"]): row["progress"] for row in scored}
    steps = []
    for item in (dataset[index] for index in range(len(dataset))):
        episode, step = int(item["episode_index"]), int(item["frame_index"])
        rows = item["language_persistent"] or []
        subtask = active_at(float(item["timestamp"]), persistent=rows, style="subtask")
        steps.append(
            {
                "frame": item[dataset.meta.camera_keys[0]].permute(1, 2, 0).numpy(),
                "subtask": subtask and subtask["content"],
                "cameras": [row["camera"] for row in item.get("language_events") or ()],
                "progress": progress.get((episode, step)),
                "stages": dataset.meta.episodes[episode]["sparse_subtask_names"],
            }
        )
    return steps


if __name__ == "__main__":
    dump, *folders = sys.argv[1:]
    Path(dump).write_bytes(pickle.dumps([read(folder) for folder in folders]))
