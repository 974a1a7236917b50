"""Sources in moto's S3 server, through a proxy, and in a stand-in for Google Cloud Storage."""

import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import demoreel
from demoreel import DamagedDataError, DemoreelError, UsageError
from demoreel.api.paths import source_paths
from demoreel.cli.main import commands
from demoreel.storage.lru_cache import LRUCache
from demoreel.storage.remote import pages
from demoreel.storage.source_file import SourceFile
from support import sources
from support.commands import succeeds
from support.services import CUT, DROP, Answer, files_of, free_port, signature

pytestmark = pytest.mark.oracle

SLOW_DOWN = Answer(503, b"<Error><Code>SlowDown</Code></Error>")
DENIED = Answer(403, b"<Error><Code>AccessDenied</Code><Message>notASecret</Message></Error>")
NOISE = np.random.default_rng(0).bytes(24 << 20)


def remote_file(url):
    return SourceFile.find(*source_paths([url]))


def fetches(service):
    return [request for request in service.requests if "range" in request.headers]


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return sources.toy(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def noise(moto):
    return moto.put("s3://noise", {"big.bin": NOISE}) + "/big.bin"


def test_one_episode_out_of_80_does_not_download_the_set(s3, tmp_path, convert):
    def pad(number, record):
        record["episode_metadata/file_path"] = ["x" * 400_000]

    folder = sources.toy(tmp_path, {"train": [[2] * 10] * 8}, size=(16, 16), change=pad)
    files = files_of(folder)
    data = demoreel.open(s3.put("s3://oxe/toy/1.0.0", files), fps=10)
    assert demoreel.info(data)["damage"] == []
    assert s3.bytes_sent < 20_000
    convert(demoreel.edit.select(data, episodes="43"))
    np.testing.assert_array_equal(
        demoreel.open(tmp_path / "out")[0]["action"][:], sources.action(43, 2)
    )
    assert {r.path[-14:] for r in fetches(s3) if "tfrecord" in r.path} == {"00004-of-00008"}
    assert len(s3.requests) < 25
    assert s3.bytes_sent < sum(map(len, files.values())) / 20


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_flaky_service_gives_the_same_output(request, scheme, toy, tmp_path, convert, waits):
    service = request.getfixturevalue({"s3": "s3", "gs": "gcs"}[scheme])
    url = service.put(f"{scheme}://flaky/a b/toy/1.0.0", files_of(toy) | {"LICENCE": b"CC"})
    met = service.fail_every(2, DROP, SLOW_DOWN, CUT)
    convert(url.removesuffix("/1.0.0") + "/", out="remote")
    convert(toy, out="local")
    assert len(met) >= 6
    remote, local = files_of(tmp_path / "remote"), files_of(tmp_path / "local")
    assert remote["sidecar/source/LICENCE"] == b"CC"
    assert all(remote[name] == local[name] for name in local if name.startswith(("data", "videos")))
    assert not any(map(signature, service.requests))


def test_the_command_reads_a_bucket_in_several_processes(s3, toy, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "notAKey")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "notASecret")

    def pad(number, record):
        record["episode_metadata/file_path"] = ["x" * 1_100_000]

    url = s3.put("s3://private/toy", files_of(sources.toy(tmp_path, change=pad)), public=False)
    result = succeeds("convert", url, tmp_path / "out", "--fps=10", "--workers=2")
    assert [episode.length for episode in demoreel.open(tmp_path / "out")] == [5, 3, 4, 6]
    assert all("notAKey" in signature(request) for request in s3.requests)
    assert all(line.startswith(("note: ", "assumption: ")) for line in result.stderr.splitlines())
    left = [*files_of(tmp_path / "out").values(), pickle.dumps(demoreel.open(url))]
    for data in [*left, result.stdout.encode()]:
        assert b"notAKey" not in data
        assert b"notASecret" not in data


