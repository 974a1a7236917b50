"""LeRobot datasets as people really have them, the self-contradicting ones included."""

import json
import pickle
import shutil
import struct

import av
import numpy as np
import pyarrow as pa
import pytest

import demoreel
from demoreel import DamagedDataError, DemoreelError, Role
from demoreel.storage import parquet_rows
from support import lerobot_files as files
from support.lerobot_files import TOP, change_info, change_table, with_column, write_lerobot
from support.outputs import notes_of
from support.painted import read_paint

LENGTHS = (6, 4, 8, 6)
VERSIONS = ("v3.0", "v2.1", "v2.0")
FIRST_TABLE = {"v3.0": "file-000", "v2.1": "episode_000000"}


def first_table(root, version="v3.0"):
    return root / f"data/chunk-000/{FIRST_TABLE[version]}.parquet"


def assert_episode(episode, number, length=None):
    length = length or LENGTHS[number]
    assert [read_paint(frame) for frame in episode[TOP]] == [(number, s, 0) for s in range(length)]
    np.testing.assert_array_equal(episode["action"][:], files.action(number, length), strict=True)
    assert list(episode["task"]) == [files.TASKS[number % 2]] * length


def assert_whole(dataset):
    assert len(dataset) == len(LENGTHS)
    for number, episode in enumerate(dataset):
        assert_episode(episode, number)


@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("version", VERSIONS)
def test_every_version_gives_the_same_episodes(tmp_path, version, images):
    dataset = pickle.loads(
        pickle.dumps(demoreel.open(write_lerobot(tmp_path, version, images=images)))
    )
    assert_whole(dataset)
    assert dataset.format == {"v3.0": "lerobot"}.get(version, f"lerobot-{version}")
    assert (dataset.fps, dataset.robot, dataset.notes) == (10, "arm", ())
    assert list(dataset.splits["train"]) == [0, 1, 2, 3]
    assert dataset.schema["observation.state"].dimension_names == ("episode", "step")
    assert [field.role for field in dataset.schema.values()] == [
        *(Role.CAMERA, Role.STATE, Role.ACTION, Role.INSTRUCTION)
    ]


def test_rows_are_found_by_id_whatever_their_order(tmp_path):
    root = write_lerobot(tmp_path)
    order = np.random.default_rng(0).permutation
    for path in root.rglob("*.parquet"):
        change_table(
            path, lambda table: table.take(order(len(table))[::-1] if len(table) > 2 else [1, 0])
        )
    shutil.copy(root / "data/chunk-000/file-001.parquet", root / "data/chunk-000/a-stray.parquet")
    dataset = demoreel.open(root)
    assert_whole(dataset)
    assert "out of order" in notes_of(dataset[0])


def test_gaps_in_the_numbering_keep_their_numbers(tmp_path):
    root = write_lerobot(tmp_path, "v2.1")
    lines = (root / "meta/episodes.jsonl").read_text().splitlines()
    (root / "meta/episodes.jsonl").write_text("\n".join([lines[3], lines[0], lines[2]]))
    dataset = demoreel.open(root)
    assert [episode.origin.episode for episode in dataset] == [0, 2, 3]
    assert_episode(demoreel.edit.select(dataset, episodes="3")[0], 3)
    assert "counts 4 episodes" in notes_of(dataset)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(tmp_path, encoding):
    root = write_lerobot(tmp_path, "v2.1")
    for path in (root / "meta").iterdir():
        path.write_bytes((path.read_text() + "\n").replace("\n", "\r\n").encode(encoding))
    assert_whole(demoreel.open(root))


def test_the_old_unnamed_task_index_and_list_metadata(tmp_path):
    root = write_lerobot(tmp_path)
    rename = ["task_index", "__index_level_0__"]
    change_table(root / "meta/tasks.parquet", lambda table: table.rename_columns(rename))
    listed = {"info": {"features": {"action": {"_type": "List", "length": 3}}}}
    metadata = {"huggingface": json.dumps(listed)}
    change_table(first_table(root), lambda table: table.replace_schema_metadata(metadata))
    assert_whole(demoreel.open(root))


