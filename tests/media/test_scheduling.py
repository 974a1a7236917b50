"""As root, SVT-AV1 asks for real-time priority, which must not outlast its opening."""

import _thread
import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from demoreel.media.scheduling import same_scheduling
from support import sources
from support.recording import frame, start

REAL_TIME = os.SCHED_FIFO, os.sched_param(99)
ASK = "import os; print(os.sched_getscheduler(0))"
TRY = "import os; os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(99))"


@pytest.fixture(scope="module", autouse=True)
def _may_take_real_time():
    if subprocess.run([sys.executable, "-c", TRY], capture_output=True, check=False).returncode:
        pytest.skip("this user cannot take real-time priority")


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize(("policy", "priority"), [(os.SCHED_OTHER, 0), (os.SCHED_FIFO, 3)])
def test_writing_av1_leaves_the_caller_and_its_children_as_they_were(
    tmp_path, convert, policy, priority
):
    def write():
        os.sched_setscheduler(0, policy, os.sched_param(priority))
        convert(sources.toy(tmp_path), codec="av1")
        child = subprocess.check_output([sys.executable, "-c", ASK])
        return os.sched_getscheduler(0), os.sched_getparam(0).sched_priority, int(child)

    assert in_a_thread(write) == (policy, priority, policy)


def test_recording_av1_takes_no_priority_over_the_robots_loop(tmp_path):
    with start(tmp_path / "out", "lerobot", codec="av1") as recorder:
        for step in range(4):
            recorder.add_frame(frame(0, step))
        recorder.save_episode(task="reach")
        assert os.sched_getscheduler(0) == os.SCHED_OTHER
    assert os.sched_getscheduler(0) == os.SCHED_OTHER


def test_an_encoders_threads_lose_the_priority_and_the_programs_keep_it():
    ids, done = queue.SimpleQueue(), threading.Event()

    def wait():
        ids.put(threading.get_native_id())
        done.wait()

    def open_as_svt_av1_does():
        with same_scheduling():
            os.sched_setscheduler(0, *REAL_TIME)
            _thread.start_new_thread(wait, ())
            native = ids.get()
            threading.Thread(target=wait).start()
            programs = ids.get()
        return [os.sched_getscheduler(thread) for thread in (0, native, programs)]

    try:
        seen = in_a_thread(open_as_svt_av1_does)
    finally:
        done.set()
    assert seen == [os.SCHED_OTHER, os.SCHED_OTHER, os.SCHED_FIFO]