def test_a_shard_that_is_cut_short_is_found_before_any_work(s3, toy):
    files = files_of(toy)
    name = sources.shards(toy)[1].name
    [damage] = demoreel.info(s3.put("s3://short/toy", files | {name: files[name][:-9]}))["damage"]
    assert damage.startswith(f"s3://short/toy/{name}, episode 3: the shard is cut short")


def test_an_outage_is_never_taken_for_damage(s3, toy, convert, waits, tmp_path):
    data = demoreel.open(s3.put("s3://outage/toy", files_of(toy)), fps=10)
    s3.fault = lambda request: SLOW_DOWN if "00001-of" in request.path else None
    with pytest.raises(
        DemoreelError, match=r"00001-of-00002 cannot be reached.*HTTP 503"
    ) as caught:
        convert(data, skip_bad=True)
    assert not isinstance(caught.value, DamagedDataError)
    assert not (tmp_path / "out").exists()
    assert 0.1 < waits[0] < 0.4
    assert 16 <= waits[-1] <= 48


def test_an_endpoint_that_never_answers_is_given_up_soon(s3, monkeypatch, waits):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(DemoreelError, match=r"s3://any/data cannot be reached.*no connection"):
        demoreel.open("s3://any/data")
    assert sum(waits) < 2


def test_refusals_name_the_remedy_and_no_secret(s3, toy, monkeypatch):
    url = s3.put("s3://closed/toy", files_of(toy), public=False)
    with pytest.raises(DemoreelError, match=r"dataset_info\.json: access is denied.*AWS_PROFILE"):
        demoreel.open(url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "notAKey")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "notASecret")
    s3.fault = lambda request: DENIED
    result = CliRunner().invoke(commands, ["info", url, "--debug"])
    assert "s3://closed/toy: access is denied (HTTP 403)" in result.stderr
    assert "notA" not in result.output


def test_stale_credentials_do_not_hide_public_data(s3, toy, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "notAKey")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "notASecret")
    s3.fault = lambda request: DENIED if signature(request) else None
    assert demoreel.open(s3.put("s3://public/toy", files_of(toy)))[3].length == 6
    assert sum(bool(signature(request)) for request in s3.requests) == 1


def test_access_to_one_prefix_is_enough(s3, toy):
    url = s3.put("s3://teams/ours/toy", files_of(toy))
    s3.fault = lambda request: (
        None if "ours/toy/" in request.path + request.query.get("prefix", "") else DENIED
    )
    data = demoreel.open(url)
    assert pickle.loads(pickle.dumps(data))[3].length == 6
    assert not data.path.with_name("theirs").exists()


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:notASecret@bucket/data",
        "s3://key:not/ASecret@bucket/data",
        "s3://bucket/data?X-Amz-Signature=notASecret",
        "hf://me:notASecret@datasets/lab/data",
        "hf://datasets/lab/data?token=notASecret",
        "http://me:notASecret@127.0.0.1/data",
    ],
)
def test_credentials_in_a_url_are_refused_and_not_repeated(url):
    with pytest.raises(UsageError) as caught:
        demoreel.open(url)
    assert "ASecret" not in str(caught.value)


def test_wrong_addresses_and_a_missing_extra(s3, toy, monkeypatch):
    url = s3.put("s3://there/toy", files_of(toy))
    for wrong in ("s3://there/to", "s3://absent", "s3://absent/toy"):
        with pytest.raises(DemoreelError, match=r"^s3://\w+(/to)? does not exist"):
            demoreel.open(wrong)
    with pytest.raises(UsageError, match="only a source can be remote"):
        demoreel.write(demoreel.open(url), "s3://there/out")
    monkeypatch.setitem(sys.modules, "botocore.exceptions", None)
    with pytest.raises(DemoreelError, match="s3 extra: pip install"):
        demoreel.open(url)


