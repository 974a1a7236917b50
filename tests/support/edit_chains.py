"""Random chains of edits and conversions, applied to a dataset and, in plain NumPy, to a copy."""

from dataclasses import dataclass, replace

import numpy as np

import demoreel
from demoreel import edit
from demoreel.model.field import Role
from demoreel.model.label_columns import with_labels
from support.memory import NOWHERE, in_memory, numbered_episode

TOP, WRIST, STATE = "observation/top", "observation/wrist", "observation/state"
TASK = "language_instruction"
SUBTASK, EVENTS, SCORE = LABELS = ("label/subtask", "label/events", "label/score")
FORMATS = ("lerobot", "lerobot-v2.1", "rlds", "zarr", "aloha", "robomimic")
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
    """An episode. Its observations have one row more: the final one. Labels have a row a step."""

    arrays: dict
    number: int
    painted: int
    steps: np.ndarray
    """Each row's step in the source."""
    split: str
    mirrored: bool = False

    @property
    def attrs(self):
        return {"operator": f"person {self.painted}", "success": self.painted % 3 == 0}

    def rows(self, start, stop):
        arrays = {k: v[start : stop + k.startswith("obs")] for k, v in self.arrays.items()}
        return replace(self, arrays=arrays, steps=self.steps[start:stop])

    def changed(self, **functions):
        names = {"top": TOP, "wrist": WRIST, "state": STATE, "task": TASK, "subtask": SUBTASK}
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
        attrs=[e.attrs for e in plain],
        finals=[{k: v[-1] for k, v in e.arrays.items() if k.startswith("obs")} for e in plain],
        splits=splits_of(plain),
        fps=60.0,
        path=NOWHERE / str(first),
    )
    labels = {}
    for e in plain:
        length = len(e.steps)
        subtasks, events = np.full(length, "", object), np.full(length, "", object)
        scores = np.full(length, np.nan)
        if rng.random() < 0.8:
            ends = np.sort(rng.choice(length + 1, 4, replace=False)).tolist()
            spans = [(*ends[k : k + 2], f"left {k}") for k in range(3) if rng.random() < 0.8]
            for begin, stop, text in spans:
                subtasks[begin:stop] = text
            step = int(rng.integers(length))
            events[step], scores[1:] = "oh;", np.arange(1, length) / 16
            scored = {"progress": scores}
            labels[e.number] = {"subtasks": spans, "events": [(step, "oh;")], "scores": scored}
        e.arrays.update({SUBTASK: subtasks, EVENTS: events, SCORE: scores})
    return edit.set_labels(with_labels(dataset), labels), plain


def by_plain_name(data):
    """Return each field's name in `data`, whichever formats it has been through."""
    schema = data.schema
    names = {TOP: schema.find("top", Role.CAMERA), WRIST: schema.find("wrist", Role.CAMERA)}
    for name, role in ((STATE, Role.STATE), ("action", Role.ACTION)):
        (part,) = schema.vectors[role].parts
        names[name] = schema[part]
    for name, role in (("reward", Role.REWARD), (TASK, Role.INSTRUCTION)):
        names[name] = schema.with_role(role)[0]
    return {name: field.name for name, field in names.items()}


def labels_by_step(episode):
    labels, length = episode.labels, episode.length
    subtasks, events = np.full(length, "", object), np.full(length, "", object)
    for span in labels.spans:
        subtasks[span.start : span.stop] += span.text
    for event in labels.events:
        events[event.step] += event.text
    scores = labels.scores["progress"].columns["progress"] if labels.scores else [None] * length
    return {SUBTASK: subtasks, EVENTS: events, SCORE: np.array(scores, float)}


def splits_of(plain):
    names = {episode.split for episode in plain}
    return {name: tuple(p for p, e in enumerate(plain) if e.split == name) for name in names}


def _modes(data):
    """Some edits are refused once the action is relative."""
    return {group.mode for group in data.schema[by_plain_name(data)["action"]].groups}


def _trim(rng, data, plain, spec):
    first, last = int(rng.integers(0, 3)), int(rng.integers(0, 3))
    if min(len(e.steps) for e in plain) <= first + last:
        return data, plain
    trimmed = [e.rows(first, len(e.steps) - last) for e in plain]
    return edit.trim(data, first, -last or None), trimmed


def _shift(rng, data, plain, spec):
    if min(len(e.steps) for e in plain) < 2 or "offset" in _modes(data):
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
            arrays["action"][row] = e.arrays["action"][step : step + stride].sum(axis=0)
            arrays["reward"][row] = e.arrays["reward"][step : step + stride].sum()
            arrays[EVENTS][row] = "".join(e.arrays[EVENTS][step : step + stride])
        return replace(e, arrays=arrays, steps=e.steps[kept])

    return edit.resample(data, data.fps / stride, "action"), list(map(resampled, plain))


