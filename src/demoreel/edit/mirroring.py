"""Mirror episodes, by swapping sides and reflecting images, joints and poses."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from demoreel.edit.auxiliary_files import follow_values
from demoreel.edit.derived import Rule, derive
from demoreel.edit.fields import matching
from demoreel.edit.images import calibration_notes, flip_rule, reencoding_notes
from demoreel.edit.mapped import edit_record, recorded, splice
from demoreel.edit.mirror_presets import (
    ALOHA_COVERS,
    ALOHA_NAMES,
    EMBODIMENT_SPEC,
    aloha_spec,
    embodiment_spec,
    looks_like_aloha,
)
from demoreel.edit.mirror_spec import Mirroring, MirrorSpec, WordSwap, other_side, read_spec
from demoreel.edit.naming import Names, full_precision_copies, is_image, listed, vector_parts
from demoreel.edit.selection import texts_of
from demoreel.edit.tasks import change_texts, language_fields, restated
from demoreel.media.pixels import Flip
from demoreel.model import label_columns
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset, EpisodeSource
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.model.views import RelabelledColumn
from demoreel.model.wording import counted, some_of
from demoreel.model.wrapping import WrappedSource
from demoreel.storage.user_files import UserPath, refuse_url

_FLIP = Flip(horizontal=True)
_ON_AN_ARM = re.compile("wrist|hand|gripper", re.IGNORECASE)


def mirror(
    dataset: Dataset,
    spec: UserPath | None = None,
    *,
    keep_original: bool = False,
    keep: Names = (),
    keep_instructions: bool = False,
) -> Dataset:
    """Mirror every episode's images, states, actions and instructions.

    Args:
        dataset: The dataset to edit.
        spec: `"aloha"` or a TOML file. By default it follows from the embodiment.
        keep_original: Give the originals and then their mirror images, each in the same splits.
        keep: Fields to leave as they are, besides those that the spec keeps.
        keep_instructions: Do not swap words such as "left" and "right" in the instructions.

    Returns:
        The mirrored episodes, after the originals if those are kept.

    Raises:
        UsageError: If the robot is not recognised, or the spec does not cover the state and the
            action.

    Example:
        ```python
        import demoreel
        import numpy as np
        from demoreel import edit

        steps = {"action": np.ones((2, 14)), "task": ["raise the left arm"] * 2}
        mirrored = edit.mirror(demoreel.from_episodes([steps], fps=50), "aloha")
        assert mirrored[0]["task"][0] == "raise the right arm"
        ```
    """
    schema = dataset.schema
    found, notes = _find_spec(dataset, spec)
    kept = found.kept | {name for item in listed(keep) for name in matching(schema, item)}
    found = replace(found, kept=kept).with_copies(full_precision_copies(dataset), schema)
    kept = found.kept
    if lone := [name for name in kept if found.partners.get(name, name) not in kept]:
        raise UsageError(f"{lone[0]} changes places with another field. Keep both, or neither.")
    labelled = label_columns.language_fields(schema).values()
    texts = [f.name for f in language_fields(schema) if f.is_text and not f.varies]
    texts = [name for name in texts if name not in labelled]
    words = None if keep_instructions else WordSwap(found.words)
    rules = {
        name: rule
        for name in schema
        if name not in kept
        and (rule := _rule(schema, name, found, words if name in texts else None))
    }
    notes += _check_untouched(schema, {*rules, *kept}, found)

    mirrored = derive(dataset, list(rules.values()))
    changed_texts = tuple(name for name in texts if words and name in rules)
    cameras = {a: b for a, b in found.partners.items() if a in rules and is_image(schema[a])}
    source = _MirroredSource(mirrored.source, dataset.source, words, changed_texts, cameras)
    if keep_original:
        halves = ((p, half, n) for half in (None, source) for p, n in enumerate(dataset.numbers))
        both = [_true_of_both(field, mirrored.schema[name]) for name, field in schema.items()]
        result = replace(splice(dataset, halves), schema=Schema(both, schema.vectors))
    else:
        result = replace(mirrored, source=source)
    values = {name: rule for name, rule in found.values.items() if name not in kept}
    verb = "Added the mirror images of" if keep_original else "Mirrored"
    summary = f"{verb} {counted(len(dataset), 'episode')}, which changed {some_of(list(rules))}"
    edit = edit_record(
        "mirror",
        summary,
        spec=found.name,
        keep_original=keep_original,
        fields=list(rules),
        swapped=[[a, b] for a, b in found.partners.items() if a < b and a not in kept],
        values={n: {"order": [*m.order], "signs": [*m.signs]} for n, m in values.items()},
        words=[] if keep_instructions else [["left", "right"], *map(list, found.words)],
    )
    images = [schema[name] for name in rules if is_image(schema[name])]
    notes += reencoding_notes(dataset, images, _FLIP) + calibration_notes(schema)
    result = follow_values(result, {name: range(schema[name].size) for name in values})
    return recorded(result, edit, notes)


def _find_spec(dataset: Dataset, spec: UserPath | None) -> tuple[MirrorSpec, list[Note]]:
    if isinstance(spec, str) and spec.lower() in ALOHA_NAMES:
        return aloha_spec(dataset.schema), []
    if spec is not None:
        if not os.path.lexists(Path(spec).expanduser()):
            refuse_url(spec)
            raise UsageError(f"--spec {spec} is neither a file nor built in. Built in: aloha.")
        return read_spec(spec, dataset.schema), []
    described = embodiment_spec(dataset.schema)
    aloha = aloha_spec(dataset.schema) if looks_like_aloha(dataset) else None
    if aloha and (described is None or described.values.items() <= aloha.values.items()):
        return aloha, [
            Note("assumption", "the joints mirror as ALOHA's do (override: --spec FILE)")
        ]
    if described is None:
        groups = [*dataset.schema.groups(Role.STATE), *dataset.schema.groups(Role.ACTION)]
        unsigned = [g.name for g in groups if g.kind == "joint" and not g.mirror]
        if unsigned and any(group.mirror for group in groups):
            raise UsageError(
                f"The embodiment has no mirror signs for {', '.join(dict.fromkeys(unsigned))}. "
                "Draft it with `demoreel info --write-embodiment FILE`, add a mirror line to "
                "each of those groups, and give it with --embodiment FILE."
            )
        raise UsageError(
            f"{dataset.path} is not recognised as ALOHA data, and signs differ between robots. Say "
            "how it mirrors with --spec FILE, which may also be aloha, or with an --embodiment "
            "FILE that gives two sides, and mirror signs for every joint."
        )
    text = "the sides mirror as the embodiment says, with y reversed (override: --spec FILE)"
    return described, [Note("assumption", text)]


def _rule(schema: Schema, name: str, spec: MirrorSpec, words: WordSwap | None) -> Rule | None:
    source = schema[spec.partners.get(name, name)]
    field = replace(schema[name], optional=source.optional)
    if is_image(source):
        rule = flip_rule(source, name, _FLIP)
        return replace(rule, field=replace(field, encoded=rule.field.encoded, video=source.video))
    if name in spec.values:
        return Rule.by_step(field, [source.name], partial(_mirrored_values, spec.values[name]))
    if words:
        return Rule.by_step(field, [source.name], partial(change_texts, words))
    return Rule(field, (source.name,), RelabelledColumn) if name in spec.partners else None


def _mirrored_values(mirroring: Mirroring, block: Array) -> Array:
    rows = block.reshape(len(block), -1)[:, mirroring.order]
    if -1 in mirroring.signs:
        np.negative(rows, out=rows, where=np.array(mirroring.signs) < 0)
    return rows.reshape(block.shape)


def _check_untouched(schema: Schema, covered: set[str], spec: MirrorSpec) -> list[Note]:
    """Refuse a state, an action or a vector of floats that is not covered, and warn of others."""
    parts = vector_parts(schema)
    left = [field for name, field in schema.items() if name not in covered and not field.is_text]
    vital = [f.name for f in left if f.role in (Role.STATE, Role.ACTION) or f.name in parts]
    vectors = [f for f in left if f.name not in vital and (f.size > 1 or f.varies)]
    # Floats are likely to be poses or forces, and integers to be counts, tokens or times.
    vital += [field.name for field in vectors if field.dtype.kind == "f"]
    if vital:
        sizes = ", ".join(f"{name} ({shape_text(schema[name].shape)})" for name in vital)
        why = ALOHA_COVERS if spec.name in ALOHA_NAMES else ""
        raise UsageError(
            f"The mirror spec {spec.name} does not cover {sizes}.{why} Give each a "
            f'[fields."{vital[0]}"] table in a spec file (--spec FILE), keep them as they are '
            f"with --keep {','.join(vital)}, or leave them out with --drop."
        )
    notes = []
    if others := [field.name for field in vectors]:
        text = f"{', '.join(others)} is not mirrored; cover it in the spec, or --keep or --drop it"
        notes.append(Note("warning", text))
    for name in schema:
        other = other_side(name)
        if name < other and other in schema and name not in spec.partners:
            notes.append(Note("warning", f"{name} and {other} do not change places in this spec"))
    wrists = [f.name for f in schema.with_role(Role.CAMERA) if _ON_AN_ARM.search(f.name)]
    is_implied = spec.name in (*ALOHA_NAMES, EMBODIMENT_SPEC)
    if is_implied and (lone := [n for n in wrists if n not in spec.partners]):
        raise UsageError(
            f"{', '.join(lone)} must move to the other arm in a mirror, and its name has no side. "
            "Use --rename to add left or right, as in left_wrist, leave it out with --drop, or "
            "write a spec (--spec FILE) in which it stays."
        )
    return notes


def _true_of_both(original: Field, mirrored: Field) -> Field:
    return replace(
        original,
        optional=original.optional or mirrored.optional,
        encoded=original.encoded and mirrored.encoded,
        video=original.video and mirrored.video,
    )


@dataclass(frozen=True)
class _MirroredSource(WrappedSource):
    original: EpisodeSource
    words: WordSwap | None
    texts: tuple[str, ...]
    """The words have changed places in these fields."""
    cameras: dict[str, str]

    def episode(self, number: int) -> Episode:
        episode, swap = self.inner.episode(number), self.words or str

        def earlier_texts() -> set[str]:
            before = texts_of(self.original.episode(number), self.texts)
            return before - texts_of(episode, self.texts)

        return episode.changed(
            origin=replace(episode.origin, mirrored=not episode.origin.mirrored),
            attrs=lambda: restated(episode.attrs, earlier_texts, swap),
            labels=lambda: episode.labels.with_texts(swap).with_cameras(self.cameras),
        )
