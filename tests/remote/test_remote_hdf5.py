"""HDF5 files read where they lie."""

import pytest

import demoreel
from support import hdf5_files as files
from support.painted import read_paint
from support.services import files_of


def test_a_folder_of_episodes(hub, tmp_path):
    url = hub.put("lab/aloha", files_of(files.write_aloha(tmp_path / "in", [2] * 6)))
    data = demoreel.open(url)
    assert (data.format, len(data)) == ("aloha", 6)
    assert read_paint(data[4]["observations/images/cam_left_wrist"][1]) == (4, 1, 1)
    assert len(demoreel.open(f"{url}/episode_[12].hdf5")) == 2


@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}, {"compression": "lzf"}])
def test_a_file_of_demos(hub, tmp_path, storage):
    path = files.write_robomimic(tmp_path / "in/lift.hdf5", masks={"valid": [1]}, **storage)
    data = demoreel.open(f"{hub.put('lab/lift', files_of(path.parent))}/lift.hdf5")
    assert data[2]["obs/agentview_image"].view() is None
    demoreel.write(data, tmp_path / "out.hdf5", "robomimic", workers=1)
    ours, theirs = files.contents(tmp_path / "out.hdf5"), files.contents(path)
    assert {name: value.tolist() for name, value in ours.items() if "@" not in name} == {
        name: value.tolist() for name, value in theirs.items() if "@" not in name
    }
