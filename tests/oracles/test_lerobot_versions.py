"""lerobot 0.7.1 and 0.3.3 each write a dataset, and read what we make of the other's."""

import json

import numpy as np
import pyarrow as pa
import pytest

import demoreel
from oracles.comparing import BACKENDS
from oracles.conftest import SCRIPTS
from support import hdf5_files, lerobot_files
from support.painted import read_paint

pytestmark = pytest.mark.oracle

TOP = "observation.images.top"
SUBTASK = {"role": "assistant", "content": "grasp", "style": "subtask", "timestamp": 0.5}


def with_language(root):
    cell = [SUBTASK | {"camera": TOP, "tool_calls": ['{"name": "say"}']}]
    for path in root.glob("data/*/*"):
        change = lerobot_files.with_column("language_persistent", lambda t: [cell] * len(t))
        lerobot_files.change_table(path, change)
    declared = {"language_persistent": {"dtype": "language", "shape": [1], "names": None}}
    lerobot_files.change_info(root, lambda info: info["features"].update(declared))
    return root


@pytest.fixture(scope="module")
def folders(run_tool, tmp_path_factory):
    root = tmp_path_factory.mktemp("versions")
    found = {"v3": root / "v3", "v2": root / "v2"}
    run_tool("lerobot", SCRIPTS / "lerobot_record.py", found["v3"])
    run_tool("lerobot033", SCRIPTS / "lerobot_record.py", found["v2"])
    made = {
        "aloha": hdf5_files.write_aloha(root / "aloha"),
        "robomimic": hdf5_files.write_robomimic(root / "robomimic.hdf5"),
        "b-frames": lerobot_files.write_lerobot(
            root / "b", "v2.0", (13, 14), encoding="h264-b-frames"
        ),
        "language": with_language(lerobot_files.write_lerobot(root / "language")),
    }
    for name, source in (found | made).items():
        for version, format in (("v3", "lerobot"), ("v2", "lerobot-v2.1")):
            out = found[f"{name} as {version}"] = root / f"{name}-{version}"
            demoreel.write(demoreel.open(source), out, format, workers=1)
    return found


@pytest.fixture(scope="module")
def new_saw(folders, read_with):
    return read_with(
        "lerobot", {name: path for name, path in folders.items() if name.endswith("v3")}
    )


@pytest.fixture(scope="module")
def old_saw(folders, read_with):
    return read_with("lerobot033", {n: path for n, path in folders.items() if n.endswith("v2")})


def in_order(rows):
    return rows if isinstance(rows, list) else [rows[index] for index in sorted(rows)]


def assert_same_rows(found, expected, keys, pixel_rounding=0):
    for index, (row, original) in enumerate(zip(in_order(found), in_order(expected), strict=True)):
        for key in set(keys) - {"task_index"}:
            ours, theirs = np.squeeze(row[key]), np.squeeze(original[key])
            if key == TOP:
                assert np.abs(ours.astype(int) - theirs).max() <= pixel_rounding, index
            elif key == "observation.images.far":
                # lerobot turns codes into millimetres in float32, and rounds a few the other way.
                np.testing.assert_allclose(ours, theirs, atol=1)
                assert np.mean(ours == theirs) > 0.99
            else:
                np.testing.assert_array_equal(ours, theirs, err_msg=f"{key}, row {index}")


@pytest.mark.parametrize("version", ["v3", "v2"])
def test_we_read_what_lerobot_reads(folders, new_saw, old_saw, version):
    dataset = demoreel.open(folders[version])
    assert not dataset.notes
    rows = [{name: e[name][step] for name in e} for e in dataset for step in range(e.length)]
    seen = (new_saw if version == "v3" else old_saw)(version)["pyav"]
    assert set(rows[0]) == set(seen[0]) - {
        "timestamp",
        "frame_index",
        "episode_index",
        "index",
        "task_index",
    }
    assert_same_rows(rows, seen, rows[0])


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_release_reads_the_others_data_with_the_same_frames(new_saw, old_saw, backend):
    new, old = new_saw("v3")["pyav"], old_saw("v2")[backend]
    rounding = 0 if backend == "pyav" else 3
    assert_same_rows(old_saw("v3 as v2")[backend], new, new[0], rounding)
    assert_same_rows(new_saw("v2 as v3")[backend], old, old[0], rounding)
    assert_same_rows(new_saw("v3 as v3")[backend], new, new[0], rounding)
    assert_same_rows(old_saw("v2 as v2")[backend], old, old[0])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("name", "camera", "lengths", "action"),
    [
        ("aloha", "cam_high", (5, 3, 4), lambda e, n: hdf5_files.numbers(e, n, 14, 30)),
        ("robomimic", "agentview_image", (5, 3, 4), lambda e, n: hdf5_files.numbers(e, n, 7)),
        ("b-frames", "top", (13, 14), lerobot_files.action),
    ],
)
def test_both_releases_read_other_sources(new_saw, old_saw, backend, name, camera, lengths, action):
    actions = np.vstack([action(*pair) for pair in enumerate(lengths)]).astype(np.float32)
    painted = [(e, step, 0) for e, length in enumerate(lengths) for step in range(length)]
    for seen in (new_saw(f"{name} as v3"), old_saw(f"{name} as v2")):
        rows = in_order(seen[backend])
        assert [read_paint(row[f"observation.images.{camera}"]) for row in rows] == painted
        np.testing.assert_array_equal([row["action"] for row in rows], actions, strict=True)
        np.testing.assert_allclose(seen["meta"]["stats"]["action"]["std"], actions.std(0), 1e-4)
    np.testing.assert_array_equal(seen["window"], actions[:4])


def test_language_columns_stay_structs_in_v3_and_become_text_in_v2(folders, new_saw, old_saw):
    (entry,) = new_saw("language as v3")["pyav"][0]["language_persistent"]
    assert entry.items() >= SUBTASK.items()
    table = pa.parquet.read_table(next(folders["language as v3"].glob("data/*/*")))
    assert table["language_persistent"][0].as_py()[0]["tool_calls"] == ['{"name": "say"}']
    (entry,) = json.loads(old_saw("language as v2")["pyav"][0]["extra.language_persistent"])
    assert entry.items() >= SUBTASK.items()
