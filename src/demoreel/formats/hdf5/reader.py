"""Open HDF5 files as one dataset. Only metadata and a few rows are read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from demoreel.contract.auxiliary_files import find_auxiliary_files
from demoreel.contract.reader import ReadOptions
from demoreel.formats.hdf5.contents import FileContents, companion_of, read_contents
from demoreel.formats.hdf5.conventions import (
    AGILEX,
    ALOHA,
    IMAGE_CONVENTION,
    ISAAC_LAB,
    LIBERO,
    MANISKILL,
    OWN_LAYOUT,
    RDT_INSTRUCTIONS,
    TOP_ROW_FIRST,
    Variant,
    identify,
)
from demoreel.formats.hdf5.detect import episode_files, is_episode_file
from demoreel.formats.hdf5.embodiment import described
from demoreel.formats.hdf5.handles import Hdf5File
from demoreel.formats.hdf5.listing import list_episodes, mask_splits, numbered, sample_trees
from demoreel.formats.hdf5.metadata import declared_fps, declared_robot, named_instruction
from demoreel.formats.hdf5.schema import infer_schema
from demoreel.formats.hdf5.source import Hdf5Source
from demoreel.formats.hdf5.steps import count_steps
from demoreel.formats.hdf5.tree import Tree
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError
from demoreel.model.field import Role
from demoreel.model.notes import LATE_OBSERVATIONS, ORIENTATION, UNREAD, Note
from demoreel.storage.containment import shared_folder, stays_inside
from demoreel.storage.source_file import is_remote

EPISODE_ARRAYS = "episode_arrays"
"""This key of `Dataset.attrs` lists the attributes that are arrays in an episode's own group."""

_SAMPLED, _SAMPLED_REMOTELY = 48, 4
_UPSIDE_DOWN = (
    "LIBERO stores its frames upside down, and they are read as stored. --flip-vertical all gives "
    "the true view; --rotate-180 all gives its mirror image, which OpenVLA and openpi expect"
)
_LATE = "LIBERO's obs were taken after each step's action. --shift-actions 1 gives each the next"


class _MixedKindsError(DemoreelError):
    pass


def open_dataset(path: Path, options: ReadOptions) -> Dataset:
    if path.is_file():
        companions = [companion_of(path), path.with_name(RDT_INSTRUCTIONS)]
        found = {p.name: p for p in companions if p.is_file() and stays_inside(path.parent, p)}
        return _open(path, path.parent, [path], options, found, [])
    paths = list(episode_files(path, options.follow_links))
    names = {str(file.relative_to(path)) for file in paths}
    return _open(path, path, paths, options, *find_auxiliary_files(path, names.__contains__))


def open_files(paths: Sequence[Path], options: ReadOptions) -> Dataset | None:
    """Open the files in this order, or return None unless they are of one kind and one tree."""
    folder = shared_folder(paths[0].parent, paths)
    if folder is None or not all(map(is_episode_file, paths)):
        return None
    try:
        return _open(folder, folder, paths, options, {}, [], tuple(paths))
    except _MixedKindsError:
        return None


def _open(
    path: Path,
    folder: Path,
    paths: Sequence[Path],
    options: ReadOptions,
    side_files: Mapping[str, Path],
    notes: list[Note],
    inputs: tuple[Path, ...] = (),
) -> Dataset:
    most = _SAMPLED_REMOTELY if is_remote(path) else _SAMPLED
    listing = list_episodes(folder, paths, options.follow_links, most)
    addresses = numbered(listing.addresses)
    trees = sample_trees(path, folder, addresses, listing, options.follow_links, most)
    variant = _one_variant(path, trees)
    found, assumed = infer_schema(trees, variant)
    if not found.schema or list(found.schema) == [found.instruction]:
        raise DemoreelError(
            f"{trees[0].file.path} is HDF5, but holds no arrays with a row for each step. "
            "demoreel reads a file or a group for each episode, with time-first arrays."
        )
    files = list(listing.files.values())
    attrs = _shared_values(files)
    bgr = options.bgr_cameras(found.schema)
    source = Hdf5Source(
        folder,
        addresses,
        variant,
        found,
        options.follow_links,
        bgr,
        frozenset(attrs),
        listing.unreadable,
    )
    if arrays := sorted(name for name in found.others if "/" not in name):
        attrs[EPISODE_ARRAYS] = arrays
    fps, rate_notes = _find_fps(trees, variant)
    splits, split_notes = mask_splits(listing)
    robots = {declared_robot(contents.values) for contents in files}
    notes += [*rate_notes, *assumed, *variant.notes, *_image_notes(source, files)]
    # OpenVLA's regenerated files have no attributes, and take each observation before its action.
    if variant is LIBERO and any("problem_info" in contents.values for contents in files):
        notes.append(Note("note", _LATE, LATE_OBSERVATIONS))
    notes += [*_content_notes(source, trees), *_file_notes(source, files), *split_notes]
    dataset = Dataset(
        source=source,
        numbers=_compact(list(addresses)),
        schema=found.schema,
        name=path.stem if paths[0] == path else path.name,
        format=variant.format,
        path=path,
        fps=fps,
        robot=robots.pop() if len(robots) == 1 else None,
        splits=splits,
        attrs=attrs,
        side_files=side_files,
        notes=tuple(dict.fromkeys(notes)),
        inputs=inputs,
    )
    return described(dataset)


