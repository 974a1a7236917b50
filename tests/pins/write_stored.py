"""How the files under stored/ were made.

    PYTHONPATH=tests:examples python -m pins.write_stored FOLDER

Those files stand for what users have on their disks, so they are never written again. A new
version of a format gets a new folder beside them, with the examples that it changes.
"""

import json
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

import demoreel
import rlds_by_hand as rlds
from demoreel import edit
from support import memory, sources
from support.painted import encode, paint

STORES = ("lossless", "raw", "jpeg")
STEPS = {
    "observation/image": rlds.image(40, 40, 3, encoding="png"),
    "observation/state": rlds.tensor("float64", 2, encoding="bytes"),
    "observation/points": rlds.tensor("float32", None, 2, encoding="bytes"),
    "observation/contact": rlds.tensor("bool"),
    "action": rlds.tensor("float32", 2),
    "language_instruction": rlds.text(),
}
ATTRIBUTES = {
    "episode_metadata/operator": rlds.text(),
    "episode_metadata/scores": rlds.tensor("float32", 2),
    "episode_metadata/trace": rlds.tensor("uint8", 1025),
}


def episode(number, length):
    rows = range(length)
    return {
        "observation/image": [encode(paint(number, step), "PNG") for step in rows],
        "observation/state": [np.array([number + 0.1, step / 3]).tobytes() for step in rows],
        "observation/points": [np.full((step, 2), number, np.float32).tobytes() for step in rows],
        "observation/contact": np.arange(length) % 2 == 0,
        "action": np.array([[number, step / 4] for step in rows]),
        "language_instruction": [f"étape {step}" for step in rows],
        "episode_metadata/operator": [f"operator {number}"],
        "episode_metadata/scores": np.array([number / 2, np.nan]),
        "episode_metadata/trace": np.arange(1025) % 7,
    }


def edited_source(folder):
    """Steps 1 and 2 of episode 1, and step 1 of episode 2."""
    episodes = [episode(number, length) for number, length in enumerate((3, 4, 3))]
    source = sources.custom(folder, STEPS, *episodes, name="pinned", attributes=ATTRIBUTES)
    (source / "LICENSE").write_text("terms")
    data = demoreel.open(source, fps=5, robot="arm")
    return edit.trim(edit.delete(data, [0]), 1, -1)


def with_final_observation():
    steps = {"observation/top": [paint(0, 0)], "observation/state": [[0.5]], "action": [[1.0]]}
    final = {"observation/top": paint(0, 1), "observation/state": np.array([1 / 3])}
    return memory.in_memory([steps], finals=[final])


def two_pieces_of_each_episode(scratch):
    marks = scratch / "marks.json"
    marks.write_text(json.dumps({"keep": dict.fromkeys("01", ((0, 1), (1, 2)))}))
    return edit.apply_marks(memory.numbered((2, 2), cameras=()), marks)


def write_with_splits(scratch, destination):
    """Write ALOHA files whose split only the sidecar holds, from a source with a private file."""
    attrs = [{"operator": number} for number in range(3)]
    data = memory.numbered([1] * 3, cameras=(), attrs=attrs, splits={"train": [0, 2], "val": [1]})
    demoreel.write(data, scratch / "first", workers=1)
    (scratch / "first/consent.csv").write_text("private")
    demoreel.write(demoreel.open(scratch / "first"), destination, "aloha", workers=1)


def shuffled_loader():
    windows = demoreel.Windows(memory.numbered((5, 3, 4), cameras=()), ["action"])
    return demoreel.Loader(windows, 2, shuffle=True, seed=7, workers=0)


def steps_of(batches):
    return [[int(e), int(s)] for b in batches for e, s in zip(b["episode"], b["step"], strict=True)]


def write_stored(folder):
    with tempfile.TemporaryDirectory() as scratch:
        data = edited_source(Path(scratch))
        demoreel.write(data, folder / "with-sidecar", "zarr", workers=1)
        for store in STORES:
            demoreel.cache(data, folder / f"cache-{store}", store=store, workers=1)
        demoreel.cache(two_pieces_of_each_episode(Path(scratch)), folder / "pieces", workers=1)
        write_with_splits(Path(scratch), folder / "with-splits")
        normaliser = demoreel.Normaliser.fit(data, {"action": "min_max"})
    demoreel.cache(with_final_observation(), folder / "with-final", workers=1)
    labels = {0: {"success": False, "tags": ["slow"], "subtasks": [[0, 2, "reach"]]}}
    labelled = edit.set_labels(memory.numbered([3], cameras=()), labels)
    demoreel.cache(labelled, folder / "with-labels", workers=1)
    loader = shuffled_loader()
    seen = steps_of(islice(loader, 3))
    saved = {"normaliser": normaliser.state_dict(), "loader": loader.state_dict(), "seen": seen}
    (folder / "checkpoint.json").write_text(json.dumps(saved) + "\n")


if __name__ == "__main__":
    write_stored(Path(sys.argv[1]))
