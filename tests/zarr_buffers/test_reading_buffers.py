import json
import pickle
import shutil
import sys
import zipfile

import numcodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demoreel
from demoreel import DemoreelError, Role
from demoreel.formats.zarr import blosc
from demoreel.formats.zarr.store import FolderStore
from demoreel.model.errors import DamagedDataError
from demoreel.storage.source_file import Watch
from support import zarr_buffers as buffers
from support.painted import read_paint
from support.sources import flip_byte
from support.videos import painted_frames, write_video
from support.zarr_buffers import LENGTHS, counters, frames

PAINTED = [(e, s, 0) for e, n in enumerate(LENGTHS) for s in range(n)]


def joined(dataset, name):
    return np.concatenate([episode[name][:] for episode in dataset])


def said(dataset):
    return "\n".join(map(str, dataset.notes))


def restate(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def buffer(tmp_path):
    return buffers.write_diffusion_policy(tmp_path)


def test_float_frames_are_a_camera(buffer):
    dataset = pickle.loads(pickle.dumps(demoreel.open(buffer)))
    assert (dataset.format, dataset.name, dataset.fps) == ("zarr", "replay", None)
    assert [episode.length for episode in dataset] == list(LENGTHS)
    assert dataset.schema["img"].role is Role.CAMERA
    np.testing.assert_array_equal(joined(dataset, "img"), frames(), strict=True)
    np.testing.assert_array_equal(joined(dataset, "state"), counters(), strict=True)
    assert read_paint(dataset[3]["img"][[4, 1]][0]) == (3, 4, 0)
    assert "img is stored as float32 from 0 to 255" in said(dataset)
    np.testing.assert_array_equal(
        joined(demoreel.open(buffer, bgr="img"), "img"), frames()[..., ::-1]
    )


@pytest.mark.parametrize(
    "stored",
    [np.moveaxis(frames(), 3, 1), np.moveaxis(frames(), 3, 1) / 255, frames().astype("f4") / 255],
    ids=["channels first", "and float64 to 1", "float32 to 1"],
)
def test_other_layouts_of_frames(stored, tmp_path):
    dataset = demoreel.open(buffers.write_buffer(tmp_path / "b", LENGTHS, {"img": stored}))
    np.testing.assert_array_equal(joined(dataset, "img"), frames(), strict=True)


def test_floats_are_never_rounded(tmp_path):
    stored = frames().astype(np.float32)
    stored[7, 0, 0, 0] = 1.5
    arrays = {"img": stored, "smooth": stored + 0.25}
    dataset = demoreel.open(buffers.write_buffer(tmp_path / "b", LENGTHS, arrays))
    with pytest.raises(DamagedDataError, match=r"episode 1, field img, step 2: .* never rounded"):
        dataset[1]["img"][:]
    np.testing.assert_array_equal(joined(dataset, "smooth"), stored + 0.25, strict=True)
    assert "warning: smooth is read as numbers" in said(dataset)


@pytest.mark.parametrize(
    ("name", "prefix", "method"),
    [("a.zarr.zip", "", zipfile.ZIP_STORED), ("By hand.ZIP", "x/r.zarr/", zipfile.ZIP_DEFLATED)],
)
def test_zip_files(name, prefix, method, buffer, tmp_path):
    dataset = demoreel.open(buffers.zipped(buffer, tmp_path / name, prefix, method))
    np.testing.assert_array_equal(joined(dataset, "img"), frames())


def test_umi(tmp_path):
    dataset = demoreel.open(buffers.write_umi(tmp_path))
    assert list(map(read_paint, joined(dataset, "camera0_rgb"))) == PAINTED
    assert Role.ACTION not in dataset.schema.vectors
    assert dataset.schema.vectors[Role.STATE].parts == (
        *("robot0_eef_pos", "robot0_eef_rot_axis_angle", "robot0_gripper_width"),
    )
    assert "UMI stores no action" in said(dataset)
    demoreel.write(demoreel.open(dataset.path, fps=60), tmp_path / "out", workers=1)
    video = joined(demoreel.open(tmp_path / "out"), "observation.images.camera0_rgb")
    assert list(map(read_paint, video)) == PAINTED


def test_umi_without_its_codec_names_the_extra_and_keeps_the_numbers(tmp_path, monkeypatch):
    path = buffers.write_umi(tmp_path)
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    episode = demoreel.open(path)[2]
    assert episode["robot0_eef_pos"][3].tolist() == [2, 3, 3]
    with pytest.raises(DemoreelError, match=r"JPEG XL .* jpegxl extra: pip install '"):
        episode["camera0_rgb"][0]


def test_jpeg_chunks_are_offered_as_files(tmp_path):
    options = {"chunks": (1, 40, 40, 3), "compressor": {"id": "imagecodecs_jpeg", "level": 95}}
    path = buffers.write_buffer(tmp_path / "b", LENGTHS, {"rgb": frames()}, {"rgb": options})
    column = demoreel.open(path)[1]["rgb"]
    assert column.image_files()[1] == (path / "data/rgb/6.0.0.0").read_bytes()
    assert read_paint(column[1]) == (1, 1, 0)


def test_unfilled_room_is_not_data(tmp_path):
    dataset = demoreel.open(buffers.write_unified_world_model(tmp_path))
    np.testing.assert_array_equal(joined(dataset, "obs.wrist"), frames(camera=1))
    assert dataset.schema.vectors[Role.STATE].parts == ("obs.joints",)
    assert "they were never filled" in said(dataset)


@pytest.fixture
def recording(tmp_path):
    """Steps at 10 Hz, and two cameras at 30 Hz."""
    steps = counters([4, 3]).astype(np.float64)
    arrays = {"action": steps, "timestamp": 1.7e9 + 60 * steps[:, 0] + steps[:, 1] / 10}
    buffers.write_buffer(tmp_path / "real/replay_buffer.zarr", [4, 3], arrays)
    for episode, camera in np.ndindex(2, 2):
        video = tmp_path / f"real/videos/{episode}/{camera}.mp4"
        write_video(video, painted_frames(episode, 11, camera), fps=30)
    return tmp_path / "real"


@pytest.mark.parametrize("level", ["", "replay_buffer.zarr"])
def test_a_recording_takes_the_frame_at_each_step(recording, level):
    dataset = demoreel.open(recording / level)
    assert (dataset.fps, dataset.name, dict(dataset.side_files)) == (10, "real", {})
    assert list(map(read_paint, dataset[0]["camera_1"])) == [(0, n, 1) for n in (0, 3, 6, 9)]


def test_a_recording_with_a_missing_or_short_video(recording):
    (recording / "videos/1/0.mp4").unlink()
    write_video(recording / "videos/0/0.mp4", painted_frames(0, 8), fps=30)
    dataset = demoreel.open(recording)
    assert read_paint(dataset[1]["camera_1"][2]) == (1, 6, 1)
    (damage,) = dataset.source.find_damage([0, 1])
    assert (damage.place.episode, damage.place.field) == (1, "camera_0")
    with pytest.raises(DamagedDataError, match="step 3: the video has no frame"):
        dataset[0]["camera_0"][:]


def test_a_recording_without_times_is_not_paired_by_guess(recording):
    shutil.rmtree(recording / "replay_buffer.zarr/data/timestamp")
    with pytest.raises(DamagedDataError, match="no even timestamps to pair them by"):
        demoreel.open(recording)[0]["camera_1"]
    (recording / "replay_buffer.zarr/.zattrs").write_text('{"fps": 10}')
    assert read_paint(demoreel.open(recording)[0]["camera_1"][2]) == (0, 6, 1)


def test_a_missing_chunk_is_damage(buffer, tmp_path):
    (buffer / "data/action/2.0").unlink()
    dataset = demoreel.open(buffer)
    assert dataset[2]["state"][0].tolist() == [2, 0]
    with pytest.raises(
        DamagedDataError, match=r"episode 2, field action.*data/action/2.0 is missing"
    ):
        dataset[2]["action"][:]
    with pytest.raises(DamagedDataError, match="is missing"):
        demoreel.write(dataset, tmp_path / "out", "zarr", dry_run=True)
    report = demoreel.write(dataset, tmp_path / "out", "zarr", workers=1, skip_bad=True)
    assert [skipped.episode for skipped in report.skipped] == [2]
    kept = np.delete(frames(), np.s_[8:12], axis=0)
    np.testing.assert_array_equal(joined(demoreel.open(tmp_path / "out"), "img"), kept)


@pytest.mark.parametrize("chunk", ["img/1.0.0.0", "state/1.0"])
@pytest.mark.parametrize("kept", [0, 10, -5])
def test_a_chunk_that_is_cut_short(chunk, kept, buffer):
    path = buffer / "data" / chunk
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DamagedDataError, match="cut short"):
        demoreel.open(buffer)[1][chunk.partition("/")[0]][:]


