"""`demoreel.create`, where all goes well or the caller errs."""

import math
import subprocess
import sys
import threading
import tracemalloc

import h5py
import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, Field, Role, UsageError
from demoreel.formats.registry import TARGETS
from demoreel.jobs.recording import draft, tracks
from support.memory import in_memory
from support.outputs import Output, expected_paint, notes_of
from support.painted import paint
from support.recording import CAMERA, arrays, assert_holds, frame, packets_in, record, start

DESTINATIONS = [
    (target.name, f"out{suffix}")
    for target in TARGETS
    if target.public
    for suffix in ("", *target.file_suffixes[:1])
]


@pytest.mark.parametrize(("format", "name"), DESTINATIONS)
def test_every_format_is_recorded_and_added_to(tmp_path, format, name):
    with start(tmp_path / name, format) as recorder:
        assert record(recorder, 0, 5, attrs={"success": True}) == 0
        assert recorder.add_episode(arrays(1, 3), task="task 1") == 1
        assert not (tmp_path / name).exists()
    assert (recorder.report.episodes, recorder.report.steps) == (2, 8)
    assert_holds(tmp_path / name, [5, 3])
    with demoreel.create(tmp_path / name, resume=True, workers=1) as recorder:
        assert recorder.episodes == 2
        assert record(recorder, 2, 4) == 2
    dataset = assert_holds(tmp_path / name, [5, 3, 4])
    assert (dataset.format, dataset.fps, dataset[0].attrs["success"]) == (format, 10, True)
    assert {path.name for path in tmp_path.iterdir()} <= {name, f"{name}.demoreel"}


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("lerobot", {}),
        ("lerobot", {"codec": "av1", "quality": "high"}),
        ("lerobot-v2.1", {"codec": "hevc"}),
        ("rlds", {"jpeg_quality": 60}),
        ("aloha", {"jpeg_quality": 60}),
    ],
)
def test_frames_are_encoded_once_just_as_a_conversion_would(tmp_path, format, options):
    with start(tmp_path / "recorded", format, **options) as recorder:
        record(recorder, 0, 6)
    source = in_memory([arrays(0, 6) | {"task": ["task 0"] * 6}])
    source = demoreel.edit.set_state(source, "observation.state")
    demoreel.write(source, tmp_path / "written", format, workers=1, **options)
    result = demoreel.diff(tmp_path / "recorded", tmp_path / "written", min_psnr=math.inf)
    assert result.identical, result
    assert "encoded with loss as they were recorded" in notes_of(recorder.report)
    videos = [sorted((tmp_path / name).rglob("*.mp4")) for name in ("recorded", "written")]
    assert packets_in(*videos[0]) == packets_in(*videos[1])


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("lerobot", {"quality": "lossless"}),
        ("lerobot", {"images": True}),
        ("rlds", {"quality": "lossless"}),
    ],
)
def test_lossless_options_keep_every_pixel(tmp_path, format, options):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3, 32, 32, 3), np.uint8)
    for episode, more in zip(pixels, (options, {}), strict=True):
        with start(tmp_path / "out", format, resume=True, **more) as recorder:
            recorder.add_episode(arrays(0, 3) | {CAMERA: episode})
    dataset = demoreel.open(tmp_path / "out")
    (camera,) = dataset.schema.with_role(Role.CAMERA)
    assert np.array_equal([episode[camera.name][:] for episode in dataset], pixels)


def test_lerobot_output_by_the_formats_own_rules(tmp_path):
    with start(tmp_path / "out", robot="so101") as recorder:
        recorder.add_frame(frame(0, 0), task="reach")
        recorder.add_frame(frame(0, 1) | {"task": "grasp"})
        recorder.add_frame(frame(0, 2))
        recorder.save_episode("lift", split="train")
        recorder.add_episode(arrays(1, 2) | {"task": ["open", "reach"]}, split=["val"])
    output = Output(tmp_path / "out")
    assert output.painted(CAMERA) == expected_paint([3, 2])
    assert output.step_tasks() == ["reach", "grasp", "lift", "open", "reach"]
    assert output.values("index").tolist() == [0, 1, 2, 3, 4]
    assert output.values("task_index").tolist() == [0, 1, 2, 3, 0]
    assert output.info["splits"] == {"train": "0:1", "val": "1:2"}
    assert output.info["robot_type"] == "so101"


