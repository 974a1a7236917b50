"""Stopping a write at every one of its file operations, and carrying on."""

import errno
import os
from contextlib import contextmanager

import pytest

from demoreel import DamagedDataError, DemoreelError
from demoreel.jobs.tasks import WritePart
from support import sources
from support.commands import assert_no_dataset
from support.outputs import digests

pytestmark = pytest.mark.usefixtures("part_per_episode")

STAGING = "out.demoreel-partial"


@contextmanager
def stopping_at_part(number, error=KeyboardInterrupt):
    original = WritePart.__call__

    def call(self, job, tick):
        if self.part.start == number:
            raise error
        original(self, job, tick)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(WritePart, "__call__", call)
        yield


def interrupt(convert, folder, part=2, **options):
    with stopping_at_part(part), pytest.raises(KeyboardInterrupt):
        convert(folder, **options)


def test_a_power_cut_spoils_no_output(tmp_path, convert, monkeypatch):
    """What was never flushed comes back as zeros of the right size."""
    folder, flushed = sources.toy(tmp_path), set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    interrupt(convert, folder)
    for path in tmp_path.glob(f"{STAGING}/parts/*/*"):
        if path.stat().st_ino not in flushed and path.name != "receipt.json":
            path.write_bytes(bytes(path.stat().st_size))

    output = convert(folder)

    assert output.report.parts_reused == 2
    assert digests(output.root) == digests(convert(folder, out="fresh").root)


def test_every_file_of_an_output_is_flushed(tmp_path, convert, monkeypatch):
    flushed = set()

    def note(descriptor):
        status = os.fstat(descriptor)
        flushed.add((status.st_ino, status.st_size))

    monkeypatch.setattr(os, "fsync", note)
    files = [path.stat() for path in convert(sources.toy(tmp_path)).root.rglob("*")]
    assert {(status.st_ino, status.st_size) for status in files} <= flushed


def test_the_output_does_not_depend_on_workers(tmp_path, convert):
    folder = sources.toy(tmp_path)
    assert digests(convert(folder, out="one").root) == digests(convert(folder, workers=3).root)


@pytest.mark.parametrize("change", [{"fps": 20}, {"codec": "hevc"}, {"names": "source"}])
def test_other_options_are_refused_until_overwrite(tmp_path, convert, change):
    folder = sources.toy(tmp_path)
    interrupt(convert, folder)
    with pytest.raises(DemoreelError, match=f"{STAGING} holds an unfinished write.*overwrite=True"):
        convert(folder, **change)
    assert len(list(tmp_path.glob(f"{STAGING}/parts/*/receipt.json"))) == 2
    output = convert(folder, overwrite=True, **change)
    assert output.report.parts_reused == 0
    assert digests(output.root) == digests(convert(folder, out="fresh", **change).root)


def test_a_changed_source_is_refused(tmp_path, convert):
    folder = sources.toy(tmp_path)
    interrupt(convert, folder)
    os.utime(sources.shards(folder)[0], (1, 1))
    with pytest.raises(DemoreelError, match="another source"):
        convert(folder)


def test_repairing_a_shard_keeps_the_parts_of_the_others(tmp_path, convert):
    folder = sources.toy(tmp_path)
    expected = digests(convert(folder, out="fresh").root)
    shard = sources.shards(folder)[1]
    sources.flip_byte(shard, -50)
    with pytest.raises(DamagedDataError, match=f"episode 3.*kept in .*{STAGING}"):
        convert(folder)
    sources.flip_byte(shard, -50)
    output = convert(folder)
    assert output.report.parts_reused == 2
    assert digests(output.root) == expected


def test_skip_bad_may_be_added_but_its_skips_do_not_outlive_it(tmp_path, convert):
    folder = sources.toy(tmp_path)
    sources.flip_byte(sources.shards(folder)[0], -50)
    with pytest.raises(DamagedDataError):
        convert(folder)
    interrupt(convert, folder, part=3, skip_bad=True)
    with pytest.raises(DamagedDataError, match="episode 1"):
        convert(folder)
    assert convert(folder, skip_bad=True).report.parts_reused == 4


def test_a_part_whose_files_were_lost_is_written_again(tmp_path, convert):
    folder = sources.toy(tmp_path)
    interrupt(convert, folder)
    os.truncate(next(tmp_path.glob(f"{STAGING}/parts/*/packets.bin")), 10)
    output = convert(folder)
    assert output.report.parts_reused == 1
    assert digests(output.root) == digests(convert(folder, out="fresh").root)


def test_a_finished_file_that_was_lost_is_made_again_from_the_source(
    tmp_path, convert, monkeypatch
):
    folder = sources.toy(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("demoreel.jobs.steps.write_sidecar", None)
        with pytest.raises(TypeError):
            convert(folder)
    assert not list(tmp_path.glob(f"{STAGING}/parts/*/packets.bin"))
    next(tmp_path.rglob("*.mp4")).unlink()
    assert digests(convert(folder).root) == digests(convert(folder, out="fresh").root)


def test_a_full_disk_keeps_the_finished_parts(tmp_path, convert):
    folder = sources.toy(tmp_path)
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with stopping_at_part(3, full), pytest.raises(DemoreelError, match="no room on the disk"):
        convert(folder)
    assert_no_dataset(tmp_path / "out")
    assert convert(folder).report.parts_reused == 3
