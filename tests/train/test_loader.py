import json
import multiprocessing
import shutil
import threading
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demoreel
from demoreel import DamagedDataError, DemoreelError, Loader, UsageError, Windows
from demoreel.model.column import ArrayColumn
from demoreel.train.order import Permutation
from support import sources
from support.memory import in_memory, numbered
from support.painted import read_paint


def hundred():
    return Windows(in_memory([{"n": np.arange(25) + 25 * e} for e in range(4)]), ["n"])


def flat(batches):
    return [int(n) for batch in batches for n in batch["n"]]


def shuffled(batch_size=8, **options):
    return Loader(hundred(), batch_size, **{"shuffle": True, "workers": 2} | options)


@settings(max_examples=40)
@given(st.integers(1, 3000), st.integers(0, 2**64))
def test_a_permutation_takes_every_value_once(count, seed):
    assert sorted(Permutation(count, seed)(np.arange(count))) == list(range(count))


def test_a_position_gives_one_value_alone_or_among_others():
    shuffle = Permutation(70_001, 5)
    assert shuffle(np.arange(200)).tolist() == [shuffle.at(position) for position in range(200)]


def test_a_permutation_is_as_mixed_as_a_drawn_one():
    firsts = np.array([Permutation(10, seed)(np.arange(2)) for seed in range(900)])
    counts = np.bincount(firsts[:, 0] * 10 + firsts[:, 1], minlength=100)[
        ~np.eye(10, dtype=bool).ravel()
    ]
    # Chi-squared with 89 degrees of freedom passes 136 once in a thousand.
    assert ((counts - 10) ** 2 / 10).sum() < 136
    order = Permutation(10**12, 0)(np.arange(10_000))
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.04
    assert abs(order.mean() / 10**12 - 0.5) < 0.012


def test_the_order_depends_on_seed_and_epoch_alone():
    loader = shuffled()
    first, second = flat(loader), flat(loader)
    assert sorted(first) == sorted(second) == list(range(100))
    assert first not in (second, sorted(first), flat(shuffled(seed=1)))
    for options in ({"workers": 0}, {"workers": 5}, {"batch_size": 7, "read_ahead_bytes": 0}):
        assert flat(shuffled(**options)) == first
    loader.set_epoch(1)
    assert flat(loader) == second


def test_the_last_batch_is_short_unless_it_is_dropped():
    loader = Loader(hundred(), 30)
    assert flat(loader) == list(range(100))
    assert [len(batch["n"]) for batch in loader] == [30, 30, 30, 10]
    dropping = Loader(hundred(), 30, drop_last=True)
    assert (len(loader), len(dropping), len(flat(dropping))) == (4, 3, 90)


@pytest.mark.parametrize(("ranks", "each"), [(4, 25), (3, 33)])
def test_ranks_get_disjoint_and_equal_shares(ranks, each):
    shares = [flat(shuffled(rank=rank, world_size=ranks)) for rank in range(ranks)]
    assert [len(share) for share in shares] == [each] * ranks
    assert len(set().union(*shares)) == ranks * each


@pytest.mark.parametrize("taken", [0, 1, 12, 13])
def test_a_saved_state_resumes_where_the_caller_was(taken):
    reference = shuffled()
    whole = flat(reference) + flat(reference) + flat(reference)
    loader = shuffled()
    seen = flat(loader) + flat(islice(loader, taken))
    resumed = shuffled(batch_size=5, workers=0)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    for epoch in range(resumed.epoch, 3):
        resumed.set_epoch(epoch)
        seen += flat(resumed)
    assert seen == whole


def test_a_state_resumes_on_another_number_of_ranks():
    before = [shuffled(5, rank=rank, world_size=4) for rank in range(4)]
    seen = [n for loader in before for n in flat(islice(loader, 2))]
    for rank in range(2):
        loader = shuffled(rank=rank, world_size=2)
        loader.load_state_dict(before[0].state_dict())
        seen += flat(loader)
    assert sorted(seen) == list(range(100))


def test_a_state_of_another_order_is_refused():
    with pytest.raises(UsageError, match="seed 0, and this loader 1"):
        shuffled(seed=1).load_state_dict(shuffled().state_dict())


def test_a_state_of_another_dataset_of_the_same_size_is_refused():
    state = shuffled().state_dict()
    other = Windows(in_memory([{"n": np.arange(25) - 25 * e} for e in range(4)]), ["n"])
    with pytest.raises(UsageError, match="of another dataset"):
        Loader(other, shuffle=True).load_state_dict(state)
    Loader(other, shuffle=True).load_state_dict(state | {"version": 1, "data": None})