def test_a_short_array_spares_the_earlier_episodes(buffer):
    restate(buffer / "data/state/.zarray", shape=[12, 2])
    dataset = demoreel.open(buffer)
    assert dataset[2]["state"][3].tolist() == [2, 3]
    with pytest.raises(DamagedDataError, match="has 12 rows, and the episode ends at row 18"):
        dataset[3]["state"]


def test_damaged_zip_files(buffer, tmp_path):
    path = buffers.zipped(buffer, tmp_path / "a.zarr.zip")
    with zipfile.ZipFile(path) as archive:
        entry = archive.getinfo("data/state/0.0")
    flip_byte(path, entry.header_offset + 30 + len(entry.filename) + 20)
    with pytest.raises(DamagedDataError, match="fails the zip file's checksum"):
        demoreel.open(path)[0]["state"][:]
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DemoreelError, match="not a whole zip file"):
        demoreel.open(path)


def test_nothing_is_unpickled_and_unknown_codecs_do_not_run(buffer):
    restate(buffer / "data/state/.zarray", dtype="|O", filters=[{"id": "pickle"}])
    restate(buffer / "data/action/.zarray", compressor={"id": "base64"})
    dataset = demoreel.open(buffer)
    assert "state" not in dataset.schema
    assert "data/state is left out: it is pickled" in said(dataset)
    with pytest.raises(DemoreelError, match="uses the codec base64"):
        dataset[0]["action"][:]


