"""`shuffle="pool"`."""

import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demoreel
from demoreel import DemoreelError, Loader, Mixture, UsageError, Windows
from demoreel.media.video_decoding import Decoder
from demoreel.model.column import ArrayColumn
from demoreel.train.pool import PoolOrder, PoolShape
from support.memory import in_memory
from support.painted import read_paint
from support.training import lerobot_folder

SAMPLE_BYTES = 32


def counting(episodes=10, length=61):
    return Windows(
        in_memory([{"n": np.arange(length) + length * e} for e in range(episodes)]), ["n"]
    )


def pooled(batch_size=8, held=200, **options):
    options = {"workers": 2, "pool_bytes": held * SAMPLE_BYTES} | options
    return Loader(counting(), batch_size, shuffle="pool", **options)


def flat(batches):
    return [int(n) for batch in batches for n in batch["n"]]


@settings(max_examples=100)
@given(st.integers(1, 700), st.integers(1, 40), st.integers(1, 60), st.integers(1, 5))
def test_any_shape_takes_every_sample_once(count, run, spread, lanes):
    order = PoolOrder(count, PoolShape(run, spread, lanes), 0, 0)
    assert sorted(order(np.arange(count))) == list(range(count))


@given(st.integers(1, 700), st.integers(1, 40), st.integers(1, 60))
def test_no_run_is_served_at_both_ends_of_an_epoch(rounds, run, spread):
    order = PoolOrder(rounds * run, PoolShape(run, spread, 1), 0, 0)
    runs = order.runs_of(order(np.arange(rounds * run)))
    positions = runs.argsort(kind="stable").reshape(rounds, run)
    assert np.ptp(positions, axis=1).max() < (spread + 1) * run


@pytest.mark.parametrize("held", [0, 5, 200, 10_000])
def test_the_order_depends_on_neither_workers_nor_batch_size(held):
    loader = pooled(held=held)
    first, second = flat(loader), flat(loader)
    assert sorted(first) == sorted(second) == list(range(610))
    assert first not in (second, flat(pooled(held=held, seed=1)))
    assert flat(pooled(7, held, workers=0)) == flat(pooled(50, held, workers=5)) == first


def test_ranks_share_no_run_and_a_state_resumes_on_other_ranks():
    ranks = [pooled(5, rank=rank, world_size=4) for rank in range(4)]
    shares = [flat(pooled(5, rank=rank, world_size=4)) for rank in range(4)]
    assert [len(share) for share in shares] == [152] * 4
    assert len(set().union(*shares)) == 608
    assert all(len(set(share) & {n + 1 for n in share}) > 120 for share in shares)

    seen = [n for loader in ranks for n in flat(islice(loader, 2))]
    state = json.loads(json.dumps(ranks[0].state_dict()))
    same = pooled(3, rank=1, world_size=4)
    same.load_state_dict(state)
    assert flat(same) == shares[1][10:]
    for rank in range(3):
        loader = pooled(held=30, rank=rank, world_size=3)
        loader.load_state_dict(state)
        seen += flat(loader)
    assert sorted(seen) == list(range(610))


def test_batches_hold_many_episodes_and_every_part_of_them():
    loader = Loader(
        counting(100, 100), 32, shuffle="pool", pool_bytes=1000 * SAMPLE_BYTES, drop_last=True
    )
    batches = list(loader)
    # An exact shuffle gives 27.5 episodes a batch. A run of 16 can serve two of its samples.
    assert np.mean([len(set(batch["episode"])) for batch in batches]) > 22
    assert np.std([batch["step"].mean() for batch in batches]) < 1.3 * np.std(range(100)) / 32**0.5


def test_a_mixture_keeps_its_shares_and_covers_its_sources():
    mixture = Mixture([counting(6, 100), counting(1, 50)], [3, 1], length=400)
    loader = Loader(mixture, 16, shuffle="pool")
    drawn = Counter(
        pair for _ in range(2) for b in loader for pair in zip(b["source"], b["n"], strict=True)
    )
    assert drawn == {(0, n): 1 for n in range(600)} | {(1, n): 4 for n in range(50)}


def test_sparse_keyframes_are_decoded_in_runs_and_the_exact_shuffle_says_so(tmp_path, monkeypatch):
    data = demoreel.open(
        lerobot_folder(tmp_path / "data", (80, 80), "h264-one-keyframe", cameras=("top",))
    )
    windows = Windows(data, {"top": [-1, 0]})
    with pytest.warns(UserWarning, match="few keyframes.*shuffle='pool'"):
        Loader(windows, shuffle=True)
    fed, feed = [], Decoder._feed
    monkeypatch.setattr(Decoder, "_feed", lambda *arguments: fed.append(1) or feed(*arguments))
    for batch in Loader(windows, 8, shuffle="pool", workers=2):
        for frames, episode, step in zip(
            batch["top"], batch["episode"], batch["step"], strict=True
        ):
            assert list(map(read_paint, frames)) == [
                (episode, max(0, step - 1), 0),
                (episode, step, 0),
            ]
    assert len(fed) < 5 * len(windows)


def test_errors_reach_the_caller(monkeypatch):
    with pytest.raises(UsageError, match="shuffle cannot be 'pol'"):
        Loader(counting(), shuffle="pol")
    monkeypatch.setattr(
        ArrayColumn, "read_range", lambda c, *_: [0] * 61 * (c.place.episode != 3) or {}[0]
    )
    with pytest.raises(DemoreelError, match=r"episode 3, step \d+: reading failed.*KeyError"):
        list(pooled())