def test_lerobots_own_names_stay(tmp_path):
    with start(tmp_path / "out") as recorder:
        recorder.add_frame(frame(0, 0) | {"observation.effort": np.ones(2, np.float32)})
        recorder.save_episode("hold")
    assert Output(tmp_path / "out").values("observation.effort").tolist() == [[1, 1]]


def test_other_names_become_those_that_trainers_look_for(tmp_path):
    for episode in range(2):
        with start(tmp_path / "out", state="joints,gripper", resume=True) as recorder:
            observation = {"wrist": paint(episode, 0), "joints": [0.1, 0.2], "gripper": episode}
            recorder.add_frame({"obs": observation, "action": [0.3]})
            recorder.save_episode("hold")
    output = Output(tmp_path / "out")
    assert output.painted("observation.images.wrist") == expected_paint([1, 1])
    assert np.array_equal(
        output.values("observation.state"), np.float32([[0.1, 0.2, 0], [0.1, 0.2, 1]])
    )
    assert output.values("extra.obs.joints").tolist() == [[0.1, 0.2]] * 2


def test_every_kind_of_value_comes_back(tmp_path):
    schema = [
        Field("action", np.dtype("float64"), (2,), dimension_names=("x", "y")),
        Field("depth", np.dtype("uint16"), (8, 8)),
        Field("counter", np.dtype("int64"), ()),
        Field("remark", np.dtype(object), ()),
        Field("points", np.dtype("float32"), (None, 3)),
        Field("force", np.dtype("float32"), (), optional=True),
    ]
    steps = [
        {
            "action": [math.nan, -0.0],
            "depth": np.full((8, 8), 40_000 + step),
            "counter": 2**62 + step,
            "remark": ["größe 🙂", b"\xff\0"][step],
            "points": np.full((2 * step, 3), 0.5),
        }
        for step in range(2)
    ]
    attrs = {"operator": "left seat", "intrinsics": np.eye(3, dtype="float32"), "trace": b"\0\1"}
    with start(tmp_path / "out", "zarr", schema=schema) as recorder:
        for step in steps:
            recorder.add_frame(step)
        recorder.save_episode(attrs=attrs, final={"counter": 7})
        recorder.add_frame(steps[0] | {"force": 2.5})
        recorder.save_episode()
    dataset = demoreel.open(tmp_path / "out")
    first, second = dataset
    exact = next(f for f in dataset.schema.values() if f.dtype == "float64")
    assert first[exact.name][0].tobytes() == np.array([math.nan, -0.0]).tobytes()
    assert exact.dimension_names == ("x", "y")
    assert first["depth"][1].max() == 40_001
    assert first["counter"][:].ravel().tolist() == [2**62, 2**62 + 1]
    assert first["remark"][:].tolist() == ["größe 🙂", "\udcff\0"]
    assert [points.tolist() for points in first["points"]] == [[], [[0.5] * 3] * 2]
    assert ("force" in first, second["force"][0]) == (False, 2.5)
    assert (first.attrs["operator"], first.attrs["trace"]) == ("left seat", b"\0\1")
    assert first.attrs["intrinsics"].tobytes() == attrs["intrinsics"].tobytes()
    assert first.final["counter"] == 7


def test_a_schema_in_lerobots_style_names_dimensions_and_allows_rounding(tmp_path):
    schema = {
        CAMERA: {"dtype": "video", "shape": (40, 40, 3), "names": ["height", "width", "channels"]},
        "action": {"dtype": "float32", "shape": (2,), "names": ["pan", "lift"]},
    }
    with start(tmp_path / "out", schema=schema) as recorder:
        with pytest.raises(UsageError, match="cannot hold these float64 values"):
            recorder.add_frame({CAMERA: paint(0, 0), "action": [1e300, 0]})
        recorder.add_frame({CAMERA: paint(0, 0), "action": [0.1, 2]})
        recorder.save_episode("turn")
    output = Output(tmp_path / "out")
    assert output.info["features"]["action"]["names"] == ["pan", "lift"]
    assert np.array_equal(output.values("action"), np.float32([[0.1, 2]]))


