"""Open a LeRobot dataset of any supported version."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path

from demoreel.contract.auxiliary_files import find_auxiliary_files
from demoreel.contract.reader import ReadOptions
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.detect import LANCE_FRAMES, LANCE_META
from demoreel.formats.lerobot.labels import SCORES, find_scores
from demoreel.formats.lerobot.modality import described
from demoreel.formats.lerobot.reading.catalog import Catalog
from demoreel.formats.lerobot.reading.features import SchemaReader
from demoreel.formats.lerobot.reading.info import FORMAT_NAMES, Info, read_info
from demoreel.formats.lerobot.reading.lance import LanceCatalog
from demoreel.formats.lerobot.reading.locating import locate_files
from demoreel.formats.lerobot.reading.v1 import OWN_FOLDERS, V1Catalog
from demoreel.formats.lerobot.source import LeRobotSource
from demoreel.model.dataset import Dataset
from demoreel.model.notes import UNREADABLE_SPLIT, Note

_RANGE = re.compile(r"\s*(\d{1,18})\s*:\s*(\d{1,18})\s*")
_OWN_FILES = (
    *(paths.INFO, paths.STATS, paths.TASKS, paths.EPISODE_FOLDER, "meta/episodes.parquet"),
    *(paths.V2_TASKS, paths.V2_EPISODES, paths.V2_EPISODE_STATS),
)


def open_dataset(path: Path, options: ReadOptions) -> Dataset:
    # Whoever expects damage, as repair does, should not inherit statistics.
    return open_catalog(read_catalog(path), options, trusts_statistics=not options.skip_bad)


def read_catalog(path: Path) -> Catalog:
    if not (path / paths.INFO).is_file():
        return V1Catalog(path)
    if (info := read_info(path)).is_lance:
        return LanceCatalog(info)
    locate_files(catalog := Catalog(info))
    return catalog


def _format_name(catalog: Catalog) -> str:
    if isinstance(catalog, LanceCatalog):
        return "lerobot-lance"
    return "lerobot-v1" if isinstance(catalog, V1Catalog) else FORMAT_NAMES[catalog.info.version]


def _data_folders(catalog: Catalog) -> set[str]:
    if isinstance(catalog, V1Catalog):
        return set(OWN_FOLDERS)
    found = catalog.found
    names = [catalog.info.data_path, catalog.info.video_path, *found.data.values()]
    names += [span.name for spans in found.videos.values() for span in spans.values()]
    names += [name for folders in found.image_folders.values() for name in folders.values()]
    names += [LANCE_FRAMES, LANCE_META] * isinstance(catalog, LanceCatalog)
    return {name.partition("/")[0] for name in names}


def open_catalog(
    catalog: Catalog, options: ReadOptions, trusts_statistics: bool = False
) -> Dataset:
    info, path, numbers = catalog.info, catalog.info.root, catalog.numbers
    schemas = SchemaReader(catalog)
    schema = schemas.read()
    bgr = options.bgr_cameras(schema) or frozenset()
    score_files, score_notes = find_scores(catalog)
    source = LeRobotSource(
        catalog, schema, bgr, trusts_statistics, score_files, schemas.as_json, schemas.notes
    )
    splits, split_notes = _splits(info, numbers)
    folders = _data_folders(catalog)
    own = {*_OWN_FILES, *folders, *(f"{SCORES}/{file.name}" for file in score_files)}
    # lerobot 0.3 leaves behind the frames that it has embedded in an image column.
    own.update(f"images/{field.name}" for field in schema.values() if field.encoded)
    side_files, side_notes = find_auxiliary_files(path, own.__contains__)
    robot = info.content.get("robot_type")
    dataset = Dataset(
        source=source,
        numbers=numbers,
        schema=schema,
        name=path.name,
        format=_format_name(catalog),
        path=path,
        fps=info.fps,
        robot=str(robot) if robot else None,
        splits=splits,
        attrs={"info": info.content},
        side_files=side_files,
        notes=(
            *catalog.found.notes,
            *schemas.notes,
            *_count_notes(info, source),
            *split_notes,
            *score_notes,
            *side_notes,
        ),
    )
    return described(dataset)


def _count_notes(info: Info, source: LeRobotSource) -> Iterator[Note]:
    listed, declared = len(source.catalog.numbers), info.content.get("total_episodes")
    if declared != listed:
        text = f"{paths.INFO} counts {declared} episodes, and the episode table lists {listed:,}"
        yield Note("warning", f"{text}; those are read", "wrong-count")
    elif not source.lengths_are_sure:
        text = f"{paths.INFO} and the episode table disagree on the number of steps"
        yield Note("warning", f"{text}; the rows are counted instead", "wrong-count")


def _splits(info: Info, numbers: Sequence[int]) -> tuple[dict[str, range], list[Note]]:
    splits, notes = {}, []
    declared = info.content.get("splits")
    for name, text in declared.items() if isinstance(declared, dict) else ():
        if not (match := _RANGE.fullmatch(str(text))):
            problem = f"the split {name} is left out: {text} in {paths.INFO} is not a range"
            notes.append(Note("warning", problem, None if name == "train" else UNREADABLE_SPLIT))
            continue
        first, stop = map(int, match.groups())
        members = range(bisect_left(numbers, first), bisect_left(numbers, stop))
        if len(members) < stop - first:
            found = f"{len(members):,} of those episodes are there"
            notes.append(
                Note(
                    "warning",
                    f"the split {name} is {text}, but only {found}",
                    "absent-split-member",
                )
            )
        if members:
            splits[name] = members
    return splits, notes
