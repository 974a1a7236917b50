"""`--verify` and `diff` notice what a write loses, whatever the writer or the round trip claims."""

from dataclasses import replace

import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, edit
from demoreel.jobs import preparing
from demoreel.jobs import write as writing
from demoreel.model.labels import NO_LABELS
from demoreel.sidecar.part import SidecarPart
from support import hdf5_files, memory

FORMATS = ["lerobot", "lerobot-v2.1", "rlds", "aloha", "robomimic", "zarr"]


def write(dataset, path, format="lerobot", **options):
    demoreel.write(dataset, path, format, workers=1, quiet=True, **options)
    return demoreel.open(path)


def without_instruction():
    episodes = [memory.numbered_episode(n, 3, cameras=()) for n in range(2)]
    return memory.in_memory([{k: v for k, v in e.items() if "language" not in k} for e in episodes])


@pytest.mark.parametrize("format", ["aloha", "robomimic", "zarr"])
def test_an_instruction_added_after_converting_comes_back(tmp_path, format):
    source = write(without_instruction(), tmp_path / "first", format)
    as_recorded = replace(source, provenance=None)
    converted = write(as_recorded, tmp_path / "lr")
    edited = write(edit.set_task(converted, "fold the towel"), tmp_path / "lr2")
    back = write(edited, tmp_path / "back", format, verify=True)
    assert set(back[1]["language_instruction"]) == {"fold the towel"}
    assert demoreel.diff(edited, back).same
    assert demoreel.diff(edited, source).first.field == "task"


def test_a_round_trip_that_loses_the_instruction_is_not_verified(tmp_path, monkeypatch):
    source = demoreel.open(hdf5_files.write_aloha(tmp_path / "in", cameras=()))
    converted = write(source, tmp_path / "lr")
    # The placeholder's mark is left in place, as a faulty edit would leave it.
    edited = replace(edit.set_task(converted, "fold"), provenance=converted.provenance)
    edited = replace(edited, provenance=replace(edited.provenance, files_may_differ=False))
    with pytest.raises(DemoreelError, match="field task: only A has it"):
        write(edited, tmp_path / "back", "aloha", verify=True)

    restore = preparing.restore
    monkeypatch.setattr(preparing, "restore", lambda *given: edit.drop(restore(*given), "qvel"))
    with pytest.raises(DemoreelError, match=r"qvel: only A has it"):
        write(converted, tmp_path / "back", "aloha", verify=True)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("still_placed", [True, False])
def test_a_writer_that_drops_a_field_is_not_verified(tmp_path, monkeypatch, format, still_placed):
    episode = memory.numbered_episode(0, 3, cameras=()) | {"force": np.arange(3.0)}
    make_writer = writing.find_writer(format)

    def forgetful(dataset, options):
        writer = make_writer(edit.drop(dataset, "force"), options)
        if still_placed:
            writer.placements = make_writer(dataset, options).placements
        return writer

    monkeypatch.setattr(writing, "find_writer", lambda name: forgetful)
    with pytest.raises(DemoreelError, match="field force: only A has it"):
        write(memory.in_memory([episode]), tmp_path / "out", format, verify=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("lost", "named"),
    [({"attrs": dict}, "attribute operator"), ({"labels": lambda: NO_LABELS}, "label spans")],
)
def test_a_lost_attribute_or_label_is_not_verified(tmp_path, monkeypatch, lost, named):
    source = memory.numbered([3], cameras=(), attrs=[{"operator": "a"}])
    source = edit.set_labels(source, {0: {"subtasks": [[0, 2, "reach"]]}})
    encode = SidecarPart.encode
    monkeypatch.setattr(SidecarPart, "encode", lambda s, e, *_, **__: encode(s, e.changed(**lost)))
    with pytest.raises(DemoreelError, match=named):
        write(source, tmp_path / "out", "zarr", verify=True)


@pytest.mark.parametrize("format", FORMATS)
def test_labels_are_stored_and_compared(tmp_path, format):
    plain = memory.numbered([3, 3], cameras=())
    source = edit.set_labels(plain, {1: {"success": False, "subtasks": [[0, 2, "reach"]]}})
    out = write(source, tmp_path / "out", format, verify=True)
    assert (out[1].labels.success, out[1].labels.subtasks[0].text) == (False, "reach")
    assert {(d.kind, d.episode) for d in demoreel.diff(plain, out).differences} == {("label", 1)}
