"""Windows over real files, in the situations that have tripped other loaders."""

import gc
import json
import os
import shutil
import sys
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import demoreel
from demoreel import DamagedDataError, Loader, UsageError, Windows
from demoreel.media import video_decoding
from demoreel.storage import parquet_rows
from demoreel.storage.lru_cache import LRUCache
from demoreel.train import open_episodes
from support import hdf5_files
from support.painted import read_paint
from support.training import CAMERAS, encode_again, lerobot_folder

TOP = CAMERAS[0]


def assert_same(first, second):
    assert first.keys() == second.keys()
    for key in first:
        np.testing.assert_array_equal(first[key], second[key], key)


@pytest.mark.parametrize(
    "encoding", ["h264-b-frames", "h264-one-keyframe", "hevc-open-gop", "av1", "av1-long"]
)
def test_frames_belong_to_their_rows_in_any_order(tmp_path, encoding):
    folder = lerobot_folder(tmp_path / "set", [10] * 4, encoding, cameras=["top"])
    assert len(list(folder.rglob("*.mp4"))) == 1
    for offsets in (0, [0], [-3, 0, 4]):
        windows = Windows(demoreel.open(folder), {TOP: offsets, "observation.state": offsets})
        for shuffle in (False, True):
            steps = []
            for batch in Loader(windows, 7, shuffle=shuffle, workers=2):
                shown = [read_paint(frame)[:2] for frame in batch[TOP].reshape(-1, 80, 80, 3)]
                assert shown == list(map(tuple, batch["observation.state"].reshape(-1, 2)))
                steps += list(10 * batch["episode"] + batch["step"])
            assert sorted(steps) == list(range(40))


def test_both_lerobot_layouts_give_the_same_samples(tmp_path):
    old = lerobot_folder(tmp_path / "old", (4, 3, 5, 4), format="lerobot-v2.1")
    modality = json.dumps({"state": {"all": {"start": 0, "end": 2}}})
    (old / "meta/modality.json").write_text(modality)
    demoreel.write(demoreel.open(old), tmp_path / "new", workers=1)
    assert json.loads((tmp_path / "new/meta/modality.json").read_text()) == json.loads(modality)
    offsets = {TOP: [-1, 0], "observation.state": 0, "action": range(3)}
    layouts = [Windows(demoreel.open(folder), offsets) for folder in (old, tmp_path / "new")]
    assert len(layouts[0]) == 16
    for first, second in zip(*layouts, strict=True):
        assert_same(first, second)


def test_a_video_that_ends_early_is_found_before_training(tmp_path):
    folder = lerobot_folder(tmp_path / "set", (10, 30))
    encode_again(next((folder / "videos" / TOP).rglob("*.mp4")), "h264", slice(35))
    data = demoreel.open(folder)
    with pytest.raises(DamagedDataError, match=rf"file-000\.mp4, episode 1, field {TOP}"):
        Windows(data, [TOP, "action"])
    assert len(Windows(data, [CAMERAS[1], "action"])) == 40
    assert len(Windows(data[:1], [TOP])) == 10


def test_decoders_are_reused(tmp_path, monkeypatch):
    folder = lerobot_folder(tmp_path / "set", [8] * 4, "av1", cameras=list("abcd"))
    opened = []
    open_context = video_decoding._open_context
    monkeypatch.setattr(
        video_decoding, "_open_context", lambda s: opened.append(s) or open_context(s)
    )
    batches = list(Loader(Windows(demoreel.open(folder), list("abcd")), 8, shuffle=True, workers=2))
    assert (batches[0]["d"].dtype, batches[0]["d"].shape) == (np.uint8, (8, 80, 80, 3))
    assert len(opened) <= 2


def test_statistics_do_not_need_the_videos(tmp_path):
    folder = lerobot_folder(tmp_path / "set", (4, 6))
    before = demoreel.statistics(folder)
    shutil.rmtree(folder / "videos")
    after = demoreel.statistics(folder)
    assert before.keys() == after.keys()
    for name, summary in after.items():
        assert_same(summary, before[name])
    assert after["observation.state"]["mean"].tolist() == pytest.approx([0.6, 2.1])


def test_aloha_episodes_of_any_length_give_one_size(tmp_path):
    folder = hdf5_files.write_aloha(tmp_path / "set", (40, 55, 70, 5), cameras=["cam_high"])
    windows = Windows(demoreel.open(folder), {"cam_high": 0, "action": range(20)}, edges="zero")
    (batch,) = Loader(windows, 170)
    assert batch["action"].shape == (170, 20, 14)
    expected = np.vstack([hdf5_files.numbers(3, 5, 14, 30, np.float32)[1:], np.zeros((16, 14))])
    np.testing.assert_array_equal(batch["action"][166], expected)
    assert batch["action_is_pad"][166].tolist() == [False] * 4 + [True] * 16
    assert read_paint(batch["cam_high"][166]) == (3, 1, 0)