def _delete(rng, data, plain, spec):
    number = plain[rng.integers(len(plain))].number
    left = [e for e in plain if e.number != number]
    return (edit.delete(data, source_episodes=[number]), left) if left else (data, plain)


def _marks(rng, data, plain, spec):
    number = plain[rng.integers(len(plain))].number
    length = min(len(e.steps) for e in plain if e.number == number)
    if length < 2:
        return data, plain
    ranges = [(0, length // 2), (length // 2, length)]
    pieces = [
        p for e in plain for p in ([e.rows(*r) for r in ranges] if e.number == number else [e])
    ]
    return edit.apply_marks(data, {"keep": {number: ranges}}, by_source=True), pieces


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
    action = data.schema[by_plain_name(data)["action"]]
    if action.delta or any(group.is_relative for group in action.groups):
        return data, plain
    changed = [e.changed(action=lambda a: a["action"] - a[STATE][:-1] * [0, 1]) for e in plain]
    return edit.to_delta(data, "action[1]"), changed


def _compute(rng, data, plain, spec):
    changed = [e.changed(reward=lambda a: a["action"][:, 0] / 2) for e in plain]
    reward, action = map(by_plain_name(data).get, ("reward", "action"))
    return edit.compute(data, reward, lambda rows: rows[:, 0] / 2, inputs=[action]), changed


def _set_tasks(rng, data, plain, spec):
    number = plain[rng.integers(len(plain))].number
    task = {"task": lambda a: np.full(len(a[TASK]), "right now", object)}
    changed = [e.changed(**task) if e.number == number else e for e in plain]
    return edit.set_tasks(data, {number: "right now"}, by_source=True), changed


def _exchange_names(rng, data, plain, spec):
    changed = [e.changed(top=lambda a: a[WRIST], wrist=lambda a: a[TOP]) for e in plain]
    return edit.rename(data, {"top": "wrist", "wrist": "top"}), changed


def _mirror(rng, data, plain, spec):
    def other_side(text):
        side, _, rest = text.partition(" ")
        return text and f"{'left' if side == 'right' else 'right'} {rest}"

    mirrored = [
        replace(e, mirrored=not e.mirrored).changed(
            top=lambda a: a[WRIST][:, :, ::-1],
            wrist=lambda a: a[TOP][:, :, ::-1],
            state=lambda a: a[STATE] * [1, -1],
            action=lambda a: -a["action"][:, ::-1],
            task=lambda a: np.array(list(map(other_side, a[TASK])), object),
            subtask=lambda a: np.array(list(map(other_side, a[SUBTASK])), object),
        )
        for e in plain
    ]
    spec.write_text(SPEC.replace("fields.state", f'fields."{by_plain_name(data)[STATE]}"'))
    both = len(plain) < 8 and bool(rng.integers(2))
    return edit.mirror(data, spec, keep_original=both), plain * both + mirrored


def _merge(rng, data, plain, spec):
    other, more = start(
        rng, first=100 * int(rng.integers(1, 999)), size=plain[0].arrays[TOP].shape[1]
    )
    modes = _modes(data)
    if "offset" in modes:
        return data, plain
    if "increment" in modes:
        other, more = _resample(rng, other, more, spec)
    pairs = [(data, plain), (replace(other, fps=data.fps, name="other"), more)]
    pairs = pairs[:: 1 if rng.integers(2) else -1]
    episodes = [replace(e, number=n) for n, e in enumerate(pairs[0][1] + pairs[1][1])]
    return edit.merge([dataset for dataset, _ in pairs]), episodes


def converted(format, path, rng, data, plain, spec):
    """Write and open the dataset. Some formats store episodes in the order of their splits."""
    demoreel.write(data, path, format=format, workers=1, verify=True, **_EXACT.get(format, {}))
    opened, left, found = demoreel.open(path), list(plain), []
    names = by_plain_name(opened)
    for number, episode in zip(opened.numbers, opened, strict=True):
        same = (
            place
            for place, e in enumerate(left)
            if np.array_equal(episode[names[STATE]][:], e.arrays[STATE][:-1])
            and np.array_equal(episode[names["action"]][:], e.arrays["action"])
            and episode.origin.mirrored == e.mirrored
        )
        match = left.pop(next(same, 0))
        found.append(replace(match, number=number))
    assert not left
    return opened, found


_EXACT = {format: {"quality": "lossless"} for format in FORMATS if format != "robomimic"}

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
