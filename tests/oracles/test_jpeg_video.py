"""lerobot reads the MJPEG video that `--codec copy` writes, from each kind of JPEG file."""

import io

import numpy as np
import pytest
from PIL import Image

import demoreel
import rlds_by_hand as rlds
from oracles.comparing import BACKENDS
from support import sources
from support.painted import encode, paint, psnr, read_paint

pytestmark = pytest.mark.oracle

LENGTHS = (5, 1, 4)
STEPS = [(episode, step) for episode, length in enumerate(LENGTHS) for step in range(length)]
KINDS = {
    "usual": lambda episode, step: encode(paint(episode, step, 0, 80, 96)),
    "odd": lambda episode, step: encode(paint(episode, step, 0, 81, 95)),
    "padded": lambda episode, step: encode(paint(episode, step, 0, 80, 96)) + bytes(step * 99),
    "progressive": lambda episode, step: encode(paint(episode, step, 0, 80, 96), progressive=True),
    # 4:4:4, 4:2:2 and 4:2:0, an episode each.
    "mixed": lambda episode, step: encode(paint(episode, step, 0, 80, 96), subsampling=episode),
    "grey": lambda episode, step: encode(paint(episode, step, 0, 80, 96)[..., 1]),
}


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


@pytest.mark.parametrize(
    ("tool", "format"), [("lerobot", "lerobot"), ("lerobot033", "lerobot-v2.1")]
)
def test_both_backends_show_the_files_pixels(tmp_path, read_with, tool, format):
    features = {f"observation/{k}": rlds.image(*pixels(f(0, 0)).shape) for k, f in KINDS.items()}
    episodes = [
        {f"observation/{k}": [f(episode, n) for n in range(length)] for k, f in KINDS.items()}
        | {"action": sources.action(episode, length)}
        for episode, length in enumerate(LENGTHS)
    ]
    source = sources.custom(tmp_path, features | {"action": rlds.tensor("float32", 3)}, *episodes)
    output = tmp_path / "out"
    demoreel.write(demoreel.open(source, fps=10), output, format, codec="copy", workers=1)
    seen = read_with(tool, {"copy": output})("copy")
    for backend in BACKENDS:
        for row, (episode, step) in enumerate(STEPS):
            for kind, make in KINDS.items():
                frame = seen[backend][row][f"observation.images.{kind}"]
                expected = pixels(make(episode, step))
                # Decoders spread subsampled colour differently at edges, but not brightness.
                luma = [image @ (0.299, 0.587, 0.114) for image in (frame, expected)]
                assert psnr(*luma) > 40, (backend, kind, row)
                if kind != "grey":
                    assert read_paint(frame) == (episode, step, 0), (backend, kind)


def test_decord_reads_it_for_gr00t(tmp_path, read_with):
    features = {"observation/image": rlds.image(80, 96, 3), "action": rlds.tensor("float32", 3)}
    files = [KINDS["usual"](0, step) for step in range(5)]
    episode = {"observation/image": files, "action": sources.action(0, 5)}
    source = demoreel.open(sources.custom(tmp_path, features, episode), fps=10)
    demoreel.write(source, tmp_path / "out", "lerobot-v2.1", codec="copy", workers=1)
    (video,) = read_with("decord", {"copy": tmp_path / "out"})("copy").values()
    assert list(map(read_paint, video["frames"])) == [(0, step, 0) for step in range(5)]
    np.testing.assert_allclose(video["times"], np.arange(5) / 10, atol=1e-4)
