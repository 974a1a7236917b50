import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import demoreel
from demoreel import Loader, Normaliser, Windows
from support.memory import numbered
from support.painted import read_paint
from support.training import CAMERAS, lerobot_folder


@pytest.mark.parametrize(("context", "workers"), [("fork", 2), ("spawn", 1)])
def test_windows_work_under_a_stock_data_loader(tmp_path, context, workers):
    data = demoreel.open(lerobot_folder(tmp_path / "set", (5, 3, 4), "h264-b-frames"))
    windows = Windows(data, {CAMERAS[1]: [-1, 0], "action": range(3)})
    # The children inherit open files and decoders, which they must not disturb.
    list(Loader(windows, 4, workers=2))
    seen = []
    for batch in DataLoader(windows, 5, True, num_workers=workers, multiprocessing_context=context):
        assert batch["action_is_pad"].dtype == torch.bool
        for row, (episode, step) in enumerate(zip(batch["episode"], batch["step"], strict=True)):
            assert read_paint(batch[CAMERAS[1]][row, 1].numpy()) == (episode, step, 1)
            assert batch["action"][row, 0, 0] == episode + step / 8
            assert batch["instruction"][row] == f"task {episode}"
            seen.append((int(episode), int(step)))
    assert sorted(seen) == [(e, s) for e, n in enumerate((5, 3, 4)) for s in range(n)]


def test_a_tensor_that_is_held_is_never_overwritten():
    windows = Windows(numbered((9, 9, 9), size=(100, 100)), {"top": [0, 1], "action": 0})
    loader = Loader(windows, 3, tensors=True, workers=2)
    held = [batch["top"].permute(0, 1, 4, 2, 3)[:, 0] for batch in loader]
    list(loader)
    shown = [read_paint(frame.permute(1, 2, 0).numpy()) for frame in torch.cat(held)]
    assert shown == [(episode, step, 0) for episode in range(3) for step in range(9)]


def test_a_transform_may_return_tensors():
    def transform(sample, _):
        return {
            "obs": {"state": torch.from_numpy(sample["state"]) * 2},
            "text": sample["instruction"],
        }

    batch = next(iter(Loader(Windows(numbered(), ["state"]), 2, tensors=True, transform=transform)))
    assert torch.equal(batch["obs"]["state"], torch.tensor([[0.0, 0], [0, 2]]))
    assert batch["text"] == ["task 0"] * 2


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_pinning_without_a_gpu_warns_and_goes_on():
    with pytest.warns(UserWarning, match="no GPU"):
        loader = Loader(Windows(numbered(), ["reward"]), 3, pin_memory=True)
    assert next(iter(loader))["reward"].tolist() == [0, 0.25, 0.5]


def test_pinned_batches_are_filled_in_pytorchs_own_memory(monkeypatch):
    """The allocator is a stand-in, so this runs without a GPU."""
    made, empty = [], torch.empty

    def pinned(*shape, pin_memory, **options):
        made.append(empty(*shape, **options) if pin_memory else None)
        return made[-1]

    monkeypatch.setattr(torch, "empty", pinned)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: -1)
    batch = next(iter(Loader(Windows(numbered(), ["reward"]), 3, pin_memory=True, workers=0)))
    assert any(batch["reward"] is tensor for tensor in made)
    assert batch["reward"].tolist() == [0, 0.25, 0.5]


def test_a_normaliser_travels_in_a_checkpoint_and_takes_tensors(tmp_path):
    data = numbered((9,))
    loader = Loader(Windows(data, ["reward"]))
    saved = [Normaliser.fit(data, "reward", "min_max").state_dict(), loader.state_dict()]
    torch.save(saved, tmp_path / "checkpoint.pt")
    normaliser = Normaliser.from_state_dict(
        torch.load(tmp_path / "checkpoint.pt", weights_only=True)[0]
    )
    predicted = torch.tensor([-1.0, 0.5], requires_grad=True)
    restored = normaliser.invert({"reward": predicted})["reward"]
    assert restored.requires_grad
    np.testing.assert_array_equal(restored.detach(), [0, 1.5])


@pytest.mark.parametrize("workers", [0, 1])
def test_data_loader_augments_anew_in_each_epoch_until_an_epoch_is_set(workers):
    windows = Windows(numbered((4,)), ["top"], augment=demoreel.Augment(brightness=0.5))

    def two_epochs():
        torch.manual_seed(0)
        options = {"num_workers": workers, "persistent_workers": bool(workers)}
        loader = DataLoader(windows, 4, **options)
        return [batch["top"].tolist() for _ in range(2) for batch in loader]

    first, second = two_epochs()
    assert first != second
    assert two_epochs() == [first, second]
    windows.set_epoch(0)
    assert two_epochs() == [next(iter(Loader(windows, 4)))["top"].tolist()] * 2


def drawn(loader):
    """Give an epoch's steps of each of two sources."""
    batches = list(loader)
    sources, steps = (torch.cat([batch[key] for batch in batches]) for key in ("source", "step"))
    return [sorted(steps[sources == source].tolist()) for source in (0, 1)]


@pytest.mark.parametrize("workers", [0, 1])
def test_data_loader_reaches_all_of_a_source_that_is_weighted_down(workers):
    augment = demoreel.Augment(brightness=0.5)
    sources = [Windows(numbered((length,)), ["top"], augment=augment) for length in (12, 4)]
    options = {"num_workers": workers, "persistent_workers": bool(workers)}
    weighted = demoreel.Mixture(sources, weights=[1, 3])
    torch.manual_seed(0)
    loader = DataLoader(weighted, 8, **options)
    epochs = [drawn(loader) for _ in range(30)]
    assert {(len(large), len(small)) for large, small in epochs} == {(4, 12)}
    assert {step for large, _ in epochs for step in large} == set(range(12))

    weighted.set_epoch(2)
    assert drawn(DataLoader(weighted, 8, **options)) == drawn(DataLoader(weighted, 4, **options))
    whole = DataLoader(demoreel.Mixture(sources), 4, shuffle=True, **options)
    assert drawn(whole) == [list(range(12)), list(range(4))]
