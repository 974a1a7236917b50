import pickle
import re
import shutil
import sqlite3
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.rosbag1 import Reader

import demoreel
from demoreel.formats.ros import index, samples, source
from demoreel.formats.ros.compression import inflate
from support.outputs import digests, notes_of
from support.painted import paint, read_paint
from support.ros_logs import CONTAINERS, Message, joints, jpeg, raw, serialize, write_log


def short(steps=range(6), episode=0):
    frames = [jpeg("/cam", 100 * k, paint(episode, k)) for k in steps]
    return [*frames, *(joints("/arm", 100 * k, {"j": k}) for k in steps)]


def assert_steps(episode, steps, number=0):
    assert [read_paint(frame) for frame in episode["cam"]] == [(number, k, 0) for k in steps]
    assert episode["arm"][:, 0].tolist() == list(steps)


def forget():
    """As a new process, which has only the cache folder."""
    for recent in (index._CHUNKS, index._INDEXES, source._ALIGNED, samples._JOINT_NAMES):
        recent.clear()


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container(tmp_path, container):
    log = write_log(tmp_path / "logs/run", short(), container, chunk_size=3000)
    before = digests(tmp_path / "logs")
    assert_steps(demoreel.open(log)[0], range(6))
    forget()
    dataset = pickle.loads(pickle.dumps(demoreel.open(tmp_path / "logs")))
    assert_steps(dataset[0], range(6))
    assert dataset[0]["step_time"][0] == short()[0].stamp
    assert (dataset.folder / dataset[0].origin.file).is_file()
    with ThreadPoolExecutor(3) as pool:
        frames = pool.map(lambda step: dataset[0]["cam"][step], range(6))
        assert [read_paint(frame)[1] for frame in frames] == list(range(6))
    assert digests(tmp_path / "logs") == before


def test_a_folder_a_glob_and_a_list_are_datasets(tmp_path):
    logs = [
        write_log(tmp_path / name, short(episode=episode), container)
        for episode, (name, container) in enumerate(
            [("day/run_2", "ros2-sqlite"), ("day/run_10", "ros1"), ("day/spare/run", "mcap-lz4")]
        )
    ]
    (tmp_path / "day/._run_10.bag").write_bytes(b"left by a Mac")
    for given in (tmp_path / "day", tmp_path / "day/[rs]*", logs):
        dataset = demoreel.open(given)
        assert len(dataset) == 3
        for number, episode in enumerate(dataset):
            assert_steps(episode, range(6), number)
    assert dataset[0].attrs["custom_data/operator"] == "night shift"
    assert dataset[2].origin.file == "spare/run.mcap"


def test_the_files_of_a_split_bag_are_one_episode(tmp_path):
    for part in range(3):
        write_log(tmp_path / f"bag/bag_{part}", short(range(3 * part, 3 * part + 3)))
    dataset = demoreel.open(tmp_path / "bag")
    assert len(dataset) == 3
    assert "ros2 bag reindex" in notes_of(dataset)
    listed = "relative_file_paths: [bag_0.mcap, bag_1.mcap, bag_2.mcap]"
    (tmp_path / "bag/metadata.yaml").write_text(f"rosbag2_bagfile_information:\n  {listed}\n")
    (episode,) = demoreel.open(tmp_path / "bag")
    assert_steps(episode, range(9))
    (tmp_path / "bag/bag_2.mcap").unlink()
    with pytest.raises(demoreel.DamagedDataError, match=r"it lacks bag_2\.mcap"):
        demoreel.open(tmp_path / "bag")[0]


def test_numbers_cost_one_pass_over_a_log_and_none_after_that(tmp_path, monkeypatch):
    log = write_log(tmp_path / "run", short(range(30)), chunk_size=3000)
    again = []
    monkeypatch.setattr(index, "inflate", lambda *chunk: again.append(chunk) or inflate(*chunk))
    for _ in range(2):
        forget()
        assert demoreel.open(log)[0]["arm"][29] == 29
        monkeypatch.setattr(index.mcap_file, "scan_file", None)
    # Only the first chunk, where opening looks at the first frame.
    assert len(again) == 2


def test_a_changed_log_is_read_afresh(tmp_path):
    assert demoreel.open(write_log(tmp_path / "run", short()))[0].length == 6
    assert_steps(demoreel.open(write_log(tmp_path / "run", short(range(4))))[0], range(4))


