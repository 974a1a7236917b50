"""Plan which feature each source field becomes, and which split holds each episode."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import Output, OutputPlan, UniqueNames, sample_episodes, short_name
from demoreel.formats.rlds.conventions import (
    LABEL_LEAVES,
    STEPS,
    holds_character_codes,
    is_per_step,
)
from demoreel.formats.rlds.detect import FEATURES_FILE
from demoreel.formats.rlds.features import Leaf, Nesting, Route, parse_features
from demoreel.formats.rlds.images import ImagePlan, plan_images
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, DemoreelError
from demoreel.model.field import TEXT, Field, Role, Shape
from demoreel.model.notes import Note
from demoreel.model.schema import can_join
from demoreel.model.wording import counted

INSTRUCTION = "language_instruction"
FIRST, LAST = "is_first", "is_last"
EPISODE_ID, FILE_PATH = "episode_metadata/episode_id", "episode_metadata/file_path"
VECTOR_NAMES = {Role.ACTION: "action", Role.STATE: "observation/state"}

# dlimp's own keys, and the name under which integers are read as character codes.
_RESERVED = ("traj_metadata", "_len", "_traj_index", "_frame_index", "observation/instruction")
_OBSERVED = (Role.CAMERA, Role.DEPTH, Role.STATE)
_MOST_LISTED_INTEGERS = 4096
_EPISODES_TRIED = 8
TRAIN, VAL, UNASSIGNED = "train", "val", "unassigned"
_VALIDATION = (VAL, "valid", "validation")
_HELD_OUT = (*_VALIDATION, "test", "eval")
_FEWEST_TO_HOLD_OUT = 11
"""TFDS rounds `train[95%:]` to nothing if there are fewer episodes than this."""


@dataclass(frozen=True)
class Feature:
    leaf: Leaf
    output: Output | None = None
    """This is None for an episode's attribute, and for what the writer supplies."""
    images: ImagePlan | None = None


@dataclass(frozen=True)
class RldsLayout:
    plan: OutputPlan
    fields: tuple[Feature, ...]
    supplied: tuple[Feature, ...]
    attributes: tuple[Feature, ...]

    @property
    def leaves(self) -> list[Leaf]:
        return [feature.leaf for feature in (*self.fields, *self.supplied, *self.attributes)]


def plan_layout(dataset: Dataset, options: WriteOptions) -> RldsLayout:
    known = _native_leaves(dataset) if options.native else {}
    tried = _some_episodes(dataset)
    plan = _plan_outputs(dataset, options, known)
    fields = []
    for output in plan:
        leaf = _own_leaf(output.field, known)
        leaf = leaf or _new_leaf(output.field, known.get(STEPS + output.name))
        images = plan_images(output, leaf, tried, options) if leaf.encoding == "image" else None
        if images and images.format != (leaf.image_format or "png"):
            leaf = replace(leaf, image_format=images.format, node=None)
        fields.append(Feature(leaf, output, images))

    taken = {feature.leaf.key for feature in fields}
    taken |= {STEPS + name for name in plan.in_sidecar}
    required = [Field(FIRST, np.dtype(bool), ()), Field(LAST, np.dtype(bool), ())]
    required += [] if options.native else [Field(INSTRUCTION, TEXT, ())]
    supplied = [_new_leaf(field, None) for field in required if STEPS + field.name not in taken]
    if not options.native:
        supplied += [
            Leaf(key, dtype, (), (), route=tuple(key.split("/")))
            for key, dtype in ((EPISODE_ID, np.dtype(np.int64)), (FILE_PATH, TEXT))
        ]
    attributes = [
        Feature(leaf, images=ImagePlan() if leaf.encoding == "image" else None)
        for key, leaf in known.items()
        if not is_per_step(leaf) and key not in taken and leaf not in LABEL_LEAVES
        if leaf.optional or all(_has_attribute(episode, key) for episode in tried)
    ]
    return RldsLayout(plan, tuple(fields), tuple(map(Feature, supplied)), tuple(attributes))


