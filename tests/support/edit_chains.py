"""Random chains of edits, each applied to a dataset and, with plain NumPy, to a copy of it."""

from dataclasses import dataclass, replace

import numpy as np

from demoreel import edit
from support.memory import in_memory, numbered_episode

TOP, WRIST, STATE = "observation/top", "observation/wrist", "observation/state"
TASK = "language_instruction"
SPEC = """
swap = [["top", "wrist"]]
[fields.state]
signs = [1, -1]
[fields.action]
order = [1, 0]
signs = [-1, -1]
"""


@dataclass(frozen=True)
class Plain:
    """An episode. Its observations have one row more: the final one."""

    arrays: dict
    number: int
    painted: int
    steps: np.ndarray
    """Each row's step in the source."""
    split: str
    mirrored: bool = False

    def rows(self, start, stop):
        arrays = {k: v[start : stop + k.startswith("obs")] for k, v in self.arrays.items()}
        return replace(self, arrays=arrays, steps=self.steps[start:stop])

    def changed(self, **functions):
        names = {"top": TOP, "wrist": WRIST, "state": STATE, "task": TASK}
        new = {names.get(key, key): function(self.arrays) for key, function in functions.items()}
        return replace(self, arrays=self.arrays | new)


def start(rng, first=0, size=20):
    plain = []
    for number, length in enumerate(rng.integers(6, 14, rng.integers(2, 5))):
        arrays = numbered_episode(first + number, length + 1, (size, size), width=2)
        arrays[TASK] = np.array([f"left {number % 2}"] * (length + 1), object)
        arrays = {k: v if k.startswith("obs") else v[:-1] for k, v in arrays.items()}
        split = "val" if number == 1 else "train"
        plain.append(Plain(arrays, number, first + number, np.arange(length), split))
    dataset = in_memory(
        [{k: v[: len(e.steps)] for k, v in e.arrays.items()} for e in plain],
        finals=[{k: v[-1] for k, v in e.arrays.items() if k.startswith("obs")} for e in plain],
        splits=splits_of(plain),
        fps=60.0,
    )
    return dataset, plain


def splits_of(plain):
    names = {episode.split for episode in plain}
    return {name: tuple(p for p, e in enumerate(plain) if e.split == name) for name in names}


def _trim(rng, data, plain, spec):
    first, last = int(rng.integers(0, 3)), int(rng.integers(0, 3))
    if min(len(e.steps) for e in plain) <= first + last:
        return data, plain
    trimmed = [e.rows(first, len(e.steps) - last) for e in plain]
    return edit.trim(data, first, -last or None), trimmed


def _shift(rng, data, plain, spec):
    if min(len(e.steps) for e in plain) < 2:
        return data, plain
    later = bool(rng.integers(2))

    def shifted(e):
        kept = e.rows(0, len(e.steps) - 1) if later else e.rows(1, len(e.steps))
        return kept.changed(
            action=lambda _: e.arrays["action"][1:] if later else e.arrays["action"][:-1]
        )

    return edit.shift_actions(data, 1 if later else -1), list(map(shifted, plain))


def _resample(rng, data, plain, spec):
    stride = int(rng.integers(2, 4))
    if data.fps % stride:
        return data, plain

    def resampled(e):
        kept = list(range(0, len(e.steps), stride))
        arrays = {k: v[[*kept, -1] if k.startswith("obs") else kept] for k, v in e.arrays.items()}
        for row, step in enumerate(kept):
            arrays["action"][row, 0] = e.arrays["action"][step : step + stride, 0].sum()
            arrays["reward"][row] = e.arrays["reward"][step : step + stride].sum()
        return replace(e, arrays=arrays, steps=e.steps[kept])

    return edit.resample(data, data.fps / stride, "action[0]"), list(map(resampled, plain))


def _delete(rng, data, plain, spec):
    number = plain[rng.integers(len(plain))].number
    left = [e for e in plain if e.number != number]
    return (edit.delete(data, [number]), left) if left else (data, plain)


