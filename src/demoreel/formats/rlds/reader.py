"""Open an RLDS dataset. Only its JSON files are read."""

from __future__ import annotations

from pathlib import Path

from demoreel.contract.reader import ReadOptions
from demoreel.formats.rlds.conventions import (
    apply_conventions,
    fields_of,
    holds_character_codes,
    is_per_step,
)
from demoreel.formats.rlds.detect import (
    FEATURES_FILE,
    INFO_FILE,
    METADATA_FILE,
    choose_version,
    dataset_folder_name,
    other_files,
)
from demoreel.formats.rlds.embodiment import described
from demoreel.formats.rlds.features import Features, read_features
from demoreel.formats.rlds.metadata import read_dataset_info, read_metadata
from demoreel.formats.rlds.source import EpisodeReader, RldsSource
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError
from demoreel.model.notes import Note, without_topic
from demoreel.model.wording import some_of


def open_dataset(path: Path, options: ReadOptions) -> Dataset:
    folder, notes = choose_version(path)
    info = read_dataset_info(folder / INFO_FILE)
    features = read_features(folder / FEATURES_FILE)
    if not any(map(is_per_step, features.leaves)):
        raise DemoreelError(
            f"{folder / FEATURES_FILE} has no sequence named `steps`, so this is a TFDS dataset "
            "but not an RLDS one. Open a dataset, or a config of this one, that holds episodes."
        )
    pairs = fields_of(features.leaves)
    declared = read_metadata(folder / METADATA_FILE, sum(sum(s.shard_lengths) for s in info.splits))
    assumed = apply_conventions([info.name, dataset_folder_name(folder)], pairs, declared)
    bgr = options.bgr_cameras(assumed.schema)
    notes += assumed.notes if bgr is None else without_topic(assumed.notes, "bgr")
    notes += [*declared.notes, *_feature_notes(features)]

    shard_names = {name.partition("/")[0] for split in info.splits for name in split.shard_names}
    side_files, unlisted = other_files(folder, shard_names)
    if declared.written_here and not declared.says_more:
        side_files.pop(METADATA_FILE, None)
    if unlisted:
        shown = some_of(unlisted)
        notes.append(
            Note("warning", f"left out, as {INFO_FILE} does not list them: {shown}", "stray-file")
        )

    reader = EpisodeReader(features, pairs, assumed.bgr if bgr is None else bgr)
    source = RldsSource(folder, info, reader)
    dataset = Dataset(
        source=source,
        numbers=range(source.count),
        schema=assumed.schema,
        name=info.name,
        format="rlds",
        path=folder,
        fps=assumed.fps,
        robot=assumed.robot,
        splits=declared.splits or source.splits,
        attrs={"dataset_info": info.content, "features": features.content},
        side_files=side_files,
        notes=tuple(notes),
    )
    return described(dataset)


def _feature_notes(features: Features) -> list[Note]:
    notes = [
        Note("warning", f"{key} is left out: only its author's code can read the class {name}")
        for key, name in features.unsupported.items()
    ]
    notes += [
        Note("note", f"{leaf.key} holds character codes, which are read as text")
        for leaf in filter(holds_character_codes, features.leaves)
    ]
    return notes
