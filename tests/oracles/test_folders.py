"""Real loose folders, converted from the drafted map and then read by lerobot."""

import json

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import demoreel
from oracles.comparing import BACKENDS
from support.painted import psnr

pytestmark = pytest.mark.oracle

DROID = ("train/6", "val/199")


@pytest.fixture(scope="module")
def seen(samples, read_with, tmp_path_factory):
    root, outputs = tmp_path_factory.mktemp("folders"), {}
    for name, episodes in (("droid_json_mp4", slice(6, 8)), ("openarm", slice(None))):
        source, outputs[name] = samples / "folders" / name, root / name
        demoreel.draft_map(source, root / f"{name}.toml")
        data = demoreel.open(source, map=root / f"{name}.toml")
        demoreel.write(data[episodes], outputs[name], workers=1, verify=True)
    return read_with("lerobot", outputs)


@pytest.mark.parametrize("backend", BACKENDS)
def test_json_tables_beside_slower_videos(seen, samples, backend):
    source, rows = samples / "folders/droid_json_mp4", iter(seen("droid_json_mp4")[backend])
    for name in DROID:
        table = json.loads((source / f"annotation/{name}.json").read_text())
        with av.open(str(source / f"videos/{name}/2.mp4")) as video:
            frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        for step, frame in enumerate(frames):
            row = next(rows)
            for key in ("action", "observation.state"):
                joints, gripper = (
                    table[f"{key}.{k}_position"][3 * step] for k in ("joint", "gripper")
                )
                assert row[key].tolist() == np.float32([*joints, gripper]).tolist()
            assert psnr(row["observation.images.camera_2"], frame) > 40
            assert row["task"] == table["texts"][0]
    assert next(rows, None) is None
    assert seen("droid_json_mp4")["meta"]["fps"] == 5


@pytest.mark.parametrize("backend", BACKENDS)
def test_parquet_files_and_images_on_their_own_clocks(seen, samples, backend):
    rows = seen("openarm")[backend]
    assert [int(row["episode_index"]) for row in rows] == [0, 0, 1, 1, 1]
    for row in rows:
        home, now = (
            samples / "folders/openarm/episodes" / "03"[row["episode_index"]],
            int(row["step_time"]),
        )

        def latest(name, column, home=home, now=now):
            table = pq.read_table(home / f"{name}.parquet")
            earlier = np.flatnonzero(table["timestamp"].cast("int64").to_numpy() <= now)
            return table[column][earlier[-1]].as_py()

        arms = [f"arms/{side}" for side in ("left", "right")]
        state = [
            *(latest(f"obs/{arm}/state", "qpos") for arm in arms),
            latest("obs/lifter/elevation", "value"),
        ]
        action = [
            latest(f"action/{name}", "value")
            for name in (*(f"{arm}/qpos" for arm in arms), "lifter/elevation")
        ]
        assert row["observation.state"].tolist() == np.concatenate(state).tolist()
        assert row["action"].tolist() == np.concatenate(action).tolist()
        # The frames are noise, which video keeps poorly, so the closest file must be the right one.
        image = row["observation.images.ceiling"]
        closest = max(home.glob("cameras/*/*"), key=lambda path: psnr(image, Image.open(path)))
        assert closest == home / f"cameras/ceiling/{now}.jpeg"
        assert row["task"] == "Run test."