def test_a_remote_path_answers_as_a_local_one_does(s3, tmp_path):
    files = {"a/ep_10.h5": b"ten", "a/ep_2.h5": b"", "a/b/.zarray": b"{}", "é #+%.txt": b"x\r\ny"}
    for name, data in files.items():
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "set" / name).write_bytes(data)
    [remote] = source_paths([s3.put("s3://paths/set", files | {"a/": b""})])

    def answers(root):
        def names(paths):
            return [path.relative_to(root) for path in sorted(paths)]

        tried = [root / name for name in ("a", "a/b/../ep_2.h5", "nope/x", "a/ep_2.h5/x", *files)]
        return [
            [names(root.glob(pattern)) for pattern in ("*", "*/*.h5", "a/ep_?.h5", "**/.z*")],
            names(root.rglob("*")),
            names((root / "a").iterdir()),
            [(path.exists(), path.is_dir(), path.is_file(), path.suffix) for path in tried],
            [(path.stat().st_size, path.read_bytes(), path.read_text()) for path in tried[4:]],
        ]

    assert answers(remote) == answers(tmp_path / "set")
    s3.reset_counts()
    answers(remote)
    assert not s3.requests
    assert SourceFile.find(remote / "nope") is None
    assert not (remote / "../../noise/big.bin").exists()
    assert [path.name for path in source_paths(["s3://paths/set/*/ep_*.h5"])] == [
        "ep_2.h5",
        "ep_10.h5",
    ]
    assert source_paths([Path("s3://paths/set"), remote]) == [remote, remote]


def test_streaming_uses_large_ranges_and_hopping_small_ones(s3, noise, monkeypatch):
    monkeypatch.setattr(pages, "KEPT_BYTES", 12 << 20)
    monkeypatch.setattr(pages, "_kept", LRUCache(12 << 20, len))
    file = remote_file(noise)
    with file.open() as stream:
        assert b"".join(iter(lambda: stream.read(50_000), b"")) == NOISE
    assert len(fetches(s3)) <= 12
    assert s3.bytes_sent < len(NOISE) + 5_000

    s3.reset_counts()
    for offset in range(0, 10 << 20, 1 << 20):
        assert file.read(offset, 12) == NOISE[offset : offset + 12]
    # They are fetched again, as the first pages have been let go.
    assert s3.bytes_sent == 10 * 65536

    s3.reset_counts()
    with file.fetched(100_000, 900_000):
        assert all(file.read(n, 999) == NOISE[n : n + 999] for n in range(100_000, 999_000, 999))
    assert len(s3.requests) == 1


def test_any_span_reads_right_from_any_thread(s3, noise):
    file = remote_file(noise)
    random = np.random.default_rng(1)
    spans = [(0, 0), (65535, 2), (65536, 65536), (len(NOISE) - 1, 1), (3, 18 << 20)]
    spans += random.integers(0, [20 << 20, 300_000], (20, 2)).tolist()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda span: file.read(*span), spans))
    assert found == [NOISE[offset : offset + size] for offset, size in spans]
    buffer = np.zeros((2, 5), np.uint16)
    file.read_into(7, buffer.data)
    assert buffer.tobytes() == NOISE[7:27]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_parent_and_child_both_read_after_a_fork(s3, noise):
    file = remote_file(noise)
    file.read(0, 1)

    def child():
        assert file.read(5 << 20, 9) == NOISE[5 << 20 :][:9]

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    assert file.read(9 << 20, 9) == NOISE[9 << 20 :][:9]


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_file_that_is_replaced_is_never_mixed_with_the_old_one(request, scheme):
    service = request.getfixturevalue({"s3": "s3", "gs": "gcs"}[scheme])
    url = service.put(f"{scheme}://changing", {"a.bin": bytes(1 << 20)}) + "/a.bin"
    old = remote_file(url)
    assert old.read(0, 2) == b"\0\0"
    service.put(f"{scheme}://changing", {"a.bin": b"\1" * (1 << 20)})
    with pytest.raises(DemoreelError, match="changed while it was being read"):
        old.read(1 << 19, 2)
    new = remote_file(url)
    assert new.read(0, 2) == b"\1\1"
    assert new.stamp != old.stamp
