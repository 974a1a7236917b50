import json
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

import demoreel
from demoreel import DamagedDataError, DemoreelError, Loader, UsageError, Windows
from demoreel.cli.main import commands
from demoreel.formats.cache import part, writer
from support import sources
from support.memory import in_memory, numbered
from support.painted import read_paint


@pytest.fixture
def build(tmp_path):
    return lambda source, **options: demoreel.cache(
        source, tmp_path / "cache", workers=1, **options
    )


def manifest(cached):
    return json.loads((cached.path / "cache.json").read_text())


def tables(cached):
    return sorted(cached.path.glob("steps/*.arrow"))


def identity(cached):
    return (cached.path / "cache.json").stat().st_ino, manifest(cached)["build"]


def varied(episode, length):
    rng = np.random.default_rng(episode)
    values = {
        "noise": rng.integers(0, 256, (length, 16, 16, 3), np.uint8),
        "flat": np.full((length, 16, 16, 3), 7, np.uint8)
        + np.arange(length, dtype=np.uint8)[:, None, None, None],
        "depth": np.full((length, 16, 16), 900 + episode, np.uint16),
        "action": rng.normal(size=(length, 2, 3)),
        "half": rng.normal(size=length).astype(np.float16),
        "big_endian": np.arange(length).astype(">i4"),
        "done": np.arange(length) == length - 1,
        "language_instruction": [f"\udcff räum {step} auf" * (step % 2) for step in range(length)],
    }
    return values | ({"sometimes": np.ones((length, 2))} if episode != 1 else {})


@pytest.mark.parametrize("batch_bytes", [1 << 20, 5000])
@pytest.mark.parametrize("store", ["raw", "lossless"])
def test_every_value_comes_back(build, monkeypatch, store, batch_bytes):
    monkeypatch.setattr(writer, "BATCH_BYTES", batch_bytes)
    episodes = [varied(episode, length) for episode, length in enumerate((7, 1, 4))]
    source = in_memory(episodes, attrs=[{"seed": n} for n in range(3)], splits={"val": (2,)})
    cached = build(source, store=store)
    assert (cached.format, cached.fps, list(cached.splits["val"])) == ("cache", 10, [2])
    for number, (episode, values) in enumerate(zip(cached, episodes, strict=True)):
        assert (set(episode), episode.attrs["seed"]) == (set(values), number)
        order = [episode.length - 1, 0, 0, episode.length // 2]
        for name, expected in values.items():
            assert episode[name][:].tolist() == np.array(expected).tolist()
            assert episode[name][order].tolist() == np.array(expected)[order].tolist()
    codings = {name: field["coding"] for name, field in manifest(cached)["fields"].items()}
    pays = "lz4" if store == "lossless" else "raw"
    assert (codings["noise"], codings["flat"], codings["depth"]) == ("raw", pays, pays)


def test_any_arrow_reader_opens_it(build):
    cached = build(numbered((2, 1)))
    table = pa.concat_tables(pa.ipc.open_file(str(path)).read_all() for path in tables(cached))
    assert table["observation/state"].to_pylist() == [[0, 0], [0, 1], [1, 0]]


def test_resized_jpeg_frames_are_the_right_ones(build, caplog):
    cached = build(numbered(size=(60, 80)), resize=(40, 48), store="jpeg")
    assert "quality 90, which is lossy" in caplog.text
    for batch in Loader(Windows(cached, {"wrist": [-1, 0]}), 5, shuffle=True):
        assert batch["wrist"].shape[1:] == (2, 40, 48, 3)
        shown = [read_paint(frames[1]) for frames in batch["wrist"]]
        assert shown == [(e, s, 1) for e, s in zip(batch["episode"], batch["step"], strict=True)]


@pytest.mark.parametrize("bgr", ["none", "all"])
def test_a_sources_jpeg_files_are_kept(build, tmp_path, bgr):
    source = demoreel.open(sources.toy(tmp_path), bgr=bgr)
    original, cached = (
        data[2]["observation/image"] for data in (source, build(source, store="jpeg"))
    )
    assert list(cached.stored().files) == list(original.stored().files)
    assert np.array_equal(cached[:], original[:])
    assert (cached[0][0, 0, 0] > 200) == (bgr == "none")


def test_it_is_built_again_only_when_something_has_changed(build, tmp_path, caplog):
    folder = sources.toy(tmp_path)
    first = identity(build(folder))
    assert identity(build(folder)) == first
    assert "out of date" not in caplog.text

    def rebuilt(reason, source=folder, **options):
        caplog.clear()
        cached = build(source, **options)
        assert reason in caplog.text
        return cached

    sources.toy(tmp_path / "new", change=lambda _, record: record["steps/reward"].fill(9))
    for new in sources.shards(tmp_path / "new/toy/1.0.0"):
        new.replace(folder / new.name)
    assert rebuilt("the source has changed")[0]["reward"][0] == 9
    assert rebuilt("have changed", resize=(20, 20))[0]["observation/image"][0].shape == (20, 20, 3)
    cached = rebuilt("the options have changed", store="raw")
    tables(cached)[0].unlink()
    assert len(rebuilt("it is damaged", store="raw")) == 4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "new", "toy"]