def test_the_files_are_believed_over_the_declared_dtype_and_shape(tmp_path):
    root = write_lerobot(tmp_path, "v2.1")
    for path in root.glob("data/*/*"):
        change_table(path, with_column("force", lambda table: [0.1] * len(table)))
        change_table(path, with_column("spare", lambda table: [7] * len(table)))

    def misdeclare(info):
        info["features"]["force"] = {"dtype": "float32", "shape": [1]}
        info["features"]["action"]["shape"] = [7]
        info["features"][TOP] |= {"shape": [3, 480, 640], "names": ["channels", "height", "width"]}

    change_info(root, misdeclare)
    dataset = demoreel.open(root)
    assert_whole(dataset)
    assert (dataset[1]["force"][0], dataset[1]["spare"][0]) == (0.1, 7)
    for name in ("force", "action", TOP, "spare"):
        assert name in notes_of(dataset, "warning")


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_surplus_frames_are_left_out_without_shifting_the_next_episode(tmp_path, version):
    dataset = demoreel.open(write_lerobot(tmp_path, version, frames=(10, 4, 8, 6)))
    assert_whole(dataset)
    assert "belong to no row" in notes_of(dataset[0])
    assert not dataset[1].notes


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_a_short_video_is_named_and_the_rest_is_read(tmp_path, version, convert):
    dataset = demoreel.open(write_lerobot(tmp_path / "in", version, frames=(4, 4, 8, 6)))
    expected = f"episode 0, field {TOP}, step 4: the video has 4 frames for 6 rows.*trim :4"
    with pytest.raises(DamagedDataError, match=expected):
        convert(dataset)
    assert read_paint(dataset[0][TOP][3]) == (0, 3, 0)
    assert len(dataset[0]["action"][:]) == 6
    assert convert(dataset, skip_bad=True).report.episodes == 3
    trimmed = demoreel.edit.trim(dataset, stop=4)
    assert convert(trimmed, out="trimmed").painted(TOP)[3:5] == [(0, 3, 0), (1, 0, 0)]


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_a_short_video_under_a_real_clock_keeps_its_order(tmp_path, version):
    root = write_lerobot(tmp_path, version, (12,), frames=(8,))
    slow = with_column("timestamp", lambda table: np.float32(0.03 + np.arange(12) * 0.115))
    change_table(first_table(root, version), slow)
    (episode,) = demoreel.open(root)
    assert [read_paint(frame)[1] for frame in episode[TOP][:8]] == list(range(8))
    with pytest.raises(DamagedDataError, match="step 8: the video has 8 frames for 12 rows"):
        episode[TOP][:]


def test_check_reports_a_rotation_tag(tmp_path):
    video = min(write_lerobot(tmp_path, "v2.1", (4,)).rglob("*.mp4"))
    data = bytearray(video.read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, -1 << 16, 0, 0, 0, -1 << 16)
    video.write_bytes(data)
    assert any("rotation tag" in str(finding) for finding in demoreel.check(tmp_path).findings)


def test_a_wide_table_is_opened_in_a_few_reads(tmp_path, monkeypatch):
    root, names = write_lerobot(tmp_path, "v2.1", (2,)), [f"sensor_{k}" for k in range(320)]
    columns = {name: [float(k)] * 2 for k, name in enumerate(names)}
    change_table(first_table(root, "v2.1"), lambda table: pa.table(table.to_pydict() | columns))
    declared = {name: {"dtype": "float64", "shape": [1]} for name in names}
    change_info(root, lambda info: info["features"].update(declared))
    reads, reader = [], parquet_rows.Footer.reader
    monkeypatch.setattr(parquet_rows.Footer, "reader", lambda *a: reads.append(1) or reader(*a))
    (episode,) = demoreel.open(root)
    assert [episode[name][1] for name in names] == list(range(320))
    assert len(reads) < 20


def test_dropped_rows_find_their_frames_by_time(tmp_path):
    root = write_lerobot(tmp_path, "v2.1", (6,))
    change_table(first_table(root, "v2.1"), lambda table: table.take([0, 1, 4, 5]))
    change_info(root, lambda info: info.update(total_frames=4))
    (episode,) = demoreel.open(root)
    assert [read_paint(frame)[1] for frame in episode[TOP]] == [0, 1, 4, 5]
    assert episode["observation.state"][:, 1].tolist() == [0, 1, 4, 5]


def test_a_real_clock_is_kept_wherever_it_first_shows(tmp_path, convert):
    for number, name in ((0, "first"), (2, "later")):
        root = write_lerobot(tmp_path / name, "v2.1")
        times = np.arange(LENGTHS[number]) / 10 + 0.06
        path = root / f"data/chunk-000/episode_{number:06d}.parquet"
        change_table(path, with_column("timestamp", lambda _, times=times: times))
        out = demoreel.open(convert(root, out=f"{name}-out").root)
        assert_whole(out)
        kept = out[0]["extra.timestamp"][:] if number == 0 else out[2].attrs["timestamp"]
        np.testing.assert_array_equal(kept, times)


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda path: path.unlink(), "the file is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "not valid Parquet"),
        (lambda path: change_table(path, lambda table: table[:5]), "5 rows where the metadata"),
        (
            lambda path: change_table(path, with_column("frame_index", lambda t: [0] * 6)),
            "two rows",
        ),
        (
            lambda path: change_table(path, with_column("task_index", lambda t: [9] * 6)),
            "no task 9",
        ),
    ],
)
def test_one_bad_table_does_not_stop_the_rest(tmp_path, convert, damage, named):
    root = write_lerobot(tmp_path / "in", "v2.1")
    damage(first_table(root, "v2.1"))
    dataset = demoreel.open(root)
    assert_episode(dataset[1], 1)
    with pytest.raises(DamagedDataError, match=f"episode_000000.parquet, episode 0.*{named}"):
        convert(dataset)
    assert convert(dataset, skip_bad=True).report.episodes == 3


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"codebase_version": "v1.6"}, "codebase_version v1.6"),
        ({"storage_format": "orc"}, "stored as Orc"),
        ({"fps": "fast"}, "not a LeRobot description"),
        ({"data_path": "../outside/{file_index}.parquet"}, "not a plain path inside"),
        ({"video_path": "/{video_key}.mp4"}, "not a plain path inside"),
        ({"features": {"a": {"dtype": "float32", "shape": [10**6] * 3}}}, "past 268,435,456"),
        ({"features": {"../../a": {"dtype": "video", "shape": [9, 9, 3]}}}, "not a plain path"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, change, named):
    root = write_lerobot(tmp_path, "v2.1" if "features" in change else "v3.0", (2,))
    change_info(root, lambda info: info.update(change))
    with pytest.raises(DemoreelError, match=named):
        demoreel.open(root)