def _plan_outputs(dataset: Dataset, options: WriteOptions, known: Mapping[str, Leaf]) -> OutputPlan:
    schema, renames = dataset.schema, not options.keeps_names
    texts = [f for f in schema.with_role(Role.INSTRUCTION) if f.is_text and f.shape in ((), (1,))]
    instruction = texts[0] if texts and not options.native else None

    def why_not_held(field: Field) -> str | None:
        return None if field is instruction or _own_leaf(field, known) else _why_not_held(field)

    reserved = [*_RESERVED, "observation"] if renames else []
    if not options.native:
        flags = {f.name for f in schema.values() if can_join(f) and f.dtype == bool and not f.shape}
        reserved += [INSTRUCTION, *{FIRST, LAST} - flags]
    plan = OutputPlan(dataset, "RLDS", why_not_held, UniqueNames(reserved, options.native))
    for role, name in VECTOR_NAMES.items():
        plan.add_vector(role, name, usual=renames)
    if renames and "reward" not in plan.in_sidecar:
        plan.add_signal(Role.REWARD, "reward", np.float32)
    if instruction:
        plan.add(Output.joined(INSTRUCTION, [instruction], TEXT, ()), claim=False)
    usual = set(plan.outputs)

    def name_of(field: Field) -> str:
        name = short_name(field) if renames else field.name
        observed = field.role in _OBSERVED or field.name.startswith(("observation", "obs/", "obs."))
        name = f"observation/{name}" if renames and observed else name
        return f"{name}_exact" if name in usual else name

    def suffices(output: Output, part: Field) -> bool:
        return len(output.parts) == 1 and (part.name == output.name or not options.native)

    # OpenVLA joins state keys along an axis that a scalar lacks.
    plan.add_rest(name_of, suffices, () if options.native else [Role.STATE])
    return plan


def _own_leaf(field: Field, known: Mapping[str, Leaf]) -> Leaf | None:
    """Return the source's leaf for a field, unless an edit has made it unfit."""
    leaf = known.get(STEPS + field.name) or known.get(field.name)
    return leaf if leaf and _fits(leaf, field) else None


def _why_not_held(field: Field) -> str | None:
    if field.optional:
        return "episodes may lack it"
    if not field.size:
        return "it is empty"
    is_ragged = field.shape.count(None) > 1 or (field.varies and field.is_text)
    return "its shape varies" if is_ragged and not _is_image(field) else None


def _is_image(field: Field) -> bool:
    """TFDS would hide a float image's values in a PNG file, where OpenVLA and Octo misread them."""
    channels = field.shape[2:]
    if field.role is Role.DEPTH and field.dtype == np.uint16:
        return len(field.shape) >= 2 and channels in ((), (1,))
    is_image = field.encoded or field.role is Role.CAMERA
    return is_image and field.dtype == np.uint8 and channels in ((1,), (3,), (4,))


def _new_leaf(field: Field, earlier: Leaf | None) -> Leaf:
    """Return a field's leaf. `earlier` is the source's, which an edit has made unfit."""
    shape, encoding = field.shape, "none"
    if _is_image(field):
        shape, encoding = (*shape, 1)[:3], "image"
    elif field.dtype == np.float64 or field.varies:
        encoding = "bytes"
    elif field.dtype.kind in "biu" and field.size > _MOST_LISTED_INTEGERS:
        encoding = "zlib"
    route: Route = ("steps", Nesting(is_dataset=True), *field.name.split("/"))
    return Leaf(
        STEPS + field.name,
        field.dtype,
        shape,
        sequences=(None,),
        encoding=encoding,
        image_format=earlier.image_format if earlier else None,
        description=field.description,
        route=earlier.route if earlier and len(earlier.sequences) == 1 else route,
    )


def _fits(leaf: Leaf, field: Field) -> bool:
    if field.optional and not leaf.optional:
        return False
    if holds_character_codes(leaf):
        return field.is_text and field.shape == ()
    if not is_per_step(leaf) and (leaf.sequences or field.role is not Role.INSTRUCTION):
        return False
    declared: Shape = (*leaf.sequences[1:], *leaf.shape)
    sizes_fit = all(a in (None, b) for a, b in zip(declared, field.shape, strict=False))
    return leaf.dtype == field.dtype and len(declared) == len(field.shape) and sizes_fit


