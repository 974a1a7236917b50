"""Apply edit options as the command line does: in one fixed order, to one source or several."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

from demoreel import edit
from demoreel.edit.fields import matching
from demoreel.edit.mapped import source_numbers
from demoreel.edit.naming import find_images, listed, parse_slice
from demoreel.edit.selection import checked_numbers, keep, parse_numbers
from demoreel.edit.splits import TRAIN
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, UsageError
from demoreel.model.labels import Labels
from demoreel.options import EDITS, flag_name, given_options

Given = Mapping[str, Any]

_SIZE = re.compile(r"([0-9]{1,9})(?:\s*[x,*\N{MULTIPLICATION SIGN}]\s*([0-9]{1,9}))?", re.I)
_NAMING_EPISODES = ("delete", "labels_from", "marks", "tasks_from")
_CHOOSING = ("split", "episodes", "delete", "task_matches", "min_length", "where", "marks")
_AFTER_MERGING = ("make_split",)


def apply(
    source: Dataset | Sequence[Dataset], *, allow_missing: bool = False, **options: Any
) -> Dataset:
    """Apply the command line's edit options in its order, merging first if given several datasets.

    Episode numbers are those of the merged dataset. Sources that do not fit together are edited one
    by one, in the same order, and merged as soon as the edits have made them fit.

    Args:
        source: A dataset, or several to merge.
        allow_missing: Accept fields that only some sources have, as `merge` does.
        options: The edit options, with values as they are typed on the command line.

    Returns:
        The edited dataset.

    Raises:
        UsageError: If an option is unknown or wrong, or the sources do not fit even after the
            edits.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert edit.apply(data, delete="0-3", trim="0:20", resample=5)[0].length == 10
        ```
    """
    given = _checked(options)
    steps = [name for name in EDITS if name in given and name in _STEPS]
    datasets = [source] if isinstance(source, Dataset) else list(source)
    try:
        is_one = len(datasets) == 1 and isinstance(datasets[0], Dataset)
        dataset = datasets[0] if is_one else edit.merge(datasets, allow_missing=allow_missing)
    except UsageError:
        if not steps or "only" in steps or not all(isinstance(d, Dataset) for d in datasets):
            raise
        dataset, steps = _merged_once_fitting(datasets, steps, given, allow_missing)
    if given.keys() & _CHOOSING:
        # After a choice an edit cannot tell a wrong number or text from one that was left out.
        for name in filter(steps.__contains__, _NAMING_EPISODES):
            edited = _STEPS[name](dataset, given[name], given)
            if "where" in steps and name in ("labels_from", "marks"):
                _check_labels_stay(dataset, edited, given["where"], name)
    if "where" in steps:
        # Scores compare an episode with all the others, whichever of them are chosen.
        given["matching"] = set(edit.select(dataset, where=given["where"]).numbers)
    if "only" in steps:
        # The numbers are the source's, so they may name episodes that a choice leaves out.
        given["editable"] = source_numbers(edit.select(dataset, source_episodes=given["only"]))
        at = steps.index("only")
        given["others"] = [name for name in steps[at + 1 :] if name not in _AFTER_MERGING]
        steps = [name for name in steps if name not in given["others"]]
    return _in_order(dataset, steps, given)


def _in_order(dataset: Dataset, steps: Iterable[str], given: Given) -> Dataset:
    for name in steps:
        dataset = _STEPS[name](dataset, given[name], given)
    return dataset


def _where(dataset: Dataset, text: str, given: Given) -> Dataset:
    if "matching" not in given:
        return edit.select(dataset, where=text)
    positions = [p for p, number in enumerate(dataset.numbers) if number in given["matching"]]
    return keep(dataset, positions, f", by the condition {text}", where=text)


def _check_labels_stay(dataset: Dataset, edited: Dataset, where: str, option: str) -> None:
    """Refuse to choose by labels that the same command goes on to change."""
    from demoreel.edit.where import Where  # Other commands are spared pyarrow.

    def named(labels: Labels) -> dict[str, Any]:
        own = {"success": labels.success, "tags": labels.tags, "note": labels.note}
        return {**labels.values, **own, "subtasks": [span.text for span in labels.subtasks]}

    names, positions = Where(where).names, {n: p for p, n in enumerate(source_numbers(dataset))}
    for position, number in enumerate(source_numbers(edited)):
        with suppress(DamagedDataError):
            old, new = named(dataset[positions[number]].labels), named(edited[position].labels)
            if name := next((name for name in names if old.get(name) != new.get(name)), None):
                raise UsageError(
                    f"--where would choose by {name} as it is before {flag_name(option)} changes "
                    f"it, as in episode {number}. Apply {flag_name(option)} first, in a command "
                    "of its own."
                )


def _corrected(dataset: Dataset, texts: Sequence[str], given: Given) -> Dataset:
    """Apply `--affine`. In only some episodes, it corrects them to what all are said to hold."""
    result = _affine(dataset, texts, given)
    if "only" not in given:
        return result
    fields = (result.schema[name].with_groups(f.groups) for name, f in dataset.schema.items())
    return replace(result, schema=result.schema.with_fields(fields))


def _only(dataset: Dataset, _: str, given: Given) -> Dataset:
    if not given["others"]:
        raise UsageError("--only needs an edit to apply. To choose episodes, use --episodes.")
    episodes = sorted(set(given["editable"]).intersection(source_numbers(dataset)))
    if not episodes:
        raise UsageError(
            f"The other options leave out every episode of --only {given['only']}. Remove --only "
            "and its edits, or choose those episodes too."
        )
    return edit.only(dataset, episodes, lambda part: _in_order(part, given["others"], given))


def _shift_cameras(dataset: Dataset, text: str, _: Given) -> Dataset:
    lags = _assignments("shift_cameras", text, "wrist=12")
    if not all(re.fullmatch("[-+]?[0-9]{1,9}", steps) for steps in lags.values()):
        raise _unreadable("shift_cameras", text, "wrist=12, in whole steps")
    return edit.shift_cameras(dataset, {name: int(steps) for name, steps in lags.items()})


def _checked(options: Given) -> dict[str, Any]:
    if unknown := options.keys() - EDITS.keys():
        raise UsageError(f"{min(unknown)} is no edit option. Choose from: {', '.join(EDITS)}.")
    given = given_options(options)
    for name, value in given.items():
        option = EDITS[name]
        needed = option.needs.split(" or ") if option.needs else []
        if needed and given.keys().isdisjoint(needed):
            flags = " or ".join(map(flag_name, needed))
            raise UsageError(f"{flag_name(name)} does nothing without {flags}.")
        if option.many == "repeated" and not isinstance(value, list | tuple):
            given[name] = [option.bare if value is True else value]
    return given


def _merged_once_fitting(
    datasets: Sequence[Dataset], steps: list[str], given: Given, allow_missing: bool
) -> tuple[Dataset, list[str]]:
    """Edit each source until they can be merged. Return the merge, and the steps that are left."""
    sources = _numbered_in_turn(datasets)
    early = [name for name in steps if name not in _AFTER_MERGING]
    for done, name in enumerate(early, 1):
        edited = [_edit_one(source, sources, name, given) for source in sources]
        sources = [source for source in edited if len(source)] or edited[:1]
        # Merging numbers the episodes anew, so it waits for the edits that name them.
        if done < len(early) and not set(early[done:]) & {*_CHOOSING, *_NAMING_EPISODES}:
            try:
                return edit.merge(sources, allow_missing=allow_missing), steps[done:]
            except UsageError:
                continue
    return edit.merge(sources, allow_missing=allow_missing), steps[len(early) :]


def _numbered_in_turn(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Give each source the episode numbers, and the splits, that it will have in the merge."""
    from demoreel.edit.merging import Member, MergedSource  # One source is spared the imports.

    starts = [0, *itertools.accumulate(map(len, datasets))]
    has_splits = any(dataset.splits for dataset in datasets)
    return [
        replace(
            dataset,
            source=MergedSource([Member(dataset.source, dataset.numbers, "", "", "")], span),
            numbers=range(*span),
            opened=range(starts[-1]),
            splits=dataset.splits or ({TRAIN: range(len(dataset))} if has_splits else {}),
        )
        for dataset, span in zip(datasets, itertools.pairwise(starts), strict=True)
    ]


def _edit_one(source: Dataset, sources: Sequence[Dataset], name: str, given: Given) -> Dataset:
    """Apply the part of an option that concerns this source. What concerns none is an error."""

    def concerns(field: str) -> bool:
        return _has_field(source, field) or not any(_has_field(other, field) for other in sources)

    value = given[name]
    if name == "split" and any(value in other.splits for other in sources):
        members = sorted(source.splits.get(value, ()))
        return keep(source, members, f", outside the split {value}", split=value)
    if name == "episodes":
        wanted = checked_numbers(source, parse_numbers(value, "--episodes"))
        positions = [position for position, n in enumerate(source.numbers) if n in wanted]
        return keep(source, positions, "", episodes=str(value))
    if name == "drop":
        value = ",".join(filter(concerns, listed(value)))
    if name == "rename":
        renames = _assignments(name, value, "top=front")
        value = ",".join(f"{old}={new}" for old, new in renames.items() if concerns(old))
    return source if value == "" and name != "task" else _STEPS[name](source, value, given)


def _has_field(dataset: Dataset, name: str) -> bool:
    try:
        return bool(matching(dataset.schema, name))
    except UsageError:
        return False


def _trim(dataset: Dataset, text: str, _: Given) -> Dataset:
    if (steps := parse_slice(text)) is None:
        raise _unreadable("trim", text, "10:200, 10: or :-5")
    return edit.trim(dataset, steps.start, steps.stop)


def _idle(given: Given) -> tuple[Any, Any]:
    return given.get("idle_threshold"), given.get("idle_fields")


def _affine(dataset: Dataset, texts: Sequence[str], _: Given) -> Dataset:
    for text in texts:
        dimensions, __, numbers = text.rpartition("=")
        field = dimensions or (text if re.match(r"[^\W\d]", text) else "action[6]")
        example = f"{field}=A,B to turn x into A*x+B, as in {field}=-1,1"
        terms = list(_numbers("affine", text, numbers.split(","), example))
        if not dimensions or len(terms) > 2:
            raise _unreadable("affine", text, example)
        dataset = edit.affine(dataset, dimensions, *terms)
    return dataset


def _to_delta(dataset: Dataset, texts: Sequence[str], _: Given) -> Dataset:
    for text in texts:
        dimensions, __, reference = text.partition("=")
        dataset = edit.to_delta(dataset, dimensions, state=reference or None)
    return dataset


def _gripper(dataset: Dataset, text: str, _: Given) -> Dataset:
    example = "OPEN,CLOSED, such as 1,0"
    if len(values := list(_numbers("gripper", text, text.split(","), example))) != 2:
        raise _unreadable("gripper", text, example)
    return edit.to_gripper(dataset, *values)


def _resize(dataset: Dataset, texts: Sequence[str], given: Given) -> Dataset:
    resized: set[str] = set()
    # A size for named cameras goes before the one for all, so that none is resized twice.
    for text in sorted(texts, key=lambda text: "=" not in text):
        cameras, _, size = text.rpartition("=")
        if not (match := _SIZE.fullmatch(size.strip())):
            raise _unreadable("resize", text, "224x224 or wrist=120x160, height first")
        sides = (int(match[1]), int(match[2] or match[1]))
        found = find_images(dataset.schema, cameras or None, "--resize")
        names = [field.name for field in found if field.name not in resized]
        if not names:
            raise UsageError(f"--resize {text} names cameras that have a size already. Give one.")
        dataset = edit.resize(dataset, sides, fit=given.get("fit", "stretch"), cameras=names)
        resized.update(names)
    return dataset


def _make_split(dataset: Dataset, text: str, given: Given) -> Dataset:
    texts = _assignments("make_split", text, "val=0.1")
    numbers = _numbers("make_split", text, texts.values(), "val=0.1")
    fractions = dict(zip(texts, numbers, strict=True))
    fresh = given.get("fresh_split", False)
    return edit.make_split(dataset, fractions, seed=given.get("split_seed", 0), fresh=fresh)


# Each takes the dataset, the option's value and all the options. `EDITS` gives the order.
_STEPS: Mapping[str, Callable[[Dataset, Any, Given], Dataset]] = {
    "split": lambda data, name, _: edit.select(data, split=name),
    "episodes": lambda data, numbers, _: edit.select(data, source_episodes=numbers),
    "delete": lambda data, numbers, _: edit.delete(data, source_episodes=numbers),
    "task_matches": lambda data, pattern, _: edit.select(data, task_matches=pattern),
    "min_length": lambda data, steps, _: edit.select(data, min_length=steps),
    "where": _where,
    "only": _only,
    "labels_from": lambda data, file, _: edit.labels_from(data, file),
    "marks": lambda data, file, _: edit.apply_marks(data, file),
    "flip_vertical": lambda data, cameras, _: edit.flip_vertical(data, cameras),
    "flip_horizontal": lambda data, cameras, _: edit.flip_horizontal(data, cameras),
    "rotate_180": lambda data, cameras, _: edit.rotate_180(data, cameras),
    "swap_red_blue": lambda data, cameras, _: edit.swap_red_blue(data, cameras),
    "task": lambda data, text, _: edit.set_task(data, text),
    "tasks_from": lambda data, file, _: edit.set_tasks(data, file),
    "shift_cameras": _shift_cameras,
    "trim": _trim,
    "trim_idle": lambda data, _, given: edit.trim_idle(data, *_idle(given)),
    "shift_actions": lambda data, steps, _: edit.shift_actions(data, steps),
    "remove_pauses": lambda data, _, given: edit.remove_pauses(data, *_idle(given)),
    "resample": lambda data, fps, given: edit.resample(data, fps, delta=given.get("delta")),
    "drop": lambda data, fields, _: edit.drop(data, fields),
    "rename": lambda data, text, _: edit.rename(data, _assignments("rename", text, "top=front")),
    "action": lambda data, fields, _: edit.set_action(data, fields),
    "state": lambda data, fields, _: edit.set_state(data, fields),
    "calibration": lambda data, files, _: reduce(edit.calibrate, files, data),
    "dims": lambda data, texts, _: reduce(edit.select_dimensions, texts, data),
    "add_pose": lambda data, links, given: edit.add_pose(data, links, given.get("urdf")),
    "action_space": lambda data, space, given: edit.to_action_space(
        data, space, urdf=given.get("urdf"), link=given.get("add_pose")
    ),
    "affine": _corrected,
    "to_delta": _to_delta,
    "rotation": lambda data, form, _: edit.to_rotation(data, form),
    "units": lambda data, units, _: edit.to_units(data, units),
    "gripper": _gripper,
    "float32": lambda data, *_: edit.to_float32(data),
    "resize": _resize,
    "make_split": _make_split,
}


def _assignments(option: str, text: str, example: str) -> dict[str, str]:
    """Read `a=b,c=d`."""
    pairs: dict[str, str] = {}
    for item in text.split(","):
        name, _, assigned = (part.strip() for part in item.partition("="))
        if not name or not assigned or name in pairs:
            raise _unreadable(option, text, f"{example}, each name once")
        pairs[name] = assigned
    return pairs


def _numbers(option: str, text: str, items: Iterable[str], example: str) -> Iterator[float]:
    for item in items:
        try:
            yield float(item[:-1]) / 100 if item.endswith("%") else float(item)
        except ValueError:
            raise _unreadable(option, text, example) from None


def _unreadable(option: str, text: str, example: str) -> UsageError:
    return UsageError(f"{flag_name(option)} cannot read {text!r}. Give it as {example}.")
