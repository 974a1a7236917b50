import numpy as np
import pytest

import demoreel
from support.damage import DAMAGE, LENGTHS, damaged
from support.painted import read_paint

KINDS = sorted({damage.kind for damage in DAMAGE.values()})
HARMLESS = {"note", "constant-dimension"}


def codes(report):
    return {finding.code for finding in report.findings} - HARMLESS


@pytest.mark.parametrize("kind", KINDS)
def test_a_sound_dataset_has_no_findings(sound, kind):
    report = demoreel.check(sound[kind], deep=True, workers=1)
    assert not codes(report), report
    assert (report.episodes, report.steps) == (4, sum(LENGTHS))


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_found_and_repaired(sound, tmp_path, name):
    damage, root = DAMAGE[name], damaged(name, sound, tmp_path)
    report = demoreel.check(root, deep=damage.deep, workers=1)
    places = [
        (f.file, f.episode, f.field, f.step)[: len(damage.place)]
        for f in report.findings
        if f.code == damage.code
    ]
    assert damage.place in places, report
    if damage.kept is None:
        return
    repaired = demoreel.repair(root, tmp_path / "copy", workers=1)
    assert tuple(repaired.kept) == damage.kept, repaired
    assert damage.code in {f.code for f in (*repaired.mended, *repaired.lost, *repaired.remaining)}
    after = demoreel.check(tmp_path / "copy", deep=True, workers=1)
    assert codes(after) <= {"sudden-jump"}, after
    copy, original = demoreel.open(tmp_path / "copy"), demoreel.open(sound[damage.kind])
    camera = original.schema.with_role(demoreel.Role.CAMERA)[0].name
    (action,) = original.schema.vectors[demoreel.Role.ACTION].parts
    for episode, number in zip(copy, damage.kept, strict=True):
        painted = [read_paint(frame)[:2] for frame in episode[camera]]
        assert painted == [(number, step) for step in range(LENGTHS[number])]
        changed = (episode[action][:] != original[number][action][:]).sum()
        assert changed == ((name, number) == ("flipped action byte", 1))
        assert np.isfinite(episode[action][:]).all()
