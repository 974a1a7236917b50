"""The real `huggingface_hub` client, against a stand-in."""

import itertools
import logging
import os
import re
import time
from email.utils import formatdate

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from huggingface_hub import constants

import demoreel
from demoreel import DemoreelError, UsageError
from demoreel.api.no_copy import open_no_copy
from demoreel.cli.main import commands
from demoreel.storage.remote import upload
from support import memory, sources, zarr_buffers
from support.hub import SIGNATURE, TOKEN
from support.services import DROP, LOSE_ANSWER, Answer, files_of

# The client warns of its own call to its HTTP library.
pytestmark = pytest.mark.filterwarnings("ignore:Use 'content=<...>':DeprecationWarning")

SLOW_DOWN = Answer(429, {"error": "slow down"}, [("Retry-After", 40)])


def cli(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)))


def written(folder, lengths=(5, 3, 4), format="lerobot", **described):
    dataset = memory.numbered(lengths, cameras=("top",), **described)
    demoreel.write(dataset, folder, format, workers=1, overwrite=True)
    return folder


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return written(tmp_path_factory.mktemp("pushed") / "towels", name="folding", robot="so101")


def data_files(repo):
    return {
        name: data
        for name, data in repo.files.items()
        if name not in ("README.md", ".gitattributes")
    }


def uploads(hub):
    return [request.body for request in hub.requests if request.method == "PUT"]


def test_an_untagged_repository_opens_by_its_own_version(hub, dataset):
    data = demoreel.open(hub.put("lab/towels", files_of(dataset)))
    assert (data.format, len(data), str(data.path)) == ("lerobot", 3, "hf://datasets/lab/towels")
    np.testing.assert_array_equal(data[1]["observation.state"][:], sources.state(1, 3))
    camera = "observation.images.top"
    np.testing.assert_array_equal(data[2][camera][:], demoreel.open(dataset)[2][camera][:])


def test_a_reader_keeps_the_commit_that_it_opened(hub, tmp_path):
    url = hub.put("lab/toy", files_of(sources.toy(tmp_path / "a", {"train": [[2]]})))
    hub.repos["lab/toy"].tags["first"] = hub.repos["lab/toy"].head
    early = demoreel.open(url)
    hub.put("lab/toy", files_of(sources.toy(tmp_path / "b", {"train": [[4]]})))
    views = [early, demoreel.open(url), demoreel.open(f"{url}@first")]
    assert [data[0].length for data in views] == [2, 4, 2]


def test_one_episode_of_500_files_backs_off_and_fetches_one_file(hub, tmp_path, waits):
    folder = sources.toy(tmp_path, {"train": [[1]] * 500}, size=(16, 16))
    url = hub.put(
        "lab/many", {f"pick/1.0.0/{name}": data for name, data in files_of(folder).items()}
    )
    met = hub.fail_every(3, SLOW_DOWN)
    data = demoreel.open(f"{url}/pick")
    np.testing.assert_array_equal(data[321]["action"][:], sources.action(321, 1))
    shards = {request.path for request in hub.requests if "tfrecord" in request.path}
    assert [name[-14:] for name in shards] == ["00321-of-00500"]
    assert len(hub.requests) < 25
    assert len(waits) == len(met) > 2
    assert min(waits) >= 40


@pytest.mark.parametrize("header", ["date", "RateLimit"])
def test_the_other_ways_to_ask_for_a_wait(hub, dataset, waits, header):
    date = ("Retry-After", formatdate(time.time() + 250, usegmt=True))
    asked = date if header == "date" else ("RateLimit", '"api";r=0;t=250')
    hub.fault = lambda request: Answer(429, {}, [asked]) if len(hub.requests) == 1 else None
    assert len(demoreel.open(hub.put("lab/towels", files_of(dataset)))) == 3
    assert 100 < waits[0] <= 250


def test_a_private_dataset_needs_the_token(hub, dataset, monkeypatch):
    url = hub.put("lab/secret", files_of(dataset), private=True)
    assert len(demoreel.open(url)) == 3
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(DemoreelError, match=r"lab/secret: access is denied .* set HF_TOKEN"):
        demoreel.open(url)