def _native_leaves(dataset: Dataset) -> dict[str, Leaf]:
    try:
        leaves = parse_features(
            dataset.attrs.get("features", {}), dataset.path / FEATURES_FILE
        ).leaves
    except DemoreelError:
        return {}
    # An edit may change the number of steps, so it is never declared.
    return {leaf.key: _any_length(leaf) if is_per_step(leaf) else leaf for leaf in leaves}


def _any_length(leaf: Leaf) -> Leaf:
    route = list(leaf.route)
    if route[1:] and isinstance(route[1], Nesting):
        route[1] = route[1]._replace(length=None)
    return replace(leaf, route=tuple(route), sequences=(None, *leaf.sequences[1:]))


def _some_episodes(dataset: Dataset) -> list[Episode]:
    """Return one episode, since opening it may cost a pass over it, or several of a merge."""
    sample = sample_episodes(dataset, _EPISODES_TRIED)
    return [*sample, *sample_episodes(dataset[-1:], 1)] if dataset.merged else [*islice(sample, 1)]


def _has_attribute(episode: Episode, key: str) -> bool:
    with suppress(DamagedDataError):
        return key in episode.attrs
    return True


@dataclass(frozen=True)
class Partition:
    members: dict[str, list[int]]
    """This maps each written name to positions, in the order of each split's first episode."""
    notes: tuple[Note, ...]


def partition(dataset: Dataset) -> Partition:
    """Put each episode in exactly one split, as TFDS demands.

    Held-out splits choose first, so that an overlap never leaks into training.
    """
    given = {name: set(members) for name, members in dataset.splits.items() if members}
    uses = Counter(position for members in given.values() for position in members)
    usual = [name for name in (*_HELD_OUT, TRAIN) if name in given]
    apart = [n for n in given if n not in usual and all(uses[p] == 1 for p in given[n])]
    names, free = UniqueNames(["all"]), set(range(len(dataset)))
    members, notes = {}, []
    for name in (*usual, *apart):
        chosen = given[name] & free
        free -= chosen
        is_val = name in _VALIDATION and VAL not in names and dataset.format != "rlds"
        written = names.claim(VAL if is_val else re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_")
        members[written] = sorted(chosen)
        if written != name:
            notes.append(Note("note", f"the split {name} is written as {written}"))
        if shared := len(given[name]) - len(chosen):
            text = f"the split {written} is written without {counted(shared, 'episode')}"
            notes.append(Note("warning", f"{text} that a held-out split also has"))
    if free:
        written = names.claim(UNASSIGNED if TRAIN in names else TRAIN)
        members[written] = sorted(free)
        if given:
            text = (
                f"the split {written} takes the {counted(len(free), 'episode')} that no other has"
            )
            notes.append(Note("warning" if TRAIN in given else "note", text))
    if listed := [name for name in given if name not in (*usual, *apart)]:
        text = f"TFDS's splits cannot overlap, so {', '.join(listed)} are only listed"
        notes.append(Note("warning", f"{text} in metadata.json; --split NAME writes one alone"))
    ordered = dict(
        sorted((pair for pair in members.items() if pair[1]), key=lambda pair: pair[1][0])
    )
    return Partition(ordered, (*notes, *_trainer_notes(ordered)))


def _trainer_notes(members: dict[str, list[int]]) -> Iterator[Note]:
    if TRAIN not in members:
        yield Note("warning", f"there is no split named {TRAIN}, which OpenVLA and Octo need")
    elif VAL not in members and len(members[TRAIN]) < _FEWEST_TO_HOLD_OUT:
        yield Note(
            "note",
            f"without a split named {VAL}, OpenVLA and Octo validate on the last 5% of {TRAIN}, "
            f"which is no episode here; --make-split {VAL}=0.2 makes one",
            "trainers",
        )