def test_metadata_is_kept_and_attachments_are_named(tmp_path):
    def extra(writer):
        writer.add_metadata("session", {"scene": "kitchen"})
        writer.add_attachment(0, 0, "robot.urdf", "text/xml", b"<robot/>")

    episode = demoreel.open(write_log(tmp_path / "run", short(), extra=extra))[0]
    assert episode.attrs["session/scene"] == "kitchen"
    assert "attachments are left out: robot.urdf" in notes_of(episode)


def test_a_database_without_definitions_and_with_a_write_ahead_log(tmp_path):
    (live := tmp_path / "live").mkdir()
    (file,) = write_log(tmp_path / "bag", short(range(4)), "ros2-sqlite").glob("*.db3")
    with closing(sqlite3.connect(shutil.copy(file, live / "run.db3"))) as database:
        database.executescript("DROP TABLE message_definitions; PRAGMA journal_mode = WAL")
        topics = dict(database.execute("SELECT name, id FROM topics"))
        rows = [(topics[m.topic], m.logged, serialize(m, 2)) for m in short(range(4, 6))]
        database.executemany(
            "INSERT INTO messages (topic_id, timestamp, data) VALUES (?,?,?)", rows
        )
        database.commit()
        crashed = shutil.copytree(live, tmp_path / "crashed")
    before = digests(crashed)
    assert_steps(demoreel.open(crashed)[0], range(6))
    assert digests(crashed) == before


def test_definitions_in_idl(tmp_path, topic_map):
    def extra(writer):
        idl = "module lab { module msg { struct Grip { double width; }; }; };"
        text = f"{'=' * 80}\nIDL: lab/msg/Grip\n{idl}".encode()
        channel = writer.register_channel(
            "/g", "cdr", writer.register_schema("lab/msg/Grip", "ros2idl", text)
        )
        for k in range(3):
            writer.add_message(channel, 10**8 * (k + 1), b"\0\0\0\0" + struct.pack(">d", k), 0)

    log = write_log(tmp_path / "run", [], extra=extra)
    episode = demoreel.open(log, topics=topic_map('[fields.g]\ntopic = "/g"\npath = "width"'))[0]
    assert episode["g"][:].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "container", ["mcap-zstd", "mcap-none", "mcap-unchunked", "ros2-sqlite", "ros1", "ros1-lz4"]
)
def test_a_log_cut_short_gives_what_it_has_on_request(tmp_path, convert, container):
    log = write_log(tmp_path / "run", short(range(100)), container, chunk_size=3000)
    file = next(log.glob("*.db3")) if log.is_dir() else log
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(demoreel.DamagedDataError, match=r"cut short; its .* give .*skip_bad"):
        convert(demoreel.open(log))
    output = convert(demoreel.open(log, skip_bad=True), skip_bad=True)
    steps = output.report.steps
    assert 25 < steps < 75
    assert output.painted("observation.images.cam") == [(0, k, 0) for k in range(steps)]
    assert output.values("observation.state").tolist() == list(range(steps))
    (seconds,) = re.findall(r"messages over (\S+) s", notes_of(output.report, "warning"))
    assert steps - 1 <= round(float(seconds) * 10) <= steps


@pytest.mark.parametrize("container", ["mcap-zstd", "mcap-lz4", "ros1-lz4"])
def test_the_start_of_an_unfinished_chunk_is_saved(tmp_path, container):
    noise = np.random.default_rng(0).integers(0, 256, (20, 128, 128, 3), np.uint8)
    messages = [raw("/cam", 100 * k, pixels, "rgb8") for k, pixels in enumerate(noise)]
    log = write_log(tmp_path / "run", messages, container, chunk_size=1 << 22)
    log.write_bytes(log.read_bytes()[:600_000])
    frames = demoreel.open(log, skip_bad=True)[0]["cam"][:]
    assert 9 <= len(frames) <= 12
    assert (frames == noise[: len(frames)]).all()


@pytest.mark.parametrize("container", ["ros1", "ros1-lz4"])
def test_a_bag_whose_recorder_never_closed_its_chunk(tmp_path, container):
    log = write_log(tmp_path / "run", short(), container)
    with Reader(log) as reader:
        (chunk,) = reader.chunks.values()
    data = bytearray(log.read_bytes()[: chunk.datapos + chunk.datasize])
    for name, size in ((b"index_pos=", 8), (b"size=", 4)):
        start = data.index(name) + len(name)
        data[start : start + size] = bytes(size)
    data[chunk.datapos - 4 : chunk.datapos] = bytes(4)
    (active := tmp_path / "run.bag.active").write_bytes(data)
    assert_steps(demoreel.open(active, skip_bad=True)[0], range(6))


