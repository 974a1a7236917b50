"""Every format reads from S3 as it does from disk, and every command that takes a source works."""

import pickle

import numpy as np
import pytest
from click.testing import CliRunner

import demoreel
from demoreel.cli.main import commands
from support import hdf5_files, memory, sources
from support.services import files_of

pytestmark = pytest.mark.oracle

TARGETS = {
    "lerobot": "set",
    "lerobot-v2.1": "set",
    "rlds": "set",
    "robomimic": "set.hdf5",
    "zarr": "set",
    "zarr in a zip": "set.zip",
}


def assert_same(remote, local):
    assert (remote.format, remote.fps, remote.splits) == (local.format, local.fps, local.splits)
    assert list(remote.schema) == list(local.schema)
    assert sorted(remote.side_files) == sorted(local.side_files)
    assert demoreel.diff(pickle.loads(pickle.dumps(remote)), local, min_psnr=np.inf, workers=2).same


@pytest.mark.parametrize("kind", TARGETS)
def test_what_demoreel_wrote(s3, tmp_path, kind):
    format, local = kind.split()[0], tmp_path / "written" / TARGETS[kind]
    demoreel.write(memory.numbered((3, 2), cameras=("top",)), local, format, workers=1)
    url = s3.put(f"s3://formats/{kind}", files_of(local.parent))
    remote = demoreel.open(f"{url}/{local.name}")
    assert remote.provenance.name == "memory"
    assert_same(remote, demoreel.open(local))


@pytest.mark.parametrize("pattern", ["", "/episode_*.hdf5", "/episode_1.hdf5"])
def test_aloha_as_a_folder_a_glob_and_a_file(s3, tmp_path, pattern):
    hdf5_files.write_aloha(folder := tmp_path / "fold", (3, 2))
    remote = demoreel.open(s3.put("s3://formats/fold", files_of(folder)) + pattern)
    assert_same(remote, demoreel.open(f"{folder}{pattern}"))


def test_info_render_and_cache_and_then_no_network(s3, tmp_path):
    source = sources.toy(tmp_path, {"train": [[3], [2]]})
    url = s3.put("s3://commands/toy", files_of(source))
    runs = {
        "info": [],
        "render": [tmp_path / "videos", "--workers=1"],
        "cache": [tmp_path / "cached", "--workers=1"],
    }
    for command, others in runs.items():
        result = CliRunner().invoke(commands, [command, url, "--fps=10", *map(str, others)])
        assert result.exit_code == 0, result.output
    assert len(list((tmp_path / "videos").rglob("*.mp4"))) == 4
    uploaded = s3.put("s3://commands/cached", files_of(tmp_path / "cached"))
    with pytest.raises(demoreel.UsageError, match="Copy it to a local disk"):
        demoreel.open(uploaded)[0]["action"][:]
    s3.reset_counts()
    np.testing.assert_array_equal(
        demoreel.open(tmp_path / "cached")[1]["action"][:], sources.action(1, 2)
    )
    assert not s3.requests