@pytest.mark.parametrize("codec", ["blosc", "lz4", "zstd", "zlib", "gzip", "bz2", "lzma"])
def test_a_chunk_cannot_inflate_past_its_declared_size(codec, tmp_path):
    options = {"a": {"compressor": {"id": codec}}}
    path = buffers.write_buffer(tmp_path / "b", LENGTHS, {"a": counters()}, options)
    (path / "data/a/0.0").write_bytes(numcodecs.get_codec({"id": codec}).encode(bytes(1 << 20)))
    dataset = demoreel.open(path)
    assert dataset[3]["a"][5].tolist() == [3, 5]
    with pytest.raises(DamagedDataError, match=r"holds (65,792|more than|1,048,576 bytes, where)"):
        dataset[0]["a"][0]


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("data/img", {"shape": [18, 1 << 20, 1 << 20, 3]}, "past the limit"),
        ("data/img", {"chunks": [4]}, "the shape is"),
        ("data/img", {"shape": [-1, 40, 40, 3]}, "the shape is"),
        ("data/img", {"dtype": "nonsense"}, "does not describe an array"),
        ("data/img", {"dimension_separator": "/../"}, "separator"),
        ("meta/episode_ends", {"shape": [1 << 40]}, "past the limit"),
    ],
)
def test_impossible_metadata(file, changes, message, buffer):
    restate(buffer / file / ".zarray", **changes)
    with pytest.raises(DemoreelError, match=message):
        demoreel.open(buffer)


