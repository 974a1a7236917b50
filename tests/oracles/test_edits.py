"""Edited datasets in the real readers, and mirrored joints in the real robot model."""

import numpy as np
import pytest

import demoreel
from demoreel import edit
from support import edit_chains
from support.lerobot_files import TOP, write_lerobot
from support.memory import in_memory
from support.outputs import expected_paint
from support.painted import psnr, read_paint

pytestmark = pytest.mark.oracle

SEEDS = (0, 1, 2)


def test_mirrored_joints_put_the_grippers_at_the_reflection_of_the_originals(run_script, tmp_path):
    joints = np.random.default_rng(0).uniform(-1.2, 1.2, (200, 14)).astype(np.float32)
    mirrored = edit.mirror(in_memory([{"observations/qpos": joints}]), "aloha")
    np.save(tmp_path / "joints.npy", np.vstack([joints, mirrored[0]["observations/qpos"][:]]))
    run_script("mujoco_grippers.py", tmp_path / "joints.npy", tmp_path / "points.npy")
    before, after = np.split(np.load(tmp_path / "points.npy"), 2)
    assert np.ptp(before[..., 0]) > 1
    # The model turns the right arm by 3.1416 rather than pi, which is all that is left over.
    assert np.abs(after - before[:, ::-1] * [-1, 1, 1]).max() < 1e-5


@pytest.fixture(scope="module")
def chains(tmp_path_factory):
    """Each applies every edit once, in its own order."""
    spec = tmp_path_factory.mktemp("spec") / "spec.toml"
    spec.write_text(edit_chains.SPEC)
    orders = {seed: np.random.default_rng(seed).permutation(edit_chains.EDITS) for seed in SEEDS}
    return {seed: edit_chains.chain(seed, edits, spec, size=40) for seed, edits in orders.items()}


def written(chains, folder, format):
    for seed, (data, _) in chains.items():
        demoreel.write(data, folder / f"chain_{seed}/1.0.0", format, quality="high", workers=1)
    return {seed: folder / f"chain_{seed}/1.0.0" for seed in chains}


@pytest.fixture(scope="module")
def lerobot_saw(chains, read_with, tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")
    outputs = written(chains, folder, "lerobot")
    sources = {
        "images": [write_lerobot(folder / n, "v2.1", (2, 3), images=True) for n in "ab"],
        "videos": [write_lerobot(folder / n, lengths=(4, 2, 4)) for n in "cd"],
    }
    for name, paths in sources.items():
        outputs[name] = folder / name
        demoreel.write(edit.delete(demoreel.open(paths), [1]), outputs[name], workers=1)
    return read_with("lerobot", outputs)


@pytest.fixture(scope="module")
def tfds_saw(chains, read_with, tmp_path_factory):
    return read_with("tfds", written(chains, tmp_path_factory.mktemp("edited"), "rlds"))


def assert_same_steps(seen, plain, names):
    """A writer may put each split's episodes together, so the order is by split on both sides."""
    splits = [list(dict.fromkeys(e.split for e in plain)), ["train", "val"]]
    orders = [[e for name in order for e in plain if e.split == name] for order in splits]
    actions = [step[names["action"]].tolist() for step in seen]
    (episodes, *_) = [
        order
        for order in (plain, *orders)
        if [row.tolist() for e in order for row in e.arrays["action"]] == actions
    ]
    rows = [(e.arrays, row) for e in episodes for row in range(len(e.steps))]
    for step, (arrays, row) in zip(seen, rows, strict=True):
        assert step[names["state"]].tolist() == arrays[edit_chains.STATE][row].tolist()
        assert psnr(step[names["top"]], arrays[edit_chains.TOP][row]) > 24
        task = step[names["task"]]
        assert (task if isinstance(task, str) else task.decode()) == arrays[edit_chains.TASK][row]


@pytest.mark.parametrize("seed", SEEDS)
def test_lerobot_reads_a_chain_of_edits_as_numpy_has_it(chains, lerobot_saw, seed):
    names = {"action": "action", "state": "observation.state", "task": "task"}
    names["top"] = "observation.images.top"
    assert_same_steps(lerobot_saw(seed)["torchcodec"], chains[seed][1], names)


@pytest.mark.parametrize("seed", SEEDS)
def test_tfds_reads_a_chain_of_edits_as_numpy_has_it(chains, tfds_saw, seed):
    steps = [step for episode in tfds_saw(seed) for step in episode["steps"]]
    names = {"action": "action", "state": "observation/state", "task": "language_instruction"}
    assert_same_steps(steps, chains[seed][1], names | {"top": "observation/top"})


@pytest.mark.parametrize(
    ("name", "first", "second"), [("images", {0: 2}, [2, 3]), ("videos", {0: 4, 2: 4}, [4, 2, 4])]
)
def test_lerobot_reads_merged_image_columns_and_copied_video(lerobot_saw, name, first, second):
    seen = lerobot_saw(name)
    assert seen["meta"]["videos"] == ([TOP] if name == "videos" else [])
    for backend in ("torchcodec", "pyav"):
        painted = [read_paint(step[TOP]) for step in seen[backend]]
        assert painted == expected_paint(first) + expected_paint(second)
