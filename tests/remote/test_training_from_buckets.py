"""Batches from a bucket or the Hub equal those from disk, and are fetched ahead of the workers."""

import multiprocessing
import os
import threading
from itertools import islice

import numpy as np
import pytest

import demoreel
from demoreel import DamagedDataError, DemoreelError, Loader, UsageError, Windows
from demoreel.formats.rlds import shard
from demoreel.storage.remote import disk_cache, pages
from demoreel.storage.remote.disk_cache import PAGE_BYTES, DiskCache
from demoreel.train import prefetch
from support import hdf5_files, memory, sources
from support.ros_logs import joints, jpeg, write_log
from support.services import Answer, files_of

LENGTHS, SIZE = (9, 7, 8), (96, 96)


def noise(length, seed):
    """Images that do not compress, so that a file has many pages."""
    return np.random.default_rng(seed).integers(0, 256, (length, *SIZE, 3), np.uint8)


def written(format, name="set", **options):
    def write(folder):
        episodes = [memory.numbered_episode(n, k, SIZE, ("top",)) for n, k in enumerate(LENGTHS)]
        for number, episode in enumerate(episodes):
            [camera] = (key for key in episode if "top" in key)
            episode[camera] = noise(LENGTHS[number], number)
        demoreel.write(
            memory.in_memory(episodes, fps=10), folder / name, format, workers=1, **options
        )
        return name

    return write


def aloha(folder):
    hdf5_files.write_aloha(folder / "set", LENGTHS)
    return "set"


def logs(folder):
    for number, length in enumerate(LENGTHS):
        messages = [jpeg("/cam", 100 * k, image) for k, image in enumerate(noise(length, number))]
        messages += [joints("/arm", 100 * k, {"j": k}) for k in range(length)]
        write_log(folder / "set" / f"run_{number}", messages, "mcap-zstd")
    return "set"


FORMATS = {
    "lerobot": written("lerobot"),
    "lerobot-images": written("lerobot", images=True),
    "lerobot-v2.1": written("lerobot-v2.1"),
    "rlds": written("rlds"),
    "robomimic": written("robomimic", "set.hdf5"),
    "zarr": written("zarr"),
    "zip": written("zarr", "set.zip"),
    "aloha": aloha,
    "mcap": logs,
}


def windows(source):
    data = demoreel.open(source)
    names = [name for name, field in data.schema.items() if not (field.is_text or field.varies)]
    return Windows(data, dict.fromkeys(names, (-1, 0)))


def assert_same(found, expected):
    assert len(found) == len(expected) > 0
    for first, second in zip(found, expected, strict=True):
        assert first.keys() == second.keys()
        for key in first:
            np.testing.assert_array_equal(first[key], second[key], key)


def fetches(service):
    return [request for request in service.requests if "range" in request.headers]


def forget_memory():
    pages._kept.clear()
    shard._checked_example.cache_clear()
    shard._verified.cache_clear()


@pytest.fixture
def workers_requests(monkeypatch):
    """The ranges that a worker had to fetch itself, because no plan had them."""
    asked, fetch = [], pages.RemoteObject._fetch

    def noting(self, numbers, cache):
        if threading.current_thread().name.startswith(("demoreel-loader", "demoreel-pool")):
            asked.append((self.identity, numbers))
        return fetch(self, numbers, cache)

    monkeypatch.setattr(pages.RemoteObject, "_fetch", noting)
    monkeypatch.setattr(pages, "_WHOLE_FILE_PAGES", 0)
    return asked


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("format", FORMATS)
def test_batches_equal_the_local_ones(bucket, tmp_path, format, workers_requests, monkeypatch):
    monkeypatch.setenv(prefetch.CACHE_VARIABLE, "0")
    name = FORMATS[format](tmp_path)
    local, remote = windows(tmp_path / name), windows(f"s3://data/{name}")
    for shuffle in (True, "pool"):
        expected = list(Loader(local, 5, shuffle=shuffle, workers=2))
        forget_memory()
        loader = Loader(remote, 5, shuffle=shuffle, workers=2)
        assert_same(list(loader), expected)
        assert not workers_requests

        loader.set_epoch(0)
        batches = iter(loader)
        assert_same(list(islice(batches, 2)), expected[:2])
        resumed = Loader(local, 5, shuffle=shuffle, workers=0)
        resumed.load_state_dict(state := loader.state_dict())
        assert_same(list(resumed), expected[2:])

        def in_child(batches=batches, expected=expected):
            forget_memory()
            assert_same(list(batches), expected[2:])

        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        child.join(60)
        assert child.exitcode == 0
        assert_same(list(batches), expected[2:])
        forget_memory()
        loader.load_state_dict(state)
        assert_same(list(loader), expected[2:])


