"""Resized and augmented images of real footage, against torchvision's."""

import pickle

import numpy as np
import pytest

import demoreel
from demoreel import Augment
from demoreel.train import images

pytestmark = pytest.mark.oracle

JITTER = Augment(brightness=0.5, contrast=0.5, saturation=0.5)
WARP = Augment(rotation=10, crop=0.8)
# The options, the random draws, the same in torchvision's terms, and the largest mean difference.
CASES = {
    "brighter": (
        {"augment": JITTER},
        [0, 0, 0, 0.9, 0.8, 1],
        [("adjust_brightness", 1.4), ("adjust_contrast", 1.3), ("adjust_saturation", 1.5)],
        0.1,
    ),
    "duller": (
        {"augment": JITTER},
        [0, 0, 0, 0.2, 0.1, 0],
        [("adjust_brightness", 0.7), ("adjust_contrast", 0.6), ("adjust_saturation", 0.5)],
        0.1,
    ),
    "resized": ({"resize": (224, 224)}, [], [("resize", (224, 224))], 1.5),
    "small": ({"resize": (96, 128)}, [], [("resize", (96, 128))], 1.5),
    "turned and cropped": (
        {"resize": (224, 224), "augment": WARP},
        [0.75, 0.5, 0.25, 0, 0, 0],
        [("resize", (280, 280)), ("rotate", 5), ("crop", 28, 14, 224, 224)],
        1.5,
    ),
}


def test_images_are_within_the_declared_tolerance(run_script, samples, tmp_path, monkeypatch):
    video = demoreel.edit.trim(demoreel.open(samples / "lerobot/cr5")[:1], stop=2)
    stored = {"video": video} | {
        store: demoreel.cache(video, tmp_path / store, store=store, workers=1, quiet=True)
        for store in ("jpeg", "raw")
    }
    ours, asked = {}, {}
    for form, data in stored.items():
        whole = demoreel.Windows(data, ["top"])[1]["top"]
        for case, (options, draws, steps, _) in CASES.items():
            monkeypatch.setattr(images, "uniform", lambda *_, draws=draws: np.array([draws]))
            windows = demoreel.Windows(
                data, ["top"], channels_first=True, image_dtype="float32", **options
            )
            ours[form, case], asked[form, case] = windows[1]["top"], (whole, steps)
    (tmp_path / "asked").write_bytes(pickle.dumps(asked))
    run_script("lerobot_torchvision.py", tmp_path / "asked", tmp_path / "theirs")
    theirs = pickle.loads((tmp_path / "theirs").read_bytes())
    errors = {key: float(255 * np.abs(ours[key] - theirs[key]).mean()) for key in ours}
    assert {key: error for key, error in errors.items() if error > CASES[key[1]][-1]} == {}