def test_a_state_fits_a_copy_of_the_dataset_and_not_what_replaces_it(tmp_path):
    demoreel.write(numbered(cameras=()), tmp_path / "one", "zarr", workers=1, quiet=True)
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    first, second = (Windows(demoreel.open(tmp_path / n), ["action"]) for n in ("one", "two"))
    Loader(second).load_state_dict(Loader(first).state_dict())
    first[0]
    replacement = numbered(cameras=(), width=4)
    demoreel.write(replacement, tmp_path / "one", "zarr", workers=1, quiet=True, overwrite=True)
    with pytest.raises(DemoreelError, match="changed"):
        first[0]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_continues_a_loop():
    loop = iter(shuffled())
    next(loop)
    context = multiprocessing.get_context("fork")
    received, sent = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sent.send(flat(loop)), daemon=True)
    child.start()
    try:
        assert received.poll(30)
        assert received.recv() == flat(loop) == flat(shuffled())[8:]
    finally:
        child.kill()


def test_a_loop_that_was_left_early_is_not_repeated():
    loader = shuffled()
    assert flat(islice(loader, 2)) != flat(islice(loader, 2))


def large_frames():
    return Windows(numbered((9, 9, 9, 9), size=(100, 100)), {"top": [0, 1]})


@pytest.mark.parametrize("keep", [np.asarray, lambda a: a[1:][::2].T.T, memoryview])
def test_what_the_caller_holds_is_never_overwritten(keep):
    loader = Loader(large_frames(), 3, shuffle=True, workers=2)
    held = [(keep(batch["top"]), np.array(keep(batch["top"]))) for batch in loader]
    list(loader)
    assert all(np.array_equal(kept, copied) for kept, copied in held)


def test_memory_that_was_let_go_is_used_again():
    loader = Loader(large_frames(), 2, workers=0)
    decoys, addresses = [], set()
    for batch in loader:
        addresses.add(batch["top"].ctypes.data)
        # These would take the place of any memory that went back to the allocator.
        decoys.append(np.empty(batch["top"].nbytes + 64, np.uint8))
        shown = [read_paint(frames[0])[:2] for frames in batch["top"]]
        assert shown == list(zip(batch["episode"], batch["step"], strict=True))
    assert len(addresses) == 2


def test_reading_ahead_stops_at_the_bound():
    started = []
    loader = Loader(
        large_frames(),
        2,
        workers=8,
        transform=lambda sample, _: started.append(1) or sample,
        read_ahead_bytes=250_000,
    )
    for handed, _ in enumerate(loader, 1):
        threading.Event().wait(0.002)
        assert len(started) <= 2 * (handed + 2)


def test_threads_end_with_the_loop():
    before = set(threading.enumerate())
    for _ in shuffled(workers=3):
        started = set(threading.enumerate()) - before
        break
    for thread in started:
        thread.join(30)
    assert started
    assert not any(thread.is_alive() for thread in started)


def test_a_transform_runs_in_the_workers_with_a_generator_of_its_own():
    def transform(sample, generator):
        thread = threading.current_thread().name
        return {"n": sample["n"], "more": {"noise": generator.random(2), "thread": thread}}

    def noise(loader):
        batches = list(loader)
        values = np.concatenate([batch["more"]["noise"] for batch in batches])
        return values[np.argsort(flat(batches))].tolist(), batches[0]["more"]["thread"][0]

    loader = shuffled(transform=transform)
    first, thread = noise(loader)
    assert thread.startswith("demoreel-loader")
    assert noise(Loader(hundred(), 3, workers=0, transform=transform))[0] == first
    assert len(np.unique([first, noise(loader)[0]])) == 400


def test_damage_reaches_the_caller_with_file_and_episode(tmp_path):
    def spoil(episode, record):
        if episode == 2:
            record["steps/observation/image"][1] = b"not a picture"

    windows = Windows(demoreel.open(sources.toy(tmp_path, change=spoil)), ["image"])
    seen = []
    with pytest.raises(DamagedDataError, match=r"00001-of-00002, episode 2, field .*image, step 1"):
        seen.extend(Loader(windows, 4, workers=2))
    assert len(seen) == 2


def test_any_other_error_names_its_sample(monkeypatch):
    with pytest.raises(DemoreelError, match="memory, episode 1, step 5: the transform") as raised:
        list(shuffled(transform=lambda sample, _: {"n": 1 / (int(sample["n"]) - 30)}))
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    monkeypatch.setattr(
        ArrayColumn, "read_range", lambda c, *_: [0] * 25 * (c.place.episode != 3) or {}[0]
    )
    with pytest.raises(
        DemoreelError, match=r"memory, episode 3, step \d+: reading failed.*KeyError"
    ):
        list(shuffled())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size cannot be 0"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"rank": 1}, "both rank and world_size"),
        ({"rank": 2, "world_size": 2}, "Ranks count from 0"),
        ({"batch_size": 101, "drop_last": True}, "100 samples cannot give"),
        ({"transform": lambda sample, _: None}, "returned NoneType"),
        ({"transform": lambda s, _: {"n": np.zeros(s["n"])}}, "n the same shape"),
    ],
)
def test_a_wrong_request_is_explained(options, message):
    with pytest.raises(UsageError, match=message):
        list(shuffled(**options))