def download(hub, repo_id, cache, ref="main"):
    """As the client lays out its cache: links from a snapshot into `blobs`."""
    repo, folder = hub.repos[repo_id], cache / f"datasets--{repo_id.replace('/', '--')}"
    for number, (name, data) in enumerate(repo.files.items()):
        blob, link = folder / "blobs" / str(number), folder / "snapshots" / repo.head / name
        for path in (blob, link, folder / "refs" / ref):
            path.parent.mkdir(parents=True, exist_ok=True)
        blob.write_bytes(data)
        link.symlink_to(os.path.relpath(blob, link.parent))
    (folder / "refs" / ref).write_text(repo.head)


@pytest.mark.parametrize(("cache", "ref"), [("hf/hub", "main"), ("hf/lerobot/hub", "v3.0")])
def test_downloaded_files_are_not_fetched_again(hub, dataset, tmp_path, monkeypatch, cache, ref):
    url = hub.put("lab/towels", files_of(dataset))
    download(hub, "lab/towels", tmp_path / cache, ref)
    assert demoreel.open(url)[1]["observation.images.top"][:].shape == (3, 40, 40, 3)
    assert not [request for request in hub.requests if "/resolve/" in request.path]

    hub.reset_counts()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert demoreel.open(url)[2]["observation.images.top"][:].shape == (4, 40, 40, 3)
    with pytest.raises(DemoreelError, match="has not been downloaded"):
        demoreel.open("hf://datasets/lab/other")
    assert not hub.requests


def test_a_hub_that_is_down_points_to_the_downloaded_copy(
    hub, dataset, tmp_path, monkeypatch, waits
):
    url = hub.put("lab/towels", files_of(dataset))
    download(hub, "lab/towels", tmp_path / "hf/hub")
    hub.fault = lambda request: Answer(503)
    with pytest.raises(DemoreelError, match=r"cannot be reached.*HTTP 503.*HF_HUB_OFFLINE=1"):
        demoreel.open(url)


def test_a_mistyped_or_broken_local_path_is_a_local_error(hub, dataset, tmp_path, monkeypatch):
    hub.put("lab/towels", files_of(dataset))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DemoreelError, match="lab/towels does not exist"):
        demoreel.open("lab/towels")
    (tmp_path / "lab/towels/meta").mkdir(parents=True)
    (tmp_path / "lab/towels/meta/info.json").write_text("{")
    with pytest.raises(DemoreelError, match=r"info\.json is not valid JSON"):
        demoreel.open("lab/towels")
    assert not hub.requests


def test_a_push_sends_the_files_a_card_and_the_tag(hub, dataset):
    result = cli("push", dataset, "towels", "--private")
    assert result.stdout == f"Pushed to {hub.url}/datasets/lab/towels\n", result.output
    repo = hub.repos["lab/towels"]
    assert repo.private
    assert data_files(repo) == files_of(dataset)
    assert repo.tags == {"v3.0": repo.head}
    _, header, card = repo.files["README.md"].decode().split("---\n", 2)
    assert yaml.safe_load(header) == {
        "task_categories": ["robotics"],
        "tags": ["LeRobot"],
        "configs": [{"config_name": "default", "data_files": "data/*/*.parquet"}],
    }
    for row in (
        "| Steps | 12 |",
        "| Converted from | `folding` (`memory`) |",
        "| `action` | float32 |",
    ):
        assert row in card
    assert not any(TOKEN.encode() in data for data in repo.files.values())

    hub.reset_counts()
    head = repo.head
    demoreel.push(dataset, "lab/towels")
    assert (repo.head, uploads(hub)) == (head, [])