def _marks(rng, data, plain, spec):
    number = plain[rng.integers(len(plain))].number
    length = min(len(e.steps) for e in plain if e.number == number)
    if length < 2:
        return data, plain
    ranges = [(0, length // 2), (length // 2, length)]
    pieces = [
        p for e in plain for p in ([e.rows(*r) for r in ranges] if e.number == number else [e])
    ]
    return edit.apply_marks(data, {"keep": {number: ranges}}), pieces


def _pictures(rng, data, plain, spec):
    function, index = [
        (edit.flip_vertical, np.s_[:, ::-1]),
        (edit.flip_horizontal, np.s_[:, :, ::-1]),
        (edit.rotate_180, np.s_[:, ::-1, ::-1]),
        (edit.swap_red_blue, np.s_[..., ::-1]),
    ][rng.integers(4)]
    return function(data, "top"), [e.changed(top=lambda a: a[TOP][index]) for e in plain]


def _affine(rng, data, plain, spec):
    changed = [e.changed(state=lambda a: a[STATE] * [1, -2] + [0, 1]) for e in plain]
    return edit.affine(data, "state[1]", -2, 1), changed


def _to_delta(rng, data, plain, spec):
    changed = [e.changed(action=lambda a: a["action"] - a[STATE][:-1] * [0, 1]) for e in plain]
    return edit.to_delta(data, "action[1]"), changed


def _compute(rng, data, plain, spec):
    changed = [e.changed(reward=lambda a: a["action"][:, 0] / 2) for e in plain]
    return edit.compute(data, "reward", lambda action: action[:, 0] / 2, inputs=["action"]), changed


def _set_tasks(rng, data, plain, spec):
    number = plain[rng.integers(len(plain))].number
    task = {"task": lambda a: np.full(len(a[TASK]), "right now", object)}
    changed = [e.changed(**task) if e.number == number else e for e in plain]
    return edit.set_tasks(data, {number: "right now"}), changed


def _exchange_names(rng, data, plain, spec):
    changed = [e.changed(top=lambda a: a[WRIST], wrist=lambda a: a[TOP]) for e in plain]
    return edit.rename(data, {"top": "wrist", "wrist": "top"}), changed


def _mirror(rng, data, plain, spec):
    def other_side(text):
        side, rest = text.split()
        return f"{'left' if side == 'right' else 'right'} {rest}"

    mirrored = [
        replace(e, mirrored=not e.mirrored).changed(
            top=lambda a: a[WRIST][:, :, ::-1],
            wrist=lambda a: a[TOP][:, :, ::-1],
            state=lambda a: a[STATE] * [1, -1],
            action=lambda a: -a["action"][:, ::-1],
            task=lambda a: np.array(list(map(other_side, a[TASK])), object),
        )
        for e in plain
    ]
    both = len(plain) < 8 and bool(rng.integers(2))
    return edit.mirror(data, spec, keep_original=both), plain * both + mirrored


def _merge(rng, data, plain, spec):
    other, more = start(rng, first=100, size=data.schema[TOP].shape[0])
    pairs = [(data, plain), (replace(other, fps=data.fps, name="other"), more)]
    pairs = pairs[:: 1 if rng.integers(2) else -1]
    episodes = [replace(e, number=n) for n, e in enumerate(pairs[0][1] + pairs[1][1])]
    return edit.merge([dataset for dataset, _ in pairs]), episodes


EDITS = (
    *(_trim, _shift, _resample, _delete, _marks, _pictures, _affine, _to_delta),
    *(_compute, _set_tasks, _exchange_names, _mirror, _merge),
)


def chain(seed, edits, spec, size=20):
    """The edited dataset, and the episodes that it should hold. `spec` is a file with SPEC."""
    rng = np.random.default_rng(seed)
    data, plain = start(rng, size=size)
    for apply in edits:
        data, plain = apply(rng, data, plain, spec)
    return data, plain
