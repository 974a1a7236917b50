from types import SimpleNamespace

import pytest

import demoreel
from demoreel import DamagedDataError, DemoreelError, UsageError
from demoreel.storage.staging import Staging
from support import sources
from support.outputs import digests
from support.ros_logs import joints, write_log


def test_an_existing_dataset_stays_unless_overwrite_is_given(tmp_path, convert):
    folder = sources.toy(tmp_path)
    before = digests(convert(folder).root)
    with pytest.raises(DemoreelError, match=r"out already exists.*overwrite=True"):
        convert(folder, images=True)
    assert digests(tmp_path / "out") == before
    convert(folder, images=True, overwrite=True)
    assert not (tmp_path / "out/videos").exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "toy"]


def test_a_failed_overwrite_leaves_the_old_dataset(tmp_path, convert):
    folder = sources.toy(tmp_path)
    before = digests(convert(folder).root)
    sources.flip_byte(sources.shards(folder)[1], 900)
    with pytest.raises(DamagedDataError):
        convert(folder, overwrite=True)
    assert digests(tmp_path / "out") == before


@pytest.mark.parametrize(
    "precious", ["out", "out/thesis.tex", "out/meta/info.json", "out/set/1.0.0/dataset_info.json"]
)
def test_overwrite_replaces_only_a_dataset(tmp_path, convert, precious):
    (tmp_path / precious).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / precious).write_text("{}")
    with pytest.raises(DemoreelError, match="is not a dataset"):
        convert(sources.toy(tmp_path), overwrite=True)
    assert (tmp_path / precious).read_text() == "{}"


@pytest.mark.parametrize("out", ["toy/1.0.0", "toy/1.0.0/out", "toy", "link"])
def test_the_source_is_never_the_destination(tmp_path, convert, out):
    folder = sources.toy(tmp_path)
    (tmp_path / "link").symlink_to(folder)
    before = digests(folder)
    with pytest.raises(UsageError, match="overlaps the source"):
        convert(folder, out=out, overwrite=True)
    assert digests(folder) == before


def test_an_empty_folder_a_link_and_new_parents_are_fine(tmp_path, convert):
    folder = sources.toy(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    for out in ("empty", "link", "a/b c/ü:%d"):
        assert len(convert(folder, out=out).painted("observation.images.image")) == 18
    assert (tmp_path / "link").is_symlink()


def test_the_current_folder_can_be_written(tmp_path, convert, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    convert(sources.toy(tmp_path))
    assert len(demoreel.open(".")) == 4


def test_a_path_through_a_file_is_an_error_that_names_it(tmp_path, convert):
    (tmp_path / "file").touch()
    with pytest.raises(DemoreelError, match="file/out cannot be written"):
        convert(sources.toy(tmp_path), out="file/out")


def test_two_writers_do_not_share_a_destination(tmp_path, convert):
    with Staging(tmp_path / "out").locked(), pytest.raises(DemoreelError, match="Another demoreel"):
        convert(sources.toy(tmp_path))


def test_a_disk_that_is_clearly_too_small_is_refused_early(tmp_path, convert, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(DemoreelError, match="100 B is free"):
        convert(sources.toy(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["toy"]


@pytest.mark.parametrize("images", [False, True])
def test_a_dry_run_writes_nothing_and_estimates_the_size(tmp_path, samples, convert, images):
    data = demoreel.open(samples / "rlds/octo_bridge_debug")
    plan = demoreel.write(data, tmp_path / "new/out", dry_run=True, images=images)
    assert not any(tmp_path.iterdir())
    done = convert(data, images=images).report
    assert (plan.episodes, plan.steps, plan.fields) == (50, 500, done.fields)
    assert 0.5 < plan.bytes / done.bytes < 2


def test_skip_bad_reaches_a_log_that_is_given_by_its_path(tmp_path):
    messages = [joints("/arm", 100 * step, {"j": step}) for step in range(100)]
    log = write_log(tmp_path / "run", messages, "mcap-unchunked")
    log.write_bytes(log.read_bytes()[: log.stat().st_size // 2])
    report = demoreel.write(log, tmp_path / "out", skip_bad=True, workers=1)
    assert 25 < report.steps < 75