@pytest.mark.parametrize("fault", [None, LOSE_ANSWER])
def test_a_second_push_removes_stale_data_and_keeps_what_people_added(
    hub, dataset, tmp_path, fault
):
    demoreel.push(dataset, "lab/towels")
    repo = hub.repos["lab/towels"]
    theirs = {"LICENSE": b"MIT", "assets/a.png": b"png", "other/data/file-000.parquet": b"other"}
    stale = {"data/chunk-000/file-007.parquet": b"old", "meta/episodes.jsonl": b"{}"}
    repo.commit(repo.files | theirs | stale | {"README.md": repo.files["README.md"] + b"Cite us."})
    seen = set()

    def once_for_each_change(request):
        changes = "/commit/" in request.path or "/tag/" in request.path
        first = changes and request.target not in seen
        seen.add(request.target)
        return fault if first else None

    hub.fault = once_for_each_change
    smaller = written(tmp_path / "smaller", [2])
    result = cli("push", smaller, "lab/towels")
    assert "note: removed, as they are no longer part of the dataset: data/" in result.stderr
    assert data_files(repo) == files_of(smaller) | theirs
    assert repo.tags == {"v3.0": repo.head}
    assert b"| Steps | 2 |" in repo.files["README.md"]
    assert repo.files["README.md"].endswith(b"Cite us.")


def test_a_push_waits_when_told_to_and_logs_no_secret(hub, dataset, waits, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "propagate", True)
    seen = set()

    def each_call_fails_once(request):
        first = (request.method, request.path) not in seen
        seen.add((request.method, request.path))
        return SLOW_DOWN if first else None

    hub.fault = each_call_fails_once
    result = cli("push", dataset, "lab/towels", "--debug")
    assert data_files(hub.repos["lab/towels"]) == files_of(dataset), result.output
    assert sum(wait >= 40 for wait in waits) >= 8
    assert f"PUT {hub.url}/storage/" in caplog.text
    for secret in (TOKEN, SIGNATURE):
        assert secret not in caplog.text + result.output


def test_an_interrupted_push_carries_on(hub, dataset, monkeypatch):
    monkeypatch.setattr(upload, "FILES_PER_COMMIT", 2)
    hub.fault = lambda request: DROP if b"meta/info.json" in request.body else None
    with pytest.raises(DemoreelError, match="run the same command again"):
        demoreel.push(dataset, "lab/towels")
    repo = hub.repos["lab/towels"]
    assert any(name.endswith(".mp4") for name in repo.files)
    assert "meta/info.json" not in repo.files
    assert not repo.tags
    hub.fault = lambda request: None
    demoreel.push(dataset, "lab/towels")
    assert data_files(repo) == files_of(dataset)
    assert len(uploads(hub)) == len(set(uploads(hub)))
    assert repo.tags == {"v3.0": repo.head}


def test_private_data_never_goes_to_a_public_repository(hub, dataset):
    hub.put("lab/towels", {"README.md": b"Ours."})
    with pytest.raises(DemoreelError, match="already public"):
        demoreel.push(dataset, "lab/towels", private=True)
    assert len(hub.repos["lab/towels"].commits) == 1
    demoreel.push(dataset, "lab/towels")
    assert hub.repos["lab/towels"].files["README.md"] == b"Ours."


