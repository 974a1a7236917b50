import demoreel
from support.damage import DATA, VIDEO, cell, shifted_span, write_sound


def test_a_dataset_on_the_hub_is_checked_and_repaired(hub, tmp_path):
    root = write_sound(tmp_path)["v3"]
    shifted_span(1, 5)(root)
    cell(DATA, "index", 30, 3)(root)
    files = {str(f.relative_to(root)): f.read_bytes() for f in root.rglob("*") if f.is_file()}
    address = hub.put("lab/shifted", files)
    report = demoreel.check(address, deep=True, workers=1)
    assert [(f.code, f.file, f.episode) for f in report.errors] == [
        ("shifted-video", VIDEO, 1),
        ("wrong-index", DATA, 2),
    ]
    assert list(demoreel.repair(address, tmp_path / "copy", workers=1).kept) == [0, 1, 2, 3]
    assert demoreel.check(tmp_path / "copy", deep=True, workers=1).ok