def test_buffers_may_be_reused(tmp_path, monkeypatch):
    filled = threading.Event()
    write_mp4 = tracks.write_mp4
    monkeypatch.setattr(tracks, "write_mp4", lambda *given: filled.wait() and write_mp4(*given))
    buffers = frame(0, 0)
    with start(tmp_path / "out") as recorder:
        for step in range(6):
            for name, value in frame(0, step).items():
                buffers[name][...] = value
            recorder.add_frame(buffers)
        filled.set()
        recorder.save_episode("task 0")
    assert_holds(tmp_path / "out", [6])


def test_add_frame_waits_for_a_slow_encoder_and_drops_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(draft, "BACKLOG_BYTES", 3 * paint(0, 0).nbytes)
    released = threading.Event()
    write_mp4 = tracks.write_mp4
    monkeypatch.setattr(tracks, "write_mp4", lambda *given: released.wait() and write_mp4(*given))
    with start(tmp_path / "out") as recorder:
        for step in range(3):
            recorder.add_frame(frame(0, step))
        adding = threading.Thread(target=recorder.add_frame, args=[frame(0, 3)])
        adding.start()
        adding.join(0.2)
        waited = adding.is_alive()
        released.set()
        adding.join()
        recorder.save_episode("task 0")
    assert waited
    assert_holds(tmp_path / "out", [4])


@pytest.mark.parametrize("format", ["lerobot", "zarr"])
def test_memory_does_not_follow_the_episode(tmp_path, monkeypatch, format):
    monkeypatch.setattr(draft, "BACKLOG_BYTES", 1 << 20)
    step = frame(0, 0, size=160)
    with start(tmp_path / "out", format) as recorder:
        recorder.add_frame(step)
        tracemalloc.start()
        for _ in range(300):  # 23 MB
            recorder.add_frame(step)
        recorder.save_episode()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 4 << 20
    assert recorder.report.steps == 301


WRONG_FRAMES = [
    ({"action": np.zeros(4, "float32")}, "action is 4 a step here, and 3 in the schema"),
    ({CAMERA: paint(0, 0, 0, 48, 40)}, "48x40x3 a step here, and 40x40x3"),
    ({CAMERA: paint(0, 0) / 255}, "Give frames as uint8"),
    ({CAMERA: None}, "holds NoneType"),
    ({"acton": 1}, "acton is not one of this episode's fields"),
    ({"action": [0.1, 0, 0]}, "cannot hold these float64 values exactly"),
    ({"action": ["a", "b", "c"]}, "action must be numbers"),
    ({"action": [[1], [2, 3], 4]}, "action cannot be read as an array"),
    ({"task": 3}, "A task must be text"),
]


def test_a_wrong_frame_is_refused_at_that_call_and_changes_nothing(tmp_path):
    with start(tmp_path / "out") as recorder:
        recorder.add_frame(frame(0, 0))
        for change, message in WRONG_FRAMES:
            with pytest.raises(UsageError, match=message):
                recorder.add_frame(frame(9, 9) | change)
        with pytest.raises(UsageError, match=r"observation\.state is missing"):
            recorder.add_frame({CAMERA: paint(9, 9), "action": [1, 2, 3]})
        with pytest.raises(UsageError, match="save_episode or discard_episode"):
            recorder.add_episode(arrays(9, 2))
        with pytest.raises(UsageError, match="attrs cannot be stored"):
            recorder.save_episode(attrs={"clock": object()})
        with pytest.raises(UsageError, match="final has speed"):
            recorder.save_episode(final={"speed": 1})
        recorder.add_frame(frame(0, 1))
        recorder.save_episode("task 0")
        with pytest.raises(UsageError, match="no step to save"):
            recorder.save_episode()
    with pytest.raises(UsageError, match="is closed"):
        recorder.add_frame(frame(0, 0))
    assert_holds(tmp_path / "out", [2])


@pytest.mark.parametrize("value", [-1, 256, 0.5, math.nan])
def test_no_value_wraps_or_is_truncated(tmp_path, value):
    with start(tmp_path / "out", schema={"level": {"dtype": "uint8", "shape": []}}) as recorder:
        with pytest.raises(UsageError, match="cannot hold"):
            recorder.add_frame({"level": value})
        assert recorder.unsaved_steps == 0