def test_only_the_dataset_its_card_and_its_licence_are_sent(hub, tmp_path):
    folder = written(tmp_path / "towels", [2], robot="a|b`<!-- demoreel: to here -->\n# big")
    expected = files_of(folder)
    (tmp_path / "diary.txt").write_text("private")
    (folder / ".env").write_text("private")
    (folder / "notes.txt").symlink_to(tmp_path / "diary.txt")
    for name in ("hf_token.txt", "wandb/run.log", "videos/face.mp4", "sidecar/source/key.pem"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("private")
    (folder / "LICENSE").write_text("MIT")
    expected["LICENSE"] = b"MIT"
    listed = cli("push", folder, "lab/towels", "--dry-run").stderr
    assert set(re.findall(r"would send (\S+)", listed)) == {*expected, "README.md"}
    result = cli("push", folder, "lab/towels")
    assert "so not sent: .env, hf_token.txt, notes.txt, sidecar/source/, videos/" in result.stderr
    assert data_files(hub.repos["lab/towels"]) == expected
    row = rb"| Robot | `` a\|b`\x3c!-- demoreel: to here -->\n# big `` |"
    assert row in hub.repos["lab/towels"].files["README.md"].splitlines()


def test_what_cannot_be_pushed_is_refused_before_the_network(hub, dataset, tmp_path, monkeypatch):
    damaged = sources.toy(tmp_path)
    sources.shards(damaged)[0].unlink()
    with pytest.raises(DemoreelError, match=r"the shard is missing\. Nothing was pushed"):
        demoreel.push(damaged, "lab/toy")
    with pytest.raises(UsageError, match="cannot be an address") as refusal:
        demoreel.push(dataset, f"http://me:{TOKEN}@127.0.0.1/lab/toy")
    assert TOKEN not in str(refusal.value)
    monkeypatch.delenv("HF_TOKEN")
    assert cli("push", dataset, "lab/toy", "--dry-run").stdout.startswith("Would push")
    with pytest.raises(DemoreelError, match="needs a login"):
        demoreel.push(dataset, "lab/toy")
    assert not hub.requests


def test_a_refused_token_is_not_repeated(hub, dataset, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_expiredToken")
    result = cli("push", dataset, "lab/toy", "--debug")
    assert result.exit_code == 1
    assert "access is denied (HTTP 401" in result.stderr
    assert "hf_expiredToken" not in result.output


def test_convert_pushes_in_both_of_its_forms(hub, tmp_path):
    source, options = sources.toy(tmp_path), ["--fps=10", "--workers=1"]
    plain = ["convert", source, tmp_path / "out", *options, "--push-to-hub", "lab/plain"]
    for flag in ("--dry-run", "--part=1/2"):
        assert cli(*plain, flag).exit_code == 0
    assert not hub.requests
    assert cli(*plain, "--private", "--to", "lerobot-v2.1", "--overwrite").exit_code == 0
    assert data_files(hub.repos["lab/plain"]) == files_of(tmp_path / "out")
    assert (hub.repos["lab/plain"].private, list(hub.repos["lab/plain"].tags)) == (True, ["v2.1"])
    cli("convert", "--raw-dir", source, "--repo-id", "lab/toy", *options, "--push-to-hub", "1")
    assert data_files(hub.repos["lab/toy"]) == files_of(tmp_path / "hf/lerobot/lab/toy") != {}


def test_convert_checks_the_login_first_and_keeps_its_output(hub, tmp_path, monkeypatch):
    out = tmp_path / "out"
    command = ["convert", sources.toy(tmp_path), out, "--fps=10", "--workers=1"]
    monkeypatch.delenv("HF_TOKEN")
    assert "needs a login" in cli(*command, "--push-to-hub=lab/toy").stderr
    assert not out.exists()
    monkeypatch.setenv("HF_TOKEN", "hf_expiredToken")
    result = cli(*command, "--push-to-hub=lab/toy")
    assert result.stderr.endswith(f"repeat only the upload: demoreel push {out} lab/toy\n")
    assert len(demoreel.open(out)) == 4


@pytest.mark.parametrize(("name", "format"), [("set.hdf5", "robomimic"), ("set", "zarr")])
def test_other_formats_come_back_from_the_hub(hub, tmp_path, name, format):
    local = written(tmp_path / name, [2, 3], format)
    (tmp_path / "neighbour.txt").write_text("not part of it")
    demoreel.push(local, "lab/set")
    repo = hub.repos["lab/set"]
    assert not repo.tags
    assert "neighbour.txt" not in repo.files
    address = repo.files["README.md"].decode().split("demoreel.open('")[1].partition("'")[0]
    back = demoreel.open(address)
    assert back.provenance.name == "memory"
    assert demoreel.diff(back, local).same


def test_a_folder_past_the_hubs_limit_is_refused_before_anything_is_sent(hub, tmp_path):
    arrays, chunks = {"action": np.ones((10_100, 1))}, {"chunks": (1, 1), "compressor": None}
    store = zarr_buffers.write_buffer(tmp_path / "a.zarr", [10_100], arrays, {"action": chunks})
    for flags in (["--dry-run"], []):
        result = cli("push", store, "lab/towels", *flags)
        assert result.exit_code == 1
        assert f"{store}/data/action has 10,101 entries" in result.output
    assert not hub.requests


def test_the_hubs_limits_and_advice(tmp_path):
    def names(folders, files):
        return {f"data/{folder}/{file}": 1 for folder in range(folders) for file in range(files)}

    assert not upload.check_limits(tmp_path, names(1, 10_000) | {"large": 200 * 10**9})
    (advice,) = upload.check_limits(tmp_path, names(11, 9100))
    assert "100,100 files" in advice.text
    (advice,) = upload.check_limits(tmp_path, {"large": 500 * 10**9})
    assert "advises at most 200" in advice.text
    with pytest.raises(DemoreelError, match="data has 10,001 entries"):
        upload.check_limits(tmp_path, names(10_001, 1))
    with pytest.raises(DemoreelError, match=r"large has 501.* allows 500"):
        upload.check_limits(tmp_path, {"large": 501 * 10**9})


def commit_sizes(repo):
    states = list(repo.commits.values())
    return [len(before.keys() ^ after.keys()) for before, after in itertools.pairwise(states)]


def test_commits_have_the_advised_size_unless_there_would_be_too_many(hub, monkeypatch):
    hub.put("lab/towels", {f"old/{number}": b"old" for number in range(150)})
    files = {f"new/{number}": b"new" for number in range(230)}
    repo = hub.repos["lab/towels"]
    upload.Upload("lab/towels", False).send(files, list(repo.files), lambda size: None)
    assert (repo.files, commit_sizes(repo)) == (files, [30, 100, 100, 100, 50])
    monkeypatch.setattr(upload, "_MOST_COMMITS", 2)
    upload.Upload("lab/more", False).send(files, [], lambda size: None)
    assert commit_sizes(hub.repos["lab/more"]) == [115, 115]


def test_stale_files_go_first_where_a_folder_could_not_hold_both(hub, monkeypatch):
    monkeypatch.setattr(upload, "MOST_FOLDER_ENTRIES", 3)
    monkeypatch.setattr(upload, "FILES_PER_COMMIT", 2)
    hub.put("lab/towels", {f"data/old{number}": b"old" for number in range(3)})
    files, repo = {f"data/new{number}": b"new" for number in range(3)}, hub.repos["lab/towels"]
    upload.Upload("lab/towels", False).send(files, list(repo.files), lambda size: None)
    assert repo.files == files
    assert max(map(len, repo.commits.values())) == 3


def test_a_bucket_is_read_and_a_change_in_it_is_noticed(hub, dataset):
    files = {f"sets/towels/{name}": data for name, data in files_of(dataset).items()}
    hub.buckets["lab/store"] = files = files | {"sets/towels_old/meta/info.json": b"{}"}
    data = demoreel.open("hf://buckets/lab/store/sets/towels")
    assert (len(data), str(data.path)) == (3, "hf://buckets/lab/store/sets/towels")
    camera = "observation.images.top"
    np.testing.assert_array_equal(data[2][camera][:], demoreel.open(dataset)[2][camera][:])

    info = data.path / "meta/stats.json"
    assert info.is_file()
    files["sets/towels/meta/stats.json"] = files["sets/towels/meta/stats.json"][::-1]
    with pytest.raises(DemoreelError, match="changed while it was being read"):
        info.read_bytes()


def test_training_without_a_copy_reads_a_bucket_until_it_changes(hub, dataset, tmp_path):
    hub.buckets["lab/store"] = files = files_of(dataset)
    demoreel.prepare("hf://buckets/lab/store", tmp_path / "out", "lerobot", no_copy=True)
    state = open_no_copy(tmp_path / "out").dataset[1]["observation.state"]
    np.testing.assert_array_equal(state[:], sources.state(1, 3))
    files[next(name for name in files if name.endswith(".mp4"))] += bytes(8)
    with pytest.raises(DemoreelError, match="hf://buckets/lab/store has changed"):
        open_no_copy(tmp_path / "out")


def test_errors_name_a_bucket_and_the_remedy(hub, monkeypatch):
    hub.buckets["lab/store"] = {"notes.txt": b"x"}
    with pytest.raises(DemoreelError, match="hf://buckets/lab/other does not exist"):
        demoreel.open("hf://buckets/lab/other")
    with pytest.raises(DemoreelError, match="hf://buckets/lab/store/absent does not exist"):
        demoreel.open("hf://buckets/lab/store/absent")
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(DemoreelError, match=r"access is denied.*HF_TOKEN"):
        demoreel.open("hf://buckets/lab/store")