@pytest.mark.parametrize("template", ["{file_index.__class__}", "{file_index:0999999999d}"])
def test_a_template_is_never_evaluated(tmp_path, template):
    root = write_lerobot(tmp_path)
    change_info(root, lambda info: info.update(data_path=template))
    dataset = demoreel.open(root)
    assert f"data_path has {template}, which" in dataset.notes[0].text
    assert_whole(dataset)


def test_the_hub_caches_links_work_and_other_links_are_not_copied(tmp_path, convert):
    root = write_lerobot(tmp_path / "repo/snapshots/abc")
    (root / "README.md").write_text("a card")
    (tmp_path / "repo/blobs").mkdir()
    for number, path in enumerate([path for path in root.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(tmp_path / f"repo/blobs/{number}"))
    (tmp_path / "private.txt").write_text("not the dataset's")
    (root / "notes.txt").symlink_to(tmp_path / "private.txt")
    output = convert(root)
    assert_whole(demoreel.open(output.root))
    assert [path.name for path in (output.root / "sidecar/source").iterdir()] == ["README.md"]
    assert "notes.txt" in notes_of(output.report)


def test_a_large_image_column_is_read_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_rows, "_WHOLE_CHUNK_BYTES", 0)
    monkeypatch.setattr(parquet_rows, "_PIECE_BYTES", 1)
    dataset = demoreel.open(write_lerobot(tmp_path, images=True))
    assert_whole(dataset)
    assert [read_paint(frame)[1] for frame in dataset[3][TOP][[5, 0, 3]]] == [5, 0, 3]


@pytest.mark.parametrize(
    ("quantiser", "expected"),
    [
        ({}, [64, 1024, 2048, 4032]),
        # 3.51 * (13.5 / 3.51) ** (code / 4095) - 3.5 metres.
        (
            {"video.depth_min": 0.01, "video.depth_max": 10, "video.shift": 3.5},
            [85, 1416, 3385, 9723],
        ),
    ],
)
def test_depth_video_keeps_its_values_and_parameters(tmp_path, convert, quantiser, expected):
    root = write_lerobot(tmp_path / "in", lengths=(4,), size=(24, 32))
    with av.open(str(next(root.rglob("*.mp4"))), "w") as container:
        settings = "lossless=1:log-level=none:pools=none:rc-lookahead=0:bframes=0"
        options = {"preset": "ultrafast", "x265-params": settings}
        stream = container.add_stream("libx265", rate=10, options=options)
        stream.codec_context.height, stream.codec_context.width, stream.codec_context.pix_fmt = (
            24,
            32,
            "gray12le",
        )
        for code in (64, 1024, 2048, 4032):
            frame = av.VideoFrame(32, 24, "gray12le")
            frame.planes[0].update(np.full(frame.planes[0].buffer_size // 2, code, "<u2"))
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    described = {"is_depth_map": True, **quantiser}
    change_info(root, lambda info: info["features"][TOP].update(shape=[24, 32, 1], info=described))
    output = convert(root)
    assert [np.unique(image).tolist() for image in output.images(TOP)] == [[v] for v in expected]
    assert output.sidecar["source"]["attrs"]["info"]["features"][TOP]["info"] == described


def test_gr00ts_annotations_follow_their_tasks_when_those_are_renumbered(tmp_path):
    root = write_lerobot(tmp_path / "in", "v2.0")
    name = "annotation.human.validity"
    files.write_lines(
        root / "meta/tasks.jsonl",
        [{"task_index": n, "task": task} for n, task in enumerate([*files.TASKS, "valid"])],
    )
    for path in root.glob("data/*/*"):
        change_table(path, with_column(name, lambda table: [2] * len(table)))
    change_info(
        root, lambda info: info["features"].update({name: {"dtype": "int64", "shape": [1]}})
    )
    (root / "meta/modality.json").write_text('{"annotation": {"human.validity": {}}}')
    out = tmp_path / "out"
    demoreel.write(demoreel.open(root)[1:2], out, "lerobot-v2.1", workers=1)
    tasks = [json.loads(line) for line in (out / "meta/tasks.jsonl").read_text().splitlines()]
    assert [task["task"] for task in tasks] == ["open the drawer", "valid"]
    table = pa.parquet.ParquetFile(first_table(out, "v2.1")).read()
    assert table[name].to_pylist() == [1] * 4
    assert (out / "meta/modality.json").read_bytes() == (root / "meta/modality.json").read_bytes()