def test_a_refused_beginning_does_not_fix_the_schema(tmp_path):
    with start(tmp_path / "out") as recorder:
        for picture in (paint(0, 0).transpose(2, 0, 1), paint(0, 0) / 255):
            with pytest.raises(UsageError, match="a camera must be uint8 RGB"):
                recorder.add_frame({CAMERA: picture})
        with pytest.raises(UsageError, match=r"action has 2 steps, and .* has 3 steps"):
            recorder.add_episode(arrays(0, 3) | {"action": np.zeros((2, 3))})
        with pytest.raises(UsageError, match="split cannot be"):
            recorder.add_episode({"speed": [1, 2]}, split=[3])
        record(recorder, 0, 2)
    assert_holds(tmp_path / "out", [2])


def test_discarded_and_unsaved_steps_are_left_out(tmp_path, caplog):
    with start(tmp_path / "out") as recorder:
        for step in range(3):
            recorder.add_frame(frame(7, step))
        recorder.discard_episode()
        record(recorder, 0, 4)
        recorder.add_frame(frame(8, 0))
    assert "1 step of an unsaved episode left out" in caplog.text
    assert_holds(tmp_path / "out", [4])


def test_nothing_saved_leaves_nothing(tmp_path, caplog):
    with start(tmp_path / "out") as recorder:
        recorder.add_frame(frame(0, 0))
    assert recorder.report is None
    assert "no episode was saved" in caplog.text
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fps": None}, "needs a frame rate"),
        ({"fps": 0}, "fps cannot be 0"),
        ({"format": "parquet"}, "cannot write 'parquet'"),
        ({"codec": "vp9"}, "cannot be 'vp9'"),
        ({"resume": True, "overwrite": True}, "Give one"),
        ({"schema": {"action": {"shape": [7]}}}, "entry for action is not understood"),
        ({"schema": {"map": {"dtype": "int8", "shape": [10**6] * 2}}}, "past the limit"),
        ({"schema": {"a": {"dtype": "video", "shape": [3, 40, 40]}}}, "not a camera's form"),
        ({"schema": {"a": {"dtype": "video", "shape": [8, 8, 3]}}, "codec": "av1"}, "8x8"),
        ({"schema": {"a": {"dtype": "int8", "shape": []}}, "action": "b"}, "'b' is not a field"),
    ],
)
def test_what_cannot_work_is_refused_before_recording(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        start(tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_what_is_there_is_replaced_only_on_request_and_only_if_it_is_a_dataset(tmp_path):
    with start(tmp_path / "out") as recorder:
        record(recorder, 0, 2)
        with pytest.raises(DemoreelError, match="Another demoreel process"):
            start(tmp_path / "out", resume=True)
    with pytest.raises(DemoreelError, match="already exists"):
        start(tmp_path / "out")
    with pytest.raises(DemoreelError, match="is not a dataset"):
        start(tmp_path / "out/meta", overwrite=True)
    with start(tmp_path / "out", overwrite=True) as recorder:
        record(recorder, 5, 3)
        assert_holds(tmp_path / "out", [2])
    assert_holds(tmp_path / "out", {5: 3})


def test_an_episode_of_another_dataset_can_be_added(tmp_path):
    source = in_memory([arrays(0, 4) | {"language_instruction": ["task 0"] * 4}])
    with start(tmp_path / "out", schema=source.schema) as recorder:
        recorder.add_episode(source[0])
    assert_holds(tmp_path / "out", [4])


def test_the_first_frame_does_not_wait_for_the_writer_to_be_imported(tmp_path):
    script = """
import sys, demoreel
recorder = demoreel.create(sys.argv[1], fps=10)
assert "demoreel.formats.lerobot.writer" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "out"], check=True)


@pytest.mark.parametrize(
    ("format", "group"), [("robomimic", "data/demo_0/obs"), ("aloha", "observations")]
)
def test_hdf5_keeps_names_that_differ_only_in_case(tmp_path, format, group):
    with start(tmp_path / "out", format) as recorder:
        recorder.add_episode({"obs": {"a_b": [[1.0]], "A_B": [[2.0]]}, "actions": [[0.0]]})
    (path,) = (tmp_path / "out").glob("*.hdf5")
    with h5py.File(path) as file:
        assert [file[group][name][0, 0] for name in ("a_b", "A_B")] == [1, 2]
