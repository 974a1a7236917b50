"""What goes wrong with other tools, and is not covered with any one format."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import demoreel
from demoreel import edit
from demoreel.model.schema import Schema
from support import lerobot_files, memory, sources
from support.outputs import expected_paint

WHEELS_ONLY = """
import sys, demoreel
for path in sys.argv[1:]:
    data = demoreel.open(path)
    print(data[1][data.schema.with_role(demoreel.Role.CAMERA)[0].name][1][4, 4, 0] > 180)
print(sorted({"tensorflow", "torch", "lerobot", "zarr"} & set(sys.modules)))
print({"av.libs" in line for line in open("/proc/self/maps") if "libavcodec" in line})
"""

WATCHED = """
import sys, demoreel
from support import memory
data = memory.numbered([970], cameras=["top"])
sys.addaudithook(lambda event, given: event == "open" and print(given[0]))
demoreel.write(data, sys.argv[1], workers=1)
"""


def run_python(code, *arguments):
    environment = {"PATH": "", "PYTHONPATH": ":".join(sys.path)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="it looks at the process's mapped files")
def test_reading_needs_no_system_ffmpeg_and_no_framework(tmp_path):
    videos = [
        lerobot_files.write_lerobot(tmp_path / codec, lengths=(2, 2), encoding=codec, size=(80, 80))
        for codec in ("h264", "av1")
    ]
    printed = run_python(WHEELS_ONLY, *videos, sources.toy(tmp_path))
    assert printed == ["True", "True", "True", "[]", "{True}"]


def test_frames_reach_the_encoder_without_temporary_image_files(tmp_path):
    opened = [name for name in run_python(WATCHED, tmp_path / "out") if ".py" not in name]
    assert any(name.endswith("packets.bin") for name in opened)
    assert not [name for name in opened if name.endswith((".png", ".jpg"))]
    assert len(opened) < 300
    assert demoreel.open(tmp_path / "out")[0].length == 970


def test_separate_state_keys_are_joined_in_the_declared_order_with_names(convert):
    episode = memory.numbered_episode(0, 2)
    del episode["observation/state"]
    episode["observation/gripper"] = np.full((2, 2), 9, np.float32)
    episode["observation/joint"] = np.arange(28, dtype=np.float32).reshape(2, 14)
    data = memory.in_memory([episode])
    unjoined = convert(data, out="apart")
    assert "there is no `observation.state`" in "".join(n.text for n in unjoined.report.notes)
    assert not demoreel.check(unjoined.root, trainer="lerobot", workers=1).ok
    output = convert(edit.set_state(data, "joint,gripper"))
    assert output.values("observation.state")[1].tolist() == [*range(14, 28), 9, 9]
    assert output.info["features"]["observation.state"]["names"][13:15] == ["joint_13", "gripper_0"]
    assert output.painted("observation.images.top") == expected_paint([2])


@pytest.mark.parametrize("format", ["lerobot", "rlds", "aloha", "robomimic", "zarr"])
def test_an_actions_frame_and_unit_travel_and_unknowns_stay_unknown(tmp_path, format):
    data = memory.numbered([2])
    action = replace(data.schema["action"], frame="base", unit="m", delta=True)
    schema = Schema({**data.schema, "action": action}.values(), data.schema.vectors)
    demoreel.write(replace(data, schema=schema), tmp_path / "out", format, workers=1)
    schema = demoreel.open(tmp_path / "out").schema
    action, state = (schema[schema.vectors[role].parts[0]] for role in ("action", "state"))
    assert (action.frame, action.unit, action.delta) == ("base", "m", True)
    assert (state.frame, state.unit, state.delta) == (None, None, None)