def test_a_batch_for_pytorch_s_loader_is_fetched_by_plan(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv(prefetch.CACHE_VARIABLE, "0")
    name = FORMATS["rlds"](tmp_path)
    remote, planned = windows(f"s3://data/{name}"), []
    monkeypatch.setattr(pages, "planned_pages", lambda read, least: planned.append(read))
    assert_same(remote.__getitems__([20, 3]), windows(tmp_path / name).__getitems__([20, 3]))
    assert len(planned) == 4


def test_a_mixture_of_the_hub_and_a_local_set(hub, tmp_path, monkeypatch, workers_requests):
    monkeypatch.setenv("DEMOREEL_CACHE", str(tmp_path / "cache"))
    folder = tmp_path / FORMATS["lerobot"](tmp_path)
    remote, local = windows(hub.put("lab/set", files_of(folder))), windows(folder)
    forget_memory()
    hub.reset_counts()
    mixed = [demoreel.Mixture([first, local], align=False) for first in (remote, local)]
    assert_same(*(list(Loader(each, 6, shuffle=True, workers=2)) for each in mixed))
    assert not workers_requests
    # Only these count toward the Hub's rate limit, and each file's link is known by now.
    assert fetches(hub)
    assert not [r for r in hub.requests if "/resolve/" in r.path and r.path.endswith(".mp4")]


def test_neighbours_are_merged_and_ranges_are_fetched_side_by_side(bucket, tmp_path):
    assert pages.merged([0, 1, 3, 6, 7], gap=1) == [range(4), range(6, 8)]
    assert pages.merged(range(130), gap=0) == [range(128), range(128, 130)]
    remote = windows(f"s3://data/{FORMATS['lerobot-v2.1'](tmp_path)}")
    list(Loader(remote, 24, workers=0))
    forget_memory()
    pages.disk = None
    (tmp_path / "cache" / disk_cache.FILE_NAME).write_bytes(b"")
    together, answer = threading.Barrier(3), bucket.answer
    met = []

    def when_three_wait(request):
        if not met:
            together.wait(30)
            met.append(request)
        return answer(request)

    bucket.answer = when_three_wait
    list(Loader(remote, 24, workers=0))
    assert met
    assert not together.broken


@pytest.fixture
def long_video(tmp_path):
    """Return the name of a dataset with one video of 300 frames, and the video's size."""
    episode = memory.numbered_episode(0, 300, SIZE, ("top",))
    [camera] = (key for key in episode if "top" in key)
    episode[camera] = noise(300, 0)
    data = memory.in_memory([episode], fps=10)
    demoreel.write(data, tmp_path / "set", "lerobot", quality="lossless", workers=1)
    [video] = (tmp_path / "set").rglob("*.mp4")
    return "set", video.stat().st_size


@pytest.mark.parametrize("gigabytes", ["1", "0"])
def test_a_block_is_fetched_whole_on_its_third_miss_if_the_cache_can_keep_it(
    bucket, tmp_path, monkeypatch, long_video, gigabytes
):
    monkeypatch.setenv(prefetch.CACHE_VARIABLE, gigabytes)
    monkeypatch.setattr(prefetch, "_MOST_SAMPLES_AHEAD", 0)
    name, size = long_video
    remote = windows(f"s3://data/{name}")
    bucket.reset_counts()
    found = list(Loader(remote, 1, shuffle=True, workers=0))
    assert_same(found, list(Loader(windows(tmp_path / name), 1, shuffle=True)))
    megabytes = -(-size // 2**20)
    requests = sum(".mp4" in request.path for request in fetches(bucket))
    # Three misses a megabyte, and a few for the file's index. Otherwise one for every few pages.
    assert requests <= 3 * megabytes + 6 if gigabytes == "1" else requests > 5 * megabytes


def test_planning_stops_while_all_is_cached_and_resumes_on_a_miss(
    bucket, tmp_path, monkeypatch, long_video
):
    monkeypatch.setenv(prefetch.CACHE_VARIABLE, "0")
    monkeypatch.setattr(prefetch, "_MOST_SAMPLES_AHEAD", 0)
    monkeypatch.setattr(prefetch, "_CACHED_SAMPLES", 20)
    loader = Loader(windows(f"s3://data/{long_video[0]}"), 2, shuffle=True, workers=0)
    list(loader)
    planned, plan = [], prefetch._plan
    monkeypatch.setattr(prefetch, "_plan", lambda *given: planned.append(1) or plan(*given))
    batches = iter(loader)
    list(islice(batches, 50))
    # Ten batches of two, and one that was planned ahead.
    assert len(planned) == 11
    forget_memory()
    list(islice(batches, 10))
    # The first batch misses, and the second is handed over before that is seen.
    assert len(planned) >= 11 + 8


def test_a_second_run_reads_the_disk_until_a_file_changes(bucket, tmp_path):
    name = FORMATS["rlds"](tmp_path)

    def batches(source):
        forget_memory()
        samples = windows(source)
        bucket.reset_counts()
        return list(Loader(samples, 8, shuffle=True, workers=1))

    assert_same(batches("s3://data/set"), expected := batches(tmp_path / name))
    assert_same(batches("s3://data/set"), expected)
    assert not bucket.requests
    assert (tmp_path / "cache" / disk_cache.FILE_NAME).stat().st_mode & 0o077 == 0
    [file] = (tmp_path / name).rglob("*.tfrecord*")
    sources.flip_byte(file, file.stat().st_size // 2)
    with pytest.raises(DamagedDataError, match="fails its checksum"):
        batches("s3://data/set")


def test_rlds_is_neither_scanned_first_nor_fetched_whole_again(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv(prefetch.CACHE_VARIABLE, "0")
    images = np.random.default_rng(0).integers(0, 256, (2, 60, 128, 128, 3), np.uint8)
    episodes = [{"top": each, "action": np.zeros((60, 2), np.float32)} for each in images]
    demoreel.write(demoreel.from_episodes(episodes, fps=10), tmp_path / "set", "rlds", workers=1)
    size = sum(file.stat().st_size for file in (tmp_path / "set").rglob("*.tfrecord*"))
    for is_first_run in (True, False):
        forget_memory()
        bucket.reset_counts()
        samples = Windows(demoreel.open("s3://data/set"), ["observation/top"], skip=(30, 29))
        assert len(samples) == 2
        assert bucket.bytes_sent < size / 8
        [batch] = Loader(samples, 2, workers=1)
        np.testing.assert_array_equal(batch["observation/top"], images[:, 30])
        assert bucket.bytes_sent > size if is_first_run else bucket.bytes_sent < size / 8


def test_an_outage_ends_training_with_one_error_and_few_requests(
    bucket, tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv(prefetch.CACHE_VARIABLE, "0")
    remote = windows(f"s3://data/{FORMATS['lerobot-v2.1'](tmp_path)}")
    forget_memory()
    bucket.reset_counts()
    bucket.fault = lambda request: Answer(429, b"", [("Retry-After", 45)])
    with pytest.raises(DemoreelError, match=r"cannot be reached.*HTTP 429"):
        list(Loader(remote, 8, shuffle=True, workers=2))
    assert len(bucket.requests) <= 9 + 2 * len(LENGTHS)
    assert not capfd.readouterr().err


def test_a_wrong_cache_size_is_refused(bucket, tmp_path, monkeypatch):
    url = f"s3://data/{aloha(tmp_path)}"
    for text in ("lots", "-1", "inf"):
        monkeypatch.setenv(prefetch.CACHE_VARIABLE, text)
        with pytest.raises(UsageError, match=f"DEMOREEL_REMOTE_CACHE_GB cannot be '{text}'"):
            windows(url)


def page_of(number):
    return number.to_bytes(4, "little") * (PAGE_BYTES // 4)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_processes_share_the_disk_cache_within_its_bound(tmp_path):
    def churn(seed):
        cache, hits = DiskCache(tmp_path, 1_100_000), 0
        for number in np.random.default_rng(seed).integers(40, size=600).tolist():
            page = cache.get(b"%d" % number)
            assert page in (None, page_of(number))
            hits += bool(page)
            cache.put(b"%d" % number, page_of(number))
        assert hits > 50

    children = [multiprocessing.get_context("fork").Process(target=churn, args=[n]) for n in (1, 2)]
    for child in children:
        child.start()
    churn(0)
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0]
    assert [file.stat().st_size <= 1_100_000 for file in tmp_path.iterdir()] == [True]


def test_a_torn_page_is_a_miss_and_a_useless_folder_holds_nothing(tmp_path, caplog, monkeypatch):
    cache = DiskCache(tmp_path, 600_000)
    cache.put(b"key", page_of(7))
    assert DiskCache(tmp_path, 600_000).get(b"key") == page_of(7)
    sources.flip_byte(tmp_path / disk_cache.FILE_NAME, 30_000)
    assert cache.get(b"key") is None
    cache.put(b"key", page_of(7))
    assert cache.get(b"key") == page_of(7)

    nearly_full = os.statvfs_result((4096, 4096, 10**6, 1000, 1000, 0, 0, 0, 0, 255))
    monkeypatch.setattr(os, "fstatvfs", lambda descriptor: nearly_full)
    cache.put(b"other", page_of(8))
    assert cache.get(b"other") is None

    useless = DiskCache(tmp_path / disk_cache.FILE_NAME / "below a file", 600_000)
    useless.put(b"key", page_of(7))
    monkeypatch.undo()
    assert (useless.get(b"key"), useless.usable_bytes()) == (None, 0)
    assert "Set DEMOREEL_CACHE" in caplog.text