def test_episode_ends_that_are_lengths_or_absent(buffer):
    (buffer / "meta/episode_ends/0").write_bytes(np.array(LENGTHS, "<i8").tobytes())
    with pytest.raises(DemoreelError, match=r"episode 1 ends at row 3.*not lengths"):
        demoreel.open(buffer)
    shutil.rmtree(buffer / "meta")
    with pytest.raises(DemoreelError, match="not a replay buffer"):
        demoreel.open(buffer)


def test_links_out_of_the_dataset_need_asking_for(buffer, tmp_path):
    chunk = buffer / "data/state/0.0"
    chunk.symlink_to(chunk.rename(tmp_path / "elsewhere"))
    with pytest.raises(DemoreelError, match="follow_links="):
        demoreel.open(buffer)[0]["state"][:]
    assert demoreel.open(buffer, follow_links=True)[0]["state"][2].tolist() == [0, 2]


def test_a_folder_of_buffers(buffer, tmp_path):
    assert len(demoreel.open(tmp_path)) == 4
    shutil.copytree(buffer, tmp_path / "second.zarr")
    with pytest.raises(DemoreelError, match=r"Name one of them: replay.zarr, second.zarr"):
        demoreel.open(tmp_path)


def test_the_fingerprint_follows_the_chunks_of_the_episodes(buffer):
    source = demoreel.open(buffer).source
    before = [source.fingerprint([number]) for number in (0, 3)]
    (buffer / "data/state/4.0").write_bytes(b"changed")
    assert source.fingerprint([0]) == before[0]
    assert source.fingerprint([3]) != before[1]


@pytest.fixture(scope="module")
def large_chunks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blosc")
    values = np.random.default_rng(0).integers(0, 9, 250_001).astype("<f4")
    ways = [("lz4", 5, 0), ("zstd", 1, 2), ("blosclz", 3, 1), ("lz4", 0, 0)]
    for number, way in enumerate(ways):
        (folder / str(number)).write_bytes(numcodecs.Blosc(*way, blocksize=1 << 14).encode(values))
    return [
        FolderStore(folder, False, Watch()).find(str(number)) for number in range(4)
    ], values.tobytes()


@settings(max_examples=40)
@given(st.integers(1, 1_000_004), st.integers(1, 300_000), st.booleans())
def test_any_part_of_a_blosc_chunk(large_chunks, edge, size, from_the_end):
    entries, content = large_chunks
    stop = len(content) + 1 - edge if from_the_end else edge
    start = max(stop - size, 0)
    for entry in entries:
        assert bytes(blosc.decompress_part(entry, len(content), start, stop)) == content[start:stop]


def test_push_t(samples):
    dataset = demoreel.open(samples / "zarr/pusht_cchi_v7")
    assert (len(dataset), dataset.fps) == (206, 10)
    assert sum(dataset.source.lengths(dataset.numbers, 0)) == 25_650
    chunk = numcodecs.Blosc().decode((dataset.path / "data/img/0.0.0.0").read_bytes())
    stored = np.frombuffer(chunk, "<f4").reshape(161, 96, 96, 3)
    np.testing.assert_array_equal(dataset[0]["img"][150:], stored[150:])


@pytest.mark.parametrize("stated", ["12.5", " 12.5 Hz", 12.5])
def test_the_rate_may_be_declared_as_text(tmp_path, stated):
    buffers.write_buffer(tmp_path / "a.zarr", [2], {"action": np.zeros((2, 1))})
    (tmp_path / "a.zarr/.zattrs").write_text(json.dumps({"fps": stated}))
    assert demoreel.open(tmp_path / "a.zarr").fps == 12.5