def test_a_damaged_chunk_costs_only_its_own_messages(tmp_path):
    log = write_log(tmp_path / "run", short(range(20)), "mcap-none", chunk_size=3000)
    with log.open("r+b") as file:
        first, second = make_reader(file).get_summary().chunk_indexes[:2]
        file.seek(first.chunk_start_offset + 500)
        file.write(b"rot")
    with pytest.raises(demoreel.DamagedDataError, match="fails its checksum"):
        demoreel.open(log)[0]
    episode = demoreel.open(log, skip_bad=True)[0]
    assert episode["arm"][-1] == 19
    assert 0 <= episode["step_time"][0] - second.message_start_time + 10**6 <= 10**8 + 10**6


@pytest.mark.parametrize("container", ["mcap-unchunked", "mcap-lz4", "ros1", "ros2-sqlite"])
def test_random_damage_gives_data_or_our_own_error(tmp_path, container):
    log = write_log(tmp_path / "run", short(range(3)), container)
    file = next(log.glob("*.db3")) if log.is_dir() else log
    sound, rng, refused = file.read_bytes(), np.random.default_rng(0), 0
    for trial in range(25):
        data = np.frombuffer(sound, np.uint8).copy()
        data[rng.integers(0, len(data), 6)] = rng.integers(0, 256, 6)
        path = tmp_path / f"{trial}{file.suffix}"
        path.write_bytes(data[: rng.integers(len(data)) if trial % 5 == 0 else None].tobytes())
        try:
            for column in demoreel.open(path)[0].values():
                assert len(column[:]) == len(column)
        except demoreel.DemoreelError:
            refused += 1
    assert refused >= 5


def test_bad_logs_do_not_stop_the_others(tmp_path, convert):
    write_log(tmp_path / "logs/1", short(episode=1))
    (tmp_path / "logs/0.mcap").touch()
    write_log(tmp_path / "logs/2", [m for m in short() if m.topic == "/cam"])
    write_log(tmp_path / "logs/3", [*short(episode=3), Message("/new", "std_msgs/msg/Bool", 0, {})])
    output = convert(demoreel.open(tmp_path / "logs", skip_bad=True), skip_bad=True)
    assert output.painted("observation.images.cam") == [(e, k, 0) for e in (1, 3) for k in range(6)]
    assert [(skipped.file, skipped.problem) for skipped in output.report.skipped] == [
        ("0.mcap", "it is empty; no message can be read"),
        ("2.mcap", "/arm: it has no message in this log"),
    ]
    assert "topics that the first log lacks are left out: /new" in notes_of(output.report)


def test_a_chunk_past_the_limit_is_refused(tmp_path):
    log = write_log(tmp_path / "run", short())
    with log.open("r+b") as file:
        (chunk,) = make_reader(file).get_summary().chunk_indexes
        file.seek(chunk.chunk_start_offset + 25)
        file.write(struct.pack("<Q", 1 << 40))
    with pytest.raises(demoreel.DamagedDataError, match="past the limit of 256 MiB"):
        demoreel.open(log)


def test_realsense_gives_colour_and_exact_depth(samples, convert, topic_map):
    bag = samples / "rosbag/realsense_ros1"
    with Reader(bag / "test_rs.bag") as reader:
        images = [bytes(data) for c, _, data in reader.messages() if c.topic.endswith("image/data")]
    # The recorder ends each message with four bytes of its own.
    depths = [np.frombuffer(data[-614404:-4], "<u2").reshape(480, 640) for data in images[:6]]
    colours = [np.frombuffer(data[-921604:-4], "u1").reshape(480, 640, 3) for data in images[6:]]
    dataset = demoreel.open(bag)
    assert dataset.schema["device_0_sensor_0_Depth_0"].unit == "mm"
    assert np.array_equal(dataset[0]["device_0_sensor_1_Color_0"][:], colours)
    # In this recording depth stops before colour starts.
    assert np.array_equal(dataset[0]["device_0_sensor_0_Depth_0"][:][..., 0], depths[-1:] * 5)
    assert "never run at the same time" in notes_of(dataset[0])
    only_depth = topic_map('[fields.d]\ntopic = "/device_0/sensor_0/Depth_0/image/data"')
    output = convert(demoreel.open(bag, topics=only_depth))
    assert np.array_equal(output.images("observation.images.d"), depths)