def _one_variant(path: Path, trees: Sequence[Tree]) -> Variant:
    """Return the commonest variant. Relatives may be mixed, but not files and groups."""
    firsts: dict[Hdf5File, Tree] = {}
    for tree in sorted(trees, key=lambda tree: not tree.arrays):
        firsts.setdefault(tree.file, tree)
    filled = [tree for tree in firsts.values() if tree.arrays] or list(firsts.values())
    variants = {tree: identify(read_contents(tree.file), tree) for tree in filled}
    examples: dict[object, Tree] = {}
    for tree, variant in variants.items():
        # A file that lacks much is more likely corrupt than of another kind.
        if variant is not OWN_LAYOUT or tree.group:
            kind = (ALOHA if variant is AGILEX else variant).states
            examples.setdefault((bool(tree.group), kind), tree)
    loose = [tree for tree in filled if not tree.group]
    if loose and any(tree.group for tree in filled):
        examples.setdefault("a file an episode", loose[0])
    if len(examples) > 1:
        first, second, *_ = (f"{t.file.path} is {variants[t].title}" for t in examples.values())
        raise _MixedKindsError(
            f"{path} holds several kinds of dataset: {first}, and {second}. "
            "Name one folder or file, or several files with a glob."
        )
    found = [variant for variant in variants.values() if variant is not OWN_LAYOUT]
    return max(found, key=found.count, default=OWN_LAYOUT)


def _shared_values(files: Sequence[FileContents]) -> dict[str, Any]:
    first, *others = [contents.values for contents in files] or [{}]
    return {
        key: value
        for key, value in first.items()
        if all(key in values and values[key] == value for values in others)
    }


def _compact(numbers: list[int]) -> Sequence[int]:
    whole = range(numbers[0], numbers[-1] + 1)
    return whole if len(whole) == len(numbers) else tuple(numbers)


def _find_fps(trees: Sequence[Tree], variant: Variant) -> tuple[float | None, list[Note]]:
    found = set(map(declared_fps, trees))
    rates = sorted(rate for rate in found if rate)
    if len(rates) > 1:
        listed = ", ".join(f"{rate:g}" for rate in rates[:5])
        text = f"the files declare different fps ({listed}), so none is taken. Give one with --fps"
        return None, [Note("warning", text, "fps")]
    if rates:
        text = f"all are {rates[0]:g} fps, though only some files say so (override: --fps N)"
        return rates[0], [Note("assumption", text, "fps")] if None in found else []
    if variant.usual_fps is None:
        return None, []
    text = f"{variant.usual_fps:g} fps, as is usual for {variant.title} (override: --fps N)"
    return float(variant.usual_fps), [Note("assumption", text, "fps")]


def _image_notes(source: Hdf5Source, files: Sequence[FileContents]) -> Iterator[Note]:
    variant, cameras = source.variant, source.inferred.schema.with_role(Role.CAMERA)
    if source.bgr is None and any(camera.encoded for camera in cameras):
        if variant.swapped:
            text = (
                f"the JPEG files are BGR, as {variant.title}'s recorder writes them, and are read "
                "as RGB (override: --bgr none)"
            )
        else:
            text = "the image files are RGB (override: --bgr all)"
        yield Note("assumption", text, "bgr")
    upright = all(contents.values.get(IMAGE_CONVENTION) == TOP_ROW_FIRST for contents in files)
    if variant is LIBERO and cameras and not upright:
        yield Note("warning", _UPSIDE_DOWN, ORIENTATION)


def _content_notes(source: Hdf5Source, trees: Sequence[Tree]) -> Iterator[Note]:
    variant, schema = source.variant, source.inferred.schema
    if variant is OWN_LAYOUT:
        unit = f"each group like {trees[0].group}" if trees[0].group else "each file"
        if not read_contents(trees[0].file).cuts:
            yield Note("note", f"this is no known recorder's layout; {unit} is read as one episode")
        if others := ", ".join(sorted(source.inferred.others)):
            yield Note(
                "note", f"read as episode attributes, as they have no row for each step: {others}"
            )
    if variant.needs_simulator and not any(name.partition("/")[0] == "obs" for name in schema):
        tool = "replay_trajectory" if variant is MANISKILL else "dataset_states_to_obs.py"
        owner = "ManiSkill" if variant is MANISKILL else "robomimic"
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
        declared, steps = tree.attribute("num_samples"), count_steps(tree)
        if isinstance(declared, int) and declared != steps:
            text = f"{tree.group} declares num_samples {declared:,}, but has {steps:,} rows"
            yield Note("warning", f"{text}. The rows decide, in every episode", "num_samples")
            break


def _file_notes(source: Hdf5Source, files: Sequence[FileContents]) -> Iterator[Note]:
    for damage in source.unreadable:
        name = damage.place.relative_to(source.folder)
        yield Note("warning", f"{name} is left out: {damage.problem}")
    for contents in files:
        for _, cut in contents.cuts.values():
            yield from cut.notes
        for member, reason in contents.left_out.items():
            yield Note("warning", f"/{member} is left out: {reason}", UNREAD)
        if source.variant is ISAAC_LAB:
            order = "XYZW" if contents.values.get("/@format_version") else "WXYZ"
            yield Note("note", f"Isaac Lab's quaternions are {order} in this version of its files")
    first = next(iter(source.addresses.values())).file
    from_name = source.variant is LIBERO and named_instruction(source.folder / first)
    if from_name and source.inferred.instruction and "problem_info" not in files[0].values:
        text = "each instruction is taken from its file's name (override: --task TEXT)"
        yield Note("assumption", text, "task")
