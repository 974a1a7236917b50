"""Each edit gives the same dataset in place as it gives in a copy."""

import shutil

import numpy as np
import pytest

import demoreel
from demoreel import edit
from support import hdf5_files

EDITS = {
    "reverse": lambda d: d[::-1],
    "trim": lambda d: edit.trim(d, 2),
    "resample": lambda d: edit.resample(d, 25, delta="none"),
    "shift": lambda d: edit.shift_actions(d, 1),
    "resize": lambda d: edit.resize(d, (48, 48)),
    "flip": lambda d: edit.flip_vertical(d, "cam_high"),
    "drop camera": lambda d: edit.drop(d, "cam_high"),
    "drop numbers": lambda d: edit.drop(d, "effort"),
    "rename numbers": lambda d: edit.rename(d, {"effort": "torque"}),
    "swap cameras": lambda d: edit.rename(
        d, {"cam_left_wrist": "cam_right_wrist", "cam_right_wrist": "cam_left_wrist"}
    ),
    "affine": lambda d: edit.affine(d, "action", 2, 1),
    "mirror": lambda d: edit.mirror(d, keep_original=True),
    "subtasks": lambda d: edit.set_labels(d, {1: {"subtasks": [[0, 2, "reach"]], "tags": ["a"]}}),
}
# One format meets every edit, and the others a few each.
CASES = [("lerobot", name) for name in EDITS]
CASES += zip(["lerobot-v2.1", "rlds", "aloha", "zarr"] * 4, EDITS, strict=False)


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    home = tmp_path_factory.mktemp("converted")
    source = hdf5_files.write_aloha(home / "source", (6, 4), size=(40, 40))

    def convert(format):
        if not (home / format).exists():
            demoreel.write(source, home / format, format, workers=1, quiet=True)
        return home / format

    return convert


@pytest.mark.parametrize(("format", "name"), CASES)
def test_an_edit_in_place_equals_an_edited_copy(converted, update, tmp_path, format, name):
    root, copy = shutil.copytree(converted(format), tmp_path / "pick"), tmp_path / "copy"
    demoreel.write(EDITS[name](demoreel.open(root)), copy, format, workers=1, quiet=True)
    update(EDITS[name](demoreel.open(root)), dry_run=True)
    update(EDITS[name](demoreel.open(root)))
    comparison = demoreel.diff(root, copy, min_psnr=np.inf, workers=1, quiet=True)
    assert comparison.same, comparison.first
    assert not demoreel.check(root, deep=True, workers=1, quiet=True).errors
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "pick"]