def test_demonstrations_without_observations_load_what_they_have(tmp_path):
    arrays = {"data/demo_0/states": np.ones((4, 9)), "data/demo_0/actions": np.ones((4, 7))}
    data = demoreel.open(hdf5_files.write_file(tmp_path / "demo.hdf5", arrays))
    assert Windows(data, {"states": 0, "action": range(2)})[3]["action"].shape == (2, 7)
    with pytest.raises(UsageError, match=r"is not a field.*(simulator|dataset_states_to_obs)"):
        Windows(data, ["agentview_image"])


def umi_buffer(folder):
    """Two episodes of JPEG XL frames and a gripper, and no action."""
    imagecodecs = pytest.importorskip("imagecodecs")
    frames = np.concatenate([hdf5_files.frames(0, 3), hdf5_files.frames(1, 2)])
    arrays = {
        "meta/episode_ends": np.array([3, 5]),
        "data/robot0_gripper_width": np.arange(5, dtype=np.float32)[:, None],
        "data/camera0_rgb": frames,
    }
    for name, values in arrays.items():
        is_camera = values is frames
        (folder / name).mkdir(parents=True)
        described = {
            "zarr_format": 2,
            "shape": values.shape,
            "chunks": [1, *values.shape[1:]],
            "dtype": values.dtype.str,
            "compressor": {"id": "imagecodecs_jpegxl", "level": 99} if is_camera else None,
            "fill_value": 0,
            "order": "C",
            "filters": None,
        }
        (folder / name / ".zarray").write_text(json.dumps(described))
        for row, value in enumerate(values):
            data = imagecodecs.jpegxl_encode(value, level=99) if is_camera else value.tobytes()
            (folder / name / f"{row}{'.0' * value.ndim}").write_bytes(data)
    for group in ("", "data", "meta"):
        (folder / group / ".zgroup").write_text('{"zarr_format": 2}')
    return shutil.make_archive(folder, "zip", folder)


def test_umi_frames_are_decoded(tmp_path):
    data = demoreel.open(umi_buffer(tmp_path / "dataset.zarr"))
    sample = Windows(data, {"camera0_rgb": [-1, 0], "robot0_gripper_width": [0, 1]})[4]
    assert [read_paint(frame) for frame in sample["camera0_rgb"]] == [(1, 0, 0), (1, 1, 0)]
    assert sample["robot0_gripper_width"].tolist() == [[4], [4]]


def many_videos(folder, count):
    """One episode's files, under `count` numbers."""
    lerobot_folder(folder, [2], format="lerobot-v2.1", cameras=list("abcd"))
    (first,) = folder.rglob("*.parquet")
    table, videos = pq.read_table(first), list(folder.rglob("*.mp4"))
    for number in range(1, count):
        name = f"episode_{number:06}"
        for column, values in {
            "episode_index": [number] * 2,
            "index": [2 * number, 2 * number + 1],
        }.items():
            table = table.set_column(table.schema.get_field_index(column), column, pa.array(values))
        pq.write_table(table, first.with_stem(name))
        for video in videos:
            shutil.copyfile(video, video.with_stem(name))
    episode = json.loads((folder / "meta/episodes.jsonl").read_text())
    lines = [json.dumps(episode | {"episode_index": number}) for number in range(count)]
    (folder / "meta/episodes.jsonl").write_text("\n".join(lines))
    info = json.loads((folder / "meta/info.json").read_text())
    info |= {"total_episodes": count, "total_frames": 2 * count, "splits": {"train": f"0:{count}"}}
    (folder / "meta/info.json").write_text(json.dumps(info))
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="counts descriptors in /proc")
def test_memory_and_descriptors_level_off_on_thousands_of_videos(tmp_path, monkeypatch):
    monkeypatch.setattr(open_episodes, "HELD_BYTES", 1 << 20)
    small = LRUCache(100_000, lambda chunk: chunk.get_total_buffer_size() + 1024)
    monkeypatch.setattr(parquet_rows, "_CACHE", small)
    windows = Windows(demoreel.open(many_videos(tmp_path / "set", 512)), list("abcd"), skip=(1, 0))
    batches = iter(Loader(windows, 16, shuffle=True, workers=0))
    descriptors, blocks = [], []
    for _ in range(4):
        assert sum(len(batch["step"]) for batch in islice(batches, 8)) == 128
        descriptors.append(len(os.listdir("/proc/self/fd")))  # noqa: PTH208
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    assert descriptors[-1] <= descriptors[0] + 8
    # Keeping one object for each of the last 512 files would show.
    assert blocks[-1] - blocks[-2] < 500


@pytest.mark.skipif(sys.platform != "linux", reason="counts descriptors in /proc")
def test_descriptors_level_off_on_mapped_files(tmp_path):
    first = hdf5_files.write_aloha_episode(
        tmp_path / "episode_0.hdf5", 0, 1, compress=False, cameras=["top"], size=(20, 20)
    )
    for number in range(1, 320):
        shutil.copyfile(first, tmp_path / f"episode_{number}.hdf5")
    batches = iter(Loader(Windows(demoreel.open(tmp_path), ["top"]), 80, workers=0))
    descriptors = [len(os.listdir("/proc/self/fd")) for _ in batches]  # noqa: PTH208
    assert descriptors[-1] <= descriptors[-2] + 8