def test_a_reader_of_the_old_cache_is_told_and_not_misled(build):
    old = build(numbered((3,)))
    build(demoreel.edit.flip_vertical(numbered((3,))))
    with pytest.raises(demoreel.DemoreelError, match="changed since the dataset was opened"):
        old[0]


def test_a_failed_build_leaves_no_cache_and_keeps_the_old_one(build, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(part.TablePart, "add", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            build(numbered())
    assert not list(tmp_path.iterdir())
    first = identity(build(numbered()))
    monkeypatch.setattr(part.TablePart, "add", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        build(numbered(), store="raw")
    assert identity(build(numbered())) == first


def test_a_damaged_episode_can_be_left_out(build, tmp_path, monkeypatch):
    def spoil(episode, record):
        if episode == 0:
            record["steps/observation/image"][4] = b"\xff\xd8\xff broken"

    monkeypatch.setattr(writer, "BATCH_BYTES", 1)
    folder = sources.toy(tmp_path, change=spoil)
    with pytest.raises(DamagedDataError, match="episode 0, field observation/image, step 4"):
        build(folder, store="jpeg")
    cached = build(folder, store="jpeg", skip_bad=True)
    assert [read_paint(e["observation/image"][2])[:2] for e in cached] == [(1, 2), (2, 2), (3, 2)]


RANK = """
import sys, time, demoreel
from demoreel.formats.cache import writer
make_writer = writer.CacheWriter
def slowly(*arguments):
    print("built")
    time.sleep(0.5)
    return make_writer(*arguments)
writer.CacheWriter = slowly
demoreel.cache
print("ready", flush=True)
sys.stdin.read()
print(len(demoreel.cache(*sys.argv[1:], workers=1)))
"""


def test_ranks_that_start_together_build_it_once(tmp_path):
    command = [sys.executable, "-c", RANK, sources.toy(tmp_path), tmp_path / "cache"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen(command, **pipes) for _ in range(3)]
    assert [rank.stdout.readline() for rank in ranks] == ["ready\n"] * 3
    for rank in ranks:
        rank.stdin.close()
    outputs = []
    for rank in ranks:
        with rank:
            outputs.append(rank.stdout.read())
    assert sorted(outputs) == ["4\n", "4\n", "built\n4\n"]


def test_only_a_cache_is_replaced_unasked(build, tmp_path):
    demoreel.write(numbered(cameras=()), tmp_path / "cache", workers=1)
    with pytest.raises(DemoreelError, match=r"already exists.*overwrite=True"):
        build(numbered())
    assert build(numbered(), overwrite=True).format == "cache"
    folder = sources.toy(tmp_path)
    before = sorted(folder.iterdir())
    with pytest.raises(UsageError, match="overlaps the source"):
        demoreel.cache(folder, folder / "inner" / "cache")
    assert sorted(folder.iterdir()) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(version=2), "cache of version 2"),
        (lambda m: m.update(build="../../x"), "not a cache's manifest"),
        (lambda m: m.update(splits={"val": [9]}), "not a cache's manifest"),
        (lambda m: m["tables"][0]["episodes"][0].__setitem__(0, 10**15), "not a cache's manifest"),
        (lambda m: m["fields"]["action"].update(shape=[1 << 40]), "past the limit"),
        (lambda m: m["fields"]["action"].update(shape=[4]), "does not match cache.json"),
        (lambda m: m["tables"][0]["episodes"][0].__setitem__(1, 99), "cannot be read"),
        (lambda m: m["fields"]["observation/top"].update(shape=[41, 40, 3]), "another size"),
    ],
)
def test_a_wrong_manifest_gets_one_clear_error(build, change, message):
    cached = build(numbered((2,)))
    content = manifest(cached)
    change(content)
    (cached.path / "cache.json").write_text(json.dumps(content))
    with pytest.raises(DemoreelError, match=message):
        Windows(demoreel.open(cached.path), ["action", "top"])[0]


def test_a_table_that_was_cut_short_is_noticed_before_training(build):
    cached = build(numbered())
    os.truncate(tables(cached)[0], 1000)
    with pytest.raises(DamagedDataError, match=r"has 1,000 bytes.*Build the cache again"):
        Windows(demoreel.open(cached.path), ["action"])


def test_the_command(tmp_path):
    arguments = ["cache", str(sources.toy(tmp_path)), str(tmp_path / "cache"), "--workers", "1"]
    arguments += ["--resize", "20x30"]

    def run(*more):
        return CliRunner().invoke(commands, [*arguments, *more])

    assert "Dry run: would write 4 episodes" in run("--dry-run").output
    assert [path.name for path in tmp_path.iterdir()] == ["toy"]
    assert "Wrote 4 episodes (18 steps" in run().output
    assert run().output.endswith("cache is up to date.\n")
    assert demoreel.open(tmp_path / "cache").schema["observation/image"].shape == (20, 30, 3)
    assert [run(*wrong).exit_code for wrong in (["--store", "png"], ["--jpeg-quality", "9"])] == [
        2,
        2,
    ]
