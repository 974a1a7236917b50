"""lerobot reads what was recorded, adopted, and added to a dataset of its own."""

import shutil

import pytest

import demoreel
from demoreel.storage.transaction import Transaction
from support.outputs import expected_paint
from support.painted import read_paint
from support.recording import CAMERA, arrays, frame, packets_in, record, start, write_video

pytestmark = pytest.mark.oracle

LENGTHS = {"appended": [5, 3, 4], "recorded": [3, 15, 4]}


@pytest.fixture(scope="module")
def seen(tmp_path_factory, run_script, read_with):
    home = tmp_path_factory.mktemp("recordings")
    run_script("lerobot_two_episodes.py", home / "appended")
    packets = packets_in(*sorted(home.glob("appended/videos/**/*.mp4")))
    with demoreel.create(home / "appended", resume=True, workers=1) as recorder:
        for step in range(4):
            recorder.add_frame(frame(2, step, size=80))
        recorder.save_episode("task 2")
    assert packets_in(*sorted(home.glob("appended/videos/**/*.mp4")))[:8] == packets

    with start(home / "recorded") as recorder:
        record(recorder, 0, 3)
        video = write_video(home / "camera.mp4", 1, 15)
        recorder.add_episode(arrays(1, 15) | {CAMERA: video}, task="task 1")
        record(recorder, 2, 4)

    # What a kill would leave once the new tables have arrived, and the new videos have not.
    shutil.copytree(home / "recorded", home / "changing")
    place = Transaction._place

    def keep_the_moment(transaction, new, path):
        if path.suffix == ".mp4" and not (home / "half").exists():
            shutil.copytree(home / "changing", home / "half")
        place(transaction, new, path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Transaction, "_place", keep_the_moment)
        demoreel.write(home / "appended", home / "changing", overwrite=True, workers=1)
    return read_with("lerobot", {name: home / name for name in (*LENGTHS, "half")})


def test_lerobot_refuses_a_half_applied_change(seen):
    with pytest.raises(AssertionError, match="JSONDecodeError"):
        seen("half")


@pytest.mark.parametrize("backend", ["torchcodec", "pyav"])
@pytest.mark.parametrize("name", LENGTHS)
def test_lerobot_reads_every_step(seen, name, backend):
    steps, expected = seen(name)[backend], expected_paint(LENGTHS[name])
    assert [read_paint(step[CAMERA]) for step in steps] == expected
    assert [step["action"].tolist() for step in steps] == [[e, k, k / 8] for e, k, _ in expected]
    assert [step["task"] for step in steps] == [f"task {e}" for e, _, _ in expected]
    assert seen(name)["meta"]["stats"]["action"]["max"][0] == 2
