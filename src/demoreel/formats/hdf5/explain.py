"""What the user must be told on opening HDF5 files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from demoreel.formats.hdf5.dialects import (
    IMAGE_CONVENTION,
    ISAAC_LAB,
    LIBERO,
    MANISKILL,
    OWN_LAYOUT,
    TOP_ROW_FIRST,
    Dialect,
)
from demoreel.formats.hdf5.layout import Layout
from demoreel.formats.hdf5.source import Hdf5Source
from demoreel.formats.hdf5.statements import named_instruction, stated_rate
from demoreel.formats.hdf5.steps import count_steps
from demoreel.formats.hdf5.tree import Tree
from demoreel.model.field import Role
from demoreel.model.notes import Note

_UPSIDE_DOWN = (
    "LIBERO stores its frames upside down, and they are read as stored. --flip-vertical all gives "
    "the true view; --rotate-180 all gives its mirror image, which OpenVLA and openpi expect"
)


def settle_rate(trees: Sequence[Tree], dialect: Dialect) -> tuple[float | None, list[Note]]:
    found = set(map(stated_rate, trees))
    rates = sorted(rate for rate in found if rate)
    if len(rates) > 1:
        listed = ", ".join(f"{rate:g}" for rate in rates[:5])
        text = f"the files state different rates ({listed}), so none is taken. Give one with --fps"
        return None, [Note("warning", text, "fps")]
    if rates:
        text = f"all are {rates[0]:g} fps, though only some files say so (override: --fps N)"
        return rates[0], [Note("assumption", text, "fps")] if None in found else []
    if dialect.usual_fps is None:
        return None, []
    text = f"{dialect.usual_fps:g} fps, as is usual for {dialect.title} (override: --fps N)"
    return float(dialect.usual_fps), [Note("assumption", text, "fps")]


def explain(source: Hdf5Source, trees: Sequence[Tree], layouts: Sequence[Layout]) -> list[Note]:
    notes = [*source.dialect.notes, *_of_pictures(source, layouts), *_of_content(source, trees)]
    notes += _of_files(source, layouts)
    return list(dict.fromkeys(notes))


def _of_pictures(source: Hdf5Source, layouts: Sequence[Layout]) -> Iterator[Note]:
    dialect, cameras = source.dialect, source.survey.schema.with_role(Role.CAMERA)
    if source.bgr is None and any(camera.encoded for camera in cameras):
        if dialect.swapped:
            text = (
                f"the JPEG files have red and blue exchanged, as {dialect.title}'s recorder "
                "writes them, and are read in true colours (override: --bgr none)"
            )
        else:
            text = "the image files hold true colours (override: --bgr all)"
        yield Note("assumption", text, "bgr")
    upright = all(layout.values.get(IMAGE_CONVENTION) == TOP_ROW_FIRST for layout in layouts)
    if dialect is LIBERO and cameras and not upright:
        yield Note("warning", _UPSIDE_DOWN, "orientation")


def _of_content(source: Hdf5Source, trees: Sequence[Tree]) -> Iterator[Note]:
    dialect, schema = source.dialect, source.survey.schema
    if dialect is OWN_LAYOUT:
        unit = f"each group like {trees[0].group}" if trees[0].group else "each file"
        yield Note("note", f"this is no known recorder's layout; {unit} is read as one episode")
        if others := ", ".join(sorted(source.survey.others)):
            yield Note("note", f"episode attributes, since they have no row a step: {others}")
    if dialect.needs_simulator and not any(name.partition("/")[0] == "obs" for name in schema):
        tool = "replay_trajectory" if dialect is MANISKILL else "dataset_states_to_obs.py"
        owner = "ManiSkill" if dialect is MANISKILL else "robomimic"
        yield Note(
            "warning",
            "there are no observations, only actions and simulator states. To train on it, first "
            f"generate them in the simulator, with {owner}'s {tool}",
        )
    ragged = {name for tree in trees for name, a in tree.arrays.items() if a.dtype.kind == "O"}
    if varying := [name for name, field in schema.items() if field.varies and name not in ragged]:
        yield Note(
            "warning",
            f"the episodes disagree on the shape of {', '.join(varying)}. If they are of different "
            "tasks or robots, open them apart",
        )
    for tree in trees:
        stated, steps = tree.attribute("num_samples"), count_steps(tree)
        if isinstance(stated, int) and stated != steps:
            text = f"{tree.group} states num_samples {stated:,}, but has {steps:,} rows"
            yield Note("warning", f"{text}. The rows decide, in every episode", "num_samples")
            break


def _of_files(source: Hdf5Source, layouts: Sequence[Layout]) -> Iterator[Note]:
    for damage in source.unreadable:
        name = damage.place.relative_to(source.folder)
        yield Note("warning", f"{name} is left out: {damage.problem}")
    for layout in layouts:
        for member, reason in layout.left_out.items():
            yield Note("warning", f"/{member} is left out: {reason}")
        if source.dialect is ISAAC_LAB:
            order = "XYZW" if layout.values.get("/@format_version") else "WXYZ"
            yield Note("note", f"Isaac Lab's quaternions are {order} in this version of its files")
    first = next(iter(source.addresses.values())).file
    from_name = source.dialect is LIBERO and named_instruction(source.folder / first)
    if from_name and source.survey.instruction and "problem_info" not in layouts[0].values:
        text = "each instruction is taken from its file's name (override: --task TEXT)"
        yield Note("assumption", text, "task")
